//! One alpha's iterate. Several alphas share each pass over the data, one in each lane of a vector.

use crate::objective::{Evaluation, Point};

/// A Newton step that gains d leaves about this times d^2 / mean(l''), with a safety margin.
const NEWTON_ERROR: f64 = 10.0;
/// The share of a step's gain that is typically left because the Hessian is a neighbouring alpha's.
const SHARING_RATE: f64 = 0.03;

/// The move to the minimum of the quadratic model.
#[derive(Default)]
pub struct Step {
    pub target: Point,
    pub delta: Point,
    /// What the model gains.
    pub decrease: f64,
    /// Whether it was solved closely enough to be the last.
    pub precise: bool,
    /// These two are as in `SubproblemSolution`.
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
}

impl Lane {
    /// The share of a step's gain that remains after it, with a Hessian from this very round that this many
    /// `lanes` share.
    pub fn fresh_rate(&self, decrease: f64, lanes: usize) -> f64 {
        (NEWTON_ERROR * decrease / self.evaluation.curvature + SHARING_RATE * f64::from(lanes > 1))
            .min(1.0)
    }

    /// The largest gain at which that remainder is within `target`.
    pub fn fresh_limit(&self, target: f64, lanes: usize) -> f64 {
        let alone = target.sqrt() * (self.evaluation.curvature / NEWTON_ERROR).sqrt();
        if lanes > 1 { alone.min(target / SHARING_RATE) } else { alone }.max(target)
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
}
