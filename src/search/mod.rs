//! Paths over grids of alphas for any number of outputs, and their cross-validation.

mod classes;
mod cross_validation;
mod distributed;
mod folds;
mod metric;
mod path;
mod winsorise;

pub use classes::join_classes;
pub use cross_validation::{Candidate, Search, Validated};
pub use folds::Fold;
pub use metric::{HeldOut, Metric};
pub use path::fit_path;
