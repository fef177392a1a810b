//! Each solver's answer must be a fixed point of the proximal gradient step.

use super::cholesky::Factors;
use super::coordinate::Descent;
use super::proximal::{self, ProximalSolver};
use super::quadratic::{ByColumns, ByMatrix};
use super::updated_factor::UpdatedFactor;
use super::*;
use crate::kernels::{add_scaled, minus};
use crate::objective::{Point, RowSums, Sums};
use crate::prox::{Block, Composite, Whitened, norms};
use crate::runtime::Monitor;
use crate::solvers::testing::{Problem, net};

const COLUMNS: usize = 12;

fn blocks(norm: &str, parameters: &[f64], len: usize) -> Box<dyn Penalty> {
    let norm = norms::by_name(norm, parameters).unwrap();
    let block = |first| Block {
        norm: norm.clone(),
        members: (first..first + len).collect(),
        scales: vec![1.0; len],
        weight: 1.0,
    };
    Composite::boxed(vec![Term::FREE; COLUMNS], (0..COLUMNS).step_by(len).map(block).collect())
}

fn non_separable() -> [Box<dyn Penalty>; 4] {
    let weights = [3.0, 2.5, 2.5, 1.0, 0.6, 0.5];
    [
        blocks("group", &[0.3, 1.0], 3),
        blocks("tv", &[], 12),
        blocks("slope", &weights, 6),
        blocks("binarsity", &[], 4),
    ]
}

fn check(
    penalty: &dyn Penalty,
    solve: impl Fn(Subproblem, &dyn Sums, &Monitor) -> SubproblemSolution,
) {
    let (data, monitor) = (Problem::new("squared", 80, COLUMNS), Monitor::default());
    let (mut sums, start) = (RowSums::new(data.data(), &monitor).unwrap(), [0.0; COLUMNS]);
    let hessian = &Hessian::of_least_squares(&mut sums, true).unwrap();
    let at_start =
        sums.evaluate(&[&Point { coef: start.to_vec(), intercept: 0.0 }], 0).unwrap().remove(0);
    let gradient = hessian.centred(at_start.gradient);
    for alpha in [0.1, 0.003] {
        let problem = Subproblem {
            hessian,
            penalty,
            terms: penalty.terms(),
            alpha,
            start: &start,
            gradient: gradient.clone(),
            loss: at_start.loss,
            last_step_below: f64::INFINITY,
            gap_target: 1e-13,
            follows_previous: false,
            keeps_digits: false,
        };
        let found = solve(problem, &sums, &monitor);
        let (product, curvature) = hessian.product(&found.target);
        let mut moved = minus(&found.target, &gradient);
        add_scaled(&mut moved, -1.0, &product);
        Whitened::new(penalty, &[1.0; COLUMNS]).prox(&mut moved, alpha);
        assert!(
            minus(&moved, &found.target).iter().all(|miss| miss.abs() < 1e-6),
            "{moved:?} is not {:?}",
            found.target
        );
        let model = crate::kernels::dot(&gradient, &found.target)
            + 0.5 * curvature
            + alpha * penalty.value(&found.target);
        assert!(found.decrease > 0.0 && (found.decrease + model).abs() < 1e-9, "alpha {alpha}");
    }
}

#[test]
fn cholesky() {
    check(&net(COLUMNS, 0.0), |problem, _, monitor| {
        Factors::default().solve(&[problem], (1e-9, true), monitor).unwrap().unwrap().remove(0)
    });
}

#[test]
fn conjugate_gradients() {
    check(&net(COLUMNS, 0.0), |problem, sums, _| {
        conjugate_gradient::solve(&[problem], sums, 100, false).unwrap().remove(0)
    });
}

#[test]
fn coordinate_descent() {
    for penalty in [&net(COLUMNS, 1.0), &net(COLUMNS, 0.5)] {
        for is_exact in [false, true] {
            check(penalty, |problem, _, monitor| {
                let (descent, factor) = (
                    Descent::new(&problem, ByMatrix::new(problem.hessian), None),
                    &mut UpdatedFactor::default(),
                );
                descent.minimise(is_exact.then_some(factor), usize::MAX, monitor).unwrap()
            });
        }
        check(penalty, |problem, sums, monitor| {
            let quadratic = ByColumns::new(problem.hessian, sums.columns().unwrap().unwrap());
            Descent::new(&problem, quadratic, None).minimise(None, usize::MAX, monitor).unwrap()
        });
    }
}

#[test]
fn active_set() {
    for penalty in non_separable().iter().map(|own| &**own).chain([&net(COLUMNS, 0.9) as _]) {
        check(penalty, |problem, _, monitor| {
            active_set::minimise(&problem, None, problem.start, monitor).unwrap().unwrap()
        });
    }
}

/// On the matrix, groups go to block coordinate descent first.
#[test]
fn proximal_gradient() {
    for (penalty, on_data) in non_separable().iter().flat_map(|own| [(own, false), (own, true)]) {
        check(&**penalty, |problem, sums, monitor| {
            ProximalSolver::default()
                .solve(&[problem], on_data.then_some(sums), 10_000, monitor)
                .unwrap()
                .remove(0)
        });
    }
}

#[test]
fn fista_alone() {
    non_separable()
        .iter()
        .for_each(|own| check(&**own, |problem, _, _| proximal::tests::by_fista(&problem)));
}

#[test]
fn semismooth_newton_alone() {
    non_separable().iter().for_each(|own| {
        check(&**own, |problem, _, _| proximal::tests::by_semismooth_newton(&problem))
    });
}
