//! Least squares from one Gram matrix, with no further pass over the rows.
//!
//! With A = [1, y - c_y, X - c] and u = [b + c.w - c_y, -1, w], the residuals are A u. So the loss
//! is u' G u / 2 for G = A' S A, and G is a sum over rows: parts of the data add up.

use faer::Mat;
use ndarray::Array2;

use super::data::Data;
use super::{
    Access, DualSums, Evaluation, GramDiagonal, GramRows, HessianPoint, InterceptFit, Move, Point,
    Properties, Sums,
};
use crate::design::{BORDER, Batch, Costs, GramRequest, centre_of, gram};
use crate::kernels::matrix::not_finite;
use crate::kernels::{add_scaled, dot};
use crate::runtime::{Monitor, Result, check_available, parallel, reserved, zeros};

#[derive(Clone)]
pub struct GramSums {
    /// G, for weights that sum to 1.
    matrix: Array2<f64>,
    /// The weight that these rows had in the whole data.
    share: f64,
    centres: Vec<f64>,
    target_centre: f64,
    properties: Properties,
    working_set: Vec<usize>,
}

impl GramSums {
    /// The sums of `count` parts of the rows; `holds(part, row)` says which has which.
    pub fn of_parts(
        data: &Data,
        count: usize,
        holds: impl Fn(usize, usize) -> bool + Sync,
        monitor: &Monitor,
    ) -> Result<Vec<Self>> {
        let n_rows = data.targets.len();
        let mut target = reserved(n_rows)?;
        target.extend(
            (0..n_rows).map(|i| data.targets[i] - data.offsets.map_or(0.0, |offsets| offsets[i])),
        );
        let target_centre = if data.intercept { centre_of(&target, data.weights) } else { 0.0 };
        target.iter_mut().for_each(|y| *y -= target_centre);
        let (centres, working_set): (_, Vec<usize>) =
            (data.centres(), (0..data.design.n_columns()).collect());
        let of_loss = Properties::of(data.loss, n_rows, data.intercept, data.design.precision());
        let properties = Properties { access: Access::GramOnly, ..of_loss };
        parallel::try_map((0..count).collect(), |part| {
            let mut weights = reserved(n_rows)?;
            weights.extend(
                (0..n_rows).map(|row| if holds(part, row) { data.weights[row] } else { 0.0 }),
            );
            let request = GramRequest {
                columns: &working_set,
                centres: &centres,
                weights: &weights,
                target: Some(&target),
                from: 0,
            };
            let mut matrix = gram(data.design, &request, monitor)?;
            if !matrix.iter().all(|entry| entry.is_finite()) {
                data.design.check_finite()?;
                return Err(not_finite());
            }
            let share = matrix[(0, 0)];
            matrix /= share.max(f64::MIN_POSITIVE);
            let (centres, working_set) = (centres.clone(), working_set.clone());
            Ok(Self { matrix, share, centres, target_centre, properties, working_set })
        })
    }

    pub fn of_all(data: &Data, monitor: &Monitor) -> Result<Self> {
        Ok(Self::of_parts(data, 1, |_, _| true, monitor)?.remove(0))
    }

    /// The same rows with another target, given as [`Self::of_target`] gives it.
    pub fn with_target(&self, level: f64, square: f64, cross: impl Iterator<Item = f64>) -> Self {
        let mut matrix = self.matrix.clone();
        for (k, entry) in [0.0, square].into_iter().chain(cross).enumerate() {
            (matrix[(1, k)], matrix[(k, 1)]) = (entry, entry);
        }
        let (centres, working_set) = (self.centres.clone(), self.working_set.clone());
        Self { matrix, centres, working_set, target_centre: level, ..*self }
    }

    /// An entry of G about the means, or about 0 without an intercept.
    fn about_means(&self, a: usize, b: usize) -> f64 {
        let level = self.matrix[(0, a)] * self.matrix[(0, b)];
        self.matrix[(a, b)] - if self.properties.has_intercept { level } else { 0.0 }
    }

    /// X' S X on these columns, in the same sense.
    pub fn centred(&self, columns: &[usize]) -> Result<Mat<f64>> {
        check_available(columns.len() * columns.len())?;
        let entry = |i: usize, j: usize| self.about_means(BORDER + columns[j], BORDER + columns[i]);
        Ok(Mat::from_fn(columns.len(), columns.len(), entry))
    }

    /// The target's mean, y' S y and X' S y, in the same sense.
    pub fn of_target(&self) -> (f64, f64, Vec<f64>) {
        let level = if self.properties.has_intercept {
            self.target_centre + self.matrix[(0, 1)]
        } else {
            0.0
        };
        let cross = (0..self.centres.len()).map(|j| self.about_means(1, BORDER + j));
        (level, self.about_means(1, 1), cross.collect())
    }

    /// The sums of several parts together.
    pub fn union(parts: &[&Self]) -> Result<Self> {
        let share: f64 = parts.iter().map(|part| part.share).sum();
        let mut matrix = zeros(parts[0].matrix.nrows(), parts[0].matrix.ncols())?;
        parts.iter().for_each(|part| matrix.scaled_add(part.share / share, &part.matrix));
        Ok(Self {
            matrix,
            share,
            centres: parts[0].centres.clone(),
            working_set: parts[0].working_set.clone(),
            ..*parts[0]
        })
    }

    fn row(&self, index: usize) -> &[f64] {
        self.matrix.row(index).to_slice().expect("it is stored by rows")
    }

    /// u, for the coefficients of `columns`. A direction has `target` 0, a point 1.
    fn lifted(&self, columns: &[usize], coef: &[f64], intercept: f64, target: f64) -> Vec<f64> {
        let mut u = vec![0.0; self.matrix.ncols()];
        columns.iter().zip(coef).for_each(|(&j, &w)| u[BORDER + j] = w);
        u[0] = intercept + dot(&self.centres, &u[BORDER..]) - target * self.target_centre;
        u[1] = -target;
        u
    }

    fn times(&self, u: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; u.len()];
        for (k, &entry) in u.iter().enumerate().filter(|(_, entry)| **entry != 0.0) {
            add_scaled(&mut product, entry, self.row(k));
        }
        product
    }

    /// X_j' S A u, from G u.
    fn column_gradient(&self, product: &[f64], j: usize) -> f64 {
        product[BORDER + j] + self.centres[j] * product[0]
    }

    fn gradient(&self, product: &[f64]) -> Point {
        Point {
            coef: self.working_set.iter().map(|&j| self.column_gradient(product, j)).collect(),
            intercept: product[0],
        }
    }

    /// A bound on what the rounding of G adds to u' G u / 2.
    fn rounding(&self, u: &[f64]) -> f64 {
        let size: f64 =
            u.iter().enumerate().map(|(k, entry)| entry.abs() * self.row(k)[k].sqrt()).sum();
        2.0 * f64::EPSILON * size * size
    }

    /// The loss of a model, and a bound on its rounding error.
    pub fn loss_of(&self, columns: &[usize], coef: &[f64], intercept: f64) -> (f64, f64) {
        let u = self.lifted(columns, coef, intercept, 1.0);
        (0.5 * dot(&u, &self.times(&u)).max(0.0), self.rounding(&u))
    }
}

impl Sums for GramSums {
    fn properties(&self) -> Properties {
        self.properties
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        let mean = self.target_centre + self.matrix[(0, 1)];
        let intercept = if self.properties.has_intercept { mean } else { 0.0 };
        let loss = self.loss_of(&[], &[], intercept).0;
        Ok(InterceptFit { intercept, is_infinite: false, loss, curvature: 1.0 })
    }

    fn restrict(&mut self, columns: &[usize]) -> Result<()> {
        self.working_set = columns.to_vec();
        Ok(())
    }

    fn costs(&self) -> Costs {
        let pass = 0.1 * self.matrix.len() as f64;
        Costs { pass, sweep: pass, workspace: self.matrix.len(), gram_entry: 1.0 }
    }

    fn evaluate(&mut self, points: &[&Point], _: usize) -> Result<Vec<Evaluation>> {
        let evaluation = |point: &&Point| {
            let u = self.lifted(&self.working_set, &point.coef, point.intercept, 1.0);
            let product = self.times(&u);
            Evaluation {
                loss: 0.5 * dot(&u, &product).max(0.0),
                gradient: self.gradient(&product),
                curvature: 1.0,
            }
        };
        Ok(points.iter().map(evaluation).collect())
    }

    fn set_hessian_point(&mut self, _: HessianPoint) {}

    fn gram(&self, known: usize) -> Result<GramRows> {
        let kept: Vec<usize> =
            (0..BORDER).chain(self.working_set.iter().map(|j| BORDER + j)).collect();
        let wanted = &kept[GramRows::first(known)..];
        let mut rows = zeros(wanted.len(), kept.len())?;
        for (mut out, row) in rows.rows_mut().into_iter().zip(wanted.iter().map(|&a| self.row(a))) {
            out.iter_mut().zip(&kept).for_each(|(out, &b)| *out = row[b]);
        }
        Ok(GramRows { centres: self.working_set.iter().map(|&j| self.centres[j]).collect(), rows })
    }

    fn diagonal(&self) -> Result<GramDiagonal> {
        let moment = |k: usize| [self.matrix[(k, 0)], self.matrix[(k, k)]];
        let own = self.working_set.iter().map(|&j| (self.centres[j], moment(BORDER + j)));
        let (centres, moments) = own.unzip();
        Ok(GramDiagonal { centres, total: 1.0, moments, precision: self.properties.precision })
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let lifted = |&(coef, intercept): &(&[f64], f64)| {
            self.lifted(&self.working_set, coef, intercept, 0.0)
        };
        Ok(directions
            .iter()
            .map(|direction| self.gradient(&self.times(&lifted(direction))))
            .collect())
    }

    fn dual_sums(&mut self, moves: &[Move], _: bool) -> Result<(Vec<DualSums>, Batch)> {
        let mut gradients = Batch::zeros(moves.len(), self.centres.len())?;
        let sums = moves.iter().enumerate().map(|(lane, Move { start, delta, .. })| {
            let mut u = self.lifted(&self.working_set, &start.coef, start.intercept, 1.0);
            add_scaled(
                &mut u,
                1.0,
                &self.lifted(&self.working_set, &delta.coef, delta.intercept, 0.0),
            );
            let product = self.times(&u);
            (0..self.centres.len())
                .for_each(|j| gradients.set(lane, j, self.column_gradient(&product, j)));
            // The dual point is the residual itself, so the only gap is G's rounding.
            let loss = 0.5 * dot(&u, &product).max(0.0);
            DualSums {
                loss,
                loss_gap: self.rounding(&u),
                slope_square: 2.0 * loss,
                intercept_gradient: product[0],
                ..DualSums::default()
            }
        });
        Ok((sums.collect(), gradients))
    }
}
