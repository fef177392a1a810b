//! Products of X - means with matrices of any width. Dense rows are centred first, and go through
//! a matrix product; sparse ones stay sparse.

use std::ops::Range;

use faer::reborrow::*;
use faer::{Mat, MatMut, MatRef};

use super::{Design, Tile, TileStore};
use crate::kernels::product::{add_product, column, column_mut, panels, set_product, zeros};
use crate::kernels::{add_scaled, add_scaled_with, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel};

const TILE_COLUMNS: usize = 320;

#[derive(Clone, Copy)]
pub struct Centred<'a> {
    pub design: &'a dyn Design,
    pub means: &'a [f64],
}

/// Where [`Centred`] copies rows.
#[derive(Default)]
pub struct Scratch {
    store: TileStore,
    centred: Vec<f64>,
}

/// W, in the layout that products with these rows take.
pub struct Coefficients {
    /// A column for each of X's.
    transposed: Mat<f64>,
    /// means' W.
    at_means: Vec<f64>,
    /// Panels of W's columns, each with the count of rows after which it is 0, as in a triangle.
    panels: Vec<(Range<usize>, usize)>,
}

impl Centred<'_> {
    /// Rows in a block: enough for a matrix product, and at most about 2 MB if they are copied.
    pub fn block_rows(&self) -> usize {
        let row = self.design.stored() / self.design.n_rows().max(1);
        if self.design.lends_rows() { 256 } else { ((1 << 18) / row.max(1)).clamp(64, 256) / 8 * 8 }
    }

    /// Gives `work` the centred rows, a few columns at a time so that they stay in the cache.
    fn dense(
        &self,
        values: &[f64],
        centred: &mut Vec<f64>,
        mut work: impl FnMut(Range<usize>, MatRef<f64>),
    ) {
        let (d, n) = (self.means.len(), values.len() / self.means.len());
        for columns in parallel::blocks(0..d, d.div_ceil(d.div_ceil(TILE_COLUMNS))) {
            let means = &self.means[columns.clone()];
            centred.resize(n * means.len(), 0.0);
            vectorised!(_ => for (out, row) in centred.chunks_exact_mut(means.len()).zip(values.chunks_exact(d)) {
                out.iter_mut().zip(&row[columns.start..]).zip(means).for_each(|((out, x), mean)| *out = x - mean);
            });
            work(columns, MatRef::from_row_major_slice(centred, n, means.len()));
        }
    }

    pub fn coefficients(&self, w: MatRef<f64>) -> Result<Coefficients> {
        let mut transposed = zeros(w.ncols(), w.nrows())?;
        transposed.copy_from(w.transpose());
        let at_means = &transposed * faer::ColRef::from_slice(self.means);
        let mut panels: Vec<(Range<usize>, usize)> = Vec::new();
        for own in parallel::blocks(0..w.ncols(), (w.ncols() / 8).max(24).next_multiple_of(8)) {
            let is_used =
                |j: usize| column(transposed.rb(), j)[own.clone()].iter().any(|&w| w != 0.0);
            match ((0..w.nrows()).rposition(is_used).map_or(1, |last| last + 1), panels.last_mut())
            {
                (depth, Some(last)) if last.1 == depth => last.0.end = own.end,
                (depth, _) => panels.push((own, depth)),
            }
        }
        Ok(Coefficients { at_means: at_means.iter().copied().collect(), transposed, panels })
    }

    /// Writes (X[rows] - means) W, for one block of rows.
    pub fn times(
        &self,
        rows: &[usize],
        w: &Coefficients,
        scratch: &mut Scratch,
        mut out: MatMut<f64>,
    ) {
        match self.design.tile(rows, &mut scratch.store) {
            Tile::Dense(values) => self.dense(values, &mut scratch.centred, |columns, x| {
                for (panel, depth) in w.panels.iter().filter(|own| own.1 > columns.start) {
                    let used = columns.start..columns.end.min(*depth);
                    let (x, own) = (
                        x.subcols(0, used.len()),
                        w.transposed.get(panel.clone(), used).transpose(),
                    );
                    let out = out.rb_mut().get_mut(.., panel.clone());
                    if columns.start == 0 {
                        set_product(out, x, own)
                    } else {
                        add_product(out, 1.0, x, own)
                    }
                }
            }),
            Tile::Sparse(lines, _) => vectorised!(simd => for i in 0..rows.len() {
                let sums = &mut scratch.centred;
                sums.clear();
                sums.extend(w.at_means.iter().map(|z| -z));
                for (j, x) in lines.entries(i) {
                    add_scaled_with(simd, sums, x, column(w.transposed.rb(), j));
                }
                sums.iter().enumerate().for_each(|(k, &z)| out[(i, k)] = z);
            }),
        }
    }

    /// R' (X[rows] - means), with a column for each of X's. R has a row for each of `rows`.
    pub fn transposed_times(
        &self,
        rows: &[usize],
        r: MatRef<f64>,
        monitor: &Monitor,
    ) -> Result<Mat<f64>> {
        let (d, k) = (self.means.len(), r.ncols());
        let cost = self.design.costs().pass * (1.0 + k as f64 / 8.0);
        // Threads share out R's columns, and the rows too where the result is small beside X.
        let by_rows =
            parallel::split(0..rows.len(), cost, (self.design.stored() / (2 * d * k)).clamp(1, 16));
        let width = if by_rows.len() > 1 { k } else { k.div_ceil(2).clamp(4, 256) };
        let mut parts = parallel::try_map(by_rows, |task| {
            let mut part = zeros(k, d)?;
            let panels = panels(part.rb_mut().transpose_mut(), width);
            parallel::try_map(panels, |(first, out)| {
                let (mut out, mut scratch) = (out.transpose_mut(), Scratch::default());
                for block in parallel::blocks(task.clone(), self.block_rows()) {
                    let own = r.get(block.clone(), first..first + out.nrows());
                    self.add_transposed(&rows[block], own, &mut scratch, out.rb_mut());
                    monitor.check()?;
                }
                Ok(())
            })?;
            Ok(part)
        })?;
        let first = parts.remove(0);
        Ok(parts.into_iter().fold(first, |mut total, part| {
            total += part;
            total
        }))
    }

    fn add_transposed(
        &self,
        rows: &[usize],
        r: MatRef<f64>,
        scratch: &mut Scratch,
        mut out: MatMut<f64>,
    ) {
        match self.design.tile(rows, &mut scratch.store) {
            Tile::Dense(values) => self.dense(values, &mut scratch.centred, |columns, x| {
                add_product(out.rb_mut().get_mut(.., columns), 1.0, r.transpose(), x)
            }),
            Tile::Sparse(lines, _) => {
                let (by_row, mut totals) = (r.transpose().to_owned(), vec![0.0; r.ncols()]);
                vectorised!(simd => for i in 0..rows.len() {
                    let own = column(by_row.rb(), i);
                    add_scaled_with(simd, &mut totals, 1.0, own);
                    for (j, x) in lines.entries(i) {
                        add_scaled_with(simd, column_mut(out.rb_mut(), j), x, own);
                    }
                });
                for (j, &mean) in self.means.iter().enumerate().filter(|own| *own.1 != 0.0) {
                    add_scaled(column_mut(out.rb_mut(), j), -mean, &totals);
                }
            }
        }
    }
}

/// As [`super::RowAccess::row_gram`], for any layout. Each column adds the products of its entries.
pub fn row_gram(
    design: &dyn Design,
    rows: &[usize],
    (centres, weights): (&[f64], &[f64]),
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    if let Some(gram) = design.row_gram(rows, centres, weights, monitor)? {
        return Ok(gram);
    }
    let (n, d, mut store) = (rows.len(), design.n_columns(), TileStore::default());
    // A column with a centre is stored in every row that has weight.
    let mut columns: Vec<Vec<(u32, f64)>> = vec![Vec::new(); d];
    for (i, &row) in rows.iter().enumerate() {
        let entries = design.tile(&[row], &mut store).row(0, d).entries();
        for (j, x) in entries.filter(|&(j, x)| weights[j] > 0.0 && x != centres[j]) {
            columns[j].push((i as u32, (x - centres[j]) * weights[j].sqrt()));
        }
    }
    columns.retain(|entries| !entries.is_empty());
    let mut gram = filled(0.0, n * n)?;
    let tasks = parallel::blocks(0..n, n.div_ceil(32)).collect();
    parallel::try_map(parallel::with_outputs(tasks, n, &mut gram), |(task, out)| {
        for entries in &columns {
            let first = entries.partition_point(|entry| (entry.0 as usize) < task.start);
            let own = entries.iter().enumerate().skip(first);
            for (k, &(i, x)) in own.take_while(|own| (own.1.0 as usize) < task.end) {
                let out = &mut out[(i as usize - task.start) * n..];
                entries[..=k].iter().for_each(|&(other, y)| out[other as usize] += x * y);
            }
        }
        monitor.check()
    })?;
    Ok(gram)
}
