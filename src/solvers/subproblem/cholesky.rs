//! The Newton step of a smooth problem, by a Cholesky factor of the Hessian plus the ridge.

use super::{Subproblem, SubproblemSolution};
use crate::runtime::{Monitor, Result, parallel};
use crate::solvers::curvature::basis::Basis;

/// The factors of some alphas, which serve for as long as the Hessian stays.
#[derive(Default)]
pub struct Factors(Vec<(f64, Basis)>);

impl Factors {
    /// `None` if some scaled eigenvalue is below `floor`. With `keeps`, the factors stay for the next call.
    pub fn solve(
        &mut self,
        problems: &[Subproblem],
        (floor, keeps): (f64, bool),
        monitor: &Monitor,
    ) -> Result<Option<Vec<SubproblemSolution>>> {
        let mut known = std::mem::take(&mut self.0);
        let mut kept =
            |alpha: f64| Some(known.swap_remove(known.iter().position(|kept| kept.0 == alpha)?).1);
        let tasks: Vec<_> = problems.iter().map(|problem| (problem, kept(problem.alpha))).collect();
        let results = parallel::try_map(tasks, |(problem, factor)| {
            monitor.check()?;
            let factor = factor.map_or_else(|| factorise(problem, floor), |kept| Ok(Some(kept)))?;
            Ok(factor.map(|factor| {
                let solution =
                    SubproblemSolution::newton_step(problem, factor.solve(&problem.smooth_slope()));
                (solution, keeps.then_some((problem.alpha, factor)))
            }))
        })?;
        let results: Option<(Vec<_>, Vec<_>)> = results.into_iter().collect();
        let Some((solutions, factors)) = results else { return Ok(None) };
        self.0 = factors.into_iter().flatten().collect();
        Ok(Some(solutions))
    }
}

/// Constant columns are left out.
fn factorise(problem: &Subproblem, floor: f64) -> Result<Option<Basis>> {
    let (hessian, ridge) = (problem.hessian, |j: usize| problem.term(j).l2);
    let mut sizes = hessian.sizes();
    sizes.iter_mut().enumerate().for_each(|(j, size)| *size += ridge(j));
    let curved = |&j: &usize| hessian.spreads[j] + ridge(j) > 0.0;
    let members: Vec<usize> = (0..hessian.len()).filter(curved).collect();
    Basis::trusted(hessian.gram(&sizes, &ridge), &members, floor)
}
