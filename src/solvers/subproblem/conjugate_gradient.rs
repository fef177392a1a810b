//! The Newton step of a smooth problem, by preconditioned conjugate gradients. The problems of
//! several alphas share each pass over the data.
//!
//! Hsia, Chiang and Lin (2018), "Preconditioned conjugate gradient methods in truncated Newton
//! frameworks for large-scale linear classification".

use super::{Subproblem, SubproblemSolution};
use crate::kernels::{add_scaled, dot, weighted_square};
use crate::objective::{LinearMap, Sums};
use crate::runtime::Result;
use crate::solvers::curvature::products_on_data;

/// A step that will not be the last is good enough once a gain is this share of the mean one.
const FORCING: f64 = 0.6;

/// Minimises slope . delta + delta' A delta / 2, for A the Hessian plus the ridge.
struct Iteration<'a> {
    problem: &'a Subproblem<'a>,
    /// An approximate inverse of A: this map, or else these scales.
    preconditioner: Option<LinearMap<'a>>,
    scales: Vec<f64>,
    delta: Vec<f64>,
    /// The slope at `delta`.
    slope: Vec<f64>,
    direction: Vec<f64>,
    /// The slope's squared length under the preconditioner, at the start and after each step.
    sizes: Vec<f64>,
    decrease: f64,
    done: bool,
}

impl<'a> Iteration<'a> {
    fn new(problem: &'a Subproblem<'a>, unscaled: bool, sums: &'a dyn Sums) -> Result<Self> {
        let inverse = |(j, &diagonal): (usize, &f64)| match problem.term(j).l2 {
            0.0 if diagonal == 0.0 => 0.0,
            // Unscaled iterates stay in the span of the rows, so they reach the least norm.
            0.0 if unscaled => 1.0,
            // The whole diagonal would spread the many eigenvalues that equal l2.
            l2 => 1.0 / (l2 + 0.5 * diagonal),
        };
        let scales: Vec<f64> = problem.hessian.diagonal.iter().enumerate().map(inverse).collect();
        let ridge = |j: usize| problem.term(j).l2;
        let mut iteration = Self {
            problem,
            preconditioner: if unscaled { None } else { sums.preconditioner(&ridge, &scales)? },
            delta: vec![0.0; scales.len()],
            slope: problem.smooth_slope(),
            direction: vec![0.0; scales.len()],
            scales,
            sizes: Vec::new(),
            decrease: 0.0,
            done: false,
        };
        iteration.done = iteration.turn() == 0.0;
        Ok(iteration)
    }

    /// Takes the next conjugate direction, and returns the slope's size.
    fn turn(&mut self) -> f64 {
        let mapped = self.preconditioner.as_ref().map(|map| map(&self.slope));
        let size = match &mapped {
            Some(mapped) => dot(mapped, &self.slope),
            None => weighted_square(&self.slope, &self.scales),
        };
        let keep = self.sizes.last().map_or(0.0, |last| size / last);
        let update = |(entry, own): (&mut f64, f64)| *entry = keep * *entry - own;
        let scaled = self.slope.iter().zip(&self.scales).map(|(slope, scale)| slope * scale);
        match mapped {
            Some(mapped) => self.direction.iter_mut().zip(mapped).for_each(update),
            None => self.direction.iter_mut().zip(scaled).for_each(update),
        }
        self.sizes.push(size);
        size
    }

    /// `product` is H times the direction.
    fn advance(&mut self, mut product: Vec<f64>) {
        let Subproblem { alpha, terms, gap_target, .. } = *self.problem;
        for ((out, entry), term) in product.iter_mut().zip(&self.direction).zip(terms) {
            *out += alpha * term.l2 * entry;
        }
        let (steps, before) = (self.sizes.len(), self.sizes[self.sizes.len() - 1]);
        let step = before / dot(&self.direction, &product);
        self.done = !(step.is_finite() && step > 0.0);
        if !self.done {
            add_scaled(&mut self.delta, step, &self.direction);
            add_scaled(&mut self.slope, step, &product);
            let (gain, size) = (0.5 * step * before, self.turn());
            self.decrease += gain;
            self.done = match self.is_rough() {
                true => steps as f64 * gain <= FORCING * self.decrease,
                // Past a fall of 1e-14, the slope that the recurrence tracks is rounding noise.
                false => {
                    size <= 1e-28 * self.sizes[0]
                        || (size <= 4.0 * gap_target && self.gap() <= gap_target)
                }
            };
        }
    }

    fn is_rough(&self) -> bool {
        self.decrease > self.problem.last_step_below
    }

    /// How many passes a precise solve will take in all, at the rate of the later half.
    fn foreseen_passes(&self) -> f64 {
        if self.done || self.is_rough() {
            return 0.0;
        }
        let steps = self.sizes.len() - 1;
        let gained = 2.0 * (self.sizes[steps / 2] / self.sizes[steps]).ln().max(1e-3);
        steps as f64 * (1.0 + (self.gap() / self.problem.gap_target).ln() / gained)
    }

    fn gap(&self) -> f64 {
        let floors = &self.problem.hessian.strong_convexity;
        let curvature = |j: usize| self.problem.term(j).l2.max(floors[j]).max(f64::MIN_POSITIVE);
        self.slope.iter().enumerate().map(|(j, slope)| 0.5 * slope * (slope / curvature(j))).sum()
    }
}

/// With `can_give_up`, it stops, and reports all passes as spent, once it sees that they will not do.
pub fn solve(
    problems: &[Subproblem],
    sums: &dyn Sums,
    most_passes: usize,
    can_give_up: bool,
) -> Result<Vec<SubproblemSolution>> {
    let len = problems[0].start.len();
    let unscaled =
        len >= sums.properties().n_rows && (0..len).all(|j| problems[0].term(j).l2 == 0.0);
    let start = |problem| Iteration::new(problem, unscaled, sums);
    let mut iterations = problems.iter().map(start).collect::<Result<Vec<_>>>()?;
    let mut passes = 0;
    while passes < most_passes {
        let running: Vec<&mut Iteration> =
            iterations.iter_mut().filter(|iteration| !iteration.done).collect();
        if running.is_empty() {
            break;
        }
        passes += 1;
        let directions: Vec<&[f64]> = running.iter().map(|it| &it.direction[..]).collect();
        let products = products_on_data(problems[0].hessian, sums, &directions)?;
        running.into_iter().zip(products).for_each(|(iteration, own)| iteration.advance(own.0));
        let is_hopeless = |it: &Iteration| it.foreseen_passes() > (passes + most_passes) as f64;
        if can_give_up && passes >= 12 && iterations.iter().any(is_hopeless) {
            passes = most_passes;
        }
    }
    // The passes are shared, so they count once.
    let finish = |it: Iteration| {
        SubproblemSolution::after(it.problem, it.delta, it.decrease, std::mem::take(&mut passes))
    };
    Ok(iterations.into_iter().map(finish).collect())
}
