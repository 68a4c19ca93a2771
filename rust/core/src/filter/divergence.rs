//! Notices beliefs that turn invalid or run away.

use crate::num::{Precision, Program, Real, sum};
use crate::rules::{Beliefs, Health, Network, Rule};

/// No evidence that a task can give justifies log-odds of this size.
const RUNAWAY_LOGIT: f64 = 100.0;

const INVALID: f64 = 1.0;
const RUNAWAY: f64 = 2.0;

/// The trial, the node and the cause, before the first trial.
pub(super) fn none<T: Real>() -> [T; 3] {
    [-1.0, 0.0, 0.0].map(T::from)
}

/// Each node's health, parents first.
fn health<T: Real>(
    network: &Network,
    beliefs: &Beliefs<T>,
) -> impl Iterator<Item = (usize, Health<T>)> {
    network
        .structure
        .topology
        .downward()
        .iter()
        .map(|&node| (node, network.kind(node).health(beliefs, node)))
}

/// NaN if any belief is invalid.
pub(super) fn poison<T: Real>(network: &Network, beliefs: &Beliefs<T>) -> T {
    sum(health(network, beliefs).filter_map(|(_, health)| match health {
        Health::InvalidIfNan(value) => Some(value),
        _ => None,
    }))
}

/// Counts trials until one diverges, and from then on keeps `so_far`. NaN spreads from children to
/// parents within a trial, so the lowest node is the one to name.
pub(super) fn after_trial<T: Real>(
    network: &Network,
    beliefs: &Beliefs<T>,
    so_far: &[T],
) -> [T; 3] {
    let (mut culprit, mut invalid) = (T::from(-1.0), T::from(-1.0));
    for (node, health) in health(network, beliefs) {
        match health {
            Health::Sound => {}
            Health::InvalidIfNan(value) => invalid = value.is_number().select(invalid, node as f64),
            Health::RunawayIfLarge(logit) => {
                culprit = logit.abs().above(RUNAWAY_LOGIT).select(node as f64, culprit)
            }
        }
    }
    let ran_away = culprit.not_below(0.0);
    let now = [
        so_far[0] + 1.0,
        ran_away.select(culprit, invalid),
        ran_away.select(RUNAWAY, invalid.not_below(0.0).select(INVALID, 0.0)),
    ];
    std::array::from_fn(|at| so_far[2].is_set().select(so_far[at], now[at]))
}

/// For runs that are not a [`super::scan`]. From the slots after a trial and the divergence so far
/// (at first -1, 0, 0), to the divergence now and a number that is NaN if any belief is invalid.
pub fn health_check(network: &Network, precision: Precision) -> Program {
    let slots = network.structure.slots();
    Program::record(precision, slots + 3, |inputs| {
        let beliefs = Beliefs::new(&network.structure, inputs[..slots].to_vec());
        [&after_trial(network, &beliefs, &inputs[slots..])[..], &[poison(network, &beliefs)]]
            .concat()
    })
}
