//! A multivariate normal as a differentiable map from standard normal noise.

use crate::matrix::{Matrix, dot, fill, total};

/// The density proportional to `exp(linear·x - x·precision·x / 2)`.
///
/// With `precision = L Lᵀ`, noise `z` maps to `x = L⁻ᵀ (L⁻¹ linear + z)`. A field that ends in
/// `_slope` is the derivative of `f(x) + ln_jacobian`, for the `f` last given to `pull_back`.
#[derive(Clone)]
pub(super) struct Gaussian {
    pub precision: Matrix,
    pub linear: Vec<f64>,
    /// `L⁻¹`.
    pub whitener: Matrix,
    /// `L⁻¹ linear`.
    pub centre: Vec<f64>,
    pub precision_slope: Matrix,
    pub linear_slope: Vec<f64>,
    factor: Matrix,
    scratch: Matrix,
}

impl Gaussian {
    pub fn new(size: usize) -> Self {
        let (matrix, vector) = (|| Matrix::zeros(size, size), || vec![0.0; size]);
        Self {
            precision: matrix(),
            linear: vector(),
            whitener: matrix(),
            centre: vector(),
            precision_slope: matrix(),
            linear_slope: vector(),
            factor: matrix(),
            scratch: matrix(),
        }
    }

    /// Follows a change of `linear` or of the lower triangle of `precision`, and returns the
    /// logarithm of the map's Jacobian determinant.
    pub fn factorise(&mut self) -> f64 {
        let ln_jacobian = self.precision.factorise(&mut self.factor, &mut self.whitener);
        self.recentre();
        ln_jacobian
    }

    /// Follows a change of `linear` alone.
    pub fn recentre(&mut self) {
        fill(&mut self.centre, |i| dot(&self.whitener[i], &self.linear));
    }

    pub fn place(&self, noise: &[f64], point: &mut [f64]) {
        let size = noise.len();
        fill(point, |j| total(j..size, |i| self.whitener[i][j] * (self.centre[i] + noise[i])));
    }

    /// The inverse of `place`.
    pub fn locate(&self, point: &[f64], noise: &mut [f64]) {
        let size = point.len();
        fill(noise, |j| total(j..size, |i| self.factor[i][j] * point[i]) - self.centre[j]);
    }

    /// From the gradient of some `f` at the point that `noise` maps to, finds all the slopes.
    pub fn pull_back(&mut self, noise: &[f64], gradient: &[f64], noise_slope: &mut [f64]) {
        let (size, whitener, centre) = (noise.len(), &self.whitener, &self.centre);
        fill(noise_slope, |i| dot(&whitener[i], gradient));
        fill(&mut self.linear_slope, |j| total(j..size, |i| whitener[i][j] * noise_slope[i]));
        // The slope in `L⁻¹ precision L⁻ᵀ`: through the mean, the Cholesky factor and the Jacobian.
        self.precision_slope.fill(|i, j| {
            let mean = noise_slope[i] * centre[j] + noise_slope[j] * centre[i];
            -0.5 * (mean + noise[i.max(j)] * noise_slope[i.min(j)] + f64::from(i == j))
        });
        self.scratch.fill(|i, j| total(j..size, |k| self.precision_slope[i][k] * whitener[k][j]));
        self.precision_slope.fill(|i, j| total(i..size, |k| whitener[k][i] * self.scratch[k][j]));
    }
}
