//! Baseline learners: inputs that move their own `value` part of the way to each observation.
//!
//! They differ in how far, which each says as a [`StepSize`]. Time steps mean nothing to them.

use super::beliefs::{Beliefs, Structure};
use super::binary::ln_bernoulli;
use super::chance::Chance;
use super::continuous::{TONIC_VOLATILITY, value_error};
use super::field::{Domain, EXPECTED_MEAN, Field, MEAN, OBSERVED, PRECISION, VALUE_ERROR};
use super::rule::{Health, Rule};
use crate::graph::EdgeKind;
use crate::num::special::{ln_normal_density, sigmoid};
use crate::num::{Real, sum};
use crate::{Result, ensure};

/// The belief after a trial, and so the prediction for the next.
pub const VALUE: &str = "value";
/// The share of this trial's error by which the value moved; 0 if the input was missing.
pub const STEP_SIZE: &str = "temp.step_size";

const LEARNING_RATE: &str = "learning_rate";
const ASSOCIABILITY: &str = "associability";
const INTENSITY: &str = "intensity";
const META_LEARNING_RATE: &str = "meta_learning_rate";
const LOG_GAIN: &str = "log_gain";
const TRACE: &str = "trace";
const GAIN: &str = "gain";
const PREDICTIVE_VARIANCE: &str = "temp.predictive_variance";
const WEIGHT: &str = "weight";

/// What sets one learner apart.
pub trait StepSize {
    const NAME: &str;
    const PARENTS: &[&str] = &[];

    fn fields() -> Vec<Field>;

    /// The step size for this error, and the new values of the fields that learn.
    fn step<T: Real>(own: impl Fn(&str) -> T, error: T) -> (T, Vec<(&'static str, T)>);

    /// The variance of the coming observation, for a learner that predicts a normal one.
    fn variance<T: Real>(_own: impl Fn(&str) -> T) -> Option<T> {
        None
    }
}

#[derive(Debug, Clone, Default)]
pub struct Learner<S>(S);

impl<S: StepSize> Rule for Learner<S> {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn fields(&self) -> Vec<Field> {
        let shared = [(MEAN, 0.0), (EXPECTED_MEAN, 0.5), (VALUE, 0.5), (OBSERVED, 1.0)];
        let kept = [(VALUE_ERROR, 0.0), (STEP_SIZE, 0.0)];
        let plain = |(name, default)| Field::scalar(name, default);
        shared.map(plain).into_iter().chain(S::fields()).chain(kept.map(plain)).collect()
    }

    fn parent_kinds(&self, edge: EdgeKind) -> &'static [&'static str] {
        if edge == EdgeKind::Value { S::PARENTS } else { &[] }
    }

    fn predict<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        beliefs.set(node, EXPECTED_MEAN, beliefs.get(node, VALUE));
        if let Some(variance) = S::variance(|field| beliefs.get(node, field)) {
            beliefs.set(node, PREDICTIVE_VARIANCE, variance);
        }
    }

    fn draw<T: Real, C: Chance<T>>(
        &self,
        beliefs: &Beliefs<T>,
        node: usize,
        chance: &mut C,
    ) -> Option<Vec<T>> {
        let predicted = beliefs.get(node, EXPECTED_MEAN);
        Some(vec![if beliefs.structure.has_field(node, PREDICTIVE_VARIANCE) {
            chance.normal().mul_add(beliefs.get(node, PREDICTIVE_VARIANCE).sqrt(), predicted)
        } else {
            let probability = predicted.at_least(0.0).at_most(1.0);
            chance.flip(probability)
        }])
    }

    fn errors<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let (error, observed) = (value_error(beliefs, node), beliefs.is_observed(node));
        let (step, learnt) = S::step(|field| beliefs.get(node, field), error);
        for (field, value) in learnt {
            beliefs.set(node, field, observed.select(value, beliefs.get(node, field)));
        }
        beliefs.set(node, VALUE, step.mul_add(error, beliefs.get(node, EXPECTED_MEAN)));
        beliefs.set(node, VALUE_ERROR, error);
        beliefs.set(node, STEP_SIZE, observed.select(step, 0.0));
    }

    fn health<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Health<T> {
        Health::InvalidIfNan(beliefs.get(node, VALUE))
    }

    fn logit<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<T> {
        let (yes, clipping) = (beliefs.get(node, EXPECTED_MEAN), beliefs.clipping());
        let clipped = |probability: T| probability.at_least(clipping).at_most(1.0);
        Some((clipped(yes) / clipped(yes.complement())).ln())
    }

    fn ln_predictive<T: Real>(&self, beliefs: &Beliefs<T>, node: usize) -> Option<T> {
        let observed = beliefs.is_observed(node);
        let term = if beliefs.structure.has_field(node, PREDICTIVE_VARIANCE) {
            ln_normal_density(value_error(beliefs, node), beliefs.get(node, PREDICTIVE_VARIANCE))
        } else {
            let outcome = observed.select(beliefs.get(node, MEAN), 0.0);
            let is_binary = outcome.square().equals(outcome);
            is_binary.select(ln_bernoulli(outcome, self.logit(beliefs, node)?), f64::NAN)
        };
        Some(observed.select(term, 0.0))
    }
}

/// A constant step.
#[derive(Debug, Clone, Default)]
pub struct RescorlaWagner;

impl StepSize for RescorlaWagner {
    const NAME: &str = "rescorla-wagner";
    const PARENTS: &[&str] = &[Counterfactual::NAME];

    fn fields() -> Vec<Field> {
        vec![Field::scalar(LEARNING_RATE, 0.5).within(Domain::UNIT)]
    }

    fn step<T: Real>(own: impl Fn(&str) -> T, _: T) -> (T, Vec<(&'static str, T)>) {
        (own(LEARNING_RATE), vec![])
    }
}

/// A step in proportion to the size of the previous error.
#[derive(Debug, Clone, Default)]
pub struct PearceHall;

impl StepSize for PearceHall {
    const NAME: &str = "pearce-hall";

    fn fields() -> Vec<Field> {
        [(ASSOCIABILITY, 0.5), (INTENSITY, 0.1)]
            .map(|(name, default)| Field::scalar(name, default).within(Domain::NOT_NEGATIVE))
            .into()
    }

    fn step<T: Real>(own: impl Fn(&str) -> T, error: T) -> (T, Vec<(&'static str, T)>) {
        (own(INTENSITY) * own(ASSOCIABILITY), vec![(ASSOCIABILITY, error.abs())])
    }
}

/// A step that grows while errors agree in sign with a trace of the recent moves.
#[derive(Debug, Clone, Default)]
pub struct SuttonK1;

impl StepSize for SuttonK1 {
    const NAME: &str = "sutton-k1";

    fn fields() -> Vec<Field> {
        vec![
            Field::scalar(META_LEARNING_RATE, 1.0).within(Domain::NOT_NEGATIVE),
            Field::scalar(LOG_GAIN, 0.0),
            Field::scalar(TRACE, 0.005),
        ]
    }

    fn step<T: Real>(own: impl Fn(&str) -> T, error: T) -> (T, Vec<(&'static str, T)>) {
        let log_gain = (own(META_LEARNING_RATE) * own(TRACE)).mul_add(error, own(LOG_GAIN));
        let step = sigmoid(log_gain);
        let trace = step.mul_add(error, own(TRACE)) * step.complement();
        (step, vec![(LOG_GAIN, log_gain), (TRACE, trace)])
    }
}

/// The optimal step for a random walk seen through noise. Variances are in units of the noise's.
#[derive(Debug, Clone, Default)]
pub struct Kalman;

impl Kalman {
    fn relative_variance<T: Real>(own: impl Fn(&str) -> T) -> T {
        own(PRECISION).mul_add(own(TONIC_VOLATILITY).exp(), own(GAIN))
    }
}

impl StepSize for Kalman {
    const NAME: &str = "kalman";

    fn fields() -> Vec<Field> {
        vec![
            Field::scalar(GAIN, 1.0).within(Domain::NOT_NEGATIVE),
            Field::scalar(TONIC_VOLATILITY, -4.0),
            Field::scalar(PRECISION, 1.0).within(Domain::POSITIVE),
            Field::scalar(PREDICTIVE_VARIANCE, 1.0),
        ]
    }

    fn step<T: Real>(own: impl Fn(&str) -> T, _: T) -> (T, Vec<(&'static str, T)>) {
        let variance = Self::relative_variance(own);
        let gain = variance.equals(f64::INFINITY).select(1.0, variance / (variance + 1.0));
        (gain, vec![(GAIN, gain)])
    }

    fn variance<T: Real>(own: impl Fn(&str) -> T) -> Option<T> {
        Some((Self::relative_variance(&own) + 1.0) * own(PRECISION).recip())
    }
}

/// Joins Rescorla-Wagner learners, one per option: those that were not observed move towards the
/// opposite of the outcome that was, at `weight` times their own rate.
#[derive(Debug, Clone)]
pub struct Counterfactual;

impl Counterfactual {
    pub const NAME: &str = "counterfactual";
}

impl Rule for Counterfactual {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::scalar(WEIGHT, 0.5).within(Domain::UNIT)]
    }

    fn validate(&self, structure: &Structure, node: usize) -> Result<()> {
        ensure!(
            structure.topology.all_children(node).count() > 1,
            "Counterfactual node {node} needs a rescorla-wagner value child for each option."
        );
        Ok(())
    }

    fn finish<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let options: Vec<_> = beliefs.topology().all_children(node).collect();
        let seen = sum(options.iter().map(|&option| beliefs.get(option, OBSERVED)));
        let paid = sum((options.iter())
            .map(|&option| beliefs.is_observed(option).select(beliefs.get(option, MEAN), 0.0)));
        let target = (paid / seen.at_least(1.0)).complement();
        let weight = seen.is_set().select(beliefs.get(node, WEIGHT), 0.0);
        for option in options {
            let (value, observed) = (beliefs.get(option, VALUE), beliefs.is_observed(option));
            let step = observed.select(0.0, weight * beliefs.get(option, LEARNING_RATE));
            beliefs.set(option, VALUE, step.mul_add(target - value, value));
        }
    }
}
