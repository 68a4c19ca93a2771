//! Families of proportions. The statistics are the logarithm of each share.

use super::{Distribution, Parameter, resolved_gap, tiny, variates};
use crate::num::special::{digamma, ln_gamma, trigamma};
use crate::num::{Real, sum};
use crate::rules::chance::Chance;
use crate::rules::field::Domain;
use crate::rules::rule::Constraint;

/// Enough for concentrations from 1e-3 to 1e6 to reach the accuracy that `xis` allow.
const NEWTON_STEPS: usize = 7;

/// `ln` of the multivariate beta function.
fn ln_beta<T: Real>(alpha: &[T]) -> T {
    sum(alpha.iter().map(|&each| ln_gamma(each))) - ln_gamma(sum(alpha.iter().copied()))
}

/// The expected logarithm of each share.
fn expected_logs<T: Real>(alpha: &[T]) -> Vec<T> {
    let total = digamma(sum(alpha.iter().copied()));
    alpha.iter().map(|&each| digamma(each) - total).collect()
}

/// `KL(Dirichlet(from) || Dirichlet(to))`.
pub fn kullback_leibler<T: Real>(from: &[T], to: &[T]) -> T {
    let terms = from.iter().zip(to).zip(expected_logs(from)).map(|((&a, &b), log)| (a - b) * log);
    ln_beta(to) - ln_beta(from) + sum(terms)
}

/// Minka's (2000) approximation.
fn near_inverse_digamma<T: Real>(y: T) -> T {
    y.below(-2.22).select((-y.at_most(-2.22) + digamma(1.0)).recip(), y.exp() + 0.5)
}

/// A Newton step in the reciprocals, in which the equations are nearly linear at either extreme.
/// The Jacobian is a diagonal plus a constant, so the step has a closed form.
fn refined<T: Real>(alpha: &[T], xis: &[T]) -> Vec<T> {
    let errors: Vec<_> = expected_logs(alpha).iter().zip(xis).map(|(&log, &xi)| log - xi).collect();
    let weights: Vec<_> = alpha.iter().map(|&each| trigamma(each).recip()).collect();
    let shared = sum(errors.iter().zip(&weights).map(|(&error, &weight)| error * weight))
        / (trigamma(sum(alpha.iter().copied())).recip() - sum(weights.iter().copied()));
    (alpha.iter().zip(errors).zip(weights))
        .map(|((&each, error), weight)| {
            each / (error + shared).mul_add(weight / each, 1.0).at_least(0.1)
        })
        .collect()
}

/// Over so many shares.
#[derive(Debug, Clone)]
pub struct Dirichlet(pub usize);

impl Distribution for Dirichlet {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::between(f64::MIN_POSITIVE, 1.0, "above 0 and at most 1"); self.0]
    }

    fn constraint<T: Real>(&self, x: &[T]) -> Option<Constraint<T>> {
        Some(Constraint {
            holds: (sum(x.iter().copied()) - 1.0).abs().below(1e-5),
            description: "rows that sum to 1 (divide each by its sum)",
        })
    }

    /// Dividing by the sum keeps a rounded row on the simplex.
    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        let scale = sum(x.iter().copied()).recip();
        x.iter().map(|&share| (share * scale).ln()).collect()
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (expected_logs(&vec![1.0; self.0]), Domain::between(f64::MIN, 0.0, "finite and at most 0"))
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("concentration", vec![self.0])]
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        let raw_gap = sum(xis.iter().map(|xi| xi.exp())).complement();
        let gap = resolved_gap(raw_gap);
        let xis: Vec<_> = xis.iter().map(|&xi| xi - (gap - raw_gap)).collect();
        let total = digamma(gap.recip().mul_add((self.0 - 1) as f64 / 2.0, 0.5));
        let start: Vec<_> = xis.iter().map(|&xi| near_inverse_digamma(xi + total)).collect();
        (0..NEWTON_STEPS).fold(start, |alpha, _| refined(&alpha, &xis))
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        Some(ln_density_at_logs(&self.statistics(x), &self.parameters(xis)))
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        let logs: Vec<_> = self
            .parameters(xis)
            .into_iter()
            .map(|alpha| variates::ln_gamma_variate(alpha, chance))
            .collect();
        let largest = logs.iter().copied().reduce(Real::at_least)?;
        let weights = || logs.iter().map(|&log| (log - largest).exp().at_least(tiny::<T>()));
        let scale = sum(weights()).recip();
        Some(weights().map(|weight| weight * scale).collect())
    }
}

fn ln_density_at_logs<T: Real>(logs: &[T], alpha: &[T]) -> T {
    sum(logs.iter().zip(alpha).map(|(&log, &each)| (each - 1.0) * log)) - ln_beta(alpha)
}

/// The Dirichlet distribution of `x` and `1 - x`.
#[derive(Debug, Clone)]
pub struct Beta;

impl Distribution for Beta {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::between(f64::MIN_POSITIVE, 1.0_f64.next_down(), "strictly between 0 and 1")]
    }

    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        vec![x[0].ln(), (-x[0]).ln_1p()]
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        Dirichlet(2).standard()
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("alpha", vec![]), ("beta", vec![])]
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        Dirichlet(2).parameters(xis)
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        Some(ln_density_at_logs(&self.statistics(x), &self.parameters(xis)))
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        let below_one = T::precision().pick(1.0_f32.next_down().into(), 1.0_f64.next_down());
        Some(vec![Dirichlet(2).draw(xis, chance)?[0].at_most(below_one)])
    }
}
