//! Some columns of a sparse X, stored by columns.

use crate::design::{Design, TileStore, tile_len};
use crate::runtime::{Result, filled, parallel};

/// As in [`crate::objective::SparseModel`].
pub struct SparseColumns {
    pub starts: Vec<usize>,
    pub entries: Vec<(u32, f64)>,
}

fn for_each_entry(design: &dyn Design, mut visit: impl FnMut(usize, usize, f64)) {
    let (mut store, mut compressed) = (TileStore::default(), TileStore::default());
    for rows in parallel::blocks(0..design.n_rows(), tile_len(design)) {
        let tile = design.tile(&rows.clone().collect::<Vec<_>>(), &mut store);
        let lines = tile.compressed(design.n_columns(), &mut compressed);
        for (k, row) in rows.enumerate() {
            lines.entries(k).for_each(|(column, x)| visit(row, column, x));
        }
    }
}

impl SparseColumns {
    pub fn new(design: &dyn Design, columns: &[usize]) -> Result<Self> {
        let mut counts = filled(0, design.n_columns())?;
        for_each_entry(design, |_, column, _| counts[column] += 1);
        let (mut next, mut starts) = (filled(usize::MAX, design.n_columns())?, vec![0]);
        for (k, &column) in columns.iter().enumerate() {
            next[column] = starts[k];
            starts.push(starts[k] + counts[column]);
        }
        let mut entries = filled((0, 0.0), starts[columns.len()])?;
        for_each_entry(design, |row, column, x| {
            if let Some(entry) = entries.get_mut(next[column]) {
                *entry = (row as u32, x);
                next[column] += 1;
            }
        });
        Ok(Self { starts, entries })
    }
}
