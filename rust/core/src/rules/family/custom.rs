//! A family given by the user's own programs.

use super::{Distribution, Parameter};
use crate::num::{Program, Real, sum};
use crate::rules::field::Domain;
use crate::rules::rule::{Constraint, Options, Setting};
use crate::{Result, ensure};

#[derive(Debug, Clone)]
pub struct Custom {
    statistics: Program,
    /// Of an observation, then `xis`.
    ln_density: Option<Program>,
    /// Above 0 for an observation that may occur.
    support: Option<Program>,
}

impl Custom {
    pub fn new(statistics: &Program, options: &Options) -> Result<Self> {
        let (dimension, size) = (statistics.inputs(), statistics.outputs().len());
        ensure!(
            dimension > 0 && size > 0,
            "sufficient_statistics must return at least one number."
        );
        let scalar = |name: &str, inputs: usize| {
            let program = Setting::function(options, name);
            ensure!(
                program.is_none_or(|given| given.inputs() == inputs && given.outputs().len() == 1),
                "{name} must return one number for each observation."
            );
            Ok(program.cloned())
        };
        Ok(Self {
            statistics: statistics.clone(),
            ln_density: scalar("log_density", dimension + size)?,
            support: scalar("support", dimension)?,
        })
    }
}

impl Distribution for Custom {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::FINITE; self.statistics.inputs()]
    }

    fn constraint<T: Real>(&self, x: &[T]) -> Option<Constraint<T>> {
        let allowed = self.support.as_ref().map_or(1.0.into(), |support| support.eval(x)[0]);
        let finite = sum(self.statistics(x).into_iter().map(Real::abs)).is_finite();
        Some(Constraint {
            holds: finite.select(allowed, 0.0).is_set(),
            description: "values within its support, with finite sufficient statistics",
        })
    }

    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        self.statistics.eval(x)
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![0.0; self.statistics.outputs().len()], Domain::FINITE)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("xis", vec![self.statistics.outputs().len()])]
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        self.ln_density.as_ref().map(|density| density.eval(&[x, xis].concat())[0])
    }
}
