//! Records runs in which every input is drawn from its prediction, and makes the rows that they read.

use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use super::divergence;
use crate::exec::{Watch, for_each};
use crate::num::{Precision, Program, Scan, Stepped, Sym};
use crate::rules::{Beliefs, Network, chance};
use crate::{Result, ensure};

/// A scan that emits some slots after each trial. Its parameters are all the slots, its rows come
/// from [`fill_rows`], and its results are the divergence.
pub struct Paths {
    pub scan: Scan,
    pub slots: Vec<usize>,
}

/// The paths of the slots that depend on the draws, and of the other slots that a trial writes,
/// which need to run only once. The values in `fixed` are built in; the first is the time step.
pub fn forecast(
    network: &Network,
    precision: Precision,
    fixed: &[Option<f64>],
) -> Result<[Paths; 2]> {
    let (slots, inputs) = (network.structure.slots(), network.inputs().collect::<Vec<_>>());
    ensure!(fixed.len() == slots, "the network has {slots} slots");
    let columns = 1 + network.uniforms_to_draw(&inputs)?;
    let trial = Program::record(precision, slots + columns, |given| {
        let values = given.iter().zip(fixed).map(|(&slot, value)| value.map_or(slot, Sym::from));
        let mut beliefs = Beliefs::new(&network.structure, values.collect());
        network.predict(&mut beliefs, fixed[0].map_or(given[slots], Sym::from));
        let mut sampler = chance::reading(&given[slots + 1..]);
        let mut drawn = network.draw(&beliefs, &inputs, &mut sampler).into_iter();
        network.update(&mut beliefs, |_| drawn.next().map(|values| (values, 1.0.into())));
        beliefs.values().to_vec()
    });

    let usage = network.usage();
    let written: Vec<_> = (0..slots).filter(|&slot| usage[slot].written).collect();
    let is_random = reached_by_draws(&trial);
    Ok([true, false].map(|random| {
        let emitted: Vec<_> =
            written.iter().copied().filter(|&slot| is_random[slot] == random).collect();
        let step = |parameters: &[Sym], state: &[Sym], row: &[Sym]| {
            let mut given = [parameters, row].concat();
            written.iter().zip(state).for_each(|(&slot, &value)| given[slot] = value);
            let after = Beliefs::new(&network.structure, trial.eval(&given));
            let health = divergence::after_trial(network, &after, &state[written.len()..]);
            Stepped {
                state: written.iter().map(|&slot| after.values()[slot]).chain(health).collect(),
                emitted: emitted.iter().map(|&slot| after.values()[slot]).collect(),
            }
        };
        let scan = Scan::record(
            precision,
            slots,
            columns,
            |first| written.iter().map(|&slot| first[slot]).chain(divergence::none()).collect(),
            step,
            |_, state| if random { state[written.len()..].to_vec() } else { Vec::new() },
        );
        Paths { scan, slots: emitted }
    }))
}

/// By slot: whether a draw of this trial or an earlier one can affect it.
fn reached_by_draws(trial: &Program) -> Vec<bool> {
    let slots = trial.outputs().len();
    let mut reached = vec![false; slots];
    loop {
        let depends =
            trial.dependence(|input| reached.get(input).copied().unwrap_or(input > slots));
        let next: Vec<_> = trial.outputs().iter().map(|&id| depends[id as usize]).collect();
        if next == reached {
            return reached;
        }
        reached = next;
    }
}

/// Endless uniform numbers between 0 and 1, which depend on the seed and the path alone.
pub fn uniforms(seed: u64, path: u64) -> impl Iterator<Item = f64> {
    let origin = SplitMix64::seed_from_u64(seed).next_u64();
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(origin.wrapping_add(path));
    std::iter::repeat_with(move || ((generator.next_u64() >> 12) as f64 + 0.5) * f64::EPSILON)
}

/// Fills `rows` with paths, numbered from `first`. A path has a row of `columns` numbers for each
/// time step: that time step, then uniform numbers.
pub fn fill_rows(
    rows: &mut [f64],
    columns: usize,
    time_steps: &[f64],
    (seed, first): (u64, u64),
    watch: &Watch,
) -> Result<()> {
    const CELLS_A_TASK: usize = 1 << 17;
    if rows.is_empty() {
        return Ok(());
    }
    let cells = columns * time_steps.len();
    ensure!(cells > 0 && rows.len().is_multiple_of(cells), "the rows must hold whole paths");
    let paths = CELLS_A_TASK.div_ceil(cells);
    for_each(rows.chunks_mut(paths * cells).enumerate(), watch, |(task, rows)| {
        for (path, rows) in (first + (task * paths) as u64..).zip(rows.chunks_mut(cells)) {
            let mut numbers = uniforms(seed, path);
            for (row, &time_step) in rows.chunks_mut(columns).zip(time_steps) {
                row[0] = time_step;
                row[1..].iter_mut().zip(&mut numbers).for_each(|(cell, number)| *cell = number);
            }
        }
        watch.advance(0)
    })
}
