//! A sum of penalties, each with its own prox. Raguet, Fadili and Peyré (2013), "A generalized
//! forward-backward splitting".

use super::gradient::at_start;
use super::model::Derivatives;
use super::{Algorithm, Task};
use crate::kernels::{add_scaled, dot, minus};
use crate::prox::Steps;
use crate::runtime::Result;

pub struct Splitting<'a> {
    task: Task<'a>,
    /// One for each operator; x is their mean.
    copies: Vec<Vec<f64>>,
    x: Vec<f64>,
    at: Derivatives,
    /// The copies' last squared move over the step, which is 0 only at the optimum.
    residual: f64,
}

impl<'a> Splitting<'a> {
    pub fn new(task: Task<'a>, x: Vec<f64>) -> Result<Self> {
        let (at, copies) = (at_start(task, &x, false)?, vec![x.clone(); task.operators.len()]);
        Ok(Self { task, copies, x, at, residual: f64::INFINITY })
    }
}

impl Algorithm for Splitting<'_> {
    fn iterate(&mut self) -> Result<bool> {
        let (step, count) = (self.task.options.step, self.copies.len() as f64);
        let mut mean = vec![0.0; self.x.len()];
        self.residual = 0.0;
        for (copy, operator) in self.copies.iter_mut().zip(self.task.operators) {
            let reflected = self.x.iter().zip(&*copy).zip(&self.at.gradient);
            let mut point: Vec<f64> =
                reflected.map(|((x, copy), g)| 2.0 * x - copy - step * g).collect();
            operator.apply(&mut point, Steps::Same(count * step));
            let moved = minus(&point, &self.x);
            self.residual += dot(&moved, &moved) / step;
            add_scaled(copy, self.task.options.relaxation, &moved);
            add_scaled(&mut mean, count.recip(), copy);
        }
        (self.at, self.x) = (self.task.model.derivatives(&mean, false)?, mean);
        Ok(true)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }

    fn loss(&self) -> Option<f64> {
        Some(self.at.loss)
    }

    fn has_settled(&mut self, slack: f64) -> Result<bool> {
        Ok(self.residual <= slack)
    }

    fn numbers(&self) -> Vec<(&'static str, f64)> {
        vec![("step", self.task.options.step)]
    }
}
