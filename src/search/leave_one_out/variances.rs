//! a' H^-1 a for each row a, where H is the objective's Hessian on the coefficients that can move. Times
//! the row's curvature, it is the row's leverage.

use ndarray::{Array2, ArrayView2};

use super::kernel::Kernel;
use crate::design::{Batch, Dense, Design, TileStore, predict};
use crate::inference;
use crate::kernels::{add_scaled, dot};
use crate::objective::Data;
use crate::prox::Term;
use crate::runtime::{Error, Monitor, Result, filled};
use crate::solvers::plan::leaving_out::{self, Matrix};

pub struct Variances {
    pub variances: Vec<f64>,
    /// a' H^-1 g for each row, where g is the penalty's gradient, and so minus the loss's.
    pub pulls: Vec<f64>,
}

/// Each row's weight times l', and times l''.
pub struct RowTerms {
    pub slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
}

/// Keeps the kernel matrix of the last active set that had one.
pub struct Leverages<'a> {
    data: Data<'a>,
    terms: &'a [Term],
    monitor: &'a Monitor<'a>,
    kernel: Option<(Vec<usize>, Kernel)>,
}

impl<'a> Leverages<'a> {
    pub fn new(data: Data<'a>, terms: &'a [Term], monitor: &'a Monitor<'a>) -> Self {
        Self { data, terms, monitor, kernel: None }
    }

    /// A copy of these columns of X.
    fn copied(&self, columns: &[usize]) -> Result<Box<dyn Design + 'a>> {
        let (n, d) = (self.data.design.n_rows(), self.terms.len());
        let (mut values, mut store, mut row) =
            (filled(0.0, n * columns.len())?, TileStore::default(), vec![0.0; d]);
        for (i, out) in values.chunks_exact_mut(columns.len()).enumerate() {
            self.data.design.tile(&[i], &mut store).row(0, d).write(&mut row);
            out.iter_mut().zip(columns).for_each(|(out, &j)| *out = row[j]);
        }
        Ok(Box::new(Dense::new(values, n, columns.len(), true)))
    }

    pub fn at(&mut self, active: &[usize], alpha: f64, rows: &RowTerms) -> Result<Variances> {
        let (design, terms) = (self.data.design, self.terms);
        let ridge = |j: usize| alpha * terms[j].l2;
        let penalised = active.iter().filter(|&&j| ridge(j) > 0.0).count();
        for matrix in leaving_out::matrices(design, active.len(), penalised) {
            match matrix {
                Matrix::Kernel => {
                    let kept =
                        self.kernel.take().filter(|kept| kept.0 == active).map(|kept| kept.1);
                    let kernel = kept
                        .map_or_else(|| Kernel::new(self.data, terms, active, self.monitor), Ok)?;
                    if let Some(found) =
                        self.kernel.insert((active.to_vec(), kernel)).1.variances(alpha, rows)?
                    {
                        return Ok(found);
                    }
                }
                Matrix::AllColumns => {
                    return self.on_columns(
                        design,
                        active,
                        &Vec::from_iter((0..terms.len()).map(ridge)),
                        rows,
                    );
                }
                Matrix::ActiveColumns => {
                    // A design needs a column, which need not be a member.
                    let columns = if active.is_empty() { &[0] } else { active };
                    let narrowed =
                        design.take_columns(columns)?.map_or_else(|| self.copied(columns), Ok)?;
                    let ridges: Vec<f64> = columns.iter().map(|&j| ridge(j)).collect();
                    return self.on_columns(
                        &*narrowed,
                        &Vec::from_iter(0..active.len()),
                        &ridges,
                        rows,
                    );
                }
            }
        }
        Err(Error::Invalid(format!(
            "cv='loo' cannot factorise {} non-zero coefficients on {} rows; use folds, such as cv=5",
            active.len(),
            design.n_rows()
        )))
    }

    /// Only the `members` of these columns move. `ridges` has the penalty's curvature in each.
    fn on_columns(
        &self,
        design: &dyn Design,
        members: &[usize],
        ridges: &[f64],
        rows: &RowTerms,
    ) -> Result<Variances> {
        let (monitor, weights) = (self.monitor, &rows.curvatures);
        let (n, d) = (design.n_rows(), design.n_columns());
        let centres = Data { design, ..self.data }.centres();
        let mut gram = inference::bordered_gram(design, weights, &centres, monitor)?;
        (0..d).for_each(|j| gram[(1 + j, 1 + j)] += ridges[j]);
        let products = |directions: ArrayView2<f64>| -> Result<Array2<f64>> {
            let mut found =
                inference::gram_products(design, (weights, &centres), directions, monitor)?;
            for ((k, j), &entry) in directions.indexed_iter().filter(|own| own.0.1 > 0) {
                found[(k, j)] += ridges[j - 1] * entry;
                found[(k, d + 1)] += ridges[j - 1] * entry * entry;
            }
            Ok(found)
        };
        let members: Vec<usize> = self
            .data
            .intercept
            .then_some(0)
            .into_iter()
            .chain(members.iter().map(|j| j + 1))
            .collect();
        let basis =
            inference::factorise(gram.view(), &centres, &members, design.precision(), &products)?
                .basis;
        let variances = inference::row_squares(design, basis.view(), monitor)?;

        let (mut gradient, mut step) = (vec![0.0; d + 1], vec![0.0; d + 1]);
        gradient[0] = rows.slopes.iter().sum();
        design.add_transposed(0..n, 0..d, 1, &rows.slopes, &mut gradient[1..]);
        for direction in basis.outer_iter() {
            let direction = direction.to_slice().expect("it is stored by rows");
            add_scaled(&mut step, -dot(direction, &gradient), direction);
        }
        let mut pulls = filled(0.0, n)?;
        predict(design, None, &Batch::of([&step[1..]].into_iter())?, &mut pulls, monitor)?;
        pulls.iter_mut().for_each(|pull| *pull += step[0]);
        Ok(Variances { variances, pulls })
    }
}
