//! a' H^-1 a for each row a, where H is the objective's Hessian on the coefficients that can move. Times
//! the row's curvature, it is the row's leverage.

use ndarray::{Array2, ArrayView2};

use crate::design::{Batch, Dense, Design, TileStore, predict, row_gram};
use crate::inference::{self, Directions};
use crate::kernels::dot;
use crate::objective::Data;
use crate::prox::Term;
use crate::runtime::{Error, Monitor, Result, filled};
use crate::solvers::plan::leaving_out::{self, Matrix};
use crate::solvers::reductions::kernel_factor;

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

/// Columns with the same leverages as the active ones, and the ridge weight of each.
struct Columns<'a> {
    /// `None` for X itself.
    design: Option<Box<dyn Design + 'a>>,
    members: Vec<usize>,
    ridges: Vec<f64>,
    /// Below this alpha they have too few digits.
    least_alpha: f64,
}

/// Keeps the columns of the last active set.
pub struct Leverages<'a> {
    data: Data<'a>,
    terms: &'a [Term],
    monitor: &'a Monitor<'a>,
    last: Option<(Vec<usize>, Columns<'a>)>,
}

impl<'a> Leverages<'a> {
    pub fn new(data: Data<'a>, terms: &'a [Term], monitor: &'a Monitor<'a>) -> Self {
        Self { data, terms, monitor, last: None }
    }

    /// These columns of X, each row after its part of `front`.
    fn copied(&self, front: &[f64], columns: &[usize]) -> Result<Box<dyn Design + 'a>> {
        let (n, d) = (self.data.design.n_rows(), self.terms.len());
        let (first, mut store, mut row) = (front.len() / n, TileStore::default(), vec![0.0; d]);
        let mut values = filled(0.0, n * (first + columns.len()))?;
        for (i, out) in values.chunks_exact_mut(first + columns.len()).enumerate() {
            out[..first].copy_from_slice(&front[i * first..][..first]);
            if !columns.is_empty() {
                row.fill(0.0);
                self.data
                    .design
                    .tile(&[i], &mut store)
                    .row(0, d)
                    .entries()
                    .for_each(|(j, x)| row[j] += x);
                out[first..].iter_mut().zip(columns).for_each(|(out, &j)| *out = row[j]);
            }
        }
        Ok(Box::new(Dense::new(values, n, first + columns.len(), true)))
    }

    /// A ridge on many columns is one on a factor of their kernel matrix.
    fn of_kernel(&self, active: &[usize]) -> Result<Option<Columns<'a>>> {
        let (design, mut weights) = (self.data.design, vec![0.0; self.terms.len()]);
        let (penalised, free): (Vec<usize>, Vec<usize>) =
            active.iter().partition(|&&j| self.terms[j].l2 > 0.0);
        penalised.iter().for_each(|&j| weights[j] = self.terms[j].l2.recip());
        let rows: Vec<usize> = (0..design.n_rows()).collect();
        let kernel = row_gram(design, &rows, (&self.data.centres(), &weights), self.monitor)?;
        let Some((factor, roundings)) = kernel_factor(kernel, rows.len()) else { return Ok(None) };
        let ridges: Vec<f64> = rows.iter().map(|_| 1.0).chain(free.iter().map(|_| 0.0)).collect();
        let least_alpha = 1e4 * self.data.mean_of(&roundings);
        Ok(Some(Columns {
            design: Some(self.copied(&factor, &free)?),
            members: (0..ridges.len()).collect(),
            ridges,
            least_alpha,
        }))
    }

    fn columns(&self, active: &[usize], alpha: f64) -> Result<Columns<'a>> {
        let (design, ridge) = (self.data.design, |j: &usize| self.terms[*j].l2);
        let penalised = active.iter().filter(|j| ridge(j) > 0.0).count();
        for matrix in leaving_out::matrices(design, active.len(), penalised) {
            let (design, members, ridges) = match matrix {
                Matrix::Kernel => {
                    match self.of_kernel(active)?.filter(|own| own.least_alpha <= alpha) {
                        Some(columns) => return Ok(columns),
                        None => continue,
                    }
                }
                Matrix::AllColumns => {
                    (None, active.to_vec(), self.terms.iter().map(|term| term.l2).collect())
                }
                Matrix::ActiveColumns => {
                    // A design needs a column, which need not be a member.
                    let columns = if active.is_empty() { &[0] } else { active };
                    let narrowed = design
                        .take_columns(columns)?
                        .map_or_else(|| self.copied(&[], columns), Ok)?;
                    (
                        Some(narrowed),
                        (0..active.len()).collect(),
                        columns.iter().map(ridge).collect(),
                    )
                }
            };
            return Ok(Columns { design, members, ridges, least_alpha: 0.0 });
        }
        Err(Error::Invalid(format!(
            "cv='loo' cannot factorise {} non-zero coefficients on {} rows; use folds, such as cv=5",
            active.len(),
            design.n_rows()
        )))
    }

    pub fn at(&mut self, active: &[usize], alpha: f64, rows: &RowTerms) -> Result<Variances> {
        if self.last.as_ref().is_none_or(|last| last.0 != active || alpha < last.1.least_alpha) {
            self.last = None;
            self.last = Some((active.to_vec(), self.columns(active, alpha)?));
        }
        let Columns { design, members, ridges, .. } =
            &self.last.as_ref().expect("it has just been set").1;
        let (design, monitor, weights) =
            (design.as_deref().unwrap_or(self.data.design), self.monitor, &rows.curvatures);
        let (n, d) = (design.n_rows(), design.n_columns());
        let centres = Data { design, ..self.data }.centres();
        let mut gram = inference::bordered_gram(design, weights, &centres, monitor)?;
        (0..d).for_each(|j| gram[(1 + j, 1 + j)] += alpha * ridges[j]);
        let products = |directions: ArrayView2<f64>| -> Result<Array2<f64>> {
            let mut found =
                inference::gram_products(design, (weights, &centres), directions, monitor)?;
            for ((k, j), &entry) in directions.indexed_iter().filter(|own| own.0.1 > 0) {
                found[(k, j)] += alpha * ridges[j - 1] * entry;
                found[(k, d + 1)] += alpha * ridges[j - 1] * entry * entry;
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
        let variances = inference::row_squares(design, &Directions::new(basis.view())?, monitor)?;

        let (mut gradient, mut step) = (vec![0.0; d + 1], vec![0.0; d + 1]);
        gradient[0] = rows.slopes.iter().sum();
        design.add_transposed(0..n, 0..d, 1, &rows.slopes, &mut gradient[1..]);
        for direction in basis.outer_iter() {
            let direction = direction.to_slice().expect("it is stored by rows");
            crate::kernels::add_scaled(&mut step, -dot(direction, &gradient), direction);
        }
        let mut pulls = filled(0.0, n)?;
        predict(design, None, &Batch::of([&step[1..]].into_iter())?, &mut pulls, monitor)?;
        pulls.iter_mut().for_each(|pull| *pull += step[0]);
        Ok(Variances { variances, pulls })
    }
}
