//! Algorithms that minimise  mean loss + alpha * penalty.
//!
//! [`Newton`] is the driver. It gets everything about the data from a [`Sums`], minimises a
//! quadratic model with one of the inner solvers, and stops on a duality gap.

mod conjugate_gradient;
mod coordinate;
mod data;
mod direct;
mod face;
mod gram_sums;
mod hessian;
mod lane;
mod model;
mod newton;
mod quadratic;
mod row_sums;
mod sums;
mod working_set;

pub use data::{Data, Subset};
pub use gram_sums::GramSums;
pub use lane::{Solution, Stop};
pub use newton::{Newton, Settings};
pub use row_sums::RowSums;
pub use sums::{GramDiagonal, Point, Sums};
