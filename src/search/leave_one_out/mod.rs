//! Leave-one-out scores from the path on all rows: exact for a least-squares ridge, and else approximate.

mod approximate;
mod kernel;
mod refits;
mod variances;

use approximate::Approximation;
use rustc_hash::FxHashMap;

use super::classes::part;
use super::metric::{Metric, RowScorer, Scores, ValueSums};
use crate::objective::{Data, Outputs, PenaltySpec};
use crate::runtime::{Error, Result, filled, parallel};
use crate::solvers::reductions::{LeftOut, Ridge};
use crate::solvers::{Grid, Job, Path, plan};

/// What is wanted of the rows' predictions.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Scores(Metric),
    /// For each target, those at the alphas from this number on, and how many alphas.
    Predictions(&'a [usize], usize),
}

pub struct LeaveOneOut<'a> {
    pub data: Data<'a>,
    /// Before class weights, which training has and scoring does not.
    pub sample_weights: &'a [f64],
    pub wanted: Wanted<'a>,
    pub job: Job<'a>,
}

pub struct Outcome {
    pub path: Path,
    /// For each alpha and target. An alpha at which the approximation fails scores minus infinity.
    pub scores: Vec<Scores>,
    /// By target, alpha and row. NaN for a row without weight, and where the approximation fails.
    pub predictions: Vec<f64>,
}

/// What one task has gathered.
#[derive(Default)]
struct Tally {
    /// By the number of the alpha, and of the target.
    sums: FxHashMap<(usize, usize), ValueSums>,
    /// An alpha, a target, the first of some rows, and their predictions.
    pieces: Vec<(usize, usize, usize, Vec<f64>)>,
}

impl LeaveOneOut<'_> {
    pub fn run(&self, spec: &PenaltySpec, grid: Grid) -> Result<Outcome> {
        let Self { data, job, wanted, .. } = *self;
        let (n, d, k) = (data.weights.len(), data.design.n_columns(), data.outputs.size());
        let is_covered =
            matches!(data.outputs, Outputs::One | Outputs::Targets(_)) && spec.blocks.is_empty();
        if !is_covered || data.timeline.is_some() || data.loss.pieces().is_some() {
            return Err(Error::Invalid(
                "cv='loo' does not cover this model; use folds, such as cv=5".into(),
            ));
        }
        if data.weights.iter().any(|&weight| weight > 1.0 - 1e-9) {
            return Err(Error::Invalid(
                "cv='loo' needs at least two rows with weight; n_samples=1".into(),
            ));
        }
        data.check_weightless_rows()?;
        let (alphas, rows) = (job.alphas(data, None, spec, grid)?, data.rows_with_weight());
        let scorers = match wanted {
            Wanted::Scores(metric) => parallel::try_queue(k, |t| {
                RowScorer::new(data.target(t), metric, (&rows, self.sample_weights), job)
            })?,
            Wanted::Predictions(..) => Vec::new(),
        };
        let take = |tally: &mut Tally, LeftOut { index, target, first, z }: LeftOut| match wanted {
            Wanted::Scores(_) => {
                tally.sums.entry((index, target)).or_default().add(&scorers[target].sums(first, z))
            }
            Wanted::Predictions(firsts, count)
                if (firsts[target]..firsts[target] + count).contains(&index) =>
            {
                tally.pieces.push((index, target, first, z.to_vec()))
            }
            Wanted::Predictions(..) => (),
        };

        let penalty = spec.build(d, data.intercept, || data.moments())?;
        let (mut solutions, mut tallies) = (Vec::new(), Vec::new());
        for form in plan::ridge::for_leaving_out(&data, &*penalty, alphas.len()) {
            let done = solutions.len();
            if done < alphas.len() {
                let ridge = Ridge::new(data, penalty.terms(), (form, None), job)?;
                let (found, states) = ridge.leave_one_out(&alphas, done, &take)?;
                solutions.extend(found);
                tallies
                    .extend(states.into_iter().map(|(tally, end): (Tally, _)| tally.before(end)));
            }
        }
        let done = solutions.len();
        job.monitor.advance(done * k);
        if let left @ [_, ..] = &alphas[done..] {
            let start = solutions.last().map(|last| last.to_point(data.outputs.coefficients(d)));
            solutions.extend(
                job.path(data, None, spec, (Grid::Given(left), start), &mut |_, _| ())?.solutions,
            );
            let rest = parallel::try_queue(k, |target| {
                let own: Vec<_> =
                    solutions.iter().map(|whole| part(whole, data.outputs, target, d)).collect();
                let approximation =
                    Approximation::new(data.target(target), &*penalty, (&alphas, &own), job);
                let take = |index, z: &mut [f64]| {
                    let mut tally = Tally::default();
                    take(&mut tally, LeftOut { index, target, first: 0, z });
                    tally
                };
                let found = approximation.run(done, &take)?;
                Ok(found.into_iter().fold(Tally::default(), Tally::joined))
            })?;
            tallies.push(rest.into_iter().fold(Tally::default(), Tally::joined));
        }

        let path = Path { alphas: alphas.clone(), solutions, byproducts: Default::default() };
        let total = tallies.into_iter().fold(Tally::default(), Tally::joined);
        let (mut scores, mut predictions) = (Vec::new(), Vec::new());
        if let Wanted::Predictions(firsts, count) = wanted {
            predictions = filled(f64::NAN, k * count * n)?;
            for (index, target, first, z) in total.pieces {
                let out = &mut predictions[(target * count + index - firsts[target]) * n..];
                rows[first..].iter().zip(z).for_each(|(&row, z)| out[row] = z);
            }
        } else {
            let sums = |at: usize| total.sums.get(&(at / k, at % k)).copied().unwrap_or_default();
            scores = (0..alphas.len() * k).map(|at| scorers[at % k].scores(&sums(at))).collect();
        }
        Ok(Outcome { path: job.with_null_loss(data, path)?, scores, predictions })
    }
}

impl Tally {
    /// Without the alphas from this number on.
    fn before(mut self, end: usize) -> Self {
        self.sums.retain(|key, _| key.0 < end);
        self.pieces.retain(|piece| piece.0 < end);
        self
    }

    fn joined(mut self, other: Self) -> Self {
        other.sums.iter().for_each(|(key, sums)| self.sums.entry(*key).or_default().add(sums));
        self.pieces.extend(other.pieces);
        self
    }
}
