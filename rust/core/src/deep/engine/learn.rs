//! Steps the weights a patch at a time. A batch's gradient is stepped while it is in the nearest
//! cache, and a single row's is never stored.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::buffer::{Base, Buffer};
use super::lesson::{Lesson, Patch, Room};
use super::product::Number;
use super::rows::all_finite;
use super::sweep::Frame;
use crate::Result;
use crate::deep::architecture::padded;
use crate::deep::optimiser::Optimiser;
use crate::exec::{Along, Bound, Grid, LINE, Operand};
use crate::num::Program;

/// A compiled optimiser.
pub struct Learner<F> {
    settings: usize,
    /// Whether its one setting is the gradient's squared norm, which no caller gives.
    takes_norm: bool,
    moments: usize,
    /// What depends on the count and the settings alone, computed for a line of steps at a time.
    prelude: Grid<F>,
    hoisted: usize,
    body: Program,
    /// See `grid`.
    grids: [[OnceLock<Grid<F>>; 2]; 2],
}

pub struct Learning<'a, F> {
    pub learner: &'a Learner<F>,
    pub settings: &'a [f64],
    pub moments: &'a [&'a [F]],
    /// The steps that the moments have seen.
    pub count: u64,
}

impl<F> Learning<'_, F> {
    pub(super) fn fits(&self, weights: &[F]) -> bool {
        self.settings.len() + usize::from(self.learner.takes_norm) == self.learner.settings
            && self.moments.len() == self.learner.moments
            && self.moments.iter().all(|moment| moment.len() == weights.len())
    }
}

impl<F: Number> Learner<F> {
    pub fn new(optimiser: &Optimiser) -> Self {
        let (settings, moments) = (optimiser.settings(), optimiser.moments());
        let (prelude, body) = optimiser.program().hoist(1 + settings);
        let (given, hoisted) = (1 + settings, prelude.outputs().len());
        let outputs: Vec<_> = (given..given + hoisted).collect();
        let prelude = Grid::new(&prelude, &vec![Along::Columns; given + hoisted], &outputs);
        let takes_norm = optimiser.takes_norm();
        Self { settings, takes_norm, moments, prelude, hoisted, body, grids: Default::default() }
    }

    /// The operands are the hoisted values; the gradient and importance, then if `factored` what
    /// they are still to be multiplied by; the weight and moments; and unless `in_place` their new
    /// places.
    fn grid(&self, factored: bool, in_place: bool) -> &Grid<F> {
        self.grids[usize::from(factored)][usize::from(in_place)].get_or_init(|| {
            let (hoisted, states) = (self.hoisted, 1 + self.moments);
            let factors = hoisted + 2..hoisted + if factored { 4 } else { 2 };
            let program = Program::record(self.body.precision(), factors.end + states, |inputs| {
                let mut given = [&inputs[..factors.start], &inputs[factors.end..]].concat();
                factors.clone().for_each(|at| given[at - 2] = given[at - 2] * inputs[at]);
                self.body.eval(&given)
            });
            let first_new = factors.end + if in_place { 0 } else { states };
            let along = |at: usize| match at {
                _ if at < hoisted => Along::NextLine,
                _ if factors.contains(&at) => Along::Nothing,
                _ => Along::Columns,
            };
            let operands: Vec<_> = (0..first_new + states).map(along).collect();
            Grid::new(&program, &operands, &Vec::from_iter(first_new..first_new + states))
        })
    }
}

/// The weights and moments through a call. Its first step reads the caller's and writes new ones,
/// which the other steps change in place.
pub(super) struct Student<'a, F> {
    learning: &'a Learning<'a, F>,
    steps: usize,
    /// A line for each input of the prelude, then for each output. The step's own lane of an
    /// output is moved to the front.
    scalars: Vec<F>,
    learnt: Vec<Buffer<F>>,
    /// The caller's weights and moments, then those in `learnt`.
    states: Vec<Base<F>>,
    /// The runs of each patch that steps from a single row's factors.
    bound: Vec<Option<Bound<'a, F>>>,
}

impl<'a, F: Number> Student<'a, F> {
    pub fn new(learning: &'a Learning<'a, F>, weights: &[F]) -> Self {
        let given = [0.0].iter().chain(learning.settings);
        let mut scalars: Vec<_> = given.flat_map(|&value| [F::narrow(value); LINE]).collect();
        let lines = 1 + learning.learner.settings + learning.learner.hoisted;
        scalars.resize(lines * LINE, F::narrow(0.0));
        let mut states: Vec<_> =
            [weights].iter().chain(learning.moments).map(|old| Base::reading(old)).collect();
        let mut learnt: Vec<_> = states.iter().map(|_| Buffer::new(weights.len())).collect();
        states.extend(learnt.iter_mut().map(|new| Base::writing(new)));
        Self { learning, steps: 0, scalars, learnt, states, bound: Vec::new() }
    }

    /// The weights and moments if any step was taken, and the number of steps.
    pub fn finish(self) -> (Vec<Buffer<F>>, usize) {
        (if self.steps > 0 { self.learnt } else { Vec::new() }, self.steps)
    }

    /// Takes a step. If it is `checked`, returns a layer whose weights or moments are not finite.
    pub fn learn(&mut self, frame: &mut Frame<F>, checked: bool) -> Result<Option<usize>> {
        let Frame { engine, crew, .. } = *frame;
        if self.steps < 2 {
            self.bound = engine.patches.iter().map(|patch| self.bind(frame, patch)).collect();
        }
        if !engine.plan.batched {
            engine.lessons.iter().for_each(|lesson| complete_factors(frame, lesson));
        }
        let takes_norm = self.learning.learner.takes_norm;
        self.hoist(takes_norm.then(|| frame.squared_gradient_norm()).transpose()?);
        let failed = AtomicUsize::new(usize::MAX);
        // SAFETY: patches do not overlap, and each is taken once.
        let step = |index: usize| unsafe {
            let patch = &engine.patches[index];
            match &self.bound[index] {
                Some(bound) => bound.run(),
                None => self.step_from_gradient(frame, patch),
            }
            if checked && !self.is_finite(patch) {
                failed.fetch_min(engine.lessons[patch.lesson].layer, Relaxed);
            }
        };
        // Kernels are compiled before subnormal numbers are given up.
        let grid = self.grid(!self.bound.iter().any(Option::is_none));
        let long = frame.is_long();
        if crew.is_alone() && !long {
            grid.without_subnormals(|| (0..engine.patches.len()).for_each(step));
        } else {
            crew.share(engine.patches.len(), |index| {
                grid.without_subnormals(|| step(index));
                if long { crew.watch().advance(0) } else { Ok(()) }
            })?;
        }
        (self.steps, frame.weights) = (self.steps + 1, self.states[self.learnt.len()]);
        Ok(Some(failed.into_inner()).filter(|&layer| layer != usize::MAX))
    }

    fn hoist(&mut self, squared_norm: Option<f64>) {
        let (learner, lane) = (self.learning.learner, self.steps % LINE);
        if lane == 0 {
            for (cell, count) in self.scalars[..LINE].iter_mut().zip(self.steps as u64..) {
                *cell = F::narrow((self.learning.count + count) as f64);
            }
        }
        if let Some(norm) = squared_norm {
            self.scalars[LINE..2 * LINE].fill(F::narrow(norm));
        }
        if lane == 0 || squared_norm.is_some() {
            let lines = Base::writing(&mut self.scalars);
            let line = |at| Operand { first: lines.at(at * LINE), stride: 0 };
            // SAFETY: `scalars` has a line for each operand.
            unsafe { learner.prelude.run(1, LINE, line) };
        }
        self.scalars
            .chunks_mut(LINE)
            .skip(1 + learner.settings)
            .for_each(|line| line[0] = line[lane]);
    }

    fn grid(&self, factored: bool) -> &'a Grid<F> {
        self.learning.learner.grid(factored, self.steps > 0)
    }

    /// The operands in the order of `Learner::grid`, for weights from `start` in rows of `stride`.
    fn operand(&self, at: usize, given: &[Operand<F>], start: usize, stride: usize) -> Operand<F> {
        let Some(at) = at.checked_sub(self.learning.learner.hoisted) else {
            let hoisted = (1 + self.learning.learner.settings) * LINE;
            return Operand { first: Base::reading(&self.scalars).at(hoisted), stride: 0 };
        };
        let states = &self.states[if self.steps > 0 { self.learnt.len() } else { 0 }..];
        let state = || Operand { first: states[at - given.len()].at(start), stride };
        given.get(at).copied().unwrap_or_else(state)
    }

    /// A row of a run is a line of a panel, with one of the layer's own values.
    fn bind(&self, frame: &Frame<F>, patch: &Patch) -> Option<Bound<'a, F>> {
        let lesson = &frame.engine.lessons[patch.lesson];
        if frame.engine.plan.batched || !frame.engine.architecture.link(lesson.layer).dense {
            return None;
        }
        let pairs = [lesson.gradient, lesson.importance.unwrap_or(lesson.gradient)];
        let shifted = |slot: usize, by: usize, stride| Operand {
            first: frame.whole.slots[slot].first.wrapping_add(by),
            stride,
        };
        let (own, mut bound) =
            (pairs.map(|[_, own]| shifted(own, patch.lines.start, 1)), Bound::default());
        for (panel, start) in patch.panels.clone().zip(patch.starts()) {
            let child = pairs.map(|[child, _]| shifted(child, panel * LINE, 0));
            let operand = |at| self.operand(at, [child, own].as_flattened(), start, LINE);
            self.grid(true).bind(&mut bound, patch.lines.len(), LINE, operand);
        }
        Some(bound)
    }

    /// # Safety
    /// Nothing else is using this patch of the states.
    #[inline(never)]
    unsafe fn step_from_gradient(&self, frame: &Frame<F>, patch: &Patch) {
        let lesson = &frame.engine.lessons[patch.lesson];
        let (rows, columns) = match patch.lines.len() == patch.lines_in_panel {
            true => (1, patch.panels.len() * patch.lines.len() * LINE),
            false => (patch.panels.len(), patch.lines.len() * LINE),
        };
        let mut rooms = [Room::new(), Room::new()];
        let given = rooms.each_mut().map(|room| Operand { first: room.first(), stride: columns });
        let given = [given[0], given[usize::from(lesson.importance.is_some())]];
        // SAFETY: each room holds a patch, and is filled before the grid reads it.
        unsafe {
            let factors = lesson.gradient.map(|slot| frame.whole.slots[slot]);
            frame.outer(patch, factors, frame.rows.len(), given[0].first);
            if let Some(slots) = lesson.importance {
                let means = slots.map(|slot| Operand { first: frame.mean(slot), stride: 0 });
                frame.outer(patch, means, 1, given[1].first);
            }
            let operand = |at| self.operand(at, &given, patch.start, patch.lines_in_panel * LINE);
            self.grid(false).run(rows, columns, operand);
        }
    }

    /// # Safety
    /// Nothing is writing this patch of the new states.
    unsafe fn is_finite(&self, patch: &Patch) -> bool {
        self.states[self.learnt.len()..].iter().all(|state| {
            // SAFETY: a patch lies within the weights.
            let panel =
                |start| unsafe { from_raw_parts(state.at(start), patch.lines.len() * LINE) };
            patch.starts().map(panel).all(all_finite)
        })
    }
}

/// Pads a single row's factors: the child's with zeros, and the layer's own with the bias's 1.
fn complete_factors<F: Number>(frame: &Frame<F>, lesson: &Lesson) {
    for [child, own] in [lesson.gradient].into_iter().chain(lesson.importance) {
        let (children, size) = (frame.engine.size(child), frame.engine.size(own));
        // SAFETY: the layout leaves this room in the slots of a lesson, and the sweep is over.
        unsafe {
            let padding = frame.whole.slots[child].first.add(children);
            from_raw_parts_mut(padding, padded(children) - children).fill(F::narrow(0.0));
            *frame.whole.slots[own].first.add(size) = F::narrow(1.0);
        }
    }
}
