//! Block coordinate descent for small groups, with an alpha in each lane of a vector. A sweep costs
//! what one product with the matrix does, and gains what two or three gradient steps do.
//!
//! Qin, Scheinberg and Goldfarb (2013), "Efficient block-coordinate descent algorithms for the group
//! lasso".

use fearless_simd::prelude::*;

use super::products::Products;
use super::{Iterate, Model};
use crate::kernels::{Buffer, LANES, Vector, load, splat, store, vectorised};
use crate::prox::Piece;
use crate::prox::norms::shrink_group;
use crate::runtime::Result;
use crate::solvers::plan::steps::LARGEST_SWEPT_GROUP;
use crate::solvers::subproblem::anderson::{self, MEMORY};

/// Proximal gradient steps on a group at each visit.
const VISIT_STEPS: usize = 3;
/// They assume this share of the group's largest curvature. Above 1/2 each is a descent, and
/// overshooting speeds the sweeps as over-relaxation does.
const ASSUMED_SHARE: f64 = 0.55;

struct Group {
    members: Vec<usize>,
    piece: Piece,
    /// Its part of the whitened Hessian, times `step`.
    hessian_block: Vec<f64>,
    step: f64,
}

/// For each coefficient, a vector of x and one of H times the move in w.
type Lanes = [Buffer; 2];

pub struct Sweeps<'a> {
    models: &'a [Model<'a>],
    products: &'a Products<'a>,
    groups: Vec<Group>,
    gradients: Buffer,
    alphas: [f64; LANES],
    /// Before a cycle, and after each of its sweeps.
    history: Vec<Lanes>,
}

impl Group {
    fn new(members: Vec<usize>, piece: Piece, products: &Products) -> Self {
        let Products { hessian, inverse_roots, .. } = products;
        let entry = |j: usize, k: usize| hessian.row(j)[k] * inverse_roots[j] * inverse_roots[k];
        let mut hessian_block: Vec<f64> =
            members.iter().flat_map(|&j| members.iter().map(move |&k| entry(j, k))).collect();
        // Gershgorin's bound on the largest eigenvalue.
        let sums = hessian_block.chunks(members.len()).map(|row| row.iter().map(|x| x.abs()).sum());
        let bound = sums.fold(0.0, f64::max);
        let step = if bound > 0.0 { (ASSUMED_SHARE * bound).recip() } else { 1.0 };
        hessian_block.iter_mut().for_each(|curved| *curved *= step);
        Self { members, piece, hessian_block, step }
    }

    #[inline(always)]
    fn prox<S: Simd>(&self, simd: S, x: &mut [Vector<S>], strengths: Vector<S>) {
        match self.piece {
            Piece::Single(term) => {
                x[0] = Vector::from_fn(simd, |k| term.scaled(strengths[k]).prox(x[0][k]));
            }
            Piece::Group { l1, l2 } => {
                let length = |x: &[Vector<S>]| {
                    x.iter().fold(splat(simd, 0.0), |sum, x| x.mul_add(*x, sum)).sqrt()
                };
                shrink_group!(x, (l1 > 0.0).then_some(strengths * l1), strengths * l2, length);
            }
        }
    }
}

impl<'a> Sweeps<'a> {
    /// `None` unless there is a matrix, and all blocks are small groups.
    pub fn new(models: &'a [Model<'a>], products: &'a Products<'a>) -> Result<Option<Self>> {
        let pieces = products.on_data.is_none().then(|| models[0].penalty.pieces()).flatten();
        let pieces = pieces.filter(|all| all.iter().all(|own| own.0.len() <= LARGEST_SWEPT_GROUP));
        let Some(pieces) = pieces else { return Ok(None) };
        let zeros = || Buffer::zeros(products.hessian.len() * LANES);
        let groups = pieces.into_iter().map(|(own, piece)| Group::new(own, piece, products));
        let mut sweeps = Self {
            models,
            products,
            groups: groups.collect(),
            gradients: zeros()?,
            alphas: [0.0; LANES],
            history: (0..=MEMORY).map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?,
        };
        for (lane, model) in models.iter().enumerate() {
            sweeps.alphas[lane] = model.problem.alpha;
            set_lane(&mut sweeps.gradients, lane, model.gradient.iter().copied());
            set_lane(&mut sweeps.history[0][0], lane, model.start.iter().copied());
        }
        Ok(Some(sweeps))
    }

    /// From `history[index - 1]` to `history[index]`.
    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, index: usize) {
        let [[from_x, from_product], [x, product]] = &mut self.history[index - 1..=index] else {
            unreachable!("the slice has two entries")
        };
        x.copy_from_slice(from_x);
        product.copy_from_slice(from_product);
        let Products { hessian, inverse_roots, .. } = self.products;
        let (zero, alphas) = (splat(simd, 0.0), load(simd, &self.alphas, 0));
        // Moves wait until enough rows of the matrix can share a pass over the product.
        let (mut rows, mut moves) = (Vec::new(), Vec::<[f64; LANES]>::new());
        let [mut centres, mut now, mut deltas] = [[zero; LARGEST_SWEPT_GROUP]; 3];
        for group in &self.groups {
            let len = group.members.len();
            for (k, &j) in group.members.iter().enumerate() {
                let (row, mut curved) = (hessian.row(j), load(simd, product, j * LANES));
                for (&other, moved) in rows.iter().zip(&moves) {
                    curved = load(simd, moved, 0).mul_add(row[other], curved);
                }
                let slope =
                    curved.mul_add(inverse_roots[j], load(simd, &self.gradients, j * LANES));
                centres[k] = slope.mul_add(-group.step, load(simd, x, j * LANES));
                now[k] = centres[k];
            }
            for step in 1..=VISIT_STEPS {
                group.prox(simd, &mut now[..len], alphas * group.step);
                let mut size = zero;
                for (k, &j) in group.members.iter().enumerate() {
                    deltas[k] = now[k] - load(simd, x, j * LANES);
                    size += deltas[k].abs();
                }
                if size.simd_eq(0.0).all_true() {
                    break;
                }
                for (k, &j) in group.members.iter().enumerate() {
                    if step == VISIT_STEPS {
                        store(now[k], x, j * LANES);
                        rows.push(j);
                        moves.push((deltas[k] * inverse_roots[j]).to_array());
                        continue;
                    }
                    now[k] = centres[k] + deltas[k];
                    for (delta, curved) in deltas.iter().zip(&group.hessian_block[k * len..][..len])
                    {
                        now[k] = delta.mul_add(-curved, now[k]);
                    }
                }
            }
            let ready = rows.len() / LANES * LANES;
            if ready > 0 {
                self.products.add_rows(&rows[..ready], LANES, moves.as_flattened(), 0, product);
                rows.drain(..ready);
                moves.drain(..ready);
            }
        }
        self.products.add_rows(&rows, LANES, moves.as_flattened(), 0, product);
    }

    /// Writes each lane's extrapolation to `history[0]`.
    #[inline(always)]
    fn extrapolate<S: Simd>(&mut self, simd: S) -> Result<()> {
        let (zero, len) = (splat(simd, 0.0), self.gradients.len());
        let (mut sums, mut steps) = ([[zero; MEMORY]; MEMORY], [zero; MEMORY]);
        for at in (0..len).step_by(LANES) {
            for b in 0..MEMORY {
                steps[b] =
                    load(simd, &self.history[b + 1][0], at) - load(simd, &self.history[b][0], at);
                for a in 0..=b {
                    sums[a][b] = steps[a].mul_add(steps[b], sums[a][b]);
                }
            }
        }
        let mut shares = [[0.0; LANES]; MEMORY];
        for lane in 0..self.models.len() {
            let mix = anderson::mix(|a, b| sums[a][b][lane])?.unwrap_or_default();
            shares.iter_mut().zip(mix).for_each(|(out, share)| out[lane] = share);
        }
        let (out, ends) = self.history.split_first_mut().expect("there is a history");
        for (part, out) in out.iter_mut().enumerate() {
            for at in (0..len).step_by(LANES) {
                let (last, mut jump) = (load(simd, &ends[MEMORY - 1][part], at), zero);
                for (end, share) in ends.iter().zip(&shares[..MEMORY - 1]) {
                    jump = (load(simd, &end[part], at) - last).mul_add(load(simd, share, 0), jump);
                }
                store(last + jump, out, at);
            }
        }
        Ok(())
    }

    fn iterate(&self, index: usize, lane: usize) -> Iterate {
        let [x, product] =
            self.history[index].each_ref().map(|all| all[lane..].iter().step_by(LANES));
        let product = product.zip(self.products.inverse_roots).map(|(own, inverse)| own * inverse);
        Iterate { x: x.copied().collect(), product: product.collect() }
    }

    /// Takes `MEMORY` sweeps, and returns the `wanted` lanes' points with their decreases. The next
    /// cycle starts from an extrapolation if that is better.
    pub fn cycle(&mut self, wanted: &[usize]) -> Result<Vec<(Iterate, f64)>> {
        vectorised!(simd => {
            for index in 1..=MEMORY {
                self.sweep(simd, index);
            }
            self.extrapolate(simd)
        })?;
        let mut found = Vec::new();
        for (lane, model) in self.models.iter().enumerate() {
            if wanted.contains(&lane) {
                let (end, extrapolated) = (self.iterate(MEMORY, lane), self.iterate(0, lane));
                let decrease = model.decrease(&end);
                found.push((end, decrease));
                if model.decrease(&extrapolated) > decrease {
                    continue;
                }
            }
            let (start, ends) = self.history.split_first_mut().expect("there is a history");
            for (out, end) in start.iter_mut().zip(&ends[MEMORY - 1]) {
                set_lane(out, lane, end[lane..].iter().step_by(LANES).copied());
            }
        }
        Ok(found)
    }
}

fn set_lane(all: &mut [f64], lane: usize, values: impl Iterator<Item = f64>) {
    all.chunks_exact_mut(LANES).zip(values).for_each(|(out, value)| out[lane] = value);
}
