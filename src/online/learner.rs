//! One linear model and the rule that updates it.

use std::mem::discriminant;
use std::sync::Arc;

use super::ball::Projected;
use super::l1_ball::L1Ball;
use super::l2_ball::L2Ball;
use super::schedule::Schedule;
use super::separable::Separable;
use crate::design::Tile;
use crate::losses::{self, Loss, Scale};
use crate::prox::Ball;
use crate::runtime::{Error, Result};

/// A bundle's L1 projection visits every column, which beyond this loses to lone learners.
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
    /// With its parameter.
    loss_name: (String, f64),
    rule: Rule,
    /// The first step, which falls as 1 / sqrt(t); `None` for the automatic one.
    pub(super) step: Option<f64>,
    pub(super) intercept: bool,
    pub(super) average: bool,
    pub(super) scale: Scale,
    pub(super) bounded_slope: bool,
    pub(super) quadratic: bool,
    /// Whether the first positive target sets the intercept, since a slope that falls with the mean
    /// would start far too steep for the adaptive steps.
    pub(super) starts_at_target: bool,
}

impl Config {
    pub fn new(
        loss_name: (String, f64),
        rule: Rule,
        step: Option<f64>,
        intercept: bool,
        average: bool,
    ) -> Result<Self> {
        let loss = losses::by_name(&loss_name.0, loss_name.1)?;
        Ok(Self {
            starts_at_target: loss.scale() == Scale::Log && loss_name.0 != "poisson",
            loss_name,
            rule,
            step,
            intercept,
            average,
            scale: loss.scale(),
            bounded_slope: loss.has_bounded_slope(),
            quadratic: loss.is_quadratic(),
            loss,
        })
    }
}

/// Rows to learn from, and where to put the prediction that each had beforehand.
pub(super) struct Lesson<'a> {
    pub tile: Tile<'a>,
    pub width: usize,
    pub targets: &'a [f64],
    /// All positive.
    pub weights: &'a [f64],
    pub predictions: &'a mut [f64],
}

/// Coefficients kept so that a step on a sparse row costs only its non-zeros, unless it is averaged in
/// an L1 ball.
pub(super) trait LazyWeights: Send + Sync {
    fn learn(&mut self, config: &Config, schedule: &mut Schedule, lesson: Lesson);

    /// The last iterate's entry, and its sum over all iterates if those are averaged.
    fn entry(&self, j: usize, schedule: &Schedule) -> (f64, f64);

    /// All that is saved: numbers, and arrays with an entry for each column.
    fn state(&mut self) -> (Vec<&mut f64>, Vec<&mut Vec<f64>>);
}

pub struct Learner {
    config: Config,
    /// The label that is +1 against the rest; `None` for a regression.
    pub(super) positive: Option<f64>,
    width: usize,
    schedule: Schedule,
    /// The weighted loss of rows before they were learnt, and their weight.
    validation: [f64; 2],
    weights: Box<dyn LazyWeights>,
}

impl Learner {
    pub fn new(config: Config, positive: Option<f64>, width: usize) -> Result<Self> {
        let weights: Box<dyn LazyWeights> = match config.rule {
            Rule::Penalty { l1, l2 } => Box::new(Separable::new(l1, l2, &config)),
            Rule::Ball(Ball::L1(radius)) => {
                Box::new(Projected::new(L1Ball::new(radius, config.average)))
            }
            Rule::Ball(Ball::L2(radius)) => {
                Box::new(Projected::new(L2Ball::new(radius, config.average)))
            }
        };
        let mut learner = Self {
            config,
            positive,
            width: 0,
            schedule: Schedule::default(),
            validation: [0.0; 2],
            weights,
        };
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

    /// Takes the result of a bundle.
    pub(super) fn jump_to(&mut self, w: Vec<f64>, intercept: f64, rows: f64) {
        self.weights = match self.bundled().expect("it was in a bundle").0 {
            Ball::L1(radius) => Box::new(Projected::new(L1Ball::at(radius, w))),
            Ball::L2(radius) => Box::new(Projected::new(L2Ball::at(radius, w))),
        };
        (self.schedule.intercept, self.schedule.rows) = (intercept, rows);
    }

    /// Adds columns that have been 0 in every row so far.
    pub fn widen(&mut self, width: usize) -> Result<()> {
        let (mut arrays, more) = (self.weights.state().1, width.saturating_sub(self.width));
        let refused = |_| Error::OutOfMemory(width.saturating_mul(size_of::<f64>()));
        arrays.iter_mut().try_for_each(|array| array.try_reserve(more)).map_err(refused)?;
        self.width += more;
        arrays.into_iter().for_each(|array| array.resize(self.width, 0.0));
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
        let lesson = Lesson { tile, width: self.width, targets, weights, predictions };
        self.weights.learn(&self.config, &mut self.schedule, lesson);
        if validate {
            let (losses, curvatures) = rest.split_at_mut(len);
            self.config.loss.derivatives(targets, predictions, losses, curvatures);
            let add = |[sum, total]: [f64; 2], (loss, weight): (&f64, &f64)| {
                [sum + weight * loss, total + weight]
            };
            self.validation = losses.iter().zip(weights).fold(self.validation, add);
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
        self.validation[0] / self.validation[1].max(f64::MIN_POSITIVE)
    }

    /// All that is saved: numbers, and arrays of `width` entries. Write to it only in a new learner.
    pub fn state(&mut self) -> (Vec<&mut f64>, Vec<&mut Vec<f64>>) {
        let (own, arrays) = self.weights.state();
        (self.validation.iter_mut().chain(self.schedule.scalars()).chain(own).collect(), arrays)
    }
}
