//! Leave-one-out scores and predictions.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::call::Runtime;
use super::fit::Path;
use super::matrix::require;
use super::problem::{Alphas, Array, Dataset, Floats, Penalty, slice_of};
use crate::search::{LeaveOneOut, Metric, Wanted};
use crate::solvers::Job;

/// A metric's name; or for each target the number of an alpha, with the count of alphas from there on.
#[derive(FromPyObject)]
pub enum Request {
    Scores(String),
    Predictions(Vec<usize>, usize),
}

/// The path, with either the mean and the standard error of each alpha and target, or the predictions by
/// target, alpha and row.
#[pyfunction]
pub fn leave_one_out<'py>(
    py: Python<'py>,
    data: Dataset,
    penalty: Penalty,
    grid: Alphas,
    sample_weights: Floats,
    request: Request,
    runtime: Runtime,
) -> PyResult<(Path, Array<'py>)> {
    let (view, (n, d)) = (data.view()?, data.matrix.shape);
    let (spec, grid) = (penalty.spec(d)?, grid.grid()?);
    let sample_weights = slice_of(&sample_weights, n, "sample_weight")?;
    let wanted = match &request {
        Request::Scores(name) => Wanted::Scores(Metric::by_name(name)?),
        Request::Predictions(firsts, count) => {
            require(firsts.len() == view.outputs.size(), "request")?;
            Wanted::Predictions(firsts, *count)
        }
    };
    let found = runtime.run(py, |monitor| {
        let job = Job { settings: view.settings, monitor };
        view.with_data(|data| LeaveOneOut { data, sample_weights, wanted, job }.run(&spec, grid))
    })?;
    let mut numbers = found.predictions;
    numbers.extend(found.scores.iter().flat_map(|own| [own.mean, own.error]));
    Ok((Path::unscored(found.path), numbers.into_pyarray(py)))
}
