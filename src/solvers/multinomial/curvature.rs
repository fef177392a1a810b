//! A multinomial's Hessian. A row adds p_a p_b (e_a - e_b)(e_a - e_b)' times x x' for each pair of
//! classes, so each pair takes one ordinary Gram matrix.

use super::Multinomial;
use crate::design::{BORDER, GramRequest, column_moments, gram};
use crate::runtime::{Result, filled, parallel};
use crate::solvers::sums::{GramDiagonal, GramRows, RowAccess};

impl Multinomial<'_> {
    /// Each row's weight times a function of its probabilities.
    fn row_weights(&self, factor: impl Fn(&[f64]) -> f64) -> Vec<f64> {
        let weights = self.data.weights.iter().enumerate();
        weights
            .map(|(row, weight)| weight * factor(self.anchored_row(row).as_flattened()))
            .collect()
    }

    /// The positions in focus, class by class.
    fn by_class(&self) -> Vec<Vec<usize>> {
        let mut positions = vec![Vec::new(); self.classes()];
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
        let (matrix, width) = (gram(self.design(), &request, self.monitor)?, request.width());
        // Where each stands in the matrix, and how far its mean is from its centre.
        let locate = |&k: &usize| {
            self.places[k].column.map_or((0, 0.0), |j| {
                let at = columns.partition_point(|&column| column < j);
                (BORDER + at, self.frame.means[self.columns[j]] - centres[at])
            })
        };
        let spots: Vec<(usize, f64)> = positions.iter().map(locate).collect();
        Ok(move |a: usize, b: usize| {
            let ((a, own), (b, other)) = (spots[a], spots[b]);
            matrix[a * width + b] - own * matrix[b] - other * (matrix[a] - own * matrix[0])
        })
    }

    pub(super) fn gram_by_pairs(&self, known: usize) -> Result<GramRows> {
        let (size, by_class) = (self.places.len(), self.by_class());
        let (width, skipped) = (BORDER + size, if known == 0 { 0 } else { BORDER + known });
        let mut rows = filled(0.0, (width - skipped) * width)?;
        if known == 0 {
            rows[0] = 1.0;
        }
        let is_new = |class: usize| by_class[class].last().is_some_and(|&k| k >= known);
        let pairs = (0..self.classes()).flat_map(|a| (0..a).map(move |b| (a, b)));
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
                    let out = &mut rows[(BORDER + row - skipped) * width + BORDER..][..size];
                    for (b, &column) in positions.iter().enumerate() {
                        out[column] +=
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

impl RowAccess for Multinomial<'_> {
    fn diagonal(&self) -> Result<GramDiagonal> {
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
                        (sums[j], self.frame.means[self.columns[j]] - centres[j]);
                    (square - shift * (2.0 * sum - shift * total)).max(0.0)
                });
            }
        }
        Ok(GramDiagonal { centres: vec![0.0; moments.len()], total: 1.0, moments })
    }
}
