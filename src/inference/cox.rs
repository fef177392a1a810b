//! The baseline hazard of a Cox model, and the scores of its clusters.

use ndarray::{Array2, ArrayView2};

use crate::kernels::LANES;
use crate::objective::cox::{CoxSums, RiskSets, Timeline};
use crate::objective::{Data, Point};
use crate::runtime::{Monitor, Result, zeros};

/// An entry for each event time, by stratum and time.
#[derive(Default)]
pub struct Baseline {
    pub strata: Vec<u32>,
    pub times: Vec<f64>,
    /// The logarithm of the cumulative hazard for a score of 0, which may be far from any row's.
    pub log_hazards: Vec<f64>,
}

/// Breslow's estimate, with Efron's factors where the likelihood has them.
pub fn baseline(
    data: Data,
    timeline: &Timeline,
    at: &Point,
    monitor: &Monitor,
) -> Result<Baseline> {
    let (sets, mut found) = (RiskSets::new(timeline, data.weights)?, Baseline::default());
    let steps = sets.log_hazards(&mut data.predictions(at, monitor)?)?;
    // The sum so far is `scaled` times exp(`level`).
    let (mut level, mut scaled) = (0.0, 0.0);
    for (event, step) in sets.events.iter().zip(steps) {
        let (stratum, time) = timeline.moments[event.moment as usize];
        if found.strata.last() != Some(&stratum) {
            (level, scaled) = (step, 0.0);
        } else if step > level {
            (level, scaled) = (step, scaled * (level - step).exp());
        }
        scaled += (step - level).exp();
        found.strata.push(stratum);
        found.times.push(time);
        found.log_hazards.push(level + scaled.ln());
    }
    Ok(found)
}

/// For each cluster, its rows' score residuals along each of the `directions`. `codes` numbers the clusters.
pub fn cluster_scores(
    sums: &CoxSums,
    directions: ArrayView2<f64>,
    codes: &[usize],
) -> Result<Array2<f64>> {
    let mut totals = zeros(codes.iter().max().map_or(0, |last| last + 1), directions.nrows())?;
    let rows: Vec<&[f64]> = directions
        .rows()
        .into_iter()
        .map(|row| &row.to_slice().expect("it is stored by rows")[1..])
        .collect();
    for (group, first) in rows.chunks(LANES).zip((0..).step_by(LANES)) {
        let (residuals, lanes) = sums.score_residuals(group)?;
        for (row, &code) in residuals.chunks_exact(lanes).zip(codes) {
            (0..group.len()).for_each(|lane| totals[(code, first + lane)] += row[lane]);
        }
    }
    Ok(totals)
}
