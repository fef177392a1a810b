//! Penalties that are not separable over the entries of a block. Each is positively homogeneous.

mod binarsity;
mod group;
mod nuclear;
mod slope;
#[cfg(test)]
mod tests;
mod total_variation;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use group::shrink_group;

use super::active_sets::ActiveSet;
use crate::runtime::{Error, Result};

/// Builds a norm from its parameters, which Python has checked.
type Build = fn(&[f64]) -> Arc<dyn Norm>;

/// Each norm's name, typical parameters for the shared tests on six entries, and how to build it.
const REGISTRY: &[(&str, &[f64], Build)] = &[
    ("binarsity", &[], |_| Arc::new(binarsity::Binarsity)),
    ("group", &[0.3, 1.0], |given| {
        Arc::new(group::Group { l1_ratio: given[0], outputs: given[1] })
    }),
    ("nuclear", &[2.0], |given| Arc::new(nuclear::Nuclear { n_rows: given[0] as usize })),
    ("slope", &[3.0, 2.5, 2.5, 1.0, 0.6, 0.5], |given| {
        Arc::new(slope::Slope { weights: given.to_vec() })
    }),
    ("tv", &[], |_| Arc::new(total_variation::TotalVariation)),
];

pub fn by_name(name: &str, parameters: &[f64]) -> Result<Arc<dyn Norm>> {
    let fits = |typical: &[f64]| typical.len() == parameters.len() || name == "slope";
    let found = REGISTRY.iter().find(|entry| entry.0 == name && fits(entry.1));
    let (_, _, build) = found.ok_or_else(|| Error::Invalid(format!("unknown penalty {name:?}")))?;
    Ok(build(parameters))
}

/// How a norm treats adding a constant to every entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Penalised,
    /// It costs nothing.
    Free,
    /// The entries must sum to 0.
    Zero,
}

/// Takes a sparse vector, as places and values.
pub type TakeColumn<'a> = &'a mut dyn FnMut(&[(usize, f64)]);

pub trait Norm: Send + Sync {
    fn value(&self, v: &[f64]) -> f64;

    /// Moves `v` to the u that minimises |u - v|^2 / 2 + strength * value(u).
    fn prox(&self, v: &mut [f64], strength: f64);

    /// The prox of `given`, in `out`.
    fn write_prox(&self, given: &[f64], strength: f64, out: &mut [f64]) {
        out.copy_from_slice(given);
        self.prox(out, strength);
    }

    /// The prox of each block, with one dynamic call for all.
    fn prox_each(&self, v: &mut [f64], blocks: &[Range<usize>], strength: f64) {
        blocks.iter().for_each(|block| self.prox(&mut v[block.clone()], strength));
    }

    /// The prox over u >= 0. The default is right for a norm of the magnitudes.
    fn positive_prox(&self, v: &mut [f64], strength: f64) {
        clip(v);
        self.prox(v, strength);
    }

    /// Turns a gradient into the alpha below which it moves each entry from 0. The largest of these is
    /// the dual norm. Unless the level is penalised, the gradient sums to 0.
    fn dual_norms(&self, gradient: &mut [f64]);

    /// Gives the columns of a B for which B B' is the Jacobian of the prox that led to `result`.
    /// With none, solvers take gradient steps alone.
    fn prox_jacobian(&self, _result: &[f64], _strength: f64, _take: TakeColumn) {}

    /// The active set of `strength` times the norm at `v`. Ties that rounding has broken are made
    /// exact. Without one, fits on ill-conditioned columns may not converge.
    fn active_set(&self, _v: &mut [f64], _strength: f64) -> Option<Box<dyn ActiveSet>> {
        None
    }

    fn level(&self) -> Level {
        Level::Penalised
    }

    /// Whether leaving out some zeros keeps the value, so that a working set may split the block.
    fn is_divisible(&self) -> bool {
        false
    }

    /// The a and b for which it is a |v|_1 + b |v|_2 on a block of this length, if there are any.
    fn as_group(&self, _len: usize) -> Option<[f64; 2]> {
        None
    }

    /// Whether it is defined on a block of this length.
    fn accepts(&self, _len: usize) -> bool {
        true
    }
}

/// An infinite strength is a constraint, which holds at any factor, 0 too.
#[inline]
pub fn scaled(strength: f64, factor: f64) -> f64 {
    if strength.is_infinite() { strength } else { strength * factor }
}

#[inline(always)]
pub fn clip(v: &mut [f64]) {
    v.iter_mut().for_each(|entry| *entry = entry.max(0.0));
}

pub fn mean(v: &[f64]) -> f64 {
    crate::kernels::sum(v) / v.len() as f64
}

pub fn centre(v: &mut [f64]) {
    let mean = mean(v);
    v.iter_mut().for_each(|entry| *entry -= mean);
}
