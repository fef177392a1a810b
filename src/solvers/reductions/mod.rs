//! A path of one output, on the form of the data that the [`Plan`] names.
//!
//! A Gram or kernel matrix holds only half the digits of X. The rows take over from the first alpha that
//! needs more, as an unpenalised fit always does.

pub mod absorb;
mod kernel;
mod multi_task;
mod ridge;
mod subsample;
mod targets;

use kernel::Kernel;
pub use multi_task::MultiTask;
pub use ridge::{LeftOut, Ridge};
pub use targets::Deviations;

use super::dual_ascent::DualAscent;
use super::plan::{self, Plan};
use super::{Byproducts, Grid, Job, Path, PathSolver, Retire, Solution, Stop};
use crate::design::TileStore;
use crate::objective::{Data, GramSums, PenaltySpec, Point, RowSums, Sums};
use crate::prox::Penalty;
use crate::runtime::Result;

fn build_penalty(
    data: Data,
    gram: Option<&GramSums>,
    spec: &PenaltySpec,
) -> Result<Box<dyn Penalty>> {
    // Only the rows tell a constant column from one whose squares underflow.
    let moments = || match gram.map(Sums::diagonal).transpose()? {
        Some(sums) if sums.moments.iter().all(|moment| moment[1] > 0.0) => Ok(sums),
        _ => data.moments(),
    };
    spec.build(data.design.n_columns(), data.intercept, moments)
}

impl Job<'_> {
    /// A path on these sums, and on their rows if those are in memory.
    pub fn solve<'s>(
        &'s self,
        sums: (&'s mut dyn Sums, Option<Data<'s>>),
        penalty: &'s dyn Penalty,
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        let warm = if let Grid::Given(&[first, ..]) = grid {
            start.map(|point| (point, first))
        } else {
            None
        };
        PathSolver::new(sums, penalty, warm, *self)?.solve(grid, retire)
    }

    /// The values of a grid. `gram` is that of these rows, if the caller has it.
    pub fn single_alphas(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        let penalty = build_penalty(data, gram.as_ref(), spec)?;
        self.alphas_under(data, gram, &*penalty, grid)
    }

    fn alphas_under(
        &self,
        data: Data,
        gram: Option<GramSums>,
        penalty: &dyn Penalty,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        if let Grid::Given(alphas) = grid {
            return Ok(alphas.to_vec());
        }
        let mut sums: Box<dyn Sums> = match gram {
            Some(gram) => Box::new(gram),
            None => Box::new(RowSums::new(data, self.monitor)?),
        };
        PathSolver::new((&mut *sums, Some(data)), penalty, None, *self)?.alphas(grid)
    }

    fn on_rows(
        &self,
        data: Data,
        penalty: &dyn Penalty,
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        self.monitor.log(|| format!("data: {}", Plan::Rows));
        let start = match (start, grid) {
            (None, Grid::Given(&[alpha])) => subsample::start(data, penalty, alpha, self.monitor)?,
            (start, _) => start,
        };
        self.solve(
            (&mut RowSums::new(data, self.monitor)?, Some(data)),
            penalty,
            (grid, start),
            retire,
        )
    }

    pub fn single_path(
        &self,
        data: Data,
        mut gram: Option<GramSums>,
        spec: &PenaltySpec,
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        let is_penalised = spec.is_penalised() && !grid.is_zero();
        if gram.is_none() && is_penalised && plan::gram_pays(&data, grid.count()) {
            gram = Some(GramSums::of_all(&data, self.monitor)?);
        }
        let penalty = &*build_penalty(data, gram.as_ref(), spec)?;
        let form = plan::ridge::for_path(&data, penalty, grid.count(), gram.is_some());
        let Some(form) = form.filter(|_| is_penalised) else {
            return self.iterate(data, gram, (penalty, is_penalised), (grid, start), retire);
        };
        let alphas = self.alphas_under(data, gram.clone(), penalty, grid)?;
        let ridge = Ridge::new(data, penalty.terms(), (form, gram.as_ref()), *self)?;
        let (mut solutions, null_loss) = (ridge.solve(&alphas)?, Some(ridge.null_loss()));
        drop(ridge);
        let (done, d) = (solutions.len(), data.design.n_columns());
        let start = solutions.last().map(|last| last.to_point(d)).or(start);
        solutions.iter_mut().enumerate().for_each(|(index, solution)| retire(index, solution));
        if let left @ [first, ..] = &alphas[done..] {
            let mut retire = |index, solution: &mut Solution| retire(done + index, solution);
            let rest = self.iterate(
                data,
                gram,
                (penalty, *first > 0.0),
                (Grid::Given(left), start),
                &mut retire,
            );
            solutions.extend(rest?.solutions);
        }
        Ok(Path { alphas, solutions, byproducts: Byproducts { null_loss, gram: None } })
    }

    /// One alpha, or one block of them, after another.
    fn iterate(
        &self,
        data: Data,
        gram: Option<GramSums>,
        (penalty, is_penalised): (&dyn Penalty, bool),
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        let plan = Plan::new(&data, penalty, grid.count(), gram.is_some());
        if !is_penalised || plan == Plan::Rows {
            return self.on_rows(data, penalty, (grid, start), retire);
        }
        self.monitor.log(|| format!("data: {plan}"));

        let (mut solutions, mut doubtful, mut null_loss) = (Vec::new(), None, None);
        let mut take = |mut solution: Solution| {
            if solution.stop == Stop::Stalled {
                doubtful = Some(solution.to_point(data.design.n_columns()));
            } else {
                retire(solutions.len(), &mut solution);
                solutions.push(solution);
            }
            doubtful.is_none()
        };
        let positive = |alphas: &[f64]| alphas.partition_point(|&alpha| alpha > 0.0);
        let alphas = if let Some(mut gram) = gram {
            let path = self.solve((&mut gram, None), penalty, (grid, start), &mut |_, _| ())?;
            null_loss = path.byproducts.null_loss;
            path.solutions.into_iter().take(positive(&path.alphas)).all(take);
            path.alphas
        } else {
            let alphas = self.alphas_under(data, None, penalty, grid)?;
            let (own, weights) = (
                &alphas[..positive(&alphas)],
                penalty.inverse_ridge_weights().expect("it is a ridge"),
            );
            if let Plan::DualAscent { passes } = plan {
                let mut store = TileStore::default();
                let mut ascent = DualAscent::new(data, weights, &mut store, self.monitor)?;
                for &alpha in own {
                    let Some(solution) = ascent.solve(alpha, self.settings, passes)? else { break };
                    take(solution.under(penalty, alpha));
                }
            } else if let Some(kernel) = Kernel::new(data, weights, self.monitor)? {
                kernel.solve(own, *self, &mut take)?;
            }
            alphas
        };
        if let (done, left @ [first, ..]) = alphas.split_at(solutions.len()) {
            let start = doubtful.filter(|_| *first > 0.0);
            let mut retire = |index, solution: &mut Solution| retire(done.len() + index, solution);
            solutions.extend(
                self.on_rows(data, penalty, (Grid::Given(left), start), &mut retire)?.solutions,
            );
        }
        Ok(Path { alphas, solutions, byproducts: Byproducts { null_loss, gram: None } })
    }
}
