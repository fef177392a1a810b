//! Norms on disjoint blocks of the coefficients, and an elastic net on the rest.

use std::sync::Arc;

use super::norms::{Level, Norm, centre, scaled};
use super::{ElasticNet, Penalty, PrimalDual, Term};
use crate::kernels::dot;

/// weight * norm(scales * w[members]). A member of scale 0 stays at 0.
#[derive(Clone)]
pub struct Block {
    pub norm: Arc<dyn Norm>,
    pub members: Vec<usize>,
    pub scales: Vec<f64>,
    /// Infinite holds the block where its norm is 0, whatever alpha is.
    pub weight: f64,
}

impl Block {
    pub fn strength(&self, alpha: f64) -> f64 {
        scaled(self.weight, alpha)
    }

    /// The norm's argument.
    fn gather(&self, w: &[f64], out: &mut Vec<f64>) {
        out.clear();
        out.extend(self.members.iter().zip(&self.scales).map(|(&j, scale)| w[j] * scale));
    }

    /// The gradient in that argument, less its mean unless the level is penalised; and its sum.
    fn gather_gradient(&self, gradient: &[f64], out: &mut Vec<f64>) -> f64 {
        let entry =
            |(&j, &scale): (&usize, &f64)| if scale > 0.0 { gradient[j] / scale } else { 0.0 };
        out.clear();
        out.extend(self.members.iter().zip(&self.scales).map(entry));
        if self.norm.level() == Level::Penalised {
            return 0.0;
        }
        let sum = out.iter().sum();
        centre(out);
        sum
    }
}

pub struct Composite {
    /// It holds the blocks' members at 0.
    rest: ElasticNet,
    blocks: Vec<Block>,
    /// Those of `rest`, with an L1 term standing in for each member.
    terms: Vec<Term>,
}

impl Composite {
    /// The members' own `terms` are replaced.
    pub fn boxed(mut terms: Vec<Term>, blocks: Vec<Block>) -> Box<dyn Penalty> {
        let members = || blocks.iter().flat_map(|block| &block.members);
        members().for_each(|&j| terms[j] = Term::FREE.fixed_at_null());
        let rest = ElasticNet::of(terms.clone());
        if blocks.is_empty() {
            return Box::new(rest);
        }
        members().for_each(|&j| terms[j] = Term { l1: 1.0, ..Term::FREE });
        Box::new(Self { rest, blocks, terms })
    }
}

impl Penalty for Composite {
    fn value(&self, w: &[f64]) -> f64 {
        let mut v = Vec::new();
        let of_block = |block: &Block| {
            block.gather(w, &mut v);
            block.weight * block.norm.value(&v)
        };
        let movable = self.blocks.iter().filter(|block| block.weight.is_finite());
        self.rest.value(w) + movable.map(of_block).sum::<f64>()
    }

    fn terms(&self) -> &[Term] {
        &self.terms
    }

    fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    fn restricted(&self, columns: &[usize]) -> Box<dyn Penalty> {
        let mut places = vec![None; self.terms.len()];
        columns.iter().enumerate().for_each(|(place, &j)| places[j] = Some(place));
        let part = |block: &Block| {
            let kept = block.members.iter().zip(&block.scales);
            let (members, scales): (Vec<_>, Vec<_>) =
                kept.filter_map(|(&j, &scale)| Some((places[j]?, scale))).unzip();
            let Block { ref norm, weight, .. } = *block;
            (!members.is_empty()).then(|| Block { norm: norm.clone(), members, scales, weight })
        };
        let terms = columns.iter().map(|&j| self.terms[j]).collect();
        Self::boxed(terms, self.blocks.iter().filter_map(part).collect())
    }

    fn at_infinity(&self) -> Box<dyn Penalty> {
        let levels = self.blocks.iter().filter(|block| block.norm.level() == Level::Free);
        let held = levels.map(|block| Block { weight: f64::INFINITY, ..block.clone() });
        Self::boxed(self.rest.at_infinity().terms().to_vec(), held.collect())
    }

    fn dual_norms(&self, gradient: &[f64]) -> Vec<f64> {
        let (mut strengths, mut own) = (self.rest.dual_norms(gradient), Vec::new());
        for block in &self.blocks {
            block.gather_gradient(gradient, &mut own);
            block.norm.dual_norms(&mut own);
            block.members.iter().zip(&own).for_each(|(&j, own)| strengths[j] = own / block.weight);
        }
        strengths
    }

    fn grid_start(&self, gradient: &[f64]) -> f64 {
        let strengths = self.dual_norms(gradient);
        let members = self.blocks.iter().flat_map(|block| &block.members);
        members.map(|&j| strengths[j]).fold(self.rest.grid_start(gradient), f64::max)
    }

    fn gap(&self, at: PrimalDual) -> f64 {
        let PrimalDual { alpha, w, gradient, strong_convexity, .. } = at;
        let (mut v, mut g, mut others) = (Vec::new(), Vec::new(), w.to_vec());
        let mut shrink = self.rest.feasible_share(alpha, gradient);
        // The blocks' value and their product with the gradient; what moving their free levels
        // could gain, and what moving all their entries could if they were unpenalised.
        let (mut value, mut product, mut levels, mut unpenalised) = (0.0, 0.0, 0.0, 0.0);
        let gain = |slope: f64, curvature: f64| Term::FREE.decrement(0.0, slope, curvature);
        for block in &self.blocks {
            block.members.iter().for_each(|&j| others[j] = 0.0);
            let level_slope = block.gather_gradient(gradient, &mut g);
            let own = block.members.iter().zip(&block.scales);
            let curvatures = own.map(|(&j, scale)| {
                strong_convexity.map_or(0.0, |all| all[j]) / (scale * scale).max(f64::MIN_POSITIVE)
            });
            if block.norm.level() == Level::Free && strong_convexity.is_some() {
                levels += gain(level_slope, curvatures.clone().sum());
            }
            if block.weight.is_finite() {
                block.gather(w, &mut v);
                value += block.strength(alpha) * block.norm.value(&v);
                product += dot(&g, &v);
                // Centring gives the gradient's rounding even to a member without curvature.
                let shared = block.norm.level() != Level::Penalised;
                let least =
                    if shared { curvatures.clone().sum::<f64>() / g.len() as f64 } else { 0.0 };
                let curvatures = curvatures.map(|c| if c > 0.0 { c } else { least });
                unpenalised += g.iter().zip(curvatures).map(|(&g, c)| gain(g, c)).sum::<f64>();
                block.norm.dual_norms(&mut g);
                let dual_norm = g.iter().copied().fold(0.0, f64::max);
                shrink = shrink.min(block.strength(alpha) / dual_norm);
            }
        }
        let rest = |shrink: f64| self.rest.gap_at(shrink, PrimalDual { w: &others, ..at });
        let gap = rest(shrink) + (value + shrink * product).abs();
        levels
            + if value + unpenalised < gap { gap.min(rest(1.0) + value + unpenalised) } else { gap }
    }
}
