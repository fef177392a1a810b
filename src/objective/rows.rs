//! Sums taken by passing over rows in memory.

use fearless_simd::prelude::*;

use super::data::{Data, PerLane, add_intercepts, by_row, totals_of, weigh};
use super::row_loss::RowLoss;
use super::{
    Access, ColumnAccess, Curvature, DualSums, Evaluation, GramDiagonal, GramRows, HessianPoint,
    InterceptFit, Move, Point, Properties, Sums, Work,
};
use crate::design::{
    Batch, Block, Centring, Costs, Dense, Design, GramRequest, Sweep, column_moments, gram,
};
use crate::kernels::{LANES, compensated, load_padded, store_partial, vectorised};
use crate::losses::HeavyTail;
use crate::runtime::{Monitor, Result, filled};

/// What a pass computes of each row.
pub trait RowModel: Send + Sync {
    /// If it is not that of the loss.
    const CURVATURE: Option<Curvature> = None;

    /// Turns z, in the first buffer, into l', and writes l and l'' to the next two.
    fn derivatives(&self, data: &Data, block: &mut Block, watched: usize);

    /// Turns z into l', for the rows from `first` on.
    fn slopes(&self, data: &Data, first: usize, targets: &[f64], z: &mut [f64]);

    /// Writes D. `kept` is what the passes wrote to their blocks' `output`.
    fn curvatures(&self, data: &Data, point: HessianPoint, kept: &[f64], out: &mut [f64]);

    /// Turns `end` into the loss, makes `dual` final, and writes the Fenchel-Young `gap`.
    fn gaps(&self, data: &Data, block: DualBlock);
}

/// Some rows at the end of a move.
pub struct DualBlock<'a> {
    pub weights: &'a [f64],
    pub curvatures: &'a [f64],
    /// These five have an entry for each lane of each row.
    pub targets: &'a [f64],
    pub dual: &'a mut [f64],
    pub end: &'a mut [f64],
    pub gap: &'a mut [f64],
    pub scratch: [&'a mut [f64]; 2],
    pub output: &'a mut [f64],
    /// See [`DualSums::clamped`].
    pub clamped: &'a mut PerLane,
}

pub struct RowSums<'a, M = RowLoss> {
    data: Data<'a>,
    pub model: M,
    monitor: &'a Monitor<'a>,
    centres: Vec<f64>,
    working_set: Vec<usize>,
    /// The columns of the working set alone, where that pays.
    narrowed: Option<Box<dyn Design + 'a>>,
    /// Where each column of the working set stands in the matrix that passes read.
    places: Vec<usize>,
    /// D, and the number that the model keeps of each row. Both are empty for least squares.
    curvatures: Vec<f64>,
    pub kept: Vec<f64>,
    compensated: bool,
}

/// Points in the layout of a pass.
struct Inputs {
    coefs: Batch,
    intercepts: PerLane,
}

impl<'a> RowSums<'a> {
    pub fn new(data: Data<'a>, monitor: &'a Monitor<'a>) -> Result<Self> {
        Self::about(data, RowLoss, data.centres(), monitor)
    }
}

impl<'a, M: RowModel> RowSums<'a, M> {
    /// Squares the columns about these `centres`. All start in the working set.
    pub fn about(
        data: Data<'a>,
        model: M,
        centres: Vec<f64>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let len = if data.loss.is_quadratic() { 0 } else { data.targets.len() };
        let working_set: Vec<usize> = (0..data.design.n_columns()).collect();
        Ok(Self {
            data,
            model,
            monitor,
            centres,
            compensated: false,
            places: working_set.clone(),
            working_set,
            narrowed: None,
            curvatures: filled(0.0, len)?,
            kept: filled(0.0, len)?,
        })
    }

    fn design(&self) -> &dyn Design {
        self.narrowed.as_deref().unwrap_or(self.data.design)
    }

    fn curvatures(&self) -> &[f64] {
        if self.curvatures.is_empty() { self.data.weights } else { &self.curvatures }
    }

    fn inputs<'p>(
        &self,
        points: impl ExactSizeIterator<Item = (&'p [f64], f64)>,
    ) -> Result<Inputs> {
        let coefs = Batch::zeros(points.len(), self.design().n_columns())?;
        let mut inputs = Inputs { coefs, intercepts: [0.0; LANES] };
        for (lane, (coef, mut intercept)) in points.enumerate() {
            self.places.iter().zip(coef).for_each(|(&j, &w)| inputs.coefs.set(lane, j, w));
            if self.compensated {
                let pairs = self.working_set.iter().zip(coef).map(|(&j, &w)| (self.centres[j], w));
                intercept = compensated::dot(intercept, pairs);
            }
            inputs.intercepts[lane..].fill(intercept);
        }
        Ok(inputs)
    }

    fn centring(&self) -> Centring<'_> {
        Centring(self.compensated.then_some(&self.centres))
    }

    fn sweep<'s>(
        &'s self,
        [forward, backward]: [&'s dyn Design; 2],
        inputs: &'s [&Batch],
    ) -> Sweep<'s> {
        let centring = if forward.n_columns() > 0 { self.centring() } else { Centring(None) };
        let (weights, monitor) = (self.data.weights, self.monitor);
        Sweep { forward, inputs, backward, weights, centring, monitor }
    }

    /// The sum of r: `plain`, unless the pass has it with more digits.
    fn sum_of(&self, product: &Batch, lane: usize, plain: f64) -> f64 {
        if self.compensated { product.get(lane, self.centres.len()) } else { plain }
    }

    fn on_working_set(&self, product: &Batch, lane: usize, intercept: f64) -> Point {
        let (centring, intercept) = (self.centring(), self.sum_of(product, lane, intercept));
        let entry = |&j: &usize| product.get(lane, j) + centring.of(j) * intercept;
        Point { coef: self.places.iter().map(entry).collect(), intercept }
    }

    /// X' l', and the sums of l', l and l''.
    fn derivatives(
        &self,
        design: &dyn Design,
        inputs: &Inputs,
        watched: usize,
        kept: &mut [f64],
    ) -> Result<(Batch, Vec<[PerLane; 3]>)> {
        let (data, lanes) = (&self.data, inputs.coefs.lanes);
        self.sweep([design; 2], &[&inputs.coefs]).run(kept, |mut block, totals| {
            add_intercepts(
                block.buffers[0],
                lanes,
                &inputs.intercepts,
                data.offsets_of(&block.rows),
            );
            self.model.derivatives(data, &mut block, watched);
            let Block { rows, buffers: [slope, value, curvature, ..], .. } = block;
            weigh(&data.weights[rows], lanes, [slope, value, curvature], totals);
        })
    }

    /// The means of l', l and l'' with no columns.
    pub fn at_intercept(&self, intercept: f64) -> Result<[f64; 3]> {
        let nothing = Dense::<f64>::new(Vec::new(), self.data.targets.len(), 0, false);
        let inputs = Inputs { coefs: Batch::zeros(1, 0)?, intercepts: [intercept; LANES] };
        Ok(totals_of(&self.derivatives(&nothing, &inputs, 0, &mut [])?.1, 1, 0))
    }

    fn working_centres(&self) -> Vec<f64> {
        self.working_set.iter().map(|&j| self.centres[j]).collect()
    }
}

/// What a task of the dual pass has summed.
#[derive(Default)]
struct DualTotals {
    /// Of t, the loss, its gap and t^2.
    sums: [PerLane; 4],
    clamped: PerLane,
    near_boundary: [bool; LANES],
}

impl<M: RowModel> Sums for RowSums<'_, M> {
    fn properties(&self) -> Properties {
        let Data { design, loss, intercept, .. } = self.data;
        let of_loss = Properties::of(loss, design.n_rows(), intercept, design.precision());
        let curvature = M::CURVATURE.unwrap_or(of_loss.curvature);
        Properties {
            curvature,
            access: Access::Columns,
            is_compensated: self.compensated,
            ..of_loss
        }
    }

    fn costs(&self) -> Costs {
        self.design().costs()
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        let data = self.data;
        let means = data.intercept.then(|| {
            (data.mean_of(data.targets), data.offsets.map(|offsets| data.mean_of(offsets)))
        });
        InterceptFit::new(data.loss, means, |intercept| self.at_intercept(intercept))
    }

    fn restrict(&mut self, columns: &[usize]) -> Result<()> {
        if self.working_set != columns {
            self.narrowed = None;
            if columns.len() < self.data.design.n_columns() && !self.compensated {
                self.narrowed = self.data.design.take_columns(columns)?;
            }
            self.working_set = columns.to_vec();
            self.places = match self.narrowed {
                Some(_) => (0..columns.len()).collect(),
                None => columns.to_vec(),
            };
        }
        Ok(())
    }

    fn compensate(&mut self) {
        (self.compensated, self.narrowed, self.places) = (true, None, self.working_set.clone());
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        let inputs = self.inputs(points.iter().map(|point| point.parts()))?;
        let mut kept = std::mem::take(&mut self.kept);
        let (product, totals) = self.derivatives(self.design(), &inputs, watched, &mut kept)?;
        self.kept = kept;
        let evaluation = |lane| {
            let [slope, loss, curvature] = totals_of(&totals, product.lanes, lane);
            Evaluation { loss, gradient: self.on_working_set(&product, lane, slope), curvature }
        };
        Ok((0..points.len()).map(evaluation).collect())
    }

    fn set_hessian_point(&mut self, point: HessianPoint) {
        match point {
            _ if self.curvatures.is_empty() => (),
            HessianPoint::Weights => self.curvatures.copy_from_slice(self.data.weights),
            _ => self.model.curvatures(&self.data, point, &self.kept, &mut self.curvatures),
        }
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        let (centres, weights) = (self.working_centres(), self.curvatures());
        let (columns, from) = (&self.places, GramRows::first(known));
        let request = GramRequest { columns, centres: &centres, weights, target: None, from };
        Ok(GramRows { rows: gram(self.design(), &request, self.monitor)?, centres })
    }

    fn diagonal(&self) -> Result<GramDiagonal> {
        let (centres, total) = (self.working_centres(), self.curvatures().iter().sum());
        let read = if self.narrowed.is_some() { &centres } else { &self.centres };
        let moments = column_moments(self.design(), self.curvatures(), read)?;
        let moments = self.places.iter().map(|&j| moments[j]).collect();
        Ok(GramDiagonal { centres, total, moments, precision: self.data.design.precision() })
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let inputs = self.inputs(directions.iter().copied())?;
        let lanes = inputs.coefs.lanes;
        let (product, totals) =
            self.sweep([self.design(); 2], &[&inputs.coefs]).run(&mut [], |block, totals| {
                let Block { rows, buffers: [u, ..], .. } = block;
                add_intercepts(u, lanes, &inputs.intercepts, None);
                weigh(&self.curvatures()[rows], lanes, [u], totals);
            })?;
        let of = |lane| self.on_working_set(&product, lane, totals_of(&totals, lanes, lane)[0]);
        Ok((0..directions.len()).map(of).collect())
    }

    fn dual_sums(&mut self, moves: &[Move], watch: bool) -> Result<(Vec<DualSums>, Batch)> {
        let starts = self.inputs(moves.iter().map(|step| step.start.parts()))?;
        let deltas = self.inputs(moves.iter().map(|step| step.delta.parts()))?;
        let mut kept = std::mem::take(&mut self.kept);
        let (data, lanes, inputs) =
            (&self.data, starts.coefs.lanes, [&starts.coefs, &deltas.coefs]);
        let visit = |block: Block, totals: &mut DualTotals| {
            let Block { rows, buffers: [dual, u, end, slope, gap, scratch], output } = block;
            let weights = &data.weights[rows.clone()];
            let curvatures = &self.curvatures()[rows.clone()];
            add_intercepts(dual, lanes, &starts.intercepts, data.offsets_of(&rows));
            add_intercepts(u, lanes, &deltas.intercepts, None);
            let targets = data.spread_targets(rows.clone(), scratch);
            slope.copy_from_slice(dual);
            self.model.slopes(data, rows.start, targets, slope);
            vectorised!(simd => for at in (0..dual.len()).step_by(LANES) {
                let curvature = by_row(simd, curvatures, lanes, at) / by_row(simd, weights, lanes, at);
                let step = load_padded(simd, u, at);
                store_partial(load_padded(simd, dual, at) + step, end, at);
                store_partial(curvature.mul_add(step, load_padded(simd, slope, at)), dual, at);
            });
            for (k, (dual, slope)) in dual.iter().zip(&*slope).enumerate().take_while(|_| watch) {
                // A row without weight has a NaN here, which fails the comparison.
                totals.near_boundary[k % lanes] |=
                    dual / slope < 0.5 && data.loss.recession_direction(targets[k]) != 0.0;
            }
            let (clamped, scratch) = (&mut totals.clamped, [&mut *slope, u]);
            let block = DualBlock {
                weights,
                curvatures,
                targets,
                dual,
                end,
                gap,
                scratch,
                output,
                clamped,
            };
            self.model.gaps(data, block);
            vectorised!(_ => slope.iter_mut().zip(&*dual).for_each(|(square, t)| *square = t * t));
            weigh(weights, lanes, [dual, end, gap, slope], &mut totals.sums);
        };
        let (mut product, tasks) =
            self.sweep([self.design(), data.design], &inputs).run(&mut kept, visit)?;
        self.kept = kept;

        let five =
            |&DualTotals { sums: [a, b, c, d], clamped, .. }: &DualTotals| [a, b, c, d, clamped];
        let totals: Vec<_> = tasks.iter().map(five).collect();
        let sums = |lane| {
            let [slope, loss, loss_gap, slope_square, clamped] = totals_of(&totals, lanes, lane);
            let near_boundary = tasks.iter().any(|task| task.near_boundary[lane]);
            let intercept_gradient = self.sum_of(&product, lane, slope);
            DualSums { loss, loss_gap, clamped, slope_square, intercept_gradient, near_boundary }
        };
        let sums: Vec<DualSums> = (0..moves.len()).map(sums).collect();
        if self.compensated {
            let centred = std::mem::replace(&mut product, Batch::zeros(lanes, self.centres.len())?);
            for (lane, own) in sums.iter().enumerate() {
                for (j, (entry, centre)) in centred.lane(lane).zip(&self.centres).enumerate() {
                    product.set(lane, j, entry + centre * own.intercept_gradient);
                }
            }
        }
        Ok((sums, product))
    }

    fn columns(&self) -> Result<Option<ColumnAccess<'_>>> {
        Ok(Some((self.design().columns()?, &self.places, self.curvatures())))
    }

    fn check_finite(&self) -> Result<()> {
        self.data.design.check_finite()
    }

    fn with_heavy_tails(&self, work: Work) -> Result<()> {
        let direction = |&y: &f64| self.data.loss.recession_direction(y);
        let targets: Vec<f64> = self.data.targets.iter().map(direction).collect();
        let data = Data { loss: &HeavyTail, targets: &targets, offsets: None, ..self.data };
        work(&mut RowSums::about(data, RowLoss, self.centres.clone(), self.monitor)?)
    }
}
