//! A penalty as the user states it, which becomes a [`Penalty`] once the columns' scales are known.

use crate::design::centred_square;
use crate::prox::{ElasticNet, Penalty};
use crate::runtime::{Error, Result};
use crate::solvers::GramDiagonal;

#[derive(Clone, Copy)]
pub struct PenaltySpec<'a> {
    /// `None` for no penalty.
    pub l1_ratio: Option<f64>,
    pub factors: Option<&'a [f64]>,
    pub bounds: Option<[&'a [f64]; 2]>,
    pub standardize: bool,
}

impl PenaltySpec<'_> {
    /// `moments` gives the columns' sums under weights that add up to 1.
    pub fn build(
        &self,
        len: usize,
        intercept: bool,
        moments: impl FnOnce() -> Result<GramDiagonal>,
    ) -> Result<Box<dyn Penalty>> {
        let deviation = |(column, [sum, square]): (usize, [f64; 2])| {
            let fault = match square {
                f64::INFINITY => "overflows",
                5e-324..1e-305 => "underflows",
                _ => {
                    return Ok(
                        centred_square([if intercept { sum } else { 0.0 }, square], 1.0).sqrt()
                    );
                }
            };
            Err(Error::Invalid(format!(
                "the variance of column {column} {fault} float64: rescale X"
            )))
        };
        let scales: Option<Vec<f64>> = match self.standardize {
            true => Some(
                moments()?.moments.into_iter().enumerate().map(deviation).collect::<Result<_>>()?,
            ),
            false => None,
        };
        let coefficient = |j: usize| {
            let factor =
                self.l1_ratio.map_or(0.0, |_| self.factors.map_or(1.0, |factors| factors[j]));
            let bounds = self
                .bounds
                .map_or([f64::NEG_INFINITY, f64::INFINITY], |bounds| bounds.map(|side| side[j]));
            (factor, scales.as_ref().map_or(1.0, |scales| scales[j]), bounds)
        };
        Ok(Box::new(ElasticNet::new(len, self.l1_ratio.unwrap_or(0.0), coefficient)))
    }
}
