//! Moves numbers between a network's nested dictionaries and its flat slots.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString};

use crate::call::parse;
use crate::repeated::Repeated;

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

/// The arguments of `write`, and the arrays made so far.
struct Writing<'py> {
    fixed: Repeated<'py>,
    /// By slot.
    columns: Vec<Option<usize>>,
    table: Bound<'py, PyAny>,
    join: Bound<'py, PyAny>,
    by_column: Vec<Option<Bound<'py, PyAny>>>,
}

impl<'py> Writing<'py> {
    fn number(&mut self, slot: usize) -> PyResult<Bound<'py, PyAny>> {
        let Some(column) = self.columns[slot] else { return self.fixed.number(slot) };
        let made = match self.by_column[column].take() {
            Some(made) => made,
            None => self.table.get_item(column)?,
        };
        Ok(self.by_column[column].insert(made).clone())
    }

    fn vector(&mut self, slots: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        let columns: Vec<_> = slots.iter().map(|&slot| self.columns[slot]).collect();
        if columns.iter().all(Option::is_none) {
            return self.fixed.vector(slots);
        }
        let parts = slots.iter().map(|&slot| self.number(slot)).collect::<PyResult<Vec<_>>>()?;
        self.join.call1((&self.table, columns, parts))
    }

    fn dict(&mut self, entries: &[Entry]) -> PyResult<Bound<'py, PyDict>> {
        let holder = PyDict::new(self.table.py());
        for entry in entries {
            match entry {
                Entry::Number(key, slot) => holder.set_item(key, self.number(*slot)?),
                Entry::Vector(key, slots) if slots.is_empty() => holder.set_item(key, None::<bool>),
                Entry::Vector(key, slots) => holder.set_item(key, self.vector(slots)?),
                Entry::Group(key, entries) => holder.set_item(key, self.dict(entries)?),
            }?;
        }
        Ok(holder)
    }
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

    /// Nested dictionaries with the leading axes `shape`. Each of `slots` takes its column of
    /// `table`, and the others repeat their value. A vector with a column in it is made by
    /// `join(table, columns, elements)`.
    fn write<'py>(
        &self,
        fixed: (Vec<f64>, String, Vec<usize>),
        changed: (Vec<usize>, Vec<usize>, Bound<'py, PyAny>),
        join: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let ((values, dtype, shape), (slots, columns, table)) = (fixed, changed);
        let (py, width) = (table.py(), table.len()?);
        let fits = slots.iter().all(|&slot| slot < values.len())
            && columns.iter().all(|&column| column < width);
        if !fits || values.len() != self.bounds.len() {
            return Err(PyValueError::new_err("the values do not fit the network"));
        }
        let mut writing = Writing {
            columns: vec![None; values.len()],
            fixed: Repeated::new(py, values, parse("dtype", &dtype)?, shape),
            by_column: vec![None; width],
            table,
            join,
        };
        slots.into_iter().zip(columns).for_each(|(slot, at)| writing.columns[slot] = Some(at));
        let nested = PyDict::new(py);
        for (node, entries) in &self.nodes {
            nested.set_item(node, writing.dict(entries)?)?;
        }
        Ok(nested)
    }
}
