//! Loads, stores, and operations on whole slices.

use fearless_simd::prelude::*;

use super::{LANES, Real, Vector, vectorised};

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> Vector<S> {
    Vector::splat(simd, value)
}

#[inline(always)]
pub fn load<S: Simd, T: Real>(simd: S, values: &[T], at: usize) -> Vector<S> {
    let mut scratch = [0.0; LANES];
    Vector::from_slice(simd, T::widened(&values[at..at + LANES], &mut scratch))
}

#[inline(always)]
pub fn store<S: Simd>(vector: Vector<S>, values: &mut [f64], at: usize) {
    vector.store_slice(&mut values[at..at + LANES]);
}

/// As [`load`], with zeros past the end of `values`.
#[inline(always)]
pub fn load_padded<S: Simd>(simd: S, values: &[f64], at: usize) -> Vector<S> {
    if at + LANES <= values.len() {
        return load(simd, values, at);
    }
    let mut padded = [0.0; LANES];
    for (lane, slot) in padded.iter_mut().enumerate() {
        *slot = values.get(at + lane).copied().unwrap_or(0.0);
    }
    load(simd, &padded, 0)
}

/// As [`store`], dropping the lanes past the end of `values`.
#[inline(always)]
pub fn store_partial<S: Simd>(vector: Vector<S>, values: &mut [f64], at: usize) {
    if at + LANES <= values.len() {
        return store(vector, values, at);
    }
    for (slot, lane) in values[at..].iter_mut().zip(vector.to_array()) {
        *slot = lane;
    }
}

/// Clamps in two instructions, which `f64::max` and `min` cannot, as they must pass over a NaN.
#[inline(always)]
pub fn within(x: f64, low: f64, high: f64) -> f64 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

// These two cut slices from the end. A triangular solve shortens them at the front, and a load
// that straddles two recent stores would stall.

#[inline(always)]
pub fn dot_with<S: Simd, T: Real>(simd: S, a: &[T], b: &[f64]) -> f64 {
    let b = &b[..a.len()];
    // Several sums hide the latency of the multiply-add.
    let mut sums = [splat(simd, 0.0); 4];
    let (a, long_a) = a.as_rchunks::<{ 4 * LANES }>();
    let (b, long_b) = b.as_rchunks::<{ 4 * LANES }>();
    for (a, b) in long_a.iter().zip(long_b) {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, a, k * LANES).mul_add(load(simd, b, k * LANES), *sum);
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    let (a, short_a) = a.as_rchunks::<LANES>();
    let (b, short_b) = b.as_rchunks::<LANES>();
    for (a, b) in short_a.iter().zip(short_b) {
        sum = load(simd, a, 0).mul_add(load(simd, b, 0), sum);
    }
    let mut total = sum.reduce_sum();
    for (&a, &b) in a.iter().zip(b).rev() {
        total += a.into() * b;
    }
    total
}

#[inline(always)]
pub fn add_scaled_with<S: Simd>(simd: S, out: &mut [f64], scale: f64, x: &[f64]) {
    let (x, whole_x) = x[..out.len()].as_rchunks::<LANES>();
    let (out, whole_out) = out.as_rchunks_mut::<LANES>();
    for (out, x) in out.iter_mut().zip(x) {
        *out += scale * x;
    }
    for (out, x) in whole_out.iter_mut().zip(whole_x) {
        store(load(simd, x, 0).mul_add(scale, load(simd, out, 0)), out, 0);
    }
}

pub fn dot<T: Real>(a: &[T], b: &[f64]) -> f64 {
    vectorised!(simd => dot_with(simd, a, b))
}

pub fn sum(x: &[f64]) -> f64 {
    let (long, rest) = x.as_chunks::<{ 4 * LANES }>();
    let rest: f64 = rest.iter().sum();
    if long.is_empty() {
        return rest;
    }
    vectorised!(simd => {
        let mut sums = [splat(simd, 0.0); 4];
        for x in long {
            for (k, sum) in sums.iter_mut().enumerate() {
                *sum += load(simd, x, k * LANES);
            }
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + rest
    })
}

pub fn minus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// `out += scale * x`.
pub fn add_scaled(out: &mut [f64], scale: f64, x: &[f64]) {
    vectorised!(simd => add_scaled_with(simd, out, scale, x))
}

/// The sum of `weights * x^2`.
pub fn weighted_square(x: &[f64], weights: &[f64]) -> f64 {
    vectorised!(simd => {
        let mut sum = splat(simd, 0.0);
        for at in (0..x.len()).step_by(LANES) {
            let x = load_padded(simd, x, at);
            sum = x.mul_add(x * load_padded(simd, weights, at), sum);
        }
        sum.reduce_sum()
    })
}
