//! On small data a few rows carry much of the score, and leaving one out changes the active set, which one
//! Newton step cannot see. Those rows get a path of their own.

use crate::design::TileStore;
use crate::kernels::dot;
use crate::objective::{Data, RowSums};
use crate::prox::Penalty;
use crate::runtime::{Result, filled, parallel};
use crate::solvers::{Grid, Job, Solution};

/// Rows are refitted until the error that the others are expected to leave is this share of the mean loss.
const TOLERANCE: f64 = 0.01;
/// A step errs by about this share of the loss that it adds. Without kinks, that is for a step of 1 or more.
const STEP_ERROR: f64 = 0.5;

pub struct Refits<'a> {
    pub data: Data<'a>,
    pub penalty: &'a dyn Penalty,
    pub alphas: &'a [f64],
    pub solutions: &'a [Solution],
    pub job: Job<'a>,
}

impl Refits<'_> {
    fn losses(&self, z: &[f64]) -> Result<Vec<f64>> {
        let mut losses = filled(0.0, z.len())?;
        self.data.loss.derivatives(
            self.data.targets,
            &mut z.to_vec(),
            &mut losses,
            &mut z.to_vec(),
        );
        Ok(losses)
    }

    /// The mean loss of these left-out predictions, and the rows to refit, the most needed first.
    fn doubtful(&self, index: usize, z: &[f64]) -> Result<(f64, Vec<usize>)> {
        let (data, is_smooth) = (self.data, self.penalty.is_smooth(self.alphas[index]));
        let fitted = data.predictions(
            &self.solutions[index].to_point(self.penalty.terms().len()),
            self.job.monitor,
        )?;
        let (before, after, mut rows) =
            (self.losses(&fitted)?, self.losses(z)?, data.rows_with_weight());
        let mean: f64 = rows.iter().map(|&i| data.weights[i] * after[i].max(before[i])).sum();
        let error = |i: usize| {
            let share = STEP_ERROR
                * if is_smooth { ((z[i] - fitted[i]) / 2.0).abs().min(1.0) } else { 1.0 };
            if z[i].is_nan() {
                f64::INFINITY
            } else {
                share * data.weights[i] * (after[i] - before[i]).abs()
            }
        };
        let errors: Vec<f64> = (0..z.len()).map(error).collect();
        rows.sort_unstable_by(|&a, &b| errors[a].total_cmp(&errors[b]).then(a.cmp(&b)));
        let mut square = 0.0;
        let is_small = |&&row: &&usize| {
            square += errors[row] * errors[row];
            square.sqrt() <= TOLERANCE * mean
        };
        Ok((
            mean,
            rows.split_off(rows.iter().take_while(is_small).count()).into_iter().rev().collect(),
        ))
    }

    /// The row's prediction at each of the alphas, by the fit without it.
    fn without(&self, row: usize, alphas: &[f64]) -> Result<Vec<f64>> {
        let (data, d) = (self.data, self.penalty.terms().len());
        let mut weights: Vec<f64> =
            data.weights.iter().map(|weight| weight / (1.0 - data.weights[row])).collect();
        weights[row] = 0.0;
        let rest = Data { weights: &weights, ..data };
        let sums = &mut RowSums::new(rest, self.job.monitor)?;
        let path = self.job.solve(
            (sums, Some(rest)),
            self.penalty,
            (Grid::Given(alphas), None),
            &mut |_, _| (),
        )?;
        let mut x = vec![0.0; d];
        data.design.tile(&[row], &mut TileStore::default()).row(0, d).write(&mut x);
        let offset = data.offsets.map_or(0.0, |offsets| offsets[row]);
        Ok(path
            .solutions
            .iter()
            .map(|own| dot(&own.to_point(d).coef, &x) + own.intercept + offset)
            .collect())
    }

    /// Mends at most this many rows of each alpha's predictions. Those without one come first, and then those that
    /// the best alphas need.
    pub fn mend(&self, predictions: &mut [(usize, Vec<f64>)], most: usize) -> Result<()> {
        let mut doubts =
            parallel::try_map(predictions.iter().collect(), |(index, z)| self.doubtful(*index, z))?;
        doubts.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut is_taken = vec![false; self.data.weights.len()];
        let untrusted =
            predictions.iter().flat_map(|own| (0..own.1.len()).filter(|&i| own.1[i].is_nan()));
        let wanted = untrusted.chain(doubts.into_iter().flat_map(|own| own.1));
        let rows: Vec<usize> =
            wanted.filter(|&row| !std::mem::replace(&mut is_taken[row], true)).take(most).collect();
        let alphas: Vec<f64> = predictions.iter().map(|own| self.alphas[own.0]).collect();
        for (row, exact) in
            rows.iter().zip(parallel::try_queue(rows.len(), |k| self.without(rows[k], &alphas))?)
        {
            predictions.iter_mut().zip(exact).for_each(|(own, exact)| own.1[*row] = exact);
        }
        Ok(())
    }
}
