//! Sparse coefficient vectors.

use rand::RngExt;

use super::Stored;
use super::streams::{CHUNK_DRAWS, normal, stream};
use crate::runtime::{Monitor, Result};

/// Puts `count` normals at uniformly chosen places of `out`, which must hold zeros.
///
/// These are the last `count` steps of an inside-out Fisher-Yates shuffle. The earlier ones would
/// only move zeros.
pub fn sparse_normal<T: Stored>(
    count: usize,
    deviation: f64,
    key: u64,
    out: &mut [T],
    monitor: &Monitor,
) -> Result<()> {
    let mut generator = stream(key, 0);
    for last in out.len().saturating_sub(count)..out.len() {
        if last % CHUNK_DRAWS == 0 {
            monitor.check()?;
        }
        out[last] = T::rounded(deviation * normal(&mut generator));
        out.swap(last, generator.random_range(0..=last));
    }
    Ok(())
}
