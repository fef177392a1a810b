//! Matrix products that threads share by panels of the result, so that their count changes no bit.

use faer::linalg::matmul::matmul;
use faer::reborrow::*;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::runtime::{Result, check_available, parallel};

/// Rows or columns of the result in one task.
pub const PANEL: usize = 192;

/// A matrix of zeros, for a shape that the input decides.
pub fn zeros(n_rows: usize, n_columns: usize) -> Result<Mat<f64>> {
    check_available(n_rows.saturating_mul(n_columns))?;
    Ok(Mat::zeros(n_rows, n_columns))
}

/// Consecutive panels of columns, each with the number of its first.
pub fn panels(mut matrix: MatMut<'_, f64>, width: usize) -> Vec<(usize, MatMut<'_, f64>)> {
    let mut found = Vec::new();
    while matrix.ncols() > 0 {
        let at = width.min(matrix.ncols());
        let (panel, rest) = matrix.split_at_col_mut(at);
        found.push((found.len() * width, panel));
        matrix = rest;
    }
    found
}

/// `out += by * a * b`, on this thread.
pub fn add_product(out: MatMut<f64>, by: f64, a: MatRef<f64>, b: MatRef<f64>) {
    matmul(out, Accum::Add, a, b, by, Par::Seq);
}

/// `out = a * b`, on this thread.
pub fn set_product(out: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>) {
    matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
}

pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Result<Mat<f64>> {
    let mut out = zeros(a.nrows(), b.ncols())?;
    let (whole, a, b) = match a.nrows() > b.ncols() {
        true => (out.rb_mut().transpose_mut(), b.transpose(), a.transpose()),
        false => (out.rb_mut(), a, b),
    };
    parallel::map(panels(whole, PANEL), |(first, panel)| {
        let own = b.subcols(first, panel.ncols());
        set_product(panel, a, own);
    });
    Ok(out)
}

/// Copies the lower triangle to the upper one, in squares that fit the cache.
pub fn mirror(mut matrix: MatMut<f64>) {
    for columns in parallel::blocks(0..matrix.ncols(), 16) {
        for i in 0..columns.end {
            (columns.start.max(i + 1)..columns.end).for_each(|j| matrix[(i, j)] = matrix[(j, i)]);
        }
    }
}

/// One column of a matrix that is stored by columns.
pub fn column(matrix: MatRef<'_, f64>, index: usize) -> &[f64] {
    matrix.col(index).try_as_col_major().expect("it is stored by columns").as_slice()
}

pub fn column_mut(matrix: MatMut<'_, f64>, index: usize) -> &mut [f64] {
    matrix.col_mut(index).try_as_col_major_mut().expect("it is stored by columns").as_slice_mut()
}

/// Gives `work` each column with its number. Threads share out a large matrix.
pub fn each_column(matrix: MatMut<f64>, work: impl Fn(usize, &mut [f64]) + Sync) {
    let width = (PANEL * PANEL * 4).div_ceil(matrix.nrows().max(1));
    parallel::map(panels(matrix, width), |(first, mut panel)| {
        (0..panel.ncols()).for_each(|j| work(first + j, column_mut(panel.rb_mut(), j)));
    });
}

pub fn scaled_rows(mut x: Mat<f64>, scales: &[f64]) -> Mat<f64> {
    each_column(x.rb_mut(), |_, own| own.iter_mut().zip(scales).for_each(|(x, scale)| *x *= scale));
    x
}
