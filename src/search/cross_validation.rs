//! Every fold of every candidate penalty, and its path on all rows, over one shared X.

use super::folds::{Fold, Parts, in_fold};
use super::metric::{HeldOut, Metric};
use crate::objective::{Data, GramSums, PenaltySpec, Point, Subset};
use crate::runtime::{Error, Result, parallel};
use crate::solvers::plan::most_gram_parts;
use crate::solvers::{Grid, Job, Path, Solution};

pub struct Candidate<'a> {
    pub spec: PenaltySpec<'a>,
    pub grid: Grid<'a>,
    /// Empty, or a start for the path on all rows and then for each fold.
    pub starts: Vec<Point>,
}

/// One path of a search.
pub struct Validated {
    /// Once a fold is scored, only its last solution keeps its coefficients.
    pub path: Path,
    /// Empty for the path on all rows, and without a metric.
    pub scores: Vec<f64>,
}

pub struct Search<'a> {
    pub data: Data<'a>,
    /// Before class weights, which training has and scoring does not.
    pub sample_weights: &'a [f64],
    pub folds: &'a [Fold<'a>],
    /// `None` leaves the scoring to the caller.
    pub metric: Option<Metric>,
    pub job: Job<'a>,
}

/// For least squares, the Gram matrices of disjoint parts, which add up to that of any fold.
struct SharedGrams {
    parts: Parts,
    sums: Vec<GramSums>,
}

impl SharedGrams {
    fn of_rows(&self, rows: &[usize]) -> Result<GramSums> {
        GramSums::union(&self.parts.covering(rows, &self.sums))
    }

    fn of_all(&self) -> Result<GramSums> {
        GramSums::union(&self.sums.iter().collect::<Vec<_>>())
    }
}

impl Search<'_> {
    /// For each candidate, the path on all rows and then that of each fold.
    pub fn run(&self, candidates: &[Candidate]) -> Result<Vec<Validated>> {
        self.folds
            .iter()
            .enumerate()
            .try_for_each(|(number, fold)| fold.check(number, self.sample_weights))?;
        self.data.check_weightless_rows()?;
        let grams = self.shared_grams(candidates)?;
        let grids = parallel::try_queue(candidates.len(), |k| {
            let Candidate { spec, grid, .. } = &candidates[k];
            self.job.alphas(
                self.data,
                grams.as_ref().map(SharedGrams::of_all).transpose()?,
                spec,
                *grid,
            )
        })?;
        let paths = self.folds.len() + 1;
        parallel::try_queue(candidates.len() * paths, |task| {
            let (Candidate { spec, starts, .. }, position) =
                (&candidates[task / paths], task % paths);
            let (grid, start) = (Grid::Given(&grids[task / paths]), starts.get(position).cloned());
            let Some(number) = position.checked_sub(1) else {
                let sums = grams.as_ref().map(SharedGrams::of_all).transpose()?;
                return Ok(Validated {
                    path: self.job.path(self.data, sums, spec, (grid, start), &mut |_, _| ())?,
                    scores: Vec::new(),
                });
            };
            self.validate(number, grams.as_ref(), spec, grid, start)
        })
    }

    fn shared_grams(&self, candidates: &[Candidate]) -> Result<Option<SharedGrams>> {
        let design = self.data.design;
        let alphas: usize = candidates.iter().map(|candidate| candidate.grid.count()).sum();
        let Some(most) = most_gram_parts(&self.data, alphas, self.folds.len()) else {
            return Ok(None);
        };
        // Splits that overlap freely make too many parts; each fold then forms its own matrix.
        let Some(parts) = Parts::find(self.folds, design.n_rows(), most)? else { return Ok(None) };
        let holds = |part: usize, row: usize| parts.of_row[row] as usize == part;
        let sums = GramSums::of_parts(&self.data, parts.count, holds, self.job.monitor)?;
        Ok(Some(SharedGrams { parts, sums }))
    }

    fn validate(
        &self,
        number: usize,
        grams: Option<&SharedGrams>,
        spec: &PenaltySpec,
        grid: Grid,
        start: Option<Point>,
    ) -> Result<Validated> {
        let fold = self.folds[number];
        let held_out = self
            .metric
            .map(|metric| HeldOut::new(self.data, metric, fold.test, self.sample_weights, number))
            .transpose()?;
        let weights = fold.training_weights(self.sample_weights, self.data.targets)?;
        let sums = grams.map(|grams| grams.of_rows(fold.train)).transpose()?;
        let data = Data { weights: &weights, ..self.data };
        // Where rows can be viewed in place, the passes need not visit the held-out ones.
        let view = sums
            .is_none()
            .then(|| data.rows_with_weight())
            .and_then(|rows| Some((data.design.view_rows(&rows)?, Subset::new(data, &rows))));
        let data = view.as_ref().map_or(data, |(design, subset)| subset.data(&**design));
        let mut path =
            self.job.path(data, sums, spec, (grid, start), &mut |_, _| ()).map_err(|error| {
                match error {
                    Error::Invalid(cause) => in_fold(number, cause),
                    other => other,
                }
            })?;
        let Some(held_out) = held_out else { return Ok(Validated { path, scores: Vec::new() }) };

        let test_sums = grams.map(|grams| grams.of_rows(fold.test)).transpose()?;
        let scores =
            match test_sums.and_then(|sums| held_out.scores_from_gram(&sums, &path.solutions)) {
                Some(scores) => scores,
                None => held_out.scores(&path.solutions, self.job.monitor)?,
            };
        path.solutions.iter_mut().rev().skip(1).for_each(Solution::drop_coefficients);
        Ok(Validated { path, scores })
    }
}
