//! The complementary log-log link: F = 1 - e^-m, the chance of an event at the rate m = e^z.

use fearless_simd::prelude::*;

use super::binomial::{Latent, Outcome};
use super::logistic::LARGEST_MARGIN;
use crate::kernels::math::{divergence, exp};
use crate::kernels::{Vector, splat};

/// Below this rate, 1 - e^-m loses digits and a series takes over.
const SMALL_RATE: f64 = 0.5;

pub struct Cloglog;

#[inline(always)]
fn clamped<S: Simd>(z: Vector<S>) -> Vector<S> {
    z.max(-LARGEST_MARGIN).min(LARGEST_MARGIN)
}

/// (e^m - 1) / m - 1, for m up to `SMALL_RATE`.
#[inline(always)]
fn series<S: Simd>(m: Vector<S>) -> Vector<S> {
    let mut sum = splat(m.simd, 0.0);
    for k in (2..=15).rev() {
        let step = m * (1.0 / f64::from(k));
        sum = sum.mul_add(step, step);
    }
    sum
}

/// 1 less a success's hazard.
#[inline(always)]
fn hazard_below_one<S: Simd>(rate: Vector<S>, hazard: Vector<S>) -> Vector<S> {
    rate.simd_lt(SMALL_RATE).select(series(rate.min(SMALL_RATE)) * hazard, -hazard + 1.0)
}

impl Latent for Cloglog {
    const LARGEST_HAZARDS: [f64; 2] = [1.0, f64::INFINITY];

    /// Past the clamp, each loss goes on along its tangent.
    #[inline(always)]
    fn outcomes<S: Simd>(z: Vector<S>) -> [Outcome<S>; 2] {
        let (rate, beyond) = (exp(clamped(z)), z - clamped(z));
        let m = rate.min(LARGEST_MARGIN);
        let none = exp(-m);
        let some =
            m.simd_lt(SMALL_RATE).select((series(m.min(SMALL_RATE)) + 1.0) * m * none, -none + 1.0);
        let hazard = m * none / some;
        let curvature = hazard * (m - hazard_below_one(m, hazard));
        let excess = rate.mul_add(beyond.max(0.0).min(1e100), rate - m);
        [
            Outcome { probability: some, excess: (-beyond).max(0.0), hazard, curvature },
            Outcome { probability: none, excess, hazard: rate, curvature: rate },
        ]
    }

    /// A failure's loss is that of a Poisson count of 0. A success's conjugate has the curvature 1 / c,
    /// where the loss has the curvature c at the hazard h. As h rises, c / h falls and c / (1 - h) rises,
    /// which bounds the gap on either side. And c >= h (1 - h), so the logit's gap bounds it too.
    #[inline(always)]
    fn gaps<S: Simd>(z: Vector<S>, own: [Outcome<S>; 2], duals: [Vector<S>; 2]) -> [Vector<S>; 2] {
        let ([success, failure], [dual, other]) = (own, duals);
        let (rate, hazard, beyond) = (failure.hazard, success.hazard, z - clamped(z));
        let rest = hazard_below_one(rate, hazard);
        let (lower, upper) = (divergence(dual, hazard), divergence(-dual + 1.0, rest));
        let [below, above] =
            [lower * (hazard / success.curvature), upper * (rest / success.curvature)];
        let gap = dual.simd_le(hazard).select(below, above.min(lower + upper));
        // The success's hazard is held from the z at which the rate is `LARGEST_MARGIN`.
        let held = dual * (z - LARGEST_MARGIN.ln()).max(0.0) + (-dual + 1.0) * success.excess;
        [gap + held, (rate - other).mul_add(beyond, divergence(other, rate)).abs()]
    }

    fn quantile(p: f64) -> f64 {
        (-(-p).ln_1p()).ln()
    }
}
