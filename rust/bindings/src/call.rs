//! What every call into the core shares: errors, the GIL, Ctrl-C and progress.

use std::str::FromStr;
use std::sync::OnceLock;

use fasthgf_core::Error;
use fasthgf_core::exec::Watch;
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Reads a name that stands for a variant of `Choice`.
pub fn parse<Choice: FromStr>(what: &str, name: &str) -> PyResult<Choice> {
    name.parse().map_err(|_| PyValueError::new_err(format!("unknown {what} {name:?}")))
}

/// Runs `work` without the GIL. Ten times a second it looks for Ctrl-C, and calls `progress` with
/// the units done.
pub fn watched<R: Send>(
    py: Python<'_>,
    progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Watch) -> fasthgf_core::Result<R> + Send,
) -> PyResult<R> {
    let raised = OnceLock::new();
    let report = |done: u64| {
        let outcome = Python::attach(|py| {
            py.check_signals()?;
            progress.map_or(Ok(()), |progress| progress.call1(py, (done,)).map(drop))
        });
        outcome.map_err(|error| raised.set(error)).is_ok()
    };
    let outcome = py.detach(|| work(&Watch::new(&report)));
    outcome.map_err(|error| raised.into_inner().unwrap_or_else(|| raise(error)))
}
