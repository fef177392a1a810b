//! One path on one form of the data: the null model, then the alphas in blocks, each from the last.

use super::curvature::{Hessian, PASS_ROUNDING};
use super::interior_point::InteriorPoint;
use super::model::{AlphaBlock, Context, Step, WarmStart};
use super::plan::PLAIN_STEPS;
use super::prox_newton::{Minimiser, ProxNewton};
use super::{Byproducts, Grid, Job, Path, Solution, Stop};
use crate::kernels::{LANES, minus};
use crate::objective::{Data, Evaluation, Point, Sums};
use crate::prox::{ElasticNet, Penalty, Term};
use crate::runtime::{Error, Result};

/// The solutions that extrapolation may look back on.
const HISTORY: usize = LANES / 2 + 1;
/// A gap is beside the objective, or this share of the null loss if that is more.
const FLOOR: f64 = 1e-6;
/// Regressions aim at these: for a smooth loss, and for one whose rounding is of first order.
const LOW_FLOORS: [f64; 2] = [1e-18, 1e-8];
/// Under a kink, an automatic grid starts at most the square of this above alpha_max.
const START_MARGIN: f64 = 1.005;
/// Complete separation is put down to at most this many columns. Each try costs a small fit.
const MOST_NARROWED: usize = 3;

/// Gets each final solution and its index, in order; it may take the coefficients.
pub type Retire<'a> = &'a mut dyn FnMut(usize, &mut Solution);

pub struct PathSolver<'a> {
    newton: ProxNewton<'a>,
    /// The rows, if they are in memory and their loss is piecewise; and the method that then takes over.
    piecewise: Option<Data<'a>>,
    interior: Option<InteriorPoint<'a>>,
    start: WarmStart,
    /// The solution from `alpha_max` up, once it is known.
    null_fit: Option<Solution>,
    alpha_max: f64,
}

/// With the floors of its gaps.
fn context<'a>(
    sums: &dyn Sums,
    penalty: &'a dyn Penalty,
    is_kinked: bool,
    job: Job<'a>,
) -> Result<Context<'a>> {
    let (mut null, data) = (sums.intercept_fit()?, sums.properties());
    // Zero coefficients may be outside the domain.
    if is_kinked && null.loss == f64::INFINITY {
        null.loss = 0.0;
    }
    if !null.loss.is_finite() {
        return Err(Error::Invalid("the loss overflows float64: rescale y or offset".into()));
    }
    // Below this the loss is the rounding of the prediction, as when y is constant.
    let rounding = 1e-12 * (null.intercept.abs() + f64::from(!data.is_quadratic()));
    let least =
        if is_kinked { 1e-9 * null.intercept.abs() } else { null.curvature * rounding * rounding };
    // One outlier that a column explains can be nearly all of the null loss.
    let share = if data.classifies { FLOOR } else { LOW_FLOORS[usize::from(data.is_uneven())] };
    let [floor, high_floor] =
        [share, FLOOR].map(|share| (share * null.loss).max(least).max(f64::MIN_POSITIVE));
    Ok(Context { job, penalty, null, floor, high_floor })
}

impl<'a> PathSolver<'a> {
    /// `rows` are those of the `sums`, if they are in memory. It starts from `warm` if that beats zero
    /// coefficients at the alpha beside it. Otherwise it fits the null model: the unpenalised coefficients.
    pub fn new(
        (sums, rows): (&'a mut dyn Sums, Option<Data<'a>>),
        penalty: &'a dyn Penalty,
        warm: Option<(Point, f64)>,
        job: Job<'a>,
    ) -> Result<Self> {
        let (terms, data) = (penalty.terms(), sums.properties());
        let is_kinked = rows.is_some_and(|rows| rows.loss.is_kinked());
        let context = context(sums, penalty, is_kinked, job)?;
        let mut better = None;
        if let Some((mut point, alpha)) = warm {
            penalty.make_feasible(&mut point.coef);
            point.intercept = if data.has_intercept { point.intercept } else { 0.0 };
            let start = WarmStart::at(point, sums)?;
            let objective = start.evaluation.loss + alpha * penalty.value(&start.point.coef);
            better = (objective < context.null.loss).then_some((start, alpha));
        }
        // Whether there is a minimiser is decided by the null model, which a warm start cannot skip.
        let is_intercept =
            |j: usize| sums.classes().is_some_and(|(layout, _)| layout.is_intercept(j));
        let is_unbounded = (0..terms.len()).any(|j| terms[j].is_unbounded() && !is_intercept(j));
        let needs_null = data.can_recede
            && (is_unbounded || penalty.has_free_level() || context.null.is_infinite)
            && better.as_ref().is_none_or(|warm| warm.1 > 0.0);
        let is_cold = better.is_none();
        let null = || Point {
            coef: terms.iter().map(|term| term.null_value()).collect(),
            intercept: context.null.intercept,
        };
        let start = better
            .take_if(|_| !needs_null)
            .map_or_else(|| WarmStart::at(null(), sums), |warm| Ok(warm.0))?;
        // A NaN or an infinity in X reaches the gradient, unless its row has no weight.
        if !start.evaluation.gradient.coef.iter().all(|entry| entry.is_finite()) {
            sums.check_finite()?;
            return Err(Error::Invalid(
                "the gradient of the loss overflows float64: rescale X or y".into(),
            ));
        }
        let mut solver =
            Self::at(start, sums, rows.filter(|rows| rows.loss.pieces().is_some()), context);
        // Fitting a free level is as hard as any alpha, so it waits until a grid needs it. At a
        // kink, nothing else would make the fits above alpha_max exactly level.
        if needs_null || (is_cold && (is_kinked || !penalty.has_free_level())) {
            solver.fit_null_model()?;
        }
        if let Some((warm, _)) = better {
            solver.start = WarmStart::at(warm.point, solver.newton.sums)?;
        }
        Ok(solver)
    }

    fn at(
        start: WarmStart,
        sums: &'a mut dyn Sums,
        piecewise: Option<Data<'a>>,
        context: Context<'a>,
    ) -> Self {
        let newton = ProxNewton::new(sums, context);
        Self { newton, piecewise, interior: None, start, null_fit: None, alpha_max: f64::INFINITY }
    }

    fn is_kinked(&self) -> bool {
        self.piecewise.is_some_and(|rows| rows.loss.is_kinked())
    }

    /// Solves for infinite alpha.
    fn fit_null_model(&mut self) -> Result<()> {
        let context = self.newton.model.context;
        let (penalty, loss) = (context.penalty, self.start.evaluation.loss);
        let is_zero =
            |term: &Term| term.null_value() == 0.0 && (term.is_penalised() || term.is_fixed());
        let has_formula =
            loss == 0.0 || !(self.newton.sums.properties().is_uneven() || penalty.has_free_level());
        self.null_fit = Some(
            if penalty.terms().iter().all(is_zero) && !context.null.is_infinite && has_formula {
                Solution::at_intercept(self.start.point.intercept, context.scale(loss))
            } else {
                let limit = Context { penalty: &*penalty.at_infinity(), ..context };
                let mut solver =
                    PathSolver::at(self.start.clone(), self.newton.sums, self.piecewise, limit);
                let solution = solver.solve_block(AlphaBlock::single(&0.0), &[])?.remove(0);
                self.start = solver.start;
                if solution.stop == Stop::NoMinimiser {
                    self.newton.minimiser = Minimiser::None(solution.recession.clone());
                }
                solution
            },
        );
        let norms = penalty
            .dual_norms(&self.start.evaluation.gradient.coef)
            .into_iter()
            .zip(penalty.terms());
        self.alpha_max =
            norms.filter(|own| own.1.is_penalised()).map(|own| own.0).fold(0.0, f64::max);
        self.start.alpha = self.alpha_max;
        Ok(())
    }

    /// Whether the null model's gradient is all rounding, as in a balanced design.
    fn is_balanced(&mut self) -> Result<bool> {
        let Evaluation { loss, gradient, curvature } = &self.start.evaluation;
        self.newton.sums.restrict(&(0..gradient.coef.len()).collect::<Vec<_>>())?;
        let squares = Hessian::of_least_squares(self.newton.sums, false)?.squares;
        let rounding = (PASS_ROUNDING * PASS_ROUNDING) * loss * curvature;
        Ok(gradient
            .coef
            .iter()
            .zip(squares)
            .all(|(g, square)| g * g < rounding * square || *g == 0.0))
    }

    /// Ask straight after a cold start.
    pub fn alphas(&mut self, grid: Grid) -> Result<Vec<f64>> {
        grid.below(|| {
            if self.null_fit.is_none() {
                self.fit_null_model()?;
            }
            let start =
                self.newton.model.context.penalty.grid_start(&self.start.evaluation.gradient.coef);
            match self.is_balanced()? {
                true => Ok(0.0),
                false if self.is_kinked() && start == self.alpha_max => self.lower_alpha_max(),
                false => Ok(start),
            }
        })
    }

    /// At a kink the gradient is a set, and `alpha_max` comes from just one of its points. The true one is
    /// the largest ratio of a fit's gain to its penalty, to which Dinkelbach's method rises.
    fn lower_alpha_max(&mut self) -> Result<f64> {
        let (upper, context) = (self.alpha_max, self.newton.model.context);
        let null_objective = self.null_fit.as_ref().map_or(0.0, |fit| fit.objective);
        let (mut alpha, mut is_rising) = (upper / START_MARGIN, false);
        while alpha > 1e-4 * upper && alpha < upper {
            let solution = self.solve_block(AlphaBlock::single(&alpha), &[])?.remove(0);
            let size = context.penalty.value(&solution.to_point(context.n_coefficients()).coef);
            if size > 0.0 {
                let gain = (null_objective - solution.objective).max(0.0);
                (alpha, is_rising) = (START_MARGIN * (alpha + gain / size), true);
            } else if !is_rising {
                alpha /= 3.0;
            } else {
                if solution.stop == Stop::Converged {
                    // This alpha may be the very one at which other fits tie with the null model.
                    (self.alpha_max, self.null_fit) =
                        (upper.min(START_MARGIN * alpha), Some(solution));
                }
                break;
            }
        }
        Ok(self.alpha_max)
    }

    pub fn solve(mut self, grid: Grid, retire: Retire) -> Result<Path> {
        let (alphas, mut solutions, mut retired) = (self.alphas(grid)?, Vec::new(), 0);
        if let Some(null_fit) = self.null_fit.clone() {
            // Another pass may round alpha_max differently; this much moves the objective by 1e-24.
            let count = alphas.partition_point(|&alpha| alpha >= self.alpha_max * (1.0 - 1e-12));
            solutions.resize(count, null_fit);
        }
        while solutions.len() < alphas.len() {
            let ((solved, left), model) = (alphas.split_at(solutions.len()), &self.newton.model);
            let always = model
                .context
                .penalty
                .terms()
                .iter()
                .filter(|term| term.scaled(left[0]).is_always_active());
            let len = model.planner.sizes.block_len(
                left,
                model.set.columns.len().max(always.count()),
                self.newton.sums,
            );
            let block = AlphaBlock { alphas: &left[..len], solved: solved.len(), left: left.len() };
            let history: Vec<(f64, &Solution)> =
                solved.iter().copied().zip(&solutions).rev().take(HISTORY).collect();
            let found = self.solve_block(block, &history)?;
            let Context { penalty, .. } = self.newton.model.context;
            solutions
                .extend(found.into_iter().zip(left).map(|(own, &alpha)| own.under(penalty, alpha)));
            // The rows take over where a Gram matrix of all the data stalls.
            let is_stuck = |last: &&Solution| {
                last.stop == Stop::Stalled && !self.newton.sums.properties().has_rows()
            };
            if let Some(last) = solutions.last().filter(is_stuck) {
                solutions.resize(alphas.len(), last.clone());
            }
            let spent = solutions.len().saturating_sub(HISTORY);
            (std::mem::replace(&mut retired, spent)..spent)
                .for_each(|k| retire(k, &mut solutions[k]));
        }
        self.narrow_recession(&mut solutions)?;
        (retired..solutions.len()).for_each(|k| retire(k, &mut solutions[k]));
        Ok(Path { byproducts: self.byproducts(&alphas), alphas, solutions })
    }

    fn byproducts(self, alphas: &[f64]) -> Byproducts {
        let ProxNewton { model, sums, .. } = self.newton;
        let (data, d) = (sums.properties(), model.context.n_coefficients());
        let is_whole =
            alphas == [0.0] && data.is_quadratic() && model.set.columns.iter().copied().eq(0..d);
        Byproducts {
            // A piecewise loss has only a first guess at its intercept.
            null_loss: (!data.is_uneven()).then_some(model.context.null.loss),
            gram: model.cache.into_gram().filter(|gram| is_whole && gram.1.len() == d * d),
        }
    }

    /// `history` has the latest solutions, the last one first.
    fn solve_block(
        &mut self,
        block: AlphaBlock,
        history: &[(f64, &Solution)],
    ) -> Result<Vec<Solution>> {
        let max_iter = self.newton.model.context.job.settings.max_iter;
        let Some(rows) = self.piecewise else {
            return self.take_newton_steps(block, history, max_iter);
        };
        if self.interior.is_none() && !self.is_kinked() {
            let solutions = self.take_newton_steps(block, history, max_iter.min(PLAIN_STEPS))?;
            if max_iter <= PLAIN_STEPS || solutions[0].stop == Stop::Converged {
                return Ok(solutions);
            }
        }
        let interior = match &mut self.interior {
            Some(interior) => interior,
            empty => {
                // Newton's copy of its columns is of no more use.
                self.newton.sums.restrict(&[])?;
                empty.insert(InteriorPoint::new(rows, &self.newton.model)?)
            }
        };
        Ok(vec![interior.solve(block, &mut self.start, self.null_fit.as_ref())?])
    }

    fn take_newton_steps(
        &mut self,
        block: AlphaBlock,
        history: &[(f64, &Solution)],
        max_iter: usize,
    ) -> Result<Vec<Solution>> {
        let ProxNewton { model, sums, .. } = &mut self.newton;
        let mut lanes = model.open(*sums, &self.start, block)?;
        // With the exact matrix of a quadratic loss, one step solves each alpha from anywhere.
        let is_direct = sums.properties().is_quadratic()
            && model.planner.uses_matrix
            && model.context.penalty.blocks().is_empty();
        if !(history.is_empty() || is_direct) {
            let earlier = history[lanes.len().div_ceil(2).min(history.len() - 1)];
            let step =
                |&alpha: &f64| self.extrapolation((history[0].0, &lanes[0].point), earlier, alpha);
            let steps: Vec<Step> = block.alphas.iter().map(step).collect();
            self.newton.line_search(&mut lanes, &steps, 2 * steps.len() / 3, false)?;
        }
        self.newton.converge(lanes, max_iter, &mut self.start)
    }

    /// The secant through two solutions, each with its alpha, followed to `alpha` or to the first kink.
    fn extrapolation(
        &self,
        (last, point): (f64, &Point),
        earlier: (f64, &Solution),
        alpha: f64,
    ) -> Step {
        let (model, set) = (&self.newton.model, &self.newton.model.set);
        // Coefficients are linear in alpha on tall data, and in its logarithm near separation.
        let place = |alpha: f64| {
            if self.newton.sums.properties().is_quadratic() { alpha } else { alpha.ln() }
        };
        let ahead = (place(last) - place(alpha)) / (place(earlier.0) - place(last));
        let ahead = if ahead > 0.0 && ahead <= 4.0 { ahead } else { 0.0 };
        let (before, is_separable) = (
            set.narrow(&earlier.1.to_point(model.context.n_coefficients())),
            set.penalty.blocks().is_empty(),
        );
        let follow = |((&now, before), term): ((&f64, f64), &Term)| match is_separable {
            true => term.slide(now, ahead * (now - before)),
            false => now + ahead * (now - before),
        };
        let shift = ahead * (point.intercept - before.intercept);
        let coef: Vec<f64> =
            point.coef.iter().zip(before.coef).zip(set.penalty.terms()).map(follow).collect();
        let delta = Point { coef: minus(&coef, &point.coef), intercept: shift };
        Step {
            target: Point { coef, intercept: point.intercept + shift },
            delta,
            ..Step::default()
        }
    }

    /// Where all rows are separable, every column moves. This looks for a few that are enough.
    fn narrow_recession(&mut self, solutions: &mut [Solution]) -> Result<()> {
        let Context { penalty, job, high_floor, .. } = self.newton.model.context;
        let is_complete =
            |found: &Solution| found.stop == Stop::NoMinimiser && found.objective < high_floor;
        let is_plain = penalty.blocks().is_empty() && self.newton.sums.classes().is_none();
        let Some(first) = solutions.iter_mut().find(|found| is_plain && is_complete(found)) else {
            return Ok(());
        };
        first.recession.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        for count in 1..first.recession.len().min(MOST_NARROWED + 1) {
            let few = ElasticNet::new(penalty.terms().len(), 0.0, |j| {
                let (is_free, term) =
                    (first.recession[..count].iter().any(|own| own.0 == j), penalty.terms()[j]);
                (if is_free { 0.0 } else { f64::INFINITY }, 1.0, [term.lower, term.upper])
            });
            if let Some(found) = PathSolver::new((self.newton.sums, None), &few, None, job)?
                .null_fit
                .filter(is_complete)
            {
                first.recession = found.recession;
                break;
            }
        }
        Ok(())
    }
}
