//! The scores of models on a fold's test rows.

use super::classes::{part, signs};
use super::folds::in_fold;
use super::metric::{LARGEST_LOG_LOSS, Metric, RowScorer};
use crate::design::{Batch, predict};
use crate::kernels::{LANES, vectorised};
use crate::losses::softmax::{self, NO_CLASS};
use crate::objective::{Data, GramSums, Outputs};
use crate::runtime::{Monitor, Result, filled, parallel};
use crate::solvers::{Job, Solution};

/// A fold's test rows that have weight.
pub struct HeldOut<'a> {
    data: Data<'a>,
    rows: Vec<usize>,
    /// One for each target.
    scorers: Vec<RowScorer<'a>>,
}

impl<'a> HeldOut<'a> {
    pub fn new(
        data: Data<'a>,
        metric: Metric,
        (test, sample_weights): (&[usize], &[f64]),
        fold: usize,
        job: Job,
    ) -> Result<Self> {
        let rows: Vec<usize> =
            test.iter().copied().filter(|&row| sample_weights[row] > 0.0).collect();
        if metric == Metric::RocAuc
            && rows.iter().all(|&row| data.targets[row] == data.targets[rows[0]])
        {
            return Err(in_fold(
                fold,
                "its test rows have only one class, so ROC AUC is undefined",
            ));
        }
        if matches!(metric, Metric::R2 | Metric::Explained) && rows.len() < 2 {
            let name = if metric == Metric::R2 { "R2" } else { "the deviance explained" };
            return Err(in_fold(fold, format!("it has only one test row, so {name} is undefined")));
        }
        let scorer = |data| RowScorer::new(data, metric, (&rows, sample_weights), job);
        let scorers = match data.outputs {
            Outputs::Targets(count) => {
                (0..count).map(|t| scorer(data.target(t))).collect::<Result<_>>()?
            }
            _ => vec![scorer(data)?],
        };
        Ok(Self { data, rows, scorers })
    }

    fn score(&self, target: usize, mut z: Vec<f64>) -> f64 {
        match &self.scorers[target] {
            scorer if scorer.metric == Metric::RocAuc => area_under_roc(scorer, &z),
            scorer => scorer.of_mean(scorer.sums(0, &mut z).mean()),
        }
    }

    /// The scores from the test rows' Gram matrix, if it has the digits and the metric allows.
    pub fn scores_from_gram(&self, sums: &GramSums, solutions: &[Solution]) -> Option<Vec<f64>> {
        let scorer = self.scorers.first().filter(|scorer| scorer.is_of_squares())?;
        let of = |solution: &Solution| {
            let (loss, rounding) =
                sums.loss_of(&solution.columns, &solution.coef, solution.intercept);
            (rounding <= 1e-9 * loss).then(|| scorer.of_mean(2.0 * loss))
        };
        solutions.iter().map(of).collect()
    }

    /// `z` has the rows' scores, class by class.
    fn score_classes(&self, z: Vec<Vec<f64>>) -> f64 {
        let scorer = &self.scorers[0];
        let row = |i: usize| z.iter().map(move |scores| scores[i]);
        if scorer.metric == Metric::Accuracy {
            let best = |i: usize| {
                row(i).enumerate().reduce(|best, other| if other.1 > best.1 { other } else { best })
            };
            let is_right =
                |i: &usize| best(*i).is_some_and(|best| best.0 == scorer.targets[*i] as usize);
            return (0..self.rows.len()).filter(is_right).map(|i| scorer.weights[i]).sum();
        }
        let loss = if matches!(self.data.outputs, Outputs::Joint(_)) {
            let mut scores = vec![[NO_CLASS; LANES]; z.len().div_ceil(LANES)];
            let (least, most) = match scorer.metric {
                Metric::LogLoss => (f64::EPSILON, LARGEST_LOG_LOSS),
                _ => (f64::NEG_INFINITY, f64::INFINITY),
            };
            let mut total = 0.0;
            vectorised!(simd => for (i, weight) in scorer.weights.iter().enumerate() {
                scores.fill([NO_CLASS; LANES]);
                scores.as_flattened_mut().iter_mut().zip(row(i)).for_each(|(out, z)| *out = z);
                let loss = softmax::probabilities(simd, &mut scores, scorer.targets[i] as usize).0;
                total += weight * loss.clamp(least, most);
            });
            total
        } else {
            z.into_iter()
                .enumerate()
                .map(|(class, mut z)| {
                    self.data.loss.mean_value(
                        &signs(&scorer.targets, class),
                        &mut z,
                        &scorer.weights,
                    )
                })
                .sum()
        };
        scorer.of_mean(scorer.factor() * loss)
    }

    /// One for each solution, and within that for each target.
    pub fn scores(&self, solutions: &[Solution], monitor: &Monitor) -> Result<Vec<f64>> {
        let (data, rows) = (self.data, Some(&self.rows[..]));
        if data.outputs == Outputs::One {
            return each_prediction(data, rows, solutions, monitor, |_, z| self.score(0, z));
        }
        let mut scores = Vec::new();
        for whole in solutions {
            let own = |output| part(whole, data.outputs, output, data.design.n_columns());
            let parts: Vec<Solution> = (0..data.outputs.size()).map(own).collect();
            match data.outputs {
                Outputs::Targets(_) => {
                    scores.extend(each_prediction(data, rows, &parts, monitor, |t, z| {
                        self.score(t, z)
                    })?)
                }
                _ => scores.push(self.score_classes(each_prediction(
                    data,
                    rows,
                    &parts,
                    monitor,
                    |_, z| z,
                )?)),
            }
        }
        Ok(scores)
    }
}

/// The chance that a positive row outranks a negative one; ties count half.
fn area_under_roc(scorer: &RowScorer, z: &[f64]) -> f64 {
    let mut ranked: Vec<(f64, f64)> =
        (0..z.len()).map(|i| (z[i], scorer.weights[i] * scorer.targets[i])).collect();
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

/// `work` of each solution's number, and of its predictions on these rows or on all.
pub(super) fn each_prediction<T: Send>(
    data: Data,
    rows: Option<&[usize]>,
    solutions: &[Solution],
    monitor: &Monitor,
    work: impl Fn(usize, Vec<f64>) -> T + Sync,
) -> Result<Vec<T>> {
    let mut used = vec![false; data.design.n_columns()];
    solutions.iter().flat_map(|solution| &solution.columns).for_each(|&j| used[j] = true);
    let columns: Vec<usize> = (0..used.len()).filter(|&j| used[j]).collect();
    let narrowed =
        if 2 * columns.len() < used.len() { data.design.take_columns(&columns)? } else { None };
    let design = narrowed.as_deref().unwrap_or(data.design);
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
        let mut products = filled(0.0, rows.map_or(data.weights.len(), <[_]>::len) * coefs.lanes)?;
        predict(design, rows, &coefs, &mut products, monitor)?;
        design
            .check_predictions(&products)
            .or_else(|error| data.design.check_finite().and(Err(error)))?;
        let first = scores.len();
        scores.extend(parallel::map(group.iter().enumerate().collect(), |(lane, solution)| {
            let own = products
                .chunks_exact(coefs.lanes)
                .map(|product| product[lane] + solution.intercept);
            let mut z: Vec<f64> = own.collect();
            if let Some(offsets) = data.offsets {
                z.iter_mut()
                    .enumerate()
                    .for_each(|(i, z)| *z += offsets[rows.map_or(i, |rows| rows[i])]);
            }
            work(first + lane, z)
        }));
    }
    Ok(scores)
}
