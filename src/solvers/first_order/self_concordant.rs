//! Proximal gradient steps for a self-concordant loss, whose slope has no Lipschitz constant.
//! Tran-Dinh, Kyrillidis and Cevher (2015), "Composite self-concordant minimization".
//!
//! The metric follows the curvature of the last step. The paper's damping is safe but, for a mean of
//! n rows, far too strong, so longer shares of the step are tried first.

use super::gradient::{at_start, is_stationary};
use super::model::Derivatives;
use super::{Algorithm, Task};
use crate::kernels::{add_scaled, dot, minus};
use crate::runtime::Result;

pub struct SelfConcordant<'a> {
    task: Task<'a>,
    x: Vec<f64>,
    at: Derivatives,
    curvature: f64,
    /// Times this, the loss has the standard constant of self-concordance.
    standard: f64,
    blocked: bool,
    steps: usize,
    numbers: Vec<(&'static str, f64)>,
}

impl<'a> SelfConcordant<'a> {
    pub fn new(task: Task<'a>, x: Vec<f64>) -> Result<Self> {
        let data = task.model.data;
        let counts = data.targets.iter().zip(data.weights).map(|(y, weight)| y * weight);
        let standard = counts.filter(|&count| count > 0.0).fold(1.0, f64::min).recip();
        let (at, curvature) = (at_start(task, &x, false)?, task.options.step.recip());
        Ok(Self { task, x, at, curvature, standard, blocked: false, steps: 0, numbers: Vec::new() })
    }
}

impl Algorithm for SelfConcordant<'_> {
    fn iterate(&mut self) -> Result<bool> {
        let (task, metric) = (self.task, self.curvature);
        let (raise, lower) = task.options.search.unwrap_or((2.0, 0.5));
        let target = task.descend(&self.x, &self.at.gradient, metric.recip());
        let direction = minus(&target, &self.x);
        // The step's length in the metric, and under the Hessian, for the standard loss.
        let beta = (self.standard * metric * dot(&direction, &direction)).sqrt();
        let lambda = self.standard.sqrt() * task.model.hessian_norm(&direction, &self.x)?;
        let ratio = (beta * beta / lambda).min(1e300);
        let safe = (ratio / (lambda + beta * beta)).min(1.0);
        let start = self.at.loss + task.penalty(&self.x);

        let mut share = (beta / lambda).powi(2).min(1.0);
        self.blocked = false;
        let (next, found, gain) = loop {
            let mut next = target.clone();
            add_scaled(&mut next, share - 1.0, &direction);
            let found = task.model.derivatives(&next, false)?;
            let gain = start - found.loss - task.penalty(&next);
            self.blocked |= found.loss == f64::INFINITY;
            if found.loss.is_finite()
                && (gain >= 1e-4 * share * beta * beta / self.standard || share <= safe)
            {
                break (next, found, gain);
            }
            if share < 1e-30 {
                break (self.x.clone(), self.at.clone(), 0.0);
            }
            share *= lower;
        };
        // Barzilai and Borwein's curvature, or a longer step if the last one met none.
        let (moved, change) = (minus(&next, &self.x), minus(&found.gradient, &self.at.gradient));
        let met = dot(&change, &change) / dot(&moved, &change);
        self.curvature =
            if met.is_normal() && met > 0.0 { met } else { (metric / raise).max(1e-100) };
        (self.x, self.at, self.steps) = (next, found, self.steps + 1);
        self.numbers = vec![
            ("step", share / metric),
            ("l_k", metric),
            ("beta_k", beta),
            ("lambda_k", lambda),
            ("th_gain", if beta > 0.0 { (ratio - ratio.ln_1p()) / self.standard } else { 0.0 }),
            ("obj_gain", gain),
            ("n_calls_hessiannorm", self.steps as f64),
        ];
        Ok(true)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }

    fn loss(&self) -> Option<f64> {
        Some(self.at.loss)
    }

    fn has_settled(&mut self, slack: f64) -> Result<bool> {
        Ok(!self.blocked && is_stationary(self.task, &self.x, slack)?)
    }

    fn numbers(&self) -> Vec<(&'static str, f64)> {
        self.numbers.clone()
    }
}
