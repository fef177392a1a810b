//! r |v|_1 + (1 - r) sqrt(size) |v|_2, for a group of `size` columns. Yuan and Lin (2006), "Model
//! selection and estimation in regression with grouped variables"; Simon et al. (2013), "A
//! sparse-group lasso".

use std::ops::Range;

use super::{Norm, TakeColumn};
use crate::kernels::{dot, vectorised};
use crate::prox::active_sets::{ActiveSet, GroupSupport};

pub struct Group {
    pub l1_ratio: f64,
    /// The entries that each column has: one for each class of a multinomial.
    pub outputs: f64,
}

/// |v|_2, even where the squares leave the range of a float.
#[inline(always)]
fn length(v: &[f64]) -> f64 {
    let plain = if v.len() > 32 { dot(v, v) } else { v.iter().map(|x| x * x).sum() };
    if plain > 1e-290 && plain.is_finite() {
        return plain.sqrt();
    }
    let largest = v.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    let scaled = v.iter().map(|x| (x / largest).powi(2));
    if largest == 0.0 { 0.0 } else { largest * scaled.sum::<f64>().sqrt() }
}

/// The prox of l1 |v|_1 + l2 |v|_2, for entries that are numbers, or vectors with a problem in each lane.
macro_rules! shrink_group {
    ($v:expr, $l1:expr, $l2:expr, $length:expr) => {{
        if let Some(cut) = $l1 {
            for x in $v.iter_mut() {
                *x -= x.max(-cut).min(cut);
            }
        }
        let share = shrink_group!(share, $length($v), $l2);
        for x in $v.iter_mut() {
            *x = *x * share + 0.0;
        }
    }};
    (share, $length:expr, $l2:expr) => {{
        let length = $length;
        (length - $l2).max(0.0) / length.max(5e-324)
    }};
}
pub(crate) use shrink_group;

impl Group {
    #[inline]
    fn l2_weight(&self, len: usize) -> f64 {
        (1.0 - self.l1_ratio) * (len as f64 / self.outputs).sqrt()
    }

    #[inline(always)]
    fn shrink(&self, v: &mut [f64], strength: f64, l2_weight: f64) {
        let l1 = (self.l1_ratio > 0.0).then_some(strength * self.l1_ratio);
        shrink_group!(v, l1, strength * l2_weight, length);
    }
}

impl Norm for Group {
    fn value(&self, v: &[f64]) -> f64 {
        let l1 = if self.l1_ratio > 0.0 { v.iter().map(|x| x.abs()).sum() } else { 0.0 };
        self.l1_ratio * l1 + self.l2_weight(v.len()) * length(v)
    }

    fn prox(&self, v: &mut [f64], strength: f64) {
        self.shrink(v, strength, self.l2_weight(v.len()));
    }

    fn write_prox(&self, given: &[f64], strength: f64, out: &mut [f64]) {
        if self.l1_ratio > 0.0 {
            out.copy_from_slice(given);
            return self.prox(out, strength);
        }
        let share = shrink_group!(share, length(given), strength * self.l2_weight(given.len()));
        vectorised!(_ => out.iter_mut().zip(given).for_each(|(out, x)| *out = x * share + 0.0));
    }

    fn prox_each(&self, v: &mut [f64], blocks: &[Range<usize>], strength: f64) {
        let (mut len, mut weight) = (0, 0.0);
        vectorised!(_ => for block in blocks {
            if block.len() != len {
                (len, weight) = (block.len(), self.l2_weight(block.len()));
            }
            self.shrink(&mut v[block.clone()], strength, weight);
        })
    }

    fn active_set(&self, v: &mut [f64], strength: f64) -> Option<Box<dyn ActiveSet>> {
        let weights = self.as_group(v.len())?.map(|weight| strength * weight);
        Some(Box::new(GroupSupport::new(v, weights)))
    }

    fn as_group(&self, len: usize) -> Option<[f64; 2]> {
        Some([self.l1_ratio, self.l2_weight(len)])
    }

    /// The s at which the gradient, soft-thresholded at r s, has the length `l2_weight` s.
    fn dual_norms(&self, gradient: &mut [f64]) {
        let (r, weight) = (self.l1_ratio, self.l2_weight(gradient.len()));
        let whole = length(gradient);
        if r == 0.0 || whole == 0.0 {
            return gradient.fill(if whole == 0.0 { 0.0 } else { whole / weight });
        }
        gradient.iter_mut().for_each(|g| *g = g.abs() / whole);
        gradient.sort_unstable_by(|a, b| b.total_cmp(a));
        // With k entries above the threshold, s is the smaller root of a quadratic.
        let (mut sum, mut squares, mut strength) = (0.0, 0.0, 0.0);
        for (k, &g) in gradient.iter().enumerate() {
            if g <= r * strength {
                break;
            }
            (sum, squares) = (sum + g, squares + g * g);
            let spread = r * r * (sum * sum - (k + 1) as f64 * squares) + weight * weight * squares;
            strength = squares / (r * sum + spread.max(0.0).sqrt());
        }
        gradient.fill(strength * whole);
    }

    /// On the support, the Jacobian is 1 along the result and the shrinking factor across it.
    fn prox_jacobian(&self, result: &[f64], strength: f64, take: TakeColumn) {
        let length = length(result);
        let across = (length / (length + strength * self.l2_weight(result.len()))).sqrt();
        let moves = |&(_, &x): &(usize, &f64)| x != 0.0 || (self.l1_ratio == 0.0 && length > 0.0);
        let support = result.iter().enumerate().filter(moves).map(|(j, x)| (j, x / length));
        let unit: Vec<(usize, f64)> = support.collect();
        let mut column = unit.clone();
        for &(k, own) in &unit {
            for (out, &(j, other)) in column.iter_mut().zip(&unit) {
                out.1 = (1.0 - across) * own * other + across * f64::from(j == k);
            }
            take(&column);
        }
    }
}
