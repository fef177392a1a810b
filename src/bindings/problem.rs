//! The parts of a problem, read from the attributes of Python's records of the same names.

use std::sync::Arc;

use numpy::{Element, PyReadonlyArray1};
use pyo3::prelude::*;

use super::matrix::{Matrix, MatrixView, require};
use crate::losses::{self, Loss};
use crate::prox::norms;
use crate::runtime::{Result, check_available};
use crate::search::{BlocksSpec, Grid, PenaltySpec};
use crate::solvers::{Data, Outputs, Settings};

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
    core_loss: (String, f64),
    /// The number of classes if that is above two, and whether they share one loss.
    outputs: (usize, bool),
    targets: Floats<'py>,
    weights: Floats<'py>,
    offsets: Option<Floats<'py>>,
    fit_intercept: bool,
    tol: f64,
    max_iter: usize,
}

pub struct ProblemView<'a> {
    matrix: MatrixView<'a>,
    loss: Arc<dyn Loss>,
    pub outputs: Outputs,
    targets: &'a [f64],
    weights: &'a [f64],
    offsets: Option<&'a [f64]>,
    intercept: bool,
    pub settings: Settings,
}

impl Problem<'_> {
    pub fn view(&self) -> PyResult<ProblemView<'_>> {
        let n = self.matrix.shape.0;
        let (targets, (classes, joint)) = (slice_of(&self.targets, n, "y")?, self.outputs);
        let outputs = match (classes, joint) {
            (0..=2, _) => Outputs::One,
            (_, true) => Outputs::Joint(classes),
            (_, false) => Outputs::Separate(classes),
        };
        require(outputs == Outputs::One || targets.iter().all(|&y| (y as usize) < classes), "y")?;
        Ok(ProblemView {
            outputs,
            matrix: self.matrix.view()?,
            loss: losses::by_name(&self.core_loss.0, self.core_loss.1)?,
            targets,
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
    pub fn with_data<T>(&self, work: impl FnOnce(Data) -> Result<T>) -> Result<T> {
        let Self { targets, weights, offsets, intercept, outputs, .. } = *self;
        let design = self.matrix.design()?;
        check_available(32 * outputs.coefficients(design.n_columns()) + 4 * design.n_rows())?;
        work(Data {
            design: &*design,
            loss: &*self.loss,
            targets,
            weights,
            offsets,
            intercept,
            outputs,
        })
    }
}

#[derive(FromPyObject)]
pub struct Penalty<'py> {
    l1_ratio: Option<f64>,
    factors: Option<Floats<'py>>,
    bounds: Option<(Floats<'py>, Floats<'py>)>,
    standardize: bool,
    blocks: Vec<Blocks<'py>>,
}

#[derive(FromPyObject)]
struct Blocks<'py> {
    norm: String,
    parameters: Floats<'py>,
    /// The columns, block after block.
    columns: PyReadonlyArray1<'py, usize>,
    lengths: PyReadonlyArray1<'py, usize>,
    weights: Floats<'py>,
    joins_classes: bool,
}

impl Blocks<'_> {
    /// `taken` marks the columns that are in a block already.
    fn spec(&self, taken: &mut [bool]) -> PyResult<BlocksSpec<'_>> {
        let norm = norms::by_name(&self.norm, self.parameters.as_slice()?)?;
        let (mut columns, lengths) = (self.columns.as_slice()?, self.lengths.as_slice()?);
        let is_new =
            |&j: &usize| taken.get_mut(j).is_some_and(|taken| !std::mem::replace(taken, true));
        require(columns.iter().all(is_new), "feature_groups")?;
        let mut blocks = Vec::new();
        for (&len, &weight) in
            lengths.iter().zip(slice_of(&self.weights, lengths.len(), "weights")?)
        {
            require((1..=columns.len()).contains(&len) && norm.accepts(len), "feature_groups")?;
            blocks.push((columns.split_off(..len).unwrap_or_default(), weight));
        }
        Ok(BlocksSpec { norm, blocks, joins_classes: self.joins_classes })
    }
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
        let mut taken = vec![false; if self.blocks.is_empty() { 0 } else { n_columns }];
        let blocks =
            self.blocks.iter().map(|blocks| blocks.spec(&mut taken)).collect::<PyResult<_>>()?;
        Ok(PenaltySpec {
            l1_ratio: self.l1_ratio,
            factors,
            bounds,
            standardize: self.standardize,
            blocks,
        })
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
