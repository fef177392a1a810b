//! The checked structure of a compressed sparse matrix.

use std::borrow::Cow;

use crate::kernels::vectorised;
use crate::runtime::{Error, Result};

/// `starts` rises from 0 and stays within `indices`, and every index is below `width`.
pub struct Pattern<'a> {
    pub(super) starts: Cow<'a, [usize]>,
    pub(super) indices: Cow<'a, [u32]>,
    pub(super) width: usize,
}

fn corrupt(fault: String) -> Error {
    Error::Invalid(format!("X has a corrupt sparse structure: {fault}"))
}

impl<'a> Pattern<'a> {
    /// Checks a matrix of `lines` compressed lines, `width` long, that stores `stored` values.
    pub fn check(
        starts: &'a [usize],
        indices: &'a [u32],
        stored: usize,
        (lines, width): (usize, usize),
    ) -> Result<Self> {
        if starts.len() != lines + 1 {
            return Err(corrupt(format!("indptr has {} entries, not {}", starts.len(), lines + 1)));
        }
        if starts[0] != 0 || !starts.is_sorted() {
            return Err(corrupt("indptr must start at 0 and never fall".into()));
        }
        if starts[lines] > indices.len() || indices.len() != stored {
            return Err(corrupt("indptr, indices and data disagree in length".into()));
        }
        let indices = &indices[..starts[lines]];
        let largest =
            vectorised!(_ => indices.iter().fold(0, |largest, &index| largest.max(index)));
        if !indices.is_empty() && largest as usize >= width {
            return Err(corrupt(format!("indices has an entry outside 0..{width}")));
        }
        Ok(Self { starts: starts.into(), indices: indices.into(), width })
    }

    /// Whether the indices rise strictly within each line.
    pub fn is_canonical(&self) -> bool {
        // They do if every fall is at the start of a line; counting vectorises.
        let (indices, later) = (&*self.indices, self.indices.get(1..).unwrap_or(&[]));
        let falls: usize =
            vectorised!(_ => indices.iter().zip(later).map(|(a, b)| usize::from(a >= b)).sum());
        let starts_with_fall = |line: &&[usize]| {
            0 < line[0] && line[0] < line[1] && indices[line[0] - 1] >= indices[line[0]]
        };
        falls == self.starts.windows(2).filter(starts_with_fall).count()
    }
}
