//! The rows of a problem, and the arithmetic on a block of them that every pass shares.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::cox::Timeline;
use super::{GramDiagonal, Point};
use crate::design::{Batch, Design, column_moments, predict};
use crate::kernels::{LANES, Vector, load, load_padded, splat, store, store_partial, vectorised};
use crate::losses::Loss;
use crate::runtime::{Monitor, Result, filled};

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub design: &'a dyn Design,
    pub loss: &'a dyn Loss,
    pub targets: &'a [f64],
    /// They sum to 1. A row of weight 0 has no effect, whatever it holds.
    pub weights: &'a [f64],
    pub offsets: Option<&'a [f64]>,
    pub intercept: bool,
    pub outputs: Outputs,
    /// Of a Cox model, whose loss is the partial likelihood of these times in place of `loss`.
    pub timeline: Option<&'a Timeline>,
}

/// How many predictions a row has. With classes, the targets are their numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outputs {
    One,
    /// This many classes, under the multinomial loss.
    Joint(usize),
    /// This many classes, each against the rest.
    Separate(usize),
    /// This many targets. All rows of the first come first.
    Targets(usize),
}

impl Outputs {
    pub fn size(self) -> usize {
        match self {
            Self::One => 1,
            Self::Joint(size) | Self::Separate(size) | Self::Targets(size) => size,
        }
    }

    /// The length of a solution on this many columns.
    pub fn coefficients(self, n_columns: usize) -> usize {
        if self == Self::One { n_columns } else { self.size() * (n_columns + 1) }
    }
}

/// One number for each of the vectors that share a pass. With a single vector the lanes run over
/// rows instead: they are equal in an input, and partial sums in a result.
pub type PerLane = [f64; LANES];

/// A per-row quantity, lined up with the entries `at..at + LANES` of a block.
#[inline(always)]
pub(super) fn by_row<S: Simd>(simd: S, values: &[f64], lanes: usize, at: usize) -> Vector<S> {
    if lanes == 1 { load_padded(simd, values, at) } else { splat(simd, values[at / LANES]) }
}

impl Data<'_> {
    /// The problem of one target alone.
    pub fn target(&self, number: usize) -> Self {
        let n = self.weights.len();
        Self { targets: &self.targets[number * n..][..n], outputs: Outputs::One, ..*self }
    }

    /// Passes skip rows without weight, so they would not show a NaN there.
    pub fn check_weightless_rows(&self) -> Result<()> {
        if self.weights.contains(&0.0) { self.design.check_finite() } else { Ok(()) }
    }

    /// The weighted sums of each column.
    pub fn moments(&self) -> Result<GramDiagonal> {
        let centres = self.centres();
        let moments = column_moments(self.design, self.weights, &centres)?;
        if !moments.as_flattened().iter().all(|sum| sum.is_finite()) {
            self.design.check_finite()?;
        }
        Ok(GramDiagonal { centres, total: 1.0, moments, precision: self.design.precision() })
    }

    pub fn rows_with_weight(&self) -> Vec<usize> {
        (0..self.weights.len()).filter(|&row| self.weights[row] > 0.0).collect()
    }

    pub fn offsets_of(&self, rows: &Range<usize>) -> Option<&[f64]> {
        self.offsets.map(|offsets| &offsets[rows.clone()])
    }

    /// Each row's prediction, with its offset.
    pub fn predictions(&self, point: &Point, monitor: &Monitor) -> Result<Vec<f64>> {
        let (mut z, coef) = (filled(0.0, self.targets.len())?, [&point.coef[..]].into_iter());
        predict(self.design, None, &Batch::of(coef)?, &mut z, monitor)?;
        add_intercepts(&mut z, 1, &[point.intercept; LANES], self.offsets);
        Ok(z)
    }

    /// The mean loss at the predictions z, and its Fenchel-Young gap for the rows' slopes `duals`.
    pub fn loss_and_gap(&self, mut z: Vec<f64>, duals: &[f64]) -> Result<(f64, f64)> {
        let mut gaps = filled(0.0, z.len())?;
        self.loss.fenchel(self.targets, &mut z, &mut duals.to_vec(), &mut gaps);
        Ok((self.mean_of(&z), self.mean_of(&gaps).abs()))
    }

    /// The weighted mean of a per-row quantity.
    pub fn mean_of(&self, values: &[f64]) -> f64 {
        crate::kernels::dot(self.weights, values)
    }

    /// What to subtract from each column before squaring it.
    pub fn centres(&self) -> Vec<f64> {
        if self.intercept {
            self.design.centres(self.weights)
        } else {
            vec![0.0; self.design.n_columns()]
        }
    }

    /// The targets of these rows, one for each entry of a block.
    pub(super) fn spread_targets<'b>(
        &'b self,
        rows: Range<usize>,
        scratch: &'b mut [f64],
    ) -> &'b [f64] {
        let targets = &self.targets[rows];
        if scratch.len() == targets.len() {
            return targets;
        }
        vectorised!(simd => for (out, &target) in scratch.as_chunks_mut::<LANES>().0.iter_mut().zip(targets) {
            store(splat(simd, target), out, 0);
        });
        scratch
    }
}

/// The per-row values of some rows.
pub struct Subset<'a> {
    whole: Data<'a>,
    targets: Vec<f64>,
    weights: Vec<f64>,
    offsets: Option<Vec<f64>>,
}

impl<'a> Subset<'a> {
    pub fn new(whole: Data<'a>, rows: &[usize]) -> Self {
        let take = |values: &[f64]| rows.iter().map(|&row| values[row]).collect::<Vec<f64>>();
        let mut weights = take(whole.weights);
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let targets = whole.targets.chunks(whole.weights.len()).flat_map(take).collect();
        Self { whole, targets, weights, offsets: whole.offsets.map(take) }
    }

    /// The problem on these rows, whose X is `design`.
    pub fn data<'b>(&'b self, design: &'b dyn Design) -> Data<'b> {
        Data {
            design,
            targets: &self.targets,
            weights: &self.weights,
            offsets: self.offsets.as_deref(),
            ..self.whole
        }
    }
}

/// Adds the intercepts and the block's offsets to `z`.
pub fn add_intercepts(z: &mut [f64], lanes: usize, intercepts: &PerLane, offsets: Option<&[f64]>) {
    vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
        let mut sum = load_padded(simd, z, at) + load(simd, intercepts, 0);
        if let Some(offsets) = offsets {
            sum += by_row(simd, offsets, lanes, at);
        }
        store_partial(sum, z, at);
    })
}

/// Multiplies each buffer by its rows' weights and adds its sum to the total beside it.
pub fn weigh<const N: usize>(
    weights: &[f64],
    lanes: usize,
    buffers: [&mut [f64]; N],
    totals: &mut [PerLane; N],
) {
    vectorised!(simd => {
        let zero = splat(simd, 0.0);
        let mut sums = [zero; N];
        for at in (0..buffers[0].len()).step_by(LANES) {
            let weight = by_row(simd, weights, lanes, at);
            for k in 0..N {
                // A selection, since 0 times infinity is NaN.
                let weighted = weight.simd_gt(0.0).select(weight * load_padded(simd, buffers[k], at), zero);
                store_partial(weighted, buffers[k], at);
                sums[k] += weighted;
            }
        }
        for (total, sum) in totals.iter_mut().zip(sums) {
            store(load(simd, total, 0) + sum, total, 0);
        }
    })
}

/// One vector's sums, over all the tasks of a pass.
pub fn totals_of<const N: usize>(tasks: &[[PerLane; N]], lanes: usize, lane: usize) -> [f64; N] {
    let own = |sums: &PerLane| if lanes == 1 { sums.iter().sum() } else { sums[lane] };
    std::array::from_fn(|k| tasks.iter().map(|task| own(&task[k])).sum())
}
