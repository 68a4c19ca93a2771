//! The built-in response models, and the distributions from which users make their own.

use fasthgf_core::num::{Precision, Program, Sym};
use fasthgf_core::response::{Distribution, Response, regressors};
use fasthgf_core::rules::chance;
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

    /// The node and the name of each regressor, and the program from the slots to their values.
    #[staticmethod]
    fn regressors(graph: &PyGraph) -> (Vec<(usize, &'static str)>, PyProgram) {
        let (names, program) = regressors(&graph.network, graph.precision);
        (names, PyProgram(program))
    }

    /// For a distribution whose parameters are the outputs of `parameters`: the program that scores
    /// one more input, the one that draws from further inputs, and the number of options.
    #[staticmethod]
    fn of_family(family: &str, parameters: &PyProgram) -> PyResult<(PyProgram, PyProgram, usize)> {
        let parameters = &parameters.0;
        let (precision, width): (Precision, _) = (parameters.precision(), parameters.inputs());
        let outline =
            Distribution::named(family, &vec![0.5; parameters.outputs().len()]).map_err(raise)?;
        let (count, _) = chance::count_uniforms(|sampler| outline.draw(sampler));
        let record = |extra, output: fn(Distribution<Sym>, &[Sym]) -> Sym| {
            Program::try_record(precision, width + extra, |inputs| {
                let distribution = Distribution::named(family, &parameters.eval(&inputs[..width]))?;
                Ok(vec![output(distribution, &inputs[width..])])
            })
            .map(PyProgram)
            .map_err(raise)
        };
        Ok((
            record(1, |distribution, response| distribution.ln_probability(response[0]))?,
            record(count, |distribution, uniforms| {
                distribution.draw(&mut chance::reading(uniforms))
            })?,
            outline.options(),
        ))
    }

    #[getter]
    fn parameters(&self) -> Vec<DescribedField> {
        self.0.parameters().into_iter().map(describe_field).collect()
    }

    #[getter]
    fn covariates(&self) -> Vec<DescribedField> {
        self.0.covariates().into_iter().map(describe_field).collect()
    }

    #[getter]
    fn support(&self) -> Option<DescribedDomain> {
        self.0.support().map(describe_domain)
    }

    #[getter]
    fn reads_probability(&self) -> bool {
        self.0.reads_probability()
    }

    #[getter]
    fn needs_input(&self) -> bool {
        self.0.needs_input()
    }

    fn options(&self, graph: &PyGraph) -> PyResult<usize> {
        self.0.options(&graph.network).map_err(raise)
    }

    fn score(&self, graph: &PyGraph) -> PyResult<PyProgram> {
        self.0.score(&graph.network, graph.precision).map(PyProgram).map_err(raise)
    }

    fn draw(&self, graph: &PyGraph) -> PyResult<PyProgram> {
        self.0.draw(&graph.network, graph.precision).map(PyProgram).map_err(raise)
    }
}
