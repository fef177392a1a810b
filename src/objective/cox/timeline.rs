//! The rows in order of stratum and time. This is the only sort: every fit and fold reads it.

use crate::runtime::{Result, filled, reserved};

/// A key of the sort has the stratum, the time, a bit for being censored, and these bits for the row.
const ROW_BITS: u32 = u32::MAX >> 1;

/// One row, with its times as ranks among the distinct pairs of a stratum and an exit time.
#[derive(Clone, Copy)]
pub struct Spell {
    pub row: u32,
    /// It is at risk from the rank `first` to the rank `last`, both included.
    pub first: u32,
    pub last: u32,
    pub is_event: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    Efron,
    Breslow,
}

pub struct Timeline {
    /// By rising `last`, and then with the events first.
    pub spells: Vec<Spell>,
    /// The stratum and the time of each rank.
    pub moments: Vec<(u32, f64)>,
    pub ties: Ties,
}

/// An integer in the order of the float, in which the two zeros are equal.
fn ordered_bits(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

impl Timeline {
    /// A row is at risk after its entry, up to and at its time. The rows must be fewer than 2^31.
    pub fn new(
        (times, events): (&[f64], &[bool]),
        entries: Option<&[f64]>,
        strata: Option<&[u32]>,
        ties: Ties,
    ) -> Result<Self> {
        let mut keys: Vec<u128> = reserved(times.len())?;
        keys.extend(times.iter().enumerate().map(|(row, &time)| {
            let stratum = strata.map_or(0, |strata| strata[row]);
            u128::from(stratum) << 96
                | u128::from(ordered_bits(time)) << 32
                | u128::from(!events[row]) << 31
                | row as u128
        }));
        keys.sort_unstable();
        let (mut spells, mut moments) = (reserved(times.len())?, Vec::new());
        for stratum in keys.chunk_by(|a, b| a >> 96 == b >> 96) {
            let start = moments.len();
            for tied in stratum.chunk_by(|a, b| a >> 32 == b >> 32) {
                for (row, is_event) in
                    tied.iter().map(|&key| (key as u32 & ROW_BITS, key as u32 <= ROW_BITS))
                {
                    let is_before = |entry: f64| {
                        moments[start..].partition_point(|own: &(u32, f64)| own.1 <= entry)
                    };
                    let missed = entries.map_or(0, |entries| is_before(entries[row as usize]));
                    let (first, last) = ((start + missed) as u32, moments.len() as u32);
                    spells.push(Spell { row, first, last, is_event });
                }
                moments.push(((tied[0] >> 96) as u32, times[(tied[0] as u32 & ROW_BITS) as usize]));
            }
        }
        Ok(Self { spells, moments, ties })
    }

    /// Harrell's concordance within strata, as the weight of the concordant pairs and of all comparable
    /// ones. A pair is an event and a row that is at risk then and has no event then. Tied scores count half.
    pub fn concordance(&self, scores: &[f64], weights: &[f64]) -> Result<(f64, f64)> {
        let mut order: Vec<(u64, u32)> = reserved(scores.len())?;
        order.extend(scores.iter().map(|&score| ordered_bits(score)).zip(0..));
        order.sort_unstable_by_key(|own| own.0);
        let (mut ranks, mut count) = (filled(0u32, scores.len())?, 0);
        for tied in order.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|own| ranks[own.1 as usize] = count);
            count += 1;
        }
        let mut at_risk = RankedWeights::new(count as usize)?;
        let parts =
            |spell: &Spell| (ranks[spell.row as usize] as usize, weights[spell.row as usize]);
        let mut entering = self.spells.clone();
        entering.sort_by_key(|spell| spell.first);

        let (mut concordant, mut comparable) = (0.0, 0.0);
        for tied in self.spells.chunk_by(|a, b| a.last == b.last).rev() {
            while let Some(spell) = entering.pop_if(|spell| spell.first > tied[0].last) {
                at_risk.add(parts(&spell), -1);
            }
            let those =
                |is_event| tied.iter().filter(move |own| own.is_event == is_event).map(parts);
            those(false).for_each(|own| at_risk.add(own, 1));
            for (rank, weight) in those(true).filter(|_| at_risk.count > 0) {
                concordant += weight * (at_risk.below(rank) + 0.5 * at_risk.at[rank]);
                comparable += weight * at_risk.total;
            }
            those(true).for_each(|own| at_risk.add(own, 1));
        }
        // The two are summed in different orders.
        Ok((f64::min(concordant, comparable), comparable))
    }
}

/// Weights by rank, in a Fenwick tree.
struct RankedWeights {
    tree: Vec<f64>,
    at: Vec<f64>,
    total: f64,
    /// Of the rows with weight. Unlike the total, it returns to 0 without rounding.
    count: i64,
}

impl RankedWeights {
    fn new(len: usize) -> Result<Self> {
        Ok(Self { tree: filled(0.0, len)?, at: filled(0.0, len)?, total: 0.0, count: 0 })
    }

    fn add(&mut self, (mut rank, weight): (usize, f64), sign: i64) {
        self.count += sign * i64::from(weight > 0.0);
        let change = sign as f64 * weight;
        self.at[rank] += change;
        self.total += change;
        while let Some(sum) = self.tree.get_mut(rank) {
            *sum += change;
            rank |= rank + 1;
        }
    }

    fn below(&self, mut rank: usize) -> f64 {
        let mut sum = 0.0;
        while rank > 0 {
            sum += self.tree[rank - 1];
            rank &= rank - 1;
        }
        sum
    }
}
