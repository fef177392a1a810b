//! Coefficients in an L1 ball.
//!
//! The projection is a soft threshold. On sparse rows each non-zero is stored as its magnitude plus
//! a shared level. To project, we raise the level and zero the entries that it passes, which a
//! queue finds.
//!
//! Duchi et al. (2008), "Efficient projections onto the l1-ball for learning in high dimensions".

use std::hint::select_unpredictable;

use fearless_simd::Simd;

use super::ball::{Projected, Projection, Transform, visit_entries};
use super::magnitudes::Magnitudes;
use super::state::{State, numbers};
use crate::design::Row;
use crate::kernels::{add_scaled_with, dot_with};
use crate::prox::l1_threshold;
use crate::runtime::Result;

/// The highest level, in radii. Adding a higher one would round away the coefficients' digits.
const MAX_LEVEL: f64 = 1e3;

/// So many entries of the queue may be outdated, even if there are few non-zeros.
const MOST_OUTDATED: f64 = 32768.0;

/// w is `v`, soft-thresholded at `level`.
#[derive(Default)]
pub struct L1 {
    level: f64,
    /// |w|_1, and the number of non-zeros. Dense steps track neither, and set the count to -1.
    norm: f64,
    count: f64,
    /// Steps since `norm` was last computed afresh. Limiting them limits its rounding error.
    age: f64,
    /// A cache, built when the ball first binds. Outdated magnitudes stay in it and are skipped.
    queue: Option<Magnitudes>,
}

#[inline(always)]
fn weight(stored: f64, level: f64) -> f64 {
    let size = stored.abs() - level;
    (if size > 0.0 { size } else { 0.0 }).copysign(stored)
}

impl Transform for L1 {
    fn identity(v: &[f64]) -> Self {
        Self { count: if v.is_empty() { 0.0 } else { -1.0 }, ..Self::default() }
    }

    fn exchange(&mut self, state: &mut State) -> Result<()> {
        numbers!(state, self; level, norm, count, age)
    }
}

impl Projected<L1> {
    /// The queue has every non-zero, so only averaging keeps `support` up while there is one.
    fn drop_queue(&mut self) {
        if let Some(queue) = self.lazy.queue.take() {
            self.support.replace(queue.columns());
        }
    }

    /// Folds the level into `v`, and computes the norm and the count afresh.
    fn rebase(&mut self) {
        self.drop_queue();
        let level = std::mem::take(&mut self.lazy).level;
        for j in self.support.of(&self.v) {
            self.v[j] = weight(self.v[j], level);
            self.lazy.norm += self.v[j].abs();
            self.lazy.count += f64::from(self.v[j] != 0.0);
        }
    }

    /// Projects from scratch. A step far larger than the ball would raise the level too high.
    #[inline(always)]
    fn project_directly<S: Simd>(&mut self, simd: S) {
        self.drop_queue();
        let support: Vec<usize> = self.support.of(&self.v).collect();
        let w: Vec<f64> = support.iter().map(|&j| weight(self.v[j], self.lazy.level)).collect();
        let threshold = l1_threshold(simd, &w, self.radius);
        for (j, w) in support.into_iter().zip(w) {
            self.v[j] = threshold.map_or(w, |threshold| threshold.apply(w));
        }
        self.lazy.level = 0.0;
        self.rebase();
    }

    /// Michelot's iteration: estimate the level from below, drop the entries that it passes, and
    /// repeat until it passes none.
    #[inline(always)]
    fn project(&mut self) {
        let queue = self.lazy.queue.get_or_insert_with(|| {
            let mut queue = Magnitudes::new(self.lazy.level);
            let support: Vec<usize> = self.support.of(&self.v).collect();
            queue.extend(support.iter().map(|&j| (j as u32, self.v[j].abs())));
            queue
        });
        loop {
            let next = self.lazy.level
                + (self.lazy.norm - self.radius).max(0.0) / self.lazy.count.max(1.0);
            // The queue's order changes when it is rebuilt. Adding and subtracting `rounder` puts
            // the sizes on one grid, where their sum is exact and so the same in any order.
            let (rounder, mut lost, mut dropped) = (2.0 * self.lazy.norm, 0.0, 0usize);
            for &(j, size) in queue.take(next, |(j, size)| self.v[j as usize].abs() == size) {
                let j = j as usize;
                let current = self.v[j].abs() == size && size > 0.0;
                self.v[j] = select_unpredictable(current, 0.0, self.v[j]);
                let rounded = (size - self.lazy.level + rounder) - rounder;
                lost += select_unpredictable(current, rounded, 0.0);
                dropped += usize::from(current);
            }
            if dropped == 0 {
                (self.lazy.level, self.lazy.norm) = (next, self.lazy.norm.min(self.radius));
                return;
            }
            self.lazy.count -= dropped as f64;
            self.lazy.norm = if self.lazy.count > 0.0 { self.lazy.norm - lost } else { 0.0 };
        }
    }
}

impl Projection for Projected<L1> {
    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row) -> f64 {
        match row {
            Row::Dense(x) => {
                if self.lazy.level > 0.0 {
                    self.rebase();
                }
                dot_with(simd, x, &self.v)
            }
            Row::Sparse(lines, index) => {
                let (mut sum, level) = (-0.0, self.lazy.level);
                visit_entries((lines, index), &self.v, |x, v| sum += x * weight(v, level));
                sum
            }
        }
    }

    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, _: f64, _: f64) {
        let (lines, index) = match row {
            Row::Sparse(lines, index) => (lines, index),
            Row::Dense(x) => {
                (self.lazy.count, self.lazy.queue) = (-1.0, None);
                self.support.forget();
                add_scaled_with(simd, &mut self.v, by, x);
                if let Some(threshold) = l1_threshold(simd, &self.v, self.radius) {
                    for w in &mut self.v {
                        *w = threshold.apply(*w);
                    }
                }
                return;
            }
        };
        let L1 { level, count, age, .. } = self.lazy;
        if count < 0.0 || age > count + 256.0 || level > MAX_LEVEL * self.radius {
            self.rebase();
        }
        self.lazy.age += 1.0;
        if self.average || self.lazy.queue.is_none() {
            self.support.note_fresh(lines.line(index).0, &self.v);
        }
        let (v, level) = (&mut self.v[..lines.width()], self.lazy.level);
        let (mut growth, mut joined) = (0.0, 0);
        for (j, x) in lines.entries(index) {
            let (before, was_stored) = (weight(v[j], level), v[j] != 0.0);
            let after = before + by * x;
            v[j] = if after == 0.0 { 0.0 } else { after + level.copysign(after) };
            growth += after.abs() - before.abs();
            joined += i64::from(after != 0.0) - i64::from(was_stored);
        }
        (self.lazy.norm, self.lazy.count) =
            (self.lazy.norm + growth, self.lazy.count + joined as f64);
        if let Some(queue) = &mut self.lazy.queue {
            queue.extend(lines.line(index).0.iter().map(|&j| (j, v[j as usize].abs())));
            if queue.len as f64 > 4.0 * self.lazy.count + MOST_OUTDATED {
                self.drop_queue();
            }
        }
        if self.lazy.norm > MAX_LEVEL * self.radius {
            self.project_directly(simd);
        } else if self.lazy.norm > self.radius {
            self.project();
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, simd: S, row: Row) {
        match row {
            Row::Dense(_) => add_scaled_with(simd, &mut self.sums, 1.0, &self.v),
            Row::Sparse(..) => {
                for j in self.support.of(&self.v) {
                    self.sums[j] += weight(self.v[j], self.lazy.level);
                }
            }
        }
    }

    fn value_and_sum(&self, j: usize) -> (f64, f64) {
        // Adding 0 turns -0 into 0.
        (weight(self.v[j], self.lazy.level) + 0.0, self.sums.get(j).copied().unwrap_or(0.0))
    }
}
