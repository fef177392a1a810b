//! The Newton step of a smooth problem, by preconditioned conjugate gradients. The problems of
//! several alphas share each pass over the data.
//!
//! Hsia, Chiang and Lin (2018), "Preconditioned conjugate gradient methods in truncated Newton
//! frameworks for large-scale linear classification".

use super::direct::products_on_data;
use super::model::{InnerSolution, Subproblem};
use super::sums::Sums;
use crate::kernels::{add_scaled, dot, weighted_square};
use crate::runtime::Result;

/// A step that will not be the last is good enough once a gain is this share of the mean one.
const FORCING: f64 = 0.6;
const MOST_ITERATIONS: usize = 2000;

struct Iteration<'a> {
    problem: &'a Subproblem<'a>,
    preconditioner: Vec<f64>,
    delta: Vec<f64>,
    /// The model's slope at `delta`.
    slope: Vec<f64>,
    direction: Vec<f64>,
    /// The slope's squared length under the preconditioner, now and at the start.
    size: f64,
    first_size: f64,
    decrease: f64,
    done: bool,
}

impl<'a> Iteration<'a> {
    fn new(problem: &'a Subproblem<'a>, wide: bool) -> Self {
        let inverse = |(j, &diagonal): (usize, &f64)| match problem.term(j).l2 {
            0.0 if diagonal == 0.0 => 0.0,
            // Unscaled iterates stay in the span of the rows, so they reach the least norm.
            0.0 if wide => 1.0,
            // The whole diagonal would spread the many eigenvalues that equal l2.
            l2 => 1.0 / (l2 + 0.5 * diagonal),
        };
        let len = problem.start.len();
        let mut iteration = Self {
            problem,
            preconditioner: problem.hessian.diagonal.iter().enumerate().map(inverse).collect(),
            delta: vec![0.0; len],
            slope: problem.smooth_slope(),
            direction: vec![0.0; len],
            size: f64::INFINITY,
            first_size: 0.0,
            decrease: 0.0,
            done: false,
        };
        iteration.turn();
        iteration.first_size = iteration.size;
        iteration.done = iteration.size == 0.0;
        iteration
    }

    /// The next conjugate direction.
    fn turn(&mut self) {
        let scaled =
            || self.slope.iter().zip(&self.preconditioner).map(|(slope, scale)| slope * scale);
        let size = weighted_square(&self.slope, &self.preconditioner);
        let keep = size / std::mem::replace(&mut self.size, size);
        self.direction
            .iter_mut()
            .zip(scaled())
            .for_each(|(entry, scaled)| *entry = keep * *entry - scaled);
    }

    fn advance(&mut self, product: &[f64], count: usize) {
        let step = self.size / dot(&self.direction, product);
        if !(step.is_finite() && step > 0.0) {
            self.done = true;
            return;
        }
        let gain = 0.5 * step * self.size;
        self.decrease += gain;
        add_scaled(&mut self.delta, step, &self.direction);
        add_scaled(&mut self.slope, step, product);
        self.turn();
        let problem = self.problem;
        self.done = if self.decrease > problem.last_step_below {
            count as f64 * gain <= FORCING * self.decrease
        } else {
            // Past a fall of 1e-14, the slope that the recurrence tracks is rounding noise.
            self.size <= 1e-28 * self.first_size
                || (self.size <= 2.0 * problem.gap_target && self.gap() <= problem.gap_target)
        };
    }

    fn gap(&self) -> f64 {
        let curvature = |j: usize| {
            self.problem.term(j).l2.max(self.problem.hessian.softness[j]).max(f64::MIN_POSITIVE)
        };
        self.slope.iter().enumerate().map(|(j, slope)| 0.5 * slope * (slope / curvature(j))).sum()
    }
}

pub fn solve(
    problems: &[Subproblem],
    sums: &dyn Sums,
    most_passes: usize,
) -> Result<Vec<InnerSolution>> {
    let wide = problems[0].start.len() >= sums.n_rows();
    let mut iterations: Vec<Iteration> =
        problems.iter().map(|problem| Iteration::new(problem, wide)).collect();
    let mut passes = 0;
    while passes < most_passes.min(MOST_ITERATIONS) {
        let running: Vec<&mut Iteration> =
            iterations.iter_mut().filter(|iteration| !iteration.done).collect();
        if running.is_empty() {
            break;
        }
        passes += 1;
        let products =
            products_on_data(running.iter().map(|it| (it.problem, &it.direction)), sums)?;
        running
            .into_iter()
            .zip(products)
            .for_each(|(iteration, product)| iteration.advance(&product, passes));
    }
    // The passes are shared, so they count once.
    let finish = |it: Iteration| {
        InnerSolution::after(it.problem, it.delta, it.decrease, std::mem::take(&mut passes))
    };
    Ok(iterations.into_iter().map(finish).collect())
}
