//! Projected gradient steps. All columns share one step size: with a size for each, a Euclidean
//! projection would converge to the wrong point.
//!
//! Zinkevich (2003), "Online convex programming and generalized infinitesimal gradient ascent".

use fearless_simd::Simd;

use super::Config;
use super::l1_ball::L1;
use super::l2_ball::L2;
use super::learner::{LazyWeights, Minibatch};
use super::memory::grow;
use super::schedule::Schedule;
use super::state::{State, numbers};
use super::support::Support;
use crate::design::{Row, Tile};
use crate::kernels::lines::prefetch;
use crate::kernels::sparse::SparseLines;
use crate::kernels::{LANES, vectorised};
use crate::prox::Ball;
use crate::runtime::Result;

/// The automatic step needs the distance to the optimum. It guesses the norm of coefficients that
/// move a typical row's prediction by this many step sizes, or the radius if that is smaller.
const DISTANCE_IN_STEPS: f64 = 6.0;

/// Far enough ahead for a coefficient to come from memory in time.
const ENTRIES_AHEAD: usize = 96;

/// Coefficients w in a ball. They are stored as a vector `v` and a few numbers `lazy` that
/// transform it into w, so that a projection changes those numbers and not all of `v`.
#[derive(Default)]
pub struct Projected<L> {
    pub radius: f64,
    pub average: bool,
    pub v: Vec<f64>,
    /// The stored part of the sum of the iterates. It is empty without averaging.
    pub sums: Vec<f64>,
    pub support: Support,
    pub lazy: L,
    /// For the automatic step: the number of rows with a non-zero gradient, and their sums of
    /// |x|^2 and of |gradient|^2.
    updates: f64,
    row_norms: f64,
    gradient_norms: f64,
}

/// What differs between the balls. Mark the first three methods `#[inline(always)]`.
pub trait Projection: Send + Sync {
    /// w . x.
    fn score<S: Simd>(&mut self, simd: S, row: Row) -> f64;

    /// Adds `by` times the row, and projects. `score` and `square` are w . x and x . x.
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, score: f64, square: f64);

    /// Adds w to the sum of the iterates.
    fn accumulate<S: Simd>(&mut self, simd: S, row: Row);

    /// As [`LazyWeights::entry`].
    fn value_and_sum(&self, j: usize) -> (f64, f64);
}

/// The numbers that transform `v` into w.
pub trait Transform: Default {
    /// The transform that leaves `v` as it is.
    fn identity(v: &[f64]) -> Self;
    fn exchange(&mut self, state: &mut State) -> Result<()>;
}

/// Calls `visit` with each entry of a sparse row and its `v`. At each it asks for the `v` of one later
/// entry: a burst of requests would stall.
#[inline(always)]
pub fn visit_entries(
    (lines, index): (SparseLines<f64>, usize),
    v: &[f64],
    mut visit: impl FnMut(f64, f64),
) {
    let v = &v[..lines.width()];
    for ((j, x), &later) in lines.entries(index).zip(lines.indices_ahead(index, ENTRIES_AHEAD)) {
        prefetch(v, later as usize, 0);
        visit(x, v[j]);
    }
}

/// Starts at `w`, which must lie in the ball. An empty `w` is widened with zeros later.
pub fn projected(ball: Ball, average: bool, w: Vec<f64>) -> Box<dyn LazyWeights> {
    match ball {
        Ball::L1(radius) => Box::new(Projected::<L1>::new(radius, average, w)),
        Ball::L2(radius) => Box::new(Projected::<L2>::new(radius, average, w)),
    }
}

impl<L: Transform> Projected<L>
where
    Self: Projection,
{
    fn new(radius: f64, average: bool, v: Vec<f64>) -> Self {
        Self { radius, average, lazy: L::identity(&v), v, ..Self::default() }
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
        let score = self.score(simd, row);
        let z = score + schedule.intercept;
        let update = schedule.gradient_step(config, y, weight, z);
        if update.gradient != 0.0 {
            let (square, mut step) = (row.square(simd), update.size);
            if config.step.is_none() {
                self.updates += 1.0;
                self.row_norms += square;
                self.gradient_norms += update.gradient * update.gradient * square;
                let guess = DISTANCE_IN_STEPS * step * (self.updates / self.row_norms).sqrt();
                step = self.radius.min(guess) / self.gradient_norms.sqrt().max(1e-150);
            }
            let multiple = schedule.advance(config, update, step * square);
            self.step(simd, row, step * multiple, score, square);
        }
        if config.average {
            self.accumulate(simd, row);
            schedule.intercept_sum += schedule.intercept;
        }
        z
    }
}

impl<L: Transform> LazyWeights for Projected<L>
where
    Self: Projection,
{
    fn learn(&mut self, config: &Config, schedule: &mut Schedule, minibatch: Minibatch) {
        let Minibatch { tile, width, targets, weights, predictions } = minibatch;
        vectorised!(simd => match tile {
            Tile::Dense(values) => for (i, row) in values.chunks_exact(width).enumerate() {
                // Each step waits for the last one, so prefetching the next tile costs nothing.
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
        self.value_and_sum(j)
    }

    fn widen(&mut self, width: usize) -> Result<()> {
        grow(&mut self.v, width)?;
        grow(&mut self.sums, if self.average { width } else { 0 })
    }

    fn exchange(&mut self, state: &mut State) -> Result<()> {
        state.array("v", &mut self.v)?;
        if self.average {
            state.array("sums", &mut self.sums)?;
        }
        self.lazy.exchange(state)?;
        numbers!(state, self; updates, row_norms, gradient_norms)
    }
}
