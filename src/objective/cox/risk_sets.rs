//! Who is at risk at each event time, as a graph whose sums need no subtraction.
//!
//! A leaf is an event time, and every other node joins two runs of times. Each row sits on the one node that
//! covers the times at which it is at risk. Sums over risk sets then flow down to the leaves, and hazards
//! flow up to the rows. Subtracting the rows that have not yet entered would instead lose every digit beside
//! one large risk.
//!
//! The nodes come from path compression (Tarjan 1979, "Applications of path compression on balanced trees").
//! Without late entry, that gives one join for each event time: a cumulative sum.

use fearless_simd::prelude::*;

use super::timeline::{Ties, Timeline};
use crate::kernels::{Vector, load, splat, store, vectorised};
use crate::runtime::{Error, Result, filled, reserved};

/// The node of the rows that have no weight, or are in no risk set.
pub const IDLE: u32 = 0;

/// An event time of one stratum.
#[derive(Clone, Copy)]
pub struct Event {
    pub leaf: u32,
    /// Efron's count of factors. If it is above 1, the rows that fail flow to the next leaf instead.
    pub factors: u32,
    /// That of the rows that fail.
    pub weight: f64,
    /// Its rank in the timeline.
    pub moment: u32,
}

impl Event {
    /// The leaf of the rows that fail.
    pub fn failing(self) -> usize {
        self.leaf as usize + usize::from(self.factors > 1)
    }
}

#[derive(Clone, Copy)]
pub struct Join {
    pub node: u32,
    pub parts: [u32; 2],
}

pub struct RiskSets {
    pub n_nodes: usize,
    /// The event times with several factors.
    pub n_tied: usize,
    /// Both in the order of their nodes. A join comes after its parts.
    pub events: Vec<Event>,
    pub joins: Vec<Join>,
    /// For each row: its node, its weight (0 if it is idle), and that weight if it fails.
    pub nodes: Vec<u32>,
    pub weights: Vec<f64>,
    pub failures: Vec<f64>,
    /// For each row, the first row of all those that a chain of risk sets links it with. Moving the scores of
    /// such a block alike changes nothing.
    pub anchors: Vec<u32>,
    /// Each failing row, with its place in `events`.
    pub failed: Vec<[u32; 2]>,
}

/// Finds the node for a run of event times that ends at the latest one.
#[derive(Default)]
struct Covers {
    n_nodes: u32,
    joins: Vec<Join>,
    /// For each event time: a node that covers a run from it, and the end of that run.
    runs: Vec<(u32, usize)>,
    path: Vec<usize>,
}

impl Covers {
    fn leaf(&mut self) -> u32 {
        self.n_nodes += 1;
        self.n_nodes - 1
    }

    fn join(&mut self, a: u32, b: u32) -> u32 {
        if a == IDLE {
            return b;
        }
        let node = self.leaf();
        self.joins.push(Join { node, parts: [a, b] });
        node
    }

    fn from(&mut self, mut time: usize) -> u32 {
        let end = self.runs.len();
        if time == end {
            return IDLE;
        }
        while self.runs[time].1 < end {
            self.path.push(time);
            time = self.runs[time].1;
        }
        let mut node = self.runs[time].0;
        while let Some(earlier) = self.path.pop() {
            node = self.join(self.runs[earlier].0, node);
            self.runs[earlier] = (node, end);
        }
        node
    }
}

impl RiskSets {
    pub fn new(timeline: &Timeline, given: &[f64]) -> Result<Self> {
        let mut covers = Covers { n_nodes: 1, ..Covers::default() };
        let (mut nodes, mut failures) = (filled(IDLE, given.len())?, filled(0.0, given.len())?);
        let (mut events, mut failed) = (Vec::<Event>::new(), reserved(given.len())?);
        // For each rank, the event times before it. For each event time, the first that shares a row with it.
        let (mut before, mut reach) = (reserved(timeline.moments.len())?, Vec::<u32>::new());
        let (all_count, mut present) = (!given.contains(&0.0), Vec::new());
        for mut tied in timeline.spells.chunk_by(|a, b| a.last == b.last) {
            before.push(events.len());
            if !all_count {
                present.splice(
                    ..,
                    tied.iter().copied().filter(|spell| given[spell.row as usize] > 0.0),
                );
                tied = &present;
            }
            let failing = &tied[..tied.partition_point(|spell| spell.is_event)];
            let mut others = tied;
            if !failing.is_empty() {
                let factors = if timeline.ties == Ties::Efron { failing.len() as u32 } else { 1 };
                let mut event =
                    Event { leaf: covers.leaf(), factors, weight: 0.0, moment: tied[0].last };
                for row in failing.iter().map(|spell| spell.row as usize) {
                    (failures[row], event.weight) = (given[row], event.weight + given[row]);
                    failed.push([row as u32, events.len() as u32]);
                }
                if factors > 1 {
                    let own_leaf = covers.leaf();
                    for alike in failing.chunk_by(|a, b| a.first == b.first) {
                        let earlier = covers.from(before[alike[0].first as usize]);
                        let node = covers.join(earlier, own_leaf);
                        alike.iter().for_each(|spell| nodes[spell.row as usize] = node);
                    }
                    others = &tied[failing.len()..];
                }
                reach.push(events.len() as u32);
                events.push(event);
                covers.runs.push((event.leaf, events.len()));
            }
            for alike in others.chunk_by(|a, b| a.first == b.first) {
                let node = covers.from(before[alike[0].first as usize]);
                alike.iter().for_each(|spell| nodes[spell.row as usize] = node);
            }
            let first = tied.iter().map(|spell| spell.first).min();
            if let Some((latest, first)) = reach.last_mut().zip(first) {
                *latest = (*latest).min(before[first as usize] as u32);
            }
        }
        if events.is_empty() {
            return Err(Error::Invalid("no row with weight has an event".into()));
        }
        let weights =
            nodes.iter().zip(given).map(|(&node, w)| w * f64::from(node != IDLE)).collect();
        let anchors = anchors(reach, &covers, &events, &nodes)?;
        let n_tied = events.iter().filter(|event| event.factors > 1).count();
        let (n_nodes, joins) = (covers.n_nodes as usize, covers.joins);
        Ok(Self { n_nodes, n_tied, events, joins, nodes, weights, failures, anchors, failed })
    }

    /// Adds each node's entry of `table` to its parts'. `factors` is empty, or scales each part of each join.
    pub fn flow_down<const N: usize, const M: usize>(&self, table: &mut [f64], factors: &[f64]) {
        vectorised!(simd => for (k, join) in self.joins.iter().enumerate().rev() {
            let own = get::<N, _>(simd, table, join.node as usize);
            for (side, part) in join.parts.into_iter().enumerate() {
                let share = scaled::<M, _>(own, factors, 2 * k + side);
                put::<N, _>(get::<N, _>(simd, table, part as usize) + share, table, part as usize);
            }
        })
    }

    /// The transpose: makes each join's entry the sum of its parts'.
    pub fn flow_up<const N: usize, const M: usize>(&self, table: &mut [f64], factors: &[f64]) {
        table[..N].fill(0.0);
        vectorised!(simd => for (k, &Join { node, parts: [a, b] }) in self.joins.iter().enumerate() {
            let a = scaled::<M, _>(get::<N, _>(simd, table, a as usize), factors, 2 * k);
            let b = scaled::<M, _>(get::<N, _>(simd, table, b as usize), factors, 2 * k + 1);
            put::<N, _>(a + b, table, node as usize);
        })
    }

    /// Subtracts its anchor's move from each row's, which keeps the digits of moves that differ little.
    pub fn anchor<const N: usize>(&self, u: &mut [f64]) {
        // An anchor is the first row of its block.
        vectorised!(simd => for (row, &anchor) in self.anchors.iter().enumerate().rev() {
            put::<N, _>(get::<N, _>(simd, u, row) - get::<N, _>(simd, u, anchor as usize), u, row);
        })
    }

    /// For each node, the largest of the values of the rows that flow to it.
    pub fn maxima<const N: usize>(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut table = filled(f64::MIN, self.n_nodes * N)?;
        let nodes = table.as_chunks_mut::<N>().0;
        let larger = |a: [f64; N], b: [f64; N]| std::array::from_fn(|k| a[k].max(b[k]));
        for (&node, &own) in self.nodes.iter().zip(values.as_chunks::<N>().0) {
            nodes[node as usize] = larger(nodes[node as usize], own);
        }
        for join in self.joins.iter().rev() {
            for part in join.parts {
                nodes[part as usize] = larger(nodes[part as usize], nodes[join.node as usize]);
            }
        }
        for event in &self.events {
            let both = larger(nodes[event.leaf as usize], nodes[event.failing()]);
            (nodes[event.leaf as usize], nodes[event.failing()]) = (both, both);
        }
        Ok(table)
    }
}

/// See [`RiskSets::anchors`]. An idle row is its own.
fn anchors(
    mut reach: Vec<u32>,
    covers: &Covers,
    events: &[Event],
    nodes: &[u32],
) -> Result<Vec<u32>> {
    (1..reach.len()).rev().for_each(|time| reach[time - 1] = reach[time - 1].min(reach[time]));
    // Each time now points at itself or at an earlier one of its block, and next at the block's first.
    let mut blocks = filled(0, covers.n_nodes as usize)?;
    for (time, event) in events.iter().enumerate() {
        reach[time] = reach[reach[time] as usize];
        (blocks[event.leaf as usize], blocks[event.failing()]) = (reach[time], reach[time]);
    }
    covers
        .joins
        .iter()
        .for_each(|join| blocks[join.node as usize] = blocks[join.parts[1] as usize]);
    let mut firsts = filled(None, reach.len())?;
    let anchor = |(&node, row): (&u32, u32)| match node {
        IDLE => row,
        _ => *firsts[blocks[node as usize] as usize].get_or_insert(row),
    };
    Ok(nodes.iter().zip(0..).map(anchor).collect())
}

/// The `N` lanes of one entry of a table. A single lane fills the vector.
#[inline(always)]
pub fn get<const N: usize, S: Simd>(simd: S, table: &[f64], index: usize) -> Vector<S> {
    if N == 1 { splat(simd, table[index]) } else { load(simd, table, index * N) }
}

#[inline(always)]
pub fn put<const N: usize, S: Simd>(value: Vector<S>, table: &mut [f64], index: usize) {
    if N == 1 { table[index] = value[0] } else { store(value, table, index * N) }
}

#[inline(always)]
fn scaled<const M: usize, S: Simd>(value: Vector<S>, factors: &[f64], index: usize) -> Vector<S> {
    if factors.is_empty() { value } else { value * get::<M, _>(value.simd, factors, index) }
}
