//! Branch-free exponentials and logarithms, good to a few units in the last place.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use fearless_simd::{i64x8, prelude::*};

use super::{Vector, splat};

/// Adding 1.5 * 2^52 rounds to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// ln 2 in two parts; the first has 32 significant bits, so its multiples are exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3FE6_2E42_FEE0_0000);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// 1/k! up to the first k at which (ln 2 / 2)^k / k! is below rounding.
const EXP_SERIES: [f64; 14] = {
    let mut series = [1.0; 14];
    let mut k = 1;
    while k < series.len() {
        series[k] = series[k - 1] / k as f64;
        k += 1;
    }
    series
};

/// 2/(2k + 1): enough terms of 2 atanh(s) / s for |s| <= 0.21.
const ATANH_SERIES: [f64; 12] = {
    let mut series = [0.0; 12];
    let mut k = 0;
    while k < series.len() {
        series[k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    series
};

/// Estrin's scheme: neighbouring terms pair up, so the latency grows as the logarithm of N,
/// which is 12 or 14.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Vector<S>, series: &[f64; N]) -> Vector<S> {
    let mut pairs = [splat(x.simd, 0.0); 7];
    for k in 0..N / 2 {
        pairs[k] = x.mul_add(series[2 * k + 1], series[2 * k]);
    }
    let square = x * x;
    let fourth = square * square;
    let mut high = pairs[5].mul_add(square, pairs[4]);
    if N > 12 {
        high = pairs[6].mul_add(fourth, high);
    }
    let low =
        pairs[3].mul_add(square, pairs[2]).mul_add(fourth, pairs[1].mul_add(square, pairs[0]));
    high.mul_add(fourth * fourth, low)
}

/// e^x, for |x| <= 708.
#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let rest = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x));
    let power: Vector<S> = ((rounded.bitcast::<i64x8<S>>() + 1023) << 52).bitcast();
    polynomial(rest, &EXP_SERIES) * power
}

/// ln((1 + s) / (1 - s)).
#[inline(always)]
fn twice_atanh<S: Simd>(s: Vector<S>) -> Vector<S> {
    s * polynomial(s * s, &ATANH_SERIES)
}

/// ln(1 + x), for 0 <= x <= 1.
#[inline(always)]
pub fn ln_1p<S: Simd>(x: Vector<S>) -> Vector<S> {
    let halved = x.simd_gt(SQRT_2 - 1.0).select(splat(x.simd, 1.0), splat(x.simd, 0.0));
    halved.mul_add(LN_2, twice_atanh((x - halved) / (x + halved + 2.0)))
}

/// ln(a / b) for positive, normal a and b, with full relative precision where a is near b.
#[inline(always)]
pub fn ln_ratio<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
    // A float's bits are its base-2 logarithm to within 0.09, so a / (2^k b) is in [0.66, 1.51].
    let b_bits = b.bitcast::<i64x8<S>>();
    let k = (a.bitcast::<i64x8<S>>() - b_bits + (1 << 51)) >> 52;
    let near: Vector<S> = (b_bits + (k << 52)).bitcast();
    let k = (k + ROUNDER.to_bits() as i64).bitcast::<Vector<S>>() - ROUNDER;
    k.mul_add(LN_2, twice_atanh((a - near) / (a + near)))
}

/// a ln(a / b) - a + b, for a >= 0 and normal b > 0.
#[inline(always)]
pub fn divergence<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.mul_add(ln_ratio(a.max(1e-300), b), b - a)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::vectorised;

    fn close(found: f64, expected: f64) -> bool {
        (found - expected).abs() <= 1e-15 * expected.abs()
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn exp_matches_the_standard_library(x in -708.0..708.0f64, shrink in 0..12) {
            let x = x / 10f64.powi(shrink);
            prop_assert!(close(vectorised!(simd => exp(splat(simd, x))[0]), x.exp()));
        }

        #[test]
        fn ln_1p_matches_the_standard_library(x in 0.0..=1.0f64, power in 1..40) {
            let x = x.powi(power);
            prop_assert!(close(vectorised!(simd => ln_1p(splat(simd, x))[0]), x.ln_1p()));
        }

        #[test]
        fn ln_ratio_keeps_its_digits(ln_b in -300.0..300.0f64, t in -300.0..300.0f64, shrink in 0..14) {
            let b = ln_b.exp();
            let a = b * (t / 10f64.powi(shrink)).exp();
            let expected = if a > b { ((a - b) / b).ln_1p() } else { -((b - a) / a).ln_1p() };
            let found = vectorised!(simd => ln_ratio(splat(simd, a), splat(simd, b))[0]);
            prop_assert!(close(found, expected));
        }
    }
}
