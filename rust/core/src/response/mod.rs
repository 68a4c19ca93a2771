//! Response models: how a trial's beliefs give the probability of what a participant did.
//!
//! Each is recorded as programs that read the slots after a trial, the model's parameters, its
//! covariates and the previous choice. From those, readouts for [`crate::filter::scan`] are made.

mod distribution;
mod models;
mod reading;
mod regressors;

pub use self::distribution::Distribution;
pub use self::models::Response;
use self::models::Trial;
use self::reading::Reading;
pub use self::regressors::regressors;
use crate::Result;
use crate::num::{Precision, Program, Real, Sym, sum};
use crate::rules::field::Domain;
use crate::rules::{Beliefs, Network, chance};

impl Response {
    /// The program whose last input is a response, and whose output is its log-probability.
    pub fn score(self, network: &Network, precision: Precision) -> Result<Program> {
        self.record(network, precision, 1, |trial, response| {
            Ok(vec![self.ln_probability(trial, response[0])?])
        })
    }

    /// The program whose last inputs are uniform on (0, 1], and whose outputs are a draw.
    pub fn draw(self, network: &Network, precision: Precision) -> Result<Program> {
        // No value affects how many numbers a draw takes, or how many options there are.
        let any = vec![0.5; self.width(network)];
        let trial = self.trial(network, &any);
        let (count, drawn) = chance::count_uniforms(|sampler| self.drawn(&trial, sampler));
        drawn?;
        self.record(network, precision, count, |trial, uniforms| {
            self.drawn(trial, &mut chance::reading(uniforms))
        })
    }

    /// How many responses there are to choose from; 0 if the response is no choice.
    pub fn options(self, network: &Network) -> Result<usize> {
        if self.support().is_none() {
            return Ok(0);
        }
        Ok(self.distribution(&self.trial(network, &vec![0.5; self.width(network)]))?.options())
    }

    fn width(self, network: &Network) -> usize {
        network.structure.slots() + self.parameters().len() + self.covariates().len() + 1
    }

    fn trial<'a, T: Real>(self, network: &'a Network, inputs: &'a [T]) -> Trial<'a, T> {
        let (slots, rest) = inputs.split_at(network.structure.slots());
        let (parameters, rest) = rest.split_at(self.parameters().len());
        let (covariates, rest) = rest.split_at(self.covariates().len());
        let beliefs = Beliefs::new(&network.structure, slots.to_vec());
        Trial { reading: Reading { network, beliefs }, parameters, covariates, previous: rest[0] }
    }

    /// The outputs are NaN if a parameter is outside its domain.
    fn record(
        self,
        network: &Network,
        precision: Precision,
        extra: usize,
        body: impl FnOnce(&Trial<Sym>, &[Sym]) -> Result<Vec<Sym>>,
    ) -> Result<Program> {
        let width = self.width(network);
        Program::try_record(precision, width + extra, |inputs| {
            let trial = self.trial(network, inputs);
            let poison = sum((self.parameters().iter().zip(trial.parameters))
                .filter(|(field, _)| field.domain != Domain::FINITE)
                .map(|(field, &value)| field.domain.poison(value)));
            let outputs = body(&trial, &inputs[width..])?;
            Ok(outputs.into_iter().map(|output| output + poison).collect())
        })
    }
}
