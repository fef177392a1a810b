//! Learners that take one row at a time.
//!
//! All state changes as a function of the rows seen, never of where a batch ends, and reading it
//! changes nothing. So any chunking, and any save and resume, gives the same bits. Only
//! [`Pass::Trial`] gives those up.

mod ball;
mod bundle;
mod l1_ball;
mod l2_ball;
mod learner;
mod magnitudes;
mod schedule;
mod separable;
mod support;
mod train;

pub use learner::{Config, Learner, Rule};
pub use train::{Pass, Rows, Task, check_rows, train};
