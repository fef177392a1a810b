//! The minimiser of a summary's quadratic, under the user's penalty and a ridge on standardised
//! columns that fades as rows come.

use super::lasso::lasso;
use super::summary::Summary;
use crate::kernels::{Buffer, dot, dot_with, matrix, vectorised};

/// With d columns the ridge is as strong as d rows, until there are this many times d rows. It
/// then falls as the square of their number.
const ROWS_BEFORE_FADING: f64 = 4.0;
/// Past this many rows a column, the choice of ridge moves a squared loss by 1% at most.
const ROWS_WORTH_A_CHOICE: f64 = 100.0;
/// The least ridge, beside a unit diagonal. It stays above the rounding of the sums.
const LEAST_RIDGE: f64 = 1e-9;
/// A column that varies by less than this share of its mean differs only by rounding.
const LEAST_SPREAD: f64 = 1e-13;

#[derive(Clone, Copy, PartialEq)]
pub struct Penalty {
    pub l1: f64,
    pub l2: f64,
}

/// The least-squares problem on the columns that vary, with them and the response standardised.
pub struct Standardised<'a> {
    summary: &'a Summary,
    /// The slots of those columns, and then of the response, with their means and deviations.
    slots: Vec<usize>,
    means: Vec<f64>,
    deviations: Vec<f64>,
    intercept: bool,
}

impl<'a> Standardised<'a> {
    /// `None` until a row has curvature.
    pub fn new(summary: &'a Summary, intercept: bool) -> Option<Self> {
        let (slots, means, deviations) = Default::default();
        let mut problem = Self { summary, slots, means, deviations, intercept };
        let response = summary.ones() + 1;
        for slot in (0..summary.ones()).chain([response]) {
            let square = summary.moment(slot, slot);
            let (mean, variance) =
                if intercept { summary.mean_and_variance(slot) } else { (0.0, square) };
            let noise = (LEAST_SPREAD * summary.origins[slot]).powi(2) + LEAST_SPREAD * square;
            if slot == response || variance > noise.max(1e-200) {
                problem.slots.push(slot);
                problem.means.push(mean);
                problem.deviations.push(variance.max(noise).sqrt().max(1e-100));
            }
        }
        (summary.mass() > 1e-280).then_some(problem)
    }

    fn len(&self) -> usize {
        self.slots.len() - 1
    }

    /// The ridge after `rows` rows.
    pub fn fading_ridge(&self, rows: f64) -> f64 {
        let d = self.len() as f64;
        d * (ROWS_BEFORE_FADING * d / rows).min(1.0).powi(2) / self.summary.count
    }

    /// The ridge of greatest marginal likelihood, among powers of 10. A squared loss estimates its
    /// dispersion. A logistic one has a dispersion of 1, and takes at least the fading ridge.
    ///
    /// MacKay (1992), "Bayesian interpolation".
    pub fn likeliest_ridge(&self, rows: f64, quadratic: bool) -> f64 {
        let (d, size, fading) = (self.len() as f64, self.slots.len(), self.fading_ridge(rows));
        if rows > ROWS_WORTH_A_CHOICE * d {
            return fading;
        }
        let total_squares = rows * self.deviations[size - 1].powi(2) / self.penalty_scale();
        // Twice its logarithm, less a constant.
        let likelihood = |ridge: f64| {
            let factor = self.factor(ridge, 0.0)?;
            let pivot = |k: usize| factor[k * (size + 1)];
            let unexplained = (pivot(size - 1).powi(2) - 1.0).max(1e-15);
            let misfit = match quadratic {
                true => (rows - f64::from(self.intercept)) * unexplained.ln(),
                false => total_squares * unexplained,
            };
            let volume: f64 = (0..size - 1).map(|k| (pivot(k).powi(2) / ridge).ln()).sum();
            Some((-misfit - volume, ridge))
        };
        // With one residual degree of freedom or none, they may all tie. The first then wins.
        let least = LEAST_RIDGE.max(if quadratic { 0.0 } else { fading });
        let strength = |k| least.max(10f64.powi(k) * d / self.summary.count);
        let mut ridges = [0, -1, -2, -3, -4, -5, -6, 1, 2].map(strength).to_vec();
        ridges.dedup();
        let found = ridges.into_iter().filter_map(likelihood);
        let best = found.reduce(|best, next| if next.0 > best.0 + 1e-3 { next } else { best });
        best.map_or(1.0, |best| best.1)
    }

    /// What the user's penalty is multiplied by, as the quadratic is divided by its mass.
    fn penalty_scale(&self) -> f64 {
        (self.summary.weight / self.summary.mass()).min(1e100)
    }

    /// The penalised correlations, as a lower triangle by rows. The response's row is the last. Its
    /// diagonal entry is 2, so that even an exact fit leaves the matrix definite.
    fn matrix(&self, ridge: f64, l2: f64) -> Buffer {
        let (size, summary) = (self.slots.len(), self.summary);
        let mut out = Buffer::zeros(size * size).expect("it is at most 600 kB");
        let inverses: Vec<f64> = self.deviations.iter().map(|each| each.recip()).collect();
        let (per_mass, l2) = (summary.mass().recip(), l2 * self.penalty_scale());
        vectorised!(_ => for (a, out) in out.chunks_exact_mut(size).enumerate() {
            let (sums, out) = (&summary.gram[self.slots[a] * summary.stride()..], &mut out[..=a]);
            out.iter_mut().zip(&self.slots).for_each(|(out, &slot)| *out = sums[slot]);
            let (own_mean, own_inverse) = (self.means[a], inverses[a]);
            for ((out, mean), inverse) in out.iter_mut().zip(&self.means).zip(&inverses) {
                *out = (*out * per_mass - own_mean * mean) * own_inverse * inverse;
            }
            out[a] = 1.0 + ridge + (l2 * own_inverse * own_inverse).min(1e200);
        });
        out[size * size - 1] = 2.0;
        out
    }

    /// Its Cholesky factor by columns. The last row is the first half of the solve.
    fn factor(&self, ridge: f64, l2: f64) -> Option<Buffer> {
        let (mut factor, size) = (self.matrix(ridge, l2), self.slots.len());
        for a in 0..size {
            (0..a).for_each(|b| factor[b * size + a] = factor[a * size + b]);
        }
        matrix::cholesky(&mut factor, size, false).then_some(factor)
    }

    fn ridge_solution(&self, ridge: f64, l2: f64) -> Option<Vec<f64>> {
        let (factor, d) = (self.factor(ridge, l2)?, self.len());
        let mut v = vec![0.0; d];
        vectorised!(simd => for (k, column) in factor.chunks_exact(d + 1).take(d).enumerate().rev() {
            v[k] = (column[d] - dot_with(simd, &column[k + 1..d], &v[k + 1..])) / column[k];
        });
        Some(v)
    }

    /// A coefficient for each slot, that of the ones being the intercept at the origins. An L1
    /// penalty starts from `start`.
    pub fn solve(&self, ridge: f64, Penalty { l1, l2 }: Penalty, start: &[f64]) -> Vec<f64> {
        let (d, unit) = (self.len(), self.deviations[self.len()]);
        let attempt = |ridge: f64| {
            if l1 == 0.0 {
                return self.ridge_solution(ridge, l2);
            }
            let each = self.slots[..d].iter().zip(&self.deviations);
            let (start, thresholds): (_, Vec<f64>) = each
                .map(|(&k, s)| (start[k] * s / unit, l1 * self.penalty_scale() / (s * unit)))
                .unzip();
            lasso(&self.matrix(ridge, l2), &thresholds, start)
        };
        // A stronger ridge mends a matrix that rounding has left indefinite.
        let found = (0..7).find_map(|k| attempt(ridge.max(LEAST_RIDGE) * 100f64.powi(k)));
        let mut w = found.unwrap_or_else(|| vec![0.0; d]);
        w.iter_mut().zip(&self.deviations).for_each(|(w, deviation)| *w *= unit / deviation);
        let mut coefs = vec![0.0; self.summary.stride()];
        self.slots.iter().zip(&w).for_each(|(&slot, &w)| coefs[slot] = w);
        if self.intercept {
            let mean = self.summary.response_origin + self.means[d];
            coefs[self.summary.ones()] = mean - dot(&w, &self.means);
        }
        coefs
    }
}
