//! A least-squares ridge at every alpha and for every target, from one decomposition.
//!
//! With S the rows' weights, P the penalty's and X and y centred, the primal form solves
//! (X' S X + alpha P) w = X' S y. The dual form solves (K + alpha I) a = S^1/2 y, for
//! K = S^1/2 X P^-1 X' S^1/2, and then w = P^-1 X' S^1/2 a. Both are exact but for rounding, so the gap
//! is a bound on that.

mod leave_one_out;
mod pencil;
mod skeleton;

use faer::reborrow::*;
use faer::{Mat, MatRef};
pub use leave_one_out::LeftOut;
use pencil::Pencil;
use skeleton::SKELETON_ERROR;

use super::targets::{Deviations, TargetSums};
use crate::design::{Centred, row_gram};
use crate::kernels::product::{column, each_column, mirror, scaled_rows, zeros};
use crate::kernels::{dot, weighted_square};
use crate::objective::{Data, GramSums, Point, Sums};
use crate::prox::Term;
use crate::runtime::{Monitor, Result, filled, parallel};
use crate::solvers::plan::ridge::{Form, LARGEST_EIGEN};
use crate::solvers::{Job, Solution};

/// One diagonal pencil serves alphas within this ratio. Each end loses half of its digits.
const SPAN: f64 = 1e10;
/// A pencil serves no alpha at which its relative error may be above this.
const LARGEST_ERROR: f64 = 1e-5;
/// The floats in the modes of the targets that are solved together.
const MODES_LEN: usize = 1 << 21;

pub struct Ridge<'a> {
    data: Data<'a>,
    form: Form,
    job: Job<'a>,
    means: Vec<f64>,
    /// P, on all columns; 0 for one that is held at 0.
    weights: Vec<f64>,
    /// Those that are not held at 0.
    columns: Vec<usize>,
    levels: Vec<f64>,
    squares: Vec<f64>,
    /// X' S X on `columns`, or K; the sizes that its rounding is in proportion to; and the right sides.
    matrix: Mat<f64>,
    sizes: Vec<f64>,
    sides: Mat<f64>,
    /// Centring leaves K an eigenvalue of 0, along S^1/2 1. It is raised to this.
    raised: f64,
    /// `None` if a Gram matrix stands for the rows.
    deviations: Option<Deviations>,
}

/// A pencil, with the right sides in its basis.
struct Decomposition {
    pencil: Pencil,
    sides: Mat<f64>,
}

/// K, its sizes, and the eigenvalue that stands in for 0.
fn kernel(
    data: &Data,
    Deviations { rows, weights, .. }: &Deviations,
    inverse_weights: &[f64],
    monitor: &Monitor,
) -> Result<(Mat<f64>, Vec<f64>, f64)> {
    let (n, lower) =
        (rows.len(), row_gram(data.design, rows, (&data.centres(), inverse_weights), monitor)?);
    let mut matrix = zeros(n, n)?;
    matrix.copy_from(MatRef::from_column_major_slice(&lower, n, n));
    mirror(matrix.rb_mut().transpose_mut());
    let mean = |j: usize| if data.intercept { dot(column(matrix.rb(), j), weights) } else { 0.0 };
    let means: Vec<f64> = (0..n).map(mean).collect();
    let (overall, trace) =
        (dot(&means, weights), (0..n).map(|i| weights[i] * matrix[(i, i)]).sum::<f64>());
    let raised = if data.intercept { trace / n as f64 } else { 0.0 };
    let sizes = (0..n).map(|i| weights[i] * (matrix[(i, i)] + overall.abs() + raised)).collect();
    let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
    each_column(matrix.rb_mut(), |j, own| {
        for ((entry, mean), root) in own.iter_mut().zip(&means).zip(&roots) {
            *entry = (*entry - mean - means[j] + overall + raised) * root * roots[j];
        }
    });
    Ok((matrix, sizes, raised))
}

impl<'a> Ridge<'a> {
    /// `gram` is that of these rows and their one target, if the caller has it.
    pub fn new(
        data: Data<'a>,
        terms: &[Term],
        (form, gram): (Form, Option<&GramSums>),
        job: Job<'a>,
    ) -> Result<Self> {
        let monitor = job.monitor;
        monitor.log(|| {
            format!("data: one decomposition of {}", if form.is_dual { "X X'" } else { "X' X" })
        });
        let deviations = gram.is_none().then(|| Deviations::new(&data)).transpose()?;
        let own = (gram.is_none() && !form.is_dual)
            .then(|| GramSums::of_all(&data.target(0), monitor))
            .transpose()?;
        let gram = gram.or(own.as_ref());
        let moments = gram.map_or_else(|| data.moments(), Sums::diagonal)?;
        let means = if data.intercept { moments.means() } else { vec![0.0; terms.len()] };
        let is_free = |j: usize| !terms[j].is_fixed() && moments.square(j, data.intercept) != 0.0;
        let columns: Vec<usize> = (0..terms.len()).filter(|&j| is_free(j)).collect();
        let mut weights = vec![0.0; terms.len()];
        columns.iter().for_each(|&j| weights[j] = terms[j].l2);
        let ((matrix, sizes, raised), sides, levels, squares) = match (gram, &deviations) {
            (Some(gram), deviations) => {
                let x = Centred { design: data.design, means: &means };
                let sums = deviations
                    .as_ref()
                    .map_or_else(|| Ok(TargetSums::of_gram(gram)), |own| own.sums(x, monitor))?;
                let sides = Mat::from_fn(columns.len(), sums.levels.len(), |j, k| {
                    sums.cross[(k, columns[j])]
                });
                let sizes = columns.iter().map(|&j| moments.moments[j][1]).collect();
                ((gram.centred(&columns)?, sizes, 0.0), sides, sums.levels, sums.squares)
            }
            (None, deviations) => {
                let own = deviations.as_ref().expect("there is no Gram matrix");
                let found = kernel(&data, own, &inverses(&weights), monitor)?;
                (found, own.weighted(f64::sqrt), own.levels.clone(), own.squares()?)
            }
        };
        Ok(Self {
            data,
            form,
            job,
            means,
            weights,
            columns,
            levels,
            squares,
            matrix,
            sizes,
            sides,
            raised,
            deviations,
        })
    }

    /// The mean loss of the intercepts alone.
    pub fn null_loss(&self) -> f64 {
        self.squares.iter().sum::<f64>() / 2.0
    }

    fn centred(&self) -> Centred<'_> {
        Centred { design: self.data.design, means: &self.means }
    }

    /// For the first of these alphas, with their count. With `room`, it also serves each alpha down to
    /// that share of itself.
    fn decompose(
        &self,
        alphas: &[f64],
        room: Option<f64>,
    ) -> Result<Option<(Decomposition, usize)>> {
        let (size, least) = (self.matrix.nrows(), room.unwrap_or(1.0));
        if size == 0 || !self.matrix.is_all_finite() {
            return Ok(None);
        }
        let penalty: Vec<f64> = match self.form.is_dual {
            true => vec![1.0; size],
            false => self.columns.iter().map(|&j| self.weights[j]).collect(),
        };
        let gram = (self.matrix.rb(), &self.sizes[..]);
        // Columns of unequal scales may leave a band too few digits.
        let positive = alphas.partition_point(|&alpha| alpha > 0.0);
        let last = alphas[if size > LARGEST_EIGEN { 0 } else { positive.max(1) - 1 }];
        let is_banded = self.form.is_banded
            && last > 0.0
            && Pencil::band_error(gram, &penalty) <= LARGEST_ERROR * least * last;
        let count = if is_banded {
            positive
        } else {
            alphas.partition_point(|alpha| alpha * SPAN >= alphas[0])
        };
        let is_alone = alphas[0] == alphas[count - 1] && room.is_none();
        let pencil = match is_banded {
            true => Some(Pencil::banded(gram, &penalty, self.job.monitor)?),
            false if size > LARGEST_EIGEN && !is_alone => None,
            false => Pencil::diagonal(
                gram,
                &penalty,
                (alphas[0].sqrt() * alphas[count - 1].sqrt(), is_alone),
            )?,
        };
        let Some(pencil) = pencil else { return Ok(None) };
        let is_trusted = |alpha: &&f64| pencil.relative_error(least * **alpha) <= LARGEST_ERROR;
        let count = alphas[..count].iter().take_while(is_trusted).count();
        let sides = pencil.project(self.sides.rb())?;
        Ok((count > 0).then_some((Decomposition { pencil, sides }, count)))
    }

    /// The solutions of as many of the alphas, from the first on, as the decompositions have digits for.
    pub fn solve(&self, alphas: &[f64]) -> Result<Vec<Solution>> {
        self.walk(alphas, None, |_, _, own| Ok(own.len()))
    }

    /// As [`Self::solve`]. `check` gets each decomposition, the number of its first alpha and the alphas that
    /// it has solved, and says how many of those stand.
    fn walk(
        &self,
        alphas: &[f64],
        room: Option<f64>,
        mut check: impl FnMut(&Decomposition, usize, &[f64]) -> Result<usize>,
    ) -> Result<Vec<Solution>> {
        let mut solutions = Vec::new();
        while let left @ [first, ..] = &alphas[solutions.len()..] {
            let Some((decomposition, count)) = self.decompose(left, room)? else { break };
            let mut found = self.solutions(&decomposition, &left[..count])?;
            found.truncate(found.iter().take_while(|own| own.gap <= self.job.settings.tol).count());
            if !found.is_empty() {
                found.truncate(check(&decomposition, solutions.len(), &left[..found.len()])?);
            }
            let ends_early = left.get(found.len()).is_some_and(|next| next * SPAN >= *first);
            solutions.extend(found);
            if ends_early {
                break;
            }
        }
        Ok(solutions)
    }

    /// From the pencil's basis to coefficients on all columns.
    fn coefficients(&self, lifted: Mat<f64>) -> Result<Mat<f64>> {
        let Some(Deviations { rows, weights, .. }) =
            self.deviations.as_ref().filter(|_| self.form.is_dual)
        else {
            let mut all = zeros(self.weights.len(), lifted.ncols())?;
            for (mut out, own) in all.col_iter_mut().zip(lifted.col_iter()) {
                self.columns.iter().zip(own.iter()).for_each(|(&j, &w)| out[j] = w);
            }
            return Ok(all);
        };
        let duals =
            scaled_rows(lifted, &Vec::from_iter(weights.iter().map(|weight| weight.sqrt())));
        let products = self.centred().transposed_times(rows, duals.rb(), self.job.monitor)?;
        Ok(scaled_rows(products.transpose().to_owned(), &inverses(&self.weights)))
    }

    /// The targets that are solved together.
    fn target_blocks(&self, alphas: usize) -> Vec<std::ops::Range<usize>> {
        let len = self.weights.len().max(self.matrix.nrows()) * alphas;
        parallel::blocks(0..self.levels.len(), MODES_LEN / len).collect()
    }

    fn solutions(
        &self,
        Decomposition { pencil, sides }: &Decomposition,
        alphas: &[f64],
    ) -> Result<Vec<Solution>> {
        let (d, k) = (self.weights.len(), self.levels.len());
        let Some(inverses) = pencil.inverses(alphas, k) else { return Ok(Vec::new()) };
        let mut models = parallel::try_map(alphas.to_vec(), |_| filled(0.0, k * (d + 1)))?;
        let mut tasks: Vec<_> =
            self.target_blocks(alphas.len()).into_iter().map(|own| (own, Vec::new())).collect();
        for model in &mut models {
            let mut rest = &mut model[..];
            tasks
                .iter_mut()
                .for_each(|(own, outs)| outs.extend(rest.split_off_mut(..own.len() * (d + 1))));
        }
        // For each target and alpha: the right side times the solution, and w' P w.
        let sums = parallel::try_map(tasks, |(targets, mut outs)| {
            let sides = sides.subcols(targets.start, targets.len());
            let (modes, count) = (inverses.modes(sides)?, inverses.n_modes());
            let images = self.coefficients(pencil.lift(modes.rb())?)?;
            let (mut coefs, mut gains) = (zeros(d, alphas.len())?, Mat::zeros(1, alphas.len()));
            let mut sums = Vec::new();
            for (t, level) in self.levels[targets].iter().enumerate() {
                inverses.combine(images.subcols(t * count, count), coefs.rb_mut());
                let products = sides.subcols(t, 1).transpose() * modes.subcols(t * count, count);
                inverses.combine(products.rb(), gains.rb_mut());
                for (a, out) in outs.iter_mut().enumerate() {
                    let (w, out) = (column(coefs.rb(), a), &mut out[t * (d + 1)..][..=d]);
                    out[..d].copy_from_slice(w);
                    out[d] = level - dot(&self.means, w);
                    sums.push([gains[(0, a)], weighted_square(w, &self.weights)]);
                }
            }
            self.job.monitor.check().map(|()| sums)
        })?
        .concat();

        let (trace, all) = (self.sizes.iter().sum::<f64>(), Vec::from_iter(0..d));
        Ok(parallel::map(models.into_iter().enumerate().collect(), |(a, mut model)| {
            let (alpha, mut report) = (alphas[a], Solution::at_intercept(0.0, 0.0));
            let error = pencil.relative_error(alpha) + 2.0 * SKELETON_ERROR * f64::from(k > 1);
            for (&[gain, square], null) in sums[a..].iter().step_by(alphas.len()).zip(&self.squares)
            {
                // F - F* is half the error's square under the Hessian.
                let (objective, gap) = match (self.form.is_dual, pencil) {
                    (false, _) => (
                        (null - gain) / 2.0,
                        error * error * null / (null - gain - error * null).max(0.0),
                    ),
                    (true, Pencil::Banded { .. }) => (alpha * gain / 2.0, error * error),
                    (true, _) => (alpha * gain / 2.0, error * error * (1.0 + trace / alpha)),
                };
                let is_finite = square.is_finite() && objective.is_finite();
                let gap = if *null == 0.0 {
                    0.0
                } else if is_finite {
                    2.0 * gap
                } else {
                    f64::INFINITY
                };
                report.objective += objective;
                (report.gap, report.penalty) =
                    (report.gap.max(gap), report.penalty + alpha * square / 2.0);
            }
            report.scale = report.objective.max(f64::MIN_POSITIVE);
            match k {
                1 => report.moved_to(&Point { intercept: model.remove(d), coef: model }, &all),
                _ => Solution { coef: model, ..report },
            }
        }))
    }
}

fn inverses(weights: &[f64]) -> Vec<f64> {
    weights.iter().map(|&weight| if weight > 0.0 { weight.recip() } else { 0.0 }).collect()
}
