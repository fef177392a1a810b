//! Coordinate descent on sparse columns, for a Hessian in the predictions that is not diagonal. An alpha is in
//! each lane of a vector.
//!
//! A sweep starts from the exact gradient and moves under the diagonal bound D, so it is a descent. It costs
//! about what one product does, and gains what four gradient steps do.

use fearless_simd::prelude::*;

use super::fista::Fista;
use super::products::Products;
use super::{Iterate, times};
use crate::kernels::{Buffer, LANES, load, minus, splat, store, sum, vectorised};
use crate::objective::SparseModel;
use crate::runtime::{Monitor, Result, parallel};
use crate::solvers::subproblem::Subproblem;
use crate::solvers::subproblem::coordinate::FORCING;

/// Sweeps that gain more than this share of the last have met a weak direction, where momentum does better.
const SLOW_RATE: f64 = 0.7;
const MOST_SWEEPS: usize = 40;

struct Sweeps<'a> {
    model: &'a SparseModel<'a>,
    problem: &'a Subproblem<'a>,
    alphas: [f64; LANES],
    /// Each entry times its row's D, and each column's mean under D.
    weighted: Vec<f64>,
    means: Vec<f64>,
    /// By lanes: the gradient at the start, the coefficients, and each one's value and slope before its visit.
    gradients: Buffer,
    w: Buffer,
    before: [Buffer; 2],
    /// Between sweeps, both hold the moves u of the predictions.
    moves: Buffer,
    slopes: Buffer,
}

fn lane_of(values: &[f64], lane: usize) -> Vec<f64> {
    values.as_chunks::<LANES>().0.iter().map(|entry| entry[lane]).collect()
}

impl<'a> Sweeps<'a> {
    fn new(model: &'a SparseModel, problems: &[&'a Subproblem]) -> Result<Self> {
        let (problem, size) = (problems[0], problems[0].start.len());
        let own = |lane: usize| problems[lane.min(problems.len() - 1)];
        let by_lanes = |entry: &dyn Fn(&Subproblem, usize) -> f64| {
            let mut values = Buffer::zeros(size * LANES)?;
            values
                .iter_mut()
                .enumerate()
                .for_each(|(k, out)| *out = entry(own(k % LANES), k / LANES));
            Result::Ok(values)
        };
        let weighted: Vec<f64> =
            model.entries.iter().map(|&(i, x)| model.bound[i as usize] * x).collect();
        let mean = |ends: &[usize]| sum(&weighted[ends[0]..ends[1]]) / problem.hessian.total;
        Ok(Self {
            model,
            problem,
            alphas: std::array::from_fn(|lane| own(lane).alpha),
            means: model.starts.windows(2).map(mean).collect(),
            weighted,
            gradients: by_lanes(&|own, j| own.gradient[j])?,
            w: by_lanes(&|own, j| own.start[j])?,
            before: [Buffer::zeros(size * LANES)?, Buffer::zeros(size * LANES)?],
            moves: Buffer::zeros(model.bound.len() * LANES)?,
            slopes: Buffer::zeros(model.bound.len() * LANES)?,
        })
    }

    /// Visits each column, and returns a bound from below on each lane's gain.
    fn sweep(&mut self, is_first: bool) -> Result<[f64; LANES]> {
        let (model, hessian, slopes, moves) =
            (self.model, self.problem.hessian, &mut *self.slopes, &mut *self.moves);
        if !is_first {
            (model.multiply)(slopes)?;
        }
        let (w, [values, gradients]) = (&mut *self.w, self.before.each_mut().map(|own| &mut **own));
        Ok(vectorised!(simd => {
            // `slopes` starts at H u / D and takes every move. Meanwhile `moves` holds u less that.
            for (at, &bound) in (0..).step_by(LANES).zip(model.bound).filter(|_| !is_first) {
                let slope = load(simd, slopes, at) * if bound > 1e-300 { bound.recip() } else { 0.0 };
                store(slope, slopes, at);
                store(load(simd, moves, at) - slope, moves, at);
            }
            let (zero, alphas) = (splat(simd, 0.0), load(simd, &self.alphas, 0));
            let (mut level, mut gain) = (zero, zero);
            for (j, term) in self.problem.terms.iter().enumerate() {
                let (column, at, mut sums) = (model.column(j), j * LANES, (zero, zero));
                for (&(i, _), &weighted) in column.iter().zip(&self.weighted[model.starts[j]..]) {
                    sums = (sums.1, load(simd, slopes, i as usize * LANES).mul_add(weighted, sums.0));
                }
                let (from, curvature) = (load(simd, w, at), hessian.diagonal[j]);
                let slope = load(simd, &self.gradients, at) + sums.0 + sums.1
                    - level * (self.means[j] * hessian.total);
                store(from, values, at);
                store(slope, gradients, at);
                if curvature == 0.0 {
                    continue;
                }
                let (pull, l1) = (from * curvature - slope, alphas * term.l1);
                let shrunk = (pull - pull.max(-l1).min(l1)) / alphas.mul_add(term.l2, curvature);
                let to = shrunk.max(term.lower).min(term.upper);
                let by = to - from;
                if by.simd_eq(0.0).all_true() {
                    continue;
                }
                store(to, w, at);
                (level, gain) = (by.mul_add(self.means[j], level), (by * by).mul_add(0.5 * curvature, gain));
                for &(i, x) in column {
                    let at = i as usize * LANES;
                    store(by.mul_add(x, load(simd, slopes, at)), slopes, at);
                }
            }
            for at in (0..moves.len()).step_by(LANES) {
                let moved = load(simd, moves, at) + load(simd, slopes, at);
                store(moved, moves, at);
                store(moved, slopes, at);
            }
            gain.to_array()
        }))
    }
}

/// Moves each run on for as long as sweeps do well, and returns their count.
pub fn sweep_columns(
    model: &SparseModel,
    runs: &mut [Fista],
    products: &Products,
    monitor: &Monitor,
) -> Result<usize> {
    let problems: Vec<&Subproblem> = runs.iter().map(|run| run.model.problem).collect();
    let (mut sweeps, lanes) = (Sweeps::new(model, &problems)?, 0..runs.len());
    let (mut decreases, mut last_gain) = ([0.0; LANES], f64::INFINITY);
    for count in 1..=MOST_SWEEPS {
        monitor.check()?;
        let gains = sweeps.sweep(count == 1)?;
        lanes.clone().for_each(|k| decreases[k] += gains[k]);
        // If one lane's step will not be its last, no lane's will.
        let is_rough = lanes.clone().any(|k| decreases[k] > problems[k].last_step_below);
        let rate =
            gains.iter().sum::<f64>() / std::mem::replace(&mut last_gain, gains.iter().sum());
        // The gap falls with the moves, and so by the root of the gains' rate.
        let seems_done = |k: usize| match is_rough {
            true => gains[k] * rate <= FORCING * decreases[k] && count > 1,
            false => {
                let [w, gradient] = sweeps.before.each_ref().map(|own| lane_of(own, k));
                let fall = if count > 1 { rate.sqrt() } else { 1.0 };
                gains[k] == 0.0 || fall * problems[k].gap(&w, &gradient) <= problems[k].gap_target
            }
        };
        let is_last = (rate > SLOW_RATE && count > 3) || rate.is_nan() || count == MOST_SWEEPS;
        let slowest = lanes.clone().max_by(|&a, &b| gains[a].total_cmp(&gains[b]));
        if !(is_last || slowest.is_some_and(seems_done)) {
            continue;
        }
        let roots = &runs[0].model.penalty.roots;
        let ends: Vec<Vec<f64>> =
            lanes.clone().map(|k| times(&lane_of(&sweeps.w, k), roots)).collect();
        let steps: Vec<Vec<f64>> =
            ends.iter().zip(&*runs).map(|(x, run)| minus(x, &run.model.start)).collect();
        let found = runs.iter_mut().zip(ends).zip(products.of(&steps)?);
        let are_rough = parallel::map(found.collect(), |((run, x), product)| {
            let end = Iterate { x, product };
            let is_rough = run.model.decrease(&end) > run.model.problem.last_step_below;
            run.done = !is_rough && run.model.is_solved(&end, &end.product);
            run.restart_at(end);
            is_rough
        });
        if are_rough.contains(&true) && !is_last {
            runs.iter_mut().for_each(|run| run.done = true);
        }
        if is_last || runs.iter().all(|run| run.done) {
            return Ok(count);
        }
    }
    Ok(MOST_SWEEPS)
}
