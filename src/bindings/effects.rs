//! Fits with fixed effects; see [`crate::solvers::reductions::absorb`].

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::Runtime;
use super::fit::Path;
use super::inference::Table;
use super::matrix::require;
use super::problem::{Array, Dataset, Floats, Penalty, slice_of};
use crate::solvers::reductions::absorb;
use crate::solvers::{self, Job};

/// Python's `Absorbed`.
#[derive(FromPyObject)]
pub struct Absorbed<'py> {
    codes: PyReadonlyArray1<'py, u32>,
    size: usize,
}

fn factors_of<'a>(given: &'a [Absorbed], n: usize) -> PyResult<Vec<absorb::Factor<'a>>> {
    let levels = given.iter().fold(0usize, |sum, own| sum.saturating_add(own.size));
    require(!given.is_empty() && levels.max(n) < u32::MAX as usize, "fixed effects")?;
    let factor = |Absorbed { codes, size }: &'a Absorbed| {
        let codes = slice_of(codes, n, "fixed effects")?;
        require(codes.iter().max().is_some_and(|&most| (most as usize) < *size), "fixed effects")?;
        Ok((codes, *size))
    };
    given.iter().map(factor).collect()
}

/// The fit, and each factor's effects in turn.
#[pyfunction]
pub fn fit_absorbed<'py>(
    py: Python<'py>,
    data: Dataset,
    factors: Vec<Absorbed>,
    penalty: Penalty,
    alpha: f64,
    runtime: Runtime,
) -> PyResult<(Path, Array<'py>)> {
    let (view, (n, d)) = (data.view()?, data.matrix.shape);
    require(view.outputs.coefficients(d) == d, "outputs")?;
    let (factors, spec) = (factors_of(&factors, n)?, penalty.spec(d)?);
    let (solution, effects) = runtime.run(py, |monitor| {
        let job = Job { settings: view.settings, monitor };
        view.with_data(|data| absorb::fit(job, data, &factors, &spec, alpha))
    })?;
    let path = solvers::Path {
        alphas: vec![alpha],
        solutions: vec![solution],
        byproducts: Default::default(),
    };
    Ok((Path::unscored(path), effects.into_pyarray(py)))
}

/// The columns less their regression on the factors, a row for each; and the rank of the factors.
#[pyfunction]
pub fn demeaned<'py>(
    py: Python<'py>,
    data: Dataset,
    factors: Vec<Absorbed>,
    weights: Floats,
    runtime: Runtime,
) -> PyResult<(Table<'py>, usize)> {
    let (view, n) = (data.view()?, data.matrix.shape.0);
    let (factors, weights) = (factors_of(&factors, n)?, slice_of(&weights, n, "weights")?);
    let (columns, rank) = runtime.run(py, |monitor| {
        view.with_data(|data| absorb::demeaned(&data, &factors, weights, monitor))
    })?;
    Ok((columns.into_pyarray(py), rank))
}
