//! tick's first-order solvers. Each takes a model and a proximal operator, and one loop runs them all.

mod bfgs;
mod draws;
mod gradient;
mod lazy;
mod model;
mod sdca;
mod self_concordant;
mod splitting;
mod stochastic;

use std::time::Instant;

pub use model::{Calls, Model};

use crate::kernels::{dot, minus};
use crate::prox::{Operator, Steps};
use crate::runtime::{Error, Result};

/// The settings of every algorithm; each reads those that it has.
#[derive(Clone)]
pub struct Options {
    pub algorithm: String,
    pub step: f64,
    /// The factors by which a line search raises and lowers the step.
    pub search: Option<(f64, f64)>,
    pub relaxation: f64,
    pub epoch_size: usize,
    pub shuffles: bool,
    pub seed: u64,
    /// SVRG's next snapshot: "last", "avg" or "rand".
    pub snapshot: String,
    pub adapts_step: bool,
    /// SDCA's. With a certificate it is a proximal term, and no part of the objective.
    pub ridge: f64,
    pub tol: f64,
    pub max_iter: usize,
    /// An iteration is recorded if one of these divides its number.
    pub record_every: [usize; 2],
    /// A bound on the least objective, and the least scale of a gap. With these, `tol` is on the gap.
    pub certificate: Option<(f64, f64)>,
}

pub struct Record {
    pub iteration: usize,
    pub x: Vec<f64>,
    pub calls: Calls,
    pub numbers: Vec<(&'static str, f64)>,
}

pub struct Outcome {
    pub x: Vec<f64>,
    pub duals: Vec<f64>,
    pub converged: bool,
    /// Infinite without a certificate.
    pub gap: f64,
}

/// What an algorithm works on. Only GFB takes several operators.
#[derive(Clone, Copy)]
struct Task<'a> {
    model: &'a Model<'a>,
    operators: &'a [Operator<'a>],
    options: &'a Options,
}

impl Task<'_> {
    fn penalty(&self, x: &[f64]) -> f64 {
        let ridge = if self.ridge_is_proximal() { 0.0 } else { self.options.ridge };
        self.operators.iter().map(|operator| operator.value(x)).sum::<f64>()
            + 0.5 * ridge * dot(x, x)
    }

    /// A certificate is about the loss and the operators alone, so the ridge must vanish at the end.
    fn ridge_is_proximal(&self) -> bool {
        self.options.certificate.is_some()
    }

    /// The proximal gradient step from x.
    fn descend(&self, x: &[f64], gradient: &[f64], step: f64) -> Vec<f64> {
        let mut next: Vec<f64> = x.iter().zip(gradient).map(|(x, g)| x - step * g).collect();
        self.operators[0].apply(&mut next, Steps::Same(step));
        next
    }
}

trait Algorithm {
    /// One step, or one epoch. Returns false if it cannot take another.
    fn iterate(&mut self) -> Result<bool>;

    fn point(&self) -> &[f64];

    /// The loss at the point, if it is known without a pass.
    fn loss(&self) -> Option<f64> {
        None
    }

    /// Whether an objective that hardly changed has come within about `slack` of its minimum, and
    /// has not just paused.
    fn has_settled(&mut self, _slack: f64) -> Result<bool> {
        Ok(true)
    }

    /// The algorithm's own convergence test, which replaces the test on the objective's change.
    fn verdict(&self) -> Option<bool> {
        None
    }

    fn duals(&self) -> Vec<f64> {
        Vec::new()
    }

    /// For the history.
    fn numbers(&self) -> Vec<(&'static str, f64)> {
        Vec::new()
    }
}

fn diverged() -> Error {
    Error::Invalid("the solver diverged, or left the loss's domain: lower step".into())
}

fn algorithm<'a>(task: Task<'a>, start: Vec<f64>) -> Result<Box<dyn Algorithm + 'a>> {
    Ok(match task.options.algorithm.as_str() {
        "gd" => Box::new(gradient::Gradient::new(task, start, false)?),
        "agd" => Box::new(gradient::Gradient::new(task, start, true)?),
        "bfgs" => Box::new(bfgs::Bfgs::new(task, start)?),
        "gfb" => Box::new(splitting::Splitting::new(task, start)?),
        "scpg" => Box::new(self_concordant::SelfConcordant::new(task, start)?),
        "sdca" => Box::new(sdca::Sdca::new(task, start)?),
        name => Box::new(stochastic::Stochastic::new(task, name, start)?),
    })
}

/// `start` is a point, or for SDCA the rows' slopes. What is recorded changes no iterate.
pub fn solve(
    model: &Model,
    operators: &[Operator],
    options: &Options,
    start: Vec<f64>,
    record: &dyn Fn(Record),
) -> Result<Outcome> {
    let summed: Vec<Operator> =
        operators.iter().map(|operator| operator.summed(model.n_coefficients())).collect();
    let (task, began) = (Task { model, operators: &summed, options }, Instant::now());
    let mut algorithm = algorithm(task, start)?;
    let objective_of = |algorithm: &dyn Algorithm| {
        let loss = algorithm.loss().map_or_else(|| model.loss(algorithm.point()), Ok)?;
        Ok::<_, Error>((loss, task.penalty(algorithm.point())))
    };
    // A splitting meets its constraints only in the limit, so their infinite value is left out.
    let finite =
        |(loss, penalty): (f64, f64)| loss + if penalty.is_finite() { penalty } else { 0.0 };
    let is_kept = |iteration: usize| {
        iteration == options.max_iter
            || options.record_every.iter().any(|&every| iteration.is_multiple_of(every))
    };
    let (mut last, mut converged, mut gap) =
        (finite(objective_of(&*algorithm)?), false, f64::INFINITY);

    for iteration in 1..=options.max_iter {
        model.monitor.check()?;
        let before = algorithm.point().to_vec();
        let can_go_on = algorithm.iterate()?;
        if !algorithm.point().iter().all(|x| x.is_finite()) {
            return Err(diverged());
        }
        if options.tol == 0.0 && can_go_on && !is_kept(iteration) && !is_kept(iteration + 1) {
            continue;
        }
        let parts = objective_of(&*algorithm)?;
        let objective = finite(parts);
        if !objective.is_finite() && options.algorithm != "sdca" {
            return Err(diverged());
        }
        let change = (objective - last).abs() / if last == 0.0 { 1.0 } else { last.abs() };
        let change = if change.is_nan() { f64::INFINITY } else { change };
        last = objective;
        converged = match (options.certificate, algorithm.verdict()) {
            (Some((lower, floor)), _) => {
                // A bound that lies above the objective is wrong by at least that much.
                gap = (objective - lower).abs() / objective.max(floor);
                gap = if gap.is_nan() { f64::INFINITY } else { gap };
                gap <= options.tol
            }
            (None, Some(verdict)) => verdict,
            (None, None) => {
                change < options.tol
                    && algorithm.has_settled(10.0 * options.tol.max(1e-15) * objective.abs())?
            }
        };
        if converged || !can_go_on || is_kept(iteration) {
            let (x, size) = (algorithm.point().to_vec(), dot(&before, &before).sqrt());
            let moved = minus(&x, &before);
            let mut numbers = vec![
                ("time", began.elapsed().as_secs_f64()),
                ("obj", parts.0 + parts.1),
                ("rel_obj", change),
                ("rel_delta", dot(&moved, &moved).sqrt() / if size == 0.0 { 1.0 } else { size }),
            ];
            numbers.extend(algorithm.numbers());
            record(Record { iteration, x, calls: model.calls.get(), numbers });
        }
        if converged || !can_go_on {
            break;
        }
    }
    Ok(Outcome { x: algorithm.point().to_vec(), duals: algorithm.duals(), converged, gap })
}
