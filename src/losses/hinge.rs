//! l = max(0, 1 - y z), for y = -1 or +1. Its slope at the kink is taken as 0.

use fearless_simd::prelude::*;

use super::{Loss, Pointwise};
use crate::kernels::{Vector, splat};

pub struct Hinge;

impl Loss for Hinge {
    fn recedes(&self, _: f64) -> bool {
        false
    }
}

impl Pointwise for Hinge {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let (zero, shortfall) = (splat(z.simd, 0.0), -(y * z) + 1.0);
        [shortfall.max(zero), shortfall.simd_gt(zero).select(-y, zero), zero]
    }

    /// l*(t) = -q, for q = -y t in [0, 1].
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let value = Pointwise::derivatives(self, y, z)[0];
        let q = (-y * dual).max(0.0).min(1.0);
        [value, -y * q, value - q + q * y * z]
    }
}
