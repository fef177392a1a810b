//! Every fold of every candidate penalty, and its path on all rows, over one shared X.

use super::cox::fold_scores;
use super::folds::{Fold, Parts, in_fold};
use super::held_out::HeldOut;
use super::metric::Metric;
use super::relax::blend;
use crate::objective::{Data, GramSums, Outputs, PenaltySpec, Point, Subset};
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
    /// Once a fold is scored, only its last solution keeps its coefficients, unless the search keeps all.
    pub path: Path,
    /// For each alpha and target. Empty for the path on all rows, and without a metric.
    pub scores: Vec<f64>,
}

pub struct Search<'a> {
    pub data: Data<'a>,
    /// Before class weights, which training has and scoring does not.
    pub sample_weights: &'a [f64],
    pub folds: &'a [Fold<'a>],
    /// `None` leaves the scoring to the caller.
    pub metric: Option<Metric>,
    /// The shares below 1 that a relaxed lasso gives to the penalised fit.
    pub gammas: &'a [f64],
    pub keeps_folds: bool,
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
    /// For each candidate, the path on all rows and then that of each fold. Each is followed by its blends
    /// at the `gammas`.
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
        let found = parallel::try_queue(candidates.len() * paths, |task| {
            let (Candidate { spec, starts, .. }, position) =
                (&candidates[task / paths], task % paths);
            let (grid, start) = (Grid::Given(&grids[task / paths]), starts.get(position).cloned());
            let Some(number) = position.checked_sub(1) else {
                let sums = grams.as_ref().map(SharedGrams::of_all).transpose()?;
                let mut paths = self.paths(self.data, sums, spec, (grid, start))?;
                let first = self.job.with_null_loss(self.data, paths.remove(0))?;
                paths.insert(0, first);
                return Ok(paths
                    .into_iter()
                    .map(|path| Validated { path, scores: Vec::new() })
                    .collect());
            };
            self.validate(number, grams.as_ref(), spec, grid, start)
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// A path and its blends.
    fn paths(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        from: (Grid, Option<Point>),
    ) -> Result<Vec<Path>> {
        let kept = gram.as_ref().filter(|_| !self.gammas.is_empty()).cloned();
        let mut paths = vec![self.job.path(data, gram, spec, from, &mut |_, _| ())?];
        if !self.gammas.is_empty() {
            let refits = self.job.refits(data, kept, spec, &paths[0].solutions)?;
            for &gamma in self.gammas {
                paths.push(blend(
                    &paths[0],
                    &refits,
                    gamma,
                    data.outputs.coefficients(data.design.n_columns()),
                ));
            }
        }
        Ok(paths)
    }

    fn shared_grams(&self, candidates: &[Candidate]) -> Result<Option<SharedGrams>> {
        let design = self.data.design;
        let alphas: usize = candidates.iter().map(|candidate| candidate.grid.count()).sum();
        let most = most_gram_parts(&self.data, alphas, self.folds.len());
        let Some(most) = most.filter(|_| self.data.outputs == Outputs::One) else {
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
    ) -> Result<Vec<Validated>> {
        let fold = self.folds[number];
        let held_out = self
            .metric
            .map(|metric| {
                HeldOut::new(self.data, metric, (fold.test, self.sample_weights), number, self.job)
            })
            .transpose()?;
        let weights = fold.training_weights(self.sample_weights, self.data.targets)?;
        let sums = grams.map(|grams| grams.of_rows(fold.train)).transpose()?;
        let data = Data { weights: &weights, ..self.data };
        // Where rows can be viewed in place, the passes need not visit the held-out ones.
        let view = (sums.is_none() && data.timeline.is_none())
            .then(|| data.rows_with_weight())
            .and_then(|rows| Some((data.design.view_rows(&rows)?, Subset::new(data, &rows))));
        let data = view.as_ref().map_or(data, |(design, subset)| subset.data(&**design));
        let paths = self.paths(data, sums, spec, (grid, start)).map_err(|error| match error {
            Error::Invalid(cause) => in_fold(number, cause),
            other => other,
        })?;
        let test_sums = grams
            .filter(|_| held_out.is_some())
            .map(|grams| grams.of_rows(fold.test))
            .transpose()?;
        let scored = |mut path: Path| {
            let Some(held_out) = &held_out else {
                return Ok(Validated { path, scores: Vec::new() });
            };
            let quick = test_sums
                .as_ref()
                .and_then(|sums| held_out.scores_from_gram(sums, &path.solutions));
            let (rows, monitor) = ((self.sample_weights, fold.train), self.job.monitor);
            let scores = match (quick, data.timeline) {
                (Some(scores), _) => scores,
                (None, Some(timeline)) => {
                    fold_scores((self.data, timeline), rows, &path.solutions, monitor)?
                }
                (None, None) => held_out.scores(&path.solutions, monitor)?,
            };
            if !self.keeps_folds {
                path.solutions.iter_mut().rev().skip(1).for_each(Solution::drop_coefficients);
            }
            Ok(Validated { path, scores })
        };
        paths.into_iter().map(scored).collect()
    }
}
