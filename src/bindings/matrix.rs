//! NumPy and SciPy matrices as designs, without a copy.

use numpy::prelude::*;
use numpy::{
    PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn, PyReadwriteArray2,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::call::Runtime;
use super::table::{self, Block, BlockView};
use crate::design::{self, Csr, Dense, Design, Pattern};
use crate::kernels::Real;
use crate::runtime::Result;

enum Floats<'py> {
    Double(PyReadonlyArrayDyn<'py, f64>),
    Single(PyReadonlyArrayDyn<'py, f32>),
    Table(Vec<Block<'py>>),
}

/// The derived one builds an exception for the variant that it passes over, which takes 7 microseconds.
impl<'py> FromPyObject<'_, 'py> for Floats<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if array.is_instance_of::<PyList>() {
            return array.extract().map(Self::Table);
        }
        Ok(match array.cast::<PyArrayDyn<f32>>() {
            Ok(single) => Self::Single(single.try_readonly()?),
            Err(_) => Self::Double(array.extract()?),
        })
    }
}

#[derive(FromPyObject)]
pub struct Matrix<'py> {
    values: Floats<'py>,
    pub shape: (usize, usize),
    /// `indptr` and `indices`, for compressed rows.
    structure: Option<(PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>)>,
}

enum Values<'a> {
    Double(&'a [f64]),
    Single(&'a [f32]),
    Table(Vec<BlockView<'a>>),
}

/// A matrix's slices, which may cross to other threads.
pub struct MatrixView<'a> {
    values: Values<'a>,
    row_major: bool,
    shape: (usize, usize),
    structure: Option<(&'a [usize], &'a [u32])>,
}

pub fn require(holds: bool, what: &str) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err(format!("{what} has the wrong shape"))) }
}

impl Matrix<'_> {
    pub fn view(&self) -> PyResult<MatrixView<'_>> {
        // `as_slice` accepts either order.
        let (values, row_major, shape) = match &self.values {
            Floats::Double(array) => {
                (Values::Double(array.as_slice()?), array.is_c_contiguous(), array.shape())
            }
            Floats::Single(array) => {
                (Values::Single(array.as_slice()?), array.is_c_contiguous(), array.shape())
            }
            Floats::Table(blocks) => {
                let views = blocks.iter().map(Block::view).collect::<PyResult<_>>()?;
                (Values::Table(views), false, &[self.shape.0, self.shape.1][..])
            }
        };
        require(
            self.shape.0 > 0 && (self.structure.is_some() || shape == [self.shape.0, self.shape.1]),
            "X",
        )?;
        let structure = match &self.structure {
            Some((starts, indices)) => Some((starts.as_slice()?, indices.as_slice()?)),
            None => None,
        };
        Ok(MatrixView { values, row_major, shape: self.shape, structure })
    }
}

impl<'a> MatrixView<'a> {
    pub fn design(&self) -> Result<Box<dyn Design + 'a>> {
        match self.values {
            Values::Double(values) => self.design_of(values),
            Values::Single(values) => self.design_of(values),
            Values::Table(ref blocks) => Ok(Box::new(table::design(blocks, self.shape)?)),
        }
    }

    fn design_of<T: Real>(&self, values: &'a [T]) -> Result<Box<dyn Design + 'a>> {
        let (n_rows, n_columns) = self.shape;
        Ok(match self.structure {
            None => Box::new(Dense::new(values, n_rows, n_columns, self.row_major)),
            Some((starts, indices)) => Box::new(Csr::new(
                Pattern::check(starts, indices, values.len(), self.shape)?,
                values,
            )),
        })
    }
}

/// Refuses a corrupt compressed matrix, and tells whether its indices are sorted and distinct.
#[pyfunction]
pub fn check_sparse(
    py: Python,
    indptr: PyReadonlyArray1<usize>,
    indices: PyReadonlyArray1<u32>,
    stored: usize,
    shape: (usize, usize),
) -> PyResult<bool> {
    let (starts, indices) = (indptr.as_slice()?, indices.as_slice()?);
    Ok(py.detach(|| Pattern::is_canonical(starts, indices, stored, shape))?)
}

/// Each row's squared length.
#[pyfunction]
pub fn row_squares<'py>(py: Python<'py>, matrix: Matrix) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let view = matrix.view()?;
    Ok(py.detach(|| design::row_squares(&*view.design()?))?.into_pyarray(py))
}

/// Sets `out[k] = X @ coefs[k]`.
#[pyfunction]
pub fn predict(
    py: Python,
    matrix: Matrix,
    coefs: PyReadonlyArray2<f64>,
    mut out: PyReadwriteArray2<f64>,
    runtime: Runtime,
) -> PyResult<()> {
    let (view, (n, d)) = (matrix.view()?, matrix.shape);
    require(coefs.is_c_contiguous() && d > 0 && coefs.shape()[1] == d, "coefs")?;
    require(out.is_c_contiguous() && out.shape() == [coefs.shape()[0], n], "out")?;
    let (coefs, out) = (coefs.as_slice()?, out.as_slice_mut()?);
    runtime.run(py, |monitor| {
        let design = view.design()?;
        design::predict_each(&*design, coefs, out, monitor)?;
        design.check_predictions(out)
    })
}
