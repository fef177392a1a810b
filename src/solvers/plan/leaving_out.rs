//! Where approximate leave-one-out takes its leverages from, and at which alphas.

use super::LARGEST_FACTOR;
use crate::design::Design;

/// Leverages are interpolated between alphas that are within this ratio, at the cost of at most this share
/// of what leaving the rows out adds to their loss, or else of the next share of that loss.
pub const WIDEST_RATIO: f64 = 16.0;
pub const INTERPOLATION_SHARES: [f64; 2] = [0.02, 5e-5];

/// The time for all refits. With room for fewer rows than the next, none is refitted.
const REFITS_NS: f64 = 3e8;
const LEAST_REFITS: usize = 12;

#[derive(Clone, Copy)]
pub enum Matrix {
    Kernel,
    AllColumns,
    ActiveColumns,
}

/// Those that can be factorised, the cheapest first, for this many active columns and of those with a ridge.
pub fn matrices(
    design: &dyn Design,
    active: usize,
    penalised: usize,
) -> impl Iterator<Item = Matrix> {
    let (n, d) = (design.n_rows(), design.n_columns());
    let kernel = penalised > n + n / 4 && n + active - penalised <= LARGEST_FACTOR;
    // A copy of most of the columns saves less than it costs.
    let columns = if 8 * active >= 7 * d { Matrix::AllColumns } else { Matrix::ActiveColumns };
    kernel
        .then_some(Matrix::Kernel)
        .into_iter()
        .chain((active <= LARGEST_FACTOR).then_some(columns))
}

/// How many rows may get a path of their own, of this many alphas and active columns. That is for small
/// data, where it is needed and costs no time that anyone would notice.
pub fn most_refits(design: &dyn Design, alphas: usize, active: usize) -> usize {
    let (costs, size) = (design.costs(), active.min(design.n_rows()) as f64);
    let rows = 4.0 * costs.pass + 30.0 * design.n_rows() as f64;
    let path =
        (alphas + 8) as f64 * (20_000.0 + rows + size * size * (costs.gram_entry / 4.0 + 20.0));
    Some((REFITS_NS / path) as usize).filter(|&count| count >= LEAST_REFITS).unwrap_or(0)
}
