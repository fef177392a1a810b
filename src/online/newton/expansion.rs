//! The parabola h (z - u)^2 / 2 that stands for a row's loss from then on.
//!
//! It has the loss's slope at the row's prediction. Its curvature h is the loss's, as in
//! iteratively reweighted least squares, but no less than keeps the working response u within
//! reach. A row is seen once, so nothing could later undo a wild u.

use super::super::Config;
use crate::losses::Link;

/// How far past the decision boundary a logistic row may pull.
const LOGIT_REACH: f64 = 4.0;
/// How far a row may pull a log mean, unless its target is further.
const LOG_REACH: f64 = 2.0;
/// The same for a robust regression, in typical residuals.
const RESIDUAL_REACH: f64 = 0.5;
/// Under a log link, h is at most this many times that of a perfect prediction.
const MOST_CURVATURE: f64 = 1e3;

/// The prediction to expand at. `largest` is the largest target so far, this one included.
#[inline]
pub fn expansion_point(config: &Config, y: f64, z: f64, largest: f64) -> f64 {
    // Unlike `clamp`, this takes the NaN that an overflow leaves.
    let (low, high) = match config.link {
        Link::Log => (-600.0, if largest > 0.0 { largest.ln() + 1.0 } else { 1.0 }),
        _ if config.classifies => (-1e6, 1e6),
        _ => (y - 1e100, y + 1e100),
    };
    z.min(high).max(low)
}

/// Under a log link, one row far from the earlier ones can get a mean whose loss dwarfs all the others'
/// together. So the progressive loss takes means within reach of the targets. `largest` is from before
/// these rows.
pub fn bound_means(config: &Config, targets: &[f64], predictions: &mut [f64], mut largest: f64) {
    for (z, &y) in predictions.iter_mut().zip(targets).filter(|_| matches!(config.link, Link::Log))
    {
        largest = largest.max(y);
        *z = expansion_point(config, y, *z, largest).max((y / MOST_CURVATURE).ln());
    }
}

/// h and u, from l' and l'' at z. `residual` is a typical |z - y|.
#[inline]
pub fn parabola(
    config: &Config,
    y: f64,
    z: f64,
    [slope, curvature]: [f64; 2],
    residual: f64,
) -> (f64, f64) {
    let reach = match config.link {
        _ if config.quadratic => return (1.0, y),
        Link::Log if y > 0.0 => LOG_REACH.max((y.ln() - z).abs()),
        Link::Log => LOG_REACH,
        Link::Identity if config.classifies => (1.0 - y * z).max(1.0),
        Link::Identity => (z - y).abs().max(RESIDUAL_REACH * residual).max(1e-100),
        _ => LOGIT_REACH + (-y * z).max(0.0),
    };
    if matches!(config.link, Link::Log) && y > 0.0 && y.ln() - z > LOG_REACH {
        // The mean is far too low. The secant leads to the target, and the tangent would not.
        let most = MOST_CURVATURE * config.loss.slopes(y, y.ln())[1];
        return ((slope.abs() / reach).min(most), y.ln());
    }
    let h = curvature.max(slope.abs() / reach);
    (h, if h > 0.0 { z - slope / h } else { z })
}

/// The typical residual after the t-th row. Recent rows count more, and an outlier counts little.
#[inline]
pub fn next_residual(typical: f64, residual: f64, t: f64) -> f64 {
    match typical {
        0.0 => residual,
        _ => typical + (residual.min(3.0 * typical) - typical) * (3.0 / (t + 3.0)),
    }
}
