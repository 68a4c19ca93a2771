//! The Hessian at a point, from differences of exact gradients on either side of it.

use super::Plan;
use super::descent::{Descent, Point};
use crate::matrix::{Matrix, moved};

/// A positive definite Hessian.
pub(super) struct Curvature {
    pub inverse: Matrix,
    pub ln_determinant: f64,
    /// What a Newton step would still gain.
    pub gain: f64,
}

/// A step up and a step down each axis, small beside the posterior's width.
pub(super) fn probes(descent: &Descent, plan: &Plan) -> Vec<Vec<f64>> {
    let centre = &descent.here.position;
    let probe = |at: usize| {
        let (axis, mut position) = (at / 2, centre.clone());
        let width = descent.inverse[axis][axis].max(1e-4).sqrt().min(1.0);
        position[axis] += [4.0, -4.0][at % 2] * plan.epsilon.cbrt() * width;
        position
    };
    (0..2 * centre.len()).map(probe).collect()
}

impl Curvature {
    pub fn measure(centre: &Point, probes: &[Point]) -> Option<Self> {
        let column = |(axis, pair): (usize, &[Point])| {
            let slope = |from: &Point, to: &Point| -> Vec<f64> {
                let step = to.position[axis] - from.position[axis];
                moved(&to.gradient, -1.0, &from.gradient).iter().map(|rise| rise / step).collect()
            };
            let (up, down) = (slope(centre, &pair[0]), slope(centre, &pair[1]));
            // A difference across a kink measures the jump of the gradient, and not a curvature.
            match (up[axis].abs(), down[axis].abs()) {
                (above, below) if above > 1.1 * below => down,
                (above, below) if below > 1.1 * above => up,
                _ => slope(&pair[1], &pair[0]),
            }
        };
        let columns: Vec<_> = probes.chunks_exact(2).enumerate().map(column).collect();
        let hessian = Matrix::square(columns.len(), |row, column| {
            0.5 * (columns[row][column] + columns[column][row])
        });
        let (inverse, ln_determinant) = hessian.inverse()?;
        let gain = least_gain(&inverse, centre, probes);
        Some(Self { inverse, ln_determinant, gain })
    }
}

/// On a kink no gradient vanishes, but a mixture of those on its sides does. This finds the mixture
/// that promises least, by conditional gradient steps.
fn least_gain(inverse: &Matrix, centre: &Point, probes: &[Point]) -> f64 {
    let mut mixture = centre.gradient.clone();
    for probe in probes.iter().cycle().take(4 * probes.len()) {
        let towards = moved(&probe.gradient, -1.0, &mixture);
        let share = -inverse.between(&mixture, &towards) / inverse.between(&towards, &towards);
        if share > 0.0 {
            mixture = moved(&mixture, share.min(1.0), &towards);
        }
    }
    0.5 * inverse.between(&mixture, &mixture)
}
