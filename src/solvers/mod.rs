//! Algorithms that minimise  loss + alpha * penalty.
//!
//! [`reductions`] picks the form of the data, and [`PathSolver`] walks down the alphas. It hands them to
//! proximal Newton or the interior-point method. Both minimise a quadratic `model` again and again, with
//! a `subproblem` solver, and stop on the `certificate`. Every choice among methods is made in [`plan`].

mod certificate;
pub(crate) mod curvature;
mod dual_ascent;
pub mod first_order;
mod grid;
mod interior_point;
mod model;
mod momentum;
mod path;
pub mod plan;
mod prox_newton;
pub mod reductions;
mod solution;
mod subproblem;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use grid::Grid;
pub use path::{PathSolver, Retire};
pub use solution::{Byproducts, Path, Solution, Stop};

use crate::runtime::Monitor;

#[derive(Clone, Copy)]
pub struct Settings {
    pub tol: f64,
    /// Newton steps for each alpha.
    pub max_iter: usize,
}

/// What every path of a call shares.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub settings: Settings,
    pub monitor: &'a Monitor<'a>,
}

impl Job<'_> {
    pub fn with_tol(self, tol: f64) -> Self {
        Self { settings: Settings { tol, ..self.settings }, ..self }
    }
}
