//! The active set of a penalty: the zeros, ties and bounds that hold at a point. While they hold, and no
//! sign changes, the penalty is smooth.
//!
//! An active set is kept apart from the point, since a kink that has just been released still holds in the
//! numbers. `sizes` has the loss's curvature along each entry: rounding goes where it matters least.

mod chain;
mod group;
mod sorted;
mod terms;

pub use chain::Chain;
pub use group::GroupSupport;
pub use sorted::Sorted;
pub use terms::Terms;

use super::norms::TakeColumn;

/// A kink is released once its multiplier is above its limit by this factor.
const RELEASE: f64 = 1.0 + 1e-13;

/// The share of a step at which a kink is met, and which kink that is.
pub type Kink = (f64, usize);

pub trait ActiveSet {
    /// A basis of the moves that keep the active set.
    fn directions(&self, sizes: &[f64], take: TakeColumn);

    /// Moves `subgradient` to the affine hull of the subgradients at `v`. It is a subgradient unless
    /// [`Self::release`] finds a kink to release.
    fn project(&self, v: &[f64], sizes: &[f64], subgradient: &mut [f64]);

    /// The first kink on the ray from `v` along `step`.
    fn first_kink(&self, v: &[f64], step: &[f64]) -> Option<Kink>;

    /// Makes that kink hold, exactly in `v` too.
    fn bind(&mut self, kink: usize, v: &mut [f64], sizes: &[f64]);

    /// Frees kinks that a projected `subgradient` violates, and tells whether there were any.
    fn release(&mut self, subgradient: &[f64]) -> bool;

    /// Adds the penalty's Hessian times `step` to `out`.
    fn add_hessian_product(&self, _v: &[f64], _step: &[f64], _out: &mut [f64]) {}

    /// The penalty at `v + share * step`, less its tangent at `v`.
    fn excess(&self, _v: &[f64], _step: &[f64], _share: f64) -> f64 {
        0.0
    }

    /// Whether the penalty is at most quadratic here, so that one Newton step is exact.
    fn is_quadratic(&self) -> bool {
        true
    }

    /// Narrows to a ray, if `step` passes the tip of a cone, which no Newton step would hit.
    fn narrow(&mut self, _v: &[f64], _step: &[f64]) -> bool {
        false
    }

    /// Undoes that.
    fn widen(&mut self, _v: &[f64]) -> bool {
        false
    }
}

/// The first of some distances, none negative but by rounding, to reach 0 at its rate of change.
fn first_to_close(gaps: impl Iterator<Item = (usize, f64, f64)>) -> Option<Kink> {
    let closing = gaps.filter(|&(_, _, rate)| rate < 0.0);
    closing.map(|(kink, gap, rate)| (gap.max(0.0) / -rate, kink)).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// Whether two entries were equal before each was scaled and rounded.
fn are_tied(a: f64, b: f64) -> bool {
    (a - b).abs() <= 8.0 * f64::EPSILON * a.abs()
}

/// Makes the signed subgradients of some tied entries add up to `total`. The gradient of a large column has
/// the most rounding, so each takes a share of the change by its size.
fn spread(
    members: impl Iterator<Item = (usize, f64)> + Clone,
    total: f64,
    sizes: &[f64],
    subgradient: &mut [f64],
) {
    let size = |j: usize| sizes[j].max(1e-300);
    let whole: f64 = members.clone().map(|(j, _)| size(j)).sum();
    // The second round removes the rounding of a subgradient far above the total.
    for _ in 0..2 {
        let missing = total - members.clone().map(|(j, sign)| sign * subgradient[j]).sum::<f64>();
        members.clone().for_each(|(j, sign)| subgradient[j] += sign * missing * (size(j) / whole));
    }
}

/// The entry whose value a tie keeps.
fn largest(members: impl Iterator<Item = usize>, sizes: &[f64]) -> usize {
    members.max_by(|&a, &b| sizes[a].total_cmp(&sizes[b])).expect("a tie has members")
}
