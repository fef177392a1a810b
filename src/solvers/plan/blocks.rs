//! How many alphas advance together, and how fast their working set grows.

use crate::kernels::LANES;
use crate::objective::Sums;
use crate::prox::Penalty;

/// The alphas of a block lie within this ratio, so that one Hessian suits them all.
const BLOCK_SPAN: f64 = 2.5;
/// Floats (2.8 MB) that a buffer may hold however small X is.
const LEAST_WORKSPACE: usize = 350_000;
/// The vectors over the working set that an alpha holds at its peak.
const VECTORS_A_LANE: usize = 12;
/// With a pass this short, the call from Python costs more than solving to the last digit.
const TINY_PASS_NS: f64 = 2500.0;
/// Fewer columns than this are never worth a round of their own.
pub const LEAST_GROWTH: usize = 48;
/// A column joins the working set once its KKT score is above this. At 1 it must.
pub const NEARLY_ACTIVE: f64 = 0.87;

/// What the shape of the data allows.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub is_tiny: bool,
    /// How many floats a buffer may hold.
    workspace: usize,
    /// This many columns may always join at once.
    least_growth: usize,
    /// The largest working set whose Gram matrix fits the workspace.
    pub roomy_size: usize,
    n_rows: usize,
}

impl Sizes {
    pub fn new(sums: &dyn Sums, penalty: &dyn Penalty) -> Self {
        let (costs, n_rows) = (sums.costs(), sums.properties().n_rows);
        let workspace = costs.workspace.max(LEAST_WORKSPACE);
        // The Gram matrix of this many columns costs a fraction of the pass that checks them.
        let least_growth = (4.0 * (costs.pass / n_rows as f64).sqrt()) as usize;
        // Without a matrix, blocks take many times the passes that single coefficients do.
        let for_blocks = 7 * costs.workspace * usize::from(!penalty.blocks().is_empty());
        let roomy_size = workspace.max(for_blocks).isqrt();
        Self { is_tiny: costs.pass <= TINY_PASS_NS, workspace, least_growth, roomy_size, n_rows }
    }

    /// How many of these alphas, the first ones, share their passes over a working set of this size.
    pub fn block_len(&self, alphas: &[f64], columns: usize, sums: &dyn Sums) -> usize {
        let lanes = if sums.properties().is_uneven() { 1 } else { LANES };
        let most = lanes.min(2 * self.workspace / (VECTORS_A_LANE * columns).max(1));
        let near = alphas.iter().take(most).take_while(|&&alpha| alpha * BLOCK_SPAN > alphas[0]);
        // Two lanes cost as much as eight, which is more than two single passes save.
        Some(near.count()).filter(|&count| count > 2).unwrap_or(1)
    }

    /// How many columns may join this many non-zero ones. Along a path the KKT scores are a good guide,
    /// so fewer do.
    pub fn growth(&self, active: usize, is_lasso: bool, is_along_path: bool) -> usize {
        let mut room =
            (self.least_growth >> usize::from(is_along_path)).max(LEAST_GROWTH).max(active);
        // A lasso has no more non-zeros than rows.
        if is_lasso && active <= self.n_rows {
            room = room.min(self.n_rows - active + LEAST_GROWTH);
        }
        // Staying small enough for a Gram matrix is worth a few more rounds.
        if active + 2 * LEAST_GROWTH <= self.roomy_size {
            room = room.min(self.roomy_size - LEAST_GROWTH - active);
        }
        room
    }
}

/// Leaving out a few columns saves little, and risks another round.
pub fn takes_all_columns(chosen: usize, all: usize) -> bool {
    4 * chosen >= 3 * all || all <= LEAST_GROWTH
}

/// Whether a working set of this size is worth keeping for the columns that are `needed`.
pub fn keeps_working_set(size: usize, needed: usize) -> bool {
    size <= 2 * needed + LEAST_GROWTH
}
