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
    /// These two are as in `InnerSolution`.
    pub miss: f64,
    pub subgradient: Vec<f64>,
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

    /// Judges a failed certificate whose working set was complete. `None` means go on.
    pub fn judge_failure(&mut self, gap: f64) -> Option<Stop> {
        self.failures = if gap < 0.7 * self.best_gap { 0 } else { self.failures + 1 };
        (self.best_gap, self.on_boundary) = (self.best_gap.min(gap), 0);
        self.caution *= 0.1;
        (self.failures > PATIENCE).then_some(Stop::Stalled)
    }

    /// Judges a step that took most of the slope from some rows. Near a minimiser no step does, so if
    /// such steps go on after their gains are `spent`, there is none.
    pub fn judge_boundary(&mut self, spent: bool) -> Option<Stop> {
        self.on_boundary += usize::from(spent);
        (self.on_boundary >= PATIENCE - 1).then_some(Stop::NoMinimiser)
    }

    /// Whether the last certificate brought no progress.
    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    /// Whether so many have brought none that more digits are due. Those are dear without a matrix.
    pub fn is_faltering(&self, has_matrix: bool) -> bool {
        self.failures > if has_matrix { 1 } else { PATIENCE }
    }

    /// Starts the count of failures anew.
    pub fn forgive(&mut self) {
        (self.failures, self.best_gap, self.last_step) = (0, f64::INFINITY, None);
    }
}
