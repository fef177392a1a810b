//! A starting point from a sample of the rows. On tall data it replaces the first Newton steps,
//! which are far from the optimum and so gain nothing from seeing every row.

use crate::design::Costs;
use crate::prox::Penalty;
use crate::runtime::{Error, Monitor, Result};
use crate::solvers::{Data, Newton, Point, RowSums, Settings, Subset};

/// With fewer rows for each column, the sample's optimum is too far from the whole data's.
const ROWS_A_COLUMN: usize = 20;
const FEWEST_ROWS: usize = 2000;
/// Rows are taken in runs that fill a cache line of a Fortran-ordered column.
const RUN: usize = 8;
/// The sampling error is larger than this `tol`. `max_iter` stops a separable sample early.
const ROUGHLY: Settings = Settings { tol: 1e-2, max_iter: 12 };

pub fn start_from_sample(
    data: Data,
    penalty: &dyn Penalty,
    alpha: f64,
    monitor: &Monitor,
) -> Result<Option<Point>> {
    let (n, d) = (data.design.n_rows(), data.design.n_columns());
    let stride = (n / (ROWS_A_COLUMN * d).max(FEWEST_ROWS)).min(16);
    // A sample's noise activates too many columns of a lasso, which matters unless they are few.
    let Costs { pass, gram_entry, .. } = data.design.costs();
    let misleads = gram_entry * (d * d) as f64 > 16.0 * pass
        && penalty.terms().iter().any(|term| alpha * term.l1 > 0.0);
    if stride < 5 || misleads || data.loss.is_kinked() || data.loss.is_quadratic() {
        return Ok(None);
    }
    // One run from each stretch, placed by the golden ratio so that no period in the rows aliases.
    let first_row = |k: usize| {
        RUN * (k * stride + ((k as f64 * 0.618_033_988_749_895).fract() * stride as f64) as usize)
    };
    let runs = (0..n / (RUN * stride)).flat_map(|k| first_row(k)..first_row(k) + RUN);
    let rows: Vec<usize> = runs.filter(|&row| data.weights[row] > 0.0).collect();
    if rows.len() < FEWEST_ROWS / 2 {
        return Ok(None);
    }
    let (design, sample) = (data.design.take_rows(&rows)?, Subset::new(data, &rows));
    let mut sums = RowSums::new(sample.data(&*design), monitor)?;
    match Newton::new(&mut sums, penalty, None, ROUGHLY, monitor)
        .and_then(|solver| solver.solve(&[alpha], &mut |_, _| ()))
    {
        Ok(solutions) => Ok(Some(solutions[0].to_point(d))),
        // The fit on all rows reports bad data, with the right row numbers.
        Err(Error::Invalid(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
