//! Euclidean projections onto the L1 and L2 balls.
//!
//! The L1 projection shrinks every magnitude by the t at which sum max(|w| - t, 0) is the radius.
//! Newton's method on that sum rises to t in finitely many steps (Michelot's algorithm), and only
//! the entries above the last estimate matter, which makes its expected time linear. Condat (2016),
//! "Fast projection onto the simplex and the l1 ball".

use fearless_simd::prelude::*;

use crate::kernels::{LANES, Vector, load, load_padded, splat, store, vectorised};

/// Lists this short are cheaper to scan again than to filter.
const SHORT: usize = 512;

/// Below this share of the largest entry, a radius needs a `base`.
const SMALL_RADIUS: f64 = 1e-3;

/// Magnitudes shrink to max(|w| - base - rest, 0). For a small radius, `base` is the largest entry,
/// so that the radius keeps its digits.
#[derive(Clone, Copy)]
pub struct Threshold {
    base: f64,
    rest: f64,
}

impl Threshold {
    #[inline(always)]
    pub fn apply(self, w: f64) -> f64 {
        let size = w.abs() - self.base - self.rest;
        if size > 0.0 { size.copysign(w) } else { 0.0 }
    }

    /// Of the magnitudes less `base` that are above `rest`: their sum, count and maximum.
    #[inline(always)]
    fn above<S: Simd>(self, simd: S, w: &[f64]) -> (f64, f64, f64) {
        let zero = splat(simd, 0.0);
        let (mut sum, mut count, mut largest) = (zero, zero, zero);
        for at in (0..w.len()).step_by(LANES) {
            let size = load_padded(simd, w, at).abs() - self.base;
            sum += size.simd_gt(self.rest).select(size, zero);
            count += size.simd_gt(self.rest).select(splat(simd, 1.0), zero);
            largest = largest.max(size);
        }
        (sum.reduce_sum(), count.reduce_sum(), largest.reduce_max())
    }

    #[inline(always)]
    fn survivors<S: Simd>(self, simd: S, w: &[f64]) -> Vec<f64> {
        let mut kept = Vec::new();
        for at in (0..w.len()).step_by(LANES) {
            let entries = load_padded(simd, w, at);
            if (entries.abs() - self.base).simd_gt(self.rest).any_true() {
                kept.extend(entries.to_array().into_iter().filter(|&x| self.apply(x) != 0.0));
            }
        }
        kept
    }
}

const NO_THRESHOLD: Threshold = Threshold { base: 0.0, rest: 0.0 };

/// That of the L1 projection; `None` inside the ball.
#[inline(always)]
pub fn l1_threshold<S: Simd>(simd: S, w: &[f64], radius: f64) -> Option<Threshold> {
    let (sum, count, largest) = NO_THRESHOLD.above(simd, w);
    if sum <= radius {
        return None;
    }
    // Each start is at most t; largest - radius is far the closer when few entries survive.
    let mut threshold = match radius < SMALL_RADIUS * largest {
        true => Threshold { base: largest, rest: -radius },
        false => Threshold { base: 0.0, rest: (largest - radius).max((sum - radius) / count) },
    };
    let mut kept = None;
    if w.len() > SHORT * SHORT {
        // Leaving entries out can only lower t, so a part of them gives a cheap, close start.
        let part = l1_threshold_of_part(&w[..w.len() / 16], radius);
        let start = part.map_or(f64::MIN, |part| (part.base - threshold.base) + part.rest);
        threshold.rest = threshold.rest.max(start - 1e-12 * largest);
        kept = Some(threshold.survivors(simd, w));
    }
    let mut count = f64::INFINITY;
    loop {
        let candidates = kept.as_deref().unwrap_or(w);
        let (sum, fewer, _) = threshold.above(simd, candidates);
        if fewer >= count || fewer == 0.0 {
            return Some(threshold);
        }
        (count, threshold.rest) = (fewer, threshold.rest.max((sum - radius) / fewer));
        if candidates.len() > SHORT.max(8 * count as usize) {
            kept = Some(threshold.survivors(simd, candidates));
        }
    }
}

fn l1_threshold_of_part(w: &[f64], radius: f64) -> Option<Threshold> {
    vectorised!(simd => l1_threshold(simd, w, radius))
}

/// Projects a vector in each lane, and returns their norms.
#[inline(always)]
pub fn project_lanes_to_l1_balls<S: Simd>(w: &mut [[f64; LANES]], radius: Vector<S>) -> Vector<S> {
    let (simd, zero) = (radius.simd, splat(radius.simd, 0.0));
    let (mut norm, mut count, mut largest) = (zero, zero, zero);
    for entry in &*w {
        let size = load(simd, entry, 0).abs();
        (norm, largest) = (norm + size, largest.max(size));
        count = size.simd_gt(0.0).select(count + 1.0, count);
    }
    let (small, outside) = (radius.simd_lt(largest * SMALL_RADIUS), norm.simd_gt(radius));
    let base = small.select(largest, zero);
    let start = outside.select((norm - radius) / count, zero).max(largest - radius);
    let mut rest = small.select(-radius, start);
    count = splat(simd, f64::INFINITY);
    loop {
        let (mut sum, mut fewer) = (zero, zero);
        for entry in &*w {
            let size = load(simd, entry, 0).abs() - base;
            let above = size.simd_gt(rest);
            (sum, fewer) = (above.select(sum + size, sum), above.select(fewer + 1.0, fewer));
        }
        if !(outside & fewer.simd_lt(count)).any_true() {
            break;
        }
        (count, rest) = (fewer, outside.select(rest.max((sum - radius) / fewer.max(1.0)), rest));
    }
    for entry in w {
        let before = load(simd, entry, 0);
        store((before.abs() - base - rest).max(0.0).copysign(before), entry, 0);
    }
    norm.min(radius)
}

#[derive(Clone, Copy)]
pub enum Ball {
    L1(f64),
    L2(f64),
}

impl Ball {
    pub fn radius(self) -> f64 {
        let (Self::L1(radius) | Self::L2(radius)) = self;
        radius
    }

    /// Writes the projection of `w` to `out`, and tells whether `w` was far enough from overflow.
    pub fn project(self, w: &[f64], out: &mut [f64]) -> bool {
        vectorised!(simd => {
            let most = f64::MAX / w.len() as f64;
            let finite = w.iter().map(|entry| usize::from(entry.abs() <= most)).sum::<usize>() == w.len();
            match self {
                _ if !finite => (),
                Self::L1(radius) => {
                    let threshold = l1_threshold(simd, w, radius).unwrap_or(NO_THRESHOLD);
                    for (out, &w) in out.iter_mut().zip(w) {
                        *out = threshold.apply(w);
                    }
                }
                Self::L2(radius) => {
                    // Dividing by the largest entry keeps the squares in range.
                    let largest = NO_THRESHOLD.above(simd, w).2.max(f64::MIN_POSITIVE);
                    out.iter_mut().zip(w).for_each(|(out, w)| *out = w / largest);
                    let factor = radius / crate::kernels::dot(out, out).sqrt();
                    out.iter_mut().zip(w).for_each(|(out, &w)| *out = if factor < largest { *out * factor } else { w });
                }
            }
            finite
        })
    }
}
