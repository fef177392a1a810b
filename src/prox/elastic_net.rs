//! P(w) = sum_j f_j (r |s_j w_j| + (1 - r) (s_j w_j)^2 / 2), with each w_j in an interval.
//!
//! r is the L1 ratio, f the penalty factors and s the columns' scales. Zou and Hastie (2005),
//! "Regularization and variable selection via the elastic net".

use super::{Penalty, PrimalDual, Term};

/// No alpha makes a ridge fit zero, so its grid starts this far above the lasso's.
const RIDGE_GRID_FACTOR: f64 = 1000.0;

pub struct ElasticNet {
    terms: Vec<Term>,
    /// For a ridge, the L1 weights that place its grid.
    lasso_weights: Vec<f64>,
}

impl ElasticNet {
    /// `coefficient(j)` gives f_j, s_j and the bounds. An infinite factor or a zero scale holds
    /// the coefficient at its null value.
    pub fn new(
        len: usize,
        l1_ratio: f64,
        coefficient: impl Fn(usize) -> (f64, f64, [f64; 2]),
    ) -> Self {
        let term = |j: usize, ratio: f64| {
            let (factor, scale, [lower, upper]) = coefficient(j);
            let (l1, l2) = (factor * ratio * scale, factor * (1.0 - ratio) * scale * scale);
            let term = Term { l1, l2, lower, upper };
            if factor.is_infinite() || scale == 0.0 { term.fixed_at_null() } else { term }
        };
        let ridge_len = if l1_ratio == 0.0 { len } else { 0 };
        Self {
            terms: (0..len).map(|j| term(j, l1_ratio)).collect(),
            lasso_weights: (0..ridge_len).map(|j| term(j, 1.0).l1).collect(),
        }
    }

    pub(super) fn of(terms: Vec<Term>) -> Self {
        Self { terms, lasso_weights: Vec::new() }
    }

    /// The largest share of a dual point that is feasible. A pure L1 term needs |gradient| <= l1 in
    /// any direction that has no bound.
    pub(super) fn feasible_share(&self, alpha: f64, gradient: &[f64]) -> f64 {
        let mut shrink = 1.0;
        for (term, &gradient) in self.terms.iter().zip(gradient) {
            let unbounded = if gradient < 0.0 { term.upper } else { term.lower }.is_infinite();
            let l1 = alpha * term.l1;
            if l1 > 0.0 && term.l2 == 0.0 && unbounded && shrink * gradient.abs() > l1 {
                shrink = l1 / gradient.abs();
            }
        }
        shrink
    }

    /// [`Penalty::gap`], for the dual point times `shrink`.
    pub(super) fn gap_at(&self, shrink: f64, at: PrimalDual) -> f64 {
        let coefficients = self.terms.iter().zip(at.w).zip(at.gradient).enumerate();
        let decrements = coefficients.map(|(j, ((term, &w), gradient))| {
            let term = term.scaled(at.alpha);
            let curvature = at.strong_convexity.map_or(0.0, |all| all[j]);
            term.decrement(w, shrink * gradient, (curvature - term.l2).max(0.0))
        });
        (1.0 - shrink) * at.loss + decrements.sum::<f64>()
    }
}

#[inline]
fn dual_norm(term: Term, gradient: f64) -> f64 {
    let slope = term.projected_gradient(gradient);
    if slope == 0.0 { 0.0 } else { slope / (term.l1 + term.l2 * term.null_value().abs()) }
}

impl Penalty for ElasticNet {
    fn value(&self, w: &[f64]) -> f64 {
        self.terms.iter().zip(w).map(|(term, &w)| term.change(0.0, w)).sum()
    }

    fn terms(&self) -> &[Term] {
        &self.terms
    }

    fn restricted(&self, columns: &[usize]) -> Box<dyn Penalty> {
        Box::new(Self::of(columns.iter().map(|&j| self.terms[j]).collect()))
    }

    fn at_infinity(&self) -> Box<dyn Penalty> {
        let held = |&term: &Term| if term.is_penalised() { term.fixed_at_null() } else { term };
        Box::new(Self::of(self.terms.iter().map(held).collect()))
    }

    fn dual_norms(&self, gradient: &[f64]) -> Vec<f64> {
        self.terms.iter().zip(gradient).map(|(&term, &slope)| dual_norm(term, slope)).collect()
    }

    fn grid_start(&self, gradient: &[f64]) -> f64 {
        let strength = |(j, &term): (usize, &Term)| match self.lasso_weights.get(j) {
            Some(&l1) => RIDGE_GRID_FACTOR * dual_norm(Term { l1, l2: 0.0, ..term }, gradient[j]),
            None => dual_norm(term, gradient[j]),
        };
        let penalised = self.terms.iter().enumerate().filter(|(_, term)| term.is_penalised());
        penalised.map(strength).fold(0.0, f64::max)
    }

    fn gap(&self, at: PrimalDual) -> f64 {
        let shrink = self.feasible_share(at.alpha, at.gradient);
        // Where alpha is below the gradient's rounding, no shrinking is the better bound.
        let gap = self.gap_at(shrink, at);
        if shrink < 1.0 && gap > 1e-13 * at.loss { gap.min(self.gap_at(1.0, at)) } else { gap }
    }
}
