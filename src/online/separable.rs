//! Proximal gradient steps for the elastic net, with a step size for each column.
//!
//! The automatic step size of column j is proportional to 1 / (s_j sqrt(G_j)), where s_j is the
//! column's largest magnitude and G_j its sum of squared gradients. The prox is applied lazily:
//! when a row next has the column, one update covers all the steps that it missed.
//!
//! Ross, Mineiro and Langford (2013), "Normalized online learning".

use fearless_simd::prelude::*;

use super::learner::{LazyWeights, Minibatch};
use super::memory::grow;
use super::records::{self, Record};
use super::schedule::Schedule;
use super::state::{State, numbers};
use super::{Config, ROWS_AHEAD};
use crate::design::Tile;
use crate::kernels::lines::prefetch;
use crate::kernels::{LANES, Vector, load, load_padded, splat, store, store_partial, vectorised};
use crate::runtime::Result;

/// Smaller entries count as 0, so that their inverse squares stay finite.
const SMALLEST_ENTRY: f64 = 1e-100;

/// What is kept for a column, by its saved name. `inverse_sizes` is 1 / s_j, and `squares` is
/// G_j / s_j^2. A stamp is the `clock` at which the prox was last applied. `sums` is the sum of the
/// iterates, and `counts` how many it covers.
const FIELDS: [&str; 6] = ["w", "inverse_sizes", "squares", "stamps", "sums", "counts"];

/// Runs the body for each field's number. As a loop it would keep the fields out of registers.
macro_rules! each_field {
    ($k:ident => $body:expr) => { each_field!($k => $body; 0 1 2 3 4 5) };
    ($k:ident => $body:expr; $($number:literal)+) => { $({ let $k = $number; $body })+ };
}

/// The fields of eight columns.
type Fields<S> = [Vector<S>; 6];

/// Eight entries of the row that is being learnt, and their columns' fields.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Group {
    /// A row's entries, and later its step's direction.
    x: [f64; LANES],
    fields: [[f64; LANES]; 6],
}

/// Which fields are in use. It is a constant in the kernel of each common case.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    adaptive: bool,
    penalised: bool,
    average: bool,
}

/// The penalty and the running totals that all columns share.
#[derive(Clone, Copy)]
struct UpdateRule {
    l1: f64,
    l2: f64,
    /// The sum of the rows' step sizes times their weights.
    clock: f64,
    /// The sum over rows of |x / s|^2, plus 1 each for an intercept.
    lengths: f64,
}

/// The automatic step has its first four fields in `records`. Others in use are in `arrays`.
#[derive(Default)]
struct Columns {
    records: Vec<Record>,
    arrays: [Vec<f64>; 6],
}

pub struct Separable {
    kind: Kind,
    rule: UpdateRule,
    columns: Columns,
    groups: Vec<Group>,
}

/// What Newton's steps had learnt of a column.
pub struct Inherited {
    pub column: u32,
    pub w: f64,
    pub sum: f64,
    pub centre: Option<f64>,
    /// The mean square and the largest magnitude, about the centre.
    pub square: f64,
    pub size: f64,
}

impl Kind {
    #[inline(always)]
    fn uses(self, field: usize) -> bool {
        match field {
            0 => true,
            1 | 2 => self.adaptive,
            3 => self.penalised,
            _ => self.average,
        }
    }

    #[inline(always)]
    fn has_array(self, field: usize) -> bool {
        self.uses(field) && !(self.adaptive && field < 4)
    }
}

impl Columns {
    /// With `run`, the columns are consecutive, as those of a dense row are.
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, kind: Kind, at: [usize; LANES], run: bool) -> Fields<S> {
        let mut fields = [splat(simd, 0.0); 6];
        if kind.adaptive {
            [fields[0], fields[1], fields[2], fields[3]] = records::gather(simd, &self.records, at);
        }
        each_field!(k => if kind.has_array(k) {
            let (array, mut entries) = (&self.arrays[k][..], [0.0; LANES]);
            fields[k] = if run {
                load_padded(simd, array, at[0])
            } else {
                entries.iter_mut().zip(at).for_each(|(entry, j)| *entry = array[j]);
                load(simd, &entries, 0)
            };
        });
        fields
    }

    #[inline(always)]
    fn store<S: Simd>(&mut self, fields: Fields<S>, kind: Kind, at: [usize; LANES], run: bool) {
        if kind.adaptive {
            records::scatter([fields[0], fields[1], fields[2], fields[3]], &mut self.records, at);
        }
        each_field!(k => if kind.has_array(k) {
            let (array, entries) = (&mut self.arrays[k][..], fields[k].to_array());
            match run {
                true => store_partial(fields[k], array, at[0]),
                false => (0..LANES).rev().for_each(|lane| array[at[lane]] = entries[lane]),
            }
        });
    }

    #[inline(always)]
    fn prefetch(&self, kind: Kind, column: usize) {
        if kind.adaptive {
            prefetch(&self.records, column, 0);
        }
        each_field!(k => if kind.has_array(k) {
            prefetch(&self.arrays[k], column, 0);
        });
    }
}

/// A row, and the columns of a later one, which are asked for meanwhile. Dense rows have no columns.
#[derive(Clone, Copy)]
struct Entries<'a> {
    values: &'a [f64],
    columns: Option<(&'a [u32], &'a [u32])>,
}

impl Entries<'_> {
    /// The entries from `at` and their columns. Past the end they are zeros in the last column.
    #[inline(always)]
    fn group<S: Simd>(self, simd: S, at: usize) -> (Vector<S>, [usize; LANES]) {
        let (last, mut places) = (self.values.len() - 1, [0; LANES]);
        if at + LANES <= self.values.len() {
            for (lane, place) in places.iter_mut().enumerate() {
                *place =
                    self.columns.map_or(at + lane, |(own, _)| own[at..at + LANES][lane] as usize);
            }
            return (load(simd, self.values, at), places);
        }
        let mut x = [0.0; LANES];
        for (lane, (x, place)) in x.iter_mut().zip(&mut places).enumerate() {
            let k = (at + lane).min(last);
            (*x, *place) = (self.values[k], self.columns.map_or(k, |(own, _)| own[k] as usize));
        }
        let held = Vector::from_fn(simd, |lane| lane as f64).simd_le((last - at) as f64);
        (held.select(load(simd, &x, 0), splat(simd, 0.0)), places)
    }
}

#[inline(always)]
fn metric<S: Simd>(inverse_size: Vector<S>, square: Vector<S>) -> Vector<S> {
    let metric = inverse_size * inverse_size / square.sqrt();
    square.simd_gt(1e-200).select(metric, splat(square.simd, 0.0))
}

impl UpdateRule {
    /// The coefficients after their pending prox, and their sums over `rows` iterates.
    #[inline(always)]
    fn caught_up<S: Simd>(&self, kind: Kind, fields: Fields<S>, rows: f64) -> [Vector<S>; 2] {
        let [start, inverse, square, stamp, sum, count] = fields;
        let one = splat(start.simd, 1.0);
        let (mut end, mut share) = (start, one);
        if kind.penalised {
            let mut step = -stamp + self.clock;
            if kind.adaptive {
                step = (step * metric(inverse, square)).min(1e200);
            }
            let threshold = step * self.l1;
            end = start - start.max(-threshold).min(threshold);
            if self.l2 > 0.0 {
                end /= step.mul_add(self.l2, one);
            }
            if kind.average {
                share = threshold.simd_gt(start.abs()).select(start.abs() / threshold, one);
            }
        }
        if !kind.average {
            return [end, end];
        }
        // The skipped iterates are taken to move linearly from `start` to `end`. If they reach 0,
        // only the `share` of them before that adds to the sum.
        let skipped = -count + rows;
        let between = (skipped - 1.0) * share * (start + end) * 0.5;
        [end, sum + skipped.simd_gt(0.0).select(end + between, splat(start.simd, 0.0))]
    }

    /// The fields of the columns in which `x` has entries, brought up to date.
    #[inline(always)]
    fn updated<S: Simd>(
        &self,
        kind: Kind,
        fields: Fields<S>,
        x: Vector<S>,
        rows: f64,
    ) -> Fields<S> {
        let [mut w, mut inverse, mut square, mut stamp, mut sum, mut count] = fields;
        let (simd, present) = (x.simd, x.abs().simd_gt(SMALLEST_ENTRY));
        if kind.penalised || kind.average {
            let [end, total] = self.caught_up(kind, fields, rows);
            (w, sum) = (present.select(end, w), present.select(total, sum));
            stamp = present.select(splat(simd, self.clock), stamp);
            count = present.select(splat(simd, rows), count);
        }
        if kind.adaptive {
            let (one, reach) = (splat(simd, 1.0), x.abs() * inverse);
            let larger = present & reach.simd_gt(1.0);
            let resized = larger | (present & inverse.simd_eq(0.0));
            inverse = resized.select(one / x.abs(), inverse);
            if larger.any_true() {
                // The column has a new largest value. Shrink its coefficient, which was learnt on
                // smaller ones, so that it cannot give a huge prediction.
                let ratio = larger.select(one / reach, one);
                (w, square) = (w * ratio, square * ratio * ratio);
            }
        }
        [w, inverse, square, stamp, sum, count]
    }
}

impl Separable {
    pub fn new(l1: f64, l2: f64, config: &Config) -> Self {
        let (adaptive, average) = (config.step.is_none(), config.average);
        let kind = Kind { adaptive, penalised: l1 > 0.0 || l2 > 0.0, average };
        let rule = UpdateRule { l1, l2, clock: 0.0, lengths: 0.0 };
        Self { kind, rule, columns: Columns::default(), groups: Vec::new() }
    }

    /// Goes on as if the rows so far had been learnt by the automatic gradient steps.
    pub fn inherit(&mut self, columns: &[Inherited], config: &Config, schedule: &Schedule) {
        self.rule.lengths = schedule.rows * f64::from(config.intercept);
        for own in columns {
            let (j, size) = (own.column as usize, own.size.max(own.square.sqrt()));
            let inverse = if size > SMALLEST_ENTRY { size.recip() } else { 0.0 };
            let share = own.square * inverse * inverse;
            self.columns.records[j].0 = [own.w, inverse, share * schedule.gradient_squares, 0.0];
            self.rule.lengths += schedule.rows * share;
            if self.kind.average {
                (self.columns.arrays[4][j], self.columns.arrays[5][j]) = (own.sum, schedule.rows);
            }
        }
    }

    /// Returns the prediction from before the step.
    #[inline(always)]
    fn learn_row<S: Simd>(
        &mut self,
        (simd, kind): (S, Kind),
        (config, schedule): (&Config, &mut Schedule),
        row: Entries,
        (y, weight): (f64, f64),
    ) -> f64 {
        let Self { rule, columns, groups, .. } = self;
        let (len, run, zero) =
            (row.values.len().div_ceil(LANES), row.columns.is_none(), splat(simd, 0.0));
        if groups.len() < len {
            groups.resize(len, Group::default());
        }
        let groups = &mut groups[..len];
        let (mut score, mut length) = (zero, zero);
        let mut ahead = row.columns.map_or(&[][..], |(_, next)| next).chunks_exact(LANES);
        for (k, group) in groups.iter_mut().enumerate() {
            let (x, at) = row.group(simd, k * LANES);
            if let Some(next) = ahead.next() {
                next.iter().for_each(|&j| columns.prefetch(kind, j as usize));
            }
            let fields = rule.updated(kind, columns.load(simd, kind, at, run), x, schedule.rows);
            length = (x * fields[1]).mul_add(x * fields[1], length);
            score = fields[0].mul_add(x, score);
            store(x, &mut group.x, 0);
            each_field!(k => if kind.uses(k) {
                store(fields[k], &mut group.fields[k], 0);
            });
        }
        if let Some(last) = row.columns.and_then(|(_, next)| next.last_chunk::<{ 2 * LANES }>()) {
            last.iter().for_each(|&j| columns.prefetch(kind, j as usize));
        }
        let z = score.reduce_sum() + schedule.intercept;
        let mut update = schedule.gradient_step(config, y, weight, z);
        if kind.adaptive {
            // The more columns a row has, the less each should move.
            rule.lengths += length.reduce_sum() + f64::from(config.intercept);
            update.size *= (schedule.rows / rule.lengths.max(1.0)).sqrt();
        }
        rule.clock += update.size * weight;
        let mut by = 0.0;
        if update.gradient != 0.0 {
            let mut sensitivity = zero;
            for group in groups.iter_mut() {
                let x = load(simd, &group.x, 0);
                let mut direction = x.abs().simd_gt(SMALLEST_ENTRY).select(x, zero);
                if kind.adaptive {
                    let inverse = load(simd, &group.fields[1], 0);
                    let gradient = direction * inverse * update.gradient;
                    let square = gradient.mul_add(gradient, load(simd, &group.fields[2], 0));
                    store(square, &mut group.fields[2], 0);
                    direction *= metric(inverse, square);
                }
                store(direction, &mut group.x, 0);
                sensitivity = direction.mul_add(x, sensitivity);
            }
            let sensitivity = update.size * sensitivity.reduce_sum();
            by = update.size * schedule.advance(config, update, sensitivity);
        }
        for (k, group) in groups.iter().enumerate() {
            let mut fields = [zero; 6];
            each_field!(k => if kind.uses(k) {
                fields[k] = load(simd, &group.fields[k], 0);
            });
            fields[0] = load(simd, &group.x, 0).mul_add(by, fields[0]);
            columns.store(fields, kind, row.group(simd, k * LANES).1, run);
        }
        schedule.intercept_sum += schedule.intercept;
        z
    }

    #[inline(always)]
    fn learn_rows<S: Simd>(
        &mut self,
        (simd, kind): (S, Kind),
        (config, schedule): (&Config, &mut Schedule),
        Minibatch { tile, width, targets, weights, predictions }: Minibatch,
    ) {
        let rows = predictions.iter_mut().zip(targets.iter().copied().zip(weights.iter().copied()));
        match tile {
            Tile::Dense(values) => {
                for (values, (z, target)) in values.chunks_exact(width).zip(rows) {
                    let row = Entries { values, columns: None };
                    *z = self.learn_row((simd, kind), (config, schedule), row, target);
                }
            }
            Tile::Sparse(lines, all) => {
                for (i, (z, target)) in rows.enumerate() {
                    lines.prefetch(i, all.len());
                    let (own, values) = lines.line(i);
                    let next = lines.line((i + ROWS_AHEAD).min(targets.len() - 1)).0;
                    let row = Entries { values, columns: Some((own, next)) };
                    *z = self.learn_row((simd, kind), (config, schedule), row, target);
                }
            }
        }
    }
}

impl LazyWeights for Separable {
    fn learn(&mut self, config: &Config, schedule: &mut Schedule, minibatch: Minibatch) {
        const DEFAULT: Kind = Kind { adaptive: true, penalised: false, average: false };
        const PENALISED: Kind = Kind { penalised: true, ..DEFAULT };
        const GIVEN: Kind = Kind { adaptive: false, ..DEFAULT };
        let both = (config, schedule);
        match self.kind {
            DEFAULT => vectorised!(simd => self.learn_rows((simd, DEFAULT), both, minibatch)),
            PENALISED => vectorised!(simd => self.learn_rows((simd, PENALISED), both, minibatch)),
            GIVEN => vectorised!(simd => self.learn_rows((simd, GIVEN), both, minibatch)),
            kind => vectorised!(simd => self.learn_rows((simd, kind), both, minibatch)),
        }
    }

    fn entry(&self, j: usize, schedule: &Schedule) -> (f64, f64) {
        let (kind, columns) = (self.kind, &self.columns);
        if !(kind.penalised || kind.average) {
            return (
                if kind.adaptive { columns.records[j].0[0] } else { columns.arrays[0][j] },
                0.0,
            );
        }
        vectorised!(simd => {
            let fields = columns.load(simd, kind, [j; LANES], false);
            let [last, sum] = self.rule.caught_up(kind, fields, schedule.rows);
            (last[0], sum[0])
        })
    }

    fn widen(&mut self, width: usize) -> Result<()> {
        let Columns { records, arrays } = &mut self.columns;
        grow(records, if self.kind.adaptive { width } else { 0 })?;
        (0..6).filter(|&k| self.kind.has_array(k)).try_for_each(|k| grow(&mut arrays[k], width))
    }

    fn exchange(&mut self, state: &mut State) -> Result<()> {
        let Columns { records, arrays } = &mut self.columns;
        for (k, name) in FIELDS.into_iter().enumerate().filter(|&(k, _)| self.kind.uses(k)) {
            match self.kind.has_array(k) {
                true => state.array(name, &mut arrays[k])?,
                false => state.array(name, records.iter_mut().map(|record| &mut record.0[k]))?,
            }
        }
        numbers!(state, self.rule; clock, lengths)
    }
}
