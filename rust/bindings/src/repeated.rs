//! Arrays that repeat a number or a vector along leading axes, without storing it again.

use std::ptr::null_mut;

use fasthgf_core::num::Precision;
use numpy::npyffi::{NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{
    Element, PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

/// Without leading axes it gives NumPy scalars and writable vectors; with some, read-only views.
pub struct Repeated<'py> {
    values: Vec<f64>,
    precision: Precision,
    shape: Vec<usize>,
    all: Filled<'py>,
    /// The latest numbers, by their bits. Most attributes hold one of a few.
    recent: Vec<(u64, Bound<'py, PyAny>)>,
}

/// A new array, and where its first element is.
type Filled<'py> = (Bound<'py, PyUntypedArray>, *mut u8);

fn array<'py>(py: Python<'py>, values: &[f64], precision: Precision) -> Filled<'py> {
    fn filled<'py, F: Element>(py: Python<'py>, values: &[F]) -> Filled<'py> {
        let array = PyArray1::from_slice(py, values);
        (array.as_untyped().clone(), array.data().cast())
    }
    match precision {
        Precision::Double => filled(py, values),
        Precision::Single => filled(py, &Vec::from_iter(values.iter().map(|&value| value as f32))),
    }
}

impl<'py> Repeated<'py> {
    pub fn new(py: Python<'py>, values: Vec<f64>, precision: Precision, shape: Vec<usize>) -> Self {
        Self { all: array(py, &values, precision), values, precision, shape, recent: Vec::new() }
    }

    pub fn number(&mut self, at: usize) -> PyResult<Bound<'py, PyAny>> {
        let bits = self.values[at].to_bits();
        if let Some((_, made)) = self.recent.iter().rev().take(8).find(|made| made.0 == bits) {
            return Ok(made.clone());
        }
        let made = match self.shape[..] {
            [] => self.all.0.get_item(at)?,
            _ => self.view(self.all.clone(), at, None)?,
        };
        self.recent.push((bits, made.clone()));
        Ok(made)
    }

    pub fn vector(&self, places: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        let elements: Vec<_> = places.iter().map(|&at| self.values[at]).collect();
        let vector = array(self.all.0.py(), &elements, self.precision);
        match self.shape[..] {
            [] => Ok(vector.0.into_any()),
            _ => self.view(vector, 0, Some(places.len())),
        }
    }

    /// Repeats the element `first` of `base`, or a vector of `length` elements from there.
    fn view(
        &self,
        (base, data): Filled<'py>,
        first: usize,
        length: Option<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        assert!(first + length.unwrap_or(1) <= base.len());
        let (py, bytes) = (base.py(), self.precision.pick(4, 8));
        let axes = self.shape.iter().map(|&size| (size, 0)).chain(length.map(|size| (size, bytes)));
        let (mut sizes, mut strides): (Vec<_>, Vec<_>) =
            axes.map(|(size, stride)| (size as npy_intp, stride as npy_intp)).unzip();
        // SAFETY: `base` is contiguous and holds the elements that the view reaches, as asserted.
        // The view is read-only, and keeps `base` alive. Both calls take over the references given.
        unsafe {
            let view = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                base.dtype().into_dtype_ptr(),
                sizes.len() as i32,
                sizes.as_mut_ptr(),
                strides.as_mut_ptr(),
                data.add(first * bytes).cast(),
                0,
                null_mut(),
            );
            let view = Bound::from_owned_ptr_or_err(py, view)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_ptr().cast(), base.into_ptr()) {
                0 => Ok(view),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}
