//! Paths for several targets, whose losses add up. A solution holds each target's coefficients and then
//! its intercept.

use super::classes::{join_classes, own_start};
use crate::design::{Centred, Repeated};
use crate::kernels::dot;
use crate::objective::{Data, GramDiagonal, GramSums, Outputs, PenaltySpec, Point, RowSums};
use crate::prox::{Penalty, Term};
use crate::runtime::{Result, parallel};
use crate::solvers::curvature::PASS_ROUNDING;
use crate::solvers::reductions::{Deviations, MultiTask, Ridge};
use crate::solvers::{Byproducts, Grid, Job, Path, PathSolver, Solution, plan};

/// What the ways of solving share.
struct Targets<'a> {
    data: Data<'a>,
    spec: &'a PenaltySpec<'a>,
    job: Job<'a>,
    moments: GramDiagonal,
    /// Zeros without an intercept.
    means: Vec<f64>,
    /// On all targets' coefficients if it `is_joint`, and else on one target's.
    penalty: Box<dyn Penalty>,
    is_joint: bool,
}

impl<'a> Targets<'a> {
    fn new(data: Data<'a>, spec: &'a PenaltySpec, job: Job<'a>) -> Result<Self> {
        let (moments, d) = (data.moments()?, data.design.n_columns());
        let means = if data.intercept { moments.means() } else { vec![0.0; d] };
        let is_joint = spec.blocks.iter().any(|own| own.joins_classes && !own.blocks.is_empty());
        let penalty = match is_joint {
            true => {
                spec.for_targets((d, data.outputs.size()), data.intercept, || data.moments())?
            }
            false => spec.build(d, data.intercept, || data.moments())?,
        };
        Ok(Self { data, spec, job, moments, means, penalty, is_joint })
    }

    fn centred(&self) -> Centred<'_> {
        Centred { design: self.data.design, means: &self.means }
    }

    fn alphas(&self, grid: Grid) -> Result<Vec<f64>> {
        let (data, d, k) = (self.data, self.means.len(), self.data.outputs.size());
        let is_zero =
            |term: &Term| term.null_value() == 0.0 && (term.is_penalised() || term.is_fixed());
        let has_formula =
            self.penalty.terms()[..d].iter().all(is_zero) && !self.penalty.has_free_level();
        grid.below(|| {
            let starts = if data.loss.is_quadratic() && has_formula {
                // At the null model the gradient is -X' S y, for all targets in one pass.
                let sums = Deviations::new(&data)?.sums(self.centred(), self.job.monitor)?;
                let gradient = |t: usize| {
                    let own =
                        sums.cross.row(t).iter().enumerate().map(move |(j, &cross)| (j, -cross));
                    let rounding = |j: usize| {
                        PASS_ROUNDING * (sums.squares[t] * self.moments.moments[j][1]).sqrt()
                    };
                    own.map(|(j, g)| if g.abs() < rounding(j) { 0.0 } else { g })
                        .chain([0.0])
                        .collect::<Vec<_>>()
                };
                match self.is_joint {
                    true => {
                        vec![self.penalty.grid_start(&Vec::from_iter((0..k).flat_map(gradient)))]
                    }
                    false => (0..k).map(|t| self.penalty.grid_start(&gradient(t)[..d])).collect(),
                }
            } else if self.is_joint {
                self.as_one(|one, _| {
                    let near = one.near_targets();
                    let one = Data { targets: near.as_deref().unwrap_or(one.targets), ..one };
                    let sums = &mut RowSums::new(one, self.job.monitor)?;
                    let start = PathSolver::new((sums, Some(one)), &*self.penalty, None, self.job)?
                        .alphas(Grid::Start)?;
                    Ok(vec![start[0] * k as f64])
                })?
            } else {
                parallel::try_queue(k, |t| {
                    self.job.alphas(data.target(t), None, self.spec, Grid::Start)
                })?
                .concat()
            };
            Ok(starts.into_iter().fold(0.0, f64::max))
        })
    }

    /// Runs `work` on the targets as one, whose loss is the mean of theirs. It also gets their null models'
    /// intercepts, which the offsets hold so that the solver starts from them.
    fn as_one<T>(&self, work: impl FnOnce(Data, &[f64]) -> Result<T>) -> Result<T> {
        let (data, k) = (self.data, self.data.outputs.size());
        let levels =
            parallel::try_queue(k, |t| Ok(self.job.null_model(data.target(t))?.intercept))?;
        let offset = |row: usize| data.offsets.map_or(0.0, |offsets| offsets[row]);
        let rows = 0..data.weights.len();
        let offsets: Vec<f64> =
            levels.iter().flat_map(|level| rows.clone().map(move |i| level + offset(i))).collect();
        let weights = Vec::from_iter(data.weights.iter().map(|weight| weight / k as f64)).repeat(k);
        let design =
            Repeated::new(data.design, (self.means.clone(), self.moments.centres.clone()), k);
        let (design, offsets) = (&design, Some(&offsets[..]));
        work(
            Data {
                design,
                weights: &weights,
                offsets,
                intercept: false,
                outputs: Outputs::One,
                ..data
            },
            &levels,
        )
    }

    /// Adds `sign` times each target's null intercept, less its prediction at the means.
    fn shift(&self, point: &mut Point, levels: &[f64], sign: f64) {
        for (own, level) in point.coef.chunks_exact_mut(self.means.len() + 1).zip(levels) {
            own[self.means.len()] += sign * (level - dot(&self.means, &own[..self.means.len()]));
        }
    }

    fn jointly(&self, alphas: &[f64], mut start: Option<Point>) -> Result<Path> {
        let (k, all) =
            (self.data.outputs.size() as f64, Vec::from_iter(0..self.penalty.terms().len()));
        let shares: Vec<f64> = alphas.iter().map(|alpha| alpha / k).collect();
        self.as_one(|one, levels| {
            start.iter_mut().for_each(|point| self.shift(point, levels, -1.0));
            let solve = |one: Data, job: Job| {
                let (sums, from) =
                    (&mut RowSums::new(one, job.monitor)?, (Grid::Given(&shares), start.clone()));
                job.solve((sums, Some(one)), &*self.penalty, from, &mut |_, _| ())
            };
            let mut path =
                self.job.without_outliers(one, solve)?.map_or_else(|| solve(one, self.job), Ok)?;
            for own in &mut path.solutions {
                let mut point = own.to_point(all.len());
                self.shift(&mut point, levels, 1.0);
                let [objective, penalty, scale] =
                    [own.objective, own.penalty, own.scale].map(|mean| k * mean);
                *own = Solution { objective, penalty, scale, ..own.moved_to(&point, &all) };
            }
            self.job.monitor.advance(alphas.len() * k as usize);
            Ok(path)
        })
    }

    fn separately(&self, alphas: &[f64], start: Option<Point>) -> Result<Path> {
        let (data, k, d) = (self.data, self.data.outputs.size(), self.means.len());
        let mut shared = None;
        if self.spec.is_penalised()
            && alphas[0] > 0.0
            && plan::gram_pays(&data, 4 * k * alphas.len())
        {
            let sums = Deviations::new(&data)?.sums(self.centred(), self.job.monitor)?;
            shared = Some((GramSums::of_all(&data.target(0), self.job.monitor)?, sums));
        }
        let paths = parallel::try_queue(k, |t| {
            let gram = shared.as_ref().map(|(gram, sums)| sums.gram_for(gram, t));
            let from = (Grid::Given(alphas), own_start(&start, t, d));
            self.job.path(data.target(t), gram, self.spec, from, &mut |_, _| ())
        })?;
        Ok(join_classes(&paths.iter().collect::<Vec<_>>(), d))
    }

    /// The first alphas' solutions, by a method for least squares that takes all targets at once.
    fn at_once(&self, alphas: &[f64]) -> Result<Vec<Solution>> {
        let (data, job) = (self.data, self.job);
        if self.is_joint {
            let method = MultiTask::new(data, (&*self.penalty, &self.moments), &self.means, job)?;
            return method.map_or(Ok(Vec::new()), |method| method.solve(alphas));
        }
        match plan::ridge::for_path(&data, &*self.penalty, alphas.len(), false) {
            Some(form) => Ridge::new(data, self.penalty.terms(), (form, None), job)?.solve(alphas),
            None => Ok(Vec::new()),
        }
    }
}

impl Job<'_> {
    pub(super) fn targets_alphas(
        &self,
        data: Data,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        Targets::new(data, spec, *self)?.alphas(grid)
    }

    pub(super) fn targets_path(
        &self,
        data: Data,
        spec: &PenaltySpec,
        (grid, start): (Grid, Option<Point>),
    ) -> Result<Path> {
        let targets = Targets::new(data, spec, *self)?;
        let (alphas, len) = (targets.alphas(grid)?, data.outputs.coefficients(targets.means.len()));
        let mut solutions = targets.at_once(&alphas)?;
        self.monitor.advance(solutions.len() * data.outputs.size());
        if let left @ [_, ..] = &alphas[solutions.len()..] {
            let start = solutions.last().map(|last| last.to_point(len)).or(start);
            let path = if targets.is_joint {
                targets.jointly(left, start)
            } else {
                targets.separately(left, start)
            };
            solutions.extend(path?.solutions);
        }
        Ok(Path { alphas, solutions, byproducts: Byproducts::default() })
    }
}
