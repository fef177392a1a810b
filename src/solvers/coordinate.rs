//! Coordinate descent on the quadratic model, with Anderson extrapolation or exact steps.
//!
//! Friedman, Hastie and Tibshirani (2010), "Regularization paths for generalized linear models via
//! coordinate descent"; Bertrand and Massias (2021), "Anderson acceleration of coordinate descent".

use super::face::Face;
use super::hessian::Hessian;
use super::model::{InnerSolution, Subproblem};
use crate::design::Columns;
use crate::kernels::cholesky::{Cholesky, NOISE_CURVATURE};
use crate::kernels::{add_scaled, dot};
use crate::runtime::{Monitor, Result};

/// Sweeps between extrapolations.
const MEMORY: usize = 5;
const MOST_CYCLES: usize = 300;
/// A step that will not be the last is good enough once a cycle adds this share to its gain.
const FORCING: f64 = 0.02;

/// The smooth part of the model, tracked as the coefficients move by delta from the start.
pub trait Quadratic: Clone {
    /// (H delta)_j.
    fn product(&self, j: usize) -> f64;
    fn shift(&mut self, j: usize, by: f64);
    /// delta' H delta.
    fn energy(&self, delta: &[f64]) -> f64;
}

/// Keeps H delta, from the matrix.
#[derive(Clone)]
pub struct ByMatrix<'a> {
    hessian: &'a Hessian,
    product: Vec<f64>,
}

impl<'a> ByMatrix<'a> {
    pub fn new(hessian: &'a Hessian) -> Self {
        Self { hessian, product: vec![0.0; hessian.len()] }
    }
}

impl Quadratic for ByMatrix<'_> {
    #[inline]
    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    #[inline]
    fn shift(&mut self, j: usize, by: f64) {
        add_scaled(&mut self.product, by, self.hessian.row(j));
    }

    fn energy(&self, delta: &[f64]) -> f64 {
        dot(delta, &self.product)
    }
}

/// Keeps D X delta, from the columns.
#[derive(Clone)]
pub struct ByColumns<'a> {
    hessian: &'a Hessian,
    columns: &'a dyn Columns,
    places: &'a [usize],
    curvatures: &'a [f64],
    rows: Vec<f64>,
    /// means . delta.
    level: f64,
}

impl<'a> ByColumns<'a> {
    pub fn new(
        hessian: &'a Hessian,
        columns: &'a dyn Columns,
        places: &'a [usize],
        curvatures: &'a [f64],
    ) -> Self {
        Self { hessian, columns, places, curvatures, rows: vec![0.0; curvatures.len()], level: 0.0 }
    }
}

impl Quadratic for ByColumns<'_> {
    fn product(&self, j: usize) -> f64 {
        if self.hessian.diagonal[j] == 0.0 {
            return 0.0;
        }
        self.columns.dot(self.places[j], &self.rows)
            - self.hessian.means[j] * self.hessian.total * self.level
    }

    fn shift(&mut self, j: usize, by: f64) {
        self.columns.add_weighted(self.places[j], by, self.curvatures, &mut self.rows);
        self.level += by * self.hessian.means[j];
    }

    fn energy(&self, _: &[f64]) -> f64 {
        let rows = self.rows.iter().zip(self.curvatures).filter(|(_, d)| **d > 0.0);
        rows.map(|(row, d)| d * (row / d - self.level).powi(2)).sum()
    }
}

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
            let to = self.problem.term(j).minimiser(
                self.w[j],
                self.gradient(j),
                self.problem.hessian.diagonal[j],
            );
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
        let norms: Vec<f64> = steps.iter().map(|step| dot(step, step).sqrt()).collect();
        if !norms.iter().all(|norm| norm.is_normal()) {
            return Ok(());
        }
        let factor = Cholesky::new(MEMORY, |a, column| {
            column
                .iter_mut()
                .zip(a..)
                .for_each(|(out, b)| *out = dot(&steps[a], &steps[b]) / norms[a] / norms[b]);
            column[0] += NOISE_CURVATURE;
        })?;
        let Some(factor) = factor else { return Ok(()) };
        let mut mix: Vec<f64> = norms.iter().map(|norm| norms[0] / norm).collect();
        factor.solve(&mut mix);
        mix.iter_mut().zip(&norms).for_each(|(share, norm)| *share *= norms[0] / norm);
        let total: f64 = mix.iter().sum();

        let mut trial = self.clone();
        for (i, &j) in free.iter().enumerate() {
            let jump = (0..MEMORY).map(|k| mix[k] / total * (iterates[k + 1][i] - self.w[j])).sum();
            trial.set(j, self.problem.term(j).slide(self.w[j], jump));
        }
        if trial.decrease() > self.decrease() {
            *self = trial;
        }
        Ok(())
    }

    /// Solves the subproblem, or stops after about `most_sweeps`. With a `face`, it takes exact steps as
    /// soon as sweeps have cost as much as those would.
    pub fn minimise(
        mut self,
        mut face: Option<&mut Face>,
        most_sweeps: usize,
        monitor: &Monitor,
    ) -> Result<InnerSolution> {
        let problem = self.problem;
        let all: Vec<usize> = (0..self.w.len()).collect();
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
            let affordable =
                |face: &&mut Face| exact || face.cost_in_sweeps(problem, &free, joined) <= budget;
            if let Some(face) = face.as_deref_mut().filter(affordable) {
                face.minimise(&mut self, &free, monitor)?;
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
                let gap = problem
                    .gap(&self.w, &all.iter().map(|&j| self.gradient(j)).collect::<Vec<_>>());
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
        Ok(InnerSolution {
            delta: self.delta(),
            target: self.w,
            decrease: decrease.max(0.0),
            passes: sweeps,
        })
    }
}
