//! The two ways in which coordinate descent keeps track of H delta.

use crate::design::Columns;
use crate::kernels::{add_scaled, dot};
use crate::objective::ColumnAccess;
use crate::solvers::curvature::Hessian;

/// The smooth part of the model, tracked as the coefficients move by delta from the start.
pub trait Quadratic: Clone {
    /// (H delta)_j.
    fn product(&self, j: usize) -> f64;
    fn shift(&mut self, j: usize, by: f64);
    /// delta' H delta.
    fn energy(&self, delta: &[f64]) -> f64;
}

/// Keeps H delta, from the matrix.
#[derive(Clone)]
pub struct ByMatrix<'a> {
    hessian: &'a Hessian,
    product: Vec<f64>,
}

impl<'a> ByMatrix<'a> {
    pub fn new(hessian: &'a Hessian) -> Self {
        Self { hessian, product: vec![0.0; hessian.len()] }
    }
}

impl Quadratic for ByMatrix<'_> {
    #[inline]
    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    #[inline]
    fn shift(&mut self, j: usize, by: f64) {
        add_scaled(&mut self.product, by, self.hessian.row(j));
    }

    fn energy(&self, delta: &[f64]) -> f64 {
        dot(delta, &self.product)
    }
}

/// Keeps D X delta, from the columns.
#[derive(Clone)]
pub struct ByColumns<'a> {
    hessian: &'a Hessian,
    columns: &'a dyn Columns,
    places: &'a [usize],
    curvatures: &'a [f64],
    rows: Vec<f64>,
    /// means . delta.
    level: f64,
}

impl<'a> ByColumns<'a> {
    pub fn new(hessian: &'a Hessian, (columns, places, curvatures): ColumnAccess<'a>) -> Self {
        Self { hessian, columns, places, curvatures, rows: vec![0.0; curvatures.len()], level: 0.0 }
    }
}

impl Quadratic for ByColumns<'_> {
    fn product(&self, j: usize) -> f64 {
        if self.hessian.diagonal[j] == 0.0 {
            return 0.0;
        }
        self.columns.dot(self.places[j], &self.rows)
            - self.hessian.means[j] * self.hessian.total * self.level
    }

    fn shift(&mut self, j: usize, by: f64) {
        self.columns.add_weighted(self.places[j], by, self.curvatures, &mut self.rows);
        self.level += by * self.hessian.means[j];
    }

    fn energy(&self, _: &[f64]) -> f64 {
        let rows = self.rows.iter().zip(self.curvatures).filter(|(_, d)| **d > 0.0);
        rows.map(|(row, d)| d * (row / d - self.level).powi(2)).sum()
    }
}
