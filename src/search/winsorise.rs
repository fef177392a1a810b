//! Fits whose tolerance no outlier in y loosens; see [`crate::objective::Window`].

use crate::objective::Window;
use crate::runtime::Result;
use crate::solvers::{Job, Path, Solution, Stop};

/// There are outliers if the mean deviation is this many times the typical one.
const OUTLYING_MEAN: f64 = 30.0;
/// The window's radius in typical deviations, and its growth when predictions come near its edge.
const RADIUS: f64 = 100.0;
/// Rows at the window's edge still outweigh the others, so the tolerance is tightened by this.
const TIGHTENING: f64 = 1e-3;
const LEAST_TOL: f64 = 1e-12;

/// From [`crate::objective::Data::spread`] and [`crate::objective::linear_beyond`]; `None` without
/// outliers.
pub(super) fn window([centre, typical, mean]: [f64; 3], linear: f64) -> Option<Window> {
    let typical = typical + linear;
    (typical > 0.0 && mean > OUTLYING_MEAN * typical)
        .then_some(Window { centre, radius: RADIUS * typical })
}

impl Job<'_> {
    /// `solve` fits the targets in a window, and `outlier_sums` is [`crate::objective::Data::outlier_sums`].
    /// `None` if the outliers are themselves predicted.
    pub(super) fn winsorised(
        &self,
        mut window: Window,
        solve: impl Fn(Window, Job) -> Result<Path>,
        outlier_sums: impl Fn(Window, &Solution) -> Result<[f64; 3]>,
    ) -> Result<Option<Path>> {
        let tol = self.settings.tol;
        let tighter = (TIGHTENING * tol).max(LEAST_TOL).min(tol);
        'windows: loop {
            let mut path = solve(window, self.with_tol(tighter))?;
            for solution in &mut path.solutions {
                let [too_near, loss, beyond] = outlier_sums(window, solution)?;
                if too_near > 0.0 {
                    window.radius *= RADIUS;
                    continue 'windows;
                } else if loss == 0.0 {
                    return Ok(None);
                }
                // The gap is now beside the objective of the other rows.
                let scale = (solution.scale - loss).max(solution.scale * tighter / tol);
                (solution.gap, solution.scale) = (solution.gap * (solution.scale / scale), scale);
                solution.objective += beyond;
                solution.stop = if solution.gap <= tol { Stop::Converged } else { solution.stop };
            }
            return Ok(Some(path));
        }
    }
}
