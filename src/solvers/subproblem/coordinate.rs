//! Coordinate descent on the quadratic model, with Anderson extrapolation or exact steps.
//!
//! Friedman, Hastie and Tibshirani (2010), "Regularization paths for generalized linear models via
//! coordinate descent".

use super::anderson::{self, MEMORY};
use super::quadratic::Quadratic;
use super::updated_factor::UpdatedFactor;
use super::{Subproblem, SubproblemSolution};
use crate::kernels::dot;
use crate::runtime::{Monitor, Result};

const MOST_CYCLES: usize = 300;
/// A step that will not be the last is good enough once a cycle adds this share to its gain.
pub const FORCING: f64 = 0.02;

#[derive(Clone)]
pub struct Descent<'a, Q> {
    pub problem: &'a Subproblem<'a>,
    pub w: Vec<f64>,
    quadratic: Q,
}

impl<'a, Q: Quadratic> Descent<'a, Q> {
    pub fn new(problem: &'a Subproblem<'a>, quadratic: Q, guess: Option<&[f64]>) -> Self {
        let mut descent = Self { problem, w: problem.start.to_vec(), quadratic };
        guess.into_iter().flatten().enumerate().for_each(|(j, &to)| descent.set(j, to));
        descent
    }

    #[inline]
    pub fn gradient(&self, j: usize) -> f64 {
        self.problem.gradient[j] + self.quadratic.product(j)
    }

    #[inline]
    pub fn set(&mut self, j: usize, to: f64) {
        if to != self.w[j] {
            self.quadratic.shift(j, to - self.w[j]);
            self.w[j] = to;
        }
    }

    /// Minimises over each coordinate in turn; tells whether any moved.
    fn sweep(&mut self, coordinates: &[usize]) -> bool {
        let mut moved = false;
        for &j in coordinates {
            let curvature = self.problem.hessian.diagonal[j];
            let to = self.problem.term(j).minimiser(self.w[j], self.gradient(j), curvature);
            moved |= to != self.w[j];
            self.set(j, to);
        }
        moved
    }

    /// The coordinates at a kink of their penalty, and the others.
    fn partition(&self) -> (Vec<usize>, Vec<usize>) {
        (0..self.w.len()).partition(|&j| self.problem.term(j).has_kink_at(self.w[j]))
    }

    fn delta(&self) -> Vec<f64> {
        self.w.iter().zip(self.problem.start).map(|(to, from)| to - from).collect()
    }

    /// How far the model has fallen since the start.
    fn decrease(&self) -> f64 {
        let (delta, problem) = (self.delta(), self.problem);
        let linear = |j: usize| {
            problem.gradient[j] * delta[j] + problem.term(j).change(problem.start[j], self.w[j])
        };
        -(0..delta.len()).map(linear).sum::<f64>() - 0.5 * self.quadratic.energy(&delta)
    }

    /// Sweeps the free coordinates, then moves to the mix of those iterates whose steps cancel best.
    fn sweep_and_extrapolate(&mut self, free: &[usize]) -> Result<()> {
        let snapshot = |w: &[f64]| free.iter().map(|&j| w[j]).collect::<Vec<f64>>();
        let (mut iterates, mut steps) = (vec![snapshot(&self.w)], Vec::new());
        for k in 0..MEMORY {
            self.sweep(free);
            iterates.push(snapshot(&self.w));
            let step = |(i, &j): (usize, &usize)| {
                (self.w[j] - iterates[k][i]) * self.problem.hessian.diagonal[j].sqrt()
            };
            steps.push(free.iter().enumerate().map(step).collect::<Vec<f64>>());
        }
        let Some(mix) = anderson::mix(|a, b| dot(&steps[a], &steps[b]))? else { return Ok(()) };
        let mut trial = self.clone();
        for (i, &j) in free.iter().enumerate() {
            let jump =
                (0..MEMORY).map(|k| mix[k] * (iterates[k + 1][i] - iterates[MEMORY][i])).sum();
            trial.set(j, self.problem.term(j).slide(self.w[j], jump));
        }
        if trial.decrease() > self.decrease() {
            *self = trial;
        }
        Ok(())
    }

    /// Solves the subproblem, or stops after about `most_sweeps`. With a `factor`, it takes exact steps as
    /// soon as sweeps have cost as much as those would.
    pub fn minimise(
        mut self,
        mut factor: Option<&mut UpdatedFactor>,
        most_sweeps: usize,
        monitor: &Monitor,
    ) -> Result<SubproblemSolution> {
        let problem = self.problem;

        let (mut sweeps, mut decrease, mut best_gap, mut idle) = (0, 0.0, f64::INFINITY, 0);
        let (mut exact, mut kinks) = (false, self.partition().0);
        for _ in 0..MOST_CYCLES {
            monitor.check()?;
            if !self.sweep(&kinks) && exact {
                break;
            }
            let free = self.partition().1;
            let joined = free.iter().filter(|j| kinks.binary_search(j).is_ok()).count();
            let budget = (sweeps + 2 * MEMORY) as f64;
            let affordable = |factor: &&mut UpdatedFactor| {
                exact || factor.cost_in_sweeps(problem, &free, joined) <= budget
            };
            if let Some(factor) = factor.as_deref_mut().filter(affordable) {
                factor.minimise(&mut self, &free, monitor)?;
                exact = true;
            } else {
                self.sweep_and_extrapolate(&free)?;
                sweeps += MEMORY + 2;
            }
            kinks = self.partition().0;
            let before = std::mem::replace(&mut decrease, self.decrease());
            if decrease > problem.last_step_below {
                if decrease - before <= FORCING * decrease {
                    break;
                }
            } else if !exact {
                let gradient: Vec<f64> = (0..self.w.len()).map(|j| self.gradient(j)).collect();
                let gap = problem.gap(&self.w, &gradient);
                // Rounding ends the progress of both measures.
                let progress = gap < best_gap || decrease - before > 1e-14 * decrease;
                (best_gap, idle) = (best_gap.min(gap), if progress { 0 } else { idle + 1 });
                if gap <= problem.gap_target || idle > MEMORY {
                    break;
                }
            } else if decrease <= before {
                break;
            }
            if sweeps >= most_sweeps {
                break;
            }
        }
        let mut delta = self.delta();
        if let Some(factor) = factor.filter(|_| exact && problem.keeps_digits) {
            factor.refine(&self, &mut delta);
        }
        let solution = SubproblemSolution::after(problem, delta, decrease, sweeps);
        Ok(SubproblemSolution { target: self.w, ..solution })
    }
}
