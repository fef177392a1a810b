//! Fits whose rows are in partitions elsewhere. Python carries the requests, as bytes.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::call::Runtime;
use super::fit::{Path, Start, point};
use super::problem::{Alphas, Array, Dataset, FitOptions, Floats, Penalty};
use crate::objective::distributed::{self, Remote, Request};
use crate::runtime::Error;
use crate::search;
use crate::solvers::Job;

/// One partition's share of a [`DataSummary`].
#[derive(IntoPyObject)]
pub struct DesignSummary<'py> {
    centres: Array<'py>,
    pass_cost: f64,
    gram_entry_cost: f64,
    precision: f64,
}

#[pyfunction]
pub fn summarise<'py>(
    py: Python<'py>,
    data: Dataset,
    runtime: Runtime,
) -> PyResult<DesignSummary<'py>> {
    let view = data.view()?;
    let (centres, costs, precision) = runtime.run(py, |_| {
        view.with_data(|data| {
            data.check_weightless_rows()?;
            Ok((data.centres(), data.design.costs(), data.design.precision()))
        })
    })?;
    let centres = centres.into_pyarray(py);
    Ok(DesignSummary {
        centres,
        pass_cost: costs.pass,
        gram_entry_cost: costs.gram_entry,
        precision,
    })
}

#[pyfunction]
pub fn answer<'py>(
    py: Python<'py>,
    data: Dataset,
    request: &[u8],
    runtime: Runtime,
) -> PyResult<Array<'py>> {
    let request: Request = postcard::from_bytes(request)
        .map_err(|_| PyValueError::new_err("its worker runs another version of rustglm"))?;
    let view = data.view()?;
    let sums = runtime
        .run(py, |monitor| view.with_data(|data| distributed::answer(data, &request, monitor)))?;
    Ok(sums.into_pyarray(py))
}

#[derive(FromPyObject)]
pub struct DataSummary {
    options: FitOptions,
    n_rows: usize,
    n_partitions: usize,
    pass_cost: f64,
    gram_entry_cost: f64,
    precision: f64,
    centres: Vec<f64>,
    target: f64,
    offset: Option<f64>,
    frequencies: Vec<f64>,
}

/// The fields of Python's `Request` that the solver needs.
#[derive(FromPyObject)]
pub struct PathRequest<'py> {
    penalty: Penalty<'py>,
    grid: Alphas<'py>,
    start: Option<Start<'py>>,
    /// If not, the path has only its alphas.
    solves: bool,
}

/// `ask` returns the summed answers of the partitions, or None to cancel.
#[pyfunction]
pub fn fit_remote(
    py: Python,
    summary: DataSummary,
    request: PathRequest,
    ask: Py<PyAny>,
    runtime: Runtime,
) -> PyResult<Path> {
    let (PathRequest { penalty, grid, start, solves }, options) = (request, summary.options);
    let (d, classes) = (summary.centres.len(), summary.frequencies.len());
    let (spec, grid, loss) = (penalty.spec(d)?, grid.grid()?, options.loss.core.build()?);
    let start = start
        .map(|start| point(&start, if classes > 0 { classes * (d + 1) } else { d }))
        .transpose()?;
    let whole = distributed::DataSummary {
        n_rows: summary.n_rows,
        n_partitions: summary.n_partitions,
        pass: summary.pass_cost,
        gram_entry: summary.gram_entry_cost,
        precision: summary.precision,
        centres: summary.centres,
        intercept: options.fit_intercept,
        target: summary.target,
        offset: summary.offset,
        frequencies: summary.frequencies,
    };
    let ask = |request: Request| {
        let bytes =
            postcard::to_stdvec(&request).map_err(|error| Error::Invalid(error.to_string()))?;
        let sums = Python::attach(|py| {
            let answer = ask.bind(py).call1((PyBytes::new(py, &bytes),)).ok()?;
            answer.extract::<Floats>().ok()?.to_vec().ok()
        });
        sums.ok_or(Error::Interrupted)
    };
    let path = runtime.run(py, |monitor| {
        let job = Job { settings: options.settings(), monitor };
        let mut sums = Remote::new(&ask, &whole, &*loss)?;
        job.remote_path(&mut sums, &whole, &spec, (grid, solves), start)
    })?;
    Ok(Path::unscored(path))
}

/// A grid's values, given its alpha_max.
#[pyfunction]
pub fn grid_below(grid: Alphas, start: f64) -> PyResult<Vec<f64>> {
    Ok(grid.grid()?.below(|| Ok(start))?)
}

/// One path from those of each class against the rest.
#[pyfunction]
pub fn join_classes(paths: Vec<PyRef<Path>>, n_columns: usize) -> Path {
    let paths: Vec<_> = paths.iter().map(|own| &own.0.path).collect();
    Path::unscored(search::join_classes(&paths, n_columns))
}
