//! The momentum of FISTA, with restarts. Beck and Teboulle (2009), "A fast iterative
//! shrinkage-thresholding algorithm for linear inverse problems"; O'Donoghue and Candès (2015),
//! "Adaptive restart for accelerated gradient schemes".

#[derive(Default)]
pub struct Inertia {
    /// t - 1, in Beck and Teboulle's sequence.
    excess: f64,
}

impl Inertia {
    /// The share of the last move to add to the point. `agreement` is that move's product with the
    /// gradient step that ended it; if negative, the momentum is dropped.
    pub fn carry(&mut self, agreement: f64) -> f64 {
        let excess = if agreement < 0.0 { 0.0 } else { self.excess };
        self.excess = ((1.0 + 4.0 * (1.0 + excess).powi(2)).sqrt() - 1.0) / 2.0;
        excess / (1.0 + self.excess)
    }
}
