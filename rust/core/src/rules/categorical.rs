//! One of several outcomes, each predicted by a binary value parent.
//!
//! The node hands each parent its column of the data, and sums up their beliefs as the Dirichlet
//! distribution that would have learnt as much.

use super::beliefs::Beliefs;
use super::binary;
use super::chance::Chance;
use super::family::kullback_leibler;
use super::field::{Domain, EXPECTED_MEAN, Field, MEAN, OBSERVED, SURPRISE};
use super::rule::{Constraint, Options, Rule, Setting, ValueMessage};
use crate::graph::EdgeKind::{self, Value};
use crate::num::special::sigmoid;
use crate::num::{Real, sum};
use crate::{Result, ensure};

pub const NAME: &str = "categorical-state";

const ALPHA: &str = "alpha";
const KL_DIVERGENCE: &str = "kl_divergence";
const MAX_CATEGORIES: usize = 1000;
/// A surprise counts a probability as no nearer than this to 0 or 1.
const SURPRISE_CLIPPING: f64 = 1e-6;

#[derive(Debug, Clone)]
pub struct Categorical {
    categories: usize,
}

impl Categorical {
    pub fn new(options: &Options) -> Result<Self> {
        let categories = Setting::count(options, "n_categories").unwrap_or(4);
        ensure!(
            (2..=MAX_CATEGORIES).contains(&categories),
            "n_categories must be from 2 to {MAX_CATEGORIES}, but is {categories}."
        );
        Ok(Self { categories })
    }
}

/// A field of each binary parent.
fn of_parents<T: Real>(beliefs: &Beliefs<T>, node: usize, field: &str) -> Vec<T> {
    let parents = beliefs.topology().parents(node, Value).iter();
    parents.map(|link| beliefs.get(link.node, field)).collect()
}

/// Each outcome's probability after the trial.
fn posteriors<T: Real>(beliefs: &Beliefs<T>, node: usize) -> Vec<T> {
    let above = |node| beliefs.topology().parents(node, Value);
    above(node).iter().map(|link| sigmoid(beliefs.get(above(link.node)[0].node, MEAN))).collect()
}

/// The concentration at which `outcome` would move a Dirichlet's mean from `before` to `after`.
fn implied_concentration<T: Real>(outcome: T, before: T, after: T, previous: T) -> T {
    let unmoved = after.equals(before);
    let count = (outcome - before) / unmoved.select(1.0, after - before) - 1.0;
    unmoved.select(previous, before.mul_add(count, 1.0))
}

impl Rule for Categorical {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fields(&self) -> Vec<Field> {
        let size = self.categories;
        vec![
            Field::scalar("n_categories", size as f64),
            Field::vector(MEAN, vec![1.0 / size as f64; size]),
            Field::vector(ALPHA, vec![1.0; size]).within(Domain::POSITIVE),
            Field::scalar(KL_DIVERGENCE, 0.0),
            Field::surprise(),
            Field::scalar(OBSERVED, 1.0),
        ]
    }

    fn parent_kinds(&self, edge: EdgeKind) -> &'static [&'static str] {
        if edge == Value { &[binary::NAME] } else { &[] }
    }

    fn value_parents(&self) -> Option<usize> {
        Some(self.categories)
    }

    fn feeds_parents(&self) -> bool {
        true
    }

    fn support(&self) -> Vec<Domain> {
        vec![Domain::BINARY; self.categories]
    }

    fn constraint<T: Real>(&self, values: &[T]) -> Option<Constraint<T>> {
        Some(Constraint {
            holds: sum(values.iter().copied()).not_above(1.0),
            description: "at most one 1 in each row (outcomes that occur together need binary nodes)",
        })
    }

    fn is_one_hot(&self) -> bool {
        true
    }

    fn draw<T: Real, C: Chance<T>>(
        &self,
        beliefs: &Beliefs<T>,
        node: usize,
        chance: &mut C,
    ) -> Option<Vec<T>> {
        Some(chance.pick(&of_parents(beliefs, node, EXPECTED_MEAN)))
    }

    fn posterior<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize, _: &[ValueMessage<T>]) {
        beliefs.feed_parents(node, &beliefs.get_vector(node, MEAN));
    }

    fn finish<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let (observed, alpha) = (beliefs.is_observed(node), beliefs.get_vector(node, ALPHA));
        let (outcomes, before) =
            (of_parents(beliefs, node, MEAN), of_parents(beliefs, node, EXPECTED_MEAN));
        let after = posteriors(beliefs, node);
        let implied: Vec<_> = (0..self.categories)
            .map(|at| implied_concentration(outcomes[at], before[at], after[at], alpha[at]))
            .collect();
        let surprise = sum(outcomes.iter().zip(&before).map(|(outcome, &predicted)| {
            let predicted = predicted.at_least(SURPRISE_CLIPPING).at_most(1.0 - SURPRISE_CLIPPING);
            -outcome.is_set().select(predicted, predicted.complement()).ln_positive()
        }));
        beliefs.set(node, KL_DIVERGENCE, observed.select(kullback_leibler(&alpha, &implied), 0.0));
        beliefs.set(node, SURPRISE, observed.select(surprise, 0.0));
        beliefs.set_if(observed, node, ALPHA, &implied);
        beliefs.set_vector(node, MEAN, &after);
    }

    /// The parents' predictions are scaled to sum to 1. A row of zeros names no outcome to score.
    fn ln_predictive<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<T> {
        let predicted = of_parents(beliefs, node, EXPECTED_MEAN);
        let total = sum(predicted.iter().copied());
        let chosen = (of_parents(beliefs, node, MEAN).iter().zip(&predicted))
            .fold(total, |chosen, (outcome, &own)| outcome.is_set().select(own, chosen));
        Some(beliefs.is_observed(node).select((chosen / total).ln(), 0.0))
    }
}
