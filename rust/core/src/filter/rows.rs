//! How a row of data drives one trial.

use rustc_hash::FxHashMap;

use crate::num::Real;
use crate::rules::{Beliefs, Network, Rule};
use crate::{Result, ensure};

/// The columns of a row: each input's values, then those of the flags below that are set, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rows {
    /// The inputs that get data. Any other is always missing.
    pub inputs: Vec<usize>,
    /// A column per input is 1 where it was observed, else 0.
    pub masked: bool,
    /// A column holds the time step, which is otherwise 1.
    pub timed: bool,
    /// A column is 1 where the beliefs start afresh, else 0.
    pub resets: bool,
    /// Takes no column: a trial on which nothing was observed leaves the beliefs as they were.
    pub skips: bool,
}

impl Rows {
    pub fn width(&self, network: &Network) -> Result<usize> {
        let topology = &network.structure.topology;
        for &node in &self.inputs {
            ensure!(
                node < topology.nodes() && topology.is_input(node),
                "Node {node} is not an input."
            );
        }
        let values: usize =
            self.inputs.iter().map(|&node| network.kind(node).support().len()).sum();
        Ok(values
            + usize::from(self.masked) * self.inputs.len()
            + usize::from(self.timed)
            + usize::from(self.resets))
    }

    /// `carried` lists the slots through which one trial affects the next. Returns the slots from
    /// which the trial started, with its time step.
    pub fn run_trial<T: Real>(
        &self,
        network: &Network,
        beliefs: &mut Beliefs<T>,
        row: &[T],
        initial: &[T],
        carried: &[usize],
    ) -> Vec<T> {
        let mut columns = row.iter().copied();
        let values: Vec<Vec<T>> = self
            .inputs
            .iter()
            .map(|&node| columns.by_ref().take(network.kind(node).support().len()).collect())
            .collect();
        let mut column = |present: bool, otherwise: f64| {
            present.then(|| columns.next()).flatten().unwrap_or_else(|| otherwise.into())
        };
        let observed: Vec<_> = self.inputs.iter().map(|_| column(self.masked, 1.0)).collect();
        let (time_step, reset) = (column(self.timed, 1.0), column(self.resets, 0.0));

        let before: Vec<_> = carried
            .iter()
            .map(|&slot| reset.is_set().select(initial[slot], beliefs.values()[slot]))
            .collect();
        carried.iter().zip(&before).for_each(|(&slot, &value)| beliefs.write(slot, value));

        let any_observed =
            observed.iter().copied().reduce(Real::at_least).unwrap_or_else(|| 0.0.into());
        let mut observations: FxHashMap<_, _> =
            self.inputs.iter().copied().zip(values.into_iter().zip(observed)).collect();
        beliefs.set_time_step(time_step);
        let start = beliefs.values().to_vec();
        network.predict(beliefs, time_step);
        network.update(beliefs, |node| observations.remove(&node));

        if self.skips {
            for (&slot, &value) in carried.iter().zip(&before) {
                beliefs.write(slot, any_observed.is_set().select(beliefs.values()[slot], value));
            }
        }
        start
    }
}
