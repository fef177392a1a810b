//! Losses l(y, z) of a target and a linear prediction. Each is written less its infimum over z,
//! so that it is never negative. None of them sees X.

mod binomial;
mod cloglog;
mod gamma;
mod heavy_tail;
mod logistic;
mod logit;
mod negative_binomial;
mod piecewise;
mod poisson;
mod poisson_identity;
mod probit;
mod smoothing;
pub mod softmax;
mod squared;
#[cfg(test)]
mod tests;
mod tweedie;

use std::sync::Arc;

use fearless_simd::prelude::*;

use binomial::Binomial;
pub use heavy_tail::HeavyTail;
use negative_binomial::NegativeBinomial;
use piecewise::Piecewise;
pub use smoothing::Smoothing;

use crate::kernels::{LANES, Vector, load_padded, splat, store_partial, vectorised};
use crate::runtime::{Error, Result};

/// Builds a loss from the values of its parameters, which Python has checked.
type Build = fn(&[f64]) -> Arc<dyn Loss>;

/// Each loss's name; its parameters' names, with typical values for the shared tests; and how to build it.
const REGISTRY: &[(&str, &[Parameter], Build)] = &[
    ("absolute", &[], |_| Arc::new(Piecewise::absolute(0.0))),
    ("cloglog", &[("labels", 0.0)], |p| Arc::new(Binomial::<cloglog::Cloglog>::new(p[0]))),
    ("epsilon_insensitive", &[("threshold", 0.7)], |p| Arc::new(Piecewise::absolute(p[0]))),
    ("gamma", &[], |_| Arc::new(gamma::Gamma)),
    ("hinge", &[], |_| Arc::new(Piecewise::hinge(1.0, 0.0))),
    ("huber", &[("threshold", 1.3)], |p| Arc::new(Piecewise::huber(p[0]))),
    ("logistic", &[], |_| Arc::new(logistic::Logistic)),
    ("logit", &[("labels", 0.0)], |p| Arc::new(Binomial::<logit::Logit>::new(p[0]))),
    ("modified_huber", &[], |_| Arc::new(Piecewise::hinge(4.0, 0.5))),
    ("negative_binomial", &[("theta", 1.7)], |p| Arc::new(NegativeBinomial { theta: p[0] })),
    ("poisson", &[], |_| Arc::new(poisson::Poisson)),
    ("poisson_identity", &[], |_| Arc::new(poisson_identity::PoissonIdentity)),
    ("probit", &[("labels", 0.0)], |p| Arc::new(Binomial::<probit::Probit>::new(p[0]))),
    ("quadratic_hinge", &[], |_| Arc::new(Piecewise::hinge(f64::INFINITY, 1.0))),
    ("quantile", &[("quantile", 0.8)], |p| Arc::new(Piecewise::quantile(p[0]))),
    ("smoothed_hinge", &[("smoothness", 0.6)], |p| Arc::new(Piecewise::smoothed_hinge(p[0]))),
    ("squared", &[], |_| Arc::new(squared::Squared)),
    ("tweedie", &[("power", 1.3)], |p| Arc::new(tweedie::Tweedie::new(p[0]))),
];

type Parameter = (&'static str, f64);
pub type Parameters = std::collections::BTreeMap<String, f64>;

pub fn by_name(name: &str, parameters: &Parameters) -> Result<Arc<dyn Loss>> {
    let entry = REGISTRY.iter().find(|entry| entry.0 == name);
    let build = |(_, names, build): &(_, &[Parameter], Build)| {
        Some(build(
            &names.iter().map(|own| parameters.get(own.0).copied()).collect::<Option<Vec<_>>>()?,
        ))
    };
    entry.and_then(build).ok_or_else(|| Error::Invalid(format!("unknown loss {name:?}")))
}

/// The function that takes the mean of y to the prediction z.
#[derive(Clone, Copy)]
pub enum Link {
    Identity,
    Log,
    /// Of the probability (1 + mean) / 2, for y = -1 or +1.
    Logit,
    Other {
        apply: fn(f64) -> f64,
        inverse: fn(f64) -> f64,
    },
}

impl Link {
    pub fn apply(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Log => mean.ln(),
            Self::Logit => 2.0 * mean.clamp(-1.0, 1.0).atanh(),
            Self::Other { apply, .. } => apply(mean),
        }
    }

    pub fn inverse(self, z: f64) -> f64 {
        match self {
            Self::Identity => z,
            Self::Log => z.exp(),
            Self::Logit => (z / 2.0).tanh(),
            Self::Other { inverse, .. } => inverse(z),
        }
    }
}

pub trait Loss: Blocks + Send + Sync {
    fn link(&self) -> Link;

    /// Whether y is -1 or +1, and the loss depends on the margin y z.
    fn classifies(&self) -> bool {
        false
    }

    /// The constant prediction that suits targets of this mean; for a loss with [`Self::pieces`], a
    /// first guess at it. Infinite where none is best.
    fn null_prediction(&self, mean: f64) -> f64 {
        self.link().apply(mean)
    }

    /// Whether y is a count, and so has no unit that could put it far from 1.
    fn is_of_counts(&self) -> bool {
        false
    }

    fn has_bounded_slope(&self) -> bool {
        false
    }

    /// +1 if l(y, z) falls for ever as z rises, -1 if it does as z falls, and 0 if it has a minimiser.
    fn recession_direction(&self, _y: f64) -> f64 {
        0.0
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

    /// Whether l is infinite below z = 0.
    fn has_domain_constraint(&self) -> bool {
        false
    }

    /// The t at which t = l'(z - step_size (t - dual)): an exact step of dual coordinate ascent.
    fn dual_step(&self, y: f64, z: f64, dual: f64, step_size: f64) -> f64 {
        // Newton's method on the prediction u, within a bracket.
        let (mut u, mut low, mut high) = (z, f64::NEG_INFINITY, f64::INFINITY);
        let mut t = dual;
        for _ in 0..200 {
            let [slope, curvature] = self.slopes(y, u);
            let step = (z - u - step_size * (slope - dual)) / (1.0 + step_size * curvature);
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

    /// The loss is the sum of these. Under a domain constraint, its one side measures r from 0, and
    /// gains y ln(1 - t).
    fn sides(&self) -> Vec<Side>;

    /// Turns `z` into the curvature that a Newton step should assume.
    fn smoothed_curvatures(&self, y: &[f64], z: &mut [f64], smoothing: Smoothing);
}

/// The largest t (r - shift) - smoothing t^2 / 2 for lower <= t <= upper, where r is z - y, or
/// y z - 1 in a classifier. Only `lower` may be infinite.
#[derive(Clone, Copy)]
pub struct Side {
    pub lower: f64,
    pub upper: f64,
    pub smoothing: f64,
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

    /// The expected l'' at z, which is Fisher's information. Under a canonical link it is l''.
    #[inline(always)]
    fn information<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> Vector<S> {
        self.derivatives(y, z)[2]
    }

    /// l(z); the point t nearest to `dual` at which the conjugate l* is finite; and the
    /// Fenchel-Young gap l(z) + l*(t) - t z, which is zero at t = l'(z).
    ///
    /// A smooth loss whose conjugate has no formula keeps this default: the gap of its quadratic model at
    /// z. That is exact to second order, so `gap_` is then an estimate.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let [value, slope, curvature] = self.derivatives(y, z);
        [value, dual, (dual - slope) * (dual - slope) / (curvature.max(1e-300) * 2.0)]
    }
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

    /// Turns `z` into the expected l'', which is Fisher's information for a dispersion of 1.
    fn information(&self, y: &[f64], z: &mut [f64]);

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

    fn information(&self, y: &[f64], z: &mut [f64]) {
        vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
            let found = Pointwise::information(self, load_padded(simd, y, at), load_padded(simd, z, at));
            store_partial(found, z, at);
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
