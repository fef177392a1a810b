//! Projected steps for eight learners at a time, one in each lane of a vector.
//!
//! A single learner is slow because each step waits for the last one. The learners of a bundle are
//! independent, so their steps overlap. The iterates are those of [`super::ball`], up to rounding.
//!
//! Dense rows are taken a few at a time: one product gives their scores, their inner products
//! correct each score for the steps before it, and one more product applies all the steps.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::l2_ball::SMALLEST_SCALE;
use super::{Config, Learner, native_lanes};
use crate::design::{Tile, TileStore};
use crate::kernels::sparse::SparseLines;
use crate::kernels::{
    Buffer, LANES, Vector, dot_with, load, load_padded, splat, store, vectorised,
};
use crate::prox::{Ball, project_lanes_to_l1_balls};
use crate::runtime::Result;

/// The most learners in a bundle. With more, their most used coefficients leave the L1 cache.
pub const MAX_MEMBERS: usize = 7 * LANES;

/// Rows with a smaller share of non-zeros are faster one at a time, without their zeros.
const DENSE_SHARE: f64 = 0.25;

/// Eight learners, with w = scale * v.
struct Pack {
    /// Its place in the bundle.
    number: usize,
    v: Buffer,
    lanes: Lanes,
}

#[derive(Clone, Copy)]
struct Lanes {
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
    fn of((number, members): (usize, &[&mut Learner])) -> Result<Self> {
        let (width, power) = (members[0].width(), if has_l1_ball(members[0]) { 1 } else { 2 });
        let each = |field: &dyn Fn(&Learner) -> f64| {
            std::array::from_fn(|lane| members.get(lane).map_or(0.0, |member| field(member)))
        };
        let mut v = Buffer::zeros(width * LANES)?;
        for (j, entry) in v.as_chunks_mut().0.iter_mut().enumerate() {
            *entry = each(&|member| member.coefficient(j));
        }
        let lanes = Lanes {
            scale: [1.0; LANES],
            size: each(&|member| (0..width).map(|j| member.coefficient(j).abs().powi(power)).sum()),
            intercept: each(&Learner::intercept),
            radius: each(&|member| member.bundled().map_or(0.0, |(ball, _)| ball.radius())),
            step: each(&|member| member.bundled().map_or(0.0, |(_, step)| step)),
        };
        Ok(Self { number, v, lanes })
    }

    #[inline(always)]
    fn step_in_l1_ball<S: Simd>(&mut self, row: impl Iterator<Item = (usize, f64)>, by: Vector<S>) {
        let (simd, v, lanes) = (by.simd, self.v.as_chunks_mut::<LANES>().0, &mut self.lanes);
        let (mut size, radius) = (load(simd, &lanes.size, 0), load(simd, &lanes.radius, 0));
        for (j, x) in row {
            let before = load(simd, &v[j], 0);
            let after = by.mul_add(x, before);
            store(after, &mut v[j], 0);
            size += after.abs() - before.abs();
        }
        if size.simd_gt(radius).any_true() {
            size = project_lanes_to_l1_balls(v, radius);
        }
        store(size, &mut lanes.size, 0);
    }

    fn rebase(&mut self) {
        for entry in self.v.as_chunks_mut::<LANES>().0 {
            entry.iter_mut().zip(self.lanes.scale).for_each(|(v, scale)| *v *= scale);
        }
        self.lanes.scale = [1.0; LANES];
    }

    /// v . x for each row.
    #[inline(always)]
    fn dots<S: Simd, const B: usize>(&self, simd: S, rows: &[[f64; B]]) -> [Vector<S>; B] {
        let mut sums = [splat(simd, 0.0); B];
        for (v, x) in self.v.as_chunks::<LANES>().0.iter().zip(rows) {
            let v = load(simd, v, 0);
            for i in 0..B {
                sums[i] = v.mul_add(x[i], sums[i]);
            }
        }
        sums
    }

    /// Adds each row times its `by`, and returns |v|_1 if asked to `measure`.
    #[inline(always)]
    fn add<S: Simd, const B: usize>(
        &mut self,
        rows: &[[f64; B]],
        by: [Vector<S>; B],
        measure: bool,
    ) -> Vector<S> {
        let mut norm = splat(by[0].simd, 0.0);
        for (entry, x) in self.v.as_chunks_mut::<LANES>().0.iter_mut().zip(rows) {
            let mut v = load(norm.simd, entry, 0);
            for i in 0..B {
                v = by[i].mul_add(x[i], v);
            }
            store(v, entry, 0);
            if measure {
                norm += v.abs();
            }
        }
        norm
    }
}

impl Lanes {
    /// Moves the intercept for a row with these slopes, and returns the multiple of it to add to w.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, config: &Config, slopes: Vector<S>, rate: f64) -> Vector<S> {
        let by = slopes * load(slopes.simd, &self.step, 0) * rate;
        if config.intercept {
            store(load(by.simd, &self.intercept, 0) + by, &mut self.intercept, 0);
        }
        by
    }

    /// Projects after a step of `by` times a row, whose w . x and x . x are given. Returns the
    /// multiple of the row to add to v.
    #[inline(always)]
    fn step_in_l2_ball<S: Simd>(
        &mut self,
        by: Vector<S>,
        score: Vector<S>,
        length: f64,
    ) -> Vector<S> {
        let simd = by.simd;
        let (scale, radius) = (load(simd, &self.scale, 0), load(simd, &self.radius, 0));
        let square = (load(simd, &self.size, 0) + by * (score * 2.0 + by * length)).max(0.0);
        let outside = square.simd_gt(radius * radius);
        if outside.any_true() {
            store(outside.select(scale * (radius / square.sqrt()), scale), &mut self.scale, 0);
        }
        store(square.min(radius * radius), &mut self.size, 0);
        by / scale
    }

    /// Whether the scales are still large enough for v not to overflow.
    #[inline(always)]
    fn has_room<S: Simd>(&self, simd: S) -> bool {
        load(simd, &self.scale, 0).simd_ge(SMALLEST_SCALE).all_true()
    }

    /// Whether `margin` times |w|_1 is within each L1 ball.
    #[inline(always)]
    fn is_inside(&self, margin: f64) -> bool {
        self.size
            .iter()
            .zip(self.radius)
            .fold(true, |all, (size, radius)| all & (margin * size <= radius))
    }
}

/// A tile's rows, and what the learners share.
#[derive(Clone, Copy)]
struct Steps<'a> {
    config: &'a Config,
    l1: bool,
    targets: &'a [f64],
    /// Minus each row's weight over sqrt(t).
    rates: &'a [f64],
}

impl Steps<'_> {
    fn one_by_one(self, packs: &mut [Pack], lines: SparseLines<f64>, rows: Range<usize>) {
        let len = packs.len() * LANES;
        let [mut labels, mut scores, mut slopes] = [[0.0; MAX_MEMBERS]; 3];
        vectorised!(simd => for (line, i) in rows.enumerate() {
            for (k, Pack { v, lanes, .. }) in packs.iter().enumerate() {
                let score = lines.dot_of_lanes(simd, line, v) * load(simd, &lanes.scale, 0);
                store(score, &mut scores, k * LANES);
                store(score + load(simd, &lanes.intercept, 0), &mut slopes, k * LANES);
                store(splat(simd, self.targets[i]), &mut labels, k * LANES);
            }
            self.config.loss.slopes_in_place(&labels[..len], &mut slopes[..len]);
            let length = lines.square(simd, line);
            for (k, pack) in packs.iter_mut().enumerate() {
                let by = pack.lanes.advance(self.config, load(simd, &slopes, k * LANES), self.rates[i]);
                if by.simd_eq(0.0).all_true() {
                    continue;
                }
                if self.l1 {
                    pack.step_in_l1_ball(lines.entries(line), by);
                    continue;
                }
                let by = pack.lanes.step_in_l2_ball(by, load(simd, &scores, k * LANES), length);
                lines.add_to_lanes(line, by, &mut pack.v);
                if !pack.lanes.has_room(simd) {
                    pack.rebase();
                }
            }
        })
    }

    /// The `B` dense rows from `first`. A pack that might meet its L1 ball on the way, or that needs a
    /// rebase, is left as it was. Returns a bit for each of those.
    #[inline(always)]
    fn together<S: Simd, const B: usize>(
        self,
        simd: S,
        packs: &mut [Pack],
        (first, values): (usize, &[f64]),
        by_column: &mut [[f64; B]],
    ) -> u32 {
        let (len, width, zero) = (packs.len() * LANES, by_column.len(), splat(simd, 0.0));
        let row = |i: usize| &values[i * width..][..width];
        for i in 0..B {
            by_column.iter_mut().zip(row(i)).for_each(|(column, &x)| column[i] = x);
        }
        // Entry i is first row i's v . x, and once that is used, its multiple.
        let mut known = [[zero; B]; MAX_MEMBERS / LANES];
        let mut all_lanes = [packs[0].lanes; MAX_MEMBERS / LANES];
        for ((pack, known), lanes) in packs.iter().zip(&mut known).zip(&mut all_lanes) {
            (*known, *lanes) = (pack.dots(simd, by_column), pack.lanes);
        }
        let all_lanes = &mut all_lanes[..packs.len()];
        let [mut labels, mut slopes] = [[0.0; MAX_MEMBERS]; 2];
        for i in 0..B {
            let mut products = [0.0; B];
            for (k, product) in products[..=i].iter_mut().enumerate() {
                *product = dot_with(simd, row(i), row(k));
            }
            for (k, (known, lanes)) in known.iter_mut().zip(&*all_lanes).enumerate() {
                let mut dot = known[i];
                for (by, &product) in known[..i].iter().zip(&products) {
                    dot = by.mul_add(product, dot);
                }
                known[i] = dot * load(simd, &lanes.scale, 0);
                store(known[i] + load(simd, &lanes.intercept, 0), &mut slopes, k * LANES);
                store(splat(simd, self.targets[first + i]), &mut labels, k * LANES);
            }
            self.config.loss.slopes_in_place(&labels[..len], &mut slopes[..len]);
            let mut norm = zero;
            for at in (0..if self.l1 { width } else { 0 }).step_by(LANES) {
                norm += load_padded(simd, row(i), at).abs();
            }
            let (norm, rate) = (norm.reduce_sum(), self.rates[first + i]);
            for (k, (known, lanes)) in known.iter_mut().zip(&mut *all_lanes).enumerate() {
                let by = lanes.advance(self.config, load(simd, &slopes, k * LANES), rate);
                known[i] = if self.l1 {
                    // A bound on |w|_1.
                    store(by.abs().mul_add(norm, load(simd, &lanes.size, 0)), &mut lanes.size, 0);
                    by
                } else {
                    lanes.step_in_l2_ball(by, known[i], products[i])
                };
            }
        }
        let mut left = 0;
        for (k, ((pack, by), lanes)) in packs.iter_mut().zip(known).zip(all_lanes).enumerate() {
            if self.l1 && lanes.is_inside(1.0) {
                pack.lanes = *lanes;
                store(pack.add(by_column, by, true), &mut pack.lanes.size, 0);
            } else if !self.l1 && lanes.has_room(simd) {
                pack.lanes = *lanes;
                pack.add(by_column, by, false);
            } else {
                left |= 1 << k;
            }
        }
        left
    }

    #[inline(always)]
    fn dense<S: Simd, const B: usize>(
        self,
        simd: S,
        packs: &mut [Pack],
        values: &[f64],
        store: &mut TileStore,
    ) {
        let width = values.len() / self.targets.len();
        let mut by_column = vec![[0.0; B]; width];
        for (first, values) in (0..).step_by(B).zip(values.chunks(B * width)) {
            let rows = first..first + values.len() / width;
            if rows.len() < B {
                return self.one_by_one(packs, Tile::Dense(values).compressed(width, store), rows);
            }
            let left = self.together(simd, packs, (first, values), &mut by_column);
            if left != 0 {
                let lines = Tile::Dense(values).compressed(width, store);
                for k in (0..packs.len()).filter(|k| left >> k & 1 == 1) {
                    self.one_by_one(&mut packs[k..=k], lines, rows.clone());
                }
            }
        }
    }
}

impl<'a> Bundle<'a> {
    /// The members must be [`Learner::bundled`], and [`Learner::is_like`] each other.
    pub fn new(members: Vec<&'a mut Learner>) -> Result<Self> {
        let packs = members.chunks(LANES).enumerate().map(Pack::of).collect::<Result<_>>()?;
        Ok(Self { rows: members[0].rows(), members, packs })
    }

    pub fn learn(&mut self, tile: Tile, targets: &[f64], weights: &[f64], store: &mut TileStore) {
        let (first, before) = (&*self.members[0], self.rows);
        let rate = |(weight, t): (&f64, u32)| -weight / (before + f64::from(t)).sqrt();
        let rates: Vec<f64> = weights.iter().zip(1..).map(rate).collect();
        let steps =
            Steps { config: first.config(), l1: has_l1_ball(first), targets, rates: &rates };
        let (mut rest, width) = (&mut self.packs[..], first.width());
        self.rows += targets.len() as f64;
        if let Tile::Dense(values) = tile
            && values[..width].iter().filter(|&&x| x != 0.0).count() as f64
                > DENSE_SHARE * width as f64
        {
            // An L1 ball that binds needs a projection after each row.
            let binds = |pack: &Pack| steps.l1 && !pack.lanes.is_inside(1.05);
            rest.sort_by_key(binds);
            let free;
            (free, rest) = rest.split_at_mut(rest.partition_point(|pack| !binds(pack)));
            if !free.is_empty() {
                vectorised!(simd => match native_lanes(simd) {
                    LANES => steps.dense::<_, 8>(simd, free, values, store),
                    _ => steps.dense::<_, 4>(simd, free, values, store),
                });
            }
        }
        if !rest.is_empty() {
            steps.one_by_one(rest, tile.compressed(width, store), 0..targets.len());
        }
    }

    /// Writes the coefficients back to the members.
    pub fn finish(mut self) {
        for Pack { number, v, lanes } in &self.packs {
            for (lane, member) in self.members[number * LANES..].iter_mut().take(LANES).enumerate()
            {
                let w = v.chunks_exact(LANES).map(|entry| lanes.scale[lane] * entry[lane]);
                member.set_iterate(w.collect(), lanes.intercept[lane], self.rows);
            }
        }
    }
}
