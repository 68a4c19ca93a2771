//! Functions of one number or of one row.

use fearless_simd::{Level, dispatch};

use super::Frozen;
use crate::deep::product::{Number, Panels, Product, Strided};
use crate::deep::{Buffer, padded};
use crate::exec::{LINE, Map};
use crate::num::Program;
use crate::{Result, ensure};

/// A function of each number alone.
pub struct Pointwise<F> {
    value: Map<F>,
    pulled: Map<F>,
}

impl<F: Number> Pointwise<F> {
    pub fn new(function: &Program) -> Result<Self> {
        ensure!(
            (function.inputs(), function.outputs().len(), function.precision())
                == (1, 1, F::PRECISION),
            "a pointwise function maps one number to one number"
        );
        let slope = function.derivative(0);
        let pulled =
            Program::record(F::PRECISION, 2, |given| vec![slope.eval(&given[..1])[0] * given[1]]);
        Ok(Self { value: Map::new(function, 0, 0), pulled: Map::new(&pulled, 0, 0) })
    }
}

impl<F: Number> Frozen<F> for Pointwise<F> {
    fn widths(&self) -> [usize; 2] {
        [1, 1]
    }

    fn cost(&self) -> usize {
        32
    }

    fn forward(&self, x: &[F], y: &mut [F]) {
        self.value.run(&[], &[x], &mut [y]);
    }

    fn backward(&self, x: &[F], error: &[F], input_error: &mut [F]) {
        self.pulled.run(&[], &[x, error], &mut [input_error]);
    }
}

pub struct LayerNorm<F> {
    weight: Vec<F>,
    bias: Vec<F>,
    eps: f64,
}

/// The mean of a term of two rows, summed in lanes.
#[inline(always)]
fn mean<F: Number>(left: &[F], right: &[F], term: impl Fn(F, F) -> F) -> F {
    const LANES: usize = 8;
    let mut sums = [F::narrow(0.0); LANES];
    let ((lefts, left_tail), (rights, right_tail)) =
        (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    for (left, right) in lefts.iter().zip(rights) {
        for lane in 0..LANES {
            sums[lane] += term(left[lane], right[lane]);
        }
    }
    let whole = sums.into_iter().fold(F::narrow(0.0), |sum, lane| sum + lane);
    let total = left_tail.iter().zip(right_tail).fold(whole, |sum, (&a, &b)| sum + term(a, b));
    total / F::narrow(left.len() as f64)
}

impl<F: Number> LayerNorm<F> {
    pub fn new(weight: &[F], bias: &[F], eps: f64) -> Result<Self> {
        ensure!(!weight.is_empty() && weight.len() == bias.len(), "each weight needs a bias");
        Ok(Self { weight: weight.to_vec(), bias: bias.to_vec(), eps })
    }

    /// Each row's mean and inverse deviation. One pass for each lets the rows' sums overlap in time.
    #[inline(always)]
    fn moments(&self, x: &[F]) -> Vec<(F, F)> {
        let rows = x.chunks_exact(self.weight.len());
        let mut moments = vec![(F::narrow(0.0), F::narrow(0.0)); rows.len()];
        for (row, (centre, _)) in rows.clone().zip(&mut moments) {
            *centre = mean(row, row, |x, _| x);
        }
        for (row, (centre, scale)) in rows.zip(&mut moments) {
            let variance: f64 = mean(row, row, |x, _| (x - *centre) * (x - *centre)).into();
            *scale = F::narrow((variance + self.eps).sqrt().recip());
        }
        moments
    }
}

impl<F: Number> Frozen<F> for LayerNorm<F> {
    fn widths(&self) -> [usize; 2] {
        [self.weight.len(); 2]
    }

    fn cost(&self) -> usize {
        32 * self.weight.len()
    }

    fn forward(&self, x: &[F], y: &mut [F]) {
        let rows = x.chunks_exact(self.weight.len()).zip(y.chunks_exact_mut(self.weight.len()));
        dispatch!(Level::new(), _ => for ((x, y), (centre, scale)) in rows.zip(self.moments(x)) {
            for ((y, &x), (&weight, &bias)) in
                y.iter_mut().zip(x).zip(self.weight.iter().zip(&self.bias))
            {
                *y = (x - centre) * scale * weight + bias;
            }
        });
    }

    fn backward(&self, x: &[F], error: &[F], input_error: &mut [F]) {
        let width = self.weight.len();
        dispatch!(Level::new(), _ => {
            let errors = error.chunks_exact(width).zip(input_error.chunks_exact_mut(width));
            for (error, out) in errors {
                for ((out, &error), &weight) in out.iter_mut().zip(error).zip(&self.weight) {
                    *out = error * weight;
                }
            }
            let rows = x.chunks_exact(width).zip(input_error.chunks_exact_mut(width));
            for ((x, out), (centre, scale)) in rows.zip(self.moments(x)) {
                let level = mean(out, out, |error, _| error);
                let tilt = mean(out, x, |error, x| error * (x - centre)) * scale * scale;
                for (out, &x) in out.iter_mut().zip(x) {
                    *out = (*out - level - (x - centre) * tilt) * scale;
                }
            }
        });
    }
}

/// A matrix in panels, with a last row that the sums start from.
struct Packed<F> {
    values: Buffer<F>,
    depth: usize,
    columns: usize,
}

impl<F: Number> Packed<F> {
    fn new(depth: usize, columns: usize, entry: impl Fn(usize, usize) -> F) -> Self {
        let mut values = Buffer::new((depth + 1) * padded(columns));
        for (at, value) in values.iter_mut().enumerate() {
            let (row, column) =
                (at / LINE % (depth + 1), at / LINE / (depth + 1) * LINE + at % LINE);
            *value = if column < columns { entry(row, column) } else { F::narrow(0.0) };
        }
        Self { values, depth, columns }
    }

    fn multiply(&self, rows: &[F], result: &mut [F]) {
        let (count, stride) = (rows.len() / self.depth, padded(self.columns));
        let mut wide = Buffer::new(count * stride);
        let panel = (self.depth + 1) * LINE;
        let product = Product {
            left: Strided { first: rows.as_ptr(), row: self.depth, column: 1 },
            right: Panels { first: self.values.as_ptr().cast_mut(), row: LINE, panel },
            out: Panels { first: wide.as_mut_ptr(), row: stride, panel: LINE },
            rows: count,
            depth: self.depth,
            columns: stride,
            bias: true,
            squared: false,
        };
        // SAFETY: the sizes are those of the three slices, and `wide` is this call's own.
        unsafe { product.run() };
        for (row, wide) in result.chunks_mut(self.columns).zip(wide.chunks(stride)) {
            row.copy_from_slice(&wide[..self.columns]);
        }
    }
}

pub struct Linear<F> {
    down: Packed<F>,
    up: Packed<F>,
}

impl<F: Number> Linear<F> {
    /// `weight` has a row for each entry of `bias`.
    pub fn new(weight: &[F], bias: &[F]) -> Result<Self> {
        ensure!(
            !weight.is_empty() && weight.len().is_multiple_of(bias.len()),
            "the weights need a row for each bias"
        );
        let (outputs, inputs) = (bias.len(), weight.len() / bias.len());
        let at = |output: usize, input: usize| weight[output * inputs + input];
        Ok(Self {
            down: Packed::new(inputs, outputs, |i, o| if i < inputs { at(o, i) } else { bias[o] }),
            up: Packed::new(
                outputs,
                inputs,
                |o, i| if o < outputs { at(o, i) } else { F::default() },
            ),
        })
    }
}

impl<F: Number> Frozen<F> for Linear<F> {
    fn widths(&self) -> [usize; 2] {
        [self.down.depth, self.up.depth]
    }

    fn cost(&self) -> usize {
        self.down.values.len()
    }

    fn fewest(&self) -> usize {
        48
    }

    fn forward(&self, x: &[F], y: &mut [F]) {
        self.down.multiply(x, y);
    }

    fn backward(&self, _: &[F], error: &[F], input_error: &mut [F]) {
        self.up.multiply(error, input_error);
    }
}
