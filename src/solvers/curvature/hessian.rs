//! The loss's curvature on the working set, with the intercept eliminated.
//!
//! Minimising over the intercept centres each column at its D-weighted mean m, which leaves
//! H = (X - m)' D (X - m), the gradient g - m g_b, and the step -g_b / sum(D) - m.delta.

use ndarray::ArrayView2;

use super::basis::{Gram, Product, TRUSTED_CURVATURE};
use crate::design::{BORDER, centred_square};
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::matrix::not_finite;
use crate::kernels::{add_scaled, dot};
use crate::objective::{GramRows, HessianPoint, Point, Sums};
use crate::runtime::{Error, Result};

/// The share of a multinomial intercept's own curvature that an estimate of the gap assumes.
const INTERCEPT_CONVEXITY: f64 = 1e-6;

/// Curvature is judged beside at least this share of a column's uncentred square, since gradients
/// carry the rounding of that.
const UNCENTRED_SHARE: f64 = 1e-5;

#[derive(Default)]
pub struct Hessian {
    /// sum(D).
    pub total: f64,
    pub diagonal: Vec<f64>,
    pub means: Vec<f64>,
    /// The curvature that estimates of the gap assume of each coefficient; see `Penalty::gap`.
    pub strong_convexity: Vec<f64>,
    /// The columns' sums of squares about 0, with which their rounding grows.
    pub squares: Vec<f64>,
    /// The same about their centres: 0 only for a column that is constant where D is not 0.
    pub spreads: Vec<f64>,
    precision: f64,
    weight: f64,
    /// The means less the centres about which they were summed.
    shifts: Vec<f64>,
    intercept: bool,
    /// H by rows, or empty.
    matrix: Vec<f64>,
}

impl Hessian {
    /// At the sums' Hessian point: the whole matrix, or its diagonal alone.
    pub fn new(sums: &dyn Sums, is_whole: bool) -> Result<Self> {
        let data = sums.properties();
        let mut hessian =
            Self { intercept: data.has_intercept, precision: data.precision, ..Self::default() };
        if !is_whole {
            let diagonal = sums.diagonal()?;
            hessian.total = diagonal.total;
            return hessian
                .push_columns(&diagonal.centres, diagonal.moments.into_iter())
                .map(|()| hessian);
        }
        let GramRows { centres, rows } = sums.gram(0)?;
        let (size, width) = (centres.len(), rows.ncols());
        hessian.total = rows[(0, 0)];
        hessian.push_columns(&centres, (BORDER..width).map(|k| [rows[(k, 0)], rows[(k, k)]]))?;
        // The border goes in place, since the matrix is the solver's largest buffer.
        hessian.matrix = rows.into_raw_vec_and_offset().0;
        for j in 0..size {
            let start = (BORDER + j) * width + BORDER;
            hessian.matrix.copy_within(start..start + size, j * size);
        }
        hessian.matrix.truncate(size * size);
        hessian.centre_rows(0);
        Ok(hessian)
    }

    /// Under the sample weights alone, which become the sums' Hessian point.
    pub fn of_least_squares(sums: &mut dyn Sums, is_whole: bool) -> Result<Self> {
        sums.set_hessian_point(HessianPoint::Weights);
        let mut hessian = Self::new(sums, is_whole)?;
        hessian.calibrate(sums, 1.0);
        Ok(hessian)
    }

    /// The means and H, if its weights sum to 1: those of least squares do, unless they were damped.
    pub fn into_gram(self) -> Option<(Vec<f64>, Vec<f64>)> {
        ((self.total - 1.0).abs() < 1e-10).then_some((self.means, self.matrix))
    }

    /// Keeps the columns at the rising positions `kept`, in place, and appends those of `fresh`.
    pub fn reshape(&mut self, kept: &[usize], fresh: Option<GramRows>) -> Result<()> {
        let (old, known) = (self.len(), kept.len());
        if known < old {
            for (a, &row) in kept.iter().enumerate() {
                kept.iter()
                    .enumerate()
                    .for_each(|(b, &j)| self.matrix[a * known + b] = self.matrix[row * old + j]);
            }
            for list in [&mut self.diagonal, &mut self.means, &mut self.spreads, &mut self.shifts] {
                *list = kept.iter().map(|&j| list[j]).collect();
            }
            self.matrix.truncate(known * known);
        }
        let Some(GramRows { centres, rows }) = fresh else { return Ok(()) };
        let size = centres.len();
        let rows =
            rows.outer_iter().map(|row| row.to_slice().expect("it is stored by rows")).zip(known..);
        self.push_columns(
            &centres[known..],
            rows.clone().map(|(row, j)| [row[0], row[BORDER + j]]),
        )?;
        // Room to grow again without a copy; untouched pages cost nothing.
        let more = if size * size > self.matrix.capacity() {
            (3 * size / 2).max(720).pow(2) - known * known
        } else {
            0
        };
        self.matrix
            .try_reserve_exact(more)
            .map_err(|_| Error::OutOfMemory(more * size_of::<f64>()))?;
        self.matrix.resize(size * size, 0.0);
        (0..known)
            .rev()
            .for_each(|a| self.matrix.copy_within(a * known..(a + 1) * known, a * size));
        rows.for_each(|(row, j)| self.matrix[j * size..][..size].copy_from_slice(&row[BORDER..]));
        self.centre_rows(known);
        for a in 0..known {
            (known..size).for_each(|b| self.matrix[a * size + b] = self.matrix[b * size + a]);
        }
        Ok(())
    }

    fn push_columns(
        &mut self,
        centres: &[f64],
        moments: impl Iterator<Item = [f64; 2]>,
    ) -> Result<()> {
        for (centre, [sum, square]) in centres.iter().zip(moments) {
            if !square.is_finite() {
                return Err(not_finite());
            }
            let sum = if self.intercept { sum } else { 0.0 };
            self.diagonal.push(centred_square([sum, square], self.total, *centre, self.precision));
            self.shifts.push(sum / self.total);
            self.means.push(centre + sum / self.total);
            self.spreads.push(square);
        }
        Ok(())
    }

    /// Moves rows `from..` from the centres to the means.
    fn centre_rows(&mut self, from: usize) {
        let size = self.len();
        let constant: Vec<usize> = (0..size).filter(|&j| self.diagonal[j] == 0.0).collect();
        for j in from..size {
            let row = &mut self.matrix[j * size..][..size];
            add_scaled(row, -self.total * self.shifts[j], &self.shifts);
            constant.iter().for_each(|&k| row[k] = 0.0);
            if self.diagonal[j] == 0.0 {
                row.fill(0.0);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.diagonal.len()
    }

    #[inline]
    pub fn row(&self, j: usize) -> &[f64] {
        &self.matrix[j * self.len()..][..self.len()]
    }

    pub fn matrix(&self) -> &[f64] {
        &self.matrix
    }

    /// Sets `squares` and `strong_convexity`, the latter times `trust`. Call it after each change.
    pub fn calibrate(&mut self, sums: &dyn Sums, trust: f64) {
        // A multinomial has its intercepts among the coefficients, and has centred its columns itself.
        let (intercepts, removed): (_, Vec<f64>) =
            sums.classes().map_or_else(Default::default, |(layout, own)| {
                (layout.intercepts(own), own.iter().map(|&index| layout.mean_of(index)).collect())
            });
        let largest = intercepts.iter().map(|&j| self.diagonal[j]).fold(0.0, f64::max);
        let (total, means) =
            if removed.is_empty() { (self.total, &self.means) } else { (largest, &removed) };
        self.weight = if total > 0.0 { total } else { self.total };
        let columns = self.diagonal.iter().zip(means);
        self.squares = columns.map(|(diagonal, mean)| diagonal + total * mean * mean).collect();
        // A gradient is off by about eps * mean, whose square over this is 1e-14 of the loss.
        let strong_convexity = |(diagonal, mean): (&f64, &f64)| {
            trust * (NOISE_CURVATURE * diagonal + 1e-18 * self.total * mean * mean)
        };
        self.strong_convexity =
            self.diagonal.iter().zip(&self.means).map(strong_convexity).collect();
        intercepts.iter().for_each(|&j| {
            self.strong_convexity[j] = trust * INTERCEPT_CONVEXITY * self.diagonal[j]
        });
    }

    /// sum(D), or the most of any class.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The diagonal, raised so that no curvature at the rounding of X is trusted beside it.
    pub fn sizes(&self) -> Vec<f64> {
        let rounding = self.len() as f64 * self.precision.powi(2) / TRUSTED_CURVATURE;
        let share = UNCENTRED_SHARE.max(rounding);
        self.diagonal.iter().zip(&self.squares).map(|(own, square)| own + share * square).collect()
    }

    /// The matrix plus a ridge.
    pub fn gram<'g>(&'g self, sizes: &'g [f64], ridge: &'g dyn Fn(usize) -> f64) -> Gram<'g> {
        let matrix = ArrayView2::from_shape((self.len(), self.len()), &self.matrix);
        Gram { matrix: matrix.expect("the whole matrix is in hand"), ridge, sizes }
    }

    /// Adds H times a sparse vector to `out`, from the matrix.
    pub fn add_product(&self, entries: impl Iterator<Item = (usize, f64)>, out: &mut [f64]) {
        entries.filter(|entry| entry.1 != 0.0).for_each(|(j, x)| add_scaled(out, x, self.row(j)));
    }

    pub fn product(&self, x: &[f64]) -> Product {
        let mut product = vec![0.0; x.len()];
        self.add_product(x.iter().copied().enumerate(), &mut product);
        let curvature = dot(x, &product);
        (product, curvature)
    }

    /// The sum of D times the squared rounding of the predictions at a point, roughly.
    pub fn rounding(&self, coef: &[f64]) -> f64 {
        let terms = coef.iter().zip(&self.squares).map(|(w, square)| w * (w * square));
        f64::EPSILON.powi(2) * terms.sum::<f64>()
    }

    /// g - m g_b.
    pub fn centred(&self, Point { mut coef, intercept }: Point) -> Vec<f64> {
        add_scaled(&mut coef, -intercept, &self.means);
        coef
    }

    /// The intercept's move that keeps the weighted mean prediction as the coefficients move.
    pub fn intercept_shift(&self, delta: &[f64]) -> f64 {
        -dot(&self.means, delta)
    }

    /// The intercept's own Newton step, and what it gains.
    pub fn intercept_step(&self, gradient: f64) -> (f64, f64) {
        let step = if self.intercept { -gradient / self.total } else { 0.0 };
        (step, -0.5 * step * gradient)
    }
}
