//! Proximal gradient steps for the elastic net, with a step size for each column.
//!
//! The automatic step size of column j is proportional to 1 / (s_j sqrt(G_j)), where s_j is the
//! column's largest magnitude and G_j its sum of squared gradients. The prox is applied lazily:
//! when a row next has the column, one update covers all the steps that it missed.
//!
//! Ross, Mineiro and Langford (2013), "Normalized online learning".

use fearless_simd::prelude::*;

use super::Config;
use super::learner::{LazyWeights, Minibatch};
use super::schedule::Schedule;
use super::state::{State, named};
use crate::design::Tile;
use crate::kernels::lines::prefetch;
use crate::kernels::{LANES, Vector, load_padded, splat, store_partial, vectorised};

/// Smaller entries count as 0, so that their inverse squares stay finite.
const SMALLEST_ENTRY: f64 = 1e-100;

/// Arrays over all columns, or over those of one sparse row. One that is not needed stays empty.
#[derive(Default)]
struct Arrays {
    w: Vec<f64>,
    /// 1 / s_j, and G_j / s_j^2.
    inverse_sizes: Vec<f64>,
    squares: Vec<f64>,
    /// The value of `clock` when the column's prox was last applied.
    stamps: Vec<f64>,
    /// The sum of the iterates, and how many it covers.
    sums: Vec<f64>,
    counts: Vec<f64>,
}

/// The options and running totals that all columns share.
#[derive(Clone, Copy)]
struct UpdateRule {
    l1: f64,
    l2: f64,
    adaptive: bool,
    average: bool,
    /// The sum of the rows' step sizes times their weights.
    clock: f64,
    /// The sum over rows of |x / s|^2, plus 1 each for an intercept.
    lengths: f64,
}

pub struct Separable {
    rule: UpdateRule,
    all: Arrays,
    gathered: Arrays,
    directions: Vec<f64>,
}

impl Arrays {
    /// The saved names of the arrays in [`Self::used`].
    const NAMES: [&str; 6] = ["w", "inverse_sizes", "squares", "stamps", "sums", "counts"];

    fn used(&mut self, rule: &UpdateRule) -> [Option<&mut Vec<f64>>; 6] {
        [
            Some(&mut self.w),
            rule.adaptive.then_some(&mut self.inverse_sizes),
            rule.adaptive.then_some(&mut self.squares),
            rule.is_penalised().then_some(&mut self.stamps),
            rule.average.then_some(&mut self.sums),
            rule.average.then_some(&mut self.counts),
        ]
    }
}

#[inline(always)]
fn metric<S: Simd>(inverse_size: Vector<S>, square: Vector<S>) -> Vector<S> {
    let metric = inverse_size * inverse_size / square.sqrt();
    square.simd_gt(1e-200).select(metric, splat(square.simd, 0.0))
}

impl UpdateRule {
    #[inline(always)]
    fn is_penalised(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    /// The coefficients `at..at + LANES` after their pending prox, and their sums over `rows` iterates.
    #[inline(always)]
    fn caught_up<S: Simd>(&self, simd: S, arrays: &Arrays, at: usize, rows: f64) -> [Vector<S>; 2] {
        let (start, one) = (load_padded(simd, &arrays.w, at), splat(simd, 1.0));
        let (mut end, mut share) = (start, one);
        if self.is_penalised() {
            let mut step = -load_padded(simd, &arrays.stamps, at) + self.clock;
            if self.adaptive {
                let inverse = load_padded(simd, &arrays.inverse_sizes, at);
                step = (step * metric(inverse, load_padded(simd, &arrays.squares, at))).min(1e200);
            }
            let threshold = step * self.l1;
            end = start - start.max(-threshold).min(threshold);
            if self.l2 > 0.0 {
                end /= step.mul_add(self.l2, one);
            }
            if self.average {
                share = threshold.simd_gt(start.abs()).select(start.abs() / threshold, one);
            }
        }
        if !self.average {
            return [end, end];
        }
        // The skipped iterates are taken to move linearly from `start` to `end`. If they reach 0,
        // only the `share` of them before that adds to the sum.
        let skipped = -load_padded(simd, &arrays.counts, at) + rows;
        let between = (skipped - 1.0) * share * (start + end) * 0.5;
        let added = skipped.simd_gt(0.0).select(end + between, splat(simd, 0.0));
        [end, load_padded(simd, &arrays.sums, at) + added]
    }

    /// Brings the row's columns up to date, and returns w . x and |x / s|^2.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, arrays: &mut Arrays, x: &[f64], rows: f64) -> (f64, f64) {
        let (mut score, mut length) = (splat(simd, 0.0), splat(simd, 0.0));
        for at in (0..x.len()).step_by(LANES) {
            let x = load_padded(simd, x, at);
            let present = x.abs().simd_gt(SMALLEST_ENTRY);
            let mut w = load_padded(simd, &arrays.w, at);
            if self.is_penalised() || self.average {
                let [end, sum] = self.caught_up(simd, arrays, at, rows);
                w = present.select(end, w);
                let (clock, rows) = (splat(simd, self.clock), splat(simd, rows));
                let Arrays { stamps, sums, counts, .. } = arrays;
                for (array, value) in [(stamps, clock), (sums, sum), (counts, rows)] {
                    if !array.is_empty() {
                        let kept = load_padded(simd, array, at);
                        store_partial(present.select(value, kept), array, at);
                    }
                }
                store_partial(w, &mut arrays.w, at);
            }
            if self.adaptive {
                let mut inverse = load_padded(simd, &arrays.inverse_sizes, at);
                let larger = present & (inverse.simd_eq(0.0) | (x.abs() * inverse).simd_gt(1.0));
                if larger.any_true() {
                    // The column has a new largest value. Shrink its coefficient, which was learnt
                    // on smaller ones, so that it cannot give a huge prediction.
                    let ratio = (larger & inverse.simd_gt(0.0))
                        .select(splat(simd, 1.0) / (x.abs() * inverse), splat(simd, 1.0));
                    (w, inverse) = (w * ratio, larger.select(splat(simd, 1.0) / x.abs(), inverse));
                    let square = load_padded(simd, &arrays.squares, at);
                    store_partial(square * ratio * ratio, &mut arrays.squares, at);
                    store_partial(inverse, &mut arrays.inverse_sizes, at);
                    store_partial(w, &mut arrays.w, at);
                }
                length = (x * inverse).mul_add(x * inverse, length);
            }
            score = w.mul_add(x, score);
        }
        (score.reduce_sum(), length.reduce_sum())
    }

    /// Returns the prediction from before the step. `directions` is scratch.
    #[inline(always)]
    fn learn_row<S: Simd>(
        &mut self,
        simd: S,
        (config, schedule): (&Config, &mut Schedule),
        arrays: &mut Arrays,
        directions: &mut Vec<f64>,
        x: &[f64],
        (y, weight): (f64, f64),
    ) -> f64 {
        let (score, length) = self.score(simd, arrays, x, schedule.rows);
        let z = score + schedule.intercept;
        let mut update = schedule.gradient_step(config, y, weight, z);
        if self.adaptive {
            // The more columns a row has, the less each should move.
            self.lengths += length + f64::from(config.intercept);
            update.size *= (schedule.rows / self.lengths.max(1.0)).sqrt();
        }
        self.clock += update.size * weight;
        if update.gradient != 0.0 {
            directions.resize(x.len().next_multiple_of(LANES), 0.0);
            let mut sensitivity = splat(simd, 0.0);
            for at in (0..x.len()).step_by(LANES) {
                let x = load_padded(simd, x, at);
                let mut direction = x.abs().simd_gt(SMALLEST_ENTRY).select(x, splat(simd, 0.0));
                if self.adaptive {
                    let inverse = load_padded(simd, &arrays.inverse_sizes, at);
                    let gradient = direction * inverse * update.gradient;
                    let square = gradient.mul_add(gradient, load_padded(simd, &arrays.squares, at));
                    store_partial(square, &mut arrays.squares, at);
                    direction *= metric(inverse, square);
                }
                store_partial(direction, directions, at);
                sensitivity = direction.mul_add(x, sensitivity);
            }
            let by = update.size
                * schedule.advance(config, update, update.size * sensitivity.reduce_sum());
            for at in (0..x.len()).step_by(LANES) {
                let w = load_padded(simd, &arrays.w, at);
                store_partial(load_padded(simd, directions, at).mul_add(by, w), &mut arrays.w, at);
            }
        }
        schedule.intercept_sum += schedule.intercept;
        z
    }
}

impl Separable {
    pub fn new(l1: f64, l2: f64, config: &Config) -> Self {
        let (adaptive, average) = (config.step.is_none(), config.average);
        let rule = UpdateRule { l1, l2, adaptive, average, clock: 0.0, lengths: 0.0 };
        Self { rule, all: Arrays::default(), gathered: Arrays::default(), directions: Vec::new() }
    }
}

impl LazyWeights for Separable {
    fn learn(&mut self, config: &Config, schedule: &mut Schedule, minibatch: Minibatch) {
        let Self { rule, all, gathered, directions } = self;
        let Minibatch { tile, width, targets, weights, predictions } = minibatch;
        vectorised!(simd => for (i, prediction) in predictions.iter_mut().enumerate() {
            // A sparse row's columns are gathered, so that one vector kernel serves both kinds.
            let (indices, x) = match tile {
                Tile::Dense(values) => (None, &values[i * width..][..width]),
                Tile::Sparse(lines, _) => (Some(lines.line(i).0), lines.line(i).1),
            };
            if let Tile::Sparse(lines, values) = tile {
                lines.prefetch(i, values.len());
                if i + 1 < targets.len() {
                    for array in all.used(rule).into_iter().flatten() {
                        lines.entries(i + 1).for_each(|(j, _)| prefetch(array, j, 0));
                    }
                }
                for (from, to) in all.used(rule).into_iter().zip(gathered.used(rule)) {
                    if let (Some(from), Some(to)) = (from, to) {
                        to.clear();
                        to.extend(lines.line(i).0.iter().map(|&j| from[j as usize]));
                        to.resize(x.len().next_multiple_of(LANES), 0.0);
                    }
                }
            }
            let arrays = if indices.is_some() { &mut *gathered } else { &mut *all };
            *prediction = rule.learn_row(simd, (config, schedule), arrays, directions, x, (targets[i], weights[i]));
            if let Some(indices) = indices {
                for (to, from) in all.used(rule).into_iter().zip(gathered.used(rule)) {
                    if let (Some(to), Some(from)) = (to, from) {
                        indices.iter().zip(&*from).for_each(|(&j, &value)| to[j as usize] = value);
                    }
                }
            }
        })
    }

    fn entry(&self, j: usize, schedule: &Schedule) -> (f64, f64) {
        if !(self.rule.is_penalised() || self.rule.average) {
            return (self.all.w[j], 0.0);
        }
        vectorised!(simd => {
            let [last, sum] = self.rule.caught_up(simd, &self.all, j, schedule.rows);
            (last[0], sum[0])
        })
    }

    fn state(&mut self) -> State<'_> {
        let used = Arrays::NAMES.into_iter().zip(self.all.used(&self.rule));
        let arrays = used.filter_map(|(name, array)| Some((name, array?))).collect();
        State { scalars: named!(self.rule; clock, lengths), arrays }
    }
}
