//! The proximal point method, with each of its steps found by Newton's method on the dual. Li, Sun and
//! Toh (2018), "A highly efficient semismooth Newton augmented Lagrangian method for solving Lasso
//! problems".
//!
//! From a centre c, the step ends at the u that equals p(u) = prox(c - step_size * gradient(u)). The
//! dual is convex in u, with the gradient H (u - p). If B B' is the prox's Jacobian, its Newton
//! step takes one factorisation of B' H B + 1 / step_size, which is as small as the number of free directions at p.

use super::products::Products;
use super::{Iterate, Model, times};
use crate::kernels::cholesky::Cholesky;
use crate::kernels::directions::{Direction, along};
use crate::kernels::{add_scaled, dot, minus};
use crate::runtime::{Monitor, Result};
use crate::solvers::plan::LARGEST_FACTOR;
use crate::solvers::subproblem::SubproblemSolution;

const FIRST_STEP_SIZE: f64 = 30.0;
/// The prox's argument is rounded by the step size times the gradient's rounding.
const LARGEST_STEP_SIZE: f64 = 1e12;
const MOST_CENTRES: usize = 40;
const MOST_NEWTON_STEPS: usize = 30;

struct Dual<'a> {
    model: &'a Model<'a>,
    products: &'a Products<'a>,
    centre: Vec<f64>,
    step_size: f64,
    /// u less the start, which keeps digits that u would lose, and H times that.
    u: Iterate,
}

impl Dual<'_> {
    /// p, at u plus `share` of a step whose product with H is `product_step`.
    fn primal(&self, share: f64, product_step: &[f64]) -> Vec<f64> {
        let slopes = self.model.gradient.iter().zip(&self.u.product).zip(product_step);
        let argument = |(c, ((g, product), product_step)): (&f64, ((&f64, &f64), &f64))| {
            c - self.step_size * (g + product + share * product_step)
        };
        let mut p: Vec<f64> = self.centre.iter().zip(slopes).map(argument).collect();
        self.model.penalty.prox(&mut p, self.step_size * self.model.problem.alpha);
        p
    }

    fn miss(&self, p: &[f64]) -> Vec<f64> {
        minus(&minus(p, &self.model.start), &self.u.x)
    }

    /// `miss` is p - u, and `descent` is H times it.
    fn newton_step(&self, p: &[f64], miss: &[f64], descent: &[f64]) -> Result<Option<Vec<f64>>> {
        let mut jacobian: Vec<Direction> = Vec::new();
        let strength = self.step_size * self.model.problem.alpha;
        self.model.penalty.prox_jacobian(p, strength, &mut |own| jacobian.push(own.to_vec()));
        if jacobian.len() > LARGEST_FACTOR {
            return Ok(None);
        }
        let columns = self.products.reduced_hessian(&jacobian)?;
        let factor = Cholesky::new(jacobian.len(), |k, column| {
            column.copy_from_slice(&columns[k]);
            column[0] += self.step_size.recip();
        })?;
        Ok(factor.map(|factor| {
            let (mut step, mut shares) = (miss.to_vec(), along(&jacobian, descent));
            factor.solve(&mut shares);
            for (direction, share) in jacobian.iter().zip(shares) {
                direction.iter().for_each(|&(j, entry)| step[j] -= share * entry);
            }
            step
        }))
    }

    /// Moves u to where the dual's slope along the step, which starts at `-fall`, is nearly 0. Returns
    /// the new p.
    fn search(&mut self, step: &[f64], product_step: &[f64], fall: f64) -> Vec<f64> {
        let (mut low, mut high, mut share) = ((0.0, -fall), (1.0, 0.0), 1.0);
        for trial in 0.. {
            let p = self.primal(share, product_step);
            let slope = -dot(product_step, &self.miss(&p)) + share * dot(product_step, step);
            let is_flat = slope <= 1e-3 * fall && (share == 1.0 || slope >= -0.5 * fall);
            if is_flat || trial == 50 || slope.is_nan() {
                add_scaled(&mut self.u.x, share, step);
                add_scaled(&mut self.u.product, share, product_step);
                return p;
            }
            *(if slope < 0.0 { &mut low } else { &mut high }) = (share, slope);
            let secant = low.1 / (low.1 - high.1);
            share = low.0
                + (high.0 - low.0) * if trial % 2 == 0 { secant.clamp(0.01, 0.99) } else { 0.5 };
        }
        unreachable!("the trials end")
    }

    /// The proximal point from the centre, the step's duality gap, and the Newton steps that it took.
    fn minimise(&mut self, monitor: &Monitor) -> Result<(Iterate, f64, usize)> {
        let mut p = self.primal(0.0, &self.u.product);
        for steps in 0.. {
            monitor.check()?;
            let (miss, moved) = (self.miss(&p), minus(&p, &self.centre));
            let descent = self.products.of_one(&miss)?;
            let gap = (0.5 * dot(&miss, &descent)).max(f64::MIN_POSITIVE);
            // One step is always taken: rounding may hide a miss whose gradient matters.
            let close = gap <= 0.02 * dot(&moved, &moved) / self.step_size
                || (steps > 0 && gap.sqrt() <= self.noise().0 + self.noise().1);
            let stops = close || steps == MOST_NEWTON_STEPS;
            let step = if stops { None } else { self.newton_step(&p, &miss, &descent)? };
            let Some(step) = step.filter(|step| dot(step, &descent) > 0.0) else {
                let product = self.u.product.iter().zip(descent).map(|(a, b)| a + b).collect();
                let steps = if close { steps } else { MOST_NEWTON_STEPS };
                return Ok((Iterate { x: p, product }, gap, steps));
            };
            p = self.search(&step, &self.products.of_one(&step)?, dot(&step, &descent));
        }
        unreachable!("the steps end")
    }

    /// The length of p's rounding error: the centre's part, and that which grows with the step size.
    fn noise(&self) -> (f64, f64) {
        let rounding = |x: &[f64]| 4.0 * f64::EPSILON * dot(x, x).sqrt();
        let of_gradient = rounding(&self.model.gradient) + rounding(&self.u.product);
        (rounding(&self.centre), self.step_size * of_gradient)
    }
}

pub fn minimise(
    model: &Model,
    start: Iterate,
    products: &Products,
    monitor: &Monitor,
) -> Result<SubproblemSolution> {
    let u = Iterate { x: minus(&start.x, &model.start), product: start.product.clone() };
    let mut dual = Dual { model, products, centre: start.x.clone(), step_size: FIRST_STEP_SIZE, u };
    let (mut best, mut longest) = (start, LARGEST_STEP_SIZE);
    for _ in 0..MOST_CENTRES {
        let (point, miss, steps) = dual.minimise(monitor)?;
        if model.is_solved(&point, &point.product) {
            return Ok(model.solution(&point));
        }
        // The gradient at u is off by only the rounding of p over the step size.
        if miss <= 1e-9 * model.problem.gap_target && model.is_solved(&point, &dual.u.product) {
            let delta = times(&dual.u.x, &model.penalty.inverse_roots);
            return Ok(SubproblemSolution { delta, miss, ..model.solution(&point) });
        }
        let moved = minus(&point.x, &dual.centre);
        let (fixed, growing) = dual.noise();
        let at_noise = dot(&moved, &moved).sqrt().max(fixed) <= 30.0 * growing;
        let failed = steps == MOST_NEWTON_STEPS;
        if !failed || model.decrease(&point) > model.decrease(&best) {
            dual.centre.clone_from(&point.x);
            best = point;
        }
        // Where rounding hides the move, a smaller step size has the digits for the rest.
        if at_noise {
            longest = dual.step_size / 300.0;
        }
        let growth = match steps {
            MOST_NEWTON_STEPS => 0.1,
            7.. => 3.0,
            _ => 20.0,
        };
        dual.step_size = (dual.step_size * growth).min(longest);
        if dual.step_size < 0.01 {
            break;
        }
    }
    Ok(model.solution(&best))
}
