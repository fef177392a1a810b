//! The layout of a multinomial's coefficients.
//!
//! Each class has its coefficients and then its intercept, which the solver treats as one more,
//! unpenalised coefficient. It is measured at the columns' means and from the class's log-frequency.

use crate::kernels::compensated;
use crate::objective::{Data, InterceptFit, Point};
use crate::runtime::Result;

/// A class without weight has no best intercept. It keeps this log-frequency, and no coefficients.
const ABSENT_CLASS: f64 = -23.0;

/// From where a multinomial's intercepts are measured. Both are 0 without intercepts.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Parametrisation {
    pub means: Vec<f64>,
    pub log_frequencies: Vec<f64>,
}

impl Parametrisation {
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

    /// For each column whose coefficients are all in the working set, where they stand in it.
    pub fn symmetries(&self, working_set: &[usize]) -> Vec<Vec<usize>> {
        let width = self.means.len() + 1;
        let mut by_column = vec![Vec::new(); width];
        working_set.iter().enumerate().for_each(|(k, index)| by_column[index % width].push(k));
        by_column.retain(|own| own.len() == self.log_frequencies.len());
        by_column
    }

    pub fn is_intercept(&self, index: usize) -> bool {
        index % (self.means.len() + 1) == self.means.len()
    }

    /// Where the intercepts stand in a working set.
    pub fn intercepts(&self, working_set: &[usize]) -> Vec<usize> {
        (0..working_set.len()).filter(|&k| self.is_intercept(working_set[k])).collect()
    }

    pub fn intercept_fit(&self) -> InterceptFit {
        let loss = match self.log_frequencies.iter().all(|&log| log == 0.0) {
            true => (self.log_frequencies.len() as f64).ln(),
            false => -self.log_frequencies.iter().map(|log| log * log.exp()).sum::<f64>(),
        };
        InterceptFit { loss, curvature: 1.0, ..InterceptFit::default() }
    }

    /// Adds `sign` times each class's intercept in the null model.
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
    pub fn leave(&self, mut point: Point, free: &[usize]) -> Point {
        self.shift(&mut point.coef, 1.0);
        self.relevel(&mut point.coef, free, crate::prox::norms::mean);
        point
    }
}
