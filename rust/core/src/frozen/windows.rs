//! Functions of the windows of an image: its patches, and pooling.

use std::ops::Range;

use super::Frozen;
use crate::deep::product::Number;
use crate::{Result, ensure};

/// Moving a value takes as long as this many multiplications of a matrix product.
const MOVE_COST: usize = 16;

/// Pairs are the vertical axis, then the horizontal one.
#[derive(Debug, Clone, Copy)]
pub struct Windows {
    /// An image is `planes` of pixels that each hold `depth` values. One of the two is the number
    /// of channels, and the other is 1.
    pub planes: usize,
    pub depth: usize,
    pub size: [usize; 2],
    pub filter: [usize; 2],
    pub strides: [usize; 2],
    /// The zeros before and after each axis.
    pub padding: [[usize; 2]; 2],
}

impl Windows {
    fn checked(self) -> Result<Self> {
        let sizes = [[self.planes, self.depth], self.size, self.filter, self.strides];
        ensure!(
            !sizes.as_flattened().contains(&0)
                && (0..2).all(|axis| self.filter[axis] <= self.padded(axis)),
            "the filter does not fit in the image"
        );
        Ok(self)
    }

    fn padded(&self, axis: usize) -> usize {
        self.size[axis] + self.padding[axis][0] + self.padding[axis][1]
    }

    fn image_values(&self) -> usize {
        self.planes * self.depth * self.size[0] * self.size[1]
    }

    fn plane_values(&self) -> usize {
        self.padded(0) * self.padded(1) * self.depth
    }

    /// The places in a padded plane of a grid of pixels, row after row.
    fn grid(&self, counts: [usize; 2], steps: [usize; 2]) -> Vec<usize> {
        let place = |at: usize| {
            (at / counts[1] * steps[0] * self.padded(1) + at % counts[1] * steps[1]) * self.depth
        };
        (0..counts[0] * counts[1]).map(place).collect()
    }

    /// Where each window starts.
    fn corners(&self) -> Vec<usize> {
        let count = |axis| (self.padded(axis) - self.filter[axis]) / self.strides[axis] + 1;
        self.grid([0, 1].map(count), self.strides)
    }

    /// How far each pixel of a window is from its start.
    fn taps(&self) -> Vec<usize> {
        self.grid(self.filter, [1, 1])
    }
}

/// Each window as a row of features, by channel and then by pixel.
pub struct Patches {
    windows: Windows,
    corners: Vec<usize>,
    features: Vec<usize>,
}

impl Patches {
    pub fn new(windows: Windows) -> Result<Self> {
        let (corners, taps) = (windows.checked()?.corners(), windows.taps());
        let first =
            |channel| channel / windows.depth * windows.plane_values() + channel % windows.depth;
        let channels = (0..windows.planes * windows.depth).map(first);
        let features = channels.flat_map(|first| taps.iter().map(move |tap| first + tap)).collect();
        Ok(Self { windows, corners, features })
    }

    fn blank<F: Number>(&self) -> Vec<F> {
        vec![F::default(); self.windows.planes * self.windows.plane_values()]
    }

    /// Each line of an image, and its place in the padded one.
    fn lines(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let Windows { planes, depth, size: [height, width], padding, .. } = self.windows;
        (0..planes * height).map(move |line| {
            let row = line / height * self.windows.padded(0) + line % height + padding[0][0];
            let (own, padded) = (line * width, row * self.windows.padded(1) + padding[1][0]);
            (own * depth..(own + width) * depth, padded * depth..(padded + width) * depth)
        })
    }
}

impl<F: Number> Frozen<F> for Patches {
    fn widths(&self) -> [usize; 2] {
        [self.windows.image_values(), self.corners.len() * self.features.len()]
    }

    fn cost(&self) -> usize {
        MOVE_COST * self.corners.len() * self.features.len()
    }

    fn forward(&self, x: &[F], y: &mut [F]) {
        let ([inputs, outputs], mut canvas) = (Frozen::<F>::widths(self), self.blank());
        for (image, patches) in x.chunks(inputs).zip(y.chunks_mut(outputs)) {
            self.lines().for_each(|(own, padded)| canvas[padded].copy_from_slice(&image[own]));
            for (patch, &corner) in patches.chunks_mut(self.features.len()).zip(&self.corners) {
                for (value, &feature) in patch.iter_mut().zip(&self.features) {
                    // SAFETY: every window lies within the padded image.
                    *value = unsafe { *canvas.get_unchecked(corner + feature) };
                }
            }
        }
    }

    fn backward(&self, _: &[F], error: &[F], input_error: &mut [F]) {
        let ([inputs, outputs], mut canvas) = (Frozen::<F>::widths(self), self.blank::<F>());
        for (image, patches) in input_error.chunks_mut(inputs).zip(error.chunks(outputs)) {
            canvas.fill(F::default());
            for (patch, &corner) in patches.chunks(self.features.len()).zip(&self.corners) {
                for (&value, &feature) in patch.iter().zip(&self.features) {
                    // SAFETY: every window lies within the padded image.
                    let pixel = unsafe { canvas.get_unchecked_mut(corner + feature) };
                    *pixel = *pixel + value;
                }
            }
            self.lines().for_each(|(own, padded)| image[own].copy_from_slice(&canvas[padded]));
        }
    }
}

/// The maximum or the mean of each window. An item is a plane.
pub struct Pool {
    largest: bool,
    depth: usize,
    plane_values: usize,
    corners: Vec<usize>,
    taps: Vec<usize>,
}

/// The channels that pooling takes at a time, if there are that many.
const LANES: usize = 4;

#[inline(always)]
fn lanes<F: Copy, const N: usize>(values: &[F], first: usize) -> [F; N] {
    *values[first..].first_chunk().expect("a window lies within its plane")
}

impl Pool {
    pub fn new(windows: Windows, largest: bool) -> Result<Self> {
        ensure!(windows.checked()?.padding == [[0; 2]; 2], "a pool has no padding");
        let (depth, plane_values) = (windows.depth, windows.plane_values());
        Ok(Self { largest, depth, plane_values, corners: windows.corners(), taps: windows.taps() })
    }

    /// The pooled values of `N` channels of the window at `first`, and the tap of each first maximum.
    #[inline(always)]
    fn pooled<F: Number, const N: usize>(&self, x: &[F], first: usize) -> ([F; N], [u32; N]) {
        let (mut pooled, mut winners) = (lanes::<F, N>(x, first), [0; N]);
        for (tap, offset) in self.taps.iter().enumerate().skip(1) {
            let values = lanes::<F, N>(x, first + offset);
            for lane in 0..N {
                let (value, best) = (values[lane], pooled[lane]);
                if self.largest {
                    #[expect(clippy::eq_op, reason = "a NaN wins, so that it is seen")]
                    let wins = (value > best) | (value != value);
                    pooled[lane] = std::hint::select_unpredictable(wins, value, best);
                    winners[lane] =
                        std::hint::select_unpredictable(wins, tap as u32, winners[lane]);
                } else {
                    pooled[lane] = best + value;
                }
            }
        }
        let share = self.share::<F>();
        (pooled.map(|value| value * share), winners)
    }

    fn share<F: Number>(&self) -> F {
        F::narrow(if self.largest { 1.0 } else { 1.0 / self.taps.len() as f64 })
    }

    /// Calls `visit` with the places in the input and in the output of each `N` channels of each window.
    #[inline(always)]
    fn each<const N: usize>(&self, values: usize, mut visit: impl FnMut(usize, usize)) {
        let mut out = 0;
        for plane in (0..values).step_by(self.plane_values) {
            for corner in &self.corners {
                for group in 0..self.depth / N {
                    visit(plane + corner + group * N, out);
                    out += N;
                }
            }
        }
    }

    fn gather<F: Number, const N: usize>(&self, x: &[F], y: &mut [F]) {
        self.each::<N>(x.len(), |first, out| {
            y[out..out + N].copy_from_slice(&self.pooled::<F, N>(x, first).0);
        });
    }

    fn spread<F: Number, const N: usize>(&self, x: &[F], error: &[F], input_error: &mut [F]) {
        input_error.fill(F::default());
        let share = self.share::<F>();
        self.each::<N>(x.len(), |first, out| {
            let errors = lanes::<F, N>(error, out).map(|error| error * share);
            let winners = self.largest.then(|| self.pooled::<F, N>(x, first).1);
            for (tap, offset) in self.taps.iter().enumerate() {
                let (mut sums, winners) = (
                    lanes::<F, N>(input_error, first + offset),
                    winners.unwrap_or([tap as u32; N]),
                );
                for lane in 0..N {
                    let won = winners[lane] == tap as u32;
                    sums[lane] = sums[lane]
                        + std::hint::select_unpredictable(won, errors[lane], F::default());
                }
                input_error[first + offset..][..N].copy_from_slice(&sums);
            }
        });
    }
}

impl<F: Number> Frozen<F> for Pool {
    fn widths(&self) -> [usize; 2] {
        [self.plane_values, self.corners.len() * self.depth]
    }

    fn cost(&self) -> usize {
        2 * MOVE_COST * self.corners.len() * self.taps.len() * self.depth
    }

    fn forward(&self, x: &[F], y: &mut [F]) {
        match self.depth % LANES {
            0 => self.gather::<F, LANES>(x, y),
            _ => self.gather::<F, 1>(x, y),
        }
    }

    fn backward(&self, x: &[F], error: &[F], input_error: &mut [F]) {
        match self.depth % LANES {
            0 => self.spread::<F, LANES>(x, error, input_error),
            _ => self.spread::<F, 1>(x, error, input_error),
        }
    }
}
