//! A data frame as X: numeric columns where they lie, and factors as their integer codes.

mod by_column;
mod coded;
mod gram;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use by_column::Index;
pub use coded::{ABSENT, Coded, Codes};
use coded::{add_multiple, taken};

use super::gram::DENSE_GRAM_NS;
use super::moments::{add_moment, centre_rows, median};
use super::{ColumnBlock, Columns, Costs, Dense, Design, GramRequest, RowAccess, Tile, TileStore};
use crate::kernels::sparse::SparseLines;
use crate::kernels::{LANES, add_scaled, dot, vectorised};
use crate::runtime::{Error, Monitor, Result, filled};

/// Numeric columns that share one visit to each row of a product with `LANES` vectors.
const TOGETHER: usize = 4;

pub struct Numeric<'a> {
    pub column: usize,
    pub values: Cow<'a, [f64]>,
}

/// Each column belongs to at most one block, and any other is all zeros.
pub struct Table<'a> {
    n_rows: usize,
    n_columns: usize,
    numeric: Vec<Numeric<'a>>,
    coded: Vec<Coded<'a>>,
    precision: f64,
    index: OnceLock<Result<Index>>,
}

impl<'a> Table<'a> {
    /// `precision` is that of the coarsest type in which a column was stored.
    pub fn new(
        (n_rows, n_columns): (usize, usize),
        numeric: Vec<Numeric<'a>>,
        coded: Vec<Coded<'a>>,
        precision: f64,
    ) -> Result<Self> {
        let mut owners = filled(usize::MAX, n_columns)?;
        let of_numeric = numeric.iter().map(|own| own.column).zip(0..);
        let of_coded = coded.iter().zip(numeric.len()..).flat_map(|(block, k)| {
            block.columns.iter().filter(|&&j| j != ABSENT).map(move |&j| (j as usize, k))
        });
        let claims = |(j, k): (usize, usize)| {
            owners
                .get_mut(j)
                .is_some_and(|owner| [usize::MAX, k].contains(&std::mem::replace(owner, k)))
        };
        let values = numeric
            .iter()
            .map(|own| &own.values)
            .chain(coded.iter().flat_map(|block| &block.values));
        let mut lengths = values.map(|values| values.len()).chain(coded.iter().map(Coded::n_rows));
        if !(of_numeric.chain(of_coded).all(claims) && lengths.all(|len| len == n_rows)) {
            return Err(Error::Invalid("the blocks of X do not fit its shape".into()));
        }
        Ok(Self { n_rows, n_columns, numeric, coded, precision, index: OnceLock::new() })
    }

    fn narrowed(&self, columns: &[usize]) -> Result<Table<'_>> {
        let mut positions = filled(ABSENT, self.n_columns)?;
        columns.iter().zip(0..).for_each(|(&column, position)| positions[column] = position);
        let kept = self.numeric.iter().filter(|own| positions[own.column] != ABSENT);
        let numeric = kept.map(|own| Numeric {
            column: positions[own.column] as usize,
            values: Cow::Borrowed(&own.values),
        });
        let coded = self.coded.iter().filter_map(|block| block.renumbered(&positions)).collect();
        Ok(Table {
            n_columns: columns.len(),
            numeric: numeric.collect(),
            coded,
            index: OnceLock::new(),
            ..*self
        })
    }

    /// Some rows of up to `TOGETHER` columns; the last one repeats if they are fewer.
    #[inline(always)]
    fn slices<'s>(group: &'s [Numeric], rows: &Range<usize>) -> [&'s [f64]; TOGETHER] {
        std::array::from_fn(|k| &group[k.min(group.len() - 1)].values[rows.clone()])
    }
}

impl ColumnBlock for Table<'_> {
    fn n_rows(&self) -> usize {
        self.n_rows
    }

    fn n_columns(&self) -> usize {
        self.n_columns
    }

    fn costs(&self) -> Costs {
        let [n, numeric, coded, d] =
            [self.n_rows, self.numeric.len(), self.coded.len(), self.n_columns.max(1)]
                .map(|count| count as f64);
        let gram = 0.7 * coded * coded
            + 0.25 * coded * (numeric + 8.0)
            + DENSE_GRAM_NS * numeric * numeric;
        Costs {
            pass: n * (0.35 * numeric + 1.2 * coded),
            sweep: n * (0.7 * numeric + 3.0 * coded),
            gram_entry: n * gram / (d * d),
            workspace: (n * (numeric / 14.0 + 2.0 * coded)) as usize,
        }
    }

    fn precision(&self) -> f64 {
        self.precision
    }

    fn multiply(&self, rows: Range<usize>, lanes: usize, w: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        if lanes == 1 {
            self.numeric
                .iter()
                .for_each(|own| add_scaled(out, w[own.column], &own.values[rows.clone()]));
            let (w, out) = (w.as_chunks::<1>().0, out.as_chunks_mut().0);
            return self.coded.iter().for_each(|block| block.gather(rows.clone(), w, out));
        }
        let (w, out) = (w.as_chunks::<LANES>().0, out.as_chunks_mut().0);
        vectorised!(_ => for group in self.numeric.chunks(TOGETHER) {
            let own: [_; TOGETHER] = std::array::from_fn(|k| group.get(k).map_or([0.0; LANES], |own| w[own.column]));
            let columns = Self::slices(group, &rows);
            for (i, out) in out[..rows.len()].iter_mut().enumerate() {
                let mut sum = *out;
                for k in 0..TOGETHER {
                    add_multiple(&mut sum, columns[k][i], &own[k]);
                }
                *out = sum;
            }
        });
        self.coded.iter().for_each(|block| block.gather(rows.clone(), w, out));
    }

    fn add_transposed(
        &self,
        rows: Range<usize>,
        _: Range<usize>,
        lanes: usize,
        r: &[f64],
        out: &mut [f64],
    ) {
        if lanes == 1 {
            self.numeric
                .iter()
                .for_each(|own| out[own.column] += dot(&own.values[rows.clone()], r));
            let (r, out) = (r.as_chunks::<1>().0, out.as_chunks_mut().0);
            return self.coded.iter().for_each(|block| block.scatter(rows.clone(), r, out));
        }
        let (r, out) = (r.as_chunks::<LANES>().0, out.as_chunks_mut().0);
        vectorised!(_ => for group in self.numeric.chunks(TOGETHER) {
            let (columns, mut sums) = (Self::slices(group, &rows), [[0.0; LANES]; TOGETHER]);
            for (i, r) in r[..rows.len()].iter().enumerate() {
                for k in 0..TOGETHER {
                    add_multiple(&mut sums[k], columns[k][i], r);
                }
            }
            group.iter().zip(&sums).for_each(|(own, sum)| add_multiple(&mut out[own.column], 1.0, sum));
        });
        self.coded.iter().for_each(|block| block.scatter(rows.clone(), r, out));
    }

    fn centres(&self, weights: &[f64]) -> Vec<f64> {
        let (mut centres, rows) = (vec![0.0; self.n_columns], centre_rows(weights));
        self.numeric
            .iter()
            .for_each(|own| centres[own.column] = median(rows.map(|i| own.values[i])));
        centres
    }

    fn add_moments(
        &self,
        rows: Range<usize>,
        weights: &[f64],
        centres: &[f64],
        out: &mut [[f64; 2]],
    ) {
        for Numeric { column, values } in &self.numeric {
            let alone = Dense::new(&values[..], self.n_rows, 1, false);
            alone.add_moments(
                rows.clone(),
                weights,
                &centres[*column..],
                &mut out[*column..=*column],
            );
        }
        for block in &self.coded {
            let mut sums = vec![[0.0; 2]; block.columns.len() + 1];
            block.zip(rows.clone(), weights[rows.clone()].iter(), |&weight, level, x| {
                add_moment(&mut sums[level], weight, x)
            });
            let levels = block.columns.iter().zip(&sums).filter(|own| *own.0 != ABSENT);
            levels.for_each(|(&j, sums)| add_multiple(&mut out[j as usize], 1.0, sums));
        }
    }

    fn add_gram(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        let (table, width, from) = (self.narrowed(request.columns)?, request.width(), request.from);
        if from == 0 {
            return table.gram(rows, request, out, monitor);
        }
        let mut whole = filled(0.0, width * width)?;
        table.gram(rows, request, &mut whole, monitor)?;
        for (a, out) in (from..).zip(out.chunks_exact_mut(width)) {
            out.copy_from_slice(&whole[a * width..][..width]);
            (0..from).for_each(|b| out[b] += whole[b * width + a]);
        }
        Ok(())
    }
}

impl RowAccess for Table<'_> {
    fn tile<'s>(&'s self, rows: &[usize], store: &'s mut TileStore) -> Tile<'s> {
        let TileStore { starts, indices, values } = store;
        starts.splice(.., [0]);
        indices.clear();
        values.clear();
        for &row in rows {
            let numeric = self.numeric.iter().map(|own| (own.column, own.values[row]));
            for (j, x) in numeric.chain(
                self.coded.iter().filter_map(|block| Some((block.column(row)?, block.value(row)))),
            ) {
                indices.push(j as u32);
                values.push(x);
            }
            starts.push(indices.len());
        }
        // SAFETY: `new` has checked that every block's columns are below `n_columns`.
        Tile::Sparse(
            unsafe { SparseLines::new(starts, &starts[1..], indices, values, self.n_columns) },
            values,
        )
    }

    fn lends_rows(&self) -> bool {
        false
    }

    fn prefetch_rows(&self, _: &[usize]) {}

    fn tile_rows(&self) -> usize {
        32
    }
}

impl Design for Table<'_> {
    fn stored(&self) -> usize {
        self.n_rows * (self.numeric.len() + self.coded.len())
    }

    fn block_rows(&self) -> usize {
        512
    }

    fn splits_by_column(&self) -> bool {
        false
    }

    fn view_rows(&self, _: &[usize]) -> Option<Box<dyn Design + '_>> {
        None
    }

    fn take_rows(&self, rows: &[usize]) -> Result<Box<dyn Design>> {
        let numeric = self
            .numeric
            .iter()
            .map(|own| Numeric { column: own.column, values: taken(&own.values, rows) })
            .collect();
        let coded = self.coded.iter().map(|block| block.take_rows(rows)).collect();
        Ok(Box::new(Table { n_rows: rows.len(), numeric, coded, index: OnceLock::new(), ..*self }))
    }

    fn take_columns(&self, columns: &[usize]) -> Result<Option<Box<dyn Design + '_>>> {
        Ok(Some(Box::new(self.narrowed(columns)?)))
    }

    fn columns(&self) -> Result<&dyn Columns> {
        self.index
            .get_or_init(|| Index::new(self))
            .as_ref()
            .map(|_| self as _)
            .map_err(Clone::clone)
    }

    fn find_non_finite(&self) -> Option<(usize, usize)> {
        let first = |values: &[f64]| values.iter().position(|x| !x.is_finite());
        let mut numeric =
            self.numeric.iter().filter_map(|own| Some((first(&own.values)?, own.column)));
        let in_block = |block: &Coded| {
            let (row, any) = (first(block.values.as_ref()?)?, block.columns.iter().min()?);
            Some((row, block.column(row).unwrap_or(*any as usize)))
        };
        numeric.next().or_else(|| self.coded.iter().find_map(in_block))
    }
}
