//! The checked structure of a compressed sparse matrix.

use std::borrow::Cow;
use std::ops::Range;

use crate::kernels::vectorised;
use crate::runtime::{Error, Result, parallel};

/// `starts` rises from 0 and stays within `indices`, and every index is below `width`.
pub struct Pattern<'a> {
    pub(super) starts: Cow<'a, [usize]>,
    pub(super) indices: Cow<'a, [u32]>,
    pub(super) width: usize,
}

fn corrupt(fault: String) -> Error {
    Error::Invalid(format!("X has a corrupt sparse structure: {fault}"))
}

/// The indices that the lines cover.
fn check_starts<'a>(
    starts: &[usize],
    indices: &'a [u32],
    stored: usize,
    lines: usize,
) -> Result<&'a [u32]> {
    if starts.len() != lines + 1 {
        return Err(corrupt(format!("indptr has {} entries, not {}", starts.len(), lines + 1)));
    }
    if starts[0] != 0 || !starts.is_sorted() {
        return Err(corrupt("indptr must start at 0 and never fall".into()));
    }
    if starts[lines] > indices.len() || indices.len() != stored {
        return Err(corrupt("indptr, indices and data disagree in length".into()));
    }
    Ok(&indices[..starts[lines]])
}

fn check_range(indices: &[u32], width: usize) -> Result<()> {
    let largest = vectorised!(_ => indices.iter().fold(0, |largest, &index| largest.max(index)));
    if !indices.is_empty() && largest as usize >= width {
        return Err(corrupt(format!("indices has an entry outside 0..{width}")));
    }
    Ok(())
}

impl<'a> Pattern<'a> {
    /// Checks a matrix of `lines` compressed lines, `width` long, that stores `stored` values.
    pub fn check(
        starts: &'a [usize],
        indices: &'a [u32],
        stored: usize,
        (lines, width): (usize, usize),
    ) -> Result<Self> {
        let indices = check_starts(starts, indices, stored, lines)?;
        check_range(indices, width)?;
        Ok(Self { starts: starts.into(), indices: indices.into(), width })
    }

    /// Fails as [`Self::check`] does, and tells whether the indices rise strictly within each line.
    pub fn is_canonical(
        starts: &[usize],
        indices: &[u32],
        stored: usize,
        (lines, width): (usize, usize),
    ) -> Result<bool> {
        let indices = check_starts(starts, indices, stored, lines)?;
        // They do if every fall is at the start of a line. A block stays in the cache for all three.
        let rises_within = |block: Range<usize>| {
            let (first, own) =
                (starts[block.start], &indices[starts[block.start]..starts[block.end]]);
            check_range(own, width)?;
            let later = own.get(1..).unwrap_or(&[]);
            let falls = vectorised!(_ => own.iter().zip(later).fold(0u32, |falls, (a, b)| falls.wrapping_add(u32::from(a >= b))));
            let starts_with_fall = |line: &&[usize]| {
                first < line[0] && line[0] < line[1] && indices[line[0] - 1] >= indices[line[0]]
            };
            let bounds = starts[block.start..=block.end].windows(2);
            Ok(falls as usize == bounds.filter(starts_with_fall).count())
        };
        let blocks = parallel::blocks(0..lines, 128);
        blocks.map(rises_within).try_fold(true, |all, block: Result<bool>| Ok(all & block?))
    }
}
