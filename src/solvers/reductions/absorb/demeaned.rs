//! A problem without effects that has the same fit and covariance (Frisch, Waugh and Lovell).

use ndarray::Array2;

use super::Solver;
use super::within::PRECISE;
use crate::kernels::add_scaled;
use crate::runtime::{Result, filled, parallel, zeros};

pub struct Demeaned {
    /// A row for each column of X, less its regression on the factors under the expected information.
    /// A column that the effects span is all zeros.
    pub columns: Array2<f64>,
    /// The rest of each row's linear prediction.
    pub offsets: Vec<f64>,
    /// Not so for a row without weight or with a level at its limit. Such a row has zeros above.
    pub is_kept: Vec<bool>,
    /// Of the factors.
    pub rank: usize,
}

impl Solver<'_> {
    /// At the solution, for X's `n` rows. `None` if the factors are linked too weakly for its digits.
    pub(super) fn demeaned(mut self, n: usize) -> Result<Option<Demeaned>> {
        let (panel, data) = (self.panel, self.data);
        // Least squares has had these weights from the start.
        if !data.loss.is_quadratic() {
            let mut weights = self.at.curvatures;
            weights.copy_from_slice(&self.z);
            data.loss.information(data.targets, &mut weights);
            weights.iter_mut().zip(data.weights).for_each(|(own, weight)| *own *= weight);
            if !self.within.project(&weights, PRECISE, None, self.job.monitor)?.1 {
                return Ok(None);
            }
        }
        drop(self.at.slopes);
        for (column, &w) in self.within.columns().zip(&self.coef) {
            add_scaled(&mut self.z, -w, column);
        }
        let (mut columns, mut offsets) = (zeros(self.coef.len(), n)?, filled(0.0, n)?);
        let outs = columns.as_slice_mut().expect("it is new").chunks_mut(n).chain([&mut *offsets]);
        let pairs: Vec<_> = outs.zip(self.within.columns().chain([&*self.z])).collect();
        let scatter = |(out, values): (&mut [f64], &[f64])| {
            panel.rows.iter().zip(values).for_each(|(&row, &x)| out[row] = x)
        };
        let rank = parallel::join(|| panel.rank(), || parallel::map(pairs, scatter)).0;
        let mut is_kept = filled(false, n)?;
        panel.rows.iter().for_each(|&row| is_kept[row] = true);
        Ok(Some(Demeaned { columns, offsets, is_kept, rank }))
    }
}
