//! The choices on typical shapes.

use super::blocks::Sizes;
use super::*;
use crate::objective::RowSums;
use crate::runtime::Monitor;
use crate::solvers::Stop;
use crate::solvers::testing::{Problem, net};

fn plan(loss: &str, n: usize, d: usize, l1_ratio: f64) -> Plan {
    let problem = Problem::new(loss, n, d);
    Plan::new(&problem.data(), &net(d, l1_ratio), 100, gram_pays(&problem.data(), 100))
}

#[test]
fn each_reduction_takes_its_own_shape() {
    assert_eq!(plan("squared", 5000, 50, 1.0), Plan::Gram);
    assert_eq!(plan("logistic", 5000, 50, 1.0), Plan::Rows);
    assert_eq!(plan("squared", 100, 2000, 0.0), Plan::Kernel);
    assert_eq!(plan("squared", 100, 2000, 1.0), Plan::Rows);
    assert!(matches!(plan("hinge", 1000, 400, 0.0), Plan::DualAscent { .. }));
    assert_eq!(plan("hinge", 1000, 400, 1.0), Plan::Rows);
    assert_eq!(plan("hinge", 1000, 5, 0.0), Plan::Rows);
    assert_eq!(plan("poisson_identity", 100, 2000, 0.0), Plan::Rows);
}

#[test]
fn only_tall_newton_fits_start_from_a_subsample() {
    let stride = |loss, n| subsample_stride(&Problem::new(loss, n, 5).data(), &net(5, 0.0), 0.1);
    assert_eq!(stride("logistic", 20_000), Some(10));
    assert_eq!(
        [stride("logistic", 5000), stride("squared", 20_000), stride("hinge", 20_000)],
        [None; 3]
    );
}

fn with_planner(n: usize, d: usize, is_smooth: bool, work: impl FnOnce(&mut Planner, &RowSums)) {
    let (problem, monitor) = (Problem::new("logistic", n, d), Monitor::default());
    let sums = RowSums::new(problem.data(), &monitor).unwrap();
    let mut planner = Planner::new(Sizes::new(&sums, &net(d, 0.0)));
    planner.start_block(1, 1, 200);
    planner.choose(
        Workload { columns: d, is_smooth, is_separable: true, lanes: 1, ..Workload::default() },
        &sums,
    );
    work(&mut planner, &sums);
}

#[test]
fn few_columns_get_a_matrix_and_many_do_not() {
    let expected = [
        (20, true, Method::Cholesky),
        (20, false, Method::CoordinateOnMatrix { data_share: None }),
        (1000, true, Method::ConjugateGradient),
        (1000, false, Method::CoordinateOnData),
    ];
    for (d, is_smooth, method) in expected {
        with_planner(if is_smooth { 1200 } else { 600 }, d, is_smooth, |planner, sums| {
            assert_eq!(planner.method(sums, 1).0, method)
        });
    }
}

#[test]
fn iterating_gives_way_to_the_matrix_once_it_has_cost_as_much() {
    with_planner(1200, 1000, true, |planner, sums| {
        planner.spend(planner.method(sums, 1).1 - 1);
        assert!(!planner.reconsider(sums));
        planner.spend(1);
        assert!(planner.reconsider(sums));
        assert_eq!(planner.method(sums, 1).0, Method::Cholesky);
    });
}

#[test]
fn a_block_ends_with_its_rounds_or_its_passes() {
    with_planner(1200, 1000, true, |planner, _| {
        assert_eq!([planner.limit(1, 200), planner.limit(200, 200)], [None, Some(Stop::MaxIter)]);
        planner.spend(20_000);
        assert_eq!(planner.limit(1, 200), Some(Stop::Passes));
    });
}

#[test]
fn only_near_alphas_share_a_block() {
    with_planner(200, 20, true, |planner, sums| {
        let grid = |ratio: f64| Vec::from_iter((0..20).map(|k| ratio.powi(k)));
        let lens = [0.95, 0.8, 0.5].map(|ratio| planner.sizes.block_len(&grid(ratio), 20, sums));
        assert_eq!(lens, [LANES, 5, 1]);
    });
}
