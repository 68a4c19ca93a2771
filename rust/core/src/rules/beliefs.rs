//! All the numbers of a network in one flat list of slots, and how rules reach them.

use std::cell::Cell;
use std::ops::Range;

use super::coupling::{Coupling, Taylor};
use super::field::{Domain, EXPECTED_MEAN, EXPECTED_PRECISION, Field, MEAN, OBSERVED};
use super::volatility::{Gaussian, Scheme};
use crate::graph::{EdgeKind, Link, Topology};
use crate::num::{Real, Test};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settings {
    pub scheme: Scheme,
    /// Whether predictions ignore the parents' uncertainty.
    pub mean_field: bool,
    pub max_precision: f64,
}

/// What stays fixed while a network runs.
///
/// The slots are the [`Self::shared_fields`], each node's fields in turn, then each edge's strength.
#[derive(Debug, Clone)]
pub struct Structure {
    pub topology: Topology,
    pub settings: Settings,
    /// By edge; `None` is the identity.
    functions: Vec<Option<Coupling>>,
    /// By node: whether its mean is data, as an input's is, and not inferred.
    holds_data: Vec<bool>,
    /// By node, each with its first slot.
    fields: Vec<Vec<(Field, usize)>>,
    strengths: usize,
}

const TIME_STEP: usize = 0;
const CLIPPING: usize = 1;

impl Structure {
    pub(super) fn new(
        topology: Topology,
        settings: Settings,
        functions: Vec<Option<Coupling>>,
        holds_data: Vec<bool>,
        fields: impl Iterator<Item = Vec<Field>>,
    ) -> Self {
        let mut end = Self::shared_fields().len();
        let mut place = |field: Field| {
            let start = end;
            end += field.default.len();
            (field, start)
        };
        let fields = fields.map(|fields| fields.into_iter().map(&mut place).collect()).collect();
        Self { topology, settings, functions, holds_data, fields, strengths: end }
    }

    /// The fields that belong to no node.
    pub fn shared_fields() -> [Field; 2] {
        let clipping = Domain::between(0.0, 0.5, "between 0 and 0.5");
        [
            Field::scalar("time_step", 0.0),
            Field::scalar("precision_clipping_value", 1e-6).within(clipping),
        ]
    }

    pub fn slots(&self) -> usize {
        self.strengths + self.functions.len()
    }

    pub fn holds_data(&self, node: usize) -> bool {
        self.holds_data[node]
    }

    pub fn has_field(&self, node: usize, name: &str) -> bool {
        self.fields[node].iter().any(|(field, _)| field.name == name)
    }

    /// The slots of a field, which the node must have.
    pub fn slots_of(&self, node: usize, name: &str) -> Range<usize> {
        let found = self.fields[node].iter().find(|(field, _)| field.name == name);
        let (field, start) = found.unwrap_or_else(|| panic!("node {node} has no {name}"));
        *start..start + field.default.len()
    }

    /// The default value and the domain of every slot.
    pub fn describe_slots(&self) -> Vec<(f64, Domain)> {
        let shared = Self::shared_fields();
        let fields = shared.iter().chain(self.fields.iter().flatten().map(|(field, _)| field));
        let slots =
            fields.flat_map(|field| field.default.iter().map(|&value| (value, field.domain)));
        slots.chain(self.functions.iter().map(|_| (1.0, Domain::FINITE))).collect()
    }
}

/// What the rules have done with a slot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Its first value was read, so it is a parameter or an initial belief.
    pub read: bool,
    pub written: bool,
}

/// A value for every slot.
#[derive(Clone)]
pub struct Beliefs<'a, T> {
    pub structure: &'a Structure,
    values: Vec<T>,
    usage: Vec<Cell<Usage>>,
}

impl<'a, T: Real> Beliefs<'a, T> {
    pub fn new(structure: &'a Structure, values: Vec<T>) -> Self {
        assert_eq!(values.len(), structure.slots(), "beliefs hold a value per slot");
        Self { structure, usage: vec![Cell::default(); values.len()], values }
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn usage(&self) -> Vec<Usage> {
        self.usage.iter().map(Cell::get).collect()
    }

    pub fn topology(&self) -> &'a Topology {
        &self.structure.topology
    }

    pub fn settings(&self) -> Settings {
        self.structure.settings
    }

    fn read(&self, slot: usize) -> T {
        self.usage[slot].update(|usage| Usage { read: usage.read || !usage.written, ..usage });
        self.values[slot]
    }

    pub fn write(&mut self, slot: usize, value: T) {
        self.usage[slot].get_mut().written = true;
        self.values[slot] = value;
    }

    pub fn get(&self, node: usize, field: &str) -> T {
        self.read(self.structure.slots_of(node, field).start)
    }

    pub fn set(&mut self, node: usize, field: &str, value: T) {
        self.set_vector(node, field, &[value]);
    }

    pub fn get_vector(&self, node: usize, field: &str) -> Vec<T> {
        self.structure.slots_of(node, field).map(|slot| self.read(slot)).collect()
    }

    pub fn set_vector(&mut self, node: usize, field: &str, values: &[T]) {
        let slots = self.structure.slots_of(node, field);
        assert_eq!(slots.len(), values.len(), "{field} keeps its length");
        slots.zip(values).for_each(|(slot, &value)| self.write(slot, value));
    }

    /// Keeps the field's values where `test` fails.
    pub fn set_if(&mut self, test: Test<T>, node: usize, field: &str, values: &[T]) {
        let kept = values.iter().zip(self.get_vector(node, field));
        let values: Vec<_> = kept.map(|(&new, old)| test.select(new, old)).collect();
        self.set_vector(node, field, &values);
    }

    /// Gives each value parent its value as data, which is observed if the node is.
    pub fn feed_parents(&mut self, node: usize, values: &[T]) {
        for (link, &value) in self.topology().parents(node, EdgeKind::Value).iter().zip(values) {
            self.set(link.node, MEAN, value);
            self.set(link.node, OBSERVED, self.get(node, OBSERVED));
        }
    }

    pub fn time_step(&self) -> T {
        self.read(TIME_STEP)
    }

    pub fn set_time_step(&mut self, time_step: T) {
        self.write(TIME_STEP, time_step);
    }

    /// How far predicted probabilities stay from 0 and 1.
    pub fn clipping(&self) -> T {
        self.read(CLIPPING)
    }

    pub fn strength(&self, link: Link) -> T {
        self.read(self.structure.strengths + link.edge)
    }

    /// The function on an edge, at the predicted mean of the edge's parent.
    pub fn coupled(&self, edge: usize, parent: usize) -> Taylor<T> {
        self.coupled_at(edge, self.get(parent, EXPECTED_MEAN))
    }

    pub fn coupled_at(&self, edge: usize, state: T) -> Taylor<T> {
        self.structure.functions[edge]
            .as_ref()
            .map_or_else(|| Taylor::identity(state), |function| function.at(state))
    }

    pub fn predicted(&self, node: usize) -> Gaussian<T> {
        Gaussian {
            mean: self.get(node, EXPECTED_MEAN),
            precision: self.get(node, EXPECTED_PRECISION),
        }
    }

    pub fn is_observed(&self, node: usize) -> Test<T> {
        self.get(node, OBSERVED).is_set()
    }
}
