//! Coefficients in an L2 ball, stored as w = scale * v, so that a projection changes only the scale.
//!
//! Bottou (2012), "Stochastic gradient descent tricks".

use fearless_simd::Simd;

use super::ball::{Projected, Projection, Transform, visit_entries};
use super::state::{State, numbers};
use crate::design::Row;
use crate::kernels::dot;
use crate::runtime::Result;

/// A smaller scale is folded into v, before v can overflow.
pub const SMALLEST_SCALE: f64 = 1e-30;

#[derive(Default)]
pub struct L2 {
    scale: f64,
    /// The sum of the iterates is `sums + scale_sum * v`.
    scale_sum: f64,
    /// |w|^2.
    square: f64,
}

impl Transform for L2 {
    fn identity(v: &[f64]) -> Self {
        Self { scale: 1.0, scale_sum: 0.0, square: dot(v, v) }
    }

    fn exchange(&mut self, state: &mut State) -> Result<()> {
        numbers!(state, self; scale, scale_sum, square)
    }
}

impl Projected<L2> {
    /// Folds the scale into v. Negligible entries become 0 and leave the support, so a column is
    /// visited only a few times after the last row that has it.
    fn rebase(&mut self) {
        self.lazy.square = 0.0;
        for j in self.support.of(&self.v) {
            if self.average {
                self.sums[j] += self.lazy.scale_sum * self.v[j];
            }
            let w = self.lazy.scale * self.v[j];
            self.v[j] = if w.abs() > 1e-40 * self.radius { w } else { 0.0 };
            self.lazy.square += w * w;
        }
        (self.lazy.scale, self.lazy.scale_sum) = (1.0, 0.0);
    }
}

impl Projection for Projected<L2> {
    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row) -> f64 {
        let Row::Sparse(lines, index) = row else {
            return self.lazy.scale * row.dot(simd, &self.v);
        };
        // Swapping the two sums halves the chain of dependent additions.
        let mut sums = (0.0, 0.0);
        visit_entries((lines, index), &self.v, |x, v| sums = (sums.1, sums.0 + x * v));
        self.lazy.scale * (sums.0 + sums.1)
    }

    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, score: f64, square: f64) {
        let scaled = by / self.lazy.scale;
        match row {
            Row::Dense(_) => self.support.forget(),
            Row::Sparse(lines, index) => self.support.note_fresh(lines.line(index).0, &self.v),
        }
        row.add_to(simd, scaled, &mut self.v);
        if self.average {
            row.add_to(simd, -self.lazy.scale_sum * scaled, &mut self.sums);
        }
        self.lazy.square = (self.lazy.square + by * (2.0 * score + by * square)).max(0.0);
        if self.lazy.square > self.radius * self.radius {
            self.lazy.scale *= self.radius / self.lazy.square.sqrt();
            self.lazy.square = self.radius * self.radius;
            // A scale of 1e-k costs the sum of the iterates k digits, so averaging folds it early.
            if self.lazy.scale < if self.average { 1e-4 } else { SMALLEST_SCALE } {
                self.rebase();
            }
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, _: S, _: Row) {
        self.lazy.scale_sum += self.lazy.scale;
    }

    fn value_and_sum(&self, j: usize) -> (f64, f64) {
        let L2 { scale, scale_sum, .. } = self.lazy;
        (scale * self.v[j], self.sums.get(j).map_or(0.0, |sum| sum + scale_sum * self.v[j]))
    }
}
