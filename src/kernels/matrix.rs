//! The calls into faer.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::{llt, llt_pivoting};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Accum, MatMut, MatRef, Par, Side};
use ndarray::{Array2, ArrayView2};

use crate::runtime::{Error, Result, filled, parallel, zeros};

/// Rows of a Gram matrix in one task: enough for the matrix product to run at full speed.
const PANEL: usize = 128;

/// Adds rows `from..` of the lower triangle of T' T to the row-major `out`, for a tile T that is
/// `width` wide.
pub fn add_gram(tile: &[f64], width: usize, row_major: bool, from: usize, out: &mut [f64]) {
    let height = tile.len() / width;
    let tile = match row_major {
        true => MatRef::from_row_major_slice(tile, height, width),
        false => MatRef::from_column_major_slice(tile, height, width),
    };
    // A few new rows of a wide matrix are still worth two tasks.
    let least = if width - from >= 48 && from >= 2 * PANEL { 2 } else { 1 };
    let count = ((width - from) / PANEL).max(least);
    let panel = (width - from).div_ceil(count).next_multiple_of(8);
    let panels = parallel::blocks(from..width, panel).collect();
    parallel::map(parallel::with_outputs(panels, width, out), |(rows, out)| {
        // Seen by columns, the panel is the top of an upper triangle.
        let out = MatMut::from_column_major_slice_mut(out, width, rows.len());
        let (above, square) = out.subrows_mut(0, rows.end).split_at_row_mut(rows.start);
        let own = tile.subcols(rows.start, rows.len());
        matmul(above, Accum::Add, tile.subcols(0, rows.start).transpose(), own, 1.0, Par::Seq);
        add_outer_square(square, BlockStructure::TriangularUpper, own.transpose());
    });
}

/// Adds one triangle of A A' to `out`.
fn add_outer_square(out: MatMut<f64>, triangle: BlockStructure, a: MatRef<f64>) {
    let full = BlockStructure::Rectangular;
    triangular::matmul(out, triangle, Accum::Add, a, full, a.transpose(), full, 1.0, Par::Seq);
}

/// Overwrites the lower triangle of a matrix with its Cholesky factor, and tells
/// whether the matrix was positive definite.
pub fn cholesky(matrix: &mut [f64], size: usize, row_major: bool) -> bool {
    use llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
    let need = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
    let matrix = MatMut::from_column_major_slice_mut(matrix, size, size);
    let matrix = if row_major { matrix.transpose_mut() } else { matrix };
    let mut scratch = MemBuffer::new(need);
    let stack = MemStack::new(&mut scratch);
    cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default()).is_ok()
}

/// Overwrites `x` with the solution of L' y = x, for a row-major lower triangle L.
pub fn solve_transposed(lower: &[f64], x: &mut [f64]) {
    let size = x.len();
    let upper = MatRef::from_column_major_slice(lower, size, size);
    let x = MatMut::from_column_major_slice_mut(x, size, 1);
    solve_upper_triangular_in_place(upper, x, Par::Seq);
}

/// The inverse, by rows, of a lower triangle that is stored by columns.
pub fn inverse_of_lower(lower: &[f64], size: usize) -> Result<Vec<f64>> {
    let mut inverse = filled(0.0, size * size)?;
    let out = MatMut::from_row_major_slice_mut(&mut inverse, size, size);
    invert_lower_triangular(out, MatRef::from_column_major_slice(lower, size, size), Par::Seq);
    Ok(inverse)
}

/// A B', for matrices that are stored by rows.
pub fn times_transposed<'a>(a: ArrayView2<'a, f64>, b: ArrayView2<'a, f64>) -> Result<Array2<f64>> {
    let mut product = zeros(a.nrows(), b.nrows())?;
    let [a, b] = [a, b].map(|own| {
        let entries = own.to_slice().expect("it is stored by rows");
        MatRef::from_row_major_slice(entries, own.nrows(), own.ncols())
    });
    let entries = product.as_slice_mut().expect("it is stored by rows");
    let out = MatMut::from_row_major_slice_mut(entries, a.nrows(), b.nrows());
    matmul(out, Accum::Replace, a, b.transpose(), 1.0, Par::Seq);
    Ok(product)
}

/// The columns in the order that a pivoted Cholesky factorisation takes them, with their pivots.
/// Those that it leaves come last, with 0.
pub fn pivots(matrix: &mut [f64], size: usize) -> Result<Vec<(usize, f64)>> {
    use llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
    if (0..size).all(|k| matrix[k * size + k] == 0.0) {
        return Ok((0..size).map(|k| (k, 0.0)).collect());
    }
    let mut matrix = MatMut::from_column_major_slice_mut(matrix, size, size);
    let (mut order, mut inverse) = (vec![0usize; size], vec![0usize; size]);
    let need = cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(need);
    let stack = MemStack::new(&mut scratch);
    let options = Default::default();
    let result =
        cholesky_in_place(matrix.as_mut(), &mut order, &mut inverse, Par::Seq, stack, options);
    let (info, _) = result.map_err(|_| not_finite())?;
    let pivot = |k: usize| if k < info.rank { matrix[(k, k)].powi(2) } else { 0.0 };
    Ok((0..size).map(|k| (order[k], pivot(k))).collect())
}

/// An orthonormal basis for the span of independent `vectors` of `len` entries.
pub fn orthonormal_basis(vectors: &[Vec<f64>], len: usize) -> Vec<Vec<f64>> {
    let basis = faer::Mat::from_fn(len, vectors.len(), |i, k| vectors[k][i]).qr().compute_thin_Q();
    basis.col_iter().map(|column| column.iter().copied().collect()).collect()
}

/// An orthonormal basis for the span of columns that may be dependent.
pub fn range(columns: MatRef<f64>) -> Result<faer::Mat<f64>> {
    let lengths: Vec<f64> =
        columns.col_iter().map(|own| own.norm_l2().max(f64::MIN_POSITIVE)).collect();
    let units =
        faer::Mat::from_fn(columns.nrows(), columns.ncols(), |i, k| columns[(i, k)] / lengths[k]);
    if units.ncols() == 0 {
        return Ok(units);
    }
    let svd = units.thin_svd().map_err(|_| not_finite())?;
    let rank = svd.S().column_vector().iter().take_while(|&&value| value > 1e-10).count();
    Ok(svd.U().subcols(0, rank).to_owned())
}

/// Those of a row-major matrix, falling; NaN if its entries are not finite.
pub fn singular_values(matrix: &[f64], n_rows: usize) -> Vec<f64> {
    let matrix = MatRef::from_row_major_slice(matrix, n_rows, matrix.len() / n_rows);
    let (unit, size) = in_range(matrix);
    unit.singular_values()
        .map_or(vec![f64::NAN], |values| values.iter().map(|s| s * size).collect())
}

/// The matrix over its largest magnitude, and that. A decomposition squares its entries.
fn in_range(matrix: MatRef<f64>) -> (faer::Mat<f64>, f64) {
    let size = matrix.norm_max().max(f64::MIN_POSITIVE);
    (faer::Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] / size), size)
}

/// Lowers each singular value of a row-major matrix by `cut`, to no less than 0.
pub fn shrink_singular_values(matrix: &mut [f64], n_rows: usize, cut: f64) {
    let n_columns = matrix.len() / n_rows;
    let matrix = MatMut::from_row_major_slice_mut(matrix, n_rows, n_columns);
    let mut wide = if n_rows > n_columns { matrix.transpose_mut() } else { matrix };
    let Some((vectors, values)) = left_singular_pairs(wide.as_ref(), cut) else {
        return wide.fill(f64::NAN);
    };
    // The result is U diag(1 - cut / s) U' A, over the values s above the cut.
    let kept: Vec<usize> = (0..values.len()).filter(|&k| values[k] > cut).collect();
    let half = faer::Mat::from_fn(wide.nrows(), kept.len(), |i, k| {
        vectors[(i, kept[k])] * (1.0 - cut / values[kept[k]]).sqrt()
    });
    let (left, right) = match 3 * kept.len() > 2 * wide.nrows() {
        true => (outer_square(half.as_ref()), wide.to_owned()),
        false => (half.clone(), half.transpose() * wide.as_ref()),
    };
    matmul(wide, Accum::Replace, left, right, 1.0, Par::Seq);
}

/// A A', at half the cost of a general product.
pub fn outer_square(matrix: MatRef<f64>) -> faer::Mat<f64> {
    let size = matrix.nrows();
    let mut out = faer::Mat::zeros(size, size);
    add_outer_square(out.as_mut(), BlockStructure::TriangularLower, matrix);
    for j in 0..size {
        (0..j).for_each(|i| out[(i, j)] = out[(j, i)]);
    }
    out
}

/// The eigenpairs of A A' cost less than an SVD, and move the shrunk matrix by about eps s^2 / cut
/// for the largest value s. So they serve unless the cut is small.
fn left_singular_pairs(wide: MatRef<f64>, cut: f64) -> Option<(faer::Mat<f64>, Vec<f64>)> {
    let size = wide.nrows();
    if (1e-140..1e140).contains(&cut) && wide.norm_l2() <= 1e4 * cut {
        let eigen = outer_square(wide).self_adjoint_eigen(Side::Lower).ok()?;
        let values = (0..size).map(|k| eigen.S()[k].max(0.0).sqrt());
        return Some((eigen.U().to_owned(), values.collect()));
    }
    let (unit, largest) = in_range(wide);
    let svd = unit.thin_svd().ok()?;
    Some((svd.U().to_owned(), (0..size).map(|k| largest * svd.S()[k]).collect()))
}

pub fn not_finite() -> Error {
    Error::Invalid("the curvature of the loss overflows float64: rescale X or y".into())
}
