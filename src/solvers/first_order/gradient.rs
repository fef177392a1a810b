//! Proximal gradient descent, plain or as FISTA, with a line search on the smooth part.

use super::model::Derivatives;
use super::{Algorithm, Task};
use crate::kernels::{dot, minus};
use crate::runtime::{Error, Result};
use crate::solvers::momentum::Momentum;

const LONGEST_STEP: f64 = 1e100;

pub struct Gradient<'a> {
    task: Task<'a>,
    x: Vec<f64>,
    loss: Option<f64>,
    /// From where the next step starts, and the derivatives there once they are known.
    ahead: Vec<f64>,
    derivatives: Option<Derivatives>,
    momentum: Option<Momentum>,
    step: f64,
    /// Whether the last search ran into the edge of the loss's domain.
    blocked: bool,
}

/// The derivatives at a start, which must be in the loss's domain.
pub fn at_start(task: Task, x: &[f64], with_slopes: bool) -> Result<Derivatives> {
    let found = task.model.derivatives(x, with_slopes)?;
    if found.loss.is_finite() {
        return Ok(found);
    }
    Err(Error::Invalid("the loss is infinite at x0; with the identity link, x0 must give every row a positive mean, or use SDCA".into()))
}

/// A step that met the descent condition.
struct Accepted {
    x: Vec<f64>,
    derivatives: Derivatives,
    step: f64,
    blocked: bool,
}

/// Lowers `step` by powers of `factor` until the loss stays below the parabola that it implies.
fn backtrack(
    task: Task,
    x: &[f64],
    from: &Derivatives,
    (mut step, factor): (f64, f64),
    with_gradient: bool,
) -> Result<Accepted> {
    let mut blocked = false;
    loop {
        let next = task.descend(x, &from.gradient, step);
        let moved = minus(&next, x);
        let derivatives = match with_gradient {
            true => task.model.derivatives(&next, false)?,
            false => Derivatives { loss: task.model.loss(&next)?, ..Derivatives::default() },
        };
        let rounding = 4.0 * f64::EPSILON * (from.loss.abs() + task.model.constant.abs());
        let excess = derivatives.loss - from.loss - dot(&from.gradient, &moved);
        let allowed = dot(&moved, &moved) / (2.0 * step);
        if (excess <= allowed + rounding && excess.is_finite()) || step < 1e-300 {
            return Ok(Accepted { x: next, derivatives, step, blocked });
        }
        blocked |= excess == f64::INFINITY;
        // Use the measured curvature to skip step sizes that would fail too.
        step *= factor.powf(((allowed / excess).max(1e-3).ln() / factor.ln()).floor().max(1.0));
    }
}

/// Whether a full gradient step from x gains no more than `slack`.
pub fn is_stationary(task: Task, x: &[f64], slack: f64) -> Result<bool> {
    let from = task.model.derivatives(x, false)?;
    let found = backtrack(task, x, &from, (1e9, 0.5), false)?;
    Ok(from.loss + task.penalty(x) - found.derivatives.loss - task.penalty(&found.x) <= slack)
}

impl<'a> Gradient<'a> {
    pub fn new(task: Task<'a>, x: Vec<f64>, accelerated: bool) -> Result<Self> {
        let derivatives = at_start(task, &x, false)?;
        Ok(Self {
            task,
            ahead: x.clone(),
            x,
            loss: Some(derivatives.loss),
            derivatives: Some(derivatives),
            momentum: accelerated.then_some(Momentum::Fista(0.0)),
            step: task.options.step,
            blocked: false,
        })
    }
}

impl Algorithm for Gradient<'_> {
    fn iterate(&mut self) -> Result<bool> {
        let (task, plain) = (self.task, self.momentum.is_none());
        let known = self.derivatives.take();
        let mut from = known.map_or_else(|| task.model.derivatives(&self.ahead, false), Ok)?;
        if !from.loss.is_finite() {
            // Momentum has left the loss's domain.
            self.ahead.clone_from(&self.x);
            from = task.model.derivatives(&self.x, false)?;
        }
        let (next, found) = match task.options.search {
            Some((raise, lower)) => {
                let step = (self.step * raise).min(LONGEST_STEP);
                let found = backtrack(task, &self.ahead, &from, (step, lower), plain)?;
                (self.step, self.blocked) = (found.step, found.blocked);
                (found.x, Some(found.derivatives))
            }
            None => {
                let next = task.descend(&self.ahead, &from.gradient, self.step);
                let found = plain.then(|| task.model.derivatives(&next, false)).transpose()?;
                (next, found)
            }
        };
        self.loss = found.as_ref().map(|found| found.loss);
        self.derivatives = found.filter(|_| plain);
        match &mut self.momentum {
            Some(momentum) => _ = momentum.extrapolate(&mut self.ahead, &self.x, &next),
            None => self.ahead.clone_from(&next),
        }
        self.x = next;
        Ok(true)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }

    fn loss(&self) -> Option<f64> {
        self.loss
    }

    fn has_settled(&mut self, slack: f64) -> Result<bool> {
        Ok(!self.blocked && is_stationary(self.task, &self.x, slack)?)
    }

    fn numbers(&self) -> Vec<(&'static str, f64)> {
        vec![("step", self.step)]
    }
}
