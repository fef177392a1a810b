//! One threaded pass over X: X w, a function of each block of rows, then X' r while the block is
//! still in the cache.

use std::ops::Range;

use super::{Centring, Design};
use crate::kernels::{Buffer, LANES};
use crate::runtime::{Monitor, Result, filled, parallel};

/// Up to `LANES` vectors in the layout that products take.
pub struct Batch {
    pub lanes: usize,
    values: Buffer,
    /// Whether every `set` so far was of a zero, so that a product can be skipped.
    is_zero: bool,
}

impl Batch {
    /// Room for `count` vectors of `len` zeros.
    pub fn zeros(count: usize, len: usize) -> Result<Self> {
        let lanes = if count > 1 { LANES } else { 1 };
        Ok(Self { lanes, values: Buffer::zeros(len * lanes)?, is_zero: true })
    }

    /// Vectors of one length.
    pub fn of<'v>(vectors: impl ExactSizeIterator<Item = &'v [f64]> + Clone) -> Result<Self> {
        let mut batch = Self::zeros(vectors.len(), vectors.clone().next().map_or(0, <[f64]>::len))?;
        for (lane, vector) in vectors.enumerate() {
            vector.iter().enumerate().for_each(|(index, &value)| batch.set(lane, index, value));
        }
        Ok(batch)
    }

    #[inline]
    pub fn get(&self, lane: usize, index: usize) -> f64 {
        self.values[index * self.lanes + lane]
    }

    #[inline]
    pub fn set(&mut self, lane: usize, index: usize, value: f64) {
        self.values[index * self.lanes + lane] = value;
        self.is_zero &= value == 0.0;
    }

    pub fn lane(&self, lane: usize) -> impl Iterator<Item = f64> {
        self.values.chunks_exact(self.lanes).map(move |entry| entry[lane])
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }
}

/// What the row function sees of a block.
pub struct Block<'a> {
    pub rows: Range<usize>,
    /// X times each input, then scratch, all of one length. The function leaves r in the first.
    pub buffers: [&'a mut [f64]; 6],
    /// These rows of the sweep's `row_output`.
    pub output: &'a mut [f64],
}

pub struct Sweep<'a> {
    pub forward: &'a dyn Design,
    pub inputs: &'a [&'a Batch],
    /// The matrix for X' r, with the same rows as `forward`.
    pub backward: &'a dyn Design,
    /// The blocks whose weights are all zero are skipped.
    pub weights: &'a [f64],
    /// With centres, both matrices must have the same columns.
    pub centring: Centring<'a>,
    pub monitor: &'a Monitor<'a>,
}

/// The row function's time for one row of one vector.
const ROW_NS: f64 = 1.5;

impl Sweep<'_> {
    /// Returns X' r, and in order the state that `visit` left in each task. `row_output` has one
    /// entry a row, or none. With centres, the sum of r follows X' r.
    pub fn run<S: Default + Send>(
        &self,
        row_output: &mut [f64],
        visit: impl Fn(Block, &mut S) + Sync,
    ) -> Result<(Batch, Vec<S>)> {
        let (n, d, lanes) =
            (self.forward.n_rows(), self.backward.n_columns(), self.inputs[0].lanes);
        let by_column = self.backward.splits_by_column() && self.centring.0.is_none();
        let backward_cost = if by_column { 0.0 } else { self.backward.costs().pass };
        let cost = (self.forward.costs().pass + backward_cost) / 2.0 + ROW_NS * (n * lanes) as f64;
        // Each task clears and sums a result of its own, which must be small beside its rows.
        let most = if by_column {
            64
        } else {
            (self.backward.stored().max(self.forward.stored()) / (4 * d * lanes).max(1))
                .clamp(2, 64)
        };
        let tasks = parallel::split(0..n, cost, most);

        let mut residuals = filled(0.0, if by_column { n * lanes } else { 0 })?;
        let kept = parallel::with_outputs(tasks.clone(), residuals.len() / n, &mut residuals);
        let outputs = parallel::with_outputs(tasks, row_output.len() / n, row_output);
        let parts = parallel::try_map(
            kept.into_iter().zip(outputs).collect(),
            |((rows, kept), (_, output))| {
                let mut product =
                    Batch::zeros(lanes, if by_column { 0 } else { self.centring.room(d) })?;
                let state =
                    self.visit_rows(rows.clone(), output, &visit, |block, r| match by_column {
                        true => {
                            kept[(block.start - rows.start) * lanes..][..r.len()].copy_from_slice(r)
                        }
                        false => self.centring.add_transposed(
                            self.backward,
                            block,
                            lanes,
                            r,
                            &mut product.values,
                        ),
                    })?;
                Ok((product, state))
            },
        )?;

        let (mut products, states): (Vec<Batch>, Vec<S>) = parts.into_iter().unzip();
        let total = if by_column {
            self.transposed_by_columns(&residuals, lanes)?
        } else {
            let mut total = products.remove(0);
            self.centring.add_up(&mut total.values, products.iter().map(Batch::values));
            total
        };
        Ok((Batch { is_zero: false, ..total }, states))
    }

    fn visit_rows<S: Default>(
        &self,
        rows: Range<usize>,
        output: &mut [f64],
        visit: &impl Fn(Block, &mut S),
        mut take_residuals: impl FnMut(Range<usize>, &[f64]),
    ) -> Result<S> {
        let lanes = self.inputs[0].lanes;
        let block_rows = self.forward.block_rows().max(self.backward.block_rows()).min(rows.len());
        let capacity = (block_rows * lanes).next_multiple_of(LANES);
        let mut storage = Buffer::zeros(6 * capacity)?;
        let mut state = S::default();
        let blocks = parallel::blocks(rows.clone(), block_rows).collect();
        for (index, (rows, output)) in
            parallel::with_outputs(blocks, output.len() / rows.len(), output)
                .into_iter()
                .enumerate()
        {
            if index % 16 == 0 {
                self.monitor.check()?;
            }
            if self.weights[rows.clone()].iter().all(|&weight| weight == 0.0) {
                continue;
            }
            let len = rows.len() * lanes;
            let mut parts = storage.chunks_exact_mut(capacity);
            let mut buffers =
                std::array::from_fn(|_| &mut parts.next().expect("six buffers")[..len]);
            for (input, out) in self.inputs.iter().zip(&mut buffers) {
                match input.is_zero {
                    true => out.fill(0.0),
                    false => self.centring.multiply(
                        self.forward,
                        rows.clone(),
                        lanes,
                        &input.values,
                        out,
                    ),
                }
            }
            visit(Block { rows: rows.clone(), buffers, output }, &mut state);
            take_residuals(rows, &storage[..len]);
        }
        Ok(state)
    }

    fn transposed_by_columns(&self, r: &[f64], lanes: usize) -> Result<Batch> {
        let (n, d) = (self.backward.n_rows(), self.backward.n_columns());
        let mut product = Batch::zeros(lanes, d)?;
        let tasks =
            parallel::split(0..d, self.backward.costs().pass / 2.0, (d / 2048).clamp(2, 64));
        parallel::try_map(
            parallel::with_outputs(tasks, lanes, &mut product.values),
            |(columns, out)| {
                self.backward.add_transposed(0..n, columns, lanes, r, out);
                self.monitor.check()
            },
        )?;
        Ok(product)
    }
}
