//! Exponential families, each described by the expectation `xis` of its sufficient statistics.

mod custom;
mod dirichlet;
mod discrete;
mod normal;
mod positive;
pub mod variates;
mod von_mises;

use enum_dispatch::enum_dispatch;

use self::custom::Custom;
pub use self::dirichlet::kullback_leibler;
use self::dirichlet::{Beta, Dirichlet};
use self::discrete::{Bernoulli, Categorical, Poisson};
use self::normal::Normal;
use self::positive::{Exponential, Gamma};
use self::von_mises::VonMises;
use super::chance::Chance;
use super::field::Domain;
use super::rule::{Constraint, Options, Setting};
use crate::num::Real;
use crate::{Error, Result, ensure};

/// The name and the shape of a parameter.
pub type Parameter = (&'static str, Vec<usize>);

#[enum_dispatch]
pub trait Distribution {
    /// The domain of each column of an observation.
    fn support(&self) -> Vec<Domain>;

    /// What an observation's columns must satisfy together.
    fn constraint<T: Real>(&self, _x: &[T]) -> Option<Constraint<T>> {
        None
    }

    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        x.to_vec()
    }

    /// The `xis` of a standard member, and the domain of each.
    fn standard(&self) -> (Vec<f64>, Domain);

    fn parameter_names(&self) -> Vec<Parameter>;

    /// The cells of each parameter in turn. Some are NaN if no member has these `xis`.
    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        xis.to_vec()
    }

    /// The probability of a discrete outcome counts as at least `clipping`.
    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], clipping: T) -> Option<T>;

    fn draw<T: Real, C: Chance<T>>(&self, _xis: &[T], _chance: &mut C) -> Option<Vec<T>> {
        None
    }
}

#[enum_dispatch(Distribution)]
#[derive(Debug, Clone)]
pub enum Family {
    Normal,
    Bernoulli,
    Categorical,
    Poisson,
    Exponential,
    Gamma,
    Beta,
    Dirichlet,
    VonMises,
    Custom,
}

type Constructor = fn(usize) -> Family;

impl Family {
    /// Each family's name, its least and its greatest dimension, and how to make it.
    pub const REGISTER: &[(&str, usize, usize, Constructor)] = &[
        ("normal", 1, 1, |_| Normal::Scalar.into()),
        ("multivariate-normal", 1, 100, |dimension| Normal::Vector(dimension).into()),
        ("bernoulli", 1, 1, |_| Bernoulli.into()),
        ("categorical", 2, 1000, |categories| Categorical(categories).into()),
        ("poisson", 1, 1, |_| Poisson.into()),
        ("exponential", 1, 1, |_| Exponential.into()),
        ("gamma", 1, 1, |_| Gamma.into()),
        ("beta", 1, 1, |_| Beta.into()),
        ("dirichlet", 2, 100, |dimension| Dirichlet(dimension).into()),
        ("von-mises", 1, 1, |_| VonMises.into()),
    ];

    pub fn new(options: &Options) -> Result<Self> {
        if let Some(statistics) = Setting::function(options, "sufficient_statistics") {
            return Custom::new(statistics, options).map(Self::from);
        }
        let name = Setting::text(options, "distribution").unwrap_or("normal");
        let entry = Self::REGISTER.iter().find(|(known, ..)| *known == name);
        let &(_, least, most, make) =
            entry.ok_or_else(|| Error::Invalid(format!("Unknown distribution {name:?}.")))?;
        let dimension = Setting::count(options, "dimension").unwrap_or(1);
        ensure!(
            most > 1 || dimension == 1,
            "The distribution '{name}' is of one number, but dimension is {dimension}. \
             Add several nodes with n_nodes, or use distribution='multivariate-normal'."
        );
        ensure!(
            (least..=most).contains(&dimension),
            "The distribution '{name}' needs a dimension from {least} to {most}, but has {dimension}."
        );
        Ok(make(dimension))
    }

    pub fn is_scalar_normal(&self) -> bool {
        matches!(self, Self::Normal(normal) if normal.dimension() == 1)
    }

    /// Whether an observation is a one-hot row.
    pub fn is_categorical(&self) -> bool {
        matches!(self, Self::Categorical(_))
    }
}

/// A positive number whose square is still normal.
fn tiny<T: Real>() -> f64 {
    T::precision().pick(1e-18, 1e-150)
}

/// A measure of spread, found by cancelling terms of size `scale`. Equal observations take it to 0,
/// so it has a floor where rounding takes over. It is NaN if too negative for rounding to explain.
fn resolved<T: Real>(spread: T, scale: T) -> T {
    let (floor, tolerance) = T::precision().pick((1e-6, 1e-3), (1e-14, 1e-7));
    let least = scale.mul_add(floor, tiny::<T>());
    spread.below(scale * -tolerance).select(f64::NAN, spread.at_least(least))
}

/// The same for a spread without a unit, with a higher floor that leaves a solver some digits.
fn resolved_gap<T: Real>(gap: T) -> T {
    resolved(gap, 10.0.into()).at_least(T::precision().pick(1e-4, 1e-10))
}

/// The mean and the variance of a normal distribution of one number.
pub fn normal_moments<T: Real>(xis: &[T]) -> (T, T) {
    let parameters = Normal::Scalar.parameters(xis);
    (parameters[0], parameters[1])
}
