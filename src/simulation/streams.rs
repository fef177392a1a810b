//! One generator for each fixed-size chunk of rows, so that threads never share a stream.

use std::ops::Range;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, StandardNormal};

use crate::runtime::{Monitor, Result, parallel};

/// Named outright, because rand's `SmallRng` differs between platforms.
pub type Generator = Xoshiro256PlusPlus;

/// About 100 microseconds of work. Changing this changes what every seed gives.
pub const CHUNK_DRAWS: usize = 1 << 15;

/// Seeding hashes its input, so neighbouring indices give unrelated streams.
pub fn stream(key: u64, index: usize) -> Generator {
    Generator::seed_from_u64(key.wrapping_add(index as u64))
}

#[inline(always)]
pub fn normal(generator: &mut Generator) -> f64 {
    StandardNormal.sample(generator)
}

/// Cuts `n_rows` rows, each of about `draws` draws, into chunks.
pub fn chunks(n_rows: usize, draws: usize) -> Vec<Range<usize>> {
    parallel::blocks(0..n_rows, CHUNK_DRAWS / draws.max(1)).collect()
}

/// Runs `fill` on each chunk and its output, with the stream of the chunk's first row.
pub fn fill_chunks<T: Send>(
    key: u64,
    chunks: Vec<(Range<usize>, &mut [T])>,
    monitor: &Monitor,
    fill: impl Fn(Generator, Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let task = |(rows, out): (Range<usize>, &mut [T])| {
        monitor.check()?;
        fill(stream(key, rows.start), rows, out)
    };
    parallel::try_map(chunks, task).map(drop)
}

/// Runs `fill` on each row of `out`, given with its index. `width` must be positive.
pub fn fill_rows<T: Send>(
    key: u64,
    out: &mut [T],
    width: usize,
    monitor: &Monitor,
    fill: impl Fn(&mut Generator, usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let chunks = parallel::with_outputs(chunks(out.len() / width, width), width, out);
    fill_chunks(key, chunks, monitor, |mut generator, rows, out| {
        let mut rows = rows.zip(out.chunks_exact_mut(width));
        rows.try_for_each(|(index, row)| fill(&mut generator, index, row))
    })
}
