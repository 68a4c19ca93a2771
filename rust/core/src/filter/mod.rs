//! Records a network's run over rows of data as a [`Scan`], for either backend to run.

mod clustering;
mod divergence;
mod forecast;
mod rows;

pub use self::clustering::{Candidates, run_with_clusters};
pub use self::divergence::health_check;
pub use self::forecast::{Paths, fill_rows, forecast, uniforms};
pub use self::rows::Rows;
use crate::num::{Program, Real, Scan, Stepped, Sym, sum};
use crate::rules::{Beliefs, Kind, Network};
use crate::{Result, ensure};

/// What to compute along a run.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub rows: &'a Rows,
    /// An entry per parameter of the scan: the network's slots, then those of the readout. A value
    /// is built into the scan, which then ignores that parameter.
    pub fixed: &'a [Option<f64>],
    /// Reads the slots after a trial, its own parameters, and the columns that follow `rows`.
    pub readout: &'a Program,
    /// Whether the readout's inputs end with the slots from which the trial started.
    pub starts: bool,
    /// So many of the readout's first outputs are log-probabilities. Their totals come first among
    /// the results, and are minus infinity if the beliefs were invalid. The rest are emitted.
    pub summed: usize,
    /// Whether the results go on with the last value of each slot that a trial writes.
    pub last_beliefs: bool,
    /// Whether the results end with the trial, the node and the cause of the first divergence.
    /// The cause is 0 for none, 1 for invalid beliefs and 2 for a logit that ran away.
    pub divergence: bool,
}

/// The state of a run.
struct State<'a> {
    /// The slots that a trial writes.
    beliefs: &'a [Sym],
    totals: &'a [Sym],
    /// NaN once a parameter or a belief was invalid.
    poison: Sym,
    divergence: &'a [Sym],
}

pub fn scan(network: &Network, request: Request) -> Result<Scan> {
    let Request { rows, fixed, readout, summed, .. } = request;
    let (slots, width) = (network.structure.slots(), rows.width(network)?);
    let starts = if request.starts { slots } else { 0 };
    ensure!(
        slots <= fixed.len()
            && fixed.len() + starts <= readout.inputs()
            && summed <= readout.outputs().len(),
        "the readout does not fit the network"
    );
    ensure!(
        !network.inputs().any(|node| matches!(network.kind(node), Kind::DirichletProcess(_))),
        "This call cannot take a dp-state node."
    );
    let usage = network.usage();
    let written: Vec<_> = (0..slots).filter(|&slot| usage[slot].written).collect();
    let carried: Vec<_> = written.iter().copied().filter(|&slot| usage[slot].read).collect();
    let bound = |parameters: &[Sym]| -> Vec<Sym> {
        parameters
            .iter()
            .zip(fixed)
            .map(|(&parameter, value)| value.map_or(parameter, Sym::from))
            .collect()
    };

    let start = |parameters: &[Sym]| {
        let values = bound(parameters);
        let described = network.structure.describe_slots().into_iter().enumerate();
        let poison = sum(described
            .filter(|&(slot, _)| usage[slot].read)
            .map(|(slot, (_, domain))| domain.poison(values[slot])));
        let beliefs: Vec<_> = written.iter().map(|&slot| values[slot]).collect();
        State {
            beliefs: &beliefs,
            totals: &vec![0.0.into(); summed],
            poison,
            divergence: &divergence::none(),
        }
        .packed()
    };
    let step = |parameters: &[Sym], state: &[Sym], row: &[Sym]| {
        let (parameters, state) = (bound(parameters), State::unpack(state, written.len(), summed));
        let mut values = parameters[..slots].to_vec();
        written.iter().zip(state.beliefs).for_each(|(&slot, &value)| values[slot] = value);
        let mut beliefs = Beliefs::new(&network.structure, values);
        let start = rows.run_trial(network, &mut beliefs, &row[..width], &parameters, &carried);

        let mut terms = readout.eval(
            &[beliefs.values(), &parameters[slots..], &row[width..], &start[..starts]].concat(),
        );
        let emitted = terms.split_off(summed);
        let next = State {
            beliefs: &written.iter().map(|&slot| beliefs.values()[slot]).collect::<Vec<_>>(),
            totals: &state
                .totals
                .iter()
                .zip(terms)
                .map(|(&total, term)| total + term)
                .collect::<Vec<_>>(),
            poison: state.poison + divergence::poison(network, &beliefs),
            divergence: &divergence::after_trial(network, &beliefs, state.divergence),
        };
        Stepped { state: next.packed(), emitted }
    };
    let finish = |_: &[Sym], state: &[Sym]| {
        let state = State::unpack(state, written.len(), summed);
        let checked = |&total: &Sym| {
            state
                .poison
                .is_number()
                .select(total.is_number().select(total, f64::NEG_INFINITY), f64::NEG_INFINITY)
        };
        let mut results: Vec<_> = state.totals.iter().map(checked).collect();
        results.extend(state.beliefs.iter().filter(|_| request.last_beliefs));
        results.extend(state.divergence.iter().filter(|_| request.divergence));
        results
    };
    Ok(Scan::record(
        readout.precision(),
        fixed.len(),
        width + readout.inputs() - fixed.len() - starts,
        start,
        step,
        finish,
    ))
}

impl<'a> State<'a> {
    fn packed(&self) -> Vec<Sym> {
        [self.beliefs, self.totals, &[self.poison], self.divergence].concat()
    }

    fn unpack(state: &'a [Sym], beliefs: usize, totals: usize) -> Self {
        let (beliefs, rest) = state.split_at(beliefs);
        let (totals, rest) = rest.split_at(totals);
        Self { beliefs, totals, poison: rest[0], divergence: &rest[1..] }
    }
}
