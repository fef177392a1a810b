//! [X - means, 1] repeated along a diagonal, once for each target, without a copy of X. Several targets
//! are then one, so that any loss and solver can take a penalty that joins them.

use std::ops::Range;

use super::{
    BORDER, ColumnBlock, Columns, Costs, Dense, Design, GramRequest, RowAccess, Tile, TileStore,
};
use crate::kernels::sparse::SparseLines;
use crate::kernels::{LANES, add_scaled, sum};
use crate::runtime::{Monitor, Result, filled};

pub struct Repeated<'a> {
    whole: &'a dyn Design,
    /// Some of X's columns, if not all.
    narrowed: Option<Box<dyn Design + 'a>>,
    means: Vec<f64>,
    centres: Vec<f64>,
    has_ones: bool,
    count: usize,
}

impl<'a> Repeated<'a> {
    /// `centres` are X's own, or zeros where `means` are.
    pub fn new(
        whole: &'a dyn Design,
        (means, centres): (Vec<f64>, Vec<f64>),
        count: usize,
    ) -> Self {
        Self { whole, narrowed: None, means, centres, has_ones: true, count }
    }

    fn inner(&self) -> &dyn Design {
        self.narrowed.as_deref().unwrap_or(self.whole)
    }

    /// The columns of one copy.
    fn width(&self) -> usize {
        self.means.len() + usize::from(self.has_ones)
    }

    /// The rows of a copy, among all rows.
    fn rows_of(&self, copy: usize) -> Range<usize> {
        copy * self.whole.n_rows()..(copy + 1) * self.whole.n_rows()
    }

    /// Each copy that these rows meet, with its rows of X and where those stand among the given ones.
    fn runs(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
        let n = self.whole.n_rows();
        (rows.start / n..rows.end.div_ceil(n)).map(move |copy| {
            let (start, end) = (rows.start.max(copy * n), rows.end.min((copy + 1) * n));
            (copy, start - copy * n..end - copy * n, start - rows.start..end - rows.start)
        })
    }

    fn each_entry(&self, row: usize, store: &mut TileStore, mut take: impl FnMut(usize, f64)) {
        let (n, d) = (self.whole.n_rows(), self.means.len());
        let mut values: Vec<f64> =
            self.means.iter().map(|mean| -mean).chain(self.has_ones.then_some(1.0)).collect();
        self.inner().tile(&[row % n], store).row(0, d).entries().for_each(|(j, x)| values[j] += x);
        values.into_iter().enumerate().for_each(|(j, x)| take(row / n * self.width() + j, x));
    }
}

impl ColumnBlock for Repeated<'_> {
    fn n_rows(&self) -> usize {
        self.count * self.whole.n_rows()
    }

    fn n_columns(&self) -> usize {
        self.count * self.width()
    }

    fn costs(&self) -> Costs {
        let (own, count) = (self.inner().costs(), self.count as f64);
        let ones = 0.5 * self.n_rows() as f64;
        // Only one pair of columns in `count` lies in one copy.
        let gram_entry = own.gram_entry / count + 1.0;
        Costs {
            pass: count * own.pass + ones,
            sweep: count * own.sweep + ones * self.width() as f64,
            gram_entry,
            ..own
        }
    }

    fn precision(&self) -> f64 {
        self.whole.precision()
    }

    fn multiply(&self, rows: Range<usize>, lanes: usize, w: &[f64], out: &mut [f64]) {
        for (copy, rows, at) in self.runs(rows) {
            let own = &w[copy * self.width() * lanes..][..self.width() * lanes];
            let ((w, intercepts), out) = (
                own.split_at(self.means.len() * lanes),
                &mut out[at.start * lanes..at.end * lanes],
            );
            self.inner().multiply(rows, lanes, w, out);
            let mut levels = [0.0; LANES];
            levels[..intercepts.len()].copy_from_slice(intercepts);
            for (w, mean) in w.chunks_exact(lanes).zip(&self.means) {
                levels.iter_mut().zip(w).for_each(|(level, w)| *level -= mean * w);
            }
            for row in out.chunks_exact_mut(lanes) {
                row.iter_mut().zip(levels).for_each(|(z, level)| *z += level);
            }
        }
    }

    fn add_transposed(
        &self,
        rows: Range<usize>,
        _: Range<usize>,
        lanes: usize,
        r: &[f64],
        out: &mut [f64],
    ) {
        for (copy, rows, at) in self.runs(rows) {
            let own = &mut out[copy * self.width() * lanes..][..self.width() * lanes];
            let ((out, ones), r) =
                (own.split_at_mut(self.means.len() * lanes), &r[at.start * lanes..at.end * lanes]);
            self.inner().add_transposed(rows, 0..self.means.len(), lanes, r, out);
            let mut totals = [0.0; LANES];
            for row in r.chunks_exact(lanes) {
                totals.iter_mut().zip(row).for_each(|(total, r)| *total += r);
            }
            for (out, mean) in out.chunks_exact_mut(lanes).zip(&self.means) {
                out.iter_mut().zip(totals).for_each(|(out, total)| *out -= mean * total);
            }
            ones.iter_mut().zip(totals).for_each(|(out, total)| *out += total);
        }
    }

    /// The columns are centred already, so no sum about anything but 0 is ever asked for.
    fn centres(&self, _: &[f64]) -> Vec<f64> {
        vec![0.0; self.n_columns()]
    }

    fn add_moments(&self, rows: Range<usize>, weights: &[f64], _: &[f64], out: &mut [[f64; 2]]) {
        for (copy, rows, _) in self.runs(rows) {
            let (weights, mut own) =
                (&weights[self.rows_of(copy)], vec![[0.0; 2]; self.means.len()]);
            self.inner().add_moments(rows.clone(), weights, &self.centres, &mut own);
            let total = sum(&weights[rows]);
            let shifts = self.means.iter().zip(&self.centres).map(|(mean, centre)| mean - centre);
            let shifted = own.into_iter().zip(shifts).map(|([sum, square], shift)| {
                [sum - shift * total, (square - shift * (2.0 * sum - shift * total)).max(0.0)]
            });
            let outs = &mut out[copy * self.width()..][..self.width()];
            outs.iter_mut()
                .zip(shifted.chain([[total; 2]]))
                .for_each(|(out, own)| add_scaled(out, 1.0, &own));
        }
    }

    fn add_gram(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        for (copy, rows, _) in self.runs(rows) {
            // Each column's place in the result, its place in X's matrix, and its mean less its centre.
            let (mut places, mut columns) = (vec![(0, 0, 0.0), (1, 1, 0.0)], Vec::new());
            let own = request.columns.iter().enumerate().filter(|own| own.1 / self.width() == copy);
            for (k, j) in own.map(|(k, index)| (BORDER + k, index % self.width())) {
                places.push(match self.means.get(j) {
                    Some(mean) => (k, BORDER + columns.len(), mean - self.centres[j]),
                    None => (k, 0, 0.0),
                });
                columns.extend((j < self.means.len()).then_some(j));
            }
            let centres: Vec<f64> = columns.iter().map(|&j| self.centres[j]).collect();
            let (weights, target) = (
                &request.weights[self.rows_of(copy)],
                request.target.map(|y| &y[self.rows_of(copy)]),
            );
            let inner =
                GramRequest { columns: &columns, centres: &centres, weights, target, from: 0 };
            let (width, mut gram) = (inner.width(), filled(0.0, inner.width().pow(2))?);
            self.inner().add_gram(rows, &inner, &mut gram, monitor)?;
            let at = |a: usize, b: usize| {
                gram[a * width + b] + if a == b { 0.0 } else { gram[b * width + a] }
            };
            for (k, &(row, a, own)) in
                places.iter().enumerate().filter(|own| own.1.0 >= request.from)
            {
                for &(column, b, other) in &places[..=k] {
                    out[(row - request.from) * request.width() + column] +=
                        at(a, b) - own * at(0, b) - other * (at(0, a) - own * at(0, 0));
                }
            }
        }
        Ok(())
    }
}

impl RowAccess for Repeated<'_> {
    fn tile<'s>(&'s self, rows: &[usize], store: &'s mut TileStore) -> Tile<'s> {
        let (TileStore { starts, indices, values }, mut inner) = (store, TileStore::default());
        starts.splice(.., (0..=rows.len()).map(|i| i * self.width()));
        indices.clear();
        values.clear();
        for &row in rows {
            assert!(row < self.n_rows());
            self.each_entry(row, &mut inner, |j, x| {
                indices.push(j as u32);
                values.push(x);
            });
        }
        // SAFETY: each index lies in the copy of its row, which has just been checked.
        Tile::Sparse(
            unsafe { SparseLines::new(starts, &starts[1..], indices, values, self.n_columns()) },
            values,
        )
    }

    fn lends_rows(&self) -> bool {
        false
    }

    fn prefetch_rows(&self, _: &[usize]) {}
}

impl Design for Repeated<'_> {
    fn stored(&self) -> usize {
        self.count * self.inner().stored() + self.n_rows()
    }

    /// Each block also goes over all of X's means, which must cost little beside its entries.
    fn block_rows(&self) -> usize {
        let least = 16 * self.means.len() * self.whole.n_rows() / self.inner().stored().max(1);
        self.inner().block_rows().max(least.clamp(64, 1 << 16).next_multiple_of(LANES))
    }

    fn splits_by_column(&self) -> bool {
        false
    }

    fn view_rows(&self, _: &[usize]) -> Option<Box<dyn Design + '_>> {
        None
    }

    fn take_rows(&self, rows: &[usize]) -> Result<Box<dyn Design>> {
        let (mut values, mut store) =
            (filled(0.0, rows.len() * self.n_columns())?, TileStore::default());
        for (&row, out) in rows.iter().zip(values.chunks_exact_mut(self.n_columns())) {
            self.each_entry(row, &mut store, |j, x| out[j] = x);
        }
        Ok(Box::new(Dense::new(values, rows.len(), self.n_columns(), true)))
    }

    /// Only where every copy keeps the same columns.
    fn take_columns(&self, columns: &[usize]) -> Result<Option<Box<dyn Design + '_>>> {
        let first = &columns[..columns.len() / self.count];
        let repeats =
            (0..self.count).flat_map(|copy| first.iter().map(move |j| copy * self.width() + j));
        let kept: Vec<usize> = first.iter().copied().filter(|&j| j < self.means.len()).collect();
        if kept.is_empty()
            || !repeats.eq(columns.iter().copied())
            || first.last() >= Some(&self.width())
        {
            return Ok(None);
        }
        let take = |all: &[f64]| kept.iter().map(|&j| all[j]).collect();
        Ok(self.inner().take_columns(&kept)?.map(|narrowed| {
            let (means, centres, has_ones) =
                (take(&self.means), take(&self.centres), kept.len() < first.len());
            Box::new(Repeated { narrowed: Some(narrowed), means, centres, has_ones, ..*self }) as _
        }))
    }

    fn columns(&self) -> Result<&dyn Columns> {
        self.inner().columns().map(|_| self as _)
    }

    fn find_non_finite(&self) -> Option<(usize, usize)> {
        self.whole.find_non_finite()
    }
}

type Column<'a> = (&'a dyn Columns, usize);

impl Repeated<'_> {
    /// A column's rows; its column of X, unless it is of ones; and the number that it adds to that.
    fn locate(&self, column: usize) -> (Range<usize>, Option<Column<'_>>, f64) {
        let (j, all) =
            (column % self.width(), self.inner().columns().expect("`columns` has made them"));
        let mean = self.means.get(j);
        (
            self.rows_of(column / self.width()),
            mean.map(|_| (all, j)),
            mean.map_or(1.0, |mean| -mean),
        )
    }
}

impl Columns for Repeated<'_> {
    fn dot(&self, column: usize, r: &[f64]) -> f64 {
        let (rows, own, level) = self.locate(column);
        level * sum(&r[rows.clone()]) + own.map_or(0.0, |(all, j)| all.dot(j, &r[rows]))
    }

    fn add_weighted(&self, column: usize, scale: f64, weights: &[f64], r: &mut [f64]) {
        let (rows, own, level) = self.locate(column);
        let (weights, r) = (&weights[rows.clone()], &mut r[rows]);
        add_scaled(r, scale * level, weights);
        own.into_iter().for_each(|(all, j)| all.add_weighted(j, scale, weights, r));
    }
}
