//! Backtracking until the objective falls enough, and the regularisation that short steps call for. All
//! lanes share each trial's pass.

use super::ProxNewton;
use crate::kernels::add_scaled;
use crate::objective::Point;
use crate::runtime::Result;
use crate::solvers::model::{LEAST_DAMPING, Lane, OBJECTIVE_NOISE, Regularisation, Step};

/// Armijo's share of the promised gain.
const SUFFICIENT_DECREASE: f64 = 1e-4;
const FIRST_SMOOTHING: f64 = 0.1;
/// A smoothing this narrow moves no certificate.
const LEAST_SMOOTHING: f64 = 1e-7;
/// A step that gains d before it meets curvature moves predictions by about 20. A damping of d over this
/// would move them by 5.
const DAMPED_MOVE: f64 = 50.0;

/// Raises the regularisation after steps that were too long, and lowers it after whole ones.
pub struct Damper {
    pub regularisation: Regularisation,
    /// A damping below this is dropped.
    least: f64,
}

impl Damper {
    pub fn new(floor: f64) -> Self {
        let regularisation = Regularisation { smoothing: FIRST_SMOOTHING, damping: 0.0 };
        Self { regularisation, least: LEAST_DAMPING * floor }
    }

    /// After a step of which this share was taken.
    pub fn adapt_smoothing(&mut self, share: f64) {
        let width = &mut self.regularisation.smoothing;
        *width = match share {
            1.0 => (*width * 0.2).max(LEAST_SMOOTHING),
            _ => (width.max(1e-2) / share.max(1e-6)).min(1e100),
        };
    }

    pub fn ease_damping(&mut self) {
        let left = 0.03 * self.regularisation.damping;
        self.regularisation.damping = if left > self.least { left } else { 0.0 };
    }

    /// Only a direction in which rows have lost their curvature makes a step ten times too long.
    fn adapt_damping(&mut self, shares: &[f64], steps: &[Step], can_recede: bool) {
        let cut =
            shares.iter().zip(steps).filter(|(share, step)| **share < 0.1 && step.decrease > 0.0);
        // Where no share would do, the whole gain is the only measure.
        let gains = cut.map(|(&share, step)| step.decrease * if share > 0.0 { share } else { 1.0 });
        let wanted = gains.fold(0.0, f64::max) / DAMPED_MOVE;
        if wanted > 0.0 && can_recede {
            self.regularisation.damping = wanted.max(3.0 * self.regularisation.damping);
        } else if shares.iter().all(|&share| share == 1.0) {
            self.ease_damping();
        }
    }
}

/// The next share to try, after one that `promised` a gain and brought a `rise`: the minimum of a parabola
/// through both ends, kept in a safe range.
fn backtrack(share: f64, promised: f64, rise: f64) -> f64 {
    let vertex = promised / (rise + 2.0 * promised);
    let next = share * if vertex > 0.1 { vertex.min(0.5) } else { 0.1 };
    if promised == 0.0 || next < 1e-300 { 0.0 } else { next }
}

fn along(lane: &Lane, step: &Step, share: f64) -> Point {
    let mut point = if share == 1.0 { &step.target } else { &lane.point }.clone();
    if 0.0 < share && share < 1.0 {
        add_scaled(&mut point.coef, share, &step.delta.coef);
        point.intercept += share * step.delta.intercept;
    }
    point
}

impl ProxNewton<'_> {
    /// How much of a change in the lane's objective may be rounding.
    pub(super) fn noise(&self, lane: &Lane) -> f64 {
        let (model, scale) = (&self.model, self.model.context.scale(lane.objective));
        let rounding =
            model.cache.root.as_ref().map_or(0.0, |_| model.rounding(self.sums, &lane.point));
        OBJECTIVE_NOISE * scale + (rounding * scale).sqrt()
    }

    /// Moves each lane along its step. `watched` is the lane from which to take the next Hessian,
    /// and `is_fresh` tells whether the steps had a new one.
    pub fn line_search(
        &mut self,
        lanes: &mut [Lane],
        steps: &[Step],
        watched: usize,
        is_fresh: bool,
    ) -> Result<()> {
        let mut shares = vec![1.0; lanes.len()];
        let (points, evaluations, objectives) = loop {
            let points: Vec<Point> =
                (0..lanes.len()).map(|k| along(&lanes[k], &steps[k], shares[k])).collect();
            let evaluations = self.sums.evaluate(&points.iter().collect::<Vec<_>>(), watched)?;
            let objective =
                |k: usize| self.model.objective(evaluations[k].loss, lanes[k].alpha, &points[k]);
            let (objectives, mut is_settled): (Vec<f64>, _) =
                ((0..lanes.len()).map(objective).collect(), true);
            for (k, share) in shares.iter_mut().enumerate().filter(|(_, share)| **share > 0.0) {
                let (rise, promised) =
                    (objectives[k] - lanes[k].objective, *share * steps[k].decrease);
                let is_enough = rise <= self.noise(&lanes[k]) - SUFFICIENT_DECREASE * promised;
                if !is_enough {
                    (*share, is_settled) = (backtrack(*share, promised, rise), false);
                }
            }
            if is_settled {
                break (points, evaluations, objectives);
            }
        };
        for (k, (point, evaluation)) in points.into_iter().zip(evaluations).enumerate() {
            let (lane, decrease) = (&mut lanes[k], steps[k].decrease);
            (lane.point, lane.evaluation, lane.objective) = (point, evaluation, objectives[k]);
            lane.last_step = (shares[k] == 1.0 && decrease > 0.0).then_some((decrease, is_fresh));
        }
        let data = self.sums.properties();
        if shares.iter().any(|&share| share < 1.0) && !data.is_quadratic() {
            self.model.outdate();
        }
        if steps[0].decrease > 0.0 {
            self.damper.adapt_smoothing(shares[0]);
        }
        self.damper.adapt_damping(&shares, steps, data.can_recede);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solvers::testing::Problem;

    /// The objectives before and after a search along this multiple of the Newton step; whether all of
    /// it was taken; and the damping that follows.
    fn search(multiple: f64) -> (f64, f64, bool, f64) {
        Problem::new("logistic", 60, 4).with_newton(0.0, |newton, lanes| {
            let (mut steps, before) = (newton.steps(lanes, true).unwrap().0, lanes[0].objective);
            let step = &mut steps[0];
            step.delta.coef.iter_mut().for_each(|by| *by *= multiple);
            step.delta.intercept *= multiple;
            step.decrease *= multiple.abs();
            add_scaled(&mut step.target.coef, 1.0 - multiple.recip(), &step.delta.coef);
            step.target.intercept += (1.0 - multiple.recip()) * step.delta.intercept;
            newton.line_search(lanes, &steps, 0, true).unwrap();
            (
                before,
                lanes[0].objective,
                lanes[0].last_step.is_some(),
                newton.damper.regularisation.damping,
            )
        })
    }

    #[test]
    fn a_newton_step_is_taken_whole() {
        let (before, after, is_whole, damping) = search(1.0);
        assert!(after < 0.9 * before && is_whole && damping == 0.0);
    }

    #[test]
    fn a_long_step_is_cut_and_the_next_one_damped() {
        let (before, after, is_whole, damping) = search(1e4);
        assert!(after < before && !is_whole && damping > 0.0);
    }

    #[test]
    fn a_step_uphill_raises_the_objective_by_no_more_than_rounding() {
        let (before, after, is_whole, _) = search(-1.0);
        assert!(after <= before * (1.0 + 2.0 * OBJECTIVE_NOISE) && !is_whole);
    }

    #[test]
    fn backtracking_finds_the_minimum_of_a_parabola() {
        // f(s) = -2 s + 4 s^2 is least at 1/4.
        assert_eq!(backtrack(1.0, 1.0, 2.0), 0.25);
        assert_eq!(backtrack(1.0, 1.0, f64::NAN), 0.1);
    }
}
