//! Networks with Dirichlet-process nodes.

use fasthgf_core::filter::{Candidates, run_with_clusters};
use fasthgf_core::rules::dirichlet_process::DirichletProcess;
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::call::{parse, watched};
use crate::graph::{PyGraph, PyRows, rows};
use crate::program::PyProgram;

/// See the core's `filter::run_with_clusters`. Every array is C-contiguous.
#[pyfunction]
pub fn filter_with_clusters(
    graph: &PyGraph,
    layout: PyRows,
    data: PyReadonlyArray2<f64>,
    start: Vec<f64>,
    candidates: [PyReadonlyArray1<f64>; 2],
    mut recorded: PyReadwriteArray2<f64>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<f64>> {
    let (py, data, recorded) = (data.py(), data.as_slice()?, recorded.as_slice_mut()?);
    let candidates =
        Candidates { means: candidates[0].as_slice()?, sigmas: candidates[1].as_slice()? };
    watched(py, progress.as_ref(), |watch| {
        run_with_clusters(
            &graph.network,
            (&rows(layout), data),
            &start,
            candidates,
            recorded,
            watch,
        )
    })
}

/// The programs for a candidate's fitness and its log-weight, and how many candidates count.
#[pyfunction]
pub fn proposal_programs(clusters: usize, dtype: &str) -> PyResult<(PyProgram, PyProgram, usize)> {
    let precision = parse("dtype", dtype)?;
    Ok((
        PyProgram(DirichletProcess { clusters }.fitness_program(precision)),
        PyProgram(DirichletProcess::weight_program(precision)),
        DirichletProcess::HEAVIEST,
    ))
}
