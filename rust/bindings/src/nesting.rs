//! Moves numbers between a network's nested dictionaries and its flat slots.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString};

/// One key of a dictionary.
#[derive(FromPyObject)]
enum Entry {
    Number(Py<PyString>, usize),
    /// An array, or `None` if it has no slots.
    Vector(Py<PyString>, Vec<usize>),
    Group(Py<PyString>, Vec<Entry>),
}

/// Where each slot stands in `attributes`.
#[pyclass(name = "Nesting", module = "fasthgf._core", frozen)]
pub struct PyNesting {
    nodes: Vec<(isize, Vec<Entry>)>,
    /// By slot: the least and the greatest value allowed, for those whose first value matters.
    bounds: Vec<Option<(f64, f64)>>,
}

/// The slots read so far, and whether some dictionary had further keys.
struct Reading {
    values: Vec<Option<f64>>,
    has_own_keys: bool,
}

impl Reading {
    /// Fails if the slot was given another value before, as by the other end of an edge.
    fn set(&mut self, slot: usize, value: f64) -> Option<()> {
        self.values.get_mut(slot)?.replace(value).is_none_or(|other| other == value).then_some(())
    }

    fn read(&mut self, holder: &Bound<'_, PyAny>, entries: &[Entry]) -> Option<()> {
        let holder = holder.cast::<PyDict>().ok()?;
        self.has_own_keys |= holder.len() != entries.len();
        let item = |key: &Py<PyString>| holder.get_item(key).ok().flatten();
        entries.iter().try_for_each(|entry| match entry {
            Entry::Number(key, slot) => {
                let number = item(key)?;
                let whole = || number.cast_exact::<PyInt>().ok()?.extract::<f64>().ok();
                let float = number.cast::<PyFloat>().ok().map(|float| float.value());
                self.set(*slot, float.or_else(whole)?)
            }
            Entry::Vector(key, slots) if slots.is_empty() => item(key).map(drop),
            Entry::Vector(key, slots) => {
                let array = item(key)?.cast_into_exact::<PyArray1<f64>>().ok()?;
                let values = array.to_vec().ok().filter(|values| values.len() == slots.len())?;
                slots.iter().zip(values).try_for_each(|(&slot, value)| self.set(slot, value))
            }
            Entry::Group(key, entries) => self.read(&item(key)?, entries),
        })
    }
}

fn write<'py>(
    entries: &[Entry],
    columns: &Bound<'py, PyList>,
    vectors: &mut impl Iterator<Item = Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let holder = PyDict::new(columns.py());
    for entry in entries {
        match entry {
            Entry::Number(key, slot) => holder.set_item(key, columns.get_item(*slot)?),
            Entry::Vector(key, slots) => {
                holder.set_item(key, (!slots.is_empty()).then(|| vectors.next()))
            }
            Entry::Group(key, entries) => holder.set_item(key, write(entries, columns, vectors)?),
        }?;
    }
    Ok(holder)
}

#[pymethods]
impl PyNesting {
    /// An entry is a key with a slot, with a list of slots, or with a list of further entries.
    #[new]
    fn new(nodes: Vec<(isize, Vec<Entry>)>, bounds: Vec<Option<(f64, f64)>>) -> Self {
        Self { nodes, bounds }
    }

    /// The slots, and whether there are keys of the user's own. `None` unless every value is a
    /// float or a float64 array within its bounds: Python converts anything else, or explains it.
    fn read(&self, attributes: &Bound<'_, PyAny>, check: bool) -> Option<(Vec<f64>, bool)> {
        let mut reading = Reading { values: vec![None; self.bounds.len()], has_own_keys: false };
        for (node, entries) in &self.nodes {
            reading.read(&attributes.get_item(node).ok()?, entries)?;
        }
        let allowed = |(value, bounds): (Option<f64>, &Option<(f64, f64)>)| {
            value.filter(|value| {
                !check || bounds.is_none_or(|(low, high)| (low..=high).contains(value))
            })
        };
        let values: Option<_> = reading.values.into_iter().zip(&self.bounds).map(allowed).collect();
        Some((values?, reading.has_own_keys))
    }

    /// Nested dictionaries from a column per slot and, in order, an array per vector.
    fn write<'py>(
        &self,
        columns: &Bound<'py, PyList>,
        vectors: &Bound<'py, PyList>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (nested, mut vectors) = (PyDict::new(columns.py()), vectors.iter());
        for (node, entries) in &self.nodes {
            nested.set_item(node, write(entries, columns, &mut vectors)?)?;
        }
        Ok(nested)
    }
}
