//! The partial likelihood of some scores z, for one vector of them or `LANES` side by side.
//!
//! A row's risk is r = w exp(z). At an event time, let the rows that fail have the weight W and the risk E,
//! and the others the risk R. Efron's m factors have the shares g = 1/m, 2/m, ..., 1, and Breslow's one has
//! g = 1. Each adds (W / m) ln((R + g E) / (g W)) to the loss, and each failing row adds -w z. That is minus
//! the log partial likelihood, less its infimum. Its gradient is each row's expected count less its failure.

use fearless_simd::prelude::*;

use super::risk_sets::{Event, RiskSets, get, put};
use crate::kernels::math::{exp, ln_ratio};
use crate::kernels::{Buffer, LANES, Vector, load_padded, splat, store_partial, vectorised};
use crate::objective::PerLane;
use crate::runtime::Result;

/// Scores within this span share one level. Beyond it, each node has its own.
const PLAIN_SPAN: f64 = 200.0;
/// A risk this far below its node's level is lost to rounding. Any further, it might be subnormal.
const LEAST_EXPONENT: f64 = -500.0;
/// A product of this many of Efron's ratios, each from 1 to m, cannot overflow.
const RATIOS_A_LOGARITHM: u32 = 16;

/// The risks of the nodes, each over exp(shift + its level).
pub struct Risks {
    pub table: Buffer,
    pub shift: PerLane,
    /// Both are empty if all levels are 0. The factors are those of [`RiskSets::flow_down`].
    pub levels: Vec<f64>,
    pub factors: Vec<f64>,
    /// The part of the loss that is linear in the scores.
    linear: PerLane,
}

impl Event {
    /// Each factor's g.
    #[inline(always)]
    pub fn shares(self) -> impl Iterator<Item = f64> {
        let step = f64::from(self.factors).recip();
        (1..=self.factors).map(move |k| f64::from(k) * step)
    }
}

fn exponentiate(values: &mut [f64]) {
    vectorised!(simd => for at in (0..values.len()).step_by(LANES) {
        store_partial(exp(load_padded(simd, values, at).max(LEAST_EXPONENT)), values, at);
    })
}

/// The least and the greatest value of each lane.
pub fn range<const N: usize>(values: &[f64]) -> [PerLane; 2] {
    vectorised!(simd => {
        let (mut low, mut high) = (splat(simd, f64::INFINITY), splat(simd, f64::NEG_INFINITY));
        for index in 0..values.len() / N {
            let own = get::<N, _>(simd, values, index);
            (low, high) = (low.min(own), high.max(own));
        }
        [low.to_array(), high.to_array()]
    })
}

/// The sum of Efron's ln((R + g E) / (g R + g E)), and those of 1 and of g over R + g E.
#[inline(always)]
fn efron_sums<S: Simd>(event: Event, rest: Vector<S>, failing: Vector<S>) -> [Vector<S>; 3] {
    let (zero, one) = (splat(rest.simd, 0.0), splat(rest.simd, 1.0));
    let (mut sums, mut product, inverse) = ([zero; 3], one, one / (rest + failing));
    for (share, count) in event.shares().zip(1..) {
        let risk = failing.mul_add(share, rest);
        let hazard = one / risk;
        (sums[1], sums[2]) = (sums[1] + hazard, hazard.mul_add(share, sums[2]));
        product *= risk * inverse * share.recip();
        if count % RATIOS_A_LOGARITHM == 0 || count == event.factors {
            (sums[0], product) = (sums[0] + ln_ratio(product, one), one);
        }
    }
    sums
}

impl RiskSets {
    /// Turns the scores into the rows' risks.
    pub fn risks<const N: usize>(&self, z: &mut [f64]) -> Result<Risks> {
        let [low, shift] = range::<N>(z);
        let is_plain = low.iter().zip(shift).all(|(low, high)| high - low <= PLAIN_SPAN);
        let shift = if is_plain { shift } else { [0.0; LANES] };
        let (mut levels, mut factors) = (Vec::new(), Vec::new());
        if !is_plain {
            levels = self.maxima::<N>(z)?;
            let level = |node: u32, lane: usize| levels[node as usize * N + lane];
            let edges = self.joins.iter().flat_map(|join| join.parts.map(|part| (join.node, part)));
            for (node, part) in edges {
                factors.extend((0..N).map(|lane| level(node, lane) - level(part, lane)));
            }
            exponentiate(&mut factors);
        }
        let mut table = Buffer::zeros(self.n_nodes * N)?;
        let linear = vectorised!(simd => {
            let (shift, mut linear) = (load_padded(simd, &shift, 0), splat(simd, 0.0));
            if is_plain {
                for (row, &failure) in self.failures.iter().enumerate() {
                    let own = get::<N, _>(simd, z, row) - shift;
                    linear = own.mul_add(-failure, linear);
                    put::<N, _>(own, z, row);
                }
            } else {
                for &[row, event] in &self.failed {
                    let level = get::<N, _>(simd, &levels, self.events[event as usize].leaf as usize);
                    let below = level - get::<N, _>(simd, z, row as usize);
                    linear = below.mul_add(self.failures[row as usize], linear);
                }
                for (row, &node) in self.nodes.iter().enumerate() {
                    let own = get::<N, _>(simd, z, row) - get::<N, _>(simd, &levels, node as usize);
                    // A score that is not finite makes the loss NaN.
                    linear = own.mul_add(0.0, linear);
                    put::<N, _>(own, z, row);
                }
            }
            linear.to_array()
        });
        exponentiate(z);
        let sums = &mut *table;
        vectorised!(simd => for (row, (&node, &weight)) in self.nodes.iter().zip(&self.weights).enumerate() {
            let risk = get::<N, _>(simd, z, row) * weight;
            put::<N, _>(risk, z, row);
            put::<N, _>(get::<N, _>(simd, sums, node as usize) + risk, sums, node as usize);
        });
        self.flow_down::<N, N>(sums, &factors);
        Ok(Risks { table, shift, levels, factors, linear })
    }

    /// Returns the loss, and turns each node's risk into the hazard over the times that it covers.
    pub fn hazards<const N: usize>(&self, risks: &mut Risks) -> PerLane {
        let table = &mut *risks.table;
        let loss = vectorised!(simd => {
            let mut loss = load_padded(simd, &risks.linear, 0);
            for &event in &self.events {
                let (leaf, weight) = (event.leaf as usize, splat(simd, event.weight));
                let mut risk = get::<N, _>(simd, table, leaf);
                if event.factors == 1 {
                    put::<N, _>(weight / risk, table, leaf);
                } else {
                    let failing = get::<N, _>(simd, table, leaf + 1);
                    let each = event.weight / f64::from(event.factors);
                    let [logs, of_rest, of_failing] = efron_sums(event, risk, failing);
                    put::<N, _>(of_rest * each, table, leaf);
                    put::<N, _>(of_failing * each, table, leaf + 1);
                    (risk, loss) = (risk + failing, logs.mul_add(each, loss));
                }
                loss = ln_ratio(risk, weight).mul_add(weight, loss);
            }
            loss.to_array()
        });
        self.flow_up::<N, N>(table, &risks.factors);
        // Rounding may take a loss of 0 below it.
        loss.map(|loss| if loss < 0.0 { 0.0 } else { loss })
    }

    /// Returns the loss, and turns the scores into its gradient.
    pub fn gradient<const N: usize>(&self, z: &mut [f64]) -> Result<PerLane> {
        let mut risks = self.risks::<N>(z)?;
        let (loss, table) = (self.hazards::<N>(&mut risks), &*risks.table);
        vectorised!(simd => for (row, (&node, &failure)) in self.nodes.iter().zip(&self.failures).enumerate() {
            let expected = get::<N, _>(simd, z, row) * get::<N, _>(simd, table, node as usize);
            put::<N, _>(expected - failure, z, row);
        });
        Ok(loss)
    }

    /// The loss. The scores are overwritten.
    pub fn loss<const N: usize>(&self, z: &mut [f64]) -> Result<PerLane> {
        Ok(self.hazards::<N>(&mut self.risks::<N>(z)?))
    }

    /// The supremum of the log partial likelihood.
    pub fn saturated(&self) -> f64 {
        let of = |event: &Event| {
            let shares: f64 = event.shares().map(f64::ln).sum();
            event.weight * (event.weight.ln() + shares / f64::from(event.factors))
        };
        -self.events.iter().map(of).sum::<f64>()
    }

    /// The logarithm of the hazard at each event time, for a score of 0.
    pub fn log_hazards(&self, z: &mut [f64]) -> Result<Vec<f64>> {
        let mut risks = self.risks::<1>(z)?;
        self.hazards::<1>(&mut risks);
        let level = |leaf: usize| risks.shift[0] + risks.levels.get(leaf).unwrap_or(&0.0);
        let leaves = self.events.iter().map(|event| event.leaf as usize);
        Ok(leaves.map(|leaf| risks.table[leaf].ln() - level(leaf)).collect())
    }

    /// Whether the loss falls for ever along these moves of the scores: they differ, and no failing row moves
    /// less than another at risk. Each move may be off by this `share` of itself.
    pub fn recedes(&self, moves: &[f64], share: f64) -> Result<bool> {
        let exceeds = |a: f64, b: f64| a - b > share * (a.abs() + b.abs());
        let differs = |(&anchor, &own): (&u32, &f64)| {
            exceeds(own, moves[anchor as usize]) || exceeds(moves[anchor as usize], own)
        };
        let maxima = self.maxima::<1>(moves)?;
        // A move that all rows share has no effect, so it excuses no harm.
        let (low, high) =
            moves.iter().fold((f64::MAX, f64::MIN), |(a, b), &x| (a.min(x), b.max(x)));
        let is_harmed = |&[row, event]: &[u32; 2]| {
            let (most, own) =
                (maxima[self.events[event as usize].leaf as usize], moves[row as usize]);
            exceeds(most, own) || most - own > 2.0 * share * (high - low)
        };
        Ok(self.anchors.iter().zip(moves).any(differs) && !self.failed.iter().any(is_harmed))
    }
}
