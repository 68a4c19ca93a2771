//! Beliefs that move on one trial per call, at little more than the cost of the call.

use fasthgf_core::exec::{Jobs, Runner, Table, Watch};
use fasthgf_core::num::{Float, Precision};
use fasthgf_core::rules::field::Domain;
use fasthgf_core::rules::{Kind, Rule};
use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple, PyType};

use crate::call::raise;
use crate::graph::PyGraph;
use crate::scan::PyScan;

/// The slots of a network, and a scan over masked and timed rows that ends with the last beliefs
/// and the divergence.
#[pyclass(module = "fasthgf._core")]
pub struct Stepper {
    scan: Py<PyScan>,
    slots: Vec<f64>,
    written: Vec<usize>,
    /// Each input's kind and support.
    inputs: Vec<(Kind, Vec<Domain>)>,
    /// The number of trials so far.
    #[pyo3(get)]
    trials: usize,
    /// The trial, the node and the cause, as the scan gave them for the last trial.
    #[pyo3(get)]
    divergence: Vec<f64>,
}

/// A NumPy scalar or plain array as Python's own numbers and lists; anything else as it is.
fn unwrapped<'py>(value: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    static SCALAR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let scalar = SCALAR.import(value.py(), "numpy", "generic").ok()?;
    if value.is_exact_instance_of::<PyUntypedArray>()
        || value.get_type().is_subclass(scalar).ok()?
    {
        value.call_method0(intern!(value.py(), "tolist")).ok()
    } else {
        Some(value.clone())
    }
}

fn plain_number(value: &Bound<'_, PyAny>) -> Option<f64> {
    let value = if value.is_instance_of::<PyFloat>() { value.clone() } else { unwrapped(value)? };
    if value.is_instance_of::<PyFloat>() || value.is_instance_of::<PyInt>() {
        value.extract().ok()
    } else {
        value.is_none().then_some(f64::NAN)
    }
}

/// A number, or a list, a tuple or a vector of them.
fn plain_numbers(value: &Bound<'_, PyAny>) -> Option<Vec<f64>> {
    let value = unwrapped(value)?;
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        value.try_iter().ok()?.map(|item| plain_number(&item.ok()?)).collect()
    } else {
        plain_number(&value).map(|number| vec![number])
    }
}

impl Stepper {
    fn row(
        &self,
        values: &Bound<'_, PyAny>,
        time_step: &Bound<'_, PyAny>,
        observed: &Bound<'_, PyAny>,
    ) -> Option<Vec<f64>> {
        let (mut row, inputs) = (plain_numbers(values)?, self.inputs.len());
        let time_step = plain_number(time_step).filter(|&dt| Domain::NOT_NEGATIVE.holds(dt))?;
        let mask = if observed.is_none() { vec![1.0] } else { plain_numbers(observed)? };
        let fits = row.len() == self.inputs.iter().map(|(_, support)| support.len()).sum::<usize>()
            && [1, inputs].contains(&mask.len())
            && mask.iter().all(|&flag| Domain::BINARY.holds(flag));
        fits.then_some(())?;
        let mut start = 0;
        for ((kind, support), &flag) in self.inputs.iter().zip(mask.iter().cycle()) {
            let own = &row[start..start + support.len()];
            let seen = flag == 1.0 && !own.iter().any(|value| value.is_nan());
            let may_occur = || {
                support.iter().zip(own).all(|(domain, &value)| domain.holds(value))
                    && kind.constraint(own).is_none_or(|rule| rule.holds.select(1.0, 0.0) == 1.0)
            };
            (!seen || may_occur()).then_some(())?;
            start += support.len();
            row.push(seen.into());
        }
        row.push(time_step);
        Some(row)
    }

    fn run<F: Float>(&self, runner: &Runner<F>, row: &[f64]) -> PyResult<Vec<f64>> {
        let narrowed = |values: &[f64]| values.iter().copied().map(F::narrow).collect::<Vec<_>>();
        let mut results = vec![F::default(); runner.scan().results()];
        let parameters = &narrowed(&self.slots);
        let jobs = Jobs { series: &[0], parameters, results: &mut results, emitted: &mut [] };
        let table = Table { values: &narrowed(row), bounds: &[0, 1] };
        runner.run_here(table, jobs, &Watch::default()).map_err(raise)?;
        Ok(results.into_iter().map(Into::into).collect())
    }
}

#[pymethods]
impl Stepper {
    #[new]
    fn new(
        graph: &PyGraph,
        scan: Py<PyScan>,
        slots: Vec<f64>,
        written: Vec<usize>,
    ) -> PyResult<Self> {
        if scan.get().scan.results() != written.len() + 3
            || written.iter().any(|&slot| slot >= slots.len())
        {
            return Err(PyValueError::new_err("the scan does not fit the slots"));
        }
        let network = &graph.network;
        let kinds = network.inputs().map(|node| network.kind(node));
        let inputs = kinds.map(|kind| (kind.clone(), kind.support())).collect();
        Ok(Self { scan, slots, written, inputs, trials: 0, divergence: Vec::new() })
    }

    /// Runs a trial, and returns whether the beliefs are sound. Arguments that are not plain, valid
    /// numbers change nothing and give `None`.
    fn advance(
        &mut self,
        values: &Bound<'_, PyAny>,
        time_step: &Bound<'_, PyAny>,
        observed: &Bound<'_, PyAny>,
    ) -> PyResult<Option<bool>> {
        let Some(row) = self.row(values, time_step, observed) else {
            return Ok(None);
        };
        let scan = self.scan.get();
        let mut results = match scan.scan.precision() {
            Precision::Single => self.run(scan.single(), &row),
            Precision::Double => self.run(scan.double(), &row),
        }?;
        self.divergence = results.split_off(self.written.len());
        self.written.iter().zip(results).for_each(|(&slot, value)| self.slots[slot] = value);
        self.trials += 1;
        Ok(Some(self.divergence[2] == 0.0))
    }

    /// A copy of the slots.
    fn slots(&self) -> Vec<f64> {
        self.slots.clone()
    }
}
