//! The Hessian in hand, and how many digits it has.
//!
//! A fit starts on the Gram matrix and plain passes. If that meets a direction too weak to resolve, or
//! ends without a certificate, each Hessian gets a [`Root`] and each model is solved exactly. If
//! rounding then shows in the predictions, passes are compensated too.

use crate::losses::Smoothing;
use crate::objective::{Curvature, HessianPoint, Sums};
use crate::runtime::Result;
use crate::solvers::curvature::{Hessian, NullSpace, Root};
use crate::solvers::subproblem::SubproblemSolver;

/// After a bound has failed, estimates of the gap assume this much less strong convexity.
const LOW_TRUST: f64 = 1e-10;

#[derive(Default)]
pub enum State {
    #[default]
    Outdated,
    /// The working set has changed, and kept these positions.
    Partial(Vec<usize>),
    Usable,
}

/// What keeps a Newton step short where rows have no curvature.
#[derive(Clone, Copy, Default)]
pub struct Regularisation {
    /// For a piecewise loss; see [`Smoothing`].
    pub smoothing: f64,
    /// For a smooth one: Levenberg and Marquardt's, on the predictions.
    pub damping: f64,
}

impl Regularisation {
    fn at_loss(self, tails: bool) -> HessianPoint {
        HessianPoint::Loss {
            smoothing: Smoothing { width: self.smoothing, tails },
            damping: self.damping,
        }
    }
}

#[derive(Default)]
pub struct HessianCache {
    pub hessian: Hessian,
    pub state: State,
    pub root: Option<Root>,
    /// That of the working set, between two roots.
    pub null_space: Option<NullSpace>,
    /// Whether each Hessian gets a root.
    pub is_measured: bool,
    pub wants_compensation: bool,
    pub has_low_trust: bool,
}

impl HessianCache {
    pub fn calibrate(&mut self, sums: &dyn Sums) {
        self.hessian.calibrate(sums, if self.has_low_trust { LOW_TRUST } else { 1.0 });
    }

    pub fn discard(&mut self, solver: &mut SubproblemSolver) {
        self.hessian = Hessian::default();
        self.null_space = self.root.take().map(|root| root.null).or(self.null_space.take());
        solver.forget_factors();
    }

    /// Makes the Hessian usable on `len` columns, and tells whether it is new. Rows far from the curved piece of their
    /// loss count only with `tails`.
    pub fn prepare(
        &mut self,
        sums: &mut dyn Sums,
        solver: &mut SubproblemSolver,
        regularisation: Regularisation,
        (len, uses_matrix, mut tails): (usize, bool, bool),
    ) -> Result<bool> {
        match std::mem::replace(&mut self.state, State::Usable) {
            State::Usable => return Ok(false),
            State::Partial(kept) if !kept.is_empty() => {
                self.hessian.reshape(
                    &kept,
                    (kept.len() < len).then(|| sums.gram(kept.len())).transpose()?,
                )?;
                solver.renumber(&kept);
                self.calibrate(sums);
                return Ok(false);
            }
            _ => self.discard(solver),
        }
        loop {
            sums.set_hessian_point(regularisation.at_loss(tails));
            self.hessian = Hessian::new(sums, uses_matrix)?;
            // The intercept has no penalty to bound its step.
            if self.hessian.total > 0.0 || std::mem::replace(&mut tails, true) {
                self.calibrate(sums);
                return Ok(true);
            }
        }
    }

    /// For a Hessian that is new, and so from the candidate point.
    pub fn take_root(&mut self, sums: &mut dyn Sums, regularisation: Regularisation) -> Result<()> {
        let null_space = match self.null_space.take() {
            Some(known) => known,
            None if sums.properties().curvature == Curvature::Constant => {
                NullSpace::new(&self.hessian, sums)?
            }
            None => {
                let found = NullSpace::new(&Hessian::of_least_squares(sums, true)?, sums)?;
                sums.set_hessian_point(regularisation.at_loss(true));
                found
            }
        };
        self.root = Some(Root::new(&self.hessian, sums, null_space)?);
        Ok(())
    }

    /// See [`Hessian::into_gram`].
    pub fn into_gram(self) -> Option<(Vec<f64>, Vec<f64>)> {
        if matches!(self.state, State::Partial(_)) { None } else { self.hessian.into_gram() }
    }

    /// See [`Root::condition`]; 0 without a root.
    pub fn condition(&self) -> f64 {
        self.root.as_ref().map_or(0.0, |root| root.condition(&self.hessian))
    }
}
