//! The table 1 / (eigenvalue + alpha) has a low numerical rank, so a few products with X serve any
//! number of alphas. Bebendorf (2000), "Approximation of boundary element matrices".

use faer::reborrow::*;
use faer::{Mat, MatRef};

use crate::kernels::product::add_product;

/// No entry of the approximation is off by more than this share of itself.
pub const SKELETON_ERROR: f64 = 1e-11;

/// Two narrow factors of a positive matrix, by Gaussian elimination with complete pivoting. `None` if
/// they would save less than a quarter of its columns.
pub fn skeleton(table: MatRef<f64>) -> Option<(Mat<f64>, Mat<f64>)> {
    let (size, count) = table.shape();
    let [mut left, mut right] = [size, count].map(|rows| Mat::<f64>::zeros(rows, count));
    let mut rest = table.to_owned();
    // Pivots are sought on a scale on which each row's entries are around 1.
    let scales: Vec<f64> =
        (0..size).map(|i| (table[(i, 0)] * table[(i, count - 1)]).sqrt().recip()).collect();
    for rank in 0..3 * count / 4 {
        let open = (0..count).flat_map(|k| (0..size).map(move |i| (i, k)));
        let open = open.filter(|&at| rest[at].abs() > SKELETON_ERROR * table[at]);
        let largest =
            open.map(|at| (rest[at].abs() * scales[at.0], at)).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, (i, k))) = largest else {
            let (left, right) =
                (left.subcols(0, rank).to_owned(), right.subrows(0, rank).to_owned());
            // The terms of a sum may cancel, and leave their rounding.
            let sizes = Mat::from_fn(size, rank, |i, r| left[(i, r)].abs())
                * Mat::from_fn(rank, count, |r, k| right[(r, k)].abs());
            let holds = |i, k| f64::EPSILON * sizes[(i, k)] <= SKELETON_ERROR * table[(i, k)];
            return (0..count).all(|k| (0..size).all(|i| holds(i, k))).then_some((left, right));
        };
        left.col_mut(rank).copy_from(rest.col(k));
        right.row_mut(rank).copy_from(rest.row(i) / rest[(i, k)]);
        add_product(rest.rb_mut(), -1.0, left.subcols(rank, 1), right.subrows(rank, 1));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_spectrum_needs_few_columns() {
        let table = Mat::from_fn(200, 60, |i, k| {
            (0.3 + 0.01 * i as f64 + 1e3 * 0.75f64.powi(k as i32)).recip()
        });
        let (left, right) = skeleton(table.rb()).unwrap();
        assert!(left.ncols() <= 20);
        let found = left * right;
        let is_close =
            |at: (usize, usize)| (found[at] / table[at] - 1.0).abs() < 3.0 * SKELETON_ERROR;
        assert!((0..200).all(|i| (0..60).all(|k| is_close((i, k)))));
    }
}
