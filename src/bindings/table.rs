//! The blocks of a data frame as a design, without a copy.

use std::borrow::Cow;

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::design::table::{ABSENT, Coded, Codes, Numeric, Table};
use crate::kernels::Real;
use crate::runtime::Result;

enum CodeArray<'py> {
    Byte(PyReadonlyArray1<'py, u8>),
    Short(PyReadonlyArray1<'py, u16>),
    Long(PyReadonlyArray1<'py, u32>),
}

/// The derived one builds an exception for each variant that it passes over.
impl<'py> FromPyObject<'_, 'py> for CodeArray<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match (array.cast::<PyArray1<u8>>(), array.cast::<PyArray1<u16>>()) {
            (Ok(codes), _) => Self::Byte(codes.try_readonly()?),
            (_, Ok(codes)) => Self::Short(codes.try_readonly()?),
            _ => Self::Long(array.extract()?),
        })
    }
}

#[derive(FromPyObject)]
pub struct Block<'py> {
    /// `None` for a single column.
    codes: Option<CodeArray<'py>>,
    /// `None` stands for ones.
    values: Option<PyReadonlyArray1<'py, f64>>,
    /// Each code's column, or -1.
    columns: PyReadonlyArray1<'py, i32>,
    /// Whether the values were stored as float32.
    single: bool,
}

/// A block's slices, which may cross to other threads.
pub struct BlockView<'a> {
    codes: Option<Codes<'a>>,
    values: Option<&'a [f64]>,
    columns: &'a [i32],
    single: bool,
}

impl Block<'_> {
    pub fn view(&self) -> PyResult<BlockView<'_>> {
        let codes = match &self.codes {
            None => None,
            Some(CodeArray::Byte(codes)) => Some(Codes::Byte(codes.as_slice()?.into())),
            Some(CodeArray::Short(codes)) => Some(Codes::Short(codes.as_slice()?.into())),
            Some(CodeArray::Long(codes)) => Some(Codes::Long(codes.as_slice()?.into())),
        };
        let values = self.values.as_ref().map(|values| values.as_slice()).transpose()?;
        Ok(BlockView { codes, values, columns: self.columns.as_slice()?, single: self.single })
    }
}

pub fn design<'a>(blocks: &[BlockView<'a>], shape: (usize, usize)) -> Result<Table<'a>> {
    let (mut numeric, mut coded) = (Vec::new(), Vec::new());
    for BlockView { codes, values, columns, .. } in blocks {
        let (values, mut columns) =
            (values.map(Cow::Borrowed), columns.iter().map(|&j| j.try_into().unwrap_or(ABSENT)));
        if let Some(codes) = codes.clone() {
            coded.push(Coded { codes, values, columns: columns.collect() });
        } else if let Some(column) = columns.next().filter(|&j| j != ABSENT) {
            let values = values.unwrap_or_else(|| vec![1.0; shape.0].into());
            numeric.push(Numeric { column: column as usize, values });
        }
    }
    let is_single = blocks.iter().any(|block| block.single);
    Table::new(shape, numeric, coded, if is_single { f32::PRECISION } else { f64::PRECISION })
}
