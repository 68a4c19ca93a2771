//! Forecasts, and the planner.

use std::sync::OnceLock;

use fasthgf_core::Error;
use fasthgf_core::filter;
use fasthgf_core::plan::{self, Action, Appraisal, Compiled, Engine, Kernel, Tree};
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::call::{raise, watched};
use crate::graph::PyGraph;
use crate::program::PyProgram;
use crate::scan::PyScan;

/// The scan of the slots that depend on the draws, then that of the others, each with its slots.
#[pyfunction]
pub fn forecast(graph: &PyGraph, fixed: Vec<Option<f64>>) -> PyResult<Vec<(PyScan, Vec<usize>)>> {
    let both = filter::forecast(&graph.network, graph.precision, &fixed).map_err(raise)?;
    Ok(both.map(|paths| (paths.scan.into(), paths.slots)).into())
}

/// Fills `rows`, which is (paths, trials, columns), with the time steps and uniform numbers.
#[pyfunction]
pub fn fill_rows(
    py: Python<'_>,
    mut rows: PyReadwriteArray3<f64>,
    time_steps: PyReadonlyArray1<f64>,
    seed: u64,
    first_path: u64,
) -> PyResult<()> {
    let columns = rows.shape()[2];
    let (rows, time_steps) = (rows.as_slice_mut()?, time_steps.as_slice()?);
    watched(py, None, |watch| {
        filter::fill_rows(rows, columns, time_steps, (seed, first_path), watch)
    })
}

/// The fields of [`Tree`], in order.
type PyTree = (usize, usize, bool, bool, f64, f64);

fn tree((horizon, points, curious, softmax, least_probability, margin): PyTree) -> Tree {
    Tree { horizon, points, curious, softmax, least_probability, margin }
}

/// Hands each block of branches to a Python function, and keeps the first error that it raises.
struct Foreign {
    function: Py<PyAny>,
    raised: OnceLock<PyErr>,
}

impl Engine for Foreign {
    type Number = f64;

    fn apply(
        &self,
        kernel: &Kernel,
        shared: &[f64],
        columns: &[Vec<f64>],
        lanes: usize,
    ) -> fasthgf_core::Result<Vec<Vec<f64>>> {
        let outputs = Python::attach(|py| -> PyResult<_> {
            let columns = PyArray1::from_vec(py, columns.concat());
            let arguments = (PyProgram(kernel.program.clone()), shared, columns, lanes);
            let outputs = self.function.bind(py).call1(arguments)?;
            let outputs: PyReadonlyArray1<f64> = outputs.extract()?;
            Ok(outputs.as_slice()?.chunks(lanes).map(<[f64]>::to_vec).collect())
        });
        outputs.map_err(|error| {
            self.raised.get_or_init(|| error);
            Error::Interrupted
        })
    }

    fn value(number: f64) -> Option<f64> {
        Some(number)
    }
}

/// A network's structure and the actions to choose from; see the core's `plan::Planner`.
#[pyclass(module = "fasthgf._core", frozen)]
pub struct Planner(plan::Planner);

#[pymethods]
impl Planner {
    /// An action is the inputs that it observes, and its utility.
    #[new]
    fn new(graph: &PyGraph, actions: Vec<(Vec<usize>, Option<PyProgram>)>) -> PyResult<Self> {
        let actions = actions.into_iter().map(|(observes, utility)| Action {
            observes,
            utility: utility.map(|utility| utility.0),
        });
        plan::Planner::new(graph.network.clone(), graph.precision, actions.collect())
            .map(Self)
            .map_err(raise)
    }

    fn size(&self, shape: PyTree) -> f64 {
        self.0.size(tree(shape))
    }

    fn usual_points(&self, shape: PyTree) -> usize {
        self.0.usual_points(tree(shape))
    }

    /// Each action's value, utility and gain, for a planner in float64. `evaluate`, if given, takes
    /// a program, its shared inputs, its other inputs' columns joined, and their length, and
    /// returns the outputs' columns joined.
    fn search(
        &self,
        py: Python<'_>,
        numbers: Vec<f64>,
        shape: PyTree,
        evaluate: Option<Py<PyAny>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<(f64, f64, f64)>> {
        let foreign = evaluate.map(|function| Foreign { function, raised: OnceLock::new() });
        let found = watched(py, progress.as_ref(), |watch| match &foreign {
            Some(foreign) => self.0.search(foreign, &numbers, tree(shape), watch),
            None => self.0.search(&Compiled, &numbers, tree(shape), watch),
        });
        foreign.and_then(|foreign| foreign.raised.into_inner()).map_or(Ok(()), Err)?;
        Ok(found?
            .iter()
            .map(|&Appraisal { value, utility, gain }| (value, utility, gain))
            .collect())
    }

    fn unrolled(&self, py: Python<'_>, shape: PyTree) -> PyResult<PyProgram> {
        py.detach(|| self.0.unrolled(tree(shape))).map(PyProgram).map_err(raise)
    }

    fn logits(&self, py: Python<'_>, shape: PyTree) -> PyResult<PyProgram> {
        py.detach(|| self.0.logits(tree(shape))).map(PyProgram).map_err(raise)
    }

    fn rollouts(&self, py: Python<'_>, shape: PyTree, record: bool) -> PyResult<PyScan> {
        py.detach(|| self.0.rollouts(tree(shape), record)).map(PyScan::from).map_err(raise)
    }
}
