//! The built-in response models.

use fasthgf_core::response::Response;
use pyo3::prelude::*;
use strum::VariantNames;

use crate::call::{parse, raise};
use crate::graph::PyGraph;
use crate::kind::{DescribedDomain, DescribedField, describe_domain, describe_field};
use crate::program::PyProgram;

#[pyclass(name = "Response", module = "fasthgf._core", frozen)]
pub struct PyResponse(Response);

#[pymethods]
impl PyResponse {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        parse("response", name).map(Self)
    }

    #[staticmethod]
    fn names() -> Vec<&'static str> {
        Response::VARIANTS.to_vec()
    }

    #[getter]
    fn parameters(&self) -> Vec<DescribedField> {
        self.0.parameters().into_iter().map(describe_field).collect()
    }

    /// The domain of each column of responses.
    #[getter]
    fn support(&self) -> Vec<DescribedDomain> {
        self.0.support().into_iter().map(describe_domain).collect()
    }

    /// The readout of a trial's log-probability.
    fn score(&self, graph: &PyGraph) -> PyResult<PyProgram> {
        self.0.score(&graph.network, graph.precision).map(PyProgram).map_err(raise)
    }
}
