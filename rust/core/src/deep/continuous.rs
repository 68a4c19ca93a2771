//! A trial of a continuous network: the rules of continuous nodes, summed by matrix products.

use super::architecture::{Architecture, Field, VolatilityLink};
use super::plan::{Cross, Recorder, Scalar, Sink};
use super::sweeps::TARGETS;
use super::unit::{Message, Spread};
use crate::num::{Real, Sym};
use crate::rules::continuous::{hidden_weights, volatility_term};
use crate::rules::coupling::Taylor;
use crate::rules::volatility::{self, Child, Gaussian, Prior};

#[derive(Clone, Copy)]
struct Predicted {
    mean: Sym,
    coupling: Taylor<Sym>,
    spread: Spread<Sym>,
    /// Time does not pass for sensors, whose step is 1.
    time_step: Sym,
    /// The log of the step variance, without the volatility parents' part.
    log_step: Sym,
    /// That part.
    phasic: Sym,
}

impl Predicted {
    fn belief(&self) -> Gaussian<Sym> {
        Gaussian { mean: self.mean, precision: self.spread.precision }
    }
}

/// A layer after its update, as its two sorts of parents see it.
#[derive(Clone, Copy)]
struct Updated {
    observed: Sym,
    message: Message<Sym>,
    child: Child<Sym>,
}

struct Trial<'a, 'b> {
    architecture: &'a Architecture,
    tape: &'a mut Recorder<'b>,
    /// Top first.
    predicted: Vec<Predicted>,
    updated: Vec<Updated>,
}

pub(super) fn sweep(architecture: &Architecture, tape: &mut Recorder) {
    let mut trial = Trial { architecture, tape, predicted: Vec::new(), updated: Vec::new() };
    let layers = 0..architecture.layers.len();
    layers.clone().rev().for_each(|layer| trial.predict(layer));
    trial.tape.sink(Sink::Output, 0, trial.predicted(0).mean);
    layers.for_each(|layer| trial.update(layer));
}

impl Trial<'_, '_> {
    fn predicted(&self, layer: usize) -> Predicted {
        self.predicted[self.architecture.layers.len() - 1 - layer]
    }

    fn value_parent(&self, child: usize) -> Option<usize> {
        let mut layers = self.architecture.layers.iter();
        layers.position(|layer| layer.link.is_some_and(|link| link.child == child))
    }

    fn volatility_parent(&self, child: usize) -> Option<(usize, VolatilityLink)> {
        let mut layers = self.architecture.layers.iter().enumerate();
        layers.find_map(|(at, layer)| {
            Some((at, layer.volatility_link.filter(|link| link.child == child)?))
        })
    }

    fn own_term(&self, parent: usize, link: VolatilityLink) -> Sym {
        let belief = self.predicted(parent).belief();
        volatility_term(link.coupling.into(), belief, self.architecture.options.mean_field)
    }

    fn predict(&mut self, layer: usize) {
        let [mean, precision, tonic, mut drift, memory] = [
            Field::Mean,
            Field::Precision,
            Field::TonicVolatility,
            Field::TonicDrift,
            Field::AutoconnectionStrength,
        ]
        .map(|field| self.tape.stored(layer, field));
        let [zero, one] = [0.0, 1.0].map(Sym::from);
        let (time_step, log_time_step, tonic, memory) = match layer {
            0 => (one, zero, zero, zero),
            _ => {
                let time_step = self.tape.scalar(Scalar::TimeStep);
                let log_time_step = self.tape.scalar(Scalar::LogTimeStep);
                (time_step, time_step.above(0.0).select(log_time_step, 0.0), tonic, memory)
            }
        };
        let phasic = self.volatility_parent(layer).map(|(parent, link)| {
            let cross = if link.dense { Cross::Sum } else { Cross::Move { to: layer } };
            self.tape.cross(cross, parent, self.own_term(parent, link))
        });
        let (plain_sensor, phasic) = (layer == 0 && phasic.is_none(), phasic.unwrap_or(zero));
        let mut inherited = zero;
        if let Some(parent) = self.value_parent(layer) {
            let above = self.predicted(parent);
            drift = drift + self.tape.down(parent, above.coupling.value);
            if !self.architecture.options.mean_field && !plain_sensor {
                let variance = above.coupling.slope.square() * above.spread.precision.recip();
                inherited = time_step.square() * self.tape.down_squared(parent, variance);
            }
        }
        let spread = match plain_sensor {
            true => Spread::still(precision),
            false => Spread::diffused(precision, time_step * (tonic + phasic).exp(), inherited),
        };
        let mean = memory.mul_add(mean, time_step * drift);
        self.tape.store(layer, spread.fields().into_iter().chain([(Field::ExpectedMean, mean)]));
        let coupling = self.tape.couple(layer, mean);
        let log_step = log_time_step + tonic;
        self.predicted.push(Predicted { mean, coupling, spread, time_step, log_step, phasic });
    }

    /// Whether any of a unit's children in the layer `child` was observed.
    fn hears(&mut self, layer: usize, child: usize, dense: bool) -> Sym {
        let cross = if dense { Cross::Max } else { Cross::Move { to: layer } };
        self.tape.cross(cross, child, self.updated[child].observed)
    }

    fn volatility_children(&mut self, layer: usize, link: VolatilityLink) -> Vec<Child<Sym>> {
        let (child, size) =
            (self.updated[link.child].child, self.architecture.layers[link.child].size);
        let (crosses, others) = match link.dense {
            true => (
                (0..size).map(Cross::Pick).collect(),
                self.predicted(link.child).phasic - self.own_term(layer, link),
            ),
            false => (vec![Cross::Move { to: layer }], 0.0.into()),
        };
        let brought_over = |cross| {
            let mut over = |value| self.tape.cross(cross, link.child, value);
            Child {
                coupling: link.coupling.into(),
                heard: over(child.heard),
                log_step: over(child.log_step) + others,
                previous_variance: over(child.previous_variance),
                step_variance: over(child.step_variance),
                inherited_variance: over(child.inherited_variance),
                effective_precision: over(child.effective_precision),
                volatility_error: over(child.volatility_error),
                squared_error: over(child.squared_error),
            }
        };
        crosses.into_iter().map(brought_over).collect()
    }

    /// The posterior of a hidden layer, and whether each unit heard anything.
    fn posterior(&mut self, layer: usize) -> (Gaussian<Sym>, Sym) {
        let (own, options) = (self.predicted(layer), self.architecture.options);
        let (mut prior, mut observed) =
            (Prior::without_value_children(own.belief()), Sym::from(0.0));
        if let Some(link) = self.architecture.layers[layer].link {
            observed = self.hears(layer, link.child, link.dense);
            let reach = self.predicted(link.child).time_step;
            let Taylor { value, slope, curvature } = own.coupling;
            let coupling = Taylor { value, slope: reach * slope, curvature: reach * curvature };
            let (error, evidence) =
                self.updated[link.child].message.route(self.tape, layer, coupling);
            prior = Prior { precision: prior.precision + evidence, value_error: error, ..prior };
        }
        let mut children = Vec::new();
        if let Some(link) = self.architecture.layers[layer].volatility_link {
            observed = observed.at_least(self.hears(layer, link.child, link.dense));
            children = self.volatility_children(layer, link);
        }
        let posterior = volatility::posterior(options.scheme, options.mean_field, prior, &children);
        let cap = options.max_posterior_precision;
        let Gaussian { mean, precision } =
            volatility::validated(options.scheme, prior, posterior, cap);
        let precision = observed.is_set().select(precision, own.spread.precision);
        (Gaussian { mean, precision }, observed)
    }

    fn update(&mut self, layer: usize) {
        let own = self.predicted(layer);
        let (Gaussian { mean, precision }, observed) = match layer {
            0 => {
                let mean = self.tape.given(0, TARGETS);
                let precision = own.spread.previous_precision;
                (Gaussian { mean, precision }, mean.is_number().select(1.0, 0.0))
            }
            _ => self.posterior(layer),
        };
        let if_observed = |value| observed.is_set().select(value, 0.0);
        let error = if_observed(mean - own.mean);
        let mut child = own.spread.as_child(precision, error, own.log_step);
        child.heard = own.time_step.above(0.0).select(observed, 0.0);
        child.volatility_error = if_observed(child.volatility_error);
        let Spread { conditional_precision: conditional, precision: predicted, .. } = own.spread;
        let (weight, gain) = match layer {
            0 => (conditional, conditional),
            _ => hidden_weights(
                predicted,
                conditional,
                precision,
                self.architecture.options.mean_field,
            ),
        };
        let message = Message {
            error: gain * error,
            precision: if_observed(weight),
            curvature_error: weight * error,
        };
        self.updated.push(Updated { observed, message, child });

        let mean = observed.is_set().select(mean, own.mean);
        self.tape.store(layer, [(Field::Mean, mean), (Field::Precision, precision)]);
        if self.volatility_parent(layer).is_some() {
            self.tape.store(layer, [(Field::VolatilityPredictionError, child.volatility_error)]);
        }
        if self.value_parent(layer).is_some() || self.volatility_parent(layer).is_some() {
            self.tape.store(layer, [(Field::ValuePredictionError, error)]);
        }
    }
}
