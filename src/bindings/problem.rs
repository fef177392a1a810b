//! The parts of a problem, read from the attributes of Python's records of the same names.

use numpy::{Element, PyReadonlyArray1};
use pyo3::prelude::*;

use super::matrix::{Matrix, MatrixView, require};
use crate::losses::{self, Loss};
use crate::runtime::{Result, check_available};
use crate::search::{Grid, PenaltySpec};
use crate::solvers::{Data, Settings};

pub type Floats<'py> = PyReadonlyArray1<'py, f64>;

pub fn slice_of<'a, T: Element>(
    array: &'a PyReadonlyArray1<T>,
    len: usize,
    name: &str,
) -> PyResult<&'a [T]> {
    let slice = array.as_slice()?;
    require(slice.len() == len, name).map(|()| slice)
}

#[derive(FromPyObject)]
pub struct Problem<'py> {
    pub matrix: Matrix<'py>,
    loss: String,
    targets: Floats<'py>,
    weights: Floats<'py>,
    offsets: Option<Floats<'py>>,
    fit_intercept: bool,
    tol: f64,
    max_iter: usize,
}

#[derive(Clone, Copy)]
pub struct ProblemView<'a> {
    matrix: MatrixView<'a>,
    loss: &'static dyn Loss,
    targets: &'a [f64],
    weights: &'a [f64],
    offsets: Option<&'a [f64]>,
    intercept: bool,
    pub settings: Settings,
}

impl Problem<'_> {
    pub fn view(&self) -> PyResult<ProblemView<'_>> {
        let n = self.matrix.shape.0;
        Ok(ProblemView {
            matrix: self.matrix.view()?,
            loss: losses::by_name(&self.loss)?,
            targets: slice_of(&self.targets, n, "y")?,
            weights: slice_of(&self.weights, n, "sample_weight")?,
            offsets: self
                .offsets
                .as_ref()
                .map(|offsets| slice_of(offsets, n, "offset"))
                .transpose()?,
            intercept: self.fit_intercept,
            settings: Settings { tol: self.tol, max_iter: self.max_iter },
        })
    }
}

impl ProblemView<'_> {
    pub fn with_data<T>(self, work: impl FnOnce(Data) -> Result<T>) -> Result<T> {
        let Self { loss, targets, weights, offsets, intercept, .. } = self;
        let design = self.matrix.design()?;
        check_available(32 * design.n_columns() + 4 * design.n_rows())?;
        work(Data { design: &*design, loss, targets, weights, offsets, intercept })
    }
}

#[derive(FromPyObject)]
pub struct Penalty<'py> {
    l1_ratio: Option<f64>,
    factors: Option<Floats<'py>>,
    bounds: Option<(Floats<'py>, Floats<'py>)>,
    standardize: bool,
}

impl Penalty<'_> {
    pub fn spec(&self, n_columns: usize) -> PyResult<PenaltySpec<'_>> {
        let bounds = match &self.bounds {
            Some((lower, upper)) => {
                Some([slice_of(lower, n_columns, "bounds")?, slice_of(upper, n_columns, "bounds")?])
            }
            None => None,
        };
        let factors = self
            .factors
            .as_ref()
            .map(|factors| slice_of(factors, n_columns, "penalty_factor"))
            .transpose()?;
        Ok(PenaltySpec { l1_ratio: self.l1_ratio, factors, bounds, standardize: self.standardize })
    }
}

#[derive(FromPyObject)]
pub enum Alphas<'py> {
    Given(Floats<'py>),
    Automatic(usize, f64),
}

impl Alphas<'_> {
    pub fn grid(&self) -> PyResult<Grid<'_>> {
        Ok(match self {
            Self::Given(alphas) => Grid::Given(alphas.as_slice()?),
            &Self::Automatic(count, min_ratio) => Grid::Automatic { count, min_ratio },
        })
    }
}
