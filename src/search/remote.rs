//! A path on rows that are elsewhere.

use super::path::{Grid, Job, Path};
use super::spec::PenaltySpec;
use super::winsorise::window;
use crate::runtime::Result;
use crate::solvers::remote::{Census, Remote};
use crate::solvers::{Point, Solution, straight_beyond};

impl Job<'_> {
    /// Unless it `solves`, the path has only the alpha at which a grid would start.
    pub fn remote_path(
        &self,
        sums: &mut Remote,
        census: &Census,
        spec: &PenaltySpec,
        (grid, solves): (Grid, bool),
        start: Option<Point>,
    ) -> Result<Path> {
        let (d, unsolved) = (census.centres.len(), |alphas| Path { alphas, solutions: Vec::new() });
        let Some(frame) = sums.frame.clone() else {
            let penalty = spec.build(d, census.intercept, || sums.moments())?;
            let window = match straight_beyond(sums.loss) {
                Some(straight) => window(sums.spread()?, straight),
                None => None,
            };
            if !solves {
                sums.window = window;
                return self.alphas_of(sums, &*penalty, Grid::Start).map(unsolved);
            }
            if let Some(window) = window {
                let solve = |window, job: Job| {
                    let mut within = sums.clone();
                    within.window = Some(window);
                    job.solve(&mut within, &*penalty, grid, start.clone(), &mut |_, _| ())
                };
                let wild_sums =
                    |window, found: &Solution| sums.wild_sums(window, &found.to_point(d));
                if let Some(path) = self.winsorised(window, solve, wild_sums)? {
                    return Ok(path);
                }
            }
            return self.solve(sums, &*penalty, grid, start, &mut |_, _| self.monitor.advance(1));
        };
        let joint = spec.joint(&frame, census.intercept, grid, || sums.moments())?;
        match solves {
            true => self.joint_path(sums, (&frame, &joint), grid, start, &mut |_, _| ()),
            false => self.alphas_of(sums, &*joint.penalty, Grid::Start).map(unsolved),
        }
    }
}
