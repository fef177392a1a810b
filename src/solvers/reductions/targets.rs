//! What least squares needs of its targets, for all of them in one pass over X.

use faer::Mat;
use faer::reborrow::*;

use crate::design::{Centred, centre_of};
use crate::kernels::product::{column, column_mut, panels, scaled_rows, zeros};
use crate::kernels::{dot, weighted_square};
use crate::objective::{Data, GramSums};
use crate::runtime::{Error, Monitor, Result, parallel};

/// The targets less their offsets and levels, on the rows that have weight.
pub struct Deviations {
    pub rows: Vec<usize>,
    pub weights: Vec<f64>,
    /// The targets' means; zeros without an intercept.
    pub levels: Vec<f64>,
    /// A column for each target.
    pub values: Mat<f64>,
}

/// Sums about the means, or about 0 without an intercept.
pub struct TargetSums {
    pub levels: Vec<f64>,
    pub squares: Vec<f64>,
    /// Y' S X, with a row for each target.
    pub cross: Mat<f64>,
}

impl Deviations {
    pub fn new(data: &Data) -> Result<Self> {
        let rows = data.rows_with_weight();
        let weights: Vec<f64> = rows.iter().map(|&row| data.weights[row]).collect();
        let mut values = zeros(rows.len(), data.outputs.size())?;
        let levels = parallel::map(panels(values.rb_mut(), 1), |(target, own)| {
            let (own, y) = (column_mut(own, 0), data.target(target).targets);
            let offset = |row: usize| data.offsets.map_or(0.0, |offsets| offsets[row]);
            own.iter_mut().zip(&rows).for_each(|(out, &row)| *out = y[row] - offset(row));
            let mut subtract = |level: fn(&[f64], &[f64]) -> f64| {
                let level = level(own, &weights);
                own.iter_mut().for_each(|y| *y -= level);
                level
            };
            // The centre goes first, so that a constant target leaves exactly 0.
            if data.intercept { subtract(centre_of) + subtract(dot) } else { 0.0 }
        });
        Ok(Self { rows, weights, levels, values })
    }

    pub fn squares(&self) -> Result<Vec<f64>> {
        let square = |target| weighted_square(column(self.values.rb(), target), &self.weights);
        let squares: Vec<f64> = (0..self.levels.len()).map(square).collect();
        match squares.iter().all(|square| square.is_finite()) {
            true => Ok(squares),
            false => Err(Error::Invalid("the loss overflows float64: rescale y or offset".into())),
        }
    }

    /// With each row times its weight to this power.
    pub fn weighted(&self, power: fn(f64) -> f64) -> Mat<f64> {
        let factors: Vec<f64> = self.weights.iter().copied().map(power).collect();
        scaled_rows(self.values.clone(), &factors)
    }

    pub fn sums(&self, x: Centred, monitor: &Monitor) -> Result<TargetSums> {
        let cross = x.transposed_times(&self.rows, self.weighted(|weight| weight).rb(), monitor)?;
        Ok(TargetSums { levels: self.levels.clone(), squares: self.squares()?, cross })
    }
}

impl TargetSums {
    pub fn of_gram(gram: &GramSums) -> Self {
        let (level, square, cross) = gram.of_target();
        Self {
            levels: vec![level],
            squares: vec![square],
            cross: Mat::from_fn(1, cross.len(), |_, j| cross[j]),
        }
    }

    /// The Gram matrix of the same rows with one of these targets.
    pub fn gram_for(&self, gram: &GramSums, target: usize) -> GramSums {
        gram.with_target(
            self.levels[target],
            self.squares[target],
            self.cross.row(target).iter().copied(),
        )
    }
}
