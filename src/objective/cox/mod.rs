//! Cox's partial likelihood as [`Sums`]. Cox (1972), "Regression models and life-tables"; Efron (1977), "The
//! efficiency of Cox's likelihood function for censored data".
//!
//! The baseline hazard stands in for the intercept, so a point's intercept has no effect and no gradient.

/// Calls a function whose first constant is the count of lanes.
macro_rules! by_lanes {
    ($lanes:expr, $($function:ident).+($($argument:expr),*)) => {
        if $lanes == 1 { $($function).+::<1>($($argument),*) } else { $($function).+::<LANES>($($argument),*) }
    };
}

mod columns;
mod dual;
mod gram;
mod hessian;
mod likelihood;
mod risk_sets;
#[cfg(test)]
mod tests;
mod timeline;
mod walk;

use std::sync::OnceLock;

use columns::SparseColumns;
use hessian::Hessian;
pub use risk_sets::RiskSets;
pub use timeline::{Ties, Timeline};

use super::{
    Access, Curvature, Data, DualSums, Evaluation, GramDiagonal, GramRows, HessianPoint,
    InterceptFit, Move, PerLane, Point, Properties, SparseModel, Sums, add_intercepts,
};
use crate::design::{Batch, Block, Centring, Costs, Design, Sweep, predict};
use crate::kernels::{Buffer, LANES, dot, minus, weighted_square};
use crate::runtime::{Monitor, Result, filled};

/// The work on the risk sets for one row of one vector, and of `LANES` vectors.
const ROW_NS: [f64; 2] = [5.0, 10.0];
/// The floats that a path holds for each row.
const ROW_FLOATS: usize = 45;
/// The relative error of a step along a recession direction.
const RECESSION_SLACK: f64 = 1e-6;
/// A Hessian that cost this many passes is kept while the scores' moves since have a deviation below the next.
const KEPT_PASSES: f64 = 3.0;
const KEPT_DRIFT: f64 = 0.3;
/// What a block of alphas spends on extending it, and on the rounds that missed a column, in passes.
const EXTENSION_PASSES: f64 = 20.0;
/// Until one column in this many is chosen, a path may never come to need most of them.
const LEAST_SHARE: usize = 8;
/// A column that the working set misses costs a whole round, so KKT scores count as this much higher.
const SCORE_MARGIN: f64 = 1.1;
/// A product with `LANES` vectors does the work of this many sweeps for one alpha: in gradient steps on a
/// dense X, and in the sweeps that the alphas share on a sparse one.
const SHARING: [f64; 2] = [6.0, 40.0];

/// Some coefficients, with the rows' scores and slopes.
struct Evaluated {
    coefs: Vec<Vec<f64>>,
    scores: Buffer,
    slopes: Buffer,
    lanes: usize,
    losses: PerLane,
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
    by_columns: OnceLock<Result<SparseColumns>>,
    /// The scores of the candidate for the next Hessian point.
    kept: Vec<f64>,
    hessian: Result<Hessian>,
    /// From which a dual point most often starts.
    latest: Option<Evaluated>,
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
            by_columns: OnceLock::new(),
            kept: filled(0.0, data.weights.len())?,
            hessian: Ok(Hessian::default()),
            latest: None,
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
        transposed(self.sweep(design, &[&Batch::zeros(lanes, 0)?]), r)
    }

    fn on_working_set(&self, product: &Batch, lane: usize) -> Point {
        Point { coef: self.places.iter().map(|&j| product.get(lane, j)).collect(), intercept: 0.0 }
    }

    fn keep(&mut self, z: &[f64], lanes: usize, lane: usize) {
        self.kept.iter_mut().zip(z.chunks_exact(lanes)).for_each(|(kept, row)| *kept = row[lane]);
    }

    fn evaluated(&self, points: &[&Point]) -> Result<Evaluated> {
        let (scores, lanes) = self.scores(points.iter().copied())?;
        let mut slopes = Buffer::zeros(scores.len())?;
        slopes.copy_from_slice(&scores);
        let losses = by_lanes!(lanes, self.sets.gradient(&mut slopes))?;
        let coefs = points.iter().map(|point| point.coef.clone()).collect();
        Ok(Evaluated { coefs, scores, slopes, lanes, losses })
    }

    /// The scores' moves from the Hessian point to the candidate for the next.
    fn drift(&self, hessian: &Hessian) -> Vec<f64> {
        minus(&self.kept, &hessian.scores)
    }

    /// Whether a copy of the entries by columns is small beside a dense matrix.
    pub fn is_sparse(&self) -> bool {
        5 * self.design().stored() < self.kept.len() * self.design().n_columns()
    }

    /// Whether to read this many columns apart from the others. A copy of dense ones is not made where it
    /// is what would take the memory past half of X's.
    fn narrows_to(&self, count: usize) -> bool {
        let (design, all) = (self.data.design, self.data.design.n_columns());
        let is_copied = design.tile_rows() == 1 && design.stored() == all * design.n_rows();
        let is_bulky = is_copied && (ROW_FLOATS..ROW_FLOATS + count).contains(&(all / 2));
        count < all && !self.compensated && !is_bulky
    }

    fn event_weight(&self) -> f64 {
        self.sets.events.iter().map(|event| event.weight).sum()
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

/// X' r, by a sweep whose input is zeros.
fn transposed(sweep: Sweep, r: &[f64]) -> Result<Batch> {
    let lanes = sweep.inputs[0].lanes;
    let copy = |Block { rows, buffers: [out, ..], .. }: Block, (): &mut ()| {
        out.copy_from_slice(&r[rows.start * lanes..rows.end * lanes]);
    };
    Ok(sweep.run(&mut [], copy)?.0)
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
        let [walk, products] = self.gram_costs(0);
        let pass = costs.pass + ROW_NS[0] * self.kept.len() as f64;
        let sweep = self.products_cost(LANES) / SHARING[usize::from(self.is_sparse())];
        Costs { pass, sweep, gram_entry: 2.0 * walk.min(products) / (size * size), ..costs }
    }

    fn products_cost(&self, count: usize) -> f64 {
        let (pass, rows) = (self.design().costs().pass, self.kept.len() as f64);
        if count > 1 { 1.5 * pass + ROW_NS[1] * rows } else { pass + ROW_NS[0] * rows }
    }

    fn keeps_hessian(&self) -> bool {
        let [walk, products] = self.gram_costs(0);
        let Ok(hessian) = &self.hessian else { return false };
        if walk.min(products) < KEPT_PASSES * self.products_cost(LANES) {
            return false;
        }
        let (moves, total) = (self.drift(hessian), self.event_weight());
        let mean = dot(&moves, &hessian.expected) / total;
        weighted_square(&moves, &hessian.expected) / total - mean * mean < KEPT_DRIFT.powi(2)
    }

    fn wants_all_columns(&self, chosen: usize, alphas_left: usize) -> bool {
        let (design, blocks) = (self.data.design, alphas_left as f64 / LANES as f64);
        let (all, known) = (design.n_columns(), self.places.len());
        let cost = self.entry_cost(design) * (all * all - known * known) as f64 / 2.0;
        let pays = cost <= EXTENSION_PASSES * blocks * design.costs().pass;
        pays && LEAST_SHARE * chosen >= all && self.keeps_hessian()
    }

    fn score_margin(&self) -> f64 {
        SCORE_MARGIN
    }

    /// To second order a share s costs s^2 times Pearson's statistic. That is below s times this result for any
    /// s at which the latter is within the gap.
    fn shrinking_cost(&self, loss: f64, gap: f64) -> f64 {
        self.hessian.as_ref().map_or(loss, |hessian| loss.min((hessian.pearson * gap).sqrt()))
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        let mut z = self.data.offsets.map_or_else(|| vec![0.0; self.kept.len()], <[f64]>::to_vec);
        let (loss, curvature) = (self.sets.loss::<1>(&mut z)?[0], self.event_weight());
        Ok(InterceptFit { loss, curvature, ..InterceptFit::default() })
    }

    fn restrict(&mut self, columns: &[usize]) -> Result<()> {
        if self.working_set != columns {
            (self.narrowed, self.latest, self.by_columns) = Default::default();
            if self.narrows_to(columns.len()) {
                self.narrowed = self.data.design.take_columns(columns)?;
            }
            let places = self.narrowed.as_ref().map(|_| (0..columns.len()).collect());
            (self.places, self.working_set) =
                (places.unwrap_or(columns.to_vec()), columns.to_vec());
        }
        Ok(())
    }

    fn compensate(&mut self) {
        self.latest = None;
        (self.compensated, self.narrowed, self.places) = (true, None, self.working_set.clone());
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        self.latest = None;
        let found = self.evaluated(points)?;
        self.keep(&found.scores, found.lanes, watched);
        let product = self.transposed(self.design(), &found.slopes, found.lanes)?;
        let (losses, curvature) = (self.latest.insert(found).losses, self.event_weight());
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
        if self.narrowed.is_some() && self.is_by_columns() {
            // These are quick to compute again, and products need their room.
            self.latest = None;
        }
        self.hessian = Hessian::new(&self.sets, z, damping);
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        self.hessian_rows(known)
    }

    fn diagonal(&self) -> Result<GramDiagonal> {
        self.diagonal_bound()
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let ((mut u, lanes), hessian) =
            (self.moves(directions.iter().map(|own| own.0))?, self.hessian()?);
        by_lanes!(lanes, hessian.multiply(&self.sets, &mut u))?;
        let product = self.transposed(self.design(), &u, lanes)?;
        Ok((0..directions.len()).map(|lane| self.on_working_set(&product, lane)).collect())
    }

    fn dual_sums(&mut self, moves: &[Move], watch: bool) -> Result<(Vec<DualSums>, Batch)> {
        self.dual_points(moves, watch)
    }

    fn sparse_model(&self) -> Result<Option<SparseModel<'_>>> {
        let hessian = self.hessian()?;
        if !self.is_sparse() || hessian.damping > 0.0 {
            return Ok(None);
        }
        let columns =
            self.by_columns.get_or_init(|| SparseColumns::new(self.design(), &self.places));
        let SparseColumns { starts, entries } = columns.as_ref().map_err(Clone::clone)?;
        let multiply = Box::new(|u: &mut [f64]| hessian.multiply::<LANES>(&self.sets, u));
        Ok(Some(SparseModel { starts, entries, bound: &hessian.expected, multiply }))
    }

    fn check_finite(&self) -> Result<()> {
        self.data.design.check_finite()
    }

    fn recedes(&self, direction: &[f64]) -> Result<bool> {
        let sums = Data { intercept: true, ..self.data }.moments()?;
        let size = |(by, &j): (&f64, &usize)| by.abs() * sums.square(j, true).sqrt();
        let sizes: Vec<f64> = direction.iter().zip(&self.working_set).map(size).collect();
        let least = RECESSION_SLACK * sizes.iter().fold(0.0, |most, size| size.max(most));
        let own = direction.iter().zip(sizes).map(|(by, size)| by * f64::from(size > least));
        let moves = self.multiply([&own.collect::<Vec<_>>()[..]].into_iter())?.0;
        // Among nearly dependent columns the small parts are needed too.
        Ok(self.sets.recedes(&moves, RECESSION_SLACK)?
            || self.sets.recedes(&self.multiply([direction].into_iter())?.0, RECESSION_SLACK)?)
    }
}
