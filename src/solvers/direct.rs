//! The Newton step of a smooth problem, by factorisation.
//!
//! A Gram matrix cannot tell a weak direction from an absent one, since it squares the condition
//! number. So the directions that Cholesky finds doubtful are measured again on the data. Real ones
//! join the solve. Absent ones are projected out, which gives the solution of least norm.

use std::iter::repeat;

use super::model::{InnerSolution, Subproblem};
use super::sums::{Point, Sums};
use crate::kernels::cholesky::{Cholesky, NOISE_CURVATURE};
use crate::kernels::{LANES, add_scaled, dot, matrix};
use crate::runtime::{Error, Result, filled};

/// A Gram matrix summed over millions of rows still knows an eigenvalue above this.
const TRUSTED_CURVATURE: f64 = 1e-9;
/// Curvature below this, on columns of unit length, is the rounding of X itself: a singular value
/// of 3e-13.
const ABSENT_CURVATURE: f64 = 1e-25;

/// The pseudo-inverse of A = H + l2.
pub struct Inverse {
    /// 1 / sqrt(A_jj), or 0 for a column without curvature.
    scales: Vec<f64>,
    trusted: Vec<usize>,
    factor: Cholesky,
    /// Directions of unit curvature, A-orthogonal to each other and to the trusted coordinates.
    weak: Vec<Vec<f64>>,
    /// An orthonormal basis of A's null space.
    absent: Vec<Vec<f64>>,
}

impl Inverse {
    pub fn new(problem: &Subproblem, sums: &dyn Sums) -> Result<Self> {
        let hessian = problem.hessian;
        let scale = |j: usize| {
            Some((hessian.diagonal[j] + problem.term(j).l2).sqrt().recip())
                .filter(|scale| scale.is_finite())
        };
        let scales: Vec<f64> = (0..hessian.len()).map(|j| scale(j).unwrap_or(0.0)).collect();
        let fill = |members: &[usize], k: usize, column: &mut [f64]| {
            let (row, scale) = (hessian.row(members[k]), scales[members[k]]);
            column
                .iter_mut()
                .zip(&members[k..])
                .for_each(|(out, &j)| *out = row[j] * scale * scales[j]);
            column[0] = 1.0;
        };
        // An interior-point model is meant to be ill-conditioned, and its next step mends any error.
        let trusted_curvature = if sums.is_piecewise() && sums.is_quadratic() {
            3.0 * NOISE_CURVATURE
        } else {
            TRUSTED_CURVATURE
        };
        let factorise = |members: &[usize]| {
            let factor = Cholesky::new(members.len(), |k, column| fill(members, k, column))?;
            Ok::<_, Error>(
                factor.filter(|factor| factor.smallest_eigenvalue() >= trusted_curvature),
            )
        };

        let curved: Vec<usize> = (0..hessian.len()).filter(|&j| scales[j] > 0.0).collect();
        if let Some(factor) = factorise(&curved)? {
            return Ok(Self {
                scales,
                trusted: curved,
                factor,
                weak: Vec::new(),
                absent: Vec::new(),
            });
        }
        let size = curved.len();
        let mut square = filled(0.0, size * size)?;
        (0..size).for_each(|k| fill(&curved, k, &mut square[k * size + k..(k + 1) * size]));
        let pivots = matrix::pivots(&mut square, size)?;
        drop(square);
        // The longest run of pivots whose factor can be trusted; an empty one always can.
        let mut floor = trusted_curvature;
        let (trusted, factor) = loop {
            floor *= 30.0;
            let trusted: Vec<usize> = pivots
                .iter()
                .take_while(|pivot| pivot.1 >= floor)
                .map(|pivot| curved[pivot.0])
                .collect();
            if let Some(factor) = factorise(&trusted)? {
                break (trusted, factor);
            }
        };
        let doubtful: Vec<usize> =
            curved.iter().copied().filter(|j| !trusted.contains(j)).collect();
        let mut inverse = Self { scales, trusted, factor, weak: Vec::new(), absent: Vec::new() };
        inverse.examine(&doubtful, problem, sums)?;
        Ok(inverse)
    }

    /// Subtracts from `x` the solution, on the trusted coordinates, for the right side `b`.
    fn subtract_trusted_solution(&self, x: &mut [f64], b: &[f64]) {
        let mut scaled: Vec<f64> = self.trusted.iter().map(|&j| b[j] * self.scales[j]).collect();
        self.factor.solve(&mut scaled);
        self.trusted.iter().zip(scaled).for_each(|(&j, entry)| x[j] -= entry * self.scales[j]);
    }

    fn examine(&mut self, doubtful: &[usize], problem: &Subproblem, sums: &dyn Sums) -> Result<()> {
        let (hessian, size) = (problem.hessian, problem.hessian.len());
        let mut directions = Vec::new();
        let mut products = Vec::new();
        for group in doubtful.chunks(LANES) {
            // Each doubtful column less its regression on the trusted ones, refined on the data.
            let residual = |&j: &usize| {
                let mut direction = vec![0.0; size];
                direction[j] = 1.0;
                self.subtract_trusted_solution(&mut direction, hessian.row(j));
                direction.iter_mut().for_each(|entry| *entry *= self.scales[j]);
                direction
            };
            let mut group: Vec<Vec<f64>> = group.iter().map(residual).collect();
            let errors = products_on_data(repeat(problem).zip(&group), sums)?;
            group.iter_mut().zip(&errors).for_each(|(direction, error)| {
                self.subtract_trusted_solution(direction, &error.coef)
            });
            products.extend(products_on_data(repeat(problem).zip(&group), sums)?);
            directions.extend(group);
        }

        // A column far from zero carries that much more rounding.
        let length =
            |j: usize| (hessian.diagonal[j] + hessian.total * hessian.means[j].powi(2)).sqrt();
        let noise = |direction: &[f64]| {
            let size: f64 =
                direction.iter().enumerate().map(|(j, entry)| entry.abs() * length(j)).sum();
            ABSENT_CURVATURE.max((16.0 * f64::EPSILON * size).powi(2))
        };
        let curvature = |direction: &[f64], own: &Point, other: &Point| {
            dot(direction, &other.coef)
                - own.intercept * other.intercept / hessian.total * f64::from(sums.has_intercept())
        };
        let (mut absent, mut real) = (Vec::new(), Vec::new());
        for (direction, product) in directions.into_iter().zip(products) {
            if curvature(&direction, &product, &product) <= noise(&direction) {
                absent.push(direction)
            } else {
                real.push((direction, product))
            }
        }
        let curvatures: Vec<f64> =
            real.iter().flat_map(|a| real.iter().map(|b| curvature(&a.0, &a.1, &b.1))).collect();
        let pairs = matrix::eigenpairs(&curvatures, real.len())?;
        let resolution = 16.0 * f64::EPSILON * pairs.last().map_or(0.0, |largest| largest.0);
        for (curvature, mix) in pairs {
            let mut direction = vec![0.0; size];
            mix.iter()
                .zip(&real)
                .for_each(|(&share, part)| add_scaled(&mut direction, share, &part.0));
            if curvature <= noise(&direction).max(resolution) {
                absent.push(direction);
            } else {
                self.weak.push(direction.iter().map(|entry| entry / curvature.sqrt()).collect());
            }
        }
        // Noise on a column of tiny scale would dominate the projection.
        for direction in &mut absent {
            direction
                .iter_mut()
                .zip(&self.scales)
                .filter(|(entry, scale)| entry.abs() < 1e-13 * **scale)
                .for_each(|(entry, _)| *entry = 0.0);
        }
        self.absent = matrix::orthonormal_basis(&absent, size);
        Ok(())
    }

    pub fn solve(&self, problem: &Subproblem) -> InnerSolution {
        let slope = problem.smooth_slope();
        let mut delta = vec![0.0; slope.len()];
        self.subtract_trusted_solution(&mut delta, &slope);
        self.weak
            .iter()
            .for_each(|direction| add_scaled(&mut delta, -dot(direction, &slope), direction));
        let decrease = -0.5 * dot(&slope, &delta);
        for direction in &self.absent {
            let along = dot(direction, &delta) + dot(direction, problem.start);
            add_scaled(&mut delta, -along, direction);
        }
        InnerSolution::after(problem, delta, decrease, 0)
    }
}

/// (H + l2) times each direction, under its own problem's l2, by a pass over the data. Beside
/// each is the intercept's entry, which only the rounding of the means keeps from 0.
pub fn products_on_data<'a>(
    pairs: impl Iterator<Item = (&'a Subproblem<'a>, &'a Vec<f64>)> + Clone,
    sums: &dyn Sums,
) -> Result<Vec<Point>> {
    let moves: Vec<_> = pairs
        .clone()
        .map(|(problem, direction)| (&direction[..], problem.hessian.level_shift(direction)))
        .collect();
    let with_l2 = |(product, (problem, direction)): (Point, (&Subproblem, &Vec<f64>))| {
        let (intercept, mut product) = (product.intercept, problem.hessian.centred(product));
        for ((out, entry), term) in product.iter_mut().zip(direction).zip(problem.terms) {
            *out += problem.alpha * term.l2 * entry;
        }
        Point { coef: product, intercept }
    };
    Ok(sums.curvature_products(&moves)?.into_iter().zip(pairs).map(with_l2).collect())
}
