//! A network's structure, from which programs and scans are recorded.

use fasthgf_core::filter::{self, Request, Rows};
use fasthgf_core::graph::Edge;
use fasthgf_core::num::{Precision, Program, Sym};
use fasthgf_core::rules::coupling::Coupling;
use fasthgf_core::rules::volatility::Scheme;
use fasthgf_core::rules::{Beliefs, Network, Rule, Settings, Step, chance};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strum::VariantNames;

use crate::call::{parse, raise};
use crate::kind::PyKind;
use crate::program::PyProgram;
use crate::scan::PyScan;

/// The fields of [`Rows`], in order.
pub type PyRows = (Vec<usize>, bool, bool, bool, bool);

pub fn rows((inputs, masked, timed, resets, skips): PyRows) -> Rows {
    Rows { inputs, masked, timed, resets, skips }
}

/// Node kinds, edges and settings: all of a network but its numbers.
#[pyclass(name = "Graph", module = "fasthgf._core", frozen)]
pub struct PyGraph {
    pub network: Network,
    pub precision: Precision,
}

fn named(steps: impl Iterator<Item = (usize, Step)>) -> Vec<(usize, &'static str)> {
    steps.map(|(node, step)| (node, step.into())).collect()
}

impl PyGraph {
    fn node(&self, node: usize) -> PyResult<usize> {
        let exists = node < self.network.structure.topology.nodes();
        exists
            .then_some(node)
            .ok_or_else(|| PyValueError::new_err(format!("There is no node {node}.")))
    }

    /// What `change` writes, as a program of the slots and `extra` more inputs.
    fn writing(
        &self,
        extra: usize,
        change: impl FnOnce(&mut Beliefs<Sym>, &[Sym]),
    ) -> (PyProgram, Vec<usize>) {
        let (structure, mut written) = (&self.network.structure, Vec::new());
        let program = Program::record(self.precision, structure.slots() + extra, |inputs| {
            let (slots, extra) = inputs.split_at(structure.slots());
            let mut beliefs = Beliefs::new(structure, slots.to_vec());
            change(&mut beliefs, extra);
            let usage = beliefs.usage();
            written.extend((0..slots.len()).filter(|&slot| usage[slot].written));
            written.iter().map(|&slot| beliefs.values()[slot]).collect()
        });
        (PyProgram(program), written)
    }
}

#[pymethods]
impl PyGraph {
    /// An edge is its parent, its child, its kind and its function.
    #[new]
    fn new(
        kinds: Vec<PyKind>,
        edges: Vec<(usize, usize, String, Option<PyProgram>)>,
        scheme: &str,
        mean_field: bool,
        max_precision: f64,
        dtype: &str,
    ) -> PyResult<Self> {
        let edges = edges.into_iter().map(|(parent, child, kind, function)| {
            let function =
                function.map(|function| Coupling::new(&function.0)).transpose().map_err(raise)?;
            Ok((Edge { parent, child, kind: parse("kind of edge", &kind)? }, function))
        });
        let settings = Settings { scheme: parse("scheme", scheme)?, mean_field, max_precision };
        let kinds = kinds.into_iter().map(|kind| kind.0).collect();
        let network =
            Network::new(kinds, edges.collect::<PyResult<_>>()?, settings).map_err(raise)?;
        Ok(Self { network, precision: parse("dtype", dtype)? })
    }

    /// The names of the volatility schemes.
    #[staticmethod]
    fn schemes() -> Vec<&'static str> {
        Scheme::VARIANTS.to_vec()
    }

    /// For each slot: whether a trial reads its first value, and whether a trial writes it.
    fn usage(&self) -> Vec<(bool, bool)> {
        self.network.usage().iter().map(|usage| (usage.read, usage.written)).collect()
    }

    fn prediction_steps(&self) -> Vec<(usize, &'static str)> {
        named(self.network.prediction_steps())
    }

    fn update_steps(&self) -> Vec<(usize, &'static str)> {
        named(self.network.update_steps())
    }

    /// Some steps in turn: the program from all slots to those that they write, and which those are.
    fn steps(&self, steps: Vec<(usize, String)>) -> PyResult<(PyProgram, Vec<usize>)> {
        let steps = steps.iter().map(|(node, step)| Ok((self.node(*node)?, parse("step", step)?)));
        let steps: Vec<_> = steps.collect::<PyResult<_>>()?;
        Ok(self.writing(0, |beliefs, _| {
            steps.iter().for_each(|&(node, step)| self.network.apply(beliefs, node, step))
        }))
    }

    /// As `steps`, for an input's observation. Its values and whether it was observed follow the slots.
    fn observation(&self, node: usize) -> PyResult<(PyProgram, Vec<usize>)> {
        let kind = self.network.kind(self.node(node)?);
        let width = kind.support().len();
        Ok(self.writing(width + 1, |beliefs, given| {
            kind.observe(beliefs, node, &given[..width], given[width])
        }))
    }

    /// See the core's `filter::health_check`.
    fn health_check(&self) -> PyProgram {
        PyProgram(filter::health_check(&self.network, self.precision))
    }

    /// The program from the slots after the predictions, then some uniform numbers above 0, to a
    /// draw of every input's columns.
    fn draw(&self) -> PyResult<PyProgram> {
        let (network, slots) = (&self.network, self.network.structure.slots());
        let inputs: Vec<_> = network.inputs().collect();
        let uniforms = network.uniforms_to_draw(&inputs).map_err(raise)?;
        Ok(PyProgram(Program::record(self.precision, slots + uniforms, |given| {
            let beliefs = Beliefs::new(&network.structure, given[..slots].to_vec());
            network.draw(&beliefs, &inputs, &mut chance::reading(&given[slots..])).concat()
        })))
    }

    /// The run over rows of data; the arguments are those of the core's `filter::Request`.
    #[pyo3(signature = (layout, fixed, readout, *, starts=false, summed=0, last_beliefs=false, divergence=false))]
    #[allow(clippy::too_many_arguments)]
    fn scan(
        &self,
        layout: PyRows,
        fixed: Vec<Option<f64>>,
        readout: &Bound<'_, PyProgram>,
        starts: bool,
        summed: usize,
        last_beliefs: bool,
        divergence: bool,
    ) -> PyResult<PyScan> {
        let request = Request {
            rows: &rows(layout),
            fixed: &fixed,
            readout: &readout.get().0,
            starts,
            summed,
            last_beliefs,
            divergence,
        };
        readout
            .py()
            .detach(|| filter::scan(&self.network, request))
            .map(PyScan::from)
            .map_err(raise)
    }
}
