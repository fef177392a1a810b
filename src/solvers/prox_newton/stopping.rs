//! What follows from a step's duality gap: a solution, more columns, or more digits.

use super::ProxNewton;
use crate::objective::{Evaluation, Point};
use crate::runtime::Result;
use crate::solvers::certificate::Certifier;
use crate::solvers::model::{DualCheck, Lane, Step, WarmStart};
use crate::solvers::{Solution, Stop};

/// Certificates in a row that may fail without progress.
const PATIENCE: usize = 4;
/// Along a recession direction, gains are spent below these shares of the null loss: on the Gram matrix,
/// and on a root, whose weak directions have less exact gradients.
const SPENT_GAINS: [f64; 2] = [1e-13, 1e-11];

#[derive(Clone, Copy)]
pub struct Round {
    pub number: usize,
    pub is_fresh: bool,
    /// Why this is the last one, if it is.
    pub limit: Option<Stop>,
}

/// One alpha's failed certificates.
#[derive(Clone)]
pub struct Patience {
    /// Shrinks the predicted gap at which to try a certificate, after each one that failed.
    pub caution: f64,
    best_gap: f64,
    last_objective: f64,
    failures: usize,
    on_boundary: usize,
}

impl Patience {
    pub fn new() -> Self {
        let (best_gap, last_objective) = (f64::INFINITY, f64::INFINITY);
        Self { caution: 1.0, best_gap, last_objective, failures: 0, on_boundary: 0 }
    }

    /// Counts a failure on a complete working set, and tells whether the fit has stalled. It has not while
    /// the gap falls, or the objective does by more than the `tolerance`.
    fn has_stalled(&mut self, gap: f64, objective: f64, tolerance: f64) -> bool {
        let fall = std::mem::replace(&mut self.last_objective, objective) - objective;
        let is_progress = gap < 0.7 * self.best_gap || (fall > tolerance && fall.is_finite());
        self.failures = if is_progress { 0 } else { self.failures + 1 };
        (self.best_gap, self.on_boundary, self.caution) =
            (self.best_gap.min(gap), 0, 0.1 * self.caution);
        self.failures > PATIENCE
    }
}

/// At a step's target.
#[derive(Clone, Copy)]
struct Gap {
    /// Infinite where it is not worth computing.
    bound: f64,
    /// The bound or else the estimate, which measures progress.
    distance: f64,
}

impl ProxNewton<'_> {
    /// A small gap means nothing while the minimiser may not exist.
    fn has_gap(&self, check: &DualCheck) -> bool {
        self.minimiser.recession().is_none() && !check.sums.near_boundary
    }

    /// The bound from the dual point 0, which is always feasible: the objective, and its rounding.
    fn trivial_bound(&self, objective: f64, point: &Point, check: &DualCheck) -> f64 {
        let of_gram = if self.sums.properties().has_rows() { 0.0 } else { check.sums.loss_gap };
        (objective.sqrt() + (0.5 * self.model.rounding(self.sums, point)).sqrt()).powi(2) + of_gram
    }

    fn gap(
        &self,
        certifier: &mut Certifier,
        lane: &Lane,
        step: &Step,
        check: &DualCheck,
        is_final: bool,
    ) -> Result<Gap> {
        let (context, objective) = (self.model.context, check.objective);
        let enough = context.job.settings.tol * context.scale(objective.min(lane.objective));
        let is_near =
            check.estimate <= context.job.settings.tol * objective.max(context.high_floor);
        if self.has_gap(check)
            && (is_near || is_final || self.model.cache.root.is_some())
            && self.trivial_bound(objective, &step.target, check) > enough
        {
            let bound = self.model.bound(certifier, step, check, enough)?;
            return Ok(Gap { bound, distance: bound });
        }
        Ok(Gap { bound: f64::INFINITY, distance: check.estimate })
    }

    /// For a lane that has taken its step or refused it: whether it stops, its gap, and that gap's scale.
    fn judge(
        &mut self,
        lane: &Lane,
        gain: f64,
        check: &DualCheck,
        gap: Gap,
        is_final: bool,
    ) -> (Option<Stop>, f64, f64) {
        let (context, is_measured) = (self.model.context, self.model.cache.is_measured);
        let (tol, is_settled) =
            (context.job.settings.tol, check.is_complete && !self.model.set.provisional);
        let bound = gap.bound.min(self.trivial_bound(lane.objective, &lane.point, check));
        let (low, high) = (context.scale(lane.objective), lane.objective.max(context.high_floor));
        let (has_gap, patience) = (self.has_gap(check), &mut self.patience[lane.index]);
        // Where a Gram matrix of all the data ends the progress, the rows can still make more.
        let has_ended =
            patience.failures > 0 && self.sums.properties().has_rows() && bound <= tol * high;
        let scale = if bound > tol * low && (has_ended || is_final) { high } else { low };
        let stop = if self.minimiser.recession().is_some() {
            (is_final || is_settled && gain <= tol * scale).then_some(Stop::NoMinimiser)
        } else if check.sums.near_boundary {
            // Near a minimiser no step takes most of the slope from a row, so such steps should end
            // before their gains do.
            patience.on_boundary +=
                usize::from(gain <= SPENT_GAINS[usize::from(is_measured)] * context.null.loss);
            (patience.on_boundary >= PATIENCE - 1).then_some(Stop::NoMinimiser)
        } else if bound <= tol * scale {
            Some(Stop::Converged)
        } else {
            let is_gaining = is_measured && lane.last_step.is_some() && gain > 1e-3 * tol * scale;
            // One step solves least squares, so a slow fall there means that the steps lack digits.
            let lacks_digits = self.sums.properties().is_quadratic() && !is_measured;
            let fall = if lacks_digits { f64::INFINITY } else { tol * scale };
            let has_stalled = is_settled
                && !is_gaining
                && patience.has_stalled(gap.distance, lane.objective, fall);
            (has_stalled && !self.model.can_raise_precision(self.sums)).then_some(Stop::Stalled)
        };
        (stop, if has_gap { bound / scale } else { f64::INFINITY }, scale)
    }

    /// Takes each lane's step and checks it on all columns. Finished lanes move to `solutions`, and the
    /// working set grows for the others if it must. Tells whether a step was refused.
    pub(super) fn certify(
        &mut self,
        lanes: &mut Vec<Lane>,
        steps: Vec<Step>,
        round: Round,
        solutions: &mut [Option<Solution>],
        start: &mut WarmStart,
    ) -> Result<bool> {
        let (is_final, watches) = (round.limit.is_some(), self.may_recede(lanes[0].alpha));
        let (checks, gradients) =
            self.model.check(self.sums, (lanes, &steps), watches, is_final)?;
        let mut certifier = Certifier::new(&self.model.cache.hessian, self.sums);
        let gap = |k: usize| self.gap(&mut certifier, &lanes[k], &steps[k], &checks[k], is_final);
        let gaps = (0..lanes.len()).map(gap).collect::<Result<Vec<Gap>>>()?;

        let (context, is_quadratic) = (self.model.context, self.sums.properties().is_quadratic());
        let (mut unfinished, mut overshot, mut is_incomplete, mut is_misled) =
            (Vec::new(), false, false, false);
        for (k, (mut lane, step)) in lanes.drain(..).zip(steps).enumerate() {
            let (check, Gap { bound, distance }) = (&checks[k], gaps[k]);
            // The objective is rounded too coarsely to veto the last digits of an exact step.
            let is_taken = check.objective <= lane.objective + self.noise(&lane)
                || (is_quadratic && distance.min(check.estimate) < check.objective);
            self.damper.adapt_smoothing(if is_taken { 1.0 } else { 0.5 });
            if is_taken {
                let gradient =
                    self.model.dual_gradient(&gradients, k, check.sums.intercept_gradient);
                lane.evaluation = Evaluation { loss: check.sums.loss, gradient, ..lane.evaluation };
                (lane.point, lane.objective) = (step.target, check.objective);
                lane.last_step = Some((step.decrease, round.is_fresh));
                self.damper.ease_damping();
            }
            let (mut stop, gap, scale) = self.judge(&lane, step.decrease, check, gaps[k], is_final);
            if watches && stop.or(round.limit).is_some_and(|stop| stop != Stop::Converged) {
                stop = self.decide_separation(stop, [&step.delta, &lane.point])?;
            }
            let Some(stop) = stop.or(round.limit) else {
                is_misled |= gap.is_finite()
                    && check.estimate <= context.job.settings.tol * scale
                    && distance == bound;
                is_incomplete |= !check.is_complete || self.model.set.provisional;
                overshot |= !is_taken;
                unfinished.push((lane, k));
                continue;
            };
            let recession = self.minimiser.recession().map_or(Vec::new(), <[_]>::to_vec);
            let gap = if stop == Stop::NoMinimiser { f64::INFINITY } else { gap };
            let (objective, iterations, set) = (lane.objective, round.number, &self.model.set);
            let report = Solution {
                gap,
                stop,
                objective,
                iterations,
                recession,
                ..Solution::at_intercept(0.0, scale)
            };
            solutions[lane.index] = Some(report.moved_to(&lane.point, &set.columns));
            if lane.index + 1 == solutions.len() {
                let mut gradient =
                    Point { coef: gradients.lane(k).collect(), ..lane.evaluation.gradient };
                set.columns
                    .iter()
                    .zip(&lane.evaluation.gradient.coef)
                    .for_each(|(&j, &own)| gradient.coef[j] = own);
                let point = set.widen(&lane.point, context.n_coefficients());
                *start = WarmStart {
                    alpha: lane.alpha,
                    point,
                    evaluation: Evaluation { gradient, ..lane.evaluation },
                };
            }
        }

        // More digits are dear without a matrix.
        let most = if self.model.planner.uses_matrix { 1 } else { PATIENCE };
        let is_faltering =
            unfinished.iter().any(|(lane, _)| self.patience[lane.index].failures > most);
        if is_faltering && self.model.raise_precision(self.sums) {
            for (lane, _) in &mut unfinished {
                let patience = &mut self.patience[lane.index];
                (patience.failures, patience.best_gap, lane.last_step) = (0, f64::INFINITY, None);
            }
        } else if is_misled {
            self.model.lower_trust(self.sums);
        }
        if is_incomplete {
            self.model.grow(self.sums, &mut unfinished, &gradients)?;
        } else if !(unfinished.is_empty() || is_quadratic) {
            self.model.outdate();
        }
        lanes.extend(unfinished.into_iter().map(|(lane, _)| lane));
        // Under least squares, X' t is the gradient itself.
        if !(lanes.is_empty() || is_incomplete && !overshot && is_quadratic) {
            self.model.evaluate(self.sums, lanes)?;
        }
        Ok(overshot)
    }
}
