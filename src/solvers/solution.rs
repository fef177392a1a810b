//! What a solver found at one alpha.

use crate::objective::Point;
use crate::prox::Penalty;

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
    /// The non-zero coefficients and their columns. A model of several targets may instead have all its
    /// coefficients, and no columns.
    pub coef: Vec<f64>,
    pub columns: Vec<usize>,
    pub intercept: f64,
    /// A bound on (F - F*) / `scale`.
    pub gap: f64,
    /// F.
    pub objective: f64,
    /// The part of F that is alpha times the penalty.
    pub penalty: f64,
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
            penalty: 0.0,
            scale,
            stop: Stop::Converged,
            iterations: 1,
            recession: Vec::new(),
        }
    }

    /// The same report, for a point whose coefficients belong to `columns`.
    pub fn moved_to(&self, point: &Point, columns: &[usize]) -> Self {
        let entries = columns.iter().zip(&point.coef).filter(|(_, w)| **w != 0.0);
        let (columns, coef) = match point.coef.len() == columns.len() && !point.coef.contains(&0.0)
        {
            true => (columns.to_vec(), point.coef.clone()),
            false => entries.map(|(&j, &w)| (j, w)).unzip(),
        };
        Self {
            coef,
            columns,
            intercept: point.intercept,
            recession: self.recession.clone(),
            ..*self
        }
    }

    /// With its `penalty` filled in.
    pub fn under(self, penalty: &dyn Penalty, alpha: f64) -> Self {
        let size = || penalty.value(&self.to_point(penalty.terms().len()).coef);
        Self { penalty: if alpha > 0.0 { alpha * size() } else { 0.0 }, ..self }
    }

    /// Each stored coefficient, with its number.
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        self.coef.iter().enumerate().map(|(k, &w)| (self.columns.get(k).copied().unwrap_or(k), w))
    }

    pub fn scatter(&self, zeros: &mut [f64]) {
        self.entries().for_each(|(j, w)| zeros[j] = w);
    }

    pub fn drop_coefficients(&mut self) {
        (self.coef, self.columns) = Default::default();
    }

    /// With all `len` coefficients.
    pub fn to_point(&self, len: usize) -> Point {
        let mut point = Point { coef: vec![0.0; len], intercept: self.intercept };
        self.scatter(&mut point.coef);
        point
    }
}
