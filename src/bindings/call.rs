//! Running work without the GIL, while Ctrl-C and progress still reach Python.

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::runtime::{self, Error, Monitor, Result};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::OutOfMemory(_) => PyMemoryError::new_err(message),
            Error::Threads(_) => PyRuntimeError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        }
    }
}

/// The cores that this process may use, within its affinity mask and its container's quota.
#[pyfunction]
pub fn available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[derive(FromPyObject)]
pub struct Runtime {
    threads: usize,
    /// Called with the number of alphas solved so far.
    progress: Option<Py<PyAny>>,
    /// Called with each line of the planner's log.
    log: Option<Py<PyAny>>,
}

impl Runtime {
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Monitor) -> Result<T> + Send,
    ) -> PyResult<T> {
        let report = |py: Python, monitor: &Monitor| {
            py.check_signals()?;
            if let Some(log) = &self.log {
                monitor
                    .take_log()
                    .into_iter()
                    .try_for_each(|line| log.call1(py, (line,)).map(drop))?;
            }
            self.progress
                .as_ref()
                .map_or(Ok(()), |progress| progress.call1(py, (monitor.done(),)).map(drop))
        };
        let raised = OnceLock::new();
        let poll = |monitor: &Monitor| {
            Python::attach(|py| report(py, monitor)).map_err(|error| raised.set(error)).is_ok()
        };
        let monitor = Monitor::new(&poll).with_log(self.log.is_some());
        let result = py.detach(|| runtime::run(self.threads, &monitor, || work(&monitor)));
        if let Some(error) = raised.get() {
            return Err(error.clone_ref(py));
        }
        let value = result?;
        report(py, &monitor)?;
        Ok(value)
    }
}
