//! A point of the L2 ball, as w = scale * v with a running norm, so that projecting is one product.
//! The iterates sum to u + scale_sum * v. Bottou (2012), "Stochastic gradient descent tricks".

use fearless_simd::Simd;

use super::ball::Inside;
use super::support::Support;
use crate::design::Row;
use crate::kernels::{add_scaled_with, dot};

/// The scale is folded into v below this.
pub const SMALLEST_SCALE: f64 = 1e-30;

pub struct L2Ball {
    radius: f64,
    average: bool,
    v: Vec<f64>,
    u: Vec<f64>,
    scale: f64,
    scale_sum: f64,
    /// |w|^2.
    square: f64,
    support: Support,
}

impl L2Ball {
    pub fn new(radius: f64, average: bool) -> Self {
        let (v, u, support) = Default::default();
        Self { radius, average, v, u, scale: 1.0, scale_sum: 0.0, square: 0.0, support }
    }

    /// At the point `w` of the ball, with no averaging.
    pub fn at(radius: f64, w: Vec<f64>) -> Self {
        Self { square: dot(&w, &w), v: w, ..Self::new(radius, false) }
    }

    /// Folds the scale into v. Entries that have faded to nothing leave the support, so each is
    /// visited only a few times after its last row.
    fn rebase(&mut self) {
        self.square = 0.0;
        for j in self.support.of(&self.v).collect::<Vec<_>>() {
            if self.average {
                self.u[j] += self.scale_sum * self.v[j];
            }
            let w = self.scale * self.v[j];
            self.v[j] = if w.abs() > 1e-40 * self.radius { w } else { 0.0 };
            self.square += w * w;
        }
        (self.scale, self.scale_sum) = (1.0, 0.0);
    }
}

impl Inside for L2Ball {
    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row) -> f64 {
        self.scale * row.dot(simd, &self.v)
    }

    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, row: Row, by: f64, score: f64, square: f64) {
        let scaled = by / self.scale;
        match row {
            Row::Dense(x) => {
                self.support.forget();
                add_scaled_with(simd, &mut self.v, scaled, x);
                if self.average {
                    add_scaled_with(simd, &mut self.u, -self.scale_sum * scaled, x);
                }
            }
            Row::Sparse(lines, index) => {
                self.support.note_fresh(lines.line(index).0, &self.v);
                lines.add_to(index, scaled, &mut self.v);
                if self.average {
                    lines.add_to(index, -self.scale_sum * scaled, &mut self.u);
                }
            }
        }
        self.square = (self.square + by * (2.0 * score + by * square)).max(0.0);
        if self.square > self.radius * self.radius {
            self.scale *= self.radius / self.square.sqrt();
            self.square = self.radius * self.radius;
            // The sum of the iterates loses as many digits as the scale has.
            if self.scale < if self.average { 1e-4 } else { SMALLEST_SCALE } {
                self.rebase();
            }
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, _: S, _: Row) {
        self.scale_sum += self.scale;
    }

    fn radius(&self) -> f64 {
        self.radius
    }

    fn entry(&self, j: usize) -> (f64, f64) {
        (self.scale * self.v[j], self.u.get(j).map_or(0.0, |u| u + self.scale_sum * self.v[j]))
    }

    fn state(&mut self) -> (Vec<&mut f64>, Vec<&mut Vec<f64>>) {
        let arrays = [Some(&mut self.v), self.average.then_some(&mut self.u)];
        (
            vec![&mut self.scale, &mut self.scale_sum, &mut self.square],
            arrays.into_iter().flatten().collect(),
        )
    }
}
