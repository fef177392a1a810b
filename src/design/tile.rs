//! A few rows at a time, in `f64`, for learners that take one row after another.

use crate::kernels::sparse::SparseLines;
use crate::kernels::vectorised;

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

impl Tile<'_> {
    /// Whether no entry is NaN or above `limit` in magnitude.
    pub fn is_within(self, limit: f64) -> bool {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        vectorised!(_ => values.iter().map(|value| usize::from(value.abs() <= limit)).sum::<usize>())
            == values.len()
    }
}
