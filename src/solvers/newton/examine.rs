//! A step's dual point, checked on all columns.

use super::Newton;
use super::lane::{Lane, Step};
use crate::design::Batch;
use crate::prox::Penalty;
use crate::runtime::Result;
use crate::solvers::certificate::{Certifier, DualPoint};
use crate::solvers::sums::{DualSums, Move, Point};

/// With more columns than this missing, the gap is not worth computing.
const MOST_TOLERABLE_VIOLATORS: usize = 8;

/// What a lane's dual point shows.
pub(super) struct Finding {
    /// At the step's target.
    pub sums: DualSums,
    /// Of F - D there.
    pub estimate: f64,
    /// Whether no column outside the working set should move.
    pub complete: bool,
    /// On the working set and those columns; empty if they are too many.
    coef: Vec<f64>,
    gradient: Vec<f64>,
    extended: Option<Box<dyn Penalty>>,
}

impl Newton<'_> {
    /// X' t on the working set, with t's mean.
    pub(super) fn dual_gradient(&self, gradients: &Batch, lane: usize, intercept: f64) -> Point {
        Point {
            coef: self.set.columns.iter().map(|&j| gradients.get(lane, j)).collect(),
            intercept,
        }
    }

    pub(super) fn entry_strengths(&self, gradients: &Batch, lane: usize) -> Vec<f64> {
        self.penalty.entry_strengths(&gradients.lane(lane).collect::<Vec<_>>())
    }

    /// The sums of each step's dual point, and X' t over all columns.
    pub(super) fn dual_sums(
        &mut self,
        lanes: &[Lane],
        steps: &[Step],
    ) -> Result<(Vec<DualSums>, Batch)> {
        // Rounding takes a target off the end of its step, which large terms that cancel would show.
        let mut at_targets = Vec::new();
        if self.sums.is_compensated() {
            let delta = &Point { coef: vec![0.0; self.set.columns.len()], intercept: 0.0 };
            let stays: Vec<Move> =
                steps.iter().map(|step| Move { start: &step.target, delta }).collect();
            at_targets = self.sums.dual_sums(&stays, false)?.0;
        }
        let moves = lanes
            .iter()
            .zip(steps)
            .map(|(lane, step)| Move { start: &lane.point, delta: &step.delta });
        let (mut sums, gradients) =
            self.sums.dual_sums(&moves.collect::<Vec<_>>(), self.may_recede(lanes[0].alpha))?;
        for (sums, DualSums { loss, .. }) in sums.iter_mut().zip(at_targets) {
            (sums.loss, sums.loss_gap) = (loss, sums.loss_gap + (loss - sums.loss));
        }
        Ok((sums, gradients))
    }

    fn dual_point<'f>(&'f self, alpha: f64, step: &Step, finding: &'f Finding) -> DualPoint<'f> {
        let Finding { sums, coef, gradient, extended, .. } = finding;
        let rounding = self.rounding(&step.target);
        let penalty = &**extended.as_ref().unwrap_or(&self.set.penalty);
        DualPoint { penalty, alpha, coef, gradient, sums: *sums, rounding }
    }

    /// The bound from the dual point 0, which is always feasible: the objective, and its rounding.
    pub(super) fn trivial_bound(&self, objective: f64, point: &Point, finding: &Finding) -> f64 {
        let of_gram = if self.sums.rows().is_none() { finding.sums.loss_gap } else { 0.0 };
        (objective.sqrt() + (0.5 * self.rounding(point)).sqrt()).powi(2) + of_gram
    }

    /// See [`crate::solvers::hessian::Hessian::rounding`].
    pub(super) fn rounding(&self, point: &Point) -> f64 {
        if self.sums.is_compensated() { 0.0 } else { self.hessian.rounding(&point.coef) }
    }

    /// A bound on F - D, no tighter than is `enough`.
    pub(super) fn bound(
        &self,
        certifier: &mut Certifier,
        (alpha, step, finding): (f64, &Step, &Finding),
        enough: f64,
    ) -> Result<f64> {
        if finding.coef.len() < self.set.columns.len() + usize::from(!finding.complete) {
            return Ok(f64::INFINITY);
        }
        let point = self.dual_point(alpha, step, finding);
        match self
            .precision
            .root
            .as_ref()
            .filter(|_| step.subgradient.len() == self.set.columns.len())
        {
            Some(root) => Ok(certifier.bound_by_root(&point, root, &step.subgradient)),
            None => certifier.bound(&point, enough),
        }
    }

    pub(super) fn examine(
        &self,
        &Lane { alpha, ref point, .. }: &Lane,
        step: &Step,
        sums: &DualSums,
        (gradients, lane): (&Batch, usize),
        is_final: bool,
    ) -> Finding {
        let mut slopes =
            self.hessian.centred(self.dual_gradient(gradients, lane, sums.intercept_gradient));
        // The sums are at the end of `delta`. From there to the target, the gap is a squared distance.
        let (mut loss, mut loss_gap) = (sums.loss, sums.loss_gap.abs());
        if step.miss > 0.0 {
            let beyond =
                |j: usize| slopes[j] * (step.target.coef[j] - point.coef[j] - step.delta.coef[j]);
            let along: f64 = (0..slopes.len()).map(beyond).sum();
            let curved = (loss_gap.sqrt() + step.miss.sqrt()).powi(2);
            (loss, loss_gap) = (loss + along, curved);
        }
        let mut violators = Vec::new();
        if self.set.columns.len() < self.penalty.terms().len() {
            let mut strengths = self.entry_strengths(gradients, lane);
            self.set.columns.iter().for_each(|&j| strengths[j] = 0.0);
            violators.extend((0..strengths.len()).filter(|&j| strengths[j] > alpha));
        }
        let complete = violators.is_empty();
        let (sums, estimate) = (DualSums { loss, loss_gap, ..*sums }, f64::INFINITY);
        let mut finding = Finding {
            sums,
            estimate,
            complete,
            coef: Vec::new(),
            gradient: Vec::new(),
            extended: None,
        };
        if violators.len() <= MOST_TOLERABLE_VIOLATORS || is_final {
            slopes.extend(violators.iter().map(|&j| gradients.get(lane, j)));
            finding.coef = [&step.target.coef[..], &vec![0.0; violators.len()]].concat();
            finding.gradient = slopes;
            finding.extended = (!complete)
                .then(|| self.penalty.restricted(&[&self.set.columns[..], &violators].concat()));
            finding.estimate = self.dual_point(alpha, step, &finding).estimate(&self.hessian);
        }
        finding
    }
}
