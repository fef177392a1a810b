//! The inverse of an information matrix as a basis, and the directions that the data do not determine.

use ndarray::{Array2, ArrayView2};

use super::moments::uncentre;
use crate::kernels::{dot, matrix};
use crate::runtime::{Result, filled, parallel, zeros};
use crate::solvers::curvature::basis::{Basis, Gram, Measurement, total_length};

/// A Gram matrix gives eight digits of a scaled eigenvalue above this. Weaker directions are measured.
const TRUSTED_CURVATURE: f64 = 1e-7;
/// A direction is null if X moves along it by less than this share of the columns that it combines.
const LEAST_ROUNDING: f64 = 1e-13;
/// Along a null direction, a move below this share of the columns' spread is an error of measurement.
const NULL_NOISE: f64 = 1e-6;

/// Each matrix has a row for each direction, on [1, X].
pub struct Factors {
    pub basis: Array2<f64>,
    /// Scaled so that a move of less than 1 is rounding.
    pub null: Array2<f64>,
    /// Whether some direction is too weak for a Gram matrix.
    pub is_weak: bool,
}

/// As [`super::gram_products`].
type Products<'a> = &'a dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>>;

/// `gram` is that of [1, X - centres]. Only the rising coordinates `members` are free. `precision` is
/// the relative rounding of X's entries.
pub fn factorise(
    gram: ArrayView2<f64>,
    centres: &[f64],
    members: &[usize],
    precision: f64,
    products: Products,
) -> Result<Factors> {
    let (size, sizes) = (gram.nrows(), gram.diag().to_vec());
    if !sizes.iter().all(|size| size.is_finite()) {
        return Err(matrix::not_finite());
    }
    let rounding = precision.max(LEAST_ROUNDING);
    // Rounding grows with the columns' squares about 0.
    let square = |j: usize| match j.checked_sub(1).map(|column| centres[column]) {
        Some(centre) => (sizes[j] + centre * (2.0 * gram[(0, j)] + centre * sizes[0])).max(0.0),
        None => sizes[0],
    };
    let squares: Vec<f64> = (0..size).map(square).collect();
    let (varying, constant): (Vec<usize>, Vec<usize>) =
        members.iter().partition(|&&j| sizes[j] > rounding * rounding * squares[j]);
    let unit = |j: usize| Vec::from_iter((0..size).map(|k| f64::from(k == j)));
    let mut null: Vec<Vec<f64>> = constant.into_iter().map(unit).collect();

    let (mut basis, is_weak) = match by_cholesky(gram, &varying)? {
        Some(basis) => (basis, false),
        None => {
            let measurement = Measurement {
                products: &|directions| {
                    let shape = (directions.len(), size);
                    let found =
                        products(Array2::from_shape_fn(shape, |(k, j)| directions[k][j]).view())?;
                    let rows = found.outer_iter().map(|row| row.to_vec());
                    Ok(rows.map(|row| (row[..size].to_vec(), row[size])).collect())
                },
                noise: &|direction| (rounding * total_length(direction, &squares)).powi(2),
                finds_null: true,
            };
            let gram = Gram { matrix: gram, ridge: &|_| 0.0, sizes: &sizes };
            let found = Basis::new(gram, &varying, TRUSTED_CURVATURE, &measurement)?;
            null.extend(found.null.iter().map(|own| own.direction.clone()));
            let rank = varying.len() - found.null.len();
            let direction =
                |k: usize| found.combine(&Vec::from_iter((0..rank).map(|i| f64::from(i == k))));
            (stacked(&parallel::map((0..rank).collect(), direction), size)?, !found.weak.is_empty())
        }
    };
    for direction in &mut null {
        let noise = (NULL_NOISE * total_length(direction, &sizes))
            .max(4.0 * rounding * total_length(direction, &squares));
        // A column of zeros has no scale.
        let noise = if noise > 0.0 { noise / sizes[0].sqrt() } else { 1e-100 };
        direction.iter_mut().for_each(|entry| *entry /= noise);
        uncentre(direction, centres);
    }
    for mut direction in basis.outer_iter_mut() {
        uncentre(direction.as_slice_mut().expect("it is stored by rows"), centres);
    }
    Ok(Factors { basis, null: stacked(&null, size)?, is_weak })
}

fn stacked(rows: &[Vec<f64>], width: usize) -> Result<Array2<f64>> {
    let mut out = zeros(rows.len(), width)?;
    out.iter_mut().zip(rows.iter().flatten()).for_each(|(out, &entry)| *out = entry);
    Ok(out)
}

/// The rows of the inverse of the Cholesky factor; `None` if some direction is weak.
fn by_cholesky(gram: ArrayView2<f64>, members: &[usize]) -> Result<Option<Array2<f64>>> {
    let count = members.len();
    let mut basis = zeros(count, gram.ncols())?;
    if count == 0 {
        return Ok(Some(basis));
    }
    let scales: Vec<f64> = members.iter().map(|&j| gram[(j, j)].sqrt().recip()).collect();
    let mut lower = filled(0.0, count * count)?;
    for (a, row) in lower.chunks_mut(count).enumerate() {
        (a..count).for_each(|b| row[b] = gram[(members[a], members[b])] * scales[a] * scales[b]);
    }
    if !matrix::cholesky(&mut lower, count, false) {
        return Ok(None);
    }
    let inverse = matrix::inverse_of_lower(&lower, count)?;
    for (k, (row, mut out)) in inverse.chunks(count).zip(basis.outer_iter_mut()).enumerate() {
        let square = dot(row, row);
        if square * TRUSTED_CURVATURE > 1.0 || square.is_nan() {
            return Ok(None);
        }
        (0..=k).for_each(|b| out[members[b]] = row[b] * scales[b]);
    }
    Ok(Some(basis))
}
