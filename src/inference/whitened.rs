//! The rows in a basis V: Z = [1, X] V, a block at a time.

use std::ops::Range;

use faer::MatRef;
use ndarray::{Array2, ArrayView2};

use super::moments::bordered_gram;
use crate::design::{Batch, Centred, Design, Scratch};
use crate::kernels::{Buffer, LANES, dot, matrix, product, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel};

const BLOCK_ROWS: usize = 128;

/// Directions in the layout that products take.
pub struct Directions {
    intercepts: Vec<f64>,
    batches: Vec<Batch>,
}

impl Directions {
    /// From a matrix that is stored by rows, with a row for each direction.
    pub fn new(rows: ArrayView2<f64>) -> Result<Self> {
        let (entries, width) = (rows.to_slice().expect("it is stored by rows"), rows.ncols());
        let batch = |group: &[f64]| Batch::of(group.chunks(width).map(|row| &row[1..]));
        Ok(Self {
            intercepts: rows.column(0).to_vec(),
            batches: entries.chunks(LANES * width).map(batch).collect::<Result<_>>()?,
        })
    }

    fn cost(&self, design: &dyn Design) -> f64 {
        design.costs().pass * self.batches.len() as f64
    }

    /// Gives `work` each block of these rows, and its part of Z by rows.
    pub(super) fn visit(
        &self,
        design: &dyn Design,
        rows: Range<usize>,
        monitor: &Monitor,
        mut work: impl FnMut(Range<usize>, &mut [f64]),
    ) -> Result<()> {
        let count = self.intercepts.len();
        let mut products = Buffer::zeros(BLOCK_ROWS * LANES)?;
        let mut tile = filled(0.0, BLOCK_ROWS * count)?;
        for rows in parallel::blocks(rows, BLOCK_ROWS) {
            let groups = self.batches.iter().zip(self.intercepts.chunks(LANES));
            for (group, (batch, intercepts)) in groups.enumerate() {
                let products = &mut products[..rows.len() * batch.lanes];
                design.multiply(rows.clone(), batch.lanes, batch.values(), products);
                for (out, row) in tile.chunks_mut(count).zip(products.chunks(batch.lanes)) {
                    let sums = row.iter().zip(intercepts).map(|(z, intercept)| z + intercept);
                    out[group * LANES..].iter_mut().zip(sums).for_each(|(out, z)| *out = z);
                }
            }
            work(rows.clone(), &mut tile[..rows.len() * count]);
            monitor.check()?;
        }
        Ok(())
    }
}

/// The squared length of each row of Z: the variance of its prediction, if V V' is the covariance.
/// Times the row's weight in the information, it is the row's leverage.
pub fn row_squares(
    design: &dyn Design,
    basis: ArrayView2<f64>,
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let (count, mut out) = (basis.nrows(), filled(0.0, design.n_rows())?);
    if count == 0 {
        return Ok(out);
    }
    let entries = basis.to_slice().expect("it is stored by rows");
    let directions = MatRef::from_column_major_slice(entries, basis.ncols(), count);
    let x = Centred { design, means: &vec![0.0; design.n_columns()] };
    let slopes = x.coefficients(directions.get(1.., ..))?;
    let tasks =
        parallel::split(0..design.n_rows(), design.costs().pass * count.div_ceil(LANES) as f64, 16);
    parallel::try_map(parallel::with_outputs(tasks, 1, &mut out), |(task, out)| {
        let (mut z, mut scratch) = (product::zeros(BLOCK_ROWS, count)?, Scratch::default());
        for (rows, out) in parallel::blocks(task, BLOCK_ROWS).zip(out.chunks_mut(BLOCK_ROWS)) {
            x.times(&Vec::from_iter(rows), &slopes, &mut scratch, z.subrows_mut(0, out.len()));
            vectorised!(_ => for (k, intercept) in directions.row(0).iter().enumerate() {
                let own = product::column(z.as_ref(), k);
                out.iter_mut().zip(own).for_each(|(out, z)| *out += (z + intercept) * (z + intercept));
            });
            monitor.check()?;
        }
        Ok(())
    })?;
    Ok(out)
}

/// Z' diag(weights) Z. With `centres` it goes through the Gram matrix of X, which is faster but
/// loses a weak direction.
pub fn whitened_gram(
    design: &dyn Design,
    weights: &[f64],
    (basis, centres): (ArrayView2<f64>, Option<&[f64]>),
    monitor: &Monitor,
) -> Result<Array2<f64>> {
    let count = basis.nrows();
    if let Some(centres) = centres {
        let mut centred = basis.to_owned();
        for mut direction in centred.outer_iter_mut() {
            let direction = direction.as_slice_mut().expect("it is stored by rows");
            direction[0] += dot(&direction[1..], centres);
        }
        let gram = bordered_gram(design, weights, centres, monitor)?;
        let half = matrix::times_transposed(centred.view(), gram.view())?;
        return matrix::times_transposed(half.view(), centred.view());
    }
    let basis = Directions::new(basis)?;
    let tasks = parallel::split(0..design.n_rows(), basis.cost(design), most_tasks(design, count));
    let lower = parallel::sum_of_parts(tasks, count * count, |rows, out| {
        basis.visit(design, rows, monitor, |rows, tile| {
            for (row, weight) in tile.chunks_mut(count).zip(&weights[rows]) {
                row.iter_mut().for_each(|z| *z *= weight.sqrt());
            }
            matrix::add_gram(tile, count, true, 0, out);
        })
    })?;
    Ok(mirrored(lower, count))
}

/// Each task has a square result of its own, which must be small beside X.
pub(super) fn most_tasks(design: &dyn Design, size: usize) -> usize {
    (design.costs().workspace / (size * size).max(1)).clamp(1, 16)
}

/// The symmetric matrix with this lower triangle.
pub(super) fn mirrored(mut lower: Vec<f64>, size: usize) -> Array2<f64> {
    for a in 0..size {
        (0..a).for_each(|b| lower[b * size + a] = lower[a * size + b]);
    }
    Array2::from_shape_vec((size, size), lower).expect("it has that length")
}
