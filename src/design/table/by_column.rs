//! A table's columns one at a time, for coordinate descent. A level is the list of its rows.

use super::Table;
use crate::design::Columns;
use crate::kernels::{dot, vectorised};
use crate::runtime::{Result, filled};

pub struct Index {
    /// Each column's block, counting the numeric ones first.
    blocks: Vec<usize>,
    /// Column j has the rows `rows[starts[j]..starts[j + 1]]`, if it is coded.
    starts: Vec<usize>,
    rows: Vec<u32>,
}

impl Index {
    pub fn new(table: &Table) -> Result<Self> {
        let (mut blocks, mut starts) =
            (filled(usize::MAX, table.n_columns)?, filled(0, table.n_columns + 1)?);
        table.numeric.iter().enumerate().for_each(|(k, own)| blocks[own.column] = k);
        let entries = || {
            let coded = table.coded.iter().zip(table.numeric.len()..);
            coded.flat_map(|(block, k)| {
                (0..table.n_rows).filter_map(move |row| Some((k, row, block.column(row)?)))
            })
        };
        entries().for_each(|(k, _, j)| (blocks[j], starts[j + 1]) = (k, starts[j + 1] + 1));
        (0..table.n_columns).for_each(|j| starts[j + 1] += starts[j]);
        let (mut rows, mut next) = (filled(0, starts[table.n_columns])?, starts.clone());
        entries().for_each(|(_, row, j)| (rows[next[j]], next[j]) = (row as u32, next[j] + 1));
        Ok(Self { blocks, starts, rows })
    }
}

impl Table<'_> {
    /// A numeric column's values; or else a coded one's rows, with their values.
    fn entries(&self, column: usize) -> (Option<&[f64]>, impl Iterator<Item = (usize, f64)>) {
        let Index { blocks, starts, rows } =
            self.index.get().and_then(|index| index.as_ref().ok()).expect("`columns` made it");
        let block = blocks[column].checked_sub(self.numeric.len()).and_then(|k| self.coded.get(k));
        let rows = rows[starts[column]..starts[column + 1]].iter().map(|&row| row as usize);
        let entries = rows.map(move |row| (row, block.map_or(0.0, |block| block.value(row))));
        (self.numeric.get(blocks[column]).map(|own| &own.values[..]), entries)
    }
}

impl Columns for Table<'_> {
    fn dot(&self, column: usize, r: &[f64]) -> f64 {
        let (values, entries) = self.entries(column);
        values.map_or_else(|| entries.map(|(row, x)| x * r[row]).sum(), |values| dot(values, r))
    }

    fn add_weighted(&self, column: usize, scale: f64, weights: &[f64], r: &mut [f64]) {
        match self.entries(column) {
            (Some(values), _) => {
                vectorised!(_ => for ((r, weight), x) in r.iter_mut().zip(weights).zip(values) {
                    *r += scale * weight * x;
                })
            }
            (None, entries) => entries.for_each(|(row, x)| r[row] += scale * weights[row] * x),
        }
    }
}
