//! The weighted least-squares problem of one interior-point step.

use crate::design::Block;
use crate::kernels::LANES;
use crate::objective::{Curvature, Data, DualBlock, HessianPoint, RowModel, weigh};

/// A row's slope is `slopes + curvatures * (z - centres)`. That keeps the digits which a working response
/// would lose. The dual pass keeps each row's prediction.
pub struct LeastSquares {
    pub slopes: Vec<f64>,
    pub centres: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// Whether dual points give the loss's own slope to the rows that are clearly on a linear piece.
    pub purifies: bool,
}

impl RowModel for LeastSquares {
    const CURVATURE: Option<Curvature> = Some(Curvature::Barrier);

    fn derivatives(&self, data: &Data, block: &mut Block, _: usize) {
        self.slopes(data, block.rows.start, &[], block.buffers[0]);
    }

    fn slopes(&self, _: &Data, first: usize, _: &[f64], z: &mut [f64]) {
        let rows =
            self.slopes[first..].iter().zip(&self.curvatures[first..]).zip(&self.centres[first..]);
        z.iter_mut()
            .zip(rows)
            .for_each(|(z, ((slope, curvature), centre))| *z = slope + curvature * (*z - centre));
    }

    fn curvatures(&self, data: &Data, _: HessianPoint, _: &[f64], out: &mut [f64]) {
        out.copy_from_slice(&self.curvatures);
        weigh(data.weights, 1, [out], &mut [[0.0; LANES]]);
    }

    /// The certificate is about the loss itself, so these are its value and its gap.
    fn gaps(&self, data: &Data, block: DualBlock) {
        let DualBlock { targets, dual, end, gap, scratch: [own, curvature], output, .. } = block;
        if self.purifies {
            own.copy_from_slice(end);
            data.loss.derivatives(targets, own, gap, curvature);
            for k in (0..dual.len()).filter(|&k| curvature[k] == 0.0) {
                let is_clear = (targets[k] * end[k] - 1.0).abs() > (dual[k] - own[k]).abs();
                dual[k] = if is_clear { own[k] } else { dual[k] };
            }
        }
        output.copy_from_slice(end);
        // The working set needs the model's own slopes, even where they are infeasible and certify nothing.
        own.copy_from_slice(dual);
        data.loss.fenchel(targets, end, own, gap);
        for (gap, (feasible, dual)) in gap.iter_mut().zip(own.iter().zip(&*dual)) {
            *gap = if (feasible - dual).abs() <= 1e-14 * feasible.abs() {
                *gap
            } else {
                f64::INFINITY
            };
        }
    }
}
