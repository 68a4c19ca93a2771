//! The three bounds that the robust scheme puts on a unit whose volatility is learnt.

use super::architecture::Options;
use super::unit::Posterior;
use crate::num::Real;
use crate::rules::coupling::Taylor;
use crate::rules::volatility::Gaussian;

const ERROR_LIMIT: f64 = 2.0;
const CURVED_SHIFT_LIMIT: f64 = 0.01;

fn within<T: Real>(value: T, limit: T) -> T {
    value.at_most(limit).at_least(-limit)
}

/// Weights learn from an error times an activity that has moved with that error. Unbounded, a
/// large error is squared at each step.
pub(super) fn bounded_error<T: Real>(posterior: Posterior<T>) -> Posterior<T> {
    let limit = posterior.spread.precision.sqrt() * ERROR_LIMIT;
    Posterior { routed_error: within(posterior.routed_error, limit), ..posterior }
}

/// That same product always strengthens the weights. A rectifier does not mind, but a coupling
/// that bends is driven into saturation, so there the activity stays near its prediction.
pub(super) fn bounded_shift<T: Real>(error: T, coupling: Taylor<T>) -> T {
    coupling.curvature.equals(0.0).select(error, within(error, CURVED_SHIFT_LIMIT.into()))
}

/// A unit that hears little would grow less certain without end. So no update takes a precision
/// below 1, its first value, unless the unit was set up lower.
pub(super) fn bounded_precision<T: Real>(options: &Options, new: T, old: T) -> T {
    new.at_least(old.at_most(options.max_posterior_precision.min(1.0)))
}

/// Nor does one take a volatility level above its first value, 0.
pub(super) fn bounded_level<T: Real>(
    options: &Options,
    new: Gaussian<T>,
    old: Gaussian<T>,
) -> Gaussian<T> {
    Gaussian {
        mean: new.mean.at_most(old.mean.at_least(0.0)),
        precision: bounded_precision(options, new.precision, old.precision),
    }
}
