//! Deep networks: their architecture, the plans of their sweeps, and their optimisers.

mod frozen;
mod run;

use std::sync::{Arc, OnceLock};

use fasthgf_core::deep::{
    Architecture, Cross, Engine, Field, Layer, Learner, Link, Optimiser, Options, Plan, Request,
    Sink, Source, Step, VolatilityLink,
};
use fasthgf_core::exec::LINE;
use fasthgf_core::num::Precision;
use fasthgf_core::rules::coupling::Coupling;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use strum::VariantNames;

use crate::call::{parse, raise};
use crate::program::PyProgram;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<frozen::FrozenKernel>()?;
    module.add("DEEP_FIELDS", Field::VARIANTS)?;
    module.add("DEEP_LINE", LINE)?;
    module.add_class::<PyArchitecture>()?;
    module.add_class::<PyPlan>()?;
    module.add_class::<PyOptimiser>()
}

#[derive(FromPyObject)]
struct GivenOptions {
    volatility_updates: String,
    max_posterior_precision: f64,
    precision_clipping_value: f64,
    update_input_layer: bool,
    predict_precision: bool,
    feedforward_uncertainty: bool,
    tonic_volatility: bool,
    mean_field_updates: bool,
}

#[derive(FromPyObject)]
struct GivenLayer {
    size: usize,
    kind: String,
    volatility_parent: bool,
    value_child: Option<usize>,
    fully_connected: bool,
    add_constant_input: bool,
    volatility_child: Option<usize>,
    volatility_fully_connected: bool,
    volatility_coupling: f64,
}

impl GivenLayer {
    fn with(self, coupling: Option<PyProgram>) -> PyResult<Layer> {
        let (dense, bias) = (self.fully_connected, self.add_constant_input && self.fully_connected);
        let shared_by = if self.volatility_fully_connected { self.size } else { 1 };
        Ok(Layer {
            size: self.size,
            kind: parse("kind", &self.kind)?,
            coupling: coupling
                .map(|function| Coupling::new(&function.0))
                .transpose()
                .map_err(raise)?,
            volatility_parent: self.volatility_parent,
            link: self.value_child.map(|child| Link { child, dense, bias }),
            volatility_link: self.volatility_child.map(|child| VolatilityLink {
                child,
                dense: self.volatility_fully_connected,
                coupling: self.volatility_coupling / shared_by as f64,
            }),
        })
    }
}

#[derive(FromPyObject)]
struct GivenRequest {
    sweep: String,
    batched: bool,
    learning_kind: Option<String>,
    update_precisions: bool,
    masked: bool,
    drives_given: bool,
    descent: bool,
    input_error: bool,
}

/// Layers and options.
#[pyclass(name = "DeepArchitecture", module = "fasthgf._core", frozen)]
struct PyArchitecture(Arc<Architecture>);

#[pymethods]
impl PyArchitecture {
    #[new]
    fn new(
        dtype: &str,
        options: GivenOptions,
        layers: Vec<GivenLayer>,
        couplings: Vec<Option<PyProgram>>,
    ) -> PyResult<Self> {
        let options = Options {
            precision: parse("dtype", dtype)?,
            scheme: parse("volatility_updates", &options.volatility_updates)?,
            max_posterior_precision: options.max_posterior_precision,
            precision_clipping_value: options.precision_clipping_value,
            update_input_layer: options.update_input_layer,
            predict_precision: options.predict_precision,
            feedforward_uncertainty: options.feedforward_uncertainty,
            tonic_volatility: options.tonic_volatility,
            mean_field: options.mean_field_updates,
        };
        let layers =
            layers.into_iter().zip(couplings).map(|(layer, coupling)| layer.with(coupling));
        let architecture = Architecture::new(layers.collect::<PyResult<_>>()?, options);
        Ok(Self(Arc::new(architecture.map_err(raise)?)))
    }

    #[getter]
    fn unit_starts(&self) -> Vec<usize> {
        self.0.unit_starts().to_vec()
    }

    #[getter]
    fn weight_starts(&self) -> Vec<usize> {
        self.0.weight_starts().to_vec()
    }

    fn plan(&self, request: GivenRequest) -> PyResult<PyPlan> {
        let request = Request {
            pass: parse("sweep", &request.sweep)?,
            batched: request.batched,
            learning: request
                .learning_kind
                .map(|kind| parse("learning_kind", &kind))
                .transpose()?,
            update_precisions: request.update_precisions,
            masked: request.masked,
            drives_given: request.drives_given,
            descent: request.descent,
            input_error: request.input_error,
        };
        Ok(PyPlan {
            plan: Arc::new(self.0.plan(request).map_err(raise)?),
            architecture: Arc::clone(&self.0),
            single: OnceLock::new(),
            double: OnceLock::new(),
        })
    }
}

/// One step of a network. It is compiled when it first runs.
#[pyclass(name = "DeepPlan", module = "fasthgf._core", frozen)]
struct PyPlan {
    architecture: Arc<Architecture>,
    plan: Arc<Plan>,
    single: OnceLock<Engine<f32>>,
    double: OnceLock<Engine<f64>>,
}

/// A name, what it needs besides, the slots that it reads and those that it fills.
type Described = (&'static str, Py<PyAny>, Vec<usize>, Vec<usize>);

fn describe(py: Python<'_>, step: &Step) -> PyResult<Described> {
    Ok(match *step {
        Step::Map { ref program, ref inputs, ref outputs } => {
            ("map", PyProgram(program.clone()).into_py_any(py)?, inputs.clone(), outputs.clone())
        }
        Step::Load { source, to } => {
            let (name, position) = match source {
                Source::Scalar(scalar) => (scalar.into(), 0),
                Source::Stored(field) => ("stored", field as usize),
                Source::Given(position) => ("given", position),
            };
            (name, position.into_py_any(py)?, Vec::new(), vec![to])
        }
        Step::Cross { cross, from, to } => {
            let (name, detail) = match cross {
                Cross::Down { squared } => ("down", squared.into()),
                Cross::Up { squared, .. } => ("up", squared.into()),
                Cross::Move { .. } => ("move", 0),
                Cross::Couple(order) => ("couple", order),
                Cross::Max => ("max", 0),
                Cross::Sum => ("sum", 0),
                Cross::Pick(unit) => ("pick", unit),
            };
            (name, detail.into_py_any(py)?, vec![from], vec![to])
        }
    })
}

#[pymethods]
impl PyPlan {
    #[getter]
    fn batched(&self) -> bool {
        self.plan.batched
    }

    /// For each slot, whether it has rows, and its layer.
    #[getter]
    fn slots(&self) -> Vec<(bool, Option<usize>)> {
        self.plan.slots.iter().map(|slot| (slot.per_row, slot.layer)).collect()
    }

    #[getter]
    fn steps(&self, py: Python<'_>) -> PyResult<Vec<Described>> {
        self.plan.steps.iter().map(|step| describe(py, step)).collect()
    }

    /// Each sink's name, its slot, and the field if it is stored.
    #[getter]
    fn sinks(&self) -> Vec<(&'static str, usize, usize)> {
        let field = |sink| if let Sink::Stored(field) = sink { field as usize } else { 0 };
        self.plan.sinks.iter().map(|&(sink, slot)| (sink.into(), slot, field(sink))).collect()
    }

    /// Runs the steps of a call. Every array is C-contiguous and has the network's type.
    #[expect(clippy::too_many_arguments)]
    fn run<'py>(
        &self,
        weights: Bound<'py, PyAny>,
        units: Bound<'py, PyAny>,
        inputs: Vec<Bound<'py, PyAny>>,
        batch: usize,
        row_weights: Option<Bound<'py, PyAny>>,
        time_steps: Bound<'py, PyAny>,
        gain: f64,
        learning: Option<run::GivenLearning<'py>>,
        recorded: Option<Bound<'py, PyAny>>,
    ) -> PyResult<run::Returned<'py>> {
        let call = run::GivenCall {
            weights,
            units,
            inputs,
            batch,
            row_weights,
            time_steps,
            gain,
            learning,
            recorded,
        };
        let (architecture, plan) = (&self.architecture, &self.plan);
        match architecture.precision() {
            Precision::Single => call.run(
                self.single.get_or_init(|| Engine::new(architecture.clone(), plan.clone())),
                |optimiser| optimiser.learner(&optimiser.single),
            ),
            Precision::Double => call.run(
                self.double.get_or_init(|| Engine::new(architecture.clone(), plan.clone())),
                |optimiser| optimiser.learner(&optimiser.double),
            ),
        }
    }
}

/// An elementwise update of weights.
#[pyclass(name = "DeepOptimiser", module = "fasthgf._core", frozen)]
struct PyOptimiser {
    optimiser: Optimiser,
    single: OnceLock<Learner<f32>>,
    double: OnceLock<Learner<f64>>,
}

impl From<Optimiser> for PyOptimiser {
    fn from(optimiser: Optimiser) -> Self {
        Self { optimiser, single: OnceLock::new(), double: OnceLock::new() }
    }
}

#[pymethods]
impl PyOptimiser {
    #[new]
    fn new(program: &PyProgram) -> PyResult<Self> {
        Optimiser::traced(&program.0).map(Self::from).map_err(raise)
    }

    #[staticmethod]
    fn named(dtype: &str, name: &str) -> PyResult<Self> {
        Optimiser::named(name, parse("dtype", dtype)?).map(Self::from).map_err(raise)
    }

    #[getter]
    fn takes_norm(&self) -> bool {
        self.optimiser.takes_norm()
    }

    #[getter]
    fn program(&self) -> PyProgram {
        PyProgram(self.optimiser.program().clone())
    }
}
