//! The rows under their own loss.

use fearless_simd::prelude::*;

use super::data::{Data, by_row, weigh};
use super::{DualBlock, HessianPoint, RowModel};
use crate::design::Block;
use crate::kernels::{LANES, add_scaled, load, load_padded, splat, store, vectorised};

/// It keeps each row's weighted l''; or z for a piecewise loss, whose smoothing is not known yet.
pub struct RowLoss;

impl RowModel for RowLoss {
    fn derivatives(&self, data: &Data, block: &mut Block, watched: usize) {
        let Block { rows, buffers: [z, value, curvature, scratch, ..], output } = block;
        let (lanes, is_piecewise) = (z.len() / rows.len(), data.loss.pieces().is_some());
        if is_piecewise {
            output.iter_mut().zip(z.chunks_exact(lanes)).for_each(|(out, z)| *out = z[watched]);
        }
        data.loss.derivatives(data.spread_targets(rows.clone(), scratch), z, value, curvature);
        if !is_piecewise {
            let own = curvature.chunks_exact(lanes).zip(&data.weights[rows.clone()]);
            // A row without weight may hold anything.
            let weighted = own.map(|(all, &by)| if by > 0.0 { by * all[watched] } else { 0.0 });
            output.iter_mut().zip(weighted).for_each(|(out, own)| *out = own);
        }
    }

    fn slopes(&self, data: &Data, _: usize, targets: &[f64], z: &mut [f64]) {
        data.loss.slopes_in_place(targets, z);
    }

    fn curvatures(&self, data: &Data, point: HessianPoint, kept: &[f64], out: &mut [f64]) {
        let HessianPoint::Loss { smoothing, damping } = point else { return };
        out.copy_from_slice(kept);
        if let Some(pieces) = data.loss.pieces() {
            pieces.smoothed_curvatures(data.targets, out, smoothing);
            weigh(data.weights, 1, [out], &mut [[0.0; LANES]]);
        } else if damping > 0.0 {
            add_scaled(out, damping, data.weights);
        }
    }

    fn gaps(&self, data: &Data, block: DualBlock) {
        let DualBlock { targets, dual, end, gap, scratch: [unclamped, _], .. } = block;
        unclamped.copy_from_slice(dual);
        data.loss.fenchel(targets, end, dual, gap);
        let lanes = dual.len() / block.weights.len();
        vectorised!(simd => for at in (0..dual.len()).step_by(LANES) {
            let (weight, curvature) = (by_row(simd, block.weights, lanes, at), by_row(simd, block.curvatures, lanes, at));
            let moved = weight * (load_padded(simd, dual, at) - load_padded(simd, unclamped, at));
            let own = curvature.simd_gt(0.0).select(moved * moved / curvature, splat(simd, 0.0));
            store(load(simd, block.clamped, 0) + own, block.clamped, 0);
        });
    }
}
