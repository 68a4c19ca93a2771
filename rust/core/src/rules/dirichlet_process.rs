//! An input that sorts numbers into clusters, each a normal filter among its value parents.
//!
//! An observation joins the cluster that explains it best, or opens a *proposed* one. The proposal
//! averages the heaviest of many candidates, and no program can sort them. So whoever runs the
//! network weighs them with the two programs here, and fills in the proposal first.

use super::beliefs::Beliefs;
use super::exponential::{self, XIS};
use super::family::normal_moments;
use super::field::{Domain, Field, MEAN, OBSERVED};
use super::rule::{Options, Rule, Setting, ValueMessage};
use crate::graph::EdgeKind::{self, Value};
use crate::num::special::ln_normal_density;
use crate::num::{Precision, Program, Real, Test, sum};
use crate::{Result, ensure};

pub const NAME: &str = "dp-state";

pub const SENSORY_PRECISION: &str = "sensory_precision";
pub const ACTIVE: &str = "n_active_cluster";
pub const MEANS: &str = "expected_means";
pub const SIGMAS: &str = "expected_sigmas";
pub const PROPOSED_MEAN: &str = "temp.proposed_mean";
pub const PROPOSED_SIGMA: &str = "temp.proposed_sigma";
const ALPHA: &str = "alpha";
const COUNTS: &str = "n";
const TOTAL: &str = "n_total";
const ACTIVATED: &str = "activated";

const MAX_CLUSTERS: usize = 200;

#[derive(Debug, Clone)]
pub struct DirichletProcess {
    pub clusters: usize,
}

/// The normal density times `sqrt(2 pi)`, with a floor that avoids slow subnormals.
fn bell<T: Real>(error: T, sigma: T) -> T {
    let exponent = (error * sigma.recip()).square() * -0.5;
    exponent.at_least(-T::exponent_limit()).exp() * sigma.recip()
}

/// How well a candidate keeps clear of the clusters, how well they keep clear of it, and how
/// plausible its width is.
fn fitness<T: Real>(means: &[T], sigmas: &[T], mean: T, sigma: T) -> Vec<T> {
    let clusters = || means.iter().zip(sigmas).map(|(&centre, &width)| (centre - mean, width));
    let crowding = sum(clusters().map(|(distance, width)| bell(distance, width)));
    let overlap = clusters().fold(T::from(1.0), |product, (distance, width)| {
        product * bell(distance, sigma).mul_add(width, 1.0)
    });
    let plausibility = bell(sigma.square().recip(), 5.0.into());
    vec![crowding.mul_add(sigma, 1.0).recip(), overlap.recip(), plausibility]
}

/// Up to a constant. Each fitness counts from its least value, unless it is the same for all.
fn log_weight<T: Real>(x: T, precision: T, lows: &[T], highs: &[T], candidate: &[T]) -> T {
    let (mean, sigma, fitness) = (candidate[0], candidate[1], &candidate[2..]);
    let product = (0..fitness.len()).fold(T::from(1.0), |product, at| {
        product * highs[at].above(lows[at]).select(fitness[at] - lows[at], 1.0)
    });
    let ln_product = product.above(0.0).select(product.ln(), f64::NEG_INFINITY);
    precision.mul_add(ln_normal_density(x - mean, sigma.square()), ln_product)
}

impl DirichletProcess {
    /// The number of candidates that a proposal averages.
    pub const HEAVIEST: usize = 1000;
    /// The number of kinds of fitness.
    pub const FITNESSES: usize = 3;

    pub fn new(options: &Options) -> Result<Self> {
        let clusters = Setting::count(options, "batch_size").unwrap_or(10);
        ensure!(
            (1..=MAX_CLUSTERS).contains(&clusters),
            "batch_size must be from 1 to {MAX_CLUSTERS}, but is {clusters}."
        );
        Ok(Self { clusters })
    }

    /// From the clusters' means, their sigmas, and a candidate's mean and sigma to each fitness.
    pub fn fitness_program(&self, precision: Precision) -> Program {
        Program::record(precision, 2 * self.clusters + 2, |inputs| {
            let (means, rest) = inputs.split_at(self.clusters);
            let (sigmas, candidate) = rest.split_at(self.clusters);
            fitness(means, sigmas, candidate[0], candidate[1])
        })
    }

    /// From the observation, the sensory precision, the least of each fitness, the greatest of
    /// each, and a candidate's mean, sigma and fitnesses to its log-weight.
    pub fn weight_program(precision: Precision) -> Program {
        Program::record(precision, 4 + 3 * Self::FITNESSES, |inputs| {
            let (lows, rest) = inputs[2..].split_at(Self::FITNESSES);
            let (highs, candidate) = rest.split_at(Self::FITNESSES);
            vec![log_weight(inputs[0], inputs[1], lows, highs, candidate)]
        })
    }
}

fn flag<T: Real>(test: Test<T>) -> T {
    test.select(1.0, 0.0)
}

/// The log of each cluster's size times its density at `x`; minus infinity if it is not in use.
fn scores<T: Real>(beliefs: &Beliefs<T>, node: usize, x: T) -> Vec<T> {
    let [activated, counts, means, sigmas] =
        [ACTIVATED, COUNTS, MEANS, SIGMAS].map(|field| beliefs.get_vector(node, field));
    let score = |at: usize| counts[at].ln() + ln_normal_density(x - means[at], sigmas[at].square());
    (0..counts.len())
        .map(|at| activated[at].is_set().select(score(at), f64::NEG_INFINITY))
        .collect()
}

impl Rule for DirichletProcess {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fields(&self) -> Vec<Field> {
        let each = |name, value| Field::vector(name, vec![value; self.clusters]);
        let count = Domain { whole: true, ..Domain::between(0.0, f64::MAX, "a whole number") };
        vec![
            Field::scalar("batch_size", self.clusters as f64),
            Field::scalar(ALPHA, 1.0).within(Domain::POSITIVE),
            Field::scalar(SENSORY_PRECISION, 1.0).within(Domain::NOT_NEGATIVE),
            each(COUNTS, 0.0).within(Domain::NOT_NEGATIVE),
            each(ACTIVATED, 0.0).within(Domain::BINARY),
            Field::scalar(TOTAL, 0.0).within(Domain::NOT_NEGATIVE),
            Field::scalar(ACTIVE, 0.0).within(count),
            each(MEANS, 0.0),
            each(SIGMAS, 1.0),
            Field::scalar(MEAN, 0.0),
            Field::scalar(OBSERVED, 1.0),
            Field::scalar(PROPOSED_MEAN, 0.0),
            Field::scalar(PROPOSED_SIGMA, 1.0),
        ]
    }

    fn parent_kinds(&self, edge: EdgeKind) -> &'static [&'static str] {
        if edge == Value { &[exponential::NAME] } else { &[] }
    }

    fn value_parents(&self) -> Option<usize> {
        Some(self.clusters)
    }

    fn feeds_parents(&self) -> bool {
        true
    }

    fn support(&self) -> Vec<Domain> {
        vec![Domain::SQUARABLE]
    }

    fn predict<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        let (means, sigmas): (Vec<_>, Vec<_>) = (beliefs.topology().parents(node, Value).iter())
            .map(|link| normal_moments(&beliefs.get_vector(link.node, XIS)))
            .map(|(mean, variance)| (mean, variance.sqrt()))
            .unzip();
        beliefs.set_vector(node, MEANS, &means);
        beliefs.set_vector(node, SIGMAS, &sigmas);
    }

    fn posterior<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize, _: &[ValueMessage<T>]) {
        let [x, observed, active, alpha] =
            [MEAN, OBSERVED, ACTIVE, ALPHA].map(|field| beliefs.get(node, field));
        let may_open = active.below(self.clusters as f64).select(observed, 0.0).is_set();
        let mean = may_open.select(beliefs.get(node, PROPOSED_MEAN), 0.0);
        let sigma = may_open.select(beliefs.get(node, PROPOSED_SIGMA), 1.0);
        let scores = scores(beliefs, node, x);
        let best = scores.iter().fold(scores[0], |best, &score| best.at_least(score));
        let proposed = alpha.ln() + ln_normal_density(x - mean, sigma.square());
        let opens = may_open.select(flag(proposed.above(best)), 0.0);

        let [mut counts, mut activated] =
            [COUNTS, ACTIVATED].map(|field| beliefs.get_vector(node, field));
        let mut unassigned = observed - opens;
        for (at, link) in beliefs.topology().parents(node, Value).iter().enumerate() {
            let joins = scores[at].below(best).select(0.0, unassigned);
            let is_new = active.equals(at as f64).select(opens, 0.0).is_set();
            unassigned = unassigned - joins;
            counts[at] = is_new.select(1.0, counts[at] + joins);
            activated[at] = is_new.select(1.0, activated[at]);
            beliefs.set_if(is_new, link.node, XIS, &[mean, mean.mul_add(mean, sigma.square())]);
            beliefs.set_if(observed.is_set(), link.node, MEAN, &[x]);
            beliefs.set(link.node, OBSERVED, joins);
        }
        beliefs.set_vector(node, COUNTS, &counts);
        beliefs.set_vector(node, ACTIVATED, &activated);
        beliefs.set(node, ACTIVE, active + opens);
        beliefs.set(node, TOTAL, beliefs.get(node, TOTAL) + observed);
        beliefs.set(node, PROPOSED_MEAN, mean);
        beliefs.set(node, PROPOSED_SIGMA, sigma);
    }
}
