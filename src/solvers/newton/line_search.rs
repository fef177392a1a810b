//! Backtracking until the objective falls enough. All lanes share each trial's pass.

use super::lane::{Lane, Step};
use super::{Newton, Standing};
use crate::kernels::add_scaled;
use crate::runtime::Result;
use crate::solvers::sums::Point;

/// Relative changes of the objective below this may be rounding.
pub(super) const OBJECTIVE_NOISE: f64 = 1e-10;

impl Newton<'_> {
    /// How much of a change in the lane's objective may be rounding.
    pub(super) fn noise(&self, lane: &Lane) -> f64 {
        let scale = self.scale(lane.objective);
        let rounding = if self.precision.root.is_some() { self.rounding(&lane.point) } else { 0.0 };
        OBJECTIVE_NOISE * scale + (rounding * scale).sqrt()
    }

    /// Moves each lane along its step. `watched` is the lane from which to take the next Hessian,
    /// and `fresh` tells whether the steps had a new one.
    pub(super) fn search(
        &mut self,
        lanes: &mut [Lane],
        steps: &[Step],
        watched: usize,
        fresh: bool,
    ) -> Result<()> {
        let mut shares = vec![1.0; lanes.len()];
        loop {
            let trial = |((lane, step), &share): ((&Lane, &Step), &f64)| {
                if share == 1.0 {
                    return step.target.clone();
                }
                let mut point = lane.point.clone();
                if share > 0.0 {
                    add_scaled(&mut point.coef, share, &step.delta.coef);
                    point.intercept += share * step.delta.intercept;
                }
                point
            };
            let points: Vec<Point> = lanes.iter().zip(steps).zip(&shares).map(trial).collect();
            let evaluations = self.sums.evaluate(&points.iter().collect::<Vec<_>>(), watched)?;
            let objective = |k: usize| {
                evaluations[k].loss + lanes[k].alpha * self.set.penalty.value(&points[k].coef)
            };
            let objectives: Vec<f64> = (0..lanes.len()).map(objective).collect();

            let mut settled = true;
            for (k, share) in shares.iter_mut().enumerate().filter(|(_, share)| **share > 0.0) {
                let (rise, promised) =
                    (objectives[k] - lanes[k].objective, *share * steps[k].decrease);
                if rise <= self.noise(&lanes[k]) - 1e-4 * promised {
                    continue;
                }
                settled = false;
                // The minimum of a parabola through both ends, kept in a safe range.
                let vertex = promised / (rise + 2.0 * promised);
                *share *= if vertex > 0.1 { vertex.min(0.5) } else { 0.1 };
                if promised == 0.0 || *share < 1e-300 {
                    *share = 0.0;
                }
            }
            if !settled {
                continue;
            }
            for (k, (point, evaluation)) in points.into_iter().zip(evaluations).enumerate() {
                let lane = &mut lanes[k];
                (lane.point, lane.evaluation, lane.objective) = (point, evaluation, objectives[k]);
                lane.last_step = (shares[k] == 1.0 && steps[k].decrease > 0.0)
                    .then_some((steps[k].decrease, fresh));
                if shares[k] < 1.0 && !self.sums.is_quadratic() {
                    self.standing = Standing::Useless;
                }
            }
            if steps[0].decrease > 0.0 {
                self.adapt_blur(shares[0]);
            }
            self.adapt_damping(&shares, steps);
            return Ok(());
        }
    }
}
