//! The best intercept when all coefficients are zero.

use crate::losses::Loss;
use crate::runtime::Result;

/// Stands in for an infinite intercept: e^-40 is below the rounding of 1.
const FAR_INTERCEPT: f64 = 40.0;

#[derive(Clone, Copy, Default)]
pub struct InterceptFit {
    pub intercept: f64,
    /// Whether no finite intercept is best, as when all counts are 0.
    pub is_infinite: bool,
    /// The means of l and l''.
    pub loss: f64,
    pub curvature: f64,
}

impl InterceptFit {
    /// `means` has those of the targets and the offsets, or is `None` without an intercept. `sums_at`
    /// gives the means of l', l and l'' at an intercept.
    pub fn new(
        loss: &dyn Loss,
        means: Option<(f64, Option<f64>)>,
        sums_at: impl Fn(f64) -> Result<[f64; 3]>,
    ) -> Result<Self> {
        let best =
            means.map_or(Ok(0.0), |(target, offset)| best(loss, target, offset, &sums_at))?;
        let intercept = if best.is_finite() { best } else { FAR_INTERCEPT.copysign(best) };
        let [_, loss, curvature] = sums_at(intercept)?;
        Ok(Self { intercept, is_infinite: best.is_infinite(), loss, curvature })
    }
}

fn best(
    loss: &dyn Loss,
    target: f64,
    offset: Option<f64>,
    sums_at: impl Fn(f64) -> Result<[f64; 3]>,
) -> Result<f64> {
    let plain = loss.null_prediction(target);
    // A piecewise loss takes Newton steps of its own from here.
    let Some(offset) = offset.filter(|_| plain.is_finite() && loss.pieces().is_none()) else {
        return Ok(plain - offset.unwrap_or(0.0));
    };
    // Newton's method on the slope, within a bracket and a trust radius that doubles.
    let mut intercept = plain - offset;
    let (mut low, mut high, mut radius) = (f64::NEG_INFINITY, f64::INFINITY, 2.0);
    for _ in 0..1000 {
        let [slope, _, curvature] = sums_at(intercept)?;
        let step = (-slope / curvature).clamp(-radius, radius);
        if step.is_nan() || step.abs() <= 1e-9 * (1.0 + intercept.abs()) {
            return Ok(if step.is_nan() { intercept } else { intercept + step });
        }
        *(if slope > 0.0 { &mut high } else { &mut low }) = intercept;
        let next = intercept + step;
        intercept = if low < next && next < high { next } else { (low + high) / 2.0 };
        radius *= 2.0;
    }
    Ok(intercept)
}
