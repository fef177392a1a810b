//! One alpha's progress, among those that share each pass over the data.

use crate::solvers::Stop;
use crate::solvers::sums::{Evaluation, Point};

/// A Newton step that gains d leaves about this times d^2 / mean(l''), with a safety margin.
const NEWTON_ERROR: f64 = 10.0;
/// Gains that shrink by less than this a step are not those of Newton's method near a minimum.
pub const SLOW_RATE: f64 = 0.25;
/// Certificates in a row that may fail without progress.
const PATIENCE: usize = 4;

/// The move to the minimum of the quadratic model.
pub struct Step {
    pub target: Point,
    pub delta: Point,
    /// What the model gains.
    pub decrease: f64,
    /// Whether it was solved closely enough to be the last.
    pub precise: bool,
    /// See `InnerSolution::miss`.
    pub miss: f64,
}

pub struct Lane {
    /// Its place in the block of alphas.
    pub index: usize,
    pub alpha: f64,
    pub point: Point,
    pub evaluation: Evaluation,
    pub objective: f64,
    /// The last step's gain, if it was taken whole on the present working set, and whether its
    /// Hessian was fresh.
    pub last_step: Option<(f64, bool)>,
    /// Shrinks the predicted gap at which to try a certificate, after each one that failed.
    pub caution: f64,
    best_gap: f64,
    failures: usize,
    on_boundary: usize,
}

impl Lane {
    pub fn new(
        index: usize,
        alpha: f64,
        point: Point,
        evaluation: Evaluation,
        objective: f64,
    ) -> Self {
        let best_gap = f64::INFINITY;
        Self {
            index,
            alpha,
            point,
            evaluation,
            objective,
            last_step: None,
            caution: 1.0,
            best_gap,
            failures: 0,
            on_boundary: 0,
        }
    }

    /// The share of a step's gain that remains after it, with a Hessian from this very round.
    /// `spread` is what sharing it with other alphas adds.
    pub fn fresh_rate(&self, decrease: f64, spread: f64) -> f64 {
        (NEWTON_ERROR * decrease / self.evaluation.curvature + spread).min(1.0)
    }

    /// The largest gain at which that remainder is within `target`.
    pub fn fresh_limit(&self, target: f64, spread: f64) -> f64 {
        (target.sqrt() * (self.evaluation.curvature / NEWTON_ERROR).sqrt())
            .min(target / spread)
            .max(target)
    }

    /// This step's gain over the last one's.
    pub fn observed_rate(&self, decrease: f64) -> Option<f64> {
        self.last_step.map(|(last, _)| if decrease < last { decrease / last } else { 1.0 })
    }

    /// The share that remains when the last step's Hessian is used again. It is then off by all
    /// of that step, where a fresh one was off by half of it on average.
    pub fn stale_rate(&self, decrease: f64) -> f64 {
        let growth = if self.last_step.is_some_and(|(_, fresh)| fresh) { 4.0 } else { 1.0 };
        self.observed_rate(decrease).map_or(0.1, |rate| (growth * rate).min(1.0))
    }

    /// Judges a certificate whose working set was complete. `None` means go on.
    pub fn judge(&mut self, gap: f64, tol: f64, near_boundary: bool) -> Option<Stop> {
        if gap <= tol && !near_boundary {
            return Some(Stop::Converged);
        }
        // Steps that keep running to the boundary after the gap has closed will never end.
        self.on_boundary =
            if near_boundary && gap <= 1e-9 { self.on_boundary + 1 } else { self.on_boundary };
        self.failures = if gap < 0.7 * self.best_gap { 0 } else { self.failures + 1 };
        self.best_gap = self.best_gap.min(gap);
        self.caution *= 0.1;
        let stalled = self.failures > PATIENCE;
        match (self.on_boundary >= PATIENCE || (self.on_boundary > 0 && stalled), near_boundary) {
            (true, _) => Some(Stop::NoMinimiser),
            // The gap need not fall while a row with a huge x sheds its curvature.
            (_, true) => (self.failures > 100).then_some(Stop::NoMinimiser),
            _ => stalled.then_some(Stop::Stalled),
        }
    }
}
