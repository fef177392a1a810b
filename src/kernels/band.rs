//! A symmetric matrix as Q B Q', with Q orthogonal and B block tridiagonal.
//!
//! This is the first stage of Bischof, Lang and Sun (2000), "A framework for symmetric band reduction".
//! It is all matrix products, and so several times faster than an eigendecomposition. B + alpha I then
//! has a Cholesky factor in time linear in its size.

use faer::linalg::triangular_inverse::{invert_lower_triangular, invert_unit_upper_triangular};
use faer::reborrow::*;
use faer::{Mat, MatMut, MatRef, Par, Side};

use super::product::{PANEL, add_product, column_mut, panels, set_product, zeros};
use super::{add_scaled, dot};
use crate::runtime::{Monitor, Result, parallel};

/// The size of a block. Wider ones speed the reduction, and slow each solve.
pub const WIDTH: usize = 32;

/// I - U V' on the last rows: the product of one panel's Householder reflections.
struct Reflector {
    u: Mat<f64>,
    v: Mat<f64>,
}

pub struct Band {
    size: usize,
    diagonal: Vec<Mat<f64>>,
    /// The block under each diagonal one but the last.
    below: Vec<Mat<f64>>,
    reflectors: Vec<Reflector>,
}

impl Reflector {
    /// The Q of the panel's QR factorisation. The panel becomes R.
    fn triangulating(mut panel: MatMut<f64>) -> Self {
        let (height, count) = (panel.nrows(), panel.ncols().min(panel.nrows()));
        let mut v = Mat::zeros(height, count);
        for j in 0..count {
            let x = &mut column_mut(panel.rb_mut(), j)[j..];
            let length = dot(x, x).sqrt().copysign(x[0]);
            // The reflection is I - v v'. A column whose square underflows is as good as 0.
            let (own, square) = (&mut column_mut(v.rb_mut(), j)[j..], length * (length + x[0]));
            if square > 1e-290 {
                x[0] += length;
                add_scaled(own, square.sqrt().recip(), x);
            }
            x.fill(0.0);
            x[0] = -length;
            for k in j + 1..panel.ncols() {
                let other = &mut column_mut(panel.rb_mut(), k)[j..];
                add_scaled(other, -dot(own, other), own);
            }
        }
        let (mut triangle, mut u) = (Mat::identity(count, count), Mat::zeros(height, count));
        invert_unit_upper_triangular(triangle.rb_mut(), (v.transpose() * &v).rb(), Par::Seq);
        set_product(u.rb_mut(), v.rb(), triangle.rb());
        Self { u, v }
    }

    /// Turns A, of which only the lower triangle is read, into Q' A Q.
    fn transform(&self, matrix: MatMut<f64>) {
        use faer::linalg::matmul::triangular::{BlockStructure as Part, matmul};
        let (Self { u, v }, size, count) = (self, matrix.nrows(), self.v.ncols());
        // Q' A Q = A - V W' - W V', for W = A U - V U' A U / 2. This holds [V W V].
        let mut sides = Mat::zeros(size, 3 * count);
        let (whole, moved) = (matrix.rb(), sides.rb_mut().subcols_mut(count, count));
        parallel::map(panels(moved.transpose_mut(), PANEL), |(first, out)| {
            let (mut out, all) = (out.transpose_mut(), Part::Rectangular);
            let (len, end) = (out.nrows(), first + out.nrows());
            let (before, square) = whole.get(first..end, ..end).split_at_col(first);
            add_product(out.rb_mut(), 1.0, before, u.get(..first, ..));
            add_product(
                out.rb_mut(),
                1.0,
                whole.get(end.., first..end).transpose(),
                u.get(end.., ..),
            );
            let halves = [
                (square, Part::TriangularLower),
                (square.transpose(), Part::StrictTriangularUpper),
            ];
            for (half, part) in halves {
                let own = u.subrows(first, len);
                matmul(out.rb_mut(), all, faer::Accum::Add, half, part, own, all, 1.0, Par::Seq);
            }
        });
        let inner = u.transpose() * sides.subcols(count, count);
        add_product(sides.rb_mut().subcols_mut(count, count), -0.5, v.rb(), inner.rb());
        [0, 2 * count].iter().for_each(|&at| sides.rb_mut().subcols_mut(at, count).copy_from(v));
        parallel::map(panels(matrix, PANEL / 2), |(first, panel)| {
            let across = sides.get(first..first + panel.ncols(), count..).transpose();
            add_product(panel.get_mut(first.., ..), -1.0, sides.get(first.., ..2 * count), across);
        });
    }

    fn apply(&self, x: MatMut<f64>, is_transposed: bool) {
        let (left, right) = if is_transposed { (&self.v, &self.u) } else { (&self.u, &self.v) };
        let first = x.nrows() - left.nrows();
        let x = x.get_mut(first.., ..);
        let inner = right.transpose() * x.rb();
        add_product(x, -1.0, left.rb(), inner.rb());
    }
}

impl Band {
    /// Reads the lower triangle.
    pub fn new(mut matrix: Mat<f64>, monitor: &Monitor) -> Result<Self> {
        let size = matrix.nrows();
        let mut band = Self { size, diagonal: vec![], below: vec![], reflectors: vec![] };
        for block in parallel::blocks(0..size, WIDTH) {
            let (own, rest) =
                matrix.get_mut(block.start.., block.start..).split_at_col_mut(block.len());
            let (square, mut panel) = own.split_at_row_mut(block.len());
            band.diagonal.push(square.to_owned());
            if block.end < size {
                let reflector = Reflector::triangulating(panel.rb_mut());
                band.below.push(panel.rb().subrows(0, reflector.v.ncols()).to_owned());
                reflector.transform(rest.get_mut(block.len().., ..));
                band.reflectors.push(reflector);
            }
            monitor.check()?;
        }
        Ok(band)
    }

    /// Turns x into Q x, or into Q' x.
    pub fn rotate(&self, x: MatMut<f64>, is_transposed: bool) {
        let width = x.ncols().div_ceil(2).clamp(16, PANEL);
        parallel::map(panels(x, width), |(_, mut x)| {
            let apply = |reflector: &Reflector| reflector.apply(x.rb_mut(), is_transposed);
            match is_transposed {
                true => self.reflectors.iter().for_each(apply),
                false => self.reflectors.iter().rev().for_each(apply),
            }
        });
    }

    /// Q.
    pub fn basis(&self, monitor: &Monitor) -> Result<Mat<f64>> {
        let mut basis = zeros(self.size, self.size)?;
        basis.diagonal_mut().fill(1.0);
        parallel::try_map(panels(basis.rb_mut(), PANEL / 2), |(first, mut x)| {
            // Later reflectors act only on rows in which these columns are still 0.
            let reaching = self.reflectors.iter().take((first + x.ncols() - 1) / WIDTH);
            reaching.rev().for_each(|reflector| reflector.apply(x.rb_mut(), false));
            monitor.check()
        })?;
        Ok(basis)
    }

    /// `None` unless B + alpha I is positive definite.
    pub fn factor(&self, alpha: f64) -> Option<Factor> {
        let mut blocks: Vec<[Mat<f64>; 2]> = Vec::new();
        for (k, own) in self.diagonal.iter().enumerate() {
            let (mut square, len) = (own.clone(), own.nrows());
            (0..len).for_each(|i| square[(i, i)] += alpha);
            let left = blocks
                .last()
                .map_or(Mat::zeros(len, 0), |last| &self.below[k - 1] * last[0].transpose());
            add_product(square.rb_mut(), -1.0, left.rb(), left.transpose());
            let mut inverse = Mat::zeros(len, len);
            invert_lower_triangular(inverse.rb_mut(), square.llt(Side::Lower).ok()?.L(), Par::Seq);
            let left = &inverse * left;
            blocks.push([inverse, left]);
        }
        Some(Factor(blocks))
    }
}

/// L, with L L' = B + alpha I. For each block of rows: the inverse of its diagonal block, and that
/// times the block to its left.
pub struct Factor(Vec<[Mat<f64>; 2]>);

impl Factor {
    /// Gives `take` each block of columns of Z L^-T in turn.
    fn forward(&self, z: MatRef<f64>, mut take: impl FnMut(usize, MatRef<f64>)) {
        let [mut last, mut next] = [(); 2].map(|()| Mat::zeros(z.nrows(), WIDTH));
        for (k, [inverse, left]) in self.0.iter().enumerate() {
            let (len, mut solved) = (inverse.nrows(), next.get_mut(.., ..inverse.nrows()));
            set_product(solved.rb_mut(), z.subcols(k * WIDTH, len), inverse.transpose());
            add_product(solved.rb_mut(), -1.0, last.subcols(0, left.ncols()), left.transpose());
            take(k * WIDTH, solved.rb());
            std::mem::swap(&mut last, &mut next);
        }
    }

    /// Adds z' (B + alpha I)^-1 z to `out`, for each row z.
    pub fn add_squares(&self, z: MatRef<f64>, out: &mut [f64]) {
        self.forward(z, |_, solved| {
            super::vectorised!(_ => for j in 0..solved.ncols() {
                let own = super::product::column(solved, j);
                out.iter_mut().zip(own).for_each(|(out, x)| *out += x * x);
            })
        });
    }

    /// Writes (B + alpha I)^-1 x.
    pub fn solve(&self, x: MatRef<f64>, mut out: MatMut<f64>) {
        self.forward(x.transpose(), |first, solved| {
            out.rb_mut().subrows_mut(first, solved.ncols()).copy_from(solved.transpose());
        });
        for (k, [inverse, left]) in self.0.iter().enumerate().rev() {
            let (above, rest) = out.rb_mut().split_at_row_mut(k * WIDTH);
            let mut own = rest.subrows_mut(0, inverse.nrows());
            let above = above.get_mut(k * WIDTH - left.ncols().., ..);
            add_product(above, -1.0, left.transpose(), own.rb());
            let solved = inverse.transpose() * own.rb();
            own.copy_from(&solved);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solves_and_squares_match_the_inverse() {
        // The first matrices are smaller than a block, and all are singular.
        for size in [1usize, 5, 32, 33, 70, 230] {
            let root =
                Mat::from_fn(size, size / 2, |i, j| ((i * i + 7 * j * j + i * j) as f64).sin());
            let matrix = &root * root.transpose();
            let band = Band::new(matrix.clone(), &Monitor::default()).unwrap();
            let (factor, basis) =
                (band.factor(0.3).unwrap(), band.basis(&Monitor::default()).unwrap());
            let identity = Mat::<f64>::identity(size, size);
            let (mut rotated, mut inverse) = (identity.clone(), identity.clone());
            band.rotate(rotated.rb_mut(), true);
            factor.solve(rotated.rb(), inverse.rb_mut());
            band.rotate(inverse.rb_mut(), false);
            assert!((&matrix * &inverse + 0.3 * &inverse - identity).norm_max() < 1e-11);
            let mut squares = vec![0.0; size];
            factor.add_squares(basis.rb(), &mut squares);
            assert!((0..size).all(|i| (squares[i] - inverse[(i, i)]).abs() < 1e-11));
        }
    }
}
