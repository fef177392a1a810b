//! Small seeded problems for the solvers' tests.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::model::{AlphaBlock, Context, Lane, WarmStart};
use super::prox_newton::ProxNewton;
use super::{Job, Settings};
use crate::design::Dense;
use crate::losses::{Loss, Parameters, by_name};
use crate::objective::{Data, Outputs, Point, RowSums, Sums};
use crate::prox::ElasticNet;
use crate::runtime::Monitor;

pub const SETTINGS: Settings = Settings { tol: 1e-13, max_iter: 200 };

pub fn net(len: usize, l1_ratio: f64) -> ElasticNet {
    ElasticNet::new(len, l1_ratio, |_| (1.0, 1.0, [f64::NEG_INFINITY, f64::INFINITY]))
}

pub struct Problem {
    /// By rows.
    pub entries: Vec<f64>,
    design: Dense<'static, f64>,
    pub loss: Arc<dyn Loss>,
    pub targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Problem {
    /// Neighbouring columns are correlated, and y follows the first two.
    pub fn new(loss: &str, n: usize, d: usize) -> Self {
        let (mut generator, mut last) = (Xoshiro256PlusPlus::seed_from_u64(0), 0.0);
        let mut draw = || generator.random_range(-1.0..1.0);
        let entries: Vec<f64> = (0..n * d).map(|_| (last = 0.6 * last + draw(), last).1).collect();
        let loss = by_name(loss, &Parameters::new()).unwrap();
        let target = |row: &[f64]| 2.0 * row[0] - row[1] + 1.5 * draw();
        let labelled = |z: f64| if loss.classifies() { z.signum() } else { z };
        Self::of(
            entries.clone(),
            entries.chunks(d).map(target).map(labelled).collect(),
            loss.clone(),
        )
    }

    pub fn of(entries: Vec<f64>, targets: Vec<f64>, loss: Arc<dyn Loss>) -> Self {
        let n = targets.len();
        let design = Dense::new(entries.clone(), n, entries.len() / n, true);
        Self { entries, design, loss, targets, weights: vec![1.0 / n as f64; n] }
    }

    pub fn data(&self) -> Data<'_> {
        let Self { design, loss, targets, weights, .. } = self;
        Data {
            design,
            loss: &**loss,
            targets,
            weights,
            offsets: None,
            intercept: true,
            outputs: Outputs::One,
            timeline: None,
        }
    }

    /// Runs `work` on one lane of a ridge at zero coefficients.
    pub fn with_newton<T>(
        &self,
        alpha: f64,
        work: impl FnOnce(&mut ProxNewton, &mut [Lane]) -> T,
    ) -> T {
        let (monitor, d) = (Monitor::default(), self.entries.len() / self.targets.len());
        let (mut sums, penalty) = (RowSums::new(self.data(), &monitor).unwrap(), net(d, 0.0));
        let (job, null) =
            (Job { settings: SETTINGS, monitor: &monitor }, sums.intercept_fit().unwrap());
        let start =
            WarmStart::at(Point { coef: vec![0.0; d], intercept: null.intercept }, &mut sums)
                .unwrap();
        let mut newton = ProxNewton::new(
            &mut sums,
            Context { job, penalty: &penalty, null, floor: 1e-9, high_floor: 1e-9 },
        );
        let mut lanes = newton.model.open(newton.sums, &start, AlphaBlock::single(&alpha)).unwrap();
        work(&mut newton, &mut lanes)
    }
}
