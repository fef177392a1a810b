//! Weighted scores of held-out predictions, as scikit-learn defines them. Higher is better.

use super::folds::in_fold;
use crate::design::{Batch, predict};
use crate::kernels::{LANES, dot};
use crate::losses::Loss;
use crate::runtime::{Error, Monitor, Result, filled, parallel};
use crate::solvers::{Data, GramSums, Solution};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// Minus twice the mean loss.
    Deviance,
    /// Minus the mean loss.
    Loss,
    Accuracy,
    RocAuc,
    SquaredError,
    RootSquaredError,
    AbsoluteError,
    R2,
}

impl Metric {
    pub fn by_name(name: &str) -> Result<Self> {
        Ok(match name {
            "deviance" => Self::Deviance,
            "neg_log_loss" => Self::Loss,
            "accuracy" => Self::Accuracy,
            "roc_auc" => Self::RocAuc,
            "neg_mean_squared_error" => Self::SquaredError,
            "neg_root_mean_squared_error" => Self::RootSquaredError,
            "neg_mean_absolute_error" => Self::AbsoluteError,
            "r2" => Self::R2,
            _ => return Err(Error::Invalid(format!("unknown metric {name:?}"))),
        })
    }
}

/// A fold's test rows that have weight.
pub struct HeldOut<'a> {
    data: Data<'a>,
    metric: Metric,
    rows: Vec<usize>,
    targets: Vec<f64>,
    /// They sum to 1.
    weights: Vec<f64>,
}

impl<'a> HeldOut<'a> {
    pub fn new(
        data: Data<'a>,
        metric: Metric,
        test: &[usize],
        sample_weights: &[f64],
        fold: usize,
    ) -> Result<Self> {
        let rows: Vec<usize> =
            test.iter().copied().filter(|&row| sample_weights[row] > 0.0).collect();
        let total: f64 = rows.iter().map(|&row| sample_weights[row]).sum();
        let weights = rows.iter().map(|&row| sample_weights[row] / total).collect();
        let targets: Vec<f64> = rows.iter().map(|&row| data.targets[row]).collect();
        if metric == Metric::RocAuc && targets.iter().all(|&y| y == targets[0]) {
            return Err(in_fold(
                fold,
                "its test rows have only one class, so ROC AUC is undefined",
            ));
        }
        if metric == Metric::R2 && rows.len() < 2 {
            return Err(in_fold(fold, "it has only one test row, so R2 is undefined"));
        }
        Ok(Self { data, metric, rows, targets, weights })
    }

    fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        self.weights.iter().enumerate().map(|(i, weight)| weight * value(i)).sum()
    }

    /// The score, for the metrics that depend on the mean squared error alone.
    fn by_squared_error(&self) -> Option<impl Fn(f64) -> f64> {
        let metric = self.metric;
        let applies = match metric {
            Metric::Deviance => self.data.loss.is_quadratic(),
            other => matches!(other, Metric::SquaredError | Metric::RootSquaredError | Metric::R2),
        };
        let variance = (metric == Metric::R2).then(|| {
            let shift = self.mean(|i| self.targets[i] - self.targets[0]);
            self.mean(|i| (self.targets[i] - self.targets[0] - shift).powi(2))
        });
        applies.then_some(move |error: f64| match variance {
            Some(0.0) => f64::from(error == 0.0),
            Some(variance) => 1.0 - error / variance,
            None if metric == Metric::RootSquaredError => -error.sqrt(),
            None => -error,
        })
    }

    fn score(&self, mut z: Vec<f64>) -> f64 {
        let loss: &dyn Loss = self.data.loss;
        let error = |i: usize| loss.mean(z[i]) - self.targets[i];
        if let Some(score) = self.by_squared_error() {
            return score(self.mean(|i| error(i).powi(2)));
        }
        match self.metric {
            Metric::AbsoluteError => -self.mean(|i| error(i).abs()),
            Metric::Accuracy => self.mean(|i| f64::from((z[i] > 0.0) == (self.targets[i] > 0.0))),
            Metric::RocAuc => self.area_under_roc(&z),
            metric => {
                let (mut values, mut curvatures) = (vec![0.0; z.len()], vec![0.0; z.len()]);
                loss.derivatives(&self.targets, &mut z, &mut values, &mut curvatures);
                -dot(&self.weights, &values) * if metric == Metric::Deviance { 2.0 } else { 1.0 }
            }
        }
    }

    /// The chance that a positive row outranks a negative one; ties count half.
    fn area_under_roc(&self, z: &[f64]) -> f64 {
        let mut ranked: Vec<(f64, f64)> =
            (0..z.len()).map(|i| (z[i], self.weights[i] * self.targets[i])).collect();
        ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut area, mut negatives, mut positives) = (0.0, 0.0, 0.0);
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            let weight_of = |sign: f64| tied.iter().map(|row| (sign * row.1).max(0.0)).sum::<f64>();
            let (negative, positive) = (weight_of(-1.0), weight_of(1.0));
            area += positive * (negatives + negative / 2.0);
            (negatives, positives) = (negatives + negative, positives + positive);
        }
        area / (negatives * positives)
    }

    /// The scores from the test rows' Gram matrix, if it has the digits and the metric allows.
    pub fn scores_from_gram(&self, sums: &GramSums, solutions: &[Solution]) -> Option<Vec<f64>> {
        let score = self.by_squared_error()?;
        let of = |solution: &Solution| {
            let (loss, rounding) =
                sums.loss_of(&solution.columns, &solution.coef, solution.intercept);
            (rounding <= 1e-9 * loss).then(|| score(2.0 * loss))
        };
        solutions.iter().map(of).collect()
    }

    pub fn scores(&self, solutions: &[Solution], monitor: &Monitor) -> Result<Vec<f64>> {
        let mut used = vec![false; self.data.design.n_columns()];
        solutions.iter().flat_map(|solution| &solution.columns).for_each(|&j| used[j] = true);
        let columns: Vec<usize> = (0..used.len()).filter(|&j| used[j]).collect();
        let narrowed = if 2 * columns.len() < used.len() {
            self.data.design.take_columns(&columns)?
        } else {
            None
        };
        let design = narrowed.as_deref().unwrap_or(self.data.design);
        let place = |j: usize| {
            if narrowed.is_some() { columns.partition_point(|&column| column < j) } else { j }
        };

        let mut scores = Vec::new();
        for group in solutions.chunks(LANES) {
            let mut coefs = Batch::zeros(group.len(), design.n_columns())?;
            for (lane, solution) in group.iter().enumerate() {
                solution
                    .columns
                    .iter()
                    .zip(&solution.coef)
                    .for_each(|(&j, &w)| coefs.set(lane, place(j), w));
            }
            let mut products = filled(0.0, self.rows.len() * coefs.lanes)?;
            predict(design, Some(&self.rows), &coefs, &mut products, monitor)?;
            design
                .check_predictions(&products)
                .or_else(|error| self.data.design.check_finite().and(Err(error)))?;
            scores.extend(parallel::map(group.iter().enumerate().collect(), |(lane, solution)| {
                let offset = |row: usize| self.data.offsets.map_or(0.0, |offsets| offsets[row]);
                let rows = products.chunks_exact(coefs.lanes).zip(&self.rows);
                self.score(
                    rows.map(|(product, &row)| product[lane] + solution.intercept + offset(row))
                        .collect(),
                )
            }));
        }
        Ok(scores)
    }
}
