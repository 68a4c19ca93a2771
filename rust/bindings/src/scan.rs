//! Scans: what both backends run.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use fasthgf_core::exec::{Jobs, Runner, Table};
use fasthgf_core::num::{Float, Precision, Scan};
use numpy::{Element, PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{raise, watched};
use crate::program::PyProgram;

/// A recurrence over rows of data.
#[pyclass(name = "Scan", module = "fasthgf._core", frozen, weakref)]
pub struct PyScan {
    pub scan: Scan,
    hash: OnceLock<u64>,
    single: OnceLock<Runner<f32>>,
    double: OnceLock<Runner<f64>>,
}

impl From<Scan> for PyScan {
    fn from(scan: Scan) -> Self {
        Self { scan, hash: OnceLock::new(), single: OnceLock::new(), double: OnceLock::new() }
    }
}

impl PyScan {
    /// For a scan recorded in single precision.
    pub fn single(&self) -> &Runner<f32> {
        self.single.get_or_init(|| Runner::new(self.scan.clone()))
    }

    /// For a scan recorded in double precision.
    pub fn double(&self) -> &Runner<f64> {
        self.double.get_or_init(|| Runner::new(self.scan.clone()))
    }
}

/// The arguments of `run`, before their element type is known.
struct Call<'py> {
    rows: Bound<'py, PyAny>,
    bounds: PyReadonlyArray1<'py, usize>,
    series: PyReadonlyArray1<'py, usize>,
    parameters: Bound<'py, PyAny>,
    results: Bound<'py, PyAny>,
    emitted: Bound<'py, PyAny>,
    progress: Option<Py<PyAny>>,
}

impl Call<'_> {
    fn run<F: Float + Element>(self, runner: &Runner<F>) -> PyResult<()> {
        let (rows, parameters): (PyReadonlyArrayDyn<F>, PyReadonlyArrayDyn<F>) =
            (self.rows.extract()?, self.parameters.extract()?);
        let (mut results, mut emitted): (PyReadwriteArrayDyn<F>, PyReadwriteArrayDyn<F>) =
            (self.results.extract()?, self.emitted.extract()?);
        let table = Table { values: rows.as_slice()?, bounds: self.bounds.as_slice()? };
        let jobs = Jobs {
            series: self.series.as_slice()?,
            parameters: parameters.as_slice()?,
            results: results.as_slice_mut()?,
            emitted: emitted.as_slice_mut()?,
        };
        watched(self.rows.py(), self.progress.as_ref(), |watch| runner.run(table, jobs, watch))
    }
}

#[pymethods]
impl PyScan {
    #[new]
    fn new(start: &PyProgram, step: &PyProgram, finish: &PyProgram) -> PyResult<Self> {
        Scan::new(&start.0, &step.0, &finish.0).map(Self::from).map_err(raise)
    }

    fn __getnewargs__(&self) -> (PyProgram, PyProgram, PyProgram) {
        (self.start(), self.step(), self.finish())
    }

    fn __eq__(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.scan == other.scan
    }

    fn __hash__(&self) -> u64 {
        *self.hash.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            self.scan.hash(&mut hasher);
            hasher.finish()
        })
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.scan.precision().into()
    }

    #[getter]
    fn start(&self) -> PyProgram {
        PyProgram(self.scan.start().clone())
    }

    #[getter]
    fn step(&self) -> PyProgram {
        PyProgram(self.scan.step().clone())
    }

    #[getter]
    fn finish(&self) -> PyProgram {
        PyProgram(self.scan.finish().clone())
    }

    #[getter]
    fn n_parameters(&self) -> usize {
        self.scan.parameters()
    }

    #[getter]
    fn n_columns(&self) -> usize {
        self.scan.columns()
    }

    #[getter]
    fn n_emitted(&self) -> usize {
        self.scan.emitted()
    }

    #[getter]
    fn n_results(&self) -> usize {
        self.scan.results()
    }

    /// The same scan, with its parameters computed by `map` from new ones.
    fn reparametrised(&self, map: &PyProgram) -> PyResult<Self> {
        if map.0.outputs().len() != self.scan.parameters() {
            return Err(PyValueError::new_err(format!(
                "the scan takes {} parameters",
                self.scan.parameters()
            )));
        }
        Ok(self.scan.reparametrised(&map.0).into())
    }

    /// The scan that emits each distinct value once, and where it emits each of this one's.
    fn without_repeats(&self) -> (Self, Vec<usize>) {
        let (scan, columns) = self.scan.without_repeats();
        (scan.into(), columns)
    }

    /// The scan whose results are followed by their derivatives in each of the `moving` parameters.
    /// If `emitting`, so are its emitted values; otherwise it emits nothing.
    #[pyo3(signature = (moving, emitting=false))]
    fn differentiated(&self, py: Python<'_>, moving: Vec<usize>, emitting: bool) -> PyResult<Self> {
        if moving.iter().any(|&parameter| parameter >= self.scan.parameters()) {
            return Err(PyValueError::new_err(format!(
                "the scan has {} parameters",
                self.scan.parameters()
            )));
        }
        Ok(py.detach(|| self.scan.with_derivatives(&moving, emitting)).into())
    }

    /// Fills `results` and `emitted`. Every array is C-contiguous.
    #[expect(clippy::too_many_arguments)]
    fn run<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        bounds: PyReadonlyArray1<'py, usize>,
        series: PyReadonlyArray1<'py, usize>,
        parameters: Bound<'py, PyAny>,
        results: Bound<'py, PyAny>,
        emitted: Bound<'py, PyAny>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let call = Call { rows, bounds, series, parameters, results, emitted, progress };
        match self.scan.precision() {
            Precision::Single => call.run(self.single()),
            Precision::Double => call.run(self.double()),
        }
    }
}
