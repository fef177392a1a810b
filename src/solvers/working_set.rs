//! The columns that the solver works on; the certificate checks the rest.
//!
//! Massias, Gramfort and Salmon (2018), "Celer: a fast solver for the Lasso with dual extrapolation".

use super::sums::Point;
use crate::prox::Penalty;

/// A column joins once its gradient is this close to moving it.
const NEARLY_ACTIVE: f64 = 0.87;
/// Fewer columns than this are never worth a round of their own.
const LEAST_GROWTH: usize = 48;

pub struct WorkingSet {
    pub columns: Vec<usize>,
    pub penalty: Box<dyn Penalty>,
    /// Whether columns that should move were left out, so that a rough solution is enough.
    pub provisional: bool,
}

/// How fast the working set may grow.
#[derive(Clone, Copy)]
pub struct Growth {
    /// This many columns may join at once, or as many as are non-zero if that is more.
    pub least: usize,
    /// The largest set that can have a Gram matrix, which is worth a few more rounds.
    pub roomy_size: usize,
    /// A lasso has no more non-zeros than rows, so its set stops growing fast there.
    pub rows: usize,
}

/// The columns to work on, as a mask, and whether any that should move are missing.
///
/// `needed` marks the non-zero coefficients. `urges` has each column's entry strength over alpha.
pub fn select(
    penalty: &dyn Penalty,
    alpha: f64,
    mut needed: Vec<bool>,
    urges: &[f64],
    growth: Growth,
) -> (Vec<bool>, bool) {
    let terms = penalty.terms();
    let active = needed.iter().filter(|&&needed| needed).count();
    let mut room = growth.least.max(LEAST_GROWTH).max(active);
    if active <= growth.rows
        && penalty.blocks().is_empty()
        && terms.iter().all(|term| term.l2 == 0.0)
    {
        room = room.min(growth.rows - active + LEAST_GROWTH);
    }
    if active + 2 * LEAST_GROWTH <= growth.roomy_size {
        room = room.min(growth.roomy_size - LEAST_GROWTH - active);
    }
    for (needed, term) in needed.iter_mut().zip(terms) {
        *needed |= term.scaled(alpha).is_loose();
    }
    let mut candidates: Vec<usize> =
        (0..terms.len()).filter(|&j| urges[j] > NEARLY_ACTIVE && !needed[j]).collect();
    let mut provisional = false;
    if candidates.len() > room {
        let first_left_out =
            *candidates.select_nth_unstable_by(room, |&a, &b| urges[b].total_cmp(&urges[a])).1;
        provisional = urges[first_left_out] > 1.0;
        candidates.truncate(room);
    }
    candidates.into_iter().for_each(|j| needed[j] = true);

    penalty.complete(&mut needed);

    // Leaving out a few columns saves little and risks another round.
    let chosen = needed.iter().filter(|&&needed| needed).count();
    if 4 * chosen >= 3 * terms.len() || terms.len() <= LEAST_GROWTH {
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
            && 2 * held + LEAST_GROWTH >= self.columns.len()
    }

    /// The positions of the columns that stay, and the `chosen` columns with those first.
    pub fn successor(&self, mut chosen: Vec<bool>) -> (Vec<usize>, Vec<usize>) {
        let kept: Vec<usize> = (0..self.columns.len())
            .filter(|&k| std::mem::take(&mut chosen[self.columns[k]]))
            .collect();
        let columns = kept
            .iter()
            .map(|&k| self.columns[k])
            .chain((0..chosen.len()).filter(|&j| chosen[j]))
            .collect();
        (kept, columns)
    }

    pub fn narrow(&self, full: &Point) -> Point {
        Point {
            coef: self.columns.iter().map(|&j| full.coef[j]).collect(),
            intercept: full.intercept,
        }
    }

    pub fn widen(&self, point: &Point, len: usize) -> Point {
        let mut coef = vec![0.0; len];
        self.columns.iter().zip(&point.coef).for_each(|(&j, &w)| coef[j] = w);
        Point { coef, intercept: point.intercept }
    }
}
