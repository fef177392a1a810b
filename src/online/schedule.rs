//! What every learner tracks beside its coefficients: the step sizes and the intercept.

use super::Config;
use crate::losses::Scale;

/// A classifier's automatic step, times the root mean square of its slopes; and the share of it
/// that the intercept takes, which every row moves. Both suit one pass over adult, ijcnn1 and reuters.
const CLASSIFIER_STEP: f64 = 0.35 / 3.0;
const CLASSIFIER_INTERCEPT_SHARE: f64 = 0.15;
/// Slopes are cut here, so that their squares stay finite.
const LARGEST_SLOPE: f64 = 1e100;

#[derive(Clone, Default)]
pub struct Schedule {
    /// Rows with weight so far, t.
    pub rows: f64,
    pub intercept: f64,
    /// Over all iterates.
    pub intercept_sum: f64,
    weight_sum: f64,
    /// Sums of (weight * l')^2, and of weight * l'^2; for a robust regression, of weight * |z - y|.
    gradient_squares: f64,
    slope_squares: f64,
    largest_target: f64,
}

/// One row's weighted derivatives, and the step sizes for it.
#[derive(Clone, Copy)]
pub struct Pull {
    pub gradient: f64,
    curvature: f64,
    /// The user's step over sqrt(t); or the automatic one, before any scaling by X.
    pub step: f64,
    intercept_step: f64,
}

impl Schedule {
    pub fn scalars(&mut self) -> [&mut f64; 7] {
        let Self {
            rows,
            intercept,
            intercept_sum,
            weight_sum,
            gradient_squares,
            slope_squares,
            largest_target,
        } = self;
        [
            rows,
            intercept,
            intercept_sum,
            weight_sum,
            gradient_squares,
            slope_squares,
            largest_target,
        ]
    }

    /// Counts a row whose prediction is `z`.
    #[inline(always)]
    pub fn pull(&mut self, config: &Config, y: f64, weight: f64, mut z: f64) -> Pull {
        if config.starts_at_target && config.intercept && self.largest_target == 0.0 && y > 0.0 {
            (self.intercept, z) = (self.intercept + y.ln() - z, y.ln());
        }
        let [mut slope, mut curvature] = config.loss.slopes(y, z);
        self.rows += 1.0;
        if !config.bounded_slope {
            // One wild prediction under a log link would otherwise freeze the adaptive steps.
            self.largest_target = self.largest_target.max(y.abs());
            let most = if config.scale == Scale::Log {
                100.0 * (1.0 + self.largest_target)
            } else {
                LARGEST_SLOPE
            };
            if slope.abs() > most {
                (slope, curvature) = (most.copysign(slope), curvature * (most / slope.abs()));
            }
        }
        let gradient = weight * slope;
        let (step, intercept_step) = match config.step {
            Some(step) => (step / self.rows.sqrt(), step / self.rows.sqrt()),
            None => {
                self.weight_sum += weight;
                self.gradient_squares += gradient * gradient;
                let robust = config.scale == Scale::Target && !config.quadratic;
                self.slope_squares +=
                    if robust { weight * (z - y).abs() } else { gradient * slope };
                let mean = self.slope_squares / self.weight_sum;
                let (step, share) = match config.scale {
                    // These losses have the units of y, which the residuals so far give.
                    Scale::Target => (if robust { mean } else { mean.sqrt() }, 1.0),
                    // The fewer the mistakes, the larger the margins that are worth reaching for.
                    Scale::Margin => {
                        (CLASSIFIER_STEP / mean.sqrt().max(0.06), CLASSIFIER_INTERCEPT_SHARE)
                    }
                    Scale::Log => (1.0, 1.0),
                };
                (step, share * step / self.gradient_squares.sqrt().max(1e-150))
            }
        };
        Pull {
            gradient,
            curvature: weight * curvature,
            step,
            intercept_step: if config.intercept { intercept_step } else { 0.0 },
        }
    }

    /// Moves the intercept, and returns the multiple of the step by which to move the coefficients.
    /// A multiple of 1 would move the row's prediction by `reach`, the intercept aside.
    #[inline(always)]
    pub fn advance(&mut self, config: &Config, pull: Pull, reach: f64) -> f64 {
        let reach = reach + pull.intercept_step;
        // An automatic step is implicit, to first order. A given one is cut only where it would
        // overshoot a loss that can make it diverge.
        let mut damping = match config.step {
            None => 1.0 + reach * pull.curvature,
            Some(_) if config.bounded_slope => 1.0,
            Some(_) => (reach * pull.curvature).max(1.0),
        };
        if config.scale == Scale::Log {
            // Under a log link, one row changes its own mean by at most a factor e.
            damping = damping.max(reach * pull.gradient.abs());
        }
        let multiple = -pull.gradient / damping;
        self.intercept += pull.intercept_step * multiple;
        multiple
    }
}
