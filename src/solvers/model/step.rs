//! The step to the model's minimum, with as many digits as it takes.

use super::hessian_cache::State;
use super::{Lane, QuadraticModel, Regularisation, Step};
use crate::kernels::minus;
use crate::objective::{Curvature, Point, Sums};
use crate::runtime::Result;
use crate::solvers::subproblem::{Subproblem, SubproblemSolution, solve_exactly};

/// The share of the tolerance that a last step aims at.
pub(super) const GAP_SHARE: f64 = 0.4;
/// The relative gap to which a provisional working set is solved.
const ROUGH_TOL: f64 = 2e-2;
/// The share of the least objective by which a root's rows are damped. That keeps it finite, and moves no
/// certificate.
pub const LEAST_DAMPING: f64 = 1e-18;
/// A plain pass leaves a direction's slope off by eps times this condition number, or more.
const PLAIN_CONDITION: f64 = 1e11;
/// Beyond this condition number, rows may have lost their curvature to a start far out.
const SATURATED_CONDITION: f64 = 1e6;

#[derive(Clone, Copy, Default)]
pub struct Request {
    pub tol: f64,
    /// What `tol` is relative to, if not each lane's objective.
    pub scale: Option<f64>,
    /// Whether the model is too far from the loss for its last digits to matter.
    pub is_inexact: bool,
    pub regularisation: Regularisation,
    pub is_first_round: bool,
    /// Whether lanes whose rows have lost their curvature go back to the null model.
    pub may_restart: bool,
}

impl QuadraticModel<'_> {
    fn scale_of(&self, lane: &Lane, request: &Request) -> f64 {
        request.scale.unwrap_or(self.context.scale(lane.objective))
    }

    /// The gap that the lane's last step should leave.
    pub fn gap_target(&self, lane: &Lane, request: &Request) -> f64 {
        let tol = if self.set.provisional { request.tol.max(ROUGH_TOL) } else { request.tol };
        GAP_SHARE * tol * self.scale_of(lane, request)
    }

    /// Whether the problem is smooth and unpenalised, and so is solved to rounding level.
    pub fn is_polishing(&self) -> bool {
        self.planner.work.is_smooth && self.planner.work.is_unpenalised
    }

    /// Each lane's step, and whether its Hessian is from this round's points.
    pub fn steps(
        &mut self,
        sums: &mut dyn Sums,
        lanes: &mut [Lane],
        mut request: Request,
    ) -> Result<(Vec<Step>, bool)> {
        loop {
            let is_fresh = self.prepare_hessian(sums, request.regularisation)?;
            if self.cache.condition() > SATURATED_CONDITION
                && std::mem::take(&mut request.may_restart)
            {
                let coef = self.set.penalty.terms().iter().map(|term| term.null_value()).collect();
                let null = Point { coef, intercept: self.context.null.intercept };
                lanes.iter_mut().for_each(|lane| lane.point = null.clone());
            } else if self.needs_compensation(sums, lanes, &request) {
                self.context.job.monitor.log(|| "terms cancel: compensated sums".into());
                sums.compensate();
                (self.cache.root, self.cache.null_space) = (None, None);
            } else if let Some(steps) = self.solve(sums, lanes, &request)? {
                return Ok((steps, is_fresh));
            } else {
                self.measure(sums);
                // The Hessian that was too weak is still the one to measure.
                self.cache.state = if is_fresh { State::Usable } else { State::Outdated };
                continue;
            }
            self.outdate();
            self.evaluate(sums, lanes)?;
            lanes.iter_mut().for_each(|lane| lane.last_step = None);
        }
    }

    fn prepare_hessian(
        &mut self,
        sums: &mut dyn Sums,
        mut regularisation: Regularisation,
    ) -> Result<bool> {
        let (data, is_measured) = (sums.properties(), self.cache.is_measured);
        let switched = self.planner.reconsider(sums);
        let uses_matrix = self.planner.uses_matrix;
        // Only a matrix of a smooth loss is worth keeping after a step.
        if switched || !(data.is_quadratic() || (uses_matrix && !data.is_uneven())) {
            self.outdate();
        }
        if is_measured {
            regularisation.damping = regularisation.damping.max(LEAST_DAMPING * self.context.floor);
        }
        // A root needs curvature along every direction that X has.
        let tails = !self.bounds_steps || is_measured;
        let is_new = self.cache.prepare(
            sums,
            &mut self.solver,
            regularisation,
            (self.set.columns.len(), uses_matrix, tails),
        )?;
        if is_measured && self.cache.root.is_none() && uses_matrix {
            self.cache.take_root(sums, regularisation)?;
        }
        Ok(is_new || data.is_quadratic())
    }

    fn needs_compensation(&self, sums: &dyn Sums, lanes: &[Lane], request: &Request) -> bool {
        let (data, tol) = (sums.properties(), request.tol);
        let is_rounded = |lane: &Lane| {
            // Rounding costs its square where the loss is curved, and its size where that is linear.
            let (curved, scale) = (self.rounding(sums, &lane.point), self.scale_of(lane, request));
            let linear = (curved / self.cache.hessian.total).sqrt();
            match data.curvature {
                Curvature::Barrier => curved.max(linear) > 1e-2 * tol * scale,
                // A line search needs digits of the objective.
                _ => curved > 1e-8 * tol * scale || (data.is_uneven() && linear > 1e-9 * scale),
            }
        };
        !data.is_compensated
            && self.cache.root.is_some()
            && (self.cache.wants_compensation
                || self.cache.condition() > PLAIN_CONDITION
                || lanes.iter().any(is_rounded))
    }

    /// `None` if the Hessian needs a root first.
    fn solve(
        &mut self,
        sums: &dyn Sums,
        lanes: &[Lane],
        request: &Request,
    ) -> Result<Option<Vec<Step>>> {
        let (hessian, root, penalty) =
            (&self.cache.hessian, self.cache.root.as_ref(), &*self.set.penalty);
        let (data, monitor) = (sums.properties(), self.context.job.monitor);
        // Steps on an active set are exact, but those on blocks must be asked for their digits.
        let polishes =
            self.planner.sizes.is_tiny && !request.is_inexact && !penalty.blocks().is_empty();
        let problem = |index: usize| {
            let (lane, target) = (&lanes[index], self.gap_target(&lanes[index], request));
            let mut gradient = hessian.centred(lane.evaluation.gradient.clone());
            // A column without curvature is constant, unless rows were left out of the Hessian.
            if !(self.bounds_steps && data.is_uneven()) && root.is_none() {
                let entries = gradient.iter_mut().zip(&hessian.diagonal);
                entries.for_each(|(entry, &diagonal)| {
                    *entry = if diagonal > 0.0 { *entry } else { 0.0 }
                });
            }
            // With the matrix, a precise solve costs little more than a rough one.
            let least = if self.planner.uses_matrix { 1e3 * target } else { 0.0 };
            let limit = lane.fresh_limit(target, lanes.len()).max(least);
            Subproblem {
                hessian,
                penalty,
                terms: penalty.terms(),
                alpha: lane.alpha,
                start: &lane.point.coef,
                gradient,
                loss: sums.shrinking_cost(request.scale.unwrap_or(lane.evaluation.loss), target),
                last_step_below: if data.is_quadratic() { f64::INFINITY } else { limit },
                gap_target: if polishes {
                    target.min(1e-13 * self.scale_of(lane, request))
                } else {
                    target
                },
                keeps_digits: data.is_uneven(),
                follows_previous: request.is_first_round && data.is_quadratic(),
            }
        };
        let problems: Vec<Subproblem> = (0..lanes.len()).map(problem).collect();
        let (is_polishing, can_measure, mut solutions) =
            (self.is_polishing(), self.can_measure(sums), None);
        if root.is_some() {
            solutions = solve_exactly(&problems, root, is_polishing, monitor)?;
        }
        if solutions.is_none() {
            solutions = self.solver.solve(&problems, &mut self.planner, sums, monitor)?;
        }
        if solutions.is_none() && (root.is_some() || !can_measure) {
            solutions = solve_exactly(&problems, None, is_polishing, monitor)?;
        }
        // The intercept follows the coefficients.
        let step = |(k, solution): (usize, SubproblemSolution)| {
            let SubproblemSolution { target, delta, decrease, miss, subgradient, .. } = solution;
            let (point, gradient) = (&lanes[k].point, &lanes[k].evaluation.gradient);
            let (shift, gain) = hessian.intercept_step(gradient.intercept);
            let delta = Point { intercept: hessian.intercept_shift(&delta) + shift, coef: delta };
            let moved = match miss > 0.0 || root.is_some() {
                true => hessian.intercept_shift(&minus(&target, &point.coef)) + shift,
                false => delta.intercept,
            };
            let target = Point { coef: target, intercept: point.intercept + moved };
            let precise = decrease <= problems[k].last_step_below;
            Step { miss, subgradient, target, delta, precise, decrease: decrease + gain }
        };
        Ok(solutions.map(|all| all.into_iter().enumerate().map(step).collect()))
    }
}
