//! A penalty in the coordinates x = roots * w, in which the loss has about unit curvature and each
//! block keeps its Euclidean prox.

use super::norms::TakeColumn;
use super::{Block, Penalty, Term};

pub struct Whitened<'a> {
    pub roots: Vec<f64>,
    /// 1 / `roots`, or 0 for a coefficient that stays at 0.
    pub inverse_roots: Vec<f64>,
    /// The coefficients outside the blocks.
    singles: Vec<(usize, Term)>,
    /// Each with x over its norm's argument.
    blocks: Vec<(&'a Block, f64)>,
}

/// The penalty on one of the parts that [`Whitened::pieces`] gives.
#[derive(Clone, Copy)]
pub enum Piece {
    Single(Term),
    /// l1 |x|_1 + l2 |x|_2.
    Group {
        l1: f64,
        l2: f64,
    },
}

impl<'a> Whitened<'a> {
    /// `diagonal` is that of the loss's Hessian.
    pub fn new(penalty: &'a dyn Penalty, diagonal: &[f64]) -> Self {
        let root = |curvature: f64| if curvature > 0.0 { curvature.sqrt() } else { 1.0 };
        let mut roots: Vec<f64> = diagonal.iter().map(|&entry| root(entry)).collect();
        let mut single = vec![true; diagonal.len()];
        let mut blocks = Vec::new();
        for block in penalty.blocks() {
            let members = block.members.iter().zip(&block.scales);
            let moving = members.clone().filter(|member| *member.1 > 0.0);
            let curvatures = moving.map(|(&j, scale)| diagonal[j] / scale / scale);
            let shared = root(curvatures.fold(0.0, f64::max));
            members.for_each(|(&j, scale)| (roots[j], single[j]) = (shared * scale, false));
            blocks.push((block, shared));
        }
        let whitened = |j: usize| {
            let (Term { l1, l2, lower, upper }, root) = (penalty.terms()[j], roots[j]);
            let (l1, l2) = (l1 / root, l2 / root / root);
            (j, Term { l1, l2, lower: lower * root, upper: upper * root })
        };
        let singles = (0..roots.len()).filter(|&j| single[j]).map(whitened).collect();
        let inverse_roots =
            roots.iter().map(|&root| if root > 0.0 { root.recip() } else { 0.0 }).collect();
        Self { roots, inverse_roots, singles, blocks }
    }

    /// The prox of `strength` times the penalty.
    pub fn prox(&self, x: &mut [f64], strength: f64) {
        self.singles.iter().for_each(|&(j, term)| x[j] = term.scaled(strength).prox(x[j]));
        let mut v = Vec::new();
        for &(block, root) in &self.blocks {
            v.clear();
            v.extend(block.members.iter().map(|&j| x[j]));
            block.norm.prox(&mut v, block.strength(strength) / root);
            block.members.iter().zip(&v).for_each(|(&j, &entry)| x[j] = entry);
        }
    }

    /// If every block is a group: each group's members and penalty, and each other coefficient's.
    pub fn pieces(&self) -> Option<Vec<(Vec<usize>, Piece)>> {
        let group = |&(block, root): &(&Block, f64)| {
            let weights =
                block.norm.as_group(block.members.len()).filter(|_| block.weight.is_finite())?;
            let [l1, l2] = weights.map(|weight| weight * block.weight / root);
            Some((block.members.clone(), Piece::Group { l1, l2 }))
        };
        let singles = self.singles.iter().map(|&(j, term)| Some((vec![j], Piece::Single(term))));
        self.blocks.iter().map(group).chain(singles).collect()
    }

    /// As [`super::norms::Norm::prox_jacobian`].
    pub fn prox_jacobian(&self, result: &[f64], strength: f64, take: TakeColumn) {
        for (j, term) in self.singles.iter().map(|&(j, term)| (j, term.scaled(strength))) {
            if !term.has_kink_at(result[j]) {
                take(&[(j, (1.0 + term.l2).sqrt().recip())]);
            }
        }
        let mut placed = Vec::new();
        for &(block, root) in &self.blocks {
            let v: Vec<f64> = block.members.iter().map(|&j| result[j]).collect();
            block.norm.prox_jacobian(&v, block.strength(strength) / root, &mut |column| {
                placed.clear();
                placed.extend(column.iter().map(|&(k, entry)| (block.members[k], entry)));
                take(&placed);
            });
        }
    }

    /// The coefficients at x, exactly on their bounds where x is.
    pub fn coefficients(&self, x: &[f64], terms: &[Term]) -> Vec<f64> {
        let mut w: Vec<f64> =
            x.iter().zip(&self.inverse_roots).map(|(x, inverse)| x * inverse).collect();
        for &(j, term) in &self.singles {
            w[j] = match x[j] {
                x if x == term.lower => terms[j].lower,
                x if x == term.upper => terms[j].upper,
                _ => terms[j].clamp(w[j]),
            };
        }
        w
    }
}
