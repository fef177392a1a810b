//! One linear model and the rule that updates it.

use std::mem::discriminant;
use std::sync::Arc;

use super::ball::projected;
use super::schedule::Schedule;
use super::separable::Separable;
use super::state::State;
use crate::design::Tile;
use crate::losses::{self, Link, Loss};
use crate::prox::Ball;
use crate::runtime::{Error, Result};

/// A bundle's L1 projection visits every column. With more columns, single learners are faster.
const WIDEST_L1_BUNDLE: usize = 400;

#[derive(Clone, Copy)]
pub enum Rule {
    /// l1 |w|_1 + l2 |w|^2 / 2.
    Penalty {
        l1: f64,
        l2: f64,
    },
    Ball(Ball),
}

#[derive(Clone)]
pub struct Config {
    pub(super) loss: Arc<dyn Loss>,
    /// The loss's name and parameter, by which learners are compared.
    loss_name: (String, losses::Parameters),
    rule: Rule,
    /// The step size at row t is this over sqrt(t). `None` chooses it automatically.
    pub(super) step: Option<f64>,
    pub(super) intercept: bool,
    pub(super) average: bool,
    pub(super) link: Link,
    pub(super) classifies: bool,
    pub(super) bounded_slope: bool,
    pub(super) quadratic: bool,
    /// Whether the first positive target sets the intercept. Gamma and Tweedie gradients are huge
    /// while the mean is far too low, and would shrink the adaptive step sizes for good.
    pub(super) starts_at_target: bool,
}

impl Config {
    pub fn new(
        loss_name: (String, losses::Parameters),
        rule: Rule,
        step: Option<f64>,
        intercept: bool,
        average: bool,
    ) -> Result<Self> {
        let loss = losses::by_name(&loss_name.0, &loss_name.1)?;
        Ok(Self {
            starts_at_target: matches!(loss.link(), Link::Log) && !loss.is_of_counts(),
            loss_name,
            rule,
            step,
            intercept,
            average,
            link: loss.link(),
            classifies: loss.classifies(),
            bounded_slope: loss.has_bounded_slope(),
            quadratic: loss.is_quadratic(),
            loss,
        })
    }
}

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

    fn state(&mut self) -> State<'_>;
}

pub struct Learner {
    config: Config,
    /// The label that is +1 against the rest; `None` for a regression.
    pub(super) positive: Option<f64>,
    width: usize,
    schedule: Schedule,

    weights: Box<dyn LazyWeights>,
}

impl Learner {
    pub fn new(config: Config, positive: Option<f64>, width: usize) -> Result<Self> {
        let weights: Box<dyn LazyWeights> = match config.rule {
            Rule::Penalty { l1, l2 } => Box::new(Separable::new(l1, l2, &config)),
            Rule::Ball(ball) => projected(ball, config.average, Vec::new()),
        };
        let mut learner =
            Self { config, positive, width: 0, schedule: Schedule::default(), weights };
        learner.widen(width)?;
        Ok(learner)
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
        self.weights = projected(self.bundled().expect("it was in a bundle").0, false, w);
        (self.schedule.intercept, self.schedule.rows) = (intercept, rows);
    }

    /// Adds columns that have been 0 in every row so far.
    pub fn widen(&mut self, width: usize) -> Result<()> {
        let (mut arrays, more) = (self.weights.state().arrays, width.saturating_sub(self.width));
        let refused = |_| Error::OutOfMemory(width.saturating_mul(size_of::<f64>()));
        arrays.iter_mut().try_for_each(|(_, array)| array.try_reserve(more)).map_err(refused)?;
        self.width += more;
        arrays.into_iter().for_each(|(_, array)| array.resize(self.width, 0.0));
        Ok(())
    }

    /// With `validate`, the rows count towards the progressive validation loss.
    pub(super) fn learn(
        &mut self,
        tile: Tile,
        targets: &[f64],
        weights: &[f64],
        validate: bool,
        scratch: &mut Vec<f64>,
    ) {
        let len = targets.len();
        scratch.resize(3 * len, 0.0);
        let (predictions, rest) = scratch.split_at_mut(len);
        let minibatch = Minibatch { tile, width: self.width, targets, weights, predictions };
        self.weights.learn(&self.config, &mut self.schedule, minibatch);
        if validate {
            let (losses, curvatures) = rest.split_at_mut(len);
            self.config.loss.derivatives(targets, predictions, losses, curvatures);
            for (loss, weight) in losses.iter().zip(weights) {
                self.schedule.validation_loss += weight * loss;
                self.schedule.validation_weight += weight;
            }
        }
    }

    fn reported(&self, (last, sum): (f64, f64)) -> f64 {
        if self.config.average { sum / self.schedule.rows.max(1.0) } else { last }
    }

    pub fn coefficient(&self, j: usize) -> f64 {
        self.reported(self.weights.entry(j, &self.schedule))
    }

    pub fn intercept(&self) -> f64 {
        self.reported((self.schedule.intercept, self.schedule.intercept_sum))
    }

    /// 0 before any row has weight.
    pub fn progressive_loss(&self) -> f64 {
        self.schedule.validation_loss / self.schedule.validation_weight.max(f64::MIN_POSITIVE)
    }

    /// Everything that is saved. Write to it only in a new learner, whose caches are still empty.
    pub fn state(&mut self) -> State<'_> {
        let mut state = self.weights.state();

        state.scalars.extend(self.schedule.scalars());
        state
    }
}
