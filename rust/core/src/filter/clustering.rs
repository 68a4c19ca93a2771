//! Runs a network with Dirichlet-process nodes, whose trials are not one program: before each,
//! the candidates for a new cluster must be weighed and sorted.

use super::{Rows, divergence};
use crate::exec::{Map, Watch};
use crate::num::Precision::Double;
use crate::rules::dirichlet_process::{
    ACTIVE, DirichletProcess, MEANS, PROPOSED_MEAN, PROPOSED_SIGMA, SENSORY_PRECISION, SIGMAS,
};
use crate::rules::{Beliefs, Kind, Network, Rule, Step};
use crate::{Result, ensure};

/// The mean and the sigma of each cluster that might be proposed.
#[derive(Clone, Copy)]
pub struct Candidates<'a> {
    pub means: &'a [f64],
    pub sigmas: &'a [f64],
}

/// One node's compiled programs, and the room that they work in.
struct Proposer<'a> {
    node: usize,
    clusters: usize,
    /// The columns of its value and, if there is one, of its flag.
    columns: (usize, Option<usize>),
    candidates: Candidates<'a>,
    programs: [Map<f64>; 2],
    fitness: [Vec<f64>; DirichletProcess::FITNESSES],
    log_weights: Vec<f64>,
    ranked: Vec<(f64, usize)>,
}

impl<'a> Proposer<'a> {
    fn all(network: &Network, rows: &Rows, candidates: Candidates<'a>) -> Vec<Self> {
        let width = |inputs: &[usize]| -> usize {
            inputs.iter().map(|&node| network.kind(node).support().len()).sum()
        };
        let size = candidates.means.len();
        let proposer = |(at, &node): (usize, &usize)| {
            let Kind::DirichletProcess(rule) = network.kind(node) else { return None };
            let shared = 2 + 2 * DirichletProcess::FITNESSES;
            Some(Self {
                node,
                clusters: rule.clusters,
                columns: (width(&rows.inputs[..at]), rows.masked.then(|| width(&rows.inputs) + at)),
                candidates,
                programs: [
                    Map::new(&rule.fitness_program(Double), 2 * rule.clusters, 0),
                    Map::new(&DirichletProcess::weight_program(Double), shared, 0),
                ],
                fitness: std::array::from_fn(|_| vec![0.0; size]),
                log_weights: vec![0.0; size],
                ranked: Vec::with_capacity(size),
            })
        };
        rows.inputs.iter().enumerate().filter_map(proposer).collect()
    }

    /// Fills in the proposal, if the trial can use one.
    fn propose(&mut self, network: &Network, beliefs: &mut Beliefs<f64>, row: &[f64]) {
        let (node, (value, flag)) = (self.node, self.columns);
        if flag.is_some_and(|flag| row[flag] == 0.0)
            || beliefs.get(node, ACTIVE) >= self.clusters as f64
        {
            return;
        }
        network.apply(beliefs, node, Step::Prediction);
        let clusters = [MEANS, SIGMAS].map(|field| beliefs.get_vector(node, field)).concat();
        self.weigh(&clusters, row[value], beliefs.get(node, SENSORY_PRECISION));
        let (mean, sigma) = self.average_of_heaviest();
        beliefs.set(node, PROPOSED_MEAN, mean);
        beliefs.set(node, PROPOSED_SIGMA, sigma);
    }

    fn weigh(&mut self, clusters: &[f64], value: f64, precision: f64) {
        let Candidates { means, sigmas } = self.candidates;
        let mut fitness = self.fitness.each_mut().map(Vec::as_mut_slice);
        self.programs[0].run(clusters, &[means, sigmas], &mut fitness);
        let fitness = self.fitness.each_ref().map(Vec::as_slice);
        let lows = fitness.map(|all| all.iter().copied().fold(f64::INFINITY, f64::min));
        let highs = fitness.map(|all| all.iter().copied().fold(f64::NEG_INFINITY, f64::max));
        self.programs[1].run(
            &[&[value, precision], &lows[..], &highs].concat(),
            &[&[means, sigmas], &fitness[..]].concat(),
            &mut [&mut self.log_weights],
        );
    }

    fn average_of_heaviest(&mut self) -> (f64, f64) {
        self.ranked.clear();
        self.ranked.extend(self.log_weights.iter().copied().zip(0..));
        let (heaviest, ..) = (self.ranked)
            .select_nth_unstable_by(DirichletProcess::HEAVIEST, |a, b| b.0.total_cmp(&a.0));
        let greatest = heaviest.iter().map(|entry| entry.0).fold(f64::NEG_INFINITY, f64::max);
        let (mut total, mut mean, mut sigma) = (0.0, 0.0, 0.0);
        for &(log_weight, at) in heaviest.iter() {
            let weight = (log_weight - greatest).exp();
            total += weight;
            mean += weight * self.candidates.means[at];
            sigma += weight * self.candidates.sigmas[at];
        }
        (mean / total, sigma / total)
    }
}

/// Runs the rows of `data` from the slots `start`, and returns the last value of each slot that a
/// trial writes, then the divergence. `recorded` is empty, or takes those slots after each trial.
pub fn run_with_clusters(
    network: &Network,
    (rows, data): (&Rows, &[f64]),
    start: &[f64],
    candidates: Candidates,
    recorded: &mut [f64],
    watch: &Watch,
) -> Result<Vec<f64>> {
    let (usage, width) = (network.usage(), rows.width(network)?);
    let written: Vec<_> = (0..usage.len()).filter(|&slot| usage[slot].written).collect();
    let carried: Vec<_> = written.iter().copied().filter(|&slot| usage[slot].read).collect();
    ensure!(
        start.len() == usage.len()
            && width > 0
            && !rows.resets
            && data.len().is_multiple_of(width)
            && [0, data.len() / width * written.len()].contains(&recorded.len())
            && candidates.means.len() == candidates.sigmas.len()
            && candidates.means.len() > DirichletProcess::HEAVIEST,
        "the arrays do not fit the network"
    );
    let mut proposers = Proposer::all(network, rows, candidates);
    let mut beliefs = Beliefs::new(&network.structure, start.to_vec());
    let (mut diverged, mut records) = (divergence::none(), recorded.chunks_mut(written.len()));
    for row in data.chunks(width) {
        proposers.iter_mut().for_each(|proposer| proposer.propose(network, &mut beliefs, row));
        rows.run_trial(network, &mut beliefs, row, start, &carried);
        diverged = divergence::after_trial(network, &beliefs, &diverged);
        for (cell, &slot) in records.next().into_iter().flatten().zip(&written) {
            *cell = beliefs.values()[slot];
        }
        watch.advance(1)?;
    }
    Ok(written.iter().map(|&slot| beliefs.values()[slot]).chain(diverged).collect())
}
