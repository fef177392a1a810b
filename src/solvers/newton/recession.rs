//! Fits without a minimiser, whose objective falls for ever along some direction.
//!
//! Such a direction costs no penalty, so it is the same for every alpha, and the fit of the unpenalised
//! coefficients shows it. There each Newton step keeps taking most of the slope from some rows, and
//! gains ever less: the step itself is the direction.

use super::{Newton, Standing};
use crate::kernels::add_scaled;
use crate::prox::ElasticNet;
use crate::runtime::Result;
use crate::solvers::hessian::Hessian;
use crate::solvers::solution::{Solution, Stop};
use crate::solvers::sums::Anchor;

/// A step along a recession moves some predictions by 1, and the others by far less than this.
const LEAST_MOVE: f64 = 1e-4;
/// Each costs a small fit.
const MOST_NARROWED: usize = 3;

impl Newton<'_> {
    /// Whether some coefficient but the intercepts can run to infinity at no cost.
    pub(super) fn has_escape(&self, alpha: f64) -> bool {
        let free = self.set.penalty.terms().iter().filter(|term| term.scaled(alpha).can_escape());
        free.count() > self.sums.intercepts().len() || self.set.penalty.has_free_level()
    }

    /// Whether this is the fit that decides if there is a minimiser.
    pub(super) fn may_recede(&self, alpha: f64) -> bool {
        alpha == 0.0 && self.sums.can_recede() && (self.null.escapes || self.has_escape(alpha))
    }

    /// Where all rows are separable, a step moves every column. This looks for a few that are enough.
    pub(super) fn narrow_recession(&mut self, solutions: &mut [Solution]) -> Result<()> {
        let floor = self.null.high_floor;
        let is_complete =
            |found: &Solution| found.stop == Stop::NoMinimiser && found.objective < floor;
        let terms = self.penalty.terms();
        let Some(first) = solutions.iter_mut().find(|found| is_complete(found)) else {
            return Ok(());
        };
        if !(self.penalty.blocks().is_empty() && self.sums.removed_means().is_empty()) {
            return Ok(());
        }
        first.recession.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        for count in 1..first.recession.len().min(MOST_NARROWED + 1) {
            let few = ElasticNet::new(terms.len(), 0.0, |j| {
                let is_free = first.recession[..count].iter().any(|own| own.0 == j);
                (if is_free { 0.0 } else { f64::INFINITY }, 1.0, [terms[j].lower, terms[j].upper])
            });
            let solver = Newton::new(self.sums, &few, None, self.settings, self.monitor)?;
            if let Some(found) = solver.at_rest.filter(is_complete) {
                first.recession = found.recession;
                break;
            }
        }
        Ok(())
    }

    /// The coefficients that matter in a step along a recession; see [`crate::solvers::Solution`].
    pub(super) fn recession_of(&mut self, step: &[f64]) -> Result<Vec<(usize, f64)>> {
        self.standing = Standing::Useless;
        self.sums.anchor(Anchor::Weights);
        let Some(rows) = self.sums.rows() else { return Ok(Vec::new()) };
        let unit = Hessian::from_diagonal(rows.diagonal()?, self.sums)?;
        let deviations: Vec<f64> = unit.diagonal.iter().map(|square| square.sqrt()).collect();
        // Of the steps that differ by null directions, one with few columns says most.
        let mut step = step.to_vec();
        for (_, null) in self.precision.root.iter().flat_map(|root| &root.null.directions) {
            let moving = (0..step.len()).filter(|&j| null[j] != 0.0);
            let shift = weighted_median(
                moving.map(|j| (step[j] / null[j], null[j].abs() * deviations[j])).collect(),
            );
            add_scaled(&mut step, -shift, null);
        }
        let moves = self.set.columns.iter().zip(step.iter().zip(&deviations));
        let moves = moves.map(|(&j, (step, deviation))| (j, step * deviation));
        Ok(moves.filter(|own| own.1.abs() > LEAST_MOVE).collect())
    }
}

/// The x that minimises the sum of weight * |value - x|.
fn weighted_median(mut pairs: Vec<(f64, f64)>) -> f64 {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut half = 0.5 * pairs.iter().map(|pair| pair.1).sum::<f64>();
    let median = pairs.iter().find(|pair| {
        half -= pair.1;
        half <= 0.0
    });
    median.map_or(0.0, |pair| pair.0)
}
