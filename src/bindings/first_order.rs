//! Models, and the solvers that users compose with them.

use std::sync::{Mutex, PoisonError};

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::call::Runtime;
use super::matrix::{Matrix, require};
use super::operator::{Stage, operator};
use super::problem::{Array, CoreLoss, Floats, LossObject, slice_of};
use crate::objective::{Data, Outputs};
use crate::runtime::Result;
use crate::solvers::first_order::{self, Options, Record};

/// Python's `ModelData`.
#[derive(FromPyObject)]
pub struct Model<'py> {
    matrix: Matrix<'py>,
    loss: LossObject,
    targets: Floats<'py>,
    weights: Floats<'py>,
    intercept: bool,
    row_intercepts: bool,
    constant: f64,
}

impl Model<'_> {
    fn n_coefficients(&self) -> usize {
        let (n, d) = self.matrix.shape;
        d + usize::from(self.intercept) + n * usize::from(self.row_intercepts)
    }

    fn run<T: Send>(
        &self,
        py: Python,
        runtime: Runtime,
        work: impl FnOnce(&first_order::Model) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Self { intercept, row_intercepts, constant, .. } = *self;
        let (view, n, loss) = (self.matrix.view()?, self.matrix.shape.0, self.loss.core.build()?);
        let targets = slice_of(&self.targets, n, "labels")?;
        let weights = slice_of(&self.weights, n, "sample_weight")?;
        runtime.run(py, |monitor| {
            let design = view.design()?;
            let (design, loss, outputs) = (&*design, &*loss, Outputs::One);
            let data = Data {
                design,
                loss,
                targets,
                weights,
                offsets: None,
                intercept,
                outputs,
                timeline: None,
            };
            let calls = Default::default();
            work(&first_order::Model { data, row_intercepts, constant, monitor, calls })
        })
    }
}

#[pyfunction]
pub fn model_loss(py: Python, model: Model, coeffs: Floats, runtime: Runtime) -> PyResult<f64> {
    let x = slice_of(&coeffs, model.n_coefficients(), "coeffs")?;
    model.run(py, runtime, |model| model.loss(x))
}

/// With the loss.
#[pyfunction]
pub fn model_gradient<'py>(
    py: Python<'py>,
    model: Model,
    coeffs: Floats,
    runtime: Runtime,
) -> PyResult<(f64, Array<'py>)> {
    let x = slice_of(&coeffs, model.n_coefficients(), "coeffs")?;
    let found = model.run(py, runtime, |model| model.derivatives(x, false))?;
    Ok((found.loss, found.gradient.into_pyarray(py)))
}

#[pyfunction]
pub fn hessian_norm(
    py: Python,
    model: Model,
    direction: Floats,
    point: Floats,
    runtime: Runtime,
) -> PyResult<f64> {
    let len = model.n_coefficients();
    let (direction, x) = (slice_of(&direction, len, "coeffs")?, slice_of(&point, len, "point")?);
    model.run(py, runtime, |model| model.hessian_norm(direction, x))
}

/// The loss of one target at each prediction.
#[pyfunction]
pub fn loss_values<'py>(
    py: Python<'py>,
    loss: CoreLoss,
    y: f64,
    mut z: Vec<f64>,
) -> PyResult<Array<'py>> {
    let (targets, mut values, mut curvatures) = (vec![y; z.len()], z.clone(), z.clone());
    loss.build()?.derivatives(&targets, &mut z, &mut values, &mut curvatures);
    Ok(values.into_pyarray(py))
}

/// The rows of a history, which Python takes while the solver runs.
#[pyclass(frozen, module = "rustglm._core")]
#[derive(Default)]
pub struct Journal(Mutex<Vec<Record>>);

#[derive(IntoPyObject)]
struct Row<'py> {
    iteration: usize,
    x: Array<'py>,
    /// The evaluations so far of the loss alone, and of the loss with its gradient.
    losses: usize,
    gradients: usize,
    numbers: Vec<(&'static str, f64)>,
}

#[pymethods]
impl Journal {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn take<'py>(&self, py: Python<'py>) -> Vec<Row<'py>> {
        let records = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let row = |Record { iteration, x, calls, numbers }| Row {
            iteration,
            x: x.into_pyarray(py),
            losses: calls.loss,
            gradients: calls.both,
            numbers,
        };
        records.into_iter().map(row).collect()
    }
}

from_record! {
    Options: algorithm, step, search, relaxation, epoch_size, shuffles, seed, snapshot, adapts_step,
    ridge, tol, max_iter, record_every, certificate
}

#[derive(IntoPyObject)]
pub struct Solved<'py> {
    x: Array<'py>,
    /// The rows' slopes, if the algorithm keeps them.
    duals: Array<'py>,
    converged: bool,
    gap: f64,
}

#[pyfunction]
pub fn solve<'py>(
    py: Python<'py>,
    model: Model,
    operators: Vec<Vec<Stage>>,
    options: Options,
    start: Floats,
    journal: &Journal,
    runtime: Runtime,
) -> PyResult<Solved<'py>> {
    let len = model.n_coefficients();
    let start_len = if options.algorithm == "sdca" { model.matrix.shape.0 } else { len };
    let start = slice_of(&start, start_len, "x0")?.to_vec();
    require(!operators.is_empty() && options.epoch_size > 0, "prox")?;
    let operators =
        operators.iter().map(|stages| operator(stages, len)).collect::<PyResult<Vec<_>>>()?;
    let record = |record| journal.0.lock().unwrap_or_else(PoisonError::into_inner).push(record);
    let found = model.run(py, runtime, |model| {
        first_order::solve(model, &operators, &options, start, &record)
    })?;
    let (x, duals) = (found.x.into_pyarray(py), found.duals.into_pyarray(py));
    Ok(Solved { x, duals, converged: found.converged, gap: found.gap })
}
