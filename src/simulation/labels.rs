//! A label for each linear prediction z.

use rand::RngExt;
use rand_distr::Poisson;

use super::Stored;
use super::streams::{Generator, fill_rows, normal};
use crate::runtime::{Error, Monitor, Result};

#[derive(Clone, Copy)]
pub enum Labels {
    /// z plus normal noise with this standard deviation.
    Normal(f64),
    /// 1 with probability 1 / (1 + exp(-z)), else -1.
    Signs,
    /// Poisson with rate z.
    Counts,
}

impl Labels {
    fn one(self, z: f64, generator: &mut Generator) -> Result<f64> {
        Ok(match self {
            Self::Normal(deviation) => z + deviation * normal(generator),
            Self::Signs if generator.random::<f64>() < 1.0 / (1.0 + (-z).exp()) => 1.0,
            Self::Signs => -1.0,
            // `Poisson` refuses a rate that has underflowed.
            Self::Counts if z == 0.0 => 0.0,
            Self::Counts => generator.sample(Poisson::new(z).map_err(|_| bad_rate(z))?),
        })
    }

    /// `z` and `out` must have the same length.
    pub fn draw<T: Stored>(
        self,
        z: &[f64],
        key: u64,
        out: &mut [T],
        monitor: &Monitor,
    ) -> Result<()> {
        fill_rows(key, out, 1, monitor, |generator, index, label| {
            label[0] = T::rounded(self.one(z[index], generator)?);
            Ok(())
        })
    }
}

fn bad_rate(rate: f64) -> Error {
    let most = Poisson::<f64>::MAX_LAMBDA;
    Error::Invalid(format!("weights give a Poisson rate of {rate:.3e}, outside [0, {most:e}]"))
}
