//! Exact steps on an active set: the coordinates away from kinks, with their signs fixed.
//!
//! This is the primal active-set method (Nocedal and Wright, "Numerical Optimization", 16.5). Its
//! factor outlives each solve, since the next alpha's active set differs by a few coordinates.

use super::Subproblem;
use super::coordinate::Descent;
use super::quadratic::Quadratic;
use crate::kernels::cholesky::{Cholesky, NOISE_CURVATURE};
use crate::kernels::matrix::not_finite;
use crate::runtime::{Monitor, Result};
use crate::solvers::plan::steps::factor_costs;

/// Near separation a curvature may be mostly rounding, so that scaled entries exceed 1. A ridge of their
/// size still gives a step downhill. Only entries that are not finite need more than this.
const LARGEST_RIDGE: f64 = 1e8;

pub struct UpdatedFactor {
    members: Vec<Member>,
    /// Of H + l2 on the members, scaled to a unit diagonal.
    factor: Cholesky,
    /// Added to that diagonal. A singular matrix then gives a long step along its null space, which
    /// ends at a kink and so binds a coordinate.
    ridge: f64,
    /// The cost of a sweep over that of one on the matrix.
    pub sweep_share: f64,
}

impl Default for UpdatedFactor {
    fn default() -> Self {
        let factor = Cholesky::default();
        Self { members: Vec::new(), factor, ridge: NOISE_CURVATURE, sweep_share: 1.0 }
    }
}

#[derive(Clone, Copy)]
struct Member {
    coordinate: usize,
    l2: f64,
    scale: f64,
}

impl Member {
    fn new(problem: &Subproblem, coordinate: usize) -> Self {
        let l2 = problem.term(coordinate).l2;
        Self { coordinate, l2, scale: (problem.hessian.diagonal[coordinate] + l2).sqrt().recip() }
    }

    /// Its entries in the scaled matrix, against `others`.
    fn entries(self, problem: &Subproblem, others: &[Self]) -> impl Iterator<Item = f64> {
        let row = problem.hessian.row(self.coordinate);
        others.iter().map(move |other| row[other.coordinate] * self.scale * other.scale)
    }
}

impl UpdatedFactor {
    /// Follows the working set, which keeps the coordinates at the rising positions `kept`.
    pub fn renumber(&mut self, kept: &[usize]) {
        for k in (0..self.members.len()).rev() {
            match kept.binary_search(&self.members[k].coordinate) {
                Ok(position) => self.members[k].coordinate = position,
                Err(_) => self.remove(k),
            }
        }
    }

    fn remove(&mut self, k: usize) {
        self.members.remove(k);
        self.factor.remove(k);
    }

    /// The members that must go, and the coordinates that must come.
    fn changes(&self, problem: &Subproblem, free: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let mut wanted = vec![false; problem.start.len()];
        free.iter()
            .for_each(|&j| wanted[j] = problem.hessian.diagonal[j] + problem.term(j).l2 > 0.0);
        let mut stays = |member: Member| {
            member.l2 == problem.term(member.coordinate).l2
                && std::mem::take(&mut wanted[member.coordinate])
        };
        let leaving = (0..self.members.len()).filter(|&k| !stays(self.members[k])).collect();
        (leaving, free.iter().copied().filter(|&j| wanted[j]).collect())
    }

    /// What it costs to bring the factor to these free coordinates and solve there. Of the coordinates that have
    /// just `joined`, about half will meet a kink again, each for an update and a solve.
    pub fn cost_in_sweeps(&self, problem: &Subproblem, free: &[usize], joined: usize) -> f64 {
        let (leaving, coming) = self.changes(problem, free);
        let (update, anew) = factor_costs(free.len(), leaving.len() + coming.len());
        let setbacks = (joined * free.len() * free.len()) as f64;
        (update.min(anew) + setbacks)
            / ((free.len() * problem.start.len() + 1) as f64 * self.sweep_share)
    }

    fn follow(&mut self, problem: &Subproblem, free: &[usize]) -> Result<()> {
        let (leaving, coming) = self.changes(problem, free);
        let (update, anew) = factor_costs(free.len(), leaving.len() + coming.len());
        if update <= anew {
            leaving.into_iter().rev().for_each(|k| self.remove(k));
            let mut admit = |member: Member| {
                let row = member.entries(problem, &self.members).collect();
                self.members.push(member);
                self.factor.push(row, 1.0 + self.ridge)
            };
            if coming.into_iter().all(|j| admit(Member::new(problem, j))) {
                return Ok(());
            }
        }
        self.factor = Cholesky::default();
        let members = free.iter().map(|&j| Member::new(problem, j));
        self.members = members.filter(|member| member.scale.is_finite()).collect();
        while self.ridge < LARGEST_RIDGE {
            let factor = Cholesky::new(self.members.len(), |k, column| {
                let entries = self.members[k].entries(problem, &self.members[k..]);
                column.iter_mut().zip(entries).for_each(|(out, entry)| *out = entry);
                column[0] = 1.0 + self.ridge;
            })?;
            if let Some(factor) = factor {
                self.factor = factor;
                return Ok(());
            }
            self.ridge *= 30.0;
        }
        Err(not_finite())
    }

    /// Minus the model's slope along each member, scaled.
    fn descent_slopes(&self, descent: &Descent<impl Quadratic>) -> Vec<f64> {
        let slope = |&Member { coordinate: j, scale, .. }: &Member| {
            -(descent.gradient(j) + descent.problem.term(j).slope(descent.w[j])) * scale
        };
        self.members.iter().map(slope).collect()
    }

    /// After [`Self::minimise`], adds to `delta` the digits that the coefficients could not hold.
    pub fn refine(&self, descent: &Descent<impl Quadratic>, delta: &mut [f64]) {
        let mut step = self.descent_slopes(descent);
        self.factor.solve(&mut step);
        for (&Member { coordinate: j, scale, .. }, step) in self.members.iter().zip(step) {
            let rounding = 4.0 * f64::EPSILON * descent.w[j].abs();
            delta[j] += (step * scale).max(-rounding).min(rounding);
        }
    }

    /// Moves to the minimum over the `free` coordinates; any that meets a kink stays there.
    pub fn minimise(
        &mut self,
        descent: &mut Descent<impl Quadratic>,
        free: &[usize],
        monitor: &Monitor,
    ) -> Result<()> {
        let problem = descent.problem;
        self.follow(problem, free)?;
        let mut w = descent.w.clone();
        let mut residual = self.descent_slopes(descent);
        loop {
            monitor.check()?;
            let mut step = residual.clone();
            self.factor.solve(&mut step);
            let (mut share, mut blocker) = (1.0, None);
            for (k, (member, step)) in self.members.iter().zip(&mut step).enumerate() {
                *step *= member.scale;
                let from = w[member.coordinate];
                let (low, high) =
                    problem.term(member.coordinate).smooth_piece(descent.w[member.coordinate]);
                let edge = if *step > 0.0 { high } else { low };
                if (edge - from).abs() < share * step.abs() {
                    (share, blocker) = ((edge - from) / *step, Some((k, edge)));
                }
            }
            for (&Member { coordinate: j, .. }, step) in self.members.iter().zip(&step) {
                w[j] = problem.term(j).clamp(w[j] + share * step);
            }
            let Some((k, edge)) = blocker else { break };
            w[self.members[k].coordinate] = edge;
            self.remove(k);
            residual.remove(k);
            residual.iter_mut().for_each(|entry| *entry *= 1.0 - share);
        }
        free.iter().for_each(|&j| descent.set(j, w[j]));
        Ok(())
    }
}
