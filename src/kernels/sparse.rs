//! Products with compressed lines, on operands laid out as in [`super::lines`].

use fearless_simd::prelude::*;

use super::lines::prefetch;
use super::{LANES, Real, Vector, dot_with, load, splat, store, vectorised};

/// Line `i` holds the entries `starts[i]..ends[i]`.
#[derive(Clone, Copy)]
pub struct SparseLines<'a, T> {
    starts: &'a [usize],
    ends: &'a [usize],
    indices: &'a [u32],
    values: &'a [T],
    width: usize,
}

impl<'a, T: Real> SparseLines<'a, T> {
    /// # Safety
    /// Every one of `indices` must be below `width`.
    #[inline(always)]
    pub unsafe fn new(
        starts: &'a [usize],
        ends: &'a [usize],
        indices: &'a [u32],
        values: &'a [T],
        width: usize,
    ) -> Self {
        Self { starts, ends, indices, values, width }
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn line(&self, index: usize) -> (&'a [u32], &'a [T]) {
        let entries = self.starts[index]..self.ends[index];
        (&self.indices[entries.clone()], &self.values[entries])
    }

    /// As many indices as the line has, from `by` entries further on; its own near the end.
    #[inline(always)]
    pub fn indices_ahead(&self, index: usize, by: usize) -> &'a [u32] {
        let (start, end) = (self.starts[index], self.ends[index]);
        self.indices.get(start + by..end + by).unwrap_or(&self.indices[start..end])
    }

    /// The entries of a line. The compiler learns that each index is below `width`, and so drops
    /// the bounds checks on any slice of that length.
    #[inline(always)]
    pub fn entries(&self, index: usize) -> impl Iterator<Item = (usize, T)> + use<'a, T> {
        let ((indices, values), width) = (self.line(index), self.width);
        indices.iter().zip(values).map(move |(&index, &value)| {
            // SAFETY: the contract of `new`.
            unsafe { std::hint::assert_unchecked((index as usize) < width) };
            (index as usize, value)
        })
    }

    #[inline(always)]
    pub fn dot(&self, index: usize, input: &[f64]) -> f64 {
        let input = &input[..self.width];
        // Swapping the two sums halves the chain of dependent additions.
        let mut sums = (0.0, 0.0);
        for (k, value) in self.entries(index) {
            sums = (sums.1, sums.0 + value.into() * input[k]);
        }
        sums.0 + sums.1
    }

    /// `out[i] = sum_k line_i[k] * input[k]`.
    pub fn dots(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        if lanes > 1 {
            return vectorised!(simd => for (i, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                store(self.dot_of_lanes(simd, i, input), out, 0);
            });
        }
        out.iter_mut().enumerate().for_each(|(i, out)| *out = self.dot(i, input));
    }

    /// `out[k] += sum_i line_i[k] * input[i]`.
    pub fn add_combination(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        if lanes > 1 {
            return vectorised!(simd => for (i, weights) in input.as_chunks::<LANES>().0.iter().enumerate() {
                let weights = load(simd, weights, 0);
                if !weights.simd_eq(0.0).all_true() {
                    self.add_to_lanes(i, weights, out);
                }
            });
        }
        input.iter().enumerate().for_each(|(i, &weight)| self.add_to(i, weight, out));
    }

    #[inline(always)]
    pub fn dot_of_lanes<S: Simd>(&self, simd: S, index: usize, input: &[f64]) -> Vector<S> {
        let input = &input.as_chunks::<LANES>().0[..self.width];
        let mut sums = (splat(simd, 0.0), splat(simd, 0.0));
        for (k, value) in self.entries(index) {
            let value: f64 = value.into();
            sums = (sums.1, load(simd, &input[k], 0).mul_add(value, sums.0));
        }
        sums.0 + sums.1
    }

    #[inline(always)]
    pub fn add_to_lanes<S: Simd>(&self, index: usize, weights: Vector<S>, out: &mut [f64]) {
        let out = &mut out.as_chunks_mut::<LANES>().0[..self.width];
        for (k, value) in self.entries(index) {
            let value: f64 = value.into();
            store(weights.mul_add(value, load(weights.simd, &out[k], 0)), &mut out[k], 0);
        }
    }

    /// `out += weight * line`.
    #[inline(always)]
    pub fn add_to(&self, index: usize, weight: f64, out: &mut [f64]) {
        let out = &mut out[..self.width];
        self.entries(index).for_each(|(k, value)| out[k] += weight * value.into());
    }

    /// Asks for the entries that lie `ahead` past those of a line.
    #[inline(always)]
    pub fn prefetch(&self, index: usize, ahead: usize) {
        for at in (self.starts[index]..self.ends[index]).step_by(2 * LANES) {
            prefetch(self.indices, at, ahead);
            prefetch(self.values, at, ahead);
            prefetch(self.values, at + LANES, ahead);
        }
    }
}

impl SparseLines<'_, f64> {
    #[inline(always)]
    pub fn square<S: Simd>(&self, simd: S, index: usize) -> f64 {
        dot_with(simd, self.line(index).1, self.line(index).1)
    }
}

/// For each entry a from `known` on, and each entry b up to it, adds `weight * a * b` to
/// `out[(a's index - from) * width + b's index]`. The indices must differ from each other.
#[inline]
pub fn add_pairs(
    entries: &[(usize, f64)],
    known: usize,
    weight: f64,
    from: usize,
    width: usize,
    out: &mut [f64],
) {
    assert!(entries.iter().fold(true, |all, entry| all & (entry.0 < width)));
    let mut add_rows = |rows: &[(usize, f64)], others: &[(usize, f64)]| {
        let starts = [rows[0].0, rows[rows.len() - 1].0].map(|index| (index - from) * width);
        assert!(rows[0].0.min(rows[rows.len() - 1].0) >= from);
        assert!(starts[0].max(starts[1]) + width <= out.len());
        let scales = [weight * rows[0].1, if rows.len() > 1 { weight * rows[1].1 } else { 0.0 }];
        for &(b, value) in others {
            // SAFETY: b is below `width`, and both rows lie within `out`, as asserted.
            unsafe {
                *out.get_unchecked_mut(starts[0] + b) += scales[0] * value;
                *out.get_unchecked_mut(starts[1] + b) += scales[1] * value;
            }
        }
        out[starts[1] + rows[rows.len() - 1].0] += scales[1] * rows[rows.len() - 1].1;
    };
    // Two rows at a time share the loads; an odd one goes first, where rows are shortest.
    let odd = (entries.len() - known) % 2;
    if odd == 1 {
        add_rows(&entries[known..=known], &entries[..=known]);
    }
    for k in (known + odd..entries.len()).step_by(2) {
        add_rows(&entries[k..k + 2], &entries[..=k]);
    }
}
