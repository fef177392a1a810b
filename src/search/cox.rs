//! Paths of Cox models, and their scores in cross-validation.

use crate::design::{Batch, predict};
use crate::kernels::LANES;
use crate::objective::cox::{CoxSums, RiskSets, Timeline};
use crate::objective::{Data, PenaltySpec, Point, add_intercepts};
use crate::prox::Penalty;
use crate::runtime::{Monitor, Result, check_available, filled};
use crate::solvers::{Grid, Job, Path, PathSolver, Retire, Solution};

/// See [`check_available`].
const RECYCLED_FLOATS: usize = 4_000_000;

/// Columns are standardised about their means, which the baseline hazard absorbs.
fn penalty(data: Data, spec: &PenaltySpec) -> Result<Box<dyn Penalty>> {
    spec.build(data.design.n_columns(), true, || Data { intercept: true, ..data }.moments())
}

impl Job<'_> {
    pub(super) fn cox_alphas(
        &self,
        (data, timeline): (Data, &Timeline),
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        if let Grid::Given(alphas) = grid {
            return Ok(alphas.to_vec());
        }
        let sums = &mut CoxSums::new(data, timeline, self.monitor)?;
        PathSolver::new((sums, None), &*penalty(data, spec)?, None, *self)?.alphas(grid)
    }

    pub(super) fn cox_path(
        &self,
        (data, timeline): (Data, &Timeline),
        spec: &PenaltySpec,
        from: (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        let sums = &mut CoxSums::new(data, timeline, self.monitor)?;
        if sums.is_sparse() {
            // Passes are short beside their buffers, which this lets the allocator recycle.
            check_available(RECYCLED_FLOATS)?;
        }
        self.solve((sums, None), &*penalty(data, spec)?, from, &mut |index, solution| {
            solution.intercept = 0.0;
            retire(index, solution);
            self.monitor.advance(1);
        })
    }
}

/// For each solution, the log partial likelihood of all rows less that of the `train` rows. Verweij and van
/// Houwelingen (1993), "Cross-validation in survival analysis".
pub(super) fn fold_scores(
    (data, timeline): (Data, &Timeline),
    (sample_weights, train): (&[f64], &[usize]),
    solutions: &[Solution],
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let mut training = filled(0.0, sample_weights.len())?;
    train.iter().for_each(|&row| training[row] += sample_weights[row]);
    let (all, own) =
        (RiskSets::new(timeline, sample_weights)?, RiskSets::new(timeline, &training)?);
    let (constant, mut scores) = (all.saturated() - own.saturated(), Vec::new());
    for group in solutions.chunks(LANES) {
        let mut coefs = Batch::zeros(LANES, data.design.n_columns())?;
        for (lane, solution) in group.iter().enumerate() {
            solution.columns.iter().zip(&solution.coef).for_each(|(&j, &w)| coefs.set(lane, j, w));
        }
        let mut z = filled(0.0, training.len() * LANES)?;
        predict(data.design, None, &coefs, &mut z, monitor)?;
        data.design.check_predictions(&z)?;
        add_intercepts(&mut z, LANES, &[0.0; LANES], data.offsets);
        let (whole, part) = (all.loss::<LANES>(&mut z.clone())?, own.loss::<LANES>(&mut z)?);
        scores.extend((0..group.len()).map(|lane| constant - (whole[lane] - part[lane])));
    }
    Ok(scores)
}
