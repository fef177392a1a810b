//! The binomial's canonical link: F = 1 / (1 + e^-z).

use fearless_simd::prelude::*;

use super::binomial::{Latent, Outcome};
use super::logistic::LARGEST_MARGIN;
use crate::kernels::math::{divergence, exp};
use crate::kernels::{Vector, splat};

pub struct Logit;

#[inline(always)]
fn outcome<S: Simd>(margin: Vector<S>, rarer: Vector<S>, likelier: Vector<S>) -> Outcome<S> {
    let is_likely = margin.simd_ge(0.0);
    Outcome {
        probability: is_likely.select(likelier, rarer),
        excess: (-margin - LARGEST_MARGIN).max(0.0),
        hazard: is_likely.select(rarer, likelier),
        curvature: rarer * likelier,
    }
}

/// The divergence of one coin from another.
#[inline(always)]
fn gap<S: Simd>(own: Outcome<S>, other: Outcome<S>, dual: Vector<S>) -> Vector<S> {
    let rest = -dual + 1.0;
    let near = divergence(dual, other.probability) + divergence(rest, own.probability);
    near + dual * other.excess + rest * own.excess
}

impl Latent for Logit {
    const LARGEST_HAZARDS: [f64; 2] = [1.0; 2];

    #[inline(always)]
    fn outcomes<S: Simd>(z: Vector<S>) -> [Outcome<S>; 2] {
        let small = exp(-z.abs().min(LARGEST_MARGIN));
        let likelier = splat(z.simd, 1.0) / (small + 1.0);
        [outcome(z, small * likelier, likelier), outcome(-z, small * likelier, likelier)]
    }

    #[inline(always)]
    fn gaps<S: Simd>(_: Vector<S>, own: [Outcome<S>; 2], duals: [Vector<S>; 2]) -> [Vector<S>; 2] {
        [gap(own[0], own[1], duals[0]), gap(own[1], own[0], duals[1])]
    }

    fn quantile(p: f64) -> f64 {
        (p / (1.0 - p)).ln()
    }
}
