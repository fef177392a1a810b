//! Fits without a minimiser, whose objective falls for ever along a recession direction.
//!
//! Such a direction costs no penalty, so it is the same for every alpha, and the fit of the unpenalised
//! coefficients shows it: each Newton step there takes most of the slope from some rows, and gains ever
//! less. A minimiser at which some rows have huge margins looks the same. The two are told apart under
//! [`crate::losses::HeavyTail`], which has a minimiser exactly when the loss has one.

use super::ProxNewton;
use crate::kernels::{add_scaled, minus};
use crate::objective::{InterceptFit, Point, Sums};
use crate::prox::Term;
use crate::runtime::Result;
use crate::solvers::Stop;
use crate::solvers::curvature::Hessian;
use crate::solvers::model::{AlphaBlock, Context, Lane, Step, WarmStart};

/// Far out along a direction, the heavy-tailed loss is the square of the moves that harm a row.
const FAR: f64 = 1e30;
/// Along a recession direction those are rounding: this share, squared, of the moves that help one.
const ROUNDED_MOVES: f64 = 1e-16;
/// Each step under the heavy tail multiplies the separated rows' margins by 1.5.
const MOST_STEPS: usize = 100;
/// A column that moves the predictions by less than this share of the most does not take part.
const LEAST_MOVE: f64 = 1e-4;
/// Along a recession direction each step gains 1/e of the last. At a gain of this share of the null loss,
/// the other coefficients have settled, and the curvature still has digits.
const WATCHED_RATE: f64 = 0.1;
const WATCHED_GAIN: f64 = 1e-9;

pub enum Minimiser {
    Unknown,
    Exists,
    /// With [`crate::solvers::Solution::recession`].
    None(Vec<(usize, f64)>),
}

impl Minimiser {
    pub fn recession(&self) -> Option<&[(usize, f64)]> {
        if let Self::None(direction) = self { Some(direction) } else { None }
    }
}

/// What the heavy-tailed problem shows.
enum Finding {
    Nothing,
    Minimiser,
    /// Over all columns.
    Recession(Point),
}

impl ProxNewton<'_> {
    /// Whether this is the fit that decides if there is a minimiser.
    pub(super) fn may_recede(&self, alpha: f64) -> bool {
        let (set, is_open) = (&self.model.set, matches!(self.minimiser, Minimiser::Unknown));
        let has_free = || {
            let intercepts =
                self.sums.classes().map_or(0, |(layout, own)| layout.intercepts(own).len());
            let free = set.penalty.terms().iter().filter(|term| term.scaled(0.0).is_unbounded());
            free.count() > intercepts || set.penalty.has_free_level()
        };
        alpha == 0.0
            && is_open
            && self.sums.properties().can_recede
            && (self.model.context.null.is_infinite || has_free())
    }

    /// Whether this step would gain too little to follow a recession direction any further.
    pub(super) fn is_spent(&self, lane: &Lane, step: &Step) -> bool {
        let Context { null, high_floor, .. } = self.model.context;
        step.decrease <= WATCHED_GAIN * null.loss || lane.objective < high_floor
    }

    /// Asks the sums whether the fit follows a recession direction, and tells whether it does. The candidates
    /// are a spent but slow step, its start, and any part of that which has lost its curvature.
    pub(super) fn finds_recession(&mut self, lane: &Lane, step: &Step) -> Result<bool> {
        if !self.may_recede(lane.alpha) {
            return Ok(false);
        }
        let (cache, mut candidates) = (&self.model.cache, Vec::new());
        let is_slow = lane.observed_rate(step.decrease).is_some_and(|rate| rate > WATCHED_RATE);
        let is_nearly_zero = lane.objective < self.model.context.high_floor;
        if (self.is_spent(lane, step) && is_slow) || is_nearly_zero {
            candidates.extend([lane.point.coef.clone(), step.delta.coef.clone()]);
        }
        let (point, diagonal) = (&lane.point.coef, &cache.hessian.diagonal);
        if let Some(root) = cache.root.as_ref().filter(|root| !root.basis.weak.is_empty()) {
            candidates
                .push(minus(point, &root.basis.solve_trusted(&cache.hessian.product(point).0)));
        } else if point.iter().zip(diagonal).any(|(&w, &own)| w != 0.0 && own == 0.0) {
            candidates.push(
                point.iter().zip(diagonal).map(|(w, &own)| w * f64::from(own == 0.0)).collect(),
            );
        }
        for candidate in candidates {
            let direction = allowed(&candidate, self.model.set.penalty.terms());
            if self.sums.recedes(&direction)? {
                self.minimiser = Minimiser::None(self.moving_columns(direction)?);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For such a fit that is about to end without a certificate: its `stop`, set right. `candidates` are
    /// the last step and the point.
    pub(super) fn decide_separation(
        &mut self,
        stop: Option<Stop>,
        candidates: [&Point; 2],
    ) -> Result<Option<Stop>> {
        let (context, set, mut finding) = (self.model.context, &self.model.set, Finding::Nothing);
        let (is_compensated, can_measure) =
            (self.sums.properties().is_compensated, self.model.can_measure(self.sums));
        if context.null.is_infinite {
            self.minimiser = Minimiser::None(Vec::new());
            return Ok(Some(Stop::NoMinimiser));
        }
        let point =
            Point { coef: allowed(&candidates[1].coef, set.penalty.terms()), intercept: 0.0 };
        if self.sums.recedes(&point.coef)? {
            finding = Finding::Recession(set.widen(&point, context.n_coefficients()));
        }
        self.sums.with_heavy_tails(&mut |sums| {
            if is_compensated {
                sums.compensate();
            }
            sums.restrict(&set.columns)?;
            for candidate in candidates {
                if let Some(direction) = as_recession(sums, set.penalty.terms(), candidate)? {
                    finding = Finding::Recession(set.widen(&direction, context.n_coefficients()));
                    return Ok(());
                }
            }
            if can_measure {
                finding = search(sums, context)?;
            }
            Ok(())
        })?;
        let direction = match finding {
            Finding::Recession(direction) => set.narrow(&direction).coef,
            Finding::Nothing if stop == Some(Stop::NoMinimiser) => candidates[0].coef.clone(),
            Finding::Nothing => return Ok(stop),
            Finding::Minimiser => {
                self.minimiser = Minimiser::Exists;
                return Ok(stop.filter(|&stop| stop != Stop::NoMinimiser));
            }
        };
        self.minimiser = Minimiser::None(self.moving_columns(direction)?);
        Ok(Some(Stop::NoMinimiser))
    }

    /// The coefficients that matter in a recession direction; see [`crate::solvers::Solution`].
    fn moving_columns(&mut self, mut direction: Vec<f64>) -> Result<Vec<(usize, f64)>> {
        self.model.outdate();
        let unit = Hessian::of_least_squares(self.sums, false)?;
        let deviations: Vec<f64> = unit.diagonal.iter().map(|square| square.sqrt()).collect();
        // Of the directions that differ by null ones, one with few columns says most.
        for (_, null) in self.model.cache.root.iter().flat_map(|root| &root.null.directions) {
            let moving = (0..direction.len()).filter(|&j| null[j] != 0.0);
            let pairs = moving.map(|j| (direction[j] / null[j], null[j].abs() * deviations[j]));
            let shift = weighted_median(pairs.collect());
            add_scaled(&mut direction, -shift, null);
        }
        let moves = direction.iter().zip(&deviations).map(|(by, deviation)| by * deviation);
        let least = LEAST_MOVE * moves.clone().fold(0.0, |most, own| own.abs().max(most));
        Ok(self
            .model
            .set
            .columns
            .iter()
            .copied()
            .zip(moves)
            .filter(|own| own.1.abs() > least)
            .collect())
    }
}

/// The part of a direction that the bounds allow for ever.
fn allowed(direction: &[f64], terms: &[Term]) -> Vec<f64> {
    let own = |(&by, term): (&f64, &Term)| {
        if term.clamp(by * f64::INFINITY).is_infinite() && by != 0.0 { by } else { 0.0 }
    };
    direction.iter().zip(terms).map(own).collect()
}

/// That part of `candidate`, if the heavy-tailed loss falls for ever along it.
fn as_recession(sums: &mut dyn Sums, terms: &[Term], candidate: &Point) -> Result<Option<Point>> {
    let coef = allowed(&candidate.coef, terms);
    let [ahead, back] = [FAR, -FAR].map(|far| Point {
        coef: coef.iter().map(|by| far * by).collect(),
        intercept: far * candidate.intercept,
    });
    let found = sums.evaluate(&[&ahead, &back], 0)?;
    let recedes = found[0].loss < ROUNDED_MOVES * found[1].loss && found[1].loss.is_finite();
    Ok(recedes.then_some(Point { coef, intercept: candidate.intercept }))
}

/// Exact Newton steps on the heavy-tailed loss, until one is a recession direction or leaves each row
/// some of its slope. The latter gives a strictly feasible dual point, which proves a minimiser.
fn search(sums: &mut dyn Sums, context: Context) -> Result<Finding> {
    let coef = context.penalty.terms().iter().map(|term| term.null_value()).collect();
    let start = WarmStart::at(Point { coef, intercept: 0.0 }, sums)?;
    let null = InterceptFit { loss: start.evaluation.loss, ..InterceptFit::default() };
    let mut newton = ProxNewton::new(sums, Context { null, floor: 1e-6 * null.loss, ..context });
    let mut lanes = newton.model.open(newton.sums, &start, AlphaBlock::single(&0.0))?;
    newton.model.measure(newton.sums);
    for _ in 0..MOST_STEPS {
        newton.model.outdate();
        let (steps, _) = newton.steps(&mut lanes, false)?;
        let (model, sums) = (&newton.model, &mut *newton.sums);
        let check = model.check(sums, (&lanes, &steps), true, false)?.0.remove(0);
        if !check.sums.near_boundary && check.objective.is_finite() {
            return Ok(Finding::Minimiser);
        }
        if let Some(direction) = as_recession(sums, model.set.penalty.terms(), &steps[0].delta)? {
            return Ok(Finding::Recession(model.set.widen(&direction, context.n_coefficients())));
        }
        newton.line_search(&mut lanes, &steps, 0, true)?;
    }
    Ok(Finding::Nothing)
}

/// The x that minimises the sum of weight * |value - x|.
fn weighted_median(mut pairs: Vec<(f64, f64)>) -> f64 {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut half = 0.5 * pairs.iter().map(|pair| pair.1).sum::<f64>();
    let median = pairs.iter().find(|pair| {
        half -= pair.1;
        half <= 0.0
    });
    median.map_or(0.0, |pair| pair.0)
}
