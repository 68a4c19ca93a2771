//! Causal attention. An item is a sequence whose rows are `[q | k | v]`.
//!
//! Weights are held with a row for each key and a column for each query, so that a softmax runs
//! down the lanes of a panel. Only the blocks on and above the diagonal are ever touched.

use fearless_simd::{Level, dispatch};

use super::{Frozen, lanewise};
use crate::deep::product::{Number, Panels, Product, Strided, transpose};
use crate::deep::{Buffer, padded};
use crate::exec::{Along, Grid, LINE, Operand};
use crate::num::{Program, Real, Sym};
use crate::{Result, ensure};

pub struct Attention<F> {
    length: usize,
    heads: usize,
    head_width: usize,
    /// Replaces a score by the exponential of its distance below its column's largest.
    odds: Grid<F>,
}

/// A row-major matrix whose sides are padded to whole panels.
struct Sheet<F> {
    values: Buffer<F>,
    stride: usize,
}

impl<F: Number> Sheet<F> {
    /// It holds whatever its last user left.
    fn new(rows: usize, columns: usize) -> Self {
        // With an odd number of lines to a row, a column spreads over the whole cache.
        let stride = (columns.div_ceil(LINE) | 1) * LINE;
        Self { values: Buffer::new(padded(rows) * stride), stride }
    }

    fn zeros(rows: usize, columns: usize) -> Self {
        let mut sheet = Self::new(rows, columns);
        sheet.values.fill(F::default());
        sheet
    }

    /// The part from this row and column on.
    fn from(&self, row: usize, column: usize) -> Panels<F> {
        let first = self.values[row * self.stride + column..].as_ptr().cast_mut();
        Panels { first, row: self.stride, panel: LINE }
    }

    fn onto(&mut self, row: usize, column: usize) -> Panels<F> {
        let first = self.values[row * self.stride + column..].as_mut_ptr();
        Panels { first, row: self.stride, panel: LINE }
    }

    /// The first `rows` lines of the panel at `column`.
    #[inline(always)]
    fn lines(&mut self, rows: usize, column: usize) -> impl Iterator<Item = &mut [F; LINE]> {
        let lines = self.values[column..].as_chunks_mut().0;
        lines.iter_mut().step_by(self.stride / LINE).take(rows)
    }
}

fn upright<F>(matrix: Panels<F>) -> Strided<F> {
    Strided { first: matrix.first, row: matrix.row, column: 1 }
}

fn turned<F>(matrix: Panels<F>) -> Strided<F> {
    Strided { first: matrix.first, row: 1, column: matrix.row }
}

/// # Safety
/// As for [`Product::run`].
unsafe fn multiply<F: Number>(
    (left, right, out): (Strided<F>, Panels<F>, Panels<F>),
    [rows, depth, columns]: [usize; 3],
) {
    let columns = padded(columns);
    // SAFETY: the caller's promise is passed on.
    unsafe {
        Product { left, right, out, rows, depth, columns, bias: false, squared: false }.run()
    };
}

/// One head at a time. Every sheet has a row for each position, except `across`.
struct Head<'a, F> {
    attention: &'a Attention<F>,
    /// The queries, scaled; the keys; and the values.
    given: [Sheet<F>; 3],
    across: Sheet<F>,
    weights: Sheet<F>,
    result: Sheet<F>,
}

impl<F: Number> Attention<F> {
    pub fn new(length: usize, heads: usize, head_width: usize) -> Result<Self> {
        ensure!(length.min(heads).min(head_width) > 0, "attention needs positions and features");
        let odds = Program::record(F::PRECISION, 2, |given| {
            let gap = given[0] - given[1];
            vec![gap.below(-2.0 * Sym::exponent_limit()).select(0.0, gap.exp())]
        });
        Ok(Self { length, heads, head_width, odds: Grid::new(&odds, &[Along::Columns; 2], &[0]) })
    }

    fn width(&self) -> usize {
        self.heads * self.head_width
    }

    fn scale(&self) -> F {
        F::narrow((self.head_width as f64).sqrt().recip())
    }

    /// The first position and the end of each panel of positions.
    fn panels(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.length).step_by(LINE).map(|first| (first, self.length.min(first + LINE)))
    }

    /// Reads the slice of this number from each row of a sequence.
    fn read(&self, sequence: &[F], slice: usize, scale: F, sheet: &mut Sheet<F>) {
        let rows = sequence.chunks_exact(sequence.len() / self.length);
        for (row, to) in rows.zip(sheet.values.chunks_exact_mut(sheet.stride)) {
            scaled(&row[slice * self.head_width..][..self.head_width], scale, to);
        }
    }

    fn write(&self, sheet: &Sheet<F>, scale: F, sequence: &mut [F], slice: usize) {
        let rows = sequence.chunks_exact_mut(sequence.len() / self.length);
        for (row, from) in rows.zip(sheet.values.chunks_exact(sheet.stride)) {
            scaled(&from[..self.head_width], scale, &mut row[slice * self.head_width..]);
        }
    }
}

#[inline(always)]
fn scaled<F: Number>(from: &[F], scale: F, to: &mut [F]) {
    let ((whole, tail), (places, rest)) =
        (from.as_chunks::<8>(), to[..from.len()].as_chunks_mut::<8>());
    for (to, &from) in places.iter_mut().zip(whole) {
        *to = lanewise(from, [scale; 8], |a, b| a * b);
    }
    rest.iter_mut().zip(tail).for_each(|(to, &from)| *to = from * scale);
}

impl<'a, F: Number> Head<'a, F> {
    fn new(attention: &'a Attention<F>) -> Self {
        let Attention { length, head_width, .. } = *attention;
        Self {
            attention,
            given: std::array::from_fn(|_| Sheet::zeros(length, head_width)),
            across: Sheet::new(head_width, length),
            weights: Sheet::new(length, length),
            result: Sheet::new(length, head_width),
        }
    }

    /// Gives `out` the dot product of each row of `by_key` with each later row of `by_query`.
    fn dots(
        attention: &Attention<F>,
        [by_key, by_query]: [&Sheet<F>; 2],
        across: &mut Sheet<F>,
        out: &mut Sheet<F>,
    ) {
        let Attention { length, head_width, .. } = *attention;
        // SAFETY: the sheets have these sides, padded, and those written are borrowed exclusively.
        unsafe {
            transpose(by_query.from(0, 0), length, padded(head_width), across.onto(0, 0));
            for (first, end) in attention.panels() {
                let left = upright(by_key.from(0, 0));
                multiply(
                    (left, across.from(0, first), out.onto(0, first)),
                    [end, head_width, LINE],
                );
            }
        }
    }

    /// Gives each query's row of `out` the sum of the rows of `by_key` under its `weights`.
    fn over_keys(attention: &Attention<F>, [weights, by_key]: [&Sheet<F>; 2], out: &mut Sheet<F>) {
        for (first, end) in attention.panels() {
            let operands = (turned(weights.from(0, first)), by_key.from(0, 0), out.onto(first, 0));
            // SAFETY: as in `dots`.
            unsafe { multiply(operands, [end - first, end, attention.head_width]) };
        }
    }

    /// The same for each key's row, over the queries.
    fn over_queries(attention: &Attention<F>, [weights, rows]: [&Sheet<F>; 2], out: &mut Sheet<F>) {
        let Attention { length, head_width, .. } = *attention;
        for (first, end) in attention.panels() {
            let left = upright(weights.from(first, first));
            let operands = (left, rows.from(first, 0), out.onto(first, 0));
            // SAFETY: as in `dots`.
            unsafe { multiply(operands, [end - first, length - first, head_width]) };
        }
    }

    /// Reads a head of a sequence, and computes its weights.
    fn attend(&mut self, sequence: &[F], head: usize) {
        let Self { attention, given, across, weights, .. } = self;
        for (at, sheet) in given.iter_mut().enumerate() {
            let scale = if at == 0 { attention.scale() } else { F::narrow(1.0) };
            attention.read(sequence, at * attention.heads + head, scale, sheet);
        }
        Self::dots(attention, [&given[1], &given[0]], across, weights);
        dispatch!(Level::new(), _ => for (first, end) in attention.panels() {
            let hidden = F::narrow(f64::NEG_INFINITY);
            let (mut largest, mut total) = ([hidden; LINE], [F::default(); LINE]);
            for (key, line) in weights.lines(end, first).skip(first).enumerate() {
                *line = std::array::from_fn(|query| if query < key { hidden } else { line[query] });
            }
            for line in weights.lines(end, first) {
                largest = lanewise(largest, *line, |a, b| if a > b { a } else { b });
            }
            let scores = Operand { first: weights.onto(0, first).first, stride: weights.stride };
            let operands = [scores, Operand { first: largest.as_mut_ptr(), stride: 0 }];
            // SAFETY: the panel has `end` lines, and both operands are borrowed exclusively.
            unsafe { attention.odds.run(end, LINE, |at| operands[at]) };
            for line in weights.lines(end, first) {
                total = lanewise(total, *line, |a, b| a + b);
            }
            let shares = lanewise(total, total, |total, _| F::narrow(1.0) / total);
            for line in weights.lines(end, first) {
                *line = lanewise(*line, shares, |a, b| a * b);
            }
        });
    }

    /// Turns the errors of the weights into those of the scores.
    fn through_softmax(&mut self, errors: &mut Sheet<F>) {
        dispatch!(Level::new(), _ => for (first, end) in self.attention.panels() {
            let mut mean = [F::default(); LINE];
            for (error, weight) in errors.lines(end, first).zip(self.weights.lines(end, first)) {
                mean = lanewise(mean, lanewise(*error, *weight, |a, b| a * b), |a, b| a + b);
            }
            for (error, weight) in errors.lines(end, first).zip(self.weights.lines(end, first)) {
                *error = lanewise(lanewise(*error, mean, |a, b| a - b), *weight, |a, b| a * b);
            }
        });
    }
}

impl<F: Number> Frozen<F> for Attention<F> {
    fn widths(&self) -> [usize; 2] {
        [3, 1].map(|slices| slices * self.length * self.width())
    }

    fn cost(&self) -> usize {
        self.heads * self.length * (self.length + 64) * (2 * self.head_width + 32)
    }

    fn forward(&self, x: &[F], y: &mut [F]) {
        let ([inputs, outputs], mut own) = (self.widths(), Head::new(self));
        for (sequence, y) in x.chunks(inputs).zip(y.chunks_mut(outputs)) {
            for head in 0..self.heads {
                own.attend(sequence, head);
                Head::over_keys(self, [&own.weights, &own.given[2]], &mut own.result);
                self.write(&own.result, F::narrow(1.0), y, head);
            }
        }
    }

    fn backward(&self, x: &[F], error: &[F], input_error: &mut [F]) {
        let ([inputs, outputs], mut own, one) = (self.widths(), Head::new(self), F::narrow(1.0));
        let (mut received, mut scores) =
            (Sheet::zeros(self.length, self.head_width), Sheet::new(self.length, self.length));
        let errors = error.chunks(outputs).zip(input_error.chunks_mut(inputs));
        for (sequence, (error, out)) in x.chunks(inputs).zip(errors) {
            for head in 0..self.heads {
                own.attend(sequence, head);
                self.read(error, head, one, &mut received);
                self.odds.without_subnormals(|| {
                    Head::dots(self, [&own.given[2], &received], &mut own.across, &mut scores);
                    own.through_softmax(&mut scores);
                    let Head { given: [queries, keys, _], weights, result, .. } = &mut own;
                    Head::over_keys(self, [&scores, keys], result);
                    self.write(result, self.scale(), out, head);
                    Head::over_queries(self, [&scores, queries], result);
                    self.write(result, one, out, self.heads + head);
                    Head::over_queries(self, [weights, &received], result);
                    self.write(result, one, out, 2 * self.heads + head);
                });
            }
        }
    }
}
