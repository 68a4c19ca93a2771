//! BFGS from one start, an evaluation at a time.
//!
//! The line search asks for the weak Wolfe conditions, under which BFGS also follows the kinks that
//! clipped updates put in a likelihood.

use super::Plan;
use crate::matrix::{Matrix, dot, moved};

/// In prior standard deviations. Longer steps leap into regions where beliefs run away.
const LONGEST_STEP: f64 = 1.0;
const SUFFICIENT_DECREASE: f64 = 1e-4;
const SUFFICIENT_FLATTENING: f64 = 0.9;

/// An evaluated position. The cost is minus the log joint, up to a constant.
#[derive(Debug, Clone)]
pub(super) struct Point {
    pub position: Vec<f64>,
    pub log_likelihood: f64,
    /// Infinite where the likelihood or its gradient is not finite.
    pub cost: f64,
    pub gradient: Vec<f64>,
}

impl Point {
    /// Adds the prior to `answer`, which is the log-likelihood and then its gradient.
    pub fn of_posterior((position, answer): (&[f64], &[f64])) -> Self {
        let valid = answer.iter().all(|value| value.is_finite());
        Self {
            position: position.to_vec(),
            log_likelihood: answer[0],
            cost: if valid { 0.5 * dot(position, position) - answer[0] } else { f64::INFINITY },
            gradient: moved(position, -1.0, &answer[1..]),
        }
    }

    pub fn is_valid(&self) -> bool {
        self.cost.is_finite()
    }
}

/// A multiple of the direction, with the cost and its slope there.
#[derive(Debug, Clone, Copy)]
struct Trial {
    length: f64,
    cost: f64,
    slope: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Descent {
    pub here: Point,
    /// The estimate of the inverse Hessian.
    pub inverse: Matrix,
    /// The position to evaluate next, until the descent ends.
    pub wanted: Option<Vec<f64>>,
    pub evaluations: usize,
    /// Whether it wins ties with other descents.
    pub is_favoured: bool,
    direction: Vec<f64>,
    length: f64,
    /// The longest trial that was too short, and the shortest that was too long.
    short: Option<(Trial, Point)>,
    long: Option<Trial>,
}

impl Descent {
    pub fn new(here: Point, inverse: Matrix, plan: &Plan) -> Self {
        let mut descent = Self {
            here,
            inverse,
            wanted: None,
            evaluations: 0,
            is_favoured: false,
            direction: Vec::new(),
            length: 0.0,
            short: None,
            long: None,
        };
        descent.aim(plan);
        descent
    }

    /// How far the cost would fall if the estimate of the Hessian were right.
    pub fn expected_gain(&self) -> f64 {
        -0.5 * dot(&self.direction, &self.here.gradient)
    }

    /// Takes the evaluation of `wanted`.
    pub fn advance(&mut self, point: Point, plan: &Plan) {
        self.evaluations += 1;
        let origin =
            Trial { length: 0.0, cost: self.here.cost, slope: -2.0 * self.expected_gain() };
        let slope = dot(&self.direction, &point.gradient);
        let trial = Trial { length: self.length, cost: point.cost, slope };
        let rounding = 8.0 * plan.epsilon * origin.cost.abs();
        if trial.cost > origin.cost + SUFFICIENT_DECREASE * trial.length * origin.slope + rounding {
            self.long = Some(trial);
        } else if slope < SUFFICIENT_FLATTENING * origin.slope && trial.length < self.longest() {
            self.short = Some((trial, point));
        } else {
            self.learn(&point);
            self.here = point;
            return self.aim(plan);
        }

        let short = self.short.as_ref().map_or(origin, |(trial, _)| *trial);
        match self.long {
            None => self.try_length(4.0 * short.length),
            Some(long) if (short.length - long.length) * origin.slope > plan.tolerance() => {
                self.try_length(interpolate(short, long));
            }
            Some(_) => self.stop(),
        }
    }

    /// Ends at the best point so far.
    pub fn stop(&mut self) {
        self.wanted = None;
        if let Some((_, point)) = self.short.take() {
            self.here = point;
        }
    }

    fn aim(&mut self, plan: &Plan) {
        self.direction = self.inverse.times(&self.here.gradient);
        self.direction.iter_mut().for_each(|entry| *entry = -*entry);
        (self.short, self.long, self.wanted) = (None, None, None);
        if self.expected_gain() > plan.tolerance() && self.longest() > 0.0 {
            self.try_length(1.0);
        }
    }

    fn longest(&self) -> f64 {
        LONGEST_STEP / dot(&self.direction, &self.direction).sqrt()
    }

    fn try_length(&mut self, length: f64) {
        self.length = length.min(self.longest());
        self.wanted = Some(moved(&self.here.position, self.length, &self.direction));
    }

    /// The BFGS update for a move to `next`.
    fn learn(&mut self, next: &Point) {
        let step = moved(&next.position, -1.0, &self.here.position);
        let change = moved(&next.gradient, -1.0, &self.here.gradient);
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            let image = self.inverse.times(&change);
            let weight = 1.0 + dot(&change, &image) / curvature;
            self.inverse = Matrix::square(step.len(), |row, column| {
                let cross = step[row] * image[column] + image[row] * step[column];
                self.inverse[row][column]
                    + (weight * (step[row] * step[column]) - cross) / curvature
            });
        }
    }
}

/// The minimum of the cubic through both trials, kept away from either.
fn interpolate(short: Trial, long: Trial) -> f64 {
    let width = long.length - short.length;
    let bend = short.slope + long.slope - 3.0 * (long.cost - short.cost) / width;
    let root = (bend * bend - short.slope * long.slope).sqrt();
    let share = 1.0 - (long.slope + root - bend) / (long.slope - short.slope + 2.0 * root);
    short.length + width * if share.is_finite() { share.clamp(0.1, 0.7) } else { 0.4 }
}
