//! What the register allocator asks of an instruction set.

use super::instruction::Pairwise;
use crate::num::{Precision, Unary};

/// A vector register's number.
pub(super) type Register = u8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Base {
    Frame,
    Constants,
    Scratch,
    Stream(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub base: Base,
    pub offset: usize,
    /// One value stands here, not a whole vector.
    pub single: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Memory(Address),
}

/// Which operands of `result = fused(result, second, third)` are multiplied.
#[derive(Debug, Clone, Copy)]
pub(super) enum Product {
    ResultByThird,
    ResultBySecond,
    SecondByThird,
}

/// The registers that a kernel works in.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    pub precision: Precision,
    /// Whether only the first lane of each counts.
    pub scalar: bool,
    pub vector_bytes: usize,
}

impl Shape {
    pub fn value_bytes(self) -> usize {
        self.precision.pick(4, 8)
    }
}

/// The mask that stands for AVX-512's mask register, which no vector register is.
pub(super) const MASK_REGISTER: Register = Register::MAX;

pub(super) trait Encoder {
    fn shape(&self) -> Shape;

    /// How many vector registers the allocator may use.
    fn registers(&self) -> usize;

    /// Whether `fused` takes every [`Product`], and not `SecondByThird` alone.
    fn overwrites_factors(&self) -> bool;

    /// A single value goes to every lane.
    fn load(&mut self, result: Register, source: Operand);

    fn store(&mut self, address: Address, source: Register);

    fn pairwise(&mut self, op: Pairwise, result: Register, a: Register, b: Operand);

    fn unary(&mut self, op: Unary, result: Register, a: Register);

    /// `negate` says whether to negate the product, and whether the term.
    fn fused(
        &mut self,
        product: Product,
        negate: (bool, bool),
        result: Register,
        second: Register,
        third: Operand,
    );

    fn blend(&mut self, result: Register, mask: Register, yes: Operand, no: Register);

    /// The whole function: all that was encoded, once per row, moving the streams on in between.
    fn close_loop(&mut self) -> Vec<u8>;
}
