//! Accelerated proximal gradient steps, with greedy momentum and a step size that adapts.

use super::{Iterate, Model};
use crate::kernels::{add_scaled, dot, minus};
use crate::solvers::momentum::Momentum;

/// Each step tries a little less curvature than the last.
const CURVATURE_DECAY: f64 = 0.95;
/// A step may meet this much more than it assumed; full momentum is stable up to 4/3.
const OVERSTEP: f64 = 1.25;
/// Steps between two tests for the end.
const CYCLE: usize = 4;
/// A solve that will not be the last is good enough once its steps have shrunk by this, squared.
const FORCING: f64 = 1e-3;

pub struct Fista<'a> {
    pub model: &'a Model<'a>,
    pub point: Iterate,
    pub curvature: f64,
    pub done: bool,
    pub at_rounding: bool,
    /// From where the next step starts, and where it ends.
    ahead: Iterate,
    proposal: Vec<f64>,
    steps: usize,
    /// The squared length of the first step's gradient.
    first_size: f64,
}

impl<'a> Fista<'a> {
    pub fn new(model: &'a Model<'a>, curvature: f64) -> Self {
        let point = Iterate { x: model.start.clone(), product: vec![0.0; model.start.len()] };
        Self {
            model,
            ahead: point.clone(),
            point,
            curvature: curvature.max(1.0),
            done: false,
            at_rounding: false,
            proposal: Vec::new(),
            steps: 0,
            first_size: 0.0,
        }
    }

    pub fn restart_at(&mut self, point: Iterate) {
        (self.ahead, self.point) = (point.clone(), point);
    }

    /// The next step, to be multiplied by H.
    pub fn propose(&mut self) -> Vec<f64> {
        let step = self.curvature.recip();
        let slopes = self.model.gradient.iter().zip(&self.ahead.product);
        let moves = slopes.map(|(g, product)| step * (g + product));
        self.proposal = self.ahead.x.iter().zip(moves).map(|(x, by)| x - by).collect();
        self.model.penalty.prox(&mut self.proposal, step * self.model.problem.alpha);
        minus(&self.proposal, &self.ahead.x)
    }

    /// Takes the step, unless it has more curvature than it assumed. `product` is H times it.
    pub fn advance(&mut self, step: &[f64], mut product: Vec<f64>) {
        let length = dot(step, step);
        let measured = dot(step, &product) / length;
        if measured > self.curvature * OVERSTEP {
            self.curvature = measured;
            return;
        }
        add_scaled(&mut product, 1.0, &self.ahead.product);
        let next = Iterate { x: std::mem::take(&mut self.proposal), product };
        let share = Momentum::Greedy.extrapolate(&mut self.ahead.x, &self.point.x, &next.x);
        self.ahead.product.clone_from(&next.product);
        add_scaled(&mut self.ahead.product, share, &minus(&next.product, &self.point.product));
        self.point = next;

        let size = length * self.curvature.powi(2);
        self.first_size = if self.steps == 0 { size } else { self.first_size };
        self.steps += 1;
        self.at_rounding = length <= 1e-31 * dot(&self.point.x, &self.point.x)
            || size <= 1e-30 * self.first_size
            || !length.is_finite();
        self.done =
            self.at_rounding || (self.steps.is_multiple_of(CYCLE) && self.is_good_enough(size));
        self.curvature = (self.curvature * CURVATURE_DECAY).max(1e-8);
    }

    fn is_good_enough(&self, size: f64) -> bool {
        let problem = self.model.problem;
        let may_be_rough = size <= FORCING * self.first_size && problem.last_step_below.is_finite();
        (may_be_rough && self.model.decrease(&self.point) > problem.last_step_below)
            || (size <= problem.gap_target
                && self.model.is_solved(&self.point, &self.point.product))
    }
}
