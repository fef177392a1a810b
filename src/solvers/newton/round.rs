//! The Newton iteration of a block: keep or renew the Hessian, solve the models, search the lines.

use super::{Newton, Standing};
use crate::kernels::add_scaled;
use crate::runtime::Result;
use crate::solvers::hessian::Hessian;
use crate::solvers::lane::{Lane, Solution, Step};
use crate::solvers::model::{InnerSolution, Subproblem, Workload};
use crate::solvers::sums::Point;
use crate::solvers::working_set::WorkingSet;

/// The relative gap to which a provisional working set is solved.
const ROUGH_TOL: f64 = 3e-3;
/// Unpenalised fits go on to this, which leaves their coefficients at rounding level.
const POLISHED_TOL: f64 = 1e-22;
/// Relative changes of the objective below this may be rounding.
pub(super) const OBJECTIVE_NOISE: f64 = 1e-10;

impl Newton<'_> {
    pub(super) fn scale(&self, objective: f64) -> f64 {
        objective.max(self.floor)
    }

    /// Makes `chosen` the working set, unless the present one serves.
    pub(super) fn refocus(
        &mut self,
        chosen: Vec<bool>,
        provisional: bool,
        alpha: f64,
        lanes: usize,
    ) -> Result<()> {
        let dear = self.sums.is_quadratic()
            || self.method.matrix_cost(self.sums) > 3.0 * self.round_cost(lanes);
        let reusable = matches!(self.standing, Standing::Usable) && dear;
        if !reusable {
            self.standing = Standing::Useless;
        }
        if self.set.columns.is_empty() || !self.set.serves(&chosen) {
            let (kept, mut columns) = self.set.successor(chosen);
            if reusable && self.method.uses_matrix {
                self.standing = Standing::Partial(kept);
            } else {
                self.standing = Standing::Useless;
                columns.sort_unstable();
            }
            if matches!(self.standing, Standing::Useless) {
                self.discard_hessian();
            }
            self.sums.focus(&columns)?;
            self.set = WorkingSet::new(self.penalty, columns);
        }
        self.set.provisional = provisional;

        let terms = self.set.penalty.terms();
        let smooth = terms.iter().all(|term| term.scaled(alpha).is_smooth());
        let unpenalised = !terms.iter().any(|term| term.scaled(alpha).is_penalised());
        let known = match &self.standing {
            Standing::Partial(kept) => kept.len(),
            Standing::Usable if self.method.uses_matrix => terms.len(),
            _ => 0,
        };
        let used_matrix = self.method.uses_matrix;
        let work = Workload {
            columns: terms.len(),
            smooth,
            unpenalised,
            lanes,
            alphas_left: self.alphas_left,
            known,
        };
        self.method.choose(work, self.sums);
        if self.method.uses_matrix != used_matrix {
            self.standing = Standing::Useless;
        }
        Ok(())
    }

    fn discard_hessian(&mut self) {
        self.hessian = Hessian::default();
        self.method.forget_factors();
    }

    /// Nanoseconds for one more round: a pass, the loss of each row, and the inner solves.
    fn round_cost(&self, lanes: usize) -> f64 {
        let pass = self.sums.costs().pass * if lanes > 1 { 1.5 } else { 1.0 };
        pass + lanes as f64
            * (2.0 * self.sums.n_rows() as f64 + 0.5 * (self.set.columns.len() as f64).powi(2))
    }

    /// Makes the Hessian usable, and tells whether it is from this round's points.
    fn prepare_hessian(&mut self) -> Result<bool> {
        let quadratic = self.sums.is_quadratic();
        if self.method.reconsider(self.sums) || !(quadratic || self.method.uses_matrix) {
            self.standing = Standing::Useless;
        }
        match std::mem::replace(&mut self.standing, Standing::Usable) {
            Standing::Usable => Ok(quadratic),
            Standing::Partial(kept) if !kept.is_empty() => {
                let grows = kept.len() < self.set.columns.len();
                self.hessian
                    .reshape(&kept, grows.then(|| self.sums.gram(kept.len())).transpose()?)?;
                self.method.renumber(&kept);
                Ok(quadratic)
            }
            _ => {
                self.discard_hessian();
                self.sums.anchor();
                self.hessian = match self.sums.rows().filter(|_| !self.method.uses_matrix) {
                    Some(rows) => {
                        Hessian::from_diagonal(rows.diagonal()?, self.sums.has_intercept())?
                    }
                    None => Hessian::from_gram(self.sums.gram(0)?, self.sums.has_intercept())?,
                };
                Ok(true)
            }
        }
    }

    /// The gap that the lane's last step should leave.
    fn target(&self, lane: &Lane) -> f64 {
        let tol =
            if self.set.provisional { self.settings.tol.max(ROUGH_TOL) } else { self.settings.tol };
        0.4 * tol * self.scale(lane.objective)
    }

    /// The predicted gap at which the lane's certificate is tried.
    fn aim(&self, lane: &Lane) -> f64 {
        let polished = if self.method.is_polishing() || (self.tiny && !self.set.provisional) {
            POLISHED_TOL * self.scale(lane.objective)
        } else {
            f64::INFINITY
        };
        (lane.caution * self.target(lane)).min(polished)
    }

    fn spread(&self, lanes: &[Lane]) -> f64 {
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

    fn steps(&mut self, lanes: &[Lane], first_round: bool) -> Result<Vec<Step>> {
        let (hessian, quadratic) = (&self.hessian, self.sums.is_quadratic());
        let penalty = &*self.set.penalty;
        let problem = |index: usize| {
            let lane = &lanes[index];
            let Lane { alpha, point, evaluation, .. } = lane;
            let mut gradient = hessian.centred(evaluation.gradient.clone());
            for (entry, &diagonal) in gradient.iter_mut().zip(&hessian.diagonal) {
                *entry = if diagonal > 0.0 { *entry } else { 0.0 };
            }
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
                gap_target: self.target(lane),
                follows_previous: first_round && quadratic,
            }
        };
        let problems: Vec<Subproblem> = (0..lanes.len()).map(problem).collect();
        let solutions = self.method.solve(&problems, self.sums, self.monitor)?;
        let step = |(k, InnerSolution { target, delta, decrease, .. }): (usize, InnerSolution)| {
            let lane = &lanes[k];
            let (shift, gain) = hessian.intercept_step(lane.evaluation.gradient.intercept);
            let delta = Point { intercept: hessian.level_shift(&delta) + shift, coef: delta };
            Step {
                target: Point { coef: target, intercept: lane.point.intercept + delta.intercept },
                delta,
                precise: decrease <= problems[k].last_step_below,
                decrease: decrease + gain,
            }
        };
        Ok(solutions.into_iter().enumerate().map(step).collect())
    }

    /// Whether a new Hessian would save more rounds than it costs.
    fn should_renew(&self, lanes: &[Lane], steps: &[Step]) -> bool {
        let (mut stale_rounds, mut fresh_rounds) = (0.0f64, 0.0f64);
        for (lane, step) in
            lanes.iter().zip(steps).filter(|(lane, step)| step.decrease > self.aim(lane))
        {
            let stale = lane.stale_rate(step.decrease);
            if lane.observed_rate(step.decrease).is_some_and(|rate| rate > 0.25) && stale >= 1.0 {
                return true;
            }
            let rounds =
                |rate: f64| ((self.aim(lane) / step.decrease).ln() / rate.min(0.5).ln()).ceil();
            stale_rounds = stale_rounds.max(rounds(stale));
            fresh_rounds = fresh_rounds
                .max(rounds(lane.fresh_rate(step.decrease, self.spread(lanes)).min(stale / 4.0)));
        }
        let crawling = lanes.iter().zip(steps).any(|(lane, step)| {
            step.decrease > self.aim(lane)
                && lane.stale_rate(step.decrease) > 0.3
                && lane.last_step.is_some_and(|last| !last.1)
        });
        crawling
            || (stale_rounds - fresh_rounds) * self.round_cost(lanes.len())
                > self.method.matrix_cost(self.sums)
    }

    /// Whether the step should end within the tolerance, or nothing more can be had.
    fn is_last(&self, lane: &Lane, step: &Step, fresh: bool, spread: f64) -> bool {
        let observed = lane.observed_rate(step.decrease);
        let rate = match (self.sums.is_quadratic(), fresh) {
            (true, _) if self.method.is_polishing() => observed.unwrap_or(1.0),
            (true, _) => 0.0,
            (false, true) => lane.fresh_rate(step.decrease, spread),
            (false, false) => lane.stale_rate(step.decrease),
        };
        let at_noise = fresh
            && step.decrease <= OBJECTIVE_NOISE * self.scale(lane.objective)
            && observed.is_some_and(|rate| rate > 0.25);
        (step.precise && rate * step.decrease <= self.aim(lane)) || at_noise
    }

    /// Moves each lane along its step, backtracking until the objective falls enough.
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
                if rise <= OBJECTIVE_NOISE * self.scale(lanes[k].objective) - 1e-4 * promised {
                    continue;
                }
                settled = false;
                // The minimum of a parabola through both ends, kept in a safe range.
                *share *= (promised / (rise + 2.0 * promised)).max(0.1).min(0.5);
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
            return Ok(());
        }
    }

    /// Iterates until every lane has a solution, and returns them in order.
    pub(super) fn converge(&mut self, mut lanes: Vec<Lane>) -> Result<Vec<Solution>> {
        let mut solutions = vec![None; lanes.len()];
        let mut must_search = false;
        for round in 1.. {
            let mut fresh = self.prepare_hessian()?;
            let mut steps = self.steps(&lanes, round == 1)?;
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
                fresh = self.prepare_hessian()?;
                steps = self.steps(&lanes, false)?;
            }
            let spread = self.spread(&lanes);
            let ready = !must_search
                && lanes
                    .iter()
                    .zip(&steps)
                    .all(|(lane, step)| self.is_last(lane, step, fresh, spread));
            if !ready && round < self.settings.max_iter {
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
                let points: Vec<&Point> = lanes.iter().map(|lane| &lane.point).collect();
                let evaluations = self.sums.evaluate(&points, lanes.len() / 2)?;
                lanes
                    .iter_mut()
                    .zip(evaluations)
                    .for_each(|(lane, evaluation)| lane.evaluation = evaluation);
            }
        }
        Ok(solutions.into_iter().flatten().collect())
    }
}
