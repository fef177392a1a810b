//! One threaded pass over X for more vectors than a [`Batch`] holds, as a multinomial needs.

use std::ops::Range;

use super::{Batch, Centring, Design};
use crate::kernels::{Buffer, LANES, add_scaled};
use crate::runtime::{Monitor, Result, parallel};

/// The row function's time for one row of one batch.
const ROW_NS: f64 = 12.0;

pub struct Stack<'a> {
    pub forward: &'a dyn Design,
    /// Each has `LANES` lanes.
    pub inputs: &'a [Batch],
    /// The matrix for X' r, with the same rows as `forward`.
    pub backward: &'a dyn Design,
    /// How many of the batches hold r afterwards.
    pub outputs: usize,
    /// With centres, both matrices must have the same columns.
    pub centring: Centring<'a>,
    pub monitor: &'a Monitor<'a>,
}

/// A row's entries, a vector for each batch.
pub type StackRow<'a> = &'a mut [[f64; LANES]];

impl Stack<'_> {
    /// `visit` gets a block of rows with their products, row after row, and leaves r in their place;
    /// it also gets those rows of `row_output`, and `totals` numbers to add to. Returns X' r for each
    /// output batch, and those numbers.
    pub fn run(
        &self,
        row_output: &mut [f64],
        totals: usize,
        visit: impl Fn(Range<usize>, StackRow, &mut [f64], &mut [f64]) + Sync,
    ) -> Result<(Vec<Buffer>, Vec<f64>)> {
        let (n, d, depth) = (self.forward.n_rows(), self.backward.n_columns(), self.inputs.len());
        let cost = depth as f64 * (self.backward.costs().pass + ROW_NS * n as f64);
        let tasks = parallel::split(
            0..n,
            cost,
            (self.backward.stored() / (16 * d * LANES).max(1)).clamp(2, 32),
        );
        let (width, block_rows) = (
            row_output.len() / n,
            self.forward.block_rows().max(self.backward.block_rows()).clamp(32, 128),
        );
        let parts = parallel::try_map(
            parallel::with_outputs(tasks, width, row_output),
            |(rows, output)| {
                let mut products = (0..self.outputs)
                    .map(|_| Buffer::zeros(self.centring.room(d) * LANES))
                    .collect::<Result<Vec<_>>>()?;
                let (mut by_batch, mut by_row) = (
                    Buffer::zeros(block_rows * LANES)?,
                    Buffer::zeros(block_rows * depth * LANES)?,
                );
                let mut sums = vec![0.0; totals];
                for (rows, output) in parallel::with_outputs(
                    parallel::blocks(rows, block_rows).collect(),
                    width,
                    output,
                ) {
                    self.monitor.check()?;
                    let by_batch = &mut by_batch[..rows.len() * LANES];
                    let by_row = &mut by_row.as_chunks_mut().0[..rows.len() * depth];
                    for (k, input) in self.inputs.iter().enumerate() {
                        self.centring.multiply(
                            self.forward,
                            rows.clone(),
                            LANES,
                            input.values(),
                            by_batch,
                        );
                        by_row
                            .chunks_exact_mut(depth)
                            .zip(by_batch.as_chunks().0)
                            .for_each(|(row, entry)| row[k] = *entry);
                    }
                    visit(rows.clone(), by_row, output, &mut sums);
                    for (k, product) in products.iter_mut().enumerate() {
                        by_row
                            .chunks_exact(depth)
                            .zip(by_batch.as_chunks_mut().0)
                            .for_each(|(row, entry)| *entry = row[k]);
                        self.centring.add_transposed(
                            self.backward,
                            rows.clone(),
                            LANES,
                            by_batch,
                            product,
                        );
                    }
                }
                Ok((products, sums))
            },
        )?;
        let mut parts = parts.into_iter();
        let ((mut products, mut sums), others) =
            (parts.next().unwrap_or_default(), parts.as_slice());
        for (k, total) in products.iter_mut().enumerate() {
            self.centring.add_up(total, others.iter().map(|part| &part.0[k][..]));
        }
        others.iter().for_each(|part| add_scaled(&mut sums, 1.0, &part.1));
        // With centres the sums of r, which come first, are there with more digits.
        for (product, sums) in
            products.iter().zip(sums.chunks_mut(LANES)).filter(|_| self.centring.0.is_some())
        {
            sums.copy_from_slice(&product[d * LANES..][..LANES]);
        }
        Ok((products, sums))
    }
}
