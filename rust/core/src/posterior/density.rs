//! The log posterior in the coordinates that the sampler moves.
//!
//! Were the log-likelihoods the quadratics of their [`Shapes`], then given the spreads the coefficients
//! would be normal, and given both so would each participant's deviations. The coordinates are the
//! spreads and the standard normal noise behind those two conditionals. They are non-centred where
//! the data say little and centred where they say much, for each participant, direction and spread.
//! [`Wall`] and [`Bend`] then deal with the two usual ways in which a likelihood is not normal.

use super::bend::{Bend, Values};
use super::gaussian::Gaussian;
use super::hierarchy::{Hierarchy, Shapes};
use super::wall::{Eased, Wall};
use crate::Result;
use crate::matrix::{Matrix, dot, fill, total};

/// From each participant's `theta`, fills in for each the log-likelihood and then its gradient.
pub type Likelihood<'a> = dyn Fn(&[f64], &mut [f64]) -> Result<()> + Sync + 'a;

/// A position holds the spreads, the coefficients' noise, then each participant's noise.
#[derive(Clone)]
pub struct Density<'a> {
    hierarchy: Hierarchy<'a>,
    likelihood: &'a Likelihood<'a>,
    group: Gaussian,
    /// The wall of each group mean, in units of its coefficient, and the last step towards it.
    walls: Vec<(Wall, Eased)>,
    members: Vec<Member<'a>>,
    bend: Option<Bend<'a>>,
    /// The signed standard deviation of each varying parameter.
    sds: Vec<f64>,
    coefficients: Vec<f64>,
    coefficient_slopes: Vec<f64>,
    deviations: Vec<f64>,
    thetas: Vec<f64>,
    results: Vec<f64>,
    scratch: Vec<f64>,
}

/// One participant.
#[derive(Clone)]
struct Member<'a> {
    design: &'a [f64],
    slope: &'a [f64],
    curvature: Matrix,
    /// The distribution of the deviations.
    conditional: Gaussian,
    /// The rows of `curvature` that vary, times their standard deviations, whitened.
    explained: Matrix,
    /// The quadratic in the participant's expected value, with the deviations integrated out.
    marginal_curvature: Matrix,
    marginal_slope: Vec<f64>,
    /// The expected value, less the offsets.
    expected: Vec<f64>,
    /// The quadratic's gradient at `expected`, in the parameters that vary.
    pull: Vec<f64>,
    /// The deviations as the conditional gives them, before any wall or bend.
    placed: Vec<f64>,
    walls: Vec<Wall>,
    eased: Vec<Eased>,
}

impl<'a> Density<'a> {
    pub fn new(
        hierarchy: Hierarchy<'a>,
        shapes: Shapes<'a>,
        likelihood: &'a Likelihood<'a>,
    ) -> Result<Self> {
        hierarchy.check(shapes)?;
        let (count, size) = (hierarchy.participants(), hierarchy.parameters());
        let (width, varying) = (hierarchy.targets.len(), hierarchy.varying.len());
        let wall = |at: usize, k: usize| {
            let pair = &shapes.walls[2 * (at * size + k)..];
            Wall { at: pair[0], width: pair[1] }
        };
        let member = |at: usize| {
            let curvature =
                Matrix::square(size, |k, l| shapes.curvatures[(at * size + k) * size + l]);
            Member {
                design: &hierarchy.design[at * width..][..width],
                slope: &shapes.slopes[at * size..][..size],
                curvature,
                conditional: Gaussian::new(varying),
                explained: Matrix::zeros(size, varying),
                marginal_curvature: Matrix::zeros(size, size),
                marginal_slope: vec![0.0; size],
                expected: vec![0.0; size],
                pull: vec![0.0; varying],
                placed: vec![0.0; varying],
                walls: hierarchy.varying.iter().map(|&k| wall(at, k)).collect(),
                eased: vec![Eased::default(); varying],
            }
        };
        let mean_wall = |k: usize| {
            let (wall, unit) = (wall(count, k), hierarchy.design[hierarchy.mean_of(k)]);
            (Wall { at: wall.at / unit, width: wall.width / unit }, Eased::default())
        };
        Ok(Self {
            hierarchy,
            likelihood,
            group: Gaussian::new(width),
            walls: (0..size).map(mean_wall).collect(),
            members: (0..count).map(member).collect(),
            bend: shapes.curve.map(|curve| Bend::new(hierarchy, curve, shapes.curvatures)),
            sds: vec![0.0; varying],
            deviations: vec![0.0; count * varying],
            coefficients: vec![0.0; width],
            coefficient_slopes: vec![0.0; width],
            thetas: vec![0.0; count * size],
            results: vec![0.0; count * (1 + size)],
            scratch: vec![0.0; width.max(varying)],
        })
    }

    pub fn hierarchy(&self) -> Hierarchy<'a> {
        self.hierarchy
    }

    /// The log posterior up to a constant. Where it is not finite, the gradient means nothing.
    pub fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let ln_prior = self.move_to(position);
        if !ln_prior.is_finite() {
            return Ok(f64::NEG_INFINITY);
        }
        (self.likelihood)(&self.thetas, &mut self.results)?;
        self.differentiate(position, gradient);
        Ok(ln_prior + self.results.iter().step_by(1 + self.hierarchy.parameters()).sum::<f64>())
    }

    pub fn write_draw(&mut self, position: &[f64], draw: &mut [f64]) {
        self.move_to(position);
        let values = position[..self.sds.len()].iter().chain(&self.coefficients);
        draw.iter_mut().zip(values.chain(&self.thetas)).for_each(|(cell, &value)| *cell = value);
    }

    /// The inverse of `write_draw`, for a draw whose spreads are not zero.
    pub fn position_of(&mut self, draw: &[f64]) -> Vec<f64> {
        let (hierarchy, count) = (self.hierarchy, self.sds.len());
        let (spreads, rest) = draw.split_at(count);
        let (coefficients, thetas) = rest.split_at(self.coefficients.len());
        self.condition(spreads);
        self.coefficients.copy_from_slice(coefficients);
        self.thetas.copy_from_slice(thetas);
        self.with_bend(|bend, values, _| bend.apply(values, -1.0));
        let (coefficients, thetas) = (&self.coefficients, &self.thetas);
        let mut position = spreads.to_vec();
        position.resize(hierarchy.dimension(), 0.0);
        let (group_noise, noise) = position[count..].split_at_mut(coefficients.len());
        let mut placed = coefficients.clone();
        for (k, (wall, _)) in self.walls.iter().enumerate() {
            let (mean, origin) = (&mut placed[hierarchy.mean_of(k)], wall.far_side());
            *mean = origin + wall.step_to(origin, *mean - origin);
        }
        self.group.locate(&placed, group_noise);
        let thetas = thetas.chunks_exact(hierarchy.parameters());
        for (at, (member, theta)) in self.members.iter_mut().zip(thetas).enumerate() {
            member.expect(hierarchy, &self.sds, coefficients);
            fill(&mut member.placed, |v| {
                let k = hierarchy.varying[v];
                let distance = theta[k] - hierarchy.offsets[k] - member.expected[k];
                member.walls[v].step_to(member.expected[k], distance) / self.sds[v]
            });
            member.conditional.locate(&member.placed, &mut noise[at * count..][..count]);
        }
        position
    }

    /// `work` also gets the likelihoods' results.
    fn with_bend(&mut self, work: impl FnOnce(&mut Bend, Values, &mut [f64])) {
        let Self { bend, sds, coefficients, deviations, thetas, results, .. } = self;
        if let Some(bend) = bend {
            work(bend, Values { sds, coefficients, deviations, thetas }, results);
        }
    }

    /// Sets up the conditionals for these spreads, and returns their log Jacobian.
    fn condition(&mut self, spreads: &[f64]) -> f64 {
        let (Hierarchy { targets, varying, scales, .. }, group) = (self.hierarchy, &mut self.group);
        fill(&mut self.sds, |v| scales[v] * spreads[v]);
        group.precision.fill(|j, l| f64::from(j == l));
        group.linear.fill(0.0);
        let mut ln_jacobian = 0.0;
        for member in &mut self.members {
            ln_jacobian += member.condition(varying, &self.sds);
            for (j, (&x, &k)) in member.design.iter().zip(targets).enumerate() {
                group.linear[j] += x * member.marginal_slope[k];
                let row = &member.marginal_curvature[k];
                for (l, cell) in group.precision[j][..=j].iter_mut().enumerate() {
                    *cell += x * member.design[l] * row[targets[l]];
                }
            }
        }
        ln_jacobian + group.factorise()
    }

    /// Finds the coefficients and the thetas, and returns the log prior of the position.
    fn move_to(&mut self, position: &[f64]) -> f64 {
        let (hierarchy, count) = (self.hierarchy, self.sds.len());
        let (spreads, rest) = position.split_at(count);
        let (group_noise, noise) = rest.split_at(self.coefficients.len());
        let mut ln_jacobian = self.condition(spreads);
        self.group.place(group_noise, &mut self.coefficients);
        for (k, (wall, eased)) in self.walls.iter_mut().enumerate() {
            let (mean, origin) = (&mut self.coefficients[hierarchy.mean_of(k)], wall.far_side());
            *eased = wall.ease(origin, *mean - origin);
            *mean = origin + eased.distance;
            ln_jacobian += eased.rate.ln();
        }
        let thetas = self.thetas.chunks_exact_mut(hierarchy.parameters());
        for (at, (member, theta)) in self.members.iter_mut().zip(thetas).enumerate() {
            member.expect(hierarchy, &self.sds, &self.coefficients);
            member.conditional.place(&noise[at * count..][..count], &mut member.placed);
            fill(theta, |k| hierarchy.offsets[k] + member.expected[k]);
            for (v, &k) in hierarchy.varying.iter().enumerate() {
                let step = self.sds[v] * member.placed[v];
                let eased = member.walls[v].ease(member.expected[k], step);
                theta[k] += eased.distance;
                self.deviations[at * count + v] = eased.distance / self.sds[v];
                ln_jacobian += eased.rate.ln();
                member.eased[v] = eased;
            }
        }
        self.with_bend(|bend, values, _| bend.apply(values, 1.0));
        let squares = [spreads, &self.coefficients, &self.deviations].map(|part| dot(part, part));
        ln_jacobian - 0.5 * squares.iter().sum::<f64>()
    }

    /// Carries the likelihoods' gradients back through `move_to`.
    fn differentiate(&mut self, position: &[f64], gradient: &mut [f64]) {
        let Hierarchy { targets, varying, scales, offsets, .. } = self.hierarchy;
        let (count, width) = (varying.len(), targets.len());
        let (group_noise, noise) = position[count..].split_at(width);
        let (sd_slopes, rest) = gradient.split_at_mut(count);
        let (group_slopes, noise_slopes) = rest.split_at_mut(width);
        sd_slopes.fill(0.0);
        self.with_bend(|bend, values, results| bend.pull_back(values, results, sd_slopes));
        let sds = &self.sds;
        fill(&mut self.coefficient_slopes, |j| -self.coefficients[j]);

        let results = self.results.chunks_exact_mut(1 + offsets.len());
        for (at, (member, result)) in self.members.iter_mut().zip(results).enumerate() {
            let (theta_slopes, own) = (&mut result[1..], at * count..(at + 1) * count);
            let Member { conditional, curvature, placed, design, pull, eased, .. } = member;
            let slopes = &mut self.scratch[..count];
            for (v, &k) in varying.iter().enumerate() {
                let Eased { distance, rate, drift, bend } = eased[v];
                let deviation = self.deviations[own.start + v];
                let distance_slope = theta_slopes[k] - deviation / sds[v];
                let step_slope = distance_slope * rate + bend;
                slopes[v] = step_slope * sds[v];
                sd_slopes[v] += step_slope * placed[v] + deviation * distance / (sds[v] * sds[v]);
                // From here on it is the slope in the expected value.
                theta_slopes[k] += distance_slope * drift + bend;
            }
            conditional.pull_back(&noise[own.clone()], slopes, &mut noise_slopes[own]);
            let Gaussian { linear_slope, precision_slope, .. } = conditional;
            for (v, &k) in varying.iter().enumerate() {
                let through = |u: usize| precision_slope[v][u] * curvature[k][varying[u]] * sds[u];
                sd_slopes[v] += linear_slope[v] * pull[v] + 2.0 * total(0..count, through);
            }
            for (j, &k) in targets.iter().enumerate() {
                let moved =
                    total(0..count, |v| linear_slope[v] * sds[v] * curvature[k][varying[v]]);
                self.coefficient_slopes[j] += design[j] * (theta_slopes[k] - moved);
            }
        }

        for (k, (_, eased)) in self.walls.iter().enumerate() {
            let slope = &mut self.coefficient_slopes[self.hierarchy.mean_of(k)];
            *slope = *slope * eased.rate + eased.bend;
        }
        let group = &mut self.group;
        group.pull_back(group_noise, &self.coefficient_slopes, group_slopes);
        // A step in parameter k's variance changes a marginal curvature M by -M[k] M[k]ᵀ, and a
        // marginal slope r by -M[k] r[k].
        for member in &self.members {
            for (v, &k) in varying.iter().enumerate() {
                let (direction, row) = (&mut self.scratch[..width], &member.marginal_curvature[k]);
                fill(direction, |j| member.design[j] * row[targets[j]]);
                let along = |j: usize| direction[j] * dot(&group.precision_slope[j], direction);
                let linear = dot(&group.linear_slope, direction) * member.marginal_slope[k];
                sd_slopes[v] -= 2.0 * sds[v] * (total(0..width, along) + linear);
            }
        }
        for (v, slope) in sd_slopes.iter_mut().enumerate() {
            *slope = *slope * scales[v] - position[v];
        }
    }
}

impl Member<'_> {
    /// Sets up the conditional for an expected value of zero, and integrates over it.
    fn condition(&mut self, varying: &[usize], sds: &[f64]) -> f64 {
        let Self { conditional, curvature, explained, slope, .. } = self;
        conditional
            .precision
            .fill(|v, u| sds[v] * sds[u] * curvature[varying[v]][varying[u]] + f64::from(v == u));
        fill(&mut conditional.linear, |v| sds[v] * slope[varying[v]]);
        let ln_jacobian = conditional.factorise();
        explained.fill(|k, v| {
            total(0..v + 1, |u| conditional.whitener[v][u] * sds[u] * curvature[k][varying[u]])
        });
        self.marginal_curvature.fill(|k, l| curvature[k][l] - dot(&explained[k], &explained[l]));
        fill(&mut self.marginal_slope, |k| slope[k] - dot(&explained[k], &conditional.centre));
        ln_jacobian
    }

    /// Moves the conditional to the expected value that these coefficients give.
    fn expect(&mut self, hierarchy: Hierarchy, sds: &[f64], coefficients: &[f64]) {
        self.expected.fill(0.0);
        for ((&x, &k), &coefficient) in self.design.iter().zip(hierarchy.targets).zip(coefficients)
        {
            self.expected[k] += x * coefficient;
        }
        fill(&mut self.pull, |v| {
            let k = hierarchy.varying[v];
            self.slope[k] - dot(&self.curvature[k], &self.expected)
        });
        fill(&mut self.conditional.linear, |v| sds[v] * self.pull[v]);
        self.conditional.recentre();
    }
}
