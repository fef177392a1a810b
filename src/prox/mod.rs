//! Penalties and constraints on the coefficients. None of them sees X.

pub mod active_sets;
mod ball;
mod composite;
mod elastic_net;
pub mod norms;
mod operator;
mod term;
mod whitened;

pub use ball::{Ball, l1_threshold, project_lanes_to_l1_balls};
pub use composite::{Block, Composite};
pub use elastic_net::ElasticNet;
pub use operator::{Operator, Shape, Stage, Steps};
pub use term::Term;
pub use whitened::{Piece, Whitened};

use norms::Level;

/// Where [`Penalty::gap`] is taken: at the coefficients `w`, and a dual point t with X' t = `gradient`.
#[derive(Clone, Copy)]
pub struct PrimalDual<'a> {
    pub alpha: f64,
    pub w: &'a [f64],
    pub gradient: &'a [f64],
    pub strong_convexity: Option<&'a [f64]>,
    pub loss: f64,
}

/// A convex penalty P at unit strength, with its constraints. The objective has alpha P.
pub trait Penalty: Send + Sync {
    fn value(&self, w: &[f64]) -> f64;

    /// Each coefficient's own term, for solvers that move one at a time. For a member of a block,
    /// an L1 term stands in: it is penalised, is least at 0, and has no bounds.
    fn terms(&self) -> &[Term];

    /// The non-separable blocks; none for a separable penalty.
    fn blocks(&self) -> &[Block] {
        &[]
    }

    /// Whether some block can move as a whole at no cost.
    fn has_free_level(&self) -> bool {
        self.blocks().iter().any(|block| block.norm.level() == Level::Free)
    }

    /// Whether alpha P is a quadratic, with no constraint.
    fn is_smooth(&self, alpha: f64) -> bool {
        let vanishes =
            |block: &Block| block.strength(alpha) == 0.0 && block.norm.level() != Level::Zero;
        self.blocks().iter().all(vanishes)
            && self.terms().iter().all(|term| term.scaled(alpha).is_smooth())
    }

    /// For a plain ridge, 1 over each coefficient's weight; 0 for one that is held at 0.
    fn inverse_ridge_weights(&self) -> Option<Vec<f64>> {
        let inverse = |term: &Term| match term.is_fixed() {
            true => (term.null_value() == 0.0).then_some(0.0),
            false => (term.is_smooth() && term.l2 > 0.0).then(|| term.l2.recip()),
        };
        self.terms().iter().map(inverse).collect()
    }

    /// Adds to a working set the rest of each block that it may not split or leave out.
    fn complete(&self, chosen: &mut [bool]) {
        for block in self.blocks().iter().filter(|block| !block.norm.is_divisible()) {
            if block.norm.level() == Level::Free || block.members.iter().any(|&j| chosen[j]) {
                block.members.iter().for_each(|&j| chosen[j] = true);
            }
        }
    }

    /// Moves `w` to a near point that meets the constraints.
    fn make_feasible(&self, w: &mut [f64]) {
        w.iter_mut().zip(self.terms()).for_each(|(w, term)| *w = term.clamp(*w));
        for block in self.blocks() {
            let members = block.members.iter().zip(&block.scales);
            let sum: f64 = members.clone().map(|(&j, scale)| w[j] * scale).sum();
            let sums_to_zero = block.norm.level() == Level::Zero;
            let excess = if sums_to_zero { sum / block.members.len() as f64 } else { 0.0 };
            for (&j, &scale) in members {
                w[j] = if scale > 0.0 { w[j] - excess / scale } else { 0.0 };
            }
        }
    }

    /// The penalty on these coefficients, with the others at zero.
    fn restricted(&self, columns: &[usize]) -> Box<dyn Penalty>;

    /// The limit as alpha grows: whatever is penalised is held where its penalty is least.
    fn at_infinity(&self) -> Box<dyn Penalty>;

    /// For each coefficient held as in [`Self::at_infinity`], the alpha below which this gradient
    /// of the loss moves it.
    fn dual_norms(&self, gradient: &[f64]) -> Vec<f64>;

    /// Where an automatic grid starts, given the loss's gradient at the solution for infinite
    /// alpha: the dual norm, if there is one.
    fn grid_start(&self, gradient: &[f64]) -> f64;

    /// The penalty's part of the duality gap.
    ///
    /// Shrinking t by c to make it feasible costs at most (1 - c) `loss`, since the loss's
    /// conjugate is convex and 0 at 0. Where P* is infinite off a point, as for an unpenalised
    /// coefficient, no rounded t is feasible. Given `strong_convexity`, the result is an estimate that takes
    /// the objective to have that curvature. Without it, the result is a bound, for a gradient that
    /// has been made 0 along each free level.
    fn gap(&self, at: PrimalDual) -> f64;
}
