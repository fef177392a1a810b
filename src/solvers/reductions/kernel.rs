//! A ridge on wide data, as a ridge on an n x n matrix.
//!
//! Its solution is w = V X' a, where V holds the inverse penalty weights. With L L' = X V X' and
//! v = L' a, the predictions are L v and the penalty is |v|^2 / 2. Both problems have the same
//! dual, so the certificate carries over, up to the rounding of X V X'.

use crate::design::{Batch, Centring, Dense, Design, Sweep};
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::{LANES, dot, matrix};
use crate::objective::{Data, Point, RowSums, Subset};
use crate::prox::ElasticNet;
use crate::runtime::{Monitor, Result};
use crate::solvers::{Grid, Job, Solution, Stop};

pub struct Kernel<'a> {
    data: Data<'a>,
    /// The rows that have weight.
    rows: Vec<usize>,
    centres: Vec<f64>,
    inverse_weights: Vec<f64>,
    /// L, by rows.
    factor: Vec<f64>,
    /// Added to the diagonal of X V X', so that rounding cannot make it too small.
    ridges: Vec<f64>,
}

impl<'a> Kernel<'a> {
    /// `None` if X X' cannot be had, or factorised.
    pub fn new(
        data: Data<'a>,
        inverse_weights: Vec<f64>,
        monitor: &Monitor,
    ) -> Result<Option<Self>> {
        let (rows, centres) = (data.rows_with_weight(), data.centres());
        let Some(mut factor) = data.design.row_gram(&rows, &centres, &inverse_weights, monitor)?
        else {
            return Ok(None);
        };
        let size = rows.len();
        // The row at the centres has almost no length of its own, so all share the mean's ridge too.
        let mean = (0..size).map(|i| factor[i * size + i]).sum::<f64>() / size as f64;
        let ridges: Vec<f64> =
            (0..size).map(|i| NOISE_CURVATURE * (factor[i * size + i] + mean)).collect();
        (0..size).for_each(|i| factor[i * size + i] += ridges[i]);
        if !(mean.is_normal() && matrix::cholesky(&mut factor, size, true)) {
            return Ok(None);
        }
        (0..size).for_each(|i| factor[i * size + i + 1..(i + 1) * size].fill(0.0));
        Ok(Some(Self { data, rows, centres, inverse_weights, factor, ridges }))
    }

    /// Gives `take` the solution of each alpha in turn, until it answers false. One that lacks the
    /// digits for `tol` comes as stalled.
    pub fn solve(
        &self,
        alphas: &[f64],
        job: Job,
        take: &mut dyn FnMut(Solution) -> bool,
    ) -> Result<()> {
        let (size, Job { settings, monitor }) = (self.rows.len(), job);
        let (design, subset) =
            (Dense::new(&self.factor[..], size, size, true), Subset::new(self.data, &self.rows));
        let (data, tighter) = (subset.data(&design), job.with_tol(settings.tol / 2.0));
        let ridge = ElasticNet::new(size, 0.0, |_| (1.0, 1.0, [f64::NEG_INFINITY, f64::INFINITY]));
        let sums = &mut RowSums::new(data, monitor)?;
        let reduced = tighter
            .solve((sums, Some(data)), &ridge, (Grid::Given(alphas), None), &mut |_, _| ())?
            .solutions;

        let all: Vec<usize> = (0..self.centres.len()).collect();
        for (alphas, reduced) in alphas.chunks(LANES).zip(reduced.chunks(LANES)) {
            let duals: Vec<Vec<f64>> = reduced.iter().map(|solution| self.dual(solution)).collect();
            let products = self.transposed_products(&duals, monitor)?;
            for (lane, (reduced, dual)) in reduced.iter().zip(&duals).enumerate() {
                let total: f64 = dual.iter().sum();
                let centred = products
                    .lane(lane)
                    .zip(&self.centres)
                    .map(|(product, centre)| product - centre * total);
                let coef: Vec<f64> = centred
                    .zip(&self.inverse_weights)
                    .map(|(entry, weight)| entry * weight)
                    .collect();
                let point =
                    Point { intercept: reduced.intercept - dot(&self.centres, &coef), coef };
                // The true predictions differ from L v by at most twice `ridges * a`.
                // At a kink that costs their size, since no such loss has a slope above 1.
                let kinked = self.data.loss.is_kinked();
                let shifts =
                    dual.iter().zip(&self.ridges).zip(&self.rows).map(|((a, ridge), &row)| {
                        2.0 * ridge
                            * (a * a * (alphas[lane] + ridge)
                                + f64::from(kinked) * self.data.weights[row] * a.abs())
                    });
                let gap = reduced.gap + shifts.sum::<f64>() / reduced.scale;
                let stop = match reduced.stop {
                    _ if gap <= settings.tol => Stop::Converged,
                    Stop::Converged => Stop::Stalled,
                    stop => stop,
                };
                if !take(Solution { gap, stop, ..reduced.moved_to(&point, &all) }) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// a, from L' a = v.
    fn dual(&self, reduced: &Solution) -> Vec<f64> {
        let size = self.rows.len();
        let mut dual = reduced.to_point(size).coef;
        matrix::solve_transposed(&self.factor, &mut dual);
        dual
    }

    fn transposed_products(&self, duals: &[Vec<f64>], monitor: &Monitor) -> Result<Batch> {
        let (design, weights): (&dyn Design, _) = (self.data.design, self.data.weights);
        let mut by_row = Batch::zeros(duals.len(), weights.len())?;
        for (lane, dual) in duals.iter().enumerate() {
            self.rows.iter().zip(dual).for_each(|(&row, &a)| by_row.set(lane, row, a));
        }
        let (lanes, nothing) = (by_row.lanes, Batch::zeros(duals.len(), 0)?);
        let sweep = Sweep {
            forward: design,
            inputs: &[&nothing],
            backward: design,
            weights,
            centring: Centring(None),
            monitor,
        };
        let (products, _) = sweep.run(&mut [], |block, _: &mut ()| {
            block.buffers[0].copy_from_slice(
                &by_row.values()[block.rows.start * lanes..block.rows.end * lanes],
            );
        })?;
        Ok(products)
    }
}
