//! The sum of |v[j + 1] - v[j]|.
//!
//! The prox scans for one constant run after another, as in Condat (2013), "A direct algorithm for
//! 1-D total variation denoising". On smooth input that looks ahead again and again, so the dynamic
//! programme of Johnson (2013), which is slower but linear, then takes over.

use std::hint::select_unpredictable;

use super::{Level, Norm, TakeTangent, clip, mean};

/// The entries that the scan may read, for each one that it has finished.
const MOST_READS: usize = 12;

pub struct TotalVariation;

/// Solves a leading part of `v`, and returns the rest, with its first entry adjusted to stand alone.
fn scan(v: &mut [f64], strength: f64) -> &mut [f64] {
    let (len, mut start, mut reads) = (v.len(), 0, 0);
    while start + 1 < len && reads <= MOST_READS * start + 2 * len.min(4096) {
        // The run's level must stay within these; each comes with the entry that set it.
        let (mut low, mut high) = ((f64::NEG_INFINITY, start), (f64::INFINITY, start));
        let (mut sum, mut count, mut at) = (0.0, 0.0, start);
        let falls = loop {
            (sum, count) = (sum + v[at], count + 1.0);
            let (inverse, slack) = (1.0 / count, if at + 1 < len { strength } else { 0.0 });
            let (least, most) = ((sum - slack) * inverse, (sum + slack) * inverse);
            if (most < low.0) | (least > high.0) {
                break most < low.0;
            }
            low = select_unpredictable(least >= low.0, (least, at), low);
            high = select_unpredictable(most <= high.0, (most, at), high);
            if at + 1 == len {
                v[start..].fill(least);
                return &mut [];
            }
            at += 1;
        };
        let ((level, end), carried) =
            select_unpredictable(falls, (low, strength), (high, -strength));
        v[start..=end].fill(level);
        v[end + 1] += carried;
        (reads, start) = (reads + at - start, end + 1);
    }
    &mut v[start..]
}

/// The derivative of the least cost so far is piecewise linear. Its knots are kept in a deque, each
/// with the change that it makes to the slope and to the constant.
fn programme(v: &mut [f64], strength: f64) {
    let mut knots = std::collections::VecDeque::<[f64; 3]>::new();
    let mut clamps = Vec::with_capacity(v.len());
    for (j, &x) in v.iter().enumerate() {
        let outer = if j == 0 { 0.0 } else { strength };
        let bound = if j + 1 < v.len() { strength } else { 0.0 };
        let (mut slope, mut constant) = (1.0, -x - outer);
        while let Some(&[_, a, b]) =
            knots.front().filter(|knot| slope * knot[0] + constant <= -bound)
        {
            (slope, constant) = (slope + a, constant + b);
            knots.pop_front();
        }
        let low = [(-bound - constant) / slope, slope, constant + bound];
        (slope, constant) = (1.0, -x + outer);
        while let Some(&[_, a, b]) = knots.back().filter(|knot| slope * knot[0] + constant >= bound)
        {
            (slope, constant) = (slope - a, constant - b);
            knots.pop_back();
        }
        let high = [(bound - constant) / slope, -slope, bound - constant];
        knots.push_front(low);
        knots.push_back(high);
        clamps.push((low[0], if bound > 0.0 { high[0] } else { low[0] }));
    }
    let mut level = 0.0f64;
    for (out, (low, high)) in v.iter_mut().zip(clamps).rev() {
        level = level.max(low).min(high);
        *out = level;
    }
}

/// The largest magnitude of a running sum.
pub(super) fn largest_partial_sum(terms: impl Iterator<Item = f64>) -> f64 {
    terms.fold((0.0, 0.0f64), |(sum, largest), x| (sum + x, largest.max(f64::abs(sum + x)))).1
}

/// Where each constant run starts and ends.
pub(super) fn runs(v: &[f64]) -> impl Iterator<Item = std::ops::Range<usize>> {
    v.chunk_by(|a, b| a == b).scan(0, |end, run| {
        *end += run.len();
        Some(*end - run.len()..*end)
    })
}

impl Norm for TotalVariation {
    fn value(&self, v: &[f64]) -> f64 {
        v.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum()
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        if strength.is_infinite() {
            return v.fill(mean(v));
        }
        if strength > 0.0 {
            programme(scan(v, strength), strength);
        }
    }

    fn positive_prox(&self, v: &mut [f64], strength: f64) {
        self.prox(v, strength);
        clip(v);
    }

    fn entry_strengths(&self, gradient: &mut [f64]) {
        gradient.fill(largest_partial_sum(gradient[..gradient.len() - 1].iter().copied()));
    }

    fn tangents(&self, result: &[f64], _: f64, take: TakeTangent) {
        for run in runs(result) {
            let size = (run.len() as f64).sqrt().recip();
            take(&run.map(|j| (j, size)).collect::<Vec<_>>());
        }
    }

    fn level(&self) -> Level {
        Level::Free
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn both_algorithms_agree(noise in prop::collection::vec(-1.0..1.0f64, 1..400), strength in 0.01..30.0f64, rough in 0..4) {
            let signal = |(j, x): (usize, &f64)| (j as f64 / 90.0).sin() + x * 0.01f64.powi(rough);
            let mut first: Vec<f64> = noise.iter().enumerate().map(signal).collect();
            let mut second = first.clone();
            TotalVariation.prox(&mut first, strength);
            programme(&mut second, strength);
            prop_assert!(first.iter().zip(second).all(|(a, b)| (a - b).abs() < 1e-10));
        }
    }
}
