//! A basis V in which a positive semi-definite matrix H is the identity: V' H V = I.
//!
//! A Gram matrix has half the digits of its data, so it cannot tell a weak direction from an absent
//! one. Cholesky factorises the coordinates that it does resolve. The others are orthogonalised by
//! Gram-Schmidt, with products that have all the digits, and become weak or null directions.

use std::collections::VecDeque;

use ndarray::ArrayView2;

use crate::kernels::cholesky::Cholesky;
use crate::kernels::{LANES, add_scaled, dot, matrix};
use crate::runtime::{Result, filled};

/// A Gram matrix summed over millions of rows still knows a scaled eigenvalue above this.
pub const TRUSTED_CURVATURE: f64 = 1e-9;
/// A direction that keeps less of its curvature through a projection is projected again.
const KEPT_SHARE: f64 = 1e-3;
const MOST_PROJECTIONS: usize = 6;

/// The entries of H.
#[derive(Clone, Copy)]
pub struct Gram<'a> {
    /// Only its upper triangle is read.
    pub matrix: ArrayView2<'a, f64>,
    /// Added to the diagonal.
    pub ridge: &'a dyn Fn(usize) -> f64,
    /// At least the diagonal: curvature is judged beside these.
    pub sizes: &'a [f64],
}

impl Gram<'_> {
    fn entry(&self, a: usize, b: usize) -> f64 {
        self.matrix[(a.min(b), a.max(b))] + if a == b { (self.ridge)(a) } else { 0.0 }
    }
}

/// H times a direction, and the curvature along it.
pub type Product = (Vec<f64>, f64);

/// Takes at most `LANES` directions.
type Products<'a> = &'a dyn Fn(&[&[f64]]) -> Result<Vec<Product>>;

/// How to measure directions without the Gram matrix.
pub struct Measurement<'a> {
    pub products: Products<'a>,
    /// The curvature that rounding alone could give a direction.
    pub noise: &'a dyn Fn(&[f64]) -> f64,
    /// Whether a direction below that is null. If not, it is taken to have that much.
    pub finds_null: bool,
}

/// A coordinate, less its projection on the basis.
#[derive(Clone)]
pub struct Residual {
    pub coordinate: usize,
    pub direction: Vec<f64>,
    /// The coordinate in terms of the basis: V' H e.
    loadings: Vec<f64>,
}

pub struct Basis {
    /// 1 / sqrt(size), or 0.
    scales: Vec<f64>,
    trusted: Vec<usize>,
    factor: Cholesky,
    /// Each of unit curvature.
    pub weak: Vec<Residual>,
    /// Each is 1 at its own coordinate, and 0 at those of the others.
    pub null: Vec<Residual>,
}

impl Basis {
    /// On the rising `members`; `None` if some scaled eigenvalue is below `floor`.
    pub fn trusted(gram: Gram, members: &[usize], floor: f64) -> Result<Option<Self>> {
        let scales = scales(gram.sizes);
        let factor = Cholesky::new(members.len(), |k, column| {
            fill(gram, &scales, &members[k..], column);
        })?;
        Ok(factor.filter(|factor| factor.smallest_eigenvalue() >= floor).map(|factor| Self {
            scales,
            trusted: members.to_vec(),
            factor,
            weak: Vec::new(),
            null: Vec::new(),
        }))
    }

    /// On the rising `members`. Those that leave a scaled eigenvalue below `floor` are measured.
    pub fn new(
        gram: Gram,
        members: &[usize],
        floor: f64,
        measurement: &Measurement,
    ) -> Result<Self> {
        if let Some(basis) = Self::trusted(gram, members, floor)? {
            return Ok(basis);
        }
        let (size, scales) = (members.len(), scales(gram.sizes));
        let mut square = filled(0.0, size * size)?;
        for k in 0..size {
            fill(gram, &scales, &members[k..], &mut square[k * size + k..(k + 1) * size]);
        }
        let pivots = matrix::pivots(&mut square, size)?;
        drop(square);
        // The longest run of pivots whose factor can be trusted; an empty one always can.
        let mut least = floor;
        let (mut basis, count) = loop {
            least *= 30.0;
            let run = pivots.iter().take_while(|pivot| pivot.1 >= least);
            let mut trusted: Vec<usize> = run.map(|pivot| members[pivot.0]).collect();
            trusted.sort_unstable();
            if let Some(basis) = Self::trusted(gram, &trusted, floor)? {
                break (basis, trusted.len());
            }
        };
        let residual = |&(k, _): &(usize, f64)| {
            let (coordinate, mut direction) = (members[k], vec![0.0; scales.len()]);
            direction[coordinate] = 1.0;
            let mut residual = Residual { coordinate, direction, loadings: Vec::new() };
            let column: Vec<f64> = (0..scales.len()).map(|j| gram.entry(j, coordinate)).collect();
            basis.project(&mut residual, &column);
            (residual, 1)
        };
        let doubtful = pivots[count..].iter().map(residual).collect();
        basis.measure(doubtful, measurement)?;
        Ok(basis)
    }

    /// Removes the part that lies in the basis, given H times the direction. Returns its curvature.
    fn project(&self, residual: &mut Residual, product: &[f64]) -> f64 {
        let part = self.whiten(product);
        add_scaled(&mut residual.direction, -1.0, &self.combine(&part));
        residual.loadings.resize(part.len(), 0.0);
        add_scaled(&mut residual.loadings, 1.0, &part);
        dot(&part, &part)
    }

    /// Each residual comes with the projections that it has had.
    fn measure(
        &mut self,
        mut queue: VecDeque<(Residual, usize)>,
        measurement: &Measurement,
    ) -> Result<()> {
        while !queue.is_empty() {
            let group: Vec<_> = queue.drain(..LANES.min(queue.len())).collect();
            let directions: Vec<&[f64]> = group.iter().map(|own| &own.0.direction[..]).collect();
            let products = (measurement.products)(&directions)?;
            for ((mut residual, count), (product, before)) in group.into_iter().zip(products) {
                let noise = (measurement.noise)(&residual.direction);
                let after = before - self.project(&mut residual, &product);
                if before > noise && after < KEPT_SHARE * before && count < MOST_PROJECTIONS {
                    queue.push_back((residual, count + 1));
                } else if after > noise || (!measurement.finds_null && noise > 0.0) {
                    let length = after.max(noise).sqrt();
                    residual.direction.iter_mut().for_each(|entry| *entry /= length);
                    residual.loadings.push(length);
                    self.weak.push(residual);
                } else {
                    self.null.push(residual);
                }
            }
        }
        Ok(())
    }

    /// V' g.
    pub fn whiten(&self, gradient: &[f64]) -> Vec<f64> {
        let mut y: Vec<f64> = self.trusted.iter().map(|&j| gradient[j] * self.scales[j]).collect();
        self.factor.solve_lower(&mut y);
        y.extend(self.weak.iter().map(|weak| dot(&weak.direction, gradient)));
        y
    }

    /// V y. A short y leaves out the last directions.
    pub fn combine(&self, y: &[f64]) -> Vec<f64> {
        let (mut own, mut x) = (y[..self.trusted.len()].to_vec(), vec![0.0; self.scales.len()]);
        self.factor.solve_upper(&mut own);
        self.trusted.iter().zip(own).for_each(|(&j, entry)| x[j] = entry * self.scales[j]);
        for (weak, &share) in self.weak.iter().zip(&y[self.trusted.len()..]) {
            add_scaled(&mut x, share, &weak.direction);
        }
        x
    }

    /// The x with H x = g, and x' H x.
    pub fn solve(&self, gradient: &[f64]) -> (Vec<f64>, f64) {
        let y = self.whiten(gradient);
        (self.combine(&y), dot(&y, &y))
    }

    /// The same on the trusted coordinates alone, where rounding is not magnified.
    pub fn solve_trusted(&self, gradient: &[f64]) -> Vec<f64> {
        self.combine(&self.whiten(gradient)[..self.trusted.len()])
    }

    /// H x as A' (A x), for the square root A = V' H, which keeps the digits of weak directions.
    pub fn product(&self, x: &[f64]) -> Product {
        let mut y: Vec<f64> = self.trusted.iter().map(|&j| x[j] / self.scales[j]).collect();
        self.factor.multiply_upper(&mut y);
        y.resize(y.len() + self.weak.len(), 0.0);
        for Residual { coordinate, loadings, .. } in &self.weak {
            add_scaled(&mut y[..loadings.len()], x[*coordinate], loadings);
        }
        let (mut product, curvature) = (vec![0.0; x.len()], dot(&y, &y));
        for Residual { coordinate, loadings, .. } in &self.weak {
            product[*coordinate] = dot(loadings, &y[..loadings.len()]);
        }
        self.factor.multiply_lower(&mut y[..self.trusted.len()]);
        self.trusted.iter().zip(y).for_each(|(&j, entry)| product[j] = entry / self.scales[j]);
        (product, curvature)
    }
}

fn scales(sizes: &[f64]) -> Vec<f64> {
    sizes.iter().map(|&size| if size > 0.0 { size.sqrt().recip() } else { 0.0 }).collect()
}

/// The scaled entries between the first of the rising `members` and each of them.
fn fill(gram: Gram, scales: &[f64], members: &[usize], column: &mut [f64]) {
    let (row, scale) = (gram.matrix.row(members[0]), scales[members[0]]);
    column.iter_mut().zip(members).for_each(|(out, &j)| *out = row[j] * scale * scales[j]);
    column[0] = column[0].max(0.0) + (gram.ridge)(members[0]) * scale * scale;
}

/// The sum of the lengths of the columns that a direction combines, for their squares `sizes`.
pub fn total_length(direction: &[f64], sizes: &[f64]) -> f64 {
    direction.iter().zip(sizes).map(|(entry, size)| entry.abs() * size.sqrt()).sum()
}

/// Zeroes the entries that are this small a share of that. On a column of tiny scale, or under a
/// penalty, their rounding would otherwise pass for a real part of a null direction.
pub fn drop_noise(direction: &mut [f64], sizes: &[f64], share: f64) {
    let least = share * total_length(direction, sizes);
    let entries = direction.iter_mut().zip(sizes);
    entries.filter(|(entry, size)| entry.abs() * size.sqrt() < least).for_each(|own| *own.0 = 0.0);
}
