//! The shape of a network: who is whose parent. It knows nothing of what the nodes are.

use strum::{EnumString, IntoStaticStr};

use crate::{Result, ensure};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum EdgeKind {
    /// The parent shifts the child's mean.
    Value,
    /// The parent scales the child's step variance.
    Volatility,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edge {
    pub parent: usize,
    pub child: usize,
    pub kind: EdgeKind,
}

/// The node at the other end of an edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link {
    pub node: usize,
    pub edge: usize,
}

/// An acyclic graph with two kinds of edge.
#[derive(Debug, Clone)]
pub struct Topology {
    parents: Vec<[Vec<Link>; 2]>,
    children: Vec<[Vec<Link>; 2]>,
    downward: Vec<usize>,
}

impl Topology {
    pub fn new(nodes: usize, edges: &[Edge]) -> Result<Self> {
        let unlinked = vec![<[Vec<Link>; 2]>::default(); nodes];
        let mut graph =
            Self { parents: unlinked.clone(), children: unlinked, downward: Vec::new() };
        let mut seen = rustc_hash::FxHashSet::default();
        for (edge, &Edge { parent, child, kind }) in edges.iter().enumerate() {
            ensure!(
                parent.max(child) < nodes,
                "An edge names node {}, but there are {nodes} nodes.",
                parent.max(child)
            );
            ensure!(seen.insert(edges[edge]), "Node {parent} is a parent of node {child} twice.");
            graph.parents[child][kind as usize].push(Link { node: parent, edge });
            graph.children[parent][kind as usize].push(Link { node: child, edge });
        }
        graph.downward = graph.sorted();
        ensure!(
            graph.downward.len() == nodes,
            "The edges form a cycle: {}. Remove one of them.",
            graph.cycle()
        );
        Ok(graph)
    }

    pub fn nodes(&self) -> usize {
        self.parents.len()
    }

    pub fn parents(&self, node: usize, kind: EdgeKind) -> &[Link] {
        &self.parents[node][kind as usize]
    }

    pub fn children(&self, node: usize, kind: EdgeKind) -> &[Link] {
        &self.children[node][kind as usize]
    }

    pub fn all_parents(&self, node: usize) -> impl Iterator<Item = usize> {
        self.parents[node].iter().flatten().map(|link| link.node)
    }

    pub fn all_children(&self, node: usize) -> impl Iterator<Item = usize> {
        self.children[node].iter().flatten().map(|link| link.node)
    }

    pub fn has_parents(&self, node: usize) -> bool {
        self.all_parents(node).next().is_some()
    }

    /// An input is a node without children.
    pub fn is_input(&self, node: usize) -> bool {
        self.all_children(node).next().is_none()
    }

    /// Every node, parents before children.
    pub fn downward(&self) -> &[usize] {
        &self.downward
    }

    /// Leaves out the nodes on or below a cycle.
    fn sorted(&self) -> Vec<usize> {
        let mut waiting: Vec<_> =
            (0..self.nodes()).map(|node| self.all_parents(node).count()).collect();
        let mut order: Vec<_> = (0..self.nodes()).filter(|&node| waiting[node] == 0).collect();
        let mut done = 0;
        while let Some(&node) = order.get(done) {
            for child in self.all_children(node) {
                waiting[child] -= 1;
                if waiting[child] == 0 {
                    order.push(child);
                }
            }
            done += 1;
        }
        order
    }

    /// A cycle among the nodes that could not be sorted, from parent to child.
    fn cycle(&self) -> String {
        let mut unsorted = vec![true; self.nodes()];
        self.downward.iter().for_each(|&node| unsorted[node] = false);
        let above = |node: &usize| self.all_parents(*node).find(|&parent| unsorted[parent]);
        // After as many steps as there are nodes, a walk upwards is on a cycle.
        let mut walk =
            std::iter::successors(unsorted.iter().position(|&left| left), above).skip(self.nodes());
        let first = walk.next();
        let mut cycle: Vec<_> = first
            .into_iter()
            .chain(walk.take_while(|&node| Some(node) != first))
            .chain(first)
            .collect();
        cycle.reverse();
        cycle.iter().map(usize::to_string).collect::<Vec<_>>().join(" -> ")
    }
}
