//! The Hessian in the coefficients, X' H X, on the working set.

use std::ops::Range;

use ndarray::{Array2, aview1, s};

use super::hessian::Hessian;
use super::{CoxSums, ROW_NS, transposed, walk};
use crate::design::{
    BORDER, Batch, Centring, Design, GramRequest, Sweep, column_moments, gram, predict,
};
use crate::kernels::{Buffer, LANES};
use crate::objective::outliers::typical;
use crate::objective::penalty::deviation;
use crate::objective::{Data, GramDiagonal, GramRows, Sums};
use crate::runtime::{Error, Result, parallel, zeros};

/// One entry of a node's sum of rows; one that is fetched from a matrix by columns; and one multiply-add
/// of the product of the means.
const WALK_NS: f64 = 0.3;
const FETCH_NS: f64 = 6.0;
const PRODUCT_NS: f64 = 0.03;
/// A column whose curvature is below this share of its square has only rounding there.
const FLAT: f64 = 1e-14;
/// Below this share it has few digits left. The cause may be an entry that is the next many typical
/// deviations from the column's median.
const FAINT: f64 = 1e-12;
const WILD: f64 = 1e5;

/// Each column's root mean square, by which the solvers judge its rounding.
fn sizes(sums: &GramDiagonal) -> Vec<f64> {
    let columns = sums.means().into_iter().enumerate();
    columns.map(|(j, mean)| mean.hypot((sums.square(j, true) / sums.total).sqrt())).collect()
}

impl CoxSums<'_> {
    /// Whether X is stored so that some of its columns can be viewed at no cost.
    pub(super) fn is_by_columns(&self) -> bool {
        self.design().tile_rows() > 1
    }

    /// Nanoseconds for one entry, in a walk.
    pub(super) fn entry_cost(&self, design: &dyn Design) -> f64 {
        design.costs().gram_entry + PRODUCT_NS * (self.sets.events.len() + self.sets.n_tied) as f64
    }

    /// Nanoseconds for the matrix's rows from `known` on: by a walk over the rows of X, and by products.
    pub(super) fn gram_costs(&self, known: usize) -> [f64; 2] {
        let (design, size) = (self.design(), self.places.len());
        let (costs, groups) = (design.costs(), (size - known).div_ceil(LANES) as f64);
        let walk = WALK_NS * (self.sets.n_nodes * design.n_columns()) as f64
            + self.entry_cost(design) * (size * size - known * known) as f64 / 2.0;
        if !self.is_by_columns() {
            return [3.0 * costs.pass + walk, groups * self.products_cost(LANES)];
        }
        let product = 0.5 * costs.pass + ROW_NS[1] * self.kept.len() as f64;
        [FETCH_NS * design.stored() as f64 + walk, groups * product + 2.0 * costs.pass]
    }

    /// This and the next give the lower triangle. Here it is the Gram matrix under the expected counts, less that of the risk sets' means.
    pub(super) fn gram_by_walk(
        &self,
        hessian: &Hessian,
        known: usize,
    ) -> Result<(Array2<f64>, GramDiagonal)> {
        let (design, columns, centres) = (self.design(), &self.places, self.working_centres());
        let order = self.walk_order.get_or_init(|| walk::order(&self.sets));
        let (order, weights) = (order.as_ref().map_err(Clone::clone)?, &hessian.expected);
        let read = if self.narrowed.is_some() { &centres } else { &self.centres };
        let (risks, from) = ((&self.sets, &order[..], hessian), GramRows::first(known));
        let request = GramRequest { columns, centres: &centres, weights, target: None, from };
        let (means, rows) = parallel::join(
            || walk::means_gram(design, (columns, known), read, risks, self.monitor),
            || gram(design, &request, self.monitor),
        );
        let (means, mut rows, size) = (means?, rows?, columns.len());
        let mut moments = vec![[0.0; 2]; size];
        for a in known..size {
            let mut row = rows.row_mut(BORDER + a - from);
            moments[a] = [row[0], row[BORDER + a]];
            (0..=a).for_each(|b| row[BORDER + b] -= means[(a - known) * size + b]);
        }
        let (total, precision) = (self.event_weight(), design.precision());
        Ok((rows, GramDiagonal { centres, total, moments, precision }))
    }

    /// Up to `LANES` rows of the matrix, as far as the last one's diagonal.
    fn lower_rows(&self, hessian: &Hessian, group: Range<usize>) -> Result<Vec<Vec<f64>>> {
        let (design, first, earlier) = (self.design(), group.start, &self.places[..group.end]);
        let view =
            |columns| if self.is_by_columns() { design.take_columns(columns) } else { Ok(None) };
        let (own, others) = (view(&earlier[first..])?, view(earlier)?);
        let (forward, backward) =
            (own.as_deref().unwrap_or(design), others.as_deref().unwrap_or(design));
        let mut units = Batch::zeros(LANES, forward.n_columns())?;
        for (lane, &place) in earlier[first..].iter().enumerate() {
            units.set(lane, if own.is_some() { lane } else { place }, 1.0);
        }
        let mut u = Buffer::zeros(design.n_rows() * LANES)?;
        predict(forward, None, &units, &mut u, self.monitor)?;
        self.sets.anchor::<LANES>(&mut u);
        hessian.multiply::<LANES>(&self.sets, &mut u)?;
        let inputs = [&Batch::zeros(LANES, 0)?];
        let sweep = Sweep { centring: Centring(None), ..self.sweep(backward, &inputs) };
        let product = transposed(sweep, &u)?;
        let places =
            earlier.iter().enumerate().map(|(k, &place)| if others.is_some() { k } else { place });
        let row = |lane: usize| places.clone().map(|place| product.get(lane, place)).collect();
        Ok((0..group.len()).map(row).collect())
    }

    pub(super) fn gram_by_products(
        &self,
        hessian: &Hessian,
        known: usize,
    ) -> Result<(Array2<f64>, GramDiagonal)> {
        let (size, width, from) =
            (self.places.len(), BORDER + self.places.len(), GramRows::first(known));
        let mut rows = zeros(width - from, width)?;
        let groups: Vec<Range<usize>> = parallel::blocks(known..size, LANES).collect();
        let found =
            parallel::try_queue(groups.len(), |k| self.lower_rows(hessian, groups[k].clone()))?;
        for (group, product) in groups.into_iter().zip(found) {
            for (j, entries) in group.zip(product) {
                rows.slice_mut(s![BORDER + j - from, BORDER..=BORDER + j])
                    .assign(&aview1(&entries[..=j]));
            }
        }
        Ok((rows, self.moments()?))
    }

    /// A column whose squares underflow would pass for a constant one.
    fn check_underflow(&self) -> Result<()> {
        let sums = Data { intercept: true, ..self.data }.moments()?;
        self.working_set.iter().try_for_each(|&j| deviation(j, &sums, true).map(drop))
    }

    /// A row that outweighs the rest of its risk set adds its square to both terms of the curvature. If
    /// its entry is wild, their difference is rounding, and the column would pass for a constant one.
    fn check_wild_entries(&self, faint: &[usize]) -> Result<()> {
        for group in faint.chunks(LANES) {
            let mut units = Batch::zeros(LANES, self.design().n_columns())?;
            group.iter().enumerate().for_each(|(lane, &j)| units.set(lane, self.places[j], 1.0));
            let mut u = Buffer::zeros(self.kept.len() * LANES)?;
            predict(self.design(), None, &units, &mut u, self.monitor)?;
            let rows = self.data.rows_with_weight();
            let column = |u: &[f64], lane| Vec::from_iter(rows.iter().map(|i| u[i * LANES + lane]));
            let columns = Vec::from_iter((0..group.len()).map(|lane| column(&u, lane)));
            self.sets.anchor::<LANES>(&mut u);
            for (lane, (mut entries, &j)) in columns.into_iter().zip(group).enumerate() {
                // It is constant within each stratum.
                if column(&u, lane).iter().all(|&by| by == 0.0) {
                    continue;
                }
                let (centre, spread) = typical(&mut entries);
                let is_rounding = spread <= WILD * f64::EPSILON * centre.abs();
                let wild = entries.iter().find(|&x| (x - centre).abs() > WILD * spread);
                if let (Some(entry), false) = (wild, is_rounding) {
                    return Err(Error::Invalid(format!(
                        "column {} has the entry {entry:e}, so far from its others that rounding \
                         hides them: drop that row if it codes a missing value, or transform the column",
                        self.working_set[j]
                    )));
                }
            }
        }
        Ok(())
    }

    /// See [`Sums::gram`]. The border is zeros, but for the total of the expected counts.
    pub(super) fn hessian_rows(&self, known: usize) -> Result<GramRows> {
        let (hessian, [walk, products]) = (self.hessian()?, self.gram_costs(known));
        let (mut rows, sums) = match hessian.damping == 0.0 && walk <= products {
            true => self.gram_by_walk(hessian, known)?,
            false => self.gram_by_products(hessian, known)?,
        };
        let (from, mut has_flat, mut faint) = (GramRows::first(known), false, Vec::new());
        for (j, a) in (known..self.places.len()).map(|j| (j, BORDER + j)) {
            (BORDER + known..a).for_each(|b| rows[(b - from, a)] = rows[(a - from, b)]);
            let (own, square) = (&mut rows[(a - from, a)], sums.moments[j][1]);
            if square.is_finite() && sums.square(j, true) > 0.0 && *own <= FAINT * square {
                faint.push(j);
            }
            if square.is_finite() && (sums.square(j, true) == 0.0 || *own <= FLAT * square) {
                (*own, has_flat) = (0.0, true);
            }
        }
        self.check_wild_entries(&faint)?;
        if has_flat {
            self.check_underflow()?;
        }
        rows.slice_mut(s![.., ..BORDER]).fill(0.0);
        if known == 0 {
            rows.slice_mut(s![..BORDER, ..]).fill(0.0);
            rows[(0, 0)] = sums.total;
        }
        Ok(GramRows { centres: sizes(&sums), rows })
    }

    /// A bound on the diagonal, which leaves out that the risk sets' means differ.
    pub(super) fn diagonal_bound(&self) -> Result<GramDiagonal> {
        let sums = self.moments()?;
        let moments = (0..self.places.len()).map(|j| [0.0, sums.square(j, true)]).collect();
        Ok(GramDiagonal { centres: sizes(&sums), moments, ..sums })
    }

    fn working_centres(&self) -> Vec<f64> {
        self.working_set.iter().map(|&j| self.centres[j]).collect()
    }

    /// Of the working set, under the expected counts plus the damping.
    fn moments(&self) -> Result<GramDiagonal> {
        let (hessian, centres) = (self.hessian()?, self.working_centres());
        let rows = hessian.expected.iter().zip(&self.sets.weights);
        let weights: Vec<f64> = rows.map(|(count, w)| count + hessian.damping * w).collect();
        let read = if self.narrowed.is_some() { &centres } else { &self.centres };
        let moments = column_moments(self.design(), &weights, read)?;
        let moments = self.places.iter().map(|&j| moments[j]).collect();
        let (total, precision) = (weights.iter().sum(), self.data.design.precision());
        Ok(GramDiagonal { centres, total, moments, precision })
    }
}
