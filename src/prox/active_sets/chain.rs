//! The active set of total variation: runs of equal entries, and the signs of the jumps between them.

use std::ops::Range;

use super::{ActiveSet, Kink, RELEASE, are_tied, first_to_close, largest, spread};
use crate::prox::norms::TakeColumn;

pub struct Chain {
    strength: f64,
    /// The sign of v[j + 1] - v[j].
    jumps: Vec<i8>,
    sums_to_zero: bool,
}

impl Chain {
    pub fn new(v: &mut [f64], strength: f64, sums_to_zero: bool) -> Self {
        let len = v.len();
        let jump = |j: usize| {
            if are_tied(v[j], v[j + 1]) || strength.is_infinite() {
                v[j + 1] = v[j];
            }
            i8::from(v[j + 1] > v[j]) - i8::from(v[j + 1] < v[j])
        };
        Self { jumps: (0..len - 1).map(jump).collect(), strength, sums_to_zero }
    }

    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let len = self.jumps.len() + 1;
        let ends = (1..=len).filter(move |&end| end == len || self.jumps[end - 1] != 0);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
    }

    /// The penalty's slope in the jump before this entry, at the end of a run.
    fn dual_before(&self, j: usize) -> f64 {
        let jump = j.checked_sub(1).and_then(|j| self.jumps.get(j));
        jump.map_or(0.0, |&sign| self.strength * f64::from(sign))
    }

    /// The penalty's slope as the whole run rises.
    fn slope(&self, run: &Range<usize>) -> f64 {
        self.dual_before(run.start) - self.dual_before(run.end)
    }

    /// The run that keeps the sum at 0 as the others move: the one with the least curvature.
    fn balance(&self, sizes: &[f64]) -> Option<Range<usize>> {
        let size = |run: &Range<usize>| sizes[run.clone()].iter().sum::<f64>();
        self.runs().filter(|_| self.sums_to_zero).min_by(|a, b| size(a).total_cmp(&size(b)))
    }

    /// The multiplier of the constraint on the sum, as this run shows it.
    fn multiplier(&self, run: Option<Range<usize>>, subgradient: &[f64]) -> f64 {
        let of = |run: Range<usize>| {
            (subgradient[run.clone()].iter().sum::<f64>() - self.slope(&run)) / run.len() as f64
        };
        run.filter(|_| self.sums_to_zero).map_or(0.0, of)
    }
}

impl ActiveSet for Chain {
    fn directions(&self, sizes: &[f64], take: TakeColumn) {
        let balance = self.balance(sizes).unwrap_or_default();
        for run in self.runs().filter(|run| *run != balance) {
            let against = balance.clone().map(|j| (j, -(run.len() as f64) / balance.len() as f64));
            take(&run.clone().map(|j| (j, 1.0)).chain(against).collect::<Vec<_>>());
        }
    }

    fn project(&self, _: &[f64], sizes: &[f64], subgradient: &mut [f64]) {
        let multiplier = self.multiplier(self.balance(sizes), subgradient);
        for run in self.runs() {
            let total = self.slope(&run) + multiplier * run.len() as f64;
            spread(run.map(|j| (j, 1.0)), total, sizes, subgradient);
        }
    }

    fn first_kink(&self, v: &[f64], step: &[f64]) -> Option<Kink> {
        let signs = self.jumps.iter().map(|&sign| f64::from(sign)).enumerate();
        let gap = |j: usize, v: &[f64]| v[j + 1] - v[j];
        first_to_close(signs.map(|(j, sign)| (j, sign * gap(j, v), sign * gap(j, step))))
    }

    fn bind(&mut self, kink: usize, v: &mut [f64], sizes: &[f64]) {
        self.jumps[kink] = 0;
        let run = self.runs().find(|run| run.contains(&kink)).expect("the runs cover the block");
        let is_zero = self.sums_to_zero && run.len() == v.len();
        let level = if is_zero { 0.0 } else { v[largest(run.clone(), sizes)] };
        v[run].fill(level);
    }

    /// Each run splits where its partial sums are furthest beyond the strength.
    fn release(&mut self, subgradient: &[f64]) -> bool {
        let (multiplier, mut released) = (self.multiplier(self.runs().next(), subgradient), false);
        for run in self.runs().collect::<Vec<_>>() {
            let duals = (run.start..run.end - 1).scan(self.dual_before(run.start), |dual, j| {
                *dual -= subgradient[j] - multiplier;
                Some((j, *dual))
            });
            let worst = duals.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
            if let Some((j, dual)) = worst.filter(|worst| worst.1.abs() > RELEASE * self.strength) {
                (self.jumps[j], released) = (dual.signum() as i8, true);
            }
        }
        released
    }
}
