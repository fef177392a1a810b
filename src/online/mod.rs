//! Learners that see each row once.
//!
//! A learner's state depends only on the rows it has seen, not on where the batches end, and
//! reading the state does not change it. So any chunking of a stream, and any save and resume,
//! gives the same bits. [`Pass::Trial`] is the one exception.

mod accuracy;
mod ball;
mod bundle;
mod calibration;
mod centres;
mod config;
mod l1_ball;
mod l2_ball;
mod learner;
mod magnitudes;
mod memory;
mod newton;
mod records;
mod schedule;
mod separable;
mod state;
mod support;
mod train;

use fearless_simd::prelude::*;

pub use accuracy::accuracies;
pub use config::{Config, Rule, Step};
pub use learner::Learner;
pub use state::{State, damaged};
pub use train::{Pass, Rows, Task, check_rows, train};

/// How many sparse rows ahead a learner asks for coefficients. A step is shorter than a trip to memory.
const ROWS_AHEAD: usize = 2;

/// The entries of one register. With fewer than `LANES`, there are also half as many registers.
#[inline(always)]
fn native_lanes<S: Simd>(_: S) -> usize {
    S::f64s::LEN
}
