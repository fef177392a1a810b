//! Paths over grids of alphas for any number of outputs, and their cross-validation.

mod classes;
mod cox;
mod cross_validation;
mod distributed;
mod folds;
mod held_out;
mod leave_one_out;
mod metric;
mod path;
mod relax;
mod targets;
mod winsorise;

pub use classes::join_classes;
pub use cross_validation::{Candidate, Search, Validated};
pub use folds::Fold;
pub use held_out::HeldOut;
pub use leave_one_out::{LeaveOneOut, Wanted};
pub use metric::Metric;
pub use path::fit_path;
