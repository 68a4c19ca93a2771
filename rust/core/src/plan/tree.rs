//! The shape of a search, its size, and the limits on it.

use super::{Planner, Purpose};
use crate::{Result, ensure};

/// The search recurses once per step.
const MAX_HORIZON: usize = 100;
pub(super) const MAX_BRANCHES: f64 = 1e9;
const MAX_OUTCOMES: f64 = 1e6;
/// The most operations of a search that is recorded as one program.
const MAX_UNROLLED_OPS: f64 = 1e6;
/// Unless told how many points to use, a search takes the most that keep it near this size.
const USUAL_BRANCHES: f64 = 2e5;
const USUAL_POINTS: [usize; 2] = [7, 4097];

/// The shape of a search.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tree {
    pub horizon: usize,
    /// In each continuous dimension of an outcome.
    pub points: usize,
    /// Whether information gain counts. If not, it is computed at the root alone.
    pub curious: bool,
    /// Whether later choices follow the softmax of their values, and are not always the best.
    pub softmax: bool,
    /// The search stops at beliefs that the outcomes lead to with a lower probability.
    pub least_probability: f64,
    /// Below the root, it stops at actions whose first step is worth so much less than the best.
    pub margin: f64,
}

impl Planner {
    /// The number of branches in a tree, before any pruning.
    pub fn size(&self, tree: Tree) -> f64 {
        self.total(tree, |_, _| 1.0)
    }

    pub fn usual_points(&self, tree: Tree) -> usize {
        let [mut fits, mut beyond] = [USUAL_POINTS[0], USUAL_POINTS[1] + 1];
        while beyond - fits > 1 {
            let points = fits.midpoint(beyond);
            let at_root = self.prospects.iter().map(|prospect| prospect.outcomes.count(points));
            let size = self.size(Tree { points, ..tree }) + at_root.sum::<f64>();
            *(if size <= USUAL_BRANCHES { &mut fits } else { &mut beyond }) = points;
        }
        // Three points still have the right variance, and may be all that many dimensions allow.
        (3..=fits).rev().find(|&points| self.widest(points) <= MAX_OUTCOMES).unwrap_or(fits)
    }

    /// The most outcomes that any action has.
    fn widest(&self, points: usize) -> f64 {
        self.prospects.iter().map(|prospect| prospect.outcomes.count(points)).fold(0.0, f64::max)
    }

    pub(super) fn require_unrollable(&self, tree: Tree) -> Result<()> {
        let ops = |action, purpose| self.kernel(action, purpose).program.ops().len() as f64;
        let total = self.total(tree, ops);
        ensure!(
            total <= MAX_UNROLLED_OPS,
            "The look-ahead has {} branches, too many to compile into one formula ({} operations; \
             the limit is {}). Lower the horizon or quadrature_points, or observe fewer inputs at once.",
            shown(self.size(tree)),
            shown(total),
            shown(MAX_UNROLLED_OPS)
        );
        Ok(())
    }

    pub(super) fn require_searchable(&self, tree: Tree) -> Result<()> {
        let (size, horizon) = (self.size(tree), tree.horizon);
        let is_pruned = tree.least_probability > 0.0 || tree.margin.is_finite();
        ensure!(
            is_pruned || size <= MAX_BRANCHES,
            "The tree for horizon {horizon} has {} branches, and a search takes at most {}. Lower \
             the horizon, prune it, or sample trajectories instead, as with rollouts=1000.",
            shown(size),
            shown(MAX_BRANCHES)
        );
        ensure!(
            (1..=MAX_HORIZON).contains(&horizon) && tree.points > 0,
            "A search looks at most {MAX_HORIZON} steps ahead, but the horizon is {horizon}. Sample \
             trajectories instead, as with rollouts=1000."
        );
        let widest = self.widest(tree.points);
        ensure!(
            widest <= MAX_OUTCOMES,
            "An action branches into {} outcomes, and a search takes at most {}. Lower \
             quadrature_points, or sample trajectories instead, as with rollouts=1000.",
            shown(widest),
            shown(MAX_OUTCOMES)
        );
        Ok(())
    }

    /// The sum of `cost` over all branches.
    fn total(&self, tree: Tree, cost: impl Fn(usize, Purpose) -> f64) -> f64 {
        let (mut scoring, mut advancing, mut children) = (0.0, 0.0, 0.0);
        for (action, prospect) in self.prospects.iter().enumerate() {
            let count = |points| prospect.outcomes.count(points);
            let points = prospect.points_to_score(tree.points, tree.curious);
            scoring += count(points) * cost(action, scoring_purpose(tree.curious));
            advancing += count(tree.points) * cost(action, Purpose::NextBeliefs);
            children += count(tree.points);
        }
        let inner = tree.horizon.saturating_sub(1) as f64;
        let leaves = f64::powf(children, inner);
        let forks = if children > 1.0 { (leaves - 1.0) / (children - 1.0) } else { inner };
        forks * (scoring + advancing) + leaves * scoring
    }
}

pub(super) fn scoring_purpose(with_gain: bool) -> Purpose {
    if with_gain { Purpose::UtilityAndGain } else { Purpose::Utility }
}

pub(super) fn shown(count: f64) -> String {
    match count {
        ..1e5 => format!("{count:.0}"),
        ..=f64::MAX => format!("{count:.1e}"),
        _ => "over 1e308".to_owned(),
    }
}
