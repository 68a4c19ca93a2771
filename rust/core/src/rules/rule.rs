//! What a node kind must say about itself.

use std::collections::HashMap;

use enum_dispatch::enum_dispatch;

use super::beliefs::{Beliefs, Structure};
use super::chance::Chance;
use super::field::{Domain, Field, MEAN, OBSERVED};
use crate::Result;
use crate::graph::EdgeKind;
use crate::num::{Program, Real, Test};

/// A choice made when a node is added, which a run cannot change.
#[derive(Debug, Clone, PartialEq)]
pub enum Setting {
    Count(usize),
    Text(String),
    Function(Program),
}

pub type Options = HashMap<String, Setting>;

impl Setting {
    pub fn count(options: &Options, name: &str) -> Option<usize> {
        if let Self::Count(count) = options.get(name)? { Some(*count) } else { None }
    }

    pub fn text<'a>(options: &'a Options, name: &str) -> Option<&'a str> {
        if let Self::Text(text) = options.get(name)? { Some(text) } else { None }
    }

    pub fn function<'a>(options: &'a Options, name: &str) -> Option<&'a Program> {
        if let Self::Function(program) = options.get(name)? { Some(program) } else { None }
    }
}

/// What the columns of one observation must satisfy together.
pub struct Constraint<T> {
    pub holds: Test<T>,
    /// Completes "must hold ...".
    pub description: &'static str,
}

/// What a node tells its value parents. All but `time_step` are 0 if it was not observed.
#[derive(Debug, Clone, Copy)]
pub struct ValueMessage<T> {
    /// For how long the parents' drift acted.
    pub time_step: T,
    /// The precision that the node lends to a parent.
    pub precision: T,
    /// The prediction error times `precision`.
    pub curvature_error: T,
    /// The prediction error times the weight that it has in a parent's mean.
    pub weighted_error: T,
}

/// The numbers that show whether a node's beliefs still make sense.
#[derive(Debug, Clone, Copy)]
pub enum Health<T> {
    Sound,
    /// The beliefs are invalid if this is NaN.
    InvalidIfNan(T),
    /// The beliefs have run away if this logit is very large.
    RunawayIfLarge(T),
}

/// In a trial every node predicts, parents first. The inputs then observe. Each node computes its
/// posterior and its errors, children first, and last each node finishes.
#[enum_dispatch]
pub trait Rule {
    fn name(&self) -> &'static str;

    fn fields(&self) -> Vec<Field>;

    /// The names of the kinds that may be its parents.
    fn parent_kinds(&self, _edge: EdgeKind) -> &'static [&'static str] {
        &[]
    }

    /// The number of value parents that it must have, if that is fixed.
    fn value_parents(&self) -> Option<usize> {
        None
    }

    /// Whether it sets its value parents' `mean` and `observed`, as if they were inputs.
    fn feeds_parents(&self) -> bool {
        false
    }

    /// Refuses a node whose edges do not let it run.
    fn validate(&self, _structure: &Structure, _node: usize) -> Result<()> {
        Ok(())
    }

    /// The domain of each column of data that it takes as an input.
    fn support(&self) -> Vec<Domain> {
        vec![Domain::FINITE]
    }

    fn constraint<T: Real>(&self, _values: &[T]) -> Option<Constraint<T>> {
        None
    }

    /// Whether its columns flag one category, so that a label may stand for them.
    fn is_one_hot(&self) -> bool {
        false
    }

    fn predict<T: Real>(&self, _beliefs: &mut Beliefs<T>, _node: usize) {}

    /// After the predictions: an observation from an input's predictive distribution, a value per
    /// column of its support. A kind that cannot be sampled gives none.
    fn draw<T: Real, C: Chance<T>>(
        &self,
        _beliefs: &Beliefs<T>,
        _node: usize,
        _chance: &mut C,
    ) -> Option<Vec<T>> {
        None
    }

    /// `values` may be anything, NaN included, where `observed` is 0.
    fn observe<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize, values: &[T], observed: T) {
        beliefs.set_vector(node, MEAN, values);
        beliefs.set(node, OBSERVED, observed);
    }

    /// There is a message for each value child, unless that child feeds its parents.
    fn posterior<T: Real>(
        &self,
        _beliefs: &mut Beliefs<T>,
        _node: usize,
        _messages: &[ValueMessage<T>],
    ) {
    }

    fn errors<T: Real>(&self, _beliefs: &mut Beliefs<T>, _node: usize) {}

    fn message<T: Real>(&self, _beliefs: &Beliefs<T>, _node: usize) -> Option<ValueMessage<T>> {
        None
    }

    fn finish<T: Real>(&self, _beliefs: &mut Beliefs<T>, _node: usize) {}

    fn health<T: Real>(&self, _beliefs: &Beliefs<T>, _node: usize) -> Health<T> {
        Health::Sound
    }

    /// After a trial: the log-odds that an input with two outcomes predicted for a 1.
    fn logit<T: Real>(&self, _beliefs: &Beliefs<T>, _node: usize) -> Option<T> {
        None
    }

    /// After a trial: the log-probability of an input's observation, as predicted; 0 if missing.
    fn ln_predictive<T: Real>(&self, _beliefs: &Beliefs<T>, _node: usize) -> Option<T> {
        None
    }
}
