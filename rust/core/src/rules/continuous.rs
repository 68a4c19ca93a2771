//! A Gaussian random walk, which value parents drive and volatility parents widen.
//!
//! A node that holds data is a *sensor*: it has no memory, its precision is that of the noise and
//! never changes, and time does not pass for it. Any other is *hidden*.

use super::beliefs::{Beliefs, Structure};
use super::chance::Chance;
use super::constant;
use super::coupling::Taylor;
use super::field::{
    Domain, EXPECTED_MEAN, EXPECTED_PRECISION, Field, MEAN, OBSERVED, PRECISION, VALUE_ERROR,
};
use super::rule::{Health, Rule, ValueMessage};
use super::volatility::{self, Child, Gaussian, Prior, Scheme};
use crate::graph::EdgeKind::{self, Value, Volatility};
use crate::graph::Link;
use crate::num::special::ln_normal_density;
use crate::num::{Real, sum};
use crate::{Result, ensure};

pub const NAME: &str = "continuous-state";

pub const TONIC_VOLATILITY: &str = "tonic_volatility";
pub const TONIC_DRIFT: &str = "tonic_drift";
pub const AUTOCONNECTION: &str = "autoconnection_strength";
pub const EFFECTIVE_PRECISION: &str = "temp.effective_precision";
/// The predicted precision if the value parents were known.
pub const CONDITIONAL_PRECISION: &str = "temp.conditional_expected_precision";
pub const VOLATILITY_ERROR: &str = "temp.volatility_prediction_error";
/// The posterior variance of the previous trial.
pub const CURRENT_VARIANCE: &str = "temp.current_variance";

/// The blended schemes weigh every child's mode against every child, which takes quadratic time.
const MAX_BLENDED_CHILDREN: usize = 1000;

/// A volatility parent's term in the log of its child's step variance.
pub fn volatility_term<T: Real>(coupling: T, parent: Gaussian<T>, mean_field: bool) -> T {
    let spread =
        if mean_field { 0.0.into() } else { coupling.square() * 0.5 * parent.precision.recip() };
    coupling.mul_add(parent.mean, spread)
}

/// A hidden node's weights on its error: in a value parent's precision, and in that parent's mean.
pub fn hidden_weights<T: Real>(
    predicted: T,
    conditional: T,
    posterior: T,
    mean_field: bool,
) -> (T, T) {
    if mean_field {
        return (predicted, predicted);
    }
    let gained = posterior - predicted;
    let share = conditional / (conditional + gained);
    (share * gained, share * posterior)
}

/// Adds a value child's evidence to a parent's `prior`; `function` is taken at the parent's prediction.
pub fn hear_value_child<T: Real>(
    prior: Prior<T>,
    strength: T,
    function: Taylor<T>,
    child: ValueMessage<T>,
) -> Prior<T> {
    let reach = child.time_step * strength;
    let slope = reach * function.slope;
    let precision = child.precision.mul_add(slope.square(), prior.precision);
    Prior {
        precision: (-(reach * function.curvature)).mul_add(child.curvature_error, precision),
        value_error: slope.mul_add(child.weighted_error, prior.value_error),
        ..prior
    }
}

/// What the value parents add to a node's mean in a unit of time.
pub fn parents_drift<T: Real>(beliefs: &Beliefs<T>, node: usize) -> T {
    let parents = beliefs.topology().parents(node, Value).iter();
    parents.fold(0.0.into(), |drift, &link| {
        beliefs.strength(link).mul_add(beliefs.coupled(link.edge, link.node).value, drift)
    })
}

/// The mean less its prediction; 0 if the node was not observed.
pub fn value_error<T: Real>(beliefs: &Beliefs<T>, node: usize) -> T {
    beliefs
        .is_observed(node)
        .select(beliefs.get(node, MEAN) - beliefs.get(node, EXPECTED_MEAN), 0.0)
}

/// The variance that an input predicted for its observation: its noise and its parents' uncertainty.
pub fn predictive_variance<T: Real>(beliefs: &Beliefs<T>, index: usize) -> T {
    let node = Node { beliefs, index };
    node.get(CONDITIONAL_PRECISION).recip() + node.parents_variance()
}

/// One continuous node among some beliefs.
struct Node<'a, T> {
    beliefs: &'a Beliefs<'a, T>,
    index: usize,
}

impl<T: Real> Node<'_, T> {
    fn get(&self, field: &str) -> T {
        self.beliefs.get(self.index, field)
    }

    fn parents(&self, kind: EdgeKind) -> &[Link] {
        self.beliefs.topology().parents(self.index, kind)
    }

    fn is_sensor(&self) -> bool {
        self.beliefs.structure.holds_data(self.index)
    }

    /// Whether its noise is all the variance that it predicts.
    fn is_plain_sensor(&self) -> bool {
        self.is_sensor() && self.parents(Volatility).is_empty()
    }

    fn time_step(&self) -> T {
        if self.is_sensor() { 1.0.into() } else { self.beliefs.time_step() }
    }

    fn expected_mean(&self) -> T {
        let drift =
            self.time_step() * (self.get(TONIC_DRIFT) + parents_drift(self.beliefs, self.index));
        if self.is_sensor() {
            drift
        } else {
            self.get(AUTOCONNECTION).mul_add(self.get(MEAN), drift)
        }
    }

    /// The log of the step variance per unit of time, less the term of the edge `without`.
    fn log_volatility(&self, without: Option<usize>) -> T {
        let tonic = if self.is_sensor() { 0.0.into() } else { self.get(TONIC_VOLATILITY) };
        let parents = self.parents(Volatility).iter().filter(|link| Some(link.edge) != without);
        let mean_field = self.beliefs.settings().mean_field;
        tonic
            + sum(parents.map(|&link| {
                volatility_term(
                    self.beliefs.strength(link),
                    self.beliefs.predicted(link.node),
                    mean_field,
                )
            }))
    }

    fn step_variance(&self) -> T {
        if self.is_plain_sensor() {
            0.0.into()
        } else {
            self.time_step() * self.log_volatility(None).exp()
        }
    }

    /// The variance that the value parents' uncertainty gives to the predicted mean.
    fn parents_variance(&self) -> T {
        sum(self.parents(Value).iter().map(|&link| {
            let slope = self.time_step()
                * self.beliefs.strength(link)
                * self.beliefs.coupled(link.edge, link.node).slope;
            slope.square() * self.beliefs.get(link.node, EXPECTED_PRECISION).recip()
        }))
    }

    /// The part of `parents_variance` that the predicted precision counts.
    fn inherited_variance(&self) -> T {
        if self.beliefs.settings().mean_field || self.is_plain_sensor() {
            0.0.into()
        } else {
            self.parents_variance()
        }
    }

    fn squared_error(&self, error: T) -> T {
        error.mul_add(error, self.get(PRECISION).recip())
    }

    fn as_volatility_child(&self, link: Link) -> Child<T> {
        let time_passed = self.time_step().above(0.0);
        Child {
            coupling: self.beliefs.strength(link),
            heard: time_passed.select(self.get(OBSERVED), 0.0),
            log_step: time_passed.select(self.time_step(), 1.0).ln()
                + self.log_volatility(Some(link.edge)),
            previous_variance: self.get(CURRENT_VARIANCE),
            step_variance: self.step_variance(),
            inherited_variance: self.inherited_variance(),
            effective_precision: self.get(EFFECTIVE_PRECISION),
            volatility_error: self.get(VOLATILITY_ERROR),
            squared_error: self.squared_error(self.get(VALUE_ERROR)),
        }
    }

    fn posterior(&self, messages: &[ValueMessage<T>]) -> Gaussian<T> {
        let (beliefs, settings) = (self.beliefs, self.beliefs.settings());
        let children = |kind| beliefs.topology().children(self.index, kind).iter();
        let prior = children(Value).zip(messages).fold(
            Prior::without_value_children(beliefs.predicted(self.index)),
            |prior, (&link, &message)| {
                hear_value_child(
                    prior,
                    beliefs.strength(link),
                    beliefs.coupled(link.edge, self.index),
                    message,
                )
            },
        );
        let heard: Vec<_> = children(Volatility)
            .map(|&link| Node { beliefs, index: link.node }.as_volatility_child(link))
            .collect();
        let posterior = volatility::posterior(settings.scheme, settings.mean_field, prior, &heard);
        volatility::validated(settings.scheme, prior, posterior, settings.max_precision)
    }
}

#[derive(Debug, Clone)]
pub struct Continuous;

impl Rule for Continuous {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::scalar(MEAN, 0.0),
            Field::scalar(EXPECTED_MEAN, 0.0),
            Field::scalar(PRECISION, 1.0).within(Domain::POSITIVE),
            Field::scalar(EXPECTED_PRECISION, 1.0),
            Field::scalar(TONIC_VOLATILITY, -4.0),
            Field::scalar(TONIC_DRIFT, 0.0),
            Field::scalar(AUTOCONNECTION, 1.0),
            Field::scalar(OBSERVED, 1.0),
            Field::scalar(EFFECTIVE_PRECISION, 0.0),
            Field::scalar(CONDITIONAL_PRECISION, 1.0),
            Field::scalar(VALUE_ERROR, 0.0),
            Field::scalar(VOLATILITY_ERROR, 0.0),
            Field::scalar(CURRENT_VARIANCE, 1.0),
        ]
    }

    fn parent_kinds(&self, edge: EdgeKind) -> &'static [&'static str] {
        match edge {
            Value => &[NAME, constant::NAME],
            Volatility => &[NAME],
        }
    }

    fn validate(&self, structure: &Structure, node: usize) -> Result<()> {
        let children = structure.topology.children(node, Volatility).len();
        ensure!(
            children <= MAX_BLENDED_CHILDREN
                || matches!(structure.settings.scheme, Scheme::Ehgf | Scheme::Standard),
            "Node {node} has {children} volatility children, and this scheme takes at most \
             {MAX_BLENDED_CHILDREN}. Use volatility_updates=\"eHGF\", or several volatility parents."
        );
        Ok(())
    }

    fn predict<T: Real>(&self, beliefs: &mut Beliefs<T>, index: usize) {
        let node = Node { beliefs, index };
        let (mean, previous, step) =
            (node.expected_mean(), node.get(PRECISION).recip(), node.step_variance());
        let precision = (previous + step + node.inherited_variance()).recip();
        beliefs.set(index, EXPECTED_MEAN, mean);
        beliefs.set(index, EXPECTED_PRECISION, precision);
        beliefs.set(index, CURRENT_VARIANCE, previous);
        beliefs.set(index, CONDITIONAL_PRECISION, (previous + step).recip());
        beliefs.set(index, EFFECTIVE_PRECISION, step * precision);
    }

    fn draw<T: Real, C: Chance<T>>(
        &self,
        beliefs: &Beliefs<T>,
        index: usize,
        chance: &mut C,
    ) -> Option<Vec<T>> {
        let node = Node { beliefs, index };
        let mean = node.parents(Value).iter().fold(node.get(TONIC_DRIFT), |mean, &link| {
            let parent = beliefs.predicted(link.node);
            let state =
                chance.deviation(link.node).mul_add(parent.precision.recip().sqrt(), parent.mean);
            beliefs.strength(link).mul_add(beliefs.coupled_at(link.edge, state).value, mean)
        });
        Some(vec![chance.normal().mul_add(node.get(CONDITIONAL_PRECISION).recip().sqrt(), mean)])
    }

    fn posterior<T: Real>(
        &self,
        beliefs: &mut Beliefs<T>,
        index: usize,
        messages: &[ValueMessage<T>],
    ) {
        if beliefs.structure.holds_data(index) {
            return;
        }
        let flags =
            beliefs.topology().all_children(index).map(|child| beliefs.get(child, OBSERVED));
        let observed = flags.reduce(Real::at_least).unwrap_or_else(|| 0.0.into());
        let (posterior, predicted) =
            (Node { beliefs, index }.posterior(messages), beliefs.predicted(index));
        beliefs.set(index, OBSERVED, observed);
        beliefs.set(index, MEAN, observed.is_set().select(posterior.mean, predicted.mean));
        beliefs.set(
            index,
            PRECISION,
            observed.is_set().select(posterior.precision, predicted.precision),
        );
    }

    fn errors<T: Real>(&self, beliefs: &mut Beliefs<T>, index: usize) {
        if beliefs.topology().has_parents(index) {
            let (node, error) = (Node { beliefs, index }, value_error(beliefs, index));
            let excess = node.squared_error(error).mul_add(node.get(EXPECTED_PRECISION), -1.0);
            beliefs.set(index, VALUE_ERROR, error);
            beliefs.set(index, VOLATILITY_ERROR, beliefs.is_observed(index).select(excess, 0.0));
        }
    }

    fn message<T: Real>(&self, beliefs: &Beliefs<T>, index: usize) -> Option<ValueMessage<T>> {
        let node = Node { beliefs, index };
        let (conditional, error) = (node.get(CONDITIONAL_PRECISION), node.get(VALUE_ERROR));
        let (precision, gain) = match node.is_sensor() {
            true => (conditional, conditional),
            false => hidden_weights(
                node.get(EXPECTED_PRECISION),
                conditional,
                node.get(PRECISION),
                beliefs.settings().mean_field,
            ),
        };
        Some(ValueMessage {
            time_step: node.time_step(),
            precision: beliefs.is_observed(index).select(precision, 0.0),
            curvature_error: precision * error,
            weighted_error: gain * error,
        })
    }

    fn health<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Health<T> {
        if beliefs.structure.holds_data(node) {
            Health::Sound
        } else {
            Health::InvalidIfNan(beliefs.get(node, MEAN))
        }
    }

    fn ln_predictive<T: Real>(&self, beliefs: &Beliefs<T>, index: usize) -> Option<T> {
        let variance = predictive_variance(beliefs, index);
        Some(
            beliefs
                .is_observed(index)
                .select(ln_normal_density(value_error(beliefs, index), variance), 0.0),
        )
    }
}
