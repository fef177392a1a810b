//! The mean loss as a function of one vector: the coefficients, then the intercept if there is one,
//! then the rows' own intercepts if they have any.

use std::cell::Cell;

use crate::design::{Batch, Block, Centring, Dense, Design, Sweep};
use crate::kernels::LANES;
use crate::objective::Data;
use crate::objective::{PerLane, add_intercepts, totals_of, weigh};
use crate::runtime::{Monitor, Result, filled};

/// Evaluations of the loss alone, and of both it and its gradient.
#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub loss: usize,
    pub both: usize,
}

pub struct Model<'a> {
    pub data: Data<'a>,
    pub row_intercepts: bool,
    /// Added to the loss.
    pub constant: f64,
    pub monitor: &'a Monitor<'a>,
    pub calls: Cell<Calls>,
}

/// At one point.
#[derive(Clone, Default)]
pub struct Derivatives {
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// Each row's weight times l', if they were asked for.
    pub slopes: Vec<f64>,
}

impl Model<'_> {
    pub fn n_rows(&self) -> usize {
        self.data.targets.len()
    }

    /// Where the rows' intercepts start.
    pub fn n_shared(&self) -> usize {
        self.data.design.n_columns() + usize::from(self.data.intercept)
    }

    pub fn n_coefficients(&self) -> usize {
        self.n_shared() + if self.row_intercepts { self.n_rows() } else { 0 }
    }

    /// `visit` gets a block whose first buffers hold the predictions of each of `points`, and leaves r
    /// in the first. Returns X' r if `transposed`, and the totals.
    pub(super) fn pass<const N: usize>(
        &self,
        points: &[&[f64]],
        transposed: bool,
        row_output: &mut [f64],
        visit: impl Fn(Block, &mut [PerLane; N]) + Sync,
    ) -> Result<(Vec<f64>, [f64; N])> {
        let Self { data, row_intercepts, monitor, .. } = *self;
        let (d, shared) = (data.design.n_columns(), self.n_shared());
        let batches =
            points.iter().map(|x| Batch::of([&x[..d]].into_iter())).collect::<Result<Vec<_>>>()?;
        let nothing = Dense::<f64>::new(Vec::new(), self.n_rows(), 0, false);
        let backward: &dyn Design = if transposed { data.design } else { &nothing };
        let inputs: Vec<&Batch> = batches.iter().collect();
        let sweep = Sweep {
            forward: data.design,
            inputs: &inputs,
            backward,
            weights: data.weights,
            centring: Centring(None),
            monitor,
        };
        let (product, totals) =
            sweep.run(row_output, |mut block, totals: &mut Option<[PerLane; N]>| {
                for (x, z) in points.iter().zip(&mut block.buffers) {
                    let own = row_intercepts.then(|| &x[shared..][block.rows.clone()]);
                    add_intercepts(z, 1, &[if data.intercept { x[d] } else { 0.0 }; LANES], own);
                }
                visit(block, totals.get_or_insert([[0.0; LANES]; N]));
            })?;
        let totals: Vec<_> = totals.into_iter().flatten().collect();
        Ok((product.values().to_vec(), totals_of(&totals, 1, 0)))
    }

    pub fn loss(&self, x: &[f64]) -> Result<f64> {
        self.calls.update(|calls| Calls { loss: calls.loss + 1, ..calls });
        let data = self.data;
        let (_, [loss]) =
            self.pass(&[x], false, &mut [], |Block { rows, buffers: [z, ..], .. }, [total]| {
                total[0] +=
                    data.loss.mean_value(&data.targets[rows.clone()], z, &data.weights[rows]);
            })?;
        Ok(loss + self.constant)
    }

    pub fn derivatives(&self, x: &[f64], with_slopes: bool) -> Result<Derivatives> {
        self.calls.update(|calls| Calls { both: calls.both + 1, ..calls });
        let (data, len) =
            (self.data, if with_slopes || self.row_intercepts { self.n_rows() } else { 0 });
        let mut slopes = filled(0.0, len)?;
        let (mut gradient, [slope, loss]) =
            self.pass(&[x], true, &mut slopes, |block, totals| {
                let Block { rows, buffers: [z, value, curvature, ..], output } = block;
                data.loss.derivatives(&data.targets[rows.clone()], z, value, curvature);
                weigh(&data.weights[rows], 1, [z, value], totals);
                output.copy_from_slice(&z[..output.len()]);
            })?;
        gradient.extend(data.intercept.then_some(slope));
        if self.row_intercepts {
            gradient.extend_from_slice(&slopes);
        }
        Ok(Derivatives { loss: loss + self.constant, gradient, slopes })
    }

    /// The length of `direction` under the Hessian at x.
    pub fn hessian_norm(&self, direction: &[f64], x: &[f64]) -> Result<f64> {
        let data = self.data;
        let (_, [square]) = self.pass(&[x, direction], false, &mut [], |block, totals| {
            let Block { rows, buffers: [z, u, value, curvature, ..], .. } = block;
            data.loss.derivatives(&data.targets[rows.clone()], z, value, curvature);
            curvature.iter_mut().zip(u).for_each(|(curvature, u)| *curvature *= *u * *u);
            weigh(&data.weights[rows], 1, [curvature], totals);
        })?;
        Ok(square.sqrt())
    }
}
