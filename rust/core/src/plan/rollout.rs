//! Sampled trajectories, for horizons too long to search.

use super::{Planner, Preferences, Tree};
use crate::Result;
use crate::num::{Program, Real, Scan, Stepped, Sym, sum};
use crate::rules::Rule;
use crate::rules::chance::{self, Chance};

/// The state goes on after the beliefs with these.
const TOTAL: usize = 0;
const FIRST_UTILITY: usize = 1;
const FIRST_GAIN: usize = 2;
const WEIGHT: usize = 3;
const IS_FIRST: usize = 4;

impl Planner {
    /// A trajectory that opens with a given action, and then chooses by the value of one step.
    ///
    /// The parameters are the planner's numbers and the first action, and the rows come from
    /// [`crate::filter::fill_rows`]. The results are the discounted total, then the utility and the
    /// gain of the first step. With `record`, each step emits the action, its utility, its gain and
    /// every input's columns, which are NaN unless observed.
    pub fn rollouts(&self, tree: Tree, record: bool) -> Result<Scan> {
        let needed =
            self.prospects.iter().map(|own| own.points_to_score(tree.points, tree.curious));
        let tree = Tree { horizon: 1, points: needed.max().unwrap_or(1), ..tree };
        self.require_unrollable(tree)?;
        let immediate = Program::try_record(self.precision, self.numbers(), |numbers| {
            self.immediate(numbers, &self.state_of(numbers), tree)
        })?;
        let seen: Vec<_> = self.network.inputs().filter(|&node| self.is_seen(node)).collect();
        let size = self.carried.len();
        let step = |parameters: &[Sym], state: &[Sym], row: &[Sym]| {
            let (mut numbers, first) =
                (parameters[..self.numbers()].to_vec(), parameters[self.numbers()]);
            self.carried.iter().zip(state).for_each(|(&slot, &value)| numbers[slot] = value);
            numbers[0] = row[0];
            let (so_far, wants) = (&state[size..], Preferences::read(&numbers[self.slots()..]));
            let opens = so_far[IS_FIRST].is_set();

            let mut sampler = chance::reading(&row[1..]);
            let expected = immediate.eval(&numbers);
            let picked = sampler.pick(&wants.odds(&expected, tree.softmax));
            let flag = |(action, &picked): (usize, &Sym)| {
                opens.select(first.equals(action as f64).select(1.0, 0.0), picked)
            };
            let flags: Vec<_> = picked.iter().enumerate().map(flag).collect();
            let of_chosen = |term: &dyn Fn(usize) -> Sym| {
                sum(flags.iter().enumerate().map(|(at, flag)| flag.is_set().select(term(at), 0.0)))
            };

            let beliefs = self.predicted(&numbers[..self.slots()], &[]);
            let drawn = self.network.draw(&beliefs, &seen, &mut sampler);
            let outcome = |node: usize| seen.binary_search(&node).ok().map(|at| drawn[at].clone());
            let observed = |node: usize| {
                of_chosen(&|at| {
                    f64::from(self.prospects[at].action.observes.contains(&node)).into()
                })
            };
            let (state, gain) = self.learn(beliefs, |node| Some((outcome(node)?, observed(node))));

            let utility = of_chosen(&|at| {
                let action = &self.prospects[at].action;
                let columns = action.observes.iter().filter_map(|&node| outcome(node)).flatten();
                wants.rewards[at] + action.utility_of(&columns.collect::<Vec<_>>())
            });
            let earned =
                if tree.curious { utility + gain * wants.information_weight } else { utility };
            // An expectation that is exact has the same mean as what was earned, and less noise.
            let value = of_chosen(&|at| {
                let prospect = &self.prospects[at];
                let is_exact =
                    prospect.outcomes.is_discrete() || prospect.is_linear() && !tree.curious;
                if is_exact { expected[at] } else { earned }
            });

            let mut next = so_far.to_vec();
            next[TOTAL] = so_far[WEIGHT].mul_add(value, so_far[TOTAL]);
            next[FIRST_UTILITY] = opens.select(utility, so_far[FIRST_UTILITY]);
            next[FIRST_GAIN] = opens.select(gain, so_far[FIRST_GAIN]);
            next[WEIGHT] = so_far[WEIGHT] * wants.discount;
            next[IS_FIRST] = 0.0.into();
            let mut emitted = Vec::new();
            if record {
                emitted.extend([of_chosen(&|at| (at as f64).into()), utility, gain]);
                for node in self.network.inputs() {
                    let width = self.network.kind(node).support().len();
                    let values = outcome(node).unwrap_or_else(|| vec![f64::NAN.into(); width]);
                    let shown = observed(node).is_set();
                    emitted.extend(values.iter().map(|&value| shown.select(value, f64::NAN)));
                }
            }
            Stepped { state: [state, next].concat(), emitted }
        };
        Ok(Scan::record(
            self.precision,
            self.numbers() + 1,
            2 + self.network.uniforms_to_draw(&seen)?,
            |numbers| {
                [self.state_of(numbers), [0.0, 0.0, 0.0, 1.0, 1.0].map(Sym::from).into()].concat()
            },
            step,
            |_, state| state[size..][..=FIRST_GAIN].to_vec(),
        ))
    }

    fn is_seen(&self, node: usize) -> bool {
        self.prospects.iter().any(|prospect| prospect.action.observes.contains(&node))
    }
}
