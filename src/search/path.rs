//! One path in memory, for any number of outputs.

use super::winsorise::window;
use crate::objective::{Data, GramSums, Outputs, PenaltySpec, Point, Window, linear_beyond};
use crate::runtime::Result;
use crate::solvers::{Grid, Job, Path, PathSolver, Retire, Solution};

fn window_of(data: &Data) -> Option<Window> {
    linear_beyond(data.loss).and_then(|linear| window(data.spread(), linear))
}

impl Job<'_> {
    /// The values of a grid. `gram` is that of these rows, if the caller has it.
    pub(super) fn alphas(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        match (grid, data.outputs) {
            (Grid::Given(alphas), _) => Ok(alphas.to_vec()),
            (_, Outputs::One) => {
                let near = window_of(&data).map(|window| data.winsorised(window));
                let data = Data { targets: near.as_deref().unwrap_or(data.targets), ..data };
                self.single_alphas(data, gram, spec, grid)
            }
            (_, Outputs::Separate(classes)) => self.separate_alphas(data, classes, spec, grid),
            (_, Outputs::Joint(classes)) => {
                self.with_multinomial(data, classes, spec, grid, |sums, _, joint| {
                    PathSolver::new((sums, None), &*joint.penalty, None, *self)?.alphas(grid)
                })
            }
        }
    }

    pub(super) fn path(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        match data.outputs {
            Outputs::One => (),
            Outputs::Separate(classes) => {
                return self.separate_path(data, classes, spec, (grid, start), retire);
            }
            Outputs::Joint(classes) => {
                return self.with_multinomial(data, classes, spec, grid, |sums, layout, joint| {
                    self.joint_path(sums, (layout, joint), (grid, start), retire)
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
                job.single_path(data, None, spec, (grid, start.clone()), &mut |_, _| ())
            };
            let outlier_sums = |window, found: &Solution| {
                data.outlier_sums(window, &found.to_point(data.design.n_columns()), self.monitor)
            };
            if let Some(mut path) = self.winsorised(window, solve, outlier_sums)? {
                path.solutions.iter_mut().enumerate().for_each(|(index, own)| finish(index, own));
                return Ok(path);
            }
        }
        self.single_path(data, gram, spec, (grid, start), &mut finish)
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
    job.path(data, None, spec, (grid, start), &mut |index, solution| {
        solution.scatter(rows[index]);
        solution.drop_coefficients();
    })
}
