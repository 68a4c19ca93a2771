//! Values actions by what a network expects to see, and to learn, if they are taken.
//!
//! `outcomes` lists what an action may bring. `search` branches on every action and outcome,
//! updates the beliefs in each branch and averages back. `rollout` samples trajectories instead.

mod engine;
mod outcomes;
mod rollout;
mod search;
mod tree;

use std::sync::OnceLock;

pub use self::engine::{Compiled, Engine, Kernel};
use self::outcomes::Outcomes;
pub use self::search::Appraisal;
pub use self::tree::Tree;
use crate::num::{Precision, Program, Real, Sym, sum};
use crate::rules::field::{MEAN, PRECISION};
use crate::rules::{Beliefs, Network, Rule, continuous};
use crate::{Result, ensure};

#[derive(Debug, Clone)]
pub struct Action {
    /// The inputs that it reveals. Their columns, in this order, are its outcome.
    pub observes: Vec<usize>,
    /// A function of the outcome; by default its sum.
    pub utility: Option<Program>,
}

/// The numbers that say what an agent wants.
#[derive(Debug, Clone, Copy)]
pub struct Preferences<'a, T> {
    pub choice_precision: T,
    pub information_weight: T,
    pub discount: T,
    /// By action.
    pub rewards: &'a [T],
}

impl<'a, T: Real> Preferences<'a, T> {
    /// Reads the fields in the order of their declaration.
    fn read(numbers: &'a [T]) -> Self {
        Self {
            choice_precision: numbers[0],
            information_weight: numbers[1],
            discount: numbers[2],
            rewards: &numbers[3..],
        }
    }

    /// How likely each action is to be chosen, relative to the best.
    fn odds(&self, values: &[T], softmax: bool) -> Vec<T> {
        let best = best(values.iter().copied());
        let odds = |&value: &T| match softmax {
            true => ((value - best) * self.choice_precision).exp(),
            false => value.equals(best).select(1.0, 0.0),
        };
        values.iter().map(odds).collect()
    }
}

/// The largest value, or NaN if any is.
fn best<T: Real>(values: impl Iterator<Item = T>) -> T {
    let larger = |best: T, value: T| value.is_number().select(best.at_least(value), value);
    values.reduce(larger).expect("a planner has actions")
}

/// What a kernel computes in a branch, after the outcome's probability.
#[derive(Debug, Clone, Copy)]
enum Purpose {
    Utility,
    UtilityAndGain,
    NextBeliefs,
}

/// An action, with the programs that look ahead through it.
struct Prospect {
    action: Action,
    outcomes: Outcomes,
    /// By [`Purpose`].
    kernels: [OnceLock<Kernel>; 3],
}

/// A network and the actions to choose from. Its *numbers* are the network's slots, of which the
/// first is the time step of every trial to come, then the [`Preferences`].
pub struct Planner {
    network: Network,
    precision: Precision,
    prospects: Vec<Prospect>,
    /// The slots through which one trial affects the next.
    carried: Vec<usize>,
}

impl Planner {
    pub fn new(network: Network, precision: Precision, actions: Vec<Action>) -> Result<Self> {
        ensure!(!actions.is_empty(), "There is no action to choose.");
        let inputs: Vec<_> = network.inputs().collect();
        let prospect = |action: Action| {
            let is_sound = |(at, node): (usize, &usize)| {
                inputs.contains(node) && !action.observes[..at].contains(node)
            };
            ensure!(
                action.observes.iter().enumerate().all(is_sound),
                "An action observes {:?}, but must list some of the inputs {inputs:?}, each once.",
                action.observes
            );
            let outcomes = Outcomes::new(&network, precision, &action.observes)?;
            ensure!(
                action.utility.iter().all(|utility| {
                    (utility.inputs(), utility.outputs().len()) == (outcomes.width(), 1)
                }),
                "A utility must map an outcome to one number."
            );
            Ok(Prospect { action, outcomes, kernels: Default::default() })
        };
        let prospects = actions.into_iter().map(prospect).collect::<Result<_>>()?;
        let usage = network.usage();
        let carried = (0..usage.len()).filter(|&slot| usage[slot].read && usage[slot].written);
        Ok(Self { carried: carried.collect(), network, precision, prospects })
    }

    /// How many numbers it takes.
    pub fn numbers(&self) -> usize {
        self.slots() + 3 + self.prospects.len()
    }

    fn slots(&self) -> usize {
        self.network.structure.slots()
    }

    /// The predictions that follow from `slots`, with the carried ones taken from `state`.
    fn predicted(&self, slots: &[Sym], state: &[Sym]) -> Beliefs<'_, Sym> {
        let mut beliefs = Beliefs::new(&self.network.structure, slots.to_vec());
        self.carried.iter().zip(state).for_each(|(&slot, &value)| beliefs.write(slot, value));
        let time_step = beliefs.time_step();
        self.network.predict(&mut beliefs, time_step);
        beliefs
    }

    fn state_of<T: Copy>(&self, slots: &[T]) -> Vec<T> {
        self.carried.iter().map(|&slot| slots[slot]).collect()
    }

    /// From the slots, a state and a branch to what `purpose` asks for.
    fn kernel(&self, action: usize, purpose: Purpose) -> &Kernel {
        let Prospect { action, outcomes, kernels } = &self.prospects[action];
        let body = |given: &[Sym]| {
            let (slots, rest) = given.split_at(self.slots());
            let (state, branch) = rest.split_at(self.carried.len());
            let predicted = self.predicted(slots, state);
            let (probability, outcome) = outcomes.at(&predicted, branch);
            let (next, gain) = self.learn(predicted, |node| {
                let at = action.observes.iter().position(|&seen| seen == node)?;
                Some((outcome[at].clone(), 1.0.into()))
            });
            let utility = action.utility_of(&outcome.concat());
            match purpose {
                Purpose::Utility => vec![probability, utility],
                Purpose::UtilityAndGain => vec![probability, utility, gain],
                Purpose::NextBeliefs => [vec![probability], next].concat(),
            }
        };
        kernels[purpose as usize].get_or_init(|| {
            let inputs = self.slots() + self.carried.len() + outcomes.coordinates();
            Kernel::new(
                &Program::record(self.precision, inputs, body),
                self.slots(),
                self.carried.len(),
            )
        })
    }

    /// The state after an observation, and the gain. A curved coupling or the standard scheme turns
    /// invalid on some outcome far enough out, so such an outcome teaches nothing.
    fn learn(
        &self,
        mut beliefs: Beliefs<Sym>,
        observation: impl FnMut(usize) -> Option<(Vec<Sym>, Sym)>,
    ) -> (Vec<Sym>, Sym) {
        let mut untaught = beliefs.clone();
        self.network.update(&mut untaught, |_| None);
        self.network.update(&mut beliefs, observation);
        let change = |&slot: &usize| (beliefs.values()[slot], untaught.values()[slot]);
        let changes: Vec<_> = self.carried.iter().map(change).collect();
        let valid =
            sum(changes.iter().filter(|(new, old)| new != old).map(|&(new, _)| new)).is_number();
        let state = changes.iter().map(|&(new, old)| valid.select(new, old)).collect();
        (state, valid.select(self.gain(&beliefs), 0.0))
    }

    /// What a trial taught, in nats: the Kullback-Leibler divergence of the hidden nodes'
    /// posteriors from their predictions.
    fn gain<T: Real>(&self, beliefs: &Beliefs<T>) -> T {
        let is_hidden = |&node: &usize| {
            self.network.kind(node).name() == continuous::NAME
                && !self.network.structure.holds_data(node)
        };
        sum((0..beliefs.topology().nodes()).filter(is_hidden).map(|node| {
            let predicted = beliefs.predicted(node);
            let ratio = predicted.precision / beliefs.get(node, PRECISION);
            let moved = (beliefs.get(node, MEAN) - predicted.mean).square();
            let divergence = moved.mul_add(predicted.precision, ratio - 1.0 - ratio.ln()) * 0.5;
            beliefs.is_observed(node).select(divergence, 0.0)
        }))
    }
}

impl Action {
    fn utility_of<T: Real>(&self, outcome: &[T]) -> T {
        match &self.utility {
            Some(utility) => utility.eval(outcome)[0],
            None => sum(outcome.iter().copied()),
        }
    }
}

impl Prospect {
    /// Whether the expected utility is that of the expected outcome.
    fn is_linear(&self) -> bool {
        self.action.utility.is_none() && self.outcomes.is_gaussian()
    }

    /// The points per dimension that the value of one step needs.
    fn points_to_score(&self, points: usize, with_gain: bool) -> usize {
        if self.is_linear() && !with_gain { 1 } else { points }
    }
}
