//! Projected gradient steps. All columns share one step size: with a size for each, a Euclidean
//! projection would converge to the wrong point.
//!
//! Zinkevich (2003), "Online convex programming and generalized infinitesimal gradient ascent".

use fearless_simd::Simd;

use super::Config;
use super::learner::{LazyWeights, Lesson};
use super::schedule::Schedule;
use crate::design::{Row, Tile};
use crate::kernels::lines::prefetch;
use crate::kernels::{LANES, vectorised};

/// The automatic step assumes coefficients that take a typical row's prediction this many steps, or the
/// radius if that is less.
const TYPICAL_REACH: f64 = 6.0;

/// A point in a ball. Mark the first three methods `#[inline(always)]`.
pub trait Inside: Send + Sync {
    /// w . x.
    fn score<S: Simd>(&mut self, simd: S, row: Row) -> f64;

    /// Adds `by` times the row, and projects. `score` and `square` are w . x and x . x.
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, score: f64, square: f64);

    /// Adds the point to the sum of the iterates.
    fn accumulate<S: Simd>(&mut self, simd: S, row: Row);

    fn radius(&self) -> f64;
    fn entry(&self, j: usize) -> (f64, f64);
    fn state(&mut self) -> (Vec<&mut f64>, Vec<&mut Vec<f64>>);
}

pub struct Projected<B> {
    point: B,
    /// For the automatic step: over the rows that moved it, their count and the sums of |x|^2 and
    /// of |gradient|^2.
    totals: [f64; 3],
}

impl<B: Inside> Projected<B> {
    pub fn new(point: B) -> Self {
        Self { point, totals: [0.0; 3] }
    }

    /// Returns the prediction from before the step.
    #[inline(always)]
    fn learn_row<S: Simd>(
        &mut self,
        simd: S,
        config: &Config,
        schedule: &mut Schedule,
        row: Row,
        y: f64,
        weight: f64,
    ) -> f64 {
        let score = self.point.score(simd, row);
        let z = score + schedule.intercept;
        let pull = schedule.pull(config, y, weight, z);
        if pull.gradient != 0.0 {
            let (square, mut step) = (row.square(simd), pull.step);
            if config.step.is_none() {
                let [count, squares, gradients] = &mut self.totals;
                (*count, *squares) = (*count + 1.0, *squares + square);
                *gradients += pull.gradient * pull.gradient * square;
                let distance =
                    self.point.radius().min(TYPICAL_REACH * step * (*count / *squares).sqrt());
                step = distance / gradients.sqrt().max(1e-150);
            }
            let multiple = schedule.advance(config, pull, step * square);
            self.point.step(simd, row, step * multiple, score, square);
        }
        if config.average {
            self.point.accumulate(simd, row);
            schedule.intercept_sum += schedule.intercept;
        }
        z
    }
}

impl<B: Inside> LazyWeights for Projected<B> {
    fn learn(&mut self, config: &Config, schedule: &mut Schedule, lesson: Lesson) {
        let Lesson { tile, width, targets, weights, predictions } = lesson;
        vectorised!(simd => match tile {
            Tile::Dense(values) => for (i, row) in values.chunks_exact(width).enumerate() {
                // Steps wait on each other, which leaves time to load the next tile.
                for at in (0..width).step_by(LANES) {
                    prefetch(row, at, values.len());
                }
                predictions[i] = self.learn_row(simd, config, schedule, Row::Dense(row), targets[i], weights[i]);
            },
            Tile::Sparse(lines, values) => for (i, prediction) in predictions.iter_mut().enumerate() {
                lines.prefetch(i, values.len());
                *prediction = self.learn_row(simd, config, schedule, Row::Sparse(lines, i), targets[i], weights[i]);
            },
        })
    }

    fn entry(&self, j: usize, _: &Schedule) -> (f64, f64) {
        self.point.entry(j)
    }

    fn state(&mut self) -> (Vec<&mut f64>, Vec<&mut Vec<f64>>) {
        let (scalars, arrays) = self.point.state();
        (self.totals.iter_mut().chain(scalars).collect(), arrays)
    }
}
