//! Paths for more than two classes. A solution holds each class's coefficients and then its intercept.

use crate::objective::{
    Data, Joint, Multinomial, Outputs, Parametrisation, PenaltySpec, Point, Sums,
};
use crate::runtime::{Result, parallel};
use crate::solvers::{Grid, Job, Path, Retire, Solution, Stop};

/// +1 for the rows of this class, and -1 for the rest.
pub(super) fn signs(targets: &[f64], class: usize) -> Vec<f64> {
    targets.iter().map(|&y| if y == class as f64 { 1.0 } else { -1.0 }).collect()
}

/// Runs `work` on the problem of one target, or of one class against the rest.
pub(super) fn with_output<T>(
    data: Data,
    output: usize,
    work: impl FnOnce(Data) -> Result<T>,
) -> Result<T> {
    match data.outputs {
        Outputs::Targets(_) => work(data.target(output)),
        _ => work(Data { targets: &signs(data.targets, output), outputs: Outputs::One, ..data }),
    }
}

/// One output's part of a start for all.
pub(super) fn own_start(start: &Option<Point>, output: usize, d: usize) -> Option<Point> {
    let own = start.as_ref().map(|start| &start.coef[output * (d + 1)..][..=d]);
    own.map(|own| Point { coef: own[..d].to_vec(), intercept: own[d] })
}

/// The classes' solutions at one alpha. The objectives add up, so the largest gap bounds theirs.
pub(super) fn joined<'s>(parts: impl Iterator<Item = &'s Solution>, n_columns: usize) -> Solution {
    let mut whole = Solution::at_intercept(0.0, 0.0);
    for (class, part) in parts.enumerate() {
        let columns = part.columns.iter().chain([&n_columns]);
        whole.columns.extend(columns.map(|j| class * (n_columns + 1) + j));
        whole.coef.extend(part.coef.iter().chain([&part.intercept]));
        (whole.gap, whole.iterations) =
            (whole.gap.max(part.gap), whole.iterations.max(part.iterations));
        (whole.objective, whole.scale) =
            (whole.objective + part.objective, whole.scale + part.scale);
        whole.penalty += part.penalty;
        let moves = part.recession.iter().map(|&(j, by)| (class * (n_columns + 1) + j, by));
        whole.recession.extend(moves.filter(|_| part.stop == Stop::NoMinimiser));
        whole.stop = if part.stop == Stop::Converged { whole.stop } else { part.stop };
    }
    whole
}

/// One path from those of each class against the rest, which share their alphas.
pub fn join_classes(paths: &[&Path], n_columns: usize) -> Path {
    let solution =
        |index: usize| joined(paths.iter().filter_map(|path| path.solutions.get(index)), n_columns);
    let alphas = paths.first().map_or(Vec::new(), |path| path.alphas.clone());
    Path {
        solutions: (0..alphas.len()).map(solution).collect(),
        alphas,
        byproducts: Default::default(),
    }
}

/// One output's own model, with the report of the whole.
pub(super) fn part(
    whole: &Solution,
    outputs: Outputs,
    output: usize,
    n_columns: usize,
) -> Solution {
    if outputs == Outputs::One {
        return whole.clone();
    }
    let (first, mut own) = (
        output * (n_columns + 1),
        Solution { gap: whole.gap, stop: whole.stop, ..Solution::at_intercept(0.0, 0.0) },
    );
    let place = |index: usize| match whole.columns.is_empty() {
        true => index.min(whole.coef.len()),
        false => whole.columns.partition_point(|&own| own < index),
    };
    for k in place(first)..place(first + n_columns + 1) {
        match (whole.columns.get(k).unwrap_or(&k) - first, whole.coef[k]) {
            (j, w) if j == n_columns => own.intercept = w,
            (_, 0.0) => (),
            (j, w) => {
                own.columns.push(j);
                own.coef.push(w);
            }
        }
    }
    own
}

impl Job<'_> {
    pub(super) fn separate_alphas(
        &self,
        data: Data,
        classes: usize,
        spec: &PenaltySpec,
        grid: Grid,
    ) -> Result<Vec<f64>> {
        let own =
            |class| with_output(data, class, |data| self.alphas(data, None, spec, Grid::Start));
        grid.below(|| {
            Ok(parallel::try_queue(classes, own)?.concat().into_iter().fold(0.0, f64::max))
        })
    }

    pub(super) fn separate_path(
        &self,
        data: Data,
        classes: usize,
        spec: &PenaltySpec,
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        let (alphas, d) =
            (self.separate_alphas(data, classes, spec, grid)?, data.design.n_columns());
        let paths = parallel::try_queue(classes, |class| {
            let start = own_start(&start, class, d);
            with_output(data, class, |data| {
                self.path(data, None, spec, (Grid::Given(&alphas), start), &mut |_, _| ())
            })
        })?;
        let mut path = join_classes(&paths.iter().collect::<Vec<_>>(), d);
        path.solutions.iter_mut().enumerate().for_each(|(index, solution)| retire(index, solution));
        Ok(path)
    }

    /// Runs `work` on a multinomial's sums.
    pub(super) fn with_multinomial<T>(
        &self,
        data: Data,
        classes: usize,
        spec: &PenaltySpec,
        grid: Grid,
        work: impl FnOnce(&mut dyn Sums, &Parametrisation, &Joint) -> Result<T>,
    ) -> Result<T> {
        let layout = Parametrisation::of(&data, classes)?;
        let joint = spec.joint(&layout, data.intercept, grid.is_zero(), || data.moments())?;
        work(&mut Multinomial::new(data, &layout, data.centres(), self.monitor)?, &layout, &joint)
    }

    pub fn joint_path(
        &self,
        sums: &mut dyn Sums,
        (layout, joint): (&Parametrisation, &Joint),
        (grid, start): (Grid, Option<Point>),
        retire: Retire,
    ) -> Result<Path> {
        let start = start.map(|point| layout.enter(point, &joint.free));
        self.solve((sums, None), &*joint.penalty, (grid, start), &mut |index, solution| {
            let point = layout.leave(solution.to_point(layout.n_coefficients()), &joint.free);
            *solution = solution.moved_to(&point, &(0..point.coef.len()).collect::<Vec<_>>());
            retire(index, solution);
            self.monitor.advance(1);
        })
    }
}
