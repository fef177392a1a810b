//! The rows that take part in a fit with fixed effects, in the order of the largest factor.
//!
//! That factor's levels are *groups*. Neighbouring rows with the same level of every factor form a *cell*.

use std::ops::Range;

use crate::objective::Data;
use crate::runtime::{Result, filled, reserved};

/// The effect of a level whose rows all gain from moving it for ever. Its means are exactly 0 or 1.
pub const LIMIT: f64 = 1e3;

/// Each row's level, and the count of levels.
pub type Factor<'a> = (&'a [u32], usize);

pub struct Panel {
    /// Where each factor's levels stand among those of all, the largest factor first.
    pub factors: Vec<Range<usize>>,
    /// For each level, its effect if that is at a limit, and else 0.
    pub limits: Vec<f64>,
    pub rows: Vec<usize>,
    /// Where each group's cells start, and each cell's rows. Both have one more entry for the end.
    pub groups: Vec<u32>,
    pub cells: Vec<u32>,
    /// For each cell, its level of each other factor, counted as if the largest were not there.
    pub others: Vec<u32>,
}

/// Drops from `kept` the rows of each level that has no finite effect, and returns the levels' limits.
/// That can leave another level in the same state, whose limit must then give way to the earlier ones.
fn take_limits(
    data: &Data,
    levels: &[Vec<u32>],
    len: usize,
    kept: &mut Vec<usize>,
) -> Result<Vec<f64>> {
    let mut limits = filled(0.0, len)?;
    // One bit for each of the three directions.
    let bits: Vec<u8> =
        data.targets.iter().map(|&y| 1 << (1.0 + data.loss.recession_direction(y)) as u8).collect();
    while kept.iter().any(|&row| bits[row] != 2) {
        let mut seen = filled(0u8, len)?;
        levels
            .iter()
            .for_each(|own| kept.iter().for_each(|&row| seen[own[row] as usize] |= bits[row]));
        let sign = |seen: u8| f64::from(seen == 4) - f64::from(seen == 1);
        if seen.iter().all(|&seen| sign(seen) == 0.0) {
            break;
        }
        let growth = levels.len() as f64;
        limits.iter_mut().zip(&seen).for_each(|(limit, &seen)| {
            *limit = (growth * *limit).clamp(-1e200, 1e200) + LIMIT * sign(seen)
        });
        kept.retain(|&row| levels.iter().all(|own| !matches!(seen[own[row] as usize], 1 | 4)));
    }
    Ok(limits)
}

impl Panel {
    pub fn new(data: &Data, given: &[Factor]) -> Result<Self> {
        let (mut len, mut numbered) = (0, Vec::new());
        for &(codes, count) in given {
            numbered.push((
                len..len + count,
                Vec::from_iter(codes.iter().map(|code| len as u32 + code)),
            ));
            len += count;
        }
        numbered.sort_by_key(|own| std::cmp::Reverse(own.0.len()));
        let (factors, levels): (Vec<_>, Vec<_>) = numbered.into_iter().unzip();
        let mut kept = data.rows_with_weight();
        let limits = take_limits(data, &levels, len, &mut kept)?;

        // A counting sort, which keeps the order within a group.
        let (largest, group_of) =
            (factors[0].clone(), |row: usize| levels[0][row] as usize - factors[0].start);
        let (mut next, mut rows) = (filled(0usize, largest.len() + 1)?, filled(0, kept.len())?);
        kept.iter().for_each(|&row| next[group_of(row) + 1] += 1);
        (0..largest.len()).for_each(|group| next[group + 1] += next[group]);
        for &row in &kept {
            let place = &mut next[group_of(row)];
            (rows[*place], *place) = (row, *place + 1);
        }
        let (mut groups, mut cells, mut others) =
            (vec![0], reserved(rows.len() + 1)?, reserved(rows.len() * (levels.len() - 1))?);
        let other = |level: u32| {
            if level as usize >= largest.end { level - largest.len() as u32 } else { level }
        };
        for group in 0..largest.len() {
            let start = group.checked_sub(1).map_or(0, |before| next[before]);
            for at in start..next[group] {
                if at == start || levels[1..].iter().any(|own| own[rows[at]] != own[rows[at - 1]]) {
                    cells.push(at as u32);
                    others.extend(levels[1..].iter().map(|own| other(own[rows[at]])));
                }
            }
            groups.push(cells.len() as u32);
        }
        cells.push(rows.len() as u32);
        Ok(Self { factors, limits, rows, groups, cells, others })
    }

    pub fn n_groups(&self) -> usize {
        self.factors[0].len()
    }

    /// The levels of the other factors.
    pub fn n_others(&self) -> usize {
        self.limits.len() - self.n_groups()
    }

    #[inline(always)]
    pub fn cells_of(&self, group: usize) -> Range<usize> {
        self.groups[group] as usize..self.groups[group + 1] as usize
    }

    #[inline(always)]
    pub fn others_of(&self, cell: usize) -> &[u32] {
        let count = self.factors.len() - 1;
        &self.others[cell * count..][..count]
    }

    #[inline(always)]
    pub fn rows_of(&self, cells: Range<usize>) -> Range<usize> {
        self.cells[cells.start] as usize..self.cells[cells.end] as usize
    }

    /// The sum over each cell of `of(row)`, for the rows in this order.
    #[inline(always)]
    pub fn cell_sums(&self, of: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
        self.cells.windows(2).map(move |ends| (ends[0] as usize..ends[1] as usize).map(&of).sum())
    }

    /// Each level's sum of `values`, of which there is one for each cell.
    pub fn by_level(&self, mut values: impl Iterator<Item = f64>) -> Effects {
        let mut sums = self.no_effects();
        for (group, sum) in sums.groups.iter_mut().enumerate() {
            for (cell, value) in self.cells_of(group).zip(&mut values) {
                *sum += value;
                self.others_of(cell).iter().for_each(|&level| sums.others[level as usize] += value);
            }
        }
        sums
    }

    /// Each level's sum of `of(row)`, in the order in which the factors were given.
    pub fn totals(&self, of: impl Fn(usize) -> f64) -> Vec<f64> {
        self.in_order(&self.by_level(self.cell_sums(of)))
    }

    /// Adds `by` times the sum of each row's effects to `out`.
    pub fn add_effects(&self, by: f64, effects: &Effects, out: &mut [f64]) {
        for (group, own) in effects.groups.iter().enumerate() {
            for cell in self.cells_of(group) {
                let sum = own
                    + self
                        .others_of(cell)
                        .iter()
                        .map(|&level| effects.others[level as usize])
                        .sum::<f64>();
                out[self.rows_of(cell..cell + 1)].iter_mut().for_each(|out| *out += by * sum);
            }
        }
    }

    /// The levels that have rows, less one for each connected component that a factor forms with an
    /// earlier one (Abowd, Creecy and Kramarz 2002). It is exact for two factors, and else an upper bound.
    pub fn rank(&self) -> usize {
        let (n_groups, count) = (self.n_groups(), self.factors.len());
        let used = self.by_level(std::iter::repeat(1.0));
        let used = [used.groups, used.others].concat();
        // The edges of a spanning forest between two factors, which count the rank of that pair.
        let forest = |first: usize, second: usize| {
            let (mut parents, mut edges) = (Vec::from_iter(0..used.len()), 0);
            for group in 0..n_groups {
                for others in self.cells_of(group).map(|cell| self.others_of(cell)) {
                    let [a, b] = [first, second].map(|factor| {
                        let mut at = if factor == 0 {
                            group
                        } else {
                            n_groups + others[factor - 1] as usize
                        };
                        while parents[at] != at {
                            (parents[at], at) = (parents[parents[at]], parents[parents[at]]);
                        }
                        at
                    });
                    edges += usize::from(a != b);
                    parents[a.min(b)] = a.max(b);
                }
            }
            edges
        };
        let size = |factor: usize| {
            let levels = &self.factors[factor];
            let start = match factor {
                0 => 0,
                _ if levels.start < self.factors[0].start => levels.start + n_groups,
                _ => levels.start,
            };
            used[start..][..levels.len()].iter().filter(|&&cells| cells > 0.0).count()
        };
        let added = |second| (0..second).map(|first| forest(first, second) - size(first)).min();
        (0..count).map(|factor| added(factor).unwrap_or_else(|| size(0))).sum()
    }

    pub fn take(&self, values: &[f64]) -> Vec<f64> {
        self.rows.iter().map(|&row| values[row]).collect()
    }

    pub fn no_effects(&self) -> Effects {
        Effects { groups: vec![0.0; self.n_groups()], others: vec![0.0; self.n_others()] }
    }

    /// In the order in which the factors were given.
    pub fn in_order(&self, effects: &Effects) -> Vec<f64> {
        let (before, after) = effects.others.split_at(self.factors[0].start);
        [before, &effects.groups, after].concat()
    }
}

/// A number for each level.
#[derive(Clone)]
pub struct Effects {
    pub groups: Vec<f64>,
    pub others: Vec<f64>,
}

impl Effects {
    pub fn add(&mut self, by: f64, other: &Self) {
        crate::kernels::add_scaled(&mut self.groups, by, &other.groups);
        crate::kernels::add_scaled(&mut self.others, by, &other.others);
    }
}
