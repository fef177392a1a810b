//! A table's Gram matrix. Two factors' block of it is their weighted cross-table, and a factor's block with
//! the numbers is their weighted sums by level.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::coded::{ABSENT, add_multiple};
use super::{Numeric, Table};
use crate::design::gram::add_gram_by_tiles;
use crate::design::{BORDER, GramRequest};
use crate::kernels::{LANES, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel};

/// Rows at a time, so that every block's decoded entries stay in the first cache.
const CHUNK: usize = 512;
/// Where rows without an entry add their products, which are then dropped: the target's place.
const SPARE: usize = 1;

/// A column of [1, target, numbers - centres], and its place in the matrix.
struct DenseColumn<'a> {
    place: usize,
    values: Option<&'a [f64]>,
    centre: f64,
}

impl DenseColumn<'_> {
    #[inline(always)]
    fn write(&self, rows: Range<usize>, out: &mut [f64]) {
        match self.values {
            Some(values) => {
                out.iter_mut().zip(&values[rows]).for_each(|(out, x)| *out = x - self.centre)
            }
            None => out.fill(-self.centre),
        }
    }
}

impl Table<'_> {
    /// The whole matrix of all this table's columns, as in [`crate::design::ColumnBlock::add_gram`].
    pub(super) fn gram(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        let numeric = self.numeric.iter().map(|Numeric { column, values }| DenseColumn {
            place: BORDER + column,
            values: Some(values),
            centre: request.centres[*column],
        });
        let border = [(0, None, -1.0), (1, request.target, 0.0)];
        let border = border.map(|(place, values, centre)| DenseColumn { place, values, centre });
        let dense: Vec<DenseColumn> = border.into_iter().chain(numeric).collect();

        self.add_cross_tables(rows.clone(), request, out, monitor)?;
        let mut out = ArrayViewMut2::from_shape((request.width(), request.width()), out)
            .expect("it is square");
        out.row_mut(SPARE).fill(0.0);
        out.column_mut(SPARE).fill(0.0);
        let is_narrow = dense.len() <= LANES;
        for group in dense.chunks(LANES).filter(|_| is_narrow || !self.coded.is_empty()) {
            let (by_level, square) =
                self.sums_by_level(rows.clone(), request.weights, group, is_narrow)?;
            // A column of zeros and ones is its own square, and the first dense column is all ones.
            for block in self.coded.iter().filter(|own| own.values.is_none() && group[0].place == 0)
            {
                for j in block.columns.iter().filter(|&&j| j != ABSENT).map(|&j| j as usize) {
                    out[(BORDER + j, BORDER + j)] = by_level[j][0];
                }
            }
            for (k, own) in group.iter().enumerate() {
                by_level
                    .iter()
                    .enumerate()
                    .for_each(|(j, sums)| out[(BORDER + j, own.place)] += sums[k]);
                group[..=k]
                    .iter()
                    .zip(square[k])
                    .for_each(|(other, sum)| out[(own.place, other.place)] += sum);
            }
            monitor.check()?;
        }
        if !is_narrow {
            let columns: Vec<usize> = self.numeric.iter().map(|own| own.column).collect();
            let mut square = filled(0.0, dense.len() * dense.len())?;
            let request = GramRequest { columns: &columns, from: 0, ..*request };
            add_gram_by_tiles(
                rows,
                &request,
                false,
                &mut square,
                monitor,
                &|rows, scales, tile| {
                    vectorised!(_ => for (own, out) in dense.iter().zip(tile.chunks_exact_mut(rows.len())).skip(BORDER) {
                        let entries = rows.iter().zip(scales).zip(out);
                        entries.for_each(|((&i, scale), out)| *out = scale * (own.values.unwrap_or_default()[i] - own.centre));
                    })
                },
            )?;
            let square =
                ArrayView2::from_shape((dense.len(), dense.len()), &square).expect("it is square");
            square
                .indexed_iter()
                .for_each(|((a, b), sum)| out[(dense[a].place, dense[b].place)] += sum);
        }
        Ok(())
    }

    /// The weighted sums of up to `LANES` dense columns times each coded column; and if asked, times each
    /// other.
    #[expect(clippy::type_complexity)]
    fn sums_by_level(
        &self,
        rows: Range<usize>,
        weights: &[f64],
        group: &[DenseColumn],
        with_square: bool,
    ) -> Result<(Vec<[f64; LANES]>, [[f64; LANES]; LANES])> {
        let (mut by_level, mut square) =
            (filled([0.0; LANES], self.n_columns)?, [[0.0; LANES]; LANES]);
        let (mut columns, mut weighted) = (vec![[0.0; CHUNK]; LANES], vec![[0.0; LANES]; CHUNK]);
        for rows in parallel::blocks(rows, CHUNK) {
            vectorised!(_ => {
                group.iter().zip(&mut columns).for_each(|(own, out)| own.write(rows.clone(), out));
                let (columns, mut sums) = (&columns[..LANES], [[0.0; LANES]; LANES]);
                for (i, (out, weight)) in weighted.iter_mut().zip(&weights[rows.clone()]).enumerate().take(CHUNK) {
                    for k in 0..LANES {
                        out[k] = weight * columns[k][i];
                    }
                    for k in (0..LANES).filter(|_| with_square) {
                        add_multiple(&mut sums[k], columns[k][i], out);
                    }
                }
                square.iter_mut().zip(&sums).for_each(|(out, sums)| add_multiple(out, 1.0, sums));
            });
            self.coded
                .iter()
                .for_each(|block| block.scatter(rows.clone(), &weighted, &mut by_level));
        }
        Ok((by_level, square))
    }

    /// Each pair of coded blocks, and each block that has values with itself.
    fn add_cross_tables(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        let (width, count) = (request.width(), self.coded.len());
        let place = |&j: &u32| if j == ABSENT { SPARE as u32 } else { BORDER as u32 + j };
        let lookups = self
            .coded
            .iter()
            .map(|block| block.columns.iter().chain(&[ABSENT]).map(place).collect());
        let lookups: Vec<Vec<u32>> = lookups.collect();
        let (mut places, mut values) = (vec![[0u32; CHUNK]; count], vec![[1.0; CHUNK]; count]);
        let has_values = self.coded.iter().any(|block| block.values.is_some());
        for rows in parallel::blocks(rows, CHUNK) {
            monitor.check()?;
            for (k, block) in self.coded.iter().enumerate() {
                let entries = places[k].iter_mut().zip(&mut values[k]);
                block.zip(rows.clone(), entries, |(place, value), level, x| {
                    *place = lookups[k][level];
                    if has_values {
                        *value = x;
                    }
                });
            }
            let weights = &request.weights[rows];
            if !has_values {
                // Up to four tables at a time, so that additions to one cell are far apart.
                for (a, own) in places.iter().enumerate() {
                    for others in places[..a].chunks(4) {
                        match others {
                            [b] => add_counts(own, [b], weights, out, width),
                            [b, c] => add_counts(own, [b, c], weights, out, width),
                            [b, c, d] => add_counts(own, [b, c, d], weights, out, width),
                            _ => add_counts(
                                own,
                                [0, 1, 2, 3].map(|k| &others[k]),
                                weights,
                                out,
                                width,
                            ),
                        }
                    }
                }
                continue;
            }
            for (i, weight) in weights.iter().enumerate().take(CHUNK) {
                for a in 0..count {
                    let (row, scale) =
                        (&mut out[places[a][i] as usize * width..][..width], weight * values[a][i]);
                    let end = a + usize::from(self.coded[a].values.is_some());
                    for (places, values) in places[..end].iter().zip(&values) {
                        row[places[i] as usize] += scale * values[i];
                    }
                }
            }
        }
        Ok(())
    }
}

/// Adds each row's weight to its cell of each cross-table of one factor with `N` others.
fn add_counts<const N: usize>(
    own: &[u32; CHUNK],
    others: [&[u32; CHUNK]; N],
    weights: &[f64],
    out: &mut [f64],
    width: usize,
) {
    for (i, (&place, weight)) in own.iter().zip(weights).enumerate() {
        let start = place as usize * width;
        others.iter().for_each(|other| out[start + other[i] as usize] += weight);
    }
}
