//! Sophisticated inference: a search over actions and outcomes, with beliefs updated in each branch.
//!
//! It goes depth first through blocks of branches, so that lanes are full and memory stays small.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::engine::{Engine, Unrolled};
use super::outcomes::Branches;
use super::tree::{MAX_BRANCHES, Tree, scoring_purpose, shown};
use super::{Planner, Preferences, Purpose, best};
use crate::exec::{Watch, for_each};
use crate::num::{Program, Real, Sym, sum};
use crate::{Result, ensure};

const BLOCK: usize = 2048;
const BRANCHES_WORTH_A_THREAD: f64 = 2e4;

/// What a search says of an action. The utility and the gain are those of its first step.
#[derive(Debug, Clone, Copy)]
pub struct Appraisal<T> {
    pub value: T,
    pub utility: T,
    pub gain: T,
}

impl Planner {
    /// `watch` counts the branches.
    pub fn search<E: Engine>(
        &self,
        engine: &E,
        numbers: &[E::Number],
        tree: Tree,
        watch: &Watch,
    ) -> Result<Vec<Appraisal<E::Number>>> {
        let search = Search::new(self, engine, numbers, tree, watch)?;
        let root = States::one(&self.state_of(numbers));
        let first = search.first_steps(&root, true)?;
        let values = search.with_futures(&root, &first, tree.horizon, Place::Root)?;
        let appraisal = |(first, values): (&FirstStep<_>, Vec<_>)| Appraisal {
            value: values[0],
            utility: first.utilities[0],
            gain: first.gains[0],
        };
        Ok(first.iter().zip(values).map(appraisal).collect())
    }

    /// The search as a program from the planner's numbers to each action's value, utility and gain.
    pub fn unrolled(&self, tree: Tree) -> Result<Program> {
        self.require_unrollable(tree)?;
        Program::try_record(self.precision, self.numbers(), |numbers| {
            let found = self.search(&Unrolled, numbers, tree, &Watch::default())?;
            Ok(found
                .iter()
                .flat_map(|action| [action.value, action.utility, action.gain])
                .collect())
        })
    }

    /// The program from the planner's numbers to each action's log-probability, up to a constant.
    pub fn logits(&self, tree: Tree) -> Result<Program> {
        let appraise = self.unrolled(tree)?;
        Ok(Program::record(self.precision, self.numbers(), |numbers| {
            let precision = Preferences::read(&numbers[self.slots()..]).choice_precision;
            appraise.eval(numbers).iter().step_by(3).map(|&value| value * precision).collect()
        }))
    }

    /// Each action's value for one step from `state`, in the current recording.
    pub(super) fn immediate(&self, numbers: &[Sym], state: &[Sym], tree: Tree) -> Result<Vec<Sym>> {
        let watch = Watch::default();
        let search = Search::new(self, &Unrolled, numbers, tree, &watch)?;
        let steps = search.first_steps(&States::one(state), tree.curious)?;
        Ok(steps.iter().map(|step| step.values[0]).collect())
    }
}

/// Beliefs at some nodes of the tree, as a column per carried slot.
struct States<T> {
    columns: Vec<Vec<T>>,
    /// The probability of the outcomes that lead to each.
    reach: Vec<T>,
}

impl<T: Real> States<T> {
    fn one(state: &[T]) -> Self {
        Self { columns: state.iter().map(|&value| vec![value]).collect(), reach: vec![1.0.into()] }
    }

    fn chosen(&self, states: &[usize]) -> Self {
        let gather = |column: &Vec<T>| states.iter().map(|&state| column[state]).collect();
        Self { columns: self.columns.iter().map(gather).collect(), reach: gather(&self.reach) }
    }

    fn all(&self) -> Vec<usize> {
        (0..self.reach.len()).collect()
    }
}

/// States one step down, each with the total to which it adds, and its weight there.
struct Children<T> {
    states: States<T>,
    origins: Vec<usize>,
    probabilities: Vec<T>,
}

/// What one action is expected to bring at once, from each of some states.
struct FirstStep<T> {
    values: Vec<T>,
    utilities: Vec<T>,
    gains: Vec<T>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Trunk,
    /// Where the work is already shared between the threads.
    Limb,
}

struct Search<'a, E: Engine> {
    planner: &'a Planner,
    engine: &'a E,
    slots: &'a [E::Number],
    wants: Preferences<'a, E::Number>,
    tree: Tree,
    /// By action: with one point per dimension, and with all.
    branches: Vec<[Branches; 2]>,
    visited: AtomicU64,
    watch: &'a Watch<'a>,
}

impl<'a, T: Real + Send + Sync, E: Engine<Number = T>> Search<'a, E> {
    fn new(
        planner: &'a Planner,
        engine: &'a E,
        numbers: &'a [T],
        tree: Tree,
        watch: &'a Watch<'a>,
    ) -> Result<Self> {
        ensure!(
            numbers.len() == planner.numbers(),
            "a planner takes {} numbers",
            planner.numbers()
        );
        let outcomes = || planner.prospects.iter().map(|prospect| &prospect.outcomes);
        planner.require_searchable(tree)?;
        let (slots, wants) = numbers.split_at(planner.slots());
        let branches = outcomes().map(|outcomes| [1, tree.points].map(|n| outcomes.branches(n)));
        Ok(Self {
            planner,
            engine,
            slots,
            wants: Preferences::read(wants),
            tree,
            branches: branches.collect(),
            visited: AtomicU64::new(0),
            watch,
        })
    }

    /// Runs a kernel on every branch of each `chosen` state. `visit` gets blocks of them: the state
    /// that each came from, its probability there, and the kernel's other outputs.
    fn branch(
        &self,
        (action, purpose, branches): (usize, Purpose, &Branches),
        states: &States<T>,
        chosen: &[usize],
        mut visit: impl FnMut(&[usize], Vec<T>, Vec<Vec<T>>) -> Result<()>,
    ) -> Result<()> {
        let (kernel, width) = (self.planner.kernel(action, purpose), branches.weights.len());
        let blocks = chosen.chunks(BLOCK.div_ceil(width)).flat_map(|chosen| {
            (0..width).step_by(BLOCK).map(move |first| (chosen, first..width.min(first + BLOCK)))
        });
        for (chosen, ways) in blocks {
            let lanes = chosen.len() * ways.len();
            let of_states = |&entry: &usize| {
                let column = &states.columns[entry];
                chosen.iter().map(|&state| column[state]).collect::<Vec<_>>().repeat(ways.len())
            };
            let of_ways = |axis: &Vec<f64>| {
                let mut column = Vec::with_capacity(lanes);
                for &value in &axis[ways.clone()] {
                    column.resize(column.len() + chosen.len(), T::from(value));
                }
                column
            };
            let columns: Vec<Vec<T>> = (kernel.reads.iter().map(of_states))
                .chain(branches.coordinates.iter().map(of_ways))
                .collect();
            let mut outputs = self.engine.apply(kernel, self.slots, &columns, lanes)?;
            let mut probabilities = outputs.remove(0);
            for (probability, weight) in probabilities.iter_mut().zip(of_ways(&branches.weights)) {
                *probability = *probability * weight;
            }
            self.count(lanes)?;
            visit(&chosen.repeat(ways.len()), probabilities, outputs)?;
        }
        Ok(())
    }

    /// Only a pruned tree can turn out too large on the way.
    fn count(&self, branches: usize) -> Result<()> {
        ensure!(
            self.visited.fetch_add(branches as u64, Relaxed) as f64 <= 1.01 * MAX_BRANCHES,
            "Even pruned, the tree for horizon {} has over {} branches. Lower the horizon, prune \
             more, or sample trajectories instead, as with rollouts=1000.",
            self.tree.horizon,
            shown(MAX_BRANCHES)
        );
        self.watch.advance(branches as u64)
    }

    fn first_steps(&self, states: &States<T>, with_gain: bool) -> Result<Vec<FirstStep<T>>> {
        let all = states.all();
        let first_step = |(action, &reward): (usize, &T)| {
            let points =
                self.planner.prospects[action].points_to_score(self.tree.points, with_gain);
            let branches = &self.branches[action][usize::from(points > 1)];
            let mut totals = [vec![reward; all.len()], vec![0.0.into(); all.len()]];
            let job = (action, scoring_purpose(with_gain), branches);
            self.branch(job, states, &all, |origins, probabilities, outputs| {
                for (totals, terms) in totals.iter_mut().zip(&outputs) {
                    accumulate(totals, origins, &probabilities, terms);
                }
                Ok(())
            })?;
            let [utilities, gains] = totals;
            let value = |(&utility, &gain): (&T, &T)| match self.tree.curious {
                true => utility + gain * self.wants.information_weight,
                false => utility,
            };
            let values = utilities.iter().zip(&gains).map(value).collect();
            Ok(FirstStep { values, utilities, gains })
        };
        self.wants.rewards.iter().enumerate().map(first_step).collect()
    }

    /// Each action's value in each state, with `depth` steps to go. Where the search stops early,
    /// every later step is worth the best first step.
    fn with_futures(
        &self,
        states: &States<T>,
        first: &[FirstStep<T>],
        depth: usize,
        place: Place,
    ) -> Result<Vec<Vec<T>>> {
        if depth == 1 {
            return Ok(first.iter().map(|step| step.values.clone()).collect());
        }
        let (all, discount) = (states.all(), self.wants.discount);
        let best_first: Vec<_> =
            all.iter().map(|&state| best(first.iter().map(|step| step.values[state]))).collect();
        let later_steps = (2..depth).fold(T::from(1.0), |steps, _| steps * discount + 1.0);
        let searched = |step: &FirstStep<T>| -> Vec<T> {
            let flag = |&state: &usize| match place {
                Place::Root => 1.0.into(),
                _ => self.survives(states.reach[state], best_first[state] - step.values[state]),
            };
            all.iter().map(flag).collect()
        };
        let searched: Vec<_> = first.iter().map(searched).collect();
        let futures = self.futures(states, &searched, depth - 1, place == Place::Limb)?;
        let values = |((step, searched), futures): ((&FirstStep<T>, &Vec<T>), &[T])| {
            let value = |&state: &usize| {
                let guess = best_first[state] * later_steps;
                step.values[state]
                    + searched[state].is_set().select(futures[state], guess) * discount
            };
            all.iter().map(value).collect()
        };
        Ok(first.iter().zip(&searched).zip(futures.chunks(all.len())).map(values).collect())
    }

    /// For each action and then each state: the expected worth of where it leads, if `searched`.
    fn futures(
        &self,
        states: &States<T>,
        searched: &[Vec<T>],
        depth: usize,
        is_shared: bool,
    ) -> Result<Vec<T>> {
        let count = states.reach.len();
        let mut futures = vec![T::from(0.0); searched.len() * count];
        let none = || Children {
            states: States { columns: vec![Vec::new(); states.columns.len()], reach: Vec::new() },
            origins: Vec::new(),
            probabilities: Vec::new(),
        };
        let mut settle = |children: Children<T>| {
            let worth = self.worth(&children.states, depth, is_shared)?;
            accumulate(&mut futures, &children.origins, &children.probabilities, &worth);
            Ok(())
        };
        // The children of all actions wait for each other, until they fill a block.
        let mut waiting = none();
        for (action, searched) in searched.iter().enumerate() {
            let chosen: Vec<_> =
                (0..count).filter(|&at| E::value(searched[at]) != Some(0.0)).collect();
            let job = (action, Purpose::NextBeliefs, &self.branches[action][1]);
            self.branch(job, states, &chosen, |origins, probabilities, columns| {
                if waiting.origins.len() >= BLOCK / 2 {
                    settle(std::mem::replace(&mut waiting, none()))?;
                }
                let reach =
                    origins.iter().zip(&probabilities).map(|(&at, &p)| states.reach[at] * p);
                waiting.states.reach.extend(reach);
                waiting
                    .states
                    .columns
                    .iter_mut()
                    .zip(columns)
                    .for_each(|(all, new)| all.extend(new));
                waiting.origins.extend(origins.iter().map(|state| action * count + state));
                waiting.probabilities.extend(probabilities);
                Ok(())
            })?;
        }
        if !waiting.origins.is_empty() {
            settle(waiting)?;
        }
        Ok(futures)
    }

    /// A flag for a branch that pruning spares.
    fn survives(&self, reach: T, shortfall: T) -> T {
        let Tree { least_probability, margin, .. } = self.tree;
        let mut flag = T::from(1.0);
        if least_probability > 0.0 {
            flag = reach.below(least_probability).select(0.0, flag);
        }
        if margin.is_finite() {
            flag = shortfall.above(margin).select(0.0, flag);
        }
        flag
    }

    /// The value of being in each state with `depth` steps to go.
    fn worth(&self, states: &States<T>, depth: usize, is_shared: bool) -> Result<Vec<T>> {
        let count = states.reach.len();
        let work = || count as f64 * self.planner.size(Tree { horizon: depth, ..self.tree });
        if !is_shared && work() > BRANCHES_WORTH_A_THREAD {
            let (threads, all) = (self.engine.threads(), states.all());
            if threads > 1 && count >= 4 * threads {
                let parts: Vec<_> = all
                    .chunks(count.div_ceil(8 * threads))
                    .map(|at| (at, OnceLock::new()))
                    .collect();
                for_each(parts.iter(), self.watch, |(chosen, found)| {
                    let worth = self.worth(&states.chosen(chosen), depth, true)?;
                    found.get_or_init(|| worth);
                    Ok(())
                })?;
                return Ok(parts
                    .into_iter()
                    .filter_map(|part| part.1.into_inner())
                    .flatten()
                    .collect());
            }
        }
        let first = self.first_steps(states, self.tree.curious)?;
        let place = if is_shared { Place::Limb } else { Place::Trunk };
        let values = self.with_futures(states, &first, depth, place)?;
        let backed_up = |state: usize| {
            let values = values.iter().map(|by_state| by_state[state]);
            if !self.tree.softmax {
                return best(values);
            }
            let values: Vec<_> = values.collect();
            let odds = self.wants.odds(&values, true);
            sum(odds.iter().zip(values).map(|(&odds, value)| odds * value)) / sum(odds)
        };
        Ok((0..count).map(backed_up).collect())
    }
}

/// Adds each branch's share to its state's total. One that cannot happen adds nothing, not even NaN.
fn accumulate<T: Real>(totals: &mut [T], origins: &[usize], probabilities: &[T], terms: &[T]) {
    for ((&state, &probability), &term) in origins.iter().zip(probabilities).zip(terms) {
        totals[state] = totals[state] + probability.equals(0.0).select(0.0, probability * term);
    }
}
