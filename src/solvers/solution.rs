//! What a solver found at one alpha.

use crate::objective::Point;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Stop {
    Converged,
    MaxIter,
    /// The iterative solvers have used up the passes that `max_iter` allows.
    Passes,
    /// The objective falls for ever along some direction, as with separable classes.
    NoMinimiser,
    /// Rounding error hides any further progress.
    Stalled,
}

#[derive(Clone, Debug)]
pub struct Solution {
    /// The non-zero coefficients and their columns.
    pub coef: Vec<f64>,
    pub columns: Vec<usize>,
    pub intercept: f64,
    /// A bound on (F - F*) / `scale`.
    pub gap: f64,
    /// F.
    pub objective: f64,
    /// F, or a floor if that is more.
    pub scale: f64,
    pub stop: Stop,
    pub iterations: usize,
    /// Without a minimiser, a direction along which the objective falls for ever: coefficients, each
    /// with its move times its column's deviation.
    pub recession: Vec<(usize, f64)>,
}

pub struct Path {
    pub alphas: Vec<f64>,
    pub solutions: Vec<Solution>,
    pub byproducts: Byproducts,
}

/// What a solver had in hand at its end, which spares the statistics of a fit their own passes.
#[derive(Default)]
pub struct Byproducts {
    /// The mean loss of the intercept alone.
    pub null_loss: Option<f64>,
    /// Of unpenalised least squares: the columns' means, and the Gram matrix about them by rows.
    pub gram: Option<(Vec<f64>, Vec<f64>)>,
}

impl Solution {
    /// A converged solution with no coefficients.
    pub fn at_intercept(intercept: f64, scale: f64) -> Self {
        Self {
            coef: Vec::new(),
            columns: Vec::new(),
            intercept,
            gap: 0.0,
            objective: scale,
            scale,
            stop: Stop::Converged,
            iterations: 1,
            recession: Vec::new(),
        }
    }

    /// The same report, for a point whose coefficients belong to `columns`.
    pub fn moved_to(&self, point: &Point, columns: &[usize]) -> Self {
        let entries = columns.iter().zip(&point.coef).filter(|(_, w)| **w != 0.0);
        let (columns, coef) = entries.map(|(&j, &w)| (j, w)).unzip();
        Self {
            coef,
            columns,
            intercept: point.intercept,
            recession: self.recession.clone(),
            ..*self
        }
    }

    pub fn scatter(&self, zeros: &mut [f64]) {
        self.columns.iter().zip(&self.coef).for_each(|(&j, &w)| zeros[j] = w);
    }

    pub fn drop_coefficients(&mut self) {
        (self.coef, self.columns) = Default::default();
    }

    /// With all `len` coefficients.
    pub fn to_point(&self, len: usize) -> Point {
        Point::scattered(&self.columns, (&self.coef, self.intercept), len)
    }
}
