//! The named numbers that a node holds. Python shows them as its attributes.

use crate::num::{Precision, Real};

pub const MEAN: &str = "mean";
pub const PRECISION: &str = "precision";
pub const EXPECTED_MEAN: &str = "expected_mean";
pub const EXPECTED_PRECISION: &str = "expected_precision";
pub const OBSERVED: &str = "observed";
pub const SURPRISE: &str = "surprise";
/// A dot nests an attribute.
pub const VALUE_ERROR: &str = "temp.value_prediction_error";

/// The values that a parameter or an observation may take, both bounds included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Domain {
    pub low: f64,
    pub high: f64,
    pub whole: bool,
    /// Completes "must be ...".
    pub description: &'static str,
}

impl Domain {
    pub const FINITE: Self = Self::between(f64::MIN, f64::MAX, "a finite number");
    pub const POSITIVE: Self = Self::between(f64::MIN_POSITIVE, f64::MAX, "finite and above 0");
    pub const NOT_NEGATIVE: Self = Self::between(0.0, f64::MAX, "finite and at least 0");
    pub const SQUARABLE: Self = Self::between(-1e75, 1e75, "a number of size below 1e75");
    pub const UNIT: Self = Self::between(0.0, 1.0, "between 0 and 1");
    pub const BINARY: Self = Self { whole: true, ..Self::between(0.0, 1.0, "0 or 1") };

    pub const fn between(low: f64, high: f64, description: &'static str) -> Self {
        Self { low, high, whole: false, description }
    }

    #[inline]
    pub fn holds(&self, value: f64) -> bool {
        // Adding this rounds, and unlike `floor` it vectorises on every CPU.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let is_whole = (value.abs() >= ROUNDER) | (value.abs() + ROUNDER - ROUNDER == value.abs());
        (self.low <= value) & (value <= self.high) & (!self.whole | is_whole)
    }

    /// 0 within the bounds, and NaN outside them.
    pub fn poison<T: Real>(&self, value: T) -> T {
        // Rounding a bound to single precision must not let in 0 or infinity.
        let [low, high] = [self.low, self.high].map(|bound| match T::precision() {
            Precision::Single if bound.is_normal() => {
                bound.abs().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into()).copysign(bound)
            }
            _ => bound,
        });
        value.not_below(low).select(value.not_above(high).select(0.0, f64::NAN), f64::NAN)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: &'static str,
    /// A value per element. NaN means that the user must give one.
    pub default: Vec<f64>,
    pub is_vector: bool,
    pub domain: Domain,
}

impl Field {
    pub fn scalar(name: &'static str, default: f64) -> Self {
        Self { name, default: vec![default], is_vector: false, domain: Domain::FINITE }
    }

    pub fn vector(name: &'static str, default: Vec<f64>) -> Self {
        Self { name, default, is_vector: true, domain: Domain::FINITE }
    }

    /// Minus the log-probability of the last observation.
    pub fn surprise() -> Self {
        Self::scalar(SURPRISE, 0.0)
    }

    pub fn within(self, domain: Domain) -> Self {
        Self { domain, ..self }
    }
}
