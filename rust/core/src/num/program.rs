//! A recorded formula: straight-line code from numbered inputs to outputs.

use std::collections::BTreeSet;

use super::elementary;
use super::op::{Id, Op, Precision};
use super::real::Real;
use super::sym::{self, Sym};
use crate::{Result, ensure};

/// Every operation comes after its arguments and contributes to an output.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Program {
    precision: Precision,
    inputs: usize,
    ops: Vec<Op>,
    outputs: Vec<Id>,
}

impl Program {
    /// Records what `body` computes from `inputs` symbols. The precision decides the overflow
    /// guards that equations put in.
    pub fn record(
        precision: Precision,
        inputs: usize,
        body: impl FnOnce(&[Sym]) -> Vec<Sym>,
    ) -> Self {
        let (ops, outputs) = sym::record(precision, || {
            let symbols: Vec<_> =
                (0..inputs as u32).map(|index| Sym::push(Op::Input(index))).collect();
            body(&symbols)
        });
        let outputs: Vec<_> = outputs.iter().map(|symbol| symbol.0).collect();
        Self { precision, inputs, ops, outputs: Vec::new() }.extract(inputs, &outputs, |_| None)
    }

    /// [`Self::record`], for a body that may fail.
    pub fn try_record(
        precision: Precision,
        inputs: usize,
        body: impl FnOnce(&[Sym]) -> Result<Vec<Sym>>,
    ) -> Result<Self> {
        let mut failure = None;
        let program = Self::record(precision, inputs, |symbols| {
            body(symbols).map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        failure.map_or(Ok(program), Err)
    }

    /// Checks and simplifies operations that come from elsewhere.
    pub fn new(
        precision: Precision,
        inputs: usize,
        ops: Vec<Op>,
        outputs: Vec<Id>,
    ) -> Result<Self> {
        for (id, op) in ops.iter().enumerate() {
            let ordered = op.arguments().iter().all(|&argument| (argument as usize) < id);
            let bound = !matches!(op, Op::Input(index) if *index as usize >= inputs);
            ensure!(
                ordered && bound,
                "operation {id} of a program reads a value that does not exist"
            );
        }
        ensure!(
            outputs.iter().all(|&id| (id as usize) < ops.len()),
            "a program lacks one of its outputs"
        );
        let raw = Self { precision, inputs, ops, outputs };
        Ok(Self::record(precision, inputs, |symbols| raw.eval(symbols)))
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub fn outputs(&self) -> &[Id] {
        &self.outputs
    }

    /// Evaluates the program. On symbols, this inlines it into the current recording.
    pub fn eval<T: Real>(&self, inputs: &[T]) -> Vec<T> {
        self.pick_outputs(&self.values(inputs, T::unary))
    }

    /// The same program with only the operations that CPUs have.
    pub fn expanded(&self) -> Self {
        Self::record(self.precision, self.inputs, |inputs| {
            self.pick_outputs(&self.values(inputs, |x, op| elementary::expand(op, x)))
        })
    }

    /// The same program, with `replace` choosing some operations' results from the earlier values.
    pub(crate) fn rewritten(&self, replace: impl Fn(Op, &[Sym]) -> Option<Sym>) -> Self {
        Self::record(self.precision, self.inputs, |inputs| {
            // With the constants in order, equal formulas that were recorded apart become equal.
            let constant = |op: &Op| if let Op::Constant(bits) = *op { Some(bits) } else { None };
            for bits in self.ops.iter().filter_map(constant).collect::<BTreeSet<_>>() {
                Sym::push(Op::Constant(bits));
            }
            let mut values = Vec::new();
            for &op in &self.ops {
                let kept =
                    || Sym::apply(op, |index| inputs[index as usize], |id| values[id as usize]);
                values.push(replace(op, &values).unwrap_or_else(kept));
            }
            self.pick_outputs(&values)
        })
    }

    pub(super) fn pick_outputs<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.outputs.iter().map(|&id| values[id as usize]).collect()
    }

    /// The result of every operation.
    pub(super) fn values<T: Real>(
        &self,
        inputs: &[T],
        unary: impl Fn(T, super::Unary) -> T,
    ) -> Vec<T> {
        assert_eq!(inputs.len(), self.inputs, "a program takes a value per input");
        let mut values: Vec<T> = Vec::with_capacity(self.ops.len());
        for &op in &self.ops {
            values.push(match op {
                Op::Unary(op, [a]) => unary(values[a as usize], op),
                _ => T::apply(op, |index| inputs[index as usize], |id| values[id as usize]),
            });
        }
        values
    }

    /// For each operation, whether it depends on an input for which `marked` holds.
    pub fn dependence(&self, marked: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut depends: Vec<bool> = Vec::with_capacity(self.ops.len());
        for op in &self.ops {
            depends.push(match op {
                Op::Input(index) => marked(*index as usize),
                _ => op.arguments().iter().any(|&id| depends[id as usize]),
            });
        }
        depends
    }

    /// The part that computes `outputs`. Where `cut` gives an index, that input stands in for the
    /// operation.
    pub(crate) fn extract(
        &self,
        inputs: usize,
        outputs: &[Id],
        cut: impl Fn(Id) -> Option<usize>,
    ) -> Self {
        let op_at = |id: usize| cut(id as Id).map_or(self.ops[id], |index| Op::Input(index as u32));
        let mut needed = vec![false; self.ops.len()];
        outputs.iter().for_each(|&id| needed[id as usize] = true);
        for id in (0..self.ops.len()).rev() {
            if needed[id] {
                op_at(id).arguments().iter().for_each(|&argument| needed[argument as usize] = true);
            }
        }
        let (mut ops, mut moved_to) = (Vec::new(), vec![0; self.ops.len()]);
        for id in (0..self.ops.len()).filter(|&id| needed[id]) {
            moved_to[id] = ops.len() as Id;
            ops.push(op_at(id).renamed(|argument| moved_to[argument as usize]));
        }
        let outputs = outputs.iter().map(|&id| moved_to[id as usize]).collect();
        Self { precision: self.precision, inputs, ops, outputs }
    }

    /// The part that computes `outputs`, with input `i` moved to `position(i)`.
    pub(crate) fn rewired(
        &self,
        inputs: usize,
        outputs: &[Id],
        position: impl Fn(usize) -> usize,
    ) -> Self {
        self.extract(inputs, outputs, |id| match self.ops[id as usize] {
            Op::Input(index) => Some(position(index as usize)),
            _ => None,
        })
    }

    /// Splits off all that depends on the first `fixed` inputs alone. The first program maps those
    /// inputs to some values; the second takes these values, then the remaining inputs.
    pub(crate) fn hoist(&self, fixed: usize) -> (Self, Self) {
        let varies = self.dependence(|index| index >= fixed);
        let varying_ops = self.ops.iter().zip(&varies).filter(|(_, varies)| **varies);
        let (mut hoisted, mut position) = (Vec::new(), vec![None; self.ops.len()]);
        for &id in varying_ops.flat_map(|(op, _)| op.arguments()).chain(&self.outputs) {
            let at = id as usize;
            if !varies[at] && position[at].is_none() && !matches!(self.ops[at], Op::Constant(_)) {
                position[at] = Some(hoisted.len());
                hoisted.push(id);
            }
        }
        let inputs = hoisted.len() + self.inputs - fixed;
        let rest = self.extract(inputs, &self.outputs, |id| match self.ops[id as usize] {
            Op::Input(index) if index as usize >= fixed => {
                Some(hoisted.len() + index as usize - fixed)
            }
            _ => position[id as usize],
        });
        (self.extract(fixed, &hoisted, |_| None), rest)
    }
}
