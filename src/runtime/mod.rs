//! Errors, threads, cancellation and progress.

mod error;
mod monitor;
pub mod parallel;
mod pool;

pub use error::{Error, Result, check_available, filled, reserved, zeros};
pub use monitor::Monitor;
pub use pool::run;
