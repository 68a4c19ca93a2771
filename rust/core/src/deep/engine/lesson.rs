//! What each layer's weights learn from, and the patches in which their gradient is formed.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::OnceLock;

use super::Engine;
use super::product::{Number, Panels, Product, Strided};
use super::rows::squared_norm;
use super::sweep::Frame;
use crate::Result;
use crate::deep::architecture::{Architecture, padded};
use crate::deep::plan::{Plan, Sink};
use crate::exec::{LINE, Operand};

const PATCH_LINES: usize = 96;
const THIN_PATCH_LINES: usize = 18;
const FEW_PATCHES: usize = 6;
const PATCH_PANELS: usize = 4;
/// The last patch of a panel has the bias as well.
const PATCH_VALUES: usize = (PATCH_LINES + 1) * PATCH_PANELS * LINE;
/// A patch of a batch with more rows than this takes long enough to look for an interruption.
const LONG_BATCH: usize = 1000;

/// Room for the gradient of one patch.
#[repr(align(64))]
pub(super) struct Room<F>(MaybeUninit<[F; PATCH_VALUES]>);

impl<F> Room<F> {
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    pub fn first(&mut self) -> *mut F {
        self.0.as_mut_ptr().cast()
    }
}

/// The slots from which a layer's weights learn: each pair is the child's, then the layer's own.
pub(super) struct Lesson {
    pub layer: usize,
    pub gradient: [usize; 2],
    pub importance: Option<[usize; 2]>,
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
    pub lesson: usize,
    pub lines: Range<usize>,
    pub panels: Range<usize>,
    pub lines_in_panel: usize,
    /// Where it starts among the weights.
    pub start: usize,
}

impl Patch {
    /// Where its part of each panel starts among the weights.
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        (self.start..).step_by(self.lines_in_panel * LINE).take(self.panels.len())
    }

    /// A small network may have a long batch, which threads can share only in thin patches.
    pub fn all(architecture: &Architecture, lessons: &[Lesson], batched: bool) -> Vec<Self> {
        match Self::of_height(architecture, lessons, PATCH_LINES) {
            few if batched && few.len() < FEW_PATCHES => {
                Self::of_height(architecture, lessons, THIN_PATCH_LINES)
            }
            patches => patches,
        }
    }

    fn of_height(architecture: &Architecture, lessons: &[Lesson], height: usize) -> Vec<Self> {
        let mut patches = Vec::new();
        for (lesson, &Lesson { layer, .. }) in lessons.iter().enumerate() {
            let link = architecture.link(layer);
            let lines_in_panel = if link.dense { architecture.lines(layer) } else { 1 };
            let units = lines_in_panel - usize::from(link.bias);
            let panels = architecture.layers[link.child].size.div_ceil(LINE);
            let together = PATCH_PANELS * (height / lines_in_panel).max(1);
            for line in (0..units).step_by(height) {
                let end = if line + height < units { line + height } else { lines_in_panel };
                patches.extend((0..panels).step_by(together).map(|panel| Self {
                    lesson,
                    lines: line..end,
                    panels: panel..panels.min(panel + together),
                    lines_in_panel,
                    start: architecture.weight_starts()[layer]
                        + (panel * lines_in_panel + line) * LINE,
                }));
            }
        }
        // Threads then step the very panels that they multiply by.
        patches.sort_by_key(|patch| {
            let child = architecture.link(lessons[patch.lesson].layer).child;
            (patch.panels.start << 16) / architecture.layers[child].size
        });
        patches
    }
}

impl<F: Number> Frame<'_, F> {
    pub fn is_long(&self) -> bool {
        self.rows.len() > LONG_BATCH
    }

    /// Of the gradient of all the weights, once the sweep is over. A batch's is formed for this, and
    /// again for its step: that costs less than storing it would.
    pub fn squared_gradient_norm(&self) -> Result<f64> {
        let Engine { architecture, lessons, patches, plan, .. } = self.engine;
        let factored = |lesson: &Lesson| !plan.batched && architecture.link(lesson.layer).dense;
        let of_factors = |lesson: &Lesson| {
            // SAFETY: a single row's slots hold a value for each unit.
            let [child, own] = lesson.gradient.map(|slot| unsafe {
                squared_norm(from_raw_parts(self.whole.slots[slot].first, self.engine.size(slot)))
            });
            child * (own + f64::from(architecture.link(lesson.layer).bias))
        };
        let formed: Vec<_> = patches
            .iter()
            .filter(|patch| !factored(&lessons[patch.lesson]))
            .map(|patch| (patch, OnceLock::new()))
            .collect();
        self.crew.share(formed.len(), |at| {
            let ((patch, part), mut room) = (&formed[at], Room::new());
            let factors = lessons[patch.lesson].gradient.map(|slot| self.whole.slots[slot]);
            // SAFETY: the room holds a patch, and `outer` fills that much of it.
            part.get_or_init(|| unsafe {
                self.outer(patch, factors, self.rows.len(), room.first());
                squared_norm(from_raw_parts(
                    room.first(),
                    patch.panels.len() * patch.lines.len() * LINE,
                ))
            });
            if self.is_long() { self.crew.watch().advance(0) } else { Ok(()) }
        })?;
        let parts = formed.into_iter().filter_map(|(_, part)| part.into_inner());
        Ok(lessons.iter().filter(|lesson| factored(lesson)).map(of_factors).chain(parts).sum())
    }

    /// Writes a patch of the sum, over `rows` rows, of the outer product of the child's and the
    /// layer's own values, panel after panel. Columns past the child's units are zero.
    ///
    /// # Safety
    /// The operands hold these rows of the two layers, and `out` has room for the patch.
    pub unsafe fn outer(
        &self,
        patch: &Patch,
        [child, own]: [Operand<F>; 2],
        rows: usize,
        out: *mut F,
    ) {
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
                for line in from_raw_parts_mut(last, patch.lines.len()) {
                    *line = std::array::from_fn(|lane| if kept[lane] { line[lane] } else { zero });
                }
            }
        }
    }
}
