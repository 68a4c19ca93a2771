//! A node whose mean never changes: a bias for its value children.

use super::beliefs::{Beliefs, Structure};
use super::field::{Domain, EXPECTED_MEAN, EXPECTED_PRECISION, Field, MEAN, PRECISION};
use super::rule::Rule;
use crate::num::Real;
use crate::{Result, ensure};

pub const NAME: &str = "constant-state";

#[derive(Debug, Clone)]
pub struct Constant;

impl Rule for Constant {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fields(&self) -> Vec<Field> {
        let certainty = Domain::between(f64::MIN_POSITIVE, f64::INFINITY, "above 0");
        vec![
            Field::scalar(MEAN, 1.0),
            Field::scalar(EXPECTED_MEAN, 1.0),
            Field::scalar(PRECISION, 1.0),
            Field::scalar(EXPECTED_PRECISION, f64::INFINITY).within(certainty),
        ]
    }

    fn validate(&self, structure: &Structure, node: usize) -> Result<()> {
        ensure!(
            !structure.topology.is_input(node),
            "Constant node {node} has no child. Give it one with value_children=, or remove it."
        );
        Ok(())
    }

    fn predict<T: Real>(&self, beliefs: &mut Beliefs<T>, node: usize) {
        beliefs.set(node, EXPECTED_MEAN, beliefs.get(node, MEAN));
    }
}
