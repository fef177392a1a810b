//! Losses l(y, z) of a target and a linear prediction. Each is written less its infimum over z,
//! so that it is never negative. None of them sees X.

mod blur;
mod gamma;
mod logistic;
mod piecewise;
mod poisson;
mod poisson_identity;
pub mod softmax;
mod squared;
#[cfg(test)]
mod tests;
mod tweedie;

use std::sync::Arc;

use fearless_simd::prelude::*;

pub use blur::Blur;
use piecewise::Piecewise;

use crate::kernels::{LANES, Vector, load_padded, splat, store_partial, vectorised};
use crate::runtime::{Error, Result};

/// Builds a loss from its parameter, which Python has checked.
type Build = fn(f64) -> Arc<dyn Loss>;

/// Each loss's name, a typical parameter for the shared tests, and how to build it.
const REGISTRY: &[(&str, f64, Build)] = &[
    ("absolute", 0.0, |_| Arc::new(Piecewise::absolute(0.0))),
    ("epsilon_insensitive", 0.7, |slack| Arc::new(Piecewise::absolute(slack))),
    ("gamma", 0.0, |_| Arc::new(gamma::Gamma)),
    ("hinge", 0.0, |_| Arc::new(Piecewise::hinge(1.0, 0.0))),
    ("huber", 1.3, |threshold| Arc::new(Piecewise::huber(threshold))),
    ("logistic", 0.0, |_| Arc::new(logistic::Logistic)),
    ("modified_huber", 0.0, |_| Arc::new(Piecewise::hinge(4.0, 0.5))),
    ("poisson", 0.0, |_| Arc::new(poisson::Poisson)),
    ("poisson_identity", 0.0, |_| Arc::new(poisson_identity::PoissonIdentity)),
    ("quadratic_hinge", 0.0, |_| Arc::new(Piecewise::hinge(f64::INFINITY, 1.0))),
    ("quantile", 0.8, |level| Arc::new(Piecewise::quantile(level))),
    ("smoothed_hinge", 0.6, |softness| Arc::new(Piecewise::smoothed_hinge(softness))),
    ("squared", 0.0, |_| Arc::new(squared::Squared)),
    ("tweedie", 1.3, |power| Arc::new(tweedie::Tweedie::new(power))),
];

pub fn by_name(name: &str, parameter: f64) -> Result<Arc<dyn Loss>> {
    let found = REGISTRY.iter().find(|entry| entry.0 == name);
    found
        .map(|entry| entry.2(parameter))
        .ok_or_else(|| Error::Invalid(format!("unknown loss {name:?}")))
}

/// What the prediction z stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// A classifier's score, for y = -1 or +1.
    Margin,
    /// y itself.
    Target,
    /// The logarithm of y's mean.
    Log,
}

pub trait Loss: Blocks + Send + Sync {
    fn scale(&self) -> Scale;

    /// The constant prediction that suits targets of this mean; for a loss with [`Self::pieces`], a
    /// first guess at it. Infinite where none is best.
    fn link(&self, mean: f64) -> f64 {
        match self.scale() {
            Scale::Margin => 2.0 * mean.clamp(-1.0, 1.0).atanh(),
            Scale::Target => mean,
            Scale::Log => mean.ln(),
        }
    }

    /// The mean of the target at the prediction z.
    fn mean(&self, z: f64) -> f64 {
        match self.scale() {
            Scale::Margin => (z / 2.0).tanh(),
            Scale::Target => z,
            Scale::Log => z.exp(),
        }
    }

    fn has_bounded_slope(&self) -> bool {
        false
    }

    /// Whether l(y, .) falls for ever in one direction, so that no finite z minimises it.
    fn recedes(&self, _y: f64) -> bool {
        false
    }

    /// Whether l is (z - y)^2 / 2.
    fn is_quadratic(&self) -> bool {
        false
    }

    /// If not, the Fenchel-Young gap is a bound from above.
    #[cfg(test)]
    fn has_exact_gap(&self) -> bool {
        true
    }

    /// `None` if l'' is continuous and positive.
    fn pieces(&self) -> Option<&dyn Pieces> {
        None
    }

    fn is_kinked(&self) -> bool {
        self.pieces().is_some_and(|pieces| pieces.has_kink())
    }

    /// The t at which t = l'(z - reach (t - dual)): an exact step of dual coordinate ascent.
    fn dual_step(&self, y: f64, z: f64, dual: f64, reach: f64) -> f64 {
        // Newton's method on the prediction u, within a bracket.
        let (mut u, mut low, mut high) = (z, f64::NEG_INFINITY, f64::INFINITY);
        let mut t = dual;
        for _ in 0..200 {
            let [slope, curvature] = self.slopes(y, u);
            let step = (z - u - reach * (slope - dual)) / (1.0 + reach * curvature);
            t = slope + curvature * step;
            if self.is_quadratic() || step.abs() <= 1e-3 {
                break;
            }
            *(if step > 0.0 { &mut low } else { &mut high }) = u;
            // Unlike `clamp`, this takes the NaN that an overflow leaves.
            let next = u + step.max(-2.0 - u.abs()).min(2.0 + u.abs());
            u = if low < next && next < high { next } else { (low + high) / 2.0 };
        }
        t
    }
}

/// What Newton's method needs of a loss whose curvature jumps or vanishes.
pub trait Pieces: Sync {
    /// Whether l' itself jumps, so that Newton's method has no hold on it.
    fn has_kink(&self) -> bool;

    /// Whether l is infinite below z = 0. Its one side then measures r from 0, and gains y ln(1 - t).
    fn is_walled(&self) -> bool {
        false
    }

    /// The loss is the sum of these.
    fn sides(&self) -> Vec<Side>;

    /// Turns `z` into the curvature that a Newton step should assume.
    fn blur(&self, y: &[f64], z: &mut [f64], blur: Blur);
}

/// The largest t (r - shift) - softness t^2 / 2 for lower <= t <= upper, where r is z - y, or
/// y z - 1 in a classifier. Only `lower` may be infinite.
#[derive(Clone, Copy)]
pub struct Side {
    pub lower: f64,
    pub upper: f64,
    pub softness: f64,
    pub shift: f64,
}

/// A mean stays within e^-600 and e^600, where its sums neither overflow nor turn subnormal.
#[inline(always)]
fn clamped_log_mean<S: Simd>(z: Vector<S>) -> Vector<S> {
    z.max(-600.0).min(600.0)
}

/// The formulas of a loss, on one vector of rows. Mark them `#[inline(always)]`.
trait Pointwise {
    /// l, l' and l'' in z.
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3];

    /// l(z); the point t nearest to `dual` at which the conjugate l* is finite; and the
    /// Fenchel-Young gap l(z) + l*(t) - t z, which is zero at t = l'(z).
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3];
}

/// The formulas over slices of one length.
pub trait Blocks {
    /// l' and l'' of one row.
    fn slopes(&self, y: f64, z: f64) -> [f64; 2];

    /// Turns `z` into l'.
    fn slopes_in_place(&self, y: &[f64], z: &mut [f64]);

    /// Turns `z` into l', and returns the weighted sum of l.
    fn mean_value(&self, y: &[f64], z: &mut [f64], weights: &[f64]) -> f64;

    /// Turns `z` into l', and writes l and l''.
    fn derivatives(&self, y: &[f64], z: &mut [f64], value: &mut [f64], curvature: &mut [f64]);

    /// Turns `z` into l, moves `dual` into the conjugate's domain, and writes the Fenchel-Young gap.
    fn fenchel(&self, y: &[f64], z: &mut [f64], dual: &mut [f64], gap: &mut [f64]);
}

impl<P: Pointwise> Blocks for P {
    fn slopes(&self, y: f64, z: f64) -> [f64; 2] {
        vectorised!(simd => {
            let found = Pointwise::derivatives(self, splat(simd, y), splat(simd, z));
            [found[1][0], found[2][0]]
        })
    }

    fn slopes_in_place(&self, y: &[f64], z: &mut [f64]) {
        vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
            let found = Pointwise::derivatives(self, load_padded(simd, y, at), load_padded(simd, z, at));
            store_partial(found[1], z, at);
        })
    }

    fn mean_value(&self, y: &[f64], z: &mut [f64], weights: &[f64]) -> f64 {
        vectorised!(simd => {
            let mut sum = splat(simd, 0.0);
            for at in (0..z.len()).step_by(LANES) {
                let found = Pointwise::derivatives(self, load_padded(simd, y, at), load_padded(simd, z, at));
                let weight = load_padded(simd, weights, at);
                // A selection, since 0 times infinity is NaN.
                sum = weight.simd_gt(0.0).select(weight.mul_add(found[0], sum), sum);
                store_partial(found[1], z, at);
            }
            sum.reduce_sum()
        })
    }

    fn derivatives(&self, y: &[f64], z: &mut [f64], value: &mut [f64], curvature: &mut [f64]) {
        vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
            let found = Pointwise::derivatives(self, load_padded(simd, y, at), load_padded(simd, z, at));
            store_partial(found[0], value, at);
            store_partial(found[1], z, at);
            store_partial(found[2], curvature, at);
        })
    }

    fn fenchel(&self, y: &[f64], z: &mut [f64], dual: &mut [f64], gap: &mut [f64]) {
        vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
            let (target, prediction) = (load_padded(simd, y, at), load_padded(simd, z, at));
            let found = Pointwise::fenchel(self, target, prediction, load_padded(simd, dual, at));
            store_partial(found[0], z, at);
            store_partial(found[1], dual, at);
            store_partial(found[2], gap, at);
        })
    }
}
