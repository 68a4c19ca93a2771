//! Response models: how a trial's beliefs give the probability of what a participant did.
//!
//! Each is recorded as a readout for [`crate::filter::scan`].

use strum::{EnumString, VariantNames};

use crate::num::{Precision, Program, Real, sum};
use crate::rules::binary::ln_bernoulli;
use crate::rules::field::{Domain, Field};
use crate::rules::{Beliefs, Network, Rule};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Response {
    /// No response: the probability of the inputs themselves.
    Inputs,
    UnitSquareSigmoid,
}

impl Response {
    pub fn parameters(self) -> Vec<Field> {
        match self {
            Self::Inputs => vec![],
            Self::UnitSquareSigmoid => vec![Field::scalar("inverse_temperature", f64::NAN)],
        }
    }

    /// The domain of each column of responses.
    pub fn support(self) -> Vec<Domain> {
        match self {
            Self::Inputs => vec![],
            Self::UnitSquareSigmoid => vec![Domain::BINARY],
        }
    }

    /// The readout from the slots, the parameters and the responses to a trial's log-probability,
    /// which is 0 where a response is NaN.
    pub fn score(self, network: &Network, precision: Precision) -> Result<Program> {
        let (slots, parameters) = (network.structure.slots(), self.parameters().len());
        let mut failure = None;
        let program =
            Program::record(precision, slots + parameters + self.support().len(), |inputs| {
                let beliefs = Beliefs::new(&network.structure, inputs[..slots].to_vec());
                let (parameters, responses) = inputs[slots..].split_at(parameters);
                let given = sum(responses.iter().copied()).is_number();
                let responses: Vec<_> =
                    responses.iter().map(|&response| given.select(response, 0.0)).collect();
                let term = self.ln_probability(network, &beliefs, parameters, &responses);
                term.map_err(|error| failure = Some(error))
                    .into_iter()
                    .map(|term| given.select(term, 0.0))
                    .collect()
            });
        failure.map_or(Ok(program), Err)
    }

    fn ln_probability<T: Real>(
        self,
        network: &Network,
        beliefs: &Beliefs<T>,
        parameters: &[T],
        responses: &[T],
    ) -> Result<T> {
        let unfit = |node: usize, need: &str| {
            Error::Invalid(format!(
                "This response model needs {need}, but input {node} is {}.",
                network.kind(node).name()
            ))
        };
        match self {
            Self::Inputs => {
                let term = |node| {
                    network
                        .kind(node)
                        .ln_predictive(beliefs, node)
                        .ok_or_else(|| unfit(node, "inputs with a predictive density"))
                };
                Ok(sum(network.inputs().map(term).collect::<Result<Vec<_>>>()?))
            }
            Self::UnitSquareSigmoid => {
                let node = network.inputs().next().unwrap_or(0);
                let logit = network
                    .kind(node)
                    .logit(beliefs, node)
                    .ok_or_else(|| unfit(node, "a binary input"))?;
                Ok(ln_bernoulli(responses[0], parameters[0] * logit))
            }
        }
    }
}
