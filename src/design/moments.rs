//! Means and deviations of columns. Sums are taken about a centre near the mean, since the square
//! of a large mean would cancel the variance's digits.

use super::Design;
use crate::runtime::{Result, parallel};

/// The first three rows that have weight; the last of them repeats if there are fewer.
pub(super) fn centre_rows(weights: &[f64]) -> [usize; 3] {
    let mut rows = (0..weights.len()).filter(|&row| weights[row] > 0.0);
    let mut last = 0;
    [(); 3].map(|()| {
        last = rows.next().unwrap_or(last);
        last
    })
}

/// A median is exact for a constant column and ignores one outlier.
#[inline]
pub(super) fn median([a, b, c]: [f64; 3]) -> f64 {
    a.min(b).max(a.max(b).min(c))
}

/// As [`crate::design::ColumnBlock::centres`], for one vector.
pub fn centre_of(values: &[f64], weights: &[f64]) -> f64 {
    median(centre_rows(weights).map(|row| values[row]))
}

#[inline(always)]
pub(super) fn add_moment(sums: &mut [f64; 2], weight: f64, deviation: f64) {
    sums[0] += weight * deviation;
    // A square that underflows leaves a trace, so that only a constant column sums to 0.
    let (square, trace) = (weight * deviation * deviation, (weight * deviation).abs().min(5e-324));
    sums[1] += if square < trace { trace } else { square };
}

/// The weighted sum of squares about the mean, from the sums about a centre. It is 0 if the two terms
/// cancel to rounding, or if the column varies by no more than the `precision` of its values.
pub fn centred_square([sum, square]: [f64; 2], total: f64, centre: f64, precision: f64) -> f64 {
    let centred = square - sum * (sum / total);
    let noise = (1e-13 * square).max(total * (precision * (centre + sum / total)).powi(2));
    if centred <= noise && square.is_finite() { 0.0 } else { centred }
}

/// For each column, the weighted sums of x - centre and of its square.
pub fn column_moments(
    design: &dyn Design,
    weights: &[f64],
    centres: &[f64],
) -> Result<Vec<[f64; 2]>> {
    let d = design.n_columns();
    let most = (design.stored() / (64 * d).max(1)).clamp(2, 64);
    let tasks = parallel::split(0..design.n_rows(), design.costs().pass, most);
    let sums = parallel::sum_of_parts(tasks, 2 * d, |rows, out| {
        design.add_moments(rows, weights, centres, out.as_chunks_mut().0);
        Ok(())
    })?;
    Ok(sums.as_chunks().0.to_vec())
}
