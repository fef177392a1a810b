//! Centres the columns that have no zeros, before the automatic gradient steps see them.
//!
//! A column that is far from 0, such as a year, is nearly a multiple of the intercept's, and steps
//! cannot tell the two apart. A column that has zeros is within its own range of 0, and stays sparse.

use super::state::{State, numbers};
use crate::design::{Row, Tile};
use crate::kernels::sparse::SparseLines;
use crate::kernels::vectorised;
use crate::runtime::Result;

/// The first rows choose the columns and give their means. Both are fixed from then on.
const CHOOSING_ROWS: f64 = 256.0;

#[derive(Clone, Default)]
pub struct Centres {
    /// Rising.
    pub columns: Vec<u32>,
    pub centres: Vec<f64>,
    /// How many rows the means cover.
    pub centred_rows: f64,
}

#[derive(Default)]
pub struct Scratch {
    starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Centres {
    /// If so, pass each row to `observe` before it is `applied`.
    pub fn is_choosing(&self) -> bool {
        self.centred_rows == 0.0 || (self.centred_rows < CHOOSING_ROWS && !self.columns.is_empty())
    }

    pub fn observe(&mut self, row: Row) {
        let mut present = row.entries().filter(|&(_, x)| x != 0.0).map(|(j, x)| (j as u32, x));
        self.centred_rows += 1.0;
        if self.centred_rows == 1.0 {
            (self.columns, self.centres) = present.unzip();
            return;
        }
        let (mut next, mut kept, rate) = (present.next(), 0, self.centred_rows.recip());
        for k in 0..self.columns.len() {
            let (column, centre) = (self.columns[k], self.centres[k]);
            while next.is_some_and(|(j, _)| j < column) {
                next = present.next();
            }
            if let Some((_, x)) = next.filter(|&(j, _)| j == column) {
                (self.columns[kept], self.centres[kept]) = (column, centre + (x - centre) * rate);
                kept += 1;
            }
        }
        self.columns.truncate(kept);
        self.centres.truncate(kept);
    }

    /// These rows of the tile, less the centres.
    pub fn applied<'a>(
        &self,
        (tile, width): (Tile, usize),
        rows: std::ops::Range<usize>,
        Scratch { starts, indices, values }: &'a mut Scratch,
    ) -> Tile<'a> {
        let pairs = || self.columns.iter().copied().zip(self.centres.iter().copied());
        values.clear();
        let lines = match tile {
            Tile::Sparse(lines, _) => lines,
            Tile::Dense(all) => {
                values.extend_from_slice(&all[rows.start * width..rows.end * width]);
                vectorised!(_ => for row in values.chunks_exact_mut(width) {
                    match self.columns.len() == width {
                        true => row.iter_mut().zip(&self.centres).for_each(|(x, c)| *x -= c),
                        false => pairs().for_each(|(j, centre)| row[j as usize] -= centre),
                    }
                });
                return Tile::Dense(values);
            }
        };
        assert!(lines.width() == width && self.columns.iter().all(|&j| width > j as usize));
        indices.clear();
        starts.clear();
        starts.push(0);
        for (mut own, mut entries) in rows.map(|i| lines.line(i)) {
            for (column, centre) in pairs() {
                let before = own.iter().take_while(|&&j| j < column).count();
                let is_stored = own.get(before) == Some(&column);
                indices.extend(own[..before].iter().chain([&column]));
                values.extend_from_slice(&entries[..before]);
                values.push(if is_stored { entries[before] - centre } else { -centre });
                let done = before + usize::from(is_stored);
                (own, entries) = (&own[done..], &entries[done..]);
            }
            indices.extend_from_slice(own);
            values.extend_from_slice(entries);
            starts.push(values.len());
        }
        // SAFETY: each index is one of the tile's or of `columns`, which are below `width`.
        Tile::Sparse(
            unsafe { SparseLines::new(starts, &starts[1..], indices, values, width) },
            values,
        )
    }

    /// w . centres.
    pub fn score(&self, w: impl Fn(usize) -> f64) -> f64 {
        self.columns.iter().zip(&self.centres).map(|(&j, centre)| w(j as usize) * centre).sum()
    }

    pub fn exchange(&mut self, state: &mut State, width: usize) -> Result<()> {
        state.columns("centred_columns", &mut self.columns, width)?;
        self.centres.resize(self.columns.len(), 0.0);
        state.array("centres", &mut self.centres)?;
        numbers!(state, self; centred_rows)
    }
}
