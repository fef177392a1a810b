//! A starting point from a sample of the rows. On tall data it replaces the first Newton steps,
//! which are far from the optimum and so gain nothing from seeing every row.

use crate::objective::{Data, Point, RowSums, Subset};
use crate::prox::Penalty;
use crate::runtime::{Error, Monitor, Result};
use crate::solvers::plan::{LEAST_SUBSAMPLE, subsample_stride};
use crate::solvers::{Grid, Job, Settings};

/// Rows are taken in runs that fill a cache line of a Fortran-ordered column.
const RUN: usize = 8;
/// The sampling error is larger than this `tol`. `max_iter` stops a separable sample early.
const ROUGHLY: Settings = Settings { tol: 1e-2, max_iter: 12 };

pub fn start(
    data: Data,
    penalty: &dyn Penalty,
    alpha: f64,
    monitor: &Monitor,
) -> Result<Option<Point>> {
    let (n, d) = (data.design.n_rows(), data.design.n_columns());
    let Some(stride) = subsample_stride(&data, penalty, alpha) else { return Ok(None) };
    // One run from each stretch, placed by the golden ratio so that no period in the rows aliases.
    let first_row = |k: usize| {
        RUN * (k * stride + ((k as f64 * 0.618_033_988_749_895).fract() * stride as f64) as usize)
    };
    let runs = (0..n / (RUN * stride)).flat_map(|k| first_row(k)..first_row(k) + RUN);
    let rows: Vec<usize> = runs.filter(|&row| data.weights[row] > 0.0).collect();
    if rows.len() < LEAST_SUBSAMPLE / 2 {
        return Ok(None);
    }
    let (design, sample) = (data.design.take_rows(&rows)?, Subset::new(data, &rows));
    monitor.log(|| format!("start: a fit to {} of the rows", rows.len()));
    let (data, job) = (sample.data(&*design), Job { settings: ROUGHLY, monitor });
    let sums = &mut RowSums::new(data, monitor)?;
    match job.solve((sums, Some(data)), penalty, (Grid::Given(&[alpha]), None), &mut |_, _| ()) {
        Ok(path) => Ok(Some(path.solutions[0].to_point(d))),
        // The fit on all rows reports bad data, with the right row numbers.
        Err(Error::Invalid(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
