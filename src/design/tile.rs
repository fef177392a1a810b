//! A few rows at a time, in `f64`, for learners that take one row after another.

use fearless_simd::prelude::*;

use super::Design;
use crate::kernels::lines::prefetch;
use crate::kernels::sparse::SparseLines;
use crate::kernels::{LANES, add_scaled_with, dot_with, load, vectorised};
use crate::runtime::{Result, parallel, reserved};

/// Entries in a tile (16 KiB), which leaves the first cache room for a model.
const TILE_ENTRIES: usize = 2048;

/// Where a design copies rows that it cannot lend as they are.
#[derive(Default)]
pub struct TileStore {
    pub(super) starts: Vec<usize>,
    pub(super) indices: Vec<u32>,
    pub(super) values: Vec<f64>,
}

#[derive(Clone, Copy)]
pub enum Tile<'a> {
    /// Row after row, each of the design's width.
    Dense(&'a [f64]),
    /// The rows, and all their values.
    Sparse(SparseLines<'a, f64>, &'a [f64]),
}

/// How many rows to take at a time.
pub fn tile_len(design: &dyn Design) -> usize {
    (TILE_ENTRIES * design.n_rows() / design.stored().max(1)).clamp(design.tile_rows(), 256)
}

/// Rows in any order, read in place or copied one at a time. A matrix by columns is copied whole,
/// as is one that fits in the workspace.
pub struct AnyRow<'a> {
    design: &'a dyn Design,
    whole: Option<Tile<'a>>,
    width: usize,
    one: TileStore,
}

impl<'a> AnyRow<'a> {
    pub fn new(design: &'a dyn Design, store: &'a mut TileStore) -> Result<Self> {
        let copies = design.tile_rows() > 1 || design.stored() <= design.costs().workspace;
        if copies && !design.lends_rows() {
            store.values = reserved(design.stored())?;
        }
        let whole = (copies || design.lends_rows())
            .then(|| design.tile(&(0..design.n_rows()).collect::<Vec<_>>(), store));
        Ok(Self { design, whole, width: design.n_columns(), one: TileStore::default() })
    }

    #[inline(always)]
    pub fn get(&mut self, index: usize) -> Row<'_> {
        match self.whole {
            Some(whole) => whole.row(index, self.width),
            None => self.design.tile(&[index], &mut self.one).row(0, self.width),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        match self.whole {
            Some(whole) => whole.row(index, self.width).prefetch(),
            None => self.design.prefetch_rows(&[index]),
        }
    }
}

/// Each row's squared length.
pub fn row_squares(design: &dyn Design) -> Result<Vec<f64>> {
    let (mut squares, mut store) = (reserved(design.n_rows())?, TileStore::default());
    let width = design.n_columns();
    for rows in parallel::blocks(0..design.n_rows(), tile_len(design)) {
        let tile = design.tile(&rows.clone().collect::<Vec<_>>(), &mut store);
        vectorised!(simd => for k in 0..rows.len() {
            squares.push(tile.row(k, width).square(simd));
        });
    }
    Ok(squares)
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Dense(&'a [f64]),
    Sparse(SparseLines<'a, f64>, usize),
}

impl Row<'_> {
    #[inline(always)]
    pub fn width(self) -> usize {
        match self {
            Self::Dense(values) => values.len(),
            Self::Sparse(lines, _) => lines.width(),
        }
    }

    #[inline(always)]
    pub fn square<S: Simd>(self, simd: S) -> f64 {
        match self {
            Self::Dense(values) => dot_with(simd, values, values),
            Self::Sparse(lines, index) => lines.square(simd, index),
        }
    }

    #[inline(always)]
    pub fn dot<S: Simd>(self, simd: S, w: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => dot_with(simd, values, w),
            Self::Sparse(lines, index) => lines.dot(index, w),
        }
    }

    /// `w += by * row`.
    #[inline(always)]
    pub fn add_to<S: Simd>(self, simd: S, by: f64, w: &mut [f64]) {
        match self {
            Self::Dense(values) => add_scaled_with(simd, w, by, values),
            Self::Sparse(lines, index) => lines.add_to(index, by, w),
        }
    }

    #[inline(always)]
    pub fn prefetch(self) {
        match self {
            Self::Dense(values) => {
                (0..values.len()).step_by(LANES).for_each(|at| prefetch(values, at, 0))
            }
            Self::Sparse(lines, index) => lines.prefetch(index, 0),
        }
    }

    /// Writes every entry, the zeros too.
    pub fn write(self, out: &mut [f64]) {
        match self {
            Self::Dense(values) => out.copy_from_slice(values),
            Self::Sparse(lines, index) => {
                out.fill(0.0);
                lines.add_to(index, 1.0, out);
            }
        }
    }

    /// Each stored entry's column and value.
    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (usize, f64)> {
        let (dense, sparse) = match self {
            Self::Dense(values) => (values, None),
            Self::Sparse(lines, index) => (&[][..], Some(lines.entries(index))),
        };
        dense.iter().copied().enumerate().chain(sparse.into_iter().flatten())
    }
}

impl<'a> Tile<'a> {
    #[inline(always)]
    pub fn row(self, index: usize, width: usize) -> Row<'a> {
        match self {
            Self::Dense(values) => Row::Dense(&values[index * width..][..width]),
            Self::Sparse(lines, _) => Row::Sparse(lines, index),
        }
    }

    /// The rows, of this `width`, as sparse ones. Dense rows lose their zeros.
    pub fn compressed(self, width: usize, store: &'a mut TileStore) -> SparseLines<'a, f64> {
        let dense = match self {
            Self::Sparse(lines, _) => return lines,
            Self::Dense(values) => values,
        };
        let TileStore { starts, indices, values } = store;
        indices.resize(dense.len(), 0);
        values.resize(dense.len(), 0.0);
        starts.clear();
        starts.push(0);
        let mut kept = 0;
        vectorised!(simd => for row in dense.chunks_exact(width) {
            for (word, part) in row.chunks(64).enumerate() {
                let (whole, rest) = part.as_chunks::<LANES>();
                let mut present = 0u64;
                for (k, entries) in whole.iter().enumerate() {
                    prefetch(entries, 0, dense.len());
                    present |= (!load(simd, entries, 0).simd_eq(0.0)).to_bitmask() << (k * LANES);
                }
                for (k, &entry) in rest.iter().enumerate() {
                    present |= u64::from(entry != 0.0) << (whole.len() * LANES + k);
                }
                while present != 0 {
                    let j = 64 * word + present.trailing_zeros() as usize;
                    (indices[kept], values[kept]) = (j as u32, row[j]);
                    (kept, present) = (kept + 1, present & (present - 1));
                }
            }
            starts.push(kept);
        });
        // SAFETY: each of the first `kept` indices has just been used on a row of this width.
        unsafe { SparseLines::new(starts, &starts[1..], &indices[..kept], values, width) }
    }

    /// Whether no entry is NaN or above `limit` in magnitude.
    pub fn is_within(self, limit: f64) -> bool {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        vectorised!(_ => values.iter().map(|value| usize::from(value.abs() <= limit)).sum::<usize>())
            == values.len()
    }
}
