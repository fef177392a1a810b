//! The sums of a multinomial fit.
//!
//! Each class has its coefficients and then its intercept, which the solver treats as one more,
//! unpenalised coefficient. It is measured at the columns' means and from the class's log-frequency.

mod curvature;
mod passes;

use super::Data;
use super::solution::Solution;
use super::sums::{Anchor, DualSums, Evaluation, GramRows, Move, Point, RowAccess, Sums};
use crate::design::{Batch, Centring, Costs, Design};
use crate::kernels::{Buffer, LANES, compensated};
use crate::runtime::{Monitor, Result};

/// A class without weight has no best intercept. It keeps this log-frequency, and no coefficients.
const ABSENT_CLASS: f64 = -23.0;

/// From where a multinomial's intercepts are measured. Both are 0 without intercepts.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Frame {
    pub means: Vec<f64>,
    pub log_frequencies: Vec<f64>,
}

impl Frame {
    /// `means` is `None` without intercepts.
    pub fn new(means: Option<Vec<f64>>, frequencies: &[f64], n_columns: usize) -> Self {
        let log = |&share: &f64| match share {
            _ if means.is_none() => 0.0,
            0.0 => ABSENT_CLASS,
            _ => share.ln(),
        };
        let log_frequencies = frequencies.iter().map(log).collect();
        Self { means: means.unwrap_or_else(|| vec![0.0; n_columns]), log_frequencies }
    }

    pub fn of(data: &Data, classes: usize) -> Result<Self> {
        let mut frequencies = vec![0.0; classes];
        data.targets
            .iter()
            .zip(data.weights)
            .for_each(|(&y, weight)| frequencies[y as usize] += weight);
        let means = data.intercept.then(|| data.moments().map(|sums| sums.means())).transpose()?;
        Ok(Self::new(means, &frequencies, data.design.n_columns()))
    }

    /// Whether each class is fitted. Without intercepts all are.
    pub fn present(&self) -> Vec<bool> {
        self.log_frequencies.iter().map(|&log| log != ABSENT_CLASS).collect()
    }

    /// The class that is held at 0 where only differences matter.
    pub fn reference(&self) -> usize {
        self.present().iter().position(|&present| present).unwrap_or(0)
    }

    pub fn n_coefficients(&self) -> usize {
        self.log_frequencies.len() * (self.means.len() + 1)
    }

    /// The mean of a coefficient's column; 0 for an intercept.
    pub fn mean_of(&self, index: usize) -> f64 {
        self.means.get(index % (self.means.len() + 1)).copied().unwrap_or(0.0)
    }

    /// For each column whose coefficients are all among `focus`, where they stand in it.
    pub fn symmetries(&self, focus: &[usize]) -> Vec<Vec<usize>> {
        let width = self.means.len() + 1;
        let mut by_column = vec![Vec::new(); width];
        focus.iter().enumerate().for_each(|(k, index)| by_column[index % width].push(k));
        by_column.retain(|own| own.len() == self.log_frequencies.len());
        by_column
    }

    /// The loss at zero coefficients.
    pub fn null_loss(&self) -> f64 {
        match self.log_frequencies.iter().all(|&log| log == 0.0) {
            true => (self.log_frequencies.len() as f64).ln(),
            false => -self.log_frequencies.iter().map(|log| log * log.exp()).sum::<f64>(),
        }
    }

    /// Adds `sign` times each class's intercept at the origin of this frame.
    fn shift(&self, coef: &mut [f64], sign: f64) {
        for (class, log) in coef.chunks_exact_mut(self.means.len() + 1).zip(&self.log_frequencies) {
            let (intercept, w) = class.split_last_mut().expect("each class has an intercept");
            let pairs = self.means.iter().zip(&*w).map(|(mean, &w)| (-sign * mean, w));
            *intercept = compensated::dot(*intercept + sign * log, pairs);
        }
    }

    /// Adding one number to a column's coefficient in every class changes no probability. For the
    /// `free` columns, this subtracts `level` of those coefficients.
    fn relevel(&self, coef: &mut [f64], free: &[usize], level: impl Fn(&[f64]) -> f64) {
        let width = self.means.len() + 1;
        for &j in free {
            let level = level(&coef[j..].iter().step_by(width).copied().collect::<Vec<_>>());
            coef[j..].iter_mut().step_by(width).for_each(|w| *w -= level);
        }
    }

    /// A model in the solver's terms, with the reference class at 0 in the `free` columns.
    pub fn enter(&self, mut point: Point, free: &[usize]) -> Point {
        self.shift(&mut point.coef, -1.0);
        self.relevel(&mut point.coef, free, |column| column[self.reference()]);
        point
    }

    /// Back in the user's terms, in which the `free` columns sum to 0 over the classes.
    pub fn leave(&self, solution: &mut Solution, free: &[usize]) {
        let mut point = solution.to_point(self.n_coefficients());
        self.shift(&mut point.coef, 1.0);
        self.relevel(&mut point.coef, free, crate::prox::norms::mean);
        *solution = solution.moved_to(&point, &(0..self.n_coefficients()).collect::<Vec<_>>());
    }
}

/// A coefficient in focus.
#[derive(Clone, Copy)]
struct Place {
    class: usize,
    /// Where its column stands in the matrix that passes read; `None` for an intercept.
    column: Option<usize>,
}

pub struct Multinomial<'a> {
    /// The targets are class numbers.
    data: Data<'a>,
    frame: &'a Frame,
    monitor: &'a Monitor<'a>,
    centres: Vec<f64>,
    focus: Vec<usize>,
    places: Vec<Place>,
    /// The columns of the matrix that passes read, and that matrix unless it is X.
    columns: Vec<usize>,
    narrowed: Option<Box<dyn Design + 'a>>,
    /// Each row's probabilities at the anchor, and at the candidate for it.
    anchored: Buffer,
    candidate: Buffer,
    /// Whether passes are about the centres.
    compensated: bool,
}

impl<'a> Multinomial<'a> {
    pub fn new(
        data: Data<'a>,
        frame: &'a Frame,
        centres: Vec<f64>,
        monitor: &'a Monitor<'a>,
    ) -> Result<Self> {
        let len = data.targets.len() * frame.log_frequencies.len().next_multiple_of(LANES);
        let (anchored, candidate) = (Buffer::zeros(len)?, Buffer::zeros(len)?);
        Ok(Self {
            data,
            frame,
            monitor,
            centres,
            focus: Vec::new(),
            places: Vec::new(),
            columns: Vec::new(),
            narrowed: None,
            anchored,
            candidate,
            compensated: false,
        })
    }

    fn classes(&self) -> usize {
        self.frame.log_frequencies.len()
    }

    /// The vectors that hold a row's classes.
    fn depth(&self) -> usize {
        self.classes().div_ceil(LANES)
    }

    fn centring(&self) -> Centring<'_> {
        Centring(self.compensated.then_some(&self.centres))
    }

    /// What is left of a column's mean in a pass.
    fn mean_in_pass(&self, column: usize) -> f64 {
        self.frame.means[column] - self.centring().of(column)
    }

    fn design(&self) -> &dyn Design {
        self.narrowed.as_deref().unwrap_or(self.data.design)
    }
}

impl Sums for Multinomial<'_> {
    fn n_rows(&self) -> usize {
        self.data.targets.len() * (self.classes() - 1)
    }

    fn has_intercept(&self) -> bool {
        false
    }

    fn precision(&self) -> f64 {
        self.data.design.precision()
    }

    fn classifies(&self) -> bool {
        true
    }

    fn can_recede(&self) -> bool {
        true
    }

    fn compensate(&mut self) {
        self.places
            .iter_mut()
            .for_each(|place| place.column = place.column.map(|k| self.columns[k]));
        (self.compensated, self.narrowed) = (true, None);
        self.columns = (0..self.frame.means.len()).collect();
    }

    fn is_compensated(&self) -> bool {
        self.compensated
    }

    fn removed_means(&self) -> Vec<f64> {
        self.focus.iter().map(|&index| self.frame.mean_of(index)).collect()
    }

    fn symmetries(&self) -> Vec<Vec<usize>> {
        self.frame.symmetries(&self.focus)
    }

    fn intercepts(&self) -> Vec<usize> {
        (0..self.places.len()).filter(|&k| self.places[k].column.is_none()).collect()
    }

    fn null_intercept(&self) -> Result<f64> {
        Ok(0.0)
    }

    fn null_loss(&self, _: f64) -> Result<(f64, f64)> {
        Ok((self.frame.null_loss(), 1.0))
    }

    fn check_gradient(&self, gradient: &Point) -> Result<()> {
        self.data.check_gradient(gradient)
    }

    fn focus(&mut self, coefficients: &[usize]) -> Result<()> {
        let d = self.frame.means.len();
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
        (self.places, self.focus) =
            (coefficients.iter().map(place).collect(), coefficients.to_vec());
        Ok(())
    }

    fn costs(&self) -> Costs {
        let (own, size) = (self.design().costs(), self.places.len().max(1) as f64);
        let pass = self.depth() as f64 * (own.pass + 10.0 * self.data.targets.len() as f64);
        // Each pair of classes packs its columns anew.
        let packing = (self.classes().pow(2) as f64) * (own.pass / 2.0 + 2000.0) / (size * size);
        Costs {
            pass,
            sweep: 3.0 * pass,
            gram_entry: 1.5 * own.gram_entry + packing,
            workspace: own.workspace,
        }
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

    fn anchor(&mut self, anchor: Anchor) {
        // Damping mixes each row's probabilities with even ones.
        let (classes, width) = (self.classes(), self.depth() * LANES);
        let even = if let Anchor::Loss { damping, .. } = anchor { damping.min(1.0) } else { 1.0 };
        self.anchored.copy_from_slice(&self.candidate);
        for row in self.anchored.chunks_exact_mut(width).filter(|_| even > 0.0) {
            row[..classes].iter_mut().for_each(|p| *p = (1.0 - even) * *p + even / classes as f64);
        }
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        self.gram_by_pairs(known)
    }

    fn rows(&self) -> Option<&dyn RowAccess> {
        Some(self)
    }

    fn curvature_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        directions.iter().map(|direction| self.curvature_product(direction.0)).collect()
    }

    fn dual_sums(
        &mut self,
        moves: &[Move],
        watch_boundary: bool,
    ) -> Result<(Vec<DualSums>, Batch)> {
        let (mut sums, mut gradients) =
            (Vec::new(), Batch::zeros(moves.len(), self.frame.n_coefficients())?);
        for (lane, step) in moves.iter().enumerate() {
            sums.push(self.dual_sum(step, watch_boundary, &mut |index, value| {
                gradients.set(lane, index, value)
            })?);
        }
        Ok((sums, gradients))
    }
}
