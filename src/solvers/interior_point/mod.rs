//! A primal-dual interior-point method for piecewise losses.
//!
//! The [`Barrier`] turns the loss into a weighted least-squares problem for each step. That is solved
//! under the penalty as it is, so zeros are exact.

mod barrier;
mod least_squares;
mod schedule;

use barrier::Barrier;
use least_squares::LeastSquares;
use schedule::Schedule;

use super::certificate::Certifier;
use super::model::{
    AlphaBlock, Context, DualCheck, Lane, OBJECTIVE_NOISE, QuadraticModel, Request, WarmStart,
};
use super::{Solution, Stop};
use crate::objective::{Data, Evaluation, Point, RowSums};
use crate::runtime::{Result, filled};

/// After this many, steps may lack digits.
const USUAL_STEPS: usize = 80;
/// A bound is computed once the estimate of the relative gap is within this many tolerances.
const NEARLY_DONE: f64 = 10.0;
/// The next alpha starts from the iterate at which mu fell below this share of the objective.
const RESTART_SHARE: f64 = 0.1;
/// After an alpha that took more, that iterate is too far behind, and the next one begins anew.
const MOST_RESTARTED_STEPS: usize = 20;
/// Steps are short unless the first multipliers dominate the last, and nearly separable classes have
/// huge margins. A fit that needs roots starts that much further out again.
const MARGIN_INFLATION: f64 = 100.0;
/// For a sparse fit, alpha grows by this times mu over the objective.
const PENALTY_PACE: f64 = 10.0;

pub struct InteriorPoint<'a> {
    data: Data<'a>,
    squares: RowSums<'a, LeastSquares>,
    model: QuadraticModel<'a>,
    /// From where the next alpha starts.
    restart: Option<Barrier<'a>>,
}

/// The minimum of one least-squares problem.
struct Iterate {
    lane: Lane,
    check: DualCheck,
    /// On the duality gap.
    bound: f64,
    /// X' t over all columns.
    gradient: Vec<f64>,
}

/// The best point so far, and the best lower bound on the objective.
struct Bracket {
    best: Solution,
    lower: f64,
}

impl Bracket {
    fn gap(&self, solution: &Solution, context: &Context) -> f64 {
        let gap = (solution.objective - self.lower).max(0.0) / context.scale(solution.objective);
        if solution.objective.is_finite() { gap } else { f64::INFINITY }
    }

    /// A lower bound above an objective is a failed certificate.
    fn raise(&mut self, lower: f64, context: &Context) {
        let (best, tol) = (self.best.objective, context.job.settings.tol);
        let highest = best + OBJECTIVE_NOISE.min(0.1 * tol) * context.scale(best);
        self.lower =
            [self.lower, lower].into_iter().filter(|&own| own <= highest).fold(0.0, f64::max);
    }
}

impl<'a> InteriorPoint<'a> {
    /// It starts with the digits that the model `after` has come to need.
    pub fn new(data: Data<'a>, after: &QuadraticModel<'a>) -> Result<Self> {
        let (context, zeros) = (after.context, || filled(0.0, data.targets.len()));
        let rows = LeastSquares {
            slopes: zeros()?,
            centres: zeros()?,
            curvatures: zeros()?,
            purifies: false,
        };
        let squares = RowSums::about(data, rows, data.centres(), context.job.monitor)?;
        let mut model = QuadraticModel::new(context, &squares);
        if after.cache.is_measured {
            model.measure(&squares);
        }
        context.job.monitor.log(|| "an interior-point method, by weighted least squares".into());
        Ok(Self { data, squares, model, restart: None })
    }

    /// Whether most rows may end with no slope at all, where the barrier starts them far from that.
    fn has_flat_side(&self) -> bool {
        self.data
            .loss
            .pieces()
            .is_some_and(|pieces| pieces.sides().iter().any(|side| side.upper == 0.0))
    }

    /// `null_fit` wins, with its exact zeros, if it is good enough.
    pub fn solve(
        &mut self,
        block: AlphaBlock,
        start: &mut WarmStart,
        null_fit: Option<&Solution>,
    ) -> Result<Solution> {
        let (first, max_iter) = (start.clone(), self.model.context.job.settings.max_iter);
        let (restarts, was_measured) = (self.restart.is_some(), self.model.cache.is_measured);
        let mut solution = self.follow_central_path(block, start, null_fit, max_iter)?;
        // Iterates that have jammed cannot go on, even with more digits.
        if solution.stop == Stop::Stalled
            && (self.model.measure(&self.squares)
                || restarts
                || self.model.cache.is_measured != was_measured)
        {
            (*start, self.restart) = (first, None);
            let again =
                self.follow_central_path(block, start, null_fit, max_iter - solution.iterations)?;
            solution = Solution { iterations: solution.iterations + again.iterations, ..again };
        }
        self.restart.take_if(|_| restarts && solution.iterations > MOST_RESTARTED_STEPS);
        Ok(solution)
    }

    /// Moves the lane to the least-squares minimum over all columns. A gap below `wanted` comes with its
    /// bound.
    fn minimise(
        &mut self,
        lane: Lane,
        request: Request,
        wanted: f64,
        enough: f64,
    ) -> Result<Iterate> {
        let purifies = !request.is_inexact && self.has_flat_side() && self.data.loss.classifies();
        let (Self { model, squares, .. }, mut lanes) = (self, [lane]);
        model.outdate();
        loop {
            model.evaluate(squares, &mut lanes)?;
            let mut steps = model.steps(squares, &mut lanes, request)?.0;
            let (mut checks, gradients) = model.check(squares, (&lanes, &steps), false, false)?;
            let (check, planner) = (checks.remove(0), &model.planner);
            let is_unsolved =
                !check.is_complete || model.set.provisional || planner.gave_up(squares);
            if is_unsolved && !planner.is_spent() {
                let [lane] = lanes;
                let mut growing = [(Lane { point: steps.remove(0).target, ..lane }, 0)];
                model.grow(squares, &mut growing, &gradients)?;
                lanes = growing.map(|own| own.0);
                continue;
            }
            // Rows that can leave for ever have no slope at any feasible point, which no iterate reaches.
            let mut purified = None;
            if purifies && check.sums.loss_gap.is_infinite() {
                squares.model.purifies = true;
                purified = model.check(squares, (&lanes, &steps), false, false)?.0.pop();
                squares.model.purifies = false;
            }
            let mut bound = f64::INFINITY;
            if purified.is_some() || check.estimate <= wanted || model.cache.root.is_some() {
                let certifier = &mut Certifier::new(&model.cache.hessian, squares);
                bound = model.bound(
                    certifier,
                    &steps[0],
                    purified.as_ref().unwrap_or(&check),
                    enough,
                )?;
            }
            let ([lane], gradient) = (lanes, gradients.lane(0).collect());
            return Ok(Iterate {
                lane: Lane { point: steps.remove(0).target, ..lane },
                check,
                bound,
                gradient,
            });
        }
    }

    fn first_barrier(&mut self, start: &WarmStart) -> Result<Barrier<'a>> {
        let reasons =
            [self.has_flat_side() && self.data.loss.classifies(), self.model.cache.is_measured];
        let inflation = reasons.map(|holds| if holds { MARGIN_INFLATION } else { 1.0 });
        let z = self.data.predictions(&start.point, self.model.context.job.monitor)?;
        Barrier::new(self.data, &z, inflation[0] * inflation[1])
    }

    fn follow_central_path(
        &mut self,
        block: AlphaBlock,
        start: &mut WarmStart,
        null_fit: Option<&Solution>,
        max_iter: usize,
    ) -> Result<Solution> {
        let (context, alpha) = (self.model.context, block.alphas[0]);
        let (tol, len) = (context.job.settings.tol, context.n_coefficients());
        let mut lane = self.model.open(&mut self.squares, start, block)?.remove(0);
        let mut barrier = self.restart.take().map_or_else(|| self.first_barrier(start), Ok)?;
        let sizes = [lane.objective, barrier.mu].into_iter().find(|size| size.is_finite());
        let (mut scale, mut schedule) =
            (sizes.map_or(1.0, |size| context.scale(size)), Schedule::new(tol));
        let null_fit = null_fit.filter(|fit| context.penalty.value(&fit.to_point(len).coef) == 0.0);
        let selects =
            self.has_flat_side() && context.penalty.terms().iter().any(|term| term.l1 > 0.0);
        let (mut bracket, mut saves) =
            (Bracket { best: Solution::at_intercept(0.0, f64::INFINITY), lower: 0.0 }, true);
        for round in 1.. {
            saves &= round == 1 || barrier.mu >= RESTART_SHARE * scale;
            if saves {
                self.restart = Some(barrier.clone());
            }
            let centring = schedule.centring(barrier.mu, scale);
            barrier.linearise(centring, &mut self.squares.model);
            let (aim, is_inexact) = (centring.mu, centring.mu > tol * scale);
            let own_tol = (0.3 * aim / scale).clamp(0.5 * tol, 0.01f64.max(tol));
            let request =
                Request { tol: own_tol, scale: Some(scale), is_inexact, ..Request::default() };
            // While the barrier outweighs the loss, the penalty keeps pace, or the fit turns dense.
            lane.alpha = alpha
                * if aim > 0.01 * scale && selects {
                    1.0 + PENALTY_PACE * aim / scale
                } else {
                    1.0
                };
            let wanted = if round >= max_iter || schedule.idle > 0 {
                scale
            } else {
                NEARLY_DONE * tol * scale
            };
            let Iterate { lane: moved, mut check, mut bound, gradient } =
                self.minimise(lane, request, wanted, tol * scale)?;
            lane = moved;
            if lane.alpha != alpha {
                check.objective = self.model.objective(check.sums.loss, alpha, &lane.point);
                (check.estimate, bound) = (f64::INFINITY, f64::INFINITY);
            }

            // Rounding may have lowered the objective. A NaN becomes infinite.
            let rounding =
                self.model.rounding(&self.squares, &lane.point) / self.model.cache.hessian.total;
            let upper =
                (check.objective + (rounding * check.sums.slope_square).sqrt()).min(f64::INFINITY);
            if upper < bracket.best.objective || round == 1 {
                bracket.best = Solution::at_intercept(0.0, upper)
                    .moved_to(&lane.point, &self.model.set.columns);
            }
            bracket.raise(check.objective - bound, &context);
            let found =
                null_fit.filter(|fit| bracket.gap(fit, &context) <= tol).unwrap_or(&bracket.best);
            let gap = bracket.gap(found, &context);
            scale =
                if found.objective.is_finite() { context.scale(found.objective) } else { scale };

            let progress = barrier.advance(&self.squares.kept);
            let is_measured = self.model.cache.is_measured;
            let may_regularise = scale > context.floor && !is_measured;
            schedule.update(&progress, barrier.mu, &check, (gap, scale), may_regularise);
            if round == USUAL_STEPS {
                self.model.measure(&self.squares);
            }
            // The rows' part of the gap is met, but not the bound.
            let is_held = self.model.cache.is_measured && check.sums.loss_gap <= 0.25 * tol * scale;
            if gap > tol && !is_inexact && (is_held || schedule.is_faltering()) {
                self.model.raise_precision(&self.squares);
            } else if gap > tol && check.estimate <= 0.5 * tol * scale {
                self.model.lower_trust(&self.squares);
            }

            let high = found.objective.max(context.high_floor);
            let has_ended = schedule.idle > 2 && gap > tol && gap * scale <= tol * high;
            let (gap, scale) = if has_ended { (gap * scale / high, high) } else { (gap, scale) };
            let stop = match self.model.planner.limit(round, max_iter) {
                _ if gap <= tol => Stop::Converged,
                Some(limit) => limit,
                None if schedule.has_stalled() || !barrier.mu.is_finite() => Stop::Stalled,
                None => continue,
            };
            let evaluation = Evaluation {
                loss: scale,
                gradient: Point { coef: gradient, intercept: 0.0 },
                curvature: 1.0,
            };
            *start = WarmStart { alpha, point: self.model.set.widen(&lane.point, len), evaluation };
            return Ok(Solution { gap, stop, scale, iterations: round, ..found.clone() });
        }
        unreachable!("the rounds end")
    }
}
