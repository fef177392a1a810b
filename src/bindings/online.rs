//! Online learners.

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use super::call::Runtime;
use super::matrix::{Matrix, require};
use super::operator::ball;
use super::problem::{CoreLoss, Floats, optional, slice_of};
use crate::design::TileStore;
use crate::online::{self, Config, Learner, Pass, Rows, Rule, State, Step, Task, damaged};

/// Newton's steps cost the square of the columns a row, so they take at most this many.
const NEWTON_COLUMNS: usize = 256;
/// The entries that the matrices of all classes may have together (32 MB).
const NEWTON_ENTRIES: usize = 1 << 22;

#[derive(FromPyObject)]
pub struct Settings {
    core_loss: CoreLoss,
    l1: f64,
    l2: f64,
    /// The norm, 1 or 2, and the radius.
    ball: Option<(u8, f64)>,
    step: Option<f64>,
    fit_intercept: bool,
    average: bool,
    invariant: bool,
}

/// One learner, or one for each class against the rest.
#[pyclass(module = "rustglm._core")]
pub struct Learners {
    each: Vec<Learner>,
    /// The values that y may take; empty for a regression.
    labels: Vec<f64>,
    /// The most columns on which the automatic step is Newton's.
    #[pyo3(get)]
    newton_columns: usize,
}

impl Learners {
    fn check(&self, matrix: &Matrix, targets: &[f64]) -> PyResult<()> {
        require(matrix.shape.1 >= self.width() && u32::try_from(matrix.shape.1).is_ok(), "X")?;
        let is_known =
            |y: f64| self.labels.iter().fold(false, |known, &label| known | (label == y));
        if !self.labels.is_empty()
            && let Some(row) = targets.iter().position(|&y| !is_known(y))
        {
            let message = format!("y[{row}] is {}, which is not one of the classes", targets[row]);
            return Err(PyValueError::new_err(message));
        }
        Ok(())
    }
}

#[pymethods]
impl Learners {
    #[new]
    fn new(settings: Settings, labels: Vec<f64>, width: usize) -> PyResult<Self> {
        let Settings { core_loss: loss, l1, l2, step, fit_intercept, average, .. } = settings;
        let in_ball = |(norm, radius)| Rule::Ball(ball(norm, radius));
        let rule = settings.ball.map_or(Rule::Penalty { l1, l2 }, in_ball);
        require(width > 0 && u32::try_from(width).is_ok(), "X")?;
        let positives = match labels[..] {
            [] => vec![None],
            [_, second] => vec![Some(second)],
            _ => labels.iter().copied().map(Some).collect(),
        };
        let newton_columns = NEWTON_COLUMNS.min((NEWTON_ENTRIES / positives.len()).isqrt());
        let automatic =
            if settings.invariant { Step::Automatic { newton_columns } } else { Step::Normalised };
        let step = step.map_or(automatic, Step::Given);
        let config = Config::new((loss.name, loss.parameters), rule, step, fit_intercept, average)?;
        let each =
            positives.into_iter().map(|positive| Learner::new(config.clone(), positive, width));
        Ok(Self { each: each.collect::<Result<_, _>>()?, labels, newton_columns })
    }

    fn __len__(&self) -> usize {
        self.each.len()
    }

    #[getter]
    fn width(&self) -> usize {
        self.each[0].width()
    }

    #[getter]
    fn intercepts(&self) -> Vec<f64> {
        self.each.iter().map(Learner::intercept).collect()
    }

    #[getter]
    fn progressive_loss(&self) -> f64 {
        self.each.iter().map(Learner::progressive_loss).sum()
    }

    /// Writes a row of coefficients for each learner.
    fn coefs(&self, mut out: PyReadwriteArray2<f64>) -> PyResult<()> {
        require(out.is_c_contiguous() && out.shape() == [self.each.len(), self.width()], "out")?;
        for (learner, out) in self.each.iter().zip(out.as_slice_mut()?.chunks_mut(self.width())) {
            out.iter_mut().enumerate().for_each(|(j, out)| *out = learner.coefficient(j));
        }
        Ok(())
    }

    /// X w + b, the learners of each row together. It reads only the coefficients that X needs, so
    /// it suits a few rows.
    fn decide<'py>(&self, py: Python<'py>, matrix: Matrix) -> PyResult<Bound<'py, PyArray1<f64>>> {
        require(matrix.shape.1 == self.width(), "X")?;
        let (design, mut store) = (matrix.view()?.design()?, TileStore::default());
        let mut scores = Vec::new();
        for row in 0..design.n_rows() {
            let tile = design.tile(&[row], &mut store);
            scores.extend(self.each.iter().map(|learner| {
                let terms = tile.row(0, self.width()).entries();
                learner.intercept() + terms.map(|(j, x)| x * learner.coefficient(j)).sum::<f64>()
            }));
        }
        design.check_predictions(&scores)?;
        Ok(scores.into_pyarray(py))
    }

    /// The accuracy of classifiers of two classes on the `test` rows.
    #[staticmethod]
    fn accuracies(
        py: Python,
        models: Vec<PyRef<Self>>,
        rows: Batch,
        test: PyReadonlyArray1<usize>,
        runtime: Runtime,
    ) -> PyResult<Vec<f64>> {
        let (view, (n, width), test) = (rows.matrix.view()?, rows.matrix.shape, test.as_slice()?);
        let fits = |model: &PyRef<Self>| model.labels.len() == 2 && model.width() == width;
        require(!models.is_empty() && models.iter().all(fits), "X")?;
        require(!test.is_empty() && test.iter().all(|&row| row < n), "the test rows")?;
        let learners: Vec<&Learner> = models.iter().map(|model| &model.each[0]).collect();
        let targets = slice_of(&rows.y, n, "y")?;
        runtime.run(py, |monitor| {
            let data = Rows { design: &*view.design()?, targets, weights: None };
            online::accuracies(data, &learners, test, monitor)
        })
    }

    /// Each learner's state by name: numbers and vectors.
    fn state<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let export = |learner: &mut Learner| {
            let (mut state, fields) = (State::default(), PyDict::new(py));
            learner.exchange(&mut state)?;
            state.numbers.into_iter().try_for_each(|(name, own)| fields.set_item(name, own))?;
            for (name, array) in state.arrays {
                fields.set_item(name, array.into_pyarray(py))?;
            }
            Ok(fields)
        };
        self.each.iter_mut().map(export).collect()
    }

    /// Gives new learners the `state` of earlier ones. The names must match exactly.
    fn restore(&mut self, state: Vec<Bound<PyDict>>) -> PyResult<()> {
        require(state.len() == self.each.len(), "the saved state")?;
        for (learner, fields) in self.each.iter_mut().zip(state) {
            let mut state = State { restores: true, ..State::default() };
            for (name, value) in fields {
                if value.is_instance_of::<PyFloat>() {
                    state.numbers.insert(name.extract()?, value.extract()?);
                } else {
                    state.arrays.insert(name.extract()?, value.extract::<Floats>()?.to_vec()?);
                }
            }
            learner.exchange(&mut state)?;
            if let Some(unknown) = state.numbers.keys().chain(state.arrays.keys()).next() {
                return Err(damaged(unknown).into());
            }
        }
        Ok(())
    }
}

type Order<'py> = Option<PyReadonlyArray1<'py, usize>>;

/// Python's `Rows`.
#[derive(FromPyObject)]
pub struct Batch<'py> {
    matrix: Matrix<'py>,
    y: Floats<'py>,
    weights: Option<Floats<'py>>,
}

/// Each task's learners take its rows in its order. With `atomic`, bad input changes nothing.
/// A wider X widens the learners. `kind` names a [`Pass`].
#[pyfunction]
pub fn train(
    py: Python,
    mut tasks: Vec<(Vec<PyRefMut<Learners>>, Order)>,
    rows: Batch,
    atomic: bool,
    kind: &str,
    runtime: Runtime,
) -> PyResult<()> {
    let Batch { matrix, y: targets, weights } = &rows;
    let (view, n) = (matrix.view()?, matrix.shape.0);
    let targets = slice_of(targets, n, "y")?;
    let weights = optional(weights, n, "sample_weight")?;
    let pass = match kind {
        "first" => Pass::First,
        "trial" => Pass::Trial,
        "later trial" => Pass::LaterTrial,
        _ => Pass::Later,
    };
    let mut work = Vec::new();
    for (models, order) in &mut tasks {
        let order = order.as_ref().map(|order| order.as_slice()).transpose()?;
        require(order.unwrap_or(&[]).iter().all(|&row| row < n), "the order of the rows")?;
        // The models of a call share their labels.
        let unchecked = |k: usize| if work.is_empty() && k == 0 { targets } else { &[] };
        models.iter().enumerate().try_for_each(|(k, model)| model.check(matrix, unchecked(k)))?;
        let learners = models.iter_mut().flat_map(|model| &mut model.each).collect();
        work.push(Task { learners, order });
    }
    runtime.run(py, |monitor| {
        let design = view.design()?;
        let data = Rows { design: &*design, targets, weights };
        online::check_rows(data, atomic, monitor)?;
        let mut learners = work.iter_mut().flat_map(|task| &mut task.learners);
        learners.try_for_each(|learner| learner.widen(design.n_columns()))?;
        online::train(data, work, pass, monitor)
    })
}
