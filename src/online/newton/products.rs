//! Adds T' T to a lower triangle, with bits that do not depend on how T is cut into tiles.
//!
//! Each entry is one chain of multiply-adds over the rows in order. A general matrix product sums
//! a tile first and adds that sum, which rounds differently for each cut.

use fearless_simd::prelude::*;

use super::super::native_lanes;
use crate::kernels::lines::prefetch;
use crate::kernels::{LANES, load, splat, store, vectorised};
use crate::runtime::parallel;

/// Rows times squared columns over lanes: some 10 microseconds, which repay a second thread.
const LEAST_SHARED_WORK: usize = 150_000;

/// Entries that have been read, and how far past each lies one that is read next. The products leave
/// the memory idle, so those are asked for meanwhile.
pub struct Ahead<'a>(pub &'a [f64], pub usize);

impl Ahead<'_> {
    #[inline(always)]
    fn prefetch_a_line(&mut self) {
        if let Some(later) = self.0.get(LANES..) {
            prefetch(self.0, 0, self.1);
            self.0 = later;
        }
    }
}

/// `stride`, a multiple of `LANES`, is the length of the rows of both. Entries above the diagonal
/// may be written too.
pub fn add_products(tile: &[f64], stride: usize, out: &mut [f64], ahead: Ahead) {
    if tile.len() * stride / vectorised!(simd => native_lanes(simd)) < LEAST_SHARED_WORK {
        return add_rows(tile, stride, 0, out, ahead);
    }
    // The thread that reads the next tile takes a little more than half of the triangle.
    let cut = stride * 2 / 3 / LANES * LANES;
    let (top, bottom) = out.split_at_mut(cut * stride);
    parallel::join(
        || add_rows(tile, stride, cut, bottom, ahead),
        || add_rows(tile, stride, 0, top, Ahead(&[], 0)),
    );
}

/// `out` is some of the triangle's rows, from `first`.
fn add_rows(tile: &[f64], stride: usize, first: usize, out: &mut [f64], mut ahead: Ahead) {
    vectorised!(simd => for (a, out) in (first..).step_by(LANES).zip(out.chunks_mut(LANES * stride)) {
        let end = a + LANES;
        if native_lanes(simd) < LANES {
            // Four sums are eight of the sixteen narrow registers.
            for b in (0..end).step_by(LANES) {
                add_block::<_, 4, 1>(simd, tile, stride, (a, b), out, &mut ahead);
                add_block::<_, 4, 1>(simd, tile, stride, (a + 4, b), &mut out[4 * stride..], &mut ahead);
            }
            continue;
        }
        for b in (0..end).step_by(3 * LANES) {
            match (end - b) / LANES {
                1 => add_block::<_, LANES, 1>(simd, tile, stride, (a, b), out, &mut ahead),
                2 => add_block::<_, LANES, 2>(simd, tile, stride, (a, b), out, &mut ahead),
                _ => add_block::<_, LANES, 3>(simd, tile, stride, (a, b), out, &mut ahead),
            }
        }
    })
}

/// `M` columns from `a` against `N` vectors of columns from `b`.
#[inline(always)]
fn add_block<S: Simd, const M: usize, const N: usize>(
    simd: S,
    tile: &[f64],
    stride: usize,
    (a, b): (usize, usize),
    out: &mut [f64],
    ahead: &mut Ahead,
) {
    (0..M * N / 2).for_each(|_| ahead.prefetch_a_line());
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
