//! The duality gap: a bound on F - F*.
//!
//! The dual point t is the quadratic model's gradient at the model's minimum, so the gap is of second
//! order in the error, as F - F* is. But t is feasible only if X' t is minus a subgradient, which an
//! unpenalised coefficient needs exactly, and a large column more exactly than rounding allows.
//! Subtracting D X H^-1 r from t removes such a residual r, at the cost r' H^-1 r. The curvature in
//! that is always measured; where it cannot be, the bound is infinite.
//!
//! What is left is the rounding of X' t. So the bound is exact for a matrix that differs from X by the
//! precision of its entries.

#[cfg(test)]
mod tests;

use ndarray::Array2;

use super::curvature::basis::{Basis, Gram, Measurement, Product, TRUSTED_CURVATURE, total_length};
use super::curvature::{Hessian, Root, products_on_data};
use super::plan::LARGEST_FACTOR;
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::directions::{Direction, along, combination};
use crate::kernels::{LANES, add_scaled, dot};
use crate::objective::{DualSums, Sums};
use crate::prox::norms::Level;
use crate::prox::{Penalty, PrimalDual};
use crate::runtime::{Result, zeros};

/// How many times its quadratic model a correction is taken to cost.
struct Margins {
    /// A smooth loss follows its model closely. The slopes of a piecewise one have little room, so a
    /// correction must be far smaller than the gap.
    plain: f64,
    /// A residual that comes from clamping t cannot be corrected, since that would undo the clamp. It
    /// passes only where it is as small as one entry 1e13 times its column's others would make it.
    clamped: f64,
}

const SMOOTH: Margins = Margins { plain: 4.0, clamped: 1e14 };
const PIECEWISE: Margins = Margins { plain: 1e6, clamped: 1e22 };

/// A primal point on the working set, with the sums of its dual point.
pub struct DualPoint<'a> {
    pub penalty: &'a dyn Penalty,
    pub alpha: f64,
    /// After the working set's come any other coefficients that t would move; they are 0.
    pub coef: &'a [f64],
    /// X' t on the centred columns.
    pub gradient: &'a [f64],
    /// Their loss stands for [`Sums::shrinking_cost`].
    pub sums: DualSums,
    /// See [`Hessian::rounding`].
    pub rounding: f64,
}

/// The directions on which a residual is corrected, and their part of the Hessian plus the ridge.
struct Subspace {
    directions: Vec<Direction>,
    ridges: Vec<f64>,
    /// `None` if they are too many.
    basis: Option<Basis>,
}

pub struct Certifier<'a> {
    hessian: &'a Hessian,
    sums: &'a dyn Sums,
    /// The last one, since neighbouring alphas often share it.
    subspace: Option<Subspace>,
}

impl DualPoint<'_> {
    /// A quick guess at the gap, which tells when a bound is worth computing. It assumes the curvature
    /// `hessian.strong_convexity`.
    pub fn estimate(&self, hessian: &Hessian) -> f64 {
        let mut strong_convexity = hessian.strong_convexity.clone();
        strong_convexity.resize(self.coef.len(), 0.0);
        let intercept = hessian.intercept_step(self.sums.intercept_gradient).1;
        let penalty = self.penalty_gap(self.gradient, Some(&strong_convexity));
        self.sums.loss_gap + intercept / NOISE_CURVATURE + penalty
    }

    fn penalty_gap(&self, gradient: &[f64], strong_convexity: Option<&[f64]>) -> f64 {
        let (alpha, w, loss) = (self.alpha, self.coef, self.sums.loss);
        self.penalty.gap(PrimalDual { alpha, w, gradient, strong_convexity, loss })
    }

    /// The penalty's part of the bound, for a gradient that has been corrected to 0 on unpenalised blocks.
    fn corrected_gap(&self, mut gradient: Vec<f64>) -> f64 {
        for block in self.penalty.blocks().iter().filter(|block| block.strength(self.alpha) == 0.0)
        {
            block.members.iter().for_each(|&j| gradient[j] = 0.0);
        }
        self.penalty_gap(&gradient, None)
    }

    fn slope(&self, j: usize) -> f64 {
        self.penalty.terms()[j].scaled(self.alpha).subgradient(self.coef[j], -self.gradient[j])
    }

    /// Which coefficients have a term of their own.
    fn separate(&self) -> Vec<bool> {
        let mut separate = vec![true; self.coef.len()];
        let members = self.penalty.blocks().iter().flat_map(|block| &block.members);
        members.for_each(|&j| separate[j] = false);
        separate
    }

    /// Among the first `len` coefficients, the directions that cost no penalty; with `on_active_set`, those
    /// of all the separate terms that are smooth here.
    fn directions(&self, len: usize, on_active_set: bool) -> Vec<Direction> {
        let (terms, separate) = (self.penalty.terms(), self.separate());
        let moves = |&j: &usize| {
            let term = terms[j].scaled(self.alpha);
            let is_held =
                term.is_fixed() || (term.has_kink_at(self.coef[j]) && self.slope(j) != 0.0);
            match term.is_penalised() {
                true => on_active_set && separate[j] && !term.has_kink_at(self.coef[j]),
                false => separate[j] && !is_held,
            }
        };
        let mut directions: Vec<Direction> =
            (0..len).filter(moves).map(|j| vec![(j, 1.0)]).collect();
        for block in self.penalty.blocks().iter().filter(|block| block.members[0] < len) {
            let members = block.members.iter().zip(&block.scales).filter(|own| *own.1 > 0.0);
            let mut members = members.map(|(&j, scale)| (j, scale.recip()));
            match (block.strength(self.alpha) == 0.0, block.norm.level()) {
                (false, Level::Free) => directions.push(members.collect()),
                (false, _) => (),
                (true, Level::Zero) => {
                    let (first, by) = members.next().unwrap_or_default();
                    directions.extend(members.map(|own| vec![own, (first, -by)]));
                }
                (true, _) => directions.extend(members.map(|own| vec![own])),
            }
        }
        directions
    }
}

fn sizes_along(directions: &[Direction], sizes: &[f64]) -> Vec<f64> {
    let size = |own: &Direction| own.iter().map(|&(j, entry)| entry * entry * sizes[j]).sum();
    directions.iter().map(size).collect()
}

impl<'a> Certifier<'a> {
    pub fn new(hessian: &'a Hessian, sums: &'a dyn Sums) -> Self {
        Self { hessian, sums, subspace: None }
    }

    /// The loss's side of the gap, after a correction whose model costs `cost`. The intercept has one
    /// of its own, which centring the gradient has made already.
    fn loss_gap(&self, point: &DualPoint, cost: f64) -> f64 {
        let margin = if self.sums.properties().is_uneven() { PIECEWISE } else { SMOOTH };
        let intercept = self.hessian.intercept_step(point.sums.intercept_gradient).1;
        let clamped = point.sums.clamped;
        let correction = margin.plain * (cost + intercept)
            + margin.clamped * cost.min(clamped)
            + intercept.min(clamped) / NOISE_CURVATURE;
        // Each part is a squared distance between the two points.
        let curved = point.sums.loss_gap.sqrt() + (0.5 * point.rounding).sqrt() + correction.sqrt();
        // Where the loss is linear, rounding is of first order.
        let linear = point.rounding / self.hessian.total * point.sums.slope_square;
        curved * curved + if self.sums.properties().is_uneven() { linear.sqrt() } else { 0.0 }
    }

    /// H times combinations of the directions.
    fn products(
        &self,
        directions: &[Direction],
        shares: &[&[f64]],
        on_data: bool,
    ) -> Result<Vec<Product>> {
        let expand = |shares: &&[f64]| combination(directions, shares, self.hessian.len());
        let vectors: Vec<Vec<f64>> = shares.iter().map(expand).collect();
        if on_data || self.hessian.matrix().is_empty() {
            let vectors = Vec::from_iter(vectors.iter().map(Vec::as_slice));
            return products_on_data(self.hessian, self.sums, &vectors);
        }
        Ok(vectors.iter().map(|vector| self.hessian.product(vector)).collect())
    }

    /// The Hessian's part on these directions.
    fn matrix_on(&self, directions: &[Direction]) -> Result<Array2<f64>> {
        let (count, all) = (directions.len(), Vec::from_iter(0..directions.len()));
        let position = |own: &Direction| if let [(j, 1.0)] = own[..] { Some(j) } else { None };
        if self.hessian.matrix().is_empty()
            && let Some(positions) = directions.iter().map(position).collect::<Option<Vec<_>>>()
            && let Some(matrix) = self.sums.hessian_on(&positions)?
        {
            return Ok(matrix);
        }
        let mut matrix = zeros(count, count)?;
        for group in all.chunks(LANES) {
            let unit = |&a: &usize| Vec::from_iter(all.iter().map(|&b| f64::from(a == b)));
            let units: Vec<Vec<f64>> = group.iter().map(unit).collect();
            let units: Vec<&[f64]> = units.iter().map(|unit| &unit[..]).collect();
            for (&a, (product, _)) in group.iter().zip(self.products(directions, &units, false)?) {
                matrix.row_mut(a).assign(&ndarray::aview1(&along(directions, &product)));
            }
        }
        Ok(matrix)
    }

    fn factorise(
        &self,
        directions: &[Direction],
        ridges: &[f64],
        on_active_set: bool,
    ) -> Result<Option<Basis>> {
        let (count, all) = (directions.len(), Vec::from_iter(0..directions.len()));
        if count > LARGEST_FACTOR {
            return Ok(None);
        }
        let properties = self.sums.properties();
        let matrix = self.matrix_on(directions)?;
        let squares = sizes_along(directions, &self.hessian.squares);
        let mut sizes = sizes_along(directions, &self.hessian.sizes());
        add_scaled(&mut sizes, 1.0, ridges);
        let gram = Gram { matrix: matrix.view(), ridge: &|a| ridges[a], sizes: &sizes };
        // Only rows can show that a direction is null, and the uneven D of a piecewise loss could hide a
        // real one. A root does better, where there can be one.
        let is_uneven = properties.is_uneven() && self.hessian.len() <= LARGEST_FACTOR;
        if !properties.has_rows() || is_uneven || on_active_set {
            return Basis::trusted(gram, &all, TRUSTED_CURVATURE);
        }
        let measurement = Measurement {
            products: &|shares| {
                let products = self.products(directions, shares, true)?.into_iter();
                Ok(products.map(|(own, curvature)| (along(directions, &own), curvature)).collect())
            },
            noise: &|shares| (properties.precision * total_length(shares, &squares)).powi(2),
            finds_null: true,
        };
        // The matrix lacks the digits to follow a correction along a weak direction.
        Ok(Some(Basis::new(gram, &all, TRUSTED_CURVATURE, &measurement)?)
            .filter(|basis| basis.weak.is_empty()))
    }

    /// The length of the dual point t, which scales the rounding of X' t.
    fn dual_length(&self, point: &DualPoint) -> f64 {
        (point.sums.slope_square / self.hessian.weight()).sqrt()
    }

    /// The bound after correcting the residual along these directions.
    fn corrected(
        &mut self,
        point: &DualPoint,
        mut directions: Vec<Direction>,
        on_active_set: bool,
    ) -> Result<f64> {
        let (hessian, separate, mut gradient) =
            (self.hessian, point.separate(), point.gradient.to_vec());
        let slope = |own: &Direction| if separate[own[0].0] { point.slope(own[0].0) } else { 0.0 };
        let ridge = |own: &Direction| point.alpha * point.penalty.terms()[own[0].0].l2;
        // The rounding of X' t, for each unit of a column's length under D.
        let rounding = 8.0 * self.sums.properties().precision * self.dual_length(point);
        // The intercept has taken a constant column's residual.
        let is_constant = |own: &mut Direction| own.len() == 1 && hessian.spreads[own[0].0] == 0.0;
        for own in directions.extract_if(.., is_constant) {
            let j = own[0].0;
            if gradient[j].abs() <= rounding * hessian.squares[j].sqrt() {
                gradient[j] = 0.0;
            }
        }
        if directions.is_empty() {
            return Ok(self.loss_gap(point, 0.0) + point.penalty_gap(&gradient, None));
        }
        let ridges: Vec<f64> = directions.iter().map(ridge).collect();
        let is_same = |last: &Subspace| last.directions == directions && last.ridges == ridges;
        if !self.subspace.as_ref().is_some_and(is_same) {
            let basis = self.factorise(&directions, &ridges, on_active_set)?;
            self.subspace = Some(Subspace { directions, ridges, basis });
        }
        let Subspace { directions, ridges, basis } = self.subspace.as_ref().expect("set above");
        let mut residual = along(directions, &gradient);
        residual.iter_mut().zip(directions).for_each(|(entry, own)| *entry += slope(own));
        let squares = sizes_along(directions, &hessian.squares);
        let is_rounding = match basis {
            Some(basis) => basis.null.iter().all(|null| {
                dot(&null.direction, &residual).abs()
                    <= rounding * total_length(&null.direction, &squares)
            }),
            None if directions.len() <= LARGEST_FACTOR => false,
            None => residual.iter().zip(&squares).all(|(r, s)| r.abs() <= rounding * s.sqrt()),
        };
        if !is_rounding {
            return Ok(f64::INFINITY);
        }
        let (shares, square) =
            basis.as_ref().map_or((vec![0.0; residual.len()], 0.0), |basis| basis.solve(&residual));
        if square > 0.0 && directions.len() < hessian.len() {
            let product = self.products(directions, &[&shares], false)?.remove(0).0;
            add_scaled(&mut gradient[..hessian.len()], -1.0, &product);
        }
        // On the directions themselves the result is known without rounding.
        for ((own, ridge), share) in directions.iter().zip(ridges).zip(&shares) {
            if let [(j, _)] = own[..] {
                gradient[j] = ridge * share - slope(own);
            }
        }
        Ok(self.loss_gap(point, 0.5 * square) + point.corrected_gap(gradient))
    }

    /// A bound that corrects only as many directions as it must to be `enough`.
    pub fn bound(&mut self, point: &DualPoint, enough: f64) -> Result<f64> {
        let free = point.directions(self.hessian.len(), false);
        let (count, mut gap) = (free.len(), self.corrected(point, free, false)?);
        if gap > enough && !self.hessian.matrix().is_empty() {
            let active = point.directions(self.hessian.len(), true);
            if active.len() > count {
                gap = gap.min(self.corrected(point, active, true)?);
            }
        }
        // `min` drops a NaN.
        Ok(f64::INFINITY.min(gap))
    }

    /// A bound that corrects every direction, so that X' t becomes minus `subgradient`.
    pub fn bound_by_root(&self, point: &DualPoint, root: &Root, subgradient: &[f64]) -> f64 {
        let (hessian, separate, mut slopes) =
            (self.hessian, point.separate(), subgradient.to_vec());
        if point.coef.len() > hessian.len() {
            return f64::INFINITY;
        }
        let terms = point.penalty.terms().iter().map(|term| term.scaled(point.alpha));
        for (j, term) in terms.clone().enumerate().filter(|own| separate[own.0]) {
            slopes[j] = term.subgradient(point.coef[j], slopes[j]);
        }
        let mut residual = point.gradient.to_vec();
        add_scaled(&mut residual, 1.0, &slopes);
        let mut whitened = root.basis.whiten(&residual);
        // Along a direction that has next to no curvature, even the gradient's rounding would count.
        let precision = if self.sums.properties().is_compensated { 0.0 } else { f64::EPSILON };
        let rounding = precision * self.dual_length(point);
        for (entry, weak) in whitened.iter_mut().rev().zip(root.basis.weak.iter().rev()) {
            *entry =
                (entry.abs() - rounding * total_length(&weak.direction, &hessian.spreads)).max(0.0);
        }

        // Along a null direction the loss is flat, so all that can be gained is some of the penalty.
        let (value, mut flat) = (point.alpha * point.penalty.value(point.coef), 0.0);
        for (own, direction) in &root.null.directions {
            if hessian.squares[*own] == 0.0 && point.gradient[*own] != 0.0 {
                return f64::INFINITY;
            }
            let size: f64 = direction.iter().zip(&slopes).map(|(a, b)| (a * b).abs()).sum();
            let slope = dot(direction, &slopes).abs() - 1e-10 * size;
            if slope > 0.0 {
                let ridge: f64 =
                    terms.clone().zip(direction).map(|(term, x)| term.l2 * x * x).sum();
                let norm = (point.alpha * point.penalty.value(direction) - 0.5 * ridge).max(0.0);
                if norm + ridge > 0.0 {
                    flat += (2.0 * value * slope / norm).min(0.5 * slope * slope / ridge);
                }
            }
        }
        slopes.iter_mut().for_each(|slope| *slope = -*slope);
        let gap =
            self.loss_gap(point, 0.5 * dot(&whitened, &whitened)) + point.corrected_gap(slopes);
        f64::INFINITY.min(gap + flat.min(value))
    }
}
