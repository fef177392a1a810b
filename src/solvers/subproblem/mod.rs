//! Solvers of the penalised quadratic model on the working set.

mod active_set;
pub(super) mod anderson;
mod cholesky;
mod conjugate_gradient;
mod coordinate;
mod dispatch;
mod proximal;
mod quadratic;
#[cfg(test)]
mod tests;
mod updated_factor;

pub use dispatch::{SubproblemSolver, solve_exactly};

use super::curvature::Hessian;
use crate::prox::{Penalty, PrimalDual, Term};

/// Minimise gradient . delta + delta' H delta / 2 + alpha P(start + delta).
pub struct Subproblem<'a> {
    pub hessian: &'a Hessian,
    pub penalty: &'a dyn Penalty,
    pub terms: &'a [Term],
    pub alpha: f64,
    pub start: &'a [f64],
    pub gradient: Vec<f64>,
    pub loss: f64,
    /// A step that gains less than this should be the last, so it is solved to `gap_target`.
    /// Others are solved roughly.
    pub last_step_below: f64,
    pub gap_target: f64,
    /// Whether the previous subproblem's solution is a better first guess than `start`.
    pub follows_previous: bool,
    /// Whether H is so large that the rounding of the coefficients would spoil the dual point.
    pub keeps_digits: bool,
}

impl Subproblem<'_> {
    #[inline]
    pub fn term(&self, j: usize) -> Term {
        self.terms[j].scaled(self.alpha)
    }

    pub fn gap(&self, w: &[f64], gradient: &[f64]) -> f64 {
        let strong_convexity = Some(&self.hessian.strong_convexity[..]);
        let Self { alpha, loss, .. } = *self;
        self.penalty.gap(PrimalDual { alpha, w, gradient, strong_convexity, loss })
    }

    /// The objective's gradient at the start, for a smooth penalty.
    pub fn smooth_slope(&self) -> Vec<f64> {
        (0..self.start.len()).map(|j| self.gradient[j] + self.term(j).l2 * self.start[j]).collect()
    }
}

/// `target` has exact zeros and bounds; `delta` keeps digits that adding it to the start loses.
#[derive(Default)]
pub struct SubproblemSolution {
    pub target: Vec<f64>,
    pub delta: Vec<f64>,
    pub decrease: f64,
    pub passes: usize,
    /// If `delta` was chosen for its gradient and ends beside the target: r' H r / 2, for that
    /// difference r.
    pub miss: f64,
    /// A subgradient of alpha P at the target that cancels the model's gradient; it may be empty.
    pub subgradient: Vec<f64>,
}

impl SubproblemSolution {
    /// From the x with H x = slope, and x' H x.
    pub fn newton_step(problem: &Subproblem, (x, square): (Vec<f64>, f64)) -> Self {
        Self::after(problem, x.into_iter().map(|entry| -entry).collect(), 0.5 * square, 0)
    }

    pub fn after(problem: &Subproblem, delta: Vec<f64>, decrease: f64, passes: usize) -> Self {
        let target = problem.start.iter().zip(&delta).map(|(w, step)| w + step).collect();
        Self { target, delta, decrease: decrease.max(0.0), passes, ..Self::default() }
    }
}
