//! A multinomial's passes over the rows.

use fearless_simd::prelude::*;

use super::{Multinomial, Place};
use crate::design::{Batch, Design, Stack};
use crate::kernels::{Buffer, LANES, compensated, load, store, vectorised};
use crate::losses::softmax::{self, NO_CLASS};
use crate::objective::{DualSums, Evaluation, Move, Point};
use crate::runtime::Result;

type Row = [[f64; LANES]];

#[inline(always)]
fn add<S: Simd>(simd: S, row: &mut Row, other: &Row) {
    for (out, other) in row.iter_mut().zip(other) {
        store(load(simd, out, 0) + load(simd, other, 0), out, 0);
    }
}

/// Multiplies the row by its weight, and adds it to `sums`.
#[inline(always)]
fn weigh<S: Simd>(simd: S, row: &mut Row, weight: f64, sums: &mut [f64]) {
    for entry in &mut *row {
        store(load(simd, entry, 0) * weight, entry, 0);
    }
    add(simd, sums.as_chunks_mut().0, row);
}

impl Multinomial<'_> {
    /// The batches and the intercepts of a model, or of a step in it.
    fn inputs(&self, coef: &[f64], is_step: bool) -> Result<(Vec<Batch>, Vec<[f64; LANES]>)> {
        let mut batches = (0..self.depth())
            .map(|_| Batch::zeros(LANES, self.columns.len()))
            .collect::<Result<Vec<_>>>()?;
        let mut vectors = vec![[if is_step { 0.0 } else { NO_CLASS }; LANES]; self.depth()];
        let intercepts = vectors.as_flattened_mut();
        if !is_step {
            intercepts[..self.n_classes()].copy_from_slice(&self.origin.log_frequencies);
            let classes = intercepts.iter_mut().zip(self.origin.present());
            classes.filter(|own| self.has_heavy_tails && !own.1).for_each(|own| *own.0 = NO_CLASS);
        }
        let mut errors = vec![0.0; self.n_classes()];
        for (&Place { class, column }, &w) in self.places.iter().zip(coef) {
            let level = column.map_or(1.0, |column| {
                batches[class / LANES].set(class % LANES, column, w);
                -self.mean_in_pass(self.columns[column])
            });
            match self.compensated {
                true => {
                    compensated::add_product(&mut intercepts[class], &mut errors[class], level, w)
                }
                false => intercepts[class] += level * w,
            }
        }
        intercepts.iter_mut().zip(errors).for_each(|(intercept, error)| *intercept += error);
        Ok((batches, vectors))
    }

    #[inline(always)]
    fn row_loss<S: Simd>(&self, simd: S, scores: &mut Row, class: usize) -> (f64, f64) {
        match self.has_heavy_tails {
            true => softmax::heavy_tails(scores.as_flattened_mut(), class),
            false => softmax::probabilities(simd, scores, class),
        }
    }

    fn stack<'s>(&'s self, inputs: &'s [Batch], backward: &'s dyn Design) -> Stack<'s> {
        Stack {
            forward: self.design(),
            inputs,
            backward,
            outputs: self.depth(),
            centring: self.centring(),
            monitor: self.monitor,
        }
    }

    /// From X' r and the sums of r.
    pub(super) fn on_working_set(&self, products: &[Buffer], sums: &[f64]) -> Point {
        let entry = |place: &Place| {
            place.column.map_or(sums[place.class], |column| {
                products[place.class / LANES][column * LANES + place.class % LANES]
                    - self.mean_in_pass(self.columns[column]) * sums[place.class]
            })
        };
        Point { coef: self.places.iter().map(entry).collect(), intercept: 0.0 }
    }

    /// `probabilities` gets those of each row, unless it is empty.
    pub(super) fn derivatives(
        &self,
        coef: &[f64],
        probabilities: &mut [f64],
    ) -> Result<Evaluation> {
        let ((inputs, intercepts), depth) = (self.inputs(coef, false)?, self.depth());
        let width = depth * LANES;
        let (products, sums) = self.stack(&inputs, self.design()).run(probabilities, width + 2, |rows, block, output, sums| {
            vectorised!(simd => for (k, (i, row)) in rows.zip(block.chunks_exact_mut(depth)).enumerate() {
                let (class, weight) = (self.data.targets[i] as usize, self.data.weights[i]);
                if weight == 0.0 {
                    row.fill([0.0; LANES]);
                    continue;
                }
                add(simd, row, &intercepts);
                let (loss, wrong) = self.row_loss(simd, row, class);
                if let Some(out) = output.get_mut(k * width..(k + 1) * width) {
                    out.copy_from_slice(row.as_flattened());
                }
                row.as_flattened_mut()[class] = -wrong;
                weigh(simd, row, weight, sums);
                sums[width] += weight * loss;
                sums[width + 1] += weight * wrong * (1.0 - wrong);
            })
        })?;
        Ok(Evaluation {
            loss: sums[width],
            gradient: self.on_working_set(&products, &sums),
            curvature: sums[width + 1],
        })
    }

    pub(super) fn hessian_row(&self, row: usize) -> &Row {
        &self.probabilities.as_chunks().0[row * self.depth()..][..self.depth()]
    }

    pub(super) fn hessian_product(&self, direction: &[f64]) -> Result<Point> {
        let ((inputs, intercepts), depth) = (self.inputs(direction, true)?, self.depth());
        let (products, sums) = self.stack(&inputs, self.design()).run(
            &mut [],
            depth * LANES,
            |rows, block, _, sums| {
                vectorised!(simd => for (i, row) in rows.zip(block.chunks_exact_mut(depth)) {
                    add(simd, row, &intercepts);
                    softmax::hessian_product(simd, self.hessian_row(i), row);
                    weigh(simd, row, self.data.weights[i], sums);
                })
            },
        )?;
        Ok(self.on_working_set(&products, &sums))
    }

    /// `gradient` gets each entry of X' t, over all coefficients.
    pub(super) fn dual_sum(
        &self,
        step: &Move,
        watch_boundary: bool,
        gradient: &mut dyn FnMut(usize, f64),
    ) -> Result<DualSums> {
        let (mut inputs, intercepts) = self.inputs(&step.start.coef, false)?;
        let (deltas, shifts) = self.inputs(&step.delta.coef, true)?;
        inputs.extend(deltas);
        let (depth, width) = (self.depth(), self.depth() * LANES);
        let (products, sums) = self.stack(&inputs, self.data.design).run(&mut [], width + 4, |rows, block, _, sums| {
            let mut end = vec![[0.0; LANES]; depth];
            vectorised!(simd => for (i, row) in rows.zip(block.chunks_exact_mut(2 * depth)) {
                let (class, weight) = (self.data.targets[i] as usize, self.data.weights[i]);
                let (q, u) = row.split_at_mut(depth);
                if weight == 0.0 {
                    q.fill([0.0; LANES]);
                    continue;
                }
                add(simd, q, &intercepts);
                add(simd, u, &shifts);
                end.copy_from_slice(q);
                add(simd, &mut end, u);
                let loss = softmax::probabilities(simd, &mut end, class).0;
                self.row_loss(simd, q, class);
                softmax::hessian_product(simd, self.hessian_row(i), u);
                if watch_boundary {
                    let mut changes = u.as_flattened().iter().zip(q.as_flattened()).enumerate();
                    sums[width + 2] += f64::from(changes.any(|(k, (change, p))| k != class && *change < -0.5 * p));
                }
                add(simd, q, u);
                sums[width + 3] += weight * softmax::shortfall(simd, self.hessian_row(i), q);
                let (gap, wrong) = softmax::fenchel(simd, &end, q, class);
                q.as_flattened_mut()[class] = -wrong;
                weigh(simd, q, weight, sums);
                sums[width] += weight * loss;
                sums[width + 1] += weight * gap;
            })
        })?;
        let d = self.origin.means.len();
        for class in 0..self.n_classes() {
            for (j, entry) in products[class / LANES].chunks_exact(LANES).take(d).enumerate() {
                let entry = entry[class % LANES] - self.mean_in_pass(j) * sums[class];
                gradient(class * (d + 1) + j, entry);
            }
            gradient(class * (d + 1) + d, sums[class]);
        }
        Ok(DualSums {
            loss: sums[width],
            loss_gap: sums[width + 1],
            clamped: sums[width + 3],
            slope_square: 2.0 * sums[width],
            intercept_gradient: 0.0,
            near_boundary: sums[width + 2] > 0.0,
        })
    }
}
