//! A multinomial's Hessian. A row adds p_a p_b (e_a - e_b)(e_a - e_b)' times x x' for each pair of
//! classes, so each pair can take one ordinary Gram matrix. With many classes, one Gram matrix of the
//! columns p_a x gives all blocks off the diagonal at once.

use ndarray::Array2;

use super::Multinomial;
use crate::design::{BORDER, GramRequest, TileStore, column_moments, gram};
use crate::kernels::cholesky::Cholesky;
use crate::kernels::matrix;
use crate::objective::{GramDiagonal, GramRows, LinearMap, Sums};
use crate::runtime::{Result, filled, parallel, zeros};

/// Rows in a tile: enough that the product, not the update of the result, takes the time.
const TILE_ROWS: usize = 256;

impl Multinomial<'_> {
    /// Each row's weight times a function of its probabilities and of their sum.
    fn row_weights(&self, factor: impl Fn(&[f64], f64) -> f64) -> Vec<f64> {
        let weights = self.data.weights.iter().enumerate();
        weights
            .map(|(row, weight)| {
                weight * factor(self.hessian_row(row).as_flattened(), self.totals[row])
            })
            .collect()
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
                    self.products(&positions, &self.row_weights(|p, _| p[a] * p[b]))?,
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

    /// The Hessian on these positions of the working set, from the row `known` on, without a border.
    pub(super) fn gram_at_once(&self, positions: &[usize], known: usize) -> Result<Array2<f64>> {
        let (design, size, rows) = (self.design(), positions.len(), self.data.rows_with_weight());
        let (d, mut out) = (design.n_columns(), zeros(size - known, size)?);
        let means: Vec<f64> =
            self.columns.iter().map(|&j| self.origin.means[j]).chain([0.0]).collect();
        let places: Vec<(usize, usize)> = positions
            .iter()
            .map(|&k| (self.places[k].class, self.places[k].column.unwrap_or(d)))
            .collect();
        let (mut tile, reads) =
            (filled(0.0, TILE_ROWS * size)?, places.iter().any(|place| place.1 < d));
        for rows in rows.chunks(TILE_ROWS).filter(|_| size > known) {
            let (tile, tasks) = (
                &mut tile[..rows.len() * size],
                parallel::split(0..rows.len(), (rows.len() * size) as f64, 8),
            );
            parallel::map(parallel::with_outputs(tasks, size, tile), |(task, tile)| {
                let (mut x, mut store) = (vec![1.0; d + 1], TileStore::default());
                for (&row, out) in rows[task].iter().zip(tile.chunks_exact_mut(size)) {
                    if reads {
                        design.tile(&[row], &mut store).row(0, d).write(&mut x[..d]);
                    }
                    let (p, root) =
                        (self.hessian_row(row).as_flattened(), self.data.weights[row].sqrt());
                    out.iter_mut()
                        .zip(&places)
                        .for_each(|(out, &(class, j))| *out = root * p[class] * (x[j] - means[j]));
                }
            });
            matrix::add_gram(
                tile,
                size,
                true,
                known,
                out.as_slice_mut().expect("it is stored by rows"),
            );
            self.monitor.check()?;
        }
        for a in known..size {
            out.row_mut(a - known).iter_mut().take(a).for_each(|entry| *entry = -*entry);
            (known..a).for_each(|b| out[(b - known, a)] = out[(a - known, b)]);
        }
        let mut by_class = vec![Vec::new(); self.n_classes()];
        places.iter().enumerate().for_each(|(a, place)| by_class[place.0].push(a));
        let new = by_class.iter().enumerate().filter(|own| own.1.last() >= Some(&known));
        let blocks = parallel::try_map(new.collect(), |(class, members)| {
            let own: Vec<usize> = members.iter().map(|&a| positions[a]).collect();
            Ok((members, self.products(&own, &self.class_weights(class))?))
        })?;
        for (members, product) in blocks {
            for (a, &row) in members.iter().enumerate().filter(|own| *own.1 >= known) {
                members
                    .iter()
                    .enumerate()
                    .for_each(|(b, &column)| out[(row - known, column)] = product(a, b));
            }
        }
        Ok(out)
    }

    /// p_k (1 - p_k), with the digits of a small complement.
    fn class_weights(&self, class: usize) -> Vec<f64> {
        self.row_weights(|p, total| {
            p[class]
                * if p[class] < 0.5 {
                    total - p[class]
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::Dense;
    use crate::objective::{Data, HessianPoint, Outputs, Parametrisation, Point};
    use crate::runtime::Monitor;

    #[test]
    fn both_ways_give_one_hessian() {
        let (n, d, classes, monitor) = (300, 4, 11, Monitor::default());
        let entries: Vec<f64> =
            (0..n * d).map(|k| ((k * k) as f64).sin() + (k % d) as f64).collect();
        let targets: Vec<f64> = (0..n).map(|i| (i % classes) as f64).collect();
        let weights: Vec<f64> = (0..n).map(|i| (i % 3) as f64 / n as f64).collect();
        let loss = crate::losses::by_name("logistic", &Default::default()).unwrap();
        let (design, outputs) = (&Dense::new(entries, n, d, true), Outputs::Joint(classes));
        let data = Data {
            design,
            loss: &*loss,
            targets: &targets,
            weights: &weights,
            offsets: None,
            timeline: None,
            intercept: true,
            outputs,
        };
        let origin = Parametrisation::of(&data, classes).unwrap();
        let mut sums = Multinomial::new(data, &origin, data.centres(), &monitor).unwrap();
        let set: Vec<usize> = (0..classes * (d + 1)).rev().step_by(2).collect();
        sums.restrict(&set).unwrap();
        let point = Point { coef: set.iter().map(|&k| (k as f64).cos()).collect(), intercept: 0.0 };
        sums.evaluate(&[&point], 0).unwrap();
        sums.set_hessian_point(HessianPoint::Loss { smoothing: Default::default(), damping: 0.0 });
        for known in [0, 9] {
            let found = sums.gram_at_once(&Vec::from_iter(0..set.len()), known).unwrap();
            let expected = sums.gram_by_pairs(known).unwrap().rows;
            let first = expected.nrows() - found.nrows();
            assert!(
                found
                    .indexed_iter()
                    .all(|((a, b), own)| (own - expected[(first + a, BORDER + b)]).abs() < 1e-14)
            );
        }
    }
}
