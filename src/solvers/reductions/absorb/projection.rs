//! Weighted least squares on the factors alone.
//!
//! The largest factor's block of the normal equations is diagonal, so it is eliminated exactly. What is
//! left for the others is a Schur complement S, which for two factors is a graph's Laplacian. Conjugate
//! gradients solve it, under S's diagonal; or under a Cholesky factor of S, once they have cost as much as
//! that does. The factor then serves later weights too.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::panel::{Effects, Panel};
use crate::kernels::cholesky::Cholesky;
use crate::kernels::sparse_cholesky::SparseCholesky;
use crate::kernels::{add_scaled, dot};
use crate::runtime::{Monitor, Result, parallel, zeros};
use crate::solvers::plan::effects::{self, LARGEST_DENSE_SCHUR, LARGEST_SPARSE_FACTOR};

/// S is singular, since a constant may move from one factor to another. Its factor gets this share of
/// each level's weight, and a level with less than that left in S is spanned by the groups.
const RIDGE: f64 = 1e-12;
/// No connected problem needs as many steps under its own factor. Without one it ends the attempt.
const MOST_STEPS: usize = 20_000;

enum Factor {
    Dense(Cholesky),
    Sparse(Box<SparseCholesky>),
}

/// One vector to regress on the factors.
pub struct Target<'a> {
    /// Each row's weight times the vector is the product of these. `None` stands for ones.
    pub factors: (&'a [f64], Option<&'a [f64]>),
    /// Its weighted sum of squares, if `tol` is beside the residual's; else that is beside the fit's.
    pub square: Option<f64>,
    pub tol: f64,
}

impl Target<'_> {
    #[inline(always)]
    fn sum(&self, rows: Range<usize>) -> f64 {
        match self.factors {
            (first, None) => first[rows].iter().sum(),
            (first, Some(second)) => {
                first[rows.clone()].iter().zip(&second[rows]).map(|(a, b)| a * b).sum()
            }
        }
    }
}

pub struct Fit {
    pub effects: Effects,
    /// The weighted sum of squares that they explain.
    pub explained: f64,
    pub is_solved: bool,
}

pub struct Projection<'a> {
    panel: &'a Panel,
    /// The groups with more than one cell, since no other adds to S.
    links: Vec<usize>,
    /// The steps that cost as much as a factor; `None` once that has proved too large.
    patience: Option<usize>,
    factor: Option<Factor>,
    /// The weight of each cell, 1 over that of each group, and that of each other level.
    weights: Vec<f64>,
    inverses: Vec<f64>,
    totals: Vec<f64>,
    /// About 1 over the diagonal of S.
    scales: Vec<f64>,
}

fn inverse(x: f64) -> f64 {
    if x > 0.0 { x.recip() } else { 0.0 }
}

impl<'a> Projection<'a> {
    /// For this many vectors at a time.
    pub fn new(panel: &'a Panel, vectors: usize) -> Self {
        let links: Vec<usize> =
            (0..panel.n_groups()).filter(|&group| panel.cells_of(group).len() > 1).collect();
        let (mut last_seen, mut entries, mut pairs) = (vec![usize::MAX; panel.n_others()], 0, 0);
        for &group in &links {
            let levels = panel
                .cells_of(group)
                .flat_map(|cell| panel.others_of(cell))
                .inspect(|_| entries += 1);
            pairs += levels
                .filter(|&&level| std::mem::replace(&mut last_seen[level as usize], group) != group)
                .count()
                .pow(2)
                / 2;
        }
        let patience =
            Some(effects::steps_before_factor(panel.n_others(), entries, pairs, vectors));
        let (weights, inverses, totals, scales) = Default::default();
        Self { panel, links, patience, factor: None, weights, inverses, totals, scales }
    }

    /// `weights` has one for each row of the panel.
    pub fn reweigh(&mut self, weights: &[f64]) {
        let panel = self.panel;
        self.weights.clear();
        self.weights.extend(panel.cell_sums(|row| weights[row]));
        let Effects { groups, others } = panel.by_level(self.weights.iter().copied());
        (self.inverses, self.totals) = (groups.into_iter().map(inverse).collect(), others);
        let mut diagonal = vec![0.0; panel.n_others()];
        for &group in &self.links {
            for cell in panel.cells_of(group) {
                let left = self.weights[cell] * (1.0 - self.weights[cell] * self.inverses[group]);
                panel.others_of(cell).iter().for_each(|&level| diagonal[level as usize] += left);
            }
        }
        self.scales = diagonal
            .iter()
            .zip(&self.totals)
            .map(|(own, total)| inverse(own + RIDGE * total))
            .collect();
    }

    /// S v. `COUNT` is the number of other factors, or 0 for any.
    fn product<const COUNT: usize>(&self, v: &[f64]) -> Vec<f64> {
        let (panel, mut out) = (self.panel, vec![0.0; v.len()]);
        let count = if COUNT > 0 { COUNT } else { panel.factors.len() - 1 };
        let sum = |levels: &[u32]| {
            levels[1..].iter().fold(v[levels[0] as usize], |sum, &level| sum + v[level as usize])
        };
        for &group in &self.links {
            let own = panel.cells_of(group);
            let cells = panel.others[own.start * count..own.end * count]
                .chunks_exact(count)
                .zip(&self.weights[own]);
            let mean = cells.clone().map(|(levels, weight)| weight * sum(levels)).sum::<f64>()
                * self.inverses[group];
            for (levels, weight) in cells {
                let residual = weight * (sum(levels) - mean);
                levels.iter().for_each(|&level| out[level as usize] += residual);
            }
        }
        out
    }

    /// Gives `add` each term of S's lower triangle, with the ridge.
    fn each_term(&self, mut add: impl FnMut(usize, usize, f64)) {
        let (panel, mut sums, mut levels) = (self.panel, vec![0.0; self.totals.len()], Vec::new());
        let mut diagonal: Vec<f64> = self
            .totals
            .iter()
            .map(|&total| if total > 0.0 { RIDGE * total } else { 1.0 })
            .collect();
        for &group in &self.links {
            for cell in panel.cells_of(group).filter(|&cell| self.weights[cell] > 0.0) {
                let (own, weight) = (panel.others_of(cell), self.weights[cell]);
                for (k, a) in own.iter().map(|&a| a as usize).enumerate() {
                    levels.extend((sums[a] == 0.0).then_some(a));
                    (sums[a], diagonal[a]) = (sums[a] + weight, diagonal[a] + weight);
                    own[..k]
                        .iter()
                        .for_each(|&b| add(a.max(b as usize), a.min(b as usize), weight));
                }
            }
            while let Some(a) = levels.pop() {
                let scale = sums[a] * self.inverses[group];
                levels.iter().for_each(|&b| add(a.max(b), a.min(b), -scale * sums[b]));
                diagonal[a] -= scale * std::mem::take(&mut sums[a]);
            }
        }
        diagonal.into_iter().enumerate().for_each(|(a, entry)| add(a, a, entry));
    }

    fn factorise(&self) -> Result<Option<Factor>> {
        let size = self.totals.len();
        if size <= LARGEST_DENSE_SCHUR {
            let mut upper = zeros(size, size)?;
            self.each_term(|a, b, term| upper[(b, a)] += term);
            let fill = |k: usize, out: &mut [f64]| {
                out.iter_mut().zip(upper.row(k).iter().skip(k)).for_each(|(out, own)| *out = *own)
            };
            return Ok(Cholesky::new(size, fill)?.map(Factor::Dense));
        }
        let mut entries = FxHashMap::<(u32, u32), f64>::default();
        self.each_term(|a, b, term| {
            if entries.len() <= LARGEST_SPARSE_FACTOR {
                *entries.entry((a as u32, b as u32)).or_default() += term;
            }
        });
        if entries.len() > LARGEST_SPARSE_FACTOR {
            return Ok(None);
        }
        let terms = entries.into_iter().map(|((a, b), entry)| (a as usize, b as usize, entry));
        Ok(SparseCholesky::new(size, terms, LARGEST_SPARSE_FACTOR)?
            .map(Box::new)
            .map(Factor::Sparse))
    }

    fn precondition(&self, residual: &[f64]) -> Vec<f64> {
        let mut out = residual.to_vec();
        match &self.factor {
            Some(Factor::Dense(factor)) => factor.solve(&mut out),
            Some(Factor::Sparse(factor)) => factor.solve(&mut out),
            None => out.iter_mut().zip(&self.scales).for_each(|(out, scale)| *out *= scale),
        }
        out
    }

    fn solve(&self, target: &Target, most_steps: usize, monitor: &Monitor) -> Result<Fit> {
        let panel = self.panel;
        let mut effects = panel.no_effects();
        let (mut residual, mut explained) = (vec![0.0; panel.n_others()], 0.0);
        for (group, mean) in effects.groups.iter_mut().enumerate() {
            let cells = panel.cells_of(group);
            let sum = target.sum(panel.rows_of(cells.clone()));
            *mean = sum * self.inverses[group];
            explained += *mean * sum;
            for cell in cells.clone().filter(|_| cells.len() > 1) {
                let left = target.sum(panel.rows_of(cell..cell + 1)) - self.weights[cell] * *mean;
                panel.others_of(cell).iter().for_each(|&level| residual[level as usize] += left);
            }
        }
        let (mut direction, mut before, mut is_solved) =
            (vec![0.0; residual.len()], f64::INFINITY, false);
        for steps in 0.. {
            monitor.check()?;
            let scaled = self.precondition(&residual);
            let size = dot(&residual, &scaled);
            // Subtracting leaves the residual's square no more digits than the whole's.
            is_solved = size
                <= target.tol
                    * target
                        .square
                        .map_or(explained, |whole| (whole - explained).max(1e-7 * whole));
            if is_solved || steps == most_steps {
                break;
            }
            direction
                .iter_mut()
                .zip(scaled)
                .for_each(|(entry, own)| *entry = own + size / before * *entry);
            let product = match panel.factors.len() {
                2 => self.product::<1>(&direction),
                3 => self.product::<2>(&direction),
                _ => self.product::<0>(&direction),
            };
            let (curvature, weight) = (
                dot(&direction, &product),
                crate::kernels::weighted_square(&direction, &self.totals),
            );
            // Only rounding is left, along the directions in which S is singular.
            is_solved = curvature <= 1e-3 * RIDGE * weight || !curvature.is_finite();
            if is_solved {
                break;
            }
            add_scaled(&mut effects.others, size / curvature, &direction);
            add_scaled(&mut residual, -size / curvature, &product);
            (explained, before) = (explained + size * size / curvature, size);
        }
        for (group, mean) in effects.groups.iter_mut().enumerate() {
            let of = |cell: usize| {
                panel
                    .others_of(cell)
                    .iter()
                    .map(|&level| effects.others[level as usize])
                    .sum::<f64>()
            };
            *mean -= self.inverses[group]
                * panel.cells_of(group).map(|cell| self.weights[cell] * of(cell)).sum::<f64>();
        }
        Ok(Fit { effects, explained, is_solved })
    }

    pub fn fit(&mut self, targets: &[Target], monitor: &Monitor) -> Result<Vec<Fit>> {
        let solve = |this: &Self, most: usize| {
            parallel::try_map(targets.iter().collect(), |target| this.solve(target, most, monitor))
        };
        // A factor of earlier weights may take as many steps again.
        if let Some(patience) = self.patience {
            let fits = solve(
                self,
                if self.factor.is_some() { patience.max(effects::FEWEST_STEPS) } else { patience },
            )?;
            if fits.iter().all(|fit| fit.is_solved) {
                return Ok(fits);
            }
            self.factor = self.factorise()?;
            self.patience = self.patience.filter(|_| self.factor.is_some());
            monitor.log(|| {
                format!("fixed effects: a Cholesky factor on {} levels", self.totals.len())
            });
        }
        solve(self, MOST_STEPS)
    }
}
