//! The part of X' H X that comes from the means of the risk sets, by one walk over the rows.

use super::hessian::Hessian;
use super::risk_sets::{IDLE, RiskSets};
use crate::design::{Design, Row, TileStore};
use crate::kernels::gram::try_add_gram;
use crate::kernels::{Buffer, LANES, add_scaled_with, matrix, vectorised};
use crate::runtime::{Monitor, Result, filled, parallel};

/// Rows of X that are fetched at a time, and rows of A' X that are squared at a time.
const TILE_ROWS: usize = 128;
const NO_SUM: u32 = u32::MAX;

/// Sums of rows of X for the nodes that are under way. Without late entry, those are three or four.
struct Sums {
    width: usize,
    places: Vec<u32>,
    values: Vec<f64>,
    free: Vec<u32>,
}

impl Sums {
    #[inline(always)]
    fn start(&mut self, node: usize) -> usize {
        if self.places[node] == NO_SUM {
            let place = self.free.pop().unwrap_or((self.values.len() / self.width) as u32);
            self.places[node] = place;
            self.values.resize(self.values.len().max((place as usize + 1) * self.width), 0.0);
            self.values[place as usize * self.width..][..self.width].fill(0.0);
        }
        self.places[node] as usize * self.width
    }

    /// The node's sum stays where it is until the next start.
    fn finish(&mut self, node: usize) {
        self.free.push(self.places[node]);
    }
}

/// The rows that are not idle, by falling node.
pub fn order(sets: &RiskSets) -> Result<Vec<u32>> {
    let mut starts = filled(0u32, sets.n_nodes + 1)?;
    sets.nodes.iter().for_each(|&node| starts[sets.n_nodes - node as usize] += 1);
    (0..sets.n_nodes).for_each(|k| starts[k + 1] += starts[k]);
    let (busy, mut order) = (starts[sets.n_nodes - 1] as usize, filled(0, sets.nodes.len())?);
    for (&node, row) in sets.nodes.iter().zip(0..) {
        let next = &mut starts[sets.n_nodes - 1 - node as usize];
        order[*next as usize] = row;
        *next += 1;
    }
    order.truncate(busy);
    Ok(order)
}

/// The rows from `known` on of the lower triangle of (A' X)' (A' X) on these `columns`, for the A of
/// [`super::hessian::Moments`]. `centres` has an entry for every column of the design.
pub fn means_gram(
    design: &dyn Design,
    (columns, known): (&[usize], usize),
    centres: &[f64],
    (sets, order, hessian): (&RiskSets, &[u32], &Hessian),
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let (width, size) = (design.n_columns(), columns.len());
    let is_whole = columns.iter().copied().eq(0..width);
    let places = filled(NO_SUM, sets.n_nodes)?;
    let mut sums = Sums { width, places, values: Vec::new(), free: Vec::new() };
    let (mut out, most) = (filled(0.0, (size - known) * size)?, TILE_ROWS.max(size / 4));
    let (mut means, mut height) = (Buffer::zeros((most + 1) * size + LANES)?, 0);
    let mut joins = sets.joins.iter().enumerate().rev().peekable();
    let mut events = sets.events.iter().zip(&hessian.moments).rev().peekable();
    let (mut node, mut store, mut rows) = (sets.n_nodes - 1, TileStore::default(), Vec::new());
    let mut square = |means: &[f64], height: usize| {
        if !try_add_gram(means, height, size, known, &mut out) {
            matrix::add_gram(&means[..height * size], size, true, known, &mut out);
        }
    };

    for block in parallel::blocks(0..order.len(), TILE_ROWS) {
        monitor.check()?;
        rows.splice(.., order[block.clone()].iter().map(|&row| row as usize));
        let (tile, mut next) = (design.tile(&rows, &mut store), 0);
        // The walk stops at the next block's first node, whose rows are not all here.
        let last = order.get(block.end).map_or(IDLE, |&row| sets.nodes[row as usize]) as usize;
        vectorised!(simd => while node != IDLE as usize {
            let at = sums.start(node);
            while next < rows.len() && sets.nodes[rows[next]] as usize == node {
                let (risk, sum) = (hessian.risks[rows[next]], &mut sums.values[at..][..width]);
                match tile.row(next, width) {
                    Row::Dense(x) => {
                        let entries = sum.iter_mut().zip(x).zip(centres);
                        entries.for_each(|((sum, x), centre)| *sum += risk * (x - centre));
                    }
                    sparse => sparse.entries().for_each(|(j, x)| sum[j] += risk * (x - centres[j])),
                }
                next += 1;
            }
            if node == last {
                break;
            }
            if let Some((k, join)) = joins.next_if(|own| own.1.node as usize == node) {
                for (side, part) in join.parts.into_iter().enumerate() {
                    let factor = hessian.factors.get(2 * k + side).copied().unwrap_or(1.0);
                    let to = sums.start(part as usize);
                    let pair = sums.values.get_disjoint_mut([at..at + width, to..to + width]);
                    let [own, sum] = pair.expect("a join is not its own part");
                    add_scaled_with(simd, sum, factor, own);
                }
                sums.finish(node);
            } else if let Some((event, moments)) = events.next_if(|own| own.0.leaf as usize == node) {
                let failing = sums.start(event.failing());
                let (rest, failing) = (&sums.values[at..][..width], &sums.values[failing..][..width]);
                for [a, b] in [moments.mean, moments.deviation].into_iter().take(event.factors as usize) {
                    let mean = means[height * size..][..size].iter_mut();
                    if is_whole {
                        mean.zip(rest).zip(failing).for_each(|((out, r), e)| *out = a * r + b * e);
                    } else {
                        mean.zip(columns).for_each(|(out, &j)| *out = a * rest[j] + b * failing[j]);
                    }
                    height += 1;
                }
                (node..=event.failing()).for_each(|leaf| sums.finish(leaf));
                if height >= most {
                    square(&means, std::mem::take(&mut height));
                }
            }
            node -= 1;
        });
    }
    if height > 0 {
        square(&means, height);
    }
    Ok(out)
}
