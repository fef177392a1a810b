//! Whole paths, on objectives that Python cannot name.

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, aview1, s};

use super::testing::{Problem, SETTINGS, net};
use super::*;
use crate::design::{BORDER, Batch, Costs};
use crate::losses::HeavyTail;
use crate::objective::*;
use crate::runtime::Result;

fn solve(sums: &mut dyn Sums, len: usize, alphas: &[f64]) -> Vec<Solution> {
    let job = Job { settings: SETTINGS, monitor: &Monitor::default() };
    job.solve((sums, None), &net(len, 1.0), (Grid::Given(alphas), None), &mut |_, _| ())
        .unwrap()
        .solutions
}

/// The lasso's optimality conditions.
fn assert_optimal(solution: &Solution, gradient: &[f64], alpha: f64) {
    assert_eq!(solution.stop, Stop::Converged);
    for (w, slope) in solution.to_point(gradient.len()).coef.into_iter().zip(gradient) {
        let miss = if w == 0.0 { slope.abs() - alpha } else { (slope + alpha.copysign(w)).abs() };
        assert!(miss < 1e-6, "{w} has the slope {slope}");
    }
}

#[test]
fn a_loss_needs_no_conjugate() {
    let Problem { entries, targets, .. } = Problem::new("logistic", 90, 5);
    let (problem, monitor) =
        (Problem::of(entries, targets, Arc::new(HeavyTail)), Monitor::default());
    let (mut sums, alphas) = (RowSums::new(problem.data(), &monitor).unwrap(), [0.1, 0.01, 0.0]);
    for (solution, alpha) in solve(&mut sums, 5, &alphas).iter().zip(alphas) {
        let start = model::WarmStart::at(solution.to_point(5), &mut sums).unwrap();
        assert_optimal(solution, &start.evaluation.gradient.coef, alpha);
    }
}

/// ln sum_i exp(x_i . w), less the mean of x_i . w over the first ten rows. Like a partial likelihood, it
/// couples all rows.
struct LogSumExp {
    x: Array2<f64>,
    working_set: Vec<usize>,
    /// The rows' shares of the sum, at the candidate and at the Hessian point.
    shares: [Array1<f64>; 2],
}

impl LogSumExp {
    fn predictions(&self, coef: &[f64]) -> Array1<f64> {
        self.x.select(Axis(1), &self.working_set).dot(&aview1(coef))
    }

    fn loss_and_shares(&self, coef: &[f64]) -> (f64, Array1<f64>) {
        let z = self.predictions(coef);
        (z.exp().sum().ln() - z.slice(s![..10]).sum() / 10.0, z.exp() / z.exp().sum())
    }

    fn gradient(&self, shares: &Array1<f64>) -> Vec<f64> {
        (shares.dot(&self.x) - self.x.slice(s![..10, ..]).sum_axis(Axis(0)) / 10.0).to_vec()
    }

    fn narrowed(&self, all: &[f64]) -> Point {
        Point { coef: self.working_set.iter().map(|&j| all[j]).collect(), intercept: 0.0 }
    }

    fn change(&self, coef: &[f64]) -> Array1<f64> {
        let (u, shares) = (self.predictions(coef), &self.shares[1]);
        (&u - shares.dot(&u)) * shares
    }
}

impl Sums for LogSumExp {
    fn properties(&self) -> Properties {
        let (has_intercept, classifies, can_recede, is_compensated) = Default::default();
        let (n_rows, precision, curvature, access) =
            (self.x.nrows(), 1e-15, Curvature::Smooth, Access::GramOnly);
        Properties {
            n_rows,
            has_intercept,
            precision,
            classifies,
            can_recede,
            curvature,
            access,
            is_compensated,
        }
    }

    fn costs(&self) -> Costs {
        Costs { pass: 1e4, sweep: 1e4, gram_entry: 10.0, workspace: 1000 }
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        Ok(InterceptFit {
            loss: (self.x.nrows() as f64).ln(),
            curvature: 1.0,
            ..InterceptFit::default()
        })
    }

    fn restrict(&mut self, columns: &[usize]) -> Result<()> {
        self.working_set = columns.to_vec();
        Ok(())
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        self.shares[0] = self.loss_and_shares(&points[watched].coef).1;
        let each = points.iter().map(|point| self.loss_and_shares(&point.coef));
        Ok(each
            .map(|(loss, shares)| Evaluation {
                loss,
                gradient: self.narrowed(&self.gradient(&shares)),
                curvature: 1.0,
            })
            .collect())
    }

    fn set_hessian_point(&mut self, _: HessianPoint) {
        self.shares[1] = self.shares[0].clone();
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        let (x, shares, len) =
            (self.x.select(Axis(1), &self.working_set), &self.shares[1], self.working_set.len());
        let (centred, mut all) = (&x - &shares.dot(&x), Array2::eye(BORDER + len));
        all.slice_mut(s![BORDER.., BORDER..]).assign(&(&centred.t() * shares).dot(&centred));
        Ok(GramRows {
            centres: vec![0.0; len],
            rows: all.slice(s![GramRows::first(known).., ..]).to_owned(),
        })
    }

    fn diagonal(&self) -> Result<GramDiagonal> {
        let GramRows { centres, rows } = self.gram(0)?;
        let moments = rows.diag().iter().skip(BORDER).map(|&square| [0.0, square]).collect();
        Ok(GramDiagonal { centres, total: 1.0, moments, precision: 1e-15 })
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        Ok(directions
            .iter()
            .map(|own| self.narrowed(&self.change(own.0).dot(&self.x).to_vec()))
            .collect())
    }

    fn dual_sums(&mut self, moves: &[Move], _: bool) -> Result<(Vec<DualSums>, Batch)> {
        let of = |Move { start, delta }: &Move| {
            let dual = self.loss_and_shares(&start.coef).1 + self.change(&delta.coef);
            let (loss, end) = self
                .loss_and_shares(&(aview1(&start.coef).to_owned() + aview1(&delta.coef)).to_vec());
            let loss_gap = dual.dot(&(&dual / &end).ln());
            (
                DualSums { loss, loss_gap, slope_square: 1.0, ..DualSums::default() },
                self.gradient(&dual),
            )
        };
        let (sums, gradients): (_, Vec<Vec<f64>>) = moves.iter().map(of).unzip();
        Ok((sums, Batch::of(gradients.iter().map(|own| &own[..]))?))
    }
}

#[test]
fn an_objective_need_not_be_a_sum_over_rows() {
    let x = Array2::from_shape_vec((90, 6), Problem::new("squared", 90, 6).entries).unwrap();
    let mut sums = LogSumExp { x, working_set: Vec::new(), shares: Default::default() };
    let alphas = Vec::from_iter((0..20).map(|k| 0.3 * 0.8f64.powi(k)));
    let solutions = solve(&mut sums, 6, &alphas);
    sums.working_set = (0..6).collect();
    for (solution, &alpha) in solutions.iter().zip(&alphas) {
        assert_optimal(
            solution,
            &sums.gradient(&sums.loss_and_shares(&solution.to_point(6).coef).1),
            alpha,
        );
    }
    assert!(solutions[19].columns.len() > 3);
}
