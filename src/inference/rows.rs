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

/// What a pass is to compute. With neither, it does not read X.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub information: bool,
    /// Losses and slopes, and so the deviance and Pearson's statistic.
    pub residuals: bool,
}

/// Gives `work` each block of these rows with l, l' and the expectation of l''. `batch` has the
/// coefficients. Terms that are not `wanted` hold any number.
fn visit(
    data: &Data,
    (batch, intercept): (&Batch, f64),
    (rows, wanted): (Range<usize>, Wanted),
    monitor: &Monitor,
    mut work: impl FnMut(Range<usize>, [&mut [f64]; 3]),
) -> Result<()> {
    let capacity = BLOCK_ROWS.min(rows.len());
    let mut storage = filled(0.0, 4 * capacity)?;
    for (index, rows) in parallel::blocks(rows, BLOCK_ROWS).enumerate() {
        let mut parts = storage.chunks_exact_mut(capacity).map(|part| &mut part[..rows.len()]);
        let [values, z, information, spare] =
            std::array::from_fn(|_| parts.next().expect("four parts"));
        if wanted.information || wanted.residuals {
            data.design.multiply(rows.clone(), 1, batch.values(), information);
            add_intercepts(information, 1, &[intercept; LANES], data.offsets_of(&rows));
            if wanted.residuals {
                z.copy_from_slice(information);
                data.loss.derivatives(&data.targets[rows.clone()], z, values, spare);
            }
            data.loss.information(&data.targets[rows.clone()], information);
        }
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
    const ALL: Wanted = Wanted { information: true, residuals: true };
    let mut out = filled(0.0, 4 * data.targets.len())?;
    parallel::try_map(parallel::with_outputs(tasks(data), 4, &mut out), |(task, out)| {
        visit(data, (&batch, point.intercept), (task.clone(), ALL), monitor, |rows, terms| {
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

pub fn fit_sums(data: &Data, point: &Point, wanted: Wanted, monitor: &Monitor) -> Result<FitSums> {
    let (batch, width) =
        (Batch::of([&point.coef[..]].into_iter())?, usize::from(wanted.information));
    let mut information = filled(0.0, width * data.targets.len())?;
    let outputs = parallel::with_outputs(tasks(data), width, &mut information);
    let parts = parallel::try_map(outputs, |(task, out)| {
        let mut sums = [0.0; 6];
        visit(data, (&batch, point.intercept), (task.clone(), wanted), monitor, |rows, terms| {
            let (weights, y) = (&data.weights[rows.clone()], &data.targets[rows.clone()]);
            let [values, slopes, own] = terms.map(|term| &mut term[..weights.len()]);
            // Selections, since a row without weight may hold an infinity.
            if wanted.residuals {
                vectorised!(_ => for i in 0..weights.len() {
                    let pearson = slopes[i] * slopes[i] / own[i].max(1e-300);
                    values[i] = if weights[i] > 0.0 { values[i] } else { 0.0 };
                    slopes[i] = if weights[i] > 0.0 { pearson } else { 0.0 };
                });
                sums[0] += 2.0 * dot(weights, values);
                sums[1] += dot(weights, slopes);
            }
            if wanted.information {
                let out = out[rows.start - task.start..].iter_mut().zip(&*own).zip(weights);
                vectorised!(_ => for ((out, own), &weight) in out {
                    *out = if weight > 0.0 { weight * own } else { 0.0 };
                });
            }
            let mut place = (rows.start as u32).wrapping_mul(GOLDEN);
            let outs = values.iter_mut().zip(slopes.iter_mut());
            vectorised!(_ => for ((value, number), (weight, y)) in outs.zip(weights.iter().zip(y)) {
                (*value, *number) = (weight * y, f64::from(place as i32));
                place = place.wrapping_add(GOLDEN);
            });
            sums[2] += dot(weights, y);
            sums[3] += dot(values, y);
            sums[4] += dot(values, slopes) / f64::from(i32::MAX);
            sums[5] +=
                vectorised!(_ => weights.iter().filter(|&&weight| weight > 0.0).count()) as f64;
        })?;
        Ok(sums)
    })?;
    let sums = std::array::from_fn(|k| parts.iter().map(|part| part[k]).sum());
    Ok(FitSums { sums, information })
}
