//! The relaxed lasso: blends of each solution with an unpenalised fit on its non-zero columns. Meinshausen
//! (2007), "Relaxed lasso"; Hastie, Tibshirani and Tibshirani (2020), "Best subset, forward stepwise or
//! lasso?".

use super::classes::{joined, part, with_output};
use crate::kernels::add_scaled;
use crate::objective::{Data, GramSums, Outputs, PenaltySpec};
use crate::runtime::{Result, parallel};
use crate::solvers::{Grid, Job, Path, Solution, Stop};

/// A refit needs this many more rows than columns. Later alphas keep the last one that had them.
const SPARE_ROWS: usize = 3;

impl Job<'_> {
    /// For each solution, the fit without a penalty on its columns. Bounds still hold.
    pub(super) fn refits(
        &self,
        data: Data,
        gram: Option<GramSums>,
        spec: &PenaltySpec,
        solutions: &[Solution],
    ) -> Result<Vec<Solution>> {
        let d = data.design.n_columns();
        if let Outputs::Separate(size) | Outputs::Targets(size) = data.outputs {
            let refits = parallel::try_queue(size, |k| {
                let own: Vec<Solution> =
                    solutions.iter().map(|whole| part(whole, data.outputs, k, d)).collect();
                with_output(data, k, |data| self.refits(data, None, spec, &own))
            })?;
            return Ok((0..solutions.len())
                .map(|a| joined(refits.iter().map(|own| &own[a]), d))
                .collect());
        }
        let (most, len) = (
            data.rows_with_weight().len().saturating_sub(SPARE_ROWS),
            data.outputs.coefficients(d),
        );
        let (mut refits, mut last_factors, mut gram): (Vec<Solution>, _, _) =
            (Vec::new(), Vec::new(), gram);
        for solution in solutions {
            let mut factors = vec![f64::INFINITY; d + 1];
            solution.columns.iter().for_each(|index| factors[index % (d + 1)] = 0.0);
            factors.truncate(d);
            if factors == last_factors
                || factors.iter().filter(|&&factor| factor == 0.0).count() > most
            {
                refits.push(refits.last().unwrap_or(solution).clone());
                continue;
            }
            let free = PenaltySpec {
                l1_ratio: None,
                factors: Some(&factors),
                bounds: spec.bounds,
                standardize: false,
                blocks: Vec::new(),
            };
            let start =
                refits.last().filter(|last| last.stop == Stop::Converged).unwrap_or(solution);
            let (from, mut found) = (|| (Grid::Given(&[0.0]), Some(start.to_point(len))), None);
            if let Some(gram) = &mut gram {
                let penalty = free.build(d, data.intercept, || data.moments())?;
                found =
                    self.solve((gram, None), &*penalty, from(), &mut |_, _| ())?.solutions.pop();
            }
            refits.push(match found.filter(|found| found.stop == Stop::Converged) {
                Some(found) => found,
                None => self.path(data, None, &free, from(), &mut |_, _| ())?.solutions.remove(0),
            });
            last_factors = factors;
        }
        Ok(refits)
    }
}

/// gamma times each solution, and 1 - gamma times its refit. It has the report of the one with the
/// larger gap.
pub(super) fn blend(path: &Path, refits: &[Solution], gamma: f64, len: usize) -> Path {
    let all: Vec<usize> = (0..len).collect();
    let blended = |(own, refit): (&Solution, &Solution)| {
        let (mut point, other) = (own.to_point(len), refit.to_point(len));
        point.coef.iter_mut().for_each(|w| *w *= gamma);
        add_scaled(&mut point.coef, 1.0 - gamma, &other.coef);
        point.intercept = gamma * own.intercept + (1.0 - gamma) * refit.intercept;
        let worse = if own.gap >= refit.gap { own } else { refit };
        worse.moved_to(&point, &all)
    };
    let solutions = path.solutions.iter().zip(refits).map(blended).collect();
    Path { alphas: path.alphas.clone(), solutions, byproducts: Default::default() }
}
