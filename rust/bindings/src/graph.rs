//! A network's structure, from which programs and scans are recorded.

use fasthgf_core::filter::{self, Request, Rows};
use fasthgf_core::graph::Edge;
use fasthgf_core::num::{Precision, Program};
use fasthgf_core::rules::coupling::Coupling;
use fasthgf_core::rules::volatility::Scheme;
use fasthgf_core::rules::{Beliefs, Network, Settings, Step, chance};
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

    /// One step of one node: the program from all slots to those that it writes, and which those are.
    fn step(&self, node: usize, step: &str) -> PyResult<(PyProgram, Vec<usize>)> {
        let (structure, step) = (&self.network.structure, parse("step", step)?);
        if node >= structure.topology.nodes() {
            return Err(PyValueError::new_err(format!("There is no node {node}.")));
        }
        let mut written = Vec::new();
        let program = Program::record(self.precision, structure.slots(), |slots| {
            let mut beliefs = Beliefs::new(structure, slots.to_vec());
            self.network.apply(&mut beliefs, node, step);
            written.extend(
                beliefs
                    .usage()
                    .iter()
                    .enumerate()
                    .filter(|(_, usage)| usage.written)
                    .map(|(slot, _)| slot),
            );
            written.iter().map(|&slot| beliefs.values()[slot]).collect()
        });
        Ok((PyProgram(program), written))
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
    #[pyo3(signature = (layout, fixed, readout, *, summed=0, last_beliefs=false, divergence=false))]
    fn scan(
        &self,
        layout: PyRows,
        fixed: Vec<Option<f64>>,
        readout: &Bound<'_, PyProgram>,
        summed: usize,
        last_beliefs: bool,
        divergence: bool,
    ) -> PyResult<PyScan> {
        let request = Request {
            rows: &rows(layout),
            fixed: &fixed,
            readout: &readout.get().0,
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
