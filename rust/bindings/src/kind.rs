//! Node kinds, and the fields that each holds.

use std::collections::HashMap;

use fasthgf_core::graph::Edge;
use fasthgf_core::num::{Precision, Program};
use fasthgf_core::rules::family::{Distribution, Family, Parameter};
use fasthgf_core::rules::field::{Domain, Field};
use fasthgf_core::rules::{Kind, Network, Rule, Setting, Structure};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::call::{parse, raise};
use crate::program::PyProgram;

/// The lowest value, the highest, whether values are whole, and a description.
pub type DescribedDomain = (f64, f64, bool, &'static str);
/// The name, the default of each element, whether it is a vector, and the domain.
pub type DescribedField = (&'static str, Vec<f64>, bool, DescribedDomain);

pub fn describe_domain(domain: Domain) -> DescribedDomain {
    (domain.low, domain.high, domain.whole, domain.description)
}

pub fn describe_field(field: Field) -> DescribedField {
    (field.name, field.default, field.is_vector, describe_domain(field.domain))
}

/// Whether every value is within the bounds and, if `whole`, a whole number.
#[pyfunction]
pub fn all_within(values: PyReadonlyArrayDyn<'_, f64>, low: f64, high: f64, whole: bool) -> bool {
    let domain = Domain { low, high, whole, description: "" };
    values.as_array().fold(true, |all, &value| all & domain.holds(value))
}

#[derive(FromPyObject)]
enum PySetting {
    Count(usize),
    Text(String),
    Function(PyProgram),
}

/// A node kind with its options.
#[pyclass(name = "Kind", module = "fasthgf._core", frozen, from_py_object)]
#[derive(Clone)]
pub struct PyKind(pub Kind);

#[pymethods]
impl PyKind {
    #[new]
    fn new(name: &str, options: HashMap<String, PySetting>) -> PyResult<Self> {
        let setting = |option| match option {
            PySetting::Count(count) => Setting::Count(count),
            PySetting::Text(text) => Setting::Text(text),
            PySetting::Function(program) => Setting::Function(program.0),
        };
        let options = options.into_iter().map(|(name, option)| (name, setting(option))).collect();
        Kind::new(name, &options).map(Self).map_err(raise)
    }

    /// The `node_type` of each kind, by name.
    #[staticmethod]
    fn node_types() -> Vec<(&'static str, u8)> {
        Kind::REGISTER.iter().map(|&(code, name, _)| (name, code)).collect()
    }

    /// The fields that belong to no node.
    #[staticmethod]
    fn shared_fields() -> Vec<DescribedField> {
        Structure::shared_fields().map(describe_field).into()
    }

    #[getter]
    fn fields(&self) -> Vec<DescribedField> {
        self.0.fields().into_iter().map(describe_field).collect()
    }

    /// The domain of each column of data that it takes as an input.
    #[getter]
    fn support(&self) -> Vec<DescribedDomain> {
        self.0.support().into_iter().map(describe_domain).collect()
    }

    /// The names of the exponential families.
    #[staticmethod]
    fn distributions() -> Vec<&'static str> {
        Family::REGISTER.iter().map(|&(name, ..)| name).collect()
    }

    #[getter]
    fn value_parents(&self) -> Option<usize> {
        self.0.value_parents()
    }

    #[getter]
    fn is_one_hot(&self) -> bool {
        self.0.is_one_hot()
    }

    /// The program that gives 1 for a row of data that may occur and else 0, and what it asks.
    fn constraint(&self) -> Option<(PyProgram, &'static str)> {
        let mut description = None;
        let program = Program::record(Precision::Double, self.0.support().len(), |values| {
            let constraint = self.0.constraint(values);
            description = constraint.as_ref().map(|constraint| constraint.description);
            constraint.iter().map(|constraint| constraint.holds.select(1.0, 0.0)).collect()
        });
        Some((PyProgram(program), description?))
    }

    /// For an exponential family: the program from `xis` to its parameters, and their names and shapes.
    fn parameters(&self, dtype: &str) -> PyResult<Option<(PyProgram, Vec<Parameter>)>> {
        let Kind::ExponentialFamily(filter) = &self.0 else { return Ok(None) };
        let (family, precision) = (&filter.family, parse("dtype", dtype)?);
        let program =
            Program::record(precision, family.standard().0.len(), |xis| family.parameters(xis));
        Ok(Some((PyProgram(program), family.parameter_names())))
    }

    /// Raises unless node `parent`, of this kind, may be such a parent of node `child`.
    fn check_edge(
        &self,
        child_kind: &Self,
        coupling: &str,
        parent: usize,
        child: usize,
    ) -> PyResult<()> {
        let edge = Edge { parent, child, kind: parse("kind of edge", coupling)? };
        Network::check_edge(edge, &self.0, &child_kind.0).map_err(raise)
    }
}
