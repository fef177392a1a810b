//! faer's sparse Cholesky factorisation, in an order of approximate minimum degree.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::cholesky::{LltRef, SymbolicCholesky, factorize_symbolic_cholesky};
use faer::sparse::{SparseColMat, Triplet};
use faer::{Conj, MatMut, Par, Side};

use crate::runtime::{Error, Result, filled};

pub struct SparseCholesky {
    pattern: SymbolicCholesky<usize>,
    values: Vec<f64>,
}

impl SparseCholesky {
    /// `terms` add up to the lower triangle. `None` if the factor would have more than `most` entries, or
    /// the matrix is not positive definite.
    pub fn new(
        size: usize,
        terms: impl Iterator<Item = (usize, usize, f64)>,
        most: usize,
    ) -> Result<Option<Self>> {
        let terms: Vec<_> =
            terms.map(|(row, column, term)| Triplet::new(row, column, term)).collect();
        let refused = Error::OutOfMemory(size_of_val(&terms[..]));
        let matrix =
            SparseColMat::try_new_from_triplets(size, size, &terms).map_err(|_| refused.clone())?;
        let pattern = factorize_symbolic_cholesky(
            matrix.symbolic(),
            Side::Lower,
            Default::default(),
            Default::default(),
        );
        let pattern = pattern.map_err(|_| refused)?;
        if pattern.len_val() > most {
            return Ok(None);
        }
        let mut values = filled(0.0, pattern.len_val())?;
        let mut scratch = MemBuffer::new(
            pattern.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default()),
        );
        let (stack, plain) = (MemStack::new(&mut scratch), Default::default());
        let found = pattern.factorize_numeric_llt(
            &mut values,
            matrix.as_ref(),
            Side::Lower,
            plain,
            Par::Seq,
            stack,
            Default::default(),
        );
        Ok(found.is_ok().then_some(Self { pattern, values }))
    }

    /// Overwrites `x` with (L L')^-1 x.
    pub fn solve(&self, x: &mut [f64]) {
        let mut scratch = MemBuffer::new(self.pattern.solve_in_place_scratch::<f64>(1, Par::Seq));
        let x = MatMut::from_column_major_slice_mut(x, self.pattern.nrows(), 1);
        LltRef::new(&self.pattern, &self.values).solve_in_place_with_conj(
            Conj::No,
            x,
            Par::Seq,
            MemStack::new(&mut scratch),
        );
    }
}
