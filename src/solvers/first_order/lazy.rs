//! Stochastic steps that touch only a row's non-zeros.
//!
//! A column that a share p of the rows have gets 1 / p times its penalty and its mean gradient
//! whenever it is touched, which is unbiased. Pedregosa, Leblond and Lacoste-Julien (2017), "Breaking
//! the nonsmooth barrier: a scalable parallel method for composite optimization".

use fearless_simd::Simd;

use super::Model;
use crate::design::{Row, TileStore, tile_len};
use crate::prox::Term;
use crate::runtime::{Result, filled, parallel};

/// A row of X, with the ones of its intercepts.
#[derive(Clone, Copy)]
pub struct FullRow<'a> {
    pub own: Row<'a>,
    ones: [Option<usize>; 2],
}

impl<'a> FullRow<'a> {
    #[inline(always)]
    pub fn new(model: &Model, d: usize, index: usize, own: Row<'a>) -> Self {
        let shared = d + usize::from(model.data.intercept);
        let intercept = model.data.intercept.then_some(d);
        Self { own, ones: [intercept, model.row_intercepts.then_some(shared + index)] }
    }

    #[inline(always)]
    pub fn dot<S: Simd>(self, simd: S, w: &[f64]) -> f64 {
        let of_one = |k: usize| self.ones[k].map_or(0.0, |j| w[j]);
        self.own.dot(simd, w) + of_one(0) + of_one(1)
    }

    #[inline(always)]
    pub fn square<S: Simd>(self, simd: S) -> f64 {
        self.own.square(simd) + self.ones.iter().flatten().count() as f64
    }

    /// Replaces each touched entry of the `state` arrays by `rule` of x, those entries and the ones of
    /// `given`. The loop over a dense row has no branch, so it vectorises.
    #[inline(always)]
    pub fn update<const S: usize, const G: usize>(
        self,
        mut state: [&mut [f64]; S],
        given: [&[f64]; G],
        rule: impl Fn(f64, [f64; S], [f64; G]) -> [f64; S],
    ) {
        macro_rules! visit {
            ($state:ident, $given:ident, $j:expr, $x:expr) => {{
                let (mut old, mut fixed) = ([0.0; S], [0.0; G]);
                for k in 0..S {
                    old[k] = $state[k][$j];
                }
                for k in 0..G {
                    fixed[k] = $given[k][$j];
                }
                let new = rule($x, old, fixed);
                for k in 0..S {
                    $state[k][$j] = if $x != 0.0 { new[k] } else { old[k] };
                }
            }};
        }
        for j in self.ones.into_iter().flatten() {
            visit!(state, given, j, 1.0);
        }
        let (width, mut given) = (self.own.width(), given);
        for array in &mut state {
            *array = &mut std::mem::take(array)[..width];
        }
        for array in &mut given {
            *array = &array[..width];
        }
        match self.own {
            Row::Dense(values) => {
                for (j, &x) in values[..width].iter().enumerate() {
                    visit!(state, given, j, x);
                }
            }
            Row::Sparse(lines, index) => {
                // A stored zero is rare, so a branch costs less than the selection.
                for (j, x) in lines.entries(index).filter(|entry| entry.1 != 0.0) {
                    visit!(state, given, j, x);
                }
            }
        }
    }
}

/// A separable penalty's terms, as arrays.
pub struct Terms {
    l1: Vec<f64>,
    l2: Vec<f64>,
    lower: Vec<f64>,
}

impl Terms {
    pub fn new(terms: impl Iterator<Item = Term> + Clone) -> Self {
        let each = |field: fn(Term) -> f64| terms.clone().map(field).collect();
        Self { l1: each(|term| term.l1), l2: each(|term| term.l2), lower: each(|term| term.lower) }
    }

    /// If the prox at this step only scales each entry, the factors; else none.
    pub fn factors(&self, step: f64) -> Vec<f64> {
        let scales =
            self.l1.iter().zip(&self.lower).all(|(&l1, low)| l1 == 0.0 && low.is_infinite());
        if scales { self.l2.iter().map(|l2| 1.0 / (1.0 + step * l2)).collect() } else { Vec::new() }
    }

    #[inline(always)]
    pub fn arrays(&self) -> [&[f64]; 3] {
        [&self.l1, &self.l2, &self.lower]
    }
}

/// The prox, from one entry of each of [`Terms::arrays`].
#[inline(always)]
pub fn prox([l1, l2, lower]: [f64; 3], step: f64, v: f64) -> f64 {
    Term { l1, l2, lower, ..Term::FREE }.scaled(step).prox(v)
}

/// 1 / p for each coefficient; 0 for one that no row has.
pub fn inverse_frequencies(model: &Model) -> Result<Vec<f64>> {
    let (design, mut store) = (model.data.design, TileStore::default());
    let (n, d) = (design.n_rows(), design.n_columns());
    let mut counts = filled(0.0, model.n_coefficients())?;
    for rows in parallel::blocks(0..n, tile_len(design)) {
        let tile = design.tile(&rows.clone().collect::<Vec<_>>(), &mut store);
        crate::kernels::vectorised!(_ => for (k, i) in rows.enumerate() {
            FullRow::new(model, d, i, tile.row(k, d)).update([&mut counts], [], |_, [count], []| [count + 1.0]);
        });
    }
    Ok(counts.into_iter().map(|count| if count > 0.0 { n as f64 / count } else { 0.0 }).collect())
}
