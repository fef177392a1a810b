//! Parallel loops. They use the pool that the thread is in, and outside one they are serial.
//!
//! Callers cut work by the data's shape alone and combine the results in order, so the thread
//! count never changes a bit.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::{Result, filled};

/// Handing a task to another thread costs tens of microseconds, so none is shorter than this.
const SHORTEST_TASK_NS: f64 = 40_000.0;

/// `work` of each item, in the items' order.
pub fn map<I: Send, T: Send>(items: Vec<I>, work: impl Fn(I) -> T + Sync + Send) -> Vec<T> {
    if items.len() > 1 && rayon::current_thread_index().is_some() {
        items.into_par_iter().with_max_len(1).map(work).collect()
    } else {
        items.into_iter().map(work).collect()
    }
}

/// Both results, computed side by side.
pub fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if rayon::current_thread_index().is_some() { rayon::join(a, b) } else { (a(), b()) }
}

/// As [`map`]; of several errors, the first in the items' order is returned.
pub fn try_map<I: Send, T: Send>(
    items: Vec<I>,
    work: impl Fn(I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    map(items, work).into_iter().collect()
}

/// Cuts `range`, which takes `cost_ns` in all, into at most `most` tasks. Their count is a power
/// of two, which divides evenly among the usual numbers of cores.
pub fn split(range: Range<usize>, cost_ns: f64, most: usize) -> Vec<Range<usize>> {
    let wanted = ((cost_ns / SHORTEST_TASK_NS) as usize).min(most).max(1);
    let len = range.len().div_ceil(1 << wanted.ilog2()).next_multiple_of(8);
    blocks(range, len).collect()
}

/// Consecutive pieces of `range`, each `len` long but for the last.
pub fn blocks(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let (end, len) = (range.end, len.max(1));
    range.step_by(len).map(move |start| start..end.min(start + len))
}

/// Pairs each of the consecutive `ranges` with its part of `out`, `width` items an index.
pub fn with_outputs<T>(
    ranges: Vec<Range<usize>>,
    width: usize,
    mut out: &mut [T],
) -> Vec<(Range<usize>, &mut [T])> {
    let pair = |range: Range<usize>| {
        let (part, rest) = std::mem::take(&mut out).split_at_mut(range.len() * width);
        out = rest;
        (range, part)
    };
    ranges.into_iter().map(pair).collect()
}

/// As [`try_map`], for long tasks that have parallel loops of their own. At most one task a thread
/// is under way, which bounds memory; threads that run out of tasks help with those loops.
pub fn try_queue<T: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads());
    let next = AtomicUsize::new(0);
    let drain = |_| {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|&index| index < count);
        let run = |index| (index, work(index).inspect_err(|_| next.store(count, Relaxed)));
        claims.map(run).collect::<Vec<_>>()
    };
    let mut results: Vec<_> =
        map((0..threads.min(count)).collect(), drain).into_iter().flatten().collect();
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

/// Each task adds to `len` zeros of its own; those are summed in order.
pub fn sum_of_parts(
    tasks: Vec<Range<usize>>,
    len: usize,
    add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let parts = try_map(tasks, |task| {
        let mut part = filled(0.0, len)?;
        add(task, &mut part).map(|()| part)
    })?;
    let sum = |mut total: Vec<f64>, part: Vec<f64>| {
        total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
        total
    };
    Ok(parts.into_iter().reduce(sum).unwrap_or_default())
}
