//! The Hessian on the working set, and factorisations that know which of its directions they resolve.

pub mod basis;
mod hessian;
mod root;

pub use hessian::Hessian;
pub use root::{NullSpace, PASS_ROUNDING, Root, products_on_data};
