//! When a subproblem solver turns from cheap steps to exact ones. It does so once the cheap ones have
//! cost as much, which at worst doubles the time of the better choice.

use super::{FACTOR_NS, LARGEST_FACTOR};
use crate::prox::Penalty;

/// One entry of a Gram matrix, times up to `LANES` vectors.
pub const ENTRY_NS: f64 = 0.15;
/// A blocked factorisation runs this many times faster, an operation, than sweeps and updates.
const BLOCKED_SPEEDUP: f64 = 5.0;
/// The steps that semismooth Newton typically takes.
const SEMISMOOTH_STEPS: f64 = 10.0;
/// The active-set method binds one kink a step, and semismooth Newton many. Up to this many columns,
/// the first still takes fewer steps.
const LARGEST_ACTIVE_SET: usize = 256;
/// A group has one kink for all its columns.
const LARGEST_GROUP_ACTIVE_SET: usize = 600;
/// After a solve that needed the active-set method, this many more go straight to it. Conditioning
/// changes slowly along a path.
pub const EXACT_SOLVES: usize = 30;
/// Block coordinate descent holds a group's Hessian in registers and the first cache.
pub const LARGEST_SWEPT_GROUP: usize = 32;
/// Cycles of block coordinate descent, after which gradient steps with momentum are the better bet.
pub const MOST_CYCLES: usize = 40;

/// The operations to bring a Cholesky factor of this size through some `changes`: by updates, and anew.
pub fn factor_costs(size: usize, changes: usize) -> (f64, f64) {
    let square = (size * size) as f64;
    (changes as f64 * square / 2.0, square * (size as f64 / 6.0 / BLOCKED_SPEEDUP + 4.0))
}

pub fn prox_cost(len: usize) -> f64 {
    200.0 + 12.0 * len as f64
}

/// A semismooth Newton solve on `len` coefficients with `rank` free directions. `hessian` is the cost of
/// the Hessian along those, and `product` that of one product with it.
pub fn semismooth_cost(len: usize, rank: usize, hessian: f64, product: f64) -> f64 {
    let size = if rank > LARGEST_FACTOR { f64::INFINITY } else { rank as f64 };
    let step = size * size * 2.0 * (1.0 + FACTOR_NS * size) + hessian;
    SEMISMOOTH_STEPS * (step + 2.0 * product + 4.0 * prox_cost(len))
}

/// Whether exact steps are those of the active-set method, and not semismooth Newton's.
pub fn prefers_active_set(penalty: &dyn Penalty) -> bool {
    let are_groups = penalty.blocks().iter().all(|block| block.norm.as_group(1).is_some());
    penalty.terms().len() <= if are_groups { LARGEST_GROUP_ACTIVE_SET } else { LARGEST_ACTIVE_SET }
}
