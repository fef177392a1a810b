//! Algorithms that minimise  mean loss + alpha * penalty.
//!
//! [`Newton`] is the driver. It gets everything about the data from a [`Sums`], minimises a
//! quadratic model with one of the inner solvers, and stops on a duality gap.

mod active_set;
mod anderson;
mod barrier;
mod basis;
mod certificate;
pub mod composed;
mod conjugate_gradient;
mod coordinate;
mod coupled;
mod data;
mod dual_ascent;
mod face;
mod gram_sums;
mod hessian;
mod intercept;
mod method;
mod model;
mod multinomial;
mod newton;
mod quadratic;
pub mod remote;
mod root;
mod row_sums;
mod solution;
mod sums;
mod wild;
mod working_set;

pub use data::{Data, Outputs, Subset};
pub use dual_ascent::DualAscent;
pub use gram_sums::GramSums;
pub use multinomial::{Frame, Multinomial};
pub use newton::{Newton, Settings};
pub use row_sums::RowSums;
pub use solution::{Solution, Stop};
pub use sums::{GramDiagonal, Point, Sums};
pub use wild::{Window, straight_beyond};
