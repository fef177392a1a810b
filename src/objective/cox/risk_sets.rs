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

use super::timeline::{Spell, Ties, Timeline};
use crate::kernels::{Vector, load, splat, store, vectorised};
use crate::runtime::{Error, Result, filled};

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
        let n = given.len();
        let mut covers =
            Covers { n_nodes: 1, joins: Vec::new(), runs: Vec::new(), path: Vec::new() };
        let (mut nodes, mut weights, mut failures) =
            (filled(IDLE, n)?, filled(0.0, n)?, filled(0.0, n)?);
        let (mut events, mut failed) = (Vec::new(), Vec::new());
        // For each rank, the event times before it. For each row, its first event time. For each event time,
        // the first one that shares a row with it.
        let (mut before, mut firsts, mut reach) = (Vec::new(), filled(0u32, n)?, Vec::new());
        for tied in timeline.spells.chunk_by(|a, b| a.last == b.last) {
            before.push(events.len());
            let weight = |spell: &Spell| given[spell.row as usize];
            let present = tied.iter().filter(|spell| weight(spell) > 0.0);
            let failing = present.clone().filter(|spell| spell.is_event);
            let count = failing.clone().count() as u32;
            if count > 0 {
                let factors = if timeline.ties == Ties::Efron { count } else { 1 };
                let (leaf, moment) = (covers.leaf(), tied[0].last);
                let (own_leaf, mut last) = (if factors > 1 { covers.leaf() } else { IDLE }, None);
                for spell in failing.clone() {
                    failures[spell.row as usize] = weight(spell);
                    failed.push([spell.row, events.len() as u32]);
                    if factors > 1 {
                        let earlier = covers.from(before[spell.first as usize]);
                        let known = last.filter(|last: &(u32, u32)| last.0 == earlier);
                        let own =
                            known.unwrap_or_else(|| (earlier, covers.join(earlier, own_leaf)));
                        (nodes[spell.row as usize], last) = (own.1, Some(own));
                    }
                }
                reach.push(events.len());
                events.push(Event { leaf, factors, weight: failing.map(weight).sum(), moment });
                covers.runs.push((leaf, events.len()));
            }
            for spell in present.filter(|spell| before[spell.first as usize] < events.len()) {
                let (row, first) = (spell.row as usize, before[spell.first as usize]);
                if nodes[row] == IDLE {
                    nodes[row] = covers.from(first);
                }
                (weights[row], firsts[row]) = (given[row], first as u32);
                reach[events.len() - 1] = reach[events.len() - 1].min(first);
            }
        }
        if events.is_empty() {
            return Err(Error::Invalid("no row with weight has an event".into()));
        }
        let anchors = anchors(reach, firsts, &nodes);
        let (n_nodes, joins) = (covers.n_nodes as usize, covers.joins);
        Ok(Self { n_nodes, events, joins, nodes, weights, failures, anchors, failed })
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
fn anchors(mut reach: Vec<usize>, mut firsts: Vec<u32>, nodes: &[u32]) -> Vec<u32> {
    (1..reach.len()).rev().for_each(|time| reach[time - 1] = reach[time - 1].min(reach[time]));
    // Each time now points at itself or at an earlier one of its block, and then at the block's first.
    (0..reach.len()).for_each(|time| reach[time] = reach[reach[time]]);
    let mut of_block = vec![None; reach.len()];
    for ((first, &node), row) in firsts.iter_mut().zip(nodes).zip(0..) {
        *first =
            if node == IDLE { row } else { *of_block[reach[*first as usize]].get_or_insert(row) };
    }
    firsts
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
