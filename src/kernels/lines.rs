//! Products with a block of contiguous lines: the rows of a C-ordered matrix, or the columns of a
//! Fortran-ordered one.
//!
//! The other operand and the result hold one vector, or [`LANES`] interleaved ones: entry `k` of
//! vector `l` is at `k * LANES + l`.

use fearless_simd::prelude::*;

use super::{LANES, Real, Vector, load, splat, store, vectorised};

/// Entries of a line taken at a time: their interleaved operand (8 KiB) stays in the first cache.
const SEGMENT: usize = 128;

/// Asks for the cache line `ahead` entries past `line[at]`. Kernels that load one entry at a time
/// keep too few loads in flight to reach the memory's speed without it.
#[inline(always)]
pub fn prefetch<T>(line: &[T], at: usize, ahead: usize) {
    let _address = line.as_ptr().wrapping_add(at + ahead);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint. It reads nothing and cannot fault, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

/// `count` lines of `len` entries; line `i` starts at `values[i * stride]`, or with `picks` at
/// `values[picks[i] * stride]`.
#[derive(Clone, Copy)]
pub struct Lines<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    pub picks: Option<&'a [usize]>,
    pub count: usize,
    pub len: usize,
    /// How many entries on lies the memory that will be read next.
    pub ahead: usize,
}

impl<'a, T: Real> Lines<'a, T> {
    #[inline(always)]
    pub fn line(&self, index: usize) -> &'a [T] {
        &self.values[self.picks.map_or(index, |picks| picks[index]) * self.stride..][..self.len]
    }

    #[inline(always)]
    fn group<const G: usize>(&self, first: usize) -> [&'a [T]; G] {
        let mut group = [&self.values[..0]; G];
        for (k, line) in group.iter_mut().enumerate() {
            *line = self.line(first + k);
        }
        group
    }

    /// `out[i] = sum_k line_i[k] * input[k]`.
    pub fn dots(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        self.add_dots(lanes, input, out);
    }

    /// `out[i] += sum_k line_i[k] * input[k]`.
    pub fn add_dots(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        vectorised!(simd => self.in_groups::<_, true>(simd, lanes, input, out))
    }

    /// `out[k] += sum_i line_i[k] * input[i]`.
    pub fn add_combination(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        vectorised!(simd => self.in_groups::<_, false>(simd, lanes, input, out))
    }

    /// Lines go through in groups, which share the loads of the other operand.
    #[inline(always)]
    fn in_groups<S: Simd, const DOTS: bool>(
        self,
        simd: S,
        lanes: usize,
        input: &[f64],
        out: &mut [f64],
    ) {
        let mut scratch = [[0.0; SEGMENT]; 8];
        let mut next = 0;
        // Eight vectors fit in the registers only where each takes one.
        if S::f64s::LEN == LANES {
            self.groups::<S, DOTS, 8>(simd, &mut next, lanes, input, out, &mut scratch);
        }
        self.groups::<S, DOTS, 4>(simd, &mut next, lanes, input, out, &mut scratch);
        self.groups::<S, DOTS, 1>(simd, &mut next, lanes, input, out, &mut scratch);
    }

    #[inline(always)]
    fn groups<S: Simd, const DOTS: bool, const G: usize>(
        self,
        simd: S,
        next: &mut usize,
        lanes: usize,
        input: &[f64],
        out: &mut [f64],
        scratch: &mut [[f64; SEGMENT]; 8],
    ) {
        let ahead = self.ahead;
        while *next + G <= self.count {
            let group = self.group::<G>(*next);
            let own = *next * lanes..(*next + G) * lanes;
            match (DOTS, lanes) {
                (true, 1) => dots_of_one(simd, group, ahead, input, &mut out[own]),
                (false, 1) => combination_of_one(simd, group, ahead, &input[own], out),
                (true, _) => dots_of_lanes(simd, group, ahead, input, &mut out[own], scratch),
                (false, _) => combination_of_lanes(simd, group, ahead, &input[own], out, scratch),
            }
            *next += G;
        }
    }
}

#[inline(always)]
fn prefetch_group<T, const G: usize>(group: [&[T]; G], at: usize, ahead: usize) {
    for line in group {
        prefetch(line, at, ahead);
    }
}

/// Which lanes of a line's last vector no earlier vector covers.
#[inline(always)]
fn keep_tail<S: Simd>(vector: Vector<S>, len: usize) -> Vector<S> {
    let lane = load(vector.simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], 0);
    lane.simd_ge((LANES - len % LANES) as f64).select(vector, splat(vector.simd, 0.0))
}

#[inline(always)]
fn dots_of_one<S: Simd, T: Real, const G: usize>(
    simd: S,
    group: [&[T]; G],
    ahead: usize,
    input: &[f64],
    out: &mut [f64],
) {
    let len = group[0].len();
    let input = &input[..len];
    if len < LANES {
        for (k, &weight) in input.iter().enumerate() {
            for (out, line) in out.iter_mut().zip(group) {
                *out += line[k].into() * weight;
            }
        }
        return;
    }
    let mut sums = [splat(simd, 0.0); G];
    let last = keep_tail(load(simd, input, len - LANES), len);
    for (k, weights) in input.as_chunks::<LANES>().0.iter().enumerate() {
        let weights = load(simd, weights, 0);
        for (sum, line) in sums.iter_mut().zip(group) {
            prefetch(line, k * LANES, ahead);
            *sum = load(simd, line, k * LANES).mul_add(weights, *sum);
        }
    }
    for ((out, sum), line) in out.iter_mut().zip(sums).zip(group) {
        *out += load(simd, line, len - LANES).mul_add(last, sum).reduce_sum();
    }
}

#[inline(always)]
fn combined_at<S: Simd, T: Real, const G: usize>(
    group: [&[T]; G],
    weights: [Vector<S>; G],
    at: usize,
) -> Vector<S> {
    let simd = weights[0].simd;
    let mut sum = load(simd, group[0], at) * weights[0];
    for g in 1..G {
        sum = load(simd, group[g], at).mul_add(weights[g], sum);
    }
    sum
}

#[inline(always)]
fn combination_of_one<S: Simd, T: Real, const G: usize>(
    simd: S,
    group: [&[T]; G],
    ahead: usize,
    input: &[f64],
    out: &mut [f64],
) {
    let len = group[0].len();
    let out = &mut out[..len];
    if len < LANES {
        for (k, out) in out.iter_mut().enumerate() {
            let mut sum = 0.0;
            for (line, weight) in group.iter().zip(input) {
                sum += line[k].into() * weight;
            }
            *out += sum;
        }
        return;
    }
    let mut weights = [splat(simd, 0.0); G];
    for (vector, &weight) in weights.iter_mut().zip(input) {
        *vector = splat(simd, weight);
    }
    for (k, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        prefetch_group(group, k * LANES, ahead);
        store(load(simd, out, 0) + combined_at(group, weights, k * LANES), out, 0);
    }
    if !len.is_multiple_of(LANES) {
        let last = keep_tail(combined_at(group, weights, len - LANES), len);
        store(load(simd, out, len - LANES) + last, out, len - LANES);
    }
}

#[inline(always)]
fn widened_segments<'a, T: Real, const G: usize>(
    group: [&'a [T]; G],
    start: usize,
    len: usize,
    scratch: &'a mut [[f64; SEGMENT]; 8],
) -> [&'a [f64]; G] {
    let mut segments: [&[f64]; G] = [&[]; G];
    for ((segment, line), scratch) in segments.iter_mut().zip(group).zip(scratch) {
        *segment = &T::widened(&line[start..start + len], scratch)[..len];
    }
    segments
}

#[inline(always)]
fn dots_of_lanes<S: Simd, T: Real, const G: usize>(
    simd: S,
    group: [&[T]; G],
    ahead: usize,
    input: &[f64],
    out: &mut [f64],
    scratch: &mut [[f64; SEGMENT]; 8],
) {
    let mut sums = [splat(simd, 0.0); G];
    let input = &input.as_chunks::<LANES>().0[..group[0].len()];
    for (index, input) in input.chunks(SEGMENT).enumerate() {
        let segments = widened_segments(group, index * SEGMENT, input.len(), scratch);
        for (k, weights) in input.iter().enumerate() {
            if k % LANES == 0 {
                prefetch_group(group, index * SEGMENT + k, ahead);
            }
            let weights = load(simd, weights, 0);
            for g in 0..G {
                sums[g] = weights.mul_add(segments[g][k], sums[g]);
            }
        }
    }
    for (g, sum) in sums.into_iter().enumerate() {
        store(load(simd, out, g * LANES) + sum, out, g * LANES);
    }
}

#[inline(always)]
fn combination_of_lanes<S: Simd, T: Real, const G: usize>(
    simd: S,
    group: [&[T]; G],
    ahead: usize,
    input: &[f64],
    out: &mut [f64],
    scratch: &mut [[f64; SEGMENT]; 8],
) {
    let mut weights = [splat(simd, 0.0); G];
    for (g, vector) in weights.iter_mut().enumerate() {
        *vector = load(simd, input, g * LANES);
    }
    let out = &mut out.as_chunks_mut::<LANES>().0[..group[0].len()];
    for (index, out) in out.chunks_mut(SEGMENT).enumerate() {
        let segments = widened_segments(group, index * SEGMENT, out.len(), scratch);
        for (k, out) in out.iter_mut().enumerate() {
            if k % LANES == 0 {
                prefetch_group(group, index * SEGMENT + k, ahead);
            }
            let mut sum = load(simd, out, 0);
            for g in 0..G {
                sum = weights[g].mul_add(segments[g][k], sum);
            }
            store(sum, out, 0);
        }
    }
}
