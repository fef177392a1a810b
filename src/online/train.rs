//! Trains many learners on one X. A group of learners shares each tile of rows while it is cached.

use super::Learner;
use super::bundle::{Bundle, MAX_MEMBERS};
use super::learner::Scratch;
use crate::design::{Design, Tile, TileStore, tile_len};
use crate::kernels::LANES;
use crate::runtime::{Error, Monitor, Result, parallel};

/// No step overflows on entries up to this size, so a checked batch cannot fail halfway.
const LARGEST_ENTRY: f64 = 1e50;
const MAX_GROUP_SIZE: usize = 8;
/// Newton's steps load their whole matrix for each tile, and sparse steps prefetch only within one.
/// So theirs are this many times as long.
const LONG_TILES: usize = 4;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub design: &'a dyn Design,
    pub targets: &'a [f64],
    pub weights: Option<&'a [f64]>,
}

/// Learners, and the rows that they learn from, in order. `None` stands for all rows.
pub struct Task<'a> {
    pub learners: Vec<&'a mut Learner>,
    pub order: Option<&'a [usize]>,
}

impl Rows<'_> {
    /// Calls `visit` on each tile of the rows in `order`, once its entries are checked.
    fn each_tile(
        &self,
        order: impl Iterator<Item = usize>,
        len: usize,
        monitor: &Monitor,
        mut visit: impl FnMut(&[usize], Tile) -> Result<()>,
    ) -> Result<()> {
        let design = self.design;
        let (mut order, mut rows, mut store) = (order, Vec::new(), TileStore::default());
        let mut next: Vec<usize> = order.by_ref().take(len).collect();
        for count in 1usize.. {
            std::mem::swap(&mut rows, &mut next);
            next.clear();
            next.extend(order.by_ref().take(len));
            if rows.is_empty() {
                break;
            }
            let tile = design.tile(&rows, &mut store);
            if !tile.is_within(LARGEST_ENTRY) {
                design.check_finite()?;
                let mut is_sound = |row| design.tile(&[row], &mut store).is_within(LARGEST_ENTRY);
                return Err(too_large(
                    "X",
                    rows.into_iter().find(|&row| !is_sound(row)).unwrap_or(0),
                ));
            }
            // The learners ask for consecutive rows themselves.
            if next.last().is_some_and(|&last| last != rows[0] + rows.len() + next.len() - 1) {
                design.prefetch_rows(&next);
            }
            visit(&rows, tile)?;
            if count % 8 == 0 {
                monitor.check()?;
            }
        }
        Ok(())
    }

    /// Calls `visit` on each tile of the rows in `order` that have positive weight, with those weights.
    fn each_weighted_tile(
        &self,
        order: Option<&[usize]>,
        len: usize,
        monitor: &Monitor,
        mut visit: impl FnMut(&[usize], Tile, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let weight = |row: usize| self.weights.map_or(1.0, |weights| weights[row]);
        let count = order.map_or(self.design.n_rows(), <[usize]>::len);
        let rows =
            (0..count).map(|k| order.map_or(k, |order| order[k])).filter(|&row| weight(row) > 0.0);
        let mut weights = Vec::new();
        self.each_tile(rows, len, monitor, |rows, tile| {
            weights.clear();
            weights.extend(rows.iter().map(|&row| weight(row)));
            visit(rows, tile, &weights)
        })
    }

    /// Writes the rows' targets: -1 or +1, if there is a `positive` label.
    fn code(&self, rows: &[usize], positive: Option<f64>, out: &mut Vec<f64>) {
        let code = |y: f64| positive.map_or(y, |positive| 2.0 * f64::from(y == positive) - 1.0);
        out.clear();
        out.extend(rows.iter().map(|&row| code(self.targets[row])));
    }

    fn train_in_turn(&self, mut task: Task, pass: Pass, monitor: &Monitor) -> Result<()> {
        let (mut targets, mut scratch) = (Vec::new(), Scratch::default());
        let mut len = tile_len(self.design);
        let is_sparse = self.design.stored() < self.design.n_rows() * self.design.n_columns();
        if is_sparse || task.learners.iter().any(|each| each.takes_newton_steps()) {
            len *= LONG_TILES;
        }
        self.each_weighted_tile(task.order, len, monitor, |rows, tile, weights| {
            let mut coded_for = None;
            for learner in &mut task.learners {
                if coded_for.replace(learner.positive) != Some(learner.positive) {
                    self.code(rows, learner.positive, &mut targets);
                }
                let is_wide = learner.config().calibrates()
                    && learner.width() > learner.config().newton_columns;
                let validate = pass == Pass::First || (pass == Pass::Trial && is_wide);
                learner.learn(tile, (&targets, weights), validate, &mut scratch)?;
            }
            monitor.advance(rows.len() * task.learners.len());
            Ok(())
        })
    }

    /// The first learner takes the rows, and the others solve its summary under their penalties.
    fn train_shared(&self, mut task: Task, monitor: &Monitor) -> Result<()> {
        let (leader, others) = task.learners.split_first_mut().expect("a group has a learner");
        self.train_in_turn(
            Task { learners: vec![leader], order: task.order },
            Pass::Later,
            monitor,
        )?;
        others.iter_mut().for_each(|other| other.follow(leader));
        monitor.advance(others.len() * task.order.map_or(self.targets.len(), <[usize]>::len));
        // Reading a learner solves it, which is better done on all threads.
        parallel::map(task.learners, |learner| learner.intercept());
        Ok(())
    }

    fn train_bundled(&self, task: Task, monitor: &Monitor) -> Result<()> {
        let (count, positive) = (task.learners.len(), task.learners[0].positive);
        let (mut targets, mut store) = (Vec::new(), TileStore::default());
        let mut bundle = Bundle::new(task.learners)?;
        let len = tile_len(self.design).next_multiple_of(LANES);
        self.each_weighted_tile(task.order, len, monitor, |rows, tile, weights| {
            self.code(rows, positive, &mut targets);
            bundle.learn(tile, &targets, weights, &mut store);
            monitor.advance(rows.len() * count);
            Ok(())
        })?;
        bundle.finish();
        Ok(())
    }
}

fn too_large(name: &str, row: usize) -> Error {
    let rule = format!("must be finite and at most {LARGEST_ENTRY:e} in size");
    Error::Invalid(format!("{name} {rule}; row {row} is not"))
}

/// Fails on anything that [`train`] would fail on. With `entries` false it leaves X to `train`,
/// which may then fail halfway.
pub fn check_rows(data: Rows, entries: bool, monitor: &Monitor) -> Result<()> {
    for (name, values) in [("y", data.targets), ("sample_weight", data.weights.unwrap_or(&[]))] {
        if let Some(row) = values.iter().position(|x| x.is_nan() || x.abs() > LARGEST_ENTRY) {
            return Err(too_large(name, row));
        }
    }
    if entries || data.weights.is_some_and(|weights| weights.contains(&0.0)) {
        data.each_tile(0..data.design.n_rows(), tile_len(data.design), monitor, |_, _| Ok(()))?;
    }
    Ok(())
}

/// What a pass is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// The rows count towards each learner's progressive validation loss.
    First,
    Later,
    /// A candidate of a search. It may be bundled, so its coefficients may differ by rounding.
    Trial,
    /// The same, on rows that it has seen.
    LaterTrial,
}

/// How the learners of a group take the rows.
#[derive(Clone, Copy)]
enum Sharing {
    Tiles,
    Lanes,
    Summary,
}

pub fn train(data: Rows, tasks: Vec<Task>, pass: Pass, monitor: &Monitor) -> Result<()> {
    let total: usize = tasks.iter().map(|task| task.learners.len()).sum();
    let (mut groups, is_trial) = (Vec::new(), matches!(pass, Pass::Trial | Pass::LaterTrial));
    for Task { mut learners, order } in tasks {
        while is_trial
            && let Some(first) = learners.iter().position(|each| each.shares_summary_with(each))
        {
            let leader = learners.remove(first);
            let alike = learners.extract_if(.., |each| each.shares_summary_with(leader));
            let mut alike: Vec<_> = alike.collect();
            alike.insert(0, leader);
            groups.push((Task { learners: alike, order }, Sharing::Summary));
        }
        let bundled = is_trial
            && learners.len() >= LANES / 2
            && learners.iter().all(|each| each.bundled().is_some() && each.is_like(learners[0]));
        let (size, sharing) = match bundled {
            true => (MAX_MEMBERS, Sharing::Lanes),
            false => ((total / 8).clamp(1, MAX_GROUP_SIZE), Sharing::Tiles),
        };
        while !learners.is_empty() {
            let learners = learners.split_off(learners.len().saturating_sub(size));
            groups.push((Task { learners, order }, sharing));
        }
    }
    parallel::try_map(groups, |(task, sharing)| match sharing {
        Sharing::Tiles => data.train_in_turn(task, pass, monitor),
        Sharing::Lanes => data.train_bundled(task, monitor),
        Sharing::Summary => data.train_shared(task, monitor),
    })?;
    Ok(())
}
