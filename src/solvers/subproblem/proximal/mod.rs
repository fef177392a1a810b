//! The quadratic model under any penalty that has a prox.
//!
//! Sweeps over small groups go first, then accelerated gradient steps. Once they have cost as much as
//! Newton steps would, which means that the model is ill-conditioned, those take over.

mod block_coordinate;
mod column_sweeps;
mod fista;
mod products;
mod semismooth;
#[cfg(test)]
pub mod tests;

use block_coordinate::Sweeps;
use column_sweeps::sweep_columns;
use fista::Fista;
use products::Products;

use super::anderson::MEMORY;
use super::coordinate::FORCING;
use super::{Subproblem, SubproblemSolution, active_set};
use crate::kernels::{LANES, dot, minus};
use crate::objective::Sums;
use crate::prox::Whitened;
use crate::runtime::{Monitor, Result, parallel};
use crate::solvers::plan::steps::{
    EXACT_SOLVES, MOST_CYCLES, prefers_active_set, prox_cost, semismooth_cost,
};

/// Gradient steps between two checks of their cost.
const STEPS_A_CHECK: usize = 12;

/// One subproblem, in whitened coordinates.
struct Model<'a> {
    problem: &'a Subproblem<'a>,
    penalty: &'a Whitened<'a>,
    start: Vec<f64>,
    gradient: Vec<f64>,
    start_value: f64,
}

/// A point, and H times its distance from the start.
#[derive(Clone)]
struct Iterate {
    x: Vec<f64>,
    product: Vec<f64>,
}

fn times(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

impl<'a> Model<'a> {
    fn new(problem: &'a Subproblem<'a>, penalty: &'a Whitened<'a>) -> Self {
        Self {
            problem,
            penalty,
            start: times(problem.start, &penalty.roots),
            gradient: times(&problem.gradient, &penalty.inverse_roots),
            start_value: problem.penalty.value(problem.start),
        }
    }

    fn coefficients(&self, at: &Iterate) -> Vec<f64> {
        self.penalty.coefficients(&at.x, self.problem.terms)
    }

    /// How far the model has fallen since the start.
    fn decrease(&self, at: &Iterate) -> f64 {
        let delta = minus(&at.x, &self.start);
        let penalty = self.problem.penalty.value(&self.coefficients(at)) - self.start_value;
        -dot(&delta, &self.gradient) - 0.5 * dot(&delta, &at.product) - self.problem.alpha * penalty
    }

    /// Whether the point is certified by the gradient where H times the move is `product`.
    fn is_solved(&self, at: &Iterate, product: &[f64]) -> bool {
        let whitened = self.gradient.iter().zip(product).zip(&self.penalty.roots);
        let gradient: Vec<f64> =
            whitened.map(|((g, product), root)| (g + product) * root).collect();
        self.problem.gap(&self.coefficients(at), &gradient) <= self.problem.gap_target
    }

    fn solution(&self, at: &Iterate) -> SubproblemSolution {
        let target = self.coefficients(at);
        let delta = minus(&target, self.problem.start);
        let decrease = self.decrease(at).max(0.0);
        SubproblemSolution { target, delta, decrease, ..SubproblemSolution::default() }
    }

    /// Nanoseconds for the Newton steps of a solve from here.
    fn newton_cost(&self, at: &Iterate, products: &Products) -> f64 {
        let (mut rank, mut entries) = (0usize, 0);
        self.penalty.prox_jacobian(&at.x, self.problem.alpha, &mut |direction| {
            (rank, entries) = (rank + 1, entries + direction.len());
        });
        let hessian_cost = products.reduced_hessian_cost(rank, entries);
        semismooth_cost(at.x.len(), rank, hessian_cost, products.cost(1))
    }
}

/// What one solve tells the next.
#[derive(Default)]
pub struct ProximalSolver {
    /// The curvature along the last gradient steps.
    curvature: f64,
    /// Nanoseconds of gradient steps for each of this block's alphas.
    spent: f64,
    /// How many more solves go straight to the active-set method.
    exact_solves: usize,
}

impl ProximalSolver {
    /// Starts a block of alphas. One that needed Newton steps is likely to be followed by another.
    pub fn start_block(&mut self) {
        self.spent *= 0.3;
    }

    /// Moves each run on for as long as sweeps gain, and tells whether Newton steps are due.
    fn sweep(
        &mut self,
        mut sweeps: Sweeps,
        runs: &mut [Fista],
        products: &Products,
        monitor: &Monitor,
    ) -> Result<bool> {
        let (mut running, mut decreases) = (Vec::from_iter(0..runs.len()), vec![0.0; runs.len()]);
        for cycle in 1..=MOST_CYCLES {
            monitor.check()?;
            let mut ends = sweeps.cycle(&running)?.into_iter();
            self.spent += MEMORY as f64 * products.cost(LANES) / running.len() as f64;
            running.retain(|&lane| {
                let (run, (end, decrease)) = (&mut runs[lane], ends.next().expect("one a lane"));
                let gain = decrease - std::mem::replace(&mut decreases[lane], decrease);
                let problem = run.model.problem;
                if gain.is_nan() || gain < -1e-12 * problem.loss {
                    return false;
                }
                run.done = (decrease > problem.last_step_below && gain <= FORCING * decrease)
                    || ((cycle == 1 || gain <= problem.gap_target)
                        && run.model.is_solved(&end, &end.product));
                run.restart_at(end);
                !run.done && gain > 0.0
            });
            let Some(&lane) = running.last() else { break };
            let run = &runs[lane];
            if cycle % 3 == 0 && self.spent > run.model.newton_cost(&run.point, products) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `on_data` takes the products from the data, and then stops after about `most_passes`.
    pub fn solve(
        &mut self,
        problems: &[Subproblem],
        on_data: Option<&dyn Sums>,
        most_passes: usize,
        monitor: &Monitor,
    ) -> Result<Vec<SubproblemSolution>> {
        let Subproblem { hessian, penalty, .. } = problems[0];
        let penalty = Whitened::new(penalty, &hessian.diagonal);
        let products = Products { hessian, on_data, inverse_roots: &penalty.inverse_roots };
        let models: Vec<Model> =
            problems.iter().map(|problem| Model::new(problem, &penalty)).collect();
        let mut runs: Vec<Fista> =
            models.iter().map(|model| Fista::new(model, self.curvature)).collect();

        let is_small = !hessian.matrix().is_empty() && prefers_active_set(problems[0].penalty);
        // The start is on the last solution's active set, which gradient steps would leave.
        let skips = is_small && self.exact_solves > 0;
        let (mut passes, mut needs_newton) = (0, skips);
        if !skips && let Some(sweeps) = Sweeps::new(&models, &products)? {
            needs_newton = self.sweep(sweeps, &mut runs, &products, monitor)?;
        }
        if let Some(sums) = on_data.filter(|_| problems[0].penalty.blocks().is_empty())
            && let Some(model) = sums.sparse_model()?
        {
            passes = sweep_columns(&model, &mut runs, &products, monitor)?;
        }
        while passes < most_passes && !needs_newton {
            monitor.check()?;
            let mut running: Vec<&mut Fista> = runs.iter_mut().filter(|run| !run.done).collect();
            let Some(last) = running.last() else { break };
            if passes % STEPS_A_CHECK == STEPS_A_CHECK - 1 {
                needs_newton = self.spent > last.model.newton_cost(&last.point, &products);
            }
            let steps: Vec<Vec<f64>> = running.iter_mut().map(|run| run.propose()).collect();

            self.spent +=
                products.cost(steps.len()) / steps.len() as f64 + prox_cost(hessian.len());
            for ((run, step), product) in running.iter_mut().zip(&steps).zip(products.of(&steps)?) {
                run.advance(step, product);
            }
            passes += 1;
        }
        self.curvature = runs.iter().map(|run| run.curvature).fold(0.0, f64::max);

        let mut solutions =
            parallel::try_map(runs, |Fista { model, point, done, at_rounding, .. }| {
                // Where rounding has stopped the gradient steps, Newton steps can still gain digits.
                let unsolved = needs_newton && !done
                    || at_rounding && !model.is_solved(&point, &point.product);
                if !unsolved {
                    return Ok(model.solution(&point));
                }
                let from =
                    if skips { model.problem.start.to_vec() } else { model.coefficients(&point) };
                if is_small
                    && let Some(exact) = active_set::minimise(model.problem, None, &from, monitor)?
                {
                    return Ok(exact);
                }
                semismooth::minimise(model, point, &products, monitor)
            })?;
        self.exact_solves =
            if skips { self.exact_solves - 1 } else { EXACT_SOLVES * usize::from(needs_newton) };
        solutions.iter_mut().for_each(|solution| solution.passes = 0);
        solutions[0].passes = passes;
        Ok(solutions)
    }
}
