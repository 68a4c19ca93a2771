//! Runs the steps of a plan on the rows of one batch.
//!
//! Every pointer here leads to a place that the layout reserved, or into an array whose length
//! `Engine::check` verified. Threads write to different rows, or to different columns of one row.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::buffer::{Base, Buffer};
use super::layout::{Memory, Region};
use super::product::{Number, Panels, Product, Strided, dot_rows, transpose};
use super::{Call, Engine, all_finite, share};
use crate::Result;
use crate::deep::architecture::padded;
use crate::deep::plan::{Cross, Scalar, Source, Step};
use crate::exec::{LINE, Operand, Watch};

/// How many multiplications of a matrix product cost as much as one unit's equations.
const UNIT_COST: usize = 100;
/// The same for a weight that is fetched for a single row.
const FETCH_COST: usize = 8;
/// The columns of a single row's product that a thread takes at a time.
const STRIP: usize = 4 * LINE;

/// A call, at one of its steps.
pub(super) struct Frame<'a, F> {
    pub engine: &'a Engine<F>,
    pub call: &'a Call<'a, F>,
    pub watch: &'a Watch<'a>,
    pub weights: Base<F>,
    units: Base<F>,
    shared: Base<F>,
    batch: Base<F>,
    means: Base<F>,
    outputs: &'a [Base<F>],
    batch_rows: usize,
    block_rows: usize,
    pub rows: Range<usize>,
    time_step: f64,
    pub total_weight: f64,
}

/// Some rows of a call, with room for what they alone need.
pub(super) struct Block<F> {
    rows: Range<usize>,
    room: Base<F>,
}

impl<'a, F: Number> Frame<'a, F> {
    pub fn new(
        engine: &'a Engine<F>,
        call: &'a Call<'a, F>,
        units: Base<F>,
        memory: &'a mut Memory<F>,
        outputs: &'a [Base<F>],
        watch: &'a Watch<'a>,
    ) -> Self {
        Self {
            engine,
            call,
            watch,
            weights: Base::reading(call.weights),
            units,
            shared: Base::writing(&mut memory.shared),
            batch: Base::writing(&mut memory.batch),
            means: Base::writing(&mut memory.means),
            outputs,
            batch_rows: memory.batch_rows,
            block_rows: memory.block_rows,
            rows: 0..0,
            time_step: 1.0,
            total_weight: 0.0,
        }
    }

    pub fn begin(&mut self, step: usize) {
        let call = self.call;
        self.rows = step * call.batch..call.rows.min((step + 1) * call.batch);
        self.time_step = call.time_steps[step.min(call.time_steps.len() - 1)];
        let weights = call.row_weights.get(self.rows.clone());
        self.total_weight = weights.map_or(self.rows.len() as f64, |weights| weights.iter().sum());
    }

    /// The block in which what rows share is computed, and through which the whole batch is read.
    pub fn whole(&self) -> Block<F> {
        Block { rows: self.rows.start..self.rows.start + 1, room: Base::reading(&[]) }
    }

    pub fn operand(&self, slot: usize, block: &Block<F>) -> Operand<F> {
        let place = self.engine.layout.places[slot];
        let first =
            match place.region {
                Region::Units => self.units.at(place.start),
                Region::Shared => self.shared.at(place.start),
                Region::Batch => self.batch.at(place.start * self.batch_rows
                    + (block.rows.start - self.rows.start) * place.stride),
                Region::Block => block.room.at(place.start * self.block_rows),
            };
        Operand { first, stride: place.stride }
    }

    /// The weighted mean of a slot over the batch.
    pub fn mean(&self, slot: usize) -> *mut F {
        match self.engine.layout.means[slot] {
            Some(start) => self.means.at(start),
            None => self.operand(slot, &self.whole()).first,
        }
    }

    fn matrix(&self, layer: usize) -> Panels<F> {
        let architecture = &self.engine.architecture;
        let first = self.weights.at(architecture.weight_starts()[layer]);
        Panels { first, row: LINE, panel: architecture.lines(layer) * LINE }
    }

    /// The transpose of a layer's weights, if the plan needs one.
    fn transposed(&self, layer: usize) -> Option<Panels<F>> {
        let architecture = &self.engine.architecture;
        let &(_, start) = self.engine.layout.transposed.iter().find(|&&(own, _)| own == layer)?;
        let lines = padded(architecture.layers[architecture.link(layer).child].size);
        Some(Panels { first: self.shared.at(start), row: LINE, panel: lines * LINE })
    }

    /// Returns whether the predictors were finite.
    pub fn sweep(&self) -> Result<bool> {
        let Engine { architecture, plan, layout, first_row_step, .. } = self.engine;
        let finite = self.run_steps(0..*first_row_step, &self.whole())?;
        if !plan.batched {
            self.export(&self.whole());
            return Ok(finite);
        }
        let cost = FETCH_COST * architecture.weight_values() * layout.transposed.len().min(1);
        share(layout.transposed.len(), cost / 4, self.watch, |at| {
            let layer = layout.transposed[at].0;
            let [rows, columns] =
                [layer, architecture.link(layer).child].map(|at| architecture.layers[at].size);
            // SAFETY: see the top of the file.
            self.transposed(layer)
                .inspect(|&to| unsafe { transpose(self.matrix(layer), rows, padded(columns), to) });
            Ok(())
        })?;

        let (blocks, finite) = (self.rows.len().div_ceil(self.block_rows), AtomicBool::new(true));
        let row_cost = architecture.weight_values() + UNIT_COST * layout.means_width;
        share(blocks, self.rows.len() * row_cost, self.watch, |index| {
            let first = self.rows.start + index * self.block_rows;
            let mut room = Buffer::new(layout.block_width * self.block_rows);
            let rows = first..self.rows.end.min(first + self.block_rows);
            let block = Block { rows, room: Base::writing(&mut room) };
            finite.fetch_and(self.run_steps(*first_row_step..plan.steps.len(), &block)?, Relaxed);
            self.export(&block);
            self.average(index, &block);
            self.watch.advance(block.rows.len() as u64)
        })?;
        // SAFETY: there is a row of means for each block, and the blocks are done.
        let means = unsafe { from_raw_parts_mut(self.means.at(0), blocks * layout.means_width) };
        let (total, parts) = means.split_at_mut(layout.means_width);
        for part in parts.chunks(layout.means_width.max(1)) {
            total.iter_mut().zip(part).for_each(|(total, &part)| *total = *total + part);
        }
        Ok(finite.into_inner())
    }

    fn row_weight(&self, row: usize) -> f64 {
        let weight = self.call.row_weights.get(row).copied().unwrap_or(1.0);
        if weight > 0.0 { weight / self.total_weight } else { 0.0 }
    }

    /// The units of a slot in each row of a block.
    ///
    /// # Safety
    /// The rows are dropped before the slot is used in any other way.
    pub unsafe fn rows_of(
        &self,
        slot: usize,
        block: &Block<F>,
        columns: Range<usize>,
    ) -> impl Iterator<Item = &'a mut [F]> {
        let Operand { first, stride } = self.operand(slot, block);
        // SAFETY: see the top of the file.
        (0..block.rows.len()).map(move |row| unsafe {
            from_raw_parts_mut(first.add(row * stride + columns.start), columns.len())
        })
    }

    /// As `rows_of`, for reading; slots in the units' table may be the caller's memory.
    unsafe fn read_rows(&self, slot: usize, block: &Block<F>) -> impl Iterator<Item = &'a [F]> {
        let (Operand { first, stride }, size) = (self.operand(slot, block), self.engine.size(slot));
        // SAFETY: see the top of the file.
        (0..block.rows.len())
            .map(move |row| unsafe { from_raw_parts(first.add(row * stride), size) })
    }

    fn run_steps(&self, steps: Range<usize>, block: &Block<F>) -> Result<bool> {
        let (engine, mut finite) = (self.engine, true);
        for at in steps {
            match (&engine.plan.steps[at], &engine.grids[at]) {
                (&Step::Load { source, to }, _) => finite &= self.load(source, to, block),
                (&Step::Cross { cross, from, to }, _) => self.cross(cross, from, to, block)?,
                (Step::Map { inputs, outputs, .. }, Some(grid)) => {
                    let slot =
                        |at: usize| *inputs.get(at).unwrap_or_else(|| &outputs[at - inputs.len()]);
                    let columns = padded(engine.size(outputs[0]));
                    // SAFETY: the slots of a step are distinct, and as wide as its outputs or scalar.
                    unsafe {
                        grid.run(block.rows.len(), columns, |at| self.operand(slot(at), block))
                    };
                }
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
            Source::Scalar(scalar) => {
                // SAFETY: only this loop holds the rows.
                for (cell, row) in unsafe { self.rows_of(to, block, 0..1) }.zip(block.rows.clone())
                {
                    cell[0] = F::narrow(match scalar {
                        Scalar::TimeStep => self.time_step,
                        Scalar::LogTimeStep => self.time_step.ln(),
                        Scalar::Gain => self.call.gain,
                        Scalar::RowWeight => self.row_weight(row),
                    });
                }
            }
            Source::Given(position) => {
                let size = self.engine.size(to);
                let given =
                    &self.call.inputs[position][block.rows.start * size..block.rows.end * size];
                // SAFETY: only this loop holds the rows.
                let rows = unsafe { self.rows_of(to, block, 0..padded(size)) };
                for (row, given) in rows.zip(given.chunks(size)) {
                    row[..size].copy_from_slice(given);
                    row[size..].fill(F::narrow(0.0));
                    finite &= position > 0 || all_finite(given);
                }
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
        if matches!(cross, Cross::Down { .. } | Cross::Up { .. })
            && engine.architecture.link(layer).dense
        {
            return self.multiply(layer, squared, from, to, block);
        }
        let columns = 0..engine.plan.slots[to].layer.map_or(1, |_| engine.size(to));
        // SAFETY: the two slots differ, and only this loop holds their rows.
        let rows = unsafe { self.read_rows(from, block).zip(self.rows_of(to, block, columns)) };
        for (from, to) in rows {
            let fold = |join: fn(F, F) -> F| from[1..].iter().copied().fold(from[0], join);
            match cross {
                Cross::Max => to[0] = fold(|a, b| if b > a { b } else { a }),
                Cross::Sum => to[0] = fold(|a, b| a + b),
                Cross::Couple(_) => unreachable!("`Engine::check` refuses such a plan"),
                Cross::Pick(unit) => to[0] = from[unit],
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

    /// The product with the dense weights of `layer`, to which one of the two slots belongs.
    fn multiply(
        &self,
        layer: usize,
        squared: bool,
        from: usize,
        to: usize,
        block: &Block<F>,
    ) -> Result<()> {
        let engine = self.engine;
        let (downward, per_row) = (engine.plan.layer(from) == layer, engine.plan.slots[to].per_row);
        let (depth, width) = (engine.size(from), engine.size(to));
        // The rows of a batch are shared out already.
        let cost = if per_row { 0 } else { FETCH_COST * depth * width };
        let strip = if cost < super::WORTH_SHARING { padded(width) } else { STRIP };
        share(width.div_ceil(strip), cost, self.watch, |index| {
            let (start, end) = (index * strip, width.min((index + 1) * strip));
            let (left, out) = (self.operand(from, block), self.operand(to, block));
            let right = if downward { Some(self.matrix(layer)) } else { self.transposed(layer) };
            // SAFETY: see the top of the file.
            unsafe {
                let Some(right) = right.filter(|_| downward || per_row) else {
                    let matrix = self.matrix(layer);
                    dot_rows(
                        Panels { first: matrix.first.add(start * LINE), ..matrix },
                        squared,
                        from_raw_parts(left.first, depth),
                        from_raw_parts_mut(out.first.add(start), end - start),
                    );
                    return Ok(());
                };
                Product {
                    left: Strided { first: left.first, row: left.stride, column: 1 },
                    right: Panels { first: right.first.add(start / LINE * right.panel), ..right },
                    out: Panels { first: out.first.add(start), row: out.stride, panel: LINE },
                    rows: block.rows.len(),
                    depth,
                    columns: padded(end - start),
                    bias: downward && !squared && engine.architecture.link(layer).bias,
                    squared,
                }
                .run();
            }
            Ok(())
        })
    }

    fn export(&self, block: &Block<F>) {
        for (&slot, output) in self.engine.layout.outputs.iter().zip(self.outputs) {
            // SAFETY: an output has a row for each row of the call, and these are the block's own.
            unsafe {
                for (values, row) in self.read_rows(slot, block).zip(block.rows.clone()) {
                    from_raw_parts_mut(output.at(row * values.len()), values.len())
                        .copy_from_slice(values);
                }
            }
        }
    }

    /// Leaves the block's part of each mean.
    fn average(&self, index: usize, block: &Block<F>) {
        let layout = &self.engine.layout;
        let shares: Vec<_> =
            block.rows.clone().map(|row| F::narrow(self.row_weight(row))).collect();
        for (slot, start) in layout.means.iter().enumerate() {
            let Some(start) = start else { continue };
            let values = self.operand(slot, block);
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
        for store in self.engine.layout.stores.iter().filter(|store| seen || store.carried) {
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
