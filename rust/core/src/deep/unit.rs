//! The equations of one unit of a volatile layer.

use super::architecture::{Field, Options};
use super::plan::Recorder;
use crate::num::{Real, Sym};
use crate::rules::coupling::Taylor;
use crate::rules::volatility::{self, Child, Gaussian, Prior};

/// What a unit hands to the layer above.
#[derive(Clone, Copy)]
pub(super) struct Message<T> {
    pub error: T,
    pub precision: T,
    /// The error that meets the curvature of the parents' coupling.
    pub curvature_error: T,
}

impl Message<Sym> {
    /// The error and the precision that reach each unit of `parent` from all its children.
    pub fn route(self, tape: &mut Recorder, parent: usize, coupling: Taylor<Sym>) -> (Sym, Sym) {
        let error = coupling.slope * tape.up(parent, self.error);
        let evidence = coupling.slope.square() * tape.up_squared(parent, self.precision)
            - coupling.curvature * tape.up(parent, self.curvature_error);
        (error, evidence)
    }
}

/// The variance of a unit's prediction, in its parts.
#[derive(Clone, Copy)]
pub(super) struct Spread<T> {
    pub previous_precision: T,
    pub step_variance: T,
    pub inherited_variance: T,
    pub conditional_precision: T,
    pub precision: T,
}

impl<T: Real> Spread<T> {
    /// No variance is added to that of the last posterior.
    pub fn still(precision: T) -> Self {
        Self {
            previous_precision: precision,
            step_variance: 0.0.into(),
            inherited_variance: 0.0.into(),
            conditional_precision: precision,
            precision,
        }
    }

    pub fn diffused(previous_precision: T, step_variance: T, inherited_variance: T) -> Self {
        let conditional_variance = previous_precision.recip() + step_variance;
        Self {
            previous_precision,
            step_variance,
            inherited_variance,
            conditional_precision: conditional_variance.recip(),
            precision: (conditional_variance + inherited_variance).recip(),
        }
    }

    pub fn effective_precision(&self) -> T {
        self.step_variance * self.precision
    }

    pub fn fields(&self) -> [(Field, T); 3] {
        [
            (Field::ExpectedPrecision, self.precision),
            (Field::ConditionalExpectedPrecision, self.conditional_precision),
            (Field::EffectivePrecision, self.effective_precision()),
        ]
    }

    /// The unit as its volatility parent sees it, given its posterior precision and its error.
    pub fn as_child(&self, posterior_precision: T, error: T, log_step: T) -> Child<T> {
        let squared_error = error.mul_add(error, posterior_precision.recip());
        Child {
            coupling: 1.0.into(),
            heard: 1.0.into(),
            log_step,
            previous_variance: self.previous_precision.recip(),
            step_variance: self.step_variance,
            inherited_variance: self.inherited_variance,
            effective_precision: self.effective_precision(),
            volatility_error: self.precision.mul_add(squared_error, -1.0),
            squared_error,
        }
    }
}

/// A unit's posterior, kept as differences from its prediction, which single precision holds
/// accurately however precise the unit is.
#[derive(Clone, Copy)]
pub(super) struct Posterior<T> {
    pub spread: Spread<T>,
    /// The children's errors, weighted and summed.
    pub routed_error: T,
    /// The precision that the children add.
    pub gained: T,
}

impl<T: Real> Posterior<T> {
    /// Precision never falls in an update, nor passes the cap.
    pub fn new(options: &Options, spread: Spread<T>, routed_error: T, evidence: T) -> Self {
        let room = T::from(options.max_posterior_precision) - spread.precision;
        Self { spread, routed_error, gained: evidence.at_least(0.0).at_most(room) }
    }

    pub fn precision(&self) -> T {
        self.spread.precision + self.gained
    }

    /// The posterior mean less the prediction.
    pub fn error(&self) -> T {
        self.routed_error * self.precision().recip()
    }

    pub fn message(&self, options: &Options) -> Message<T> {
        let (error, precision) = match options.mean_field {
            true => (self.spread.precision * self.error(), self.spread.precision),
            false => {
                let prior = self.spread.conditional_precision;
                let share = prior * (prior + self.gained).recip();
                (self.routed_error * share, self.gained * share)
            }
        };
        Message { error, precision, curvature_error: precision * self.error() }
    }
}

/// The posterior of a unit's volatility level. A row that is not `heard` leaves the prediction.
pub(super) fn volatility_level<T: Real>(
    options: &Options,
    predicted: Gaussian<T>,
    child: Child<T>,
    heard: T,
) -> Gaussian<T> {
    let (scheme, prior) = (options.scheme, Prior::without_value_children(predicted));
    let posterior = volatility::posterior(scheme, options.mean_field, prior, &[child]);
    let posterior =
        volatility::validated(scheme, prior, posterior, options.max_posterior_precision);
    Gaussian {
        mean: heard.is_set().select(posterior.mean, predicted.mean),
        precision: heard.is_set().select(posterior.precision, predicted.precision),
    }
}
