//! Starting points, and the division of a path into blocks of alphas.

use super::lane::{Lane, Step};
use super::{Newton, NullModel, Origin, Precision, Settings, Standing};
use crate::kernels::LANES;
use crate::prox::{Penalty, Term};
use crate::runtime::{Error, Monitor, Result};
use crate::solvers::hessian::Hessian;
use crate::solvers::method::Method;
use crate::solvers::root::PASS_ROUNDING;
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::{Anchor, Evaluation, Point, Sums};
use crate::solvers::working_set::{Growth, WorkingSet, select};

/// The alphas of a block lie within this ratio, so that one Hessian suits them all.
const BLOCK_SPAN: f64 = 2.5;
/// Stands in for an infinite intercept: e^-40 is below the rounding of 1.
const FAR_INTERCEPT: f64 = 40.0;
/// The solutions that extrapolation may look back on.
const HISTORY: usize = LANES / 2 + 1;
/// Until a block has measured it.
const FIRST_SHARING_RATE: f64 = 0.03;
/// Floats (2.8 MB) that a buffer may hold however small X is.
const LEAST_WORKSPACE: usize = 350_000;
/// The vectors over the working set that an alpha holds at its peak.
const VECTORS_A_LANE: usize = 12;
/// Newton steps on a smooth, piecewise loss before the interior-point method takes over.
const PLAIN_STEPS: usize = 20;
/// A gap is beside the objective, or this share of the null loss if that is more.
const FLOOR: f64 = 1e-6;
/// Regressions aim at these: for a smooth loss, and for one whose rounding is of first order.
const LOW_FLOORS: [f64; 2] = [1e-18, 1e-8];
const FIRST_BLUR: f64 = 0.1;
const TINY_PASS_NS: f64 = 2500.0;

impl<'a> Newton<'a> {
    /// Starts from `warm` if that beats zero coefficients at the alpha beside it. Otherwise it
    /// fits the unpenalised coefficients, which solves every alpha from alpha_max up.
    pub fn new(
        sums: &'a mut dyn Sums,
        penalty: &'a dyn Penalty,
        warm: Option<(Point, f64)>,
        settings: Settings,
        monitor: &'a Monitor<'a>,
    ) -> Result<Self> {
        let (terms, has_intercept) = (penalty.terms(), sums.has_intercept());
        let best = if has_intercept { sums.null_intercept()? } else { 0.0 };
        let intercept = if best.is_finite() { best } else { FAR_INTERCEPT.copysign(best) };
        let kinked = sums.interior().is_some_and(|interior| interior.has_kink());
        let (mut null_loss, curvature) = sums.null_loss(intercept)?;
        // Zero coefficients may be beyond a wall.
        if kinked && null_loss == f64::INFINITY {
            null_loss = 0.0;
        }
        let curvature = if kinked { 0.0 } else { curvature };
        if !null_loss.is_finite() {
            return Err(Error::Invalid("the loss overflows float64: rescale y or offset".into()));
        }
        // Below this the loss is the rounding of the prediction, as when y is constant.
        let rounding = 1e-12 * (intercept.abs() + if sums.is_quadratic() { 0.0 } else { 1.0 });
        let at_kink = if kinked { 1e-9 * intercept.abs() } else { 0.0 };
        let least = (curvature * rounding * rounding).max(at_kink).max(f64::MIN_POSITIVE);
        // One wild target that a column explains can be nearly all of the null loss.
        let share =
            if sums.classifies() { FLOOR } else { LOW_FLOORS[usize::from(sums.is_piecewise())] };
        let [floor, high_floor] = [share, FLOOR].map(|share| (share * null_loss).max(least));

        sums.focus(&(0..terms.len()).collect::<Vec<_>>())?;
        let (intercepts, can_recede) = (sums.intercepts(), sums.can_recede());
        let mut origin_at = |point: Point| {
            let evaluation = sums.evaluate(&[&point], 0)?.remove(0);
            Ok(Origin { alpha: f64::INFINITY, point, evaluation })
        };
        let mut warm_origin = None;
        if let Some((mut point, alpha)) = warm {
            penalty.make_feasible(&mut point.coef);
            point.intercept = if has_intercept { point.intercept } else { 0.0 };
            let origin = origin_at(point)?;
            let better =
                origin.evaluation.loss + alpha * penalty.value(&origin.point.coef) < null_loss;
            warm_origin = better.then_some((origin, alpha));
        }
        // Whether there is a minimiser is decided at rest, which a warm start cannot skip.
        let escapes = (0..terms.len())
            .any(|j| terms[j].can_escape() && intercepts.binary_search(&j).is_err())
            || penalty.has_free_level()
            || best.is_infinite();
        let must_rest =
            escapes && can_recede && warm_origin.as_ref().is_none_or(|warm| warm.1 > 0.0);
        let cold = warm_origin.is_none();
        let origin = match warm_origin.take_if(|_| !must_rest) {
            Some((origin, _)) => origin,
            None => origin_at(Point {
                coef: terms.iter().map(|term| term.rest()).collect(),
                intercept,
            })?,
        };
        sums.check_gradient(&origin.evaluation.gradient)?;
        let null = NullModel {
            intercept,
            loss: null_loss,
            floor,
            high_floor,
            escapes: best.is_infinite(),
        };
        let mut solver = Self::at(origin, sums, penalty, settings, monitor, null);
        // Fitting a free level is as hard as any alpha, so it waits until a grid needs it. At a
        // kink, nothing else would make the fits above alpha_max exactly level.
        if must_rest || (cold && (kinked || !penalty.has_free_level())) {
            solver.come_to_rest()?;
        }
        if let Some((origin, _)) = warm_origin {
            solver.sums.focus(&(0..terms.len()).collect::<Vec<_>>())?;
            solver.sums.evaluate(&[&origin.point], 0)?;
            solver.origin = origin;
        }
        Ok(solver)
    }

    fn at(
        origin: Origin,
        sums: &'a mut dyn Sums,
        penalty: &'a dyn Penalty,
        settings: Settings,
        monitor: &'a Monitor<'a>,
        null: NullModel,
    ) -> Self {
        let costs = sums.costs();
        let (tiny, workspace) = (costs.pass <= TINY_PASS_NS, costs.workspace.max(LEAST_WORKSPACE));
        // The Gram matrix of this many columns costs a fraction of the pass that checks them.
        let least = (4.0 * (costs.pass / sums.n_rows() as f64).sqrt()) as usize;
        // Without a matrix, blocks take many times the passes that single coefficients do.
        let roomy_size = if penalty.blocks().is_empty() { workspace } else { 7 * costs.workspace }
            .max(workspace)
            .isqrt();
        let growth = Growth { least, roomy_size, rows: sums.n_rows() };
        Self {
            tiny,
            growth,
            workspace,
            sharing_rate: FIRST_SHARING_RATE,
            sums,
            penalty,
            settings,
            monitor,
            null,
            recession: None,
            precision: Precision::new(),
            origin,
            earlier_strengths: None,
            at_rest: None,
            rest_alpha: f64::INFINITY,
            blur: FIRST_BLUR,
            damping: 0.0,
            rough: false,
            restart_mu: None,
            bounds_steps: false,
            solved: 0,
            alphas_left: 1,
            set: WorkingSet::new(penalty, Vec::new()),
            support: None,
            hessian: Default::default(),
            standing: Standing::Useless,
            method: Method::new(tiny, growth.roomy_size),
        }
    }

    /// Solves for infinite alpha.
    fn come_to_rest(&mut self) -> Result<()> {
        let terms = self.penalty.terms();
        let at_zero =
            terms.iter().all(|term| term.rest() == 0.0 && (term.is_penalised() || term.is_fixed()));
        self.at_rest = Some(
            if at_zero
                && !self.null.escapes
                && (self.origin.evaluation.loss == 0.0
                    || !(self.sums.is_piecewise() || self.penalty.has_free_level()))
            {
                Solution::at_intercept(
                    self.origin.point.intercept,
                    self.scale(self.origin.evaluation.loss),
                )
            } else {
                let limit = self.penalty.at_infinity();
                let origin = self.origin.clone();
                let mut solver =
                    Newton::at(origin, self.sums, &*limit, self.settings, self.monitor, self.null);
                let solution = solver.solve_alphas(&[0.0], &[])?.remove(0);
                (self.origin, self.recession) = (solver.origin, solver.recession);
                solution
            },
        );
        let strengths = self.penalty.entry_strengths(&self.origin.evaluation.gradient.coef);
        let penalised = strengths.into_iter().zip(terms).filter(|(_, term)| term.is_penalised());
        self.origin.alpha = penalised.map(|(strength, _)| strength).fold(0.0, f64::max);
        self.rest_alpha = self.origin.alpha;
        Ok(())
    }

    /// Whether the gradient at rest is all rounding, as in a balanced design.
    fn is_balanced(&mut self) -> Result<bool> {
        self.sums.focus(&(0..self.penalty.terms().len()).collect::<Vec<_>>())?;
        self.sums.anchor(Anchor::Weights);
        let mut unit = match self.sums.rows() {
            Some(rows) => Hessian::from_diagonal(rows.diagonal()?, self.sums)?,
            None => Hessian::from_gram(self.sums.gram(0)?, self.sums)?,
        };
        unit.calibrate(self.sums, 1.0);
        let Evaluation { loss, gradient, curvature } = &self.origin.evaluation;
        let rounding = (PASS_ROUNDING * PASS_ROUNDING) * loss * curvature;
        let entries = gradient.coef.iter().zip(&unit.squares);
        let is_balanced =
            entries.into_iter().all(|(g, square)| g * g < rounding * square || *g == 0.0);
        Ok(is_balanced)
    }

    /// Where an automatic grid starts. Ask straight after a cold start.
    pub fn grid_start(&mut self) -> Result<f64> {
        if self.at_rest.is_none() {
            self.come_to_rest()?;
        }
        if self.is_balanced()? {
            return Ok(0.0);
        }
        let start = self.penalty.grid_start(&self.origin.evaluation.gradient.coef);
        if !self.has_kink() || start != self.rest_alpha {
            return Ok(start);
        }
        self.lower_rest_alpha().map(|()| self.rest_alpha)
    }

    /// Solves `alphas`, which must not rise. `retire` gets each solution, with its index, once the
    /// solver has no more use for it, and may take its coefficients.
    pub fn solve(
        mut self,
        alphas: &[f64],
        retire: &mut dyn FnMut(usize, &mut Solution),
    ) -> Result<Vec<Solution>> {
        let (mut solutions, mut retired) = (Vec::new(), 0);
        if let Some(at_rest) = self.at_rest.clone() {
            // Another pass may round alpha_max differently; this much moves the objective by 1e-24.
            let count = alphas.partition_point(|&alpha| alpha >= self.rest_alpha * (1.0 - 1e-12));
            solutions.resize(count, at_rest);
        }
        while solutions.len() < alphas.len() {
            let (solved, rest) = alphas.split_at(solutions.len());
            let held = VECTORS_A_LANE * self.set.columns.len().max(self.always_in_set(rest[0]));
            let most = (2 * self.workspace / held.max(1)).min(if self.sums.is_piecewise() {
                1
            } else {
                LANES
            });
            let near =
                rest.iter().take(most).take_while(|&&alpha| alpha * BLOCK_SPAN > rest[0]).count();
            // Two lanes cost as much as eight, which is more than two single passes save.
            let block = &rest[..if near > 2 { near } else { 1 }];
            (self.solved, self.alphas_left) = (solved.len(), rest.len());
            let history: Vec<(f64, &Solution)> =
                solved.iter().copied().zip(&solutions).rev().take(HISTORY).collect();
            let found = self.solve_alphas(block, &history)?;
            solutions.extend(found);
            // The rows take over where a Gram matrix of all the data stalls.
            if let Some(last) = solutions
                .last()
                .filter(|last| last.stop == Stop::Stalled && self.sums.rows().is_none())
            {
                solutions.resize(alphas.len(), last.clone());
            }
            let spent = solutions.len().saturating_sub(HISTORY);
            (std::mem::replace(&mut retired, spent)..spent)
                .for_each(|k| retire(k, &mut solutions[k]));
        }
        self.narrow_recession(&mut solutions)?;
        (retired..solutions.len()).for_each(|k| retire(k, &mut solutions[k]));
        Ok(solutions)
    }

    fn always_in_set(&self, alpha: f64) -> usize {
        self.penalty.terms().iter().filter(|term| term.scaled(alpha).is_loose()).count()
    }

    fn solve_alphas(
        &mut self,
        alphas: &[f64],
        history: &[(f64, &Solution)],
    ) -> Result<Vec<Solution>> {
        if self.sums.interior().is_none() {
            return self.solve_block(alphas, history);
        }
        // Plain Newton steps are the quicker way, until too many rows cross between pieces.
        if !(self.has_kink() || self.sums.is_quadratic()) {
            let settings = self.settings;
            self.settings.max_iter = settings.max_iter.min(PLAIN_STEPS);
            let solutions = self.solve_block(alphas, history);
            self.settings = settings;
            if settings.max_iter <= PLAIN_STEPS
                || !solutions.as_ref().is_ok_and(|found| found[0].stop != Stop::Converged)
            {
                return solutions;
            }
        }
        Ok(vec![self.solve_from_inside(alphas[0])?])
    }

    fn has_kink(&mut self) -> bool {
        self.sums.interior().is_some_and(|interior| interior.has_kink())
    }

    /// Chooses the working set, and puts a lane for each alpha at the origin.
    pub(super) fn open_block(&mut self, alphas: &[f64]) -> Result<Vec<Lane>> {
        let lowest = alphas[alphas.len() - 1];
        self.support = None;
        let needed = self.origin.point.coef.iter().map(|&w| w != 0.0).collect();
        let urges = self.foreseen_urges(lowest);
        // Along a path the urges are a good guide, and few columns join at a time.
        self.method.allow_passes(alphas.len(), self.settings.max_iter);
        let least = if self.solved > 1 { self.growth.least / 2 } else { self.growth.least };
        let (chosen, provisional) =
            select(self.penalty, lowest, needed, &urges, Growth { least, ..self.growth });
        self.refocus(chosen, provisional, alphas[0], alphas.len())?;

        let point = self.set.narrow(&self.origin.point);
        let mut evaluation = self.origin.evaluation.clone();
        evaluation.gradient = self.set.narrow(&evaluation.gradient);
        if self.sums.is_piecewise() && !self.sums.is_quadratic() {
            evaluation = self.sums.evaluate(&[&point], 0)?.remove(0);
        }
        let penalty = self.set.penalty.value(&point.coef);
        let lane = |(index, &alpha): (usize, &f64)| {
            Lane::new(
                index,
                alpha,
                point.clone(),
                evaluation.clone(),
                evaluation.loss + alpha * penalty,
            )
        };
        Ok(alphas.iter().enumerate().map(lane).collect())
    }

    /// `history` has the latest solutions, the origin's first.
    fn solve_block(
        &mut self,
        alphas: &[f64],
        history: &[(f64, &Solution)],
    ) -> Result<Vec<Solution>> {
        let mut lanes = self.open_block(alphas)?;
        // With the exact matrix of a quadratic loss, one step solves each alpha from anywhere.
        if !(history.is_empty()
            || (self.sums.is_quadratic()
                && self.method.uses_matrix
                && self.penalty.blocks().is_empty()))
        {
            let steps: Vec<Step> = alphas
                .iter()
                .map(|&alpha| self.extrapolation(&lanes[0].point, alpha, history, alphas.len()))
                .collect();
            self.search(&mut lanes, &steps, 2 * alphas.len() / 3, false)?;
        }
        self.converge(lanes)
    }

    /// Each column's entry strength over `alpha`, extrapolated from the last two origins. This
    /// sharpens the strong rule of Tibshirani et al. (2012).
    fn foreseen_urges(&mut self, alpha: f64) -> Vec<f64> {
        let strengths = self.penalty.entry_strengths(&self.origin.evaluation.gradient.coef);
        let mut urges: Vec<f64> = strengths.iter().map(|strength| strength / alpha).collect();
        if let Some((earlier_alpha, earlier)) =
            self.earlier_strengths.replace((self.origin.alpha, strengths))
        {
            let reach = (self.origin.alpha - alpha) / (earlier_alpha - self.origin.alpha);
            if reach > 0.0 && reach <= 2.0 {
                urges
                    .iter_mut()
                    .zip(earlier)
                    .for_each(|(urge, earlier)| *urge += reach * (*urge - earlier / alpha));
            }
        }
        urges
    }

    /// The secant of the path, followed from `point` to `alpha` or to the first kink.
    fn extrapolation(
        &self,
        point: &Point,
        alpha: f64,
        history: &[(f64, &Solution)],
        lanes: usize,
    ) -> Step {
        let (earlier_alpha, earlier) = history[lanes.div_ceil(2).min(history.len() - 1)];
        let earlier = self.set.narrow(&earlier.to_point(self.penalty.terms().len()));
        // Coefficients are linear in alpha on tall data, and in its logarithm near separation.
        let place = |alpha: f64| if self.sums.is_quadratic() { alpha } else { alpha.ln() };
        let reach =
            (place(history[0].0) - place(alpha)) / (place(earlier_alpha) - place(history[0].0));
        let reach = if reach > 0.0 && reach <= 4.0 { reach } else { 0.0 };
        let separable = self.set.penalty.blocks().is_empty();
        let follow = |((&now, before), term): ((&f64, f64), &Term)| {
            if separable {
                term.slide(now, reach * (now - before))
            } else {
                now + reach * (now - before)
            }
        };
        let coef: Vec<f64> =
            point.coef.iter().zip(earlier.coef).zip(self.set.penalty.terms()).map(follow).collect();
        let shift = reach * (point.intercept - earlier.intercept);
        let delta = Point {
            coef: coef.iter().zip(&point.coef).map(|(to, from)| to - from).collect(),
            intercept: shift,
        };
        Step {
            target: Point { coef, intercept: point.intercept + shift },
            delta,
            decrease: 0.0,
            precise: false,
            subgradient: Vec::new(),
            miss: 0.0,
        }
    }
}
