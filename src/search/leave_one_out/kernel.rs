//! Leverages under a ridge on more columns than rows, from the rows' kernel matrix K.
//!
//! With R^2 the rows' curvatures and L L' = R K R + alpha I, the hat matrix is I - alpha M, for
//! M = L^-T (I - Q Q') L^-1. Q is an orthonormal basis of L^-1 R times the unpenalised columns.

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::reborrow::*;
use faer::{Col, Mat, Par, Side};

use super::variances::{RowTerms, Variances};
use crate::design::{TileStore, row_gram};
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::product::{column, zeros};
use crate::kernels::{dot, matrix};
use crate::objective::Data;
use crate::prox::Term;
use crate::runtime::{Monitor, Result, filled};

/// A leverage is divided by its row's curvature, so that counts as at least this share of the mean.
const LEAST_CURVATURE: f64 = 1e-8;

pub struct Kernel {
    rows: Vec<usize>,
    /// The lower triangle, by rows.
    matrix: Vec<f64>,
    free: Mat<f64>,
}

impl Kernel {
    pub fn new(data: Data, terms: &[Term], active: &[usize], monitor: &Monitor) -> Result<Self> {
        let (rows, centres, mut weights) =
            (data.rows_with_weight(), data.centres(), vec![0.0; terms.len()]);
        let (penalised, unpenalised): (Vec<usize>, Vec<usize>) =
            active.iter().partition(|&&j| terms[j].l2 > 0.0);
        penalised.iter().for_each(|&j| weights[j] = terms[j].l2.recip());
        let mut free =
            Mat::from_fn(rows.len(), unpenalised.len() + usize::from(data.intercept), |_, k| {
                unpenalised.get(k).map_or(1.0, |&j| -centres[j])
            });
        let mut store = TileStore::default();
        for (i, &row) in rows.iter().enumerate().filter(|_| !unpenalised.is_empty()) {
            for (j, x) in data.design.tile(&[row], &mut store).row(0, terms.len()).entries() {
                unpenalised.binary_search(&j).into_iter().for_each(|k| free[(i, k)] += x);
            }
        }
        Ok(Self {
            matrix: row_gram(data.design, &rows, (&centres, &weights), monitor)?,
            rows,
            free,
        })
    }

    /// `None` if K's rounding is not small beside alpha.
    pub fn variances(&self, alpha: f64, terms: &RowTerms) -> Result<Option<Variances>> {
        let (n, least) = (
            self.rows.len(),
            LEAST_CURVATURE * terms.curvatures.iter().sum::<f64>() / self.rows.len() as f64,
        );
        let roots: Vec<f64> =
            self.rows.iter().map(|&row| terms.curvatures[row].max(least).sqrt()).collect();
        let (mut shifted, mut inverse) = (zeros(n, n)?, zeros(n, n)?);
        for (i, row) in self.matrix.chunks(n).enumerate() {
            (0..=i).for_each(|j| shifted[(j, i)] = row[j] * roots[i] * roots[j]);
        }
        let trace: f64 = shifted.diagonal().column_vector().sum();
        (0..n).for_each(|i| shifted[(i, i)] += alpha);
        let factor = shifted
            .llt(Side::Upper)
            .ok()
            .filter(|_| 100.0 * NOISE_CURVATURE * trace < alpha && least > 0.0);
        let Some(factor) = factor else { return Ok(None) };
        invert_lower_triangular(inverse.rb_mut(), factor.L(), Par::Seq);

        let whitened =
            &inverse * Mat::from_fn(n, self.free.ncols(), |i, k| roots[i] * self.free[(i, k)]);
        let basis = matrix::range(whitened.rb())?;
        let free = inverse.transpose() * basis;
        let slopes = Col::from_fn(n, |i| terms.slopes[self.rows[i]] / roots[i]);
        let moved =
            inverse.transpose() * (&inverse * &slopes) - &free * (free.transpose() * &slopes);
        let [mut variances, mut pulls] =
            [filled(0.0, terms.slopes.len())?, filled(0.0, terms.slopes.len())?];
        for (i, &row) in self.rows.iter().enumerate() {
            let own = dot(column(inverse.rb(), i), column(inverse.rb(), i))
                - free.row(i).squared_norm_l2();
            variances[row] = (1.0 - alpha * own).max(0.0) / (roots[i] * roots[i]);
            pulls[row] = (alpha * moved[i] - slopes[i]) / roots[i];
        }
        Ok(Some(Variances { variances, pulls }))
    }
}
