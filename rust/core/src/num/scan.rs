//! A recurrence over rows of data, as three programs. It is all that a backend needs to run.

use rustc_hash::FxHashMap;

use super::derivative::unit;
use super::op::{Id, Op, Precision};
use super::program::Program;
use super::sym::Sym;
use crate::{Result, ensure};

/// What one step gives: the next state, and the values to record for this row.
pub struct Stepped {
    pub state: Vec<Sym>,
    pub emitted: Vec<Sym>,
}

/// ```text
/// state = start(parameters)
/// for row in data:  state, emitted = step(parameters, state, row)
/// results = finish(parameters, state)
/// ```
/// The state holds only what some emitted value or result depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scan {
    start: Program,
    step: Program,
    finish: Program,
}

impl Scan {
    pub fn record(
        precision: Precision,
        parameters: usize,
        columns: usize,
        start: impl FnOnce(&[Sym]) -> Vec<Sym>,
        step: impl FnOnce(&[Sym], &[Sym], &[Sym]) -> Stepped,
        finish: impl FnOnce(&[Sym], &[Sym]) -> Vec<Sym>,
    ) -> Self {
        let start = Program::record(precision, parameters, start);
        let row = parameters + start.outputs().len();
        let step = Program::record(precision, row + columns, |inputs| {
            let next = step(&inputs[..parameters], &inputs[parameters..row], &inputs[row..]);
            assert_eq!(next.state.len(), row - parameters, "a step keeps the size of the state");
            [next.state, next.emitted].concat()
        });
        let finish = Program::record(precision, row, |inputs| {
            finish(&inputs[..parameters], &inputs[parameters..])
        });
        Self { start, step, finish }.pruned()
    }

    /// Checks and joins programs that come from elsewhere.
    pub fn new(start: &Program, step: &Program, finish: &Program) -> Result<Self> {
        let size = start.outputs().len();
        ensure!(
            finish.inputs() == start.inputs() + size
                && step.inputs() >= finish.inputs()
                && step.outputs().len() >= size
                && [start, finish].iter().all(|part| part.precision() == step.precision()),
            "the programs of a scan must agree on the parameters, the state and the precision"
        );
        Ok(Self { start: start.clone(), step: step.clone(), finish: finish.clone() }.pruned())
    }

    pub fn start(&self) -> &Program {
        &self.start
    }

    pub fn step(&self) -> &Program {
        &self.step
    }

    pub fn finish(&self) -> &Program {
        &self.finish
    }

    pub fn precision(&self) -> Precision {
        self.step.precision()
    }

    pub fn parameters(&self) -> usize {
        self.start.inputs()
    }

    pub fn state_size(&self) -> usize {
        self.start.outputs().len()
    }

    pub fn columns(&self) -> usize {
        self.step.inputs() - self.finish.inputs()
    }

    pub fn emitted(&self) -> usize {
        self.step.outputs().len() - self.state_size()
    }

    pub fn results(&self) -> usize {
        self.finish.outputs().len()
    }

    /// The same scan, with its parameters computed by `map` from new ones.
    pub fn reparametrised(&self, map: &Program) -> Self {
        Self::record(
            self.precision(),
            map.inputs(),
            self.columns(),
            |parameters| self.start.eval(&map.eval(parameters)),
            |parameters, state, row| {
                let mut state = self.step.eval(&[&map.eval(parameters), state, row].concat());
                let emitted = state.split_off(self.state_size());
                Stepped { state, emitted }
            },
            |parameters, state| self.finish.eval(&[&map.eval(parameters), state].concat()),
        )
    }

    /// The scan that emits each distinct value once, and where it emits each of this one's.
    pub fn without_repeats(&self) -> (Self, Vec<usize>) {
        let (state, emitted) = self.step.outputs().split_at(self.state_size());
        let (mut outputs, mut column_of) = (state.to_vec(), FxHashMap::default());
        let mut place = |&id: &Id| {
            *column_of.entry(id).or_insert_with(|| {
                outputs.push(id);
                outputs.len() - 1 - state.len()
            })
        };
        let columns = emitted.iter().map(&mut place).collect();
        let step = self.step.rewired(self.step.inputs(), &outputs, |input| input);
        (Self { start: self.start.clone(), step, finish: self.finish.clone() }, columns)
    }

    /// A scan that emits nothing. Its results are this one's, then for each of the given
    /// parameters their derivatives in it.
    pub fn differentiated(&self, moving: &[usize]) -> Self {
        self.with_derivatives(moving, false)
    }

    /// As [`Self::differentiated`]. If `emitting`, it emits values and derivatives in the same way.
    pub fn with_derivatives(&self, moving: &[usize], emitting: bool) -> Self {
        let size = self.state_size();
        let reached: Vec<_> =
            moving.iter().map(|&parameter| self.state_reached_by(parameter)).collect();
        // The new state is the old one, then the tangents that are not always zero.
        let pack = |(values, tangents): (Vec<Sym>, Vec<Vec<Sym>>)| {
            let carried = reached
                .iter()
                .zip(&tangents)
                .flat_map(|(reached, tangents)| reached.iter().map(|&at| tangents[at]));
            values[..size].iter().copied().chain(carried).collect::<Vec<_>>()
        };
        let run = |program: &Program, parameters: &[Sym], state: &[Sym], row: &[Sym]| {
            let (values, carried) = state.split_at(size.min(state.len()));
            let mut carried = carried.iter();
            let directions: Vec<_> = (moving.iter().zip(&reached))
                .map(|(&parameter, reached)| {
                    let mut direction = unit(program.inputs(), parameter);
                    for (at, &tangent) in reached.iter().zip(&mut carried) {
                        direction[parameters.len() + at] = tangent;
                    }
                    direction
                })
                .collect();
            program.eval_with_tangents(&[parameters, values, row].concat(), &directions)
        };
        Self::record(
            self.precision(),
            self.parameters(),
            self.columns(),
            |parameters| pack(run(&self.start, parameters, &[], &[])),
            |parameters, state, row| {
                let next = run(&self.step, parameters, state, row);
                let parts = std::iter::once(&next.0).chain(&next.1).filter(|_| emitting);
                let emitted = parts.flat_map(|part| &part[size..]).copied().collect();
                Stepped { state: pack(next), emitted }
            },
            |parameters, state| {
                let (values, tangents) = run(&self.finish, parameters, state, &[]);
                [values, tangents.concat()].concat()
            },
        )
    }

    /// The entries of the state that ever depend on a parameter.
    fn state_reached_by(&self, parameter: usize) -> Vec<usize> {
        let mut marked = vec![false; self.step.inputs()];
        marked[parameter] = true;
        let mut spread = |program: &Program| {
            let depends = program.pick_outputs(&program.dependence(|input| marked[input]));
            let state = marked[self.parameters()..self.finish.inputs()].iter_mut();
            state
                .zip(depends)
                .filter(|(marked, depends)| *depends && !**marked)
                .map(|(marked, _)| *marked = true)
                .count()
        };
        spread(&self.start);
        while spread(&self.step) > 0 {}
        (0..self.state_size()).filter(|at| marked[self.parameters() + at]).collect()
    }

    /// The entries of the state that an emitted value or a result depends on.
    fn live_state(&self) -> Vec<usize> {
        let (next, emitted) = self.step.outputs().split_at(self.state_size());
        let entry = |op: &Op| match *op {
            Op::Input(index) => {
                (index as usize).checked_sub(self.parameters()).filter(|&at| at < next.len())
            }
            _ => None,
        };
        let (mut live, mut seen) = (vec![false; next.len()], vec![false; self.step.ops().len()]);
        let mut pending = emitted.to_vec();
        let mut keep = |op: &Op, pending: &mut Vec<Id>| {
            if let Some(at) = entry(op) {
                live[at] = true;
                pending.push(next[at]);
            }
        };
        self.finish.ops().iter().for_each(|op| keep(op, &mut pending));
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut seen[id as usize], true) {
                let op = &self.step.ops()[id as usize];
                keep(op, &mut pending);
                pending.extend(op.arguments());
            }
        }
        (0..next.len()).filter(|&at| live[at]).collect()
    }

    fn pruned(self) -> Self {
        let (parameters, size, live) = (self.parameters(), self.state_size(), self.live_state());
        let position = |input: usize| match input.checked_sub(parameters) {
            None => input,
            Some(at) if at < size => parameters + live.partition_point(|&kept| kept < at),
            Some(_) => input - (size - live.len()),
        };
        let kept = |program: &Program| -> Vec<Id> {
            let (state, rest) = program.outputs().split_at(size);
            live.iter().map(|&at| state[at]).chain(rest.iter().copied()).collect()
        };
        let row = parameters + live.len();
        Self {
            start: self.start.rewired(parameters, &kept(&self.start), position),
            step: self.step.rewired(row + self.columns(), &kept(&self.step), position),
            finish: self.finish.rewired(row, self.finish.outputs(), position),
        }
    }
}
