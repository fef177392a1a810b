//! l = ln(1 + e^(-y z)), for y = -1 or +1.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise};
use crate::kernels::math::{exp, ln_1p, ln_ratio};
use crate::kernels::{Vector, splat};

/// Past this margin e^-m stays at 1e-174: nothing in a sum, yet far from the slow subnormals.
pub(super) const LARGEST_MARGIN: f64 = 400.0;

pub struct Logistic;

impl Loss for Logistic {
    fn link(&self) -> Link {
        Link::Logit
    }

    fn classifies(&self) -> bool {
        true
    }

    fn has_bounded_slope(&self) -> bool {
        true
    }

    fn recession_direction(&self, y: f64) -> f64 {
        y
    }
}

impl Pointwise for Logistic {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let margin = y * z;
        let small = exp(-margin.abs().min(LARGEST_MARGIN));
        let likelier = splat(z.simd, 1.0) / (small + 1.0);
        let rarer = small * likelier;
        let wrong = margin.simd_ge(0.0).select(rarer, likelier);
        // Written so that a NaN margin stays NaN.
        let hinge = (margin.abs() - margin) * 0.5;
        [hinge + ln_1p(small), -y * wrong, rarer * likelier]
    }

    /// l*(t) = q ln q + (1 - q) ln(1 - q), for q = -y t in [0, 1].
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let one = splat(z.simd, 1.0);
        let value = Pointwise::derivatives(self, y, z)[0];
        let q = (-y * dual).max(0.0).min(1.0);
        let conjugate =
            q * ln_ratio(q.max(1e-300), one) + (one - q) * ln_ratio((one - q).max(1e-300), one);
        [value, -y * q, value + conjugate + q * y * z]
    }
}
