//! The No-U-Turn sampler, on a compiled likelihood or on one that Python evaluates.

use std::sync::OnceLock;

use fasthgf_core::exec::{Jobs, Runner, Table, Watch, num_threads};
use fasthgf_core::num::{Float, Precision};
use fasthgf_core::posterior::{
    self, Chain, Curve, Density, Hierarchy, Likelihood, STATISTICS, Settings, Shapes,
};
use fasthgf_core::{Error, ensure};
use numpy::{
    Element, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArray1, PyReadwriteArray3,
};
use pyo3::prelude::*;

use crate::call::watched;
use crate::scan::PyScan;

/// A group model's priors. See [`Hierarchy`].
#[pyclass(name = "Sampler", module = "fasthgf._core", frozen)]
pub struct PySampler {
    offsets: Vec<f64>,
    targets: Vec<usize>,
    design: Vec<f64>,
    varying: Vec<usize>,
    scales: Vec<f64>,
}

#[derive(FromPyObject)]
enum Source<'py> {
    /// A differentiated scan, its rows and the bounds of each participant's.
    Compiled(Bound<'py, PyScan>, Bound<'py, PyAny>, PyReadonlyArray1<'py, usize>),
    /// A function between the flat arrays of a [`Likelihood`].
    Function(Py<PyAny>),
}

/// The attributes of one run of the chains.
#[derive(FromPyObject)]
struct Run<'py> {
    slopes: PyReadonlyArrayDyn<'py, f64>,
    curvatures: PyReadonlyArrayDyn<'py, f64>,
    walls: PyReadonlyArrayDyn<'py, f64>,
    curve: Option<(usize, f64, f64, Vec<[f64; 4]>)>,
    starts: Vec<Vec<f64>>,
    tune: usize,
    discard: usize,
    target_accept: f64,
    max_depth: u64,
    split_above: Option<f64>,
    seed: u64,
    draws: PyReadwriteArray3<'py, f64>,
    statistics: PyReadwriteArray3<'py, f64>,
    kept: PyReadwriteArray1<'py, usize>,
    progress: Py<PyAny>,
}

#[pymethods]
impl PySampler {
    #[new]
    fn new(
        offsets: Vec<f64>,
        targets: Vec<usize>,
        design: Vec<f64>,
        varying: Vec<usize>,
        scales: Vec<f64>,
    ) -> Self {
        Self { offsets, targets, design, varying, scales }
    }

    #[staticmethod]
    fn statistics() -> [&'static str; STATISTICS.len()] {
        STATISTICS
    }

    /// Fills the run's `draws`, `statistics` and `kept`, which stay valid if it is interrupted.
    fn run(&self, py: Python<'_>, likelihood: Source<'_>, run: Run<'_>) -> PyResult<()> {
        match likelihood {
            Source::Compiled(scan, rows, bounds) => match scan.get().scan.precision() {
                Precision::Single => self.compiled(scan.get().single(), &rows, &bounds, run),
                Precision::Double => self.compiled(scan.get().double(), &rows, &bounds, run),
            },
            Source::Function(function) => {
                let raised = OnceLock::new();
                let likelihood = |thetas: &[f64], results: &mut [f64]| {
                    let answer = Python::attach(|py| {
                        function.call1(py, (PyArray1::from_slice(py, thetas),))?.extract(py)
                    });
                    let answer: Vec<f64> = answer.map_err(|error: PyErr| {
                        raised.get_or_init(|| error);
                        Error::Interrupted
                    })?;
                    ensure!(answer.len() == results.len(), "each theta needs a value and slopes");
                    results.copy_from_slice(&answer);
                    Ok(())
                };
                let outcome = self.sample(py, &likelihood, run);
                raised.into_inner().map_or(outcome, Err)
            }
        }
    }
}

impl PySampler {
    fn compiled<F: Float + Element>(
        &self,
        runner: &Runner<F>,
        rows: &Bound<'_, PyAny>,
        bounds: &PyReadonlyArray1<'_, usize>,
        run: Run<'_>,
    ) -> PyResult<()> {
        let values: PyReadonlyArrayDyn<F> = rows.extract()?;
        let table = Table { values: values.as_slice()?, bounds: bounds.as_slice()? };
        let series: Vec<_> = (0..table.bounds.len().saturating_sub(1)).collect();
        // Threads that no chain occupies share out the participants.
        let run_jobs =
            if num_threads() > run.starts.len() { Runner::run } else { Runner::run_here };
        let likelihood = |thetas: &[f64], wide: &mut [f64]| {
            let parameters: Vec<_> = thetas.iter().map(|&theta| F::narrow(theta)).collect();
            let mut results = vec![F::narrow(0.0); wide.len()];
            let jobs = Jobs {
                series: &series,
                parameters: &parameters,
                results: &mut results,
                emitted: &mut [],
            };
            run_jobs(runner, table, jobs, &Watch::default())?;
            wide.iter_mut().zip(results).for_each(|(wide, result)| *wide = result.into());
            Ok(())
        };
        self.sample(rows.py(), &likelihood, run)
    }

    fn sample(&self, py: Python<'_>, likelihood: &Likelihood, mut run: Run<'_>) -> PyResult<()> {
        let Self { offsets, targets, design, varying, scales } = self;
        let hierarchy = Hierarchy { offsets, targets, design, varying, scales };
        let curve = (run.curve.as_ref()).map(|&(driver, start, spacing, ref cubics)| Curve {
            driver,
            start,
            spacing,
            cubics,
        });
        let shapes = Shapes {
            slopes: run.slopes.as_slice()?,
            curvatures: run.curvatures.as_slice()?,
            walls: run.walls.as_slice()?,
            curve,
        };
        let Run { tune, discard, target_accept, max_depth, split_above, seed, .. } = run;
        let (_, keep, size) = run.draws.as_array().dim();
        let settings =
            Settings { tune, discard, keep, target_accept, max_depth, split_above, seed };
        let draws = run.draws.as_slice_mut()?.chunks_mut((keep * size).max(1));
        let statistics = run.statistics.as_slice_mut()?.chunks_mut(keep.max(1) * STATISTICS.len());
        let chains = (run.starts.iter().zip(draws).zip(statistics).zip(run.kept.as_slice_mut()?))
            .map(|(((start, draws), statistics), kept)| Chain { start, draws, statistics, kept })
            .collect();
        watched(py, Some(&run.progress), |watch| {
            let density = Density::new(hierarchy, shapes, likelihood)?;
            posterior::sample(&density, settings, chains, watch)
        })
    }
}
