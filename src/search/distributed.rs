//! A path on rows that are elsewhere.

use super::winsorise::window;
use crate::objective::distributed::{DataSummary, Remote};
use crate::objective::{PenaltySpec, Point, linear_beyond};
use crate::runtime::Result;
use crate::solvers::{Grid, Job, Path, PathSolver, Solution};

impl Job<'_> {
    /// Unless it `solves`, the path has only the alpha at which a grid would start.
    pub fn remote_path(
        &self,
        sums: &mut Remote,
        summary: &DataSummary,
        spec: &PenaltySpec,
        (grid, solves): (Grid, bool),
        start: Option<Point>,
    ) -> Result<Path> {
        let (d, unsolved) = (summary.centres.len(), |alphas| Path {
            alphas,
            solutions: Vec::new(),
            byproducts: Default::default(),
        });
        let Some(layout) = sums.origin.clone() else {
            let penalty = spec.build(d, summary.intercept, || sums.moments())?;
            let window = match linear_beyond(sums.loss) {
                Some(linear) => window(sums.spread()?, linear),
                None => None,
            };
            if !solves {
                sums.window = window;
                return PathSolver::new((sums, None), &*penalty, None, *self)?
                    .alphas(Grid::Start)
                    .map(unsolved);
            }
            if let Some(window) = window {
                let solve = |window, job: Job| {
                    let mut within = sums.clone();
                    within.window = Some(window);
                    job.solve((&mut within, None), &*penalty, (grid, start.clone()), &mut |_, _| ())
                };
                let outlier_sums =
                    |window, found: &Solution| sums.outlier_sums(window, &found.to_point(d));
                if let Some(path) = self.winsorised(window, solve, outlier_sums)? {
                    return Ok(path);
                }
            }
            return self.solve((sums, None), &*penalty, (grid, start), &mut |_, _| {
                self.monitor.advance(1)
            });
        };
        let joint = spec.joint(&layout, summary.intercept, grid.is_zero(), || sums.moments())?;
        match solves {
            true => self.joint_path(sums, (&layout, &joint), (grid, start), &mut |_, _| ()),
            false => PathSolver::new((sums, None), &*joint.penalty, None, *self)?
                .alphas(Grid::Start)
                .map(unsolved),
        }
    }
}
