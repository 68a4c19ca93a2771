//! Finds the mode of many posteriors at once, and the curvature there.
//!
//! Parameters are standardised, so that their prior is a standard normal. The optimiser never calls
//! a likelihood: [`Optimiser::ask`] lists the points that all its searches wait for, and
//! [`Optimiser::tell`] takes the values. So any backend can serve it, with a lane per point. A
//! search depends on its own values alone.

mod curvature;
mod descent;
mod search;

use self::descent::Point;
use self::search::Search;
pub use self::search::{Mode, Status};
use crate::{Result, ensure};

/// How every search proceeds.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The starting points, taken in order. One that proves invalid gives way to the next.
    pub candidates: Vec<Vec<f64>>,
    pub starts: usize,
    /// Added if the first do not all lead straight to one mode.
    pub further_starts: usize,
    /// The relative rounding error of one operation of the likelihood.
    pub epsilon: f64,
    /// The most searches under way at once.
    pub window: usize,
}

impl Plan {
    fn dimension(&self) -> usize {
        self.candidates[0].len()
    }

    /// A descent ends when it expects to gain less than this.
    fn tolerance(&self) -> f64 {
        (100.0 * self.epsilon).max(1e-9)
    }
}

/// A search for each of several problems, which are numbered from 0.
pub struct Optimiser {
    plan: Plan,
    running: Vec<(usize, Search)>,
    admitted: usize,
    modes: Vec<Option<Mode>>,
}

impl Optimiser {
    pub fn new(problems: usize, plan: Plan) -> Result<Self> {
        ensure!(
            (1..=plan.candidates.len()).contains(&plan.starts) && plan.window > 0,
            "a fit needs a starting point"
        );
        ensure!(
            plan.candidates
                .iter()
                .all(|start| !start.is_empty() && start.len() == plan.dimension()),
            "every starting point needs a value for each parameter"
        );
        let mut optimiser =
            Self { plan, running: Vec::new(), admitted: 0, modes: vec![None; problems] };
        optimiser.admit();
        Ok(optimiser)
    }

    pub fn dimension(&self) -> usize {
        self.plan.dimension()
    }

    /// The points to evaluate next, each with its problem. There are none once all is done.
    pub fn ask(&self) -> impl Iterator<Item = (usize, &[f64])> {
        (self.running.iter())
            .flat_map(|(problem, search)| search.wanted().map(|position| (*problem, position)))
    }

    /// Takes the log-likelihood, then its gradient, for each point of [`Self::ask`] in turn.
    pub fn tell(&mut self, answers: &[f64]) -> Result<()> {
        let width = self.dimension() + 1;
        ensure!(
            answers.len() == self.ask().count() * width,
            "each point needs a value and a gradient"
        );
        let mut answers = answers.chunks_exact(width);
        self.running.retain_mut(|(problem, search)| {
            let points = search.wanted().zip(&mut answers).map(Point::of_posterior).collect();
            self.modes[*problem] = search.advance(points, &self.plan);
            self.modes[*problem].is_none()
        });
        self.admit();
        Ok(())
    }

    pub fn finished(&self) -> usize {
        self.admitted - self.running.len()
    }

    /// The answer to each problem, or `None` while its search goes on.
    pub fn modes(&self) -> &[Option<Mode>] {
        &self.modes
    }

    fn admit(&mut self) {
        while self.running.len() < self.plan.window && self.admitted < self.modes.len() {
            self.running.push((self.admitted, Search::new(&self.plan)));
            self.admitted += 1;
        }
    }
}
