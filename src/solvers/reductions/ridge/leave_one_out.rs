//! Each row's prediction by the ridge on all other rows: its residual is e / (1 - h), for the residual e
//! and the leverage h on all rows. Allen (1974); Rifkin and Lippert (2007), "Notes on regularized least
//! squares".
//!
//! Without row i the other weights are divided by 1 - s_i, which is as if alpha were (1 - s_i) alpha. With
//! unequal weights each row has an alpha of its own, so its residual is interpolated in log alpha.

use std::f64::consts::PI;

use faer::Mat;
use faer::reborrow::*;

use super::{Decomposition, Ridge};
use crate::design::Scratch;
use crate::kernels::product::{column, column_mut, set_product, zeros};
use crate::kernels::vectorised;
use crate::runtime::{Result, parallel};
use crate::solvers::Solution;
use crate::solvers::reductions::Deviations;

/// The interpolation's relative error.
const INTERPOLATION_ERROR: f64 = 1e-8;
/// Below this, the subtraction leaves 1 - h too few digits.
const LEAST_COMPLEMENT: f64 = 1e-9;

/// Some rows' linear predictions, each by the fit without it.
pub struct LeftOut<'a> {
    /// The number of the alpha.
    pub index: usize,
    pub target: usize,
    /// Where these stand among the rows that have weight.
    pub first: usize,
    pub z: &'a mut [f64],
}

type States<S> = Vec<(S, usize)>;

/// Chebyshev's points for log(1 - s). The residual's poles are at negative alphas, a distance pi away.
fn nodes(weights: &[f64]) -> Vec<f64> {
    let [low, high] =
        [f64::max, f64::min].map(|pick| (-weights.iter().copied().fold(weights[0], pick)).ln_1p());
    let (middle, radius) = ((low + high) / 2.0, (high - low) / 2.0);
    let count = (-INTERPOLATION_ERROR.ln() / (PI / radius).asinh()).ceil().max(1.0);
    (0..count as usize).map(|k| middle + radius * (PI * (k as f64 + 0.5) / count).cos()).collect()
}

/// Lagrange's polynomial of one node.
fn share(nodes: &[f64], node: usize, weight: f64) -> f64 {
    let others = nodes.iter().enumerate().filter(|other| other.0 != node);
    others.map(|(_, other)| ((-weight).ln_1p() - other) / (nodes[node] - other)).product()
}

impl Ridge<'_> {
    /// As [`Self::solve`], from the alpha `first` on. `take` gets the predictions, with the state of its task. Beside each state comes
    /// the number of the first alpha whose predictions it must forget. No row may have all the weight.
    pub fn leave_one_out<S: Default + Send>(
        &self,
        alphas: &[f64],
        first: usize,
        take: &(dyn Fn(&mut S, LeftOut) + Sync),
    ) -> Result<(Vec<Solution>, States<S>)> {
        let deviations = self.deviations.as_ref().expect("it was made from the rows");
        let (nodes, mut states) = (nodes(&deviations.weights), Vec::new());
        let room = nodes[nodes.len() - 1].exp();
        let solutions =
            self.walk(&alphas[first..], Some(room), |decomposition, done, alphas| {
                let done = first + done;
                let take = |state: &mut S, own: LeftOut| {
                    take(state, LeftOut { index: done + own.index, ..own })
                };
                let found = self.sweep(decomposition, deviations, (alphas, &nodes), &take)?;
                let count = found.iter().map(|task| task.1).min().unwrap_or(0);
                states.extend(found.into_iter().map(|task| (task.0, done + count)));
                Ok(count)
            })?;
        Ok((solutions, states))
    }

    /// Each task's state, with the count of alphas that had the digits on its rows.
    fn sweep<S: Default + Send>(
        &self,
        Decomposition { pencil, sides }: &Decomposition,
        Deviations { rows, weights, values, .. }: &Deviations,
        (alphas, nodes): (&[f64], &[f64]),
        take: &(dyn Fn(&mut S, LeftOut) + Sync),
    ) -> Result<States<S>> {
        let (monitor, x, (size, k)) = (self.job.monitor, self.centred(), sides.shape());
        let shifted: Vec<f64> = alphas
            .iter()
            .flat_map(|alpha| nodes.iter().map(move |node| alpha * node.exp()))
            .collect();
        let Some(inverses) = pencil.inverses(&shifted, k) else { return Ok(Vec::new()) };
        let (modes, count, basis) =
            (inverses.modes(sides.rb())?, inverses.n_modes(), pencil.basis(monitor)?);
        let on_columns = || x.coefficients(self.coefficients(basis.clone().into_owned())?.rb());
        let on_columns = (!self.form.is_dual).then(on_columns).transpose()?;
        let (level, block_rows) =
            (f64::from(self.data.intercept), x.block_rows().max(128).min(rows.len()));
        let cost = 0.1 * (rows.len() * size * (size + k * count)) as f64;
        let together = (512 / count).clamp(1, k);

        parallel::try_map(
            parallel::split(0..rows.len(), cost, (rows.len() / block_rows).clamp(2, 16)),
            |task| {
                let (mut state, mut trusted, mut scratch) =
                    (S::default(), alphas.len(), Scratch::default());
                let (mut z, mut images) =
                    (zeros(block_rows, size)?, zeros(block_rows, together * count)?);
                let [mut factors, mut fitted] =
                    [zeros(block_rows, shifted.len())?, zeros(block_rows, shifted.len())?];
                let mut out = vec![0.0; block_rows];
                for block in parallel::blocks(
                    task.clone(),
                    task.len().div_ceil(task.len().div_ceil(block_rows)),
                ) {
                    let (len, weights) = (block.len(), &weights[block.clone()]);
                    let [mut z, mut images, mut factors, mut fitted] =
                        [&mut z, &mut images, &mut factors, &mut fitted]
                            .map(|own| own.subrows_mut(0, len));
                    match &on_columns {
                        Some(basis) => {
                            x.times(&rows[block.clone()], basis, &mut scratch, z.rb_mut())
                        }
                        None => z.copy_from(basis.subrows(block.start, len)),
                    }
                    // The factors take e, or the dual solution, to each node's part of the residual.
                    inverses.squares(z.rb(), factors.rb_mut());
                    let shares =
                        Mat::from_fn(len, nodes.len(), |i, node| share(nodes, node, weights[i]));
                    for (j, alpha) in shifted.iter().enumerate() {
                        let own = column_mut(factors.rb_mut(), j).iter_mut().zip(weights);
                        let (own, mut is_lost) =
                            (own.zip(column(shares.rb(), j % nodes.len())), false);
                        vectorised!(_ => if self.form.is_dual {
                            for ((q, s), share) in own {
                                let complement = *q - level * s / (self.raised + alpha);
                                is_lost |= complement <= LEAST_COMPLEMENT * *q;
                                *q = -share / (s.sqrt() * complement);
                            }
                        } else {
                            for ((q, s), share) in own {
                                let complement = 1.0 - s * (*q + level);
                                is_lost |= complement <= LEAST_COMPLEMENT;
                                *q = share / complement;
                            }
                        });
                        trusted = if is_lost { trusted.min(j / nodes.len()) } else { trusted };
                    }
                    for targets in parallel::blocks(0..k, together) {
                        let own = modes.subcols(targets.start * count, targets.len() * count);
                        set_product(images.rb_mut().subcols_mut(0, own.ncols()), z.rb(), own);
                        for (t, target) in targets.enumerate() {
                            inverses
                                .combine(images.rb().subcols(t * count, count), fitted.rb_mut());
                            let all = self.data.target(target).targets;
                            let y: Vec<f64> =
                                rows[block.clone()].iter().map(|&row| all[row]).collect();
                            let (centred, share) = (
                                &column(values.rb(), target)[block.clone()],
                                f64::from(!self.form.is_dual),
                            );
                            for index in 0..trusted {
                                let z = &mut out[..len];
                                z.copy_from_slice(&y);
                                vectorised!(_ => for j in index * nodes.len()..(index + 1) * nodes.len() {
                                    let own = column(fitted.rb(), j).iter().zip(column(factors.rb(), j));
                                    for ((z, y), (fitted, factor)) in z.iter_mut().zip(centred).zip(own) {
                                        *z -= (share * y - fitted) * factor;
                                    }
                                });
                                take(&mut state, LeftOut { index, target, first: block.start, z });
                            }
                        }
                        monitor.check()?;
                    }
                }
                Ok((state, trusted))
            },
        )
    }
}
