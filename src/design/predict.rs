//! X w, on chosen rows.

use super::{Batch, Design, is_run};
use crate::kernels::{Buffer, LANES};
use crate::runtime::{Monitor, Result, parallel};

/// Scattered rows are copied this many entries at a time.
const COPIED_ENTRIES: usize = 1 << 16;

fn block_rows(design: &dyn Design) -> usize {
    (COPIED_ENTRIES * design.n_rows() / design.stored().max(1)).clamp(8, 1024)
}

/// Writes X w to a row of `out`, for each row w of `coefs`.
pub fn predict_each(
    design: &dyn Design,
    coefs: &[f64],
    out: &mut [f64],
    monitor: &Monitor,
) -> Result<()> {
    let (n, d) = (design.n_rows(), design.n_columns());
    // Batches share a block of rows while it is in the cache, unless they would crowd it out.
    let together = LANES * (COPIED_ENTRIES / (LANES * d)).max(1);
    for (coefs, out) in coefs.chunks(together * d).zip(out.chunks_mut(together * n)) {
        let batches = coefs.chunks(LANES * d).map(|coefs| Batch::of(coefs.chunks(d)));
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let tasks = parallel::split(0..n, design.costs().pass / 2.0 * batches.len() as f64, 64);
        let mut tasks: Vec<_> = tasks.into_iter().map(|rows| (rows, Vec::new())).collect();
        for mut rest in out.chunks_mut(n) {
            for (rows, outs) in &mut tasks {
                outs.extend(rest.split_off_mut(..rows.len()));
            }
        }
        parallel::try_map(tasks, |(task, mut outs)| {
            let len = block_rows(design).min(task.len());
            let mut products = Buffer::zeros(len * batches[0].lanes)?;
            for rows in parallel::blocks(task.clone(), len) {
                for (batch, outs) in batches.iter().zip(outs.chunks_mut(LANES)) {
                    let products = &mut products[..rows.len() * batch.lanes];
                    design.multiply(rows.clone(), batch.lanes, batch.values(), products);
                    for (lane, out) in outs.iter_mut().enumerate() {
                        let own = products.chunks_exact(batch.lanes).map(|row| row[lane]);
                        out[rows.start - task.start..]
                            .iter_mut()
                            .zip(own)
                            .for_each(|(out, z)| *out = z);
                    }
                }
                monitor.check()?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Writes `X[rows] coefs` to `out`, a row's lanes side by side. `None` stands for all rows.
pub fn predict(
    design: &dyn Design,
    rows: Option<&[usize]>,
    coefs: &Batch,
    out: &mut [f64],
    monitor: &Monitor,
) -> Result<()> {
    let (lanes, count) = (coefs.lanes, out.len() / coefs.lanes);
    let cost = design.costs().pass / 2.0 * count as f64 / design.n_rows() as f64;
    let tasks = parallel::with_outputs(parallel::split(0..count, cost, 64), lanes, out);
    parallel::try_map(tasks, |(task, out)| {
        for (block, out) in
            parallel::with_outputs(parallel::blocks(task, block_rows(design)).collect(), lanes, out)
        {
            match rows.map(|rows| &rows[block.clone()]) {
                None => design.multiply(block, lanes, coefs.values(), out),
                Some(rows) if is_run(rows) => {
                    design.multiply(rows[0]..rows[0] + rows.len(), lanes, coefs.values(), out)
                }
                Some(rows) => {
                    design.take_rows(rows)?.multiply(0..rows.len(), lanes, coefs.values(), out)
                }
            }
            monitor.check()?;
        }
        Ok(())
    })?;
    Ok(())
}
