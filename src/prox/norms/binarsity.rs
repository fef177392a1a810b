//! Total variation, on entries that sum to 0. Alaya et al. (2019), "Binarsity: a penalization for
//! one-hot encoded features in linear supervised learning".

use super::total_variation::{TotalVariation, runs};
use super::{Level, Norm, TakeTangent, centre};

pub struct Binarsity;

impl Norm for Binarsity {
    fn value(&self, v: &[f64]) -> f64 {
        TotalVariation.value(v)
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        TotalVariation.prox(v, strength);
        // Centring a constant block would leave its rounding.
        if v.iter().all(|&x| x == v[0]) { v.fill(0.0) } else { centre(v) }
    }

    /// Only zeros sum to 0.
    fn positive_prox(&self, v: &mut [f64], _: f64) {
        v.fill(0.0);
    }

    fn entry_strengths(&self, gradient: &mut [f64]) {
        TotalVariation.entry_strengths(gradient);
    }

    /// Each run against all before it: Helmert's contrasts.
    fn tangents(&self, result: &[f64], _: f64, take: TakeTangent) {
        for run in runs(result).skip(1) {
            let (before, own) = (run.start as f64, run.len() as f64);
            let size = (before * own * (before + own)).sqrt().recip();
            let entry = |j: usize| (j, size * if j < run.start { own } else { -before });
            take(&(0..run.end).map(entry).collect::<Vec<_>>());
        }
    }

    fn level(&self) -> Level {
        Level::Zero
    }
}
