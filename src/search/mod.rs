//! Paths over grids of alphas, and their cross-validation.

mod classes;
mod cross_validation;
mod folds;
mod kernel;
mod metric;
mod path;
mod remote;
mod sample;
mod spec;
mod winsorise;

pub use classes::join_classes;
pub use cross_validation::{Candidate, Search, Validated};
pub use folds::Fold;
pub use metric::{HeldOut, Metric};
pub use path::{Grid, Job, Path, fit_path};
pub use spec::{BlocksSpec, PenaltySpec};
