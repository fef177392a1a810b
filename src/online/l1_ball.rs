//! A point of the L1 ball. On sparse rows each non-zero is stored as its magnitude plus a shared
//! level, so that projecting raises the level and drops the entries that it passes; a heap finds
//! them. Duchi et al. (2008), "Efficient projections onto the l1-ball for learning in high dimensions".

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fearless_simd::Simd;

use super::ball::Inside;
use super::support::Support;
use crate::design::Row;
use crate::kernels::{add_scaled_with, dot_with};
use crate::prox::l1_threshold;

/// A stored magnitude, whose bits order as it does, and its column.
type Key = Reverse<(u64, u32)>;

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
    /// A cache, built when the ball first binds. It also holds keys that are out of date.
    heap: Option<BinaryHeap<Key>>,
}

#[inline(always)]
fn key(v: &[f64], j: usize) -> Key {
    Reverse((v[j].abs().to_bits(), j as u32))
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
            heap: None,
        }
    }

    #[inline(always)]
    fn weight(&self, j: usize) -> f64 {
        (self.v[j].abs() - self.level).max(0.0).copysign(self.v[j])
    }

    fn rebase(&mut self) {
        (self.norm, self.count, self.age, self.heap) = (0.0, 0.0, 0.0, None);
        for j in self.support.of(&self.v).collect::<Vec<_>>() {
            self.v[j] = self.weight(j);
            self.norm += self.v[j].abs();
            self.count += f64::from(self.v[j] != 0.0);
        }
        self.level = 0.0;
    }

    fn project(&mut self) {
        let heap = self
            .heap
            .get_or_insert_with(|| self.support.of(&self.v).map(|j| key(&self.v, j)).collect());
        while let Some(&smallest @ Reverse((_, j))) = heap.peek() {
            let stored = &mut self.v[j as usize];
            if smallest.0.0 == stored.abs().to_bits() {
                let size = stored.abs() - self.level;
                if size * self.count > self.norm - self.radius || self.count == 1.0 {
                    break;
                }
                (*stored, self.norm, self.count) = (0.0, self.norm - size, self.count - 1.0);
            }
            heap.pop();
        }
        self.level += (self.norm - self.radius).max(0.0) / self.count.max(1.0);
        self.norm = self.norm.min(self.radius);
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
                lines.entries(index).map(|(j, x)| x * self.weight(j)).sum()
            }
        }
    }

    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, _: f64, _: f64) {
        let (lines, index) = match row {
            Row::Sparse(lines, index) => (lines, index),
            Row::Dense(x) => {
                (self.count, self.heap) = (-1.0, None);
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
        // A level far above the radius would cost the coefficients their digits.
        if self.count < 0.0 || self.age > self.count + 256.0 || self.level > 1e3 * self.radius {
            self.rebase();
        }
        self.age += 1.0;
        for (j, x) in lines.entries(index) {
            let (before, was_stored) = (self.weight(j), self.v[j] != 0.0);
            let after = before + by * x;
            self.v[j] = if after == 0.0 { 0.0 } else { after + self.level.copysign(after) };
            self.norm += after.abs() - before.abs();
            self.count += f64::from(after != 0.0) - f64::from(was_stored);
            if !was_stored {
                self.support.note(j, self.v.len());
            }
            if let Some(heap) = self.heap.as_mut().filter(|_| after != 0.0) {
                heap.push(key(&self.v, j));
            }
        }
        if self.heap.as_ref().is_some_and(|heap| heap.len() as f64 > 4.0 * self.count + 1024.0) {
            self.heap = None;
        }
        if self.norm > self.radius {
            self.project();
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
