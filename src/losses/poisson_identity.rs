//! l = z - y ln z - (y - y ln y) on z >= 0: half the Poisson deviance, with z as the mean.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pieces, Pointwise, Side, Smoothing};
use crate::kernels::math::{divergence, ln_ratio};
use crate::kernels::{Vector, splat};

pub struct PoissonIdentity;

impl Loss for PoissonIdentity {
    fn link(&self) -> Link {
        Link::Identity
    }

    fn has_domain_constraint(&self) -> bool {
        true
    }

    fn pieces(&self) -> Option<&dyn Pieces> {
        Some(self)
    }

    /// a = 1 - t solves step_size a^2 + shifted a = y. Neither form cancels.
    fn dual_step(&self, y: f64, z: f64, dual: f64, step_size: f64) -> f64 {
        let shifted = z - step_size * (1.0 - dual);
        let root = (shifted * shifted + 4.0 * step_size * y).sqrt() + shifted.abs();
        1.0 - if shifted > 0.0 { 2.0 * y / root } else { root / (2.0 * step_size).max(1e-300) }
    }
}

impl Pieces for PoissonIdentity {
    fn has_kink(&self) -> bool {
        true
    }

    fn sides(&self) -> Vec<Side> {
        vec![Side { lower: f64::NEG_INFINITY, upper: 1.0, smoothing: 0.0, shift: 0.0 }]
    }

    /// A zero count has no curvature, so it gets a share of its expected one.
    fn smoothed_curvatures(&self, y: &[f64], z: &mut [f64], smoothing: Smoothing) {
        for (z, &y) in z.iter_mut().zip(y) {
            let mean = z.max(1e-100);
            *z = if y > 0.0 { y / mean } else { smoothing.width.min(1.0) } / mean;
        }
    }
}

impl Pointwise for PoissonIdentity {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let (outside, mean) = (z.simd_lt(0.0) | (y.simd_gt(0.0) & z.simd_eq(0.0)), z.max(1e-100));
        // The last term keeps a NaN.
        let value = divergence(y, mean).abs() + z * 0.0;
        [outside.select(splat(z.simd, f64::INFINITY), value), -y / mean + 1.0, y / mean / mean]
    }

    #[inline(always)]
    fn information<S: Simd>(&self, _: Vector<S>, z: Vector<S>) -> Vector<S> {
        splat(z.simd, 1.0) / z.max(1e-100)
    }

    /// l*(t) = -y ln(1 - t), for t <= 1.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let (value, one, t) =
            (Pointwise::derivatives(self, y, z)[0], splat(z.simd, 1.0), dual.min(1.0));
        let gap = value + y * ln_ratio(one, (one - t).max(1e-300)) - t * z;
        [value, t, (y.simd_gt(0.0) & t.simd_eq(1.0)).select(one * f64::INFINITY, gap)]
    }
}
