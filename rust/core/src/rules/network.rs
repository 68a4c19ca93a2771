//! Nodes of some kinds on a graph, and the order of their steps in a trial.

use strum::{EnumString, IntoStaticStr};

use super::beliefs::{Beliefs, Settings, Structure, Usage};
use super::chance::{self, Chance};
use super::coupling::Coupling;
use super::kind::Kind;
use super::rule::Rule;
use crate::graph::{Edge, EdgeKind, Topology};
use crate::num::Real;
use crate::{Error, Result, ensure};

/// One of the things that a node does in a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    Prediction,
    Posterior,
    Errors,
    Finish,
}

#[derive(Debug, Clone)]
pub struct Network {
    pub structure: Structure,
    kinds: Vec<Kind>,
}

impl Network {
    /// An edge without a function is linear.
    pub fn new(
        kinds: Vec<Kind>,
        edges: Vec<(Edge, Option<Coupling>)>,
        settings: Settings,
    ) -> Result<Self> {
        ensure!(!kinds.is_empty(), "The network has no nodes. Add some with add_nodes().");
        let (edges, functions): (Vec<_>, Vec<_>) = edges.into_iter().unzip();
        let topology = Topology::new(kinds.len(), &edges)?;
        for &edge in &edges {
            Self::check_edge(edge, &kinds[edge.parent], &kinds[edge.child])?;
        }
        let is_fed = |node| topology.all_children(node).any(|child| kinds[child].feeds_parents());
        for node in (0..kinds.len()).filter(|&node| is_fed(node)) {
            ensure!(
                topology.all_children(node).count() == 1,
                "Node {node} takes its data from a child, so it can have no other child."
            );
        }
        let holds_data =
            (0..kinds.len()).map(|node| topology.is_input(node) || is_fed(node)).collect();
        let structure = Structure::new(
            topology,
            settings,
            functions,
            holds_data,
            kinds.iter().map(Rule::fields),
        );
        for (node, kind) in kinds.iter().enumerate() {
            let parents = structure.topology.parents(node, EdgeKind::Value).len();
            let needed = kind.value_parents().unwrap_or(parents);
            ensure!(
                parents == needed,
                "Node {node} ({}) needs {needed} value parents, but has {parents}. Add the rest \
                 with add_nodes(..., value_children={node}).",
                kind.name()
            );
            kind.validate(&structure, node)?;
        }
        Ok(Self { structure, kinds })
    }

    /// Refuses an edge that nodes of these kinds cannot have.
    pub fn check_edge(edge: Edge, parent: &Kind, child: &Kind) -> Result<()> {
        let (allowed, coupling): (_, &str) = (child.parent_kinds(edge.kind), edge.kind.into());
        ensure!(
            allowed.contains(&parent.name()),
            "Node {} ({}) cannot be a {coupling} parent of node {} ({}), {}.",
            edge.parent,
            parent.name(),
            edge.child,
            child.name(),
            match (allowed, child.parent_kinds(EdgeKind::Value)) {
                ([], []) => "which takes no parents".to_owned(),
                ([], _) => "which takes value parents only. Add it above one of those".to_owned(),
                _ => format!("whose {coupling} parents must be {}", allowed.join(" or ")),
            }
        );
        if let (Kind::ExponentialFamily(cluster), Kind::DirichletProcess(_)) = (parent, child) {
            ensure!(
                cluster.family.is_scalar_normal() && !cluster.is_driven,
                "Node {} cannot be a cluster of node {}: it must be normal, with a fixed nus.",
                edge.parent,
                edge.child
            );
        }
        Ok(())
    }

    pub fn kind(&self, node: usize) -> &Kind {
        &self.kinds[node]
    }

    /// The nodes without children, in increasing order.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.kinds.len()).filter(|&node| self.structure.topology.is_input(node))
    }

    /// The steps before the observation.
    pub fn prediction_steps(&self) -> impl Iterator<Item = (usize, Step)> {
        self.structure.topology.downward().iter().map(|&node| (node, Step::Prediction))
    }

    /// The steps after the observation.
    pub fn update_steps(&self) -> impl Iterator<Item = (usize, Step)> {
        let upward = || self.structure.topology.downward().iter().rev();
        let updates = upward().flat_map(|&node| [(node, Step::Posterior), (node, Step::Errors)]);
        updates.chain(upward().map(|&node| (node, Step::Finish)))
    }

    pub fn apply<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize, step: Step) {
        let kind = &self.kinds[node];
        match step {
            Step::Prediction => kind.predict(beliefs, node),
            Step::Posterior => {
                let children = self.structure.topology.children(node, EdgeKind::Value).iter();
                let messages: Vec<_> = children
                    .filter_map(|link| self.kinds[link.node].message(beliefs, link.node))
                    .collect();
                kind.posterior(beliefs, node, &messages);
            }
            Step::Errors => kind.errors(beliefs, node),
            Step::Finish => kind.finish(beliefs, node),
        }
    }

    /// The first half of a trial.
    pub fn predict<T: Real>(&self, beliefs: &mut Beliefs<T>, time_step: T) {
        beliefs.set_time_step(time_step);
        self.prediction_steps().for_each(|(node, step)| self.apply(beliefs, node, step));
    }

    /// Between the halves of a trial: an observation for each of `inputs`, which must have passed
    /// [`Self::uniforms_to_draw`].
    pub fn draw<T: Real>(
        &self,
        beliefs: &Beliefs<T>,
        inputs: &[usize],
        chance: &mut impl Chance<T>,
    ) -> Vec<Vec<T>> {
        inputs.iter().filter_map(|&node| self.kinds[node].draw(beliefs, node, chance)).collect()
    }

    /// How many uniform numbers a `Sampler` takes to draw `inputs`, if they can be drawn.
    pub fn uniforms_to_draw(&self, inputs: &[usize]) -> Result<usize> {
        let beliefs = Beliefs::new(&self.structure, vec![1.0; self.structure.slots()]);
        let (count, refused) = chance::count_uniforms(|sampler| {
            inputs.iter().find(|&&node| self.kinds[node].draw(&beliefs, node, sampler).is_none())
        });
        refused.map_or(Ok(count), |&node| {
            Err(Error::Invalid(format!(
                "Input {node} is a {} node, which has no distribution to draw observations from.",
                self.kinds[node].name()
            )))
        })
    }

    /// The second half of a trial. `observation` gives an input's values and whether it was
    /// observed, or nothing for an input that is missing.
    pub fn update<T: Real>(
        &self,
        beliefs: &mut Beliefs<T>,
        mut observation: impl FnMut(usize) -> Option<(Vec<T>, T)>,
    ) {
        for node in self.inputs() {
            let kind = &self.kinds[node];
            let missing = || (vec![f64::NAN.into(); kind.support().len()], 0.0.into());
            let (values, observed) = observation(node).unwrap_or_else(missing);
            kind.observe(beliefs, node, &values, observed);
        }
        self.update_steps().for_each(|(node, step)| self.apply(beliefs, node, step));
    }

    /// What a trial does with each slot. Rules never branch on a value, so any values will do.
    pub fn usage(&self) -> Vec<Usage> {
        let mut beliefs = Beliefs::new(&self.structure, vec![1.0; self.structure.slots()]);
        self.predict(&mut beliefs, 1.0);
        self.update(&mut beliefs, |_| None);
        beliefs.usage()
    }
}
