//! Runs one method to its end, without the turn to another.

use super::*;

fn alone(
    problem: &Subproblem,
    solve: impl FnOnce(Fista, &Products) -> SubproblemSolution,
) -> SubproblemSolution {
    let penalty = Whitened::new(problem.penalty, &problem.hessian.diagonal);
    let products =
        Products { hessian: problem.hessian, on_data: None, inverse_roots: &penalty.inverse_roots };
    solve(Fista::new(&Model::new(problem, &penalty), 1.0), &products)
}

pub fn by_fista(problem: &Subproblem) -> SubproblemSolution {
    alone(problem, |mut run, products| {
        while !run.done {
            let step = run.propose();
            run.advance(&step, products.of_one(&step).unwrap());
        }
        run.model.solution(&run.point)
    })
}

pub fn by_semismooth_newton(problem: &Subproblem) -> SubproblemSolution {
    alone(problem, |run, products| {
        semismooth::minimise(run.model, run.point, products, &Monitor::default()).unwrap()
    })
}
