//! The trait that every equation is generic over.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::op::{Binary, Compare, Id, Op, Precision, Unary};

/// A comparison that has not yet chosen anything. Equations never branch on a value.
#[derive(Clone, Copy)]
pub struct Test<T> {
    pub compare: Compare,
    pub left: T,
    pub right: T,
}

impl<T: Real> Test<T> {
    /// Both branches are evaluated. Keep the unselected one finite, or reverse-mode gradients on
    /// JAX turn NaN.
    #[inline(always)]
    pub fn select(self, yes: impl Into<T>, no: impl Into<T>) -> T {
        T::select(self, yes.into(), no.into())
    }
}

macro_rules! unary_methods {
    ($($name:ident => $op:ident),*) => {$(
        #[doc = concat!("[`Unary::", stringify!($op), "`].")]
        #[inline(always)]
        fn $name(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

macro_rules! comparisons {
    ($($name:ident($left:ident, $right:ident) => $compare:ident($a:expr, $b:expr)),*) => {$(
        #[inline(always)]
        fn $name($left, $right: impl Into<Self>) -> Test<Self> {
            Test { compare: Compare::$compare, left: $a, right: $b }
        }
    )*};
}

/// A real number, lanes of them, or a symbol that stands for one.
pub trait Real:
    Copy
    + From<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    fn precision() -> Precision;
    fn unary(self, op: Unary) -> Self;
    fn binary(self, op: Binary, other: Self) -> Self;
    fn fused(a: Self, b: Self, c: Self) -> Self;
    fn select(test: Test<Self>, yes: Self, no: Self) -> Self;

    unary_methods!(
        sqrt => Sqrt, floor => Floor, exp => Exp, ln => Ln, ln_positive => LnPositive,
        ln_1p => Ln1p, tanh => Tanh, sin => Sin, cos => Cos, wright_omega => WrightOmega
    );

    comparisons!(
        below(self, other) => Lt(self, other.into()),
        not_above(self, other) => Le(self, other.into()),
        above(self, other) => Lt(other.into(), self),
        not_below(self, other) => Le(other.into(), self),
        equals(self, other) => Eq(self, other.into())
    );

    /// `self * factor + term`.
    #[inline(always)]
    fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        Self::fused(self, factor.into(), term.into())
    }

    #[inline(always)]
    fn recip(self) -> Self {
        Self::from(1.0) / self
    }

    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    /// `1 - self`.
    #[inline(always)]
    fn complement(self) -> Self {
        Self::from(1.0) - self
    }

    /// Has slope 1 at zero.
    #[inline(always)]
    fn abs(self) -> Self {
        self.at_least(-self)
    }

    /// The smaller of the two; a NaN in `self` survives.
    #[inline(always)]
    fn at_most(self, limit: impl Into<Self>) -> Self {
        let limit = limit.into();
        self.above(limit).select(limit, self)
    }

    /// The larger of the two; a NaN in `self` survives.
    #[inline(always)]
    fn at_least(self, limit: impl Into<Self>) -> Self {
        let limit = limit.into();
        self.below(limit).select(limit, self)
    }

    /// Reads a flag, which is 0 or 1.
    #[inline(always)]
    fn is_set(self) -> Test<Self> {
        self.above(0.0)
    }

    /// False for NaN alone.
    #[inline(always)]
    fn is_number(self) -> Test<Self> {
        self.equals(self)
    }

    #[inline(always)]
    fn is_finite(self) -> Test<Self> {
        self.abs().below(f64::INFINITY)
    }

    /// The largest exponent whose exponential can still be squared.
    #[inline(always)]
    fn exponent_limit() -> f64 {
        Self::precision().pick(40.0, 340.0)
    }

    /// Evaluates one operation of a program.
    #[inline(always)]
    fn apply(op: Op, input: impl FnOnce(u32) -> Self, value: impl Fn(Id) -> Self) -> Self {
        match op {
            Op::Input(index) => input(index),
            Op::Constant(bits) => f64::from_bits(bits).into(),
            Op::Unary(op, [a]) => value(a).unary(op),
            Op::Binary(op, [a, b]) => value(a).binary(op, value(b)),
            Op::MulAdd([a, b, c]) => Self::fused(value(a), value(b), value(c)),
            Op::Select(compare, [left, right, yes, no]) => {
                let (left, right) = (value(left), value(right));
                Self::select(Test { compare, left, right }, value(yes), value(no))
            }
        }
    }
}

pub fn sum<T: Real>(terms: impl IntoIterator<Item = T>) -> T {
    terms.into_iter().reduce(|a, b| a + b).unwrap_or_else(|| 0.0.into())
}

/// Implements the arithmetic operators of a [`Real`] through its `unary` and `binary`.
macro_rules! operators {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> std::ops::Neg for $type {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                self.unary(Unary::Neg)
            }
        }
        operators!([$($generics)*] $type, Add, add);
        operators!([$($generics)*] $type, Sub, sub);
        operators!([$($generics)*] $type, Mul, mul);
        operators!([$($generics)*] $type, Div, div);
    };
    ([$($generics:tt)*] $type:ty, $op:ident, $method:ident) => {
        impl<Other: Into<$type>, $($generics)*> std::ops::$op<Other> for $type {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                self.binary(Binary::$op, other.into())
            }
        }
    };
}
pub(super) use operators;
