//! The alphas of a path.

use crate::runtime::Result;

#[derive(Clone, Copy)]
pub enum Grid<'a> {
    /// They must not rise.
    Given(&'a [f64]),
    /// Evenly spaced in logarithm, from alpha_max down to `min_ratio` times it.
    Automatic { count: usize, min_ratio: f64 },
    /// alpha_max alone, even if it is 0.
    Start,
}

impl Grid<'_> {
    pub fn count(&self) -> usize {
        match *self {
            Self::Given(alphas) => alphas.len(),
            Self::Automatic { count, .. } => count,
            Self::Start => 1,
        }
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Given([0.0, ..]))
    }

    /// Only a grid that needs alpha_max calls `start`.
    pub fn below(&self, start: impl FnOnce() -> Result<f64>) -> Result<Vec<f64>> {
        Ok(match *self {
            Self::Given(alphas) => alphas.to_vec(),
            Self::Start => vec![start()?],
            Self::Automatic { count, min_ratio } => {
                // Where no column helps at all, every alpha gives the same model.
                let start = Some(start()?).filter(|start| start.is_normal()).unwrap_or(1.0);
                let alpha = |k: usize| start * min_ratio.powf(k as f64 / (count - 1).max(1) as f64);
                (0..count).map(alpha).collect()
            }
        })
    }
}
