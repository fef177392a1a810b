//! When the fixed effects get a Cholesky factor.

use super::FACTOR_NS;

/// Up to this many levels beside the largest factor's, a dense factor takes no longer than ordering a
/// sparse one would.
pub const LARGEST_DENSE_SCHUR: usize = 1500;
/// The entries (800 MB) of a sparse factor, or of the matrix that it is made from.
pub const LARGEST_SPARSE_FACTOR: usize = 100_000_000 / 3;
/// Conjugate gradients take about this many steps on well-linked factors.
pub const FEWEST_STEPS: usize = 8;
/// One level of one cell, in a step.
const STEP_NS: f64 = 1.5;
/// One term of the Schur complement: added in place; or hashed, with its share of the factor's fill.
const DENSE_TERM_NS: f64 = 1.0;
const SPARSE_TERM_NS: f64 = 40.0;

/// The steps, on each of some `vectors`, that cost as much as a factor on `size` levels. A step visits
/// this many `entries`, and the matrix has about this many `terms`. The factor serves several Newton steps,
/// so it is due at a third of its cost.
pub fn steps_before_factor(size: usize, entries: usize, terms: usize, vectors: usize) -> usize {
    let [levels, entries, terms] = [size, entries, terms].map(|count| count as f64);
    let factor = match size <= LARGEST_DENSE_SCHUR {
        true => DENSE_TERM_NS * (terms + entries) + levels * levels * (2.0 + FACTOR_NS * levels),
        false => SPARSE_TERM_NS * (terms + entries + 10.0 * levels),
    };
    let steps = (factor / 3.0 / (vectors as f64 * STEP_NS * (entries + levels + 1.0))) as usize;
    if steps < FEWEST_STEPS { 0 } else { steps }
}
