//! The operations of which programs are made.

use strum::{EnumString, IntoStaticStr};

/// The position of an operation in its program, which also names its result.
pub type Id = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
pub enum Precision {
    #[strum(serialize = "float32")]
    Single,
    #[strum(serialize = "float64")]
    Double,
}

impl Precision {
    /// Picks the value that suits this precision.
    #[inline(always)]
    pub fn pick<V>(self, single: V, double: V) -> V {
        match self {
            Self::Single => single,
            Self::Double => double,
        }
    }

    #[inline(always)]
    pub fn mantissa_bits(self) -> u8 {
        self.pick(23, 52)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Unary {
    Neg,
    Sqrt,
    Floor,
    Exp,
    Ln,
    /// A cheaper logarithm, for an argument that is a positive normal number, infinite or NaN.
    LnPositive,
    #[strum(serialize = "ln_1p")]
    Ln1p,
    Tanh,
    Sin,
    Cos,
    /// The `w` that solves `w + ln(w) = x`: Lambert's W of `exp(x)`.
    WrightOmega,
    /// Shifts the bits left by the width of the mantissa.
    ShiftLeft,
    /// Shifts the bits right by the width of the mantissa.
    ShiftRight,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    BitAnd,
    /// Adds the two bit patterns as integers.
    BitAdd,
}

impl Binary {
    pub fn commutes(self) -> bool {
        !matches!(self, Self::Sub | Self::Div)
    }
}

/// Every comparison with a NaN is false.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
pub enum Compare {
    #[strum(serialize = "select_lt")]
    Lt,
    #[strum(serialize = "select_le")]
    Le,
    #[strum(serialize = "select_eq")]
    Eq,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    Input(u32),
    /// The bits of an `f64`, whatever the program's precision.
    Constant(u64),
    Unary(Unary, [Id; 1]),
    Binary(Binary, [Id; 2]),
    /// `a * b + c`, rounded once where the CPU can.
    MulAdd([Id; 3]),
    /// `[left, right, yes, no]`: `yes` where `left` compares so with `right`, else `no`.
    Select(Compare, [Id; 4]),
}

impl Op {
    pub fn arguments(&self) -> &[Id] {
        match self {
            Self::Input(_) | Self::Constant(_) => &[],
            Self::Unary(_, ids) => ids,
            Self::Binary(_, ids) => ids,
            Self::MulAdd(ids) => ids,
            Self::Select(_, ids) => ids,
        }
    }

    /// The same operation on other arguments.
    pub fn renamed(self, rename: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Input(_) | Self::Constant(_) => self,
            Self::Unary(op, ids) => Self::Unary(op, ids.map(rename)),
            Self::Binary(op, ids) => Self::Binary(op, ids.map(rename)),
            Self::MulAdd(ids) => Self::MulAdd(ids.map(rename)),
            Self::Select(compare, ids) => Self::Select(compare, ids.map(rename)),
        }
    }
}
