//! A private thread pool for each calling thread. rayon's global pool hangs in a forked child.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::monitor::POLL_INTERVAL;
use super::{Error, Monitor, Result};

struct OwnedPool {
    process: u32,
    pool: Option<ThreadPool>,
}

impl Drop for OwnedPool {
    fn drop(&mut self) {
        // A forked child has the pool's locks but none of its threads, so it must not touch it.
        if self.process != std::process::id() {
            std::mem::forget(self.pool.take());
        }
    }
}

thread_local! {
    // Thread-local, so that no lock can be held at a fork and callers never queue behind others.
    static POOL: RefCell<Option<OwnedPool>> = const { RefCell::new(None) };
}

fn take_pool(threads: usize) -> Result<ThreadPool> {
    let kept = POOL.take().filter(|owned| owned.process == std::process::id());
    match kept.and_then(|mut owned| owned.pool.take()) {
        Some(pool) if pool.current_num_threads() == threads => Ok(pool),
        _ => ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("rustglm-{index}"))
            .build()
            .map_err(|error| Error::Threads(error.to_string())),
    }
}

/// Runs `work` on `threads` threads, while the calling thread polls `monitor`.
pub fn run<T: Send>(
    threads: usize,
    monitor: &Monitor,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    if threads <= 1 {
        return work();
    }
    let pool = take_pool(threads)?;
    let mut result = Err(Error::Interrupted);
    pool.in_place_scope(|scope| {
        let (running, finished) = mpsc::channel::<()>();
        scope.spawn(|_| {
            result = work();
            drop(running);
        });
        while finished.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            // The workers learn of a cancellation from the flag that this sets.
            let _ = monitor.check();
        }
    });
    POOL.set(Some(OwnedPool { process: std::process::id(), pool: Some(pool) }));
    result
}
