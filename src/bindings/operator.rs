//! Proximal operators and projections.

use std::ops::Range;
use std::sync::Arc;

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::matrix::require;
use super::problem::{Floats, optional, slice_of};
use crate::kernels::vectorised;
use crate::prox::norms::{self, Norm};
use crate::prox::{self, Ball, Operator, Shape, Steps, Term};

pub fn ball(norm: u8, radius: f64) -> Ball {
    if norm == 1 { Ball::L1(radius) } else { Ball::L2(radius) }
}

/// Writes to `out` the projection onto the ball of the L1 or L2 `norm`; false if `w` is not finite.
#[pyfunction]
pub fn project(
    py: Python,
    norm: u8,
    radius: f64,
    w: Floats,
    mut out: PyReadwriteArray1<f64>,
) -> PyResult<bool> {
    let out = out.as_slice_mut()?;
    let w = slice_of(&w, out.len(), "coeffs")?;
    Ok(py.detach(|| ball(norm, radius).project(w, out)))
}

/// A norm on each of some blocks, checked once.
#[pyclass(frozen, module = "rustglm._core")]
pub struct Blocks {
    #[pyo3(get)]
    name: String,
    norm: Arc<dyn Norm>,
    ranges: Vec<Range<usize>>,
    end: usize,
}

#[pymethods]
impl Blocks {
    #[new]
    fn new(
        name: String,
        parameters: Floats,
        starts: PyReadonlyArray1<usize>,
        lengths: PyReadonlyArray1<usize>,
    ) -> PyResult<Self> {
        let (norm, starts) = (norms::by_name(&name, parameters.as_slice()?)?, starts.as_slice()?);
        let blocks = starts.iter().zip(slice_of(&lengths, starts.len(), "blocks_length")?);
        let ranges: Vec<_> =
            blocks.map(|(&first, &len)| first..first.saturating_add(len)).collect();
        let is_valid = |block: &Range<usize>| !block.is_empty() && norm.accepts(block.len());
        require(ranges.iter().all(is_valid), "a block")?;
        let end = ranges.iter().map(|block| block.end).max().unwrap_or(0);
        Ok(Self { name, norm, ranges, end })
    }
}

#[derive(FromPyObject)]
pub struct Stage<'py> {
    start: usize,
    end: usize,
    /// Of the L1 term, or of the blocks' norm.
    strength: f64,
    ridge: f64,
    positive: bool,
    weights: Option<Floats<'py>>,
    blocks: Option<Bound<'py, Blocks>>,
}

impl Stage<'_> {
    fn checked(&self, len: usize) -> PyResult<prox::Stage<'_>> {
        let Self { start, end, strength, ridge, positive, .. } = *self;
        require(start <= end && end <= len, "range")?;
        let weights = optional(&self.weights, end - start, "weights")?;
        // Users may change them in place.
        if !weights.is_none_or(are_weights) {
            return Err(PyValueError::new_err("weights must be finite and not negative"));
        }
        let blocks = self.blocks.as_ref().map(Bound::get);
        require(blocks.is_none_or(|blocks| blocks.end <= end - start), "a block")?;
        let shape = match blocks {
            None => Shape::Terms(Term { l1: strength, l2: ridge, ..Term::FREE }, weights),
            Some(blocks) => Shape::Blocks(strength, &*blocks.norm, &blocks.ranges),
        };
        Ok(prox::Stage { range: start..end, shape, positive })
    }
}

/// For a vector of `len` entries.
pub fn operator<'a>(stages: &'a [Stage], len: usize) -> PyResult<Operator<'a>> {
    Ok(Operator { stages: stages.iter().map(|stage| stage.checked(len)).collect::<PyResult<_>>()? })
}

fn are_weights(w: &[f64]) -> bool {
    vectorised!(_ => w.iter().fold(true, |all, entry| all & (*entry >= 0.0) & entry.is_finite()))
}

fn is_finite(w: &[f64]) -> bool {
    vectorised!(_ => w.iter().fold(true, |all, entry| all & (entry.abs() <= 1e300)))
}

#[derive(FromPyObject)]
pub enum Step<'py> {
    Same(f64),
    Each(Floats<'py>),
}

/// Writes the prox of `w` to `out`, or without `w` takes it in place. False, with `out` as it was, if
/// the input is not finite.
#[pyfunction]
pub fn apply_prox(
    py: Python,
    stages: Vec<Stage>,
    w: Option<Floats>,
    step: Step,
    mut out: PyReadwriteArray1<f64>,
) -> PyResult<bool> {
    let out = out.as_slice_mut()?;
    let (operator, w) = (operator(&stages, out.len())?, optional(&w, out.len(), "coeffs")?);
    let steps = match &step {
        Step::Same(step) => Steps::Same(*step),
        Step::Each(steps) => Steps::Each(slice_of(steps, out.len(), "step")?),
    };
    require(operator.is_separable() || matches!(steps, Steps::Same(_)), "step")?;
    Ok(py.detach(|| {
        let finite = is_finite(w.unwrap_or(out));
        match w {
            Some(w) if finite => operator.write(w, steps, out),
            None if finite => operator.apply(out, steps),
            _ => (),
        }
        finite
    }))
}

/// NaN if `w` is not finite.
#[pyfunction]
pub fn prox_value(py: Python, stages: Vec<Stage>, w: Floats) -> PyResult<f64> {
    let w = w.as_slice()?;
    let operator = operator(&stages, w.len())?;
    Ok(py.detach(|| if is_finite(w) { operator.value(w) } else { f64::NAN }))
}
