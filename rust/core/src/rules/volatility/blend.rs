//! The unbounded update (Weber et al. 2026), for any number of children, and its robust variant.
//!
//! One Gaussian is fitted at the prior and one at the mode that the children suggest. They are
//! blended by the variational energy at their means.

use super::child::{Child, Fit};
use super::{Gaussian, Prior};
use crate::num::special::weighted_sigmoid_pair;
use crate::num::{Real, sum};

pub(super) fn unbounded<T: Real>(
    prior: Prior<T>,
    children: &[Child<T>],
    mean_field: bool,
) -> Gaussian<T> {
    Energy { prior, children, matches_prediction: mean_field }.posterior(1)
}

/// Measures each error against the very variance that the child predicted, which removes the
/// upward drift of the published update, and takes a second Newton step at the mode.
pub(super) fn robust<T: Real>(
    prior: Prior<T>,
    children: &[Child<T>],
    mean_field: bool,
) -> Gaussian<T> {
    let as_predicted = |child: &Child<T>| match mean_field {
        true => *child,
        false => Child {
            log_step: (child.coupling.square() * 0.5)
                .mul_add(prior.predicted.precision.recip(), child.log_step),
            previous_variance: child.previous_variance + child.inherited_variance,
            inherited_variance: 0.0.into(),
            ..*child
        },
    };
    let children: Vec<_> = children.iter().map(as_predicted).collect();
    Energy { prior, children: &children, matches_prediction: true }.posterior(2)
}

struct Energy<'a, T> {
    prior: Prior<T>,
    children: &'a [Child<T>],
    /// Whether a child's step at the predicted mean is the one that it predicted, and so is known.
    matches_prediction: bool,
}

impl<T: Real> Energy<'_, T> {
    fn posterior(&self, newton_steps: usize) -> Gaussian<T> {
        let first = self.at_prior();
        let (x, fits) = self.pooled_mode();
        let mut second = self.newton_step(x, &fits, first);
        for _ in 1..newton_steps {
            second = self.newton_step(second.mean, &self.fits(second.mean), first);
        }
        let (share, rest) = self.shares(first.mean, second.mean);
        let gap = first.mean - second.mean;
        let within = rest.mul_add(first.precision.recip(), share * second.precision.recip());
        Gaussian {
            mean: rest.mul_add(first.mean, share * second.mean),
            precision: (share * gap).mul_add(rest * gap, within).recip(),
        }
    }

    fn at(&self, x: T) -> T {
        let Gaussian { mean, precision } = self.prior.belief();
        (x - mean).square().mul_add(precision, sum(self.children.iter().map(|child| child.cost(x))))
            * -0.5
    }

    /// `exp(at(to))` and `exp(at(from))`, scaled to sum to 1.
    fn shares(&self, from: T, to: T) -> (T, T) {
        let Gaussian { mean, precision } = self.prior.belief();
        let (mut cost, mut weight) = (T::from(0.0), T::from(1.0));
        for (at, child) in self.children.iter().enumerate() {
            let ((new, new_variance), (old, old_variance)) =
                (child.cost_and_variance(to), child.cost_and_variance(from));
            let shrinkage = old_variance * new_variance.recip();
            cost = cost + (new - old);
            // A root costs less than a logarithm, but a product of several could overflow.
            match at {
                0 => weight = shrinkage.sqrt(),
                _ => cost = cost - shrinkage.ln_positive(),
            }
        }
        let further = (to - from) * ((to - mean) + (from - mean));
        weighted_sigmoid_pair(further.mul_add(precision, cost) * -0.5, weight)
    }

    fn fits(&self, x: T) -> Vec<Fit<T>> {
        self.children.iter().map(|child| child.at(x)).collect()
    }

    fn total(&self, fits: &[Fit<T>], term: impl Fn(&Child<T>, Fit<T>) -> T) -> T {
        sum(self.children.iter().zip(fits).map(|(child, &fit)| term(child, fit)))
    }

    fn at_prior(&self) -> Gaussian<T> {
        let (belief, shift) = (self.prior.belief(), self.prior.shift());
        let fit = |child: &Child<T>| {
            let step = if self.matches_prediction {
                child.predicted_step(shift)
            } else {
                child.step_at(belief.mean)
            };
            Fit { weight: child.with_step(step).weight, error: child.predicted_at(shift).error }
        };
        let fits: Vec<_> = self.children.iter().map(fit).collect();
        let precision =
            belief.precision + self.total(&fits, |child, fit| child.safe_curvature(fit.weight));
        let slope = self.total(&fits, |child, fit| child.slope(fit.weight, fit.error));
        Gaussian { mean: slope.mul_add(precision.recip(), belief.mean), precision }
    }

    /// The squared coupling, kept off zero.
    fn strength(child: &Child<T>) -> T {
        child.coupling.mul_add(child.coupling, T::precision().pick(1e-12, 1e-30))
    }

    /// The mode if `child` were the only one and had no previous variance, and its fit there.
    fn own_mode(&self, child: &Child<T>) -> (T, Fit<T>) {
        let Gaussian { mean, precision } = self.prior.belief();
        let reach = Self::strength(child) * 0.5 * precision.recip();
        let lambert = ((reach * child.squared_error).ln_positive()
            + (reach - child.log_step_at(mean)))
        .wright_omega();
        // The squared error over the step variance at the mode, which spares an exponential.
        let ratio = lambert * (precision * (Self::strength(child).recip() * 2.0));
        let weight = child.squared_error
            * ratio.mul_add(child.previous_variance, child.squared_error).recip();
        let mode = (ratio - 1.0).mul_add(child.coupling * 0.5 * precision.recip(), mean);
        (mode, Fit { weight, error: ratio.mul_add(weight, -1.0) })
    }

    /// The children's modes, averaged by their energy, and every child's fit there.
    fn pooled_mode(&self) -> (T, Vec<Fit<T>>) {
        if let [only] = self.children {
            let (mode, fit) = self.own_mode(only);
            return (mode, vec![fit]);
        }
        let modes: Vec<_> = self.children.iter().map(|child| self.own_mode(child).0).collect();
        let score = |(child, &mode): (&Child<T>, &T)| {
            child.heard.is_set().select(
                self.at(mode) + Self::strength(child).ln_positive(),
                T::precision().pick(-1e37, -1e307),
            )
        };
        let scores: Vec<_> = self.children.iter().zip(&modes).map(score).collect();
        let best = scores.iter().fold(scores[0], |best, &score| best.at_least(score));
        let weights = || scores.iter().map(|&score| (score - best).exp());
        let x = sum(weights().zip(&modes).map(|(weight, &mode)| weight * mode)) / sum(weights());
        (x, self.fits(x))
    }

    fn newton_step(&self, x: T, fits: &[Fit<T>], fallback: Gaussian<T>) -> Gaussian<T> {
        let belief = self.prior.belief();
        let exact = belief.precision
            + self.total(fits, |child, fit| child.curvature(fit.weight, fit.error));
        let safe =
            belief.precision + self.total(fits, |child, fit| child.safe_curvature(fit.weight));
        let precision = exact.not_above(0.0).select(safe, exact);
        let pull = self.total(fits, |child, fit| child.slope(fit.weight, fit.error));
        let mean = (belief.mean - x).mul_add(belief.precision, pull).mul_add(precision.recip(), x);
        let usable = (mean + precision).is_finite();
        Gaussian {
            mean: usable.select(mean, fallback.mean),
            precision: usable.select(precision, fallback.precision),
        }
    }
}
