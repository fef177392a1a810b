//! Half the Tweedie deviance with a log link, for a power 1 < p < 2 and y >= 0:
//! l = e^(a z) / a + y e^(-b z) / b - y^a / (a b), where a = 2 - p and b = p - 1.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise, clamped_log_mean};
use crate::kernels::math::{divergence, exp, ln_ratio};
use crate::kernels::{Vector, splat};

pub struct Tweedie {
    a: f64,
    b: f64,
}

impl Tweedie {
    pub fn new(power: f64) -> Self {
        Self { a: 2.0 - power, b: power - 1.0 }
    }

    /// The loss, and the slopes' sizes of its rising and its falling term.
    #[inline(always)]
    fn terms<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let (clamped, zero) = (clamped_log_mean(z), splat(z.simd, 0.0));
        let rising = exp(clamped * self.a);
        let falling = y * exp(clamped * -self.b);
        // Each term is measured from its tangent at z = ln y, where both have the slope y^a.
        let log = ln_ratio(y.max(1e-300), splat(z.simd, 1.0));
        let level = y.simd_gt(0.0).select(exp(log * self.a), zero);
        let value =
            divergence(level, rising) / self.a + divergence(level, falling.max(1e-300)) / self.b;
        [(rising - falling).mul_add(z - clamped, value).abs(), rising, falling]
    }
}

impl Loss for Tweedie {
    fn link(&self) -> Link {
        Link::Log
    }

    fn recession_direction(&self, y: f64) -> f64 {
        -f64::from(y == 0.0)
    }

    #[cfg(test)]
    fn has_exact_gap(&self) -> bool {
        false
    }
}

impl Pointwise for Tweedie {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let [value, rising, falling] = self.terms(y, z);
        [value, rising - falling, rising.mul_add(self.a, falling * self.b)]
    }

    #[inline(always)]
    fn information<S: Simd>(&self, _: Vector<S>, z: Vector<S>) -> Vector<S> {
        exp(clamped_log_mean(z) * self.a)
    }

    /// l* has no closed form. Any split of t between the two terms bounds it, and the split by their
    /// curvatures is exact to second order.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let [value, rising, falling] = self.terms(y, z);
        let dual = y.simd_gt(0.0).select(dual, dual.max(0.0));
        let step = (dual - (rising - falling)) / rising.mul_add(self.a, falling * self.b);
        let down = (falling - falling * step * self.b).max(-dual).max(0.0);
        let gap = divergence(dual + down, rising) / self.a
            + divergence(down, falling.max(1e-300)) / self.b;
        [value, dual, gap]
    }
}
