//! An outcome of 0 or 1, whose log-odds are the sum of its value parents.
//!
//! By convention its two precisions hold the variance `p * (1 - p)` of the predicted outcome.

use super::beliefs::{Beliefs, Structure};
use super::chance::Chance;
use super::continuous;
use super::field::{
    Domain, EXPECTED_MEAN, EXPECTED_PRECISION, Field, MEAN, OBSERVED, PRECISION, VALUE_ERROR,
};
use super::rule::{Health, Rule, ValueMessage};
use crate::graph::EdgeKind;
use crate::num::Real;
use crate::num::special::{ln_sigmoid, sigmoid};
use crate::{Result, ensure};

pub const NAME: &str = "binary-state";

/// The predicted probability of a 1, kept `clipping` away from certainty, and the outcome's variance.
pub fn prediction<T: Real>(logit: T, clipping: T) -> (T, T) {
    let probability = sigmoid(logit).at_least(clipping).at_most(clipping.complement());
    (probability, probability * probability.complement())
}

/// The log-probability of an outcome of 0 or 1.
pub fn ln_bernoulli<T: Real>(outcome: T, logit: T) -> T {
    ln_sigmoid(outcome.mul_add(2.0, -1.0) * logit)
}

#[derive(Debug, Clone)]
pub struct Binary;

impl Rule for Binary {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::scalar(MEAN, 0.0),
            Field::scalar(EXPECTED_MEAN, 0.5),
            Field::scalar(PRECISION, 1.0).within(Domain::POSITIVE),
            Field::scalar(EXPECTED_PRECISION, 1.0),
            Field::scalar(OBSERVED, 1.0),
            Field::scalar(VALUE_ERROR, 0.0),
        ]
    }

    fn parent_kinds(&self, edge: EdgeKind) -> &'static [&'static str] {
        match edge {
            EdgeKind::Value => continuous::Continuous.parent_kinds(edge),
            EdgeKind::Volatility => &[],
        }
    }

    fn validate(&self, structure: &Structure, node: usize) -> Result<()> {
        ensure!(
            structure.topology.has_parents(node),
            "Binary node {node} has no parent to predict it. Add one with add_nodes(value_children={node})."
        );
        Ok(())
    }

    fn support(&self) -> Vec<Domain> {
        vec![Domain::BINARY]
    }

    fn predict<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let (probability, variance) =
            prediction(continuous::parents_drift(beliefs, node), beliefs.clipping());
        beliefs.set(node, EXPECTED_MEAN, probability);
        beliefs.set(node, EXPECTED_PRECISION, variance);
    }

    fn draw<T: Real, C: Chance<T>>(
        &self,
        beliefs: &Beliefs<T>,
        node: usize,
        chance: &mut C,
    ) -> Option<Vec<T>> {
        let probability = beliefs.get(node, EXPECTED_MEAN);
        Some(vec![chance.flip(probability)])
    }

    fn errors<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let variance = beliefs.get(node, EXPECTED_PRECISION);
        beliefs.set(node, VALUE_ERROR, continuous::value_error(beliefs, node) / variance);
        beliefs.set(node, PRECISION, variance);
    }

    fn message<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<ValueMessage<T>> {
        let variance = beliefs.get(node, EXPECTED_PRECISION);
        let error = variance * beliefs.get(node, VALUE_ERROR);
        Some(ValueMessage {
            time_step: 1.0.into(),
            precision: beliefs.is_observed(node).select(variance, 0.0),
            curvature_error: error,
            weighted_error: error,
        })
    }

    fn health<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Health<T> {
        Health::RunawayIfLarge(continuous::parents_drift(beliefs, node))
    }

    fn logit<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<T> {
        let limit = (beliefs.clipping().complement() / beliefs.clipping()).ln();
        Some(continuous::parents_drift(beliefs, node).at_least(-limit).at_most(limit))
    }

    fn ln_predictive<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<T> {
        let observed = beliefs.is_observed(node);
        let outcome = observed.select(beliefs.get(node, MEAN), 0.0);
        Some(observed.select(ln_bernoulli(outcome, self.logit(beliefs, node)?), 0.0))
    }
}
