//! Penalties and constraints on the coefficients. None of them sees X.

mod ball;
mod elastic_net;
mod term;

pub use ball::{Ball, l1_threshold};
pub use elastic_net::ElasticNet;
pub use term::Term;

/// A convex penalty P at unit strength, with its constraints. The objective has alpha P.
pub trait Penalty: Send + Sync {
    fn value(&self, w: &[f64]) -> f64;

    /// Each coefficient's own term, for solvers that move one at a time.
    fn terms(&self) -> &[Term];

    /// The penalty on these coefficients, with the others at zero.
    fn restricted(&self, columns: &[usize]) -> Box<dyn Penalty>;

    /// The limit as alpha grows: whatever is penalised is held where its penalty is least.
    fn at_infinity(&self) -> Box<dyn Penalty>;

    /// For each coefficient held as in [`Self::at_infinity`], the alpha below which this gradient
    /// of the loss moves it.
    fn entry_strengths(&self, gradient: &[f64]) -> Vec<f64>;

    /// Where an automatic grid starts, given the loss's gradient at the solution for infinite
    /// alpha: the dual norm, if there is one.
    fn grid_start(&self, gradient: &[f64]) -> f64;

    /// The penalty's part of the duality gap at `w`, for a dual point t with X' t = `gradient`.
    ///
    /// Shrinking t by c to make it feasible costs at most (1 - c) `loss`, since the loss's
    /// conjugate is convex and 0 at 0. Where P* is infinite off a point, as for an unpenalised
    /// coefficient, no rounded t is feasible: there the objective is taken to have at least
    /// the curvature `softness`.
    fn gap(&self, alpha: f64, w: &[f64], gradient: &[f64], softness: &[f64], loss: f64) -> f64;
}
