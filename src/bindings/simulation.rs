//! Random draws, written into arrays that NumPy has allocated.

use numpy::prelude::*;
use numpy::{Element, PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::Runtime;
use super::matrix::require;
use crate::simulation::labels::Labels;
use crate::simulation::pattern::RandomPattern;
use crate::simulation::{Stored, features, weights};

#[derive(FromPyObject)]
pub struct Law<'py> {
    name: String,
    parameter: f64,
    nonzeros: usize,
    predictions: PyReadonlyArray1<'py, f64>,
}

#[derive(FromPyObject)]
pub enum Output<'py> {
    Double(PyReadwriteArrayDyn<'py, f64>),
    Single(PyReadwriteArrayDyn<'py, f32>),
}

/// Fills `out` with draws from `law`.
#[pyfunction]
pub fn draw(py: Python, law: Law, key: u64, out: Output, runtime: Runtime) -> PyResult<()> {
    match out {
        Output::Double(out) => draw_as(py, law, key, out, runtime),
        Output::Single(out) => draw_as(py, law, key, out, runtime),
    }
}

fn draw_as<T: Stored + Element>(
    py: Python,
    law: Law,
    key: u64,
    mut out: PyReadwriteArrayDyn<T>,
    runtime: Runtime,
) -> PyResult<()> {
    let width = out.shape().get(1).copied().unwrap_or(1);
    require(out.is_c_contiguous() && width > 0, "out")?;
    let (z, out) = (law.predictions.as_slice()?, out.as_slice_mut()?);
    let Law { parameter, nonzeros, .. } = law;
    let labels = match law.name.as_str() {
        "weights" => {
            return runtime.run(py, |m| weights::sparse_normal(nonzeros, parameter, key, out, m));
        }
        "toeplitz" => {
            return runtime.run(py, |m| features::toeplitz(parameter, key, out, width, m));
        }
        "one_factor" => return runtime.run(py, |m| features::one_factor(key, out, width, m)),
        "normal" => Labels::Normal(parameter),
        "signs" => Labels::Signs,
        "counts" => Labels::Counts,
        name => return Err(PyValueError::new_err(format!("unknown law {name:?}"))),
    };
    require(z.len() == out.len(), "out")?;
    runtime.run(py, |monitor| labels.draw(z, key, out, monitor))
}

#[derive(FromPyObject)]
pub struct Pattern {
    width: u32,
    density: f64,
    key: u64,
}

fn random_pattern(Pattern { width, density, key }: Pattern) -> RandomPattern {
    RandomPattern { width, density, key }
}

/// The number of non-zeros in each row of a random pattern.
#[pyfunction]
pub fn draw_row_lengths(
    py: Python,
    pattern: Pattern,
    mut out: PyReadwriteArray1<usize>,
    runtime: Runtime,
) -> PyResult<()> {
    let out = out.as_slice_mut()?;
    runtime.run(py, |monitor| random_pattern(pattern).row_lengths(out, monitor))
}

/// The column of each non-zero of the same pattern.
#[pyfunction]
pub fn draw_columns(
    py: Python,
    pattern: Pattern,
    indptr: PyReadonlyArray1<usize>,
    mut out: PyReadwriteArray1<u32>,
    runtime: Runtime,
) -> PyResult<()> {
    let (starts, out) = (indptr.as_slice()?, out.as_slice_mut()?);
    runtime.run(py, |monitor| random_pattern(pattern).columns(starts, out, monitor))
}
