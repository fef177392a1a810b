//! Weighted Gram matrices of chosen columns.

use std::ops::Range;

use ndarray::Array2;

use super::ColumnBlock;
use crate::kernels::gram::try_add_gram;
use crate::kernels::{Buffer, LANES, matrix};
use crate::runtime::{Monitor, Result, parallel};

/// Two columns stand before the chosen ones: ones, and the target (zeros without one).
pub const BORDER: usize = 2;
/// One multiply-add of a dense matrix product.
pub const DENSE_GRAM_NS: f64 = 0.03;
/// Rows in a tile: enough that the product, not the update of the result, takes the time.
const TILE_ROWS: usize = 256;

/// A' diag(weights) A for A = [1, target, X[:, columns] - centres].
#[derive(Clone, Copy)]
pub struct GramRequest<'a> {
    pub columns: &'a [usize],
    /// From [`crate::design::ColumnBlock::centres`] or zero, one for each of `columns`.
    pub centres: &'a [f64],
    pub weights: &'a [f64],
    pub target: Option<&'a [f64]>,
    /// The first row wanted: 0, or one past the border where the earlier rows are known.
    pub from: usize,
}

impl GramRequest<'_> {
    pub fn width(&self) -> usize {
        BORDER + self.columns.len()
    }
}

/// The wanted rows of the Gram matrix, each at its full width. Rows of X without weight cost
/// nothing.
pub fn gram(
    design: &dyn ColumnBlock,
    request: &GramRequest,
    monitor: &Monitor,
) -> Result<Array2<f64>> {
    let (width, from) = (request.width(), request.from);
    let len = (width - from) * width;
    let cost = design.costs().pass + design.costs().gram_entry * len as f64 / 2.0;
    // Each task has a result of its own, which must be small beside X and beside its work.
    let most = (design.costs().workspace.min(cost as usize / 8) / len.max(1)).clamp(1, 32);
    let tasks = parallel::split(0..design.n_rows(), cost, most);
    let mut total = parallel::sum_of_parts(tasks, len, |rows, out| {
        design.add_gram(rows, request, out, monitor)
    })?;

    // Sums mirrored places, in squares that fit the cache.
    for rows in parallel::blocks(from..width, 16) {
        for b in from..rows.end {
            for a in rows.start.max(b + 1)..rows.end {
                let (lower, upper) = ((a - from) * width + b, (b - from) * width + a);
                total[lower] += total[upper];
                total[upper] = total[lower];
            }
        }
    }
    Ok(Array2::from_shape_vec((width - from, width), total).expect("it has that length"))
}

/// Writes the chosen columns of some rows, centred and times each row's scale, after a tile's border.
type Pack<'a> = &'a dyn Fn(&[usize], &[f64], &mut [f64]);

pub(super) fn add_gram_by_tiles(
    rows: Range<usize>,
    request: &GramRequest,
    row_major: bool,
    out: &mut [f64],
    monitor: &Monitor,
    pack: Pack,
) -> Result<()> {
    let width = request.width();
    // With few rows, the tile and the copies that the product makes would rival X in size.
    let tile_rows = (rows.len() / 8).clamp(64, TILE_ROWS.max(width / 4));
    let mut storage = Buffer::zeros(tile_rows.min(rows.len()) * width + LANES)?;
    let mut weighted_rows = rows.filter(|&row| request.weights[row] > 0.0);
    loop {
        let rows: Vec<usize> = weighted_rows.by_ref().take(tile_rows).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let scales: Vec<f64> = rows.iter().map(|&row| request.weights[row].sqrt()).collect();
        let tile = &mut storage[..rows.len() * width];
        pack(&rows, &scales, tile);
        let (row_step, column_step) = if row_major { (width, 1) } else { (1, rows.len()) };
        for (k, (&row, &scale)) in rows.iter().zip(&scales).enumerate() {
            tile[k * row_step] = scale;
            tile[k * row_step + column_step] =
                request.target.map_or(0.0, |target| scale * target[row]);
        }
        if !(row_major && try_add_gram(&storage, rows.len(), width, request.from, out)) {
            matrix::add_gram(&storage[..rows.len() * width], width, row_major, request.from, out);
        }
        monitor.check()?;
    }
}
