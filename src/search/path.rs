//! One path: its grid, its starting point, and the form of the data that solves it soonest.

use super::PenaltySpec;
use super::kernel::Kernel;
use super::sample::start_from_sample;
use super::winsorise::window;
use crate::design::TileStore;
use crate::kernels::LANES;
use crate::kernels::matrix::LARGEST_FACTOR;
use crate::prox::Penalty;
use crate::runtime::{Monitor, Result};
use crate::solvers::{
    Data, DualAscent, GramDiagonal, GramSums, Newton, Outputs, Point, RowSums, Settings, Solution,
    Stop, Sums, Window, straight_beyond,
};

#[derive(Clone, Copy)]
pub enum Grid<'a> {
    /// They must not rise.
    Given(&'a [f64]),
    /// Evenly spaced in logarithm, from alpha_max down to `min_ratio` times it.
    Automatic { count: usize, min_ratio: f64 },
    /// alpha_max alone, even if it is 0.
    Start,
}

impl Grid<'_> {
    pub fn count(&self) -> usize {
        match *self {
            Self::Given(alphas) => alphas.len(),
            Self::Automatic { count, .. } => count,
            Self::Start => 1,
        }
    }

    fn alphas(&self, solver: &mut Newton) -> Result<Vec<f64>> {
        self.below(|| solver.grid_start())
    }

    /// Only a grid that needs alpha_max calls `start`.
    pub fn below(&self, start: impl FnOnce() -> Result<f64>) -> Result<Vec<f64>> {
        Ok(match *self {
            Self::Given(alphas) => alphas.to_vec(),
            Self::Start => vec![start()?],
            Self::Automatic { count, min_ratio } => {
                // Where no column helps at all, every alpha gives the same model.
                let start = Some(start()?).filter(|start| start.is_normal()).unwrap_or(1.0);
                (0..count)
                    .map(|k| start * min_ratio.powf(k as f64 / (count - 1).max(1) as f64))
                    .collect()
            }
        })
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
    let small = d * d <= data.design.stored() as f64 / 2.0 && d <= LARGEST_FACTOR as f64;
    data.loss.is_quadratic()
        && small
        && d * d * (costs.gram_entry / 2.0 + 1.0) <= passes * costs.pass
}

/// For a ridge under a piecewise loss: its inverse weights, and the passes that dual ascent may take
/// before it has cost about what Newton's method would.
fn dual_ascent_budget(data: &Data, penalty: &dyn Penalty) -> Option<(Vec<f64>, f64)> {
    let pieces = data.loss.pieces().filter(|pieces| !pieces.is_walled())?;
    let (costs, d) = (data.design.costs(), data.design.n_columns() as f64);
    let matrix = d * d * (costs.gram_entry / 2.0 + 2.0 + 0.006 * d) / costs.pass;
    let passes =
        if pieces.has_kink() { 12.0 * (3.0 + matrix.min(200.0)) } else { matrix.min(40.0) };
    Some((penalty.inverse_ridge_weights()?, passes))
        .filter(|_| matrix >= if pieces.has_kink() { 4.0 } else { 25.0 })
}

/// Gets each final solution and its index, in order; it may take the coefficients.
pub type Retire<'a> = &'a mut dyn FnMut(usize, &mut Solution);

/// What every path of a call shares.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub settings: Settings,
    pub monitor: &'a Monitor<'a>,
}

fn window_of(data: &Data) -> Option<Window> {
    straight_beyond(data.loss).and_then(|straight| window(data.spread(), straight))
}

fn build_penalty(
    data: Data,
    gram: Option<&GramSums>,
    spec: &PenaltySpec,
) -> Result<Box<dyn Penalty>> {
    // Only the rows tell a constant column from one whose squares underflow.
    let usable = |sums: &GramDiagonal| sums.moments.iter().all(|moment| moment[1] > 0.0);
    let moments = || gram.map(GramSums::diagonal).filter(usable).map_or_else(|| data.moments(), Ok);
    spec.build(data.design.n_columns(), data.intercept, moments)
}

impl Job<'_> {
    fn grid_values(
        &self,
        data: Data,
        gram: Option<GramSums>,
        penalty: &dyn Penalty,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        let mut sums: Box<dyn Sums> = match (grid, gram) {
            (Grid::Given(alphas), _) => return Ok(alphas.to_vec()),
            (_, Some(gram)) => Box::new(gram),
            (_, None) => Box::new(RowSums::new(data, self.monitor)?),
        };
        self.alphas_of(&mut *sums, penalty, grid)
    }

    pub fn alphas_of(
        &self,
        sums: &mut dyn Sums,
        penalty: &dyn Penalty,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        grid.alphas(&mut Newton::new(sums, penalty, None, self.settings, self.monitor)?)
    }

    pub(super) fn alphas(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        // Building the penalty may take a pass, which given alphas do not need.
        if let Grid::Given(alphas) = grid {
            return Ok(alphas.to_vec());
        }
        match data.outputs {
            Outputs::One => {
                let penalty = build_penalty(data, gram.as_ref(), spec)?;
                let near = window_of(&data).map(|window| data.winsorised(window));
                let data = Data { targets: near.as_deref().unwrap_or(data.targets), ..data };
                self.grid_values(data, gram, &*penalty, grid)
            }
            Outputs::Separate(classes) => self.separate_alphas(data, classes, spec, grid),
            Outputs::Joint(classes) => {
                self.with_multinomial(data, classes, spec, grid, |sums, _, joint| {
                    self.alphas_of(sums, &*joint.penalty, grid)
                })
            }
        }
    }

    pub fn solve(
        &self,
        sums: &mut dyn Sums,
        penalty: &dyn Penalty,
        grid: Grid,
        start: Option<Point>,
        retire: Retire,
    ) -> Result<Path> {
        let warm = match grid {
            Grid::Given(&[first, ..]) => start.map(|point| (point, first)),
            _ => None,
        };
        let mut solver = Newton::new(sums, penalty, warm, self.settings, self.monitor)?;
        let alphas = grid.alphas(&mut solver)?;
        Ok(Path { solutions: solver.solve(&alphas, retire)?, alphas })
    }

    fn on_rows(
        &self,
        data: Data,
        penalty: &dyn Penalty,
        grid: Grid,
        start: Option<Point>,
        retire: Retire,
    ) -> Result<Path> {
        let start = match (start, grid) {
            (None, Grid::Given(&[alpha])) => start_from_sample(data, penalty, alpha, self.monitor)?,
            (start, _) => start,
        };
        self.solve(&mut RowSums::new(data, self.monitor)?, penalty, grid, start, retire)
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
        match data.outputs {
            Outputs::One => (),
            Outputs::Separate(classes) => {
                return self.separate_path(data, classes, spec, grid, start, retire);
            }
            Outputs::Joint(classes) => {
                return self.with_multinomial(data, classes, spec, grid, |sums, frame, joint| {
                    self.joint_path(sums, (frame, joint), grid, start, retire)
                });
            }
        }
        let mut finish = |index: usize, solution: &mut Solution| {
            retire(index, solution);
            self.monitor.advance(1);
        };
        if let Some(window) = window_of(&data) {
            let solve = |window, job: Job| {
                let data = Data { targets: &data.winsorised(window), ..data };
                job.single_path(data, None, spec, grid, start.clone(), &mut |_, _| ())
            };
            let wild_sums = |window, found: &Solution| {
                data.wild_sums(window, &found.to_point(data.design.n_columns()), self.monitor)
            };
            if let Some(mut path) = self.winsorised(window, solve, wild_sums)? {
                path.solutions.iter_mut().enumerate().for_each(|(index, own)| finish(index, own));
                return Ok(path);
            }
        }
        self.single_path(data, gram, spec, grid, start, &mut finish)
    }

    /// Of one output. A Gram or kernel matrix holds only half the digits of X. The rows take over from
    /// the first alpha that needs more, as an unpenalised fit always does.
    fn single_path(
        &self,
        data: Data,
        mut gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
        mut start: Option<Point>,
        finish: Retire,
    ) -> Result<Path> {
        let penalised = spec.is_penalised(grid);
        if gram.is_none() && penalised && gram_pays(&data, grid.count()) {
            gram = GramSums::of_parts(&data, 1, |_, _| true, self.monitor)?.pop();
        }
        let penalty = &*build_penalty(data, gram.as_ref(), spec)?;
        if !penalised {
            return self.on_rows(data, penalty, grid, start, finish);
        }

        let (mut solutions, mut doubtful) = (Vec::new(), None);
        let mut take = |mut solution: Solution| {
            if solution.stop == Stop::Stalled {
                doubtful = Some(solution.to_point(data.design.n_columns()));
            } else {
                finish(solutions.len(), &mut solution);
                solutions.push(solution);
            }
            doubtful.is_none()
        };
        let positive = |alphas: &[f64]| alphas.partition_point(|&alpha| alpha > 0.0);
        let alphas = if let Some(mut gram) = gram {
            let path = self.solve(&mut gram, penalty, grid, start.take(), &mut |_, _| ())?;
            path.solutions.into_iter().take(positive(&path.alphas)).all(take);
            path.alphas
        } else if let Some(kernel) = Kernel::new(data, penalty, grid.count(), self.monitor)? {
            let alphas = self.grid_values(data, None, penalty, grid)?;
            kernel.solve(&alphas[..positive(&alphas)], self.settings, self.monitor, &mut take)?;
            alphas
        } else if let Some((weights, passes)) = dual_ascent_budget(&data, penalty) {
            let (alphas, mut store) =
                (self.grid_values(data, None, penalty, grid)?, TileStore::default());
            let mut ascent = DualAscent::new(data, weights, &mut store, self.monitor)?;
            for &alpha in &alphas[..positive(&alphas)] {
                let Some(solution) = ascent.solve(alpha, self.settings, passes)? else { break };
                take(solution);
            }
            alphas
        } else {
            return self.on_rows(data, penalty, grid, start, finish);
        };
        if let (done, rest @ [first, ..]) = alphas.split_at(solutions.len()) {
            let start = doubtful.filter(|_| *first > 0.0);
            let mut finish = |index, solution: &mut Solution| finish(done.len() + index, solution);
            solutions.extend(
                self.on_rows(data, penalty, Grid::Given(rest), start, &mut finish)?.solutions,
            );
        }
        Ok(Path { alphas, solutions })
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
