//! A multinomial's Hessian. A row adds p_a p_b (e_a - e_b)(e_a - e_b)' times x x' for each pair of
//! classes, so each pair takes one ordinary Gram matrix.

use super::Multinomial;
use crate::design::{BORDER, GramRequest, column_moments, gram};
use crate::kernels::cholesky::Cholesky;
use crate::objective::{GramDiagonal, GramRows, LinearMap, Sums};
use crate::runtime::{Result, parallel, zeros};

impl Multinomial<'_> {
    /// Each row's weight times a function of its probabilities.
    fn row_weights(&self, factor: impl Fn(&[f64]) -> f64) -> Vec<f64> {
        let weights = self.data.weights.iter().enumerate();
        weights.map(|(row, weight)| weight * factor(self.hessian_row(row).as_flattened())).collect()
    }

    /// The positions of the working set, class by class.
    fn by_class(&self) -> Vec<Vec<usize>> {
        let mut positions = vec![Vec::new(); self.n_classes()];
        self.places.iter().enumerate().for_each(|(k, place)| positions[place.class].push(k));
        positions
    }

    /// The sums, under these weights, of the products of the centred columns at `positions`.
    fn products(
        &self,
        positions: &[usize],
        weights: &[f64],
    ) -> Result<impl Fn(usize, usize) -> f64 + use<>> {
        let mut columns: Vec<usize> =
            positions.iter().filter_map(|&k| self.places[k].column).collect();
        columns.sort_unstable();
        columns.dedup();
        let centres: Vec<f64> = columns.iter().map(|&j| self.centres[self.columns[j]]).collect();
        let request =
            GramRequest { columns: &columns, centres: &centres, weights, target: None, from: 0 };
        let matrix = gram(self.design(), &request, self.monitor)?;
        // Where each stands in the matrix, and how far its mean is from its centre.
        let locate = |&k: &usize| {
            self.places[k].column.map_or((0, 0.0), |j| {
                let at = columns.partition_point(|&column| column < j);
                (BORDER + at, self.origin.means[self.columns[j]] - centres[at])
            })
        };
        let spots: Vec<(usize, f64)> = positions.iter().map(locate).collect();
        Ok(move |a: usize, b: usize| {
            let ((a, own), (b, other)) = (spots[a], spots[b]);
            matrix[(a, b)] - own * matrix[(0, b)] - other * (matrix[(0, a)] - own * matrix[(0, 0)])
        })
    }

    pub(super) fn gram_by_pairs(&self, known: usize) -> Result<GramRows> {
        let (size, by_class) = (self.places.len(), self.by_class());
        let (width, skipped) = (BORDER + size, GramRows::first(known));
        let mut rows = zeros(width - skipped, width)?;
        if known == 0 {
            rows[(0, 0)] = 1.0;
        }
        let is_new = |class: usize| by_class[class].last().is_some_and(|&k| k >= known);
        let pairs = (0..self.n_classes()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let pairs: Vec<_> = pairs.filter(|&(a, b)| is_new(a) || is_new(b)).collect();
        for pairs in pairs.chunks(4) {
            let found = parallel::try_map(pairs.to_vec(), |(a, b)| {
                let positions = [&by_class[a][..], &by_class[b]].concat();
                Ok((
                    self.products(&positions, &self.row_weights(|p| p[a] * p[b]))?,
                    positions,
                    by_class[a].len(),
                ))
            })?;
            for (product, positions, split) in found {
                for (a, &row) in positions.iter().enumerate().filter(|(_, row)| **row >= known) {
                    let mut out = rows.row_mut(BORDER + row - skipped);
                    for (b, &column) in positions.iter().enumerate() {
                        out[BORDER + column] +=
                            if (a < split) == (b < split) { product(a, b) } else { -product(a, b) };
                    }
                }
            }
        }
        Ok(GramRows { centres: vec![0.0; size], rows })
    }

    /// p_k (1 - p_k), with the digits of a small complement.
    fn class_weights(&self, class: usize) -> Vec<f64> {
        self.row_weights(|p| {
            p[class]
                * if p[class] < 0.5 {
                    p.iter().sum::<f64>() - p[class]
                } else {
                    p[..class].iter().chain(&p[class + 1..]).sum()
                }
        })
    }
}

/// Keeps about `count` rows, each with a chance in proportion to its weight, and reweights them.
fn thin(weights: &mut [f64], count: usize) {
    let (quantum, mut carried) = (weights.iter().sum::<f64>() / count as f64, 0.0);
    for weight in weights.iter_mut().filter(|weight| **weight < quantum) {
        carried += *weight;
        *weight = if carried >= quantum { quantum } else { 0.0 };
        carried -= *weight;
    }
}

impl Multinomial<'_> {
    /// A factor of one class's block of the Hessian plus the ridge, from a sample of the rows.
    fn class_factor(
        &self,
        class: usize,
        positions: &[usize],
        ridges: &[f64],
        scales: &[f64],
    ) -> Result<Option<Cholesky>> {
        let mut weights = self.class_weights(class);
        thin(&mut weights, (4 * positions.len()).max(256));
        let product = self.products(positions, &weights)?;
        Cholesky::new(positions.len(), |a, column| {
            column.iter_mut().zip(a..).for_each(|(out, b)| *out = product(a, b));
            // The sample misses some directions, which a little of the true diagonal makes up for.
            column[0] += ridges[positions[a]] + 0.03 / scales[positions[a]].max(1e-300);
        })
    }

    /// Each class's own block, where those cost less than a few passes. Moving a column in all classes
    /// alike meets only the ridge, which no block shows, so that direction is taken apart.
    pub(super) fn block_preconditioner(
        &self,
        ridges: Vec<f64>,
        scales: Vec<f64>,
    ) -> Result<LinearMap<'_>> {
        let by_class = self.by_class();
        let size = self.columns.len() as f64;
        let cheap = 0.07 * size.powi(3) * self.n_classes() as f64 <= 30.0 * self.costs().pass;
        let factor = |(class, positions): (usize, &Vec<usize>)| {
            if cheap { self.class_factor(class, positions, &ridges, &scales) } else { Ok(None) }
        };
        let factors = parallel::try_map(by_class.iter().enumerate().collect(), factor)?;
        let mut by_column = vec![Vec::new(); self.columns.len()];
        self.places
            .iter()
            .enumerate()
            .for_each(|(k, place)| place.column.into_iter().for_each(|j| by_column[j].push(k)));
        by_column.retain(|own| own.len() == self.n_classes() && ridges[own[0]] > 0.0);

        Ok(Box::new(move |slope| {
            let centre = |v: &mut [f64], own: &[usize]| {
                let mean = own.iter().map(|&k| v[k]).sum::<f64>() / own.len() as f64;
                own.iter().for_each(|&k| v[k] -= mean);
                mean
            };
            let mut v = slope.to_vec();
            let means: Vec<f64> = by_column.iter().map(|own| centre(&mut v, own)).collect();
            for (positions, factor) in by_class.iter().zip(&factors) {
                let mut own: Vec<f64> = positions
                    .iter()
                    .map(|&k| v[k] * if factor.is_some() { 1.0 } else { scales[k] })
                    .collect();
                factor.iter().for_each(|factor| factor.solve(&mut own));
                positions.iter().zip(own).for_each(|(&k, entry)| v[k] = entry);
            }
            for (own, mean) in by_column.iter().zip(means) {
                centre(&mut v, own);
                own.iter().for_each(|&k| v[k] += mean / ridges[k]);
            }
            v
        }))
    }

    pub(super) fn diagonal_by_class(&self) -> Result<GramDiagonal> {
        let centres: Vec<f64> = self.columns.iter().map(|&j| self.centres[j]).collect();
        let mut moments = vec![[0.0; 2]; self.places.len()];
        for (class, positions) in self.by_class().iter().enumerate().filter(|own| !own.1.is_empty())
        {
            let weights = self.class_weights(class);
            let (sums, total) =
                (column_moments(self.design(), &weights, &centres)?, weights.iter().sum::<f64>());
            for &k in positions {
                moments[k][1] = self.places[k].column.map_or(total, |j| {
                    let ([sum, square], shift) =
                        (sums[j], self.origin.means[self.columns[j]] - centres[j]);
                    (square - shift * (2.0 * sum - shift * total)).max(0.0)
                });
            }
        }
        Ok(GramDiagonal {
            centres: vec![0.0; moments.len()],
            total: 1.0,
            moments,
            precision: self.data.design.precision(),
        })
    }
}
