//! The parts of a problem, read from the attributes of Python's records of the same names.

use std::sync::Arc;

use numpy::{Element, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::cox::Timeline;
use super::matrix::{Matrix, MatrixView, require};
use crate::losses::{self, Loss, Parameters};
use crate::objective::{BlocksSpec, Data, Outputs, PenaltySpec, cox};
use crate::prox::norms;
use crate::runtime::{Result, check_available};
use crate::solvers::{Grid, Settings};

pub type Floats<'py> = PyReadonlyArray1<'py, f64>;
pub type Array<'py, T = f64> = Bound<'py, PyArray1<T>>;

pub fn slice_of<'a, T: Element>(
    array: &'a PyReadonlyArray1<T>,
    len: usize,
    name: &str,
) -> PyResult<&'a [T]> {
    let slice = array.as_slice()?;
    require(slice.len() == len, name).map(|()| slice)
}

pub fn optional<'a>(
    array: &'a Option<Floats>,
    len: usize,
    name: &str,
) -> PyResult<Option<&'a [f64]>> {
    array.as_ref().map(|array| slice_of(array, len, name)).transpose()
}

/// A name in the registry of losses, and that loss's parameters.
#[derive(FromPyObject)]
pub struct CoreLoss {
    pub name: String,
    pub parameters: Parameters,
}

impl CoreLoss {
    pub fn build(&self) -> Result<Arc<dyn Loss>> {
        losses::by_name(&self.name, &self.parameters)
    }
}

/// An object from `rustglm.losses`.
#[derive(FromPyObject)]
pub struct LossObject {
    #[pyo3(attribute("_core"))]
    pub core: CoreLoss,
}

#[derive(FromPyObject)]
pub struct FitOptions {
    pub loss: LossObject,
    pub fit_intercept: bool,
    tol: f64,
    max_iter: usize,
}

impl FitOptions {
    pub fn settings(&self) -> Settings {
        Settings { tol: self.tol, max_iter: self.max_iter }
    }
}

/// The linear predictions that a row has, and whether several share one loss.
#[derive(FromPyObject)]
struct OutputShape {
    size: usize,
    joint: bool,
    are_targets: bool,
}

#[derive(FromPyObject)]
pub struct Dataset<'py> {
    options: FitOptions,
    pub matrix: Matrix<'py>,
    outputs: OutputShape,
    /// A column for each target, in Fortran order.
    targets: PyReadonlyArrayDyn<'py, f64>,
    weights: Floats<'py>,
    offsets: Option<Floats<'py>>,
    timeline: Option<Bound<'py, Timeline>>,
}

pub struct DatasetView<'a> {
    matrix: MatrixView<'a>,
    loss: Arc<dyn Loss>,
    pub outputs: Outputs,
    targets: &'a [f64],
    weights: &'a [f64],
    offsets: Option<&'a [f64]>,
    timeline: Option<&'a cox::Timeline>,
    intercept: bool,
    pub settings: Settings,
}

impl Dataset<'_> {
    pub fn view(&self) -> PyResult<DatasetView<'_>> {
        let n = self.matrix.shape.0;
        let (OutputShape { size, joint, are_targets }, targets) =
            (&self.outputs, self.targets.as_slice()?);
        let (outputs, columns) = match *size {
            2.. if *are_targets => (Outputs::Targets(*size), *size),
            3.. => (if *joint { Outputs::Joint } else { Outputs::Separate }(*size), 1),
            _ => (Outputs::One, 1),
        };
        require(self.targets.is_fortran_contiguous() && targets.len() == n * columns, "y")?;
        require(outputs.size() == columns || targets.iter().all(|&y| (y as usize) < *size), "y")?;
        let timeline = self.timeline.as_ref().map(|timeline| &timeline.get().0);
        require(timeline.is_none_or(|timeline| timeline.spells.len() == n), "y")?;
        Ok(DatasetView {
            outputs,
            timeline,
            matrix: self.matrix.view()?,
            loss: self.options.loss.core.build()?,
            targets,
            weights: slice_of(&self.weights, n, "sample_weight")?,
            offsets: optional(&self.offsets, n, "offset")?,
            intercept: self.options.fit_intercept,
            settings: self.options.settings(),
        })
    }
}

impl DatasetView<'_> {
    pub fn with_data<T>(&self, work: impl FnOnce(Data) -> Result<T>) -> Result<T> {
        let Self { targets, weights, offsets, intercept, outputs, timeline, .. } = *self;
        let design = self.matrix.design()?;
        check_available(32 * outputs.coefficients(design.n_columns()) + 4 * design.n_rows())?;
        let (design, loss) = (&*design, &*self.loss);
        work(Data { design, loss, targets, weights, offsets, intercept, outputs, timeline })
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
    standardizes: bool,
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
        let Self { joins_classes, standardizes, .. } = *self;
        Ok(BlocksSpec { norm, blocks, joins_classes, standardizes })
    }
}

impl Penalty<'_> {
    pub fn spec(&self, n_columns: usize) -> PyResult<PenaltySpec<'_>> {
        let side = |side| slice_of(side, n_columns, "bounds");
        let bounds = match &self.bounds {
            Some((lower, upper)) => Some([side(lower)?, side(upper)?]),
            None => None,
        };
        let factors = optional(&self.factors, n_columns, "penalty_factor")?;
        let mut taken = vec![false; if self.blocks.is_empty() { 0 } else { n_columns }];
        let blocks =
            self.blocks.iter().map(|blocks| blocks.spec(&mut taken)).collect::<PyResult<_>>()?;
        let Self { l1_ratio, standardize, .. } = *self;
        Ok(PenaltySpec { l1_ratio, factors, bounds, standardize, blocks })
    }
}

#[derive(FromPyObject)]
pub enum Alphas<'py> {
    Given(Floats<'py>),
    Automatic { size: usize, min_ratio: f64 },
}

impl Alphas<'_> {
    pub fn grid(&self) -> PyResult<Grid<'_>> {
        Ok(match self {
            Self::Given(alphas) => Grid::Given(alphas.as_slice()?),
            &Self::Automatic { size: count, min_ratio } => Grid::Automatic { count, min_ratio },
        })
    }
}
