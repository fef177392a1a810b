//! Fits whose rows are in partitions elsewhere. Python carries the requests, as bytes.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::call::Runtime;
use super::fit::{Path, Start, point};
use super::problem::{Alphas, Floats, Penalty, Problem};
use crate::losses;
use crate::runtime::Error;
use crate::search::{self, Job, Validated};
use crate::solvers::Settings;
use crate::solvers::remote::{self, Remote, Request};

type Array<'py> = Bound<'py, PyArray1<f64>>;

/// A partition's centres, the costs of a pass and of an entry of its Gram matrix, and its precision.
#[pyfunction]
pub fn survey<'py>(
    py: Python<'py>,
    problem: Problem,
    runtime: Runtime,
) -> PyResult<(Array<'py>, f64, f64, f64)> {
    let view = problem.view()?;
    let (centres, costs, precision) = runtime.run(py, |_| {
        view.with_data(|data| {
            data.check_weightless_rows()
                .map(|()| (data.centres(), data.design.costs(), data.design.precision()))
        })
    })?;
    Ok((centres.into_pyarray(py), costs.pass, costs.gram_entry, precision))
}

#[pyfunction]
pub fn answer<'py>(
    py: Python<'py>,
    problem: Problem,
    request: &[u8],
    runtime: Runtime,
) -> PyResult<Array<'py>> {
    let request: Request = postcard::from_bytes(request)
        .map_err(|_| PyValueError::new_err("its worker runs another version of rustglm"))?;
    let view = problem.view()?;
    Ok(runtime
        .run(py, |monitor| view.with_data(|data| remote::answer(data, &request, monitor)))?
        .into_pyarray(py))
}

#[derive(FromPyObject)]
pub struct Census {
    n_rows: usize,
    n_partitions: usize,
    pass_cost: f64,
    gram_entry_cost: f64,
    precision: f64,
    centres: Vec<f64>,
    fit_intercept: bool,
    target: f64,
    offset: Option<f64>,
    frequencies: Vec<f64>,
    core_loss: (String, f64),
    tol: f64,
    max_iter: usize,
}

/// `ask` returns the summed answers to a request, or None to cancel. Without `solves`, the path has
/// only its alphas.
#[pyfunction]
pub fn fit_remote(
    py: Python,
    census: Census,
    penalty: Penalty,
    grid: (Alphas, bool),
    start: Option<Start>,
    ask: Py<PyAny>,
    runtime: Runtime,
) -> PyResult<Path> {
    let (alphas, solves) = grid;
    let Census {
        n_rows,
        n_partitions,
        centres,
        target,
        offset,
        frequencies,
        core_loss,
        tol,
        max_iter,
        ..
    } = census;
    let (d, classes) = (centres.len(), frequencies.len());
    let (spec, grid, loss) =
        (penalty.spec(d)?, alphas.grid()?, losses::by_name(&core_loss.0, core_loss.1)?);
    let start = start
        .map(|start| point(&start, if classes > 0 { classes * (d + 1) } else { d }))
        .transpose()?;
    let (pass, gram_entry, intercept) =
        (census.pass_cost, census.gram_entry_cost, census.fit_intercept);
    let census = remote::Census {
        n_rows,
        n_partitions,
        pass,
        gram_entry,
        precision: census.precision,
        centres,
        intercept,
        target,
        offset,
        frequencies,
    };
    let ask = |request: Request| {
        let bytes =
            postcard::to_stdvec(&request).map_err(|error| Error::Invalid(error.to_string()))?;
        let sums = Python::attach(|py| {
            Some(
                ask.bind(py)
                    .call1((PyBytes::new(py, &bytes),))
                    .ok()?
                    .extract::<Floats>()
                    .ok()?
                    .as_slice()
                    .ok()?
                    .to_vec(),
            )
        });
        sums.ok_or(Error::Interrupted)
    };
    let path = runtime.run(py, |monitor| {
        let job = Job { settings: Settings { tol, max_iter }, monitor };
        job.remote_path(
            &mut Remote::new(&ask, &census, &*loss)?,
            &census,
            &spec,
            (grid, solves),
            start,
        )
    })?;
    Ok(Path(Validated { path, scores: Vec::new() }))
}

/// A grid's values, given its alpha_max.
#[pyfunction]
pub fn grid_below(grid: Alphas, start: f64) -> PyResult<Vec<f64>> {
    Ok(grid.grid()?.below(|| Ok(start))?)
}

/// One path from those of each class against the rest.
#[pyfunction]
pub fn join_classes(paths: Vec<PyRef<Path>>, n_columns: usize) -> Path {
    Path(Validated {
        path: search::join_classes(
            &paths.iter().map(|own| &own.0.path).collect::<Vec<_>>(),
            n_columns,
        ),
        scores: Vec::new(),
    })
}
