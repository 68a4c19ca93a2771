//! Matrix products on weights that are stored in panels, so that nothing is packed for a call.

use fearless_simd::{Level, Simd, SimdBase, SimdFloat, SimdFloatElement, dispatch};

use crate::exec::LINE;
use crate::num::Float;

/// `f32` or `f64`.
pub trait Number: Float + SimdFloatElement {}
impl<F: Float + SimdFloatElement> Number for F {}

type Vector<F, S> = <F as SimdFloatElement>::Native<S>;

/// Sums are taken this many terms at a time, which keeps the operands in the second-level cache.
const DEPTH_BLOCK: usize = 1024;

/// A matrix with any strides.
#[derive(Clone, Copy)]
pub struct Strided<F> {
    pub first: *const F,
    pub row: usize,
    pub column: usize,
}

/// A matrix whose columns come in panels of [`LINE`]. In a row-major one, `panel` is `LINE`.
#[derive(Clone, Copy)]
pub struct Panels<F> {
    pub first: *mut F,
    pub row: usize,
    pub panel: usize,
}

impl<F> Panels<F> {
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut F {
        self.first.wrapping_add(row * self.row + column / LINE * self.panel + column % LINE)
    }
}

/// `out = left * right`. Each sum is taken in order, so a row's result depends on that row alone.
#[derive(Clone, Copy)]
pub struct Product<F> {
    pub left: Strided<F>,
    pub right: Panels<F>,
    pub out: Panels<F>,
    pub rows: usize,
    pub depth: usize,
    /// A multiple of [`LINE`].
    pub columns: usize,
    /// Sums start from the row of `right` that follows the last.
    pub bias: bool,
    /// The entries of `right` are squared.
    pub squared: bool,
}

/// # Safety
/// `from` points at a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, F: Number>(simd: S, from: *const F) -> Vector<F, S> {
    // SAFETY: the caller points at a whole vector.
    SimdBase::from_slice(simd, unsafe { std::slice::from_raw_parts(from, Vector::<F, S>::LEN) })
}

/// # Safety
/// `to` points at a whole vector that nothing else is using.
#[inline(always)]
unsafe fn store<S: Simd, F: Number>(vector: Vector<F, S>, to: *mut F) {
    // SAFETY: the caller points at a whole vector that is its alone.
    vector.store_slice(unsafe { std::slice::from_raw_parts_mut(to, Vector::<F, S>::LEN) });
}

// SAFETY: a product holds only addresses; whoever runs it vouches for them.
unsafe impl<F> Sync for Product<F> {}

impl<F: Number> Product<F> {
    /// # Safety
    /// The three matrices hold the stated rows and columns, and nothing else is using `out`.
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise is passed on.
        dispatch!(Level::new(), simd => unsafe { self.blocks(simd) });
    }

    #[inline(always)]
    unsafe fn blocks<S: Simd>(&self, simd: S) {
        let lanes = Vector::<F, S>::LEN;
        let has_32_registers = lanes * size_of::<F>() == 64 || cfg!(target_arch = "aarch64");
        for start in (0..self.depth).step_by(DEPTH_BLOCK) {
            let mut column = 0;
            while column < self.columns {
                // SAFETY: each strip is no wider than the columns that are left.
                column += unsafe {
                    match (self.columns - column) / lanes {
                        8.. if self.rows == 1 => self.tile::<S, 1, 8>(simd, 0, column, start),
                        4.. if self.rows == 1 => self.tile::<S, 1, 4>(simd, 0, column, start),
                        4.. if has_32_registers => self.strip::<S, 4>(simd, column, start),
                        2.. => self.strip::<S, 2>(simd, column, start),
                        _ => self.strip::<S, 1>(simd, column, start),
                    }
                };
            }
        }
    }

    /// All rows of `VECTORS` vectors of columns. Returns the columns done.
    #[inline(always)]
    unsafe fn strip<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        column: usize,
        start: usize,
    ) -> usize {
        let mut row = 0;
        while row < self.rows {
            let rows = match self.rows - row {
                8 | 4 | 5 => 4,
                6.. => 6,
                left => left.min(2),
            };
            // SAFETY: each tile is no taller than the rows that are left.
            unsafe {
                match rows {
                    6 => self.tile::<S, 6, VECTORS>(simd, row, column, start),
                    4 => self.tile::<S, 4, VECTORS>(simd, row, column, start),
                    2 => self.tile::<S, 2, VECTORS>(simd, row, column, start),
                    _ => self.tile::<S, 1, VECTORS>(simd, row, column, start),
                }
            };
            row += rows;
        }
        VECTORS * Vector::<F, S>::LEN
    }

    /// Adds a block of terms, from `start`, to sums that stay in registers. Returns the columns done.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "plain loops unroll, and keep the target's features"
    )]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
        start: usize,
    ) -> usize {
        let Self { left, right, out, .. } = *self;
        let (lanes, zero) = (Vector::<F, S>::LEN, Vector::<F, S>::splat(simd, F::narrow(0.0)));
        // Strips start on a panel or lie within one, so offsets within a strip are all alike.
        let right = Panels { first: right.at(0, column), ..right };
        let out = Panels { first: out.at(row, column), ..out };
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: the tile lies within the matrices, which the caller of `run` vouches for.
        unsafe {
            if start > 0 || self.bias {
                let from = match start {
                    0 => Panels { first: right.at(self.depth, 0), row: 0, ..right },
                    _ => out,
                };
                for i in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[i][v] = load(simd, from.at(i, v * lanes));
                    }
                }
            }
            let mut factors = left.first.add(row * left.row + start * left.column);
            let mut line = Panels { first: right.at(start, 0), ..right };
            for _ in start..self.depth.min(start + DEPTH_BLOCK) {
                let mut terms = [zero; VECTORS];
                for v in 0..VECTORS {
                    terms[v] = load(simd, line.at(0, v * lanes));
                    if self.squared {
                        terms[v] = terms[v] * terms[v];
                    }
                }
                for i in 0..ROWS {
                    let factor = Vector::<F, S>::splat(simd, *factors.add(i * left.row));
                    for v in 0..VECTORS {
                        sums[i][v] = factor.mul_add(terms[v], sums[i][v]);
                    }
                }
                factors = factors.wrapping_add(left.column);
                line.first = line.first.wrapping_add(right.row);
            }
            for i in 0..ROWS {
                for v in 0..VECTORS {
                    store::<S, F>(sums[i][v], out.at(i, v * lanes));
                }
            }
        }
        VECTORS * lanes
    }
}

/// `out[row]` becomes the dot product of `vector` with that row of `matrix`, or of its squares.
///
/// # Safety
/// `matrix` has as many rows as `out`, and as many columns as `vector`: a multiple of [`LINE`].
pub(super) unsafe fn dot_rows<F: Number>(
    matrix: Panels<F>,
    squared: bool,
    vector: &[F],
    out: &mut [F],
) {
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "as in `tile`")]
    unsafe fn run<S: Simd, F: Number, const ROWS: usize>(
        simd: S,
        matrix: Panels<F>,
        squared: bool,
        vector: &[F],
        out: &mut [F],
    ) {
        let (lanes, zero) = (Vector::<F, S>::LEN, Vector::<F, S>::splat(simd, F::narrow(0.0)));
        let mut first = 0;
        while first < out.len() {
            // The last rows overlap those before them.
            first = first.min(out.len() - ROWS);
            let mut sums = [zero; ROWS];
            for column in 0..vector.len() / lanes {
                let (entries, factors) =
                    (matrix.at(first, column * lanes), &vector[column * lanes..]);
                // SAFETY: the rows and columns are within those that the caller vouches for.
                unsafe {
                    let factor = load(simd, factors.as_ptr());
                    for i in 0..ROWS {
                        let entry = load(simd, entries.add(i * matrix.row));
                        let entry = if squared { entry * entry } else { entry };
                        sums[i] = entry.mul_add(factor, sums[i]);
                    }
                }
            }
            for i in 0..ROWS {
                out[first + i] = sums[i].reduce_sum();
            }
            first += ROWS;
        }
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(Level::new(), simd => unsafe {
        match out.len() {
            8.. => run::<_, F, 8>(simd, matrix, squared, vector, out),
            _ => run::<_, F, 1>(simd, matrix, squared, vector, out),
        }
    });
}

/// Writes the transpose of `from`. In `to`, the last column repeats to the end of its panel.
///
/// # Safety
/// `from` has `rows` rows of `columns`, a multiple of [`LINE`]. `to` has room for `columns` rows,
/// and nothing else is using it.
pub unsafe fn transpose<F: Number>(from: Panels<F>, rows: usize, columns: usize, to: Panels<F>) {
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "as in `tile`")]
    unsafe fn run<S: Simd, F: Number>(
        simd: S,
        from: Panels<F>,
        rows: usize,
        columns: usize,
        to: Panels<F>,
    ) {
        let lanes = Vector::<F, S>::LEN;
        let mut square = [Vector::<F, S>::splat(simd, F::narrow(0.0)); LINE];
        for row in (0..rows.next_multiple_of(LINE)).step_by(lanes) {
            for column in (0..columns).step_by(lanes) {
                for i in 0..lanes {
                    // SAFETY: rows past the last repeat it.
                    square[i] = unsafe { load(simd, from.at((row + i).min(rows - 1), column)) };
                }
                for _ in 0..lanes.ilog2() {
                    let before = square;
                    for i in 0..lanes / 2 {
                        (square[2 * i], square[2 * i + 1]) =
                            before[i].interleave(before[i + lanes / 2]);
                    }
                }
                for i in 0..lanes {
                    // SAFETY: the square lies within the padded transpose.
                    unsafe { store::<S, F>(square[i], to.at(column + i, row)) };
                }
            }
        }
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(Level::new(), simd => unsafe { run(simd, from, rows, columns, to) });
}
