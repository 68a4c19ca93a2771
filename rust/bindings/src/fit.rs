//! The optimiser, which Python feeds from either backend.

use fasthgf_core::fit::{Mode, Optimiser, Plan};
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::call::raise;

type Asked<'py> = (Bound<'py, PyArray1<usize>>, Bound<'py, PyArray2<f64>>);

/// Searches for the modes of posteriors whose prior is a standard normal.
#[pyclass(name = "Optimiser", module = "fasthgf._core")]
pub struct PyOptimiser(Optimiser);

#[pymethods]
impl PyOptimiser {
    #[new]
    fn new(
        problems: usize,
        candidates: Vec<Vec<f64>>,
        starts: (usize, usize),
        epsilon: f64,
        window: usize,
    ) -> PyResult<Self> {
        let (starts, further_starts) = starts;
        let plan = Plan { candidates, starts, further_starts, epsilon, window };
        Optimiser::new(problems, plan).map(Self).map_err(raise)
    }

    /// The problem and the position of each point to evaluate next.
    fn ask<'py>(&self, py: Python<'py>) -> PyResult<Asked<'py>> {
        let (problems, positions): (Vec<_>, Vec<_>) = self.0.ask().unzip();
        let shape = [problems.len(), self.0.dimension()];
        let positions = PyArray1::from_vec(py, positions.concat()).reshape(shape)?;
        Ok((PyArray1::from_vec(py, problems), positions))
    }

    /// Takes a row for each point: the log-likelihood, then its gradient.
    fn tell(&mut self, py: Python<'_>, answers: PyReadonlyArray2<'_, f64>) -> PyResult<()> {
        let answers: Vec<_> = answers.as_array().iter().copied().collect();
        py.detach(|| self.0.tell(&answers)).map_err(raise)
    }

    #[getter]
    fn finished(&self) -> usize {
        self.0.finished()
    }

    /// The status of each finished problem, and a row for it: the log-likelihood, the log
    /// evidence, the number of evaluations, the position and the covariance.
    fn modes<'py>(&self, py: Python<'py>) -> (Vec<&'static str>, Bound<'py, PyArray1<f64>>) {
        let modes = || self.0.modes().iter().flatten();
        let row = |mode: &Mode| {
            let scalars = [mode.log_likelihood, mode.log_evidence, mode.evaluations as f64];
            [&scalars[..], &mode.position, &mode.covariance].concat()
        };
        let statuses = modes().map(|mode| mode.status.into()).collect();
        (statuses, PyArray1::from_iter(py, modes().flat_map(row)))
    }
}
