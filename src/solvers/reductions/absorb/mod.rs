//! Fixed effects: unpenalised factors with any number of levels, beside X.
//!
//! Each Newton step regresses X and the working residual on the factors. That leaves a
//! small penalised least-squares problem, from which the effects' step follows. The gap is the gain that
//! the last step promised, so it is an estimate.

mod demeaned;
mod panel;
mod projection;
mod within;

pub use demeaned::Demeaned;
use ndarray::{Array1, Array2, aview1, s};
pub use panel::Factor;
use panel::{Effects, Panel};
use projection::Target;
use within::{PRECISE, Within};

use crate::design::Dense;
use crate::kernels::{LANES, add_scaled, dot};
use crate::losses::by_name;
use crate::objective::{Data, PenaltySpec, Point, RowSums, weigh};
use crate::prox::{Penalty, Term};
use crate::runtime::{Error, Monitor, Result, filled, parallel};
use crate::solvers::{Grid, Job, Solution, Stop};

/// The squared error of each regression, beside its size. Each step leaves about this share of its gain.
const FORCING: f64 = 1e-4;
/// A fit that takes more steps has rows of nearly no weight, which only precise regressions see.
const USUAL_ROUNDS: usize = 6;
/// Below this share of the first loss, rows that can all gain for ever are completely separated.
const SEPARATED_LOSS: f64 = 1e-14;
/// Sweeps that match each level's mean prediction to its mean target, before the first step.
const FIRST_SWEEPS: usize = 2;
/// A step that gains this share of `tol` is the last. Coefficients then have about as many digits.
const LAST_GAIN: f64 = 1e-2;
/// Along a recession direction, the squares of the moves that harm a row are this share of all.
const ROUNDED_MOVES: f64 = 1e-10;

/// Each row's weight times l' and l'', and the mean loss.
struct Derivatives {
    slopes: Vec<f64>,
    curvatures: Vec<f64>,
    loss: f64,
}

struct Solver<'a> {
    /// The per-row values, in the panel's order.
    data: Data<'a>,
    job: Job<'a>,
    panel: &'a Panel,
    within: Within<'a>,
    coef: Array1<f64>,
    effects: Effects,
    z: Vec<f64>,
    at: Derivatives,
    /// The least scale of a gap.
    floor: f64,
}

impl Derivatives {
    /// At z plus a share of the moves.
    fn update(&mut self, data: &Data, z: &[f64], (share, moves): (f64, &[f64])) {
        let tasks = parallel::split(0..z.len(), 4.0 * z.len() as f64, 32);
        let outs = parallel::with_outputs(tasks.clone(), 1, &mut self.slopes)
            .into_iter()
            .zip(parallel::with_outputs(tasks, 1, &mut self.curvatures));
        let losses = parallel::map(outs.collect(), |((task, slopes), (_, curvatures))| {
            let (mut values, mut totals) = ([0.0; 512], [[0.0; LANES]; 3]);
            for (rows, (slopes, curvatures)) in parallel::blocks(task, 512)
                .zip(slopes.chunks_mut(512).zip(curvatures.chunks_mut(512)))
            {
                slopes.copy_from_slice(&z[rows.clone()]);
                add_scaled(slopes, share, &moves[rows.clone()]);
                data.loss.derivatives(
                    &data.targets[rows.clone()],
                    slopes,
                    &mut values[..rows.len()],
                    curvatures,
                );
                weigh(
                    &data.weights[rows.clone()],
                    1,
                    [slopes, curvatures, &mut values[..rows.len()]],
                    &mut totals,
                );
            }
            totals[2].iter().sum::<f64>()
        });
        self.loss = losses.into_iter().sum();
    }
}

impl Solver<'_> {
    /// Iterative proportional fitting. It is exact for one factor under a log link, where Newton's method
    /// would move each prediction by only 1 a step.
    fn match_means(&mut self) {
        let (data, panel, link) = (self.data, self.panel, self.data.loss.link());
        let totals = panel.totals(|row| data.weights[row]);
        let targets = panel.totals(|row| data.weights[row] * data.targets[row]);
        for levels in panel.factors.iter().cycle().take(FIRST_SWEEPS * panel.factors.len()) {
            let means = panel.totals(|row| data.weights[row] * link.inverse(self.z[row]));
            let mut all = vec![0.0; totals.len()];
            for k in levels.clone() {
                let by = link.apply(targets[k] / totals[k]) - link.apply(means[k] / totals[k]);
                all[k] = if by.is_finite() { by } else { 0.0 };
            }
            let step =
                Effects { groups: all.drain(panel.factors[0].clone()).collect(), others: all };
            panel.add_effects(1.0, &step, &mut self.z);
            self.effects.add(1.0, &step);
        }
    }

    /// The coefficients that minimise gradient . delta + |R delta|^2 / 2 plus the penalty, and that gain.
    fn minimise_model(
        &self,
        root: &Array2<f64>,
        gradient: &[f64],
        penalty: &dyn Penalty,
        alpha: f64,
    ) -> Result<(Array1<f64>, f64)> {
        let (len, mut whitened) = (gradient.len(), Array1::zeros(gradient.len()));
        if len == 0 {
            return Ok((whitened, 0.0));
        }
        for j in (0..len).filter(|&j| root[(j, j)] > 0.0) {
            whitened[j] =
                (gradient[j] - root.slice(s![..j, j]).dot(&whitened.slice(s![..j]))) / root[(j, j)];
        }
        let (targets, loss) =
            ((root.dot(&self.coef) - &whitened).to_vec(), by_name("squared", &Default::default())?);
        let (design, weights) = (
            &Dense::new(Vec::from_iter(root.iter().copied()), len, len, true),
            &vec![1.0 / len as f64; len],
        );
        let data = Data {
            design,
            loss: &*loss,
            targets: &targets,
            weights,
            offsets: None,
            intercept: false,
            ..self.data
        };
        let (job, start) = (
            Job { monitor: &Monitor::default(), ..self.job.with_tol(1e-12) },
            Point { coef: self.coef.to_vec(), intercept: 0.0 },
        );
        let (sums, grid) =
            (&mut RowSums::new(data, job.monitor)?, Grid::Given(&[alpha / len as f64]));
        let target = job
            .solve((sums, None), penalty, (grid, Some(start.clone())), &mut |_, _| ())?
            .solutions[0]
            .to_point(len)
            .coef;
        let moved = root.dot(&(&aview1(&target) - &self.coef));
        let gain = -moved.dot(&(whitened + 0.5 * &moved))
            - alpha * (penalty.value(&target) - penalty.value(&start.coef));
        Ok((target.into(), gain.max(0.0)))
    }

    /// Whether these moves take the slope from some rows that can gain for ever, and harm no row.
    fn is_recession(&self, moves: &[f64]) -> bool {
        let (Derivatives { slopes, curvatures, .. }, data) = (&self.at, self.data);
        let direction = |row: usize| data.loss.recession_direction(data.targets[row]);
        let is_drained =
            |row: usize| curvatures[row] * moves[row] / slopes[row] < -0.5 && direction(row) != 0.0;
        let harm =
            |row: usize| if direction(row) * moves[row] > 0.0 { 0.0 } else { moves[row].powi(2) };
        (0..moves.len()).any(is_drained)
            && (0..moves.len()).map(harm).sum::<f64>() <= ROUNDED_MOVES * dot(moves, moves)
    }

    fn solve(&mut self, penalty: &dyn Penalty, alpha: f64) -> Result<Solution> {
        let (panel, Job { settings, monitor }, is_quadratic) =
            (self.panel, self.job, self.data.loss.is_quadratic());
        let mut moves = filled(0.0, self.z.len())?;
        let recedes = |&y: &f64| self.data.loss.recession_direction(y) != 0.0;
        let least_loss =
            if self.data.targets.iter().all(recedes) { SEPARATED_LOSS * self.at.loss } else { 0.0 };
        for round in 1.. {
            let objective = self.at.loss + alpha * penalty.value(&self.coef.to_vec());
            let (scale, slopes) = (objective.max(self.floor), &self.at.slopes);
            let tol = if is_quadratic || round > USUAL_ROUNDS { PRECISE } else { FORCING };
            let slope = Some(Target { factors: (slopes, None), square: None, tol });
            let (fit, is_solved) = self.within.project(&self.at.curvatures, tol, slope, monitor)?;
            let (fit, mut step) = (fit.expect("it was asked for"), panel.no_effects());
            step.add(-1.0, &fit.effects);
            moves.fill(0.0);
            panel.add_effects(1.0, &step, &mut moves);
            let root = self.within.root(&self.at.curvatures, monitor)?;
            let slope_of = |column: &[f64]| {
                let rows = column.iter().zip(&self.at.curvatures).zip(&moves);
                dot(column, slopes)
                    + rows.map(|((x, curvature), by)| x * curvature * by).sum::<f64>()
            };
            let gradient = parallel::map(self.within.columns().collect(), slope_of);
            let (target, gain) = self.minimise_model(&root, &gradient, penalty, alpha)?;
            let (delta, gain) = (&target - &self.coef, gain + 0.5 * fit.explained);
            self.within.add_product(delta.view(), &mut moves, &mut step);

            // Near separation every step gains little, so only spent gains tell.
            let is_small = gain <= LAST_GAIN * settings.tol * scale;
            let is_moving =
                is_small && moves.iter().any(|by| by.abs() > 0.3) && gain > 1e-14 * scale;
            let recession = if is_small && !is_quadratic && self.is_recession(&moves) {
                self.moving_columns(&delta, &moves)
            } else if objective < least_loss {
                let terms = self.coef.iter().copied().zip(penalty.terms()).enumerate();
                let is_free =
                    |(w, term): (f64, &Term)| w != 0.0 && term.scaled(alpha).is_unbounded();
                terms.filter(|own| is_free(own.1)).map(|(j, own)| (j, own.0)).collect()
            } else {
                Vec::new()
            };
            let mut share = 1.0;
            let (coef, after) = loop {
                let coef = if share == 1.0 { target.clone() } else { &self.coef + share * &delta };
                self.at.update(&self.data, &self.z, (share, &moves));
                let after = self.at.loss + alpha * penalty.value(&coef.to_vec());
                if after <= objective + 1e-10 * scale - 1e-4 * share * gain || share < 1e-30 {
                    break (coef, after);
                }
                share /= 3.0;
            };
            add_scaled(&mut self.z, share, &moves);
            self.effects.add(share, &step);
            self.coef = coef;

            let scale = after.max(self.floor);
            let gap = if is_quadratic { PRECISE * gain } else { gain } / scale;
            let (stop, gap) = match () {
                _ if !recession.is_empty() => (Stop::NoMinimiser, f64::INFINITY),
                _ if !is_solved => (Stop::Passes, f64::INFINITY),
                _ if gap <= LAST_GAIN * settings.tol && !is_moving => (Stop::Converged, gap),
                _ if round < settings.max_iter && share >= 1e-30 && gap > 1e-20 => continue,
                _ if gap <= settings.tol => (Stop::Converged, gap),
                _ => (if round < settings.max_iter { Stop::Stalled } else { Stop::MaxIter }, gap),
            };
            let report = Solution {
                gap,
                stop,
                objective: after,
                iterations: round,
                recession,
                ..Solution::at_intercept(0.0, scale)
            };
            let point = Point { coef: self.coef.to_vec(), intercept: 0.0 };
            return Ok(report.moved_to(&point, &(0..point.coef.len()).collect::<Vec<_>>()));
        }
        unreachable!("the rounds end")
    }

    /// The coefficients that take part in a recession direction. With none, only effects run off, and the
    /// coefficients are those of the limit.
    fn moving_columns(&self, delta: &Array1<f64>, moves: &[f64]) -> Vec<(usize, f64)> {
        let sizes =
            self.within.columns().zip(delta).map(|(column, by)| by * dot(column, column).sqrt());
        sizes.enumerate().filter(|own| own.1.abs() > 1e-3 * dot(moves, moves).sqrt()).collect()
    }

    /// The effects and the intercept. With one, each factor's finite effects have a weighted mean of 0.
    fn centred_effects(&self) -> (Vec<f64>, f64) {
        let (panel, mut intercept) = (self.panel, 0.0);
        let totals = panel.totals(|row| self.data.weights[row]);
        let mut effects = panel.in_order(&self.effects);
        for levels in panel.factors.iter().cloned() {
            let mean = dot(&effects[levels.clone()], &totals[levels.clone()])
                / totals[levels.clone()].iter().sum::<f64>();
            let mean = if self.data.intercept { mean } else { 0.0 };
            levels.for_each(|k| {
                effects[k] = if totals[k] > 0.0 { effects[k] - mean } else { panel.limits[k] }
            });
            intercept += mean;
        }
        (effects, intercept)
    }
}

fn panel_of(data: &Data, factors: &[Factor]) -> Result<Panel> {
    if data.loss.pieces().is_some() {
        return Err(Error::Invalid(
            "fixed effects need a smooth loss, whose curvature has no jump".into(),
        ));
    }
    Some(Panel::new(data, factors)?).filter(|panel| !panel.rows.is_empty()).ok_or_else(|| {
        Error::Invalid(
            "the fixed effects fit every row exactly: each level has only one outcome".into(),
        )
    })
}

pub struct Fit {
    pub solution: Solution,
    /// Those of each factor in turn.
    pub effects: Vec<f64>,
    pub demeaned: Option<Demeaned>,
}

pub fn fit(
    job: Job,
    data: Data,
    factors: &[Factor],
    spec: &PenaltySpec,
    alpha: f64,
    demeans: bool,
) -> Result<Fit> {
    let (panel, n) = (&panel_of(&data, factors)?, data.targets.len());
    let penalty =
        spec.build(data.design.n_columns(), true, || Data { intercept: true, ..data }.moments())?;
    let within = Within::new(&data, panel, job.monitor)?;
    let (targets, weights) = (&panel.take(data.targets), &panel.take(data.weights));
    let mut z =
        data.offsets.map_or_else(|| vec![0.0; targets.len()], |offsets| panel.take(offsets));
    let (data, mut effects) =
        (Data { targets, weights, offsets: None, ..data }, panel.no_effects());
    let coef: Array1<f64> = penalty.terms().iter().map(|term| term.null_value()).collect();
    within.add_product(coef.view(), &mut z, &mut effects);
    let at =
        Derivatives { slopes: filled(0.0, z.len())?, curvatures: filled(0.0, z.len())?, loss: 0.0 };
    let mut solver = Solver { data, job, panel, within, coef, effects, z, at, floor: 0.0 };
    if !data.loss.is_quadratic() {
        solver.match_means();
    }
    solver.at.update(&data, &solver.z, (0.0, &solver.z));
    if !solver.at.loss.is_finite() {
        return Err(Error::Invalid("the loss overflows float64: rescale y or offset".into()));
    }
    // Below this the loss is the rounding of the predictions.
    solver.floor = (1e-20 * crate::kernels::weighted_square(&solver.z, &solver.at.curvatures))
        .max(1e-20 * solver.at.loss)
        .max(1e-280);

    let solution = solver.solve(&*penalty, alpha)?;
    let (effects, intercept) = solver.centred_effects();
    let demeaned = if demeans { solver.demeaned(n)? } else { None };
    Ok(Fit { solution: Solution { intercept, ..solution }, effects, demeaned })
}
