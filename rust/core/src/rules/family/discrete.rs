//! Families of whole numbers. Each is its own statistic.

use super::{Distribution, Parameter, tiny, variates};
use crate::num::special::ln_gamma;
use crate::num::{Real, sum};
use crate::rules::chance::Chance;
use crate::rules::field::Domain;
use crate::rules::rule::Constraint;

const PROBABILITY: Domain = Domain::between(0.0, 1.0, "between 0 and 1");

#[derive(Debug, Clone)]
pub struct Bernoulli;

impl Distribution for Bernoulli {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::BINARY]
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![0.5], PROBABILITY)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("probability", vec![])]
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], clipping: T) -> Option<T> {
        Some(x[0].is_set().select(xis[0], xis[0].complement()).at_least(clipping).ln())
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        Some(vec![chance.flip(xis[0])])
    }
}

/// Over so many categories.
#[derive(Debug, Clone)]
pub struct Categorical(pub usize);

impl Distribution for Categorical {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::BINARY; self.0]
    }

    fn constraint<T: Real>(&self, x: &[T]) -> Option<Constraint<T>> {
        Some(Constraint {
            holds: sum(x.iter().copied()).equals(1.0),
            description: "exactly one 1 in each row (mark a missing trial with NaN)",
        })
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![1.0 / self.0 as f64; self.0], PROBABILITY)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("probabilities", vec![self.0])]
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        let scale = sum(xis.iter().copied()).recip();
        xis.iter().map(|&weight| weight * scale).collect()
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], clipping: T) -> Option<T> {
        let chosen = sum(x.iter().zip(xis).map(|(&flag, &weight)| flag * weight));
        Some((chosen / sum(xis.iter().copied())).at_least(clipping).ln())
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        Some(chance.pick(xis))
    }
}

#[derive(Debug, Clone)]
pub struct Poisson;

impl Distribution for Poisson {
    fn support(&self) -> Vec<Domain> {
        vec![Domain { whole: true, ..Domain::between(0.0, f64::MAX, "a whole number, at least 0") }]
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![1.0], Domain::NOT_NEGATIVE)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("rate", vec![])]
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        Some(x[0].mul_add(xis[0].at_least(tiny::<T>()).ln(), -xis[0]) - ln_gamma(x[0] + 1.0))
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        Some(vec![variates::poisson(xis[0], chance)])
    }
}
