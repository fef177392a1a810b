//! The whitened Hessian times vectors, from its matrix or by a pass over the data.

use super::times;
use crate::design::Batch;
use crate::kernels::directions::{Direction, along, combination};
use crate::kernels::lines::Lines;
use crate::kernels::{Buffer, LANES, add_scaled};
use crate::objective::Sums;
use crate::runtime::{Result, parallel};
use crate::solvers::curvature::Hessian;
use crate::solvers::plan::steps::ENTRY_NS;

pub struct Products<'a> {
    pub hessian: &'a Hessian,
    pub on_data: Option<&'a dyn Sums>,
    pub inverse_roots: &'a [f64],
}

impl Products<'_> {
    /// Nanoseconds for this many vectors at once.
    pub fn cost(&self, count: usize) -> f64 {
        match self.on_data {
            Some(sums) => sums.products_cost(count),
            None => ENTRY_NS * (self.hessian.len() as f64).powi(2),
        }
    }

    /// Nanoseconds for [`Self::reduced_hessian`].
    pub fn reduced_hessian_cost(&self, rank: usize, entries: usize) -> f64 {
        let products = match self.hessian.matrix() {
            [] => rank.div_ceil(LANES) as f64 * self.cost(LANES),
            _ => ENTRY_NS * (entries * self.hessian.len()) as f64,
        };
        products + 0.5 * (rank * entries) as f64
    }

    /// At most `LANES` vectors.
    pub fn of(&self, vectors: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        let vectors: Vec<Vec<f64>> = vectors.iter().map(|x| times(x, self.inverse_roots)).collect();
        let products = match self.on_data {
            Some(sums) => {
                let moves: Vec<_> =
                    vectors.iter().map(|w| (&w[..], self.hessian.intercept_shift(w))).collect();
                let products = sums.hessian_products(&moves)?;
                products.into_iter().map(|product| self.hessian.centred(product)).collect()
            }
            None => self.by_matrix(&vectors)?,
        };
        Ok(products.iter().map(|product| times(product, self.inverse_roots)).collect())
    }

    pub fn of_one(&self, vector: &[f64]) -> Result<Vec<f64>> {
        Ok(self.of(&[vector.to_vec()])?.remove(0))
    }

    /// Only the rows that some vector needs are read.
    fn by_matrix(&self, vectors: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        let len = self.hessian.len();
        let rows: Vec<usize> = (0..len).filter(|&j| vectors.iter().any(|w| w[j] != 0.0)).collect();
        let mut input = Batch::zeros(vectors.len(), rows.len())?;
        for (lane, w) in vectors.iter().enumerate() {
            rows.iter().enumerate().for_each(|(k, &j)| input.set(lane, k, w[j]));
        }
        let (lanes, mut out) = (input.lanes, Buffer::zeros(len * input.lanes)?);
        let tasks = parallel::split(0..len, ENTRY_NS * (len * rows.len()) as f64, 8.min(len / 128));
        parallel::map(parallel::with_outputs(tasks, lanes, &mut out), |(part, out)| {
            self.add_rows(&rows, lanes, input.values(), part.start, out)
        });
        let lane = |lane: usize| out.chunks_exact(lanes).map(|entry| entry[lane]).collect();
        Ok((0..vectors.len()).map(lane).collect())
    }

    /// Adds a combination of these rows of the matrix, from the column `from` on, to `out`.
    pub fn add_rows(&self, rows: &[usize], lanes: usize, by: &[f64], from: usize, out: &mut [f64]) {
        let (values, stride) = (&self.hessian.matrix()[from..], self.hessian.len());
        let (count, len) = (rows.len(), out.len() / lanes);
        Lines { values, stride, picks: Some(rows), count, len, ahead: 8 * stride }
            .add_combination(lanes, by, out);
    }

    /// Each column of B' H B from its diagonal down, for the columns of B in `jacobian`.
    pub fn reduced_hessian(&self, jacobian: &[Direction]) -> Result<Vec<Vec<f64>>> {
        let (len, mut columns) = (self.hessian.len(), Vec::new());
        let by_matrix = |direction: &Direction| {
            let mut product = vec![0.0; len];
            for &(j, entry) in direction {
                add_scaled(&mut product, entry * self.inverse_roots[j], self.hessian.row(j));
            }
            times(&product, self.inverse_roots)
        };
        let dense = |direction| combination(std::slice::from_ref(direction), &[1.0], len);
        for group in jacobian.chunks(LANES) {
            let products = match self.hessian.matrix() {
                [] => self.of(&group.iter().map(dense).collect::<Vec<_>>())?,
                _ => group.iter().map(by_matrix).collect(),
            };
            for product in products {
                columns.push(along(&jacobian[columns.len()..], &product));
            }
        }
        Ok(columns)
    }
}
