//! Adds T' T to a lower triangle, with bits that do not depend on how T is cut into tiles.
//!
//! Each entry is one chain of multiply-adds over the rows in order. A general matrix product sums
//! a tile first and adds that sum, which rounds differently for each cut.

use fearless_simd::prelude::*;

use crate::kernels::{LANES, load, splat, store, vectorised};

/// `stride`, a multiple of `LANES`, is the length of the rows of both. Entries above the diagonal
/// may be written too.
pub fn add_products(tile: &[f64], stride: usize, out: &mut [f64]) {
    vectorised!(simd => for a in (0..stride).step_by(LANES) {
        let (end, out) = (a + LANES, &mut out[a * stride..]);
        if native_lanes(simd) < LANES {
            // Four sums are eight of the sixteen narrow registers.
            for b in (0..end).step_by(LANES) {
                add_block::<_, 4, 1>(simd, tile, stride, (a, b), out);
                add_block::<_, 4, 1>(simd, tile, stride, (a + 4, b), &mut out[4 * stride..]);
            }
            continue;
        }
        for b in (0..end).step_by(3 * LANES) {
            match (end - b) / LANES {
                1 => add_block::<_, LANES, 1>(simd, tile, stride, (a, b), out),
                2 => add_block::<_, LANES, 2>(simd, tile, stride, (a, b), out),
                _ => add_block::<_, LANES, 3>(simd, tile, stride, (a, b), out),
            }
        }
    })
}

#[inline(always)]
fn native_lanes<S: Simd>(_: S) -> usize {
    S::f64s::LEN
}

/// `M` columns from `a` against `N` vectors of columns from `b`.
#[inline(always)]
fn add_block<S: Simd, const M: usize, const N: usize>(
    simd: S,
    tile: &[f64],
    stride: usize,
    (a, b): (usize, usize),
    out: &mut [f64],
) {
    let mut sums = [[splat(simd, 0.0); N]; M];
    for (i, sums) in sums.iter_mut().enumerate() {
        let out = &out[i * stride + b..][..N * LANES];
        sums.iter_mut().enumerate().for_each(|(v, sum)| *sum = load(simd, out, v * LANES));
    }
    let mut rest = tile;
    while let Some((row, later)) = rest.split_at_checked(stride) {
        let (own, others) = (&row[a..][..M], &row[b..][..N * LANES]);
        for (sums, &entry) in sums.iter_mut().zip(own) {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, others, v * LANES).mul_add(entry, *sum);
            }
        }
        rest = later;
    }
    for (i, sums) in sums.into_iter().enumerate() {
        let out = &mut out[i * stride + b..][..N * LANES];
        sums.into_iter().enumerate().for_each(|(v, sum)| store(sum, out, v * LANES));
    }
}
