//! One path in memory, for any number of outputs.

use super::winsorise::window;
use crate::design::Dense;
use crate::objective::{Data, GramSums, Outputs, PenaltySpec, Point, Window, linear_beyond};
use crate::runtime::{Monitor, Result, filled};
use crate::solvers::{Grid, Job, Path, PathSolver, Retire, Solution};

fn window_of(data: &Data) -> Option<Window> {
    linear_beyond(data.loss).and_then(|linear| window(data.spread(), linear))
}

impl Data<'_> {
    /// The targets with their outliers moved in, if there are any.
    pub(super) fn near_targets(&self) -> Option<Vec<f64>> {
        window_of(self).map(|window| self.winsorised(window))
    }
}

impl Job<'_> {
    /// The fit of the intercepts and the offsets alone. Several outputs have one column, of zeros.
    pub(super) fn null_model(&self, data: Data) -> Result<Solution> {
        let design = Dense::new(filled(0.0, data.weights.len())?, data.weights.len(), 1, false);
        let spec = PenaltySpec {
            l1_ratio: None,
            factors: Some(&[f64::INFINITY]),
            bounds: None,
            standardize: false,
            blocks: Vec::new(),
        };
        let job = Job { monitor: &Monitor::default(), ..*self };
        let from = (Grid::Given(&[0.0]), None);
        Ok(job
            .path(Data { design: &design, ..data }, None, &spec, from, &mut |_, _| ())?
            .solutions
            .remove(0))
    }

    /// Adds the null model's loss to a path that the solver left without it.
    pub(super) fn with_null_loss(&self, data: Data, mut path: Path) -> Result<Path> {
        if path.byproducts.null_loss.is_none()
            && path.alphas.len() > 1
            && !data.loss.has_domain_constraint()
        {
            path.byproducts.null_loss = Some(self.null_model(data)?.objective);
        }
        Ok(path)
    }

    /// `solve` on targets whose outliers have been moved in. `None` if there are none to move.
    pub(super) fn without_outliers(
        &self,
        data: Data,
        solve: impl Fn(Data, Job) -> Result<Path>,
    ) -> Result<Option<Path>> {
        let Some(window) = window_of(&data) else { return Ok(None) };
        let outlier_sums = |window, found: &Solution| {
            data.outlier_sums(window, &found.to_point(data.design.n_columns()), self.monitor)
        };
        self.winsorised(
            window,
            |window, job| solve(Data { targets: &data.winsorised(window), ..data }, job),
            outlier_sums,
        )
    }

    /// The values of a grid. `gram` is that of these rows, if the caller has it.
    pub(super) fn alphas(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        if let Some(timeline) = data.timeline {
            return self.cox_alphas((data, timeline), spec, grid);
        }
        match (grid, data.outputs) {
            (Grid::Given(alphas), _) => Ok(alphas.to_vec()),
            (_, Outputs::One) => {
                let near = data.near_targets();
                let data = Data { targets: near.as_deref().unwrap_or(data.targets), ..data };
                self.single_alphas(data, gram, spec, grid)
            }
            (_, Outputs::Targets(_)) => self.targets_alphas(data, spec, grid),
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
        if let Some(timeline) = data.timeline {
            return self.cox_path((data, timeline), spec, (grid, start), retire);
        }
        match data.outputs {
            Outputs::One => (),
            Outputs::Targets(_) => {
                let mut path = self.targets_path(data, spec, (grid, start))?;
                path.solutions.iter_mut().enumerate().for_each(|(index, own)| retire(index, own));
                return Ok(path);
            }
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
        let solve = |data: Data, job: Job| {
            job.single_path(data, None, spec, (grid, start.clone()), &mut |_, _| ())
        };
        if let Some(mut path) = self.without_outliers(data, solve)? {
            path.solutions.iter_mut().enumerate().for_each(|(index, own)| finish(index, own));
            return Ok(path);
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
    let path = job.path(data, None, spec, (grid, start), &mut |index, solution| {
        solution.scatter(rows[index]);
        solution.drop_coefficients();
    })?;
    job.with_null_loss(data, path)
}
