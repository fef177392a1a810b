//! T' T for a narrow, row-major tile. A general matrix product works in blocks 48 wide, and so wastes
//! much of a small triangle; this works in blocks of 8.

use fearless_simd::prelude::*;

use super::{LANES, load, load_padded, splat, store_partial, vectorised};

/// Beyond this width the general product wastes little, and blocks better for the cache.
const WIDEST: usize = 256;
/// Rows summed at a time, so that their entries stay in the first cache.
const DEPTH: usize = 64;

/// As [`super::matrix::add_gram`] for the first `height` rows of `tile`, after which `LANES` more
/// entries must be readable. Returns false, having done nothing, where `add_gram` is faster.
pub fn try_add_gram(
    tile: &[f64],
    height: usize,
    width: usize,
    from: usize,
    out: &mut [f64],
) -> bool {
    vectorised!(simd => {
        // The 24 sums need 32 registers of full width.
        if !has_full_width(simd) || width > WIDEST {
            return false;
        }
        for first in (0..height).step_by(DEPTH) {
            let (rows, depth) = (&tile[first * width..], DEPTH.min(height - first));
            for a in (from..width).step_by(LANES) {
                let (end, out) = (width.min(a + LANES), &mut out[(a - from) * width..]);
                for b in (0..end).step_by(3 * LANES) {
                    match (end - b).div_ceil(LANES) {
                        1 => add_block::<_, 1>(simd, rows, depth, width, (a, b), out),
                        2 => add_block::<_, 2>(simd, rows, depth, width, (a, b), out),
                        _ => add_block::<_, 3>(simd, rows, depth, width, (a, b), out),
                    }
                }
            }
        }
        true
    })
}

#[inline(always)]
fn has_full_width<S: Simd>(_: S) -> bool {
    S::f64s::LEN == LANES
}

/// Columns `a..a + LANES` against `N` vectors of columns from `b`. What lies past the width or above
/// the diagonal is computed and dropped.
#[inline(always)]
fn add_block<S: Simd, const N: usize>(
    simd: S,
    rows: &[f64],
    depth: usize,
    width: usize,
    (a, b): (usize, usize),
    out: &mut [f64],
) {
    let mut sums = [[splat(simd, 0.0); N]; LANES];
    for k in 0..depth {
        let (own, others) = (&rows[k * width + a..][..LANES], &rows[k * width + b..][..N * LANES]);
        for (sums, &entry) in sums.iter_mut().zip(own) {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, others, v * LANES).mul_add(entry, *sum);
            }
        }
    }
    for (i, sums) in sums.into_iter().enumerate() {
        if a + i < width {
            let out = &mut out[i * width..][..=a + i];
            for (v, sum) in sums.into_iter().enumerate() {
                let at = b + v * LANES;
                if at < out.len() {
                    store_partial(load_padded(simd, out, at) + sum, out, at);
                }
            }
        }
    }
}
