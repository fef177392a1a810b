//! Gradient steps on many columns fit noise, and may predict worse than the mean m of y. Each row is
//! predicted before it is learnt, so those predictions z show by how much: the best m + c (z - m) has
//! c = sum (y - m)(z - m) / sum (z - m)^2. Copas (1983), "Regression, prediction and shrinkage".

use super::state::{State, numbers};
use crate::runtime::Result;

#[derive(Clone, Default)]
pub struct Calibration {
    /// The weight of the rows so far, and their m; 0 without an intercept.
    calibration_weight: f64,
    pub target_mean: f64,
    /// The two sums. A row counts by the weight before it too, since later iterates are more like the last.
    calibration_products: f64,
    calibration_squares: f64,
}

impl Calibration {
    pub fn record(&mut self, has_intercept: bool, y: f64, z: f64, weight: f64) {
        let share = weight / (self.calibration_weight + weight);
        let (target, prediction) = (y - self.target_mean, z - self.target_mean);
        // Dividing the sums by the square of the total weight keeps them in range.
        let (kept, own) = ((1.0 - share) * (1.0 - share), share * (1.0 - share) * prediction);
        self.calibration_products = kept * self.calibration_products + own * target;
        self.calibration_squares = kept * self.calibration_squares + own * prediction;
        self.calibration_weight += weight;
        self.target_mean += f64::from(has_intercept) * share * target;
    }

    /// c, from 0 to 1.
    pub fn shrinkage(&self) -> f64 {
        let slope = self.calibration_products / self.calibration_squares;
        if slope.is_nan() { 1.0 } else { slope.clamp(0.0, 1.0) }
    }

    pub fn exchange(&mut self, state: &mut State) -> Result<()> {
        numbers!(state, self; calibration_weight, target_mean, calibration_products, calibration_squares)
    }
}
