//! Keeping the working set and its Hessian current, at the least cost.

use super::lane::{Lane, SLOW_RATE, Step};
use super::{Newton, Standing};
use crate::design::Batch;
use crate::losses::Blur;
use crate::runtime::Result;
use crate::solvers::hessian::Hessian;
use crate::solvers::method::Workload;
use crate::solvers::sums::{Anchor, Point};
use crate::solvers::working_set::{WorkingSet, select};

/// A Hessian that costs more rounds than this is extended to new columns, not built anew.
const DEAR_HESSIAN_ROUNDS: f64 = 4.0;

/// Along a known recession, this share of the null loss keeps the steps from running on.
const RECEDING_DAMPING: f64 = 1e-10;
/// This share of the least objective keeps a root finite, and moves no certificate.
const LEAST_DAMPING: f64 = 1e-18;
/// A step that gains d before it meets curvature moves predictions by about 20. A damping of d over this
/// would move them by 5.
const DAMPED_MOVE: f64 = 50.0;
/// A blur this narrow moves no certificate.
const LEAST_BLUR: f64 = 1e-7;

impl Newton<'_> {
    /// Makes `chosen` the working set, unless the present one serves.
    pub(super) fn refocus(
        &mut self,
        chosen: Vec<bool>,
        provisional: bool,
        alpha: f64,
        lanes: usize,
    ) -> Result<()> {
        let dear = self.sums.is_quadratic()
            || self.method.matrix_cost(self.sums) > DEAR_HESSIAN_ROUNDS * self.round_cost(lanes);
        let reusable = matches!(self.standing, Standing::Usable) && dear;
        if !reusable {
            self.standing = Standing::Useless;
        }
        if self.set.columns.is_empty() || !self.set.serves(&chosen) {
            let (kept, mut columns) = self.set.successor(chosen);
            if reusable && self.method.uses_matrix && !self.precision.is_measured {
                self.standing = Standing::Partial(kept);
            } else {
                self.standing = Standing::Useless;
                columns.sort_unstable();
            }
            if matches!(self.standing, Standing::Useless) {
                self.discard_hessian();
            }
            self.sums.focus(&columns)?;
            self.precision.null = None;
            self.set = WorkingSet::new(self.penalty, columns);
        }
        self.set.provisional = provisional;

        let terms = self.set.penalty.terms();
        let smooth = self.set.penalty.is_smooth(alpha);
        let coupled = !(smooth || self.set.penalty.blocks().is_empty());
        let unpenalised = !coupled && !terms.iter().any(|term| term.scaled(alpha).is_penalised());
        let known = match &self.standing {
            Standing::Partial(kept) => kept.len(),
            Standing::Usable if self.method.uses_matrix => terms.len(),
            _ => 0,
        };
        let used_matrix = self.method.uses_matrix;
        let work = Workload {
            columns: terms.len(),
            smooth,
            unpenalised,
            coupled,
            lanes,
            alphas_left: self.alphas_left,
            known,
        };
        self.method.choose(work, self.sums);
        self.bounds_steps = terms.iter().all(|term| alpha * term.l2 > 0.0);
        if self.method.uses_matrix != used_matrix {
            self.standing = Standing::Useless;
        }
        Ok(())
    }

    /// Admits the most urgent columns. Each lane comes with its place in `gradients`.
    pub(super) fn grow(&mut self, lanes: &mut [(Lane, usize)], gradients: &Batch) -> Result<()> {
        let len = self.penalty.terms().len();
        let (mut needed, mut urges) = (vec![false; len], vec![0.0f64; len]);
        for (lane, k) in lanes.iter() {
            self.set
                .columns
                .iter()
                .zip(&lane.point.coef)
                .for_each(|(&j, &w)| needed[j] |= w != 0.0);
            urges
                .iter_mut()
                .zip(self.entry_strengths(gradients, *k))
                .for_each(|(urge, strength)| *urge = urge.max(strength / lane.alpha));
        }
        // Where more columns must move together than were admitted, the support stops growing.
        let support = needed.iter().filter(|&&needed| needed).count();
        let stuck = self.support.replace(support).is_some_and(|last| support <= last);
        if stuck && self.set.provisional && !self.penalty.blocks().is_empty() {
            self.set.columns.iter().for_each(|&j| needed[j] = true);
        }
        let alpha = lanes[0].0.alpha;
        let (mut chosen, provisional) = select(self.penalty, alpha, needed, &urges, self.growth);
        // Near the end the set only grows, so that it cannot cycle.
        if !self.set.provisional {
            self.set.columns.iter().for_each(|&j| chosen[j] = true);
        }
        let former = self.set.columns.clone();
        self.refocus(chosen, provisional, alpha, lanes.len())?;
        let mut full = Point { coef: urges, intercept: 0.0 };
        for (lane, k) in lanes {
            full.coef.fill(0.0);
            former.iter().zip(&lane.point.coef).for_each(|(&j, &w)| full.coef[j] = w);
            lane.point.coef = self.set.narrow(&full).coef;
            lane.evaluation.gradient =
                self.dual_gradient(gradients, *k, lane.evaluation.gradient.intercept);
            lane.last_step = None;
        }
        Ok(())
    }

    fn discard_hessian(&mut self) {
        self.hessian = Hessian::default();
        self.precision.drop_root();
        self.method.forget_factors();
    }

    /// Nanoseconds for one more round: a pass, the loss of each row, and the inner solves.
    fn round_cost(&self, lanes: usize) -> f64 {
        self.sums.products_cost(lanes)
            + lanes as f64
                * (2.0 * self.sums.n_rows() as f64 + 0.5 * (self.set.columns.len() as f64).powi(2))
    }

    /// Makes the Hessian usable, and tells whether it is from this round's points.
    pub(super) fn prepare_hessian(&mut self) -> Result<bool> {
        let quadratic = self.sums.is_quadratic();
        if self.method.reconsider(self.sums)
            || !(quadratic || (self.method.uses_matrix && !self.sums.is_piecewise()))
        {
            self.standing = Standing::Useless;
        }
        match std::mem::replace(&mut self.standing, Standing::Usable) {
            Standing::Usable => Ok(quadratic),
            Standing::Partial(kept) if !kept.is_empty() => {
                let grows = kept.len() < self.set.columns.len();
                self.hessian
                    .reshape(&kept, grows.then(|| self.sums.gram(kept.len())).transpose()?)?;
                self.method.renumber(&kept);
                self.hessian.calibrate(self.sums, self.precision.trust);
                Ok(quadratic)
            }
            _ => {
                self.discard_hessian();
                self.hessian = self.new_hessian()?;
                self.hessian.calibrate(self.sums, self.precision.trust);
                Ok(true)
            }
        }
    }

    pub(super) fn anchor(&self, tails: bool) -> Anchor {
        let least = match (&self.recession, self.precision.is_measured) {
            (Some(_), _) => RECEDING_DAMPING * self.null.loss,
            (None, true) => LEAST_DAMPING * self.null.floor,
            (None, false) => 0.0,
        };
        Anchor::Loss { blur: Blur { width: self.blur, tails }, damping: self.damping.max(least) }
    }

    fn new_hessian(&mut self) -> Result<Hessian> {
        // A root needs curvature along every direction that X has.
        let mut tails = !self.bounds_steps || self.precision.is_measured;
        loop {
            self.sums.anchor(self.anchor(tails));
            let hessian = match self.sums.rows().filter(|_| !self.method.uses_matrix) {
                Some(rows) => Hessian::from_diagonal(rows.diagonal()?, self.sums)?,
                None => Hessian::from_gram(self.sums.gram(0)?, self.sums)?,
            };
            // The intercept has no penalty to bound its step.
            if hessian.total > 0.0 || std::mem::replace(&mut tails, true) {
                return Ok(hessian);
            }
        }
    }

    /// After a step of which this share was taken.
    pub(super) fn adapt_blur(&mut self, share: f64) {
        self.blur = match share {
            1.0 => (self.blur * 0.2).max(LEAST_BLUR),
            _ => (self.blur.max(1e-2) / share.max(1e-6)).min(1e100),
        };
    }

    /// After steps of which these shares were taken. Only a direction in which rows have lost their
    /// curvature makes one ten times too long.
    pub(super) fn adapt_damping(&mut self, shares: &[f64], steps: &[Step]) {
        let cut =
            shares.iter().zip(steps).filter(|(share, step)| **share < 0.1 && step.decrease > 0.0);
        let wanted =
            cut.map(|(share, step)| share * step.decrease / DAMPED_MOVE).fold(0.0, f64::max);
        self.damping = match wanted > 0.0 && self.sums.can_recede() {
            true => wanted.max(3.0 * self.damping),
            false if shares.iter().any(|&share| share < 1.0) => self.damping,
            false => self.ease_damping(),
        };
    }

    /// What is left after a whole step.
    pub(super) fn ease_damping(&self) -> f64 {
        Some(0.03 * self.damping)
            .filter(|&left| left > LEAST_DAMPING * self.null.floor)
            .unwrap_or(0.0)
    }

    /// Whether a new Hessian would save more rounds than it costs.
    pub(super) fn should_renew(&self, lanes: &[Lane], steps: &[Step]) -> bool {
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
            stale_rounds = stale_rounds.max(rounds(stale));
            fresh_rounds = fresh_rounds
                .max(rounds(lane.fresh_rate(step.decrease, self.spread(lanes)).min(stale / 4.0)));
        }
        (stale_rounds - fresh_rounds) * self.round_cost(lanes.len())
            > self.method.matrix_cost(self.sums)
    }
}
