//! Products with compressed lines, on operands laid out as in [`super::lines`].

use fearless_simd::prelude::*;

use super::{LANES, Real, load, splat, store, vectorised};

/// Line `i` holds the entries `starts[i]..starts[i + 1]`.
#[derive(Clone, Copy)]
pub struct SparseLines<'a, T> {
    pub starts: &'a [usize],
    pub indices: &'a [u32],
    pub values: &'a [T],
}

#[inline(always)]
pub fn dot<T: Real>(indices: &[u32], values: &[T], input: &[f64]) -> f64 {
    let mut sums = [0.0; 4];
    let (whole_values, values) = values[..indices.len()].as_chunks::<4>();
    let (whole_indices, indices) = indices.as_chunks::<4>();
    for (indices, values) in whole_indices.iter().zip(whole_values) {
        for k in 0..4 {
            sums[k] += values[k].into() * input[indices[k] as usize];
        }
    }
    for (&index, &value) in indices.iter().zip(values) {
        sums[0] += value.into() * input[index as usize];
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

impl<'a, T: Real> SparseLines<'a, T> {
    #[inline(always)]
    pub fn line(&self, index: usize) -> (&'a [u32], &'a [T]) {
        let entries = self.starts[index]..self.starts[index + 1];
        (&self.indices[entries.clone()], &self.values[entries])
    }

    /// `out[i] = sum_k line_i[k] * input[k]`.
    pub fn dots(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        if lanes > 1 {
            return vectorised!(simd => self.dots_of_lanes(simd, input, out));
        }
        for (i, out) in out.iter_mut().enumerate() {
            let (indices, values) = self.line(i);
            *out = dot(indices, values, input);
        }
    }

    /// `out[k] += sum_i line_i[k] * input[i]`.
    pub fn add_combination(self, lanes: usize, input: &[f64], out: &mut [f64]) {
        if lanes > 1 {
            return vectorised!(simd => self.combination_of_lanes(simd, input, out));
        }
        for (i, &weight) in input.iter().enumerate() {
            let (indices, values) = self.line(i);
            for (&index, &value) in indices.iter().zip(values) {
                out[index as usize] += weight * value.into();
            }
        }
    }

    #[inline(always)]
    fn dots_of_lanes<S: Simd>(self, simd: S, input: &[f64], out: &mut [f64]) {
        let input = input.as_chunks::<LANES>().0;
        for (i, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let (indices, values) = self.line(i);
            let mut sums = (splat(simd, 0.0), splat(simd, 0.0));
            for (&index, &value) in indices.iter().zip(values) {
                // Swapping the two sums halves the chain of dependent additions.
                let value: f64 = value.into();
                sums = (sums.1, load(simd, &input[index as usize], 0).mul_add(value, sums.0));
            }
            store(sums.0 + sums.1, out, 0);
        }
    }

    #[inline(always)]
    fn combination_of_lanes<S: Simd>(self, simd: S, input: &[f64], out: &mut [f64]) {
        let out = out.as_chunks_mut::<LANES>().0;
        for (i, weights) in input.as_chunks::<LANES>().0.iter().enumerate() {
            let weights = load(simd, weights, 0);
            if weights.simd_eq(0.0).all_true() {
                continue;
            }
            let (indices, values) = self.line(i);
            for (&index, &value) in indices.iter().zip(values) {
                let (out, value): (_, f64) = (&mut out[index as usize], value.into());
                store(weights.mul_add(value, load(simd, out, 0)), out, 0);
            }
        }
    }
}
