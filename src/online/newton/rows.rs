//! A few rows in the slots of a summary, less its origins: their scores, and then their products.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::products::{Ahead, add_products};
use super::summary::Summary;
use crate::design::{Row, Tile};
use crate::kernels::sparse::{SparseLines, add_pairs};
use crate::kernels::{Buffer, LANES, dot_with, load, load_padded, splat, store, vectorised};
use crate::runtime::Result;

/// Both ways to read stop before a row that has a column without a slot.
#[derive(Default)]
pub struct SlotRows {
    is_sparse: bool,
    pub len: usize,
    /// How many of their entries are not 0.
    pub entries: usize,
    dense: Buffer,
    gathered: Vec<f64>,
    /// Slots and values, and where each row starts. A row's last entry is kept for its response.
    sparse: Vec<(usize, f64)>,
    starts: Vec<usize>,
}

impl SlotRows {
    pub fn read_dense(
        &mut self,
        summary: &mut Summary,
        (tile, width): (Tile, usize),
        rows: Range<usize>,
    ) -> Result<()> {
        let stride = summary.stride();
        if self.dense.len() < rows.len() * stride {
            self.dense = Buffer::zeros(rows.len() * stride)?;
        }
        (self.is_sparse, self.len, self.entries) = (false, 0, 0);
        vectorised!(simd => for (i, out) in rows.zip(self.dense.chunks_exact_mut(stride)) {
            let x = match tile.row(i, width) {
                Row::Dense(x) if width == summary.ones() => x,
                row if gather(summary, row, &mut self.gathered) => &self.gathered,
                _ => return,
            };
            let (origins, sizes) = (&summary.origins[..stride], &mut summary.sizes[..stride]);
            let mut entries = 0;
            for at in (0..stride).step_by(LANES) {
                let x = load_padded(simd, x, at) - load(simd, origins, at);
                store(x, out, at);
                store(load(simd, sizes, at).max(x.abs()), sizes, at);
                entries += (!x.simd_eq(0.0)).to_bitmask().count_ones() as usize;
            }
            (self.len, self.entries) = (self.len + 1, self.entries + entries);
        });
        Ok(())
    }

    pub fn read_sparse(
        &mut self,
        summary: &mut Summary,
        lines: SparseLines<f64>,
        rows: Range<usize>,
    ) {
        let ones = summary.ones();
        let shifted: Vec<usize> = (0..=ones).filter(|&k| summary.origins[k] != 0.0).collect();
        self.sparse.clear();
        self.starts.clear();
        self.starts.push(0);
        'rows: for i in rows {
            // The ones come last and are shifted, so `next` stays within the list.
            let mut next = 0;
            for (j, x) in lines.entries(i).filter(|entry| entry.1 != 0.0) {
                let Some(slot) = summary.slot(j) else { break 'rows };
                while shifted[next] < slot {
                    self.sparse.push((shifted[next], -summary.origins[shifted[next]]));
                    next += 1;
                }
                next += usize::from(shifted[next] == slot);
                self.sparse.push((slot, x - summary.origins[slot]));
            }
            self.sparse.extend(shifted[next..].iter().map(|&k| (k, -summary.origins[k])));
            self.sparse.push((ones + 1, 0.0));
            self.starts.push(self.sparse.len());
        }
        (self.is_sparse, self.len) = (true, self.starts.len() - 1);
        self.entries = self.starts[self.len] - self.len;
        for &(slot, x) in &self.sparse[..self.starts[self.len]] {
            if x.abs() > summary.sizes[slot] {
                summary.sizes[slot] = x.abs();
            }
        }
    }

    /// `coefs` has an entry for each slot, that of the ones being the intercept.
    pub fn scores(&self, coefs: &[f64], out: &mut [f64]) {
        if self.is_sparse {
            for (out, ends) in out.iter_mut().zip(self.starts.windows(2)) {
                *out = self.sparse[ends[0]..ends[1]].iter().map(|&(k, x)| x * coefs[k]).sum();
            }
            return;
        }
        vectorised!(simd => for (out, row) in out.iter_mut().zip(self.dense.chunks(coefs.len())) {
            *out = dot_with(simd, row, coefs);
        })
    }

    /// Adds the rows with these weights and responses. Dense rows are spoilt by it.
    pub fn add_to(
        &mut self,
        summary: &mut Summary,
        weights: &[f64],
        responses: &[f64],
        ahead: Ahead,
    ) {
        let (stride, response) = (summary.stride(), summary.ones() + 1);
        let rows = weights.iter().zip(responses.iter().map(|u| u - summary.response_origin));
        if self.is_sparse {
            for (ends, (&weight, u)) in self.starts.windows(2).zip(rows) {
                self.sparse[ends[1] - 1].1 = u;
                add_pairs(&self.sparse[ends[0]..ends[1]], 0, weight, 0, stride, &mut summary.gram);
            }
            return;
        }
        let tile = &mut self.dense[..self.len * stride];
        vectorised!(simd => for (row, (&weight, u)) in tile.chunks_exact_mut(stride).zip(rows) {
            let root = weight.sqrt();
            for row in row.as_chunks_mut::<LANES>().0 {
                store(load(simd, row, 0) * splat(simd, root), row, 0);
            }
            row[response] = root * u;
        });
        add_products(tile, stride, &mut summary.gram, ahead);
    }
}

#[inline(always)]
fn non_zeros(x: &[f64]) -> usize {
    x.iter().map(|&x| usize::from(x != 0.0)).sum()
}

/// Writes a row's entry for each slot, and tells whether that is all of its non-zeros.
#[inline(always)]
fn gather(summary: &Summary, row: Row, out: &mut Vec<f64>) -> bool {
    out.clear();
    match row {
        Row::Dense(x) => {
            out.extend(summary.columns.iter().map(|&j| x[j as usize]));
            non_zeros(out) == non_zeros(x)
        }
        Row::Sparse(lines, index) => {
            out.resize(summary.stride(), 0.0);
            let mut entries = lines.entries(index).filter(|entry| entry.1 != 0.0);
            entries.all(|(j, x)| summary.slot(j).map(|slot| out[slot] = x).is_some())
        }
    }
}
