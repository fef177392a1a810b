//! The active set of separate terms: each entry is at a kink, or on one smooth piece.

use super::{ActiveSet, Kink, RELEASE, first_to_close};
use crate::prox::Term;
use crate::prox::norms::TakeColumn;

pub struct Terms {
    terms: Vec<Term>,
    /// The ends of each entry's piece; both are its value at a kink.
    pieces: Vec<(f64, f64)>,
}

impl Terms {
    pub fn new(terms: Vec<Term>, v: &[f64]) -> Self {
        let piece = |(term, &w): (&Term, &f64)| match term.has_kink_at(w) {
            true => (w, w),
            false => term.smooth_piece(w),
        };
        Self { pieces: terms.iter().zip(v).map(piece).collect(), terms }
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.terms.len()).filter(|&j| self.pieces[j].0 < self.pieces[j].1)
    }
}

impl ActiveSet for Terms {
    fn directions(&self, _: &[f64], take: TakeColumn) {
        self.free().for_each(|j| take(&[(j, 1.0)]));
    }

    fn project(&self, v: &[f64], _: &[f64], subgradient: &mut [f64]) {
        for j in self.free() {
            let Term { l1, l2, .. } = self.terms[j];
            subgradient[j] = if self.pieces[j].1 > 0.0 { l1 } else { -l1 } + l2 * v[j];
        }
    }

    fn first_kink(&self, v: &[f64], step: &[f64]) -> Option<Kink> {
        let ahead = |j: usize| match step[j] > 0.0 {
            true => (2 * j + 1, self.pieces[j].1 - v[j], -step[j]),
            false => (2 * j, v[j] - self.pieces[j].0, step[j]),
        };
        first_to_close(self.free().map(ahead).filter(|kink| kink.1.is_finite()))
    }

    fn bind(&mut self, kink: usize, v: &mut [f64], _: &[f64]) {
        let (low, high) = self.pieces[kink / 2];
        v[kink / 2] = if kink % 2 == 1 { high } else { low };
        self.pieces[kink / 2] = (v[kink / 2], v[kink / 2]);
    }

    fn release(&mut self, subgradient: &[f64]) -> bool {
        let mut released = false;
        for (j, (term, piece)) in self.terms.iter().zip(&mut self.pieces).enumerate() {
            let w = piece.0;
            for (sign, beside) in [(1.0, w.next_up()), (-1.0, w.next_down())] {
                let holds = sign * term.slope(beside);
                let violated = sign * subgradient[j] > holds + (RELEASE - 1.0) * holds.abs();
                if piece.0 == piece.1 && term.clamp(beside) == beside && violated {
                    (*piece, released) = (term.smooth_piece(beside), true);
                }
            }
        }
        released
    }

    fn add_hessian_product(&self, _: &[f64], step: &[f64], out: &mut [f64]) {
        for ((out, term), by) in out.iter_mut().zip(&self.terms).zip(step) {
            *out += term.l2 * by;
        }
    }

    fn excess(&self, _: &[f64], step: &[f64], share: f64) -> f64 {
        self.terms.iter().zip(step).map(|(term, by)| 0.5 * term.l2 * (share * by).powi(2)).sum()
    }
}
