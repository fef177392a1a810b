//! Outliers in y, such as codes for a missing value, under a loss of bounded slope.
//!
//! Such a row adds a constant to the objective that dwarfs all the rest. Moving its target in along the
//! linear piece of the loss changes no minimiser, as long as its prediction stays short of it.

use serde::{Deserialize, Serialize};

use super::{Data, Point};
use crate::design::{Batch, predict};
use crate::losses::Loss;
use crate::runtime::{Monitor, Result, filled};

/// The rows from which the typical target is taken.
const SAMPLE: usize = 1000;

/// Where targets, less their offsets, are kept.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Window {
    pub centre: f64,
    pub radius: f64,
}

/// How far from its target such a loss turns linear; `None` for any other loss.
pub fn linear_beyond(loss: &dyn Loss) -> Option<f64> {
    let pieces = loss.pieces().filter(|_| !loss.classifies() && loss.has_bounded_slope())?;
    Some(pieces.sides().iter().map(|side| side.shift.abs() + side.smoothing * side.upper).sum())
}

fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() {
        0.0
    } else {
        *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
    }
}

/// The median, and the median of the deviations from it that are not 0.
pub(super) fn typical(values: &mut [f64]) -> (f64, f64) {
    let centre = median(values);
    let mut deviations: Vec<f64> =
        values.iter().map(|value| (value - centre).abs()).filter(|&by| by > 0.0).collect();
    (centre, median(&mut deviations))
}

impl Data<'_> {
    fn offset(&self, row: usize) -> f64 {
        self.offsets.map_or(0.0, |offsets| offsets[row])
    }

    /// The [`typical`] target and deviation, and the mean deviation. Each is times the total weight, so
    /// that partitions add up.
    pub fn spread(&self) -> [f64; 3] {
        let (rows, level) =
            (self.rows_with_weight(), |&i: &usize| self.targets[i] - self.offset(i));
        // An odd stride, so that alternating rows are both seen.
        let mut sample: Vec<f64> =
            rows.iter().step_by((rows.len() / SAMPLE) | 1).map(level).collect();
        let (centre, deviation) = typical(&mut sample);
        let total: f64 = self.weights.iter().sum();
        let mean = rows.iter().map(|i| self.weights[*i] * (level(i) - centre).abs()).sum();
        [total * centre, total * deviation, mean]
    }

    /// The targets, moved into the window.
    pub fn winsorised(&self, Window { centre, radius }: Window) -> Vec<f64> {
        let within = |(i, y): (usize, &f64)| {
            let middle = centre + self.offset(i);
            y.max(middle - radius).min(middle + radius)
        };
        self.targets.iter().enumerate().map(within).collect()
    }

    /// Over the rows that the window moves: how many have a prediction near their new target, their
    /// loss there, and what their own targets add to it.
    pub fn outlier_sums(
        &self,
        window: Window,
        point: &Point,
        monitor: &Monitor,
    ) -> Result<[f64; 3]> {
        let near = self.winsorised(window);
        let mut rows = self.rows_with_weight();
        rows.retain(|&i| near[i] != self.targets[i]);
        let (mut z, coef) = (filled(0.0, rows.len())?, Batch::of([&point.coef[..]].into_iter())?);
        if !rows.is_empty() {
            predict(self.design, Some(&rows), &coef, &mut z, monitor)?;
        }
        let mut sums = [0.0; 3];
        for (&i, z) in rows.iter().zip(z) {
            let z = z + point.intercept + self.offset(i);
            let loss = |y: f64| self.loss.mean_value(&[y], &mut [z], &[self.weights[i]]);
            let room = (near[i] - z) * (self.targets[i] - near[i]).signum();
            sums[0] += f64::from(room < 0.5 * window.radius);
            sums[1] += loss(near[i]);
            sums[2] += loss(self.targets[i]) - loss(near[i]);
        }
        Ok(sums)
    }
}
