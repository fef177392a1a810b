//! Cancellation and progress. Workers read a flag; only the calling thread runs the callback.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::{Error, Result};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Reads the progress and the log, and answers whether to go on.
type Poll<'a> = &'a (dyn Fn(&Monitor) -> bool + Sync);

pub struct Monitor<'a> {
    poll: Poll<'a>,
    caller: ThreadId,
    started: Instant,
    polled_at_ms: AtomicU64,
    cancelled: AtomicBool,
    done: AtomicUsize,
    /// The lines that the calling thread has yet to take, if a log is wanted.
    log: Option<Mutex<Vec<String>>>,
}

thread_local! {
    // `thread::current()` clones an `Arc`, which is too slow for inner loops.
    static THIS_THREAD: ThreadId = thread::current().id();
}

impl<'a> Monitor<'a> {
    pub fn new(poll: Poll<'a>) -> Self {
        Self {
            poll,
            caller: THIS_THREAD.with(|id| *id),
            started: Instant::now(),
            polled_at_ms: AtomicU64::new(0),
            cancelled: AtomicBool::new(false),
            done: AtomicUsize::new(0),
            log: None,
        }
    }

    pub fn with_log(self, is_wanted: bool) -> Self {
        Self { log: is_wanted.then(Mutex::default), ..self }
    }

    pub fn log(&self, line: impl FnOnce() -> String) {
        if let Some(Ok(mut lines)) = self.log.as_ref().map(Mutex::lock) {
            lines.push(line());
        }
    }

    /// The lines since the last call.
    pub fn take_log(&self) -> Vec<String> {
        let lines = self.log.as_ref().and_then(|log| log.lock().ok());
        lines.map_or(Vec::new(), |mut lines| std::mem::take(&mut *lines))
    }

    pub fn advance(&self, units: usize) {
        self.done.fetch_add(units, Relaxed);
    }

    pub fn done(&self) -> usize {
        self.done.load(Relaxed)
    }

    /// Fails once the work is cancelled. Cheap enough to call every few microseconds.
    pub fn check(&self) -> Result<()> {
        if !self.cancelled.load(Relaxed) && THIS_THREAD.with(|id| *id == self.caller) {
            let now = self.started.elapsed().as_millis() as u64;
            if now - self.polled_at_ms.load(Relaxed) >= POLL_INTERVAL.as_millis() as u64 {
                self.polled_at_ms.store(now, Relaxed);
                self.cancelled.store(!(self.poll)(self), Relaxed);
            }
        }
        if self.cancelled.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Default for Monitor<'_> {
    fn default() -> Self {
        Self::new(&|_| true)
    }
}
