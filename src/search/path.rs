//! One path: the grid, the source of the sums, and the starting point.

use super::PenaltySpec;
use super::sample::start_from_sample;
use crate::kernels::LANES;
use crate::prox::Penalty;
use crate::runtime::{Monitor, Result};
use crate::solvers::{
    Data, GramDiagonal, GramSums, Newton, Point, RowSums, Settings, Solution, Stop, Sums,
};

#[derive(Clone, Copy)]
pub enum Grid<'a> {
    /// They must not rise.
    Given(&'a [f64]),
    /// Evenly spaced in logarithm, from alpha_max down to `min_ratio` times it.
    Automatic { count: usize, min_ratio: f64 },
}

impl Grid<'_> {
    pub fn count(&self) -> usize {
        match *self {
            Self::Given(alphas) => alphas.len(),
            Self::Automatic { count, .. } => count,
        }
    }

    fn alphas(&self, solver: &Newton) -> Vec<f64> {
        match *self {
            Self::Given(alphas) => alphas.to_vec(),
            Self::Automatic { count, min_ratio } => {
                // Where no column helps at all, every alpha gives the same model.
                let start =
                    Some(solver.grid_start()).filter(|start| start.is_normal()).unwrap_or(1.0);
                (0..count)
                    .map(|k| start * min_ratio.powf(k as f64 / (count - 1).max(1) as f64))
                    .collect()
            }
        }
    }
}

pub struct Path {
    pub alphas: Vec<f64>,
    pub solutions: Vec<Solution>,
}

/// Whether one Gram matrix of all columns costs less than the passes that `alphas` fits would take.
pub(super) fn gram_pays(data: &Data, alphas: usize) -> bool {
    let (costs, d) = (data.design.costs(), data.design.n_columns() as f64);
    let passes = 4.0 + 2.0 * (alphas / LANES) as f64;
    let small = d * d <= data.design.stored() as f64 / 2.0 && d <= 4096.0;
    data.loss.is_quadratic()
        && small
        && d * d * (costs.gram_entry / 2.0 + 1.0) <= passes * costs.pass
}

/// Gets each final solution and its index, in order; it may take the coefficients.
type Retire<'a> = &'a mut dyn FnMut(usize, &mut Solution);

/// What every path of a call shares.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub settings: Settings,
    pub monitor: &'a Monitor<'a>,
}

impl Job<'_> {
    /// Calls `work` with a solver that reads `gram` if there is one, and otherwise the rows.
    fn with_solver<T>(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        warm: impl FnOnce(&dyn Penalty) -> Result<Option<(Point, f64)>>,
        work: impl FnOnce(Newton) -> Result<T>,
    ) -> Result<T> {
        // Only the rows tell a constant column from one whose squares underflow.
        let usable = |sums: &GramDiagonal| sums.moments.iter().all(|moment| moment[1] > 0.0);
        let moments = || {
            gram.as_ref().map(GramSums::diagonal).filter(usable).map_or_else(|| data.moments(), Ok)
        };
        let penalty = spec.build(data.design.n_columns(), data.intercept, moments)?;
        let warm = warm(&*penalty)?;
        let mut sums: Box<dyn Sums> = match gram {
            Some(gram) => Box::new(gram),
            None => Box::new(RowSums::new(data, self.monitor)?),
        };
        work(Newton::new(&mut *sums, &*penalty, warm, self.settings, self.monitor)?)
    }

    pub(super) fn alphas(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        match grid {
            Grid::Given(alphas) => Ok(alphas.to_vec()),
            Grid::Automatic { .. } => {
                self.with_solver(data, gram, spec, |_| Ok(None), |solver| Ok(grid.alphas(&solver)))
            }
        }
    }

    fn solve(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
        start: Option<Point>,
        retire: Retire,
    ) -> Result<Path> {
        let warm = |penalty: &dyn Penalty| {
            let Grid::Given(&[first, ref rest @ ..]) = grid else { return Ok(None) };
            let start = match start {
                None if rest.is_empty() => start_from_sample(data, penalty, first, self.monitor)?,
                start => start,
            };
            Ok(start.map(|point| (point, first)))
        };
        self.with_solver(data, gram, spec, warm, |solver| {
            let alphas = grid.alphas(&solver);
            Ok(Path { solutions: solver.solve(&alphas, retire)?, alphas })
        })
    }

    /// `gram` is that of these rows, if the caller has it.
    pub(super) fn path(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
        start: Option<Point>,
        retire: Retire,
    ) -> Result<Path> {
        // Unpenalised fits need all the digits, and only the rows have them.
        let unpenalised = spec.l1_ratio.is_none() || matches!(grid, Grid::Given([0.0, ..]));
        let mut finish = |index: usize, solution: &mut Solution| {
            retire(index, solution);
            self.monitor.advance(1);
        };
        if unpenalised || (gram.is_none() && !gram_pays(&data, grid.count())) {
            return self.solve(data, None, spec, grid, start, &mut finish);
        }
        let gram = match gram {
            Some(gram) => gram,
            None => GramSums::of_parts(&data, 1, |_, _| true, self.monitor)?.remove(0),
        };
        let mut path = self.solve(data, Some(gram), spec, grid, start, &mut |_, _| ())?;
        let needs_rows =
            |k: &usize| path.solutions[*k].stop == Stop::Stalled || path.alphas[*k] == 0.0;
        if let Some(first) = (0..path.alphas.len()).find(needs_rows) {
            let start = (path.alphas[first] > 0.0)
                .then(|| path.solutions[first].to_point(data.design.n_columns()));
            let rest = Grid::Given(&path.alphas[first..]);
            path.solutions.truncate(first);
            path.solutions
                .extend(self.solve(data, None, spec, rest, start, &mut |_, _| ())?.solutions);
        }
        path.solutions.iter_mut().enumerate().for_each(|(index, solution)| finish(index, solution));
        Ok(path)
    }
}

/// Writes each alpha's coefficients to its own one of `rows`, which hold zeros, as the path goes.
/// The returned solutions have none.
pub fn fit_path(
    data: Data,
    spec: &PenaltySpec,
    grid: Grid,
    start: Option<Point>,
    rows: &mut [&mut [f64]],
    job: Job,
) -> Result<Path> {
    data.check_weightless_rows()?;
    job.path(data, None, spec, grid, start, &mut |index, solution| {
        solution.scatter(rows[index]);
        solution.drop_coefficients();
    })
}
