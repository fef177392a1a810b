//! Proximal Newton on working sets, along a path of alphas.
//!
//! Up to `LANES` neighbouring alphas advance in step. They share a working set, a Hessian and
//! every pass over the data, which then costs little more than it would for one.
//! Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".

mod examine;
mod interior;
mod lane;
mod line_search;
mod path;
mod precision;
mod recession;
mod round;
mod upkeep;
mod verdict;

use precision::Precision;

use super::hessian::Hessian;
use super::method::Method;
use super::solution::Solution;
use super::sums::{Evaluation, Point, Sums};
use super::working_set::{Growth, WorkingSet};
use crate::prox::Penalty;
use crate::runtime::Monitor;

#[derive(Clone, Copy)]
pub struct Settings {
    pub tol: f64,
    /// Newton steps for each alpha.
    pub max_iter: usize,
}

/// A point from which the next alphas start, over all columns.
#[derive(Clone)]
struct Origin {
    /// The alpha that it solves; infinite if none.
    alpha: f64,
    point: Point,
    evaluation: Evaluation,
}

/// The fit with zero coefficients.
#[derive(Clone, Copy)]
struct NullModel {
    intercept: f64,
    /// Whether the intercept alone has no best value.
    escapes: bool,
    loss: f64,
    /// The least denominator of a relative gap.
    floor: f64,
    /// A higher one, which serves where progress ends before the other is met.
    high_floor: f64,
}

/// What the Hessian in hand is good for.
enum Standing {
    Useless,
    /// The working set has changed, and kept these positions.
    Partial(Vec<usize>),
    Usable,
}

pub struct Newton<'a> {
    sums: &'a mut dyn Sums,
    penalty: &'a dyn Penalty,
    settings: Settings,
    monitor: &'a Monitor<'a>,
    null: NullModel,
    /// Once the unpenalised coefficients have shown that no alpha has a minimiser.
    recession: Option<Vec<(usize, f64)>>,
    precision: Precision,
    /// Whether a pass is so short that every digit costs less than the call itself.
    tiny: bool,
    growth: Growth,
    /// How many floats a buffer may hold.
    workspace: usize,
    /// The share of a step's gain that is left because the Hessian is a neighbouring alpha's.
    sharing_rate: f64,
    origin: Origin,
    /// The entry strengths at the origin before this one, and its alpha.
    earlier_strengths: Option<(f64, Vec<f64>)>,
    /// The solution for `rest_alpha` and above, on a cold start.
    at_rest: Option<Solution>,
    rest_alpha: f64,
    /// For a piecewise loss; see [`crate::losses::Blur`].
    blur: f64,
    /// For a smooth one, after steps that were too long: Levenberg and Marquardt's, on the predictions.
    damping: f64,
    /// Whether the model is too far from the loss for its last digits to matter.
    rough: bool,
    /// Once the interior-point method has begun, the mu from which it starts an alpha.
    restart_mu: Option<f64>,
    /// Whether the penalty is strictly convex on the working set.
    bounds_steps: bool,
    /// How many alphas are done, and how many are not.
    solved: usize,
    alphas_left: usize,
    set: WorkingSet,
    /// The count of non-zeros when the set last grew in this block.
    support: Option<usize>,
    hessian: Hessian,
    standing: Standing,
    method: Method,
}
