//! The sums and factors from which Python puts a covariance together; see [`crate::inference`].

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2};
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::call::Runtime;
use super::fit::{Start, point};
use super::matrix::{Matrix, require};
use super::problem::{Array, Dataset, Floats, optional, slice_of};
use crate::inference::{self, Wanted};
use crate::runtime::{Error, Monitor};

pub type Table<'py> = Bound<'py, PyArray2<f64>>;
pub type Rows<'py> = PyReadonlyArray2<'py, f64>;

/// Directions on the intercept and `d` columns.
pub fn directions_of<'a>(rows: &'a Rows, d: usize) -> PyResult<ArrayView2<'a, f64>> {
    let view = ArrayView2::from_shape((rows.shape()[0], d + 1), rows.as_slice()?).ok();
    require(rows.is_c_contiguous() && rows.shape()[1] == d + 1, "directions")?;
    Ok(view.expect("it has that shape"))
}

#[derive(IntoPyObject)]
pub struct FitSums<'py> {
    sums: [f64; 6],
    precision: f64,
    /// The expected information and its centres.
    gram: Option<(Table<'py>, Array<'py>)>,
}

/// `wanted` asks for the Gram matrix, and for the sums of residuals. Without `centres`, it chooses them.
#[pyfunction]
pub fn fit_sums<'py>(
    py: Python<'py>,
    data: Dataset,
    at: Start,
    wanted: (bool, bool),
    centres: Option<Floats>,
    runtime: Runtime,
) -> PyResult<FitSums<'py>> {
    let (view, d) = (data.view()?, data.matrix.shape.1);
    let (at, centres) = (point(&at, d)?, optional(&centres, d, "centres")?);
    let (with_gram, residuals) = wanted;
    let (sums, precision, gram) = runtime.run(py, |monitor| {
        view.with_data(|data| {
            let found = inference::fit_sums(
                &data,
                &at,
                Wanted { information: with_gram, residuals },
                monitor,
            )?;
            let gram = with_gram.then(|| {
                let centres = centres.map_or_else(|| data.centres(), <[f64]>::to_vec);
                inference::bordered_gram(data.design, &found.information, &centres, monitor)
                    .map(|gram| (gram, centres))
            });
            Ok((found.sums, data.design.precision(), gram.transpose()?))
        })
    })?;
    let gram = gram.map(|(gram, centres)| (gram.into_pyarray(py), centres.into_pyarray(py)));
    Ok(FitSums { sums, precision, gram })
}

#[pyfunction]
pub fn row_terms<'py>(
    py: Python<'py>,
    data: Dataset,
    at: Start,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (view, (n, d)) = (data.view()?, data.matrix.shape);
    let at = point(&at, d)?;
    let work = |monitor: &Monitor| view.with_data(|data| inference::row_terms(&data, &at, monitor));
    runtime.run(py, work)?.into_pyarray(py).reshape([n, 4])
}

#[pyfunction]
pub fn bordered_gram<'py>(
    py: Python<'py>,
    matrix: Matrix,
    weights: Floats,
    centres: Floats,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (view, (n, d)) = (matrix.view()?, matrix.shape);
    let (weights, centres) = (slice_of(&weights, n, "weights")?, slice_of(&centres, d, "centres")?);
    let gram = runtime
        .run(py, |monitor| inference::bordered_gram(&*view.design()?, weights, centres, monitor))?;
    Ok(gram.into_pyarray(py))
}

#[pyfunction]
pub fn gram_products<'py>(
    py: Python<'py>,
    matrix: Matrix,
    weights: Floats,
    centres: Floats,
    directions: Rows,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (view, (n, d)) = (matrix.view()?, matrix.shape);
    let parts = (slice_of(&weights, n, "weights")?, slice_of(&centres, d, "centres")?);
    let directions = directions_of(&directions, d)?;
    let products = runtime.run(py, |monitor| {
        inference::gram_products(&*view.design()?, parts, directions, monitor)
    })?;
    Ok(products.into_pyarray(py))
}

/// The basis, the null directions, and whether a direction is weak. `products` is `gram_products` on
/// all rows. It is called on this thread, and only where the Gram matrix does not suffice.
#[pyfunction]
pub fn factorise<'py>(
    py: Python<'py>,
    gram: Rows,
    centres: Floats,
    members: Vec<usize>,
    precision: f64,
    products: Py<PyAny>,
) -> PyResult<(Table<'py>, Table<'py>, bool)> {
    let centres = centres.as_slice()?;
    let (gram, size) = (directions_of(&gram, centres.len())?, centres.len() + 1);
    let is_rising = members.is_sorted_by(|a, b| a < b) && members.last() < Some(&size);
    require(gram.is_square() && is_rising, "gram")?;
    let raised = OnceLock::new();
    let ask = |py: Python, directions: ArrayView2<f64>| -> PyResult<Array2<f64>> {
        let found: Rows = products.bind(py).call1((directions.to_pyarray(py),))?.extract()?;
        require(found.shape() == [directions.nrows(), size + 1], "products")?;
        Ok(found.as_array().to_owned())
    };
    let products = |directions: ArrayView2<f64>| {
        Python::attach(|py| ask(py, directions)).map_err(|error| {
            raised.get_or_init(|| error);
            Error::Interrupted
        })
    };
    let found = py.detach(|| inference::factorise(gram, centres, &members, precision, &products));
    if let Some(error) = raised.get() {
        return Err(error.clone_ref(py));
    }
    let found = found?;
    Ok((found.basis.into_pyarray(py), found.null.into_pyarray(py), found.is_weak))
}

#[pyfunction]
pub fn whitened_squares<'py>(
    py: Python<'py>,
    matrix: Matrix,
    basis: Rows,
    runtime: Runtime,
) -> PyResult<Array<'py>> {
    let (view, basis) = (matrix.view()?, directions_of(&basis, matrix.shape.1)?);
    let squares =
        runtime.run(py, |monitor| inference::row_squares(&*view.design()?, basis, monitor))?;
    Ok(squares.into_pyarray(py))
}

#[pyfunction]
pub fn whitened_gram<'py>(
    py: Python<'py>,
    matrix: Matrix,
    weights: Floats,
    basis: Rows,
    centres: Option<Floats>,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (view, (n, d)) = (matrix.view()?, matrix.shape);
    let weights = slice_of(&weights, n, "weights")?;
    let parts = (directions_of(&basis, d)?, optional(&centres, d, "centres")?);
    require(parts.0.nrows() > 0, "basis")?;
    let gram = runtime
        .run(py, |monitor| inference::whitened_gram(&*view.design()?, weights, parts, monitor))?;
    Ok(gram.into_pyarray(py))
}

/// `codes` numbers each row's cluster.
#[pyfunction]
pub fn cluster_gram<'py>(
    py: Python<'py>,
    matrix: Matrix,
    scores: Floats,
    codes: PyReadonlyArray1<usize>,
    basis: Rows,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (view, (n, d)) = (matrix.view()?, matrix.shape);
    let parts = (slice_of(&scores, n, "scores")?, slice_of(&codes, n, "clusters")?);
    let basis = directions_of(&basis, d)?;
    require(basis.nrows() > 0 && parts.1.iter().all(|&code| code < n), "clusters")?;
    let gram = runtime
        .run(py, |monitor| inference::cluster_gram(&*view.design()?, parts, basis, monitor))?;
    Ok(gram.into_pyarray(py))
}
