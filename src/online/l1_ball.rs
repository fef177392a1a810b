//! A point of the L1 ball. On sparse rows each non-zero is stored as its magnitude plus a shared
//! level, so that projecting raises the level and drops the entries that it passes; a queue finds
//! them. Duchi et al. (2008), "Efficient projections onto the l1-ball for learning in high dimensions".

use std::hint::select_unpredictable;

use fearless_simd::Simd;

use super::ball::Inside;
use super::magnitudes::Magnitudes;
use super::support::Support;
use crate::design::Row;
use crate::kernels::{add_scaled_with, dot_with};
use crate::prox::l1_threshold;

/// In radii. A higher level would cost the coefficients their digits.
const MOST_LEVEL: f64 = 1e3;

pub struct L1Ball {
    radius: f64,
    average: bool,
    v: Vec<f64>,
    sums: Vec<f64>,
    level: f64,
    /// |w|_1 and the count of non-zeros; a count of -1 after a dense row, which tracks neither.
    norm: f64,
    count: f64,
    /// Steps since the level was last folded in, which bounds the drift of `norm`.
    age: f64,
    support: Support,
    /// A cache, built when the ball first binds. It also holds magnitudes that are out of date.
    queue: Option<Magnitudes>,
}

#[inline(always)]
fn weight(stored: f64, level: f64) -> f64 {
    let size = stored.abs() - level;
    (if size > 0.0 { size } else { 0.0 }).copysign(stored)
}

impl L1Ball {
    pub fn new(radius: f64, average: bool) -> Self {
        let (v, sums, support) = Default::default();
        Self {
            radius,
            average,
            v,
            sums,
            level: 0.0,
            norm: 0.0,
            count: 0.0,
            age: 0.0,
            support,
            queue: None,
        }
    }

    /// At the point `w` of the ball, with no averaging.
    pub fn at(radius: f64, w: Vec<f64>) -> Self {
        Self { v: w, count: -1.0, ..Self::new(radius, false) }
    }

    #[inline(always)]
    fn weight(&self, j: usize) -> f64 {
        weight(self.v[j], self.level)
    }

    fn rebase(&mut self) {
        (self.norm, self.count, self.age, self.queue) = (0.0, 0.0, 0.0, None);
        for j in self.support.of(&self.v).collect::<Vec<_>>() {
            self.v[j] = self.weight(j);
            self.norm += self.v[j].abs();
            self.count += f64::from(self.v[j] != 0.0);
        }
        self.level = 0.0;
    }

    /// After a step that dwarfs the ball, which few entries survive.
    #[inline(always)]
    fn project_from_afar<S: Simd>(&mut self, simd: S) {
        let support: Vec<usize> = self.support.of(&self.v).collect();
        let w: Vec<f64> = support.iter().map(|&j| self.weight(j)).collect();
        let threshold = l1_threshold(simd, &w, self.radius);
        for (j, w) in support.into_iter().zip(w) {
            self.v[j] = threshold.map_or(w, |threshold| threshold.apply(w));
        }
        self.level = 0.0;
        self.rebase();
    }

    /// Michelot's iteration: each estimate of the level is too low, until it passes no more entries.
    #[inline(always)]
    fn project<S: Simd>(&mut self, simd: S) {
        let queue = self.queue.get_or_insert_with(|| {
            let mut queue = Magnitudes::default();
            let support: Vec<usize> = self.support.of(&self.v).collect();
            queue.extend(support.len(), support.iter().map(|&j| (j, self.v[j].abs())));
            queue
        });
        loop {
            let next = self.level + (self.norm - self.radius).max(0.0) / self.count.max(1.0);
            // Rounded to multiples of one unit, the sizes have the same sum in any order.
            let (rounder, mut lost, mut dropped) = (2.0 * self.norm, 0.0, 0usize);
            for (j, size) in queue.take(simd, next).entries() {
                let current = self.v[j].abs() == size && size > 0.0;
                self.v[j] = select_unpredictable(current, 0.0, self.v[j]);
                lost += select_unpredictable(current, (size - self.level + rounder) - rounder, 0.0);
                dropped += usize::from(current);
            }
            if dropped == 0 {
                (self.level, self.norm) = (next, self.norm.min(self.radius));
                return;
            }
            self.count -= dropped as f64;
            self.norm = if self.count > 0.0 { self.norm - lost } else { 0.0 };
        }
    }
}

impl Inside for L1Ball {
    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row) -> f64 {
        match row {
            Row::Dense(x) => {
                if self.level > 0.0 {
                    self.rebase();
                }
                dot_with(simd, x, &self.v)
            }
            Row::Sparse(lines, index) => {
                let (v, level) = (&self.v[..lines.width()], self.level);
                lines.entries(index).map(|(j, x)| x * weight(v[j], level)).sum()
            }
        }
    }

    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, _: f64, _: f64) {
        let (lines, index) = match row {
            Row::Sparse(lines, index) => (lines, index),
            Row::Dense(x) => {
                (self.count, self.queue) = (-1.0, None);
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
        if self.count < 0.0
            || self.age > self.count + 256.0
            || self.level > MOST_LEVEL * self.radius
        {
            self.rebase();
        }
        self.age += 1.0;
        self.support.note_fresh(lines.line(index).0, &self.v);
        let (v, level) = (&mut self.v[..lines.width()], self.level);
        let (mut growth, mut joined) = (0.0, 0);
        for (j, x) in lines.entries(index) {
            let (before, was_stored) = (weight(v[j], level), v[j] != 0.0);
            let after = before + by * x;
            v[j] = if after == 0.0 { 0.0 } else { after + level.copysign(after) };
            growth += after.abs() - before.abs();
            joined += i64::from(after != 0.0) - i64::from(was_stored);
        }
        (self.norm, self.count) = (self.norm + growth, self.count + joined as f64);
        self.queue.take_if(|queue| queue.len as f64 > 4.0 * self.count + 1024.0);
        if let Some(queue) = &mut self.queue {
            let entries = lines.entries(index).map(|(j, _)| (j, v[j].abs()));
            queue.extend(lines.line(index).0.len(), entries);
        }
        if self.norm > MOST_LEVEL * self.radius {
            self.project_from_afar(simd);
        } else if self.norm > self.radius {
            self.project(simd);
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, simd: S, row: Row) {
        match row {
            Row::Dense(_) => add_scaled_with(simd, &mut self.sums, 1.0, &self.v),
            Row::Sparse(..) => {
                for j in self.support.of(&self.v).collect::<Vec<_>>() {
                    self.sums[j] += self.weight(j);
                }
            }
        }
    }

    fn radius(&self) -> f64 {
        self.radius
    }

    fn entry(&self, j: usize) -> (f64, f64) {
        (self.weight(j) + 0.0, self.sums.get(j).copied().unwrap_or(0.0))
    }

    fn state(&mut self) -> (Vec<&mut f64>, Vec<&mut Vec<f64>>) {
        let arrays = [Some(&mut self.v), self.average.then_some(&mut self.sums)];
        (
            vec![&mut self.level, &mut self.norm, &mut self.count, &mut self.age],
            arrays.into_iter().flatten().collect(),
        )
    }
}
