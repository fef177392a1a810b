//! Half the negative binomial deviance with a log link, for y >= 0 and the variance m + m^2 / theta:
//! l = y ln(y / m) - (y + theta) ln((y + theta) / (m + theta)), where m = e^z.
//!
//! It is the binomial deviance of y successes and theta failures at the odds m / theta. In that form
//! nothing cancels, whether theta or the mean is the larger.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pointwise, clamped_log_mean};
use crate::kernels::math::{divergence, exp};
use crate::kernels::{Vector, splat};

pub struct NegativeBinomial {
    pub theta: f64,
}

impl Loss for NegativeBinomial {
    fn link(&self) -> Link {
        Link::Log
    }

    fn is_of_counts(&self) -> bool {
        true
    }

    fn recession_direction(&self, y: f64) -> f64 {
        -f64::from(y == 0.0)
    }
}

impl NegativeBinomial {
    /// The loss of the counts y + t and theta - t. Past the clamp it goes on along its tangent.
    #[inline(always)]
    fn shifted<S: Simd>(&self, y: Vector<S>, z: Vector<S>, t: Vector<S>) -> [Vector<S>; 3] {
        let clamped = clamped_log_mean(z);
        let mean = exp(clamped);
        let ratio = (y + self.theta) / (mean + self.theta);
        let share = splat(z.simd, self.theta) / (mean + self.theta);
        let (successes, slope) = (mean * ratio, (mean - y) * share);
        let value = divergence(y + t, successes) + divergence(-t + self.theta, ratio * self.theta);
        [(slope - t).mul_add(z - clamped, value).abs(), slope, successes * share]
    }
}

impl Pointwise for NegativeBinomial {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        self.shifted(y, z, splat(z.simd, 0.0))
    }

    #[inline(always)]
    fn information<S: Simd>(&self, _: Vector<S>, z: Vector<S>) -> Vector<S> {
        let mean = exp(clamped_log_mean(z));
        mean / (mean + self.theta) * self.theta
    }

    /// The gap is the loss of the shifted counts, which must not be negative.
    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let dual = dual.max(-y).min(self.theta);
        [Pointwise::derivatives(self, y, z)[0], dual, self.shifted(y, z, dual)[0]]
    }
}
