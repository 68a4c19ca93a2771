//! Forms the gradient a patch at a time, and steps each patch while it is in the nearest cache.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::buffer::{Base, Buffer};
use super::product::{Number, Panels, Product, Strided};
use super::sweep::Frame;
use super::{all_finite, share};
use crate::Result;
use crate::deep::architecture::{Architecture, padded};
use crate::deep::optimiser::Optimiser;
use crate::deep::plan::{Plan, Sink};
use crate::exec::{Along, Grid, LINE, Operand, WIDEST};
use crate::num::{Program, Real};

const PATCH_LINES: usize = 96;
const PATCH_PANELS: usize = 4;
/// The last patch of a panel has the bias as well.
const PATCH_VALUES: usize = (PATCH_LINES + 1) * PATCH_PANELS * LINE;
/// How many multiplications of a matrix product cost as much as one weight's step.
const STEP_COST: usize = 16;
/// New values are scaled by this and summed. The sum is finite exactly if they all are.
const CHECK_SCALE: f64 = 1e-12;

/// A compiled optimiser.
pub struct Learner<F> {
    settings: usize,
    moments: usize,
    /// What depends on the count and the settings alone, computed once a step.
    prelude: Grid<F>,
    hoisted: usize,
    /// The first step of a call reads the caller's state and writes the call's own; the others
    /// change that in place.
    first: Grid<F>,
    later: Grid<F>,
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
        (self.settings.len(), self.moments.len()) == (self.learner.settings, self.learner.moments)
            && self.moments.iter().all(|moment| moment.len() == weights.len())
    }
}

impl<F: Number> Learner<F> {
    pub fn new(optimiser: &Optimiser) -> Self {
        let (settings, moments) = (optimiser.settings(), optimiser.moments());
        let (prelude, body) = optimiser.program().hoist(1 + settings);
        let hoisted = prelude.outputs().len();
        let checked = Program::record(body.precision(), body.inputs() + 1, |inputs| {
            let mut outputs = body.eval(&inputs[..body.inputs()]);
            let scaled = outputs.iter().fold(0.0.into(), |sum, new| new.mul_add(CHECK_SCALE, sum));
            outputs.push(inputs[body.inputs()] + scaled);
            outputs
        });
        let operands = |shared: usize, columns: usize| {
            [vec![Along::Nothing; shared], vec![Along::Columns; columns]].concat()
        };
        let check = body.inputs();
        let read = [operands(hoisted, 3 + moments), vec![Along::Groups]].concat();
        let written = |first: usize| (first..=first + moments).chain([check]).collect::<Vec<_>>();
        let hoisted_to: Vec<_> = (1 + settings..1 + settings + hoisted).collect();
        Self {
            settings,
            moments,
            prelude: Grid::new(&prelude, &operands(1 + settings, hoisted), &hoisted_to),
            hoisted,
            first: Grid::new(
                &checked,
                &[read.clone(), operands(0, 1 + moments)].concat(),
                &written(check + 1),
            ),
            later: Grid::new(&checked, &read, &written(hoisted + 2)),
        }
    }
}

/// The slots from which a layer's weights learn: each pair is the child's, then the layer's own.
pub(super) struct Lesson {
    layer: usize,
    gradient: [usize; 2],
    importance: Option<[usize; 2]>,
}

impl Lesson {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let slots =
            |wanted| plan.sinks.iter().filter(move |(sink, _)| *sink == wanted).map(|sink| sink.1);
        let mut importances = slots(Sink::Evidence).zip(slots(Sink::Power)).map(<[_; 2]>::from);
        let lesson = |(error, activity)| Self {
            layer: plan.layer(activity),
            gradient: [error, activity],
            importance: importances.next(),
        };
        slots(Sink::Error).zip(slots(Sink::Activity)).map(lesson).collect()
    }
}

/// Some lines of some panels of a layer's weights. A diagonal is one line of many panels.
pub(super) struct Patch {
    lesson: usize,
    lines: Range<usize>,
    panels: Range<usize>,
    lines_in_panel: usize,
}

impl Patch {
    pub fn all(architecture: &Architecture, lessons: &[Lesson]) -> Vec<Self> {
        let mut patches = Vec::new();
        for (lesson, &Lesson { layer, .. }) in lessons.iter().enumerate() {
            let link = architecture.link(layer);
            let lines_in_panel = if link.dense { architecture.lines(layer) } else { 1 };
            let units = lines_in_panel - usize::from(link.bias);
            let panels = architecture.layers[link.child].size.div_ceil(LINE);
            let together = PATCH_PANELS * (PATCH_LINES / lines_in_panel).max(1);
            for line in (0..units).step_by(PATCH_LINES) {
                let end =
                    if line + PATCH_LINES < units { line + PATCH_LINES } else { lines_in_panel };
                patches.extend((0..panels).step_by(together).map(|panel| Self {
                    lesson,
                    lines: line..end,
                    panels: panel..panels.min(panel + together),
                    lines_in_panel,
                }));
            }
        }
        patches
    }
}

#[repr(align(64))]
struct Room<F, const N: usize>(MaybeUninit<[F; N]>);

impl<F: Number> Frame<'_, F> {
    /// Steps the weights and moments in `learnt`, which is filled on the first of the call's steps.
    /// Returns a layer whose weights failed.
    pub fn learn(
        &mut self,
        learning: &Learning<F>,
        earlier_steps: usize,
        learnt: &mut Vec<Buffer<F>>,
    ) -> Result<Option<usize>> {
        let (learner, values) = (learning.learner, self.call.weights.len());
        let count = learning.count + earlier_steps as u64;
        let mut scalars: Vec<_> =
            [count as f64].iter().chain(learning.settings).map(|&value| F::narrow(value)).collect();
        let given = scalars.len();
        scalars.resize(given + learner.hoisted * LINE, F::narrow(0.0));
        let scalars = Base::writing(&mut scalars);
        let hoisted = |at: usize| scalars.at(given + at * LINE);
        // SAFETY: the scalars are followed by a line for each hoisted value.
        unsafe {
            learner.prelude.run(1, LINE, |at| Operand {
                first: if at < given { scalars.at(at) } else { hoisted(at - given) },
                stride: 0,
            });
        }

        let (grid, mut states) =
            (if learnt.is_empty() { &learner.first } else { &learner.later }, Vec::new());
        if learnt.is_empty() {
            states.extend(
                [self.call.weights].iter().chain(learning.moments).map(|old| Base::reading(old)),
            );
            learnt.resize_with(states.len(), || Buffer::new(values));
        }
        states.extend(learnt.iter_mut().map(|new| Base::writing(new)));

        let (engine, failed) = (self.engine, AtomicUsize::new(usize::MAX));
        let cost = values * (STEP_COST + self.rows.len());
        share(engine.patches.len(), cost, self.watch, |index| {
            let patch = &engine.patches[index];
            // SAFETY: patches do not overlap, and each of `states` is as long as the weights.
            let step = || unsafe { self.step_patch(patch, learner, grid, hoisted, &states) };
            if !grid.without_subnormals(step) {
                failed.fetch_min(engine.lessons[patch.lesson].layer, Relaxed);
            }
            if self.rows.len() > PATCH_LINES { self.watch.advance(0) } else { Ok(()) }
        })?;
        self.weights = states[states.len() - learnt.len()];
        Ok(Some(failed.into_inner()).filter(|&layer| layer != usize::MAX))
    }

    /// Returns whether all new values are finite.
    ///
    /// # Safety
    /// `states` are the old weights and moments then the new ones, or one set that is both, and
    /// nothing else is using this patch of them.
    unsafe fn step_patch(
        &self,
        patch: &Patch,
        learner: &Learner<F>,
        grid: &Grid<F>,
        hoisted: impl Fn(usize) -> *mut F,
        states: &[Base<F>],
    ) -> bool {
        let lesson = &self.engine.lessons[patch.lesson];
        let mut rooms = [const { Room::<F, PATCH_VALUES>(MaybeUninit::uninit()) }; 2];
        let [gradient, importance] = rooms.each_mut().map(|room| room.0.as_mut_ptr().cast::<F>());
        let mut check = [F::narrow(0.0); WIDEST];
        let factors = lesson.gradient.map(|slot| self.operand(slot, &self.whole()));
        // SAFETY: each room holds a patch, and the factors are slots of the lesson's two layers.
        unsafe {
            self.outer(patch, factors, self.rows.len(), gradient);
            if let Some(slots) = lesson.importance {
                let means = slots.map(|slot| Operand { first: self.mean(slot), stride: 0 });
                self.outer(patch, means, 1, importance);
            }
        }

        let start = self.engine.architecture.weight_starts()[lesson.layer]
            + (patch.panels.start * patch.lines_in_panel + patch.lines.start) * LINE;
        let (rows, columns) = match patch.lines.len() == patch.lines_in_panel {
            true => (1, patch.panels.len() * patch.lines.len() * LINE),
            false => (patch.panels.len(), patch.lines.len() * LINE),
        };
        let (checked_at, checks) = (3 + learner.moments, check.as_mut_ptr());
        let operand = |at: usize| match at.checked_sub(learner.hoisted) {
            None => Operand { first: hoisted(at), stride: 0 },
            Some(1) if lesson.importance.is_some() => {
                Operand { first: importance, stride: columns }
            }
            Some(0 | 1) => Operand { first: gradient, stride: columns },
            Some(at) if at == checked_at => Operand { first: checks, stride: 0 },
            Some(at) => Operand {
                first: states[at - 2 - usize::from(at > checked_at)].at(start),
                stride: patch.lines_in_panel * LINE,
            },
        };
        // SAFETY: the operands follow the order that `Learner::new` gave them.
        unsafe { grid.run(rows, columns, operand) };
        all_finite(&check)
    }

    /// Writes a patch of the sum, over `rows` rows, of the outer product of the child's and the
    /// layer's own values, panel after panel. Columns past the child's units are zero.
    ///
    /// # Safety
    /// The operands hold these rows of the two layers, and `out` has room for the patch.
    unsafe fn outer(&self, patch: &Patch, [child, own]: [Operand<F>; 2], rows: usize, out: *mut F) {
        let architecture = &self.engine.architecture;
        let layer = self.engine.lessons[patch.lesson].layer;
        let (link, size) = (architecture.link(layer), architecture.layers[layer].size);
        let (first, panel) = (patch.panels.start * LINE, patch.lines.len() * LINE);
        let (columns, zero) = (patch.panels.len() * LINE, F::narrow(0.0));
        // SAFETY: the caller vouches for the operands and the room.
        unsafe {
            if link.dense {
                let units = patch.lines.end.min(size) - patch.lines.start;
                let product = Product {
                    left: Strided {
                        first: own.first.add(patch.lines.start),
                        row: 1,
                        column: own.stride,
                    },
                    right: Panels { first: child.first.add(first), row: child.stride, panel: LINE },
                    out: Panels { first: out, row: LINE, panel },
                    rows: units,
                    depth: rows,
                    columns,
                    bias: false,
                    squared: false,
                };
                product.run();
                if units < patch.lines.len() {
                    let left = Strided { first: &F::narrow(1.0), row: 0, column: 0 };
                    let out = Panels { first: out.add(units * LINE), ..product.out };
                    Product { left, out, rows: 1, ..product }.run();
                }
            } else {
                for column in 0..columns {
                    let at = |of: Operand<F>, row| *of.first.add(row * of.stride + first + column);
                    *out.add(column) =
                        (0..rows).fold(zero, |sum, row| sum + at(child, row) * at(own, row));
                }
            }
            let children = architecture.layers[link.child].size;
            if first + columns == padded(children) && children < padded(children) {
                let last = out.add((patch.panels.len() - 1) * panel).cast::<[F; LINE]>();
                let kept: [bool; LINE] = std::array::from_fn(|lane| lane < children % LINE);
                for line in std::slice::from_raw_parts_mut(last, patch.lines.len()) {
                    *line = std::array::from_fn(|lane| if kept[lane] { line[lane] } else { zero });
                }
            }
        }
    }
}
