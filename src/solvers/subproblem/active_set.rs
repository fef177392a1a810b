//! The quadratic model under any penalty, by Newton steps on one active set after another. This is
//! the primal active-set method (Nocedal and Wright, "Numerical Optimization", 16.5).
//!
//! Each step factorises its Hessian anew, so no scale or correlation of the columns slows it. Given a
//! [`Root`], it also resolves the directions that the Gram matrix has lost.

use std::ops::Range;

use super::coordinate::FORCING;
use super::{Subproblem, SubproblemSolution};
use crate::kernels::directions::{Direction, along, combination};
use crate::kernels::{add_scaled, dot, minus};
use crate::prox::active_sets::{ActiveSet, Kink, Terms};
use crate::runtime::{Monitor, Result, zeros};
use crate::solvers::curvature::basis::{
    Basis, Gram, Measurement, Product, drop_noise, total_length,
};
use crate::solvers::curvature::{PASS_ROUNDING, Root};

/// Steps are refined, so the factor needs fewer digits than a certificate's.
const TRUSTED_CURVATURE: f64 = 1e-11;
/// The rounding of a direction's length, beside its columns', as a Gram matrix gives it.
const GRAM_ROUNDING: f64 = 5e-8;
/// Full steps in a row that may gain nothing, as when rounding releases a kink that binds again.
const PATIENCE: usize = 3;

/// The entries of one active set: a block's, or all the separate ones.
struct Part {
    active: Box<dyn ActiveSet>,
    span: Range<usize>,
}

/// Vectors hold the entries part after part, each as the argument of its norm: scale times w.
struct Solver<'a> {
    problem: &'a Subproblem<'a>,
    root: Option<&'a Root>,
    parts: Vec<Part>,
    /// Each entry's coefficient, and 1 over its scale.
    places: Vec<(usize, f64)>,
    sizes: Vec<f64>,
    v: Vec<f64>,
    /// v less its start, with the digits that v cannot hold.
    delta: Vec<f64>,
    /// Of the model's smooth part.
    gradient: Vec<f64>,
    decrease: f64,
}

impl<'a> Solver<'a> {
    /// `None` if a norm gives no active set.
    fn new(problem: &'a Subproblem<'a>, root: Option<&'a Root>, from: &[f64]) -> Option<Self> {
        let (mut parts, mut places, mut v) = (Vec::new(), Vec::new(), Vec::new());
        let mut separate = vec![true; from.len()];
        for block in problem.penalty.blocks() {
            let first = v.len();
            for (&j, &scale) in block.members.iter().zip(&block.scales) {
                separate[j] = false;
                places.push((j, if scale > 0.0 { scale.recip() } else { 0.0 }));
                v.push(from[j] * scale);
            }
            let active = block.norm.active_set(&mut v[first..], block.strength(problem.alpha))?;
            parts.push(Part { active, span: first..v.len() });
        }
        let (first, separate) = (v.len(), (0..from.len()).filter(|&j| separate[j]));
        places.extend(separate.clone().map(|j| (j, 1.0)));
        v.extend(separate.clone().map(|j| from[j]));
        let active = Box::new(Terms::new(separate.map(|j| problem.term(j)).collect(), &v[first..]));
        parts.push(Part { active, span: first..v.len() });

        let (sizes, delta) = (problem.hessian.sizes(), minus(from, problem.start));
        let (mut gradient, moved) = (problem.gradient.clone(), delta.iter().any(|&by| by != 0.0));
        root.iter().for_each(|root| root.flatten(&mut gradient));
        let scaled = |&(j, by): &(usize, f64)| if by > 0.0 { delta[j] / by } else { 0.0 };
        let mut set = Self {
            problem,
            root,
            parts,
            sizes: places.iter().map(|&(j, by)| sizes[j] * by * by).collect(),
            v,
            delta: places.iter().map(scaled).collect(),
            gradient: places.iter().map(|&(j, by)| gradient[j] * by).collect(),
            decrease: 0.0,
            places,
        };
        if moved {
            let (product, curvature) = set.product(&set.delta);
            let penalty = problem.penalty.value(from) - problem.penalty.value(problem.start);
            set.decrease =
                -dot(&set.gradient, &set.delta) - 0.5 * curvature - problem.alpha * penalty;
            add_scaled(&mut set.gradient, 1.0, &product);
        }
        Some(set)
    }

    fn coefficients(&self, v: &[f64]) -> Vec<f64> {
        let mut w = vec![0.0; v.len()];
        self.places.iter().zip(v).for_each(|(&(j, by), v)| w[j] = v * by);
        w
    }

    /// The same for a gradient.
    fn slopes(&self, gradient: &[f64]) -> Vec<f64> {
        let mut slopes = vec![0.0; gradient.len()];
        let moving = self.places.iter().zip(gradient).filter(|own| own.0.1 > 0.0);
        moving.for_each(|(&(j, by), slope)| slopes[j] = slope / by);
        slopes
    }

    /// Of the loss's Hessian.
    fn product(&self, step: &[f64]) -> Product {
        let w = self.coefficients(step);
        let (product, curvature) =
            self.root.map_or_else(|| self.problem.hessian.product(&w), |root| root.product(&w));
        (self.places.iter().map(|&(j, by)| product[j] * by).collect(), curvature)
    }

    /// The point of the active sets' subgradients that is nearest to `subgradient`.
    fn projected(&self, mut subgradient: Vec<f64>) -> Vec<f64> {
        for Part { active, span } in &self.parts {
            let (v, sizes) = (&self.v[span.clone()], &self.sizes[span.clone()]);
            active.project(v, sizes, &mut subgradient[span.clone()]);
        }
        subgradient
    }

    fn subgradient(&self) -> Vec<f64> {
        self.projected(self.gradient.iter().map(|slope| -slope).collect())
    }

    /// A basis of the moves that keep the active sets. Each lies within one part.
    fn directions(&self) -> Vec<Direction> {
        let mut directions = Vec::new();
        for Part { active, span } in &self.parts {
            active.directions(&self.sizes[span.clone()], &mut |entries| {
                directions.push(entries.iter().map(|&(k, x)| (span.start + k, x)).collect());
            });
        }
        directions
    }

    fn expand(&self, directions: &[Direction], shares: &[f64]) -> Vec<f64> {
        combination(directions, shares, self.v.len())
    }

    fn add_penalty_product(&self, Part { active, span }: &Part, step: &[f64], out: &mut [f64]) {
        let (v, step) = (&self.v[span.clone()], &step[span.clone()]);
        active.add_hessian_product(v, step, &mut out[span.clone()]);
    }

    /// The curvature that rounding alone could give a combination of directions of these sizes.
    fn noise(&self, shares: &[f64], sizes: &[f64]) -> f64 {
        let rounding = if self.root.is_some() { PASS_ROUNDING / 4.0 } else { GRAM_ROUNDING };
        (rounding * total_length(shares, sizes)).powi(2)
    }

    /// Of the Hessian of the loss and the penalty, along the directions. Also returns their sizes.
    fn factorise(&self, directions: &[Direction]) -> Result<(Basis, Vec<f64>)> {
        let (count, len) = (directions.len(), self.v.len());
        let (mut matrix, mut sizes) = (zeros(count, count)?, Vec::new());
        let (mut step, mut own, mut column) = (vec![0.0; len], vec![0.0; len], vec![0.0; len]);
        for (a, entries) in directions.iter().enumerate() {
            let first = entries.first().map_or(0, |entry| entry.0);
            let part = &self.parts[self.parts.partition_point(|part| part.span.end <= first)];
            column.fill(0.0);
            entries.iter().for_each(|&(k, x)| step[k] = x);
            let scaled = entries.iter().map(|&(k, x)| (self.places[k].0, x * self.places[k].1));
            self.problem.hessian.add_product(scaled, &mut column);
            self.add_penalty_product(part, &step, &mut own);
            let entry =
                |&(k, x): &(usize, f64)| x * (column[self.places[k].0] * self.places[k].1 + own[k]);
            for (b, other) in directions.iter().enumerate().skip(a) {
                matrix[(a, b)] = other.iter().map(entry).sum();
            }
            let size: f64 = entries.iter().map(|&(k, x)| x * (x * self.sizes[k] + own[k])).sum();
            sizes.push(size.max(0.0));
            entries.iter().for_each(|&(k, _)| step[k] = 0.0);
            own[part.span.clone()].fill(0.0);
        }
        let product = |shares: &&[f64]| {
            let (step, mut own) = (self.expand(directions, shares), vec![0.0; len]);
            self.parts.iter().for_each(|part| self.add_penalty_product(part, &step, &mut own));
            let (mut product, curvature) = self.product(&step);
            add_scaled(&mut product, 1.0, &own);
            (along(directions, &product), curvature + dot(&own, &step))
        };
        let measurement = Measurement {
            products: &|group| Ok(group.iter().map(product).collect()),
            noise: &|shares| self.noise(shares, &sizes),
            finds_null: true,
        };
        let gram = Gram { matrix: matrix.view(), ridge: &|_| 0.0, sizes: &sizes };
        Ok((Basis::new(gram, &Vec::from_iter(0..count), TRUSTED_CURVATURE, &measurement)?, sizes))
    }

    /// The part that meets a kink first, and that kink.
    fn first_kink(&self, step: &[f64]) -> Option<(usize, Kink)> {
        let kinks = self.parts.iter().enumerate().filter_map(|(part, Part { active, span })| {
            Some((part, active.first_kink(&self.v[span.clone()], &step[span.clone()])?))
        });
        kinks.min_by(|a, b| a.1.0.total_cmp(&b.1.0))
    }

    fn bind(&mut self, part: usize, kink: usize) {
        let Part { active, span } = &mut self.parts[part];
        active.bind(kink, &mut self.v[span.clone()], &self.sizes[span.clone()]);
    }

    /// Whether `change` is true of any active set. It sees them all.
    fn change_sets(
        &mut self,
        mut change: impl FnMut(&mut dyn ActiveSet, &[f64], Range<usize>) -> bool,
    ) -> bool {
        let each = |Part { active, span }: &mut Part| {
            change(&mut **active, &self.v[span.clone()], span.clone())
        };
        self.parts.iter_mut().map(each).filter(|&changed| changed).count() > 0
    }

    fn advance(&mut self, share: f64, step: &[f64], product: &[f64]) {
        add_scaled(&mut self.v, share, step);
        add_scaled(&mut self.delta, share, step);
        add_scaled(&mut self.gradient, share, product);
    }

    /// The model's slope along each direction.
    fn reduced_gradient(&self, directions: &[Direction]) -> Vec<f64> {
        let mut slopes = self.projected(vec![0.0; self.v.len()]);
        add_scaled(&mut slopes, 1.0, &self.gradient);
        along(directions, &slopes)
    }

    /// Where the loss is flat and the penalty is not, moves down to a kink. Tells whether it did.
    fn slide(&mut self, directions: &[Direction], basis: &Basis, sizes: &[f64]) -> bool {
        let slopes = along(directions, &self.projected(vec![0.0; self.v.len()]));
        for null in &basis.null {
            let mut shares = null.direction.clone();
            drop_noise(&mut shares, sizes, if self.root.is_some() { 1e-13 } else { 1e-9 });
            // Dummies and classes depend on each other in whole numbers, and then exactly.
            let whole: Vec<f64> = shares.iter().map(|share| share.round()).collect();
            let is_exact =
                self.root.is_some() && self.product(&self.expand(directions, &whole)).1 == 0.0;
            let noise = if is_exact { 0.0 } else { self.noise(&shares, sizes) };
            shares = if is_exact { whole } else { shares };
            let size: f64 = shares.iter().zip(&slopes).map(|(a, b)| (a * b).abs()).sum();
            let slope = dot(&shares, &slopes);
            shares.iter_mut().for_each(|share| *share *= -slope.signum());
            let step = self.expand(directions, &shares);
            // The kink must come before any curvature that rounding hides could turn the slope.
            let is_due = |first: &(usize, Kink)| slope.abs() > (1e-9 * size).max(first.1.0 * noise);
            let Some((part, (share, kink))) = self.first_kink(&step).filter(is_due) else {
                continue;
            };
            let product =
                if self.root.is_some() { vec![0.0; step.len()] } else { self.product(&step).0 };
            self.advance(share, &step, &product);
            self.decrease += share * slope.abs();
            self.bind(part, kink);
            return true;
        }
        false
    }

    /// How far the model falls over a share of a step, along which its slope is `-fall`.
    fn gain(&self, step: &[f64], share: f64, fall: f64, curvature: f64) -> f64 {
        let excess = |Part { active, span }: &Part| {
            active.excess(&self.v[span.clone()], &step[span.clone()], share)
        };
        share * (fall - 0.5 * share * curvature) - self.parts.iter().map(excess).sum::<f64>()
    }

    /// Goes along a Newton step that promises half of `fall`. Returns the gain, and whether that is
    /// the whole step's.
    fn descend(&mut self, step: &[f64], fall: f64) -> (f64, bool) {
        let (product, curvature) = self.product(step);
        let mut blocker = self.first_kink(step).filter(|first| first.1.0 < 1.0);
        let mut share = blocker.map_or(1.0, |first| first.1.0);
        let gain = loop {
            let gain = self.gain(step, share, fall, curvature);
            if gain >= 0.1 * share * fall || share < 1e-30 || gain.is_nan() {
                break gain;
            }
            (share, blocker) = (share / 3.0, None);
        };
        self.advance(share, step, &product);
        self.decrease += gain;
        blocker.into_iter().for_each(|(part, (_, kink))| self.bind(part, kink));
        // Of many kinks that were released together, all that the step runs into bind together.
        let last = self.parts.len() - 1;
        for (part, Part { active, span }) in
            self.parts.iter_mut().enumerate().filter(|_| share == 0.0)
        {
            let (v, step) = (&mut self.v[span.clone()], &step[span.clone()]);
            let mut may_bind = part == last || blocker.is_some_and(|first| first.0 != part);
            while let Some((0.0, kink)) = active.first_kink(v, step).filter(|_| may_bind) {
                active.bind(kink, v, &self.sizes[span.clone()]);
                may_bind = part == last;
            }
        }
        (gain, share == 1.0)
    }

    /// Removes the rounding that a step has left in the gradient along the free directions, which could hide
    /// the violation of a kink.
    fn refine(&mut self, directions: &[Direction], basis: &Basis, is_exact: bool) {
        let slopes = self.reduced_gradient(directions);
        let shares: Vec<f64> = basis.solve_trusted(&slopes).iter().map(|by| -by).collect();
        let step = self.expand(directions, &shares);
        if self.first_kink(&step).is_none_or(|first| first.1.0 > 1.0) {
            let (product, curvature) = self.product(&step);
            // Where the penalty is curved, this is one more Newton step.
            if !is_exact {
                self.decrease += self.gain(&step, 1.0, -dot(&shares, &slopes), curvature);
            }
            self.advance(1.0, &step, &product);
        }
    }

    /// After a whole step, which gained `gain`.
    fn is_good_enough(&self, gain: f64) -> bool {
        let problem = self.problem;
        match self.root {
            _ if self.decrease > problem.last_step_below => gain <= FORCING * self.decrease,
            Some(_) => gain <= 1e-14 * problem.gap_target,
            None => {
                problem.gap(&self.coefficients(&self.v), &self.slopes(&self.gradient))
                    <= problem.gap_target
            }
        }
    }

    /// Returns the number of factorisations.
    fn minimise(&mut self, most: usize, monitor: &Monitor) -> Result<usize> {
        let (mut idle, mut may_narrow, mut settled) = (0, true, self.decrease);
        for count in 1..=most {
            monitor.check()?;
            let directions = self.directions();
            let (basis, sizes) = self.factorise(&directions)?;
            if !basis.null.is_empty() && self.slide(&directions, &basis, &sizes) {
                continue;
            }
            let (mut shares, fall) = basis.solve(&self.reduced_gradient(&directions));
            shares.iter_mut().for_each(|share| *share = -*share);
            let step = self.expand(&directions, &shares);
            if may_narrow && self.change_sets(|active, v, span| active.narrow(v, &step[span])) {
                continue;
            }
            let is_exact = self.parts.iter().all(|part| part.active.is_quadratic());
            let (gain, is_whole) = self.descend(&step, fall);
            let is_near = is_exact || (gain - 0.5 * fall).abs() <= 0.1 * fall;
            may_narrow = true;
            if !is_whole {
                continue;
            }
            if is_near {
                self.refine(&directions, &basis, is_exact);
            }
            may_narrow = !self.change_sets(|active, v, _| active.widen(v));
            let gained = self.decrease - std::mem::replace(&mut settled, self.decrease);
            let progress = gained > 1e-15 * self.decrease.max(self.problem.gap_target);
            idle = if progress { 0 } else { idle + 1 };
            let subgradient = self.subgradient();
            let released = is_near
                && may_narrow
                && self.change_sets(|active, _, span| active.release(&subgradient[span]));
            let is_solved =
                may_narrow && is_near && !released && (is_exact || self.is_good_enough(gain));
            if is_solved || idle > PATIENCE || gain.is_nan() {
                return Ok(count);
            }
        }
        Ok(most)
    }
}

/// Starts at `from`. `None` if a norm gives no active set.
pub fn minimise(
    problem: &Subproblem,
    root: Option<&Root>,
    from: &[f64],
    monitor: &Monitor,
) -> Result<Option<SubproblemSolution>> {
    let Some(mut set) = Solver::new(problem, root, from) else { return Ok(None) };
    let passes = set.minimise(200 + 10 * from.len(), monitor)?;
    set.change_sets(|active, v, _| active.widen(v));
    let mut target = set.coefficients(&set.v);
    target.iter_mut().zip(problem.terms).for_each(|(w, term)| *w = term.clamp(*w));
    Ok(Some(SubproblemSolution {
        target,
        delta: set.coefficients(&set.delta),
        decrease: set.decrease.max(0.0),
        subgradient: set.slopes(&set.subgradient()),
        passes,
        miss: 0.0,
    }))
}
