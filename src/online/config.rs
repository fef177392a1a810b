//! A learner's options, and the traits of its loss that steps depend on.

use std::sync::Arc;

use super::centres::Centres;
use super::newton::Penalty;
use crate::losses::{self, Link, Loss};
use crate::prox::Ball;
use crate::runtime::Result;

#[derive(Clone, Copy)]
pub enum Rule {
    /// l1 |w|_1 + l2 |w|^2 / 2.
    Penalty {
        l1: f64,
        l2: f64,
    },
    Ball(Ball),
}

#[derive(Clone, Copy)]
pub enum Step {
    /// The step size at row t is this over sqrt(t).
    Given(f64),
    /// Gradient steps of an automatic size on the columns as they are.
    Normalised,
    /// Newton's steps on up to so many columns, and otherwise `Normalised` on centred ones.
    Automatic { newton_columns: usize },
}

#[derive(Clone)]
pub struct Config {
    pub(super) loss: Arc<dyn Loss>,
    /// The loss's name and parameter, by which learners are compared.
    pub(super) loss_name: (String, losses::Parameters),
    pub(super) rule: Rule,
    /// The step size at row t is this over sqrt(t). `None` chooses it automatically.
    pub(super) step: Option<f64>,
    /// Whether the steps ignore the location of y and of the columns.
    pub(super) invariant: bool,
    pub(super) newton_columns: usize,
    pub(super) intercept: bool,
    pub(super) average: bool,
    pub(super) link: Link,
    pub(super) classifies: bool,
    /// Whether the loss is 0 past a margin of 1.
    pub(super) is_hinge: bool,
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
        step: Step,
        intercept: bool,
        average: bool,
    ) -> Result<Self> {
        let loss = losses::by_name(&loss_name.0, &loss_name.1)?;
        let (step, newton_columns) = match step {
            Step::Given(step) => (Some(step), None),
            Step::Normalised => (None, None),
            Step::Automatic { newton_columns } => (None, Some(newton_columns)),
        };
        let invariant = newton_columns.is_some();
        Ok(Self {
            starts_at_target: matches!(loss.link(), Link::Log)
                && (invariant || !loss.is_of_counts()),
            invariant,
            newton_columns: newton_columns.unwrap_or(0),
            loss_name,
            rule,
            step,
            intercept,
            average,
            link: loss.link(),
            classifies: loss.classifies(),
            is_hinge: loss.classifies() && loss.pieces().is_some(),
            bounded_slope: loss.has_bounded_slope(),
            quadratic: loss.is_quadratic(),
            loss,
        })
    }

    /// Whether z is in the units of y.
    #[inline(always)]
    pub(super) fn has_units(&self) -> bool {
        matches!(self.link, Link::Identity) && !self.classifies
    }

    #[inline(always)]
    pub(super) fn is_robust(&self) -> bool {
        self.has_units() && !self.quadratic
    }

    #[inline(always)]
    pub(super) fn is_centred_per_column(&self) -> bool {
        self.invariant && self.penalty().is_some()
    }

    #[inline(always)]
    pub(super) fn penalty(&self) -> Option<Penalty> {
        match self.rule {
            Rule::Penalty { l1, l2 } => Some(Penalty { l1, l2 }),
            Rule::Ball(_) => None,
        }
    }

    /// Whether gradient steps report a fit that is shrunk by a [`super::calibration::Calibration`].
    pub(super) fn calibrates(&self) -> bool {
        self.invariant && self.quadratic && matches!(self.rule, Rule::Penalty { l1: 0.0, l2: 0.0 })
    }

    pub(super) fn centres(&self) -> Option<Centres> {
        (self.invariant && self.intercept).then(Centres::default)
    }
}
