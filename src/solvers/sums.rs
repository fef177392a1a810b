//! All that a smooth solver learns of the data: sums over the rows.

use super::barrier::{Aim, Progress};
use crate::design::{Batch, Columns, Costs, centred_square};
use crate::losses::Blur;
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
/// the model's gradient after the move, so t is feasible once the model is minimised.
#[derive(Clone, Copy, Default)]
pub struct DualSums {
    /// At the end of the move.
    pub loss: f64,
    /// The weighted mean of the rows' Fenchel-Young gaps there.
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
    pub rows: Vec<f64>,
}

impl GramRows {
    /// The first row that is wanted, once this many columns' are known.
    pub fn first(known: usize) -> usize {
        if known == 0 { 0 } else { crate::design::BORDER + known }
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
        self.centres
            .iter()
            .zip(&self.moments)
            .map(|(centre, sums)| centre + sums[0] / self.total)
            .collect()
    }
}

/// Where D comes from.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub enum Anchor {
    /// The weights alone, as in least squares.
    #[default]
    Weights,
    /// The loss at the candidate. A smooth one gets the `damping` added to each row's l''.
    Loss { blur: Blur, damping: f64 },
}

/// Points and results cover the columns in focus, in their order, unless stated otherwise. Each
/// call takes at most `LANES` points. D holds each row's weight times l'' at the anchor.
pub trait Sums: Send + Sync {
    fn n_rows(&self) -> usize;
    fn has_intercept(&self) -> bool;

    /// See [`crate::design::Design::precision`].
    fn precision(&self) -> f64;

    fn classifies(&self) -> bool {
        false
    }

    /// Whether the loss of some row may fall for ever; see [`crate::losses::Loss::recedes`].
    fn can_recede(&self) -> bool {
        false
    }

    /// Makes each later pass keep the digits of terms that cancel; see [`crate::design::Centring`].
    fn compensate(&mut self) {}

    fn is_compensated(&self) -> bool {
        false
    }

    fn is_quadratic(&self) -> bool {
        false
    }

    /// Whether l'' jumps, so that each step needs a Hessian of its own.
    fn is_piecewise(&self) -> bool {
        false
    }

    /// The positions in focus of coefficients that are themselves intercepts.
    fn intercepts(&self) -> Vec<usize> {
        Vec::new()
    }

    /// With those, the mean that has been taken from each column in focus.
    fn removed_means(&self) -> Vec<f64> {
        Vec::new()
    }

    /// Sets of positions in focus whose coefficients change no prediction when they move together.
    fn symmetries(&self) -> Vec<Vec<usize>> {
        Vec::new()
    }

    /// For a piecewise loss, where the rows can keep a state.
    fn interior(&mut self) -> Option<&mut dyn Interior> {
        None
    }

    /// The best intercept when all coefficients are zero. Infinite if none is best.
    fn null_intercept(&self) -> Result<f64>;

    /// The mean loss at zero coefficients, and the mean of l''.
    fn null_loss(&self, intercept: f64) -> Result<(f64, f64)>;

    /// Fails if a gradient over all columns shows that the data cannot be fitted.
    fn check_gradient(&self, gradient: &Point) -> Result<()>;

    /// Fixes all other coefficients at zero.
    fn focus(&mut self, columns: &[usize]) -> Result<()>;

    fn costs(&self) -> Costs;

    /// Nanoseconds for this many [`Self::curvature_products`] at once.
    fn products_cost(&self, count: usize) -> f64 {
        self.costs().pass * if count > 1 { 1.5 } else { 1.0 }
    }

    /// `points[watched]` becomes the candidate for the next anchor.
    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>>;

    fn anchor(&mut self, anchor: Anchor);

    /// The rows of the bordered Gram matrix for the columns from `known` on; all of them for 0.
    fn gram(&self, known: usize) -> Result<GramRows>;

    /// `None` where only [`Self::gram`] makes sense.
    fn rows(&self) -> Option<&dyn RowAccess>;

    /// [X, 1]' D [X, 1] times each direction, given as coefficients and an intercept.
    fn curvature_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>>;

    /// Also returns X' t over all columns, a lane for each move.
    fn dual_sums(&mut self, moves: &[Move], watch_boundary: bool)
    -> Result<(Vec<DualSums>, Batch)>;
}

/// What the solvers that form no Gram matrix need.
pub trait RowAccess: Sync {
    fn diagonal(&self) -> Result<GramDiagonal>;

    /// A better inverse of the Hessian plus the `ridge` of each coefficient than the diagonal `scales`.
    fn preconditioner(
        &self,
        _ridge: &dyn Fn(usize) -> f64,
        _scales: &[f64],
    ) -> Result<Option<LinearMap<'_>>> {
        Ok(None)
    }

    /// The columns, where in them each one in focus stands, and D.
    fn columns(&self) -> Result<Option<ColumnAccess<'_>>> {
        Ok(None)
    }
}

pub type LinearMap<'a> = Box<dyn Fn(&[f64]) -> Vec<f64> + 'a>;

pub type ColumnAccess<'a> = (&'a dyn Columns, Vec<usize>, &'a [f64]);

pub trait Interior {
    /// Whether there is no other way.
    fn has_kink(&self) -> bool;

    /// Whether most rows may end with no slope at all, where the barrier starts them far from that.
    fn has_flat_side(&self) -> bool;

    /// Starts around this point, and returns the first mu. From then on, slopes and curvatures are
    /// those of the barrier's quadratic model, while losses and gaps stay true.
    fn begin(&mut self, point: &Point, inflation: f64) -> Result<f64>;

    /// Whether dual points give the loss's own slope to the rows that are clearly on a straight piece.
    fn purify(&mut self, purifies: bool);

    /// See [`super::barrier::Barrier`] for the rest.
    fn aim(&mut self, aim: Aim);
    fn advance(&mut self) -> Progress;
    fn save(&mut self);
    fn restore(&mut self);
}
