//! Straightens a curved ridge of the likelihood.
//!
//! A higher volatility at one level makes up for a lower one at the level below, ever more so as
//! it grows. So as the *driver* moves, the other parameters follow a curve: the group mean follows
//! its average, and each participant follows the rest as far as their own data would pull them.
//! The driver stays as it is, so the map preserves volume.

use super::hierarchy::{Curve, Hierarchy};
use crate::matrix::{Matrix, fill, total};

#[derive(Clone)]
pub(super) struct Bend<'a> {
    hierarchy: Hierarchy<'a>,
    curve: Curve<'a>,
    /// The diagonal of each participant's curvature.
    stiffness: Matrix,
    /// For each participant, the curve less its average, and the curve's derivative.
    departures: Matrix,
    tangents: Matrix,
    average: Vec<f64>,
}

/// What the bend moves. `deviations` and `thetas` have a row per participant.
pub(super) struct Values<'v> {
    pub sds: &'v [f64],
    pub coefficients: &'v mut [f64],
    pub deviations: &'v mut [f64],
    pub thetas: &'v mut [f64],
}

impl<'a> Bend<'a> {
    pub fn new(hierarchy: Hierarchy<'a>, curve: Curve<'a>, curvatures: &[f64]) -> Self {
        let (count, size) = (hierarchy.participants(), hierarchy.parameters());
        let zeros = || Matrix::zeros(count, size);
        let mut stiffness = zeros();
        stiffness.fill(|at, k| curvatures[(at * size + k) * size + k]);
        let average = vec![0.0; size];
        Self { hierarchy, curve, stiffness, departures: zeros(), tangents: zeros(), average }
    }

    /// Moves the values along the curve, or with a `sign` of -1 back.
    pub fn apply(&mut self, values: Values, sign: f64) {
        let Values { sds, coefficients, deviations, thetas } = values;
        let size = self.hierarchy.parameters();
        self.follow(thetas);
        for (k, average) in self.average.iter().enumerate() {
            let mean = self.hierarchy.mean_of(k);
            coefficients[mean] += sign * average / self.hierarchy.design[mean];
        }
        for (at, theta) in thetas.chunks_exact_mut(size).enumerate() {
            (0..size).for_each(|k| theta[k] += sign * self.average[k]);
            for (v, &k) in self.hierarchy.varying.iter().enumerate() {
                let shift = sign * share(sds[v], self.stiffness[at][k]).0 * self.departures[at][k];
                deviations[at * sds.len() + v] += shift;
                theta[k] += sds[v] * shift;
            }
        }
    }

    /// Adds what `apply` contributes to the slopes in the sds and in each participant's driver.
    /// `results` holds the likelihoods and their gradients, and the values are those it left.
    pub fn pull_back(&self, values: Values, results: &mut [f64], sd_slopes: &mut [f64]) {
        let (Values { sds, coefficients, deviations, .. }, hierarchy) = (values, self.hierarchy);
        let (count, size) = (hierarchy.participants(), hierarchy.parameters());
        let (driver, slope) = (self.curve.driver, |at: usize, k: usize| at * (1 + size) + 1 + k);
        for k in (0..size).filter(|&k| k != driver) {
            let mean = hierarchy.mean_of(k);
            let mut average_slope = total(0..count, |at| results[slope(at, k)])
                - coefficients[mean] / hierarchy.design[mean];
            if let Ok(v) = hierarchy.varying.binary_search(&k) {
                for at in 0..count {
                    let (share, growth) = share(sds[v], self.stiffness[at][k]);
                    let theta_slope = results[slope(at, k)];
                    let shift_slope = sds[v] * theta_slope - deviations[at * sds.len() + v];
                    sd_slopes[v] +=
                        self.departures[at][k] * (theta_slope * share + shift_slope * growth);
                    results[slope(at, driver)] += shift_slope * share * self.tangents[at][k];
                    average_slope -= shift_slope * share;
                }
            }
            for at in 0..count {
                results[slope(at, driver)] += average_slope / count as f64 * self.tangents[at][k];
            }
        }
    }

    /// Evaluates the curve at each participant's driver.
    fn follow(&mut self, thetas: &[f64]) {
        let Curve { driver, start, spacing, cubics } = self.curve;
        let (count, size) = (self.hierarchy.participants(), self.hierarchy.parameters());
        for (at, theta) in thetas.chunks_exact(size).enumerate() {
            // The first and last pieces go on for ever; the cast takes a negative number to 0.
            let piece = (((theta[driver] - start) / spacing) as usize).min(cubics.len() / size - 1);
            let x = theta[driver] - start - spacing * piece as f64;
            for k in (0..size).filter(|&k| k != driver) {
                let [a, b, c, d] = cubics[piece * size + k];
                self.departures[at][k] = ((a * x + b) * x + c) * x + d;
                self.tangents[at][k] = (3.0 * a * x + 2.0 * b) * x + c;
            }
        }
        fill(&mut self.average, |k| total(0..count, |at| self.departures[at][k]) / count as f64);
        for at in 0..count {
            self.departures[at].iter_mut().zip(&self.average).for_each(|(own, all)| *own -= all);
        }
    }
}

/// How far a deviation follows a move of its likelihood's peak, and that share's derivative in `sd`.
fn share(sd: f64, stiffness: f64) -> (f64, f64) {
    let variance = (1.0 + sd * sd * stiffness).recip();
    (sd * stiffness * variance, stiffness * variance * (2.0 * variance - 1.0))
}
