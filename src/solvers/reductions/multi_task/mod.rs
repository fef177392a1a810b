//! The multi-task lasso: least squares, with a norm on each column's coefficients for all targets.
//!
//! Such a block has a multiple of the identity as its Hessian, so block coordinate descent takes exact
//! steps. It runs on a matrix of unit columns: X itself if that is wide, and else a Cholesky factor of
//! X' S X. Obozinski, Taskar and Jordan (2010), "Joint covariate selection and joint subspace selection".

mod newton;

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::*;
use faer::{Mat, MatRef, Par, Side};

use super::targets::Deviations;
use crate::design::Centred;
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::product::{add_product, column, column_mut, product, set_product, zeros};
use crate::kernels::{add_scaled_with, dot, vectorised};
use crate::objective::{Data, GramDiagonal, GramSums};
use crate::prox::norms::Norm;
use crate::prox::{Block, Penalty};
use crate::runtime::Result;
use crate::solvers::plan::blocks::{LEAST_GROWTH, NEARLY_ACTIVE};
use crate::solvers::plan::{self, MOST_TASK_CYCLES};
use crate::solvers::subproblem::anderson::{self, MEMORY};
use crate::solvers::{Job, Solution};

/// Columns whose gradients come from one matrix product.
const PANEL: usize = 16;

struct Column {
    number: usize,
    /// What it has been divided by.
    length: f64,
    /// The weight of its block's norm, on that scale.
    strength: f64,
}

/// The loss is `constant` + |y - x u'|^2 / 2, for u with a row for each target.
pub struct MultiTask<'a> {
    job: Job<'a>,
    norm: &'a dyn Norm,
    columns: Vec<Column>,
    x: Mat<f64>,
    y: Mat<f64>,
    constant: f64,
    /// The loss is off by at most this times the null loss plus |u|^2.
    rounding: f64,
    null_loss: f64,
    means: &'a [f64],
    levels: Vec<f64>,
}

/// Some columns, and the Gram matrix of each panel of them.
struct WorkingSet {
    members: Vec<usize>,
    x: Mat<f64>,
    panels: Vec<Mat<f64>>,
}

/// Coefficients on a working set, and their residuals.
#[derive(Clone)]
struct Iterate {
    u: Mat<f64>,
    residuals: Mat<f64>,
}

impl Iterate {
    /// Where the columns that are not 0 stand in the working set.
    fn active(&self) -> Vec<usize> {
        (0..self.u.ncols()).filter(|&j| self.u.col(j).iter().any(|&u| u != 0.0)).collect()
    }
}

fn inner(a: MatRef<f64>, b: MatRef<f64>) -> f64 {
    (0..a.ncols()).map(|j| dot(column(a, j), column(b, j))).sum()
}

impl<'a> MultiTask<'a> {
    /// `None` unless each column is held at 0 or is a group of its own, and the matrix is of a size to keep.
    pub fn new(
        data: Data,
        (penalty, moments): (&'a dyn Penalty, &GramDiagonal),
        means: &'a [f64],
        job: Job<'a>,
    ) -> Result<Option<Self>> {
        let (k, d, blocks) = (data.outputs.size(), means.len(), penalty.blocks());
        let is_own = |block: &Block| block.members.len() == k && block.norm.as_group(k).is_some();
        let movable = penalty.terms()[..d].iter().filter(|term| !term.is_fixed()).count();
        let is_plain =
            data.loss.is_quadratic() && movable == blocks.len() && blocks.iter().all(is_own);
        let Some(has_factor) = plan::multi_task_has_factor(&data).filter(|_| is_plain) else {
            return Ok(None);
        };
        let describe = |block: &Block| {
            let (number, scale) = (block.members[0], block.scales[0]);
            let length = moments.square(number, data.intercept).sqrt();
            (length * scale != 0.0).then(|| Column {
                number,
                length,
                strength: block.weight * scale / length,
            })
        };
        let columns: Vec<Column> = blocks.iter().filter_map(describe).collect();
        if columns.is_empty() || !columns.iter().all(|own| own.strength.is_normal()) {
            return Ok(None);
        }
        let (deviations, size) = (Deviations::new(&data)?, columns.len());
        let null_loss = deviations.squares()?.iter().sum::<f64>() / 2.0;
        let (x, y, rounding) = if has_factor {
            let numbers: Vec<usize> = columns.iter().map(|own| own.number).collect();
            let mut gram = GramSums::of_all(&data.target(0), job.monitor)?.centred(&numbers)?;
            // A column's rounding grows with its square about its centre.
            let excess =
                columns.iter().map(|own| moments.moments[own.number][1] / own.length.powi(2));
            let rounding = NOISE_CURVATURE + 2.0 * f64::EPSILON * excess.sum::<f64>();
            for (j, own) in columns.iter().enumerate() {
                (0..size).for_each(|i| gram[(i, j)] /= own.length * columns[i].length);
                gram[(j, j)] = 1.0 + rounding;
            }
            let Ok(factor) = gram.llt(Side::Lower) else { return Ok(None) };
            let cross = deviations.sums(Centred { design: data.design, means }, job.monitor)?.cross;
            let mut y = Mat::from_fn(size, k, |j, t| cross[(t, numbers[j])] / columns[j].length);
            solve_lower_triangular_in_place(factor.L(), y.rb_mut(), Par::Seq);
            (factor.L().transpose().to_owned(), y, 2.0 * rounding)
        } else {
            let (mut x, mut row, mut store) =
                (zeros(deviations.rows.len(), size)?, vec![0.0; d], Default::default());
            for (i, (&number, weight)) in
                deviations.rows.iter().zip(&deviations.weights).enumerate()
            {
                data.design.tile(&[number], &mut store).row(0, d).write(&mut row);
                let root = weight.sqrt();
                for (j, own) in columns.iter().enumerate() {
                    x[(i, j)] = (row[own.number] - means[own.number]) * root / own.length;
                }
            }
            (x, deviations.weighted(f64::sqrt), 0.0)
        };
        job.monitor.log(|| format!("data: block coordinate descent on {} x {size}", x.nrows()));
        let constant =
            if has_factor { (null_loss - y.squared_norm_l2() / 2.0).max(0.0) } else { 0.0 };
        let (norm, levels) = (&*blocks[0].norm, deviations.levels);
        Ok(Some(Self { job, norm, columns, x, y, constant, rounding, null_loss, means, levels }))
    }

    fn working_set(&self, members: Vec<usize>) -> Result<WorkingSet> {
        let mut x = zeros(self.x.nrows(), members.len())?;
        members.iter().enumerate().for_each(|(k, &j)| x.col_mut(k).copy_from(self.x.col(j)));
        let panel = |first: usize| x.subcols(first, PANEL.min(members.len() - first));
        let panels =
            (0..members.len()).step_by(PANEL).map(|first| panel(first).transpose() * panel(first));
        Ok(WorkingSet { panels: panels.collect(), members, x })
    }

    fn at(&self, set: &WorkingSet, u: Mat<f64>) -> Iterate {
        let mut residuals = self.y.clone();
        add_product(residuals.rb_mut(), -1.0, set.x.rb(), u.transpose());
        Iterate { u, residuals }
    }

    /// The objective and its penalty.
    fn objective(&self, set: &WorkingSet, at: &Iterate, alpha: f64) -> (f64, f64) {
        let own = |(k, &j): (usize, &usize)| {
            self.columns[j].strength * self.norm.value(column(at.u.rb(), k))
        };
        let penalty = alpha * set.members.iter().enumerate().map(own).sum::<f64>();
        (self.constant + inner(at.residuals.rb(), at.residuals.rb()) / 2.0 + penalty, penalty)
    }

    /// The dual norm of each column's gradient.
    fn dual_norms(
        &self,
        x: MatRef<f64>,
        members: impl Iterator<Item = usize>,
        at: &Iterate,
    ) -> Result<Vec<f64>> {
        let mut gradients = product(at.residuals.transpose(), x)?;
        let own = |(k, j): (usize, usize)| {
            let own = column_mut(gradients.rb_mut(), k);
            self.norm.dual_norms(own);
            own[0] / self.columns[j].strength
        };
        Ok(members.enumerate().map(own).collect())
    }

    /// The duality gap, for the residuals shrunk until they are feasible on the columns with these norms.
    fn gap(&self, at: &Iterate, (alpha, penalty): (f64, f64), dual_norms: &[f64]) -> f64 {
        let shrink = alpha / dual_norms.iter().fold(alpha, |largest, &own| largest.max(own));
        let square = inner(at.residuals.rb(), at.residuals.rb());
        let fitted = inner(at.residuals.rb(), self.y.rb()) - square;
        ((1.0 - shrink).powi(2) * square / 2.0 + penalty - shrink * fitted).abs()
    }

    fn sweep(&self, set: &WorkingSet, Iterate { u, residuals }: &mut Iterate, alpha: f64) {
        let [mut slopes, mut moves] = [(); 2].map(|()| Mat::zeros(u.nrows(), PANEL));
        for (first, gram) in (0..).step_by(PANEL).zip(&set.panels) {
            let (len, x) = (gram.nrows(), set.x.subcols(first, gram.nrows()));
            set_product(slopes.subcols_mut(0, len), residuals.transpose(), x);
            vectorised!(simd => for k in 0..len {
                let (v, own) = (column_mut(slopes.rb_mut(), k), column_mut(u.rb_mut(), first + k));
                (0..k).for_each(|before| add_scaled_with(simd, v, -gram[(before, k)], column(moves.rb(), before)));
                let step = gram[(k, k)].recip();
                v.iter_mut().zip(&*own).for_each(|(v, u)| *v = u + step * *v);
                self.norm.prox(v, step * alpha * self.columns[set.members[first + k]].strength);
                for ((moved, u), v) in column_mut(moves.rb_mut(), k).iter_mut().zip(own).zip(v) {
                    (*moved, *u) = (*v - *u, *v);
                }
            });
            add_product(residuals.rb_mut(), -1.0, x, moves.subcols(0, len).transpose());
        }
    }

    /// A few sweeps, and then their extrapolation if that is better.
    fn cycle(&self, set: &WorkingSet, mut at: Iterate, alpha: f64) -> Result<Iterate> {
        let mut steps = Vec::new();
        for _ in 0..MEMORY {
            let before = at.u.clone();
            self.sweep(set, &mut at, alpha);
            steps.push(&at.u - before);
        }
        let Some(shares) = anderson::mix(|a, b| inner(steps[a].rb(), steps[b].rb()))? else {
            return Ok(at);
        };
        let (mut u, mut earlier) = (at.u.clone(), 0.0);
        for (step, share) in steps[1..].iter().zip(shares) {
            earlier += share;
            u -= earlier * step;
        }
        // A block that the sweeps have put at 0 stays there.
        (0..u.ncols())
            .filter(|&j| at.u.col(j).iter().all(|&u| u == 0.0))
            .for_each(|j| u.col_mut(j).fill(0.0));
        let mut jumped = self.at(set, u);
        if self.objective(set, &jumped, alpha).0 >= self.objective(set, &at, alpha).0 {
            return Ok(at);
        }
        self.sweep(set, &mut jumped, alpha);
        Ok(jumped)
    }

    /// The end of a Newton step if that is better. It needs a norm without an L1 part.
    fn by_newton(&self, set: &WorkingSet, at: Iterate, alpha: f64) -> Iterate {
        let (k, active) = (at.u.nrows(), at.active());
        let Some([0.0, weight]) = self.norm.as_group(k).filter(|_| !active.is_empty()) else {
            return at;
        };
        let take =
            |all: &Mat<f64>| Mat::from_fn(all.nrows(), active.len(), |i, j| all[(i, active[j])]);
        let strengths: Vec<f64> = active
            .iter()
            .map(|&j| alpha * weight * self.columns[set.members[j]].strength)
            .collect();
        let Some(u) = newton::step(take(&set.x).rb(), self.y.rb(), take(&at.u).rb(), &strengths)
        else {
            return at;
        };
        let mut next = self.at(set, moved(&u, &active, &Vec::from_iter(0..set.members.len())));
        self.sweep(set, &mut next, alpha);
        if self.objective(set, &next, alpha).0 <= self.objective(set, &at, alpha).0 * (1.0 + 1e-14)
        {
            next
        } else {
            at
        }
    }

    /// The solutions of the alphas from the first on, until one takes too long or lacks the digits.
    pub fn solve(&self, alphas: &[f64]) -> Result<Vec<Solution>> {
        let (k, size, tol) = (self.y.ncols(), self.columns.len(), self.job.settings.tol);
        let mut set = self.working_set(Vec::new())?;
        let mut at = self.at(&set, Mat::zeros(k, 0));
        let mut norms = self.dual_norms(self.x.rb(), 0..size, &at)?;
        let mut solutions = Vec::new();
        // The last two alphas, each with its working set and coefficients.
        let mut history: Vec<(f64, Vec<usize>, Mat<f64>)> = Vec::new();
        let mut was_slow = false;
        for &alpha in alphas.iter().take_while(|&&alpha| alpha > 0.0) {
            let (mut cycles, mut steps) = (0, 0);
            let (objective, penalty, gap) = loop {
                let (objective, penalty) = self.objective(&set, &at, alpha);
                let noise = self.rounding * (self.null_loss + inner(at.u.rb(), at.u.rb()));
                let gap = self.gap(&at, (alpha, penalty), &norms) + noise;
                if gap <= tol * objective {
                    break (objective, penalty, gap);
                } else if cycles >= MOST_TASK_CYCLES || noise > 0.25 * tol * objective {
                    return Ok(solutions);
                }
                let members = self.choose(&set, &at, &norms, alpha);
                let mut u = moved(&at.u, &set.members, &members);
                if let (0, [(before, columns, earlier), (last, ..)]) = (cycles, &history[..]) {
                    let ahead = ((last - alpha) / (before - last)).min(4.0);
                    u += ahead * (&u - moved(earlier, columns, &members));
                }
                if members != set.members {
                    set = self.working_set(members)?;
                }
                at = self.at(&set, u);
                while cycles < MOST_TASK_CYCLES {
                    (at, cycles) = (self.cycle(&set, at, alpha)?, cycles + 1);
                    if cycles % plan::cycles_a_newton_step(set.x.shape(), k, was_slow) == 0 {
                        (at, steps) = (self.by_newton(&set, at, alpha), steps + 1);
                    }
                    self.job.monitor.check()?;
                    let (objective, penalty) = self.objective(&set, &at, alpha);
                    norms = self.dual_norms(set.x.rb(), set.members.iter().copied(), &at)?;
                    if self.gap(&at, (alpha, penalty), &norms) <= 0.7 * tol * objective {
                        break;
                    }
                }
                if set.members.len() < size {
                    norms = self.dual_norms(self.x.rb(), 0..size, &at)?;
                }
            };
            let scale = objective.max(f64::MIN_POSITIVE);
            let report = Solution {
                gap: gap / scale,
                objective,
                penalty,
                iterations: cycles.max(1),
                ..Solution::at_intercept(0.0, scale)
            };
            solutions.push(self.solution(&set, &at, report));
            was_slow = steps > 1 || (steps > 0 && !was_slow);
            history.retain(|own| own.0 > alpha);
            history.push((alpha, set.members.clone(), at.u.clone()));
            history.drain(..history.len().saturating_sub(2));
        }
        Ok(solutions)
    }

    /// The columns that are not 0, and those with the highest KKT scores.
    fn choose(&self, set: &WorkingSet, at: &Iterate, dual_norms: &[f64], alpha: f64) -> Vec<usize> {
        let mut scores = dual_norms.to_vec();
        let active = at.active().into_iter();
        let count = active.map(|k| scores[set.members[k]] = f64::INFINITY).count();
        let mut members: Vec<usize> =
            (0..scores.len()).filter(|&j| scores[j] > NEARLY_ACTIVE.sqrt() * alpha).collect();
        members.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        members.truncate(count + (count / 2).max(LEAST_GROWTH));
        members.sort_unstable();
        members
    }

    fn solution(&self, set: &WorkingSet, at: &Iterate, mut report: Solution) -> Solution {
        let d = self.means.len();
        for (t, mut intercept) in self.levels.iter().copied().enumerate() {
            for (&j, u) in set.members.iter().zip(at.u.row(t).iter()).filter(|own| *own.1 != 0.0) {
                let Column { number, length, .. } = self.columns[j];
                report.columns.push(t * (d + 1) + number);
                report.coef.push(u / length);
                intercept -= self.means[number] * u / length;
            }
            report.columns.push(t * (d + 1) + d);
            report.coef.push(intercept);
        }
        report
    }
}

/// Coefficients from one rising list of columns to another.
fn moved(u: &Mat<f64>, from: &[usize], to: &[usize]) -> Mat<f64> {
    let mut out = Mat::zeros(u.nrows(), to.len());
    for (k, place) in
        to.iter().enumerate().filter_map(|(k, j)| Some((k, from.binary_search(j).ok()?)))
    {
        out.col_mut(k).copy_from(u.col(place));
    }
    out
}
