//! Stochastic dual coordinate ascent. With the rows' slopes t, the point is the prox of
//! v = -X' (s t) / ridge. Shalev-Shwartz and Zhang (2016), "Accelerated proximal stochastic dual
//! coordinate ascent for regularized loss minimization".
//!
//! To minimise the objective without the ridge, the ridge becomes ridge / 2 |x - c|^2 and v gains c.
//! The centre c follows the point: an accelerated proximal point method, as in that paper and in
//! Lin, Mairal and Harchaoui (2018), "Catalyst acceleration for first-order convex optimization".

use super::draws::Draws;
use super::lazy::{FullRow, Terms, prox};
use super::{Algorithm, Task};
use crate::design::Block;
use crate::kernels::{add_scaled, dot, minus, vectorised};
use crate::objective::weigh;
use crate::prox::Steps;
use crate::runtime::{Error, Result, filled};
use crate::solvers::momentum::Momentum;

/// The centre moves once the duality gap is this share of the proximal term. Below 1, the point is
/// then surely better than the centre.
const GAP_SHARE: f64 = 0.9;

pub struct Sdca<'a> {
    task: Task<'a>,
    duals: Vec<f64>,
    v: Vec<f64>,
    x: Vec<f64>,
    terms: Option<Terms>,
    draws: Draws,
    proximal: Option<ProximalPoint>,
}

struct ProximalPoint {
    centre: Vec<f64>,
    /// The solution for the centre before this one.
    last: Vec<f64>,
    momentum: Momentum,
}

impl<'a> Sdca<'a> {
    pub fn new(task: Task<'a>, duals: Vec<f64>) -> Result<Self> {
        let (model, data, ridge) = (task.model, task.model.data, task.options.ridge);
        let (mut feasible, zeros) = (duals.clone(), vec![0.0; duals.len()]);
        data.loss.fenchel(data.targets, &mut zeros.clone(), &mut feasible, &mut zeros.clone());
        let is_outside =
            |&i: &usize| (feasible[i] - duals[i]).abs() > 1e-6 * (1.0 + duals[i].abs());
        if let Some(row) = (0..duals.len()).find(is_outside) {
            return Err(Error::Invalid(format!("x0 is outside the dual's domain at row {row}")));
        }
        let origin = vec![0.0; model.n_coefficients()];
        let mut weighted = if model.row_intercepts { zeros } else { Vec::new() };
        let (mut v, [sum]) = model.pass(&[&origin], true, &mut weighted, |block, totals| {
            let Block { rows, buffers: [r, ..], output } = block;
            r.copy_from_slice(&feasible[rows.clone()]);
            weigh(&data.weights[rows], 1, [r], totals);
            output.copy_from_slice(&r[..output.len()]);
        })?;
        v.extend(data.intercept.then_some(sum).into_iter().chain(weighted));
        v.iter_mut().for_each(|v| *v /= -ridge);
        let mut x = v.clone();
        task.operators[0].apply(&mut x, Steps::Same(ridge.recip()));
        let terms = task.operators[0].terms(x.len()).map(|terms| Terms::new(terms.into_iter()));
        let proximal = task.ridge_is_proximal().then(|| ProximalPoint {
            centre: origin.clone(),
            last: origin,
            momentum: Momentum::Fista(0.0),
        });
        Ok(Self { task, duals: feasible, v, x, terms, draws: Draws::new(task), proximal })
    }

    /// Moves the centre, if the point is close enough to the solution for the present one.
    fn recentre(&mut self) -> Result<()> {
        let (gap, ridge) = (self.duality_gap()?, self.task.options.ridge);
        let Self { task, v, x, proximal: Some(ProximalPoint { centre, last, momentum }), .. } =
            self
        else {
            return Ok(());
        };
        let stepped = minus(x, centre);
        if gap <= GAP_SHARE * 0.5 * ridge * dot(&stepped, &stepped) {
            add_scaled(v, -1.0, centre);
            momentum.extrapolate(centre, last, x);
            add_scaled(v, 1.0, centre);
            last.copy_from_slice(x);
            x.copy_from_slice(v);
            task.operators[0].apply(x, Steps::Same(ridge.recip()));
        }
        Ok(())
    }

    /// The point is the dual's own, so the penalty adds nothing to the rows' gaps.
    fn duality_gap(&self) -> Result<f64> {
        let (model, mut z) = (self.task.model, filled(0.0, self.duals.len())?);
        model.pass(&[&self.x], false, &mut z, |block, []| {
            block.output.copy_from_slice(block.buffers[0])
        })?;
        Ok(model.data.loss_and_gap(z, &self.duals)?.1)
    }
}

impl Algorithm for Sdca<'_> {
    fn iterate(&mut self) -> Result<bool> {
        if self.proximal.is_some() {
            self.recentre()?;
        }
        let Self { task, duals, v, x, terms, draws, .. } = self;
        let (data, step) = (task.model.data, task.options.ridge.recip());
        let d = data.design.n_columns();
        draws.each_tile(*task, task.options.epoch_size, |rows, places, tile| {
            vectorised!(simd => for (&k, &i) in places.iter().zip(rows) {
                let (row, step_size) = (FullRow::new(task.model, d, i, tile.row(k, d)), data.weights[i] * step);
                let dual = data.loss.dual_step(data.targets[i], row.dot(simd, x), duals[i], step_size * row.square(simd));
                let by = step_size * (std::mem::replace(&mut duals[i], dual) - dual);
                match terms {
                    _ if by == 0.0 => (),
                    Some(terms) => row.update([v, x], terms.arrays(), |entry, [v, _], term| [v + by * entry, prox(term, step, v + by * entry)]),
                    None => {
                        row.update([v], [], |entry, [v], []| [v + by * entry]);
                        x.copy_from_slice(v);
                        task.operators[0].apply(x, Steps::Same(step));
                    }
                }
            })
        })?;
        Ok(true)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }

    fn has_settled(&mut self, slack: f64) -> Result<bool> {
        Ok(self.duality_gap()? <= slack)
    }

    fn duals(&self) -> Vec<f64> {
        self.duals.clone()
    }
}
