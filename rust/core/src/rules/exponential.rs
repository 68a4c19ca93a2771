//! A filter for an exponential family (Mathys & Weber 2020): the expected sufficient statistics
//! `xis` move towards each observation's at the rate `1 / (1 + nus)`.
//!
//! The pseudo-count `nus` is fixed, or follows an HGF on each statistic. A statistic then has a
//! *carrier*, the value parent that holds it as data, and above that a *tracker*.

use super::beliefs::{Beliefs, Structure};
use super::chance::Chance;
use super::continuous::{self, CONDITIONAL_PRECISION};
use super::family::{Distribution, Family};
use super::field::{Domain, Field, MEAN, OBSERVED, PRECISION, SURPRISE};
use super::rule::{Constraint, Health, Options, Rule, Setting, ValueMessage};
use crate::graph::EdgeKind::{self, Value};
use crate::num::{Real, sum};
use crate::{Result, ensure};

pub const NAME: &str = "ef-state";

pub const XIS: &str = "xis";
pub const NUS: &str = "nus";
const STATISTICS: &str = "observation_ss";

#[derive(Debug, Clone)]
pub struct ExponentialFamily {
    pub family: Family,
    /// Whether an HGF drives the pseudo-count.
    pub is_driven: bool,
    has_density: bool,
}

impl ExponentialFamily {
    pub fn new(options: &Options) -> Result<Self> {
        let family = Family::new(options)?;
        let x = vec![0.0; family.support().len()];
        Ok(Self {
            is_driven: Setting::text(options, "learning").is_some_and(|how| how.starts_with("hgf")),
            has_density: !options.contains_key("without_density")
                && family.ln_density(&x, &family.standard().0, 0.0).is_some(),
            family,
        })
    }

    fn statistics<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Vec<T> {
        self.family.statistics(&beliefs.get_vector(node, MEAN))
    }
}

/// The trackers' mean inverse learning rate, less 1.
fn driven_count<T: Real>(beliefs: &Beliefs<T>, node: usize) -> T {
    let carriers = beliefs.topology().parents(node, Value);
    let inverse_rates = carriers.iter().map(|carrier| {
        let tracker = beliefs.topology().parents(carrier.node, Value)[0];
        let weight = beliefs.strength(tracker) * beliefs.get(carrier.node, CONDITIONAL_PRECISION);
        beliefs.get(tracker.node, PRECISION) * weight.recip()
    });
    sum(inverse_rates).mul_add(1.0 / carriers.len() as f64, -1.0)
}

impl Rule for ExponentialFamily {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fields(&self) -> Vec<Field> {
        let (dimension, (xis, domain)) = (self.support().len(), self.family.standard());
        let mut fields = vec![
            Field::scalar("dimension", dimension as f64),
            Field::scalar(NUS, 3.0).within(Domain::NOT_NEGATIVE),
            Field::vector(STATISTICS, vec![0.0; xis.len()]),
            Field::vector(XIS, xis).within(domain),
            Field { is_vector: dimension > 1, ..Field::vector(MEAN, vec![0.0; dimension]) },
            Field::scalar(OBSERVED, 1.0),
        ];
        fields.extend(self.has_density.then(Field::surprise));
        fields
    }

    fn parent_kinds(&self, edge: EdgeKind) -> &'static [&'static str] {
        if self.is_driven && edge == Value { &[continuous::NAME] } else { &[] }
    }

    fn value_parents(&self) -> Option<usize> {
        self.is_driven.then(|| self.family.standard().0.len())
    }

    fn feeds_parents(&self) -> bool {
        true
    }

    fn validate(&self, structure: &Structure, node: usize) -> Result<()> {
        let parents = structure.topology.parents(node, Value);
        ensure!(
            parents.iter().all(|link| structure.topology.parents(link.node, Value).len() == 1),
            "Each value parent of node {node} must have exactly one value parent, whose learning \
             rate sets nus."
        );
        Ok(())
    }

    fn support(&self) -> Vec<Domain> {
        self.family.support()
    }

    fn constraint<T: Real>(&self, values: &[T]) -> Option<Constraint<T>> {
        self.family.constraint(values)
    }

    fn is_one_hot(&self) -> bool {
        self.family.is_categorical()
    }

    fn draw<T: Real, C: Chance<T>>(
        &self,
        beliefs: &Beliefs<T>,
        node: usize,
        chance: &mut C,
    ) -> Option<Vec<T>> {
        self.family.draw(&beliefs.get_vector(node, XIS), chance)
    }

    fn posterior<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize, _: &[ValueMessage<T>]) {
        beliefs.feed_parents(node, &self.statistics(beliefs, node));
    }

    fn finish<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let (observed, xis) = (beliefs.is_observed(node), beliefs.get_vector(node, XIS));
        let x = beliefs.get_vector(node, MEAN);
        let ln_density = || self.family.ln_density(&x, &xis, beliefs.clipping());
        if let Some(ln_density) = self.has_density.then(ln_density).flatten() {
            let surprise = ln_density.is_number().select(-ln_density, f64::INFINITY);
            beliefs.set(node, SURPRISE, observed.select(surprise, 0.0));
        }
        if self.is_driven {
            beliefs.set_if(observed, node, NUS, &[driven_count(beliefs, node)]);
        }
        let (rate, statistics) =
            ((beliefs.get(node, NUS) + 1.0).recip(), self.statistics(beliefs, node));
        let moved: Vec<_> =
            xis.iter().zip(&statistics).map(|(&xi, &seen)| rate.mul_add(seen - xi, xi)).collect();
        beliefs.set_if(observed, node, XIS, &moved);
        beliefs.set_if(observed, node, STATISTICS, &statistics);
    }

    fn health<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Health<T> {
        Health::InvalidIfNan(beliefs.get_vector(node, XIS)[0])
    }

    fn ln_predictive<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<T> {
        self.has_density.then(|| -beliefs.get(node, SURPRISE))
    }
}
