//! Piecewise losses, as a sequence of weighted least-squares problems; see
//! [`crate::solvers::barrier`]. Each keeps the penalty as it is, so zeros are exact.

use super::examine::Finding;
use super::lane::Lane;
use super::line_search::OBJECTIVE_NOISE;
use super::{Newton, Origin, Settings, Standing};
use crate::runtime::Result;
use crate::solvers::barrier::Aim;
use crate::solvers::certificate::Certifier;
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::{DualSums, Evaluation, Interior, Point};

/// Steps in a row that may bring no progress.
const PATIENCE: usize = 15;
/// After this many, steps may lack digits.
const USUAL_STEPS: usize = 80;
/// A bound is computed once the estimate of the relative gap is within this many tolerances.
const NEARLY_DONE: f64 = 10.0;
/// The next alpha starts from the iterate at which mu fell below this share of the objective.
const RESTART_SHARE: f64 = 0.1;
/// After an alpha that took more, that iterate is too far behind, and the next one begins anew.
const MOST_RESTARTED_STEPS: usize = 20;
/// The inverse of the largest curvature, beside the mean squared slope over the objective.
const GIVE: f64 = 3e-5;
/// Steps are short unless the first multipliers dominate the last, and nearly separable classes have
/// huge margins. A fit that needs roots starts that much further out again.
const MARGIN_INFLATION: f64 = 100.0;
/// What is left of `GIVE` after a step that it has held back.
const RELIEF: f64 = 0.01;
/// For a sparse fit, alpha grows by this times mu over the objective.
const PENALTY_PACE: f64 = 10.0;
/// An automatic grid starts at most the square of this above the alpha at which the fit leaves rest.
const START_MARGIN: f64 = 1.005;

/// The minimum of one model.
struct Iterate {
    lane: Lane,
    objective: f64,
    /// Both are of the gap.
    estimate: f64,
    bound: f64,
    sums: DualSums,
    /// X' t.
    gradient: Point,
}

impl Newton<'_> {
    fn interior(&mut self) -> &mut dyn Interior {
        self.sums.interior().expect("the loss is piecewise")
    }

    pub(super) fn solve_from_inside(&mut self, alpha: f64) -> Result<Solution> {
        let (settings, restarts) = (self.settings, self.restart_mu.is_some());
        let (origin, was_measured) = (self.origin.clone(), self.precision.is_measured);
        let mut solution = self.follow_centres(alpha, settings);
        // Iterates that have jammed cannot go on, even with more digits.
        if let Ok(Solution { stop: Stop::Stalled, iterations, .. }) = solution
            && (self.measure() || restarts || self.precision.is_measured != was_measured)
        {
            (self.origin, self.restart_mu, self.settings) = (origin, None, settings);
            let rest = Settings { max_iter: settings.max_iter - iterations, ..settings };
            solution = self
                .follow_centres(alpha, rest)
                .map(|found| Solution { iterations: iterations + found.iterations, ..found });
        }
        if restarts && solution.as_ref().is_ok_and(|found| found.iterations > MOST_RESTARTED_STEPS)
        {
            self.restart_mu = None;
        }
        (self.settings, self.rough) = (settings, false);
        solution
    }

    /// Moves the lane to the model's minimum over all columns. A gap below `wanted` comes with its
    /// bound, and one of `enough` ends the fit.
    fn minimise_model(&mut self, lane: Lane, wanted: f64, enough: f64) -> Result<Iterate> {
        self.standing = Standing::Useless;
        let mut lanes = [lane];
        loop {
            self.evaluate(&mut lanes)?;
            let steps = self.next_steps(&mut lanes, false)?.0;
            let (sums, gradients) = self.dual_sums(&lanes, &steps)?;
            let finding = self.examine(&lanes[0], &steps[0], &sums[0], (&gradients, 0), false);
            let is_solved = self.method.is_spent()
                || (finding.complete && !self.set.provisional && !self.method.gave_up(self.sums));
            let (alpha, mut bound) = (lanes[0].alpha, f64::INFINITY);
            let bound_of = |solver: &Self, finding: &Finding| {
                solver.bound(
                    &mut Certifier::new(&solver.hessian, solver.sums),
                    (alpha, &steps[0], finding),
                    enough,
                )
            };
            if is_solved && (finding.estimate <= wanted || self.precision.root.is_some()) {
                bound = bound_of(self, &finding)?;
            }
            // Rows that can leave for ever have no slope at any feasible point, which no iterate reaches.
            if is_solved
                && !self.rough
                && finding.sums.loss_gap.is_infinite()
                && self.interior().has_flat_side()
            {
                self.interior().purify(true);
                let (sums, gradients) = self.dual_sums(&lanes, &steps)?;
                self.interior().purify(false);
                bound = bound_of(
                    self,
                    &self.examine(&lanes[0], &steps[0], &sums[0], (&gradients, 0), false),
                )?;
            }
            let ([mut lane], step) = (lanes, steps.into_iter().next().expect("one a lane"));
            let objective = finding.sums.loss + alpha * self.set.penalty.value(&step.target.coef);
            lane.point = step.target;
            if is_solved {
                let gradient = Point { coef: gradients.lane(0).collect(), intercept: 0.0 };
                return Ok(Iterate {
                    lane,
                    objective,
                    estimate: finding.estimate,
                    sums: finding.sums,
                    bound,
                    gradient,
                });
            }
            let mut growing = [(lane, 0)];
            self.grow(&mut growing, &gradients)?;
            lanes = growing.map(|own| own.0);
        }
    }

    fn follow_centres(
        &mut self,
        alpha: f64,
        Settings { tol, max_iter }: Settings,
    ) -> Result<Solution> {
        let len = self.penalty.terms().len();
        let mut lane = self.open_block(&[alpha])?.remove(0);
        let mut mu = match self.restart_mu {
            Some(mu) => {
                self.interior().restore();
                mu
            }
            None => {
                let own = if self.interior().has_flat_side() && self.sums.classifies() {
                    MARGIN_INFLATION
                } else {
                    1.0
                };
                let inflation =
                    own * if self.precision.is_measured { MARGIN_INFLATION } else { 1.0 };
                self.interior().begin(&lane.point, inflation)?
            }
        };
        let mut scale = [lane.objective, mu]
            .into_iter()
            .find(|size| size.is_finite())
            .map_or(1.0, |size| self.scale(size));
        let rest =
            self.at_rest.clone().filter(|rest| self.penalty.value(&rest.to_point(len).coef) == 0.0);
        let (mut best, mut lower): (Option<Solution>, f64) = (None, 0.0);
        let (mut centring, mut saved, mut least, mut idle) = (0.3, false, f64::INFINITY, 0);
        let mut daring = true;
        let (mut give, mut relief) = (0.0, 1.0);
        let selects = self.interior().has_flat_side()
            && self.penalty.terms().iter().any(|term| term.l1 > 0.0);
        for round in 1.. {
            if round == 1 || !saved && mu >= RESTART_SHARE * scale {
                self.interior().save();
                self.restart_mu = Some(mu);
            } else {
                saved = true;
            }
            let aim = (centring * mu).max(0.1 * tol * scale);
            self.interior().aim(Aim { mu: aim, give, daring });
            self.rough = aim > tol * scale;
            (self.settings.tol, lane.objective) =
                ((0.3 * aim / scale).clamp(0.5 * tol, 0.01f64.max(tol)), scale);
            // While the barrier pulls harder than the loss, the penalty keeps pace, or the fit turns dense.
            lane.alpha = if aim > 0.01 * scale && selects {
                alpha * (1.0 + PENALTY_PACE * aim / scale)
            } else {
                alpha
            };
            let wanted =
                if round >= max_iter || idle > 0 { scale } else { NEARLY_DONE * tol * scale };
            let Iterate { lane: moved, mut objective, mut estimate, mut bound, sums, gradient } =
                self.minimise_model(lane, wanted, tol * scale)?;
            lane = moved;
            let DualSums { loss_gap, slope_square, .. } = sums;
            if lane.alpha != alpha {
                objective -= (lane.alpha - alpha) * self.set.penalty.value(&lane.point.coef);
                (estimate, bound) = (f64::INFINITY, f64::INFINITY);
            }
            // Rounding may have lowered the objective. A NaN becomes infinite.
            let rounding = self.rounding(&lane.point) / self.hessian.total * slope_square;
            let upper = (objective + rounding.sqrt()).min(f64::INFINITY);
            if best.as_ref().is_none_or(|best| upper < best.objective) {
                let objective = upper;
                best = Some(Solution {
                    objective,
                    ..Solution::at_intercept(0.0, 1.0).moved_to(&lane.point, &self.set.columns)
                });
            }
            let found = best.as_ref().expect("set above");
            // A lower bound above an objective is a failed certificate.
            let highest =
                found.objective + OBJECTIVE_NOISE.min(0.1 * tol) * self.scale(found.objective);
            lower = [lower, objective - bound]
                .into_iter()
                .filter(|&lower| lower <= highest)
                .fold(0.0, f64::max);
            let share = |solution: &Solution| {
                if solution.objective.is_finite() {
                    (solution.objective - lower).max(0.0) / self.scale(solution.objective)
                } else {
                    f64::INFINITY
                }
            };
            // Exact zeros win if they are good enough.
            let found = rest.as_ref().filter(|rest| share(rest) <= tol).unwrap_or(found);
            let gap = share(found);
            scale = if found.objective.is_finite() { self.scale(found.objective) } else { scale };

            let progress = self.interior().advance();
            mu = progress.mu;
            // Where whole steps leave the gap far above mu, it is the regularisation that holds them back.
            if progress.share > 0.9
                && estimate > 10.0 * aim.max(mu)
                && loss_gap > 0.5 * estimate
                && estimate.is_finite()
            {
                relief *= RELIEF;
            }
            // A fit that interpolates has tiny slopes, whose digits a huge curvature would drown.
            // Where progress has ended, that may have happened.
            give = if mu < 1e-2 * scale && scale > self.null.floor && !self.precision.is_measured {
                (relief * GIVE * 3f64.powi(idle.min(6) as i32) * scale / progress.slope_square)
                    .min(1e200)
            } else {
                0.0
            };
            centring = (1.0 - progress.share).clamp(0.05, 0.8);
            let distance = mu.min(gap * scale).min(estimate.max(tol * scale));
            (least, idle) = if distance < 0.8 * least { (distance, 0) } else { (least, idle + 1) };
            if round == USUAL_STEPS {
                self.measure();
            }
            // The rows' part of the gap is met, but not the bound.
            let is_held =
                self.precision.is_measured && !self.rough && loss_gap <= 0.25 * tol * scale;
            if gap > tol && (is_held || idle == PATIENCE / 3 && !self.rough) {
                self.sharpen();
            } else if gap > tol && estimate <= 0.5 * tol * scale {
                self.distrust();
            }
            daring &= idle < PATIENCE / 2;
            let high = found.objective.max(self.null.high_floor);
            let (gap, scale) = if idle > 2 && gap > tol && gap * scale <= tol * high {
                (gap * scale / high, high)
            } else {
                (gap, scale)
            };
            let stop = match () {
                _ if gap <= tol => Stop::Converged,
                _ if round >= max_iter => Stop::MaxIter,
                _ if self.method.is_spent() => Stop::Passes,
                _ if idle > PATIENCE || !mu.is_finite() => Stop::Stalled,
                _ => continue,
            };
            let solution = Solution { gap, stop, scale, iterations: round, ..found.clone() };
            let evaluation = Evaluation { loss: scale, gradient, curvature: 1.0 };
            self.origin = Origin { alpha, point: self.set.widen(&lane.point, len), evaluation };
            return Ok(solution);
        }
        unreachable!("the rounds end")
    }

    /// At a kink the gradient is a set, and `rest_alpha` comes from just one of its points. The true
    /// start is the largest ratio of a fit's gain to its penalty, to which Dinkelbach's method rises.
    pub(super) fn lower_rest_alpha(&mut self) -> Result<()> {
        let Some(rest) = self.at_rest.clone() else { return Ok(()) };
        let (upper, len) = (self.rest_alpha, self.penalty.terms().len());
        let (mut alpha, mut rising) = (upper / START_MARGIN, false);
        while alpha > 1e-4 * upper && alpha < self.rest_alpha {
            let solution = self.solve_from_inside(alpha)?;
            let size = self.penalty.value(&solution.to_point(len).coef);
            if size > 0.0 {
                (alpha, rising) = (
                    START_MARGIN * (alpha + (rest.objective - solution.objective).max(0.0) / size),
                    true,
                );
            } else if solution.stop == Stop::Converged && rising {
                // This alpha may be the very one at which other fits tie with the rest.
                (self.rest_alpha, self.at_rest) = (upper.min(START_MARGIN * alpha), Some(solution));
                break;
            } else if rising {
                break;
            } else {
                alpha /= 3.0;
            }
        }
        Ok(())
    }
}
