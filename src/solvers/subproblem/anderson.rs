//! Extrapolation from a few sweeps. Bertrand and Massias (2021), "Anderson acceleration of coordinate
//! descent".

use crate::kernels::cholesky::{Cholesky, NOISE_CURVATURE};
use crate::runtime::Result;

/// Sweeps between extrapolations.
pub const MEMORY: usize = 5;

/// The shares of the sweeps' ends, summing to 1, at which their steps cancel best. `product(a, b)`
/// is that of two steps, for a <= b.
pub fn mix(product: impl Fn(usize, usize) -> f64) -> Result<Option<[f64; MEMORY]>> {
    let norms: [f64; MEMORY] = std::array::from_fn(|a| product(a, a).sqrt());
    if !norms.iter().all(|norm| norm.is_normal()) {
        return Ok(None);
    }
    let factor = Cholesky::new(MEMORY, |a, column| {
        column.iter_mut().zip(a..).for_each(|(out, b)| *out = product(a, b) / norms[a] / norms[b]);
        column[0] += NOISE_CURVATURE;
    })?;
    Ok(factor.map(|factor| {
        let mut shares = norms.map(|norm| norms[0] / norm);
        factor.solve(&mut shares);
        shares.iter_mut().zip(norms).for_each(|(share, norm)| *share *= norms[0] / norm);
        let total: f64 = shares.iter().sum();
        shares.map(|share| share / total)
    }))
}
