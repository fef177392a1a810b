//! BFGS on a smooth objective, by the two-loop recursion. Nocedal and Wright, "Numerical
//! Optimization", 7.2.

use std::collections::VecDeque;

use super::gradient::at_start;
use super::model::Derivatives;
use super::{Algorithm, Task};
use crate::kernels::{add_scaled, dot, minus};
use crate::runtime::{Error, Result};

/// The steps that are remembered.
const MEMORY: usize = 50;

pub struct Bfgs<'a> {
    task: Task<'a>,
    ridges: Vec<f64>,
    x: Vec<f64>,
    /// The loss, and the whole objective's gradient.
    at: Derivatives,
    /// Each step, the gradient's change over it, and their product.
    pairs: VecDeque<(Vec<f64>, Vec<f64>, f64)>,
}

impl<'a> Bfgs<'a> {
    pub fn new(task: Task<'a>, x: Vec<f64>) -> Result<Self> {
        let terms = task.operators[0]
            .terms(x.len())
            .filter(|terms| terms.iter().all(|term| term.is_smooth()));
        let terms =
            terms.ok_or_else(|| Error::Invalid("BFGS needs a smooth penalty; use AGD".into()))?;
        let ridges: Vec<f64> = terms.iter().map(|term| term.l2).collect();
        let at = with_ridges(at_start(task, &x, false)?, &ridges, &x);
        Ok(Self { task, ridges, x, at, pairs: VecDeque::new() })
    }

    fn direction(&self) -> Vec<f64> {
        let mut direction: Vec<f64> = self.at.gradient.iter().map(|g| -g).collect();
        let mut shares = Vec::new();
        for (step, change, product) in self.pairs.iter().rev() {
            shares.push(dot(step, &direction) / product);
            add_scaled(&mut direction, -shares[shares.len() - 1], change);
        }
        let scale = match self.pairs.back() {
            Some((_, change, product)) => product / dot(change, change),
            None => dot(&direction, &direction).sqrt().recip().min(1.0),
        };
        direction.iter_mut().for_each(|entry| *entry *= scale);
        for ((step, change, product), share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            let back = dot(change, &direction) / product;
            add_scaled(&mut direction, share - back, step);
        }
        direction
    }
}

fn with_ridges(mut found: Derivatives, ridges: &[f64], x: &[f64]) -> Derivatives {
    found.gradient.iter_mut().zip(ridges.iter().zip(x)).for_each(|(g, (ridge, x))| *g += ridge * x);
    found
}

impl Algorithm for Bfgs<'_> {
    /// The search brackets a point that meets Wolfe's conditions. Once the objective's decrease is
    /// lost in rounding, the slope alone decides, as in Hager and Zhang (2005).
    fn iterate(&mut self) -> Result<bool> {
        let (task, direction) = (self.task, self.direction());
        let (start, fall) =
            (self.at.loss + task.penalty(&self.x), -dot(&direction, &self.at.gradient));
        let rounding = 1e-14 * (start.abs() + task.model.constant.abs());
        let (mut low, mut high, mut share) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..if fall > 0.0 { 100 } else { 0 } {
            let mut next = self.x.clone();
            add_scaled(&mut next, share, &direction);
            let found = with_ridges(task.model.derivatives(&next, false)?, &self.ridges, &next);
            let (rise, slope) =
                (found.loss + task.penalty(&next) - start, dot(&direction, &found.gradient));
            if !(rise <= -1e-4 * share * fall || (rise <= rounding && slope <= 0.9 * fall)) {
                high = share;
            } else if slope < -0.9 * fall {
                low = share;
            } else {
                let (step, change) =
                    (minus(&next, &self.x), minus(&found.gradient, &self.at.gradient));
                let product = dot(&step, &change);
                (self.x, self.at) = (next, found);
                if self.pairs.len() == MEMORY {
                    self.pairs.pop_front();
                }
                self.pairs.push_back((step, change, product));
                return Ok(product > 0.0);
            }
            share = match (low, high) {
                (_, f64::INFINITY) => 4.0 * share,
                (0.0, _) => 0.25 * high,
                _ => (low + high) / 2.0,
            };
        }
        Ok(false)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }

    fn loss(&self) -> Option<f64> {
        Some(self.at.loss)
    }

    fn verdict(&self) -> Option<bool> {
        Some(self.at.gradient.iter().all(|g| g.abs() <= self.task.options.tol))
    }
}
