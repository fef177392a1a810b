//! The loss's curvature on the working set, with the intercept eliminated.
//!
//! Minimising over the intercept centres each column at its D-weighted mean m, which leaves
//! H = (X - m)' D (X - m), the gradient g - m g_b, and the step -g_b / sum(D) - m.delta.

use super::sums::{GramDiagonal, GramRows, Point};
use crate::design::{BORDER, centred_square};
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::matrix::not_finite;
use crate::kernels::{add_scaled, dot};
use crate::runtime::{Error, Result};

/// The share of a multinomial intercept's own curvature that a certificate may assume.
const INTERCEPT_SOFTNESS: f64 = 1e-6;

/// One entry of the matrix, times up to `LANES` vectors.
pub const ENTRY_NS: f64 = 0.15;

#[derive(Default)]
pub struct Hessian {
    /// sum(D).
    pub total: f64,
    pub diagonal: Vec<f64>,
    pub means: Vec<f64>,
    /// The curvature that certificates may assume of each coefficient; see `Penalty::gap`.
    pub softness: Vec<f64>,
    /// The means less the centres about which they were summed.
    shifts: Vec<f64>,
    intercept: bool,
    /// H by rows, or empty.
    matrix: Vec<f64>,
}

impl Hessian {
    /// The diagonal alone.
    pub fn from_diagonal(sums: GramDiagonal, intercept: bool) -> Result<Self> {
        let mut hessian = Self { total: sums.total, intercept, ..Self::default() };
        hessian.push_columns(&sums.centres, sums.moments.into_iter())?;
        Ok(hessian)
    }

    pub fn from_gram(GramRows { centres, mut rows }: GramRows, intercept: bool) -> Result<Self> {
        let (size, width) = (centres.len(), BORDER + centres.len());
        let mut hessian = Self { total: rows[0], intercept, ..Self::default() };
        hessian.push_columns(
            &centres,
            (BORDER..width).map(|k| [rows[k * width], rows[k * width + k]]),
        )?;
        for j in 0..size {
            let start = (BORDER + j) * width + BORDER;
            rows.copy_within(start..start + size, j * size);
        }
        rows.truncate(size * size);
        hessian.matrix = rows;
        hessian.centre_rows(0);
        Ok(hessian)
    }

    /// Keeps the columns at the rising positions `kept`, and appends those of `fresh`. It works in
    /// place, since the matrix is the solver's largest buffer.
    pub fn reshape(&mut self, kept: &[usize], fresh: Option<GramRows>) -> Result<()> {
        let (old, known) = (self.len(), kept.len());
        if known < old {
            for (a, &row) in kept.iter().enumerate() {
                kept.iter()
                    .enumerate()
                    .for_each(|(b, &j)| self.matrix[a * known + b] = self.matrix[row * old + j]);
            }
            for list in [&mut self.diagonal, &mut self.means, &mut self.softness, &mut self.shifts]
            {
                *list = kept.iter().map(|&j| list[j]).collect();
            }
            self.matrix.truncate(known * known);
        }
        let Some(GramRows { centres, rows }) = fresh else { return Ok(()) };
        let size = centres.len();
        let rows = rows.chunks_exact(BORDER + size).zip(known..);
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
            let (diagonal, shift) = (centred_square([sum, square], self.total), sum / self.total);
            let mean = centre + shift;
            self.diagonal.push(diagonal);
            self.shifts.push(shift);
            self.means.push(mean);
            // A gradient is off by about eps * mean, whose square over this is 1e-14 of the loss.
            self.softness.push(NOISE_CURVATURE * diagonal + 1e-18 * self.total * mean * mean);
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

    /// These coefficients are intercepts on centred columns, which few other moves can imitate.
    pub fn trust(&mut self, intercepts: &[usize]) {
        intercepts.iter().for_each(|&j| self.softness[j] = INTERCEPT_SOFTNESS * self.diagonal[j]);
    }

    /// g - m g_b.
    pub fn centred(&self, Point { mut coef, intercept }: Point) -> Vec<f64> {
        add_scaled(&mut coef, -intercept, &self.means);
        coef
    }

    /// The intercept's move that keeps the weighted mean prediction as the coefficients move.
    pub fn level_shift(&self, delta: &[f64]) -> f64 {
        -dot(&self.means, delta)
    }

    /// The intercept's own Newton step, and what it gains.
    pub fn intercept_step(&self, gradient: f64) -> (f64, f64) {
        let step = if self.intercept { -gradient / self.total } else { 0.0 };
        (step, -0.5 * step * gradient)
    }
}
