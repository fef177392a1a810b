//! A contiguous matrix, in C or Fortran order.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use super::gram::{DENSE_GRAM_NS, add_gram_by_tiles};
use super::moments::{add_moment, centre_rows, median};
use super::{
    BORDER, ColumnBlock, Columns, Costs, Design, GramRequest, RowAccess, Tile, TileStore, is_run,
};
use crate::kernels::lines::{Lines, prefetch};
use crate::kernels::{Buffer, Real, dot, matrix, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel, reserved};

/// A copy of columns may always take this much, or an eighth of the matrix if that is more.
const SMALL_COPY_BYTES: usize = 4 << 20;

/// A column of a C-ordered matrix touches a page a row. Beyond this many they overflow the address
/// cache, and reading in place is ten times slower than from a copy.
const STRIDED_ROWS: usize = 1024;

/// Columns in a tile of [`RowAccess::row_gram`].
const TILE_COLUMNS: usize = 192;

pub struct Dense<'a, T: Real> {
    values: Cow<'a, [T]>,
    n_rows: usize,
    n_columns: usize,
    row_major: bool,
    /// The lines of `values` that make up this matrix, if not all.
    picks: Option<Vec<usize>>,
    by_columns: OnceLock<Box<Dense<'static, T>>>,
}

impl<'a, T: Real> Dense<'a, T> {
    pub fn new(
        values: impl Into<Cow<'a, [T]>>,
        n_rows: usize,
        n_columns: usize,
        row_major: bool,
    ) -> Self {
        let values = values.into();
        assert_eq!(values.len(), n_rows * n_columns);
        Self { values, n_rows, n_columns, row_major, picks: None, by_columns: OnceLock::new() }
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> T {
        if self.row_major { self.line(row)[column] } else { self.line(column)[row] }
    }

    fn lines(&self, rows: Range<usize>, columns: Range<usize>) -> Lines<'_, T> {
        let (lines, along, stride) = match self.row_major {
            true => (rows, columns, self.n_columns),
            false => (columns, rows, self.n_rows),
        };
        let ahead = match (along.len() > 256, self.row_major) {
            (true, false) => along.len().min(1024),
            // Short rows are read twice, a block at a time; the next blocks load meanwhile.
            (_, true) if along.len() <= 1024 => 2 * self.block_rows() * stride,
            _ => 128,
        };
        let picks = self.picks.as_ref().map(|picks| &picks[lines.clone()]);
        let start = along.start + if picks.is_some() { 0 } else { lines.start * stride };
        let values = &self.values[start.min(self.values.len())..];
        Lines { values, stride, picks, count: lines.len(), len: along.len(), ahead }
    }

    /// Row `index` in C order, column `index` in Fortran order.
    #[inline(always)]
    fn line(&self, index: usize) -> &[T] {
        let len = if self.row_major { self.n_columns } else { self.n_rows };
        &self.values[self.picks.as_ref().map_or(index, |picks| picks[index]) * len..][..len]
    }

    /// A view of some lines; the caller sets their count.
    fn picked(&self, lines: &[usize]) -> Dense<'_, T> {
        let picks = lines
            .iter()
            .map(|&line| self.picks.as_ref().map_or(line, |picks| picks[line]))
            .collect();
        Dense {
            values: Cow::Borrowed(&self.values),
            picks: Some(picks),
            by_columns: OnceLock::new(),
            ..*self
        }
    }

    /// From C order to Fortran order.
    fn copy_columns(&self, columns: &[usize]) -> Result<Dense<'static, T>> {
        let n = self.n_rows;
        let len = n * columns.len();
        let mut values = filled(T::default(), len)?;
        let tasks = parallel::split(0..columns.len(), 3.0 * len as f64, 8);
        parallel::map(parallel::with_outputs(tasks, n, &mut values), |(part, out)| {
            // A few rows at a time, so that their pages stay in the address cache.
            for rows in parallel::blocks(0..n, 16) {
                let lines: Vec<&[T]> = rows.clone().map(|i| self.line(i)).collect();
                for (&j, out) in columns[part.clone()].iter().zip(out.chunks_exact_mut(n)) {
                    for (line, out) in lines.iter().zip(&mut out[rows.clone()]) {
                        *out = line[j];
                    }
                }
            }
        });
        Ok(Dense::new(values, n, columns.len(), false))
    }

    /// Writes `scales[k] * (x[rows[k], j] - centre_j)` into a tile in this matrix's order.
    #[inline(always)]
    fn pack(&self, request: &GramRequest, rows: &[usize], scales: &[f64], tile: &mut [f64]) {
        let GramRequest { columns, centres, .. } = *request;
        if self.row_major {
            let whole = is_run(columns);
            let outs = tile.chunks_exact_mut(BORDER + columns.len());
            for ((&row, &scale), out) in rows.iter().zip(scales).zip(outs) {
                if self.n_columns <= 8 * columns.len() {
                    let ahead = self.n_columns * (2048 / self.n_columns + 1);
                    (0..self.n_columns)
                        .step_by(64 / size_of::<T>())
                        .for_each(|at| prefetch(self.line(row), at, ahead));
                }
                let (line, out) = (self.line(row), out[BORDER..].iter_mut().zip(centres));
                if whole {
                    out.zip(&line[columns[0]..])
                        .for_each(|((out, c), &x)| *out = scale * (x.into() - c));
                } else {
                    out.zip(columns).for_each(|((out, c), &j)| *out = scale * (line[j].into() - c));
                }
            }
        } else {
            let whole = is_run(rows);
            let outs = tile.chunks_exact_mut(rows.len()).skip(BORDER);
            for ((&column, &c), out) in columns.iter().zip(centres).zip(outs) {
                let (line, out) = (self.line(column), out.iter_mut().zip(scales));
                if whole {
                    out.zip(&line[rows[0]..])
                        .for_each(|((out, scale), &x)| *out = scale * (x.into() - c));
                } else {
                    out.zip(rows)
                        .for_each(|((out, scale), &i)| *out = scale * (line[i].into() - c));
                }
            }
        }
    }
}

impl<T: Real> ColumnBlock for Dense<'_, T> {
    fn n_rows(&self) -> usize {
        self.n_rows
    }

    fn n_columns(&self) -> usize {
        self.n_columns
    }

    fn costs(&self) -> Costs {
        let stored = self.stored() as f64;
        Costs {
            pass: 0.35 * stored,
            sweep: if self.row_major { 1.5 * stored } else { 0.7 * stored },
            workspace: self.stored() * size_of::<T>() / size_of::<f64>() / 14,
            gram_entry: DENSE_GRAM_NS * self.n_rows as f64,
        }
    }

    fn precision(&self) -> f64 {
        T::PRECISION
    }

    fn multiply(&self, rows: Range<usize>, lanes: usize, w: &[f64], out: &mut [f64]) {
        let lines = self.lines(rows, 0..self.n_columns);
        if self.row_major {
            lines.dots(lanes, w, out);
        } else {
            out.fill(0.0);
            lines.add_combination(lanes, w, out);
        }
    }

    fn add_transposed(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        lanes: usize,
        r: &[f64],
        out: &mut [f64],
    ) {
        let lines = self.lines(rows, columns);
        if self.row_major {
            lines.add_combination(lanes, r, out)
        } else {
            lines.add_dots(lanes, r, out)
        }
    }

    fn centres(&self, weights: &[f64]) -> Vec<f64> {
        let rows = centre_rows(weights);
        (0..self.n_columns).map(|j| median(rows.map(|i| self.at(i, j).into()))).collect()
    }

    fn add_moments(
        &self,
        rows: Range<usize>,
        weights: &[f64],
        centres: &[f64],
        out: &mut [[f64; 2]],
    ) {
        let lines = self.lines(rows.clone(), 0..self.n_columns);
        let weights = &weights[rows];
        vectorised!(_ => if self.row_major {
            for (i, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
                for ((sums, &x), centre) in out.iter_mut().zip(lines.line(i)).zip(centres) {
                    add_moment(sums, weight, x.into() - centre);
                }
            }
        } else {
            for (j, (sums, centre)) in out.iter_mut().zip(centres).enumerate() {
                let mut partial = [[0.0; 2]; 8];
                for (xs, weights) in lines.line(j).chunks(8).zip(weights.chunks(8)) {
                    for ((sums, &x), &weight) in partial.iter_mut().zip(xs).zip(weights) {
                        add_moment(sums, weight, x.into() - centre);
                    }
                }
                partial.iter().for_each(|part| *sums = [sums[0] + part[0], sums[1] + part[1]]);
            }
        })
    }

    fn add_gram(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        add_gram_by_tiles(rows, request, self.row_major, out, monitor, &|rows, scales, tile| {
            let cost = if self.row_major { 0.5 * tile.len() as f64 } else { 0.0 };
            let tasks = parallel::split(0..rows.len(), cost, 8);
            parallel::map(
                parallel::with_outputs(tasks, request.width(), tile),
                |(part, tile)| vectorised!(_ => self.pack(request, &rows[part.clone()], &scales[part], tile)),
            );
        })
    }
}

impl<T: Real> RowAccess for Dense<'_, T> {
    fn row_gram(
        &self,
        rows: &[usize],
        centres: &[f64],
        weights: &[f64],
        monitor: &Monitor,
    ) -> Result<Option<Vec<f64>>> {
        let (n, scales): (_, Vec<f64>) =
            (rows.len(), weights.iter().map(|weight| weight.sqrt()).collect());
        let cost = DENSE_GRAM_NS * (n * n * self.n_columns) as f64 / 2.0;
        let most = (self.costs().workspace / (n * n)).clamp(1, 32);
        let gram = parallel::sum_of_parts(
            parallel::split(0..self.n_columns, cost, most),
            n * n,
            |columns, out| {
                let mut storage = Buffer::zeros(TILE_COLUMNS * n)?;
                for columns in parallel::blocks(columns, TILE_COLUMNS) {
                    let tile = &mut storage[..columns.len() * n];
                    let (centres, scales) = (&centres[columns.clone()], &scales[columns.clone()]);
                    vectorised!(_ => if self.row_major {
                        for (&i, out) in rows.iter().zip(tile.chunks_exact_mut(columns.len())) {
                            let entries = self.line(i)[columns.clone()].iter().zip(centres).zip(scales);
                            out.iter_mut().zip(entries).for_each(|(out, ((&x, c), scale))| *out = scale * (x.into() - c));
                        }
                    } else {
                        for (k, out) in tile.chunks_exact_mut(n).enumerate() {
                            let line = self.line(columns.start + k);
                            out.iter_mut().zip(rows).for_each(|(out, &i)| *out = scales[k] * (line[i].into() - centres[k]));
                        }
                    });
                    matrix::add_gram(tile, n, !self.row_major, 0, out);
                    monitor.check()?;
                }
                Ok(())
            },
        );
        gram.map(Some)
    }

    fn tile<'s>(&'s self, rows: &[usize], store: &'s mut TileStore) -> Tile<'s> {
        let d = self.n_columns;
        if let Some(values) = T::as_wide(&self.values).filter(|_| self.lends_rows() && is_run(rows))
        {
            return Tile::Dense(&values[rows[0] * d..][..rows.len() * d]);
        }
        store.values.resize(rows.len() * d, 0.0);
        vectorised!(_ => if self.row_major {
            self.prefetch_rows(rows);
            for (&i, out) in rows.iter().zip(store.values.chunks_exact_mut(d)) {
                out.iter_mut().zip(self.line(i)).for_each(|(out, &x)| *out = x.into());
            }
        } else {
            for (j, line) in (0..d).map(|j| (j, self.line(j))) {
                rows.iter().enumerate().for_each(|(k, &i)| store.values[k * d + j] = line[i].into());
            }
        });
        Tile::Dense(&store.values)
    }

    fn lends_rows(&self) -> bool {
        T::as_wide(&self.values).is_some() && self.row_major && self.picks.is_none()
    }

    fn prefetch_rows(&self, rows: &[usize]) {
        for &i in rows.iter().filter(|_| self.row_major) {
            (0..self.n_columns.min(256))
                .step_by(64 / size_of::<T>())
                .for_each(|at| prefetch(self.line(i), at, 0));
        }
    }

    fn tile_rows(&self) -> usize {
        if self.row_major { 1 } else { 32 }
    }
}

impl<T: Real> Design for Dense<'_, T> {
    fn stored(&self) -> usize {
        self.n_rows * self.n_columns
    }

    fn block_rows(&self) -> usize {
        // By columns, a block needs runs long enough for the hardware to prefetch.
        if self.row_major { (4096 / self.n_columns.max(1)).clamp(16, 128) / 8 * 8 } else { 512 }
    }

    fn splits_by_column(&self) -> bool {
        self.n_columns > 2 * self.n_rows
    }

    fn view_rows(&self, rows: &[usize]) -> Option<Box<dyn Design + '_>> {
        self.row_major.then(|| Box::new(Dense { n_rows: rows.len(), ..self.picked(rows) }) as _)
    }

    fn take_rows(&self, rows: &[usize]) -> Result<Box<dyn Design>> {
        let mut values = reserved(rows.len() * self.n_columns)?;
        if self.row_major {
            rows.iter().for_each(|&i| values.extend_from_slice(self.line(i)));
        } else {
            for line in (0..self.n_columns).map(|j| self.line(j)) {
                values.extend(rows.iter().map(|&i| line[i]));
            }
        }
        Ok(Box::new(Dense::new(values, rows.len(), self.n_columns, self.row_major)))
    }

    fn take_columns(&self, columns: &[usize]) -> Result<Option<Box<dyn Design + '_>>> {
        if !self.row_major {
            return Ok(Some(Box::new(Dense { n_columns: columns.len(), ..self.picked(columns) })));
        }
        let len = self.n_rows * columns.len();
        let small = len * size_of::<T>() <= SMALL_COPY_BYTES && 2 * columns.len() <= self.n_columns;
        if !small && 8 * columns.len() > self.n_columns {
            return Ok(None);
        }
        Ok(Some(Box::new(self.copy_columns(columns)?)))
    }

    fn columns(&self) -> Result<&dyn Columns> {
        if !self.row_major || self.n_rows <= STRIDED_ROWS {
            return Ok(self);
        }
        if self.by_columns.get().is_none() {
            // Made outside the cell's lock, since it runs on the pool. A racing copy is dropped.
            let copy = self.copy_columns(&(0..self.n_columns).collect::<Vec<_>>())?;
            let _ = self.by_columns.set(Box::new(copy));
        }
        Ok(self.by_columns.get().map_or(self, |copy| &**copy))
    }

    fn find_non_finite(&self) -> Option<(usize, usize)> {
        (0..if self.row_major { self.n_rows } else { self.n_columns }).find_map(|line| {
            let along = self.line(line).iter().position(|&x| !x.into().is_finite())?;
            Some(if self.row_major { (line, along) } else { (along, line) })
        })
    }
}

impl<T: Real> Columns for Dense<'_, T> {
    fn dot(&self, column: usize, r: &[f64]) -> f64 {
        if !self.row_major {
            return dot(self.line(column), r);
        }
        r.iter().enumerate().map(|(i, r)| self.line(i)[column].into() * r).sum()
    }

    fn add_weighted(&self, column: usize, scale: f64, weights: &[f64], r: &mut [f64]) {
        let rows = r.iter_mut().zip(weights);
        if self.row_major {
            rows.enumerate()
                .for_each(|(i, (r, weight))| *r += scale * weight * self.line(i)[column].into());
        } else {
            vectorised!(_ => for ((r, weight), &x) in rows.zip(self.line(column)) {
                *r += scale * weight * x.into();
            })
        }
    }
}
