//! Runs chains of `nuts-rs` on a [`Density`], across the threads.

use std::cell::RefCell;
use std::collections::HashMap;

use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::rand::{Rng, SeedableRng};
use nuts_rs::{
    Chain as _, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError,
    Settings as _, WalnutsOptions,
};

use super::density::Density;
use crate::exec::{Watch, for_each, num_threads};
use crate::{Error, Result, ensure};

/// What is recorded beside each draw, under ArviZ's names.
pub const STATISTICS: [&str; 8] = [
    "lp",
    "energy",
    "acceptance_rate",
    "step_size",
    "n_steps",
    "tree_depth",
    "diverging",
    "reached_max_treedepth",
];

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The step size and the scales adapt during the first so many draws.
    pub tune: usize,
    /// So many of the first draws are not kept.
    pub discard: usize,
    pub keep: usize,
    pub target_accept: f64,
    pub max_depth: u64,
    /// The error in the energy above which a step is split into smaller ones (WALNUTS).
    pub split_above: Option<f64>,
    pub seed: u64,
}

/// Where a chain starts, and the room for its draws.
pub struct Chain<'a> {
    /// A draw at which the likelihood is finite.
    pub start: &'a [f64],
    pub draws: &'a mut [f64],
    pub statistics: &'a mut [f64],
    /// The number of draws written, which is right even after an error.
    pub kept: &'a mut usize,
}

/// `watch` counts a unit per draw. The result does not depend on the number of threads.
pub fn sample(
    density: &Density,
    settings: Settings,
    chains: Vec<Chain>,
    watch: &Watch,
) -> Result<()> {
    let size = density.hierarchy().draw_size();
    ensure!(
        chains.iter().all(|chain| chain.start.len() == size
            && chain.draws.len() == settings.keep * size
            && chain.statistics.len() == settings.keep * STATISTICS.len()),
        "each chain needs a start and room for {} draws of {size} values",
        settings.keep
    );
    let threads = num_threads().min(chains.len());
    let mut teams: Vec<Vec<_>> = (0..threads).map(|_| Vec::new()).collect();
    chains.into_iter().enumerate().for_each(|chain| teams[chain.0 % threads].push(chain));
    for_each(teams.into_iter(), watch, |team| take_turns(density, settings, team, watch))
}

/// The chains of one thread advance together, so that an interruption leaves draws in each.
fn take_turns(
    density: &Density,
    settings: Settings,
    mut team: Vec<(usize, Chain)>,
    watch: &Watch,
) -> Result<()> {
    let mut nuts = DiagNutsSettings {
        num_tune: settings.tune as u64,
        maxdepth: settings.max_depth,
        ..Default::default()
    };
    nuts.adapt_options.step_size_settings.target_accept = settings.target_accept;
    nuts.walnuts =
        settings.split_above.map(|max_error| WalnutsOptions { max_error, ..Default::default() });

    let (density, failure) = (RefCell::new(density.clone()), RefCell::new(None));
    let explained = |error| failure.take().unwrap_or_else(|| stopped(error));
    let mut samplers = Vec::new();
    for (index, chain) in &team {
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        rng.set_stream(*index as u64);
        let math = CpuMath::new(Target { density: &density, failure: &failure, watch });
        let mut sampler = nuts.new_chain(*index as u64, math, &mut rng).map_err(explained)?;
        let position = density.borrow_mut().position_of(chain.start);
        sampler.set_position(&position).map_err(explained)?;
        samplers.push(sampler);
    }

    for turn in 0..settings.discard + settings.keep {
        for (sampler, (_, chain)) in samplers.iter_mut().zip(&mut team) {
            let (position, _, stats, progress) = sampler.expanded_draw().map_err(explained)?;
            if let Some(at) = turn.checked_sub(settings.discard) {
                let size = chain.start.len();
                density.borrow_mut().write_draw(&position, &mut chain.draws[at * size..][..size]);
                chain.statistics[at * STATISTICS.len()..][..STATISTICS.len()].copy_from_slice(&[
                    stats.point.logp,
                    stats.point.energy,
                    stats.adapt.step_size.mean_tree_accept,
                    progress.step_size,
                    progress.num_gradients as f64,
                    stats.depth as f64,
                    progress.diverging.into(),
                    stats.maxdepth_reached.into(),
                ]);
                *chain.kept = at + 1;
            }
            watch.advance(1)?;
        }
    }
    Ok(())
}

fn stopped(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("The sampler stopped: {error}"))
}

/// The density as `nuts-rs` sees it.
struct Target<'t, 'a, 'w> {
    density: &'t RefCell<Density<'a>>,
    /// Our own error, of which `nuts-rs` would hand back only the text.
    failure: &'t RefCell<Option<Error>>,
    watch: &'t Watch<'w>,
}

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error("the posterior density is zero or has no finite gradient")]
    Impossible,
    #[error("the likelihood failed")]
    Failed,
}

impl LogpError for Halt {
    /// A recoverable error counts as a divergence.
    fn is_recoverable(&self) -> bool {
        matches!(self, Self::Impossible)
    }
}

impl HasDims for Target<'_, '_, '_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Target<'_, '_, '_> {
    type LogpError = Halt;
    type FlowParameters = ();
    type ExpandedVector = ();

    fn dim(&self) -> usize {
        self.density.borrow().hierarchy().dimension()
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> std::result::Result<f64, Halt> {
        let evaluate = |()| self.density.borrow_mut().evaluate(position, gradient);
        let value = self.watch.advance(0).and_then(evaluate).map_err(|error| {
            self.failure.replace(Some(error));
            Halt::Failed
        })?;
        let finite = value.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        finite.then_some(value).ok_or(Halt::Impossible)
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> std::result::Result<(), CpuMathError> {
        Ok(())
    }
}
