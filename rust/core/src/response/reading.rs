//! The beliefs that response models read, found by their place in the network.

use super::Distribution;
use crate::graph::EdgeKind;
use crate::num::Real;
use crate::rules::field::{EXPECTED_MEAN, MEAN};
use crate::rules::{Beliefs, Kind, Network, Rule};
use crate::{Error, Result, ensure};

/// A network's beliefs after a trial, which still hold that trial's predictions.
pub struct Reading<'a, T> {
    pub network: &'a Network,
    pub beliefs: Beliefs<'a, T>,
}

impl<T: Real> Reading<'_, T> {
    pub fn first_input(&self) -> usize {
        self.network.inputs().next().unwrap_or(0)
    }

    fn unfit(&self, node: usize, need: &str) -> Error {
        let kind = self.network.kind(node).name();
        Error::Invalid(format!("needs {need}, but input {node} is {kind}."))
    }

    fn is_continuous(&self, node: usize) -> bool {
        matches!(self.network.kind(node), Kind::Continuous(_))
    }

    /// The first continuous parent.
    pub fn parent(&self, node: usize, edge: EdgeKind) -> Result<usize> {
        let mut parents = self.beliefs.topology().parents(node, edge).iter().map(|link| link.node);
        parents.find(|&parent| self.is_continuous(parent)).ok_or_else(|| {
            let (coupling, kind): (&str, _) = (edge.into(), self.network.kind(node).name());
            Error::Invalid(format!(
                "reads the {coupling} parent of node {node} ({kind}), which has none."
            ))
        })
    }

    /// The volatility parent of an input's value parent.
    pub fn volatility_node(&self, input: usize) -> Result<usize> {
        self.parent(self.parent(input, EdgeKind::Value)?, EdgeKind::Volatility)
    }

    /// The predicted log-odds that the first input is 1.
    pub fn logit(&self) -> Result<T> {
        let node = self.first_input();
        let logit = self.network.kind(node).logit(&self.beliefs, node);
        logit.ok_or_else(|| self.unfit(node, "a binary input"))
    }

    /// The predicted probability that the first input is 1.
    pub fn probability(&self) -> Result<T> {
        self.logit()?;
        let (node, clipping) = (self.first_input(), self.beliefs.clipping());
        let predicted = self.beliefs.get(node, EXPECTED_MEAN);
        Ok(match self.network.kind(node) {
            Kind::Binary(_) => predicted,
            _ => predicted.at_least(clipping).at_most(clipping.complement()),
        })
    }

    /// What a participant expects of an input: for a continuous one, the state behind it.
    pub fn prediction(&self, node: usize) -> Result<T> {
        let source = match self.network.kind(node).logit(&self.beliefs, node) {
            Some(_) => node,
            None if self.is_continuous(node) => self.parent(node, EdgeKind::Value)?,
            None => return Err(self.unfit(node, "a binary or a continuous input")),
        };
        Ok(self.beliefs.get(source, EXPECTED_MEAN))
    }

    /// The nodes among which a participant chooses: the binary ones that take data, or failing
    /// those, all inputs.
    pub fn options(&self) -> Result<Vec<usize>> {
        let structure = &self.network.structure;
        let mut options: Vec<_> = (0..structure.topology.nodes())
            .filter(|&node| structure.holds_data(node))
            .filter(|&node| self.network.kind(node).logit(&self.beliefs, node).is_some())
            .collect();
        if options.is_empty() {
            options.extend(self.network.inputs());
        }
        ensure!(
            options.len() > 1,
            "needs an input for each option, but the network has one. For a choice between the two \
             outcomes of a binary input, use \"softmax_binary\"."
        );
        Ok(options)
    }

    /// The first input's prediction without its noise.
    pub fn noiseless(&self) -> Result<Distribution<T>> {
        let node = self.first_input();
        if !self.is_continuous(node) {
            return Err(self.unfit(node, "a continuous input (for others, use response=None)"));
        }
        let state = self.beliefs.predicted(self.parent(node, EdgeKind::Value)?);
        Ok(Distribution::Normal { mean: state.mean, variance: state.precision.recip() })
    }

    /// The log-probability of the first input's value; 0 if it is missing.
    pub fn ln_observed(&self, distribution: &Distribution<T>) -> T {
        let (node, beliefs) = (self.first_input(), &self.beliefs);
        let value = beliefs.is_observed(node).select(beliefs.get(node, MEAN), 0.0);
        beliefs.is_observed(node).select(distribution.ln_probability(value), 0.0)
    }

    pub fn ln_predictive(&self, node: usize) -> Result<T> {
        let term = self.network.kind(node).ln_predictive(&self.beliefs, node);
        term.ok_or_else(|| self.unfit(node, "inputs with a predictive density"))
    }
}
