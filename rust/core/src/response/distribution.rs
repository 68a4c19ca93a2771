//! The distributions that responses follow. Each scores a response, and draws one.

use crate::num::special::{ln_gamma, ln_normal_density, sigmoid, sigmoid_pair};
use crate::num::{Real, sum};
use crate::rules::binary::ln_bernoulli;
use crate::rules::chance::Chance;
use crate::rules::family::variates::ln_gamma_variate;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub enum Distribution<T> {
    /// The log-odds of a 1.
    Bernoulli(T),
    /// The log-probability of each of 0, 1, 2..., up to a constant.
    Categorical(Vec<T>),
    Normal {
        mean: T,
        variance: T,
    },
    Beta(T, T),
}

impl<T: Real> Distribution<T> {
    pub fn named(family: &str, arguments: &[T]) -> Result<Self> {
        Ok(match (family, arguments) {
            ("bernoulli", &[logit]) => Self::Bernoulli(logit),
            ("categorical", [_, ..]) => Self::Categorical(arguments.to_vec()),
            ("normal", &[mean, variance]) => Self::Normal { mean, variance },
            ("beta", &[a, b]) => Self::Beta(a, b),
            _ => {
                let count = arguments.len();
                return Err(Error::Invalid(format!(
                    "A {family} distribution cannot have {count} parameters."
                )));
            }
        })
    }

    /// How many responses there are to choose from; 0 if they are continuous.
    pub fn options(&self) -> usize {
        match self {
            Self::Bernoulli(_) => 2,
            Self::Categorical(logits) => logits.len(),
            Self::Normal { .. } | Self::Beta(..) => 0,
        }
    }

    pub fn ln_probability(&self, response: T) -> T {
        match *self {
            Self::Bernoulli(logit) => ln_bernoulli(response, logit),
            Self::Categorical(ref logits) => match logits[..] {
                [first, second] => ln_bernoulli(response, second - first),
                _ => {
                    let (largest, weights) = weights(logits);
                    let chosen = logits.iter().zip(0..).fold(logits[0], |chosen, (&logit, at)| {
                        response.equals(f64::from(at)).select(logit, chosen)
                    });
                    chosen - largest - sum(weights).ln_positive()
                }
            },
            Self::Normal { mean, variance } => ln_normal_density(response - mean, variance),
            Self::Beta(a, b) => {
                let kernel = (a - 1.0) * response.ln() + (b - 1.0) * (-response).ln_1p();
                if_positive(a.at_most(b), kernel + ln_gamma(a + b) - ln_gamma(a) - ln_gamma(b))
            }
        }
    }

    /// NaN if a parameter is invalid.
    pub fn draw(&self, chance: &mut impl Chance<T>) -> T {
        match *self {
            Self::Bernoulli(logit) => {
                let choice = chance.uniform().not_above(sigmoid(logit)).select(1.0, 0.0);
                logit.is_number().select(choice, logit)
            }
            Self::Categorical(ref logits) => {
                let (_, weights) = weights(logits);
                let flags = chance.pick(&weights).into_iter().zip(0..);
                if_positive(sum(weights), sum(flags.map(|(flag, at)| flag * f64::from(at))))
            }
            Self::Normal { mean, variance } => {
                if_positive(variance, variance.sqrt().mul_add(chance.normal(), mean))
            }
            Self::Beta(a, b) => {
                let log_odds = ln_gamma_variate(a, chance) - ln_gamma_variate(b, chance);
                if_positive(a.at_most(b), sigmoid_pair(log_odds).0)
            }
        }
    }
}

fn if_positive<T: Real>(parameter: T, value: T) -> T {
    parameter.above(0.0).select(value, f64::NAN)
}

/// The largest logit, and each option's probability relative to that one's.
fn weights<T: Real>(logits: &[T]) -> (T, Vec<T>) {
    let largest = logits.iter().copied().fold(logits[0], Real::at_least);
    (largest, logits.iter().map(|&logit| (logit - largest).exp()).collect())
}
