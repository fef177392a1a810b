//! G + alpha P for a diagonal P, in a basis T in which it is easy to invert at every alpha.

use std::borrow::Cow;

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::reborrow::*;
use faer::{Mat, MatMut, MatRef, Par, Side};

use super::skeleton::skeleton;
use crate::kernels::band::{Band, Factor};
use crate::kernels::product::{
    column, column_mut, each_column, product, scaled_rows, set_product, zeros,
};
use crate::kernels::{vectorised, weighted_square};
use crate::runtime::{Monitor, Result, parallel};

/// The rounding of G and of its decomposition, relative to its size.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

pub enum Pencil {
    /// T' G T = diag(a), and T' P T = diag(b). It keeps its digits whatever the scales of G's columns.
    Diagonal { basis: Mat<f64>, a: Vec<f64>, b: Vec<f64>, errors: Vec<f64>, b_error: f64 },
    /// T = diag(scales) Q, T' G T = B, and T' P T = I. The `error` is that of B.
    Banded { scales: Vec<f64>, band: Band, error: f64 },
}

/// The inverse of T' (G + alpha P) T, at some alphas. A right side's solutions at all of them are
/// combinations of a few vectors, its modes.
pub enum Inverses {
    /// A column for each alpha, and that table's two factors if it has a low rank.
    Diagonal {
        filters: Mat<f64>,
        skeleton: Option<(Mat<f64>, Mat<f64>)>,
    },
    Banded(Vec<Factor>),
}

impl Pencil {
    /// For alphas around `middle`, or for that one alone. G's rounding is in proportion to `sizes`.
    /// `None` if it cannot be factorised.
    pub fn diagonal(
        (gram, sizes): (MatRef<f64>, &[f64]),
        penalty: &[f64],
        (middle, is_alone): (f64, bool),
    ) -> Result<Option<Self>> {
        let size = gram.nrows();
        let (mut shifted, mut inverse) = (zeros(size, size)?, zeros(size, size)?);
        shifted.copy_from(gram);
        (0..size).for_each(|j| shifted[(j, j)] += middle * penalty[j]);
        let Ok(factor) = shifted.llt(Side::Lower) else { return Ok(None) };
        invert_lower_triangular(inverse.rb_mut(), factor.L(), Par::Seq);
        // With L L' = G + middle P, the eigenvectors U of L^-1 P L^-T give T = L^-T U.
        let (basis, b) = if is_alone {
            (inverse.transpose().to_owned(), vec![0.0; size])
        } else {
            (0..size).for_each(|j| {
                (0..size).for_each(|i| shifted[(i, j)] = inverse[(i, j)] * penalty[j])
            });
            let inner = product(shifted.rb(), inverse.transpose())?;
            let Ok(eigen) = inner.self_adjoint_eigen(Side::Lower) else { return Ok(None) };
            let values = (0..size).map(|j| eigen.S()[j].max(0.0)).collect();
            (product(inverse.transpose(), eigen.U())?, values)
        };
        let b_error = ROUNDING * b.iter().fold(0.0, |largest: f64, &b| largest.max(b));
        let error = |j: usize| {
            let square: f64 =
                column(basis.rb(), j).iter().zip(sizes).map(|(t, size)| t * t * size).sum();
            ROUNDING * square + middle * b_error
        };
        let (errors, a) =
            ((0..size).map(error).collect(), b.iter().map(|b| (1.0 - middle * b).max(0.0)));
        Ok(Some(Self::Diagonal { a: a.collect(), basis, b, errors, b_error }))
    }

    /// The rounding of P^-1/2 G P^-1/2.
    pub fn band_error((gram, sizes): (MatRef<f64>, &[f64]), penalty: &[f64]) -> f64 {
        let inverses: Vec<f64> = penalty.iter().map(|p| p.recip()).collect();
        let square = |j: usize| {
            weighted_square(column(gram, j), &inverses) * inverses[j]
                + (sizes[j] * inverses[j]).powi(2)
        };
        ROUNDING * (0..sizes.len()).map(square).sum::<f64>().sqrt()
    }

    /// Each entry of P must be positive.
    pub fn banded(gram: (MatRef<f64>, &[f64]), penalty: &[f64], monitor: &Monitor) -> Result<Self> {
        let scales: Vec<f64> = penalty.iter().map(|p| p.sqrt().recip()).collect();
        let mut scaled = zeros(scales.len(), scales.len())?;
        each_column(scaled.rb_mut(), |j, out| {
            let entries = column(gram.0, j).iter().zip(&scales);
            out.iter_mut().zip(entries).for_each(|(out, (g, other))| *out = g * scales[j] * other);
        });
        Ok(Self::Banded {
            band: Band::new(scaled, monitor)?,
            scales,
            error: Self::band_error(gram, penalty),
        })
    }

    /// A bound on the rounding of G + alpha P along any direction, relative to its own curvature there.
    pub fn relative_error(&self, alpha: f64) -> f64 {
        match self {
            Self::Diagonal { a, b, errors, b_error, .. } => {
                let curvatures = a.iter().zip(b).map(|(a, b)| a + alpha * b);
                curvatures.zip(errors).map(|(own, error)| (error + alpha * b_error) / own).sum()
            }
            Self::Banded { error, .. } => error / alpha,
        }
    }

    /// T' x.
    pub fn project(&self, x: MatRef<f64>) -> Result<Mat<f64>> {
        match self {
            Self::Diagonal { basis, .. } => product(basis.transpose(), x),
            Self::Banded { scales, band, .. } => {
                let mut x = scaled_rows(x.to_owned(), scales);
                band.rotate(x.rb_mut(), true);
                Ok(x)
            }
        }
    }

    /// T x.
    pub fn lift(&self, x: MatRef<f64>) -> Result<Mat<f64>> {
        match self {
            Self::Diagonal { basis, .. } => product(basis.rb(), x),
            Self::Banded { scales, band, .. } => {
                let mut x = x.to_owned();
                band.rotate(x.rb_mut(), false);
                Ok(scaled_rows(x, scales))
            }
        }
    }

    pub fn basis(&self, monitor: &Monitor) -> Result<Cow<'_, Mat<f64>>> {
        Ok(match self {
            Self::Diagonal { basis, .. } => Cow::Borrowed(basis),
            Self::Banded { scales, band, .. } => {
                Cow::Owned(scaled_rows(band.basis(monitor)?, scales))
            }
        })
    }

    /// For this many right sides. `None` if rounding has left some alpha without an inverse.
    pub fn inverses(&self, alphas: &[f64], sides: usize) -> Option<Inverses> {
        Some(match self {
            Self::Diagonal { a, b, .. } => {
                let filters =
                    Mat::from_fn(a.len(), alphas.len(), |j, k| (a[j] + alphas[k] * b[j]).recip());
                // Finding the skeleton costs as much as solving for a few sides.
                Inverses::Diagonal {
                    skeleton: (sides > 4).then(|| skeleton(filters.rb())).flatten(),
                    filters,
                }
            }
            Self::Banded { band, .. } => {
                let factors = parallel::map(alphas.to_vec(), |alpha| band.factor(alpha));
                Inverses::Banded(factors.into_iter().collect::<Option<_>>()?)
            }
        })
    }
}

impl Inverses {
    pub fn n_modes(&self) -> usize {
        match self {
            Self::Diagonal { filters, skeleton } => {
                skeleton.as_ref().map_or(filters, |own| &own.0).ncols()
            }
            Self::Banded(factors) => factors.len(),
        }
    }

    /// Those of the first side, then those of the second, and so on.
    pub fn modes(&self, sides: MatRef<f64>) -> Result<Mat<f64>> {
        let ((size, k), count) = (sides.shape(), self.n_modes());
        let mut modes = zeros(size, k * count)?;
        match self {
            Self::Diagonal { filters, skeleton } => {
                let filters = skeleton.as_ref().map_or(filters, |own| &own.0);
                for j in 0..k * count {
                    let pairs =
                        column(filters.rb(), j % count).iter().zip(column(sides, j / count));
                    column_mut(modes.rb_mut(), j)
                        .iter_mut()
                        .zip(pairs)
                        .for_each(|(out, (f, c))| *out = f * c);
                }
            }
            Self::Banded(factors) => {
                let mut solved = zeros(size, k)?;
                for (r, factor) in factors.iter().enumerate() {
                    factor.solve(sides, solved.rb_mut());
                    (0..k).for_each(|t| modes.col_mut(t * count + r).copy_from(solved.col(t)));
                }
            }
        }
        Ok(modes)
    }

    /// Writes a column for each alpha, from any linear image of one side's modes.
    pub fn combine(&self, images: MatRef<f64>, mut out: MatMut<f64>) {
        match self {
            Self::Diagonal { skeleton: Some((_, mixing)), .. } => {
                set_product(out, images, mixing.rb())
            }
            _ => out.copy_from(images),
        }
    }

    /// Writes z' inverse z for each row z, with a column for each alpha.
    pub fn squares(&self, z: MatRef<f64>, mut out: MatMut<f64>) {
        match self {
            Self::Diagonal { filters, .. } => {
                let mut squares = z.to_owned();
                vectorised!(_ => for j in 0..z.ncols() {
                    column_mut(squares.rb_mut(), j).iter_mut().for_each(|z| *z *= *z);
                });
                set_product(out, squares.rb(), filters.rb());
            }
            Self::Banded(factors) => {
                out.fill(0.0);
                for (k, factor) in factors.iter().enumerate() {
                    factor.add_squares(z, column_mut(out.rb_mut(), k));
                }
            }
        }
    }
}
