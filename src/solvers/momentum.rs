//! The momentum of accelerated gradient methods, which is dropped whenever it points uphill.
//! O'Donoghue and Candès (2015), "Adaptive restart for accelerated gradient schemes".

use crate::kernels::{add_scaled, dot, minus};

pub enum Momentum {
    /// With t - 1, in the sequence of Beck and Teboulle (2009), "A fast iterative shrinkage-thresholding
    /// algorithm for linear inverse problems".
    Fista(f64),
    /// The whole of the last move. Liang, Luo and Schönlieb (2022), "Improving 'fast iterative
    /// shrinkage-thresholding algorithm': faster, smarter, and greedier".
    Greedy,
}

impl Momentum {
    /// A step from `ahead` has led to `next`, which follows the iterate `last`. This moves `ahead` to where
    /// the next step starts, and returns the share of `next - last` that it has added to `next`.
    pub fn extrapolate(&mut self, ahead: &mut [f64], last: &[f64], next: &[f64]) -> f64 {
        let moved = minus(next, last);
        let restarts = dot(&minus(next, ahead), &moved) < 0.0;
        let share = match self {
            Self::Greedy => f64::from(!restarts),
            Self::Fista(excess) => {
                let before = if restarts { 0.0 } else { *excess };
                *excess = ((1.0 + 4.0 * (1.0 + before).powi(2)).sqrt() - 1.0) / 2.0;
                before / (1.0 + *excess)
            }
        };
        ahead.copy_from_slice(next);
        add_scaled(ahead, share, &moved);
        share
    }
}
