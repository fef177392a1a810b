//! Whether a least-squares ridge takes all its alphas and targets from one decomposition, and which.

use super::{FACTOR_NS, LARGEST_FACTOR};
use crate::kernels::band::WIDTH;
use crate::objective::Data;
use crate::prox::{Penalty, Term};

/// A band reduction takes this times the cube of its size; an eigendecomposition, the next.
const BAND_NS: f64 = 0.02;
const EIGEN_NS: f64 = 0.2;
/// The banded factor of one alpha takes this for each row.
const BAND_ROW_NS: f64 = 600.0;
/// One multiply-add of a matrix product.
const PRODUCT_NS: f64 = 0.03;
/// An eigendecomposition of this size takes about two seconds, and cannot be interrupted.
pub const LARGEST_EIGEN: usize = 2048;
/// The matrix and its basis then take 1.6 GB.
pub const LARGEST_BAND: usize = 10_000;
/// With fewer columns or alphas, a Cholesky factor for each alpha costs no more.
const LEAST_SIZE: usize = 32;
const LEAST_ALPHAS: usize = 4;
/// Conjugate gradients take about this many passes for a path's first alpha, and again for every 16. That
/// is for very tall or very wide X; it grows up to eightfold as X gets square, and so ill-conditioned.
const PATH_PASSES: f64 = 25.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    /// Whether the matrix is X X', and not X' X.
    pub is_dual: bool,
    pub is_banded: bool,
}

/// The form, its size and its cost. `None` unless the problem is a ridge of a size that has one.
fn cheapest(
    data: &Data,
    penalty: &dyn Penalty,
    alphas: usize,
    rows: Rows,
) -> Option<(Form, usize, f64)> {
    let is_plain = |term: &Term| term.is_smooth() || (term.is_fixed() && term.null_value() == 0.0);
    if !(data.loss.is_quadratic()
        && penalty.blocks().is_empty()
        && penalty.terms().iter().all(is_plain))
    {
        return None;
    }
    let (n, d) =
        (data.weights.iter().filter(|&&weight| weight > 0.0).count(), data.design.n_columns());
    let (k, alphas) = (data.outputs.size() as f64, alphas as f64);
    let is_all_penalised = penalty.inverse_ridge_weights().is_some();
    // The dual's basis is the rows themselves, which spares leverages a product with X.
    let leaves_out = rows == Rows::LeftOut;
    let is_dual =
        is_all_penalised && rows != Rows::InGram && n < d + usize::from(leaves_out) * d / 4;
    let size = if is_dual { n } else { d };
    let (m, left_out) = (size as f64, if leaves_out { n as f64 } else { 0.0 });
    // A skeleton has about a third of the alphas.
    let solves = |share: f64| PRODUCT_NS * m * (d as f64 + left_out) * k * alphas * share;
    let leverages = 3.0 * PRODUCT_NS * WIDTH as f64 * left_out;
    let band = BAND_NS * m.powi(3)
        + alphas * m * (BAND_ROW_NS * (1.0 + k / 16.0) + leverages)
        + solves(1.0);
    let is_alone = alphas == 1.0 && !leaves_out;
    let diagonal = if is_alone { 3.0 * FACTOR_NS } else { EIGEN_NS } * m.powi(3) + solves(0.33);
    let largest = if is_alone { LARGEST_FACTOR } else { LARGEST_EIGEN };
    let is_banded = is_all_penalised && (band < diagonal || size > largest);
    let matrix = match (rows, is_dual) {
        (Rows::InGram, _) => 0.0,
        (_, true) => data.design.costs().gram_entry * (n * d) as f64 / 2.0,
        (_, false) => data.design.costs().gram_entry * m * m / 2.0,
    };
    (size <= if is_banded { LARGEST_BAND } else { largest }).then_some((
        Form { is_dual, is_banded },
        size,
        matrix + if is_banded { band } else { diagonal },
    ))
}

#[derive(Clone, Copy, PartialEq)]
enum Rows {
    InGram,
    Read,
    LeftOut,
}

/// If a decomposition beats the other methods on this path.
pub fn for_path(data: &Data, penalty: &dyn Penalty, alphas: usize, has_gram: bool) -> Option<Form> {
    let (form, size, cost) =
        cheapest(data, penalty, alphas, if has_gram { Rows::InGram } else { Rows::Read })?;
    let (k, n, d) = (data.outputs.size(), data.design.n_rows(), data.design.n_columns());
    let passes = PATH_PASSES / (1.0 - (n.min(d) as f64 / n.max(d) as f64).sqrt()).max(0.125);
    let iterating = passes * (1.0 + alphas as f64 / 16.0) * data.design.costs().pass * k as f64;
    let is_shared = k > 1 || (alphas >= LEAST_ALPHAS && size >= LEAST_SIZE);
    (is_shared && cost <= iterating.max(1e6) && size <= LARGEST_FACTOR).then_some(form)
}

/// The forms to try in turn. Columns of unequal scales cost the dual its digits, and not the primal.
pub fn for_leaving_out(data: &Data, penalty: &dyn Penalty, alphas: usize) -> Vec<Form> {
    let first = cheapest(data, penalty, alphas, Rows::LeftOut).map(|found| found.0);
    let has_second =
        first.is_some_and(|form| form.is_dual) && data.design.n_columns() <= LARGEST_EIGEN;
    first
        .into_iter()
        .chain(has_second.then_some(Form { is_dual: false, is_banded: false }))
        .collect()
}
