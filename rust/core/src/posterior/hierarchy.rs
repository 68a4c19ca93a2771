//! The priors of a group model, and a stand-in for each participant's likelihood.

use crate::{Result, ensure};

/// ```text
/// theta[i][k] = offsets[k] + sum over j with targets[j] = k of design[i][j] * coefficient[j]
/// theta[i][varying[v]] += scales[v] * spread[v] * deviation[i][v]
/// ```
/// for participant `i` and parameter `k`. Every coefficient, spread and deviation is standard
/// normal a priori, so `|spread|` is half-normal. With its sign left free the posterior is smooth
/// at zero, where a logarithm would have a long tail.
///
/// A *draw* holds the spreads, the coefficients, then each participant's `theta`.
#[derive(Clone, Copy)]
pub struct Hierarchy<'a> {
    pub offsets: &'a [f64],
    pub targets: &'a [usize],
    /// A row per participant. Each parameter's first column is constant: it carries the mean.
    pub design: &'a [f64],
    pub varying: &'a [usize],
    pub scales: &'a [f64],
}

/// The rough shape of each participant's log-likelihood in `d = theta - offsets`: the quadratic
/// `slope·d - d·curvature·d / 2`, and in each parameter perhaps a wall.
///
/// The truer the shapes, the faster chains mix; the posterior is the same whatever they are.
#[derive(Clone, Copy)]
pub struct Shapes<'a> {
    pub slopes: &'a [f64],
    /// Symmetric and positive semi-definite.
    pub curvatures: &'a [f64],
    /// The place and the width of each. A width is negative for a wall below, and zero for none.
    /// After the participants come the walls of the group means.
    pub walls: &'a [f64],
    /// If given, the quadratics and walls are those of `theta` less the curve.
    pub curve: Option<Curve<'a>>,
}

/// A ridge that all the likelihoods share: the other parameters as a spline in the `driver`.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    pub driver: usize,
    /// Where the first piece begins, and the length of each.
    pub start: f64,
    pub spacing: f64,
    /// For each piece and parameter, a cubic in the distance into the piece, highest power first.
    pub cubics: &'a [[f64; 4]],
}

impl Hierarchy<'_> {
    pub fn parameters(&self) -> usize {
        self.offsets.len()
    }

    pub fn participants(&self) -> usize {
        self.design.len().checked_div(self.targets.len()).unwrap_or(0)
    }

    /// The number of coordinates that the sampler moves.
    pub fn dimension(&self) -> usize {
        self.targets.len() + (1 + self.participants()) * self.varying.len()
    }

    pub fn draw_size(&self) -> usize {
        self.varying.len() + self.targets.len() + self.participants() * self.parameters()
    }

    /// The coefficient that is a parameter's group mean.
    pub(super) fn mean_of(&self, parameter: usize) -> usize {
        self.targets.partition_point(|&target| target < parameter)
    }

    pub(super) fn check(&self, shapes: Shapes) -> Result<()> {
        let (count, size) = (self.participants(), self.parameters());
        ensure!(
            count > 0
                && self.design.len() == count * self.targets.len()
                && self.scales.len() == self.varying.len()
                && self.targets.iter().chain(self.varying).all(|&parameter| parameter < size)
                && self.targets.is_sorted()
                && (0..size).all(|parameter| self.targets.contains(&parameter))
                && self.varying.is_sorted_by(|a, b| a < b),
            "the parts of a hierarchy must agree on the participants and the parameters"
        );
        ensure!(
            shapes.slopes.len() == count * size
                && shapes.curvatures.len() == count * size * size
                && shapes.walls.len() == (count + 1) * size * 2,
            "each participant needs a shape in {size} parameters"
        );
        ensure!(
            shapes.curve.is_none_or(|curve| curve.driver < size && curve.cubics.len() >= size),
            "a curve needs a driver and a cubic for each parameter"
        );
        Ok(())
    }
}
