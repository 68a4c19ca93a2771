//! Families of positive numbers, such as waiting times.

use super::{Distribution, Parameter, resolved_gap, tiny, variates};
use crate::num::Real;
use crate::num::special::{digamma, ln_gamma, trigamma};
use crate::rules::chance::Chance;
use crate::rules::field::Domain;

#[derive(Debug, Clone)]
pub struct Exponential;

impl Distribution for Exponential {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::NOT_NEGATIVE]
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![1.0], Domain::POSITIVE)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("rate", vec![])]
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        vec![xis[0].at_least(tiny::<T>()).recip()]
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        let rate = self.parameters(xis)[0];
        Some((-rate).mul_add(x[0], rate.ln()))
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        Some(vec![-xis[0] * chance.uniform().ln()])
    }
}

/// The statistics are `x` and `ln(x)`.
#[derive(Debug, Clone)]
pub struct Gamma;

/// The shape `k` at which `ln(k) - digamma(k)` is `gap`, by Minka's (2002) Newton steps in `1 / k`.
fn gamma_shape<T: Real>(gap: T) -> T {
    let root = gap.mul_add(24.0, (gap - 3.0).square()).sqrt();
    (0..3).fold((root - gap + 3.0) / (gap * 12.0), |shape, _| {
        let slope = shape.square() * (shape.recip() - trigamma(shape));
        (shape.recip() + (shape.ln() - digamma(shape) - gap) / slope).recip()
    })
}

impl Distribution for Gamma {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::POSITIVE]
    }

    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        vec![x[0], x[0].ln()]
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![1.0, digamma(1.0)], Domain::FINITE)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("shape", vec![]), ("rate", vec![])]
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        let shape = gamma_shape(resolved_gap(xis[0].ln() - xis[1]));
        vec![shape, shape / xis[0]]
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        let parameters = self.parameters(xis);
        let (shape, scaled) = (parameters[0], parameters[1] * x[0]);
        Some(shape.mul_add(parameters[1].ln() + x[0].ln(), -scaled) - x[0].ln() - ln_gamma(shape))
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        let parameters = self.parameters(xis);
        let variate = variates::ln_gamma_variate(parameters[0], chance).exp() / parameters[1];
        Some(vec![variate.at_least(tiny::<T>())])
    }
}
