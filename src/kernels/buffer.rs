//! Storage that starts on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

use super::LANES;
use crate::runtime::{Result, filled};

#[derive(Default)]
pub struct Buffer {
    storage: Vec<f64>,
    start: usize,
}

impl Buffer {
    pub fn zeros(len: usize) -> Result<Self> {
        let mut storage = filled(0.0, len.saturating_add(LANES))?;
        let start = storage.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES);
        storage.truncate(start + len);
        Ok(Self { storage, start })
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.storage[self.start..]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.storage[self.start..]
    }
}
