//! Newton's method on the lengths of the blocks, for when sweeps are slow.
//!
//! Since l |u| is the least |u|^2 / (2 e) + l^2 e / 2 over e >= 0, the objective at its best u is
//! tr(y' R) / 2 + sum l_j^2 e_j / 2, for the residuals R = M y of a ridge with M = (I + x diag(e) x')^-1.
//! That is convex in e, which has one entry for each column, and not one for each target too. Bach et al.
//! (2012), "Optimization with sparsity-inducing penalties", section 5.

use faer::linalg::solvers::{Llt, Solve};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::*;
use faer::{Mat, MatRef, Par, Side};

use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::matrix::outer_square;

/// How often a step is solved again without the columns that it takes below 0.
const MOST_DROPS: usize = 4;

/// The factor of 1 / M, and R' x.
fn ridge(x: MatRef<f64>, y: MatRef<f64>, lengths: &[f64]) -> Option<(Llt<f64>, Mat<f64>)> {
    let roots: Vec<f64> = lengths.iter().map(|length| length.sqrt()).collect();
    let mut kernel =
        outer_square(Mat::from_fn(x.nrows(), x.ncols(), |i, j| x[(i, j)] * roots[j]).rb());
    (0..x.nrows()).for_each(|i| kernel[(i, i)] += 1.0);
    let factor = kernel.llt(Side::Lower).ok()?;
    let slopes = factor.solve(y).transpose() * x;
    Some((factor, slopes))
}

/// One step from the coefficients `u`, none of whose columns is 0, under the norms' `strengths`.
pub fn step(x: MatRef<f64>, y: MatRef<f64>, u: MatRef<f64>, strengths: &[f64]) -> Option<Mat<f64>> {
    let size = strengths.len();
    let lengths: Vec<f64> = (0..size).map(|j| u.col(j).norm_l2() / strengths[j]).collect();
    let (factor, slopes) = ridge(x, y, &lengths)?;
    let mut whitened = x.to_owned();
    solve_lower_triangular_in_place(factor.L(), whitened.rb_mut(), Par::Seq);
    let (mut hessian, products) =
        (outer_square(whitened.transpose()), slopes.transpose() * &slopes);
    faer::zip!(&mut hessian, &products).for_each(|faer::unzip!(own, other)| *own *= *other);

    let (mut free, mut next): (Vec<usize>, _) = ((0..size).collect(), lengths.clone());
    for _ in 0..=MOST_DROPS {
        let dropped: Vec<usize> = (0..size).filter(|j| free.binary_search(j).is_err()).collect();
        let descent = |j: usize| {
            let own = (products[(j, j)] - strengths[j] * strengths[j]) / 2.0;
            own + dropped.iter().map(|&k| hessian[(k, j)] * lengths[k]).sum::<f64>()
        };
        let entry = |a: usize, b: usize| {
            hessian[(free[a], free[b])] * (1.0 + 100.0 * NOISE_CURVATURE * f64::from(a == b))
        };
        let factor = Mat::from_fn(free.len(), free.len(), entry).llt(Side::Lower).ok()?;
        let moves = factor.solve(Mat::from_fn(free.len(), 1, |a, _| descent(free[a])));
        free.iter().enumerate().for_each(|(a, &j)| next[j] = (lengths[j] + moves[(a, 0)]).max(0.0));
        let count = free.len();
        free.retain(|&j| next[j] > 0.0);
        if free.len() == count {
            break;
        }
    }
    let slopes = ridge(x, y, &next)?.1;
    Some(Mat::from_fn(u.nrows(), size, |t, j| next[j] * slopes[(t, j)]))
}
