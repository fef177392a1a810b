//! The sum of the singular values of a matrix, stored by rows.

use super::Norm;
use crate::kernels::matrix::{shrink_singular_values, singular_values};

pub struct Nuclear {
    pub n_rows: usize,
}

impl Norm for Nuclear {
    fn value(&self, v: &[f64]) -> f64 {
        singular_values(v, self.n_rows).iter().sum()
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        shrink_singular_values(v, self.n_rows, strength);
    }

    fn dual_norms(&self, gradient: &mut [f64]) {
        gradient.fill(singular_values(gradient, self.n_rows)[0]);
    }

    fn accepts(&self, len: usize) -> bool {
        self.n_rows > 0 && len.is_multiple_of(self.n_rows)
    }
}
