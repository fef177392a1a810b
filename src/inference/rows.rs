//! What each row gives to the likelihood at a fit: its loss, its slope and its expected information.

use std::ops::Range;

use crate::design::Batch;
use crate::kernels::{LANES, dot, vectorised};
use crate::objective::{Data, Point, add_intercepts};
use crate::runtime::{Monitor, Result, filled, parallel};

const BLOCK_ROWS: usize = 512;
/// The formulas' time for one row.
const ROW_NS: f64 = 5.0;
/// Its multiples, modulo 1, give each row a number that no near row has.
const GOLDEN: u32 = 0x9E37_79B9;

/// Gives `work` each block of these rows with l, l' and the expectation of l''. `batch` has the
/// coefficients.
fn visit(
    data: &Data,
    (batch, intercept): (&Batch, f64),
    rows: Range<usize>,
    monitor: &Monitor,
    mut work: impl FnMut(Range<usize>, [&mut [f64]; 3]),
) -> Result<()> {
    let capacity = BLOCK_ROWS.min(rows.len());
    let mut storage = filled(0.0, 4 * capacity)?;
    for (index, rows) in parallel::blocks(rows, BLOCK_ROWS).enumerate() {
        let mut parts = storage.chunks_exact_mut(capacity).map(|part| &mut part[..rows.len()]);
        let [values, z, information, spare] =
            std::array::from_fn(|_| parts.next().expect("four parts"));
        data.design.multiply(rows.clone(), 1, batch.values(), z);
        add_intercepts(z, 1, &[intercept; LANES], data.offsets_of(&rows));
        information.copy_from_slice(z);
        data.loss.information(&data.targets[rows.clone()], information);
        data.loss.derivatives(&data.targets[rows.clone()], z, values, spare);
        work(rows, [values, z, information]);
        if index % 16 == 15 {
            monitor.check()?;
        }
    }
    Ok(())
}

fn tasks(data: &Data) -> Vec<Range<usize>> {
    let n = data.targets.len();
    parallel::split(0..n, data.design.costs().pass / 2.0 + ROW_NS * n as f64, 64)
}

/// For each row, without its weight: l, l', the expected l'' and the direction in which l falls for ever.
pub fn row_terms(data: &Data, point: &Point, monitor: &Monitor) -> Result<Vec<f64>> {
    let batch = Batch::of([&point.coef[..]].into_iter())?;
    let mut out = filled(0.0, 4 * data.targets.len())?;
    parallel::try_map(parallel::with_outputs(tasks(data), 4, &mut out), |(task, out)| {
        visit(data, (&batch, point.intercept), task.clone(), monitor, |rows, terms| {
            let out = &mut out.as_chunks_mut().0[rows.start - task.start..][..rows.len()];
            for (i, (out, &y)) in out.iter_mut().zip(&data.targets[rows]).enumerate() {
                *out = [terms[0][i], terms[1][i], terms[2][i], data.loss.recession_direction(y)];
            }
        })
    })?;
    Ok(out)
}

/// Each adds up over parts of the rows.
pub struct FitSums {
    /// Weighted sums of twice the loss, of squared Pearson residuals, of y, of its square, and of y
    /// times a number that stands for its place; and the count of rows with weight.
    pub sums: [f64; 6],
    /// Each row's weight times its expected information, if that was asked for.
    pub information: Vec<f64>,
}

pub fn fit_sums(
    data: &Data,
    point: &Point,
    with_information: bool,
    monitor: &Monitor,
) -> Result<FitSums> {
    let (batch, width) = (Batch::of([&point.coef[..]].into_iter())?, usize::from(with_information));
    let mut information = filled(0.0, width * data.targets.len())?;
    let outputs = parallel::with_outputs(tasks(data), width, &mut information);
    let parts = parallel::try_map(outputs, |(task, out)| {
        let mut sums = [0.0; 6];
        visit(data, (&batch, point.intercept), task.clone(), monitor, |rows, terms| {
            let (weights, y) = (&data.weights[rows.clone()], &data.targets[rows.clone()]);
            let [values, slopes, own] = terms.map(|term| &mut term[..weights.len()]);
            let mut counted = 0;
            // Selections, since a row without weight may hold an infinity.
            vectorised!(_ => for i in 0..weights.len() {
                let (counts, pearson) = (weights[i] > 0.0, slopes[i] * slopes[i] / own[i].max(1e-300));
                values[i] = if counts { values[i] } else { 0.0 };
                slopes[i] = if counts { pearson } else { 0.0 };
                own[i] = if counts { weights[i] * own[i] } else { 0.0 };
                counted += usize::from(counts);
            });
            sums[0] += 2.0 * dot(weights, values);
            sums[1] += dot(weights, slopes);
            vectorised!(_ => for (i, (&weight, &y)) in weights.iter().zip(y).enumerate() {
                values[i] = weight * y;
                slopes[i] = f64::from(((rows.start + i) as u32).wrapping_mul(GOLDEN) as i32);
            });
            sums[2] += dot(weights, y);
            sums[3] += dot(values, y);
            sums[4] += dot(values, slopes) / f64::from(i32::MAX);
            sums[5] += counted as f64;
            if with_information {
                out[rows.start - task.start..][..rows.len()].copy_from_slice(own);
            }
        })?;
        Ok(sums)
    })?;
    let sums = std::array::from_fn(|k| parts.iter().map(|part| part[k]).sum());
    Ok(FitSums { sums, information })
}
