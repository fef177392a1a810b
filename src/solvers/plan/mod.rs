//! Every choice among methods, with its cost model and thresholds.
//!
//! Costs are rough nanoseconds on one core. They come from the data's shape and never from a clock, so
//! that a fit gives the same bits on every run. `verbose=2` prints the choices.

pub mod blocks;
pub mod effects;
pub mod leaving_out;
pub mod ridge;
pub mod steps;
mod subproblem;
#[cfg(test)]
mod tests;

use std::fmt;

pub use subproblem::{Method, Planner, Workload};

use crate::kernels::LANES;
use crate::objective::Data;
use crate::prox::Penalty;

/// A factorisation of this size takes about a second, and cannot be interrupted.
pub const LARGEST_FACTOR: usize = 4096;
/// Only a fit that has no other way goes up to this, at eight times the time.
const LAST_RESORT_FACTOR: usize = 2 * LARGEST_FACTOR;
/// A Cholesky factorisation takes this times the cube of its size.
const FACTOR_NS: f64 = 0.006;
/// With fewer columns, a ridge is quick on X itself.
const LEAST_KERNEL_COLUMNS: usize = 512;
/// With fewer rows for each column, or in all, a subsample's optimum is too far from the whole data's.
const SUBSAMPLE_ROWS_A_COLUMN: usize = 20;
pub const LEAST_SUBSAMPLE: usize = 2000;
/// Newton steps on a piecewise loss with no kink. If it needs more, rows keep crossing between its
/// pieces, and the interior-point method is quicker.
pub const PLAIN_STEPS: usize = 20;

/// Cycles of the multi-task lasso's sweeps for one alpha. If it needs more, its columns are nearly
/// dependent, and Newton's method is quicker.
pub const MOST_TASK_CYCLES: usize = 300;

/// The form of the data on which a penalised path is solved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    /// Least squares on X' X.
    Gram,
    /// A ridge on a factor of X X'.
    Kernel,
    /// A ridge under a piecewise loss, until it has taken this many passes: about what Newton would cost.
    DualAscent {
        passes: f64,
    },
    Rows,
}

impl Plan {
    pub fn new(data: &Data, penalty: &dyn Penalty, alphas: usize, has_gram: bool) -> Self {
        if has_gram {
            return Self::Gram;
        }
        let (design, costs) = (data.design, data.design.costs());
        let (n, d) = (design.n_rows(), design.n_columns());
        // Conjugate gradients take about 50 passes, which 16 alphas can share.
        let passes = 50.0 * (1.0 + alphas as f64 / 16.0);
        let kernel_pays = costs.gram_entry * (n * d) as f64 / 2.0 <= passes * costs.pass;
        // The cost of one Newton step with a matrix, in passes.
        let step =
            (d * d) as f64 * (costs.gram_entry / 2.0 + 2.0 + FACTOR_NS * d as f64) / costs.pass;
        let plan = match data.loss.pieces() {
            // The rounding of either method's predictions could leave the domain.
            _ if data.loss.has_domain_constraint() => return Self::Rows,
            _ if kernel_pays
                && design.splits_by_column()
                && n <= LARGEST_FACTOR
                && d > LEAST_KERNEL_COLUMNS =>
            {
                Self::Kernel
            }
            // The interior-point method takes a dozen steps or more, each with three passes.
            Some(pieces) if pieces.has_kink() && step >= 4.0 => {
                Self::DualAscent { passes: 12.0 * (3.0 + step.min(200.0)) }
            }
            // Newton's method takes a few steps, or about 40 passes of conjugate gradients.
            Some(pieces) if !pieces.has_kink() && step >= 25.0 => {
                Self::DualAscent { passes: step.min(40.0) }
            }
            _ => return Self::Rows,
        };
        if penalty.inverse_ridge_weights().is_some() { plan } else { Self::Rows }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Gram => "one Gram matrix of all columns",
            Self::Kernel => "the kernel matrix of the rows",
            Self::DualAscent { .. } => "dual coordinate ascent",
            Self::Rows => "passes over the rows",
        })
    }
}

/// Whether one Gram matrix of all columns costs less than the passes that `alphas` fits would take: four
/// to start, and two for each block of alphas. It must also be small beside X.
pub fn gram_pays(data: &Data, alphas: usize) -> bool {
    let (costs, d) = (data.design.costs(), data.design.n_columns() as f64);
    let passes = 4.0 + 2.0 * (alphas / LANES) as f64;
    let small = d * d <= data.design.stored() as f64 / 2.0 && d <= LARGEST_FACTOR as f64;
    data.loss.is_quadratic()
        && small
        && d * d * (costs.gram_entry / 2.0 + 1.0) <= passes * costs.pass
}

/// If the folds should share Gram matrices, into how many parts the rows may fall. All those matrices
/// together stay below the size of X, and below the cost of two for each fold.
pub fn most_gram_parts(data: &Data, alphas: usize, folds: usize) -> Option<usize> {
    let room = data.design.stored() / (data.design.n_columns() + 2).pow(2);
    gram_pays(data, alphas * (folds + 1)).then(|| room.min(2 * folds + 1).min(64))
}

/// If a single fit should start from a subsample, that has one row in this many. Under five it would
/// cost more than the steps that it saves.
pub fn subsample_stride(data: &Data, penalty: &dyn Penalty, alpha: f64) -> Option<usize> {
    let (n, d, costs) = (data.design.n_rows(), data.design.n_columns(), data.design.costs());
    let stride = (n / (SUBSAMPLE_ROWS_A_COLUMN * d).max(LEAST_SUBSAMPLE)).min(16);
    // A sample's noise activates too many columns of a lasso, which matters unless they are few.
    let misleads = costs.gram_entry * (d * d) as f64 > 16.0 * costs.pass
        && penalty.terms().iter().any(|term| alpha * term.l1 > 0.0);
    let takes_newton_steps = !(data.loss.is_kinked() || data.loss.is_quadratic());
    (stride >= 5 && !misleads && takes_newton_steps).then_some(stride)
}

/// Whether the multi-task lasso runs on a factor of X' X, or on a dense copy of X. `None` if either would be
/// large beside X.
pub fn multi_task_has_factor(data: &Data) -> Option<bool> {
    let (n, d) = (data.design.n_rows(), data.design.n_columns());
    let room = (2 * data.design.stored()).max(LARGEST_FACTOR * LARGEST_FACTOR);
    (n.min(d) * d <= room).then_some(d < n && d <= LAST_RESORT_FACTOR)
}

/// The multi-task lasso takes a Newton step once its cycles have cost as much, on a working set of this
/// shape. It waits a quarter as long if the last alpha needed such steps.
pub fn cycles_a_newton_step(
    (rows, columns): (usize, usize),
    targets: usize,
    was_slow: bool,
) -> usize {
    let (m, a) = (rows as f64, columns as f64);
    let step = 0.03 * m * a * (1.5 * m + a / 2.0)
        + 2.0 * FACTOR_NS * (m.powi(3) + a.powi(3))
        + 10.0 * (a + m).powi(2);
    let cycle = 7.0 * a * (100.0 + 0.1 * m * targets.max(LANES) as f64);
    (step / cycle / if was_slow { 4.0 } else { 1.0 }).ceil().clamp(1.0, 1e9) as usize
}
