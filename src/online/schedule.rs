//! What every learner tracks beside its coefficients: the step sizes, the intercept and its losses.

use super::Config;
use super::state::{State, numbers};
use crate::losses::Link;
use crate::runtime::Result;

/// A classifier's automatic step size is this over the root mean square of its slopes. It and the
/// intercept's share were tuned for one pass over adult, ijcnn1 and reuters.
const CLASSIFIER_STEP: f64 = 0.35 / 3.0;
/// The same with a size for each column, on centred columns. It was tuned on reuters and on 51
/// tables from R's packages.
const CENTRED_CLASSIFIER_STEP: f64 = 0.25;
/// Every row moves the intercept, so it takes only this share of the step size.
const CLASSIFIER_INTERCEPT_SHARE: f64 = 0.15;
/// Slopes are clipped here, so that their squares stay finite.
const LARGEST_SLOPE: f64 = 1e100;

#[derive(Clone, Default)]
pub struct Schedule {
    /// t, the number of rows with positive weight so far.
    pub rows: f64,
    pub intercept: f64,
    /// The sum of the intercept over all iterates.
    pub intercept_sum: f64,
    /// Progressive validation: the sums of each row's weighted loss before its step, and of weights.
    pub validation_loss: f64,
    pub validation_weight: f64,
    pub weight_sum: f64,
    /// The sum of (weight * l')^2.
    pub gradient_squares: f64,
    /// The sum of weight * l'^2; for a robust regression, of weight * |z - y|.
    slope_squares: f64,
    pub largest_target: f64,
}

/// One row's weighted derivatives, and the step sizes for it.
#[derive(Clone, Copy)]
pub struct GradientStep {
    pub gradient: f64,
    curvature: f64,
    /// The user's step size over sqrt(t), or the automatic one before it is scaled to the columns.
    pub size: f64,
    intercept_size: f64,
}

impl Schedule {
    pub fn exchange(&mut self, state: &mut State) -> Result<()> {
        numbers!(state, self; validation_loss, validation_weight, rows, intercept, intercept_sum,
            weight_sum, gradient_squares, slope_squares, largest_target)
    }

    /// Adds a row to the sums that the automatic step sizes come from.
    #[inline(always)]
    pub fn record(&mut self, config: &Config, weight: f64, slope: f64, residual: f64) {
        let gradient = weight * slope;
        self.weight_sum += weight;
        self.gradient_squares += gradient * gradient;
        self.slope_squares +=
            if config.is_robust() { weight * residual.abs() } else { gradient * slope };
    }

    /// Records a row whose prediction is `z`, and returns its gradient and step sizes.
    #[inline(always)]
    pub fn gradient_step(
        &mut self,
        config: &Config,
        y: f64,
        weight: f64,
        mut z: f64,
    ) -> GradientStep {
        if config.starts_at_target && config.intercept && self.largest_target == 0.0 && y > 0.0 {
            (self.intercept, z) = (self.intercept + y.ln() - z, y.ln());
        }
        if self.rows == 0.0 && config.invariant && config.intercept && config.has_units() {
            (self.intercept, z) = (self.intercept + y - z, y);
        }
        let is_flat = config.is_hinge && y * z > 1.0;
        let [mut slope, mut curvature] = if is_flat { [0.0; 2] } else { config.loss.slopes(y, z) };
        self.rows += 1.0;
        if !config.bounded_slope {
            // Clip the slope. One huge gradient would shrink all later adaptive steps to nothing.
            self.largest_target = self.largest_target.max(y.abs());
            let typical = 1.0 + self.largest_target;
            let most =
                if matches!(config.link, Link::Log) { 100.0 * typical } else { LARGEST_SLOPE };
            if slope.abs() > most {
                (slope, curvature) = (most.copysign(slope), curvature * (most / slope.abs()));
            }
        }
        let gradient = weight * slope;
        let (step, intercept_step) = match config.step {
            Some(step) => (step / self.rows.sqrt(), step / self.rows.sqrt()),
            None => {
                self.record(config, weight, slope, z - y);
                let mean = self.slope_squares / self.weight_sum;
                let step = match config.classifies {
                    // Few mistakes suggest large optimal margins, which need larger steps.
                    true if config.is_centred_per_column() => {
                        CENTRED_CLASSIFIER_STEP / mean.sqrt().max(0.06)
                    }
                    true => CLASSIFIER_STEP / mean.sqrt().max(0.06),
                    // The step must have the units of y, so it is a typical residual.
                    false if config.is_robust() => mean,
                    false if config.has_units() => mean.sqrt(),
                    false => 1.0,
                };
                let share = if config.classifies { CLASSIFIER_INTERCEPT_SHARE } else { 1.0 };
                (step, share * step / self.gradient_squares.sqrt().max(1e-150))
            }
        };
        GradientStep {
            gradient,
            curvature: weight * curvature,
            size: step,
            intercept_size: if config.intercept { intercept_step } else { 0.0 },
        }
    }

    /// Moves the intercept, and returns minus the damped gradient, which multiplies the step size.
    /// `sensitivity` is how far the coefficients move the row's prediction for a gradient of 1.
    #[inline(always)]
    pub fn advance(&mut self, config: &Config, update: GradientStep, sensitivity: f64) -> f64 {
        let sensitivity = sensitivity + update.intercept_size;
        // An automatic step approximates the implicit (proximal) update. A user's step is shortened
        // only if it would overshoot the row's minimum, and only for a loss that can diverge.
        let mut damping = match config.step {
            None => 1.0 + sensitivity * update.curvature,
            Some(_) if config.bounded_slope => 1.0,
            Some(_) => (sensitivity * update.curvature).max(1.0),
        };
        if matches!(config.link, Link::Log) {
            // Under a log link, one row changes its own mean by at most a factor e.
            damping = damping.max(sensitivity * update.gradient.abs());
        }
        let multiple = -update.gradient / damping;
        self.intercept += update.intercept_size * multiple;
        multiple
    }
}
