//! Fits whose tolerance no wild target loosens; see [`crate::solvers::Window`].

use super::path::{Job, Path};
use crate::runtime::Result;
use crate::solvers::{Settings, Solution, Stop, Window};

/// Targets are wild if their mean deviation is this many times the typical one.
const WILD_MEAN: f64 = 30.0;
/// The window's radius in typical deviations, and its growth when predictions come near its edge.
const RADIUS: f64 = 100.0;
/// Rows at the window's edge still outweigh the others, so the tolerance is tightened by this.
const TIGHTENING: f64 = 1e-3;
const LEAST_TOL: f64 = 1e-12;

/// From [`crate::solvers::Data::spread`] and [`crate::solvers::straight_beyond`]; `None` if no target
/// is wild.
pub(super) fn window([centre, typical, mean]: [f64; 3], straight: f64) -> Option<Window> {
    let typical = typical + straight;
    (typical > 0.0 && mean > WILD_MEAN * typical)
        .then_some(Window { centre, radius: RADIUS * typical })
}

impl Job<'_> {
    /// `solve` fits the targets in a window, and `wild_sums` is [`crate::solvers::Data::wild_sums`].
    /// `None` if the wild targets are themselves predicted.
    pub(super) fn winsorised(
        &self,
        mut window: Window,
        solve: impl Fn(Window, Job) -> Result<Path>,
        wild_sums: impl Fn(Window, &Solution) -> Result<[f64; 3]>,
    ) -> Result<Option<Path>> {
        let tol = self.settings.tol;
        let tighter = (TIGHTENING * tol).max(LEAST_TOL).min(tol);
        'windows: loop {
            let mut path = solve(
                window,
                Job { settings: Settings { tol: tighter, ..self.settings }, ..*self },
            )?;
            for solution in &mut path.solutions {
                let [too_near, loss, beyond] = wild_sums(window, solution)?;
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
