//! Forward-mode differentiation of programs. On symbols, tangents that are zero cost nothing.

use super::op::{Binary, Id, Op, Unary};
use super::program::Program;
use super::real::Real;
use super::sym::Sym;

/// The derivative of `y = op(x)`.
fn slope<T: Real>(op: Unary, x: T, y: T) -> T {
    match op {
        Unary::Neg => (-1.0).into(),
        Unary::Sqrt => y.recip() * 0.5,
        Unary::Exp => y,
        Unary::Ln | Unary::LnPositive => x.recip(),
        Unary::Ln1p => (x + 1.0).recip(),
        Unary::Tanh => (-y).mul_add(y, 1.0),
        Unary::Sin => x.cos(),
        Unary::Cos => -x.sin(),
        Unary::WrightOmega => y / (y + 1.0),
        Unary::Floor | Unary::ShiftLeft | Unary::ShiftRight => 0.0.into(),
    }
}

impl Program {
    /// The outputs, and for each direction (a tangent per input) the outputs' tangents.
    pub fn eval_with_tangents<T: Real>(
        &self,
        inputs: &[T],
        directions: &[Vec<T>],
    ) -> (Vec<T>, Vec<Vec<T>>) {
        if directions.is_empty() {
            return (self.eval(inputs), Vec::new());
        }
        let mut values: Vec<T> = Vec::with_capacity(self.ops().len());
        let mut tangents: Vec<Vec<T>> = vec![Vec::new(); directions.len()];
        // Tangents follow each value at once, so that few values are alive at a time.
        for &op in self.ops() {
            let value = |id: Id| values[id as usize];
            let y = T::apply(op, |index| inputs[index as usize], value);
            for (direction, tangents) in directions.iter().zip(&mut tangents) {
                let tangent = |id: Id| tangents[id as usize];
                tangents.push(match op {
                    Op::Input(index) => direction[index as usize],
                    Op::Constant(_) | Op::Binary(Binary::BitAnd | Binary::BitAdd, _) => 0.0.into(),
                    Op::Unary(op, [a]) => tangent(a) * slope(op, value(a), y),
                    Op::Binary(op @ (Binary::Add | Binary::Sub), [a, b]) => {
                        tangent(a).binary(op, tangent(b))
                    }
                    Op::Binary(Binary::Mul, [a, b]) => {
                        tangent(a).mul_add(value(b), value(a) * tangent(b))
                    }
                    Op::Binary(Binary::Div, [a, b]) => {
                        let inverse = value(b).recip();
                        (-(y * inverse)).mul_add(tangent(b), tangent(a) * inverse)
                    }
                    Op::MulAdd([a, b, c]) => {
                        tangent(a).mul_add(value(b), value(a).mul_add(tangent(b), tangent(c)))
                    }
                    Op::Select(compare, [left, right, yes, no]) => {
                        let test = super::Test { compare, left: value(left), right: value(right) };
                        test.select(tangent(yes), tangent(no))
                    }
                });
            }
            values.push(y);
        }
        (self.pick_outputs(&values), tangents.iter().map(|all| self.pick_outputs(all)).collect())
    }

    /// The program whose outputs are the derivatives of this one's in the given input.
    pub fn derivative(&self, input: usize) -> Self {
        Self::record(self.precision(), self.inputs(), |inputs| {
            self.eval_with_tangents(inputs, &[unit(inputs.len(), input)]).1.concat()
        })
    }
}

/// The direction in which one input alone moves.
pub(super) fn unit(length: usize, moving: usize) -> Vec<Sym> {
    (0..length).map(|index| f64::from(index == moving).into()).collect()
}
