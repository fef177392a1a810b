//! Fits with fixed effects; see [`crate::solvers::reductions::absorb`].

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::Runtime;
use super::fit::Path;
use super::inference::Table;
use super::matrix::require;
use super::problem::{Array, Dataset, Penalty, slice_of};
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

#[derive(IntoPyObject)]
pub struct Demeaned<'py> {
    columns: Table<'py>,
    offsets: Array<'py>,
    is_kept: Bound<'py, PyArray1<bool>>,
    rank: usize,
}

/// The fit, each factor's effects in turn, and if asked for, the problem that has its covariance.
#[pyfunction]
pub fn fit_absorbed<'py>(
    py: Python<'py>,
    data: Dataset,
    factors: Vec<Absorbed>,
    penalty: Penalty,
    alpha: f64,
    demeans: bool,
    runtime: Runtime,
) -> PyResult<(Path, Array<'py>, Option<Demeaned<'py>>)> {
    let (view, (n, d)) = (data.view()?, data.matrix.shape);
    require(view.outputs.coefficients(d) == d, "outputs")?;
    let (factors, spec) = (factors_of(&factors, n)?, penalty.spec(d)?);
    let fit = runtime.run(py, |monitor| {
        let job = Job { settings: view.settings, monitor };
        view.with_data(|data| absorb::fit(job, data, &factors, &spec, alpha, demeans))
    })?;
    let path = solvers::Path {
        alphas: vec![alpha],
        solutions: vec![fit.solution],
        byproducts: Default::default(),
    };
    let demeaned = fit.demeaned.map(|own| Demeaned {
        columns: own.columns.into_pyarray(py),
        offsets: own.offsets.into_pyarray(py),
        is_kept: own.is_kept.into_pyarray(py),
        rank: own.rank,
    });
    Ok((Path::unscored(path), fit.effects.into_pyarray(py), demeaned))
}
