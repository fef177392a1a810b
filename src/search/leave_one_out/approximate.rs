//! One Newton step from the fit on all rows towards the fit without row i, on the coefficients that are
//! not at a kink. Rad and Maleki (2020), "A scalable estimate of the out-of-sample prediction error via
//! approximate leave-one-out cross-validation".
//!
//! It moves the row's prediction by s (l' q + p) / (1 - h), for its weight s, the variance q and pull p of
//! [`Variances`], and the leverage h = s l'' q. The pull is there since the other rows' weights grow.

use super::refits::Refits;
use super::variances::{Leverages, RowTerms, Variances};
use crate::kernels::{LANES, dot, vectorised};
use crate::objective::Data;
use crate::prox::{Penalty, Term};
use crate::runtime::{Result, filled, parallel};
use crate::search::held_out::each_prediction;
use crate::solvers::plan::leaving_out::{self, INTERPOLATION_SHARES, WIDEST_RATIO};
use crate::solvers::{Job, Solution, Stop};

/// A row's step is trusted up to these leverages: under a penalty with kinks, and under a smooth one. For a
/// least-squares ridge it is exact but for rounding.
const LARGEST_LEVERAGES: [f64; 2] = [0.9, 0.97];
const LARGEST_EXACT_LEVERAGE: f64 = 1.0 - 1e-5;
/// Rows above that keep their prediction from the last alpha at which they were below it, as the only row
/// of a rare level should. An alpha fails if they have more than this share of the weight times l'^2, unless
/// they are few enough to refit.
const LARGEST_DOUBTFUL_SHARE: f64 = 0.1;

pub struct Approximation<'a> {
    data: Data<'a>,
    penalty: &'a dyn Penalty,
    terms: &'a [Term],
    alphas: &'a [f64],
    solutions: &'a [Solution],
    job: Job<'a>,
    is_exact: bool,
    most_refits: usize,
}

/// The numbers of some alphas, each with the rows' predictions.
type Predictions = Vec<(usize, Vec<f64>)>;

/// An alpha whose leverages have been computed.
struct Anchor {
    index: usize,
    /// q / (1 - h) over the count of active coefficients; NaN where h is too large.
    variances: Vec<f64>,
    /// p / (1 - h).
    pulls: Vec<f64>,
    /// (s l')^2, which times the variance is what leaving the row out adds to the loss.
    squares: Vec<f64>,
    /// The count of active coefficients, with the intercept.
    count: f64,
    fails: bool,
}

impl<'a> Approximation<'a> {
    pub fn new(
        data: Data<'a>,
        penalty: &'a dyn Penalty,
        (alphas, solutions): (&'a [f64], &'a [Solution]),
        job: Job<'a>,
    ) -> Self {
        let (terms, largest) = (penalty.terms(), solutions.iter().map(|own| own.coef.len()).max());
        let most_refits = leaving_out::most_refits(data.design, alphas.len(), largest.unwrap_or(0));
        let is_exact = data.loss.is_quadratic()
            && terms.iter().all(|term| term.is_smooth() || term.is_fixed());
        Self { data, penalty, terms, alphas, solutions, job, is_exact, most_refits }
    }

    fn active(&self, index: usize) -> Vec<usize> {
        let (point, alpha) = (self.solutions[index].to_point(self.terms.len()), self.alphas[index]);
        (0..self.terms.len())
            .filter(|&j| !self.terms[j].scaled(alpha).has_kink_at(point.coef[j]))
            .collect()
    }

    fn row_terms(&self, mut z: Vec<f64>) -> Result<RowTerms> {
        let (mut values, mut curvatures) = (filled(0.0, z.len())?, filled(0.0, z.len())?);
        self.data.loss.derivatives(self.data.targets, &mut z, &mut values, &mut curvatures);
        for terms in [&mut z, &mut curvatures] {
            // A row without weight may hold anything.
            terms
                .iter_mut()
                .zip(self.data.weights)
                .for_each(|(own, &s)| *own = if s > 0.0 { s * *own } else { 0.0 });
        }
        Ok(RowTerms { slopes: z, curvatures })
    }

    fn anchor(&self, index: usize, leverages: &mut Leverages) -> Result<Anchor> {
        let (data, active) = (self.data, self.active(index));
        let rows = self.row_terms(
            data.predictions(&self.solutions[index].to_point(self.terms.len()), self.job.monitor)?,
        )?;
        let alpha = self.alphas[index] * (1.0 - dot(data.weights, data.weights));
        let Variances { mut variances, mut pulls } = leverages.at(&active, alpha, &rows)?;
        let largest = if self.is_exact {
            LARGEST_EXACT_LEVERAGE
        } else {
            LARGEST_LEVERAGES[usize::from(self.penalty.is_smooth(alpha))]
        };
        let (mut doubtful, mut total) = (0.0, 0.0);
        for (i, &weight) in data.weights.iter().enumerate().filter(|own| *own.1 > 0.0) {
            let (leverage, square) =
                (rows.curvatures[i] * variances[i], rows.slopes[i].powi(2) / weight);
            let complement = if leverage <= largest { 1.0 - leverage } else { f64::NAN };
            (variances[i], pulls[i]) =
                (variances[i] / complement / (1 + active.len()) as f64, pulls[i] / complement);
            (doubtful, total) =
                (doubtful + if leverage <= largest { 0.0 } else { square }, total + square);
        }
        let (count, n) = (variances.iter().filter(|own| own.is_nan()).count(), data.weights.len());
        let refits_all = match self.is_exact {
            true => count <= self.most_refits,
            false => count <= (self.most_refits / 2).min(n / 10),
        };
        let fails = (doubtful > LARGEST_DOUBTFUL_SHARE * total && !refits_all)
            || self.solutions[index].stop == Stop::NoMinimiser;
        Ok(Anchor {
            index,
            variances,
            pulls,
            squares: rows.slopes.iter().map(|slope| slope * slope).collect(),
            count: (1 + active.len()) as f64,
            fails,
        })
    }

    /// Whether the alphas between two anchors may be interpolated. A line misses by about an eighth of the
    /// square of a variance's relative change.
    fn is_smooth(&self, left: &Anchor, right: &Anchor) -> bool {
        let Solution { objective, penalty, .. } = self.solutions[right.index];
        let (mut missed, mut total) = (0.0, 0.0);
        for i in 0..left.variances.len() {
            let (a, b, weight) =
                (left.variances[i], right.variances[i], left.squares[i] + right.squares[i]);
            if a + b > 0.0 {
                (missed, total) =
                    (missed + weight * (a - b).powi(2) / (a + b) / 2.0, total + weight * (a + b));
            }
        }
        let [of_change, of_loss] = INTERPOLATION_SHARES;
        let allowed = (of_change * total).max(of_loss * 4.0 * (objective - penalty) / right.count);
        left.fails == right.fails && (left.fails || (!self.is_exact && missed <= allowed))
    }

    /// The predictions at an alpha from `left` on, up to `right`; NaN for a row whose step is not trusted.
    fn left_out(&self, index: usize, mut z: Vec<f64>, [left, right]: [&Anchor; 2]) -> Vec<f64> {
        let place = |index: usize| self.alphas[index].ln();
        let share = ((place(left.index) - place(index)) / (place(left.index) - place(right.index)))
            .min(1.0);
        let left = if index == right.index { right } else { left };
        let (count, mut slopes) = ((1 + self.active(index).len()) as f64, z.clone());
        self.data.loss.slopes_in_place(self.data.targets, &mut slopes);
        let n = z.len();
        let [slopes, weights, q, next_q, p, next_p] = [
            &slopes[..],
            self.data.weights,
            &left.variances,
            &right.variances,
            &left.pulls,
            &right.pulls,
        ]
        .map(|own| &own[..n]);
        vectorised!(_ => for i in 0..n {
            let variance = count * (q[i] + share * (next_q[i] - q[i]));
            z[i] += weights[i] * (slopes[i] * variance + p[i] + share * (next_p[i] - p[i]));
        });
        z
    }

    /// Gives `take` the predictions of the alphas from `next` on that do not fail, a few alphas at a time.
    fn walk(&self, mut next: usize, mut take: impl FnMut(Predictions) -> Result<()>) -> Result<()> {
        let (data, monitor) = (self.data, self.job.monitor);
        let mut leverages = Leverages::new(data, self.terms, monitor);
        let (mut left, mut pending): (Option<Anchor>, Vec<Anchor>) = (None, Vec::new());
        while next < self.alphas.len() {
            let is_near = |alpha: &&f64| {
                left.as_ref().is_some_and(|left| **alpha * WIDEST_RATIO > self.alphas[left.index])
            };
            let far = next + self.alphas[next..].iter().take_while(is_near).count().max(1) - 1;
            let right = pending.pop().map_or_else(|| self.anchor(far, &mut leverages), Ok)?;
            let ends = [left.as_ref().unwrap_or(&right), &right];
            if right.index > next && !self.is_smooth(ends[0], ends[1]) {
                let middle = self.anchor((next - 1 + right.index) / 2, &mut leverages)?;
                pending.extend([right, middle]);
                continue;
            }
            for group in parallel::blocks(next..right.index + 1, LANES).filter(|_| !right.fails) {
                let work = |k: usize, z: Vec<f64>| {
                    (group.start + k, self.left_out(group.start + k, z, ends))
                };
                take(each_prediction(data, None, &self.solutions[group.clone()], monitor, work)?)?;
            }
            // Leverages only grow as alpha falls, but for chance.
            if ends[0].fails && right.fails && ends[0].index < right.index {
                break;
            }
            (next, left) = (right.index + 1, Some(right));
        }
        Ok(())
    }

    /// `take` of the number of each alpha from `first` on that does not fail, and of the predictions of the
    /// rows that have weight.
    pub fn run<T: Send>(
        &self,
        first: usize,
        take: &(dyn Fn(usize, &mut [f64]) -> T + Sync),
    ) -> Result<Vec<T>> {
        let Self { data, penalty, alphas, solutions, job, .. } = *self;
        let (rows, mut trusted, mut found) = (data.rows_with_weight(), None, Vec::new());
        let mut finish = |mut predictions: Predictions| {
            for k in 0..predictions.len() {
                let (before, [(_, own), ..]) = predictions.split_at_mut(k) else { break };
                if own.iter().any(|z| z.is_nan()) {
                    // Until a row's step has been trusted, it has the prediction of the intercept alone.
                    let null = || {
                        data.predictions(
                            &job.null_model(data)?.to_point(self.terms.len()),
                            job.monitor,
                        )
                    };
                    let last = before
                        .last()
                        .map(|last| &last.1)
                        .or(trusted.as_ref())
                        .cloned()
                        .map_or_else(null, Ok)?;
                    own.iter_mut()
                        .zip(last)
                        .filter(|own| own.0.is_nan())
                        .for_each(|(z, last)| *z = last);
                }
            }
            trusted = predictions.last().map(|last| last.1.clone());
            found.extend(parallel::map(predictions, |(index, mut z)| {
                if rows.len() < z.len() {
                    z = rows.iter().map(|&row| z[row]).collect();
                }
                take(index, &mut z)
            }));
            Ok(())
        };
        match self.most_refits {
            0 => self.walk(first, finish)?,
            most => {
                let mut all = Vec::new();
                self.walk(first, |own| {
                    all.extend(own);
                    Ok(())
                })?;
                Refits { data, penalty, alphas, solutions, job }.mend(&mut all, most)?;
                finish(all)?;
            }
        }
        Ok(found)
    }
}
