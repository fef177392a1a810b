//! What follows from a step's duality gap: a solution, more columns, or more digits.

use super::examine::Finding;
use super::lane::{Lane, Step};
use super::{Newton, Origin, Standing};
use crate::runtime::{Result, parallel};
use crate::solvers::certificate::Certifier;
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::{Evaluation, Point};

/// A recession's gains are spent below these shares of the null loss: on the Gram matrix, and on a
/// root, whose weak directions have less exact gradients.
const SPENT_GAINS: [f64; 2] = [1e-13, 1e-11];
/// From this many columns on, the lanes are examined on several threads.
const PARALLEL_COLUMNS: usize = 4000;

pub(super) struct Outcome {
    /// A step raised its objective, and was not taken.
    pub overshot: bool,
    /// The lanes' gradients need no new pass.
    pub gradients_exact: bool,
}

/// At a step's target.
#[derive(Clone, Copy)]
struct Gap {
    objective: f64,
    /// Infinite where it is not worth computing.
    bound: f64,
    /// The bound or else the estimate, which measures progress.
    distance: f64,
}

impl Newton<'_> {
    fn gap(
        &self,
        certifier: &mut Certifier,
        lane: &Lane,
        step: &Step,
        finding: &Finding,
        is_final: bool,
    ) -> Result<Gap> {
        let objective = finding.sums.loss + lane.alpha * self.set.penalty.value(&step.target.coef);
        let enough = self.settings.tol * self.scale(objective.min(lane.objective));
        let is_near = finding.estimate <= self.settings.tol * objective.max(self.null.high_floor);
        // A small gap means nothing while the minimiser may not exist.
        let is_open = self.recession.is_none() && !finding.sums.near_boundary;
        if is_open
            && (is_near || is_final || self.precision.root.is_some())
            && self.trivial_bound(objective, &step.target, finding) > enough
        {
            let bound = self.bound(certifier, (lane.alpha, step, finding), enough)?;
            return Ok(Gap { objective, bound, distance: bound });
        }
        Ok(Gap { objective, bound: f64::INFINITY, distance: finding.estimate })
    }

    /// For a lane that has taken its step or refused it: whether it stops, its gap, and that gap's scale.
    fn judge(
        &mut self,
        lane: &mut Lane,
        gain: f64,
        finding: &Finding,
        gap: Gap,
        is_final: bool,
    ) -> (Option<Stop>, f64, f64) {
        let (tol, settled) = (self.settings.tol, finding.complete && !self.set.provisional);
        let bound = gap.bound.min(self.trivial_bound(lane.objective, &lane.point, finding));
        let (mut scale, high) =
            (self.scale(lane.objective), lane.objective.max(self.null.high_floor));
        // Where a Gram matrix of all the data ends the progress, the rows can still make more.
        let has_ended = lane.has_failed() && self.sums.rows().is_some() && bound <= tol * high;
        if bound > tol * scale && (has_ended || is_final) {
            scale = high;
        }
        let stop = if self.recession.is_some() {
            (is_final || settled && gain <= tol * scale).then_some(Stop::NoMinimiser)
        } else if finding.sums.near_boundary {
            lane.judge_boundary(
                gain <= SPENT_GAINS[usize::from(self.precision.is_measured)] * self.null.loss,
            )
        } else if bound <= tol * scale {
            Some(Stop::Converged)
        } else {
            let is_gaining =
                self.precision.is_measured && lane.last_step.is_some() && gain > 1e-3 * tol * scale;
            (settled && !is_gaining).then(|| lane.judge_failure(gap.distance)).flatten()
        };
        let is_open = self.recession.is_none() && !finding.sums.near_boundary;
        (stop, if is_open { bound / scale } else { f64::INFINITY }, scale)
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
        let (len, is_final) = (self.penalty.terms().len(), self.is_spent(round));
        let (all_sums, gradients) = self.dual_sums(lanes, &steps)?;
        let examine =
            |k: usize| self.examine(&lanes[k], &steps[k], &all_sums[k], (&gradients, k), is_final);
        let findings = match len >= PARALLEL_COLUMNS {
            true => parallel::map((0..lanes.len()).collect(), examine),
            false => (0..lanes.len()).map(examine).collect(),
        };
        if fresh && round == 1 && lanes.len() > 1 {
            let complete = findings.iter().zip(&steps).filter(|(finding, _)| finding.complete);
            self.learn_sharing_rate(
                &complete
                    .map(|(finding, step)| (finding.estimate, step.decrease))
                    .collect::<Vec<_>>(),
            );
        }

        let mut certifier = Certifier::new(&self.hessian, self.sums);
        let gap = |k: usize| self.gap(&mut certifier, &lanes[k], &steps[k], &findings[k], is_final);
        let gaps = (0..lanes.len()).map(gap).collect::<Result<Vec<Gap>>>()?;

        let (mut unfinished, mut overshot, mut incomplete) = (Vec::new(), false, false);
        let (mut is_misled, mut is_faltering) = (false, false);
        for (k, (mut lane, step)) in lanes.drain(..).zip(steps).enumerate() {
            let (finding, Gap { objective, bound, distance }) = (&findings[k], gaps[k]);
            // The objective is rounded too coarsely to veto the last digits of an exact step.
            let taken = objective <= lane.objective + self.noise(&lane)
                || (self.sums.is_quadratic() && distance.min(finding.estimate) < objective);
            self.adapt_blur(if taken { 1.0 } else { 0.5 });
            let intercept = finding.sums.intercept_gradient;
            if taken {
                let gradient = self.dual_gradient(&gradients, k, intercept);
                lane.evaluation =
                    Evaluation { loss: finding.sums.loss, gradient, ..lane.evaluation };
                (lane.point, lane.objective, lane.last_step) =
                    (step.target, objective, Some((step.decrease, fresh)));
                self.damping = self.ease_damping();
            }
            let (mut stop, gap, scale) =
                self.judge(&mut lane, step.decrease, finding, gaps[k], is_final);
            if stop == Some(Stop::Stalled) && self.can_sharpen() {
                stop = None;
            }
            let Some(stop) = stop.or(is_final.then_some(self.limit(round))) else {
                is_misled |= gap.is_finite()
                    && finding.estimate <= self.settings.tol * scale
                    && distance == bound;
                is_faltering |= lane.is_faltering(self.method.uses_matrix);
                overshot |= !taken;
                incomplete |= !finding.complete || self.set.provisional;
                unfinished.push((lane, k));
                continue;
            };
            if stop == Stop::NoMinimiser && self.recession.is_none() {
                self.recession = Some(self.recession_of(&step.delta.coef)?);
            }
            let report = Solution {
                gap,
                stop,
                objective: lane.objective,
                iterations: round,
                recession: self.recession.clone().unwrap_or_default(),
                ..Solution::at_intercept(0.0, scale)
            };
            solutions[lane.index] = Some(report.moved_to(&lane.point, &self.set.columns));
            if lane.index + 1 == solutions.len() {
                let mut gradient =
                    Point { coef: gradients.lane(k).collect(), ..lane.evaluation.gradient };
                let own = self.set.columns.iter().zip(&lane.evaluation.gradient.coef);
                own.for_each(|(&j, &entry)| gradient.coef[j] = entry);
                let evaluation = Evaluation { gradient, ..lane.evaluation };
                self.origin = Origin {
                    alpha: lane.alpha,
                    point: self.set.widen(&lane.point, len),
                    evaluation,
                };
            }
        }

        if is_faltering && self.sharpen() {
            unfinished.iter_mut().for_each(|(lane, _)| lane.forgive());
        } else if is_misled {
            self.distrust();
        }
        if incomplete {
            self.grow(&mut unfinished, &gradients)?;
        } else if !(unfinished.is_empty() || self.sums.is_quadratic()) {
            self.standing = Standing::Useless;
        }
        lanes.extend(unfinished.into_iter().map(|(lane, _)| lane));
        Ok(Outcome {
            overshot,
            gradients_exact: incomplete && !overshot && self.sums.is_quadratic(),
        })
    }
}
