//! Paths and cross-validation.

use numpy::{
    IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1, PyReadwriteArray2,
    PyUntypedArrayMethods, ToPyArray,
};
use pyo3::prelude::*;

use super::call::Runtime;
use super::inference::Table;
use super::matrix::require;
use super::problem::{Alphas, Array, Dataset, Floats, Penalty, slice_of};
use crate::objective::Point;
use crate::runtime::zeros;
use crate::search::{self, Fold, HeldOut, Metric, Search, Validated};
use crate::solvers::{self, Job, Solution, Stop};

/// Solutions in the order of falling alpha. Coefficients stay sparse until they are asked for.
#[pyclass(frozen, module = "rustglm._core")]
pub struct Path(pub Validated);

impl Path {
    pub fn unscored(path: solvers::Path) -> Self {
        Self(Validated { path, scores: Vec::new() })
    }

    fn each<T>(&self, field: impl Fn(&Solution) -> T) -> Vec<T> {
        self.0.path.solutions.iter().map(field).collect()
    }
}

#[pymethods]
impl Path {
    #[getter]
    fn alphas(&self) -> Vec<f64> {
        self.0.path.alphas.clone()
    }

    #[getter]
    fn scores<'py>(&self, py: Python<'py>) -> Array<'py> {
        self.0.scores.to_pyarray(py)
    }

    #[getter]
    fn intercepts(&self) -> Vec<f64> {
        self.each(|solution| solution.intercept)
    }

    #[getter]
    fn gaps(&self) -> Vec<f64> {
        self.each(|solution| solution.gap)
    }

    #[getter]
    fn iterations(&self) -> Vec<usize> {
        self.each(|solution| solution.iterations)
    }

    #[getter]
    fn objectives(&self) -> Vec<f64> {
        self.each(|solution| solution.objective)
    }

    /// The objectives less their penalties.
    #[getter]
    fn losses(&self) -> Vec<f64> {
        self.each(|solution| (solution.objective - solution.penalty).max(0.0))
    }

    #[getter]
    fn scales(&self) -> Vec<f64> {
        self.each(|solution| solution.scale)
    }

    /// How many coefficients are not 0, on this many columns. A class's intercept is not counted.
    fn nonzeros(&self, n_columns: usize) -> Vec<usize> {
        let count = |own: &Solution| match own.columns.is_empty() {
            true => own
                .coef
                .chunks(n_columns + 1)
                .map(|own| own.iter().rev().skip(1).filter(|w| **w != 0.0).count())
                .sum(),
            false if own.columns.last() < Some(&n_columns) => own.columns.len(),
            false => {
                own.columns.iter().filter(|&index| index % (n_columns + 1) < n_columns).count()
            }
        };
        self.each(count)
    }

    #[getter]
    fn stops(&self) -> Vec<&'static str> {
        self.each(|solution| match solution.stop {
            Stop::Converged => "converged",
            Stop::MaxIter => "max_iter",
            Stop::Passes => "passes",
            Stop::NoMinimiser => "no_minimiser",
            Stop::Stalled => "stalled",
        })
    }

    /// Of the first solution that has no minimiser: coefficients, with their moves.
    #[getter]
    fn recession(&self) -> Vec<(usize, f64)> {
        let mut solutions = self.0.path.solutions.iter();
        let first = solutions.find(|solution| solution.stop == Stop::NoMinimiser);
        first.map_or(Vec::new(), |solution| solution.recession.clone())
    }

    /// The mean loss of the intercept alone, if the solver found it.
    #[getter]
    fn null_loss(&self) -> Option<f64> {
        self.0.path.byproducts.null_loss
    }

    /// The Gram matrix of [1, X - centres] and those centres, if the solver kept it.
    fn gram<'py>(&self, py: Python<'py>) -> PyResult<Option<(Table<'py>, Array<'py>)>> {
        let Some((means, matrix)) = &self.0.path.byproducts.gram else { return Ok(None) };
        let (d, mut gram) = (means.len(), zeros(means.len() + 1, means.len() + 1)?);
        gram[(0, 0)] = 1.0;
        matrix.iter().enumerate().for_each(|(k, &entry)| gram[(1 + k / d, 1 + k % d)] = entry);
        Ok(Some((gram.into_pyarray(py), means.clone().into_pyarray(py))))
    }

    /// Writes one solution's non-zero coefficients into `out`, which holds zeros.
    fn scatter(&self, index: usize, mut out: PyReadwriteArray1<f64>) -> PyResult<()> {
        let (solutions, out) = (&self.0.path.solutions, out.as_slice_mut()?);
        let fits = |solution: &Solution| solution.entries().all(|(j, _)| j < out.len());
        require(solutions.get(index).is_some_and(fits), "out")?;
        solutions[index].scatter(out);
        Ok(())
    }
}

/// Python's `Point`.
#[derive(FromPyObject)]
pub struct Start<'py> {
    coef: Floats<'py>,
    intercept: f64,
}

pub fn point(Start { coef, intercept }: &Start, len: usize) -> PyResult<Point> {
    Ok(Point { coef: slice_of(coef, len, "the warm start")?.to_vec(), intercept: *intercept })
}

/// The k-th alpha's coefficients go to the row `places[k]` of `coefs`, which holds zeros.
#[derive(FromPyObject)]
pub struct Destination<'py> {
    coefs: PyReadwriteArray2<'py, f64>,
    places: Vec<usize>,
}

#[pyfunction]
pub fn fit_path(
    py: Python,
    data: Dataset,
    penalty: Penalty,
    grid: Alphas,
    start: Option<Start>,
    out: Destination,
    runtime: Runtime,
) -> PyResult<Path> {
    let d = data.matrix.shape.1;
    let (view, spec, grid) = (data.view()?, penalty.spec(d)?, grid.grid()?);
    let d = view.outputs.coefficients(d);
    let start = start.map(|start| point(&start, d)).transpose()?;
    let Destination { coefs: mut out, places } = out;
    require(out.is_c_contiguous() && d > 0 && out.shape() == [grid.count(), d], "out")?;
    let mut rows: Vec<_> = out.as_slice_mut()?.chunks_mut(d).map(Some).collect();
    let mut rows: Vec<_> = places.iter().filter_map(|&place| rows.get_mut(place)?.take()).collect();
    require(rows.len() == grid.count(), "places")?;
    let path = runtime.run(py, |monitor| {
        let job = Job { settings: view.settings, monitor };
        view.with_data(|data| search::fit_path(data, &spec, grid, start, &mut rows, job))
    })?;
    Ok(Path::unscored(path))
}

#[derive(FromPyObject)]
pub struct Split<'py> {
    train: PyReadonlyArray1<'py, usize>,
    test: PyReadonlyArray1<'py, usize>,
    class_weights: Vec<f64>,
}

#[derive(FromPyObject)]
pub struct Candidate<'py> {
    penalty: Penalty<'py>,
    grid: Alphas<'py>,
    starts: Vec<Start<'py>>,
}

#[derive(FromPyObject)]
pub struct Validation<'py> {
    splits: Vec<Split<'py>>,
    sample_weights: Floats<'py>,
    metric: Option<String>,
    gammas: Vec<f64>,
    keeps_folds: bool,
}

/// For each candidate, the path on all rows and then that of each split. Each is followed by its blends.
#[pyfunction]
pub fn cross_validate(
    py: Python,
    data: Dataset,
    candidates: Vec<Candidate>,
    validation: Validation,
    runtime: Runtime,
) -> PyResult<Vec<Path>> {
    let (view, (n, d)) = (data.view()?, data.matrix.shape);
    let Validation { splits, sample_weights, metric, ref gammas, keeps_folds } = validation;
    let (sample_weights, metric) = (
        slice_of(&sample_weights, n, "sample_weight")?,
        metric.as_deref().map(Metric::by_name).transpose()?,
    );
    let mut folds = Vec::new();
    for Split { train, test, class_weights } in &splits {
        folds.push(Fold { train: train.as_slice()?, test: test.as_slice()?, class_weights });
    }
    let (mut searched, len) = (Vec::new(), view.outputs.coefficients(d));
    for Candidate { penalty, grid, starts } in &candidates {
        let starts = starts.iter().map(|start| point(start, len)).collect::<PyResult<_>>()?;
        searched.push(search::Candidate { spec: penalty.spec(d)?, grid: grid.grid()?, starts });
    }
    let paths = runtime.run(py, |monitor| {
        let job = Job { settings: view.settings, monitor };
        view.with_data(|data| {
            Search { data, sample_weights, folds: &folds, metric, gammas, keeps_folds, job }
                .run(&searched)
        })
    })?;
    Ok(paths.into_iter().map(Path).collect())
}

#[derive(FromPyObject)]
pub struct FoldModels<'py> {
    /// For messages.
    fold: usize,
    coefs: PyReadonlyArray2<'py, f64>,
    intercepts: Vec<f64>,
}

/// The score of each model on the `test` rows.
#[pyfunction]
pub fn score(
    py: Python,
    data: Dataset,
    models: FoldModels,
    test: PyReadonlyArray1<usize>,
    metric: &str,
    runtime: Runtime,
) -> PyResult<Vec<f64>> {
    let FoldModels { fold: number, ref coefs, ref intercepts } = models;
    let (view, d) = (data.view()?, data.matrix.shape.1);
    let d = view.outputs.coefficients(d);
    require(coefs.is_c_contiguous() && d > 0 && coefs.shape() == [intercepts.len(), d], "coefs")?;
    let (coefs, test, metric) = (coefs.as_slice()?, test.as_slice()?, Metric::by_name(metric)?);
    runtime.run(py, |monitor| {
        let columns: Vec<usize> = (0..d).collect();
        let solution = |(coef, &intercept): (&[f64], &f64)| {
            Solution::at_intercept(intercept, 1.0)
                .moved_to(&Point { coef: coef.to_vec(), intercept }, &columns)
        };
        let solutions: Vec<Solution> = coefs.chunks(d).zip(intercepts).map(solution).collect();
        view.with_data(|data| {
            Fold { train: test, test, class_weights: &[] }.check(number, data.weights)?;
            let job = Job { settings: view.settings, monitor };
            HeldOut::new(data, metric, (test, data.weights), number, job)?
                .scores(&solutions, monitor)
        })
    })
}
