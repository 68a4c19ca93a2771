//! A program applied to each element of some arrays.

use fasthgf_core::exec::Map;
use fasthgf_core::num::{Float, Precision, Program};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::program::PyProgram;

enum Compiled {
    Single(Map<f32>),
    Double(Map<f64>),
}

/// A compiled program that maps flat arrays of one length, one per input, to one per output.
#[pyclass(module = "fasthgf._core", frozen)]
pub struct Elementwise(Program, Compiled);

type Objects<'py> = Vec<Bound<'py, PyAny>>;

impl Elementwise {
    fn run<'py, F: Float + Element>(
        &self,
        py: Python<'py>,
        map: &Map<F>,
        inputs: &Objects<'py>,
    ) -> PyResult<Objects<'py>> {
        let inputs = inputs.iter().map(|input| input.extract::<PyReadonlyArray1<F>>());
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let reads = inputs.iter().map(|input| input.as_slice()).collect::<Result<Vec<_>, _>>()?;
        let length = reads.first().map_or(0, |read| read.len());
        if reads.len() != self.0.inputs() || reads.iter().any(|read| read.len() != length) {
            return Err(PyValueError::new_err("give an array per input, all of one length"));
        }
        let outputs = self.0.outputs().iter().map(|_| PyArray1::<F>::zeros(py, length, false));
        let outputs: Vec<_> = outputs.collect();
        let mut borrowed: Vec<_> = outputs.iter().map(|output| output.readwrite()).collect();
        let writes = borrowed.iter_mut().map(|output| output.as_slice_mut());
        let mut writes = writes.collect::<Result<Vec<_>, _>>()?;
        py.detach(|| map.run(&[], &reads, &mut writes));
        Ok(outputs.into_iter().map(Bound::into_any).collect())
    }
}

#[pymethods]
impl Elementwise {
    #[new]
    fn new(program: PyProgram) -> Self {
        let program = program.0;
        let compiled = match program.precision() {
            Precision::Single => Compiled::Single(Map::new(&program, 0, 0)),
            Precision::Double => Compiled::Double(Map::new(&program, 0, 0)),
        };
        Self(program, compiled)
    }

    fn __call__<'py>(&self, py: Python<'py>, inputs: Objects<'py>) -> PyResult<Objects<'py>> {
        match &self.1 {
            Compiled::Single(map) => self.run(py, map, &inputs),
            Compiled::Double(map) => self.run(py, map, &inputs),
        }
    }
}
