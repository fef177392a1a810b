//! The structure of a sparse matrix whose entries are each present with the same probability.
//!
//! The gaps between entries are geometric, so a row costs its non-zeros. The streams are read
//! twice: to size the output, then to fill it.

use std::ops::Range;

use rand::RngExt;
use rand_distr::Exp1;

use super::streams::{Generator, chunks, fill_chunks};
use crate::runtime::{Error, Monitor, Result, parallel};

pub struct RandomPattern {
    pub width: u32,
    pub density: f64,
    pub key: u64,
}

impl RandomPattern {
    fn chunks(&self, n_rows: usize) -> Vec<Range<usize>> {
        chunks(n_rows, 1 + (f64::from(self.width) * self.density) as usize)
    }

    /// 1 / -ln(1 - density): an exponential with this mean, rounded down, is a gap.
    fn gap_scale(&self) -> f64 {
        (-self.density).ln_1p().abs().recip()
    }

    /// One row's columns, in increasing order.
    fn row(&self, gap_scale: f64, generator: &mut Generator) -> impl Iterator<Item = u32> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let gap = gap_scale * generator.sample::<f64, _>(Exp1);
            (gap < f64::from(self.width - next)).then(|| {
                next += gap as u32 + 1;
                next - 1
            })
        })
    }

    pub fn row_lengths(&self, out: &mut [usize], monitor: &Monitor) -> Result<()> {
        let gap_scale = self.gap_scale();
        let chunks = parallel::with_outputs(self.chunks(out.len()), 1, out);
        fill_chunks(self.key, chunks, monitor, |mut generator, _, lengths| {
            lengths.fill_with(|| self.row(gap_scale, &mut generator).count());
            Ok(())
        })
    }

    /// `starts` is zero, then the running sums of [`Self::row_lengths`].
    pub fn columns(&self, starts: &[usize], mut out: &mut [u32], monitor: &Monitor) -> Result<()> {
        let gap_scale = self.gap_scale();
        let with_output = |rows: Range<usize>| {
            let len = starts[rows.end].checked_sub(starts[rows.start])?;
            Some((rows, out.split_off_mut(..len)?))
        };
        let chunks = self.chunks(starts.len().saturating_sub(1));
        let chunks = chunks.into_iter().map(with_output).collect::<Option<_>>();
        let chunks = chunks.ok_or_else(|| Error::Invalid("indptr does not match out".into()))?;
        fill_chunks(self.key, chunks, monitor, |mut generator, rows, out| {
            let mut slots = out.iter_mut();
            for _ in rows {
                let row = self.row(gap_scale, &mut generator);
                row.zip(&mut slots).for_each(|(column, slot)| *slot = column);
            }
            Ok(())
        })
    }
}
