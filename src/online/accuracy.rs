//! The held-out accuracy of many classifiers of two classes, which share each block of rows.

use fearless_simd::prelude::*;

use super::{Learner, Rows};
use crate::design::Batch;
use crate::kernels::{Buffer, LANES, load, splat, store, vectorised};
use crate::runtime::{Monitor, Result, parallel};

/// The entries of a block, which stay in the second cache while all learners read them.
const BLOCK_ENTRIES: usize = 1 << 14;

/// The rows have equal weights, and the learners share their positive label.
pub fn accuracies(
    Rows { design, targets, .. }: Rows,
    learners: &[&Learner],
    test: &[usize],
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let (mut packs, positive) = (Vec::new(), learners[0].positive);
    for members in learners.chunks(LANES) {
        let (mut coefs, mut intercepts) = (Batch::zeros(LANES, design.n_columns())?, [0.0; LANES]);
        for (lane, learner) in members.iter().enumerate() {
            (0..design.n_columns()).for_each(|j| coefs.set(lane, j, learner.coefficient(j)));
            intercepts[lane] = learner.intercept();
        }
        packs.push((coefs, intercepts));
    }
    let len = (BLOCK_ENTRIES * design.n_rows() / design.stored().max(1)).clamp(8, 1024);
    let cost = (test.len() * packs.len()) as f64 * design.costs().pass / design.n_rows() as f64;
    let tasks = parallel::split(0..test.len(), cost, 16);
    let hits = parallel::sum_of_parts(tasks, packs.len() * LANES, |task, hits| {
        let mut scores = Buffer::zeros(len * LANES)?;
        for rows in test[task].chunks(len) {
            let (block, scores) = (design.take_rows(rows)?, &mut scores[..rows.len() * LANES]);
            for ((coefs, intercepts), hits) in packs.iter().zip(hits.chunks_mut(LANES)) {
                block.multiply(0..rows.len(), LANES, coefs.values(), scores);
                vectorised!(simd => {
                    let (mut sum, intercepts) = (load(simd, hits, 0), load(simd, intercepts, 0));
                    for (scores, &row) in scores.chunks_exact(LANES).zip(rows) {
                        let is_positive = splat(simd, f64::from(Some(targets[row]) == positive));
                        let says_so = (load(simd, scores, 0) + intercepts).simd_gt(0.0);
                        sum += says_so.select(is_positive, -is_positive + 1.0);
                    }
                    store(sum, hits, 0);
                });
            }
            design.check_predictions(scores)?;
            monitor.check()?;
        }
        Ok(())
    })?;
    Ok(hits[..learners.len()].iter().map(|hits| hits / test.len() as f64).collect())
}
