//! The loss that decides whether a fit has a minimiser: h(m) = 1 / (1 + m) for a margin m >= 0, and
//! 1 - m + m^2 below.
//!
//! Whether the objective falls for ever depends only on the direction in which each row's loss does. Under
//! an exponential tail, a row with a margin of 100 is lost to rounding. Under this one it keeps its slope.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise};
use crate::kernels::{Vector, splat};

/// y is a row's [`Loss::recession_direction`]. For y = 0 the loss is z^2.
pub struct HeavyTail;

impl Loss for HeavyTail {
    fn link(&self) -> Link {
        Link::Identity
    }

    fn recession_direction(&self, y: f64) -> f64 {
        y
    }
}

impl Pointwise for HeavyTail {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let (margin, one) = (y * z, splat(z.simd, 1.0));
        let (tail, below) =
            (one / (margin.max(0.0) + 1.0), y.simd_eq(0.0).select(z, margin.min(0.0) * y));
        let value = y.abs() * (tail - margin.min(0.0)) + below * below;
        [value, below * 2.0 - y * tail * tail, tail * tail * tail * 2.0]
    }
}
