//! Half the binomial deviance of a proportion y, for the probability F(z) of a success:
//! l = y ln(y / F) + (1 - y) ln((1 - y) / (1 - F)).
//!
//! A link is a [`Latent`] distribution F. Both F and 1 - F must be log-concave, so that l is convex.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise};
use crate::kernels::math::divergence;
use crate::kernels::{Vector, splat, vectorised};

/// A mean of ones can miss 1 by this much through rounding.
const ROUNDED_MEAN: f64 = 1e-12;

/// A success or a failure. Its loss is -ln of its probability.
#[derive(Clone, Copy)]
pub struct Outcome<S: Simd> {
    /// It stays a normal number, and `excess` has the rest of the loss.
    pub probability: Vector<S>,
    pub excess: Vector<S>,
    /// The size of the loss's slope.
    pub hazard: Vector<S>,
    pub curvature: Vector<S>,
}

pub trait Latent: Send + Sync + 'static {
    /// The least upper bounds of the two hazards.
    const LARGEST_HAZARDS: [f64; 2];

    /// A success, and then a failure.
    fn outcomes<S: Simd>(z: Vector<S>) -> [Outcome<S>; 2];

    /// Bounds on the Fenchel-Young gaps of the two outcomes' losses, at slopes of the sizes `duals`.
    /// They must be exact to second order.
    fn gaps<S: Simd>(z: Vector<S>, own: [Outcome<S>; 2], duals: [Vector<S>; 2]) -> [Vector<S>; 2];

    /// The z at which F is p, for 0 < p < 1.
    fn quantile(p: f64) -> f64;
}

/// The outcomes of one row, as (probability, hazard) pairs.
pub fn outcomes_at<F: Latent>(z: f64) -> [(f64, f64); 2] {
    vectorised!(simd => {
        let [success, failure] = F::outcomes(splat(simd, z));
        [(success.probability[0], success.hazard[0]), (failure.probability[0], failure.hazard[0])]
    })
}

pub struct Binomial<F> {
    latent: std::marker::PhantomData<F>,
    /// Whether y is -1 or +1, in place of a proportion.
    has_labels: bool,
}

impl<F: Latent> Binomial<F> {
    pub fn new(labels: f64) -> Self {
        Self { latent: std::marker::PhantomData, has_labels: labels != 0.0 }
    }

    #[inline(always)]
    fn shares<S: Simd>(&self, y: Vector<S>) -> [Vector<S>; 2] {
        let share = if self.has_labels { y.mul_add(0.5, 0.5) } else { y };
        [share, -share + 1.0]
    }
}

fn quantile<F: Latent>(p: f64) -> f64 {
    match p {
        ..=0.0 => f64::NEG_INFINITY,
        _ if p >= 1.0 - ROUNDED_MEAN => f64::INFINITY,
        _ => F::quantile(p),
    }
}

impl<F: Latent> Loss for Binomial<F> {
    fn link(&self) -> Link {
        match self.has_labels {
            true => Link::Other {
                apply: |mean| quantile::<F>(0.5 + 0.5 * mean),
                inverse: |z| 2.0 * outcomes_at::<F>(z)[0].0 - 1.0,
            },
            false => Link::Other { apply: quantile::<F>, inverse: |z| outcomes_at::<F>(z)[0].0 },
        }
    }

    fn classifies(&self) -> bool {
        self.has_labels
    }

    fn has_bounded_slope(&self) -> bool {
        F::LARGEST_HAZARDS.iter().all(|most| most.is_finite())
    }

    fn recession_direction(&self, y: f64) -> f64 {
        if self.has_labels { y } else { f64::from(y == 1.0) - f64::from(y == 0.0) }
    }

    #[cfg(test)]
    fn has_exact_gap(&self) -> bool {
        self.has_bounded_slope()
    }
}

/// l, l' and l''. As a sum of two divergences, l keeps its digits near its minimum.
#[inline(always)]
fn combined<S: Simd>(shares: [Vector<S>; 2], own: [Outcome<S>; 2], z: Vector<S>) -> [Vector<S>; 3] {
    let ([y, rest], [success, failure]) = (shares, own);
    let near = divergence(y, success.probability) + divergence(rest, failure.probability);
    [
        // The last term keeps a NaN.
        (near + y * success.excess + rest * failure.excess).abs() + z * 0.0,
        rest * failure.hazard - y * success.hazard,
        y * success.curvature + rest * failure.curvature,
    ]
}

impl<F: Latent> Pointwise for Binomial<F> {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        combined(self.shares(y), F::outcomes(z), z)
    }

    /// F'^2 / (F (1 - F)). Where one hazard is huge, the other stands in for a far smaller number.
    #[inline(always)]
    fn information<S: Simd>(&self, _: Vector<S>, z: Vector<S>) -> Vector<S> {
        let [success, failure] = F::outcomes(z);
        success.hazard.min(1e30) * failure.hazard.min(1e30)
    }

    /// Any split of t between the two outcomes bounds l*, and the split by their curvatures is exact to
    /// second order.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let ([y, rest], own) = (self.shares(y), F::outcomes(z));
        let [value, slope, curvature] = combined([y, rest], own, z);
        // Finite, so that a share of 0 allows no slope.
        let [most, most_other] = F::LARGEST_HAZARDS.map(|most| most.min(1e300));
        let dual = dual.max(-y * most).min(rest * most_other);
        let down = y * own[0].hazard - (dual - slope) * (y * own[0].curvature / curvature);
        let down = down.min(y * most).min(rest * most_other - dual).max(-dual).max(0.0);
        let duals =
            [(down / y.max(1e-300)).min(most), ((dual + down) / rest.max(1e-300)).min(most_other)];
        let ([gap, other], zero) = (F::gaps(z, own, duals), splat(z.simd, 0.0));
        let gap = y.simd_gt(0.0).select(y * gap, zero);
        [value, dual, gap + rest.simd_gt(0.0).select(rest * other, zero)]
    }
}
