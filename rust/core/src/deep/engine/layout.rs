//! Gives each slot of a plan its place in memory. A unit that is picked is read where it is.

use super::buffer::Buffer;
use crate::deep::architecture::{Architecture, Field, padded};
use crate::deep::plan::{Cross, Plan, Sink, Source, Step};
use crate::exec::LINE;
use crate::num::Float;

/// The rows that a thread takes through all the steps at a time, at most and at least. More rows
/// use the weights more often once they are fetched; fewer leave work for more threads.
const BLOCK_ROWS: (usize, usize) = (96, 24);
/// Rows that are a multiple of this many values apart crowd into a few sets of the cache.
const CLASHING_STRIDE: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Region {
    /// The units' table.
    Units,
    /// What all rows share.
    Shared,
    /// The rows of the whole batch, from which the weights learn.
    Batch,
    /// The rows of one block.
    Block,
    /// The call's input at this position, read where it is. Its rows are not padded.
    Input(usize),
    /// The call's output at this position, written where it is.
    Output(usize),
}

/// In a region with rows, `start` is counted for each row that the region has room for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub region: Region,
    pub start: usize,
    pub stride: usize,
}

/// A field that a step writes, from the mean of a slot.
pub(super) struct Store {
    pub slot: usize,
    pub start: usize,
    pub carried: bool,
}

pub(super) struct Layout {
    pub places: Vec<Place>,
    /// For each slot whose mean over rows is wanted, where that is in a row of means.
    pub means: Vec<Option<usize>>,
    pub means_width: usize,
    /// The layers whose weights a batch needs transposed, and where in the shared region.
    pub transposed: Vec<(usize, usize)>,
    pub outputs: Vec<usize>,
    pub stores: Vec<Store>,
    pub block_width: usize,
    batch_width: usize,
    shared: usize,
}

pub(super) struct Memory<F> {
    pub shared: Buffer<F>,
    pub batch: Buffer<F>,
    /// A row for each block, holding its part of the means. The first ends as their sum.
    pub means: Buffer<F>,
    pub batch_rows: usize,
    pub block_rows: usize,
}

/// Reserves `length` values at the end of a region.
fn reserve(end: &mut usize, length: usize) -> usize {
    std::mem::replace(end, *end + length)
}

/// For each slot, the call's own array if a batch can use that in place of a copy.
fn without_copies(
    architecture: &Architecture,
    plan: &Plan,
    outputs: &[usize],
) -> Vec<Option<Region>> {
    let mut regions = vec![None; plan.slots.len()];
    // Lanes run on into a row's padding. Only a product's left factor is read number by number.
    let mut read_in_lines = vec![false; plan.slots.len()];
    for (position, &slot) in outputs.iter().enumerate() {
        regions[slot] = Some(Region::Output(position));
    }
    for step in &plan.steps {
        match *step {
            Step::Load { source: Source::Given(at), to } => regions[to] = Some(Region::Input(at)),
            Step::Map { ref inputs, .. } => inputs.iter().for_each(|&at| read_in_lines[at] = true),
            Step::Load { .. } | Step::Cross { .. } => {}
        }
    }
    for &(sink, slot) in &plan.sinks {
        read_in_lines[slot] |= sink != Sink::Activity || !architecture.link(plan.layer(slot)).dense;
    }
    for (slot, region) in regions.iter_mut().enumerate() {
        region.take_if(|_| {
            let size = architecture.layers[plan.layer(slot)].size;
            size.is_multiple_of(CLASHING_STRIDE) || read_in_lines[slot] && size != padded(size)
        });
    }
    regions
}

impl Layout {
    pub fn new(architecture: &Architecture, plan: &Plan) -> Self {
        let size = |slot: usize| architecture.layers[plan.layer(slot)].size;
        let width = |slot: usize| plan.slots[slot].layer.map_or(LINE, |_| padded(size(slot)));
        let mut stored: Vec<Option<Field>> = vec![None; plan.slots.len()];
        let (mut shared, mut transposed) = (0, Vec::new());
        for step in &plan.steps {
            match *step {
                Step::Load { source: Source::Stored(field), to } => stored[to] = Some(field),
                Step::Cross { cross: Cross::Up { parent, .. }, from, to } => {
                    let known = transposed.iter().any(|&(layer, _)| layer == parent);
                    if plan.slots[to].per_row && architecture.link(parent).dense && !known {
                        transposed.push((parent, reserve(&mut shared, width(from) * width(to))));
                    }
                }
                _ => {}
            }
        }

        let (mut taught, mut means) = (vec![false; plan.slots.len()], vec![None; plan.slots.len()]);
        let (mut means_width, mut outputs, mut stores) = (0, Vec::new(), Vec::new());
        for &(sink, slot) in &plan.sinks {
            match sink {
                Sink::Output => outputs.push(slot),
                Sink::Error | Sink::Activity => taught[slot] = true,
                Sink::Power if !plan.batched => taught[slot] = true,
                _ if plan.slots[slot].per_row => {
                    means[slot].get_or_insert_with(|| reserve(&mut means_width, width(slot)));
                }
                _ => {}
            }
            if let Sink::Stored(field) = sink {
                let layer = plan.layer(slot);
                let carried = field.is_carried(architecture.layers[layer].kind);
                stores.push(Store { slot, start: architecture.field_start(layer, field), carried });
            }
        }
        // Carried fields come last, and a field is copied from another before that one changes.
        stores.sort_by_key(|store| (store.carried, stored[store.slot].is_none()));

        let own_arrays = without_copies(architecture, plan, &outputs);
        let (mut batch_width, mut block_width) = (0, 0);
        let places = (0..plan.slots.len()).map(|slot| {
            // With an odd number of lines to a row, a column spreads over the whole cache.
            // An activity is followed by the 1 that a bias multiplies.
            let stride = (((width(slot) / LINE) + usize::from(taught[slot])) | 1) * LINE;
            let (region, start, stride) = match stored[slot] {
                Some(field) => {
                    (Region::Units, architecture.field_start(plan.layer(slot), field), 0)
                }
                None if !plan.slots[slot].per_row => {
                    (Region::Shared, reserve(&mut shared, stride), 0)
                }
                None => match own_arrays[slot] {
                    Some(region) => (region, 0, size(slot)),
                    None if taught[slot] => {
                        (Region::Batch, reserve(&mut batch_width, stride), stride)
                    }
                    None => (Region::Block, reserve(&mut block_width, stride), stride),
                },
            };
            Place { region, start, stride }
        });
        let mut places: Vec<_> = places.collect();
        for step in &plan.steps {
            if let Step::Cross { cross: Cross::Pick(unit), from, to } = *step {
                assert!(!plan.batched, "only a series picks units");
                places[to] = Place { start: places[from].start + unit, ..places[from] };
            }
        }
        Self {
            places,
            means,
            means_width,
            transposed,
            outputs,
            stores,
            block_width,
            batch_width,
            shared,
        }
    }

    /// Blocks depend on the batch alone, so that no sum depends on the number of threads.
    pub fn memory<F: Float>(&self, batch_rows: usize) -> Memory<F> {
        let (most, least) = BLOCK_ROWS;
        let blocks = match batch_rows / least {
            0..2 => 1,
            2..4 => 2,
            _ => batch_rows.div_ceil(most).next_multiple_of(2).max(4),
        };
        let block_rows = batch_rows.div_ceil(blocks).max(1);
        Memory {
            shared: Buffer::new(self.shared),
            batch: Buffer::new(self.batch_width * batch_rows),
            means: Buffer::new(self.means_width * blocks),
            batch_rows,
            block_rows,
        }
    }
}
