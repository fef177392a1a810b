//! The bound beside the true excess, on least squares whose minimiser is known by construction.

use proptest::prelude::*;

use super::*;
use crate::losses::{Parameters, by_name};
use crate::objective::{Move, Point, RowSums};
use crate::runtime::Monitor;
use crate::solvers::curvature::NullSpace;
use crate::solvers::testing::{Problem, net};

const ROWS: usize = 16;
const BEST: [f64; 2] = [0.5, -0.25];

/// Column 0 is +1 or -1, and column 1 differs from it by `apart` times an orthogonal sign.
fn row(i: usize, apart: f64) -> [f64; 2] {
    let sign = |bit: usize| if i >> bit & 1 == 0 { 1.0 } else { -1.0 };
    [sign(0), sign(0) + apart * sign(1)]
}

struct Gaps {
    excess: f64,
    estimate: f64,
    bound: f64,
    by_root: f64,
}

/// At `BEST + error`, under a lasso of strength `alpha`. The dual point is the residual there.
fn gaps(apart: f64, alpha: f64, error: [f64; 2]) -> Gaps {
    let x: Vec<f64> = (0..ROWS).flat_map(|i| row(i, apart)).collect();
    // Noise that is orthogonal to X, and a part that makes X' r / n = alpha sign(BEST).
    let target = |i: usize| {
        let [a, b] = row(i, apart);
        let pull = if alpha > 0.0 { alpha * (a - 2.0 * (b - a) / (apart * apart)) } else { 0.0 };
        a * BEST[0] + b * BEST[1] + pull + if i < ROWS / 2 { 1.0 } else { -1.0 }
    };
    let targets: Vec<f64> = (0..ROWS).map(target).collect();
    let problem = Problem::of(x, targets, by_name("squared", &Parameters::new()).unwrap());
    let monitor = Monitor::default();
    let mut sums = RowSums::new(problem.data(), &monitor).unwrap();
    let hessian = Hessian::of_least_squares(&mut sums, true).unwrap();

    let coef = vec![BEST[0] + error[0], BEST[1] + error[1]];
    let (start, delta) =
        (Point { coef, intercept: 0.0 }, Point { coef: vec![0.0; 2], intercept: 0.0 });
    let (dual, gradients) =
        sums.dual_sums(&[Move { start: &start, delta: &delta }], false).unwrap();
    let gradient: Vec<f64> = gradients.lane(0).collect();
    let penalty = net(2, 1.0);
    let point = DualPoint {
        penalty: &penalty,
        alpha,
        coef: &start.coef,
        gradient: &gradient,
        sums: dual[0],
        rounding: hessian.rounding(&start.coef),
    };
    let root = Root::new(&hessian, &sums, NullSpace::new(&hessian, &sums).unwrap()).unwrap();
    let kinks = (0..2).map(|j| start.coef[j].abs() - BEST[j].signum() * start.coef[j]);
    let mut certifier = Certifier::new(&hessian, &sums);
    Gaps {
        excess: 0.5 * ((error[0] + error[1]).powi(2) + (apart * error[1]).powi(2))
            + alpha * kinks.sum::<f64>(),
        estimate: point.estimate(&hessian),
        bound: certifier.bound(&point, 0.0).unwrap(),
        by_root: certifier.bound_by_root(&point, &root, &[0.0; 2]),
    }
}

#[test]
fn the_minimiser_is_certified() {
    for alpha in [0.0, 0.125] {
        let found = gaps(0.5, alpha, [0.0; 2]);
        assert!(found.bound < 1e-14, "{}", found.bound);
    }
}

#[test]
fn a_weak_direction_is_refused_or_measured() {
    let apart = 0.5f64.powi(36);
    let found = gaps(apart, 0.0, [-0.5 / apart, 0.5 / apart]);
    assert_eq!(found.excess, 0.125);
    assert!(found.estimate < 1e-6, "assumed curvature takes this point for the minimiser");
    assert_eq!(found.bound, f64::INFINITY);
    assert!((found.excess..5.0 * found.excess).contains(&found.by_root), "{}", found.by_root);
}

#[test]
fn equal_columns_may_share_their_coefficient_in_any_way() {
    let found = gaps(0.0, 0.0, [3.0, -3.0]);
    assert!(found.bound < 1e-14 && found.by_root < 1e-14);
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn no_bound_is_below_the_excess(
        digits in 0..36i32,
        along in -8..8i32,
        across in -8..8i32,
        shrink in 0..20i32,
        penalised in any::<bool>(),
    ) {
        let (apart, size) = (0.5f64.powi(digits), 0.5f64.powi(shrink));
        let weak = f64::from(along) * size / apart;
        let alpha = if penalised && digits < 24 { apart } else { 0.0 };
        let found = gaps(apart, alpha, [f64::from(across) * size - weak, weak]);
        let least = found.excess * (1.0 - 1e-6) - 1e-15;
        prop_assert!(found.bound >= least && found.by_root >= least);
    }
}
