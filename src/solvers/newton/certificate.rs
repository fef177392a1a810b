//! The duality gap after a step, and what follows from it.
//!
//! The dual point is the quadratic model's gradient at the model's minimum. It is feasible by
//! construction, so the gap is of second order in the error, as F - F* is. The usual rescaled
//! residual gives a gap of first order, and so needs twice the digits.

use super::round::OBJECTIVE_NOISE;
use super::{Newton, Origin, Standing};
use crate::kernels::LANES;
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::runtime::{Result, parallel};
use crate::solvers::lane::{Lane, Solution, Step, Stop};
use crate::solvers::sums::{DualSums, Evaluation, Move, Point};
use crate::solvers::working_set::select;
use std::ops::Range;

pub(super) struct Outcome {
    /// A step raised its objective, and was not taken.
    pub overshot: bool,
    /// The lanes' gradients need no new pass.
    pub gradients_exact: bool,
}

impl Newton<'_> {
    /// F - D at the step's target. `violators` are the columns outside the working set that should move.
    fn gap(
        &self,
        alpha: f64,
        step: &Step,
        sums: &DualSums,
        gradient: &Point,
        violators: &[usize],
    ) -> f64 {
        let intercept_gain = self.hessian.intercept_step(gradient.intercept).1;
        let mut inside = self.set.narrow(gradient);
        inside.intercept *= f64::from(self.sums.has_intercept());
        let (mut w, mut slopes, mut softness) =
            (step.target.coef.clone(), self.hessian.centred(inside), self.hessian.softness.clone());
        slopes.extend(violators.iter().map(|&j| gradient.coef[j]));
        w.resize(slopes.len(), 0.0);
        softness.resize(slopes.len(), 0.0);
        let extended = (!violators.is_empty())
            .then(|| self.penalty.restricted(&[&self.set.columns, violators].concat()));
        let penalty = extended.as_ref().unwrap_or(&self.set.penalty);
        sums.loss_gap.abs()
            + intercept_gain / NOISE_CURVATURE
            + penalty.gap(alpha, &w, &slopes, &softness, sums.loss)
    }

    /// Takes each lane's step and checks it on all columns. Finished lanes move to `solutions`;
    /// the working set grows for the others if it must.
    pub(super) fn certify(
        &mut self,
        lanes: &mut Vec<Lane>,
        steps: Vec<Step>,
        round: usize,
        fresh: bool,
        solutions: &mut [Option<Solution>],
    ) -> Result<Outcome> {
        let len = self.penalty.terms().len();
        let escapes = |alpha: f64| {
            self.set.penalty.terms().iter().any(|term| term.scaled(alpha).can_escape())
        };
        let watch_boundary =
            !self.sums.is_quadratic() && (self.intercept_escapes || escapes(lanes[0].alpha));
        let moves: Vec<Move> = lanes
            .iter()
            .zip(&steps)
            .map(|(lane, step)| Move { start: &lane.point, delta: &step.delta })
            .collect();
        let (all_sums, gradients) = self.sums.dual_sums(&moves, watch_boundary)?;

        let mut inside = vec![false; len];
        self.set.columns.iter().for_each(|&j| inside[j] = true);
        let (mut urges, mut unfinished) = (Vec::new(), Vec::new());
        let mut remainders = Vec::new();
        let (mut overshot, mut incomplete) = (false, false);
        let examine = |k: usize| {
            let gradient = Point {
                coef: gradients.lane(k).collect(),
                intercept: all_sums[k].intercept_gradient,
            };
            let strengths = if self.set.columns.len() < len {
                self.penalty.entry_strengths(&gradient.coef)
            } else {
                Vec::new()
            };
            let violators: Vec<usize> = (0..strengths.len())
                .filter(|&j| strengths[j] > lanes[k].alpha && !inside[j])
                .collect();
            let hopeless = violators.len() > LANES && round < self.settings.max_iter;
            let gap = if hopeless {
                f64::INFINITY
            } else {
                self.gap(lanes[k].alpha, &steps[k], &all_sums[k], &gradient, &violators)
            };
            (gradient, strengths, violators, gap)
        };
        let groups = parallel::split(0..LANES * LANES, 4.0 * (len * lanes.len()) as f64, LANES);
        let group = |group: Range<usize>| {
            (group.start / LANES..lanes.len().min(group.end / LANES))
                .map(examine)
                .collect::<Vec<_>>()
        };
        let findings: Vec<_> = parallel::map(groups, group).into_iter().flatten().collect();
        drop(gradients);
        for (((mut lane, step), sums), (gradient, strengths, violators, mut gap)) in
            lanes.drain(..).zip(steps).zip(all_sums).zip(findings)
        {
            let objective = sums.loss + lane.alpha * self.set.penalty.value(&step.target.coef);
            // The objective itself is rounded too coarsely to veto the last digits of an exact step.
            let taken = objective <= lane.objective + OBJECTIVE_NOISE * self.scale(lane.objective)
                || (self.sums.is_quadratic() && gap < objective);
            if taken {
                lane.evaluation = Evaluation {
                    loss: sums.loss,
                    gradient: self.set.narrow(&gradient),
                    ..lane.evaluation
                };
                (lane.point, lane.objective, lane.last_step) =
                    (step.target, objective, Some((step.decrease, fresh)));
            }
            if fresh && violators.is_empty() && solutions.len() > 1 && round == 1 {
                remainders.push((gap, step.decrease));
            }
            // The dual point 0 is always feasible, and its gap is F.
            gap = gap.min(lane.objective) / self.scale(lane.objective);

            let stop = if gap <= self.settings.tol || violators.is_empty() && !self.set.provisional
            {
                lane.judge(gap, self.settings.tol, sums.near_boundary)
            } else {
                None
            };
            let Some(stop) = stop.or((round >= self.settings.max_iter).then_some(Stop::MaxIter))
            else {
                overshot |= !taken;
                incomplete |= !violators.is_empty() || self.set.provisional;
                urges.resize(len, 0.0f64);
                urges
                    .iter_mut()
                    .zip(strengths)
                    .for_each(|(urge, strength)| *urge = urge.max(strength / lane.alpha));
                unfinished.push((lane, gradient));
                continue;
            };
            // A small gap means nothing while the minimiser may not exist.
            let gap =
                if stop == Stop::NoMinimiser || (sums.near_boundary && gap <= self.settings.tol) {
                    f64::INFINITY
                } else {
                    gap
                };
            solutions[lane.index] =
                Some(Solution::new(&lane.point, &self.set.columns, gap, stop, round));
            if lane.index + 1 == solutions.len() {
                let gradient =
                    if taken { gradient } else { self.set.widen(&lane.evaluation.gradient, len) };
                let evaluation = Evaluation { gradient, ..lane.evaluation };
                self.origin = Origin {
                    alpha: lane.alpha,
                    point: self.set.widen(&lane.point, len),
                    evaluation,
                };
            }
        }

        self.learn_sharing_rate(&remainders);
        if incomplete {
            self.grow(&mut unfinished, &urges)?;
        } else if !(unfinished.is_empty() || self.sums.is_quadratic()) {
            self.standing = Standing::Useless;
        }
        lanes.extend(unfinished.into_iter().map(|(lane, _)| lane));
        Ok(Outcome {
            overshot,
            gradients_exact: incomplete && !overshot && self.sums.is_quadratic(),
        })
    }

    /// Admits the most urgent columns. Each lane comes with its gradient over all columns.
    fn grow(&mut self, lanes: &mut [(Lane, Point)], urges: &[f64]) -> Result<()> {
        let points: Vec<Point> =
            lanes.iter().map(|(lane, _)| self.set.widen(&lane.point, urges.len())).collect();
        let needed =
            (0..urges.len()).map(|j| points.iter().any(|point| point.coef[j] != 0.0)).collect();
        let alpha = lanes[0].0.alpha;
        let (mut chosen, provisional) = select(self.penalty, alpha, needed, urges, self.growth);
        // Near the end the set only grows, so that it cannot cycle.
        if !self.set.provisional {
            self.set.columns.iter().for_each(|&j| chosen[j] = true);
        }
        self.refocus(chosen, provisional, alpha, lanes.len())?;
        for ((lane, gradient), point) in lanes.iter_mut().zip(points) {
            (lane.point, lane.evaluation.gradient, lane.last_step) =
                (self.set.narrow(&point), self.set.narrow(gradient), None);
        }
        Ok(())
    }
}
