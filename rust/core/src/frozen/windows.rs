//! Functions of the windows of an image: its patches, and pooling.

use std::ops::Range;

use super::{Frozen, lanewise};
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
                    *pixel += value;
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

    /// The pooled values of `N` channels of the window at `first`.
    #[inline(always)]
    fn pooled<F: Number, const N: usize>(&self, x: &[F], first: usize) -> [F; N] {
        let mut pooled = lanes::<F, N>(x, first);
        if self.largest {
            // A NaN spreads through the sum, so that it is seen.
            let mut flaws = [F::default(); N];
            for offset in &self.taps {
                let values = lanes(x, first + offset);
                pooled = lanewise(pooled, values, |a, b| if a > b { a } else { b });
                flaws = lanewise(flaws, values, |flaw, value| flaw + value * F::default());
            }
            return lanewise(pooled, flaws, |a, b| a + b);
        }
        for offset in &self.taps[1..] {
            pooled = lanewise(pooled, lanes(x, first + offset), |a, b| a + b);
        }
        self.shared(pooled)
    }

    #[inline(always)]
    fn shared<F: Number, const N: usize>(&self, values: [F; N]) -> [F; N] {
        lanewise(values, [F::narrow(1.0 / self.taps.len() as f64); N], |a, b| a * b)
    }

    /// Calls `visit` with the places in the input and in the output of each `N` of the `channels` of
    /// each window.
    #[inline(always)]
    fn each<const N: usize>(
        &self,
        values: usize,
        channels: Range<usize>,
        mut visit: impl FnMut(usize, usize),
    ) {
        for channel in channels.step_by(N) {
            let mut out = channel;
            for plane in (channel..values).step_by(self.plane_values) {
                for corner in &self.corners {
                    visit(plane + corner, out);
                    out += self.depth;
                }
            }
        }
    }

    /// The channels that are taken eight at a time, four at a time and alone.
    fn channels(&self) -> [Range<usize>; 3] {
        let [eights, fours] = [8, 4].map(|lanes| self.depth / lanes * lanes);
        [0..eights, eights..fours, fours..self.depth]
    }

    fn gather<F: Number, const N: usize>(&self, channels: Range<usize>, x: &[F], y: &mut [F]) {
        self.each::<N>(x.len(), channels, |first, out| {
            y[out..out + N].copy_from_slice(&self.pooled::<F, N>(x, first));
        });
    }

    fn spread<F: Number, const N: usize>(
        &self,
        channels: Range<usize>,
        x: &[F],
        error: &[F],
        input_error: &mut [F],
    ) {
        let (zero, one) = (F::default(), F::narrow(1.0));
        self.each::<N>(x.len(), channels, |first, out| {
            let mut add = |at: usize, errors: [F; N]| {
                let sums = lanewise(lanes(input_error, at), errors, |a, b| a + b);
                input_error[at..at + N].copy_from_slice(&sums);
            };
            let mut left = lanes::<F, N>(error, out);
            if !self.largest {
                return self.taps.iter().for_each(|offset| add(first + offset, self.shared(left)));
            }
            let largest = self.pooled(x, first);
            for offset in &self.taps {
                let values = lanes(x, first + offset);
                let hits = lanewise(values, largest, |a, b| if a == b { one } else { zero });
                let taken = lanewise(left, hits, |a, b| a * b);
                left = lanewise(left, taken, |a, b| a - b);
                add(first + offset, taken);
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
        let [eights, fours, others] = self.channels();
        self.gather::<F, 8>(eights, x, y);
        self.gather::<F, 4>(fours, x, y);
        self.gather::<F, 1>(others, x, y);
    }

    fn backward(&self, x: &[F], error: &[F], input_error: &mut [F]) {
        let [eights, fours, others] = self.channels();
        input_error.fill(F::default());
        self.spread::<F, 8>(eights, x, error, input_error);
        self.spread::<F, 4>(fours, x, error, input_error);
        self.spread::<F, 1>(others, x, error, input_error);
    }
}
