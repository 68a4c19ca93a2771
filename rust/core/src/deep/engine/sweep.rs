//! Runs the steps of a plan on the rows of one batch.
//!
//! Every pointer here leads to a place that the layout reserved, or into an array whose length
//! `Engine::check` verified. Threads write to different rows, or to different columns of one row.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::buffer::{Base, Buffer};
use super::layout::{Layout, Memory, Place, Region};
use super::product::{Number, Panels, Product, Strided};
use super::rows::{all_finite, copy_lines, fold, pad_rows};
use super::{Call, Engine};
use crate::Result;
use crate::deep::architecture::padded;
use crate::deep::plan::{Cross, Scalar, Source, Step};
use crate::exec::{Bound, Crew, Grid, LINE, Operand};

/// A call, at one of its steps.
pub(super) struct Frame<'a, F> {
    pub engine: &'a Engine<F>,
    pub call: &'a Call<'a, F>,
    pub crew: &'a Crew<'a>,
    pub weights: Base<F>,
    units: Base<F>,
    pub shared: Base<F>,
    /// The block in which what rows share is computed, and through which a whole batch is read.
    pub whole: Block<F>,
    /// For each step that all rows share, its runs if it is a program.
    bound: Vec<Bound<'a, F>>,
    means: Base<F>,
    outputs: &'a [Base<F>],
    block_rows: usize,
    pub rows: Range<usize>,
    /// Whether the scalars of the step before still hold.
    keeps_scalars: bool,
    time_step: f64,
    log_time_step: f64,
    pub total_weight: f64,
}

/// Some rows of a call, with room for what they alone need.
pub(super) struct Block<F> {
    rows: Range<usize>,
    /// Where each slot is for these rows.
    pub slots: Vec<Operand<F>>,
}

impl<F: Copy> Block<F> {
    /// The operands of a program: its inputs, then its outputs.
    fn operands(&self, step: &Step) -> impl Fn(usize) -> Operand<F> {
        let Step::Map { inputs, outputs, .. } = step else { unreachable!("it is a program") };
        |at| self.slots[*inputs.get(at).unwrap_or_else(|| &outputs[at - inputs.len()])]
    }
}

impl<'a, F: Number> Frame<'a, F> {
    pub fn new(
        engine: &'a Engine<F>,
        call: &'a Call<'a, F>,
        units: Base<F>,
        memory: &'a mut Memory<F>,
        outputs: &'a [Base<F>],
        crew: &'a Crew<'a>,
    ) -> Self {
        let (shared, batch) = (Base::writing(&mut memory.shared), Base::writing(&mut memory.batch));
        let operand = |place: &Place| Operand {
            first: match place.region {
                Region::Units => units.at(place.start),
                Region::Shared => shared.at(place.start),
                Region::Batch => batch.at(place.start * memory.batch_rows),
                Region::Block | Region::Input(_) | Region::Output(_) => std::ptr::null_mut(),
            },
            stride: place.stride,
        };
        let whole = Block { rows: 0..1, slots: engine.layout.places.iter().map(operand).collect() };
        let bind = |(step, grid): (&Step, &'a Option<Arc<Grid<F>>>)| {
            let mut bound = Bound::default();
            if let Some(grid) = grid {
                grid.bind(&mut bound, 1, padded(engine.size(step.target())), whole.operands(step));
            }
            bound
        };
        let shared_steps =
            engine.plan.steps.iter().take_while(|step| !engine.plan.slots[step.target()].per_row);
        Self {
            bound: shared_steps.zip(&engine.grids).map(bind).collect(),
            engine,
            call,
            crew,
            weights: Base::reading(call.weights),
            units,
            shared,
            whole,
            means: Base::writing(&mut memory.means),
            outputs,
            block_rows: memory.block_rows,
            rows: 0..0,
            keeps_scalars: false,
            time_step: 1.0,
            log_time_step: 0.0,
            total_weight: 0.0,
        }
    }

    pub fn begin(&mut self, step: usize) {
        let call = self.call;
        self.rows = step * call.batch..call.rows.min((step + 1) * call.batch);
        self.whole.rows = self.rows.start..self.rows.start + 1;
        let steady = call.time_steps.len() == 1 && call.row_weights.is_empty();
        self.keeps_scalars = step > 0 && steady && !self.engine.plan.batched;
        if let Some(&time_step) = call.time_steps.get(step) {
            (self.time_step, self.log_time_step) = (time_step, time_step.ln());
        }
        if self.engine.plan.batched {
            for (place, slot) in self.engine.layout.places.iter().zip(&mut self.whole.slots) {
                let array = match place.region {
                    Region::Input(position) => Base::reading(call.inputs[position]),
                    Region::Output(position) => self.outputs[position],
                    _ => continue,
                };
                slot.first = array.at(self.rows.start * place.stride);
            }
        }
        let weights = call.row_weights.get(self.rows.clone());
        self.total_weight = weights.map_or(self.rows.len() as f64, |weights| weights.iter().sum());
    }

    fn block(&self, rows: Range<usize>, room: Base<F>) -> Block<F> {
        let operand = |(place, whole): (&Place, &Operand<F>)| Operand {
            first: match place.region {
                Region::Block => room.at(place.start * self.block_rows),
                _ => whole.first.wrapping_add((rows.start - self.rows.start) * place.stride),
            },
            stride: place.stride,
        };
        let slots = self.engine.layout.places.iter().zip(&self.whole.slots).map(operand).collect();
        Block { rows, slots }
    }

    /// The weighted mean of a slot over the batch.
    pub fn mean(&self, slot: usize) -> *mut F {
        match self.engine.layout.means[slot] {
            Some(start) => self.means.at(start),
            None => self.whole.slots[slot].first,
        }
    }

    /// Returns whether the predictors were finite.
    pub fn sweep(&self) -> Result<bool> {
        let Engine { plan, layout, shared_steps, row_steps, .. } = self.engine;
        let finite = self.run_steps(shared_steps, &self.whole)?;
        if !plan.batched {
            self.export(&self.whole);
            return Ok(finite);
        }
        self.transpose_weights()?;
        let (blocks, finite) = (self.rows.len().div_ceil(self.block_rows), AtomicBool::new(true));
        self.crew.share(blocks, |index| {
            let first = self.rows.start + index * self.block_rows;
            let mut room = Buffer::new(layout.block_width * self.block_rows);
            let rows = first..self.rows.end.min(first + self.block_rows);
            let block = self.block(rows, Base::writing(&mut room));
            finite.fetch_and(self.run_steps(row_steps, &block)?, Relaxed);
            self.export(&block);
            self.average(index, &block);
            self.crew.watch().advance(block.rows.len() as u64)
        })?;
        // SAFETY: there is a row of means for each block, and the blocks are done.
        let means = unsafe { from_raw_parts_mut(self.means.at(0), blocks * layout.means_width) };
        let (total, parts) = means.split_at_mut(layout.means_width);
        for part in parts.chunks(layout.means_width.max(1)) {
            total.iter_mut().zip(part).for_each(|(total, &part)| *total += part);
        }
        Ok(finite.into_inner())
    }

    /// Whether the batch is one block, whose thread may share out its products.
    pub fn is_one_block(&self) -> bool {
        self.rows.len() <= self.block_rows
    }

    fn row_weight(&self, row: usize) -> f64 {
        let weight = self.call.row_weights.get(row).copied().unwrap_or(1.0);
        if weight > 0.0 { weight / self.total_weight } else { 0.0 }
    }

    /// The units of a slot in each row of a block.
    ///
    /// # Safety
    /// The rows are dropped before the slot is used in any other way.
    unsafe fn rows_of(
        &self,
        slot: usize,
        block: &Block<F>,
        columns: Range<usize>,
    ) -> impl Iterator<Item = &'a mut [F]> {
        let Operand { first, stride } = block.slots[slot];
        // SAFETY: see the top of the file.
        (0..block.rows.len()).map(move |row| unsafe {
            from_raw_parts_mut(first.add(row * stride + columns.start), columns.len())
        })
    }

    /// As `rows_of`, for reading: a slot may be the caller's memory.
    ///
    /// # Safety
    /// The rows are dropped before the slot is written.
    unsafe fn read_rows(&self, slot: usize, block: &Block<F>) -> impl Iterator<Item = &'a [F]> {
        let (Operand { first, stride }, size) = (block.slots[slot], self.engine.size(slot));
        // SAFETY: see the top of the file.
        (0..block.rows.len())
            .map(move |row| unsafe { from_raw_parts(first.add(row * stride), size) })
    }

    fn run_steps(&self, steps: &[usize], block: &Block<F>) -> Result<bool> {
        let (engine, mut finite) = (self.engine, true);
        for &at in steps {
            match (&engine.plan.steps[at], &engine.grids[at]) {
                (&Step::Load { source, to }, _) => finite &= self.load(source, to, block),
                (&Step::Cross { cross, from, to }, _) => self.cross(cross, from, to, block)?,
                // SAFETY: the slots of a step are distinct, and as wide as its outputs or scalar.
                (step, Some(grid)) => unsafe {
                    match self.bound.get(at) {
                        Some(bound) => bound.run(),
                        None => grid.run(
                            block.rows.len(),
                            padded(engine.size(step.target())),
                            block.operands(step),
                        ),
                    }
                },
                (Step::Map { .. }, None) => unreachable!("every program is compiled"),
            }
        }
        Ok(finite)
    }

    /// Returns false for predictors that are not finite.
    fn load(&self, source: Source, to: usize, block: &Block<F>) -> bool {
        let mut finite = true;
        match source {
            Source::Stored(_) => {}
            Source::Scalar(_) if self.keeps_scalars => {}
            Source::Scalar(scalar) => {
                // SAFETY: only this loop holds the rows.
                for (cell, row) in unsafe { self.rows_of(to, block, 0..1) }.zip(block.rows.clone())
                {
                    cell[0] = F::narrow(match scalar {
                        Scalar::TimeStep => self.time_step,
                        Scalar::LogTimeStep => self.log_time_step,
                        Scalar::Gain => self.call.gain,
                        Scalar::RowWeight => self.row_weight(row),
                    });
                }
            }
            Source::Given(position) => {
                let size = self.engine.size(to);
                let given =
                    &self.call.inputs[position][block.rows.start * size..block.rows.end * size];
                if self.engine.layout.places[to].region != Region::Input(position) {
                    // SAFETY: only this call holds the rows.
                    pad_rows(given, size, unsafe { self.rows_of(to, block, 0..padded(size)) });
                }
                finite = position > 0 || all_finite(given);
            }
        }
        finite
    }

    fn cross(&self, cross: Cross, from: usize, to: usize, block: &Block<F>) -> Result<()> {
        let engine = self.engine;
        let (layer, squared) = match cross {
            Cross::Down { squared } => (engine.plan.layer(from), squared),
            Cross::Up { parent, squared } => (parent, squared),
            _ => (0, false),
        };
        let pair = [block.slots[from], block.slots[to]];
        match cross {
            Cross::Down { .. } | Cross::Up { .. } if !engine.architecture.link(layer).dense => {}
            Cross::Down { .. } => return self.down(layer, squared, pair, block.rows.len()),
            Cross::Up { .. } => return self.up(layer, squared, pair, block.rows.len()),
            _ => {}
        }
        let columns = 0..engine.size(to);
        // SAFETY: the two slots differ, and only this loop holds their rows.
        let rows = unsafe { self.read_rows(from, block).zip(self.rows_of(to, block, columns)) };
        for (from, to) in rows {
            match cross {
                Cross::Max => to[0] = fold(from, |a, b| if b > a { b } else { a }),
                Cross::Sum => to[0] = fold(from, |a, b| a + b),
                Cross::Couple(_) => unreachable!("`Engine::check` refuses such a plan"),
                Cross::Pick(_) => unreachable!("the layout has the unit in place"),
                Cross::Move { .. } => to.copy_from_slice(from),
                Cross::Down { .. } | Cross::Up { .. } => {
                    // SAFETY: a one-to-one link has a weight for each unit.
                    let diagonal = unsafe { from_raw_parts(self.matrix(layer).first, from.len()) };
                    for ((to, &from), &weight) in to.iter_mut().zip(from).zip(diagonal) {
                        *to = from * if squared { weight * weight } else { weight };
                    }
                }
            }
        }
        Ok(())
    }

    fn export(&self, block: &Block<F>) {
        let Layout { outputs, places, .. } = &self.engine.layout;
        for (position, (&slot, output)) in outputs.iter().zip(self.outputs).enumerate() {
            if places[slot].region == Region::Output(position) {
                continue;
            }
            let (Operand { first, stride }, size) = (block.slots[slot], self.engine.size(slot));
            let rows = block.rows.len();
            // SAFETY: an output has a row for each row of the call, and these are the block's own.
            let own =
                unsafe { from_raw_parts_mut(output.at(block.rows.start * size), rows * size) };
            for row in 0..rows {
                // SAFETY: the rows of a slot are padded.
                let values = unsafe { from_raw_parts(first.add(row * stride), padded(size)) };
                copy_lines(values, &mut own[row * size..], size);
            }
        }
    }

    /// Leaves the block's part of each mean.
    fn average(&self, index: usize, block: &Block<F>) {
        let layout = &self.engine.layout;
        if layout.means_width == 0 {
            return;
        }
        let shares: Vec<_> =
            block.rows.clone().map(|row| F::narrow(self.row_weight(row))).collect();
        for (slot, start) in layout.means.iter().enumerate() {
            let Some(start) = start else { continue };
            let values = block.slots[slot];
            let first = self.means.at(index * layout.means_width + start);
            let product = Product {
                left: Strided { first: shares.as_ptr(), row: 0, column: 1 },
                right: Panels { first: values.first, row: values.stride, panel: LINE },
                out: Panels { first, row: 0, panel: LINE },
                rows: 1,
                depth: shares.len(),
                columns: padded(self.engine.size(slot)),
                bias: false,
                squared: false,
            };
            // SAFETY: see the top of the file.
            unsafe { product.run() };
        }
    }

    /// Writes the carried fields, and the others if they will be seen. Returns a layer that failed.
    pub fn store(&self, seen: bool) -> Option<usize> {
        let mut failed = None;
        let stores = &self.engine.layout.stores;
        for store in &stores[stores.partition_point(|store| !seen && !store.carried)..] {
            let size = self.engine.size(store.slot);
            // SAFETY: a plan that stores has its own table, and no field is copied from itself.
            let (from, to) = unsafe {
                (
                    from_raw_parts(self.mean(store.slot), size),
                    from_raw_parts_mut(self.units.at(store.start), size),
                )
            };
            to.copy_from_slice(from);
            if store.carried && !all_finite(from) {
                failed.get_or_insert(self.engine.plan.layer(store.slot));
            }
        }
        failed
    }
}
