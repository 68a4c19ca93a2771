//! One problem's search: descents from several starts, then the curvature at the best.

use strum::IntoStaticStr;

use super::Plan;
use super::curvature::{Curvature, probes};
use super::descent::{Descent, Point};
use crate::matrix::{Matrix, dot, moved};

/// How often a descent that ended short of a mode goes on, with the measured curvature.
const RESUMPTIONS: usize = 3;
/// Evaluations per parameter after which a descent knows its curvature, counts as slow, and ends.
const INFORMED: usize = 4;
const SLOW: usize = 16;
const EXHAUSTED: usize = 130;
/// In prior standard deviations: descents further apart than this are never merged.
const NEAR: f64 = 0.5;
/// Kinks split a peak into modes whose costs differ by less than this. Such ties go to the first
/// start, so that more starts change an estimate only for a real gain.
const TIE: f64 = 1e-4;
/// Unstable updates put needles and cliffs in a likelihood, which hold next to no probability. A
/// best point that is no mode gives way to a mode whose cost is at most this much higher.
const CONCESSION: f64 = 4.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The gradient vanishes, and the Hessian is positive definite.
    Converged,
    /// The gradient does not vanish at the best point.
    Sloping,
    /// The Hessian is not positive definite at the best point.
    Indefinite,
    /// The best point borders on some where the likelihood is not finite.
    Edge,
    /// The likelihood is not finite at any starting point.
    Invalid,
}

/// The best point of a search. What could not be computed is NaN.
#[derive(Debug, Clone)]
pub struct Mode {
    pub status: Status,
    pub position: Vec<f64>,
    pub log_likelihood: f64,
    /// Laplace's approximation.
    pub log_evidence: f64,
    /// The inverse Hessian, row by row.
    pub covariance: Vec<f64>,
    pub evaluations: usize,
}

pub(super) struct Search {
    /// Starting points or, once the descents have ended, probes around the best.
    pending: Vec<Vec<f64>>,
    /// The best comes first.
    descents: Vec<Descent>,
    /// Those that a better one has outrun, though they went elsewhere.
    reserve: Vec<Descent>,
    /// The best point and its cost, once it has proved to be no mode.
    failed: Option<(Mode, f64)>,
    probing: bool,
    /// Whether a start was invalid, was slow, or ended away from the others: there may be several modes.
    rugged: bool,
    reinforced: bool,
    candidates_used: usize,
    resumptions: usize,
    evaluations: usize,
}

impl Search {
    pub fn new(plan: &Plan) -> Self {
        let mut search = Self {
            pending: Vec::new(),
            descents: Vec::new(),
            reserve: Vec::new(),
            failed: None,
            probing: false,
            rugged: false,
            reinforced: false,
            candidates_used: 0,
            resumptions: 0,
            evaluations: 0,
        };
        search.add_starts(plan.starts, plan);
        search
    }

    pub fn wanted(&self) -> impl Iterator<Item = &[f64]> {
        let steps = self.descents.iter().filter_map(|descent| descent.wanted.as_ref());
        steps.chain(&self.pending).map(Vec::as_slice)
    }

    /// Takes the evaluations of `wanted`, and gives the answer once there is one.
    pub fn advance(&mut self, points: Vec<Point>, plan: &Plan) -> Option<Mode> {
        self.evaluations += points.len();
        self.pending.clear();
        if std::mem::take(&mut self.probing) {
            return self.conclude(&points, plan).and_then(|mode| self.settle(mode, plan));
        }
        let mut points = points.into_iter();
        let moving = self.descents.iter_mut().filter(|descent| descent.wanted.is_some());
        for (descent, point) in moving.zip(&mut points) {
            self.rugged |= !point.is_valid() || descent.evaluations > SLOW * plan.dimension();
            descent.advance(point, plan);
            if descent.evaluations >= EXHAUSTED * plan.dimension() {
                descent.stop();
            }
        }
        for start in points {
            if start.is_valid() {
                // The prior's curvature is the least that a posterior usually has.
                let inverse = Matrix::identity(plan.dimension());
                let mut descent = Descent::new(start, inverse, plan);
                descent.is_favoured = descent.here.position == plan.candidates[0];
                self.descents.push(descent);
            } else {
                self.rugged = true;
                self.add_starts(1, plan);
            }
        }
        self.drop_needless_descents();
        if self.rugged && self.failed.is_none() && !std::mem::replace(&mut self.reinforced, true) {
            self.add_starts(plan.further_starts, plan);
        }
        if self.wanted().next().is_none() {
            // Only the favoured descent outlasts a better one.
            let Some(best) = self.descents.pop() else {
                return Some(self.mode(Status::Invalid, None, plan));
            };
            self.reserve.append(&mut self.descents);
            self.pursue(best, plan);
        }
        None
    }

    /// Goes on with this descent alone or, if it has ended, measures the curvature there.
    fn pursue(&mut self, descent: Descent, plan: &Plan) {
        if descent.wanted.is_none() {
            (self.pending, self.probing) = (probes(&descent, plan), true);
        }
        self.descents = vec![descent];
    }

    /// The answer, unless this point is no mode and another descent may yet end at one.
    fn settle(&mut self, mode: Mode, plan: &Plan) -> Option<Mode> {
        if mode.status == Status::Converged {
            return Some(mode);
        }
        let (failed, cost) = self.failed.get_or_insert((mode, self.descents[0].here.cost));
        self.reserve.sort_by(|one, other| other.here.cost.total_cmp(&one.here.cost));
        let Some(next) = self.reserve.pop().filter(|next| next.here.cost < *cost + CONCESSION)
        else {
            return Some(Mode { evaluations: self.evaluations, ..failed.clone() });
        };
        self.resumptions = 0;
        self.pursue(next, plan);
        None
    }

    fn add_starts(&mut self, count: usize, plan: &Plan) {
        let unused = &plan.candidates[self.candidates_used..];
        let taken = &unused[..count.min(unused.len())];
        self.pending.extend_from_slice(taken);
        self.candidates_used += taken.len();
    }

    fn drop_needless_descents(&mut self) {
        self.descents.sort_by(|one, other| one.here.cost.total_cmp(&other.here.cost));
        for at in (1..self.descents.len()).rev() {
            let (better, descent) = (&self.descents[..at], &self.descents[at]);
            let joined = better.iter().any(|other| share_a_bowl(&descent.here, &other.here));
            let outrun = is_outrun(descent, &better[0].here);
            let needless = match descent.is_favoured {
                true => outrun && descent.here.cost > better[0].here.cost + TIE,
                false => outrun || joined,
            };
            if needless {
                let dropped = self.descents.remove(at);
                self.reserve.extend((!joined).then_some(dropped));
                self.rugged |= !joined;
            }
        }
    }

    fn conclude(&mut self, probes: &[Point], plan: &Plan) -> Option<Mode> {
        let best = &self.descents[0].here;
        if !probes.iter().all(Point::is_valid) {
            return Some(self.mode(Status::Edge, None, plan));
        }
        let curvature = Curvature::measure(best, probes);
        let gain = curvature.as_ref().map(|curvature| curvature.gain);
        if gain.is_none_or(|gain| gain > 10.0 * plan.tolerance()) && self.resumptions < RESUMPTIONS
        {
            let inverse = (curvature.as_ref())
                .map_or_else(|| Matrix::identity(plan.dimension()), |known| known.inverse.clone());
            let resumed = Descent::new(best.clone(), inverse, plan);
            if resumed.wanted.is_some() {
                self.pursue(resumed, plan);
                self.resumptions += 1;
                return None;
            }
        }
        let status = match gain {
            None => Status::Indefinite,
            Some(gain) if gain <= 1000.0 * plan.tolerance() => Status::Converged,
            Some(_) => Status::Sloping,
        };
        Some(self.mode(status, curvature, plan))
    }

    fn mode(&self, status: Status, curvature: Option<Curvature>, plan: &Plan) -> Mode {
        let size = plan.dimension();
        let mut mode = Mode {
            status,
            position: vec![f64::NAN; size],
            log_likelihood: f64::NAN,
            log_evidence: f64::NAN,
            covariance: vec![f64::NAN; size * size],
            evaluations: self.evaluations,
        };
        if let Some(Descent { here, .. }) = self.descents.first() {
            (mode.position, mode.log_likelihood) = (here.position.clone(), here.log_likelihood);
            if let Some(curvature) = curvature {
                // The constants of the standard normal prior and of Laplace's formula cancel.
                mode.log_evidence = -here.cost - 0.5 * curvature.ln_determinant;
                mode.covariance = curvature.inverse.cells;
            }
        }
        mode
    }
}

/// Whether a descent has learnt its curvature, and by that cannot come near the best cost.
fn is_outrun(descent: &Descent, best: &Point) -> bool {
    let informed = descent.evaluations >= INFORMED * best.position.len();
    descent.wanted.is_none()
        || informed && descent.here.cost - best.cost > 2.0 + 100.0 * descent.expected_gain()
}

/// Whether two points are close, and their costs and slopes are those of one convex parabola.
fn share_a_bowl(worse: &Point, better: &Point) -> bool {
    let apart = moved(&worse.position, -1.0, &better.position);
    let (outer, inner) = (dot(&apart, &worse.gradient), dot(&apart, &better.gradient));
    let misfit = worse.cost - better.cost - 0.5 * (outer + inner);
    dot(&apart, &apart) < NEAR * NEAR && misfit.abs() <= 0.1 * (outer - inner) + TIE
}
