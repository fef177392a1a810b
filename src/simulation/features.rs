//! Rows of correlated standard normals, in O(1) an entry: no covariance matrix is ever formed.

use std::f64::consts::SQRT_2;

use rand::RngExt;

use super::Stored;
use super::streams::{Generator, fill_rows, normal, stream};
use crate::runtime::{Monitor, Result, reserved};

/// Sets each entry to `rule` of its place and a draw. Drawing in a loop of its own, from a copy of the
/// generator, keeps that in registers.
#[inline(always)]
fn write_normals<T: Stored>(
    generator: &mut Generator,
    out: &mut [T],
    mut rule: impl FnMut(usize, f64) -> f64,
) {
    let (mut own, mut draws) = (generator.clone(), [0.0; 64]);
    for (block, out) in out.chunks_mut(draws.len()).enumerate() {
        draws[..out.len()].fill_with(|| normal(&mut own));
        for (k, (entry, &draw)) in out.iter_mut().zip(&draws).enumerate() {
            *entry = T::rounded(rule(block * draws.len() + k, draw));
        }
    }
    *generator = own;
}

/// Covariance r^|i - j|, by the recursion x_j = r x_(j-1) + sqrt(1 - r^2) e_j.
pub fn toeplitz<T: Stored>(
    correlation: f64,
    key: u64,
    out: &mut [T],
    width: usize,
    monitor: &Monitor,
) -> Result<()> {
    let fresh = (1.0 - correlation * correlation).sqrt();
    fill_rows(key, out, width, monitor, |generator, _, row| {
        let mut x = normal(generator);
        row[0] = T::rounded(x);
        write_normals(generator, &mut row[1..], |_, draw| {
            x = correlation * x + fresh * draw;
            x
        });
        Ok(())
    })
}

/// Covariance a_i a_j off the diagonal, by x_j = a_j f + sqrt(1 - a_j^2) e_j with one f a row.
///
/// The loadings a_j are uniform on [sqrt 2 - 1, 1), which makes the mean correlation 1/2.
pub fn one_factor<T: Stored>(
    key: u64,
    out: &mut [T],
    width: usize,
    monitor: &Monitor,
) -> Result<()> {
    // No row has this index.
    let mut generator = stream(key, usize::MAX);
    let mut loadings = reserved(width)?;
    loadings.extend((0..width).map(|_| {
        let shared: f64 = generator.random_range(SQRT_2 - 1.0..1.0);
        (shared, (1.0 - shared * shared).sqrt())
    }));
    fill_rows(key, out, width, monitor, |generator, _, row| {
        let factor = normal(generator);
        write_normals(generator, row, |j, draw| loadings[j].0 * factor + loadings[j].1 * draw);
        Ok(())
    })
}
