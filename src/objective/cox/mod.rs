//! Cox's partial likelihood as [`Sums`]. Cox (1972), "Regression models and life-tables"; Efron (1977), "The
//! efficiency of Cox's likelihood function for censored data".
//!
//! The baseline hazard stands in for the intercept, so a point's intercept has no effect and no gradient.

mod gram;
mod hessian;
mod likelihood;
mod risk_sets;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use ndarray::Array2;

use hessian::Hessian;
use likelihood::range;
pub use risk_sets::RiskSets;
use risk_sets::{get, put};
pub use timeline::{Ties, Timeline};

use super::{
    Access, Curvature, Data, DualSums, Evaluation, GramDiagonal, GramRows, HessianPoint,
    InterceptFit, Move, PerLane, Point, Properties, Sums, add_intercepts,
};
use crate::design::{
    BORDER, Batch, Centring, Costs, Design, GramRequest, Sweep, column_moments, predict,
};
use crate::kernels::{Buffer, LANES, splat, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel, zeros};

/// The work on the risk sets for one row of one vector, and of `LANES` vectors.
const ROW_NS: [f64; 2] = [5.0, 10.0];
/// One entry of a node's sum of rows, and one multiply-add of the product of their means.
const WALK_NS: f64 = 0.3;
const PRODUCT_NS: f64 = 0.03;
/// A column whose curvature is below this share of its square has only rounding there.
const FLAT: f64 = 1e-13;
/// Along a recession direction, the moves that harm an event are below this share of the largest.
const RECESSION_SLACK: f64 = 1e-7;

/// Calls a function whose first constant is the count of lanes.
macro_rules! by_lanes {
    ($lanes:expr, $($function:ident).+($($argument:expr),*)) => {
        if $lanes == 1 { $($function).+::<1>($($argument),*) } else { $($function).+::<LANES>($($argument),*) }
    };
}

pub struct CoxSums<'a> {
    data: Data<'a>,
    monitor: &'a Monitor<'a>,
    pub sets: RiskSets,
    walk_order: OnceLock<Result<Vec<u32>>>,
    centres: Vec<f64>,
    working_set: Vec<usize>,
    /// The columns of the working set alone, where that pays.
    narrowed: Option<Box<dyn Design + 'a>>,
    /// Where each column of the working set stands in the matrix that passes read.
    places: Vec<usize>,
    /// The scores of the candidate for the next Hessian point.
    kept: Vec<f64>,
    hessian: Result<Hessian>,
    compensated: bool,
}

impl<'a> CoxSums<'a> {
    /// All columns start in the working set.
    pub fn new(data: Data<'a>, timeline: &Timeline, monitor: &'a Monitor<'a>) -> Result<Self> {
        let working_set: Vec<usize> = (0..data.design.n_columns()).collect();
        Ok(Self {
            data,
            monitor,
            sets: RiskSets::new(timeline, data.weights)?,
            walk_order: OnceLock::new(),
            centres: data.design.centres(data.weights),
            places: working_set.clone(),
            working_set,
            narrowed: None,
            kept: filled(0.0, data.weights.len())?,
            hessian: Ok(Hessian::default()),
            compensated: false,
        })
    }

    fn design(&self) -> &dyn Design {
        self.narrowed.as_deref().unwrap_or(self.data.design)
    }

    fn hessian(&self) -> Result<&Hessian> {
        self.hessian.as_ref().map_err(Clone::clone)
    }

    fn sweep<'s>(&'s self, design: &'s dyn Design, inputs: &'s [&Batch]) -> Sweep<'s> {
        let centring = Centring(self.compensated.then_some(&self.centres));
        let (weights, monitor) = (self.data.weights, self.monitor);
        Sweep { forward: design, inputs, backward: design, weights, centring, monitor }
    }

    /// X times each vector, a row's lanes side by side; and the count of lanes.
    fn multiply<'p>(
        &self,
        vectors: impl ExactSizeIterator<Item = &'p [f64]>,
    ) -> Result<(Buffer, usize)> {
        let mut coefs = Batch::zeros(vectors.len(), self.design().n_columns())?;
        for (lane, coef) in vectors.enumerate() {
            self.places.iter().zip(coef).for_each(|(&j, &w)| coefs.set(lane, j, w));
        }
        let mut z = Buffer::zeros(self.kept.len() * coefs.lanes)?;
        if self.compensated {
            self.sweep(self.design(), &[&coefs])
                .run(&mut z, |block, ()| block.output.copy_from_slice(block.buffers[0]))?;
        } else if coefs.values().iter().any(|&w| w != 0.0) {
            predict(self.design(), None, &coefs, &mut z, self.monitor)?;
        }
        Ok((z, coefs.lanes))
    }

    /// The same with the offsets.
    fn scores<'p>(
        &self,
        points: impl ExactSizeIterator<Item = &'p Point>,
    ) -> Result<(Buffer, usize)> {
        let (mut z, lanes) = self.multiply(points.map(|point| &point.coef[..]))?;
        if self.data.offsets.is_some() {
            add_intercepts(&mut z, lanes, &[0.0; LANES], self.data.offsets);
        }
        Ok((z, lanes))
    }

    /// The same as moves for [`Hessian::multiply`].
    fn moves<'p>(
        &self,
        vectors: impl ExactSizeIterator<Item = &'p [f64]>,
    ) -> Result<(Buffer, usize)> {
        let (mut u, lanes) = self.multiply(vectors)?;
        by_lanes!(lanes, self.sets.anchor(&mut u));
        Ok((u, lanes))
    }

    /// X' r. Each lane of r sums to 0, so centring X changes nothing but the rounding.
    fn transposed(&self, design: &dyn Design, r: &[f64], lanes: usize) -> Result<Batch> {
        let zeros = Batch::zeros(lanes, 0)?;
        let copy = |block: crate::design::Block, (): &mut ()| {
            let [out, ..] = block.buffers;
            out.copy_from_slice(&r[block.rows.start * lanes..block.rows.end * lanes]);
        };
        Ok(self.sweep(design, &[&zeros]).run(&mut [], copy)?.0)
    }

    fn on_working_set(&self, product: &Batch, lane: usize) -> Point {
        Point { coef: self.places.iter().map(|&j| product.get(lane, j)).collect(), intercept: 0.0 }
    }

    fn keep(&mut self, z: &[f64], lanes: usize, lane: usize) {
        self.kept.iter_mut().zip(z.chunks_exact(lanes)).for_each(|(kept, row)| *kept = row[lane]);
    }

    fn event_weight(&self) -> f64 {
        self.sets.events.iter().map(|event| event.weight).sum()
    }

    /// Nanoseconds for a Gram matrix of the working set: by a walk over the rows, and by products.
    fn gram_costs(&self) -> [f64; 2] {
        let (design, size) = (self.design(), self.places.len() as f64);
        let means = self.sets.events.iter().map(|event| event.factors.min(2)).sum::<u32>();
        let entry = design.costs().gram_entry + PRODUCT_NS * f64::from(means);
        let walk = WALK_NS * (self.sets.n_nodes * design.n_columns()) as f64;
        let products = (size / LANES as f64).ceil() * self.products_cost(LANES);
        [3.0 * design.costs().pass + walk + entry * size * size / 2.0, products]
    }

    /// X' H X, as the Gram matrix under the expected counts less that of the means.
    fn gram_by_walk(&self, hessian: &Hessian) -> Result<(Array2<f64>, GramDiagonal)> {
        let (design, columns, centres) = (self.design(), &self.places, self.working_centres());
        let order = self.walk_order.get_or_init(|| gram::walk_order(&self.sets));
        let (order, weights) = (order.as_ref().map_err(Clone::clone)?, &hessian.expected);
        let read = if self.narrowed.is_some() { &centres } else { &self.centres };
        let request = GramRequest { columns, centres: &centres, weights, target: None, from: 0 };
        let (means, rows) = parallel::join(
            || {
                gram::means_gram(
                    design,
                    (columns, read),
                    (&self.sets, order, hessian),
                    self.monitor,
                )
            },
            || crate::design::gram(design, &request, self.monitor),
        );
        let (means, mut rows, size) = (means?, rows?, columns.len());
        let moments = (BORDER..BORDER + size).map(|j| [rows[(j, 0)], rows[(j, j)]]).collect();
        for (a, b) in (0..size).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let entry = rows[(BORDER + a, BORDER + b)] - means[a * size + b];
            (rows[(BORDER + a, BORDER + b)], rows[(BORDER + b, BORDER + a)]) = (entry, entry);
        }
        let (total, precision) = (rows[(0, 0)], design.precision());
        Ok((rows, GramDiagonal { centres, total, moments, precision }))
    }

    fn gram_by_products(&self) -> Result<(Array2<f64>, GramDiagonal)> {
        let size = self.places.len();
        let mut rows = zeros(BORDER + size, BORDER + size)?;
        let entries = rows.as_slice_mut().expect("it is stored by rows");
        let groups = parallel::blocks(0..size, LANES).collect();
        let outs =
            parallel::with_outputs(groups, BORDER + size, &mut entries[BORDER * (BORDER + size)..]);
        parallel::try_map(outs, |(group, out)| {
            let unit = |j| Point::scattered(&[j], (&[1.0], 0.0), size);
            let units: Vec<Point> = group.map(unit).collect();
            let products =
                self.hessian_products(&Vec::from_iter(units.iter().map(Point::parts)))?;
            let rows = out.chunks_exact_mut(BORDER + size).zip(products);
            rows.for_each(|(row, product)| row[BORDER..].copy_from_slice(&product.coef));
            Ok(())
        })?;
        for (a, b) in (BORDER..BORDER + size).flat_map(|a| (BORDER..a).map(move |b| (a, b))) {
            rows[(b, a)] = rows[(a, b)];
        }
        Ok((rows, self.moments()?))
    }

    fn working_centres(&self) -> Vec<f64> {
        self.working_set.iter().map(|&j| self.centres[j]).collect()
    }

    /// Of the working set, under the expected counts plus the damping.
    fn moments(&self) -> Result<GramDiagonal> {
        let (hessian, centres) = (self.hessian()?, self.working_centres());
        let rows = hessian.expected.iter().zip(&self.sets.weights);
        let weights: Vec<f64> = rows.map(|(count, w)| count + hessian.damping * w).collect();
        let read = if self.narrowed.is_some() { &centres } else { &self.centres };
        let moments = column_moments(self.design(), &weights, read)?;
        let moments = self.places.iter().map(|&j| moments[j]).collect();
        let (total, precision) = (weights.iter().sum(), self.data.design.precision());
        Ok(GramDiagonal { centres, total, moments, precision })
    }

    /// Turns the end of each move into the loss and an estimate of its gap, and `start` into the dual point.
    ///
    /// The gap is e' H^-1 e / 2 to second order, for the error e of the model's gradient. That is at least its
    /// value with the expected counts for H, and at least its part along the move. This takes twice their sum.
    fn dual_point<const N: usize>(&self, [start, u, end]: [&mut [f64]; 3]) -> Result<[PerLane; 3]> {
        let (sets, hessian) = (&self.sets, self.hessian()?);
        let mut product = Buffer::zeros(u.len())?;
        product.copy_from_slice(u);
        let (at_start, loss) = parallel::join(
            || sets.gradient::<N>(start).and_then(|_| hessian.multiply::<N>(sets, &mut product)),
            || sets.gradient::<N>(end),
        );
        let (loss, product) = (at_start.and(loss)?, &*product);
        Ok(vectorised!(simd => {
            let [mut gap, mut along, mut curvature, mut square] = [splat(simd, 0.0); 4];
            for (row, (&weight, &failure)) in sets.weights.iter().zip(&sets.failures).enumerate() {
                let (moved, change) = (get::<N, _>(simd, u, row), get::<N, _>(simd, product, row));
                let (dual, slope) = (get::<N, _>(simd, start, row) + change, get::<N, _>(simd, end, row));
                put::<N, _>(dual, start, row);
                if weight > 0.0 {
                    // The larger count keeps a row whose risk has vanished from dividing by 0.
                    let (error, count) = (dual - slope, (slope + failure).max(hessian.expected[row]));
                    gap += error * error / (count + f64::EPSILON * weight);
                    along = error.mul_add(moved, along);
                    curvature = change.mul_add(moved, curvature);
                    // A slope has the rounding of both its terms.
                    let size = dual.abs() + failure;
                    square = (size * size).mul_add(weight.recip(), square);
                }
            }
            let of_move = curvature.simd_gt(0.0).select(along * along / curvature, splat(simd, 0.0));
            [loss, (gap + of_move.min(along.abs())).to_array(), square.to_array()]
        }))
    }

    /// For each row, its weighted score residual along each direction, the lanes side by side.
    pub fn score_residuals(&self, directions: &[&[f64]]) -> Result<(Buffer, usize)> {
        let ((mut u, lanes), hessian) = (self.moves(directions.iter().copied())?, self.hessian()?);
        by_lanes!(lanes, hessian.score_residuals(&self.sets, &mut u))?;
        Ok((u, lanes))
    }

    /// Makes this the Hessian point.
    pub fn move_to(&mut self, point: &Point) -> Result<()> {
        let (z, _) = self.scores([point].into_iter())?;
        self.hessian = Hessian::new(&self.sets, z.to_vec(), 0.0);
        self.hessian().map(drop)
    }
}

/// Each column's root mean square, by which the solvers judge its rounding.
fn sizes(sums: &GramDiagonal) -> Vec<f64> {
    let columns = sums.means().into_iter().enumerate();
    columns.map(|(j, mean)| mean.hypot((sums.square(j, true) / sums.total).sqrt())).collect()
}

impl Sums for CoxSums<'_> {
    fn properties(&self) -> Properties {
        Properties {
            n_rows: self.kept.len(),
            has_intercept: false,
            precision: self.data.design.precision(),
            // As in a classifier, no outlier of y can make up the null loss.
            classifies: true,
            can_recede: true,
            curvature: Curvature::Smooth,
            access: Access::Products,
            is_compensated: self.compensated,
        }
    }

    fn costs(&self) -> Costs {
        let (costs, size) = (self.design().costs(), self.places.len().max(1) as f64);
        let [walk, products] = self.gram_costs();
        let pass = costs.pass + ROW_NS[0] * self.kept.len() as f64;
        Costs { pass, gram_entry: 2.0 * walk.min(products) / (size * size), ..costs }
    }

    fn products_cost(&self, count: usize) -> f64 {
        let (pass, rows) = (self.design().costs().pass, self.kept.len() as f64);
        if count > 1 { 1.5 * pass + ROW_NS[1] * rows } else { pass + ROW_NS[0] * rows }
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        let mut z = self.data.offsets.map_or_else(|| vec![0.0; self.kept.len()], <[f64]>::to_vec);
        let (loss, curvature) = (self.sets.loss::<1>(&mut z)?[0], self.event_weight());
        Ok(InterceptFit { loss, curvature, ..InterceptFit::default() })
    }

    fn restrict(&mut self, columns: &[usize]) -> Result<()> {
        if self.working_set != columns {
            self.narrowed = None;
            if columns.len() < self.data.design.n_columns() && !self.compensated {
                self.narrowed = self.data.design.take_columns(columns)?;
            }
            let places = self.narrowed.as_ref().map(|_| (0..columns.len()).collect());
            (self.places, self.working_set) =
                (places.unwrap_or(columns.to_vec()), columns.to_vec());
        }
        Ok(())
    }

    fn compensate(&mut self) {
        (self.compensated, self.narrowed, self.places) = (true, None, self.working_set.clone());
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        let (mut z, lanes) = self.scores(points.iter().copied())?;
        self.keep(&z, lanes, watched);
        let losses = by_lanes!(lanes, self.sets.gradient(&mut z))?;
        let (product, curvature) =
            (self.transposed(self.design(), &z, lanes)?, self.event_weight());
        let evaluation = |lane: usize| Evaluation {
            loss: losses[lane],
            gradient: self.on_working_set(&product, lane),
            curvature,
        };
        Ok((0..points.len()).map(evaluation).collect())
    }

    fn set_hessian_point(&mut self, point: HessianPoint) {
        // Equal scores give the null space that every point has.
        let (z, damping) = match point {
            HessianPoint::Weights => (vec![0.0; self.kept.len()], 0.0),
            HessianPoint::Loss { damping, .. } => (self.kept.clone(), damping),
        };
        self.hessian = Hessian::new(&self.sets, z, damping);
    }

    /// Only a quadratic loss keeps rows of a matrix, so none are known.
    fn gram(&self, _known: usize) -> Result<GramRows> {
        let (hessian, [walk, products]) = (self.hessian()?, self.gram_costs());
        let (mut rows, sums) = match hessian.damping == 0.0 && walk <= products {
            true => self.gram_by_walk(hessian)?,
            false => self.gram_by_products()?,
        };
        let flat = |j: &usize| {
            sums.square(*j, true) == 0.0
                || rows[(BORDER + j, BORDER + j)] <= FLAT * sums.moments[*j][1]
        };
        let is_finite = |j: &usize| sums.moments[*j][1].is_finite();
        let flat: Vec<usize> = (0..self.places.len()).filter(is_finite).filter(flat).collect();
        for j in flat.into_iter().map(|j| BORDER + j).chain(0..BORDER) {
            rows.row_mut(j).fill(0.0);
            rows.column_mut(j).fill(0.0);
        }
        rows[(0, 0)] = sums.total;
        Ok(GramRows { centres: sizes(&sums), rows })
    }

    /// A bound from above, which leaves out that the risk sets' means differ.
    fn diagonal(&self) -> Result<GramDiagonal> {
        let sums = self.moments()?;
        let moments = (0..self.places.len()).map(|j| [0.0, sums.square(j, true)]).collect();
        Ok(GramDiagonal { centres: sizes(&sums), moments, ..sums })
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let ((mut u, lanes), hessian) =
            (self.moves(directions.iter().map(|own| own.0))?, self.hessian()?);
        by_lanes!(lanes, hessian.multiply(&self.sets, &mut u))?;
        let product = self.transposed(self.design(), &u, lanes)?;
        Ok((0..directions.len()).map(|lane| self.on_working_set(&product, lane)).collect())
    }

    fn dual_sums(&mut self, moves: &[Move], watch: bool) -> Result<(Vec<DualSums>, Batch)> {
        let (mut start, lanes) = self.scores(moves.iter().map(|step| step.start))?;
        let (mut u, _) = self.multiply(moves.iter().map(|step| &step.delta.coef[..]))?;
        let mut end = Buffer::zeros(u.len())?;
        end.iter_mut().zip(start.iter().zip(&*u)).for_each(|(end, (start, u))| *end = start + u);
        self.keep(&end, lanes, moves.len() - 1);
        by_lanes!(lanes, self.sets.anchor(&mut u));
        // A factor's probabilities p become p (1 + u - mean u), which a small range of u keeps positive.
        let ranges = watch.then(|| by_lanes!(lanes, range(&u)));
        let [loss, loss_gap, slope_square] =
            by_lanes!(lanes, self.dual_point([&mut start, &mut u, &mut end]))?;
        drop((u, end));
        let sums = |lane: usize| DualSums {
            loss: loss[lane],
            loss_gap: loss_gap[lane],
            slope_square: slope_square[lane],
            near_boundary: ranges.is_some_and(|[low, high]| high[lane] - low[lane] > 0.5),
            ..DualSums::default()
        };
        Ok((
            (0..moves.len()).map(sums).collect(),
            self.transposed(self.data.design, &start, lanes)?,
        ))
    }

    fn check_finite(&self) -> Result<()> {
        self.data.design.check_finite()
    }

    fn recedes(&self, direction: &[f64]) -> Result<bool> {
        self.sets.recedes(&self.multiply([direction].into_iter())?.0, RECESSION_SLACK)
    }
}
