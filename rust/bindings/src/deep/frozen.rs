//! The fixed functions of a pipeline.

use fasthgf_core::deep::product::Number;
use fasthgf_core::frozen::{
    self, Attention, Frozen, LayerNorm, Linear, Patches, Pointwise, Pool, Windows,
};
use fasthgf_core::num::Precision;
use numpy::{Element, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::run::to_array;
use crate::call::{parse, raise, watched};
use crate::program::PyProgram;

type Object<'py> = Bound<'py, PyAny>;
type Pair = [usize; 2];

enum Compiled {
    Single(Box<dyn Frozen<f32>>),
    Double(Box<dyn Frozen<f64>>),
}

/// A function of the items in a flat array.
#[pyclass(module = "fasthgf._core", frozen)]
pub struct FrozenKernel(Compiled);

fn windows(arguments: &Object) -> PyResult<Windows> {
    let ([planes, depth], size, filter, strides, padding): (Pair, Pair, Pair, Pair, [Pair; 2]) =
        arguments.extract()?;
    Ok(Windows { planes, depth, size, filter, strides, padding })
}

fn build<F: Number + Element>(name: &str, arguments: &Object) -> PyResult<Box<dyn Frozen<F>>> {
    type Values<'py, F> = PyReadonlyArray1<'py, F>;
    Ok(match name {
        "pointwise" => {
            let (function,): (PyProgram,) = arguments.extract()?;
            Box::new(Pointwise::new(&function.0).map_err(raise)?)
        }
        "linear" => {
            let (weight, bias): (Values<F>, Values<F>) = arguments.extract()?;
            Box::new(Linear::new(weight.as_slice()?, bias.as_slice()?).map_err(raise)?)
        }
        "layer_norm" => {
            let (weight, bias, eps): (Values<F>, Values<F>, f64) = arguments.extract()?;
            Box::new(LayerNorm::new(weight.as_slice()?, bias.as_slice()?, eps).map_err(raise)?)
        }
        "attention" => {
            let (length, heads, head_width) = arguments.extract()?;
            Box::new(Attention::new(length, heads, head_width).map_err(raise)?)
        }
        "patches" => Box::new(Patches::new(windows(arguments)?).map_err(raise)?),
        "max" | "avg" => Box::new(Pool::new(windows(arguments)?, name == "max").map_err(raise)?),
        _ => return Err(PyValueError::new_err(format!("unknown function {name:?}"))),
    })
}

fn run<'py, F: Number + Element>(
    function: &dyn Frozen<F>,
    x: &Object<'py>,
    error: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), x.extract::<PyReadonlyArray1<F>>()?);
    let error = error.map(|error| error.extract::<PyReadonlyArray1<F>>()).transpose()?;
    let (x, error) = (x.as_slice()?, error.as_ref().map(|error| error.as_slice()).transpose()?);
    let result = watched(py, None, |watch| frozen::apply(function, x, error, watch))?;
    let length = result.len();
    to_array(py, result, length)
}

#[pymethods]
impl FrozenKernel {
    #[new]
    fn new(dtype: &str, name: &str, arguments: &Object) -> PyResult<Self> {
        Ok(Self(match parse("dtype", dtype)? {
            Precision::Single => Compiled::Single(build(name, arguments)?),
            Precision::Double => Compiled::Double(build(name, arguments)?),
        }))
    }

    /// The output at `x`, or, given the error at the output, the error at the input.
    #[pyo3(signature = (x, error=None))]
    fn __call__<'py>(&self, x: &Object<'py>, error: Option<&Object<'py>>) -> PyResult<Object<'py>> {
        match &self.0 {
            Compiled::Single(function) => run(function.as_ref(), x, error),
            Compiled::Double(function) => run(function.as_ref(), x, error),
        }
    }
}
