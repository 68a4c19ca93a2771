//! The products of a sweep with dense weights. Operands come in pairs: what is read, then written.
//!
//! A large batch is shared out by rows, before it comes here. A few rows are shared out by strips
//! of panels, so that each thread keeps to the weights that it also steps.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::buffer::{Base, Buffer};
use super::product::{Number, Panels, Product, Strided, dot_rows, transpose};
use super::sweep::Frame;
use crate::Result;
use crate::deep::architecture::padded;
use crate::exec::{LINE, Operand};

/// The product of a few rows is cut into strips if it has this many weights.
const WORTH_SHARING: usize = 1 << 15;
const STRIP: usize = 4 * LINE;

impl<F: Number> Frame<'_, F> {
    pub fn matrix(&self, layer: usize) -> Panels<F> {
        let architecture = &self.engine.architecture;
        let first = self.weights.at(architecture.weight_starts()[layer]);
        Panels { first, row: LINE, panel: architecture.lines(layer) * LINE }
    }

    /// The units of a layer and of its child.
    fn sizes(&self, layer: usize) -> [usize; 2] {
        let architecture = &self.engine.architecture;
        [layer, architecture.link(layer).child].map(|at| architecture.layers[at].size)
    }

    fn transposed(&self, (layer, start): (usize, usize)) -> Panels<F> {
        Panels {
            first: self.shared.at(start),
            row: LINE,
            panel: padded(self.sizes(layer)[1]) * LINE,
        }
    }

    /// Prepares the weights that a batch multiplies by on its way up.
    pub fn transpose_weights(&self) -> Result<()> {
        let wanted = &self.engine.layout.transposed;
        self.crew.share(wanted.len(), |at| {
            let (layer, to) = (wanted[at].0, self.transposed(wanted[at]));
            let [size, children] = self.sizes(layer);
            // SAFETY: the layout reserved room for each transpose.
            unsafe { transpose(self.matrix(layer), size, padded(children), to) };
            Ok(())
        })
    }

    pub fn down(
        &self,
        layer: usize,
        squared: bool,
        pair: [Operand<F>; 2],
        rows: usize,
    ) -> Result<()> {
        let [size, children] = self.sizes(layer);
        let bias = !squared && self.engine.architecture.link(layer).bias;
        let whole = product(pair, self.matrix(layer), [rows, size, children], squared);
        // SAFETY: the operands are slots of the two layers.
        unsafe { self.in_strips(Product { bias, ..whole }) }
    }

    /// # Safety
    /// As for [`Product::run`].
    #[inline(always)]
    unsafe fn in_strips(&self, whole: Product<F>) -> Result<()> {
        let has_the_crew = !self.crew.is_alone() && (whole.out.row == 0 || self.is_one_block());
        if whole.depth * whole.columns < WORTH_SHARING || !has_the_crew {
            // SAFETY: the caller's promise is passed on.
            unsafe { whole.run() };
            return Ok(());
        }
        self.crew.share(whole.columns.div_ceil(STRIP), |at| {
            let whole = &whole;
            let from_strip = |of: Panels<F>| Panels { first: of.at(0, at * STRIP), ..of };
            let (right, out) = (from_strip(whole.right), from_strip(whole.out));
            let columns = STRIP.min(whole.columns - at * STRIP);
            // SAFETY: as above, and strips do not overlap.
            unsafe { Product { right, out, columns, ..*whole }.run() };
            Ok(())
        })
    }

    pub fn up(
        &self,
        layer: usize,
        squared: bool,
        pair: [Operand<F>; 2],
        rows: usize,
    ) -> Result<()> {
        let ([size, children], [from, to]) = (self.sizes(layer), pair);
        let mut transposed = self.engine.layout.transposed.iter();
        if let Some(&place) = transposed.find(|place| place.0 == layer && to.stride > 0) {
            let whole = product(pair, self.transposed(place), [rows, children, size], squared);
            // SAFETY: the operands are slots of the two layers.
            return unsafe { self.in_strips(whole) };
        }
        // SAFETY: the slots are padded, differ, and are this thread's until the strips are shared.
        // A stored field may be the caller's memory, but is padded with zeros, so it is only read.
        let (vector, out) = unsafe {
            for padding in (children..padded(children)).map(|at| from.first.add(at)) {
                if *padding != F::default() {
                    *padding = F::default();
                }
            }
            (from_raw_parts(from.first, padded(children)), from_raw_parts_mut(to.first, size))
        };
        if size * children < WORTH_SHARING || children <= STRIP {
            // SAFETY: the matrix has a row for each unit, and padded columns.
            unsafe { dot_rows(self.matrix(layer), squared, vector, out) };
            return Ok(());
        }
        let (strips, width) = (children.div_ceil(STRIP), padded(size));
        let mut sums = Buffer::new(strips * width);
        let parts = Base::writing(&mut sums);
        self.crew.share(strips, |at| {
            let matrix =
                Panels { first: self.matrix(layer).at(0, at * STRIP), ..self.matrix(layer) };
            let strip = &vector[at * STRIP..vector.len().min((at + 1) * STRIP)];
            // SAFETY: as above, and each strip has its own part of the sums.
            unsafe {
                dot_rows(matrix, squared, strip, from_raw_parts_mut(parts.at(at * width), size))
            };
            Ok(())
        })?;
        out.fill(F::narrow(0.0));
        for part in sums.chunks(width) {
            out.iter_mut().zip(part).for_each(|(total, &part)| *total += part);
        }
        Ok(())
    }
}

fn product<F>(
    [from, to]: [Operand<F>; 2],
    right: Panels<F>,
    [rows, depth, columns]: [usize; 3],
    squared: bool,
) -> Product<F> {
    let left = Strided { first: from.first, row: from.stride, column: 1 };
    let out = Panels { first: to.first, row: to.stride, panel: LINE };
    Product { left, right, out, rows, depth, columns: padded(columns), bias: false, squared }
}
