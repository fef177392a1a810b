//! Proximal Newton on a working set. Lee, Sun and Saunders (2014), "Proximal Newton-type methods for
//! minimizing composite functions".
//!
//! Up to `LANES` neighbouring alphas advance in step. They share the working set, a Hessian and every pass
//! over the data, which then costs little more than it would for one. Each round minimises their quadratic
//! models, and then either takes the steps or tries to certify them.

mod line_search;
mod separation;
mod stopping;

use line_search::Damper;
pub use separation::Minimiser;
use stopping::Patience;

use super::model::{Context, Lane, OBJECTIVE_NOISE, QuadraticModel, Request, Step, WarmStart};
use super::{Solution, Stop};
use crate::objective::{Curvature, Sums};
use crate::runtime::Result;

/// Unpenalised fits go on to this, which leaves their coefficients at rounding level.
const POLISHED_TOL: f64 = 1e-22;
/// Newton's method rarely takes more rounds, unless its steps lack digits.
const USUAL_ROUNDS: usize = 40;
/// Gains that shrink by less than this a step are not those of Newton's method near a minimum.
const SLOW_RATE: f64 = 0.25;
/// Along a known recession direction, a damping of this share of the null loss keeps steps from running on.
const RECESSION_DAMPING: f64 = 1e-10;

pub struct ProxNewton<'a> {
    pub sums: &'a mut dyn Sums,
    pub model: QuadraticModel<'a>,
    pub minimiser: Minimiser,
    damper: Damper,
    /// For each alpha of the block.
    patience: Vec<Patience>,
}

impl<'a> ProxNewton<'a> {
    pub fn new(sums: &'a mut dyn Sums, context: Context<'a>) -> Self {
        Self {
            model: QuadraticModel::new(context, sums),
            sums,
            minimiser: Minimiser::Unknown,
            damper: Damper::new(context.floor),
            patience: Vec::new(),
        }
    }

    fn request(&self) -> Request {
        let (context, mut regularisation) = (self.model.context, self.damper.regularisation);
        if self.minimiser.recession().is_some() {
            regularisation.damping =
                regularisation.damping.max(RECESSION_DAMPING * context.null.loss);
        }
        Request { tol: context.job.settings.tol, regularisation, ..Request::default() }
    }

    fn steps(&mut self, lanes: &mut [Lane], is_first_round: bool) -> Result<(Vec<Step>, bool)> {
        let may_restart = is_first_round && self.may_recede(lanes[0].alpha);
        let request = Request { is_first_round, may_restart, ..self.request() };
        self.model.steps(self.sums, lanes, request)
    }

    /// The predicted gap at which the lane's certificate is tried.
    fn aim(&self, lane: &Lane) -> f64 {
        let model = &self.model;
        let polishes = (model.is_polishing() && !model.set.columns.is_empty())
            || (model.planner.sizes.is_tiny && !model.set.provisional);
        let aim = self.patience[lane.index].caution * model.gap_target(lane, &self.request());
        if polishes { aim.min(POLISHED_TOL * model.context.scale(lane.objective)) } else { aim }
    }

    /// Whether the step should end within the tolerance, or nothing more can be had.
    fn is_last(&self, lane: &Lane, step: &Step, is_fresh: bool, lanes: usize) -> bool {
        let observed = lane.observed_rate(step.decrease);
        let rate = match self.sums.properties().curvature {
            Curvature::Smooth if is_fresh => lane.fresh_rate(step.decrease, lanes),
            Curvature::Smooth => lane.stale_rate(step.decrease),
            Curvature::Piecewise => 1.0,
            _ if self.model.is_polishing() => observed.unwrap_or(1.0),
            _ => 0.0,
        };
        let at_noise = is_fresh
            && step.decrease <= OBJECTIVE_NOISE * self.model.context.scale(lane.objective)
            && observed.is_none_or(|rate| rate > SLOW_RATE);
        (step.precise && rate * step.decrease <= self.aim(lane)) || at_noise
    }

    /// Whether a new Hessian would save more rounds than it costs.
    fn should_renew(&self, lanes: &[Lane], steps: &[Step]) -> bool {
        let (mut stale_rounds, mut fresh_rounds) = (0.0f64, 0.0f64);
        for (lane, step) in
            lanes.iter().zip(steps).filter(|(lane, step)| step.decrease > self.aim(lane))
        {
            // At such a rate no estimate of the rounds can be trusted.
            if lane.observed_rate(step.decrease).is_some_and(|rate| rate > SLOW_RATE) {
                return true;
            }
            let rounds =
                |rate: f64| ((self.aim(lane) / step.decrease).ln() / rate.min(0.5).ln()).ceil();
            let stale = lane.stale_rate(step.decrease);
            let fresh = lane.fresh_rate(step.decrease, lanes.len()).min(stale / 4.0);
            (stale_rounds, fresh_rounds) =
                (stale_rounds.max(rounds(stale)), fresh_rounds.max(rounds(fresh)));
        }
        self.model.planner.renews_hessian(self.sums, lanes.len(), stale_rounds - fresh_rounds)
    }

    /// Iterates until every lane has a solution, and returns them in order. The last one becomes `start`.
    pub fn converge(
        &mut self,
        mut lanes: Vec<Lane>,
        max_iter: usize,
        start: &mut WarmStart,
    ) -> Result<Vec<Solution>> {
        let (mut solutions, mut must_search) = (vec![None; lanes.len()], false);
        self.patience = vec![Patience::new(); lanes.len()];
        let mut has_receded = false;
        for round in 1.. {
            if round == USUAL_ROUNDS && self.model.planner.uses_matrix {
                self.model.measure(self.sums);
            }
            let (mut steps, mut is_fresh) = self.steps(&mut lanes, round == 1)?;
            if !is_fresh && self.should_renew(&lanes, &steps) {
                self.model.outdate();
                (steps, is_fresh) = self.steps(&mut lanes, false)?;
            }
            if self.finds_recession(&lanes[0], &steps[0])? {
                // The steps that settle the other coefficients are damped.
                has_receded = true;
                continue;
            }
            let last =
                (has_receded && self.is_spent(&lanes[0], &steps[0])).then_some(Stop::NoMinimiser);
            let is_last = |(lane, step)| self.is_last(lane, step, is_fresh, lanes.len());
            let limit = self.model.planner.limit(round, max_iter).or(last);
            if limit.is_none()
                && (std::mem::take(&mut must_search) || !lanes.iter().zip(&steps).all(is_last))
            {
                // The next Hessian should suit the lane that has furthest to go.
                let distance = |k: usize| steps[k].decrease / self.aim(&lanes[k]);
                let watched = (0..lanes.len()).max_by(|&a, &b| distance(a).total_cmp(&distance(b)));
                self.line_search(&mut lanes, &steps, watched.unwrap_or(0), is_fresh)?;
                continue;
            }
            let round = stopping::Round { number: round, is_fresh, limit };
            must_search = self.certify(&mut lanes, steps, round, &mut solutions, start)?;
            if lanes.is_empty() {
                break;
            }
        }
        Ok(solutions.into_iter().flatten().collect())
    }
}
