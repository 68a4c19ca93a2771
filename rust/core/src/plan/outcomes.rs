//! What observing some inputs may bring, as weighted branches.
//!
//! Discrete draws are enumerated and normal ones integrated on a grid. Any other is sampled.

use std::f64::consts::PI;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::filter::uniforms;
use crate::num::{Precision, Program, Real, Sym, sum};
use crate::rules::chance::{self, Chance};
use crate::rules::{Beliefs, Network, Rule};

/// Beyond so many standard deviations lies less than 1e-10 of a normal distribution.
const FARTHEST_POINT: f64 = 6.5;
const FEWEST_SAMPLES: usize = 32;

/// The coordinates of a branch.
enum Axes {
    /// An index for each pick, of so many options, then a standard normal per dimension.
    Grid { picks: Vec<usize>, dimensions: usize, gaussian: bool },
    /// So many uniform numbers.
    Samples(usize),
}

pub struct Outcomes {
    /// From the slots after the predictions and a branch, to the probability of the branch's picks
    /// and the outcome.
    program: Program,
    axes: Axes,
    /// The number of columns of each input.
    widths: Vec<usize>,
}

/// Each coordinate of every branch, and the weights of their continuous parts.
pub struct Branches {
    pub coordinates: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
}

impl Outcomes {
    pub fn new(network: &Network, precision: Precision, inputs: &[usize]) -> Result<Self> {
        let (structure, uniforms) = (&network.structure, network.uniforms_to_draw(inputs)?);
        let widths = inputs.iter().map(|&node| network.kind(node).support().len()).collect();
        let slots = structure.slots();
        let mut asked = Branch::at(&[], &[]);
        network.draw(&Beliefs::new(structure, vec![1.0; slots]), inputs, &mut asked);

        if asked.asked_uniform {
            let program = Program::record(precision, slots + uniforms, |given| {
                let beliefs = Beliefs::new(structure, given[..slots].to_vec());
                let drawn = network.draw(&beliefs, inputs, &mut chance::reading(&given[slots..]));
                [vec![1.0.into()], drawn.concat()].concat()
            });
            return Ok(Self { program, axes: Axes::Samples(uniforms), widths });
        }
        let first_normal = slots + asked.options.len();
        let exact = Program::record(precision, first_normal + asked.normals_taken, |given| {
            let beliefs = Beliefs::new(structure, given[..slots].to_vec());
            let mut branch = Branch::at(&given[slots..first_normal], &given[first_normal..]);
            let drawn = network.draw(&beliefs, inputs, &mut branch);
            [vec![branch.probability], drawn.concat()].concat()
        });
        let gaussian = (first_normal..exact.inputs())
            .all(|normal| varying(&exact.derivative(normal), first_normal).is_empty());
        let program = if gaussian { with_a_normal_per_column(&exact, first_normal) } else { exact };
        let dimensions = program.inputs() - first_normal;
        Ok(Self {
            program,
            axes: Axes::Grid { picks: asked.options, dimensions, gaussian },
            widths,
        })
    }

    /// The number of columns in an outcome.
    pub fn width(&self) -> usize {
        self.widths.iter().sum()
    }

    pub fn coordinates(&self) -> usize {
        match &self.axes {
            Axes::Grid { picks, dimensions, .. } => picks.len() + dimensions,
            Axes::Samples(uniforms) => *uniforms,
        }
    }

    /// Whether the outcome is normal, once its discrete part is known.
    pub fn is_gaussian(&self) -> bool {
        matches!(self.axes, Axes::Grid { gaussian: true, .. })
    }

    pub fn is_discrete(&self) -> bool {
        matches!(self.axes, Axes::Grid { dimensions: 0, .. })
    }

    /// The probability of a branch's discrete part, and each input's values in it.
    pub fn at<T: Real>(&self, predicted: &Beliefs<T>, branch: &[T]) -> (T, Vec<Vec<T>>) {
        let outputs = self.program.eval(&[predicted.values(), branch].concat());
        let mut columns = outputs[1..].iter().copied();
        (outputs[0], self.widths.iter().map(|&n| columns.by_ref().take(n).collect()).collect())
    }

    /// The number of branches, which may be far too many to list.
    pub fn count(&self, points: usize) -> f64 {
        match &self.axes {
            Axes::Grid { picks, dimensions, .. } => {
                let discrete: f64 = picks.iter().map(|&options| options as f64).product();
                discrete * (points as f64).powi(*dimensions as i32)
            }
            Axes::Samples(_) => points.max(FEWEST_SAMPLES) as f64,
        }
    }

    /// With so many `points` in each continuous dimension.
    pub fn branches(&self, points: usize) -> Branches {
        let count = self.count(points) as usize;
        let Axes::Grid { picks, dimensions, .. } = &self.axes else {
            let coordinates = (0..self.coordinates()).map(|axis| strata(count, axis)).collect();
            return Branches { coordinates, weights: vec![1.0 / count as f64; count] };
        };
        let indexes = |&options: &usize| (0..options).map(|index| (index as f64, 1.0)).collect();
        let axes = picks.iter().map(indexes).chain((0..*dimensions).map(|_| normal_points(points)));
        let (mut weights, mut stride) = (vec![1.0; count], 1);
        let spread = |axis: Vec<(f64, f64)>| {
            let repeats = stride;
            let points = axis.iter().flat_map(|point| std::iter::repeat_n(point, repeats)).cycle();
            stride *= axis.len();
            let weigh = |(weight, &(place, factor)): (&mut f64, &(f64, f64))| {
                *weight *= factor;
                place
            };
            weights.iter_mut().zip(points).map(weigh).collect()
        };
        Branches { coordinates: axes.map(spread).collect(), weights }
    }
}

/// Places and weights that stand for a standard normal, with exactly its mean and variance.
///
/// A maximum over actions has kinks. Even spacing then converges with the square of the number of
/// points, and Gauss-Hermite points only with the number itself.
fn normal_points(count: usize) -> Vec<(f64, f64)> {
    let spacing = (2.0 * PI / count as f64).sqrt().min(2.0 * FARTHEST_POINT / count as f64);
    let places = (0..count).map(|at| (at as f64 - (count - 1) as f64 / 2.0) * spacing);
    let points: Vec<_> = places.map(|place| (place, (-0.5 * place * place).exp())).collect();
    let total: f64 = points.iter().map(|(_, density)| density).sum();
    let variance = points.iter().map(|(x, density)| x * x * density).sum::<f64>() / total;
    let scale = if count > 1 { variance.sqrt().recip() } else { 1.0 };
    points.iter().map(|(place, density)| (place * scale, density / total)).collect()
}

/// An axis of a Latin hypercube: the middles of `count` equal parts of the unit interval, shuffled.
fn strata(count: usize, axis: usize) -> Vec<f64> {
    let mut keyed: Vec<_> = uniforms(0, axis as u64).zip(0..count).collect();
    keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
    keyed.iter().map(|&(_, part)| (part as f64 + 0.5) / count as f64).collect()
}

/// The outputs that depend on any input from `first` on.
fn varying(program: &Program, first: usize) -> Vec<usize> {
    let depends = program.dependence(|input| input >= first);
    (0..program.outputs().len()).filter(|&at| depends[program.outputs()[at] as usize]).collect()
}

/// For a program that is affine in its normals: one with the same distribution that takes a normal
/// per continuous column, through the Cholesky factor of their covariance.
fn with_a_normal_per_column(exact: &Program, first_normal: usize) -> Program {
    let columns = varying(exact, first_normal);
    Program::record(exact.precision(), first_normal + columns.len(), |given| {
        let (known, normals) = given.split_at(first_normal);
        let mut centre = known.to_vec();
        centre.resize(exact.inputs(), 0.0.into());
        let slopes: Vec<_> = (first_normal..exact.inputs())
            .map(|normal| exact.derivative(normal).eval(&centre))
            .collect();
        let dot = |a: &[Sym], b: &[Sym]| sum(a.iter().zip(b).map(|(&a, &b)| a * b));
        let (mut outputs, mut factor) = (exact.eval(&centre), Vec::<Vec<Sym>>::new());
        for &column in &columns {
            let covariance = |other: usize| sum(slopes.iter().map(|by| by[column] * by[other]));
            let mut row = Vec::new();
            for (earlier, &other) in factor.iter().zip(&columns) {
                let (left, pivot) = (covariance(other) - dot(&row, earlier), earlier[row.len()]);
                row.push(pivot.above(0.0).select(left / pivot, 0.0));
            }
            row.push((covariance(column) - dot(&row, &row)).at_least(0.0).sqrt());
            outputs[column] = outputs[column] + dot(&row, normals);
            factor.push(row);
        }
        outputs
    })
}

/// Answers a draw with given coordinates, or past their end with zeros, and notes what it asked for.
struct Branch<'a, T> {
    picks: &'a [T],
    normals: &'a [T],
    probability: T,
    /// For each pick so far.
    options: Vec<usize>,
    normals_taken: usize,
    asked_uniform: bool,
    deviations: FxHashMap<usize, T>,
}

impl<'a, T: Real> Branch<'a, T> {
    fn at(picks: &'a [T], normals: &'a [T]) -> Self {
        Self {
            picks,
            normals,
            probability: 1.0.into(),
            options: Vec::new(),
            normals_taken: 0,
            asked_uniform: false,
            deviations: FxHashMap::default(),
        }
    }
}

impl<T: Real> Chance<T> for Branch<'_, T> {
    fn uniform(&mut self) -> T {
        self.asked_uniform = true;
        0.5.into()
    }

    fn normal(&mut self) -> T {
        self.normals_taken += 1;
        self.normals.get(self.normals_taken - 1).copied().unwrap_or_else(|| 0.0.into())
    }

    fn pick(&mut self, weights: &[T]) -> Vec<T> {
        let index = self.picks.get(self.options.len()).copied().unwrap_or_else(|| 0.0.into());
        self.options.push(weights.len());
        let flags: Vec<_> =
            (0..weights.len()).map(|at| index.equals(at as f64).select(1.0, 0.0)).collect();
        let weight = sum(flags.iter().zip(weights).map(|(&flag, &weight)| flag * weight));
        self.probability = self.probability * (weight / sum(weights.iter().copied()));
        flags
    }

    fn deviations(&mut self) -> &mut FxHashMap<usize, T> {
        &mut self.deviations
    }
}
