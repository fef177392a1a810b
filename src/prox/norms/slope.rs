//! The sum of falling weights times falling magnitudes. Bogdan et al. (2015), "SLOPE: adaptive
//! variable selection via convex optimization".

use super::{Norm, TakeColumn};
use crate::prox::active_sets::{ActiveSet, Sorted};

pub struct Slope {
    /// Positive, and never rising. A shorter block takes the first of them.
    pub weights: Vec<f64>,
}

/// The magnitudes above `floor`, falling, with their places.
fn ranked(v: &[f64], floor: f64) -> Vec<(f64, usize)> {
    let sizes = v.iter().map(|x| x.abs()).zip(0..);
    let mut ranked: Vec<(f64, usize)> = sizes.filter(|entry| entry.0 > floor).collect();
    ranked.sort_unstable_by_key(|entry| !entry.0.to_bits());
    ranked
}

/// Pools neighbours until the ratios of their sums fall. Yields each term's pooled ratio.
fn pooled(terms: impl Iterator<Item = (f64, f64)>) -> impl Iterator<Item = f64> {
    let mut pools: Vec<(f64, f64, usize)> = Vec::new();
    for (mut above, mut below) in terms {
        let mut count = 1;
        while let Some(last) = pools.pop_if(|last| last.0 * below <= above * last.1) {
            (above, below, count) = (above + last.0, below + last.1, count + last.2);
        }
        pools.push((above, below, count));
    }
    pools.into_iter().flat_map(|(above, below, count)| std::iter::repeat_n(above / below, count))
}

impl Norm for Slope {
    fn value(&self, v: &[f64]) -> f64 {
        ranked(v, 0.0).iter().zip(&self.weights).map(|(entry, weight)| entry.0 * weight).sum()
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        // An entry below every threshold ends at 0, and moves no other.
        let floor = strength * self.weights[v.len() - 1];
        let ranked = ranked(v, floor);
        v.iter_mut().for_each(|x| *x = if x.abs() > floor { *x } else { 0.0 });
        let weighted = ranked.iter().zip(&self.weights);
        let shrunk = weighted.map(|(entry, weight)| (entry.0 - strength * weight, 1.0));
        for (&(_, j), size) in ranked.iter().zip(pooled(shrunk)) {
            v[j] = if size > 0.0 { size.copysign(v[j]) } else { 0.0 };
        }
    }

    /// The slopes of the concave majorant of the summed gradient against the summed weights.
    fn dual_norms(&self, gradient: &mut [f64]) {
        let ranked = ranked(gradient, 0.0);
        let ratios =
            pooled(ranked.iter().zip(&self.weights).map(|(entry, &weight)| (entry.0, weight)));
        ranked.iter().zip(ratios).for_each(|(&(_, j), ratio)| gradient[j] = ratio);
    }

    /// Entries of one magnitude move together.
    fn prox_jacobian(&self, result: &[f64], _: f64, take: TakeColumn) {
        for cluster in ranked(result, 0.0).chunk_by(|a, b| a.0 == b.0) {
            let size = (cluster.len() as f64).sqrt().recip();
            take(&cluster.iter().map(|&(_, j)| (j, size.copysign(result[j]))).collect::<Vec<_>>());
        }
    }

    fn active_set(&self, v: &mut [f64], strength: f64) -> Option<Box<dyn ActiveSet>> {
        let weights = self.weights[..v.len()].iter().map(|w| strength * w).collect();
        Some(Box::new(Sorted::new(v, weights)))
    }

    fn is_divisible(&self) -> bool {
        true
    }

    fn accepts(&self, len: usize) -> bool {
        len <= self.weights.len()
    }
}
