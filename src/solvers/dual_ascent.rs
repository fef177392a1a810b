//! A ridge under a piecewise loss, by coordinate ascent on the rows' slopes t, with
//! w = -X' (s t) / l2. Hsieh et al. (2008), "A dual coordinate descent method for large-scale linear
//! SVM".
//!
//! An intercept needs sum(s t) = 0, and is that constraint's multiplier.

use fearless_simd::Simd;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::{Settings, Solution};
use crate::design::{AnyRow, TileStore};
use crate::kernels::{dot, vectorised, weighted_square};
use crate::objective::{Data, Point};
use crate::runtime::{Monitor, Result, filled};

/// The intercept moves as a column of this share of a typical row's squared length would.
const INTERCEPT_SHARE: f64 = 0.05;
/// The gap should shrink by about this factor between two certificates.
const FALL: f64 = 0.05;

/// Sweeps between extrapolations.
const CYCLE: usize = 10;

/// A row, and the number of sweeps since its slope last moved.
type Active = (u32, u8);

pub struct DualAscent<'a> {
    data: Data<'a>,
    rows: AnyRow<'a>,
    monitor: &'a Monitor<'a>,
    /// 1 / l2 at unit alpha, or 0 for a fixed coefficient; `None` if all are 1.
    inverse_weights: Option<Vec<f64>>,
    /// Each row's squared length under those.
    lengths: Vec<f64>,
    duals: Vec<f64>,
    point: Point,
    alpha: f64,
    /// sum(s t).
    imbalance: f64,
    /// The weight of the squared imbalance in the augmented Lagrangian.
    augmentation: f64,
    generator: Xoshiro256PlusPlus,
}

impl<'a> DualAscent<'a> {
    pub fn new(
        data: Data<'a>,
        inverse_weights: Vec<f64>,
        store: &'a mut TileStore,
        monitor: &'a Monitor<'a>,
    ) -> Result<Self> {
        let (n, d) = (data.design.n_rows(), data.design.n_columns());
        let mut rows = AnyRow::new(data.design, store)?;
        let inverse_weights =
            inverse_weights.iter().any(|&weight| weight != 1.0).then_some(inverse_weights);
        let mut lengths = filled(0.0, n)?;
        vectorised!(simd => for (i, length) in lengths.iter_mut().enumerate() {
            *length = match &inverse_weights {
                None => rows.get(i).square(simd),
                Some(weights) => rows.get(i).entries().map(|(j, x)| x * x * weights[j]).sum(),
            };
        });
        data.design.check_predictions(&lengths)?;

        Ok(Self {
            data,
            rows,
            monitor,
            inverse_weights,
            lengths,
            duals: filled(0.0, n)?,
            point: Point { coef: filled(0.0, d)?, intercept: 0.0 },
            alpha: 1.0,
            imbalance: 0.0,
            augmentation: 0.0,
            generator: Xoshiro256PlusPlus::seed_from_u64(0),
        })
    }

    /// Row i's prediction, with the augmented Lagrangian's estimate of the intercept.
    #[inline(always)]
    fn prediction<S: Simd>(&mut self, simd: S, i: usize) -> f64 {
        let offset = self.data.offsets.map_or(0.0, |offsets| offsets[i]);
        let level = self.point.intercept - self.augmentation * self.imbalance + offset;
        self.rows.get(i).dot(simd, &self.point.coef) + level
    }

    #[inline(always)]
    fn set_dual<S: Simd>(&mut self, simd: S, i: usize, to: f64) {
        let (row, change) = (self.rows.get(i), self.data.weights[i] * (to - self.duals[i]));
        let (by, w) = (-change / self.alpha, &mut self.point.coef);
        match &self.inverse_weights {
            None => row.add_to(simd, by, w),
            Some(weights) => row.entries().for_each(|(j, x)| w[j] += by * x * weights[j]),
        }
        (self.duals[i], self.imbalance) = (to, self.imbalance + change);
    }

    /// One step on each of the `active` rows; a row that twice fails to move is dropped. Returns how
    /// far the predictions moved.
    fn sweep(&mut self, active: &mut Vec<Active>) -> f64 {
        let (data, mut kept, mut moved) = (self.data, 0, 0.0);
        vectorised!(simd => for k in 0..active.len() {
            if let Some(&(ahead, _)) = active.get(k + 3) {
                self.rows.prefetch(ahead as usize);
            }
            let (i, idle) = (active[k].0 as usize, active[k].1);
            let z = self.prediction(simd, i);
            let (from, step_size) = (self.duals[i], data.weights[i] * (self.lengths[i] / self.alpha + self.augmentation));
            let to = data.loss.dual_step(data.targets[i], z, from, step_size);
            if to != from {
                moved += data.weights[i] * step_size * (to - from).abs();
                self.set_dual(simd, i, to);
            }
            active[kept] = (i as u32, if to == from { idle + 1 } else { 0 });
            kept += usize::from(to != from || idle == 0);
        });
        active.truncate(kept);
        self.point.intercept -= self.augmentation * self.imbalance;
        moved
    }

    /// The dual's slope as these rows' t move by `steps`; negative is good.
    fn slope_along(&mut self, steps: &[(usize, f64)]) -> f64 {
        let data = self.data;
        let side = data.loss.pieces().expect("the loss is piecewise").sides()[0];
        let mut slope = 0.0;
        vectorised!(simd => for &(i, step) in steps {
            let z = self.prediction(simd, i);
            let kink = side.shift.copysign(if self.duals[i] == 0.0 { step } else { self.duals[i] });
            slope += data.weights[i] * step * (data.targets[i] - z + side.smoothing * self.duals[i] + kink);
        });
        slope
    }

    /// Coordinate ascent is slow on rows that nearly repeat each other. This extrapolates the moves
    /// since `earlier`, by at most `factor` times them, and returns the next such factor.
    fn extrapolate(&mut self, earlier: &[(usize, f64)], factor: f64) -> f64 {
        let targets: Vec<f64> = earlier.iter().map(|&(i, _)| self.data.targets[i]).collect();
        // A slope stops at a bound, and at 0, where it may have a kink.
        let far = |&(i, then): &(usize, f64)| {
            let far = self.duals[i] + factor * (self.duals[i] - then);
            if far * self.duals[i] > 0.0 { far } else { 0.0 }
        };
        let mut ends: Vec<f64> = earlier.iter().map(far).collect();
        self.data.loss.fenchel(&targets, &mut targets.clone(), &mut ends, &mut targets.clone());
        let steps: Vec<(usize, f64)> =
            earlier.iter().zip(ends).map(|(&(i, _), end)| (i, end - self.duals[i])).collect();
        let first = self.slope_along(&steps);
        if first >= 0.0 {
            return (factor / 4.0).max(1.0);
        }
        let shift = |ascent: &mut Self, share: f64| {
            vectorised!(simd => for &(i, step) in &steps {
                ascent.set_dual(simd, i, ascent.duals[i] + share * step);
            })
        };
        shift(self, 1.0);
        let best = first / (first - self.slope_along(&steps)).min(0.25 * first);
        if best < 1.0 {
            shift(self, best - 1.0);
        }
        (factor * best.max(0.25) * 1.5).clamp(1.0, 1e6)
    }

    /// Makes sum(s t) zero, by shrinking the slopes that have its sign.
    fn balance(&mut self) {
        let heavy: Vec<usize> =
            (0..self.duals.len()).filter(|&i| self.duals[i] * self.imbalance > 0.0).collect();
        let excess = self.imbalance
            / heavy.iter().map(|&i| self.data.weights[i] * self.duals[i]).sum::<f64>();
        vectorised!(simd => for &i in &heavy {
            self.set_dual(simd, i, self.duals[i] * (1.0 - excess));
        })
    }

    /// The objective, the rows' part of the duality gap, and the rows that should move or could.
    fn examine(&self) -> Result<(f64, f64, Vec<Active>)> {
        let (data, n) = (self.data, self.duals.len());
        let z = data.predictions(&self.point, self.monitor)?;
        let moves = |&i: &usize| {
            data.weights[i] > 0.0
                && data.loss.dual_step(data.targets[i], z[i], self.duals[i], 1.0) != self.duals[i]
        };
        let active = (0..n).filter(moves).map(|i| (i as u32, 0)).collect();
        // A prediction is rounded, and at a kink that costs its size.
        let sizes = z.iter().zip(data.weights).map(|(z, weight)| weight * z.abs());
        let rounding = f64::EPSILON * sizes.sum::<f64>();
        let rounding = if data.loss.is_kinked() { rounding } else { rounding * rounding };
        let (loss, gap) = data.loss_and_gap(z, &self.duals)?;
        let w = &self.point.coef;
        let inverse = |weight: &f64| weight.max(1e-300).recip();
        let size = match &self.inverse_weights {
            None => dot(w, w),
            Some(weights) => weighted_square(w, &Vec::from_iter(weights.iter().map(inverse))),
        };
        Ok((loss + 0.5 * self.alpha * size, gap + rounding, active))
    }

    /// `None` if that takes more than `passes` times the rows in steps. The slopes carry over to the
    /// next alpha.
    pub fn solve(
        &mut self,
        alpha: f64,
        Settings { tol, max_iter }: Settings,
        passes: f64,
    ) -> Result<Option<Solution>> {
        self.point.coef.iter_mut().for_each(|w| *w *= self.alpha / alpha);
        self.alpha = alpha;
        let share = if self.data.intercept { INTERCEPT_SHARE } else { 0.0 };
        self.augmentation = share * self.data.mean_of(&self.lengths) / alpha;
        let (mut budget, kinked) = (passes * self.duals.len() as f64, self.data.loss.is_kinked());
        let mut extrapolation = 2.0;
        for round in 1..=max_iter {
            let (mut objective, mut gap, mut active) = self.examine()?;
            if gap <= tol * objective && self.data.intercept {
                self.balance();
                (objective, gap, active) = self.examine()?;
            }
            if gap <= tol * objective && objective.is_normal() {
                let mut report = Solution::at_intercept(0.0, objective);
                (report.gap, report.iterations) = (gap / objective, round);
                let columns = Vec::from_iter(0..self.point.coef.len());
                return Ok(Some(report.moved_to(&self.point, &columns)));
            }
            // At a kink the gap is of first order in the moves, and otherwise of second.
            let fall =
                (0.3 * tol * objective / gap).powf(if kinked { 1.0 } else { 0.5 }).clamp(FALL, 0.3);
            let (mut first, mut last, mut earlier) = (None, 0.0, Vec::new());
            budget -= 0.3 * self.duals.len() as f64;
            for sweeps in 1usize.. {
                self.monitor.check()?;
                budget -= active.len() as f64 + 1.0;
                if budget < 0.0 {
                    return Ok(None);
                }
                // Later sweeps keep one order, so that extrapolation sees the trend and not the noise.
                if sweeps < 3 * CYCLE {
                    active.shuffle(&mut self.generator);
                }
                let moved = self.sweep(&mut active);
                if moved <= fall * *first.get_or_insert(moved) || moved.is_nan() {
                    break;
                }
                if sweeps.is_multiple_of(CYCLE) {
                    if moved > 0.5 * std::mem::replace(&mut last, moved) && !earlier.is_empty() {
                        extrapolation = self.extrapolate(&earlier, extrapolation);
                    }
                    earlier =
                        active.iter().map(|&(i, _)| (i as usize, self.duals[i as usize])).collect();
                }
            }
        }
        Ok(None)
    }
}
