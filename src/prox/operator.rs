//! Proximal operators as users compose them: stages on ranges of a vector, applied in turn.

use std::ops::Range;

use super::Term;
use super::norms::{Norm, clip, scaled};
use crate::kernels::vectorised;

#[derive(Clone)]
pub enum Shape<'a> {
    /// The same term on each entry, times its weight if there are any.
    Terms(Term, Option<&'a [f64]>),
    /// Each entry's own.
    Each(Vec<Term>),
    /// A strength times a norm of each block. The blocks lie within the stage, and count from it.
    Blocks(f64, &'a dyn Norm, &'a [Range<usize>]),
}

#[derive(Clone)]
pub struct Stage<'a> {
    pub range: Range<usize>,
    pub shape: Shape<'a>,
    /// Adds the constraint v >= 0 to the prox, and nothing to the value.
    pub positive: bool,
}

#[derive(Clone, Copy)]
pub enum Steps<'a> {
    Same(f64),
    /// One for each entry of the whole vector. Only a separable operator takes these.
    Each(&'a [f64]),
}

pub struct Operator<'a> {
    pub stages: Vec<Stage<'a>>,
}

impl Stage<'_> {
    fn constrained(&self, term: Term) -> Term {
        if self.positive { Term { lower: 0.0, ..term } } else { term }
    }

    fn value(&self, v: &[f64]) -> f64 {
        match &self.shape {
            Shape::Terms(term, None) if !term.is_penalised() => 0.0,
            Shape::Terms(term, None) => v.iter().map(|&x| term.change(0.0, x)).sum(),
            Shape::Terms(term, Some(weights)) => {
                v.iter().zip(*weights).map(|(&x, weight)| weight * term.change(0.0, x)).sum()
            }
            Shape::Each(terms) => v.iter().zip(terms).map(|(&x, term)| term.change(0.0, x)).sum(),
            Shape::Blocks(strength, norm, blocks) => {
                let total: f64 = blocks.iter().map(|block| norm.value(&v[block.clone()])).sum();
                if total == 0.0 { 0.0 } else { strength * total }
            }
        }
    }

    fn apply(&self, v: &mut [f64], steps: Steps) {
        match (&self.shape, steps) {
            (&Shape::Terms(term, weights), steps) => {
                let term = self.constrained(term);
                vectorised!(_ => match (steps, weights) {
                    (Steps::Same(step), None) => for x in v {
                        *x = term.scaled(step).prox(*x);
                    },
                    (Steps::Same(step), Some(weights)) => for (x, weight) in v.iter_mut().zip(weights) {
                        *x = term.scaled(step * weight).prox(*x);
                    },
                    (Steps::Each(steps), _) => for (k, (x, step)) in v.iter_mut().zip(&steps[self.range.clone()]).enumerate() {
                        *x = term.scaled(step * weights.map_or(1.0, |weights| weights[k])).prox(*x);
                    },
                })
            }
            (Shape::Each(terms), Steps::Same(step)) => {
                v.iter_mut().zip(terms).for_each(|(x, term)| *x = term.scaled(step).prox(*x))
            }
            (Shape::Blocks(strength, norm, blocks), Steps::Same(step)) => {
                let strength = scaled(*strength, step);
                if !self.positive {
                    return norm.prox_each(v, blocks, strength);
                }
                blocks.iter().for_each(|block| norm.positive_prox(&mut v[block.clone()], strength));
                clip(v);
            }
            (_, Steps::Each(_)) => unreachable!("only plain terms take a step for each entry"),
        }
    }
}

impl Operator<'_> {
    pub fn value(&self, w: &[f64]) -> f64 {
        self.stages.iter().map(|stage| stage.value(&w[stage.range.clone()])).sum::<f64>() + 0.0
    }

    pub fn apply(&self, w: &mut [f64], steps: Steps) {
        self.stages.iter().for_each(|stage| stage.apply(&mut w[stage.range.clone()], steps));
    }

    /// As [`Self::apply`], from `w` into `out`.
    pub fn write(&self, w: &[f64], steps: Steps, out: &mut [f64]) {
        if let [Stage { shape: Shape::Blocks(strength, norm, [block]), positive: false, .. }] =
            self.stages[..]
            && let Steps::Same(step) = steps
            && block.len() == w.len()
        {
            return norm.write_prox(w, scaled(strength, step), out);
        }
        out.copy_from_slice(w);
        self.apply(out, steps);
    }

    pub fn is_separable(&self) -> bool {
        self.stages.iter().all(|stage| !matches!(stage.shape, Shape::Blocks(..)))
    }

    /// The prox of the sum of separable stages, which applying them in turn may not be.
    pub fn summed(&self, len: usize) -> Self {
        let terms = (self.stages.len() > 1).then(|| self.terms(len)).flatten();
        let whole =
            |terms| vec![Stage { range: 0..len, shape: Shape::Each(terms), positive: false }];
        Self { stages: terms.map_or_else(|| self.stages.clone(), whole) }
    }

    /// For a separable operator, each of `len` entries' term: the sum of its stages'.
    pub fn terms(&self, len: usize) -> Option<Vec<Term>> {
        let mut terms = vec![Term::FREE; len];
        for stage in &self.stages {
            for (k, sum) in terms[stage.range.clone()].iter_mut().enumerate() {
                let own = match &stage.shape {
                    Shape::Terms(term, weights) => {
                        stage.constrained(term.scaled(weights.map_or(1.0, |weights| weights[k])))
                    }
                    Shape::Each(terms) => terms[k],
                    Shape::Blocks(..) => return None,
                };
                (sum.l1, sum.l2) = (sum.l1 + own.l1, sum.l2 + own.l2);
                sum.lower = sum.lower.max(own.lower);
            }
        }
        Some(terms)
    }
}
