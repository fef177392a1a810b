//! The active set of l1 |v|_1 + l2 |v|_2: zero, a ray from zero, or a set of signs.

use super::{ActiveSet, Kink, RELEASE, first_to_close};
use crate::kernels::dot;
use crate::prox::norms::TakeColumn;

pub struct GroupSupport {
    l1: f64,
    l2: f64,
    /// 0 for an entry that is held at 0.
    signs: Vec<f64>,
    /// A unit vector, if the group may only grow or shrink along it.
    ray: Option<Vec<f64>>,
}

fn length(v: &[f64]) -> f64 {
    dot(v, v).sqrt()
}

fn unit(v: &[f64]) -> Vec<f64> {
    let length = length(v);
    v.iter().map(|x| x / length).collect()
}

impl GroupSupport {
    pub fn new(v: &[f64], [l1, l2]: [f64; 2]) -> Self {
        // The length of one entry is its magnitude.
        let (l1, l2) = if v.len() == 1 { (l1 + l2, 0.0) } else { (l1, l2) };
        let mut set = Self { l1, l2, signs: Vec::new(), ray: None };
        set.take_signs(v);
        set
    }

    fn take_signs(&mut self, v: &[f64]) {
        let moves = length(v) > 0.0;
        let sign = |&x: &f64| if moves && (x != 0.0 || self.l1 == 0.0) { x.signum() } else { 0.0 };
        self.signs = v.iter().map(sign).collect();
    }

    fn support(&self) -> impl Iterator<Item = usize> {
        (0..self.signs.len()).filter(|&j| self.signs[j] != 0.0)
    }

    fn follow(&mut self, direction: &[f64]) {
        self.take_signs(direction);
        self.ray = Some(unit(direction));
    }
}

impl ActiveSet for GroupSupport {
    fn directions(&self, _: &[f64], take: TakeColumn) {
        match &self.ray {
            Some(ray) => take(&self.support().map(|j| (j, ray[j])).collect::<Vec<_>>()),
            None => self.support().for_each(|j| take(&[(j, 1.0)])),
        }
    }

    fn project(&self, v: &[f64], _: &[f64], subgradient: &mut [f64]) {
        let (along, length) = self.ray.as_ref().map_or_else(|| (v, length(v)), |ray| (ray, 1.0));
        self.support()
            .for_each(|j| subgradient[j] = self.l1 * self.signs[j] + self.l2 * along[j] / length);
    }

    fn first_kink(&self, v: &[f64], step: &[f64]) -> Option<Kink> {
        if let Some(ray) = &self.ray {
            return first_to_close([(0, dot(ray, v), dot(ray, step))].into_iter());
        }
        let kinked = self.support().filter(|_| self.l1 > 0.0);
        first_to_close(kinked.map(|j| (j, self.signs[j] * v[j], self.signs[j] * step[j])))
    }

    fn bind(&mut self, kink: usize, v: &mut [f64], _: &[f64]) {
        (v[kink], self.signs[kink]) = (0.0, 0.0);
        if self.ray.take().is_some() || length(v) == 0.0 {
            v.fill(0.0);
            self.signs.fill(0.0);
        }
    }

    fn release(&mut self, subgradient: &[f64]) -> bool {
        let hold = RELEASE * self.l1;
        if self.support().next().is_none() {
            let excess: Vec<f64> = subgradient.iter().map(|x| x - x.clamp(-hold, hold)).collect();
            let enters = length(&excess) > RELEASE * self.l2;
            if enters {
                self.follow(&excess);
            }
            return enters;
        }
        let held = self.signs.iter_mut().zip(subgradient).filter(|_| self.ray.is_none());
        let violated = held.filter(|(sign, subgradient)| **sign == 0.0 && subgradient.abs() > hold);
        violated.map(|(sign, subgradient)| *sign = subgradient.signum()).count() > 0
    }

    /// The Hessian is l2 (I - u u') / |v|, for the unit vector u along v.
    fn add_hessian_product(&self, v: &[f64], step: &[f64], out: &mut [f64]) {
        if !self.is_quadratic() {
            let square = dot(v, v);
            let (along, curvature) = (dot(v, step) / square, self.l2 / square.sqrt());
            self.support().for_each(|j| out[j] += curvature * (step[j] - along * v[j]));
        }
    }

    fn excess(&self, v: &[f64], step: &[f64], share: f64) -> f64 {
        if self.is_quadratic() {
            return 0.0;
        }
        let growth = dot(v, step) / dot(v, v);
        let across: f64 =
            v.iter().zip(step).map(|(x, by)| (share * (by - growth * x)).powi(2)).sum();
        let tangent = length(v) * (1.0 + share * growth);
        let end = (tangent * tangent + across).sqrt();
        self.l2 * if tangent > 0.0 { across / (end + tangent) } else { end - tangent }
    }

    fn is_quadratic(&self) -> bool {
        self.ray.is_some() || self.l2 == 0.0 || self.support().nth(1).is_none()
    }

    fn narrow(&mut self, v: &[f64], step: &[f64]) -> bool {
        // An entry that has just been released must move first, or the ray would bind it again.
        let is_settled = self.l1 == 0.0 || self.support().all(|j| v[j] != 0.0);
        let passes = !self.is_quadratic() && is_settled && dot(v, v) + dot(v, step) <= 0.0;
        if passes {
            self.follow(v);
        }
        passes
    }

    fn widen(&mut self, v: &[f64]) -> bool {
        let was_ray = self.ray.take().is_some();
        if was_ray {
            self.take_signs(v);
        }
        was_ray
    }
}
