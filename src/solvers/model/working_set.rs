//! The columns that the solver works on; the certificate checks the others.
//!
//! A column's KKT score is the dual norm of its gradient over alpha: above 1, it should move. Massias,
//! Gramfort and Salmon (2018), "Celer: a fast solver for the Lasso with dual extrapolation".

use crate::objective::Point;
use crate::prox::Penalty;
use crate::solvers::plan::blocks::{NEARLY_ACTIVE, keeps_working_set, takes_all_columns};

pub struct WorkingSet {
    pub columns: Vec<usize>,
    pub penalty: Box<dyn Penalty>,
    /// Whether columns that should move were left out, so that a rough solution is enough.
    pub provisional: bool,
}

/// The columns to work on, as a mask, and whether any that should move are missing.
///
/// `needed` marks the non-zero coefficients. `growth` takes their count and whether this is a lasso, and
/// gives how many columns may join.
pub fn select(
    penalty: &dyn Penalty,
    alpha: f64,
    mut needed: Vec<bool>,
    scores: &[f64],
    growth: impl FnOnce(usize, bool) -> usize,
) -> (Vec<bool>, bool) {
    let (terms, count) = (penalty.terms(), |mask: &[bool]| mask.iter().filter(|&&set| set).count());
    let room = growth(
        count(&needed),
        penalty.blocks().is_empty() && terms.iter().all(|term| term.l2 == 0.0),
    );
    for (needed, term) in needed.iter_mut().zip(terms) {
        *needed |= term.scaled(alpha).is_always_active();
    }
    let mut candidates: Vec<usize> =
        (0..terms.len()).filter(|&j| scores[j] > NEARLY_ACTIVE && !needed[j]).collect();
    let mut provisional = false;
    if candidates.len() > room {
        let falling = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]);
        provisional = scores[*candidates.select_nth_unstable_by(room, falling).1] > 1.0;
        candidates.truncate(room);
    }
    candidates.into_iter().for_each(|j| needed[j] = true);
    penalty.complete(&mut needed);
    if takes_all_columns(count(&needed), terms.len()) {
        needed.iter_mut().zip(terms).for_each(|(needed, term)| *needed |= !term.is_fixed());
        provisional = false;
    }
    (needed, provisional)
}

impl WorkingSet {
    pub fn new(penalty: &dyn Penalty, columns: Vec<usize>) -> Self {
        Self { penalty: penalty.restricted(&columns), columns, provisional: false }
    }

    /// Whether this set holds all of `chosen` and not much else.
    pub fn serves(&self, chosen: &[bool]) -> bool {
        let held = self.columns.iter().filter(|&&j| chosen[j]).count();
        held == chosen.iter().filter(|&&chosen| chosen).count()
            && keeps_working_set(self.columns.len(), held)
    }

    /// The positions of the columns that stay, and the `chosen` columns with those first.
    pub fn successor(&self, mut chosen: Vec<bool>) -> (Vec<usize>, Vec<usize>) {
        let stays = |&k: &usize| std::mem::take(&mut chosen[self.columns[k]]);
        let kept: Vec<usize> = (0..self.columns.len()).filter(stays).collect();
        let joining = (0..chosen.len()).filter(|&j| chosen[j]);
        let columns = kept.iter().map(|&k| self.columns[k]).chain(joining).collect();
        (kept, columns)
    }

    pub fn narrow(&self, full: &Point) -> Point {
        let coef = self.columns.iter().map(|&j| full.coef[j]).collect();
        Point { coef, intercept: full.intercept }
    }

    pub fn widen(&self, point: &Point, len: usize) -> Point {
        Point::scattered(&self.columns, point.parts(), len)
    }
}
