//! A step's dual point, checked on all columns.

use super::step::GAP_SHARE;
use super::{Lane, QuadraticModel, Step};
use crate::design::Batch;
use crate::objective::{DualSums, Move, Point, Sums};
use crate::prox::Penalty;
use crate::runtime::Result;
use crate::solvers::certificate::{Certifier, DualPoint};

/// With more columns than this missing, the gap is not worth computing.
const MOST_TOLERABLE_VIOLATORS: usize = 8;

/// What a lane's dual point shows.
#[derive(Default)]
pub struct DualCheck {
    /// At the step's target.
    pub sums: DualSums,
    pub objective: f64,
    /// Of the duality gap there.
    pub estimate: f64,
    /// Whether no column outside the working set should move.
    pub is_complete: bool,
    alpha: f64,
    rounding: f64,
    shrinking_cost: f64,
    /// On the working set and those columns; empty if they are too many.
    coef: Vec<f64>,
    gradient: Vec<f64>,
    extended: Option<Box<dyn Penalty>>,
}

impl QuadraticModel<'_> {
    /// X' t on the working set, with t's mean.
    pub fn dual_gradient(&self, gradients: &Batch, lane: usize, intercept: f64) -> Point {
        Point {
            coef: self.set.columns.iter().map(|&j| gradients.get(lane, j)).collect(),
            intercept,
        }
    }

    pub(super) fn dual_norms(&self, gradients: &Batch, lane: usize) -> Vec<f64> {
        self.context.penalty.dual_norms(&gradients.lane(lane).collect::<Vec<_>>())
    }

    /// See [`crate::solvers::curvature::Hessian::rounding`].
    pub fn rounding(&self, sums: &dyn Sums, point: &Point) -> f64 {
        if sums.properties().is_compensated {
            0.0
        } else {
            self.cache.hessian.rounding(&point.coef)
        }
    }

    /// Checks each step's dual point, and also returns X' t over all columns. A final check has a gap
    /// however many columns are missing.
    pub fn check(
        &self,
        sums: &mut dyn Sums,
        (lanes, steps): (&[Lane], &[Step]),
        watch_boundary: bool,
        is_final: bool,
    ) -> Result<(Vec<DualCheck>, Batch)> {
        // Rounding takes a target off the end of its step, which large terms that cancel would show.
        let mut at_targets = Vec::new();
        if sums.properties().is_compensated {
            let delta = &Point { coef: vec![0.0; self.set.columns.len()], intercept: 0.0 };
            let stays: Vec<Move> =
                steps.iter().map(|step| Move { start: &step.target, delta }).collect();
            at_targets = sums.dual_sums(&stays, false)?.0;
        }
        let moves = lanes
            .iter()
            .zip(steps)
            .map(|(lane, step)| Move { start: &lane.point, delta: &step.delta });
        let (mut found, gradients) = sums.dual_sums(&moves.collect::<Vec<_>>(), watch_boundary)?;
        for (own, DualSums { loss, .. }) in found.iter_mut().zip(at_targets) {
            (own.loss, own.loss_gap) = (loss, own.loss_gap + (loss - own.loss));
        }
        let check = |k: usize| {
            let gap = self.context.job.settings.tol * self.context.scale(lanes[k].objective);
            let check = DualCheck {
                shrinking_cost: sums.shrinking_cost(found[k].loss, GAP_SHARE * gap),
                sums: found[k],
                alpha: lanes[k].alpha,
                rounding: self.rounding(sums, &steps[k].target),
                ..DualCheck::default()
            };
            self.complete(check, &lanes[k].point, &steps[k], (&gradients, k), is_final)
        };
        Ok(((0..lanes.len()).map(check).collect(), gradients))
    }

    /// Adds the penalty's side to the loss's sums.
    fn complete(
        &self,
        mut check: DualCheck,
        start: &Point,
        step: &Step,
        (gradients, lane): (&Batch, usize),
        is_final: bool,
    ) -> DualCheck {
        let (hessian, sums) = (&self.cache.hessian, &mut check.sums);
        let mut slopes =
            hessian.centred(self.dual_gradient(gradients, lane, sums.intercept_gradient));
        // The sums are at the end of `delta`. From there to the target, the gap is a squared distance.
        sums.loss_gap = sums.loss_gap.abs();
        if step.miss > 0.0 {
            let beyond =
                |j: usize| slopes[j] * (step.target.coef[j] - start.coef[j] - step.delta.coef[j]);
            sums.loss += (0..slopes.len()).map(beyond).sum::<f64>();
            sums.loss_gap = (sums.loss_gap.sqrt() + step.miss.sqrt()).powi(2);
        }
        let mut violators = Vec::new();
        if self.set.columns.len() < self.context.n_coefficients() {
            let mut norms = self.dual_norms(gradients, lane);
            self.set.columns.iter().for_each(|&j| norms[j] = 0.0);
            violators.extend((0..norms.len()).filter(|&j| norms[j] > check.alpha));
        }
        check.objective = self.objective(sums.loss, check.alpha, &step.target);
        (check.is_complete, check.estimate) = (violators.is_empty(), f64::INFINITY);
        if violators.len() <= MOST_TOLERABLE_VIOLATORS || is_final {
            slopes.extend(violators.iter().map(|&j| gradients.get(lane, j)));
            check.coef = [&step.target.coef[..], &vec![0.0; violators.len()]].concat();
            check.gradient = slopes;
            let extended =
                || self.context.penalty.restricted(&[&self.set.columns[..], &violators].concat());
            check.extended = (!check.is_complete).then(extended);
            check.estimate = self.dual_point(&check).estimate(hessian);
        }
        check
    }

    fn dual_point<'c>(&'c self, check: &'c DualCheck) -> DualPoint<'c> {
        let DualCheck { sums, alpha, rounding, ref coef, ref gradient, ref extended, .. } = *check;
        let penalty = &**extended.as_ref().unwrap_or(&self.set.penalty);
        let sums = DualSums { loss: check.shrinking_cost, ..sums };
        DualPoint { penalty, alpha, coef, gradient, sums, rounding }
    }

    /// A bound on the duality gap, no tighter than is `enough`.
    pub fn bound(
        &self,
        certifier: &mut Certifier,
        step: &Step,
        check: &DualCheck,
        enough: f64,
    ) -> Result<f64> {
        let (len, point) = (self.set.columns.len(), self.dual_point(check));
        match self.cache.root.as_ref().filter(|_| step.subgradient.len() == len) {
            _ if check.coef.len() < len + usize::from(!check.is_complete) => Ok(f64::INFINITY),
            Some(root) => Ok(certifier.bound_by_root(&point, root, &step.subgradient)),
            None => certifier.bound(&point, enough),
        }
    }
}
