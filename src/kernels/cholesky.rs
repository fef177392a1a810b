//! A Cholesky factor L L' that gains or loses a row and column in quadratic time.

use super::vector::{add_scaled_with, dot_with};
use super::{matrix, vectorised};
use crate::runtime::{Result, filled};

/// In a matrix of unit diagonal, eigenvalues below this are rounding noise.
pub const NOISE_CURVATURE: f64 = 1e-13;

/// A column grows by this much at a time; doubling would double the factor's memory.
const SPARE_ROWS: usize = 48;

#[derive(Default)]
pub struct Cholesky {
    /// Each column of L from its diagonal down.
    columns: Vec<Vec<f64>>,
}

impl Cholesky {
    /// `fill(k, column)` writes column `k` of the matrix, from its diagonal down. `None` if the
    /// matrix is not positive definite.
    pub fn new(size: usize, fill: impl Fn(usize, &mut [f64])) -> Result<Option<Self>> {
        let mut square = filled(0.0, size * size)?;
        for k in 0..size {
            fill(k, &mut square[k * size + k..(k + 1) * size]);
        }
        let definite = matrix::cholesky(&mut square, size, false);
        let column = |k: usize| {
            let mut column = Vec::with_capacity(size - k + SPARE_ROWS);
            column.extend_from_slice(&square[k * size + k..(k + 1) * size]);
            column
        };
        Ok(definite.then(|| Self { columns: (0..size).map(column).collect() }))
    }

    /// An estimate from above, by inverse iteration. Pivots can be far larger.
    pub fn smallest_eigenvalue(&self) -> f64 {
        // Irregular, so that it is orthogonal to no dependence among indicator columns.
        let mut x: Vec<f64> = (0..self.columns.len()).map(|k| (1.0 + k as f64).sin()).collect();
        let mut estimate = 1.0;
        for _ in 0..2 {
            let length = super::dot(&x, &x).sqrt();
            self.solve(&mut x);
            estimate = length / super::dot(&x, &x).sqrt();
        }
        if self.columns.is_empty() { 1.0 } else { estimate }
    }

    /// Overwrites `x` with (L L')^-1 x.
    pub fn solve(&self, x: &mut [f64]) {
        self.solve_lower(x);
        self.solve_upper(x);
    }

    /// With L^-1 x.
    pub fn solve_lower(&self, x: &mut [f64]) {
        vectorised!(simd => for (k, column) in self.columns.iter().enumerate() {
            x[k] /= column[0];
            let pivot = x[k];
            add_scaled_with(simd, &mut x[k + 1..], -pivot, &column[1..]);
        })
    }

    /// With L'^-1 x.
    pub fn solve_upper(&self, x: &mut [f64]) {
        vectorised!(simd => for (k, column) in self.columns.iter().enumerate().rev() {
            x[k] = (x[k] - dot_with(simd, &column[1..], &x[k + 1..])) / column[0];
        })
    }

    /// With L x.
    pub fn multiply_lower(&self, x: &mut [f64]) {
        vectorised!(simd => for (k, column) in self.columns.iter().enumerate().rev() {
            let entry = std::mem::take(&mut x[k]);
            add_scaled_with(simd, &mut x[k..], entry, column);
        })
    }

    /// With L' x.
    pub fn multiply_upper(&self, x: &mut [f64]) {
        vectorised!(simd => for (k, column) in self.columns.iter().enumerate() {
            x[k] = dot_with(simd, column, &x[k..]);
        })
    }

    /// Borders the matrix with `row` and then `diagonal`, if it stays positive definite.
    #[must_use]
    pub fn push(&mut self, mut row: Vec<f64>, diagonal: f64) -> bool {
        self.solve_lower(&mut row);
        let pivot = diagonal - super::dot(&row, &row);
        if pivot <= 0.0 || pivot.is_nan() {
            return false;
        }
        for (column, entry) in self.columns.iter_mut().zip(row) {
            if column.len() == column.capacity() {
                column.reserve_exact(SPARE_ROWS);
            }
            column.push(entry);
        }
        self.columns.push(vec![pivot.sqrt()]);
        true
    }

    /// Deletes row and column `index`; Givens rotations fold its column into the later ones.
    pub fn remove(&mut self, index: usize) {
        let mut removed = self.columns.remove(index);
        let (earlier, later) = self.columns.split_at_mut(index);
        for (k, column) in earlier.iter_mut().enumerate() {
            column.remove(index - k);
        }
        vectorised!(_ => {
            for (k, column) in later.iter_mut().enumerate() {
                let rest = &mut removed[k + 1..];
                let radius = (column[0] * column[0] + rest[0] * rest[0]).sqrt();
                let (cos, sin) = (column[0] / radius, rest[0] / radius);
                for (kept, folded) in column.iter_mut().zip(rest) {
                    (*kept, *folded) = (cos * *kept + sin * *folded, cos * *folded - sin * *kept);
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn an_updated_factor_solves_the_updated_system(size in 2..40usize, removed in 0..40usize, rho in -0.9..0.9f64) {
            let entry = |i: usize, j: usize| rho.powi(i.abs_diff(j) as i32);
            let fill = |k: usize, column: &mut [f64]| {
                column.iter_mut().zip(k..).for_each(|(out, i)| *out = entry(i, k));
            };
            let mut factor = Cholesky::new(size, fill).unwrap().unwrap();
            let mut members: Vec<usize> = (0..size).collect();
            factor.remove(removed % size);
            members.remove(removed % size);
            prop_assert!(factor.push(members.iter().map(|&i| entry(i, size)).collect(), 1.0));
            members.push(size);

            let mut x: Vec<f64> = members.iter().map(|&i| i as f64).collect();
            factor.solve(&mut x);
            for &i in &members {
                let product: f64 = members.iter().zip(&x).map(|(&j, x)| entry(i, j) * x).sum();
                prop_assert!((product - i as f64).abs() < 1e-9);
            }
        }
    }
}
