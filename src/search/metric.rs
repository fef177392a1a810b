//! Weighted scores of predictions, as scikit-learn defines them. Higher is better.

use crate::design::Dense;
use crate::kernels::{dot, vectorised, weighted_square};
use crate::losses::Loss;
use crate::objective::{Data, Outputs, Subset};
use crate::runtime::{Error, Result, filled};
use crate::solvers::Job;

const BLOCK_ROWS: usize = 256;
/// -ln(epsilon). scikit-learn's log loss clips probabilities to [epsilon, 1 - epsilon], so no row
/// costs more than this. To rounding, it bounds the log odds too.
pub(super) const LARGEST_LOG_LOSS: f64 = 52.0 * std::f64::consts::LN_2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// Minus twice the mean loss.
    Deviance,
    /// 1 less the deviance over that of the best intercept for the same rows.
    Explained,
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
            "deviance_explained" => Self::Explained,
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

/// Over some rows: the count, and the sums of s v, s^2 v and (s v)^2 for each one's weight s and value v.
#[derive(Clone, Copy, Default)]
pub struct ValueSums([f64; 4]);

impl ValueSums {
    pub fn mean(&self) -> f64 {
        self.0[1]
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, other)| *sum += other);
    }
}

#[derive(Clone, Copy)]
pub struct Scores {
    pub mean: f64,
    /// The standard error, from the spread of the rows.
    pub error: f64,
}

/// For a metric that is a function of a weighted mean over the rows.
pub struct RowScorer<'a> {
    pub metric: Metric,
    loss: &'a dyn Loss,
    pub targets: Vec<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    square_weight: f64,
    /// The mean of a model without columns, for the metrics that are shares of it.
    null: Option<f64>,
    /// A mean that is not positive counts as this tiny one, so that scores stay finite.
    least: f64,
}

impl<'a> RowScorer<'a> {
    /// On these rows of one target, which all have weight.
    pub fn new(
        data: Data<'a>,
        metric: Metric,
        (rows, sample_weights): (&[usize], &[f64]),
        job: Job,
    ) -> Result<Self> {
        let total: f64 = rows.iter().map(|&row| sample_weights[row]).sum();
        let weights: Vec<f64> = rows.iter().map(|&row| sample_weights[row] / total).collect();
        let targets: Vec<f64> = rows.iter().map(|&row| data.targets[row]).collect();
        let null = match metric {
            Metric::R2 => {
                let mut deviations: Vec<f64> = targets.iter().map(|y| y - targets[0]).collect();
                let shift = dot(&weights, &deviations);
                deviations.iter_mut().for_each(|own| *own -= shift);
                Some(weighted_square(&deviations, &weights))
            }
            Metric::Explained => {
                let (subset, none) = (
                    Subset::new(Data { weights: sample_weights, ..data }, rows),
                    filled(0.0, rows.len())?,
                );
                let null = job.null_model(subset.data(&Dense::new(none, rows.len(), 1, false)))?;
                // Where y is constant, the objective is the solver's floor.
                let is_constant = data.offsets.is_none()
                    && data.intercept
                    && targets.iter().all(|&y| y == targets[0]);
                Some(if is_constant { 0.0 } else { 2.0 * null.objective })
            }
            _ => None,
        };
        let has_floor = data.outputs == Outputs::One && data.loss.has_domain_constraint();
        let least = if has_floor { 1e-10 * dot(&weights, &targets) } else { f64::NEG_INFINITY };
        Ok(Self {
            metric,
            loss: data.loss,
            square_weight: dot(&weights, &weights),
            targets,
            weights,
            null,
            least,
        })
    }

    /// Whether a row's value is its squared error.
    pub fn is_of_squares(&self) -> bool {
        match self.metric {
            Metric::Deviance | Metric::Explained => self.loss.is_quadratic(),
            other => matches!(other, Metric::SquaredError | Metric::RootSquaredError | Metric::R2),
        }
    }

    /// Turns `z` into each row's value: its error or its deviance, or 1 if its class is right.
    fn values(&self, y: &[f64], z: &mut [f64]) {
        let (link, is_squared) = (self.loss.link(), self.is_of_squares());
        if is_squared && self.loss.is_quadratic() {
            vectorised!(_ => z.iter_mut().zip(y).for_each(|(z, y)| *z = (*z - y) * (*z - y)));
        } else if is_squared || self.metric == Metric::AbsoluteError {
            let error =
                |z: f64, y: f64| (link.inverse(z) - y).abs().powi(1 + i32::from(is_squared));
            z.iter_mut().zip(y).for_each(|(z, &y)| *z = error(*z, y));
        } else if self.metric == Metric::Accuracy {
            let boundary = link.apply(0.0);
            z.iter_mut().zip(y).for_each(|(z, &y)| *z = f64::from((*z > boundary) == (y > 0.0)));
        } else {
            let is_clipped = self.metric == Metric::LogLoss;
            let (least, most) = if is_clipped {
                (-LARGEST_LOG_LOSS, LARGEST_LOG_LOSS)
            } else {
                (self.least, f64::INFINITY)
            };
            let mut terms = [[0.0; BLOCK_ROWS]; 2];
            let [losses, curvatures] = terms.each_mut().map(|own| &mut own[..z.len()]);
            vectorised!(_ => z.iter_mut().for_each(|z| *z = crate::kernels::within(*z, least, most)));
            self.loss.derivatives(y, z, losses, curvatures);
            let factor = self.factor();
            vectorised!(_ => z.iter_mut().zip(&*losses).for_each(|(z, loss)| *z = factor * loss));
        }
    }

    /// What a loss is multiplied by.
    pub fn factor(&self) -> f64 {
        if self.metric == Metric::LogLoss { 1.0 } else { 2.0 }
    }

    /// Of the rows from `first` on, whose predictions it spoils.
    pub fn sums(&self, first: usize, z: &mut [f64]) -> ValueSums {
        let mut total = ValueSums::default();
        for (first, z) in (first..).step_by(BLOCK_ROWS).zip(z.chunks_mut(BLOCK_ROWS)) {
            let weights = &self.weights[first..][..z.len()];
            self.values(&self.targets[first..][..z.len()], z);
            let mean = dot(z, weights);
            vectorised!(_ => z.iter_mut().zip(weights).for_each(|(z, weight)| *z *= weight));
            total.add(&ValueSums([z.len() as f64, mean, dot(z, weights), dot(z, z)]));
        }
        total
    }

    /// The score, from the mean of the rows' values.
    pub fn of_mean(&self, mean: f64) -> f64 {
        match (self.null, self.metric) {
            (Some(0.0), _) => f64::from(mean == 0.0),
            (Some(null), _) => 1.0 - mean / null,
            (_, Metric::RootSquaredError) => -mean.sqrt(),
            (_, Metric::Accuracy) => mean,
            _ => -mean,
        }
    }

    /// Minus infinity unless the sums are of all rows.
    pub fn scores(&self, &ValueSums([count, mean, products, squares]): &ValueSums) -> Scores {
        if count < self.weights.len() as f64 || !mean.is_finite() {
            return Scores { mean: f64::NEG_INFINITY, error: 0.0 };
        }
        let spread = squares - mean * (2.0 * products - mean * self.square_weight);
        let error = (spread.max(0.0) * count / (count - 1.0).max(1.0)).sqrt();
        Scores {
            mean: self.of_mean(mean),
            error: (self.of_mean(mean + error) - self.of_mean(mean)).abs(),
        }
    }
}
