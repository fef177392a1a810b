//! The multinomial loss l = ln(sum_k e^(z_k)) - z_y. A row's classes fill the lanes of some vectors,
//! and spare lanes have the score `NO_CLASS`.

use fearless_simd::prelude::*;

use super::logistic::LARGEST_MARGIN;
use crate::kernels::math::{exp, ln_ratio};
use crate::kernels::{LANES, load, splat, store};

pub const NO_CLASS: f64 = -1e300;

type Row = [[f64; LANES]];

/// Turns the scores into probabilities, and returns the loss and 1 - p_y.
#[inline(always)]
pub fn probabilities<S: Simd>(simd: S, z: &mut Row, class: usize) -> (f64, f64) {
    let mut top = splat(simd, NO_CLASS);
    for scores in &*z {
        top = top.max(load(simd, scores, 0));
    }
    let (top, own, zero) = (top.reduce_max(), z.as_flattened()[class], splat(simd, 0.0));
    let lanes = load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], 0);
    let (mut others, mut all) = (zero, zero);
    for (k, scores) in z.iter_mut().enumerate() {
        let score = load(simd, scores, 0);
        let odds = score.simd_eq(NO_CLASS).select(zero, exp((score - top).max(-LARGEST_MARGIN)));
        // The last term keeps a NaN.
        all += score.mul_add(zero, odds);
        others += lanes.simd_eq(class as f64 - (k * LANES) as f64).select(zero, odds);
        store(odds, scores, 0);
    }
    let (others, all) = (others.reduce_sum(), all.reduce_sum());
    for odds in z {
        store(load(simd, odds, 0) * all.recip(), odds, 0);
    }
    // ln(all) would lose the digits of a small loss.
    let log = if own == top && others < 1e-4 {
        others * (1.0 - others * (0.5 - others / 3.0))
    } else {
        all.ln()
    };
    (top - own + log, others / all)
}

/// Turns a change `u` of the scores into that of the probabilities `p`, to first order.
#[inline(always)]
pub fn bend<S: Simd>(simd: S, p: &Row, u: &mut Row) {
    // The second mean is the rounding of the first, which would pass for curvature where there is none.
    let (mut mean, mut total) = (splat(simd, 0.0), splat(simd, 0.0));
    for (p, u) in p.iter().zip(&*u) {
        mean = load(simd, p, 0).mul_add(load(simd, u, 0), mean);
        total += load(simd, p, 0);
    }
    let (first, total, mut second) = (mean.reduce_sum(), total.reduce_sum(), splat(simd, 0.0));
    for (p, u) in p.iter().zip(&*u) {
        second = load(simd, p, 0).mul_add(load(simd, u, 0) - first, second);
    }
    let mean = second.reduce_sum();
    for (p, u) in p.iter().zip(u) {
        store(load(simd, p, 0) * (load(simd, u, 0) - first).mul_add(total, -mean), u, 0);
    }
}

/// The sum of q^2 / p where `q` is negative.
#[inline(always)]
pub fn shortfall<S: Simd>(simd: S, p: &Row, q: &Row) -> f64 {
    let mut sum = splat(simd, 0.0);
    for (p, q) in p.iter().zip(q) {
        let below = load(simd, q, 0).min(0.0);
        sum += below * below / load(simd, p, 0).max(1e-300);
    }
    sum.reduce_sum()
}

/// Moves `q` into the simplex. Returns its divergence from `p`, which is the Fenchel-Young gap of
/// the dual point q - e_y, and 1 - q_y.
#[inline(always)]
pub fn fenchel<S: Simd>(simd: S, p: &Row, q: &mut Row, class: usize) -> (f64, f64) {
    let own = std::mem::take(&mut q.as_flattened_mut()[class]).max(0.0);
    let mut others = splat(simd, 0.0);
    for q in &*q {
        others += load(simd, q, 0).max(0.0);
    }
    let (others, mut gap) = (others.reduce_sum(), splat(simd, 0.0));
    q.as_flattened_mut()[class] = own;
    for (p, q) in p.iter().zip(q) {
        let (from, to) = (load(simd, p, 0), load(simd, q, 0).max(0.0) / (own + others));
        gap += to.mul_add(ln_ratio(to.max(1e-300), from.max(1e-300)), from - to);
        store(to, q, 0);
    }
    (gap.reduce_sum(), others / (own + others))
}
