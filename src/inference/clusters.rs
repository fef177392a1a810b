//! The middle of a clustered sandwich. Memory does not grow with clusters times columns.

use ndarray::{Array2, ArrayView2};

use super::whitened::{mirrored, most_tasks};
use crate::design::{Design, TileStore, tile_len};
use crate::kernels::{matrix, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel, zeros};

/// Enough that the matrix products run at full speed.
const BLOCK_CLUSTERS: usize = 128;

/// The rows in the order of their clusters, and where each cluster starts among them.
fn grouped(codes: &[usize]) -> Result<(Vec<usize>, Vec<usize>)> {
    let count = codes.iter().max().map_or(0, |last| last + 1);
    let (mut order, mut starts) = (filled(0, codes.len())?, filled(0, count + 2)?);
    codes.iter().for_each(|&code| starts[code + 2] += 1);
    (2..starts.len()).for_each(|k| starts[k] += starts[k - 1]);
    for (row, &code) in codes.iter().enumerate() {
        order[starts[code + 1]] = row;
        starts[code + 1] += 1;
    }
    starts.pop();
    Ok((order, starts))
}

/// The sum over the clusters of u u', where u is the cluster's sum of score times [1, x] V.
pub fn cluster_gram(
    design: &dyn Design,
    (scores, codes): (&[f64], &[usize]),
    basis: ArrayView2<f64>,
    monitor: &Monitor,
) -> Result<Array2<f64>> {
    let ((order, starts), (count, d)) = (grouped(codes)?, (basis.nrows(), design.n_columns()));
    let n_clusters = starts.len() - 1;
    let cost = design.costs().pass + 0.1 * (n_clusters * count * d) as f64;
    let tasks = parallel::split(0..n_clusters, cost, most_tasks(design, count));
    let lower = parallel::sum_of_parts(tasks, count * count, |task, out| {
        let mut store = TileStore::default();
        for block in parallel::blocks(task, BLOCK_CLUSTERS) {
            let mut sums = zeros(block.len(), d + 1)?;
            let entries = sums.as_slice_mut().expect("it is stored by rows");
            for rows in order[starts[block.start]..starts[block.end]].chunks(tile_len(design)) {
                let tile = design.tile(rows, &mut store);
                vectorised!(simd => for (k, &row) in rows.iter().enumerate() {
                    let sum = &mut entries[(codes[row] - block.start) * (d + 1)..][..d + 1];
                    sum[0] += scores[row];
                    tile.row(k, d).add_to(simd, scores[row], &mut sum[1..]);
                });
                monitor.check()?;
            }
            let whitened = matrix::times_transposed(sums.view(), basis)?;
            let whitened = whitened.as_slice().expect("it is stored by rows");
            matrix::add_gram(whitened, count, true, 0, out);
        }
        Ok(())
    })?;
    Ok(mirrored(lower, count))
}
