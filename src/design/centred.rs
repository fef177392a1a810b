//! Products with X - centres that keep their digits when large terms cancel, as they do on nearly
//! equal columns. They take several times as long as the plain ones.

use std::ops::Range;

use super::{Design, TileStore};
use crate::kernels::compensated::add_product;
use crate::kernels::{LANES, add_scaled, vectorised};

/// The two products of a pass: plain, or about these centres, which [`crate::design::ColumnBlock::centres`] gave.
#[derive(Clone, Copy)]
pub struct Centring<'a>(pub Option<&'a [f64]>);

impl Centring<'_> {
    /// As [`crate::design::ColumnBlock::multiply`].
    pub(super) fn multiply(
        self,
        design: &dyn Design,
        rows: Range<usize>,
        lanes: usize,
        w: &[f64],
        out: &mut [f64],
    ) {
        match (self.0, lanes) {
            (None, _) => design.multiply(rows, lanes, w, out),
            (Some(centres), 1) => multiply::<1>(design, rows, centres, w, out),
            (Some(centres), _) => multiply::<LANES>(design, rows, centres, w, out),
        }
    }

    /// The entries that each lane of X' r takes while it is summed. With centres, the sum of r follows
    /// those of the columns, and the roundings of them all follow that.
    pub(super) fn room(self, n_columns: usize) -> usize {
        if self.0.is_some() { 2 * (n_columns + 1) } else { n_columns }
    }

    /// As [`crate::design::ColumnBlock::add_transposed`], on all columns.
    pub(super) fn add_transposed(
        self,
        design: &dyn Design,
        rows: Range<usize>,
        lanes: usize,
        r: &[f64],
        out: &mut [f64],
    ) {
        match (self.0, lanes) {
            (None, _) => design.add_transposed(rows, 0..design.n_columns(), lanes, r, out),
            (Some(centres), 1) => add_transposed::<1>(design, rows, centres, r, out),
            (Some(centres), _) => add_transposed::<LANES>(design, rows, centres, r, out),
        }
    }

    /// Adds the other tasks' X' r to the first one's.
    pub(super) fn add_up<'p>(self, total: &mut [f64], others: impl Iterator<Item = &'p [f64]>) {
        if self.0.is_none() {
            return others.for_each(|part| add_scaled(total, 1.0, part));
        }
        let (sums, errors) = total.split_at_mut(total.len() / 2);
        for part in others.flat_map(|part| part.chunks(part.len() / 2)) {
            (0..sums.len()).for_each(|k| add_product(&mut sums[k], &mut errors[k], 1.0, part[k]));
        }
        add_scaled(sums, 1.0, errors);
    }

    /// What the products subtract from this column.
    pub fn of(self, column: usize) -> f64 {
        self.0.map_or(0.0, |centres| centres[column])
    }
}

fn multiply<const N: usize>(
    design: &dyn Design,
    rows: Range<usize>,
    centres: &[f64],
    w: &[f64],
    out: &mut [f64],
) {
    let (w, mut store) = (w.as_chunks::<N>().0, TileStore::default());
    let tile = design.tile(&rows.collect::<Vec<_>>(), &mut store);
    vectorised!(_ => {
        let (mut first, mut first_error) = ([0.0; N], [0.0; N]);
        for (&centre, w) in centres.iter().zip(w).filter(|pair| *pair.0 != 0.0) {
            for k in 0..N {
                add_product(&mut first[k], &mut first_error[k], -centre, w[k]);
            }
        }
        for (i, out) in out.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            let (mut sum, mut error) = (first, first_error);
            for (j, x) in tile.row(i, centres.len()).entries() {
                for k in 0..N {
                    add_product(&mut sum[k], &mut error[k], x, w[j][k]);
                }
            }
            for k in 0..N {
                out[k] = sum[k] + error[k];
            }
        }
    })
}

/// A column with a centre is stored in every row that has weight, and r is 0 in the others.
fn add_transposed<const N: usize>(
    design: &dyn Design,
    rows: Range<usize>,
    centres: &[f64],
    r: &[f64],
    out: &mut [f64],
) {
    let (sums, errors) = out.as_chunks_mut::<N>().0.split_at_mut(centres.len() + 1);
    let mut store = TileStore::default();
    let tile = design.tile(&rows.collect::<Vec<_>>(), &mut store);
    vectorised!(_ => for (i, r) in r.as_chunks::<N>().0.iter().enumerate() {
        let entries = tile.row(i, centres.len()).entries().map(|(j, x)| (j, x - centres[j]));
        for (j, x) in entries.chain([(centres.len(), 1.0)]) {
            for k in 0..N {
                add_product(&mut sums[j][k], &mut errors[j][k], x, r[k]);
            }
        }
    })
}
