//! Runs a plan on the CPU: lanes across units, and threads across rows and weights.
//!
//! A call reads a state and returns a new one, so a step that fails spoils nothing.

mod buffer;
mod layout;
mod learn;
mod lesson;
mod multiply;
pub mod product;
mod rows;
mod sweep;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::buffer::Base;
pub use self::buffer::Buffer;
use self::layout::Layout;
use self::learn::Student;
pub use self::learn::{Learner, Learning};
use self::lesson::{Lesson, Patch};
use self::product::Number;
use self::sweep::Frame;
use super::architecture::Architecture;
use super::plan::{Cross, Plan, Sink, Source, Step};
use crate::exec::{Along, Crew, Grid, Watch};
use crate::{Result, ensure};

/// A thread repays its waking if a step has this many multiplications for it.
const COST_PER_THREAD: usize = 1 << 20;
/// How many multiplications of a matrix product cost as much as one unit's equations; as fetching
/// a weight; and as stepping one.
const UNIT_COST: usize = 100;
const FETCH_COST: usize = 4;
const STEP_COST: usize = 16;

pub struct Call<'a, F> {
    pub weights: &'a [F],
    pub units: &'a [F],
    /// The arrays that the plan's [`Source::Given`] name, each row after row.
    pub inputs: &'a [&'a [F]],
    pub rows: usize,
    /// The rows in a step.
    pub batch: usize,
    /// One for each row, or none for equal weights.
    pub row_weights: &'a [f64],
    /// One for each step, or one for all.
    pub time_steps: &'a [f64],
    pub gain: f64,
    pub learning: Option<Learning<'a, F>>,
    /// The places in the units' table that are copied out after each step.
    pub recorded: &'a [usize],
}

/// The first step that met a value which is not finite.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Failure {
    pub step: usize,
    /// The layer whose weights or state it is; none if it is among the predictors.
    pub layer: Option<usize>,
}

/// After a failure, nothing else in it has a meaning.
pub struct Outcome<F> {
    pub failure: Option<Failure>,
    /// The weights, then each of the optimiser's moments; empty if no step learnt.
    pub learnt: Vec<Buffer<F>>,
    pub steps_learnt: usize,
    /// None if the plan stores nothing.
    pub units: Option<Buffer<F>>,
    /// Each with its width.
    pub outputs: Vec<(Buffer<F>, usize)>,
    pub recorded: Buffer<F>,
}

/// A compiled plan.
pub struct Engine<F> {
    architecture: Arc<Architecture>,
    plan: Arc<Plan>,
    layout: Layout,
    /// The values in a row of each slot.
    sizes: Vec<usize>,
    /// The kernel of each step that is a program.
    grids: Vec<Option<Arc<Grid<F>>>>,
    /// The steps that compute something: those that all rows share, and those of each row.
    shared_steps: Vec<usize>,
    row_steps: Vec<usize>,
    lessons: Vec<Lesson>,
    patches: Vec<Patch>,
}

impl<F: Number> Engine<F> {
    pub fn new(architecture: Arc<Architecture>, plan: Arc<Plan>) -> Self {
        let mut compiled = FxHashMap::default();
        let grids = plan.steps.iter().map(|step| {
            let Step::Map { program, inputs, outputs } = step else { return None };
            let along =
                |&slot: &usize| plan.slots[slot].layer.map_or(Along::Nothing, |_| Along::Columns);
            let operands: Vec<_> = inputs.iter().chain(outputs).map(along).collect();
            let written: Vec<_> = (inputs.len()..operands.len()).collect();
            let compile = || Arc::new(Grid::new(program, &operands, &written));
            Some(Arc::clone(compiled.entry((program, operands.clone())).or_insert_with(compile)))
        });
        let (grids, lessons) = (grids.collect(), Lesson::all(&plan));
        let computes = |&at: &usize| {
            !matches!(
                plan.steps[at],
                Step::Load { source: Source::Stored(_), .. }
                    | Step::Cross { cross: Cross::Pick(_), .. }
            )
        };
        let (row_steps, shared_steps) = (0..plan.steps.len())
            .filter(computes)
            .partition(|&at| plan.slots[plan.steps[at].target()].per_row);
        Self {
            layout: Layout::new(&architecture, &plan),
            sizes: plan
                .slots
                .iter()
                .map(|slot| slot.layer.map_or(1, |at| architecture.layers[at].size))
                .collect(),
            grids,
            shared_steps,
            row_steps,
            patches: Patch::all(&architecture, &lessons, plan.batched),
            lessons,
            architecture,
            plan,
        }
    }

    fn size(&self, slot: usize) -> usize {
        self.sizes[slot]
    }

    fn check(&self, call: &Call<F>) -> Result<()> {
        let fits = |step: &Step| match *step {
            Step::Load { source: Source::Given(at), to } => {
                call.inputs.get(at).map(|input| input.len()) == call.rows.checked_mul(self.size(to))
            }
            Step::Cross { cross: Cross::Couple(_), .. } => false,
            _ => true,
        };
        ensure!(
            call.weights.len() == self.architecture.weight_values()
                && call.units.len() == self.architecture.unit_values()
                && call.recorded.iter().all(|&at| at < call.units.len())
                && call.learning.as_ref().is_none_or(|learning| learning.fits(call.weights)),
            "the state does not belong to this network"
        );
        ensure!(
            (call.batch == 1 || self.plan.batched && call.batch > 0)
                && self.plan.steps.iter().all(fits)
                && [0, call.rows].contains(&call.row_weights.len())
                && [1, call.rows.div_ceil(call.batch)].contains(&call.time_steps.len()),
            "the inputs do not have the rows and widths that this network takes"
        );
        Ok(())
    }

    pub fn run(&self, call: &Call<F>, watch: &Watch) -> Result<Outcome<F>> {
        self.check(call)?;
        let (rows, weights) = (call.batch.min(call.rows), call.weights.len());
        let cost = rows * (weights + UNIT_COST * self.layout.means_width)
            + weights * call.learning.as_ref().map_or(FETCH_COST, |_| STEP_COST + 2 * rows);
        let crew = Crew::new(cost / COST_PER_THREAD, watch);
        // A weight that is not finite stays so. Only to find the step is every one checked.
        let teaching = call.row_weights.iter().rposition(|&weight| weight > 0.0);
        let last = teaching.unwrap_or(call.rows.saturating_sub(1)) / call.batch;
        let outcome = self.run_steps(call, &crew, last)?;
        if outcome.failure.is_some() && last > 0 {
            self.run_steps(call, &crew, 0)
        } else {
            Ok(outcome)
        }
    }

    fn run_steps(&self, call: &Call<F>, crew: &Crew, first_checked: usize) -> Result<Outcome<F>> {
        let steps = call.rows.div_ceil(call.batch);
        let stores = self.plan.sinks.iter().any(|(sink, _)| matches!(sink, Sink::Stored(_)));
        let widths = self.layout.outputs.iter().map(|&slot| self.size(slot));
        let mut outcome = Outcome {
            failure: None,
            learnt: Vec::new(),
            steps_learnt: 0,
            units: stores.then(|| Buffer::copy_of(call.units)),
            outputs: widths.map(|width| (Buffer::new(call.rows * width), width)).collect(),
            recorded: Buffer::new(steps * call.recorded.len()),
        };
        let mut memory = self.layout.memory(call.batch.min(call.rows));
        let outputs: Vec<_> =
            outcome.outputs.iter_mut().map(|(values, _)| Base::writing(values)).collect();
        let units = outcome.units.as_deref_mut().map_or(Base::reading(call.units), Base::writing);
        let mut frame = Frame::new(self, call, units, &mut memory, &outputs, crew);
        let mut student =
            call.learning.as_ref().map(|learning| Student::new(learning, call.weights));
        for step in 0..steps {
            frame.begin(step);
            if !frame.sweep()? {
                outcome.failure = Some(Failure { step, layer: None });
                break;
            }
            // A batch that weighs nothing changes nothing, but time passes for a single row.
            let (teaches, mut failed) = (frame.total_weight > 0.0, None);
            if let Some(student) = student.as_mut().filter(|_| teaches) {
                failed = student.learn(&mut frame, step >= first_checked)?;
            }
            if teaches || !self.plan.batched {
                failed = frame.store(step + 1 == steps || !call.recorded.is_empty()).or(failed);
            }
            if failed.is_some() {
                outcome.failure = Some(Failure { step, layer: failed });
                break;
            }
            let row = &mut outcome.recorded[step * call.recorded.len()..];
            for (value, &at) in row.iter_mut().zip(call.recorded) {
                // SAFETY: `check` found the place within the table.
                *value = unsafe { *units.at(at) };
            }
        }
        (outcome.learnt, outcome.steps_learnt) = student.map(Student::finish).unwrap_or_default();
        Ok(outcome)
    }
}
