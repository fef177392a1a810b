//! What follows from a step's duality gap: a solution, more columns, or more digits.

use super::lane::{Lane, Step};
use super::line_search::OBJECTIVE_NOISE;
use super::{Newton, Origin, Standing};
use crate::design::Batch;
use crate::prox::Penalty;
use crate::runtime::{Result, parallel};
use crate::solvers::certificate::{Certifier, DualPoint};
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::{DualSums, Evaluation, Move, Point};
use crate::solvers::working_set::select;

/// A recession's gains are spent below these shares of the null loss: on the Gram matrix, and on a
/// root, whose weak directions have less exact gradients.
const SPENT_GAINS: [f64; 2] = [1e-13, 1e-11];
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
    /// At the step's target.
    pub sums: DualSums,
    /// Of F - D there.
    pub estimate: f64,
    /// Whether no column outside the working set should move.
    pub complete: bool,
    /// On the working set and those columns; empty if they are too many.
    coef: Vec<f64>,
    gradient: Vec<f64>,
    extended: Option<Box<dyn Penalty>>,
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

    /// The sums of each step's dual point, and X' t over all columns.
    pub(super) fn dual_sums(
        &mut self,
        lanes: &[Lane],
        steps: &[Step],
    ) -> Result<(Vec<DualSums>, Batch)> {
        // Rounding takes a target off the end of its step, which large terms that cancel would show.
        let mut at_targets = Vec::new();
        if self.sums.is_compensated() {
            let delta = &Point { coef: vec![0.0; self.set.columns.len()], intercept: 0.0 };
            let stays: Vec<Move> =
                steps.iter().map(|step| Move { start: &step.target, delta }).collect();
            at_targets = self.sums.dual_sums(&stays, false)?.0;
        }
        let moves = lanes
            .iter()
            .zip(steps)
            .map(|(lane, step)| Move { start: &lane.point, delta: &step.delta });
        let (mut sums, gradients) =
            self.sums.dual_sums(&moves.collect::<Vec<_>>(), self.may_recede(lanes[0].alpha))?;
        for (sums, DualSums { loss, .. }) in sums.iter_mut().zip(at_targets) {
            (sums.loss, sums.loss_gap) = (loss, sums.loss_gap + (loss - sums.loss));
        }
        Ok((sums, gradients))
    }

    fn dual_point<'f>(&'f self, alpha: f64, step: &Step, finding: &'f Finding) -> DualPoint<'f> {
        let Finding { sums, coef, gradient, extended, .. } = finding;
        let rounding = match self.sums.is_compensated() {
            true => 0.0,
            false => self.hessian.rounding(&step.target.coef, 0.0),
        };
        let penalty = &**extended.as_ref().unwrap_or(&self.set.penalty);
        DualPoint { penalty, alpha, coef, gradient, sums: *sums, rounding }
    }

    /// A bound on F - D, no tighter than is `enough`.
    pub(super) fn bound(
        &self,
        certifier: &mut Certifier,
        (alpha, step, finding): (f64, &Step, &Finding),
        enough: f64,
    ) -> Result<f64> {
        if finding.coef.len() < self.set.columns.len() + usize::from(!finding.complete) {
            return Ok(f64::INFINITY);
        }
        let point = self.dual_point(alpha, step, finding);
        match self
            .precision
            .root
            .as_ref()
            .filter(|_| step.subgradient.len() == self.set.columns.len())
        {
            Some(root) => Ok(certifier.bound_by_root(&point, root, &step.subgradient)),
            None => certifier.bound(&point, enough),
        }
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
        let (sums, estimate) = (DualSums { loss, loss_gap, ..*sums }, f64::INFINITY);
        let mut finding = Finding {
            sums,
            estimate,
            complete,
            coef: Vec::new(),
            gradient: Vec::new(),
            extended: None,
        };
        if violators.len() <= MOST_TOLERABLE_VIOLATORS || is_final {
            slopes.extend(violators.iter().map(|&j| gradients.get(lane, j)));
            finding.coef = [&step.target.coef[..], &vec![0.0; violators.len()]].concat();
            finding.gradient = slopes;
            finding.extended = (!complete)
                .then(|| self.penalty.restricted(&[&self.set.columns[..], &violators].concat()));
            finding.estimate = self.dual_point(alpha, step, &finding).estimate(&self.hessian);
        }
        finding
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

        let (mut certifier, mut gaps, mut unconfirmed) =
            (Certifier::new(&self.hessian, self.sums), Vec::new(), false);
        for ((lane, step), finding) in lanes.iter().zip(&steps).zip(&findings) {
            let objective =
                finding.sums.loss + lane.alpha * self.set.penalty.value(&step.target.coef);
            let enough = tol * self.scale(objective.min(lane.objective));
            let high = tol * objective.max(self.null.high_floor);
            let is_due = finding.estimate <= high || is_final || self.precision.root.is_some();
            let is_open =
                self.recession.is_none() && !finding.sums.near_boundary && objective > enough;
            // An estimate above the tolerance only measures progress.
            let gap = match is_due && is_open {
                true => self.bound(&mut certifier, (lane.alpha, step, finding), enough)?,
                false => {
                    if is_due {
                        f64::INFINITY
                    } else {
                        finding.estimate
                    }
                }
            };
            unconfirmed |= is_open && finding.estimate <= enough && gap > enough;
            if std::env::var("T").is_ok() {
                eprintln!(
                    "cert r{round} a {:.2e} F {objective:.10e} est {:.1e} gap {gap:.1e} lg {:.1e} cl {:.1e} dec {:.1e} nb {} meas {} comp {} k {}",
                    lane.alpha,
                    finding.estimate,
                    finding.sums.loss_gap,
                    finding.sums.clamped,
                    step.decrease,
                    finding.sums.near_boundary,
                    self.precision.is_measured,
                    self.sums.is_compensated(),
                    self.set.columns.len()
                );
            } // TRACE
            gaps.push((objective, gap, is_due));
        }
        // Only the rows can measure what a Gram matrix of all the data has lost.
        let is_lost = unconfirmed && !self.distrust() && self.sums.rows().is_none();
        let spent = SPENT_GAINS[usize::from(self.precision.is_measured)] * self.null.loss;

        let (mut unfinished, mut overshot, mut incomplete) = (Vec::new(), false, false);
        for (k, (mut lane, step)) in lanes.drain(..).zip(steps).enumerate() {
            let (Finding { sums, complete, .. }, (objective, gap, is_bound)) =
                (&findings[k], gaps[k]);
            // The objective is rounded too coarsely to veto the last digits of an exact step.
            let taken = objective <= lane.objective + OBJECTIVE_NOISE * self.scale(lane.objective)
                || (self.sums.is_quadratic() && gap.min(findings[k].estimate) < objective);
            self.adapt_blur(if taken { 1.0 } else { 0.5 });
            if taken {
                let gradient = self.dual_gradient(&gradients, k, sums.intercept_gradient);
                lane.evaluation = Evaluation { loss: sums.loss, gradient, ..lane.evaluation };
                (lane.point, lane.objective, lane.last_step) =
                    (step.target, objective, Some((step.decrease, fresh)));
            }
            // The dual point 0 is always feasible, and its gap is F.
            let (gap, mut scale) = (gap.min(lane.objective), self.scale(lane.objective));
            let high = lane.objective.max(self.null.high_floor);
            let is_bound = is_bound || gap == lane.objective;
            if (is_final || lane.has_failed() && self.sums.rows().is_some())
                && is_bound
                && gap > tol * scale
            {
                scale = if gap <= tol * high || is_final { high } else { scale };
            }
            let gap = gap / scale;

            let settled = *complete && !self.set.provisional;
            let mut verdict = match () {
                _ if self.recession.is_some() => (settled && step.decrease <= tol * scale
                    || is_final)
                    .then_some(Stop::NoMinimiser),
                _ if sums.near_boundary => lane.judge_boundary(step.decrease <= spent),
                _ if is_lost && gap > tol => Some(Stop::Stalled),
                _ if settled || gap <= tol => lane.judge(gap, tol),
                _ => None,
            };
            if verdict.is_none_or(|stop| stop == Stop::Stalled)
                && lane.is_faltering()
                && (self.method.uses_matrix || verdict.is_some())
                && (self.measure()
                    || (self.precision.is_measured
                        && self.precision.root.is_none()
                        && self.can_measure()))
            {
                verdict = None;
                lane.forgive();
            }
            let Some(stop) = verdict.or(is_final.then_some(self.limit(round))) else {
                (overshot, incomplete) = (overshot || !taken, incomplete || !settled);
                unfinished.push((lane, k));
                continue;
            };
            // A small gap means nothing while the minimiser may not exist.
            let gap =
                if stop == Stop::NoMinimiser || sums.near_boundary { f64::INFINITY } else { gap };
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
