//! The automatic step on few columns: a Newton step after each block of rows.
//!
//! Each row's loss is replaced by a parabola at the coefficients that its block began with. The
//! parabolas add up to a weighted least-squares problem, whose solution starts the next block. Only
//! that problem's sums are kept, never a row. Blocks end at fixed row counts, wherever batches do.
//!
//! Luo and Song (2020), "Renewable estimation and incremental inference in generalized linear
//! models with streaming data sets".

mod expansion;
mod lasso;
mod products;
mod rows;
mod solve;
mod summary;

use std::sync::{Arc, OnceLock};

use expansion::{expansion_point, next_residual, parabola};
use products::Ahead;
use rows::SlotRows;
pub use solve::Penalty;
use solve::Standardised;
use summary::Summary;

use super::Config;
use super::learner::Minibatch;
use super::schedule::Schedule;
use super::separable::Inherited;
use super::state::{State, damaged, numbers};
use crate::design::{Row, Tile, TileStore};
use crate::kernels::dot;
use crate::losses::Link;
use crate::runtime::Result;

/// A block adds this share to the rows so far, so the solves grow as their logarithm.
const BLOCK_SHARE: f64 = 1.0 / 8.0;
const LONGEST_BLOCK: f64 = 16384.0;
/// Rows that are added at a time.
const DEPTH: usize = 128;
/// Rows with fewer non-zeros than this share of the slots are faster to add pair by pair.
const SPARSE_SHARE: f64 = 0.2;

#[derive(Default)]
pub struct Scratch {
    rows: SlotRows,
    compressed: TileStore,
}

/// Its vectors have an entry for each slot of the summary, that of the ones being the intercept.
#[derive(Clone)]
pub struct Newton {
    penalty: Penalty,
    summary: Arc<Summary>,
    /// Where this block's rows are expanded, and what predicts them for the progressive loss.
    expanded_at: Vec<f64>,
    iterate: Vec<f64>,
    /// The sum of the iterates of the finished blocks, with the intercept at x = 0.
    sums: Vec<f64>,
    /// The row counts at which this block began and will end.
    block_start: f64,
    block_end: f64,
    /// The non-zeros of this block, and those of a row of the last one.
    entries: f64,
    row_entries: f64,
    typical_residual: f64,
    /// The solution after the last row, with the intercept at x = 0. It is found when first read.
    latest: OnceLock<Vec<f64>>,
}

/// The penalty under which rows are expanded. A smooth loss's parabolas barely depend on the ridge,
/// so they take the nearest power of 4. The candidates of a search then share a few summaries.
pub fn expansion_penalty(config: &Config, penalty: Penalty) -> Penalty {
    match config.loss.pieces() {
        _ if config.quadratic => Penalty { l1: 0.0, l2: 0.0 },
        None if penalty.l2 > 0.0 => {
            Penalty { l2: (2.0 * (penalty.l2.log2() / 2.0).round()).exp2(), ..penalty }
        }
        _ => penalty,
    }
}

impl Newton {
    pub fn new(penalty: Penalty) -> Result<Self> {
        let summary = Summary::of_no_rows(Vec::new())?;
        let zeros = vec![0.0; summary.stride()];
        Ok(Self {
            penalty,
            summary: Arc::new(summary),
            expanded_at: zeros.clone(),
            iterate: zeros.clone(),
            sums: zeros,
            block_start: 0.0,
            block_end: 1.0,
            entries: 0.0,
            row_entries: f64::MAX,
            typical_residual: 0.0,
            latest: OnceLock::new(),
        })
    }

    /// The same rows under another penalty, which must have the same [`expansion_penalty`].
    pub fn with_penalty(&self, penalty: Penalty) -> Self {
        Self { penalty, latest: OnceLock::new(), ..self.clone() }
    }

    /// Returns how many rows it learnt. It stops before one that would bring too many columns.
    /// Without `validate`, the predictions are not written.
    pub fn learn(
        &mut self,
        (config, schedule): (&Config, &mut Schedule),
        minibatch: &mut Minibatch,
        validate: bool,
        Scratch { rows, compressed }: &mut Scratch,
    ) -> Result<usize> {
        let Minibatch { tile, width, targets, weights, .. } = *minibatch;
        let (mut at, mut lines, mut store) = (0, None, Some(compressed));
        self.latest.take();
        while at < targets.len() {
            if !self.admit(config, schedule, tile.row(at, width))? {
                break;
            }
            let before = self.start(config, schedule, targets[at], weights[at]);
            let mut end = targets.len().min(at + DEPTH);
            end = end.min(at + (self.block_end - schedule.rows) as usize);
            if awaits_a_positive_target(config, schedule) {
                end = (at + 1..end).find(|&i| targets[i] > 0.0).unwrap_or(end);
            }
            let summary = Arc::make_mut(&mut self.summary);
            if self.row_entries < SPARSE_SHARE * summary.stride() as f64 {
                lines = lines.or_else(|| store.take().map(|store| tile.compressed(width, store)));
                rows.read_sparse(summary, lines.expect("they were just made"), at..end);
            } else {
                rows.read_dense(summary, (tile, width), at..end)?;
            }
            end = at + rows.len;
            let mut scores = [0.0; DEPTH];
            let scores = &mut scores[..rows.len];
            rows.scores(&self.expanded_at, scores);
            if validate {
                let predictions = &mut minibatch.predictions[at..end];
                match self.iterate == self.expanded_at {
                    true => predictions.copy_from_slice(scores),
                    false => rows.scores(&self.iterate, predictions),
                }
                predictions[0] = before.unwrap_or(predictions[0]);
                expansion::bound_means(
                    config,
                    &targets[at..end],
                    predictions,
                    schedule.largest_target,
                );
            }
            let own = (&targets[at..end], &weights[at..end]);
            let [curvatures, responses] = self.expand(config, schedule, own, scores);
            let ahead = match tile {
                Tile::Dense(all) => Ahead(&all[at * width..end * width], all.len()),
                Tile::Sparse(..) => Ahead(&[], 0),
            };
            self.entries += rows.entries as f64;
            rows.add_to(Arc::make_mut(&mut self.summary), &curvatures, &responses, ahead);
            if schedule.rows >= self.block_end {
                self.end_block(config, schedule, validate);
            }
            at = end;
        }
        Ok(at)
    }

    /// Gives slots to the row's new columns, if they fit. The first row is the origin.
    fn admit(&mut self, config: &Config, schedule: &Schedule, row: Row) -> Result<bool> {
        if self.summary.ones() == row.width() {
            return Ok(true);
        }
        let fresh = row.entries().filter(|&(j, x)| x != 0.0 && self.summary.slot(j).is_none());
        let fresh: Vec<u32> = fresh.map(|(j, _)| j as u32).collect();
        if self.summary.ones() + fresh.len() > config.newton_columns {
            return Ok(false);
        }
        if !fresh.is_empty() {
            let summary = Arc::make_mut(&mut self.summary);
            summary.insert(&fresh, [&mut self.expanded_at, &mut self.iterate, &mut self.sums])?;
            if schedule.rows == 0.0 && config.intercept {
                let values = row.entries().map(|(_, x)| x).filter(|&x| x != 0.0);
                summary.origins.iter_mut().zip(values).for_each(|(origin, x)| *origin = x);
            }
        }
        Ok(true)
    }

    /// A regression's intercept starts from its first target, or under a log link from the mean at
    /// the first positive one. If this row is that one, returns the prediction from before.
    fn start(
        &mut self,
        config: &Config,
        schedule: &mut Schedule,
        y: f64,
        weight: f64,
    ) -> Option<f64> {
        let summary = Arc::make_mut(&mut self.summary);
        let intercept = if awaits_a_positive_target(config, schedule) && y > 0.0 {
            // The zeros so far were added with h = 1 and u at its origin. Now they have a unit.
            let z = (y.ln() + (weight / (schedule.weight_sum + weight)).ln()).max(-600.0);
            summary.response_origin = z;
            if schedule.rows > 0.0 {
                let (h, u) = parabola(config, 0.0, z, config.loss.slopes(0.0, z), 0.0);
                summary.gram.iter_mut().for_each(|entry| *entry *= h);
                summary.response_origin = u;
            }
            schedule.largest_target = y;
            z
        } else if config.has_units() && config.intercept && schedule.rows == 0.0 {
            summary.response_origin = y;
            y
        } else {
            return None;
        };
        self.expanded_at[summary.ones()] = intercept;
        Some(std::mem::replace(&mut self.iterate[summary.ones()], intercept))
    }

    /// Counts the rows, and returns the weighted h and the u of their parabolas.
    fn expand(
        &mut self,
        config: &Config,
        schedule: &mut Schedule,
        (targets, weights): (&[f64], &[f64]),
        scores: &mut [f64],
    ) -> [[f64; DEPTH]; 2] {
        let (summary, len) = (Arc::make_mut(&mut self.summary), scores.len());
        let waits = awaits_a_positive_target(config, schedule);
        for (z, &y) in scores.iter_mut().zip(targets) {
            schedule.largest_target = schedule.largest_target.max(y.abs());
            *z = expansion_point(config, y, *z, schedule.largest_target);
        }
        let [mut slopes, mut curvatures, mut responses] = [[0.0; DEPTH]; 3];
        slopes[..len].copy_from_slice(scores);
        let (values, second) = (&mut responses[..len], &mut curvatures[..len]);
        config.loss.derivatives(targets, &mut slopes[..len], values, second);
        for (i, (&z, (&y, &weight))) in scores.iter().zip(targets.iter().zip(weights)).enumerate() {
            if config.is_robust() {
                let typical = self.typical_residual;
                self.typical_residual = next_residual(typical, (z - y).abs(), schedule.rows);
            }
            let (h, u) = match waits {
                true => (1.0, summary.response_origin),
                false => parabola(config, y, z, [slopes[i], curvatures[i]], self.typical_residual),
            };
            (curvatures[i], responses[i]) = (weight * h, u);
            schedule.rows += 1.0;
            schedule.record(config, weight, h * (z - u), z - y);
            (summary.count, summary.weight) = (summary.count + 1.0, summary.weight + weight);
        }
        [curvatures, responses]
    }

    fn end_block(&mut self, config: &Config, schedule: &Schedule, validate: bool) {
        let (summary, t) = (Arc::make_mut(&mut self.summary), schedule.rows);
        if awaits_a_positive_target(config, schedule) {
            summary.response_origin = -t.ln_1p();
        }
        if config.intercept && Standardised::new(summary, true).is_some() {
            summary.move_origins();
        }
        if let Some(problem) = Standardised::new(summary, config.intercept) {
            let (ridge, penalty) = (problem.fading_ridge(t), self.penalty);
            // A squared loss has the same parabolas everywhere.
            let rounded =
                if config.quadratic { penalty } else { expansion_penalty(config, penalty) };
            self.expanded_at = problem.solve(ridge, rounded, &self.expanded_at);
            self.iterate = match rounded != penalty && (validate || config.average) {
                true => problem.solve(ridge, penalty, &self.expanded_at),
                false => self.expanded_at.clone(),
            };
        }
        let len = t - self.block_start;
        if config.average {
            let iterate = about_zero(summary, self.iterate.clone());
            self.sums.iter_mut().zip(iterate).for_each(|(sum, entry)| *sum += len * entry);
        }
        // Even the first blocks have a row for every 16 columns, to be worth their solve.
        let next = (BLOCK_SHARE * t).max(summary.ones() as f64 / 16.0).clamp(1.0, LONGEST_BLOCK);
        (self.block_start, self.block_end) = (t, t + next.floor());
        (self.row_entries, self.entries) = (self.entries / len, 0.0);
        // Early rows were expanded far from the optimum, so row t has a weight of t or of its root.
        match config.link {
            _ if config.quadratic => (),
            Link::Log => summary.discount((t / self.block_end).sqrt()),
            _ => summary.discount(t / self.block_end),
        }
    }

    fn latest(&self, config: &Config, rows: f64) -> &[f64] {
        self.latest.get_or_init(|| {
            let solved = Standardised::new(&self.summary, config.intercept).map(|problem| {
                let has_likelihood = config.quadratic || matches!(config.link, Link::Logit);
                let ridge = match has_likelihood && self.penalty == (Penalty { l1: 0.0, l2: 0.0 }) {
                    true => problem.likeliest_ridge(rows, config.quadratic),
                    false => problem.fading_ridge(rows),
                };
                problem.solve(ridge, self.penalty, &self.expanded_at)
            });
            about_zero(&self.summary, solved.unwrap_or_else(|| self.iterate.clone()))
        })
    }

    /// A column's coefficient, or with `None` the intercept; and its sum over all iterates.
    pub fn entry(&self, column: Option<usize>, config: &Config, rows: f64) -> (f64, f64) {
        let slot = column.map_or(Some(self.summary.ones()), |j| self.summary.slot(j));
        slot.map_or((0.0, 0.0), |slot| {
            let last = self.latest(config, rows)[slot];
            (last, self.sums[slot] + (rows - self.block_start) * last)
        })
    }

    /// What gradient steps start from, once there are too many columns; and the intercept at x = 0
    /// with its sum. A fit to fewer rows than columns is mostly noise, so it is shrunk by their ratio.
    pub fn inherited(&self, config: &Config, rows: f64) -> (Vec<Inherited>, (f64, f64)) {
        let (summary, has_moments) = (&self.summary, self.summary.mass() > 0.0);
        let kept = (rows / summary.ones().max(1) as f64).min(1.0);
        let shrunk = |column: Option<usize>, towards: f64| {
            let (last, sum) = self.entry(column, config, rows);
            (towards + kept * (last - towards), rows * towards + kept * (sum - rows * towards))
        };
        let mut null = summary.response_origin;
        if has_moments && config.intercept && !config.classifies {
            null += summary.mean_and_variance(summary.ones() + 1).0;
        }
        let each = |(slot, &column): (usize, &u32)| {
            let (offset, variance) =
                if has_moments { summary.mean_and_variance(slot) } else { (0.0, 0.0) };
            let (w, sum) = shrunk(Some(column as usize), 0.0);
            let origin = summary.origins[slot];
            let centre = (origin != 0.0).then_some(origin + offset);
            let square = variance + if centre.is_some() { 0.0 } else { offset * offset };
            Inherited { column, w, sum, centre, square, size: summary.sizes[slot] }
        };
        (summary.columns.iter().enumerate().map(each).collect(), shrunk(None, null))
    }

    pub fn exchange(&mut self, state: &mut State, config: &Config, width: usize) -> Result<()> {
        let summary = Arc::make_mut(&mut self.summary);
        summary.exchange(state, width, config.newton_columns)?;
        let Self { expanded_at, iterate, sums, .. } = self;
        for (name, vector) in [("expanded_at", expanded_at), ("iterate", iterate), ("sums", sums)] {
            vector.resize(summary.stride(), 0.0);
            state.array(name, &mut vector[..=summary.ones()])?;
        }
        numbers!(state, self; block_start, block_end, entries, row_entries, typical_residual)
    }

    /// A saved block must have rows left, or `learn` would never advance.
    pub fn check(&self, rows: f64) -> Result<()> {
        let is_sound = (1.0..=LONGEST_BLOCK).contains(&(self.block_end - rows));
        let is_whole = rows.fract() == 0.0 && self.block_end.fract() == 0.0;
        (is_sound && is_whole).then_some(()).ok_or_else(|| damaged("block_end"))
    }
}

fn awaits_a_positive_target(config: &Config, schedule: &Schedule) -> bool {
    matches!(config.link, Link::Log) && config.intercept && schedule.largest_target == 0.0
}

/// Moves the intercept from the origins to x = 0.
fn about_zero(summary: &Summary, mut coefs: Vec<f64>) -> Vec<f64> {
    let ones = summary.ones();
    coefs[ones] -= dot(&coefs[..ones], &summary.origins[..ones]);
    coefs
}
