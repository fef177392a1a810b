//! The loss's quadratic model on a working set of columns, which proximal Newton and the interior-point
//! method both minimise again and again.

mod dual_check;
mod hessian_cache;
mod lane;
mod step;
mod working_set;

pub use dual_check::DualCheck;
pub use hessian_cache::Regularisation;
use hessian_cache::{HessianCache, State};
pub use lane::{Lane, Step};
pub use step::{LEAST_DAMPING, Request};
use working_set::{WorkingSet, select};

use super::Job;
use super::plan::blocks::Sizes;
use super::plan::{LARGEST_FACTOR, Planner, Workload};
use super::subproblem::SubproblemSolver;
use crate::design::Batch;
use crate::objective::{Curvature, Evaluation, InterceptFit, Point, Sums};
use crate::prox::Penalty;
use crate::runtime::Result;

/// Relative changes of the objective below this may be rounding.
pub const OBJECTIVE_NOISE: f64 = 1e-10;

/// One problem, apart from its data.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: Job<'a>,
    pub penalty: &'a dyn Penalty,
    pub null: InterceptFit,
    /// The least denominator of a relative gap.
    pub floor: f64,
    /// A higher one, which serves where progress ends before the other is met.
    pub high_floor: f64,
}

impl Context<'_> {
    /// What a gap is relative to.
    pub fn scale(&self, objective: f64) -> f64 {
        objective.max(self.floor)
    }

    pub fn n_coefficients(&self) -> usize {
        self.penalty.terms().len()
    }
}

/// A point from which the next alphas start, over all columns.
#[derive(Clone)]
pub struct WarmStart {
    /// The alpha that it solves; infinite if none.
    pub alpha: f64,
    pub point: Point,
    pub evaluation: Evaluation,
}

impl WarmStart {
    pub fn at(point: Point, sums: &mut dyn Sums) -> Result<Self> {
        sums.restrict(&(0..point.coef.len()).collect::<Vec<_>>())?;
        let evaluation = sums.evaluate(&[&point], 0)?.remove(0);
        Ok(Self { alpha: f64::INFINITY, point, evaluation })
    }
}

/// The alphas that advance together, and how many of the path are before them and not yet done.
#[derive(Clone, Copy)]
pub struct AlphaBlock<'a> {
    pub alphas: &'a [f64],
    pub solved: usize,
    pub left: usize,
}

impl<'a> AlphaBlock<'a> {
    pub fn single(alpha: &'a f64) -> Self {
        Self { alphas: std::slice::from_ref(alpha), solved: 0, left: 1 }
    }
}

pub struct QuadraticModel<'a> {
    pub context: Context<'a>,
    pub set: WorkingSet,
    pub cache: HessianCache,
    pub planner: Planner,
    solver: SubproblemSolver,
    /// Whether the penalty is strictly convex on the working set, which bounds every step.
    bounds_steps: bool,
    /// The count of non-zeros when the set last grew in this block.
    support: Option<usize>,
    /// The alpha and the dual norms of the warm start before the present one.
    earlier_norms: Option<(f64, Vec<f64>)>,
}

impl<'a> QuadraticModel<'a> {
    pub fn new(context: Context<'a>, sums: &dyn Sums) -> Self {
        Self {
            context,
            set: WorkingSet::new(context.penalty, Vec::new()),
            cache: HessianCache::default(),
            planner: Planner::new(Sizes::new(sums, context.penalty)),
            solver: SubproblemSolver::default(),
            bounds_steps: false,
            support: None,
            earlier_norms: None,
        }
    }

    pub fn objective(&self, loss: f64, alpha: f64, point: &Point) -> f64 {
        loss + alpha * self.set.penalty.value(&point.coef)
    }

    /// The next step gets a new Hessian.
    pub fn outdate(&mut self) {
        self.cache.state = State::Outdated;
    }

    /// Chooses the working set, and puts a lane for each alpha at the start.
    pub fn open(
        &mut self,
        sums: &mut dyn Sums,
        start: &WarmStart,
        block: AlphaBlock,
    ) -> Result<Vec<Lane>> {
        let (alphas, Context { penalty, job, .. }) = (block.alphas, self.context);
        self.planner.start_block(alphas.len(), block.left, job.settings.max_iter);
        self.solver.proximal.start_block();
        self.support = None;
        let (lowest, sizes) = (alphas[alphas.len() - 1], self.planner.sizes);
        let needed = start.point.coef.iter().map(|&w| w != 0.0).collect();
        let growth = |active, is_lasso| sizes.growth(active, is_lasso, block.solved > 1);
        let (mut scores, margin) = (self.predicted_scores(start, lowest), sums.score_margin());
        scores.iter_mut().for_each(|score| *score *= margin);
        let mut chosen = select(penalty, lowest, needed, &scores, growth);
        let count = chosen.0.iter().filter(|&&own| own).count();
        if self.planner.uses_matrix && block.solved > 1 && sums.wants_all_columns(count, block.left)
        {
            chosen = (penalty.terms().iter().map(|term| !term.is_fixed()).collect(), false);
            penalty.complete(&mut chosen.0);
        }
        self.restrict(sums, chosen, alphas[0], alphas.len())?;

        let point = self.set.narrow(&start.point);
        let evaluation = match sums.properties().curvature {
            // A piecewise loss keeps the predictions, for its Hessian.
            Curvature::Piecewise => sums.evaluate(&[&point], 0)?.remove(0),
            _ => Evaluation {
                gradient: self.set.narrow(&start.evaluation.gradient),
                ..start.evaluation
            },
        };
        let size = self.set.penalty.value(&point.coef);
        let lane = |(index, &alpha): (usize, &f64)| {
            let (point, evaluation, objective) =
                (point.clone(), evaluation.clone(), evaluation.loss + alpha * size);
            Lane { index, alpha, point, evaluation, objective, last_step: None }
        };
        Ok(alphas.iter().enumerate().map(lane).collect())
    }

    /// The KKT scores at `alpha`, extrapolated from the last two starts. This sharpens the strong rule of
    /// Tibshirani et al. (2012).
    fn predicted_scores(&mut self, start: &WarmStart, alpha: f64) -> Vec<f64> {
        let norms = self.context.penalty.dual_norms(&start.evaluation.gradient.coef);
        let mut scores: Vec<f64> = norms.iter().map(|norm| norm / alpha).collect();
        if let Some((earlier_alpha, earlier)) = self.earlier_norms.replace((start.alpha, norms)) {
            let ahead = (start.alpha - alpha) / (earlier_alpha - start.alpha);
            for (score, earlier) in
                scores.iter_mut().zip(earlier).filter(|_| ahead > 0.0 && ahead <= 2.0)
            {
                *score += ahead * (*score - earlier / alpha);
            }
        }
        scores
    }

    /// Makes `chosen` the working set, unless the present one serves, and plans for it.
    fn restrict(
        &mut self,
        sums: &mut dyn Sums,
        (chosen, provisional): (Vec<bool>, bool),
        alpha: f64,
        lanes: usize,
    ) -> Result<()> {
        let used_matrix = self.planner.uses_matrix;
        let is_kept = matches!(self.cache.state, State::Usable) && sums.keeps_hessian();
        let mut state = if is_kept { State::Usable } else { State::Outdated };
        if self.set.columns.is_empty() || !self.set.serves(&chosen) {
            let (kept, mut columns) = self.set.successor(chosen);
            if is_kept && used_matrix && !self.cache.is_measured {
                state = State::Partial(kept);
            } else {
                state = State::Outdated;
                columns.sort_unstable();
                self.cache.discard(&mut self.solver);
            }
            sums.restrict(&columns)?;
            self.cache.null_space = None;
            self.set = WorkingSet::new(self.context.penalty, columns);
        }
        self.set.provisional = provisional;

        let (terms, is_smooth) = (self.set.penalty.terms(), self.set.penalty.is_smooth(alpha));
        let is_separable = is_smooth || self.set.penalty.blocks().is_empty();
        let is_unpenalised =
            is_separable && !terms.iter().any(|term| term.scaled(alpha).is_penalised());
        let known = match &state {
            State::Partial(kept) => kept.len(),
            State::Usable if used_matrix => terms.len(),
            _ => 0,
        };
        self.planner.choose(
            Workload {
                columns: terms.len(),
                is_smooth,
                is_unpenalised,
                is_separable,
                lanes,
                known,
            },
            sums,
        );
        self.bounds_steps = terms.iter().all(|term| alpha * term.l2 > 0.0);
        self.cache.state =
            if self.planner.uses_matrix == used_matrix { state } else { State::Outdated };
        Ok(())
    }

    /// Admits the columns with the highest KKT scores. Each lane comes with its place in `gradients`.
    pub fn grow(
        &mut self,
        sums: &mut dyn Sums,
        lanes: &mut [(Lane, usize)],
        gradients: &Batch,
    ) -> Result<()> {
        let (len, penalty, sizes) =
            (self.context.n_coefficients(), self.context.penalty, self.planner.sizes);
        let (mut needed, mut scores) = (vec![false; len], vec![0.0f64; len]);
        for (lane, k) in lanes.iter() {
            self.set
                .columns
                .iter()
                .zip(&lane.point.coef)
                .for_each(|(&j, &w)| needed[j] |= w != 0.0);
            let norms = scores.iter_mut().zip(self.dual_norms(gradients, *k));
            norms.for_each(|(score, norm)| *score = score.max(norm / lane.alpha));
        }
        // Where more columns must move together than were admitted, the support stops growing.
        let support = needed.iter().filter(|&&needed| needed).count();
        let is_stuck = self.support.replace(support).is_some_and(|last| support <= last);
        if is_stuck && self.set.provisional && !penalty.blocks().is_empty() {
            self.set.columns.iter().for_each(|&j| needed[j] = true);
        }
        let (alpha, former) = (lanes[0].0.alpha, self.set.columns.clone());
        let mut chosen = select(penalty, alpha, needed, &scores, |active, is_lasso| {
            sizes.growth(active, is_lasso, false)
        });
        // Near the end the set only grows, so that it cannot cycle.
        if !self.set.provisional {
            former.iter().for_each(|&j| chosen.0[j] = true);
        }
        self.restrict(sums, chosen, alpha, lanes.len())?;
        for (lane, k) in lanes {
            lane.point = self.set.narrow(&Point::scattered(&former, lane.point.parts(), len));
            lane.evaluation.gradient =
                self.dual_gradient(gradients, *k, lane.evaluation.gradient.intercept);
            lane.last_step = None;
        }
        Ok(())
    }

    /// Takes the lanes' losses and gradients anew.
    pub fn evaluate(&self, sums: &mut dyn Sums, lanes: &mut [Lane]) -> Result<()> {
        let points: Vec<&Point> = lanes.iter().map(|lane| &lane.point).collect();
        let evaluations = sums.evaluate(&points, lanes.len() / 2)?;
        for (lane, evaluation) in lanes.iter_mut().zip(evaluations) {
            lane.objective = self.objective(evaluation.loss, lane.alpha, &lane.point);
            lane.evaluation = evaluation;
        }
        Ok(())
    }

    pub fn can_measure(&self, sums: &dyn Sums) -> bool {
        sums.properties().has_rows() && self.set.columns.len() <= LARGEST_FACTOR
    }

    /// Turns to roots and exact steps, and tells whether that is new.
    pub fn measure(&mut self, sums: &dyn Sums) -> bool {
        let is_new = !self.cache.is_measured && self.can_measure(sums);
        if is_new {
            self.context.job.monitor.log(|| {
                "ill-conditioned: active-set steps, with weak directions measured on the data"
                    .into()
            });
            (self.cache.is_measured, self.cache.state) = (true, State::Outdated);
            self.planner.force_matrix();
        }
        is_new
    }

    pub fn can_raise_precision(&self, sums: &dyn Sums) -> bool {
        self.can_measure(sums) && !(self.cache.is_measured && sums.properties().is_compensated)
    }

    /// Takes the next step towards more digits, and tells whether there was one.
    pub fn raise_precision(&mut self, sums: &dyn Sums) -> bool {
        let is_possible = self.can_raise_precision(sums);
        self.cache.wants_compensation |= is_possible && !self.measure(sums);
        is_possible
    }

    /// After an estimate of the gap that the bound did not confirm.
    pub fn lower_trust(&mut self, sums: &dyn Sums) {
        if std::mem::replace(&mut self.cache.has_low_trust, true) && !self.cache.is_measured {
            self.measure(sums);
        } else {
            self.cache.calibrate(sums);
        }
    }
}
