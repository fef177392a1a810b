//! The curvature that Newton's method assumes of a row outside its loss's curved piece.
//!
//! l'' there is 0, which leaves the step blind to rows that it will carry into that piece, and may
//! leave it unbounded. So the piece is smoothed, the more the longer the last steps overshot.

use fearless_simd::prelude::*;

use crate::kernels::{Vector, splat};

/// With tails, every row keeps this share, so that no direction's curvature is lost to rounding.
const LEAST_SHARE: f64 = 1e-11;

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Smoothing {
    /// In widths of the curved piece.
    pub width: f64,
    /// Whether far rows count. They can be skipped where the penalty bounds the step.
    pub tails: bool,
}

impl Smoothing {
    /// The share of the piece's curvature, at a distance in its widths.
    #[inline(always)]
    pub(super) fn share<S: Simd>(self, distance: Vector<S>) -> Vector<S> {
        let simd = distance.simd;
        let nearness = splat(simd, self.width) / (distance + self.width);
        let share = nearness * nearness / (1.0 + self.width);
        let share = match self.tails {
            true => share + LEAST_SHARE,
            false => nearness.simd_gt(0.25).select(share, splat(simd, 0.0)),
        };
        distance.simd_gt(0.0).select(share, splat(simd, 1.0))
    }
}
