//! Weighted scores of held-out predictions, as scikit-learn defines them. Higher is better.

use super::classes::signs;
use super::classes::split_classes;
use super::folds::in_fold;
use crate::design::{Batch, predict};
use crate::kernels::{LANES, vectorised};
use crate::losses::Loss;
use crate::losses::softmax::{self, NO_CLASS};
use crate::objective::{Data, GramSums, Outputs};
use crate::runtime::{Error, Monitor, Result, filled, parallel};
use crate::solvers::Solution;

/// -ln(epsilon). scikit-learn's log loss clips probabilities to [epsilon, 1 - epsilon], so no row
/// costs more than this. To rounding, it bounds the log odds too.
const LARGEST_LOG_LOSS: f64 = 52.0 * std::f64::consts::LN_2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// Minus twice the mean loss.
    Deviance,
    /// Minus the mean logistic loss, of clipped probabilities.
    LogLoss,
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
            "neg_log_loss" => Self::LogLoss,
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
        let error = |i: usize| loss.link().inverse(z[i]) - self.targets[i];
        if let Some(score) = self.by_squared_error() {
            return score(self.mean(|i| error(i).powi(2)));
        }
        match self.metric {
            Metric::AbsoluteError => -self.mean(|i| error(i).abs()),
            Metric::Accuracy => {
                let boundary = loss.link().apply(0.0);
                self.mean(|i| f64::from((z[i] > boundary) == (self.targets[i] > 0.0)))
            }
            Metric::RocAuc => self.area_under_roc(&z),
            _ => {
                // A mean that is not positive counts as a tiny one, so that scores stay finite.
                if loss.has_domain_constraint() {
                    let least = 1e-10 * self.mean(|i| self.targets[i]);
                    z.iter_mut().for_each(|z| *z = z.max(least));
                }
                if self.metric == Metric::LogLoss {
                    z.iter_mut().for_each(|z| *z = z.clamp(-LARGEST_LOG_LOSS, LARGEST_LOG_LOSS));
                }
                self.of_loss(loss.mean_value(&self.targets, &mut z, &self.weights))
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

    /// `z` has the rows' scores, class by class.
    fn score_classes(&self, z: Vec<Vec<f64>>) -> f64 {
        let row = |i: usize| z.iter().map(move |scores| scores[i]);
        if self.metric == Metric::Accuracy {
            let best = |i: usize| {
                row(i).enumerate().reduce(|best, other| if other.1 > best.1 { other } else { best })
            };
            return self.mean(|i| {
                f64::from(best(i).is_some_and(|best| best.0 == self.targets[i] as usize))
            });
        }
        let loss = if matches!(self.data.outputs, Outputs::Joint(_)) {
            let mut scores = vec![[NO_CLASS; LANES]; z.len().div_ceil(LANES)];
            let (least, most) = match self.metric {
                Metric::LogLoss => (f64::EPSILON, LARGEST_LOG_LOSS),
                _ => (f64::NEG_INFINITY, f64::INFINITY),
            };
            let mut total = 0.0;
            vectorised!(simd => for (i, weight) in self.weights.iter().enumerate() {
                scores.fill([NO_CLASS; LANES]);
                scores.as_flattened_mut().iter_mut().zip(row(i)).for_each(|(out, z)| *out = z);
                let loss = softmax::probabilities(simd, &mut scores, self.targets[i] as usize).0;
                total += weight * loss.clamp(least, most);
            });
            total
        } else {
            z.into_iter()
                .enumerate()
                .map(|(class, mut z)| {
                    self.data.loss.mean_value(&signs(&self.targets, class), &mut z, &self.weights)
                })
                .sum()
        };
        self.of_loss(loss)
    }

    fn of_loss(&self, loss: f64) -> f64 {
        -loss * if self.metric == Metric::Deviance { 2.0 } else { 1.0 }
    }

    pub fn scores(&self, solutions: &[Solution], monitor: &Monitor) -> Result<Vec<f64>> {
        let (Outputs::Joint(classes) | Outputs::Separate(classes)) = self.data.outputs else {
            return self.each_prediction(solutions, monitor, |z| self.score(z));
        };
        let of = |solution: &Solution| {
            let parts = split_classes(solution, classes, self.data.design.n_columns());
            Ok(self.score_classes(self.each_prediction(&parts, monitor, |z| z)?))
        };
        solutions.iter().map(of).collect()
    }

    /// `work` of each solution's predictions.
    fn each_prediction<T: Send>(
        &self,
        solutions: &[Solution],
        monitor: &Monitor,
        work: impl Fn(Vec<f64>) -> T + Sync,
    ) -> Result<Vec<T>> {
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
                work(
                    rows.map(|(product, &row)| product[lane] + solution.intercept + offset(row))
                        .collect(),
                )
            }));
        }
        Ok(scores)
    }
}
