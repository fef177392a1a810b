//! l = e^z - y z - (y - y ln y), half the Poisson deviance, for y >= 0.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise, clamped_log_mean};
use crate::kernels::Vector;
use crate::kernels::math::{divergence, exp};

pub struct Poisson;

impl Loss for Poisson {
    fn link(&self) -> Link {
        Link::Log
    }

    fn is_of_counts(&self) -> bool {
        true
    }

    fn recession_direction(&self, y: f64) -> f64 {
        -f64::from(y == 0.0)
    }
}

/// The mean, and the loss of a count against it. Past the clamp the loss goes on along its tangent.
#[inline(always)]
fn mean_and_loss<S: Simd>(count: Vector<S>, z: Vector<S>) -> (Vector<S>, Vector<S>) {
    let clamped = clamped_log_mean(z);
    let mean = exp(clamped);
    // `abs` keeps rounding from making it negative, and unlike `max` it keeps a NaN.
    (mean, (mean - count).mul_add(z - clamped, divergence(count, mean)).abs())
}

impl Pointwise for Poisson {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let (mean, value) = mean_and_loss(y, z);
        [value, mean - y, mean]
    }

    /// The gap is the loss of the count y + t, which must not be negative.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let dual = dual.max(-y);
        [mean_and_loss(y, z).1, dual, mean_and_loss(y + dual, z).1]
    }
}
