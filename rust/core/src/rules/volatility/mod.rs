//! The posterior of a node that sets the step variance of other nodes, in each scheme.

mod blend;
mod child;

use strum::{EnumString, IntoStaticStr, VariantNames};

pub use self::child::Child;
use crate::num::{Real, sum};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Scheme {
    Robust,
    Unbounded,
    #[strum(serialize = "eHGF")]
    Ehgf,
    Standard,
}

#[derive(Debug, Clone, Copy)]
pub struct Gaussian<T> {
    pub mean: T,
    pub precision: T,
}

/// What a node believes before it hears its volatility children.
#[derive(Debug, Clone, Copy)]
pub struct Prior<T> {
    pub predicted: Gaussian<T>,
    /// The precision once the value children are heard.
    pub precision: T,
    /// The value children's errors, weighted and summed.
    pub value_error: T,
}

impl<T: Real> Prior<T> {
    pub fn without_value_children(predicted: Gaussian<T>) -> Self {
        Self { predicted, precision: predicted.precision, value_error: 0.0.into() }
    }

    /// How far the value children move the mean.
    fn shift(&self) -> T {
        self.value_error * self.precision.recip()
    }

    /// The posterior given the value children alone.
    pub fn belief(&self) -> Gaussian<T> {
        Gaussian { mean: self.predicted.mean + self.shift(), precision: self.precision }
    }
}

/// The posterior before it is capped or checked; see [`validated`].
pub fn posterior<T: Real>(
    scheme: Scheme,
    mean_field: bool,
    prior: Prior<T>,
    children: &[Child<T>],
) -> Gaussian<T> {
    let alone = prior.belief();
    let Some(any_heard) = children.iter().map(|child| child.heard).reduce(Real::at_least) else {
        return alone;
    };
    // With no coupling, a child's terms vanish from every sum.
    let mute = |child: &Child<T>| Child {
        coupling: child.heard.is_set().select(child.coupling, 0.0),
        ..*child
    };
    let children: Vec<_> = children.iter().map(mute).collect();
    let heard = match scheme {
        Scheme::Standard => standard(prior, &children),
        Scheme::Ehgf => enhanced(prior, &children),
        Scheme::Unbounded => blend::unbounded(prior, &children, mean_field),
        Scheme::Robust => blend::robust(prior, &children, mean_field),
    };
    Gaussian {
        mean: any_heard.is_set().select(heard.mean, alone.mean),
        precision: any_heard.is_set().select(heard.precision, alone.precision),
    }
}

/// Caps the precision. Where the parameters are invalid for the scheme, the belief becomes NaN.
pub fn validated<T: Real>(
    scheme: Scheme,
    prior: Prior<T>,
    posterior: Gaussian<T>,
    cap: f64,
) -> Gaussian<T> {
    let Gaussian { mean, precision } = posterior;
    let lowest =
        if scheme == Scheme::Standard { precision } else { precision.at_most(prior.precision) };
    // Adding this, unlike selecting, leaves derivatives nothing to do.
    let poison = lowest.above(T::precision().pick(0.0, 1e-128)).select(0.0, f64::NAN);
    Gaussian { mean: mean + poison, precision: precision.at_most(cap) + poison }
}

/// One Newton step from the prediction (Mathys et al. 2011).
fn standard<T: Real>(prior: Prior<T>, children: &[Child<T>]) -> Gaussian<T> {
    let curvature = children
        .iter()
        .map(|child| child.curvature(child.effective_precision, child.volatility_error));
    let precision = prior.precision + sum(curvature);
    let pull = sum(children
        .iter()
        .map(|child| child.slope(child.effective_precision, child.volatility_error)));
    Gaussian {
        mean: (prior.value_error + pull).mul_add(precision.recip(), prior.predicted.mean),
        precision,
    }
}

/// The mean first, then the precision at that mean, which can only rise.
fn enhanced<T: Real>(prior: Prior<T>, children: &[Child<T>]) -> Gaussian<T> {
    let pull = sum(children.iter().map(|child| {
        let predicted = child.predicted_at(prior.shift());
        child.slope(predicted.weight, predicted.error)
    }));
    let mean = pull.mul_add(prior.precision.recip(), prior.belief().mean);
    let curvature = children.iter().map(|child| {
        let fit = child.at(mean);
        child.curvature(fit.weight, fit.error).at_least(0.0)
    });
    Gaussian { mean, precision: prior.precision + sum(curvature) }
}
