//! Projected steps for eight learners at a time, one in each lane of a vector.
//!
//! A single learner is slow because each step waits for the last one. The learners of a bundle are
//! independent, so their steps overlap. The iterates are those of [`super::ball`], up to rounding.

use fearless_simd::prelude::*;

use super::Learner;
use super::l2_ball::SMALLEST_SCALE;
use crate::kernels::sparse::SparseLines;
use crate::kernels::{Buffer, LANES, Vector, load, splat, store, vectorised};
use crate::prox::{Ball, project_lanes_to_l1_balls};
use crate::runtime::Result;

/// The most learners in a bundle. With more, their most used coefficients leave the L1 cache.
pub const MAX_MEMBERS: usize = 7 * LANES;

/// Eight learners, with w = scale * v.
struct Pack {
    v: Buffer,
    scale: [f64; LANES],
    /// |w|^2 in the L2 ball, and |w|_1 in the L1 ball, where the scale stays 1.
    size: [f64; LANES],
    intercept: [f64; LANES],
    radius: [f64; LANES],
    step: [f64; LANES],
}

pub struct Bundle<'a> {
    members: Vec<&'a mut Learner>,
    packs: Vec<Pack>,
    rows: f64,
}

fn has_l1_ball(learner: &Learner) -> bool {
    matches!(learner.bundled(), Some((Ball::L1(_), _)))
}

impl Pack {
    fn of(members: &[&mut Learner]) -> Result<Self> {
        let (width, power) = (members[0].width(), if has_l1_ball(members[0]) { 1 } else { 2 });
        let each = |field: &dyn Fn(&Learner) -> f64| {
            std::array::from_fn(|lane| members.get(lane).map_or(0.0, |member| field(member)))
        };
        let mut v = Buffer::zeros(width * LANES)?;
        for (j, entry) in v.as_chunks_mut().0.iter_mut().enumerate() {
            *entry = each(&|member| member.coefficient(j));
        }
        Ok(Self {
            v,
            scale: [1.0; LANES],
            size: each(&|member| (0..width).map(|j| member.coefficient(j).abs().powi(power)).sum()),
            intercept: each(&Learner::intercept),
            radius: each(&|member| member.bundled().map_or(0.0, |(ball, _)| ball.radius())),
            step: each(&|member| member.bundled().map_or(0.0, |(_, step)| step)),
        })
    }

    #[inline(always)]
    fn step_in_l1_ball<S: Simd>(&mut self, row: impl Iterator<Item = (usize, f64)>, by: Vector<S>) {
        let (simd, v) = (by.simd, self.v.as_chunks_mut::<LANES>().0);
        let (mut size, radius) = (load(simd, &self.size, 0), load(simd, &self.radius, 0));
        for (j, x) in row {
            let before = load(simd, &v[j], 0);
            let after = by.mul_add(x, before);
            store(after, &mut v[j], 0);
            size += after.abs() - before.abs();
        }
        if size.simd_gt(radius).any_true() {
            size = project_lanes_to_l1_balls(v, radius);
        }
        store(size, &mut self.size, 0);
    }

    /// Projects, after a step that added `growth` to |w|^2.
    #[inline(always)]
    fn grow_in_l2_ball<S: Simd>(&mut self, growth: Vector<S>) {
        let simd = growth.simd;
        let (scale, radius) = (load(simd, &self.scale, 0), load(simd, &self.radius, 0));
        let square = (load(simd, &self.size, 0) + growth).max(0.0);
        let scale = square.simd_gt(radius * radius).select(scale * (radius / square.sqrt()), scale);
        store(square.min(radius * radius), &mut self.size, 0);
        store(scale, &mut self.scale, 0);
        if scale.simd_lt(SMALLEST_SCALE).any_true() {
            self.rebase();
        }
    }

    fn rebase(&mut self) {
        for entry in self.v.as_chunks_mut::<LANES>().0 {
            entry.iter_mut().zip(self.scale).for_each(|(v, scale)| *v *= scale);
        }
        self.scale = [1.0; LANES];
    }
}

impl<'a> Bundle<'a> {
    /// The members must be [`Learner::bundled`], and [`Learner::is_like`] each other.
    pub fn new(members: Vec<&'a mut Learner>) -> Result<Self> {
        let packs = members.chunks(LANES).map(Pack::of).collect::<Result<_>>()?;
        Ok(Self { rows: members[0].rows(), members, packs })
    }

    pub fn learn(&mut self, lines: SparseLines<f64>, targets: &[f64], weights: &[f64]) {
        let (config, len) = (self.members[0].config(), self.packs.len() * LANES);
        let l1 = has_l1_ball(self.members[0]);
        let [mut labels, mut scores, mut slopes] = [[0.0; MAX_MEMBERS]; 3];
        vectorised!(simd => for (i, (&y, &weight)) in targets.iter().zip(weights).enumerate() {
            for (k, pack) in self.packs.iter().enumerate() {
                let score = lines.dot_of_lanes(simd, i, &pack.v) * load(simd, &pack.scale, 0);
                store(score, &mut scores, k * LANES);
                store(score + load(simd, &pack.intercept, 0), &mut slopes, k * LANES);
                store(splat(simd, y), &mut labels, k * LANES);
            }
            config.loss.slopes_in_place(&labels[..len], &mut slopes[..len]);
            self.rows += 1.0;
            let (rate, length) = (-weight / self.rows.sqrt(), lines.square(simd, i));
            for (k, pack) in self.packs.iter_mut().enumerate() {
                let by = load(simd, &slopes, k * LANES) * load(simd, &pack.step, 0) * rate;
                if by.simd_eq(0.0).all_true() {
                    continue;
                }
                if config.intercept {
                    store(load(simd, &pack.intercept, 0) + by, &mut pack.intercept, 0);
                }
                if l1 {
                    pack.step_in_l1_ball(lines.entries(i), by);
                    continue;
                }
                lines.add_to_lanes(i, by / load(simd, &pack.scale, 0), &mut pack.v);
                pack.grow_in_l2_ball(by * (load(simd, &scores, k * LANES) * 2.0 + by * length));
            }
        })
    }

    /// Writes the coefficients back to the members.
    pub fn finish(mut self) {
        for (members, pack) in self.members.chunks_mut(LANES).zip(&self.packs) {
            for (lane, member) in members.iter_mut().enumerate() {
                let w = pack.v.chunks_exact(LANES).map(|entry| pack.scale[lane] * entry[lane]);
                member.set_iterate(w.collect(), pack.intercept[lane], self.rows);
            }
        }
    }
}
