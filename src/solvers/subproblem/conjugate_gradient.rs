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

/// An approximate inverse.
pub enum Preconditioner<'a> {
    Diagonal(Vec<f64>),
    Map(LinearMap<'a>),
}

/// Minimises slope . delta + delta' A delta / 2, given A times each direction in turn.
pub struct Recurrence<'a> {
    preconditioner: Preconditioner<'a>,
    pub delta: Vec<f64>,
    /// The slope at `delta`.
    slope: Vec<f64>,
    pub direction: Vec<f64>,
    /// The slope's squared length under the preconditioner, at the start and after each step.
    sizes: Vec<f64>,
}

impl<'a> Recurrence<'a> {
    pub fn new(slope: Vec<f64>, preconditioner: Preconditioner<'a>) -> Self {
        let zeros = vec![0.0; slope.len()];
        let mut solver = Self {
            preconditioner,
            delta: zeros.clone(),
            slope,
            direction: zeros,
            sizes: Vec::new(),
        };
        solver.turn();
        solver
    }

    pub fn steps(&self) -> usize {
        self.sizes.len() - 1
    }

    fn size(&self) -> f64 {
        self.sizes[self.steps()]
    }

    /// The slope's size over its first; NaN if that was 0.
    pub fn fall(&self) -> f64 {
        self.size() / self.sizes[0]
    }

    /// The next conjugate direction.
    fn turn(&mut self) {
        let mut scaled = Vec::new();
        let size = match &self.preconditioner {
            Preconditioner::Diagonal(scales) => weighted_square(&self.slope, scales),
            Preconditioner::Map(map) => {
                scaled = map(&self.slope);
                dot(&scaled, &self.slope)
            }
        };
        let keep = self.sizes.last().map_or(0.0, |last| size / last);
        self.sizes.push(size);
        let entries = self.direction.iter_mut();
        match &self.preconditioner {
            Preconditioner::Diagonal(scales) => entries
                .zip(self.slope.iter().zip(scales))
                .for_each(|(entry, (slope, scale))| *entry = keep * *entry - slope * scale),
            Preconditioner::Map(_) => {
                entries.zip(scaled).for_each(|(entry, scaled)| *entry = keep * *entry - scaled)
            }
        }
    }

    /// Returns the step's gain, or `None` if the direction has no curvature.
    pub fn advance(&mut self, product: &[f64]) -> Option<f64> {
        let size = self.size();
        let step = Some(size / dot(&self.direction, product))
            .filter(|step| step.is_finite() && *step > 0.0)?;
        add_scaled(&mut self.delta, step, &self.direction);
        add_scaled(&mut self.slope, step, product);
        self.turn();
        Some(0.5 * step * size)
    }
}

struct Iteration<'a> {
    problem: &'a Subproblem<'a>,
    solver: Recurrence<'a>,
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
        let better =
            if unscaled { None } else { sums.preconditioner(&|j| problem.term(j).l2, &scales)? };
        let preconditioner = better.map_or(Preconditioner::Diagonal(scales), Preconditioner::Map);
        let solver = Recurrence::new(problem.smooth_slope(), preconditioner);
        Ok(Self { problem, done: solver.size() == 0.0, solver, decrease: 0.0 })
    }

    /// `product` is H times the direction.
    fn advance(&mut self, mut product: Vec<f64>) {
        let Subproblem { alpha, terms, .. } = *self.problem;
        for ((out, entry), term) in product.iter_mut().zip(&self.solver.direction).zip(terms) {
            *out += alpha * term.l2 * entry;
        }
        let (gain, target) = (self.solver.advance(&product), self.problem.gap_target);
        self.decrease += gain.unwrap_or(0.0);
        self.done = match gain {
            None => true,
            Some(gain) if self.is_rough() => {
                self.solver.steps() as f64 * gain <= FORCING * self.decrease
            }
            // Past a fall of 1e-14, the slope that the recurrence tracks is rounding noise.
            _ => {
                self.solver.fall() <= 1e-28
                    || (self.solver.size() <= 4.0 * target && self.gap() <= target)
            }
        };
    }

    fn is_rough(&self) -> bool {
        self.decrease > self.problem.last_step_below
    }

    /// How many passes a precise solve will take in all, at the rate of the later half.
    fn foreseen_passes(&self) -> f64 {
        if self.done || self.is_rough() {
            return 0.0;
        }
        let steps = self.solver.steps();
        let gained = 2.0 * (self.solver.sizes[steps / 2] / self.solver.size()).ln().max(1e-3);
        steps as f64 * (1.0 + (self.gap() / self.problem.gap_target).ln() / gained)
    }

    fn gap(&self) -> f64 {
        let curvature = |j: usize| {
            self.problem
                .term(j)
                .l2
                .max(self.problem.hessian.strong_convexity[j])
                .max(f64::MIN_POSITIVE)
        };
        self.solver
            .slope
            .iter()
            .enumerate()
            .map(|(j, slope)| 0.5 * slope * (slope / curvature(j)))
            .sum()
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
    let mut iterations: Vec<Iteration> = problems
        .iter()
        .map(|problem| Iteration::new(problem, unscaled, sums))
        .collect::<Result<_>>()?;
    let mut passes = 0;
    while passes < most_passes {
        let running: Vec<&mut Iteration> =
            iterations.iter_mut().filter(|iteration| !iteration.done).collect();
        if running.is_empty() {
            break;
        }
        passes += 1;
        let directions: Vec<&[f64]> = running.iter().map(|it| &it.solver.direction[..]).collect();
        let products = products_on_data(problems[0].hessian, sums, &directions)?;
        running.into_iter().zip(products).for_each(|(iteration, own)| iteration.advance(own.0));
        if can_give_up
            && passes >= 12
            && iterations.iter().any(|it| it.foreseen_passes() > (passes + most_passes) as f64)
        {
            passes = most_passes;
        }
    }
    // The passes are shared, so they count once.
    let finish = |it: Iteration| {
        SubproblemSolution::after(
            it.problem,
            it.solver.delta,
            it.decrease,
            std::mem::take(&mut passes),
        )
    };
    Ok(iterations.into_iter().map(finish).collect())
}
