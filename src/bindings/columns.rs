//! The scales of the columns, which set the depth of an automatic grid.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::call::Runtime;
use super::problem::{Array, Dataset};
use crate::design::{Row, TileStore, tile_len};
use crate::kernels::vectorised;
use crate::objective::Data;
use crate::runtime::{filled, parallel};

#[derive(IntoPyObject)]
pub struct Moments<'py> {
    centres: Array<'py>,
    /// Two for each column: the weighted sums of x - centre and of its square.
    sums: Array<'py>,
}

#[pyfunction]
pub fn column_moments<'py>(
    py: Python<'py>,
    data: Dataset,
    runtime: Runtime,
) -> PyResult<Moments<'py>> {
    let view = data.view()?;
    let sums =
        runtime.run(py, |_| view.with_data(|data| Data { intercept: true, ..data }.moments()))?;
    Ok(Moments {
        centres: sums.centres.into_pyarray(py),
        sums: sums.moments.into_flattened().into_pyarray(py),
    })
}

/// For each column, the weight of the rows where it is not 0.
#[pyfunction]
pub fn column_densities<'py>(
    py: Python<'py>,
    data: Dataset,
    runtime: Runtime,
) -> PyResult<Array<'py>> {
    let (view, d) = (data.view()?, data.matrix.shape.1);
    let densities = runtime.run(py, |monitor| {
        view.with_data(|Data { design, weights, .. }| {
            let (mut out, mut store) = (filled(0.0, d)?, TileStore::default());
            for rows in parallel::blocks(0..design.n_rows(), tile_len(design)) {
                monitor.check()?;
                let tile = design.tile(&rows.clone().collect::<Vec<_>>(), &mut store);
                vectorised!(_ => for (k, &weight) in weights[rows].iter().enumerate() {
                    let share = |x: f64| if x == 0.0 { 0.0 } else { weight };
                    match tile.row(k, d) {
                        Row::Dense(row) => out.iter_mut().zip(row).for_each(|(out, &x)| *out += share(x)),
                        sparse => sparse.entries().for_each(|(j, x)| out[j] += share(x)),
                    }
                });
            }
            Ok(out)
        })
    })?;
    Ok(densities.into_pyarray(py))
}
