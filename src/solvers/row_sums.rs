//! Sums taken by passing over rows in memory.

use fearless_simd::prelude::*;

use super::barrier::{Aim, Barrier, Progress};
use super::data::{Data, PerLane, add_intercepts, by_row, totals_of, weigh};
use super::intercept::best_intercept;
use super::sums::{
    Anchor, ColumnAccess, DualSums, Evaluation, GramDiagonal, GramRows, Interior, Move, Point,
    RowAccess, Sums,
};
use crate::design::{
    Batch, Block, Centring, Costs, Dense, Design, GramRequest, Sweep, column_moments, gram, predict,
};
use crate::kernels::{
    LANES, add_scaled, compensated, load, load_padded, splat, store, store_partial, vectorised,
};
use crate::losses::Scale;
use crate::runtime::{Monitor, Result, filled};

pub struct RowSums<'a> {
    data: Data<'a>,
    monitor: &'a Monitor<'a>,
    centres: Vec<f64>,
    focus: Vec<usize>,
    /// The columns in focus alone, where that pays.
    narrowed: Option<Box<dyn Design + 'a>>,
    /// Where each column in focus stands in the matrix that passes read.
    places: Vec<usize>,
    /// D, and the candidate for it. Both stay empty for a quadratic loss, where D is the weights.
    /// For a piecewise loss the candidate is z, since the blur is not known yet.
    anchored: Vec<f64>,
    candidate: Vec<f64>,
    barrier: Option<Barrier<'a>>,
    purifies: bool,
    /// Whether passes are about the centres.
    compensated: bool,
}

/// Points in the layout of a pass.
struct Inputs {
    coefs: Batch,
    intercepts: PerLane,
}

impl Inputs {
    fn new<'p>(
        points: impl ExactSizeIterator<Item = (&'p [f64], f64)>,
        places: &[usize],
        width: usize,
    ) -> Result<Self> {
        let mut inputs =
            Self { coefs: Batch::zeros(points.len(), width)?, intercepts: [0.0; LANES] };
        for (lane, (coef, intercept)) in points.enumerate() {
            places.iter().zip(coef).for_each(|(&j, &w)| inputs.coefs.set(lane, j, w));
            inputs.intercepts[lane..].fill(intercept);
        }
        Ok(inputs)
    }
}

impl<'a> RowSums<'a> {
    /// All columns start in focus.
    pub fn new(data: Data<'a>, monitor: &'a Monitor<'a>) -> Result<Self> {
        Self::about(data, data.centres(), monitor)
    }

    /// Squares the columns about these `centres`.
    pub fn about(data: Data<'a>, centres: Vec<f64>, monitor: &'a Monitor<'a>) -> Result<Self> {
        let len = if data.loss.is_quadratic() { 0 } else { data.targets.len() };
        let focus: Vec<usize> = (0..data.design.n_columns()).collect();
        Ok(Self {
            data,
            monitor,
            centres,
            barrier: None,
            purifies: false,
            compensated: false,
            places: focus.clone(),
            focus,
            narrowed: None,
            anchored: filled(0.0, len)?,
            candidate: filled(0.0, len)?,
        })
    }

    fn design(&self) -> &dyn Design {
        self.narrowed.as_deref().unwrap_or(self.data.design)
    }

    fn curvatures(&self) -> &[f64] {
        if self.anchored.is_empty() { self.data.weights } else { &self.anchored }
    }

    fn inputs<'p>(
        &self,
        points: impl ExactSizeIterator<Item = (&'p [f64], f64)>,
    ) -> Result<Inputs> {
        let about_centres = |(coef, intercept): (&'p [f64], f64)| match self.centring().0 {
            None => (coef, intercept),
            Some(centres) => {
                let pairs = self.focus.iter().zip(coef).map(|(&j, &w)| (centres[j], w));
                (coef, compensated::dot(intercept, pairs))
            }
        };
        Inputs::new(points.map(about_centres), &self.places, self.design().n_columns())
    }

    fn centring(&self) -> Centring<'_> {
        Centring(self.compensated.then_some(&self.centres))
    }

    fn sweep<'s>(
        &'s self,
        forward: &'s dyn Design,
        inputs: &'s [&'s Batch],
        backward: &'s dyn Design,
    ) -> Sweep<'s> {
        let centring = if forward.n_columns() > 0 { self.centring() } else { Centring(None) };
        let (weights, monitor) = (self.data.weights, self.monitor);
        Sweep { forward, inputs, backward, weights, centring, monitor }
    }

    /// The sum of r: `plain`, unless the pass has it with more digits.
    fn sum_of(&self, product: &Batch, lane: usize, plain: f64) -> f64 {
        if self.compensated { product.get(lane, self.centres.len()) } else { plain }
    }

    fn in_focus(&self, product: &Batch, lane: usize, intercept: f64) -> Point {
        let (centring, intercept) = (self.centring(), self.sum_of(product, lane, intercept));
        let entry = |&j: &usize| product.get(lane, j) + centring.of(j) * intercept;
        Point { coef: self.places.iter().map(entry).collect(), intercept }
    }

    /// X' l', and the sums of l', l and l''. `curvatures` gets the weighted l'' of one lane.
    fn derivatives(
        &self,
        design: &dyn Design,
        inputs: &Inputs,
        watched: usize,
        curvatures: &mut [f64],
    ) -> Result<(Batch, Vec<[PerLane; 3]>)> {
        let (data, lanes) = (&self.data, inputs.coefs.lanes);
        let piecewise = self.is_piecewise();
        self.sweep(design, &[&inputs.coefs], design).run(curvatures, |block, totals| {
            let Block { rows, buffers: [z, value, curvature, scratch, ..], output } = block;
            add_intercepts(
                z,
                lanes,
                &inputs.intercepts,
                data.offsets.map(|offsets| &offsets[rows.clone()]),
            );
            let mut keep = |values: &[f64]| {
                output
                    .iter_mut()
                    .zip(values.chunks_exact(lanes))
                    .for_each(|(out, row)| *out = row[watched]);
            };
            if piecewise {
                keep(z);
            }
            match &self.barrier {
                Some(barrier) => barrier.slopes_in_place(rows.start, z),
                None => data.loss.derivatives(
                    data.spread_targets(rows.clone(), scratch),
                    z,
                    value,
                    curvature,
                ),
            }
            weigh(&data.weights[rows], lanes, [z, value, curvature], totals);
            if !piecewise {
                keep(curvature);
            }
        })
    }

    /// The means of l', l and l'' with no columns.
    pub fn at_intercept(&self, intercept: f64) -> Result<[f64; 3]> {
        let nothing = Dense::<f64>::new(Vec::new(), self.n_rows(), 0, false);
        let inputs = Inputs { coefs: Batch::zeros(1, 0)?, intercepts: [intercept; LANES] };
        Ok(totals_of(&self.derivatives(&nothing, &inputs, 0, &mut [])?.1, 1, 0))
    }

    fn focused_centres(&self) -> Vec<f64> {
        self.focus.iter().map(|&j| self.centres[j]).collect()
    }
}

impl Sums for RowSums<'_> {
    fn n_rows(&self) -> usize {
        self.data.targets.len()
    }

    fn has_intercept(&self) -> bool {
        self.data.intercept
    }

    fn precision(&self) -> f64 {
        self.data.design.precision()
    }

    fn classifies(&self) -> bool {
        self.data.loss.scale() == Scale::Margin
    }

    fn can_recede(&self) -> bool {
        self.data.loss.recedes(0.0)
    }

    fn compensate(&mut self) {
        (self.compensated, self.narrowed, self.places) = (true, None, self.focus.clone());
    }

    fn is_compensated(&self) -> bool {
        self.compensated
    }

    fn is_quadratic(&self) -> bool {
        self.data.loss.is_quadratic() || self.barrier.is_some()
    }

    fn is_piecewise(&self) -> bool {
        self.data.loss.pieces().is_some()
    }

    fn interior(&mut self) -> Option<&mut dyn Interior> {
        self.is_piecewise().then_some(self)
    }

    fn null_intercept(&self) -> Result<f64> {
        let data = self.data;
        let offset = data.offsets.map(|offsets| data.mean_of(offsets));
        best_intercept(data.loss, data.mean_of(data.targets), offset, |intercept| {
            self.at_intercept(intercept)
        })
    }

    fn null_loss(&self, intercept: f64) -> Result<(f64, f64)> {
        self.at_intercept(intercept).map(|[_, loss, curvature]| (loss, curvature))
    }

    fn check_gradient(&self, gradient: &Point) -> Result<()> {
        self.data.check_gradient(gradient)
    }

    fn focus(&mut self, columns: &[usize]) -> Result<()> {
        if self.focus != columns {
            self.narrowed = None;
            if columns.len() < self.data.design.n_columns() && !self.compensated {
                self.narrowed = self.data.design.take_columns(columns)?;
            }
            self.focus = columns.to_vec();
            self.places = if self.narrowed.is_some() {
                (0..columns.len()).collect()
            } else {
                columns.to_vec()
            };
        }
        Ok(())
    }

    fn costs(&self) -> Costs {
        self.design().costs()
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        let inputs = self.inputs(points.iter().map(|point| point.parts()))?;
        let mut candidate = std::mem::take(&mut self.candidate);
        let (product, totals) =
            self.derivatives(self.design(), &inputs, watched, &mut candidate)?;
        self.candidate = candidate;
        let evaluation = |lane| {
            let [slope, loss, curvature] = totals_of(&totals, product.lanes, lane);
            Evaluation { loss, gradient: self.in_focus(&product, lane, slope), curvature }
        };
        Ok((0..points.len()).map(evaluation).collect())
    }

    fn anchor(&mut self, anchor: Anchor) {
        let Anchor::Loss { blur, damping } = anchor else {
            let len = self.anchored.len();
            return self.anchored.copy_from_slice(&self.data.weights[..len]);
        };
        let mut anchored = std::mem::take(&mut self.anchored);
        anchored.copy_from_slice(
            self.barrier.as_ref().map_or(&self.candidate, |barrier| &barrier.curvatures),
        );
        let data = self.data;
        if let Some(pieces) = data.loss.pieces() {
            if self.barrier.is_none() {
                pieces.blur(data.targets, &mut anchored, blur);
            }
            weigh(data.weights, 1, [&mut anchored], &mut [[0.0; LANES]]);
        } else if damping > 0.0 && !anchored.is_empty() {
            add_scaled(&mut anchored, damping, data.weights);
        }
        self.anchored = anchored;
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        let centres = self.focused_centres();
        let from = GramRows::first(known);
        let request = GramRequest {
            columns: &self.places,
            centres: &centres,
            weights: self.curvatures(),
            target: None,
            from,
        };
        let rows = gram(self.design(), &request, self.monitor)?;
        Ok(GramRows { centres, rows })
    }

    fn rows(&self) -> Option<&dyn RowAccess> {
        Some(self)
    }

    fn curvature_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let (design, inputs) = (self.design(), self.inputs(directions.iter().copied())?);
        let lanes = inputs.coefs.lanes;
        let (product, totals) =
            self.sweep(design, &[&inputs.coefs], design).run(&mut [], |block, totals| {
                let Block { rows, buffers: [u, ..], .. } = block;
                add_intercepts(u, lanes, &inputs.intercepts, None);
                weigh(&self.curvatures()[rows], lanes, [u], totals);
            })?;
        Ok((0..directions.len())
            .map(|lane| self.in_focus(&product, lane, totals_of(&totals, lanes, lane)[0]))
            .collect())
    }

    fn dual_sums(
        &mut self,
        moves: &[Move],
        watch_boundary: bool,
    ) -> Result<(Vec<DualSums>, Batch)> {
        let starts = self.inputs(moves.iter().map(|step| step.start.parts()))?;
        let deltas = self.inputs(moves.iter().map(|step| step.delta.parts()))?;
        let mut ends = self
            .barrier
            .as_mut()
            .map(|barrier| std::mem::take(&mut barrier.predictions))
            .unwrap_or_default();
        let (data, lanes) = (&self.data, starts.coefs.lanes);
        let inputs = [&starts.coefs, &deltas.coefs];
        let sweep = self.sweep(self.design(), &inputs, data.design);
        let (product, tasks) = sweep.run(&mut ends, |block, (totals, [clamped, squares], near_boundary): &mut ([PerLane; 3], [PerLane; 2], [bool; LANES])| {
            let Block { rows, buffers: [z, u, end, slope, gap, scratch], output } = block;
            let (weights, curvatures) = (&data.weights[rows.clone()], &self.curvatures()[rows.clone()]);
            add_intercepts(z, lanes, &starts.intercepts, data.offsets.map(|offsets| &offsets[rows.clone()]));
            add_intercepts(u, lanes, &deltas.intercepts, None);
            let targets = data.spread_targets(rows.clone(), scratch);
            slope.copy_from_slice(z);
            match &self.barrier {
                Some(barrier) => barrier.slopes_in_place(rows.start, slope),
                None => data.loss.slopes_in_place(targets, slope),
            }
            vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
                let bend = by_row(simd, curvatures, lanes, at) / by_row(simd, weights, lanes, at);
                let step = load_padded(simd, u, at);
                store_partial(load_padded(simd, z, at) + step, end, at);
                store_partial(bend.mul_add(step, load_padded(simd, slope, at)), z, at);
            });
            if watch_boundary {
                for (k, (dual, slope)) in z.iter().zip(&*slope).enumerate() {
                    // A row without weight has a NaN here, which fails the comparison.
                    near_boundary[k % lanes] |= dual / slope < 0.5 && data.loss.recedes(targets[k]);
                }
            }
            if self.purifies && self.classifies() {
                slope.copy_from_slice(end);
                data.loss.derivatives(targets, slope, gap, u);
                for k in (0..z.len()).filter(|&k| u[k] == 0.0) {
                    let is_clear = (targets[k] * end[k] - 1.0).abs() > (z[k] - slope[k]).abs();
                    z[k] = if is_clear { slope[k] } else { z[k] };
                }
            }
            slope.copy_from_slice(z);
            if self.barrier.is_none() {
                data.loss.fenchel(targets, end, z, gap);
                vectorised!(simd => for at in (0..z.len()).step_by(LANES) {
                    let (weight, bend) = (by_row(simd, weights, lanes, at), by_row(simd, curvatures, lanes, at));
                    let moved = weight * (load_padded(simd, z, at) - load_padded(simd, slope, at));
                    let own = bend.simd_gt(0.0).select(moved * moved / bend, splat(simd, 0.0));
                    store(load(simd, clamped, 0) + own, clamped, 0);
                });
            } else {
                // The working set needs the model's own slopes, even where they certify nothing.
                output.copy_from_slice(end);
                data.loss.fenchel(targets, end, slope, gap);
                gap.iter_mut().zip(slope.iter().zip(&*z)).for_each(|(gap, (a, b))| *gap = if (a - b).abs() <= 1e-14 * a.abs() { *gap } else { f64::INFINITY });
            }
            vectorised!(_ => slope.iter_mut().for_each(|t| *t *= *t));
            weigh(weights, lanes, [slope], std::array::from_mut(squares));
            weigh(weights, lanes, [z, end, gap], totals);
        })?;
        if let Some(barrier) = &mut self.barrier {
            barrier.predictions = ends;
        }
        let totals: Vec<_> = tasks.iter().map(|&([a, b, c], [d, e], _)| [a, b, c, d, e]).collect();
        let sums = |lane| {
            let [slope, loss, loss_gap, clamped, slope_square] = totals_of(&totals, lanes, lane);
            let near_boundary = tasks.iter().any(|task| task.2[lane]);
            let intercept_gradient = self.sum_of(&product, lane, slope);
            DualSums { loss, loss_gap, clamped, slope_square, intercept_gradient, near_boundary }
        };
        let sums: Vec<DualSums> = (0..moves.len()).map(sums).collect();
        let Some(centres) = self.centring().0 else { return Ok((sums, product)) };
        let mut gradients = Batch::zeros(moves.len(), centres.len())?;
        for (lane, own) in sums.iter().enumerate() {
            let entries = product.lane(lane).zip(centres).enumerate();
            entries.for_each(|(j, (entry, centre))| {
                gradients.set(lane, j, entry + centre * own.intercept_gradient)
            });
        }
        Ok((sums, gradients))
    }
}

impl RowAccess for RowSums<'_> {
    fn diagonal(&self) -> Result<GramDiagonal> {
        let centres = self.focused_centres();
        let read = if self.narrowed.is_some() { &centres } else { &self.centres };
        let moments = column_moments(self.design(), self.curvatures(), read)?;
        let moments = self.places.iter().map(|&j| moments[j]).collect();
        Ok(GramDiagonal {
            centres,
            total: self.curvatures().iter().sum(),
            moments,
            precision: self.precision(),
        })
    }

    fn columns(&self) -> Result<Option<ColumnAccess<'_>>> {
        Ok(Some((self.design().columns()?, self.places.clone(), self.curvatures())))
    }
}

impl Interior for RowSums<'_> {
    fn has_kink(&self) -> bool {
        self.data.loss.is_kinked()
    }

    fn has_flat_side(&self) -> bool {
        self.data
            .loss
            .pieces()
            .is_some_and(|pieces| pieces.sides().iter().any(|side| side.upper == 0.0))
    }

    fn begin(&mut self, point: &Point, inflation: f64) -> Result<f64> {
        let inputs =
            Inputs::new([point.parts()].into_iter(), &self.places, self.design().n_columns())?;
        let mut z = filled(0.0, self.n_rows())?;
        predict(self.design(), None, &inputs.coefs, &mut z, self.monitor)?;
        add_intercepts(&mut z, 1, &inputs.intercepts, self.data.offsets);
        let (barrier, mu) = Barrier::new(
            self.data,
            self.data.loss.pieces().expect("the loss is piecewise"),
            z,
            inflation,
        )?;
        self.barrier = Some(barrier);
        Ok(mu)
    }

    fn purify(&mut self, purifies: bool) {
        self.purifies = purifies;
    }

    fn aim(&mut self, aim: Aim) {
        self.barrier.iter_mut().for_each(|barrier| barrier.aim(aim));
    }

    fn advance(&mut self) -> Progress {
        self.barrier.as_mut().expect("it has begun").advance()
    }

    fn save(&mut self) {
        self.barrier.iter_mut().for_each(Barrier::save);
    }

    fn restore(&mut self) {
        self.barrier.iter_mut().for_each(Barrier::restore);
    }
}
