//! X w, on chosen rows.

use super::{Batch, Design, is_run};
use crate::runtime::{Monitor, Result, parallel};

/// Scattered rows are copied this many entries at a time.
const COPIED_ENTRIES: usize = 1 << 16;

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
    let block_rows = (COPIED_ENTRIES * design.n_rows() / design.stored().max(1)).clamp(8, 1024);
    let tasks = parallel::with_outputs(parallel::split(0..count, cost, 64), lanes, out);
    parallel::try_map(tasks, |(task, out)| {
        for (block, out) in
            parallel::with_outputs(parallel::blocks(task, block_rows).collect(), lanes, out)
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
