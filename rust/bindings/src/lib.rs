//! The extension module `fasthgf._core`: conversion and errors, no mathematics.

mod call;
mod clustering;
mod deep;
mod elementwise;
mod ffi;
mod fit;
mod graph;
mod kind;
mod nesting;
mod online;
mod plan;
mod posterior;
mod program;
mod repeated;
mod response;
mod scan;

use fasthgf_core::exec::{self, Level};
use pyo3::prelude::*;

/// Bound the threads that fasthgf uses; 0 restores the default.
#[pyfunction]
fn set_num_threads(threads: usize) {
    exec::set_num_threads(threads);
}

/// The number of threads that fasthgf uses.
#[pyfunction]
fn get_num_threads() -> usize {
    exec::num_threads()
}

/// The instruction set in use: "avx512", "avx2", "neon" or "portable".
#[pyfunction]
fn simd_level() -> &'static str {
    Level::current().into()
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(clustering::filter_with_clusters, module)?)?;
    module.add_function(wrap_pyfunction!(clustering::proposal_programs, module)?)?;
    module.add_function(wrap_pyfunction!(ffi::ffi_handler, module)?)?;
    module.add_function(wrap_pyfunction!(ffi::ffi_text, module)?)?;
    module.add_function(wrap_pyfunction!(set_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(get_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_class::<fit::PyOptimiser>()?;
    module.add_class::<graph::PyGraph>()?;
    module.add_class::<kind::PyKind>()?;
    module.add_function(wrap_pyfunction!(kind::all_within, module)?)?;
    module.add_class::<online::Stepper>()?;
    module.add_class::<plan::Planner>()?;
    module.add_function(wrap_pyfunction!(plan::forecast, module)?)?;
    module.add_function(wrap_pyfunction!(plan::fill_rows, module)?)?;
    module.add_class::<response::PyResponse>()?;
    module.add_class::<nesting::PyNesting>()?;
    module.add_class::<posterior::PySampler>()?;
    module.add_class::<program::PyProgram>()?;
    module.add_class::<elementwise::Elementwise>()?;
    deep::register(module)?;
    module.add_class::<scan::PyScan>()?;
    Ok(())
}
