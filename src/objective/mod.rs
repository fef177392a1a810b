//! What is minimised: a loss of the coefficients, which solvers know only through [`Sums`], and a penalty.
//!
//! The loss need not be a sum over rows. It needs a gradient, a Hessian and a dual point.

pub mod cox;
mod data;
pub mod distributed;
mod gram;
mod intercept;
mod multi_output;
mod outliers;
mod penalty;
mod row_loss;
mod rows;

use ndarray::Array2;

pub use data::{Data, Outputs, PerLane, Subset, add_intercepts, totals_of, weigh};
pub use gram::GramSums;
pub use intercept::InterceptFit;
pub use multi_output::{Multinomial, Parametrisation};
pub use outliers::{Window, linear_beyond};
pub use penalty::{BlocksSpec, Joint, PenaltySpec};
pub use rows::{DualBlock, RowModel, RowSums};

use crate::design::{BORDER, Batch, Columns, Costs, centred_square};
use crate::losses::{Loss, Smoothing};
use crate::runtime::Result;

/// Coefficients and an intercept; or a step in them, or a gradient.
#[derive(Clone, Default, Debug)]
pub struct Point {
    pub coef: Vec<f64>,
    pub intercept: f64,
}

impl Point {
    pub fn parts(&self) -> (&[f64], f64) {
        (&self.coef, self.intercept)
    }

    /// The non-zero coefficients with their numbers, as `len` coefficients.
    pub fn scattered(columns: &[usize], (values, intercept): (&[f64], f64), len: usize) -> Self {
        let mut coef = vec![0.0; len];
        columns.iter().zip(values).for_each(|(&j, &w)| coef[j] = w);
        Self { coef, intercept }
    }
}

#[derive(Clone, Default)]
pub struct Evaluation {
    pub loss: f64,
    pub gradient: Point,
    /// The weighted mean of l''.
    pub curvature: f64,
}

pub struct Move<'a> {
    pub start: &'a Point,
    pub delta: &'a Point,
}

/// The loss's side of a duality gap, for the dual point t = l'(start) + D X delta. That is
/// the quadratic model's gradient after the move, so t is feasible once the model is minimised.
#[derive(Clone, Copy, Default)]
pub struct DualSums {
    /// At the end of the move.
    pub loss: f64,
    /// The Fenchel-Young gap of the loss there.
    pub loss_gap: f64,
    /// The sum of (t - t0)^2 weight^2 / D, where t0 had to move to the t at which the conjugate is finite.
    pub clamped: f64,
    /// The weighted mean of t^2, or a bound on it.
    pub slope_square: f64,
    /// The weighted mean of t.
    pub intercept_gradient: f64,
    /// Whether the move takes most of the slope from a row whose loss has no minimiser. If no row
    /// is like that, t is strictly feasible, which proves that the problem has a minimiser.
    pub near_boundary: bool,
}

/// Rows of A' D A for A = [1, unused, X - centres]; see [`crate::design::gram`].
pub struct GramRows {
    pub centres: Vec<f64>,
    pub rows: Array2<f64>,
}

impl GramRows {
    /// The first row that is wanted, once this many columns' are known.
    pub fn first(known: usize) -> usize {
        if known == 0 { 0 } else { BORDER + known }
    }
}

/// The diagonal of the same matrix, with its first column.
pub struct GramDiagonal {
    pub centres: Vec<f64>,
    pub total: f64,
    pub moments: Vec<[f64; 2]>,
    /// Of the stored columns.
    pub precision: f64,
}

impl GramDiagonal {
    /// A column's sum of squares about its mean, or about 0 without an intercept.
    pub fn square(&self, column: usize, intercept: bool) -> f64 {
        let [sum, square] = self.moments[column];
        let sums = [if intercept { sum } else { 0.0 }, square];
        centred_square(sums, self.total, self.centres[column], self.precision)
    }

    pub fn means(&self) -> Vec<f64> {
        let pairs = self.centres.iter().zip(&self.moments);
        pairs.map(|(centre, sums)| centre + sums[0] / self.total).collect()
    }
}

/// Where D, each row's weight times its curvature, comes from.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub enum HessianPoint {
    /// The weights alone, as in least squares.
    #[default]
    Weights,
    /// The candidate that [`Sums::evaluate`] kept. A piecewise loss is smoothed, and a smooth one gets
    /// the `damping` added to each row's l''.
    Loss { smoothing: Smoothing, damping: f64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Curvature {
    /// Least squares.
    Constant,
    Smooth,
    /// l'' jumps, so each step needs a Hessian of its own.
    Piecewise,
    /// Least squares under the weights of a barrier, which span many orders of magnitude.
    Barrier,
}

/// What can be had of X, beside a Gram matrix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    GramOnly,
    Products,
    /// Products, and [`Sums::columns`].
    Columns,
}

#[derive(Clone, Copy)]
pub struct Properties {
    /// A bound on the Hessian's rank.
    pub n_rows: usize,
    pub has_intercept: bool,
    /// See [`crate::design::ColumnBlock::precision`].
    pub precision: f64,
    pub classifies: bool,
    /// Whether the loss of some row may fall for ever.
    pub can_recede: bool,
    pub curvature: Curvature,
    pub access: Access,
    /// See [`Sums::compensate`].
    pub is_compensated: bool,
}

impl Properties {
    /// For plain products with X.
    fn of(loss: &dyn Loss, n_rows: usize, has_intercept: bool, precision: f64) -> Self {
        let curvature = match loss.pieces() {
            Some(_) => Curvature::Piecewise,
            None if loss.is_quadratic() => Curvature::Constant,
            None => Curvature::Smooth,
        };
        Self {
            n_rows,
            has_intercept,
            precision,
            classifies: loss.classifies(),
            can_recede: [0.0, 1.0].iter().any(|&y| loss.recession_direction(y) != 0.0),
            curvature,
            access: Access::Products,
            is_compensated: false,
        }
    }

    pub fn is_quadratic(self) -> bool {
        matches!(self.curvature, Curvature::Constant | Curvature::Barrier)
    }

    /// Whether most rows may have next to no curvature.
    pub fn is_uneven(self) -> bool {
        matches!(self.curvature, Curvature::Piecewise | Curvature::Barrier)
    }

    pub fn has_rows(self) -> bool {
        self.access != Access::GramOnly
    }
}

pub type LinearMap<'a> = Box<dyn Fn(&[f64]) -> Vec<f64> + 'a>;

/// The columns, where in them each one of the working set stands, and D.
pub type ColumnAccess<'a> = (&'a dyn Columns, &'a [usize], &'a [f64]);

/// The working set's sparse columns, with a Hessian H in the predictions that is not diagonal.
pub struct SparseModel<'a> {
    /// Where each column starts among the entries, which are a row and a value.
    pub starts: &'a [usize],
    pub entries: &'a [(u32, f64)],
    /// D of [`Sums::diagonal`]. On moves about their mean under D, it is at least H.
    pub bound: &'a [f64],
    /// Turns `LANES` interleaved moves u into H u.
    pub multiply: InPlace<'a>,
}

pub type InPlace<'a> = Box<dyn Fn(&mut [f64]) -> Result<()> + Sync + 'a>;

impl SparseModel<'_> {
    #[inline(always)]
    pub fn column(&self, j: usize) -> &[(u32, f64)] {
        &self.entries[self.starts[j]..self.starts[j + 1]]
    }
}

pub type Work<'a> = &'a mut dyn FnMut(&mut dyn Sums) -> Result<()>;

/// Points and results cover the working set, in its order, unless stated otherwise. Each call takes at
/// most `LANES` points.
pub trait Sums: Send + Sync {
    fn properties(&self) -> Properties;

    fn costs(&self) -> Costs;

    /// Nanoseconds for this many [`Self::hessian_products`] at once.
    fn products_cost(&self, count: usize) -> f64 {
        self.costs().pass * if count > 1 { 1.5 } else { 1.0 }
    }

    /// Whether the Hessian in hand will serve the next alphas, so that a new working set only extends it.
    fn keeps_hessian(&self) -> bool {
        self.properties().is_quadratic()
    }

    /// Whether one such Hessian of all columns costs less than extending it from the `chosen` ones, along the
    /// alphas that are left.
    fn wants_all_columns(&self, _chosen: usize, _alphas_left: usize) -> bool {
        false
    }

    /// Multiplies the KKT scores by which a block of alphas picks its working set.
    fn score_margin(&self) -> f64 {
        1.0
    }

    /// What shrinking the dual point by a small share costs, over that share, where gaps near `gap` matter.
    /// By convexity it is at most the `loss`.
    fn shrinking_cost(&self, loss: f64, _gap: f64) -> f64 {
        loss
    }

    /// For a multinomial: how its coefficients are laid out, and the working set.
    fn classes(&self) -> Option<(&Parametrisation, &[usize])> {
        None
    }

    /// The best fit with all coefficients zero.
    fn intercept_fit(&self) -> Result<InterceptFit>;

    /// Makes these columns the working set, and fixes all other coefficients at zero.
    fn restrict(&mut self, columns: &[usize]) -> Result<()>;

    /// Makes each later pass keep the digits of terms that cancel; see [`crate::design::Centring`].
    fn compensate(&mut self) {}

    /// `points[watched]` becomes the candidate for the next Hessian point.
    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>>;

    fn set_hessian_point(&mut self, point: HessianPoint);

    /// The rows of the bordered Gram matrix for the columns from `known` on; all of them for 0.
    fn gram(&self, known: usize) -> Result<GramRows>;

    fn diagonal(&self) -> Result<GramDiagonal>;

    /// [X, 1]' D [X, 1] times each direction, given as coefficients and an intercept.
    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>>;

    /// The Hessian on these positions of the working set, by rows, if that costs less than a product for each.
    fn hessian_on(&self, _positions: &[usize]) -> Result<Option<Array2<f64>>> {
        Ok(None)
    }

    /// Also returns X' t over all columns, a lane for each move.
    fn dual_sums(&mut self, moves: &[Move], watch_boundary: bool)
    -> Result<(Vec<DualSums>, Batch)>;

    /// A better inverse of the Hessian plus the `ridge` of each coefficient than the diagonal `scales`.
    fn preconditioner(
        &self,
        _ridge: &dyn Fn(usize) -> f64,
        _scales: &[f64],
    ) -> Result<Option<LinearMap<'_>>> {
        Ok(None)
    }

    fn columns(&self) -> Result<Option<ColumnAccess<'_>>> {
        Ok(None)
    }

    /// Stands in for [`Self::columns`] if X is sparse, and the Hessian in the predictions is not diagonal.
    fn sparse_model(&self) -> Result<Option<SparseModel<'_>>> {
        Ok(None)
    }

    /// Names the entry of X that has made a gradient NaN or infinite, if one has.
    fn check_finite(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the loss falls for ever along this direction, for sums that have no heavy tails to tell by.
    fn recedes(&self, _direction: &[f64]) -> Result<bool> {
        Ok(false)
    }

    /// Runs `work` on the same rows under [`crate::losses::HeavyTail`], if the loss can recede.
    fn with_heavy_tails(&self, _work: Work) -> Result<()> {
        Ok(())
    }
}
