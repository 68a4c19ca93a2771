//! The built-in response models: their parameters, their data and their equations.

use std::f64::consts::LN_2;

use strum::{EnumString, VariantNames};

use super::Distribution;
use super::reading::Reading;
use crate::Result;
use crate::graph::EdgeKind;
use crate::num::special::sigmoid_pair;
use crate::num::{Real, sum};
use crate::rules::chance::Chance;
use crate::rules::field::{Domain, EXPECTED_MEAN, Field, MEAN, PRECISION};

/// Ratings move this far towards one half before they are scored, so that 0 and 1 have a density.
const RATING_SHRINKAGE: f64 = 0.95;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Response {
    /// No response: the probability of the inputs themselves.
    Inputs,
    /// No response: the density of a continuous input, with its noise left out.
    BayesOptimal,
    UnitSquareSigmoid,
    UnitSquareSigmoidVolatility,
    SoftmaxBinary,
    Softmax,
    SoftmaxVolatility,
    Gaussian,
    Beta,
    LogRtLinear,
    ConditionedHallucination,
    ConditionedHallucinationWeighted,
}

/// What a response model reads on one trial.
pub struct Trial<'a, T> {
    pub reading: Reading<'a, T>,
    pub parameters: &'a [T],
    pub covariates: &'a [T],
    /// The last choice made, or NaN.
    pub previous: T,
}

impl Response {
    pub fn parameters(self) -> Vec<Field> {
        let free = |name| Field::scalar(name, f64::NAN);
        let (temperature, stickiness) =
            (free("inverse_temperature"), Field::scalar("stickiness", 0.0));
        let noise = free("noise_variance").within(Domain::POSITIVE);
        match self {
            Self::Inputs | Self::BayesOptimal | Self::UnitSquareSigmoidVolatility => vec![],
            Self::UnitSquareSigmoid | Self::SoftmaxBinary | Self::ConditionedHallucination => {
                vec![temperature]
            }
            Self::Softmax => vec![temperature, stickiness],
            Self::SoftmaxVolatility => vec![stickiness],
            Self::Gaussian => vec![noise, Field::scalar("offset", 0.0)],
            Self::Beta => vec![free("concentration").within(Domain::POSITIVE)],
            Self::LogRtLinear => vec![
                noise,
                free("intercept"),
                free("surprise_weight"),
                free("outcome_variance_weight"),
                free("belief_variance_weight"),
                free("volatility_weight"),
            ],
            Self::ConditionedHallucinationWeighted => {
                vec![temperature, free("prior_weight").within(Domain::NOT_NEGATIVE)]
            }
        }
    }

    /// The columns of per-trial data that it reads. Those with a default may be left out.
    pub fn covariates(self) -> Vec<Field> {
        match self {
            Self::SoftmaxBinary => {
                vec![Field::scalar("reward_0", 1.0), Field::scalar("reward_1", 1.0)]
            }
            Self::ConditionedHallucination | Self::ConditionedHallucinationWeighted => {
                vec![Field::scalar("detection_rate", f64::NAN).within(Domain::UNIT)]
            }
            _ => vec![],
        }
    }

    /// Where a response lies, or nothing if the model scores the inputs.
    pub fn support(self) -> Option<Domain> {
        match self {
            Self::Inputs | Self::BayesOptimal => None,
            Self::Beta => Some(Domain::UNIT),
            _ => Some(Domain::FINITE),
        }
    }

    /// Whether it takes the first input's prediction for a probability.
    pub fn reads_probability(self) -> bool {
        use Response::*;
        !matches!(self, Inputs | BayesOptimal | Softmax | SoftmaxVolatility | Gaussian)
    }

    /// Whether a trial counts only if its first input was observed.
    pub fn needs_input(self) -> bool {
        matches!(self, Self::BayesOptimal | Self::LogRtLinear)
    }

    /// The distribution of the response, or of the first input.
    pub(super) fn distribution<T: Real>(self, trial: &Trial<T>) -> Result<Distribution<T>> {
        let Trial { reading, parameters, covariates, .. } = trial;
        let volatility = |input, field| -> Result<T> {
            Ok(reading.beliefs.get(reading.volatility_node(input)?, field))
        };
        let percept =
            |belief: T| Distribution::Bernoulli(parameters[0] * belief.mul_add(2.0, -1.0));
        Ok(match self {
            Self::Inputs | Self::BayesOptimal => reading.noiseless()?,
            Self::UnitSquareSigmoid => Distribution::Bernoulli(parameters[0] * reading.logit()?),
            Self::UnitSquareSigmoidVolatility => Distribution::Bernoulli(
                reading.logit()? * (-volatility(reading.first_input(), EXPECTED_MEAN)?).exp(),
            ),
            Self::SoftmaxBinary => {
                let x = reading.probability()?;
                let advantage = covariates[1] * x - covariates[0] * x.complement();
                Distribution::Bernoulli(parameters[0] * advantage)
            }
            Self::Softmax => softmax(trial, parameters[0], parameters[1])?,
            Self::SoftmaxVolatility => {
                softmax(trial, (-volatility(reading.options()?[0], MEAN)?).exp(), parameters[0])?
            }
            Self::Gaussian => Distribution::Normal {
                mean: reading.prediction(reading.first_input())? + parameters[1],
                variance: parameters[0],
            },
            Self::Beta => {
                let x = reading.probability()?;
                Distribution::Beta(parameters[0] * x, parameters[0] * x.complement())
            }
            Self::LogRtLinear => {
                let terms = reaction_terms(reading)?.into_iter().zip(&parameters[2..]);
                let mean =
                    terms.fold(parameters[1], |mean, (term, &weight)| weight.mul_add(term, mean));
                Distribution::Normal { mean, variance: parameters[0] }
            }
            Self::ConditionedHallucination => {
                let (x, rate) = (reading.probability()?, covariates[0]);
                let heard = rate * x / rate.mul_add(x, x.complement().square());
                percept(rate.equals(0.0).select(x, heard))
            }
            Self::ConditionedHallucinationWeighted => {
                let x = reading.probability()?;
                percept((covariates[0] - x).mul_add((parameters[1] + 1.0).recip(), x))
            }
        })
    }

    /// A response or, for a model of the inputs, their columns.
    pub(super) fn drawn<T: Real>(
        self,
        trial: &Trial<T>,
        chance: &mut impl Chance<T>,
    ) -> Result<Vec<T>> {
        let Reading { network, ref beliefs } = trial.reading;
        if self != Self::Inputs {
            return Ok(vec![self.distribution(trial)?.draw(chance)]);
        }
        let inputs: Vec<_> = network.inputs().collect();
        network.uniforms_to_draw(&inputs)?;
        Ok(network.draw(beliefs, &inputs, chance).concat())
    }

    /// Models of the inputs ignore `response`.
    pub(super) fn ln_probability<T: Real>(self, trial: &Trial<T>, response: T) -> Result<T> {
        let reading = &trial.reading;
        if self == Self::Inputs {
            let terms = reading.network.inputs().map(|node| reading.ln_predictive(node));
            return terms.collect::<Result<Vec<_>>>().map(sum);
        }
        let distribution = &self.distribution(trial)?;
        Ok(match self {
            Self::BayesOptimal => reading.ln_observed(distribution),
            Self::Beta => {
                distribution.ln_probability((response - 0.5).mul_add(RATING_SHRINKAGE, 0.5))
            }
            _ => distribution.ln_probability(response),
        })
    }
}

fn softmax<T: Real>(trial: &Trial<T>, sharpness: T, stickiness: T) -> Result<Distribution<T>> {
    let logit = |(at, node): (usize, usize)| {
        let bonus = trial.previous.equals(at as f64).select(stickiness, 0.0);
        Ok(sharpness.mul_add(trial.reading.prediction(node)?, bonus))
    };
    let options = trial.reading.options()?.into_iter().enumerate();
    options.map(logit).collect::<Result<_>>().map(Distribution::Categorical)
}

/// Surprise in bits, the variance of the outcome, that of the belief, and volatility.
fn reaction_terms<T: Real>(reading: &Reading<T>) -> Result<[T; 4]> {
    let (input, beliefs, x) = (reading.first_input(), &reading.beliefs, reading.probability()?);
    let state = reading.parent(input, EdgeKind::Value)?;
    let (yes, no) = sigmoid_pair(beliefs.get(state, MEAN));
    Ok([
        reading.ln_predictive(input)? * (-1.0 / LN_2),
        x * x.complement(),
        yes * no / beliefs.get(state, PRECISION),
        yes * no * beliefs.get(reading.volatility_node(input)?, MEAN).exp(),
    ])
}
