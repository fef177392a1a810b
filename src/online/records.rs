//! The four numbers that the automatic step keeps for a column, side by side. A sparse row then
//! waits for one cache line an entry, and not four.

use fearless_simd::{f64x4, prelude::*};

use crate::kernels::{LANES, Vector};

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Record(pub [f64; 4]);

/// A vector for each of the four numbers, from the records of eight columns.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, records: &[Record], at: [usize; LANES]) -> [Vector<S>; 4] {
    let mut pairs = [Vector::splat(simd, 0.0); 4];
    for (k, pair) in pairs.iter_mut().enumerate() {
        let low = f64x4::from_slice(simd, &records[at[2 * k]].0);
        *pair = low.combine(f64x4::from_slice(simd, &records[at[2 * k + 1]].0));
    }
    let (low, high) = (pairs[0].deinterleave(pairs[1]), pairs[2].deinterleave(pairs[3]));
    let (even, odd) = (low.0.deinterleave(high.0), low.1.deinterleave(high.1));
    [even.0, odd.0, even.1, odd.1]
}

/// Undoes [`gather`]. Of lanes with the same column, the first counts.
#[inline(always)]
pub fn scatter<S: Simd>(fields: [Vector<S>; 4], records: &mut [Record], at: [usize; LANES]) {
    let (even, odd) = (fields[0].interleave(fields[2]), fields[1].interleave(fields[3]));
    let (low, high) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
    for (k, pair) in [low.0, low.1, high.0, high.1].into_iter().enumerate().rev() {
        let (first, second) = pair.split();
        second.store_slice(&mut records[at[2 * k + 1]].0);
        first.store_slice(&mut records[at[2 * k]].0);
    }
}
