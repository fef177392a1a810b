//! The dual point of a Newton step, and an estimate of its gap.

use fearless_simd::prelude::*;

use super::likelihood::range;
use super::risk_sets::{get, put};
use super::{CoxSums, Evaluated};
use crate::design::Batch;
use crate::kernels::{LANES, add_scaled, splat, vectorised};
use crate::objective::{DualSums, Move, PerLane};
use crate::runtime::{Result, parallel};

/// A factor's probabilities p become p (1 + u - mean u), which moves u within this range keep well above 0.
const SAFE_RANGE: f64 = 0.5;
/// Once scores have moved this far apart since the Hessian point, it cannot vouch for a minimiser.
const MOST_DRIFT: f64 = 3.0;
/// A measured curvature below this share of the model's is rounding.
const LEAST_CURVATURE: f64 = 1e-4;

impl CoxSums<'_> {
    /// See [`crate::objective::Sums::dual_sums`].
    pub(super) fn dual_points(
        &mut self,
        moves: &[Move],
        watch: bool,
    ) -> Result<(Vec<DualSums>, Batch)> {
        let starts = Vec::from_iter(moves.iter().map(|step| step.start));
        let is_same = |own: &Evaluated| own.coefs.iter().eq(starts.iter().map(|start| &start.coef));
        let known = self.latest.take().filter(is_same);
        let Evaluated { scores: mut end, slopes: mut dual, lanes, .. } =
            known.map_or_else(|| self.evaluated(&starts), Ok)?;
        let (mut u, _) = self.multiply(moves.iter().map(|step| &step.delta.coef[..]))?;
        add_scaled(&mut end, 1.0, &u);
        self.keep(&end, lanes, moves.len() - 1);
        by_lanes!(lanes, self.sets.anchor(&mut u));
        let mut near_boundary = [false; LANES];
        if watch {
            let mut drift = self.drift(self.hessian()?);
            self.sets.anchor::<1>(&mut drift);
            let ([low, high], [least, most]) = (by_lanes!(lanes, range(&u)), range::<1>(&drift));
            let is_stale = most[0] - least[0] > MOST_DRIFT;
            near_boundary = std::array::from_fn(|k| is_stale || high[k] - low[k] > SAFE_RANGE);
        }
        let [loss, loss_gap, slope_square] =
            by_lanes!(lanes, self.dual_point([&mut dual, &mut u, &mut end]))?;
        drop((u, end));
        let sums = |lane: usize| DualSums {
            loss: loss[lane],
            loss_gap: loss_gap[lane],
            slope_square: slope_square[lane],
            near_boundary: near_boundary[lane],
            ..DualSums::default()
        };
        let product = self.transposed(self.data.design, &dual, lanes)?;
        Ok(((0..moves.len()).map(sums).collect(), product))
    }

    /// Turns the slopes at the `start` into the dual point. Returns the loss at the scores `end`, its gap, and
    /// the dual point's square.
    ///
    /// The gap is e' H^-1 e / 2 to second order, for the error e of the model's gradient. That is at least its
    /// value with the expected counts for H, and at least its part along the move. This takes twice their sum.
    fn dual_point<const N: usize>(&self, [start, u, end]: [&mut [f64]; 3]) -> Result<[PerLane; 3]> {
        let (sets, hessian) = (&self.sets, self.hessian()?);
        let (loss, product) =
            parallel::join(|| sets.gradient::<N>(end), || hessian.product::<N>(sets, u));
        let (loss, product) = (loss?, product?);
        let parts = product.parts();
        Ok(vectorised!(simd => {
            let [mut gap, mut along, mut curvature, mut square] = [splat(simd, 0.0); 4];
            for (row, (&weight, &failure)) in sets.weights.iter().zip(&sets.failures).enumerate() {
                let moved = get::<N, _>(simd, u, row);
                let change = hessian.entry::<N, _>(parts, (row, sets.nodes[row]), moved);
                let (dual, slope) = (get::<N, _>(simd, start, row) + change, get::<N, _>(simd, end, row));
                put::<N, _>(dual, start, row);
                if weight > 0.0 {
                    let (error, count) = (dual - slope, (slope + failure).max(0.0));
                    gap += error * error / (count + f64::EPSILON * weight);
                    along = error.mul_add(moved, along);
                    curvature = change.mul_add(moved, curvature);
                    // A slope has the rounding of both its terms.
                    let size = dual.abs() + failure;
                    square = (size * size).mul_add(weight.recip(), square);
                }
            }
            // The slopes' change over the move measures the curvature, which an old Hessian may overstate.
            let measured = (curvature - along).min(curvature).max(curvature * LEAST_CURVATURE);
            let of_move = measured.simd_gt(0.0).select(along * along / measured, splat(simd, 0.0));
            [loss, (gap + of_move).to_array(), square.to_array()]
        }))
    }
}
