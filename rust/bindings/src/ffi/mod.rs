//! Runs scans from inside compiled JAX code.
//!
//! The arguments are `parameters (jobs, n)`, `rows (rows, columns)`, `bounds` and `series (jobs)`;
//! the result is `(jobs, results)`. Under `vmap` they all gain leading axes, which broadcast.
//! Rows may come as pairs of `u32`: the bits of doubles, which JAX without x64 would round.

mod abi;
mod text;

use std::borrow::Cow;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};

use fasthgf_core::exec::{Jobs, Runner, Table, Watch};
use fasthgf_core::num::{Float, Precision};
use fasthgf_core::{Error, Result, ensure};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use self::abi::{Buffer, Element, Frame};
use crate::scan::PyScan;

/// The handler, for `jax.ffi.register_ffi_target`.
#[pyfunction]
pub fn ffi_handler(py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
    let pointer = NonNull::new(handle as *mut c_void).expect("functions have addresses");
    // SAFETY: the function lives as long as the process, since extensions are never unloaded.
    unsafe { PyCapsule::new_with_pointer(py, pointer, c"xla._CUSTOM_CALL_TARGET") }
}

/// The attribute that tells the handler which scan to run.
#[pyfunction]
pub fn ffi_text(scan: &PyScan) -> String {
    text::write(&scan.scan)
}

extern "C" fn handle(frame: &mut Frame) -> *mut c_void {
    if frame.shake_hands() {
        return null_mut();
    }
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let (text, arguments, results) = frame.parts()?;
        let scan = text::scan(text)?;
        match scan.scan.precision() {
            Precision::Single => run(scan.single(), arguments, results),
            Precision::Double => run(scan.double(), arguments, results),
        }
    }));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::Invalid("fasthgf failed to run".into())));
    outcome.map_or_else(|error| frame.failure(&error), |()| null_mut())
}

fn floats<F: Float + Element>(buffer: &Buffer) -> Result<Cow<'_, [F]>> {
    Ok(if buffer.holds::<F>() {
        buffer.values()?.into()
    } else if buffer.holds::<f32>() {
        buffer.values::<f32>()?.iter().map(|&value| F::narrow(value.into())).collect()
    } else if buffer.holds::<f64>() {
        buffer.values()?.iter().map(|&value| F::narrow(value)).collect()
    } else {
        let pairs = buffer.values::<u32>()?.as_chunks().0.iter();
        let double =
            |&[low, high]: &[u32; 2]| f64::from_bits(u64::from(high) << 32 | u64::from(low));
        pairs.map(|pair| F::narrow(double(pair))).collect()
    })
}

/// Where `buffer` holds the entry of the batch that is number `at` in row-major order.
fn entry(buffer: &Buffer, batch: &[i64], mut at: usize) -> usize {
    let (mut entry, mut stride) = (0, 1);
    for (&extent, &own) in batch.iter().zip(buffer.shape()).rev() {
        entry += at % extent as usize % own as usize * stride;
        (at, stride) = (at / extent as usize, stride * own as usize);
    }
    entry
}

fn run<F: Float + Element>(
    runner: &Runner<F>,
    [parameters, rows, bounds, series]: [&Buffer; 4],
    output: &mut Buffer,
) -> Result<()> {
    let shape = output.shape().to_vec();
    ensure!(shape.len() >= 2, "the result needs an axis of jobs and one of results");
    let batch = &shape[..shape.len() - 2];
    let size = |shape: &[i64]| shape[..batch.len()].iter().product::<i64>() as usize;
    let (bounds, series) = (bounds.values::<u32>()?, series.values::<u32>()?);
    let (n_series, n_rows) = (bounds.len() - 1, bounds[bounds.len() - 1] as usize);

    // A batch of tables is one long table.
    let tables = 0..size(rows.shape());
    let ends = tables.flat_map(|at| bounds[1..].iter().map(move |&end| at * n_rows + end as usize));
    let all_bounds: Vec<_> = std::iter::once(0).chain(ends).collect();
    let (given, width) = (floats::<F>(parameters)?, series.len() * runner.scan().parameters());
    let (mut all_parameters, mut all_series) = (Vec::new(), Vec::new());
    for at in 0..size(batch) {
        all_parameters.extend_from_slice(&given[entry(parameters, batch, at) * width..][..width]);
        let first = entry(rows, batch, at) * n_series;
        all_series.extend(series.iter().map(|&series| first + series as usize));
    }

    let mut results = vec![F::narrow(0.0); all_series.len() * runner.scan().results()];
    let jobs = Jobs {
        series: &all_series,
        parameters: &all_parameters,
        results: &mut results,
        emitted: &mut [],
    };
    runner.run(Table { values: &floats(rows)?, bounds: &all_bounds }, jobs, &Watch::default())?;
    if output.holds::<f32>() {
        store::<f32>(&results, output)
    } else {
        store::<f64>(&results, output)
    }
}

fn store<To: Float + Element>(results: &[impl Float], output: &mut Buffer) -> Result<()> {
    let slots = output.values_mut::<To>()?.iter_mut();
    slots.zip(results).for_each(|(slot, &result)| *slot = To::narrow(result.into()));
    Ok(())
}
