//! The svmlight reader.

use std::path::PathBuf;
use std::sync::Mutex;

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::call::Runtime;
use crate::io::{Layout, Reader};
use crate::runtime::Error;

#[pyclass(module = "rustglm._core")]
pub struct SvmlightReader(Mutex<Reader>);

type Array<'py, T> = Bound<'py, PyArray1<T>>;

#[derive(IntoPyObject)]
struct Rows<'py> {
    labels: Array<'py, f64>,
    values: Array<'py, f64>,
    indices: Array<'py, u32>,
    indptr: Array<'py, usize>,
    width: usize,
}

#[pymethods]
impl SvmlightReader {
    #[new]
    fn new(path: PathBuf, base: u64, limit: u32, block_bytes: usize) -> PyResult<Self> {
        let layout = Layout { base, limit: limit.max(1).into() };
        let named = |error: std::io::Error| {
            std::io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        };
        Ok(Self(Mutex::new(Reader::open(&path, layout, block_bytes.max(2)).map_err(named)?)))
    }

    /// The rows of the next block that has any, or with `whole` of all that are left.
    fn read<'py>(&mut self, py: Python<'py>, whole: bool, runtime: Runtime) -> PyResult<Rows<'py>> {
        let reader =
            self.0.get_mut().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        let (mut labels, mut values, mut indices, mut starts, mut width) =
            (Vec::new(), Vec::new(), Vec::new(), vec![0], 0);
        runtime.run(py, |monitor| {
            while whole || labels.is_empty() {
                let Some(pieces) = reader.next_block()? else { break };
                let more: usize = pieces.iter().map(|piece| piece.values.len()).sum();
                let room = values.try_reserve(more).and_then(|()| indices.try_reserve(more));
                room.map_err(|_| Error::OutOfMemory(12 * (values.len() + more)))?;
                for piece in pieces {
                    starts.extend(piece.ends.iter().map(|end| values.len() + end));
                    labels.extend_from_slice(&piece.labels);
                    values.extend_from_slice(&piece.values);
                    indices.extend_from_slice(&piece.indices);
                    width = width.max(piece.width);
                }
                monitor.check()?;
            }
            Ok(())
        })?;
        Ok(Rows {
            labels: labels.into_pyarray(py),
            values: values.into_pyarray(py),
            indices: indices.into_pyarray(py),
            indptr: starts.into_pyarray(py),
            width,
        })
    }
}
