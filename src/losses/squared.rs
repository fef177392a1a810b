//! l = (z - y)^2 / 2.

use fearless_simd::Simd;

use super::{Link, Loss, Pointwise};
use crate::kernels::{Vector, splat};

pub struct Squared;

impl Loss for Squared {
    fn link(&self) -> Link {
        Link::Identity
    }

    fn is_quadratic(&self) -> bool {
        true
    }
}

impl Pointwise for Squared {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let residual = z - y;
        [residual * residual * 0.5, residual, splat(z.simd, 1.0)]
    }

    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let (residual, miss) = (z - y, z - y - dual);
        [residual * residual * 0.5, dual, miss * miss * 0.5]
    }
}
