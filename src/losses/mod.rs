//! Losses l(y, z) of a target and a linear prediction. Each is written less its infimum over z,
//! so that it is never negative. None of them sees X.

mod hinge;
mod logistic;
mod poisson;
mod squared;
#[cfg(test)]
mod tests;

use fearless_simd::Simd;

use crate::kernels::{LANES, Vector, load_padded, splat, store_partial, vectorised};
use crate::runtime::{Error, Result};

const REGISTRY: &[(&str, &dyn Loss)] = &[
    ("hinge", &hinge::Hinge),
    ("logistic", &logistic::Logistic),
    ("poisson", &poisson::Poisson),
    ("squared", &squared::Squared),
];

pub fn by_name(name: &str) -> Result<&'static dyn Loss> {
    let found = REGISTRY.iter().find(|entry| entry.0 == name);
    found.map(|entry| entry.1).ok_or_else(|| Error::Invalid(format!("unknown loss {name:?}")))
}

/// The defaults suit a classifier whose z is the log-odds.
pub trait Loss: Blocks + Sync {
    /// The constant prediction that suits targets of this mean. Infinite where none is best.
    fn link(&self, mean: f64) -> f64 {
        2.0 * mean.clamp(-1.0, 1.0).atanh()
    }

    /// The mean of the target at the prediction z.
    fn mean(&self, z: f64) -> f64 {
        (z / 2.0).tanh()
    }

    /// Whether y is -1 or +1, and l' is bounded.
    fn classifies(&self) -> bool {
        true
    }

    /// Whether l(y, .) falls for ever in one direction, so that no finite z minimises it.
    fn recedes(&self, y: f64) -> bool;

    /// Whether l is (z - y)^2 / 2.
    fn is_quadratic(&self) -> bool {
        false
    }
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
