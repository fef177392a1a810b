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

/// The heavy-tailed loss is this small, so that the products of two other classes' weights vanish.
const HEAVY_TAIL_SCALE: f64 = 1e-12;

/// As [`probabilities`], for the sum of [`super::HeavyTail`] over the margins to each other class. Their
/// slopes take the place of the probabilities.
pub fn heavy_tails(z: &mut [f64], class: usize) -> (f64, f64) {
    let (own, mut loss, mut slopes) = (std::mem::replace(&mut z[class], NO_CLASS), 0.0, 0.0);
    for score in &mut *z {
        let (tail, below) = ((1.0 + (own - *score).max(0.0)).recip(), (own - *score).min(0.0));
        *score = HEAVY_TAIL_SCALE * (tail * tail - 2.0 * below);
        (loss, slopes) =
            (loss + HEAVY_TAIL_SCALE * (tail - below + below * below), slopes + *score);
    }
    z[class] = 1.0;
    (loss, slopes)
}

/// Turns those slopes into weights p for which p_class p_k is the curvature of the margin to class k.
pub fn heavy_tail_curvatures(row: &mut [f64], class: usize) {
    let curvature = |slope: f64| 2.0 * (slope / HEAVY_TAIL_SCALE).min(1.0).powf(1.5);
    row.iter_mut().for_each(|entry| *entry = HEAVY_TAIL_SCALE * curvature(*entry));
    row[class] = 1.0;
}

/// Turns a change `u` of the scores into that of the probabilities `p`, to first order.
#[inline(always)]
pub fn hessian_product<S: Simd>(simd: S, p: &Row, u: &mut Row) {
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
