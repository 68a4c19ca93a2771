//! The symbolic number: computing with it records a program, simplified on the way.
//!
//! Equal operations are recorded once, so an equation may compute again what another has
//! computed, at no cost.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::op::{Binary, Compare, Id, Op, Precision, Unary};
use super::real::{Real, Test, operators};

/// A value of the innermost recording on this thread. It means nothing outside that recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sym(pub(super) Id);

struct Tape {
    precision: Precision,
    ops: Vec<Op>,
    /// By operation: the least and the greatest value that it can have, NaN aside.
    bounds: Vec<(f64, f64)>,
    known: FxHashMap<Op, Id>,
}

thread_local! {
    static TAPES: RefCell<Vec<Tape>> = const { RefCell::new(Vec::new()) };
}

fn with_tape<R>(action: impl FnOnce(&mut Tape) -> R) -> R {
    TAPES.with_borrow_mut(|tapes| action(tapes.last_mut().expect("symbols live in a recording")))
}

/// Runs `body` on a new tape, and returns the operations with what `body` returned.
pub(super) fn record<R>(precision: Precision, body: impl FnOnce() -> R) -> (Vec<Op>, R) {
    struct Open;
    impl Drop for Open {
        fn drop(&mut self) {
            TAPES.with_borrow_mut(Vec::pop);
        }
    }
    let tape = Tape { precision, ops: Vec::new(), bounds: Vec::new(), known: FxHashMap::default() };
    TAPES.with_borrow_mut(|tapes| tapes.push(tape));
    let _open = Open;
    let result = body();
    (with_tape(|tape| std::mem::take(&mut tape.ops)), result)
}

impl Tape {
    fn op(&self, id: Id) -> Op {
        self.ops[id as usize]
    }

    fn value(&self, id: Id) -> Option<f64> {
        match self.op(id) {
            Op::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    fn is(&self, id: Id, value: f64) -> bool {
        self.value(id) == Some(value)
    }

    fn negated(&self, id: Id) -> Option<Id> {
        match self.op(id) {
            Op::Unary(Unary::Neg, [a]) => Some(a),
            _ => None,
        }
    }

    fn constant(&mut self, value: f64) -> Id {
        self.intern(Op::Constant(value.to_bits()))
    }

    fn intern(&mut self, op: Op) -> Id {
        let next = self.ops.len() as Id;
        let id = *self.known.entry(op).or_insert(next);
        if id == next {
            self.bounds.push(self.bounds_of(op));
            self.ops.push(op);
        }
        id
    }

    /// What the program's precision makes of a number.
    fn rounded(&self, value: f64) -> f64 {
        self.precision.pick(f64::from(value as f32), value)
    }

    /// Follows clamps, absolute values and complements, which is enough to drop a guard that
    /// repeats another.
    fn bounds_of(&self, op: Op) -> (f64, f64) {
        const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
        let bounds = |id: Id| self.bounds[id as usize];
        match op {
            Op::Constant(bits) if !f64::from_bits(bits).is_nan() => {
                (self.rounded(f64::from_bits(bits)), self.rounded(f64::from_bits(bits)))
            }
            Op::Unary(Unary::Neg, [a]) => (-bounds(a).1, -bounds(a).0),
            Op::Binary(Binary::Sub, [one, a]) if self.is(one, 1.0) => {
                (self.rounded(1.0 - bounds(a).1), self.rounded(1.0 - bounds(a).0))
            }
            Op::Select(compare, [left, right, yes, no]) => {
                let ((low, high), (no_low, no_high)) = (bounds(yes), bounds(no));
                let opposite = self.negated(yes) == Some(no) || self.negated(no) == Some(yes);
                let limit = if opposite {
                    Some(0.0)
                } else {
                    self.value(yes).filter(|limit| !limit.is_nan()).map(|_| low)
                };
                match limit.filter(|_| compare == Compare::Lt) {
                    Some(limit) if (left, right) == (yes, no) => {
                        (low.min(no_low), limit.min(no_high))
                    }
                    Some(limit) if (left, right) == (no, yes) => {
                        (limit.max(no_low), high.max(no_high))
                    }
                    _ => (low.min(no_low), high.max(no_high)),
                }
            }
            _ => ANY,
        }
    }

    fn push(&mut self, op: Op) -> Id {
        let arguments = op.arguments();
        if !arguments.is_empty() && arguments.iter().all(|&id| self.value(id).is_some()) {
            let value = f64::apply(op, |_| f64::NAN, |id| self.value(id).unwrap_or(f64::NAN));
            return self.constant(value);
        }
        if let Some(id) = self.simplified(op) {
            return id;
        }
        self.intern(match op {
            Op::Binary(op, [a, b]) if op.commutes() && b < a => Op::Binary(op, [b, a]),
            Op::MulAdd([a, b, c]) if b < a => Op::MulAdd([b, a, c]),
            _ => op,
        })
    }

    fn binary(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        Some(self.push(Op::Binary(op, [a, b])))
    }

    fn negate(&mut self, a: Id) -> Option<Id> {
        Some(self.push(Op::Unary(Unary::Neg, [a])))
    }

    /// The rules that look at constants are exact for finite numbers, so a program specialised to
    /// a zero or a one gives the same bits as the general one.
    fn simplified(&mut self, op: Op) -> Option<Id> {
        match op {
            Op::Unary(Unary::Neg, [a]) => self.negated(a),
            Op::Unary(Unary::Ln, [a]) if self.bounds[a as usize].0 >= f32::MIN_POSITIVE.into() => {
                Some(self.push(Op::Unary(Unary::LnPositive, [a])))
            }
            Op::Binary(Binary::Add, [a, b]) => self.sum(a, b).or_else(|| self.sum(b, a)),
            Op::Binary(Binary::Mul, [a, b]) => self.product(a, b).or_else(|| self.product(b, a)),
            Op::Binary(Binary::Sub, [a, b]) if a == b => Some(self.constant(0.0)),
            Op::Binary(Binary::Sub, [a, b]) if self.is(b, 0.0) => Some(a),
            Op::Binary(Binary::Sub, [a, b]) if self.is(a, 0.0) => self.negate(b),
            Op::Binary(Binary::Sub, [a, b]) => self.binary(Binary::Add, a, self.negated(b)?),
            Op::Binary(Binary::Div, [a, b]) if self.is(a, 0.0) || self.is(b, 1.0) => Some(a),
            Op::Binary(Binary::Div, [a, b]) => match self.op(b) {
                Op::Binary(Binary::Div, [one, c]) if self.is(one, 1.0) => {
                    self.binary(Binary::Mul, a, c)
                }
                _ => None,
            },
            Op::MulAdd([a, b, c]) if self.is(c, 0.0) => self.binary(Binary::Mul, a, b),
            Op::MulAdd([a, b, c]) => {
                let product = self.product(a, b).or_else(|| self.product(b, a))?;
                self.binary(Binary::Add, product, c)
            }
            Op::Select(_, [_, _, yes, no]) if yes == no => Some(yes),
            Op::Select(Compare::Lt, [left, right, _, no])
                if left == right
                    || self.bounds[left as usize].0 >= self.bounds[right as usize].1 =>
            {
                Some(no)
            }
            Op::Select(Compare::Eq, [left, right, _, no])
                if self.bounds[left as usize].0 > self.bounds[right as usize].1 =>
            {
                Some(no)
            }
            Op::Select(compare, [left, right, yes, no]) => {
                let test = Test { compare, left: self.value(left)?, right: self.value(right)? };
                Some(if test.select(1.0, 0.0) == 1.0 { yes } else { no })
            }
            _ => None,
        }
    }

    fn sum(&mut self, a: Id, b: Id) -> Option<Id> {
        if self.is(b, 0.0) { Some(a) } else { self.binary(Binary::Sub, a, self.negated(b)?) }
    }

    fn product(&mut self, a: Id, b: Id) -> Option<Id> {
        match self.op(b) {
            _ if self.is(b, 0.0) => Some(b),
            _ if self.is(b, 1.0) => Some(a),
            _ if self.is(b, -1.0) => self.negate(a),
            Op::Binary(Binary::Div, [numerator, divisor]) if divisor == a => Some(numerator),
            _ => None,
        }
    }
}

impl Sym {
    pub(super) fn push(op: Op) -> Self {
        Self(with_tape(|tape| tape.push(op)))
    }

    /// The value, if it is known while recording.
    pub fn as_constant(self) -> Option<f64> {
        with_tape(|tape| tape.value(self.0))
    }
}

impl From<f64> for Sym {
    fn from(value: f64) -> Self {
        Self::push(Op::Constant(value.to_bits()))
    }
}

operators!([] Sym);

impl Real for Sym {
    fn precision() -> Precision {
        with_tape(|tape| tape.precision)
    }

    fn unary(self, op: Unary) -> Self {
        Self::push(Op::Unary(op, [self.0]))
    }

    fn binary(self, op: Binary, other: Self) -> Self {
        Self::push(Op::Binary(op, [self.0, other.0]))
    }

    fn fused(a: Self, b: Self, c: Self) -> Self {
        Self::push(Op::MulAdd([a.0, b.0, c.0]))
    }

    fn select(test: Test<Self>, yes: Self, no: Self) -> Self {
        Self::push(Op::Select(test.compare, [test.left.0, test.right.0, yes.0, no.0]))
    }
}
