//! One linear model and the rule that updates it.

use std::mem::discriminant;

use super::ball::projected;
use super::calibration::Calibration;
use super::centres::{self, Centres};
use super::config::{Config, Rule};
use super::newton::{self, Newton, Penalty, expansion_penalty};
use super::schedule::Schedule;
use super::separable::Separable;
use super::state::State;
use crate::design::Tile;
use crate::prox::Ball;
use crate::runtime::Result;

/// A bundle's L1 projection visits every column. With more columns, single learners are faster.
const WIDEST_L1_BUNDLE: usize = 400;

/// Rows to learn from, one step for each. `predictions` receives each row's from before its step.
pub(super) struct Minibatch<'a> {
    pub tile: Tile<'a>,
    pub width: usize,
    pub targets: &'a [f64],
    /// All positive.
    pub weights: &'a [f64],
    pub predictions: &'a mut [f64],
}

/// Coefficients, stored so that a step on a sparse row costs only that row's non-zeros. The one
/// exception is averaging in an L1 ball, which visits every non-zero coefficient.
pub(super) trait LazyWeights: Send + Sync {
    fn learn(&mut self, config: &Config, schedule: &mut Schedule, minibatch: Minibatch);

    /// Coefficient j of the last iterate, and, with averaging, its sum over all iterates.
    fn entry(&self, j: usize, schedule: &Schedule) -> (f64, f64);

    /// Adds columns that have been 0 in every row so far.
    fn widen(&mut self, width: usize) -> Result<()>;

    fn exchange(&mut self, state: &mut State) -> Result<()>;
}

/// Room that the learners of one thread share.
#[derive(Default)]
pub(super) struct Scratch {
    predictions: Vec<f64>,
    newton: newton::Scratch,
    centred: centres::Scratch,
}

enum Method {
    Newton(Box<Newton>),
    /// The schedule's intercept is the prediction at the centres.
    Gradient(Box<dyn LazyWeights>, Option<Centres>),
}

pub struct Learner {
    config: Config,
    /// The label that is +1 against the rest; `None` for a regression.
    pub(super) positive: Option<f64>,
    width: usize,
    schedule: Schedule,
    method: Method,
    calibration: Option<Calibration>,
}

impl Learner {
    pub fn new(config: Config, positive: Option<f64>, width: usize) -> Result<Self> {
        let method = match config.rule {
            Rule::Penalty { l1, l2 } if config.invariant => {
                Method::Newton(Box::new(Newton::new(Penalty { l1, l2 })?))
            }
            Rule::Penalty { l1, l2 } => {
                Method::Gradient(Box::new(Separable::new(l1, l2, &config)), None)
            }
            Rule::Ball(ball) => {
                Method::Gradient(projected(ball, config.average, Vec::new()), config.centres())
            }
        };
        let calibration = config.calibrates().then(Calibration::default);
        let mut learner =
            Self { config, positive, width: 0, schedule: Schedule::default(), method, calibration };
        learner.widen(width)?;
        Ok(learner)
    }

    pub(super) fn takes_newton_steps(&self) -> bool {
        matches!(self.method, Method::Newton(_))
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }

    pub(super) fn rows(&self) -> f64 {
        self.schedule.rows
    }

    /// The ball and the step, if a [`super::bundle::Bundle`] can take this learner.
    pub(super) fn bundled(&self) -> Option<(Ball, f64)> {
        let Config { rule: Rule::Ball(ball), step, average: false, bounded_slope: true, .. } =
            self.config
        else {
            return None;
        };
        Some((ball, step?))
            .filter(|_| matches!(ball, Ball::L2(_)) || self.width <= WIDEST_L1_BUNDLE)
    }

    /// Whether both can be in one bundle.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let kind = |of: &Self| of.bundled().map(|(ball, _)| discriminant(&ball));
        let traits = |of: &Self| (kind(of), of.config.intercept, of.positive, of.rows());
        traits(self) == traits(other) && self.config.loss_name == other.config.loss_name
    }

    /// Takes over the coefficients that a bundle learnt.
    pub(super) fn set_iterate(&mut self, w: Vec<f64>, intercept: f64, rows: f64) {
        let ball = self.bundled().expect("it was in a bundle").0;
        self.method = Method::Gradient(projected(ball, false, w), None);
        (self.schedule.intercept, self.schedule.rows) = (intercept, rows);
    }

    /// Whether the same rows give both the same summary, so that one can [`Self::follow`] the other.
    pub(super) fn shares_summary_with(&self, other: &Self) -> bool {
        let traits = |of: &Self| {
            let Config { average, intercept, newton_columns, .. } = of.config;
            let stays = of.takes_newton_steps() && of.width <= newton_columns && !average;
            let penalty = expansion_penalty(&of.config, of.config.penalty().filter(|_| stays)?);
            Some((penalty, intercept, of.positive, of.rows()))
        };
        traits(self).is_some_and(|own| Some(own) == traits(other))
            && self.config.loss_name == other.config.loss_name
    }

    /// Takes over what a learner that it [`Self::shares_summary_with`] has learnt.
    pub(super) fn follow(&mut self, leader: &Self) {
        if let (Method::Newton(newton), Some(penalty)) = (&leader.method, self.config.penalty()) {
            self.method = Method::Newton(Box::new(newton.with_penalty(penalty)));
            self.schedule = leader.schedule.clone();
        }
    }

    /// Adds columns that have been 0 in every row so far.
    pub fn widen(&mut self, width: usize) -> Result<()> {
        if let Method::Gradient(weights, _) = &mut self.method {
            weights.widen(width)?;
        }
        self.width = self.width.max(width);
        Ok(())
    }

    /// Goes on from Newton's steps by gradient steps, which take any number of columns.
    fn switch_to_gradient_steps(&mut self) -> Result<()> {
        let Self { config, schedule, .. } = self;
        let (Method::Newton(newton), Some(penalty)) = (&self.method, config.penalty()) else {
            return Ok(());
        };
        let mut weights = Separable::new(penalty.l1, penalty.l2, config);
        weights.widen(self.width)?;
        let (columns, intercept) = newton.inherited(config, schedule.rows);
        let mut centres = config.centres();
        weights.inherit(&columns, config, schedule);
        (schedule.intercept, schedule.intercept_sum) = intercept;
        if let Some(centres) = &mut centres {
            centres.centred_rows = schedule.rows;
            for (own, centre) in columns.iter().filter_map(|own| Some((own, own.centre?))) {
                centres.columns.push(own.column);
                centres.centres.push(centre);
                schedule.intercept += own.w * centre;
                schedule.intercept_sum += own.sum * centre;
            }
        }
        self.method = Method::Gradient(Box::new(weights), centres);
        Ok(())
    }

    /// With `validate`, the rows count towards the progressive validation loss.
    pub(super) fn learn(
        &mut self,
        tile: Tile,
        (targets, weights): (&[f64], &[f64]),
        validate: bool,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (len, width, mut at) = (targets.len(), self.width, 0);
        scratch.predictions.resize(3 * len, 0.0);
        let (predictions, rest) = scratch.predictions.split_at_mut(len);
        if let Method::Newton(newton) = &mut self.method {
            let minibatch = &mut Minibatch { tile, width, targets, weights, predictions };
            let both = (&self.config, &mut self.schedule);
            at = newton.learn(both, minibatch, validate, &mut scratch.newton)?;
            if at < len {
                self.switch_to_gradient_steps()?;
            }
        }
        while let (Method::Gradient(lazy, centres), true) = (&mut self.method, at < len) {
            let mut rows = at..len;
            if let Some(centres) = centres.as_mut().filter(|centres| centres.is_choosing()) {
                centres.observe(tile.row(at, width));
                rows = at..at + 1;
            }
            let none = Centres::default();
            let centres = centres.as_ref().unwrap_or(&none);
            let tile = match centres.columns.is_empty() && rows.len() == len {
                true => tile,
                false => centres.applied((tile, width), rows.clone(), &mut scratch.centred),
            };
            let (targets, weights) = (&targets[rows.clone()], &weights[rows.clone()]);
            at = rows.end;
            let predictions = &mut predictions[rows];
            let minibatch = Minibatch { tile, width, targets, weights, predictions };
            lazy.learn(&self.config, &mut self.schedule, minibatch);
        }
        if validate {
            if let Some(calibration) = &mut self.calibration {
                for ((&y, &z), &weight) in targets.iter().zip(&*predictions).zip(weights) {
                    calibration.record(self.config.intercept, y, z, weight);
                }
            }
            let (losses, curvatures) = rest.split_at_mut(len);
            self.config.loss.derivatives(targets, predictions, losses, curvatures);
            for (loss, weight) in losses.iter().zip(weights) {
                self.schedule.validation_loss += weight * loss;
                self.schedule.validation_weight += weight;
            }
        }
        Ok(())
    }

    fn reported(&self, (last, sum): (f64, f64)) -> f64 {
        if self.config.average { sum / self.schedule.rows.max(1.0) } else { last }
    }

    /// The factor of the reported coefficients, and the prediction that they are shrunk to.
    fn shrinkage(&self) -> (f64, f64) {
        let calibration = self.calibration.as_ref().filter(|_| !self.takes_newton_steps());
        calibration.map_or((1.0, 0.0), |own| (own.shrinkage(), own.target_mean))
    }

    pub fn coefficient(&self, j: usize) -> f64 {
        self.shrinkage().0
            * self.reported(match &self.method {
                Method::Newton(newton) => newton.entry(Some(j), &self.config, self.rows()),
                Method::Gradient(weights, _) => weights.entry(j, &self.schedule),
            })
    }

    pub fn intercept(&self) -> f64 {
        match &self.method {
            Method::Newton(newton) => self.reported(newton.entry(None, &self.config, self.rows())),
            Method::Gradient(_, centres) => {
                let shift = |centres: &Centres| centres.score(|j| self.coefficient(j));
                let (factor, mean) = self.shrinkage();
                factor * self.reported((self.schedule.intercept, self.schedule.intercept_sum))
                    + (1.0 - factor) * mean
                    - centres.as_ref().map_or(0.0, shift)
            }
        }
    }

    /// 0 before any row has weight.
    pub fn progressive_loss(&self) -> f64 {
        self.schedule.validation_loss / self.schedule.validation_weight.max(f64::MIN_POSITIVE)
    }

    /// Saves or restores everything. Restore only a new learner, whose caches are still empty.
    pub fn exchange(&mut self, state: &mut State) -> Result<()> {
        if state.restores && !state.arrays.contains_key("gram") {
            self.switch_to_gradient_steps()?;
        }
        self.schedule.exchange(state)?;
        self.calibration.as_mut().map_or(Ok(()), |own| own.exchange(state))?;
        match &mut self.method {
            Method::Newton(newton) => {
                newton.exchange(state, &self.config, self.width)?;
                newton.check(self.schedule.rows)
            }
            Method::Gradient(weights, centres) => {
                weights.exchange(state)?;
                centres.as_mut().map_or(Ok(()), |centres| centres.exchange(state, self.width))
            }
        }
    }
}
