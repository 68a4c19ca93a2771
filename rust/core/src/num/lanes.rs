//! Numbers that compute at once: `f64`, and arrays of floats that the compiler vectorises.

use std::array::from_fn;
use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use bytemuck::Pod;

use super::elementary;
use super::op::{Binary, Compare, Precision, Unary};
use super::real::{Real, Test, operators};

/// `f32` or `f64`: what buffers hold.
pub trait Float:
    Pod
    + Debug
    + Default
    + Send
    + Sync
    + PartialOrd
    + Into<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + AddAssign
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const PRECISION: Precision;
    fn narrow(value: f64) -> Self;
    fn fused(self, factor: Self, term: Self) -> Self;
    /// Applies an operation that [`elementary::expand`] does not define by simpler ones.
    fn primitive(self, op: Unary) -> Self;
    fn combine(self, op: Binary, other: Self) -> Self;
}

macro_rules! float {
    ($type:ty, $precision:ident) => {
        impl Float for $type {
            const PRECISION: Precision = Precision::$precision;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn fused(self, factor: Self, term: Self) -> Self {
                // Without the instruction, fusing is a slow library call.
                if cfg!(any(target_feature = "fma", target_arch = "aarch64")) {
                    self.mul_add(factor, term)
                } else {
                    self * factor + term
                }
            }

            #[inline(always)]
            fn primitive(self, op: Unary) -> Self {
                let shift = Self::PRECISION.mantissa_bits();
                match op {
                    Unary::Neg => -self,
                    Unary::Sqrt => self.sqrt(),
                    Unary::Floor => self.floor(),
                    Unary::ShiftLeft => Self::from_bits(self.to_bits() << shift),
                    Unary::ShiftRight => Self::from_bits(self.to_bits() >> shift),
                    _ => unreachable!("{op:?} has an expansion"),
                }
            }

            #[inline(always)]
            fn combine(self, op: Binary, other: Self) -> Self {
                match op {
                    Binary::Add => self + other,
                    Binary::Sub => self - other,
                    Binary::Mul => self * other,
                    Binary::Div => self / other,
                    Binary::BitAnd => Self::from_bits(self.to_bits() & other.to_bits()),
                    Binary::BitAdd => Self::from_bits(self.to_bits().wrapping_add(other.to_bits())),
                }
            }
        }
    };
}
float!(f32, Single);
float!(f64, Double);

/// `N` independent numbers.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Lanes<F, const N: usize>(pub [F; N]);

impl<F: Float, const N: usize> From<f64> for Lanes<F, N> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([F::narrow(value); N])
    }
}

operators!([F: Float, const N: usize] Lanes<F, N>);

/// Matches outside the loop over lanes, so that each arm vectorises.
macro_rules! each_lane {
    ($op:ident in $($variant:path)|+, $lane:ident => $value:expr $(, else $rest:expr)?) => {
        match $op {
            $($variant => {
                let $op = $variant;
                let mut lanes = [F::default(); N];
                for ($lane, result) in lanes.iter_mut().enumerate() {
                    *result = $value;
                }
                Self(lanes)
            })+
            $(_ => $rest,)?
        }
    };
}

impl<F: Float, const N: usize> Lanes<F, N> {
    /// A loop with the whole expansion in its body vectorises; a chain of array operations does
    /// not. Out of line, as expansions call `unary`.
    #[inline(never)]
    fn expanded(self, op: Unary) -> Self {
        use Unary::{Cos, Exp, Ln, Ln1p, LnPositive, Sin, Tanh, WrightOmega};
        each_lane!(op in Exp | Ln | LnPositive | Ln1p | Tanh | Sin | Cos | WrightOmega,
            lane => elementary::expand(op, Lanes([self.0[lane]])).0[0],
            else unreachable!("{op:?} is a primitive"))
    }
}

impl<F: Float, const N: usize> Real for Lanes<F, N> {
    #[inline(always)]
    fn precision() -> Precision {
        F::PRECISION
    }

    #[inline(always)]
    fn unary(self, op: Unary) -> Self {
        use Unary::{Floor, Neg, ShiftLeft, ShiftRight, Sqrt};
        each_lane!(op in Neg | Sqrt | Floor | ShiftLeft | ShiftRight,
            lane => self.0[lane].primitive(op), else self.expanded(op))
    }

    #[inline(always)]
    fn binary(self, op: Binary, other: Self) -> Self {
        use Binary::{Add, BitAdd, BitAnd, Div, Mul, Sub};
        each_lane!(op in Add | Sub | Mul | Div | BitAnd | BitAdd,
            lane => self.0[lane].combine(op, other.0[lane]))
    }

    #[inline(always)]
    fn fused(a: Self, b: Self, c: Self) -> Self {
        Self(from_fn(|lane| a.0[lane].fused(b.0[lane], c.0[lane])))
    }

    #[inline(always)]
    fn select(Test { compare, left, right }: Test<Self>, yes: Self, no: Self) -> Self {
        each_lane!(compare in Compare::Lt | Compare::Le | Compare::Eq, lane => {
            let (left, right, yes, no) = (left.0[lane], right.0[lane], yes.0[lane], no.0[lane]);
            let holds = match compare {
                Compare::Lt => left < right,
                Compare::Le => left <= right,
                Compare::Eq => left == right,
            };
            if holds { yes } else { no }
        })
    }
}

impl Real for f64 {
    #[inline]
    fn precision() -> Precision {
        Precision::Double
    }

    #[inline]
    fn unary(self, op: Unary) -> Self {
        Lanes([self]).unary(op).0[0]
    }

    #[inline]
    fn binary(self, op: Binary, other: Self) -> Self {
        self.combine(op, other)
    }

    #[inline]
    fn fused(a: Self, b: Self, c: Self) -> Self {
        a.mul_add(b, c)
    }

    #[inline]
    fn select(Test { compare, left, right }: Test<Self>, yes: Self, no: Self) -> Self {
        let [left, right, yes, no] = [left, right, yes, no].map(|value| Lanes([value]));
        Real::select(Test { compare, left, right }, yes, no).0[0]
    }
}
