//! The sum of |v[j + 1] - v[j]|.
//!
//! Three exact methods share the prox, each taking over where the last has become slow. Short runs
//! are solved eight entries at a time, by looking ahead. Longer ones are scanned for, as in Condat
//! (2013), "A direct algorithm for 1-D total variation denoising". On smooth input that reads each
//! entry many times, so the dynamic programme of Johnson (2013), which is linear, does the rest.
//!
//! Each solves a leading part of `v` and returns the rest, its first entry adjusted to stand alone.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::{Level, Norm, TakeColumn, clip, mean};
use crate::kernels::{LANES, Vector, load, splat, store, vectorised, within};
use crate::prox::active_sets::{ActiveSet, Chain};

/// The entries that the scan may read, for each one that it has finished.
const MOST_READS: usize = 12;
/// The same for looking ahead, in vectors. Beyond it the scan is faster.
const MOST_LOOKS: usize = 3;
/// The entries that looking ahead works on at a time.
const WINDOW: usize = 256;

const INVERSES: [f64; WINDOW] = {
    let (mut inverses, mut k) = ([0.0; WINDOW], 0);
    while k < WINDOW {
        inverses[k] = 1.0 / (k + 1) as f64;
        k += 1;
    }
    inverses
};

pub struct TotalVariation;

/// The intervals around low[j] and high[j].
type Bounds<S> = [[Vector<S>; 2]; 2];

#[inline(always)]
fn unbounded<S: Simd>(simd: S) -> Bounds<S> {
    [[splat(simd, f64::NEG_INFINITY), splat(simd, f64::INFINITY)]; 2]
}

/// The solution is u[j] = clamp(u[j - 1], low[j], high[j]), where the two bounds depend on the
/// entries from j on. A run of k of them with sum s has the level (s -+ strength -+ strength) / k, so
/// each k narrows an interval around each bound, until the interval closes. The first entry has no
/// `carry` from before it, and a run to the last has no `slack`.
#[inline(always)]
fn narrow<S: Simd>(
    bounds: &mut Bounds<S>,
    sum: Vector<S>,
    carry: Vector<S>,
    slack: Vector<S>,
    inverse: f64,
) {
    for (k, centre) in [sum - carry, sum + carry].into_iter().enumerate() {
        let ([least, most], centre) = (bounds[k], centre * inverse);
        bounds[k] = [
            slack.mul_add(-inverse, centre).max(least).min(most),
            slack.mul_add(inverse, centre).max(least).min(most),
        ];
    }
}

/// The prox of a short vector in each lane, for a finite strength.
#[inline(always)]
pub(super) fn prox_of_lanes<S: Simd>(simd: S, v: &mut [[f64; LANES]], strength: f64) {
    let (zero, strength) = (splat(simd, 0.0), splat(simd, strength));
    let mut level = zero;
    for j in 0..v.len() {
        let (mut bounds, mut sum, carry) =
            (unbounded(simd), zero, if j > 0 { strength } else { zero });
        for at in j..v.len() {
            sum += load(simd, &v[at], 0);
            let slack = if at + 1 < v.len() { strength } else { zero };
            narrow(&mut bounds, sum, carry, slack, INVERSES[at - j]);
        }
        level = level.max(bounds[0][0]).min(bounds[1][0]);
        store(level, &mut v[j], 0);
    }
}

#[inline(always)]
fn look_ahead<S: Simd, const SIZE: usize>(simd: S, mut v: &mut [f64], strength: f64) -> &mut [f64] {
    let (mut given, mut levels) = ([0.0; SIZE], [0.0; SIZE]);
    let mut budget = MOST_LOOKS * v.len().min(WINDOW);
    let lanes = Vector::from_fn(simd, |lane| lane as f64);
    loop {
        let len = v.len().min(SIZE - LANES);
        given[..len].copy_from_slice(&v[..len]);
        // An entry past the window may be read only if it is past the end of `v` too.
        let readable = if len == v.len() { len } else { len - LANES };
        let (mut solved, mut level) = (0, 0.0);
        'window: while solved < readable {
            let zero = splat(simd, 0.0);
            let carry = (lanes + solved as f64).simd_gt(0.0).select(splat(simd, strength), zero);
            let mut bounds = unbounded(simd);
            let (mut sum, mut left) = (zero, -lanes + (v.len() - solved - 1) as f64);
            for (at, inverse) in (solved..).zip(INVERSES) {
                if at >= readable || budget == 0 {
                    break 'window;
                }
                let slack = left.simd_gt(0.0).select(splat(simd, strength), zero);
                (sum, left, budget) = (sum + load(simd, &given, at), left - 1.0, budget - 1);
                narrow(&mut bounds, sum, carry, slack, inverse);
                let [low, high] = bounds;
                if !(low[0].simd_lt(low[1]) | high[0].simd_lt(high[1])).any_true() {
                    break;
                }
            }
            let mut clamps = [[0.0; LANES]; 2];
            store(bounds[0][0], &mut clamps[0], 0);
            store(bounds[1][0], &mut clamps[1], 0);
            for (k, out) in levels[solved..][..LANES].iter_mut().enumerate() {
                level = within(level, clamps[0][k], clamps[1][k]);
                *out = level;
            }
            solved += LANES;
        }
        if solved >= v.len() {
            v.copy_from_slice(&levels[..len]);
            return &mut [];
        }
        // Only what ends in a jump is final. A jump as small as the rounding has no reliable sign.
        let jumps =
            |&j: &usize| (levels[j] - levels[j - 1]).abs() > 1e-12 * (levels[j].abs() + strength);
        let Some(next) = (1..solved).rev().find(jumps) else { return v };
        v[..next].copy_from_slice(&levels[..next]);
        v[next] += strength.copysign(levels[next - 1] - levels[next]);
        v = &mut v[next..];
        if budget == 0 {
            return v;
        }
        budget = (budget + MOST_LOOKS * next).min(64 * WINDOW);
    }
}

#[inline(always)]
fn scan<S: Simd>(simd: S, v: &mut [f64], strength: f64) -> &mut [f64] {
    let (len, mut start, mut reads) = (v.len(), 0, 0);
    let counts = Vector::from_fn(simd, |lane| (lane + 1) as f64);
    while start + 1 < len && reads <= MOST_READS * start + 2 * len.min(4096) {
        // The run's level must stay within these; each comes with the entry that set it.
        let (mut low, mut high) = ((f64::NEG_INFINITY, start), (f64::INFINITY, start));
        let (mut sum, mut count, mut at) = (0.0, 0.0, start);
        while at + LANES < len {
            let mut sums = load(simd, v, at);
            sums += sums.shift_elements_right::<1>(0.0);
            sums += sums.shift_elements_right::<2>(0.0);
            sums += sums.shift_elements_right::<4>(0.0);
            let (sums, inverses) = (sums + sum, splat(simd, 1.0) / (counts + count));
            let (least, most) = ((sums - strength) * inverses, (sums + strength) * inverses);
            let (highest, lowest) = (least.reduce_max(), most.reduce_min());
            if highest.max(low.0) > lowest.min(high.0) {
                break;
            }
            let last = |lanes: u64| at + (lanes | 1).ilog2() as usize;
            let raised = (highest, last(least.simd_eq(highest).to_bitmask()));
            let lowered = (lowest, last(most.simd_eq(lowest).to_bitmask()));
            low = select_unpredictable(highest >= low.0, raised, low);
            high = select_unpredictable(lowest <= high.0, lowered, high);
            (sum, count, at) = (sums[LANES - 1], count + LANES as f64, at + LANES);
        }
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

#[inline(always)]
fn variation(v: &[f64]) -> f64 {
    v.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum()
}

/// The largest magnitude of a running sum.
fn largest_partial_sum(terms: impl Iterator<Item = f64>) -> f64 {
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
        variation(v)
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        if strength.is_infinite() {
            return v.fill(mean(v));
        }
        if strength > 0.0 {
            let rest = vectorised!(simd => {
                let head = &v[..v.len().min(64)];
                let rest = match v.len() {
                    // Runs are short where the strength is about a typical difference, or less.
                    _ if strength * head.len() as f64 > 1.4 * variation(head) => v,
                    0..=24 => look_ahead::<_, 32>(simd, v, strength),
                    _ => look_ahead::<_, WINDOW>(simd, v, strength),
                };
                scan(simd, rest, strength)
            });
            if !rest.is_empty() {
                programme(rest, strength);
            }
        }
    }

    fn write_prox(&self, given: &[f64], strength: f64, out: &mut [f64]) {
        if strength.is_infinite() {
            return out.fill(mean(given));
        }
        out.copy_from_slice(given);
        self.prox(out, strength);
    }

    fn positive_prox(&self, v: &mut [f64], strength: f64) {
        self.prox(v, strength);
        clip(v);
    }

    fn dual_norms(&self, gradient: &mut [f64]) {
        gradient.fill(largest_partial_sum(gradient[..gradient.len() - 1].iter().copied()));
    }

    fn prox_jacobian(&self, result: &[f64], _: f64, take: TakeColumn) {
        for run in runs(result) {
            let size = (run.len() as f64).sqrt().recip();
            take(&run.map(|j| (j, size)).collect::<Vec<_>>());
        }
    }

    fn active_set(&self, v: &mut [f64], strength: f64) -> Option<Box<dyn ActiveSet>> {
        Some(Box::new(Chain::new(v, strength, false)))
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
        fn the_methods_agree(noise in prop::collection::vec(-1.0..1.0f64, 1..900), scale in -3.0..2.0f64, rough in 0..4, ties: bool) {
            let round = |x: f64| if ties { (10.0 * x).round() / 10.0 } else { x };
            let strength = round(10f64.powf(scale)).max(1e-3);
            let signal = |(j, x): (usize, &f64)| round((j as f64 / 90.0).sin() + x * 0.01f64.powi(rough));
            let mut first: Vec<f64> = noise.iter().enumerate().map(signal).collect();
            let mut second = first.clone();
            TotalVariation.prox(&mut first, strength);
            programme(&mut second, strength);
            prop_assert!(first.iter().zip(second).all(|(a, b)| (a - b).abs() < 1e-10));
        }
    }
}
