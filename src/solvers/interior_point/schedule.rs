//! How fast mu falls, and how much the dual is regularised, by how the last steps went.

use super::barrier::{Centring, Progress};
use crate::solvers::model::DualCheck;

/// Steps in a row that may bring no progress.
const PATIENCE: usize = 15;
/// The dual regularisation, times the mean squared slope over the objective.
const DUAL_REGULARISATION: f64 = 3e-5;
/// What is left of it after a step that it has held back.
const RELIEF: f64 = 0.01;

pub struct Schedule {
    tol: f64,
    next: Centring,
    /// The centring parameter: the share of mu that the next step aims at.
    sigma: f64,
    relief: f64,
    /// The least distance from the optimum so far, and the steps since it fell.
    least: f64,
    pub idle: usize,
}

impl Schedule {
    pub fn new(tol: f64) -> Self {
        let next = Centring { mu: 0.0, dual_regularisation: 0.0, steps_by_row: true };
        Self { tol, next, sigma: 0.3, relief: 1.0, least: f64::INFINITY, idle: 0 }
    }

    pub fn centring(&mut self, mu: f64, scale: f64) -> Centring {
        self.next.mu = (self.sigma * mu).max(0.1 * self.tol * scale);
        self.next
    }

    /// After a step that left this `mu`, and a relative `gap` beside `scale`.
    pub fn update(
        &mut self,
        progress: &Progress,
        mu: f64,
        check: &DualCheck,
        (gap, scale): (f64, f64),
        may_regularise: bool,
    ) {
        let estimate = check.estimate;
        // Where whole steps leave the gap far above mu, it is the regularisation that holds them back.
        let is_behind = estimate.is_finite() && estimate > 10.0 * self.next.mu.max(mu);
        if progress.share > 0.9 && is_behind && check.sums.loss_gap > 0.5 * estimate {
            self.relief *= RELIEF;
        }
        // A fit that interpolates has tiny slopes, whose digits a huge curvature would drown. Where
        // progress has ended, that may have happened.
        let share = self.relief * DUAL_REGULARISATION * 3f64.powi(self.idle.min(6) as i32);
        let is_due = may_regularise && mu < 1e-2 * scale;
        self.next.dual_regularisation =
            if is_due { (share * scale / progress.slope_square).min(1e200) } else { 0.0 };
        self.sigma = (1.0 - progress.share).clamp(0.05, 0.8);
        let distance = mu.min(gap * scale).min(estimate.max(self.tol * scale));
        (self.least, self.idle) =
            if distance < 0.8 * self.least { (distance, 0) } else { (self.least, self.idle + 1) };
        self.next.steps_by_row &= self.idle < PATIENCE / 2;
    }

    pub fn is_faltering(&self) -> bool {
        self.idle == PATIENCE / 3
    }

    pub fn has_stalled(&self) -> bool {
        self.idle > PATIENCE
    }
}
