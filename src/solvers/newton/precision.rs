//! More digits, for the fits that need them.
//!
//! A fit starts on the Gram matrix and plain passes. If that meets a direction too weak to resolve, or
//! ends without a certificate, each Hessian gets a [`Root`] and each model is solved exactly. If
//! rounding then shows in the predictions, passes are compensated too.

use super::lane::{Lane, Step};
use super::{Newton, Standing};
use crate::kernels::matrix::LARGEST_FACTOR;
use crate::runtime::Result;
use crate::solvers::hessian::Hessian;
use crate::solvers::root::{NullSpace, Root};
use crate::solvers::sums::{Anchor, Evaluation, Point};

/// A plain pass leaves a direction's slope off by eps times this condition number, or more.
const PLAIN_CONDITION: f64 = 1e11;
/// Beyond this condition number, rows may have lost their curvature to a start far out.
const SATURATED_CONDITION: f64 = 1e6;
/// After a bound has failed, the inner solvers assume this much less curvature.
const DISTRUST: f64 = 1e-10;

pub(super) struct Precision {
    /// Whether each Hessian gets a root.
    pub is_measured: bool,
    wants_compensation: bool,
    pub root: Option<Root>,
    /// That of the working set, between two roots.
    pub null: Option<NullSpace>,
    /// See [`Hessian::calibrate`].
    pub trust: f64,
}

impl Precision {
    pub fn new() -> Self {
        Self { is_measured: false, wants_compensation: false, root: None, null: None, trust: 1.0 }
    }

    /// The Hessian is about to change.
    pub fn drop_root(&mut self) {
        self.null = self.root.take().map(|root| root.null).or(self.null.take());
    }
}

impl Newton<'_> {
    pub(super) fn can_measure(&self) -> bool {
        self.sums.rows().is_some() && self.set.columns.len() <= LARGEST_FACTOR
    }

    /// Turns to roots and exact steps, and tells whether that is new.
    pub(super) fn measure(&mut self) -> bool {
        let is_new = !self.precision.is_measured && self.can_measure();
        if is_new {
            (self.precision.is_measured, self.standing) = (true, Standing::Useless);
            self.method.force_matrix();
        }
        is_new
    }

    pub(super) fn can_sharpen(&self) -> bool {
        self.can_measure() && !(self.precision.is_measured && self.sums.is_compensated())
    }

    /// Takes the next step towards more digits, and tells whether there was one.
    pub(super) fn sharpen(&mut self) -> bool {
        let is_possible = self.can_sharpen();
        self.precision.wants_compensation |= is_possible && !self.measure();
        is_possible
    }

    /// After an estimate of the gap that the bound did not confirm.
    pub(super) fn distrust(&mut self) {
        if self.precision.trust == DISTRUST && !self.precision.is_measured {
            self.measure();
        } else {
            self.precision.trust = DISTRUST;
            self.hessian.calibrate(self.sums, DISTRUST);
        }
    }

    /// For a Hessian that is new, and so from the candidate.
    fn take_root(&mut self) -> Result<()> {
        let null = match self.precision.null.take() {
            Some(null) => null,
            None if self.sums.is_quadratic() && !self.sums.is_piecewise() => {
                NullSpace::new(&self.hessian, self.sums)?
            }
            None => {
                self.sums.anchor(Anchor::Weights);
                let mut unit = Hessian::from_gram(self.sums.gram(0)?, self.sums)?;
                unit.calibrate(self.sums, 1.0);
                let null = NullSpace::new(&unit, self.sums)?;
                self.sums.anchor(self.anchor(true));
                null
            }
        };
        self.precision.root = Some(Root::new(&self.hessian, self.sums, null)?);
        Ok(())
    }

    fn needs_compensation(&self, lanes: &[Lane]) -> bool {
        // A line search needs digits of the objective, also from rows that have no curvature.
        let is_rounded = |lane: &Lane| {
            let (rounding, scale) = (self.rounding(&lane.point), self.scale(lane.objective));
            let straight = (rounding / self.hessian.total).sqrt();
            match self.is_barrier() {
                true => rounding.max(straight) > 1e-2 * self.settings.tol * scale,
                false => {
                    rounding > 1e-8 * self.settings.tol * scale
                        || (self.sums.is_piecewise() && straight > 1e-9 * scale)
                }
            }
        };
        let is_needed = |root: &Root| {
            self.precision.wants_compensation
                || root.condition(&self.hessian) > PLAIN_CONDITION
                || lanes.iter().any(is_rounded)
        };
        !self.sums.is_compensated() && self.precision.root.as_ref().is_some_and(is_needed)
    }

    /// Takes the lanes' losses and gradients anew.
    pub(super) fn evaluate(&mut self, lanes: &mut [Lane]) -> Result<()> {
        let points: Vec<&Point> = lanes.iter().map(|lane| &lane.point).collect();
        let evaluations = self.sums.evaluate(&points, lanes.len() / 2)?;
        for (lane, evaluation) in lanes.iter_mut().zip(evaluations) {
            if self.is_barrier() {
                lane.evaluation = Evaluation { loss: lane.objective, ..evaluation };
            } else {
                lane.objective =
                    evaluation.loss + lane.alpha * self.set.penalty.value(&lane.point.coef);
                lane.evaluation = evaluation;
            }
        }
        Ok(())
    }

    /// Each lane's step, with as many digits as it takes, and whether its Hessian is from this round.
    pub(super) fn next_steps(
        &mut self,
        lanes: &mut [Lane],
        first_round: bool,
    ) -> Result<(Vec<Step>, bool)> {
        let mut may_restart = first_round && self.may_recede(lanes[0].alpha);
        loop {
            let fresh = self.prepare_hessian()?;
            if self.precision.is_measured
                && self.precision.root.is_none()
                && self.method.uses_matrix
            {
                self.take_root()?;
            }
            let condition =
                self.precision.root.as_ref().map_or(0.0, |root| root.condition(&self.hessian));
            if condition > SATURATED_CONDITION && std::mem::take(&mut may_restart) {
                let coef: Vec<f64> =
                    self.set.penalty.terms().iter().map(|term| term.rest()).collect();
                let intercept = self.null.intercept;
                lanes
                    .iter_mut()
                    .for_each(|lane| lane.point = Point { coef: coef.clone(), intercept });
            } else if self.needs_compensation(lanes) {
                self.sums.compensate();
                (self.precision.root, self.precision.null) = (None, None);
            } else if let Some(steps) = self.steps(lanes, first_round)? {
                return Ok((steps, fresh));
            } else {
                self.measure();
                // The Hessian that was too weak is still the one to measure.
                self.standing = if fresh { Standing::Usable } else { Standing::Useless };
                continue;
            }
            self.standing = Standing::Useless;
            self.evaluate(lanes)?;
            lanes.iter_mut().for_each(|lane| lane.last_step = None);
        }
    }
}
