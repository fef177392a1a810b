//! The extension module `rustglm._core`. Python has checked the options; this checks what the
//! core's memory accesses rely on.

/// Reads a struct of the core from the attributes of a Python record with the same field names.
macro_rules! from_record {
    ($kind:ty: $($field:ident),*) => {
        impl<'py> FromPyObject<'_, 'py> for $kind {
            type Error = PyErr;

            fn extract(record: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                Ok(Self { $($field: record.getattr(stringify!($field))?.extract()?),* })
            }
        }
    };
}

mod call;
mod columns;
mod cox;
mod effects;
mod first_order;
mod fit;
mod inference;
mod io;
mod leave_one_out;
mod matrix;
mod online;
mod operator;
mod problem;
mod remote;
mod simulation;
mod table;

use pyo3::prelude::*;

#[pymodule(name = "_core")]
mod core {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::call::available_cores;
    #[pymodule_export]
    use super::columns::{column_densities, column_moments};
    #[pymodule_export]
    use super::cox::{Timeline, cox_baseline, cox_information, cox_products, cox_scores};
    #[pymodule_export]
    use super::effects::fit_absorbed;
    #[pymodule_export]
    use super::first_order::{
        Journal, hessian_norm, loss_values, model_gradient, model_loss, solve,
    };
    #[pymodule_export]
    use super::fit::{Path, cross_validate, fit_path, score};
    #[pymodule_export]
    use super::inference::{
        bordered_gram, cluster_gram, factorise, fit_sums, gram_products, row_terms, whitened_gram,
        whitened_squares,
    };
    #[pymodule_export]
    use super::leave_one_out::leave_one_out;
    #[pymodule_export]
    use super::matrix::{check_sparse, predict, row_squares};
    #[pymodule_export]
    use super::operator::{Blocks, apply_prox, project, prox_value};
    #[pymodule_export]
    use super::remote::{answer, fit_remote, grid_below, join_classes, summarise};
    #[pymodule_export]
    use super::simulation::{draw, draw_columns, draw_row_lengths};
    #[pymodule_export]
    use super::{io::SvmlightReader, online::Learners, online::train};
}
