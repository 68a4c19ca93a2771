//! A volatility child, as a function of its parent's state `x`.
//!
//! The child's variance is `previous_variance + exp(log_step + coupling * x)`, and it has seen a
//! squared error of `squared_error`.

use crate::num::Real;

#[derive(Debug, Clone, Copy)]
pub struct Child<T> {
    pub coupling: T,
    /// 1 if the child was observed and time passed, else 0. The other fields are finite either way.
    pub heard: T,
    /// The log of the step variance, without this parent's part.
    pub log_step: T,
    /// The child's posterior variance on the previous trial.
    pub previous_variance: T,
    /// The step variance that the child predicted.
    pub step_variance: T,
    /// What its value parents' uncertainty added to its predicted variance.
    pub inherited_variance: T,
    /// The step variance's share of the predicted variance.
    pub effective_precision: T,
    pub volatility_error: T,
    /// The posterior variance plus the squared prediction error.
    pub squared_error: T,
}

/// How well a child's variance fits its error.
#[derive(Clone, Copy)]
pub(super) struct Fit<T> {
    /// The step variance's share of the variance.
    pub weight: T,
    /// The squared error over the variance, less one.
    pub error: T,
}

impl<T: Real> Child<T> {
    fn fit(&self, step: T, variance: T) -> Fit<T> {
        let precision = variance.recip();
        Fit { weight: step * precision, error: self.squared_error.mul_add(precision, -1.0) }
    }

    /// The predicted step variance, had the parent's mean been higher by `shift`.
    pub(super) fn predicted_step(&self, shift: T) -> T {
        self.step_variance * (self.coupling * shift).at_most(T::exponent_limit()).exp()
    }

    /// The fit of the whole predicted variance, had the parent's mean been higher by `shift`.
    pub(super) fn predicted_at(&self, shift: T) -> Fit<T> {
        let step = self.predicted_step(shift);
        self.fit(step, self.previous_variance + step + self.inherited_variance)
    }

    pub(super) fn log_step_at(&self, x: T) -> T {
        self.coupling.mul_add(x, self.log_step)
    }

    /// Past the limit the step is all of the variance, so its size matters to the energy alone.
    pub(super) fn step_at(&self, x: T) -> T {
        self.log_step_at(x).at_most(T::exponent_limit()).exp()
    }

    pub(super) fn with_step(&self, step: T) -> Fit<T> {
        self.fit(step, self.previous_variance + step)
    }

    pub(super) fn at(&self, x: T) -> Fit<T> {
        self.with_step(self.step_at(x))
    }

    /// `cost` less the log of the variance, and the variance.
    pub(super) fn cost_and_variance(&self, x: T) -> (T, T) {
        let variance = self.previous_variance + self.step_at(x);
        let past_limit = self.log_step_at(x) - self.log_step_at(x).at_most(T::exponent_limit());
        (self.squared_error.mul_add(variance.recip(), past_limit), variance)
    }

    /// Minus twice the child's term of the variational energy.
    pub(super) fn cost(&self, x: T) -> T {
        let (cost, variance) = self.cost_and_variance(x);
        variance.ln_positive() + cost
    }

    /// The slope of its term of the energy.
    pub(super) fn slope(&self, weight: T, error: T) -> T {
        self.coupling * 0.5 * weight * error
    }

    /// Minus the curvature of its term of the energy.
    pub(super) fn curvature(&self, weight: T, error: T) -> T {
        self.coupling.square() * 0.5 * weight * weight.mul_add(2.0, -1.0).mul_add(error, weight)
    }

    /// A stand-in for `curvature` that is never negative.
    pub(super) fn safe_curvature(&self, weight: T) -> T {
        self.coupling.square() * 0.5 * weight * weight.complement()
    }
}
