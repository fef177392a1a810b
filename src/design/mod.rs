//! The data matrix X behind one interface. Methods work on a block of rows or a column at a time,
//! so dispatch is cheap and only the kernels are compiled for each layout and type.

mod centred;
mod compressed;
mod dense;
mod gram;
mod moments;
mod predict;
mod products;
mod repeated;
mod sparse;
mod stack;
mod sweep;
pub mod table;
#[cfg(test)]
mod tests;
mod tile;

use std::ops::Range;

pub use centred::Centring;
pub use compressed::Pattern;
pub use dense::Dense;
pub use gram::{BORDER, DENSE_GRAM_NS, GramRequest, gram};
pub use moments::{centre_of, centred_square, column_moments};
pub use predict::{predict, predict_each};
pub use products::{Centred, Scratch, row_gram};
pub use repeated::Repeated;
pub use sparse::Csr;
pub use stack::Stack;
pub use sweep::{Batch, Block, Sweep};
pub use tile::{AnyRow, Row, Tile, TileStore, row_squares, tile_len};

use crate::runtime::{Error, Monitor, Result};

/// Rough nanoseconds on one core. They choose algorithms and task sizes, so they depend on the
/// data's shape alone: a measured time would make results differ from run to run.
#[derive(Clone, Copy)]
pub struct Costs {
    /// X w and X' r together.
    pub pass: f64,
    /// The same work a column at a time, as in coordinate descent, which is also harder to share
    /// among threads.
    pub sweep: f64,
    /// One pair of columns in X' D X.
    pub gram_entry: f64,
    /// How many floats one of the solver's buffers may hold and stay small beside X.
    pub workspace: usize,
}

/// Some columns, and the sums over their rows that Newton's method needs. Operands of products hold one
/// vector (`lanes` is 1) or `LANES` interleaved ones.
pub trait ColumnBlock: Send + Sync {
    fn n_rows(&self) -> usize;
    fn n_columns(&self) -> usize;
    fn costs(&self) -> Costs;
    /// [`crate::kernels::Real::PRECISION`] of the type that it is stored in.
    fn precision(&self) -> f64;

    /// `out = X[rows] w`.
    fn multiply(&self, rows: Range<usize>, lanes: usize, w: &[f64], out: &mut [f64]);

    /// `out += X[rows, columns]' r`. `columns` is all of them unless [`Design::splits_by_column`].
    fn add_transposed(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        lanes: usize,
        r: &[f64],
        out: &mut [f64],
    );

    /// A value near each column's mean, to subtract before squaring. It is exact for a constant
    /// column, and 0 where subtracting would fill in a sparse one.
    fn centres(&self, weights: &[f64]) -> Vec<f64>;

    /// Adds the weighted sums of x - centre and of its square to `out[j]`.
    fn add_moments(
        &self,
        rows: Range<usize>,
        weights: &[f64],
        centres: &[f64],
        out: &mut [[f64; 2]],
    );

    /// Adds these rows' part of a Gram matrix to `out`, which holds zeros; see [`gram`]. Each pair of columns goes to
    /// one of its two mirrored places.
    fn add_gram(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()>;
}

/// Whole rows, for the methods that take one after another.
pub trait RowAccess: Sync {
    /// These rows, lent where they are stored that way and otherwise copied to `store`.
    fn tile<'s>(&'s self, rows: &[usize], store: &'s mut TileStore) -> Tile<'s>;

    /// Whether [`Self::tile`] copies nothing, if the rows are consecutive.
    fn lends_rows(&self) -> bool;

    /// Asks for these rows ahead of their [`Self::tile`].
    fn prefetch_rows(&self, rows: &[usize]);

    /// The fewest rows for which [`Self::tile`] is efficient.
    fn tile_rows(&self) -> usize {
        1
    }

    /// The lower triangle, by rows, of A diag(`weights`) A' for A = X[rows] - centres. `None` for a
    /// layout on which that is no faster than passes.
    fn row_gram(
        &self,
        _rows: &[usize],
        _centres: &[f64],
        _weights: &[f64],
        _monitor: &Monitor,
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}

/// A whole X: how a pass goes over it, and its parts.
pub trait Design: ColumnBlock + RowAccess {
    /// The number of entries that are stored.
    fn stored(&self) -> usize;

    /// How many rows to multiply at a time, so that X' r finds them in the cache after X w.
    fn block_rows(&self) -> usize;

    /// Whether threads should share out the columns of X' r, rather than its rows.
    fn splits_by_column(&self) -> bool;

    /// These rows without a copy, where the layout allows.
    fn view_rows(&self, rows: &[usize]) -> Option<Box<dyn Design + '_>>;

    /// A copy of these rows.
    fn take_rows(&self, rows: &[usize]) -> Result<Box<dyn Design>>;

    /// These columns, or `None` where a copy would cost more time or memory than it saves.
    fn take_columns(&self, columns: &[usize]) -> Result<Option<Box<dyn Design + '_>>>;

    /// Access by column, for coordinate descent.
    fn columns(&self) -> Result<&dyn Columns>;

    /// The row and column of an entry that is NaN or infinite.
    fn find_non_finite(&self) -> Option<(usize, usize)>;

    /// A NaN or an infinity in X reaches its row's prediction, whatever the coefficient.
    fn check_predictions(&self, predictions: &[f64]) -> Result<()> {
        if predictions.iter().all(|z| z.is_finite()) {
            return Ok(());
        }
        self.check_finite()?;
        Err(Error::Invalid("a prediction overflows float64: rescale X".into()))
    }

    fn check_finite(&self) -> Result<()> {
        self.find_non_finite().map_or(Ok(()), |(row, column)| {
            Err(Error::Invalid(format!("X contains NaN or infinity at row {row}, column {column}")))
        })
    }
}

pub trait Columns: Sync {
    fn dot(&self, column: usize, r: &[f64]) -> f64;

    /// `r[i] += scale * weights[i] * x[i, column]`.
    fn add_weighted(&self, column: usize, scale: f64, weights: &[f64], r: &mut [f64]);
}

/// Whether the indices count up by one, so that they can be read as a slice.
fn is_run(indices: &[usize]) -> bool {
    !indices.is_empty() && indices.windows(2).all(|pair| pair[1] == pair[0] + 1)
}
