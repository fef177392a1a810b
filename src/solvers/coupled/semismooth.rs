//! The proximal point method, with each of its steps found by Newton's method on the dual. Li, Sun and
//! Toh (2018), "A highly efficient semismooth Newton augmented Lagrangian method for solving Lasso
//! problems".
//!
//! From a centre c, the step ends at the u that equals p(u) = prox(c - reach * gradient(u)). The
//! dual is convex in u, with the gradient H (u - p). If B B' is the prox's Jacobian, its Newton
//! step takes one factorisation of B' H B + 1 / reach, which is as small as the face that p is on.

use super::products::{Products, Sparse, along};
use super::{Iterate, Model, times};
use crate::kernels::cholesky::Cholesky;
use crate::kernels::matrix::LARGEST_FACTOR;
use crate::kernels::{add_scaled, dot, minus};
use crate::runtime::{Monitor, Result};
use crate::solvers::model::InnerSolution;

const FIRST_REACH: f64 = 30.0;
/// The prox's argument is rounded by the reach times the gradient's rounding.
const LONGEST_REACH: f64 = 1e12;
const MOST_CENTRES: usize = 40;
const MOST_NEWTON_STEPS: usize = 30;

struct Dual<'a> {
    model: &'a Model<'a>,
    products: &'a Products<'a>,
    centre: Vec<f64>,
    reach: f64,
    /// u less the start, which keeps digits that u would lose, and H times that.
    u: Iterate,
}

impl Dual<'_> {
    /// p, at u plus `share` of a step whose product with H is `bend`.
    fn primal(&self, share: f64, bend: &[f64]) -> Vec<f64> {
        let slopes = self.model.gradient.iter().zip(&self.u.product).zip(bend);
        let argument = |(c, ((g, product), bend)): (&f64, ((&f64, &f64), &f64))| {
            c - self.reach * (g + product + share * bend)
        };
        let mut p: Vec<f64> = self.centre.iter().zip(slopes).map(argument).collect();
        self.model.penalty.prox(&mut p, self.reach * self.model.problem.alpha);
        p
    }

    fn miss(&self, p: &[f64]) -> Vec<f64> {
        minus(&minus(p, &self.model.start), &self.u.x)
    }

    /// `miss` is p - u, and `pull` is H times it.
    fn newton_step(&self, p: &[f64], mut miss: Vec<f64>, pull: &[f64]) -> Result<Option<Vec<f64>>> {
        let mut tangents: Vec<Sparse> = Vec::new();
        let strength = self.reach * self.model.problem.alpha;
        self.model.penalty.tangents(p, strength, &mut |tangent| tangents.push(tangent.to_vec()));
        if tangents.len() > LARGEST_FACTOR {
            return Ok(None);
        }
        let columns = self.products.on_face(&tangents)?;
        let factor = Cholesky::new(tangents.len(), |k, column| {
            column.copy_from_slice(&columns[k]);
            column[0] += self.reach.recip();
        })?;
        Ok(factor.map(|factor| {
            let mut shares: Vec<f64> =
                tangents.iter().map(|tangent| along(tangent, pull)).collect();
            factor.solve(&mut shares);
            for (tangent, share) in tangents.iter().zip(shares) {
                tangent.iter().for_each(|&(j, entry)| miss[j] -= share * entry);
            }
            miss
        }))
    }

    /// Moves u to where the dual's slope along the step, which starts at `-fall`, is nearly 0. Returns
    /// the new p.
    fn search(&mut self, step: &[f64], bend: &[f64], fall: f64) -> Vec<f64> {
        let (mut low, mut high, mut share) = ((0.0, -fall), (1.0, 0.0), 1.0);
        for trial in 0.. {
            let p = self.primal(share, bend);
            let slope = -dot(bend, &self.miss(&p)) + share * dot(bend, step);
            if (slope <= 1e-3 * fall && (share == 1.0 || slope >= -0.5 * fall))
                || trial == 50
                || slope.is_nan()
            {
                add_scaled(&mut self.u.x, share, step);
                add_scaled(&mut self.u.product, share, bend);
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
            let pull = self.products.of_one(&miss)?;
            let gap = (0.5 * dot(&miss, &pull)).max(f64::MIN_POSITIVE);
            // One step is always taken: rounding may hide a miss whose gradient matters.
            let close = gap <= 0.02 * dot(&moved, &moved) / self.reach
                || (steps > 0 && gap.sqrt() <= self.noise().0 + self.noise().1);
            let step = if close || steps == MOST_NEWTON_STEPS {
                None
            } else {
                self.newton_step(&p, miss, &pull)?
            };
            let Some(step) = step.filter(|step| dot(step, &pull) > 0.0) else {
                let product =
                    self.u.product.iter().zip(pull).map(|(own, pull)| own + pull).collect();
                return Ok((
                    Iterate { x: p, product },
                    gap,
                    if close { steps } else { MOST_NEWTON_STEPS },
                ));
            };
            p = self.search(&step, &self.products.of_one(&step)?, dot(&step, &pull));
        }
        unreachable!("the steps end")
    }

    /// The length of p's rounding error: the centre's part, and that which grows with the reach.
    fn noise(&self) -> (f64, f64) {
        let rounding = |x: &[f64]| 4.0 * f64::EPSILON * dot(x, x).sqrt();
        (
            rounding(&self.centre),
            self.reach * (rounding(&self.model.gradient) + rounding(&self.u.product)),
        )
    }
}

pub fn minimise(
    model: &Model,
    start: Iterate,
    products: &Products,
    monitor: &Monitor,
) -> Result<InnerSolution> {
    let u = Iterate { x: minus(&start.x, &model.start), product: start.product.clone() };
    let mut dual = Dual { model, products, centre: start.x.clone(), reach: FIRST_REACH, u };
    let (mut best, mut longest) = (start, LONGEST_REACH);
    for _ in 0..MOST_CENTRES {
        let (point, miss, steps) = dual.minimise(monitor)?;
        if model.is_solved(&point, &point.product) {
            return Ok(model.solution(&point));
        }
        // The gradient at u is off by only the rounding of p over the reach.
        if miss <= 1e-9 * model.problem.gap_target && model.is_solved(&point, &dual.u.product) {
            let delta = times(&dual.u.x, &model.penalty.inverse_roots);
            return Ok(InnerSolution { delta, miss, ..model.solution(&point) });
        }
        let moved = minus(&point.x, &dual.centre);
        let (fixed, growing) = dual.noise();
        let at_noise = dot(&moved, &moved).sqrt().max(fixed) <= 30.0 * growing;
        let failed = steps == MOST_NEWTON_STEPS;
        if !failed || model.decrease(&point) > model.decrease(&best) {
            dual.centre.clone_from(&point.x);
            best = point;
        }
        // Where rounding hides the move, a shorter reach has the digits for the rest.
        if at_noise {
            longest = dual.reach / 300.0;
        }
        let growth = if failed {
            0.1
        } else if steps > 6 {
            3.0
        } else {
            20.0
        };
        dual.reach = (dual.reach * growth).min(longest);
        if dual.reach < 0.01 {
            break;
        }
    }
    Ok(model.solution(&best))
}
