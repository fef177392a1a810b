//! The probit link: F is the standard normal distribution function.

use fearless_simd::prelude::*;

use super::binomial::{Latent, Outcome, outcomes_at};
use super::logistic::LARGEST_MARGIN;
use crate::kernels::math::{divergence, exp, ln_ratio};
use crate::kernels::{Vector, splat};

/// 1 / sqrt(2 pi).
const PEAK_DENSITY: f64 = 0.398_942_280_401_432_7;

/// (x + 4) times `hazard_above`, in powers of (x - 4) / (x + 4). It interpolates at 26 Chebyshev
/// nodes, and is within 5e-16 for all x >= 0.
#[rustfmt::skip]
const HAZARD_SERIES: [f64; 26] = [
    1.804857155915768, -1.1822045015192792, 0.40195670380644866, 0.06751792792265662,
    -0.13822449149106505, 0.03370366766085787, 0.031656527751079556, -0.020800454483315568,
    -0.004488592869381738, 0.007961413170404778, -0.00037356575928000895, -0.002485806198287187,
    0.0005947679786218075, 0.0006655572509822367, -0.0002890349979157957, -0.0001505119796174784,
    0.0001043747773562374, 2.5961055667509984e-05, -3.10058340101023e-05, -1.9553370535132865e-06,
    7.464075733573773e-06, -6.640976331250124e-07, -1.3026750419347125e-06, 2.8401601565679885e-07,
    1.2092741813969258e-07, -3.906712967328508e-08,
];

/// F'(x) / (1 - F(x)) - x, for x >= 0. It falls like 1 / x, so a subtraction would lose its digits.
#[inline(always)]
pub(super) fn hazard_above<S: Simd>(x: Vector<S>) -> Vector<S> {
    let scale = splat(x.simd, 1.0) / (x + 4.0);
    let t = (x - 4.0) * scale;
    let (square, mut sum) = (t * t, splat(x.simd, 0.0));
    for k in (0..HAZARD_SERIES.len() / 2).rev() {
        sum = sum.mul_add(square, t.mul_add(HAZARD_SERIES[2 * k + 1], HAZARD_SERIES[2 * k]));
    }
    sum * scale
}

pub struct Probit;

#[inline(always)]
fn outcome<S: Simd>(margin: Vector<S>, likely: Outcome<S>, rare: Outcome<S>) -> Outcome<S> {
    let is_likely = margin.simd_ge(0.0);
    Outcome {
        probability: is_likely.select(likely.probability, rare.probability),
        excess: is_likely.select(likely.excess, rare.excess),
        hazard: is_likely.select(likely.hazard, rare.hazard),
        curvature: is_likely.select(likely.curvature, rare.curvature),
    }
}

/// The conjugate's curvature is 1 / c, where the loss has the curvature c at the hazard h. As h rises,
/// c rises and c / h falls, which bounds the gap on either side. Far above h there is a better bound:
/// the loss is at least m^2 / 2 at a margin m < 0, so its conjugate is at most dual^2 / 2.
#[inline(always)]
fn gap<S: Simd>(margin: Vector<S>, own: Outcome<S>, dual: Vector<S>) -> Vector<S> {
    let Outcome { probability, excess, hazard, curvature } = own;
    let below = divergence(dual, hazard) * (hazard / curvature);
    let above = (dual - hazard) * (dual - hazard) / (curvature * 2.0);
    let value = ln_ratio(splat(dual.simd, 1.0), probability) + excess;
    dual.simd_le(hazard).select(below, above.min(value + dual * dual.mul_add(0.5, margin)))
}

impl Latent for Probit {
    const LARGEST_HAZARDS: [f64; 2] = [f64::INFINITY; 2];

    #[inline(always)]
    fn outcomes<S: Simd>(z: Vector<S>) -> [Outcome<S>; 2] {
        let x = z.abs().min(1e100);
        let (exponent, above) = (x * x * 0.5, hazard_above(x));
        let density = exp(-exponent.min(LARGEST_MARGIN)) * PEAK_DENSITY;
        let rare = Outcome {
            probability: density / (x + above),
            excess: (exponent - LARGEST_MARGIN).max(0.0),
            hazard: x + above,
            curvature: (x + above) * above,
        };
        let probability = -rare.probability + 1.0;
        let (hazard, excess) = (density / probability, splat(z.simd, 0.0));
        let likely = Outcome { probability, excess, hazard, curvature: hazard * (hazard + x) };
        [outcome(z, likely, rare), outcome(-z, likely, rare)]
    }

    #[inline(always)]
    fn gaps<S: Simd>(z: Vector<S>, own: [Outcome<S>; 2], duals: [Vector<S>; 2]) -> [Vector<S>; 2] {
        [gap(z, own[0], duals[0]), gap(-z, own[1], duals[1])]
    }

    /// Newton's method on ln F, which is concave, from a start below the root.
    fn quantile(p: f64) -> f64 {
        if p >= 0.5 {
            return if p == 0.5 { 0.0 } else { -Self::quantile(1.0 - p) };
        }
        let p = p.max((-LARGEST_MARGIN).exp());
        (0..12).fold(-(-2.0 * p.ln()).sqrt(), |z, _| {
            let (probability, hazard) = outcomes_at::<Self>(z)[0];
            z + (p / probability).ln() / hazard
        })
    }
}
