//! A path on rows that are elsewhere.

use super::path::{Grid, Job, Path};
use super::spec::PenaltySpec;
use crate::runtime::Result;
use crate::solvers::Point;
use crate::solvers::remote::{Census, Remote};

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
            if !solves {
                return self.alphas_of(sums, &*penalty, Grid::Start).map(unsolved);
            }
            return self.solve(sums, &*penalty, grid, start, &mut |_, _| self.monitor.advance(1));
        };
        let joint =
            spec.joint(d, census.frequencies.len(), census.intercept, grid, || sums.moments())?;
        match solves {
            true => self.joint_path(sums, (&frame, &joint), grid, start, &mut |_, _| ()),
            false => self.alphas_of(sums, &*joint.penalty, Grid::Start).map(unsolved),
        }
    }
}
