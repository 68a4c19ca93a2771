//! Programs as Python sees them: lists of named operations.

use fasthgf_core::num::{Id, Op, Precision, Program, Sym, special};
use fasthgf_core::rules::coupling::NamedCoupling;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strum::VariantNames;

use crate::call::{parse, raise};

/// A name, the positions of the arguments, and the value of a constant or the index of an input.
type Described = (String, Vec<Id>, f64);

pub fn describe(op: &Op) -> Described {
    let (name, value) = match *op {
        Op::Input(index) => ("input", index.into()),
        Op::Constant(bits) => ("constant", f64::from_bits(bits)),
        Op::Unary(op, _) => (op.into(), 0.0),
        Op::Binary(op, _) => (op.into(), 0.0),
        Op::MulAdd(_) => ("mul_add", 0.0),
        Op::Select(compare, _) => (compare.into(), 0.0),
    };
    (name.to_owned(), op.arguments().to_vec(), value)
}

pub fn understand((name, arguments, value): Described) -> PyResult<Op> {
    Ok(match (name.as_str(), arguments.as_slice()) {
        ("input", []) => Op::Input(value as u32),
        ("constant", []) => Op::Constant(value.to_bits()),
        ("mul_add", &[a, b, c]) => Op::MulAdd([a, b, c]),
        (name, &[a]) => Op::Unary(parse("operation", name)?, [a]),
        (name, &[a, b]) => Op::Binary(parse("operation", name)?, [a, b]),
        (name, &[a, b, c, d]) => Op::Select(parse("operation", name)?, [a, b, c, d]),
        _ => {
            return Err(PyValueError::new_err(format!(
                "{name:?} cannot take {} arguments",
                arguments.len()
            )));
        }
    })
}

/// A recorded formula.
#[pyclass(name = "Program", module = "fasthgf._core", frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Hash)]
pub struct PyProgram(pub Program);

#[pymethods]
impl PyProgram {
    #[new]
    fn new(dtype: &str, n_inputs: usize, ops: Vec<Described>, outputs: Vec<Id>) -> PyResult<Self> {
        let ops = ops.into_iter().map(understand).collect::<PyResult<_>>()?;
        Program::new(parse("dtype", dtype)?, n_inputs, ops, outputs).map(Self).map_err(raise)
    }

    /// A coupling function or a special function of one number, by name.
    #[staticmethod]
    fn function(dtype: &str, name: &str) -> PyResult<Self> {
        let precision: Precision = parse("dtype", dtype)?;
        let function: fn(Sym) -> Sym = match name {
            "exp_m1" => special::exp_m1,
            "ln_sigmoid" => special::ln_sigmoid,
            "ln_gamma" => special::ln_gamma,
            "digamma" => special::digamma,
            _ => return Ok(Self(parse::<NamedCoupling>("function", name)?.program(precision))),
        };
        Ok(Self(Program::record(precision, 1, |x| vec![function(x[0])])))
    }

    /// The program that returns the given ones of its inputs.
    #[staticmethod]
    fn selection(dtype: &str, n_inputs: usize, chosen: Vec<u32>) -> PyResult<Self> {
        let outputs = (0..chosen.len() as Id).collect();
        let ops = chosen.into_iter().map(Op::Input).collect();
        Program::new(parse("dtype", dtype)?, n_inputs, ops, outputs).map(Self).map_err(raise)
    }

    /// The names of the coupling functions.
    #[staticmethod]
    fn coupling_names() -> Vec<&'static str> {
        NamedCoupling::VARIANTS.to_vec()
    }

    fn __getnewargs__(&self) -> (&'static str, usize, Vec<Described>, Vec<Id>) {
        (self.dtype(), self.n_inputs(), self.ops(), self.outputs())
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.precision().into()
    }

    #[getter]
    fn n_inputs(&self) -> usize {
        self.0.inputs()
    }

    #[getter]
    fn ops(&self) -> Vec<Described> {
        self.0.ops().iter().map(describe).collect()
    }

    #[getter]
    fn outputs(&self) -> Vec<Id> {
        self.0.outputs().to_vec()
    }

    /// The outputs' derivatives in one input.
    fn derivative(&self, input: usize) -> Self {
        Self(self.0.derivative(input))
    }

    /// The same formula in arithmetic and bit operations alone.
    fn expanded(&self) -> Self {
        Self(self.0.expanded())
    }

    fn __call__(&self, inputs: Vec<f64>) -> PyResult<Vec<f64>> {
        if inputs.len() != self.0.inputs() {
            return Err(PyValueError::new_err(format!(
                "the program takes {} inputs",
                self.0.inputs()
            )));
        }
        Ok(self.0.eval(&inputs))
    }
}
