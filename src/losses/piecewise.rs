//! Losses made of linear and quadratic pieces: the hinges, Huber's, and the absolute and quantile
//! losses. Each is  l = max over lower <= t <= upper of  t r - smoothing t^2 / 2 - slack |t|,
//! for r = z - y, or r = y z - 1 in a classifier. None has both smoothing and slack.

use fearless_simd::prelude::*;

use super::{Link, Loss, Pieces, Pointwise, Side, Smoothing};
use crate::kernels::{LANES, Vector, load_padded, splat, store_partial, vectorised, within};

#[derive(Clone, Copy)]
pub struct Piecewise {
    classifies: bool,
    lower: f64,
    upper: f64,
    smoothing: f64,
    slack: f64,
    /// 1 / `smoothing`, or as near as is finite.
    curvature: f64,
    /// Added to r, to choose the slope at a kink. With 0 that slope is 0.
    tie_break: f64,
}

impl Piecewise {
    fn new(classifies: bool, [lower, upper]: [f64; 2], smoothing: f64, slack: f64) -> Self {
        let curvature = smoothing.recip().min(1e300);
        Self { classifies, lower, upper, smoothing, slack, curvature, tie_break: 0.0 }
    }

    /// A loss of the margin's shortfall from 1, whose slope grows to `steepest`.
    pub fn hinge(steepest: f64, smoothing: f64) -> Self {
        Self::new(true, [-steepest, 0.0], smoothing, 0.0)
    }

    /// Even with no smoothing, it has its full slope at the margin 1 - smoothing.
    pub fn smoothed_hinge(smoothing: f64) -> Self {
        Self { tie_break: -1e-200 * f64::from(smoothing == 0.0), ..Self::hinge(1.0, smoothing) }
    }

    pub fn huber(threshold: f64) -> Self {
        Self::new(false, [-threshold, threshold], 1.0, 0.0)
    }

    pub fn quantile(level: f64) -> Self {
        Self::new(false, [-level, 1.0 - level], 0.0, 0.0)
    }

    /// max(0, |r| - slack).
    pub fn absolute(slack: f64) -> Self {
        Self::new(false, [-1.0, 1.0], 0.0, slack)
    }

    /// dr/dz, r, and the part of r beyond the slack.
    #[inline(always)]
    fn residuals<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let sign = if self.classifies { y } else { splat(y.simd, 1.0) };
        let residual = sign * (z - y);
        [sign, residual, residual - residual.max(-self.slack).min(self.slack)]
    }

    #[inline(always)]
    fn clamp<S: Simd>(&self, t: Vector<S>) -> Vector<S> {
        t.max(self.lower).min(self.upper)
    }
}

impl Loss for Piecewise {
    fn link(&self) -> Link {
        Link::Identity
    }

    fn classifies(&self) -> bool {
        self.classifies
    }

    /// Where no row is positive, any low score is best; one far down loses to every other class.
    fn null_prediction(&self, mean: f64) -> f64 {
        if self.classifies && mean < -1.0 + 1e-12 { -1e6 } else { mean }
    }

    fn has_bounded_slope(&self) -> bool {
        self.lower.is_finite()
    }

    fn pieces(&self) -> Option<&dyn Pieces> {
        Some(self)
    }

    #[inline]
    fn dual_step(&self, y: f64, z: f64, dual: f64, step_size: f64) -> f64 {
        let sign = if self.classifies { y } else { 1.0 };
        let residual = sign * (z + step_size * dual - y);
        // The division need not wait for z.
        let inverse = (self.smoothing + step_size).max(1e-300).recip();
        let excess = residual - within(residual, -self.slack, self.slack);
        sign * within(excess * inverse, self.lower, self.upper)
    }
}

impl Pieces for Piecewise {
    fn has_kink(&self) -> bool {
        self.smoothing == 0.0
    }

    fn sides(&self) -> Vec<Side> {
        let whole =
            Side { lower: self.lower, upper: self.upper, smoothing: self.smoothing, shift: 0.0 };
        match self.slack {
            0.0 => vec![whole],
            slack => vec![
                Side { lower: 0.0, shift: slack, ..whole },
                Side { upper: 0.0, shift: -slack, ..whole },
            ],
        }
    }

    fn smoothed_curvatures(&self, y: &[f64], z: &mut [f64], smoothing: Smoothing) {
        let zones = if self.lower.is_finite() { (self.upper - self.lower).recip() } else { 1.0 };
        vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
            let free = self.residuals(load_padded(simd, y, at), load_padded(simd, z, at))[1] * self.curvature;
            store_partial(smoothing.share((free - self.clamp(free)).abs() * zones) * self.curvature, z, at);
        })
    }
}

impl Pointwise for Piecewise {
    #[inline(always)]
    fn derivatives<S: Simd>(&self, y: Vector<S>, z: Vector<S>) -> [Vector<S>; 3] {
        let [sign, _, excess] = self.residuals(y, z);
        let free = (excess + self.tie_break) * self.curvature;
        let t = self.clamp(free);
        let curved = t.simd_eq(free);
        let curvature = splat(z.simd, if self.smoothing > 0.0 { self.curvature } else { 0.0 });
        let value = t * t.mul_add(-0.5 * self.smoothing, excess);
        [value.abs(), sign * t, curved.select(curvature, splat(z.simd, 0.0))]
    }

    #[inline(always)]
    fn fenchel<S: Simd>(&self, y: Vector<S>, z: Vector<S>, dual: Vector<S>) -> [Vector<S>; 3] {
        let (value, [sign, residual, _]) =
            (Pointwise::derivatives(self, y, z)[0], self.residuals(y, z));
        let t = self.clamp(sign * dual);
        [
            value,
            sign * t,
            value + t * t.mul_add(0.5 * self.smoothing, -residual) + t.abs() * self.slack,
        ]
    }
}
