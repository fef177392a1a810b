//! The Hessian in the scores at one point, and its products.
//!
//! Each factor of the likelihood gives its rows the probabilities p = g r / (R + g E), with g = 1 for those
//! that do not fail. The Hessian is diag(expected counts) less the sum of (W / m) p p'.

use fearless_simd::prelude::*;

use super::likelihood::Risks;
use super::risk_sets::{RiskSets, get, put};
use crate::kernels::{Buffer, Vector, vectorised};
use crate::runtime::{Result, filled};

/// An event time's part of that sum is A A', for two columns A. Each combines the rows' risks.
#[derive(Clone, Copy)]
pub struct Moments {
    /// The first column is sqrt(W) times the mean p. These multiply the risks of the rest and of those that fail.
    pub mean: [f64; 2],
    /// The second is the deviation of p among Efron's factors.
    pub deviation: [f64; 2],
}

#[derive(Default)]
pub struct Hessian {
    /// For each row.
    pub scores: Vec<f64>,
    pub risks: Vec<f64>,
    pub expected: Vec<f64>,
    pub factors: Vec<f64>,
    pub moments: Vec<Moments>,
    /// The sum of the squared slopes over the expected counts.
    pub pearson: f64,
    /// This times the rows' weights is added, less its part along each block's constant.
    pub damping: f64,
}

pub struct Product {
    /// For each node, the hazards of its times, each times its risk set's mean move.
    means: Buffer,
    damped: Vec<f64>,
}

impl Product {
    pub fn parts(&self) -> [&[f64]; 2] {
        [&self.means, &self.damped]
    }
}

impl Hessian {
    pub fn new(sets: &RiskSets, scores: Vec<f64>, damping: f64) -> Result<Self> {
        let mut z = scores.clone();
        let mut nodes = sets.risks::<1>(&mut z)?;
        let mut moments = Vec::new();
        for event in &sets.events {
            let (rest, root) = (nodes.table[event.leaf as usize], event.weight.sqrt());
            if event.factors == 1 {
                moments.push(Moments { mean: [root / rest, 0.0], deviation: [0.0; 2] });
                continue;
            }
            // With q = g / (R + g E), p is r / R - q r E / R for the rest, and q r for those that fail.
            let (failing, count) = (nodes.table[event.failing()], f64::from(event.factors));
            let (total, mut sums) = (rest + failing, [0.0; 4]);
            for share in event.shares() {
                let inverse = total / (rest + share * failing);
                // (R + E) (q - 1 / (R + E)) over R / (R + E), which needs no division by R.
                let own = (share - 1.0) * inverse;
                let terms = [inverse, share * inverse, own, own * own];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            let [of_rest, of_failing, shift, square] = sums.map(|sum| sum / count);
            let (scale, spread) = (root / total, (square - shift * shift).max(0.0).sqrt());
            moments.push(Moments {
                mean: [scale * of_rest, scale * of_failing],
                deviation: [-failing, rest].map(|risk| scale * spread * (risk / total)),
            });
        }
        sets.hazards::<1>(&mut nodes);
        let Risks { table, factors, .. } = nodes;
        let expected: Vec<f64> =
            z.iter().zip(&sets.nodes).map(|(r, &node)| r * table[node as usize]).collect();
        let squares = expected
            .iter()
            .zip(&sets.failures)
            .map(|(count, failure)| (count - failure).powi(2) / (count + f64::MIN_POSITIVE));
        Ok(Self { pearson: squares.sum(), scores, risks: z, expected, factors, moments, damping })
    }

    /// For each node, the sum of risk times move.
    fn flow_down<const N: usize>(&self, sets: &RiskSets, u: &[f64]) -> Result<Buffer> {
        let mut storage = Buffer::zeros(sets.n_nodes * N)?;
        let table = &mut *storage;
        vectorised!(simd => for (row, (&node, &risk)) in sets.nodes.iter().zip(&self.risks).enumerate() {
            let sum = get::<N, _>(simd, u, row).mul_add(risk, get::<N, _>(simd, table, node as usize));
            put::<N, _>(sum, table, node as usize);
        });
        sets.flow_down::<N, 1>(table, &self.factors);
        Ok(storage)
    }

    /// What H u needs beside a row's own move, for anchored moves u of the scores.
    pub fn product<const N: usize>(&self, sets: &RiskSets, u: &[f64]) -> Result<Product> {
        let (damped, mut means) = (self.damped::<N>(sets, u)?, self.flow_down::<N>(sets, u)?);
        let table = &mut *means;
        vectorised!(simd => for (event, &Moments { mean, deviation }) in sets.events.iter().zip(&self.moments) {
            let leaf = event.leaf as usize;
            let rest = get::<N, _>(simd, table, leaf);
            if event.factors == 1 {
                put::<N, _>(rest * mean[0] * mean[0], table, leaf);
                continue;
            }
            let failing = get::<N, _>(simd, table, leaf + 1);
            let first = failing.mul_add(mean[1], rest * mean[0]);
            let second = failing.mul_add(deviation[1], rest * deviation[0]);
            for side in 0..2 {
                put::<N, _>(second.mul_add(deviation[side], first * mean[side]), table, leaf + side);
            }
        });
        sets.flow_up::<N, 1>(table, &self.factors);
        Ok(Product { means, damped })
    }

    /// A row's entry of H u, from its node and its move.
    #[inline(always)]
    pub fn entry<const N: usize, S: Simd>(
        &self,
        [means, damped]: [&[f64]; 2],
        (row, node): (usize, u32),
        moved: Vector<S>,
    ) -> Vector<S> {
        let plain = moved * self.expected[row]
            - get::<N, _>(moved.simd, means, node as usize) * self.risks[row];
        if damped.is_empty() { plain } else { plain + get::<N, _>(moved.simd, damped, row) }
    }

    /// Turns u into H u.
    pub fn multiply<const N: usize>(&self, sets: &RiskSets, u: &mut [f64]) -> Result<()> {
        let product = self.product::<N>(sets, u)?;
        let parts = product.parts();
        vectorised!(simd => for (row, &node) in sets.nodes.iter().enumerate() {
            put::<N, _>(self.entry::<N, _>(parts, (row, node), get::<N, _>(simd, u, row)), u, row);
        });
        Ok(())
    }

    /// The damping's part of H u; empty without one.
    fn damped<const N: usize>(&self, sets: &RiskSets, u: &[f64]) -> Result<Vec<f64>> {
        if self.damping == 0.0 {
            return Ok(Vec::new());
        }
        let (mut out, mut totals) = (filled(0.0, u.len())?, filled(0.0, sets.nodes.len())?);
        let rows =
            sets.anchors.iter().map(|&anchor| anchor as usize).zip(&sets.weights).enumerate();
        let rows = rows.filter(|own| *own.1.1 > 0.0);
        for (row, (anchor, weight)) in rows.clone() {
            totals[anchor] += weight;
            (0..N).for_each(|k| out[anchor * N + k] += weight * u[row * N + k]);
        }
        for (row, (anchor, weight)) in rows.rev() {
            for k in 0..N {
                let mean = out[anchor * N + k] / totals[anchor];
                out[row * N + k] = self.damping * weight * (u[row * N + k] - mean);
            }
        }
        Ok(out)
    }

    /// Turns anchored values u of a column into each row's weighted score residual (Lin and Wei 1989).
    pub fn score_residuals<const N: usize>(&self, sets: &RiskSets, u: &mut [f64]) -> Result<()> {
        let (table, mut own) = (self.flow_down::<N>(sets, u)?, filled(0.0, u.len())?);
        for [row, event] in sets.failed.iter().map(|pair| pair.map(|index| index as usize)) {
            let (mean, event) = (self.moments[event].mean, sets.events[event]);
            for k in 0..N {
                let sum = mean[0] * table[event.leaf as usize * N + k]
                    + mean[1] * table[event.failing() * N + k];
                own[row * N + k] =
                    sets.failures[row] * (u[row * N + k] - sum / event.weight.sqrt());
            }
        }
        self.multiply::<N>(sets, u)?;
        u.iter_mut().zip(own).for_each(|(product, own)| *product = own - *product);
        Ok(())
    }
}
