//! Total variation, on entries that sum to 0. Alaya et al. (2019), "Binarsity: a penalization for
//! one-hot encoded features in linear supervised learning".

use std::ops::Range;

use super::total_variation::{TotalVariation, prox_of_lanes, runs};
use super::{Level, Norm, TakeColumn, centre};
use crate::kernels::{LANES, vectorised};
use crate::prox::active_sets::{ActiveSet, Chain};

/// Blocks of one length share the lanes of a vector, at a cost that grows as its square.
const LONGEST_IN_LANES: usize = 24;

pub struct Binarsity;

#[inline]
fn recentre(v: &mut [f64]) {
    // Centring a constant block would leave its rounding.
    if v.iter().fold(true, |all, &x| all & (x == v[0])) { v.fill(0.0) } else { centre(v) }
}

impl Norm for Binarsity {
    fn value(&self, v: &[f64]) -> f64 {
        TotalVariation.value(v)
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        TotalVariation.prox(v, strength);
        recentre(v);
    }

    fn prox_each(&self, v: &mut [f64], blocks: &[Range<usize>], strength: f64) {
        let mut lanes = [[0.0; LANES]; LONGEST_IN_LANES];
        for blocks in blocks.chunks(LANES) {
            let len = blocks[0].len();
            let alike = blocks.len() > LANES / 2 && blocks.iter().all(|block| block.len() == len);
            if !(alike && len <= LONGEST_IN_LANES && strength > 0.0 && strength < 1e300) {
                blocks.iter().for_each(|block| self.prox(&mut v[block.clone()], strength));
                continue;
            }
            for (lane, block) in blocks.iter().enumerate() {
                lanes.iter_mut().zip(&v[block.clone()]).for_each(|(out, &x)| out[lane] = x);
            }
            vectorised!(simd => prox_of_lanes(simd, &mut lanes[..len], strength));
            for (lane, block) in blocks.iter().enumerate() {
                v[block.clone()].iter_mut().zip(&lanes).for_each(|(out, x)| *out = x[lane]);
                recentre(&mut v[block.clone()]);
            }
        }
    }

    /// Only zeros sum to 0.
    fn positive_prox(&self, v: &mut [f64], _: f64) {
        v.fill(0.0);
    }

    fn dual_norms(&self, gradient: &mut [f64]) {
        TotalVariation.dual_norms(gradient);
    }

    /// Each run against all before it: Helmert's contrasts.
    fn prox_jacobian(&self, result: &[f64], _: f64, take: TakeColumn) {
        for run in runs(result).skip(1) {
            let (before, own) = (run.start as f64, run.len() as f64);
            let size = (before * own * (before + own)).sqrt().recip();
            let entry = |j: usize| (j, size * if j < run.start { own } else { -before });
            take(&(0..run.end).map(entry).collect::<Vec<_>>());
        }
    }

    fn active_set(&self, v: &mut [f64], strength: f64) -> Option<Box<dyn ActiveSet>> {
        Some(Box::new(Chain::new(v, strength, true)))
    }

    fn level(&self) -> Level {
        Level::Zero
    }
}
