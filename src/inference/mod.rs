//! Covariances and leverages of unpenalised fits (McCullagh and Nelder 1989; White 1980; Liang and
//! Zeger 1986).
//!
//! A direction has an entry for the intercept and then one for each column, so it acts on A = [1, X].
//! The inverse of the information A' D A is kept as a basis: directions V with V' A' D A V = I. Then
//! the covariance is V V', and what is computed from A V keeps the digits that V V' would cancel.

mod basis;
mod clusters;
pub mod cox;
mod moments;
mod rows;
mod whitened;

pub use basis::{Factors, factorise};
pub use clusters::cluster_gram;
pub use moments::{bordered_gram, gram_products};
pub use rows::{FitSums, Wanted, fit_sums, row_terms};
pub use whitened::{Directions, row_squares, whitened_gram};
