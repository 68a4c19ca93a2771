//! Hands arrays to the engine, and its buffers to NumPy.

use std::any::Any;
use std::sync::OnceLock;

use fasthgf_core::deep::product::Number;
use fasthgf_core::deep::{Buffer, Call, Engine, Learner, Learning};
use numpy::ndarray::{ArrayView, IntoDimension};
use numpy::{Element, PyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::PyOptimiser;
use crate::call::watched;

type Object<'py> = Bound<'py, PyAny>;

/// The optimiser, its settings, its moments, and the steps that they have seen.
pub type GivenLearning<'py> = (Bound<'py, PyOptimiser>, Vec<f64>, Vec<Object<'py>>, u64);

/// The failure's step and layer; the weights and moments, if they changed, and the steps that
/// changed them; the units' table, if it changed; the outputs; and what was recorded.
pub type Returned<'py> = (
    Option<(usize, Option<usize>)>,
    Vec<Object<'py>>,
    usize,
    Option<Object<'py>>,
    Vec<Object<'py>>,
    Option<Object<'py>>,
);

/// The arguments of a run, before their element type is known.
pub struct GivenCall<'py> {
    pub weights: Object<'py>,
    pub units: Object<'py>,
    pub inputs: Vec<Object<'py>>,
    pub batch: usize,
    pub row_weights: Option<Object<'py>>,
    pub time_steps: Object<'py>,
    pub gain: f64,
    pub learning: Option<GivenLearning<'py>>,
    pub recorded: Option<Object<'py>>,
}

/// Keeps a buffer for as long as an array shows it.
#[pyclass(module = "fasthgf._core", frozen)]
struct Owner(#[expect(dead_code, reason = "held to be dropped")] Box<dyn Any + Send + Sync>);

pub fn to_array<'py, F: Number + Element>(
    py: Python<'py>,
    buffer: Buffer<F>,
    shape: impl IntoDimension,
) -> PyResult<Object<'py>> {
    let shape = shape.into_dimension();
    // SAFETY: the engine made the buffer for this shape. Its values stay in place when it moves to
    // the owner, which the array keeps alive.
    unsafe {
        let view = ArrayView::from_shape_ptr(shape, buffer.as_ptr());
        let owner = Bound::new(py, Owner(Box::new(buffer)))?;
        Ok(PyArray::borrow_from_array(&view, owner.into_any()).into_any())
    }
}

impl PyOptimiser {
    pub fn learner<'a, F: Number>(
        &self,
        cell: &'a OnceLock<Learner<F>>,
    ) -> PyResult<&'a Learner<F>> {
        if self.optimiser.program().precision() != F::PRECISION {
            return Err(PyValueError::new_err("the optimiser was made for another dtype"));
        }
        Ok(cell.get_or_init(|| Learner::new(&self.optimiser)))
    }
}

fn vector<'py, V: Element>(object: &Object<'py>) -> PyResult<PyReadonlyArray1<'py, V>> {
    object.extract()
}

fn slice<'a, V: Element>(array: &'a Option<PyReadonlyArray1<'_, V>>) -> PyResult<&'a [V]> {
    Ok(array.as_ref().map_or(Ok(&[][..]), |array| array.as_slice())?)
}

impl<'py> GivenCall<'py> {
    pub fn run<F: Number + Element>(
        self,
        engine: &Engine<F>,
        learner: impl Fn(&PyOptimiser) -> PyResult<&Learner<F>>,
    ) -> PyResult<Returned<'py>> {
        let py = self.weights.py();
        let (weights, units) =
            (vector::<F>(&self.weights)?, self.units.extract::<PyReadonlyArray2<F>>()?);
        let inputs = self.inputs.iter().map(|input| input.extract::<PyReadonlyArray2<F>>());
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let row_weights = self.row_weights.as_ref().map(vector::<f64>).transpose()?;
        let recorded = self.recorded.as_ref().map(vector::<usize>).transpose()?;
        let time_steps = match self.time_steps.cast::<pyo3::types::PyFloat>() {
            Ok(step) => vec![step.value()],
            Err(_) => vector::<f64>(&self.time_steps)?.as_slice()?.to_vec(),
        };
        let moments = self.learning.iter().flat_map(|(_, _, moments, _)| moments);
        let moments = moments.map(vector::<F>).collect::<PyResult<Vec<_>>>()?;
        let moments =
            moments.iter().map(|moment| moment.as_slice()).collect::<Result<Vec<_>, _>>()?;
        let learning = self.learning.as_ref().map(|(optimiser, settings, _, count)| {
            let learner = learner(optimiser.get())?;
            PyResult::Ok(Learning { learner, settings, moments: &moments, count: *count })
        });
        let call = Call {
            weights: weights.as_slice()?,
            units: units.as_slice()?,
            inputs: &inputs.iter().map(|input| input.as_slice()).collect::<Result<Vec<_>, _>>()?,
            rows: inputs.first().map_or(0, |input| input.shape()[0]),
            batch: self.batch,
            row_weights: slice(&row_weights)?,
            time_steps: &time_steps,
            gain: self.gain,
            learning: learning.transpose()?,
            recorded: slice(&recorded)?,
        };
        let outcome = watched(py, None, |watch| engine.run(&call, watch))?;

        let learnt = outcome.learnt.into_iter().map(|new| to_array(py, new, call.weights.len()));
        let table = [units.shape()[0], units.shape()[1]];
        let outputs = outcome.outputs.into_iter();
        let outputs = outputs.map(|(values, width)| to_array(py, values, [call.rows, width]));
        let record = [call.rows.div_ceil(call.batch), call.recorded.len()];
        Ok((
            outcome.failure.map(|failure| (failure.step, failure.layer)),
            learnt.collect::<PyResult<_>>()?,
            outcome.steps_learnt,
            outcome.units.map(|new| to_array(py, new, table)).transpose()?,
            outputs.collect::<PyResult<_>>()?,
            recorded.as_ref().map(|_| to_array(py, outcome.recorded, record)).transpose()?,
        ))
    }
}
