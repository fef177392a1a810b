//! Runs the solver that the planner names, and keeps what one solve leaves to the next.

use super::cholesky::Factors;
use super::coordinate::Descent;
use super::proximal::ProximalSolver;
use super::quadratic::{ByColumns, ByMatrix, Quadratic};
use super::updated_factor::UpdatedFactor;
use super::{Subproblem, SubproblemSolution, active_set, conjugate_gradient};
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::objective::{Curvature, Sums};
use crate::runtime::{Monitor, Result, parallel};
use crate::solvers::curvature::Root;
use crate::solvers::curvature::basis::TRUSTED_CURVATURE;
use crate::solvers::plan::{Method, Planner};

#[derive(Default)]
pub struct SubproblemSolver {
    factors: Factors,
    updated: UpdatedFactor,
    pub proximal: ProximalSolver,
    /// The last method that the log was told of.
    logged: Option<std::mem::Discriminant<Method>>,
}

impl SubproblemSolver {
    /// The Hessian keeps only the coordinates at the positions `kept`.
    pub fn renumber(&mut self, kept: &[usize]) {
        self.updated.renumber(kept);
        self.factors = Factors::default();
    }

    pub fn forget_factors(&mut self) {
        (self.updated, self.factors) = Default::default();
    }

    /// `None` if the Gram matrix has a direction that is too weak for it.
    pub fn solve(
        &mut self,
        problems: &[Subproblem],
        planner: &mut Planner,
        sums: &dyn Sums,
        monitor: &Monitor,
    ) -> Result<Option<Vec<SubproblemSolution>>> {
        let ((method, passes), hessian) =
            (planner.method(sums, problems.len()), problems[0].hessian);
        if self.logged.replace(std::mem::discriminant(&method)) != self.logged {
            monitor.log(|| {
                format!("alpha {:.3e}: {method}, on {} columns", problems[0].alpha, hessian.len())
            });
        }
        let by_columns =
            || Ok(ByColumns::new(hessian, sums.columns()?.expect("the planner saw them")));
        let solutions = match method {
            Method::Cholesky => {
                let curvature = sums.properties().curvature;
                // A barrier is meant to be ill-conditioned, and its next step mends any error.
                let is_barrier = curvature == Curvature::Barrier;
                let floor = if is_barrier { 3.0 * NOISE_CURVATURE } else { TRUSTED_CURVATURE };
                let is_small =
                    problems.len() * hessian.len().pow(2) <= 2 * planner.sizes.roomy_size.pow(2);
                let keeps = problems.len() == 1 || (curvature != Curvature::Constant && is_small);
                return self.factors.solve(problems, (floor, keeps), monitor);
            }
            Method::ConjugateGradient => {
                conjugate_gradient::solve(problems, sums, passes, planner.can_afford_matrix(sums))?
            }
            Method::CoordinateOnMatrix { data_share: Some(share) } => {
                self.descend(problems, by_columns()?, share, monitor)?
            }
            Method::CoordinateOnMatrix { .. } => {
                self.descend(problems, ByMatrix::new(hessian), 1.0, monitor)?
            }
            Method::CoordinateOnData => {
                let quadratic = by_columns()?;
                parallel::try_map(problems.iter().collect(), |problem| {
                    Descent::new(problem, quadratic.clone(), None).minimise(None, passes, monitor)
                })?
            }
            Method::ProximalGradient { on_data } => {
                self.proximal.solve(problems, on_data.then_some(sums), passes, monitor)?
            }
        };
        planner.spend(solutions.iter().map(|solution| solution.passes).sum());
        Ok(Some(solutions))
    }

    fn descend(
        &mut self,
        problems: &[Subproblem],
        quadratic: impl Quadratic,
        sweep_share: f64,
        monitor: &Monitor,
    ) -> Result<Vec<SubproblemSolution>> {
        self.updated.sweep_share = sweep_share;
        let solved = in_turn(problems, |problem, guess| {
            let descent = Descent::new(problem, quadratic.clone(), guess);
            descent.minimise(Some(&mut self.updated), usize::MAX, monitor).map(Some)
        });
        solved.map(Option::unwrap_or_default)
    }
}

/// With every direction of the Hessian resolved. `None` if the penalty gives no active set.
pub fn solve_exactly(
    problems: &[Subproblem],
    root: Option<&Root>,
    is_unpenalised: bool,
    monitor: &Monitor,
) -> Result<Option<Vec<SubproblemSolution>>> {
    in_turn(problems, |problem, guess| match root.filter(|_| is_unpenalised) {
        Some(root) => {
            let step = root.least_norm_step(&problem.gradient, problem.start);
            let mut solution = SubproblemSolution::newton_step(problem, step);
            solution.subgradient = vec![0.0; problem.start.len()];
            Ok(Some(solution))
        }
        None => active_set::minimise(problem, root, guess.unwrap_or(problem.start), monitor),
    })
}

/// `solve` gets the last solution too, where that is the better first guess.
fn in_turn(
    problems: &[Subproblem],
    mut solve: impl FnMut(&Subproblem, Option<&[f64]>) -> Result<Option<SubproblemSolution>>,
) -> Result<Option<Vec<SubproblemSolution>>> {
    let mut solutions: Vec<SubproblemSolution> = Vec::new();
    for problem in problems {
        let guess =
            solutions.last().filter(|_| problem.follows_previous).map(|last| &last.target[..]);
        let Some(solution) = solve(problem, guess)? else { return Ok(None) };
        solutions.push(solution);
    }
    Ok(Some(solutions))
}
