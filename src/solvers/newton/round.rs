//! The Newton iteration of a block: solve the models, then take the steps or certify them.

use super::lane::{Lane, SLOW_RATE, Step};
use super::line_search::OBJECTIVE_NOISE;
use super::{Newton, Standing};
use crate::runtime::Result;
use crate::solvers::model::{InnerSolution, Subproblem};
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::Point;

/// The relative gap to which a provisional working set is solved.
const ROUGH_TOL: f64 = 2e-2;
/// Unpenalised fits go on to this, which leaves their coefficients at rounding level.
const POLISHED_TOL: f64 = 1e-22;
/// Newton's method rarely takes more rounds, unless its steps lack digits.
const USUAL_ROUNDS: usize = 40;

impl Newton<'_> {
    pub(super) fn scale(&self, objective: f64) -> f64 {
        objective.max(self.null.floor)
    }

    pub(super) fn is_barrier(&self) -> bool {
        self.sums.is_piecewise() && self.sums.is_quadratic()
    }

    pub(super) fn is_spent(&self, round: usize) -> bool {
        round >= self.settings.max_iter || self.method.is_spent()
    }

    /// For a fit that `is_spent`.
    pub(super) fn limit(&self, round: usize) -> Stop {
        if round >= self.settings.max_iter { Stop::MaxIter } else { Stop::Passes }
    }

    /// The gap that the lane's last step should leave.
    fn target(&self, lane: &Lane) -> f64 {
        let tol =
            if self.set.provisional { self.settings.tol.max(ROUGH_TOL) } else { self.settings.tol };
        0.4 * tol * self.scale(lane.objective)
    }

    /// The predicted gap at which the lane's certificate is tried.
    pub(super) fn aim(&self, lane: &Lane) -> f64 {
        let polishes = (self.method.is_polishing() && !self.set.columns.is_empty())
            || (self.tiny && !self.set.provisional);
        let polished = if polishes && !self.rough {
            POLISHED_TOL * self.scale(lane.objective)
        } else {
            f64::INFINITY
        };
        (lane.caution * self.target(lane)).min(polished)
    }

    pub(super) fn spread(&self, lanes: &[Lane]) -> f64 {
        if lanes.len() > 1 { self.sharing_rate } else { 0.0 }
    }

    /// From what was left after each lane's step under a fresh Hessian, and that step's gain.
    pub(super) fn learn_sharing_rate(&mut self, remainders: &[(f64, f64)]) {
        let largest =
            |part: fn(&(f64, f64)) -> f64| remainders.iter().map(part).fold(0.0, f64::max);
        let rate = largest(|pair| pair.0) / largest(|pair| pair.1);
        if rate.is_finite() && !self.sums.is_quadratic() {
            self.sharing_rate = (2.0 * rate).clamp(1e-4, 0.3);
        }
    }

    /// `None` if the Hessian needs a root first.
    pub(super) fn steps(&mut self, lanes: &[Lane], first_round: bool) -> Result<Option<Vec<Step>>> {
        let (root, can_measure) = (self.precision.root.as_ref(), self.can_measure());
        let (hessian, quadratic) = (&self.hessian, self.sums.is_quadratic());
        let penalty = &*self.set.penalty;
        let problem = |index: usize| {
            let lane = &lanes[index];
            let Lane { alpha, point, evaluation, .. } = lane;
            let mut gradient = hessian.centred(evaluation.gradient.clone());
            // A column without curvature is constant, unless rows were left out of the Hessian.
            if !(self.bounds_steps && self.sums.is_piecewise()) && root.is_none() {
                for (entry, &diagonal) in gradient.iter_mut().zip(&hessian.diagonal) {
                    *entry = if diagonal > 0.0 { *entry } else { 0.0 };
                }
            }
            // Steps on a face are exact, but those on blocks must be asked for their digits.
            let polished = self.tiny && !self.rough && !penalty.blocks().is_empty();
            let gap_target = self.target(lane).min(if polished {
                1e-13 * self.scale(lane.objective)
            } else {
                f64::INFINITY
            });
            let limit = lane.fresh_limit(self.target(lane), self.spread(lanes));
            // With the matrix, a precise solve costs little more than a rough one.
            let limit =
                if self.method.uses_matrix { limit.max(1e3 * self.target(lane)) } else { limit };
            Subproblem {
                hessian,
                penalty,
                terms: penalty.terms(),
                alpha: *alpha,
                start: &point.coef,
                gradient,
                loss: evaluation.loss,
                last_step_below: if quadratic { f64::INFINITY } else { limit },
                gap_target,
                keeps_digits: self.sums.is_piecewise(),
                follows_previous: first_round && quadratic,
            }
        };
        let problems: Vec<Subproblem> = (0..lanes.len()).map(problem).collect();
        let mut solutions = match root {
            Some(_) => self.method.solve_exactly(&problems, root, self.monitor)?,
            None => None,
        };
        if solutions.is_none() {
            solutions = self.method.solve(&problems, self.sums, self.monitor)?;
        }
        if solutions.is_none() && (root.is_some() || !can_measure) {
            solutions = self.method.solve_exactly(&problems, None, self.monitor)?;
        }
        let step = |(k, solution): (usize, InnerSolution)| {
            let InnerSolution { target, delta, decrease, miss, subgradient, .. } = solution;
            let lane = &lanes[k];
            let (shift, gain) = hessian.intercept_step(lane.evaluation.gradient.intercept);
            let delta = Point { intercept: hessian.level_shift(&delta) + shift, coef: delta };
            let moved = |j: usize| target[j] - lane.point.coef[j];
            let level = if miss > 0.0 || root.is_some() {
                hessian.level_shift(&(0..target.len()).map(moved).collect::<Vec<_>>()) + shift
            } else {
                delta.intercept
            };
            Step {
                miss,
                subgradient,
                target: Point { coef: target, intercept: lane.point.intercept + level },
                delta,
                precise: decrease <= problems[k].last_step_below,
                decrease: decrease + gain,
            }
        };
        Ok(solutions.map(|all| all.into_iter().enumerate().map(step).collect()))
    }

    /// Whether the step should end within the tolerance, or nothing more can be had.
    fn is_last(&self, lane: &Lane, step: &Step, fresh: bool, spread: f64) -> bool {
        let observed = lane.observed_rate(step.decrease);
        let rate = match (self.sums.is_quadratic(), fresh) {
            (true, _) if self.method.is_polishing() => observed.unwrap_or(1.0),
            (true, _) => 0.0,
            _ if self.sums.is_piecewise() => 1.0,
            (false, true) => lane.fresh_rate(step.decrease, spread),
            (false, false) => lane.stale_rate(step.decrease),
        };
        let at_noise = fresh
            && step.decrease <= OBJECTIVE_NOISE * self.scale(lane.objective)
            && observed.is_none_or(|rate| rate > SLOW_RATE);
        (step.precise && rate * step.decrease <= self.aim(lane)) || at_noise
    }

    /// Iterates until every lane has a solution, and returns them in order.
    pub(super) fn converge(&mut self, mut lanes: Vec<Lane>) -> Result<Vec<Solution>> {
        let mut solutions = vec![None; lanes.len()];
        let mut must_search = false;
        for round in 1.. {
            if round == USUAL_ROUNDS && self.method.uses_matrix {
                self.measure();
            }
            let (mut steps, mut fresh) = self.next_steps(&mut lanes, round == 1)?;
            if round == 2 && lanes.len() > 1 {
                let remainder = |(lane, step): (&Lane, &Step)| {
                    lane.last_step.filter(|last| last.1).map(|last| (step.decrease, last.0))
                };
                self.learn_sharing_rate(
                    &lanes.iter().zip(&steps).filter_map(remainder).collect::<Vec<_>>(),
                );
            }
            if !fresh && self.should_renew(&lanes, &steps) {
                self.standing = Standing::Useless;
                (steps, fresh) = self.next_steps(&mut lanes, false)?;
            }
            let spread = self.spread(&lanes);
            let ready = !must_search
                && lanes
                    .iter()
                    .zip(&steps)
                    .all(|(lane, step)| self.is_last(lane, step, fresh, spread));
            if !ready && !self.is_spent(round) {
                // The next Hessian should suit the lane that has furthest to go.
                let distance = |k: usize| steps[k].decrease / self.aim(&lanes[k]);
                let watched = (0..lanes.len()).max_by(|&a, &b| distance(a).total_cmp(&distance(b)));
                self.search(&mut lanes, &steps, watched.unwrap_or(0), fresh)?;
                must_search = false;
                continue;
            }
            let outcome = self.certify(&mut lanes, steps, round, fresh, &mut solutions)?;
            if lanes.is_empty() {
                break;
            }
            must_search = outcome.overshot;
            if !outcome.gradients_exact {
                self.evaluate(&mut lanes)?;
            }
        }
        Ok(solutions.into_iter().flatten().collect())
    }
}
