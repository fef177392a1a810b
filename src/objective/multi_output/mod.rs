//! The sums of a multinomial fit.

mod curvature;
mod parametrisation;
mod passes;

use ndarray::{Array2, s};
pub use parametrisation::Parametrisation;

use super::{
    Data, DualSums, Evaluation, GramDiagonal, GramRows, HessianPoint, InterceptFit, LinearMap,
    Move, Point, Properties, Sums, Work,
};
use crate::design::{BORDER, Batch, Centring, Costs, DENSE_GRAM_NS, Design};
use crate::kernels::{Buffer, LANES, sum};
use crate::losses::softmax;
use crate::runtime::{Monitor, Result, zeros};

/// A coefficient of the working set.
#[derive(Clone, Copy)]
struct Place {
    class: usize,
    /// Where its column stands in the matrix that passes read; `None` for an intercept.
    column: Option<usize>,
}

pub struct Multinomial<'a> {
    /// The targets are class numbers.
    data: Data<'a>,
    origin: &'a Parametrisation,
    monitor: &'a Monitor<'a>,
    centres: Vec<f64>,
    working_set: Vec<usize>,
    places: Vec<Place>,
    /// The columns of the matrix that passes read, and that matrix unless it is X.
    columns: Vec<usize>,
    narrowed: Option<Box<dyn Design + 'a>>,
    /// Each row's probabilities at the Hessian point, and at the candidate for it.
    probabilities: Buffer,
    candidate: Buffer,
    /// The sum of each row's at the Hessian point, which under heavy tails is not 1.
    totals: Vec<f64>,
    /// Whether passes are about the centres.
    compensated: bool,
    /// Whether the loss is [`softmax::heavy_tails`].
    has_heavy_tails: bool,
}

impl<'a> Multinomial<'a> {
    pub fn new(
        data: Data<'a>,
        origin: &'a Parametrisation,
        centres: Vec<f64>,
        monitor: &'a Monitor<'a>,
    ) -> Result<Self> {
        let len = data.targets.len() * origin.log_frequencies.len().next_multiple_of(LANES);
        let (probabilities, candidate) = (Buffer::zeros(len)?, Buffer::zeros(len)?);
        Ok(Self {
            data,
            origin,
            monitor,
            centres,
            working_set: Vec::new(),
            places: Vec::new(),
            columns: Vec::new(),
            narrowed: None,
            probabilities,
            candidate,
            totals: vec![0.0; data.targets.len()],
            compensated: false,
            has_heavy_tails: false,
        })
    }

    fn n_classes(&self) -> usize {
        self.origin.log_frequencies.len()
    }

    /// The vectors that hold a row's classes.
    fn depth(&self) -> usize {
        self.n_classes().div_ceil(LANES)
    }

    fn centring(&self) -> Centring<'_> {
        Centring(self.compensated.then_some(&self.centres))
    }

    /// What is left of a column's mean in a pass.
    fn mean_in_pass(&self, column: usize) -> f64 {
        self.origin.means[column] - self.centring().of(column)
    }

    /// The cost of an entry of the Hessian, and whether to form it by pairs of classes.
    fn gram_entry(&self) -> (f64, bool) {
        let (own, n) = (self.design().costs(), self.data.targets.len() as f64);
        let (classes, size) = (self.n_classes() as f64, self.places.len().max(1) as f64);
        // Each pair of classes weighs the rows and packs its columns anew. All at once, X counts as dense.
        let packing = own.pass / 2.0 + 2.0 * n + 2000.0;
        let by_pairs = 1.5 * own.gram_entry + classes * classes * packing / (size * size);
        let reading =
            2.0 * (classes * packing + n * (size + self.columns.len() as f64)) / (size * size);
        let at_once = DENSE_GRAM_NS * n * (1.0 + 1.0 / classes) + reading;
        if by_pairs <= 1.5 * at_once { (by_pairs, true) } else { (at_once, false) }
    }

    fn design(&self) -> &dyn Design {
        self.narrowed.as_deref().unwrap_or(self.data.design)
    }
}

impl Sums for Multinomial<'_> {
    fn properties(&self) -> Properties {
        let (design, others) = (self.data.design, self.n_classes() - 1);
        let plain =
            Properties::of(self.data.loss, design.n_rows() * others, false, design.precision());
        Properties { is_compensated: self.compensated, ..plain }
    }

    fn classes(&self) -> Option<(&Parametrisation, &[usize])> {
        Some((self.origin, &self.working_set))
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        Ok(self.origin.intercept_fit())
    }

    fn compensate(&mut self) {
        self.places
            .iter_mut()
            .for_each(|place| place.column = place.column.map(|k| self.columns[k]));
        (self.compensated, self.narrowed) = (true, None);
        self.columns = (0..self.origin.means.len()).collect();
    }

    fn restrict(&mut self, coefficients: &[usize]) -> Result<()> {
        let d = self.origin.means.len();
        let mut used = vec![false; d + 1];
        coefficients.iter().for_each(|index| used[index % (d + 1)] = true);
        let columns: Vec<usize> = (0..d).filter(|&j| used[j]).collect();
        if columns != self.columns || self.narrowed.is_none() {
            self.narrowed = None;
            if columns.len() < d && !self.compensated {
                self.narrowed = self.data.design.take_columns(&columns)?;
            }
            self.columns = if self.narrowed.is_some() { columns } else { (0..d).collect() };
        }
        let place = |&index: &usize| Place {
            class: index / (d + 1),
            column: self.columns.binary_search(&(index % (d + 1))).ok(),
        };
        (self.places, self.working_set) =
            (coefficients.iter().map(place).collect(), coefficients.to_vec());
        Ok(())
    }

    fn costs(&self) -> Costs {
        let own = self.design().costs();
        let pass = self.depth() as f64 * (own.pass + 10.0 * self.data.targets.len() as f64);
        Costs { pass, sweep: 3.0 * pass, gram_entry: self.gram_entry().0, workspace: own.workspace }
    }

    fn products_cost(&self, count: usize) -> f64 {
        count as f64 * self.costs().pass
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        let mut candidate = std::mem::take(&mut self.candidate);
        let evaluation = |(k, point): (usize, &&Point)| {
            self.derivatives(&point.coef, if k == watched { &mut candidate } else { &mut [] })
        };
        let evaluations = points.iter().enumerate().map(evaluation).collect();
        self.candidate = candidate;
        evaluations
    }

    fn set_hessian_point(&mut self, anchor: HessianPoint) {
        // Damping mixes each row's probabilities with even ones.
        let (classes, width) = (self.n_classes(), self.depth() * LANES);
        let even =
            if let HessianPoint::Loss { damping, .. } = anchor { damping.min(1.0) } else { 1.0 };
        self.probabilities.copy_from_slice(&self.candidate);
        if self.has_heavy_tails {
            let rows = self.probabilities.chunks_exact_mut(width).zip(self.data.targets);
            rows.for_each(|(row, &y)| softmax::heavy_tail_curvatures(row, y as usize));
        }
        for row in self.probabilities.chunks_exact_mut(width).filter(|_| even > 0.0) {
            row[..classes].iter_mut().for_each(|p| *p = (1.0 - even) * *p + even / classes as f64);
        }
        self.totals = self.probabilities.chunks_exact(width).map(sum).collect();
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        if self.gram_entry().1 {
            return self.gram_by_pairs(known);
        }
        let (size, first) = (self.places.len(), BORDER + known - GramRows::first(known));
        let mut rows = zeros(first + size - known, BORDER + size)?;
        rows.slice_mut(s![first.., BORDER..])
            .assign(&self.gram_at_once(&Vec::from_iter(0..size), known)?);
        if known == 0 {
            rows[(0, 0)] = 1.0;
        }
        Ok(GramRows { centres: vec![0.0; size], rows })
    }

    fn hessian_on(&self, positions: &[usize]) -> Result<Option<Array2<f64>>> {
        let cost = DENSE_GRAM_NS * (self.data.targets.len() * positions.len()) as f64;
        (cost < self.costs().pass).then(|| self.gram_at_once(positions, 0)).transpose()
    }

    fn diagonal(&self) -> Result<GramDiagonal> {
        self.diagonal_by_class()
    }

    fn preconditioner(
        &self,
        ridge: &dyn Fn(usize) -> f64,
        scales: &[f64],
    ) -> Result<Option<LinearMap<'_>>> {
        self.block_preconditioner((0..scales.len()).map(ridge).collect(), scales.to_vec()).map(Some)
    }

    fn check_finite(&self) -> Result<()> {
        self.data.design.check_finite()
    }

    fn with_heavy_tails(&self, work: Work) -> Result<()> {
        let plain = Multinomial::new(self.data, self.origin, self.centres.clone(), self.monitor)?;
        work(&mut Multinomial { has_heavy_tails: true, ..plain })
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        directions.iter().map(|direction| self.hessian_product(direction.0)).collect()
    }

    fn dual_sums(
        &mut self,
        moves: &[Move],
        watch_boundary: bool,
    ) -> Result<(Vec<DualSums>, Batch)> {
        let (mut sums, mut gradients) =
            (Vec::new(), Batch::zeros(moves.len(), self.origin.n_coefficients())?);
        for (lane, step) in moves.iter().enumerate() {
            sums.push(self.dual_sum(step, watch_boundary, &mut |index, value| {
                gradients.set(lane, index, value)
            })?);
        }
        Ok((sums, gradients))
    }
}
