//! A square root of the Hessian, with its weak directions measured on the data.
//!
//! Rank belongs to X, not to the loss: a direction is null if X, under the sample weights, moves no
//! more along it than the rounding of its stored entries could.

use std::sync::OnceLock;

use super::Hessian;
use super::basis::{Basis, Measurement, Product, TRUSTED_CURVATURE, drop_noise, total_length};
use crate::kernels::{Real, add_scaled, dot, matrix};
use crate::objective::Sums;
use crate::runtime::Result;

/// The relative rounding of a pass.
pub const PASS_ROUNDING: f64 = <f64 as Real>::PRECISION;

/// H times each direction, by a pass over the data.
pub fn products_on_data(
    hessian: &Hessian,
    sums: &dyn Sums,
    directions: &[&[f64]],
) -> Result<Vec<Product>> {
    let moves: Vec<_> = directions.iter().map(|&own| (own, hessian.intercept_shift(own))).collect();
    let products = sums.hessian_products(&moves)?.into_iter().zip(directions);
    let centred = products.map(|(product, direction)| {
        // Only the rounding of the means keeps the intercept's entry from 0.
        let level = 2.0 * hessian.intercept_step(product.intercept).1;
        let product = hessian.centred(product);
        let curvature = dot(direction, &product) - level;
        (product, curvature)
    });
    Ok(centred.collect())
}

/// On the data, where a direction shorter than `rounding` times its columns is null, or that long.
fn measured(
    hessian: &Hessian,
    sums: &dyn Sums,
    members: &[usize],
    (rounding, finds_null): (f64, bool),
) -> Result<Basis> {
    let sizes = hessian.sizes();
    let measurement = Measurement {
        products: &|directions| products_on_data(hessian, sums, directions),
        noise: &|direction| (rounding * total_length(direction, &hessian.squares)).powi(2),
        finds_null,
    };
    Basis::new(hessian.gram(&sizes, &|_| 0.0), members, TRUSTED_CURVATURE, &measurement)
}

/// The coordinates that stand for none of these null directions.
fn others(null: &[(usize, Vec<f64>)], len: usize) -> Vec<usize> {
    let mut kept = vec![true; len];
    null.iter().for_each(|null| kept[null.0] = false);
    (0..len).filter(|&j| kept[j]).collect()
}

/// The linear dependences among the columns of the working set and the intercept.
#[derive(Default)]
pub struct NullSpace {
    /// Each is 1 at the coordinate beside it, and 0 at those of all before it.
    pub directions: Vec<(usize, Vec<f64>)>,
    orthonormal: OnceLock<Vec<Vec<f64>>>,
}

impl NullSpace {
    /// `hessian` is that of least squares.
    pub fn new(hessian: &Hessian, sums: &dyn Sums) -> Result<Self> {
        let (mut directions, rounding, len) =
            (Vec::new(), sums.properties().precision, hessian.len());
        for positions in sums.classes().into_iter().flat_map(|(layout, own)| layout.symmetries(own))
        {
            let mut direction = vec![0.0; len];
            positions.iter().for_each(|&k| direction[k] = 1.0);
            directions.push((positions[0], direction));
        }
        let members = others(&directions, len);
        for mut null in measured(hessian, sums, &members, (rounding, true))?.null {
            drop_noise(&mut null.direction, &hessian.squares, rounding.max(1e-13));
            null.direction[null.coordinate] = 1.0;
            directions.push((null.coordinate, null.direction));
        }
        Ok(Self { directions, orthonormal: OnceLock::new() })
    }
}

pub struct Root {
    pub null: NullSpace,
    /// On the coordinates that stand for no null direction.
    pub basis: Basis,
}

impl Root {
    pub fn new(hessian: &Hessian, sums: &dyn Sums, null: NullSpace) -> Result<Self> {
        let members = others(&null.directions, hessian.len());
        Ok(Self { basis: measured(hessian, sums, &members, (PASS_ROUNDING, false))?, null })
    }

    /// The largest ratio of a direction's columns to its length, beyond what Cholesky resolves.
    pub fn condition(&self, hessian: &Hessian) -> f64 {
        self.basis
            .weak
            .iter()
            .map(|weak| total_length(&weak.direction, &hessian.squares))
            .fold(0.0, f64::max)
    }

    /// Makes a gradient flat along the null directions, as it is but for rounding.
    pub fn flatten(&self, gradient: &mut [f64]) {
        for (own, direction) in self.null.directions.iter().rev() {
            gradient[*own] = 0.0;
            gradient[*own] = -dot(direction, gradient);
        }
    }

    /// H x.
    pub fn product(&self, x: &[f64]) -> Product {
        let mut reduced = x.to_vec();
        for (own, direction) in &self.null.directions {
            let share = reduced[*own];
            if share != 0.0 {
                add_scaled(&mut reduced, -share, direction);
            }
        }
        let (mut product, curvature) = self.basis.product(&reduced);
        self.flatten(&mut product);
        (product, curvature)
    }

    /// As [`Basis::solve`], for the x that leaves `start - x` the least norm.
    pub fn least_norm_step(&self, gradient: &[f64], start: &[f64]) -> (Vec<f64>, f64) {
        let (mut x, square) = self.basis.solve(gradient);
        let null = || Vec::from_iter(self.null.directions.iter().map(|null| null.1.clone()));
        for direction in
            self.null.orthonormal.get_or_init(|| matrix::orthonormal_basis(&null(), start.len()))
        {
            let along = dot(direction, start) - dot(direction, &x);
            add_scaled(&mut x, along, direction);
        }
        (x, square)
    }
}
