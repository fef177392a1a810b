//! The duality gap after a step, and what follows from it.
//!
//! The dual point is the quadratic model's gradient at the model's minimum. It is feasible by
//! construction, so the gap is of second order in the error, as F - F* is. The usual rescaled
//! residual gives a gap of first order, and so needs twice the digits.

use super::lane::{Lane, Step};
use super::line_search::OBJECTIVE_NOISE;
use super::{Newton, Origin, Standing};
use crate::design::Batch;
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::runtime::{Result, parallel};
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::{DualSums, Evaluation, Move, Point};
use crate::solvers::working_set::select;

/// With more columns than this missing, the gap is not worth computing.
const MOST_TOLERABLE_VIOLATORS: usize = 8;
/// From this many columns on, the lanes are examined on several threads.
const PARALLEL_COLUMNS: usize = 4000;

pub(super) struct Outcome {
    /// A step raised its objective, and was not taken.
    pub overshot: bool,
    /// The lanes' gradients need no new pass.
    pub gradients_exact: bool,
}

/// What a lane's dual point shows.
pub(super) struct Finding {
    /// The loss, and F - D, at the step's target.
    pub loss: f64,
    pub gap: f64,
    /// Whether no column outside the working set should move.
    pub complete: bool,
}

impl Newton<'_> {
    /// X' t on the working set, with t's mean.
    fn dual_gradient(&self, gradients: &Batch, lane: usize, intercept: f64) -> Point {
        Point {
            coef: self.set.columns.iter().map(|&j| gradients.get(lane, j)).collect(),
            intercept,
        }
    }

    fn entry_strengths(&self, gradients: &Batch, lane: usize) -> Vec<f64> {
        self.penalty.entry_strengths(&gradients.lane(lane).collect::<Vec<_>>())
    }

    pub(super) fn examine(
        &self,
        &Lane { alpha, ref point, .. }: &Lane,
        step: &Step,
        sums: &DualSums,
        (gradients, lane): (&Batch, usize),
        is_final: bool,
    ) -> Finding {
        let mut slopes =
            self.hessian.centred(self.dual_gradient(gradients, lane, sums.intercept_gradient));
        // The sums are at the end of `delta`. From there to the target, the gap is a squared distance.
        let (mut loss, mut loss_gap) = (sums.loss, sums.loss_gap.abs());
        if step.miss > 0.0 {
            let beyond =
                |j: usize| slopes[j] * (step.target.coef[j] - point.coef[j] - step.delta.coef[j]);
            let along: f64 = (0..slopes.len()).map(beyond).sum();
            let curved = (loss_gap.sqrt() + step.miss.sqrt()).powi(2);
            (loss, loss_gap) = (loss + along, curved);
        }
        let mut violators = Vec::new();
        if self.set.columns.len() < self.penalty.terms().len() {
            let mut strengths = self.entry_strengths(gradients, lane);
            self.set.columns.iter().for_each(|&j| strengths[j] = 0.0);
            violators.extend((0..strengths.len()).filter(|&j| strengths[j] > alpha));
        }
        let complete = violators.is_empty();
        if violators.len() > MOST_TOLERABLE_VIOLATORS && !is_final {
            return Finding { loss, gap: f64::INFINITY, complete };
        }
        slopes.extend(violators.iter().map(|&j| gradients.get(lane, j)));
        let padded = |values: &[f64]| [values, &vec![0.0; violators.len()]].concat();
        let extended = (!complete)
            .then(|| self.penalty.restricted(&[&self.set.columns[..], &violators].concat()));
        let penalty = extended.as_ref().unwrap_or(&self.set.penalty);
        let penalty_gap = penalty.gap(
            alpha,
            &padded(&step.target.coef),
            &slopes,
            &padded(&self.hessian.softness),
            sums.loss,
        );
        // The intercept is charged as any unpenalised coefficient is.
        let intercept_gap =
            self.hessian.intercept_step(sums.intercept_gradient).1 / NOISE_CURVATURE;
        Finding { loss, gap: loss_gap + intercept_gap + penalty_gap, complete }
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
        let (len, tol, is_final) =
            (self.penalty.terms().len(), self.settings.tol, self.is_spent(round));
        let free =
            self.set.penalty.terms().iter().filter(|term| term.scaled(lanes[0].alpha).can_escape());
        let escapes =
            free.count() > self.sums.intercepts().len() || self.set.penalty.has_free_level();
        let watch_boundary = !self.sums.is_quadratic() && (self.intercept_escapes || escapes);
        let moves: Vec<Move> = lanes
            .iter()
            .zip(&steps)
            .map(|(lane, step)| Move { start: &lane.point, delta: &step.delta })
            .collect();
        let (all_sums, gradients) = self.sums.dual_sums(&moves, watch_boundary)?;

        let examine =
            |k: usize| self.examine(&lanes[k], &steps[k], &all_sums[k], (&gradients, k), is_final);
        let findings = match len >= PARALLEL_COLUMNS {
            true => parallel::map((0..lanes.len()).collect(), examine),
            false => (0..lanes.len()).map(examine).collect(),
        };
        if fresh && round == 1 && lanes.len() > 1 {
            let complete = findings.iter().zip(&steps).filter(|(finding, _)| finding.complete);
            self.learn_sharing_rate(
                &complete.map(|(finding, step)| (finding.gap, step.decrease)).collect::<Vec<_>>(),
            );
        }

        let (mut unfinished, mut overshot, mut incomplete) = (Vec::new(), false, false);
        for (k, (mut lane, step)) in lanes.drain(..).zip(steps).enumerate() {
            let (sums, Finding { loss, gap, complete }) = (&all_sums[k], &findings[k]);
            let objective = loss + lane.alpha * self.set.penalty.value(&step.target.coef);
            // The objective is rounded too coarsely to veto the last digits of an exact step.
            let taken = objective <= lane.objective + OBJECTIVE_NOISE * self.scale(lane.objective)
                || (self.sums.is_quadratic() && *gap < objective);
            self.adapt_blur(if taken { 1.0 } else { 0.5 });
            if taken {
                let gradient = self.dual_gradient(&gradients, k, sums.intercept_gradient);
                lane.evaluation = Evaluation { loss: *loss, gradient, ..lane.evaluation };
                (lane.point, lane.objective, lane.last_step) =
                    (step.target, objective, Some((step.decrease, fresh)));
            }
            // The dual point 0 is always feasible, and its gap is F.
            let scale = self.scale(lane.objective);
            let gap = gap.min(lane.objective) / scale;

            let settled = *complete && !self.set.provisional;
            let verdict =
                if settled || gap <= tol { lane.judge(gap, tol, sums.near_boundary) } else { None };
            let Some(stop) = verdict.or(is_final.then_some(Stop::MaxIter)) else {
                (overshot, incomplete) = (overshot || !taken, incomplete || !settled);
                unfinished.push((lane, k));
                continue;
            };
            // A small gap means nothing while the minimiser may not exist.
            let unproven = stop == Stop::NoMinimiser || (sums.near_boundary && gap <= tol);
            let gap = if unproven { f64::INFINITY } else { gap };
            let report = Solution {
                gap,
                stop,
                objective: lane.objective,
                iterations: round,
                ..Solution::at_intercept(0.0, scale)
            };
            solutions[lane.index] = Some(report.moved_to(&lane.point, &self.set.columns));
            if lane.index + 1 == solutions.len() {
                let gradient = match taken {
                    true => Point {
                        coef: gradients.lane(k).collect(),
                        intercept: sums.intercept_gradient,
                    },
                    false => self.set.widen(&lane.evaluation.gradient, len),
                };
                let evaluation = Evaluation { gradient, ..lane.evaluation };
                self.origin = Origin {
                    alpha: lane.alpha,
                    point: self.set.widen(&lane.point, len),
                    evaluation,
                };
            }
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

    /// Admits the most urgent columns. Each lane comes with its place in `gradients`.
    pub(super) fn grow(&mut self, lanes: &mut [(Lane, usize)], gradients: &Batch) -> Result<()> {
        let len = self.penalty.terms().len();
        let (mut needed, mut urges) = (vec![false; len], vec![0.0f64; len]);
        for (lane, k) in lanes.iter() {
            self.set
                .columns
                .iter()
                .zip(&lane.point.coef)
                .for_each(|(&j, &w)| needed[j] |= w != 0.0);
            urges
                .iter_mut()
                .zip(self.entry_strengths(gradients, *k))
                .for_each(|(urge, strength)| *urge = urge.max(strength / lane.alpha));
        }
        // Where more columns must move together than were admitted, the support stops growing.
        let support = needed.iter().filter(|&&needed| needed).count();
        let stuck = self.support.replace(support).is_some_and(|last| support <= last);
        if stuck && self.set.provisional && !self.penalty.blocks().is_empty() {
            self.set.columns.iter().for_each(|&j| needed[j] = true);
        }
        let alpha = lanes[0].0.alpha;
        let (mut chosen, provisional) = select(self.penalty, alpha, needed, &urges, self.growth);
        // Near the end the set only grows, so that it cannot cycle.
        if !self.set.provisional {
            self.set.columns.iter().for_each(|&j| chosen[j] = true);
        }
        let former = self.set.columns.clone();
        self.refocus(chosen, provisional, alpha, lanes.len())?;
        let mut full = Point { coef: urges, intercept: 0.0 };
        for (lane, k) in lanes {
            full.coef.fill(0.0);
            former.iter().zip(&lane.point.coef).for_each(|(&j, &w)| full.coef[j] = w);
            lane.point.coef = self.set.narrow(&full).coef;
            lane.evaluation.gradient =
                self.dual_gradient(gradients, *k, lane.evaluation.gradient.intercept);
            lane.last_step = None;
        }
        Ok(())
    }
}
