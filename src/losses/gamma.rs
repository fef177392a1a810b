//! l = y e^-z + z - ln y - 1, half the Gamma deviance with a log link, for y > 0.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise, clamped_log_mean};
use crate::kernels::math::{divergence, exp};
use crate::kernels::{Vector, splat};

pub struct Gamma;

impl Loss for Gamma {
    fn link(&self) -> Link {
        Link::Log
    }
}

/// y over the mean, and the loss. Past the clamp the loss goes on along its tangent.
#[inline(always)]
fn ratio_and_loss<S: Simd>(y: Vector<S>, z: Vector<S>) -> (Vector<S>, Vector<S>) {
    let (clamped, one) = (clamped_log_mean(z), splat(z.simd, 1.0));
    let ratio = (y * exp(-clamped)).max(1e-300).min(1e300);
    (ratio, (one - ratio).mul_add(z - clamped, divergence(one, ratio)).abs())
}

impl Pointwise for Gamma {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let (ratio, value) = ratio_and_loss(y, z);
        [value, -ratio + 1.0, ratio]
    }

    #[inline(always)]
    fn information<S: Simd>(&self, _: Vector<S>, z: Vector<S>) -> Vector<S> {
        splat(z.simd, 1.0)
    }

    /// The gap is the divergence of 1 - t, which must not be negative, from the ratio.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let ((ratio, value), dual) = (ratio_and_loss(y, z), dual.min(1.0));
        [value, dual, divergence(-dual + 1.0, ratio)]
    }
}
