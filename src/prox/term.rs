//! p(w) = l1 |w| + l2 w^2 / 2 on the interval [lower, upper].

use crate::kernels::within;

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub l1: f64,
    pub l2: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Term {
    pub const FREE: Self =
        Self { l1: 0.0, l2: 0.0, lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    /// The u that minimises (u - v)^2 / 2 + p(u). It has no branch, so loops over it vectorise.
    #[inline(always)]
    pub fn prox(self, v: f64) -> f64 {
        within((v - within(v, -self.l1, self.l1)) / (1.0 + self.l2), self.lower, self.upper)
    }

    #[inline(always)]
    pub fn scaled(self, alpha: f64) -> Self {
        Self { l1: alpha * self.l1, l2: alpha * self.l2, ..self }
    }

    #[inline]
    pub fn clamp(self, w: f64) -> f64 {
        w.max(self.lower).min(self.upper)
    }

    /// Where p is least: the coefficient in the null model.
    #[inline]
    pub fn null_value(self) -> f64 {
        self.clamp(0.0)
    }

    pub fn fixed_at_null(self) -> Self {
        Self { l1: 0.0, l2: 0.0, lower: self.null_value(), upper: self.null_value() }
    }

    pub fn is_fixed(self) -> bool {
        self.lower == self.upper
    }

    pub fn is_penalised(self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    /// Whether any gradient, however small, can move w from 0.
    pub fn is_always_active(self) -> bool {
        self.l1 == 0.0 && !self.is_fixed()
    }

    pub fn is_smooth(self) -> bool {
        self.l1 == 0.0 && self.lower == f64::NEG_INFINITY && self.upper == f64::INFINITY
    }

    /// Whether w can run to infinity at no cost.
    pub fn is_unbounded(self) -> bool {
        !self.is_penalised() && (self.lower.is_infinite() || self.upper.is_infinite())
    }

    /// Whether p has no derivative at w.
    #[inline]
    pub fn has_kink_at(self, w: f64) -> bool {
        (w == 0.0 && self.l1 > 0.0) || w == self.lower || w == self.upper
    }

    /// The interval around w, which is no kink, on which p is smooth.
    #[inline]
    pub fn smooth_piece(self, w: f64) -> (f64, f64) {
        match self.l1 > 0.0 {
            true if w > 0.0 => (self.lower.max(0.0), self.upper),
            true => (self.lower, self.upper.min(0.0)),
            false => (self.lower, self.upper),
        }
    }

    /// w + `by`, or the first kink on the way, which may be w itself.
    #[inline]
    pub fn slide(self, w: f64, by: f64) -> f64 {
        let (low, high) = if self.has_kink_at(w) { (w, w) } else { self.smooth_piece(w) };
        (w + by).max(low).min(high)
    }

    /// p'(w), away from kinks.
    #[inline]
    pub fn slope(self, w: f64) -> f64 {
        self.l1.copysign(w) + self.l2 * w
    }

    /// The subgradient at w that is nearest to `slope`.
    #[inline]
    pub fn subgradient(self, w: f64, slope: f64) -> f64 {
        let [below, above] = if w == 0.0 { [-self.l1, self.l1] } else { [self.slope(w); 2] };
        let slope = if w > self.lower { slope.max(below) } else { slope };
        if w < self.upper { slope.min(above) } else { slope }
    }

    /// p(to) - p(from), without cancellation.
    #[inline]
    pub fn change(self, from: f64, to: f64) -> f64 {
        self.l1 * (to.abs() - from.abs()) + 0.5 * self.l2 * (to - from) * (to + from)
    }

    /// The u that minimises gradient (u - w) + curvature (u - w)^2 / 2 + p(u): a prox step.
    /// It is infinite if nothing stops the descent.
    #[inline]
    pub fn minimiser(self, w: f64, gradient: f64, curvature: f64) -> f64 {
        let argument = curvature * w - gradient;
        if argument.abs() > self.l1 {
            let slope = gradient + self.l1.copysign(argument) + self.l2 * w;
            self.clamp(w - slope / (curvature + self.l2))
        } else {
            self.null_value()
        }
    }

    /// How far that step lowers its objective. At zero curvature this is the Fenchel-Young gap
    /// p(w) + p*(-gradient) + w gradient.
    #[inline]
    pub fn decrement(self, w: f64, gradient: f64, curvature: f64) -> f64 {
        if self.is_smooth() {
            // The step may be too small to change w, so it is not taken as a difference.
            let slope = gradient + self.l2 * w;
            return if slope == 0.0 { 0.0 } else { 0.5 * slope * (slope / (curvature + self.l2)) };
        }
        let to = self.minimiser(w, gradient, curvature);
        if to.is_infinite() {
            return f64::INFINITY;
        }
        (-(to - w) * (gradient + 0.5 * curvature * (to - w)) - self.change(w, to)).abs()
    }

    /// The part of the gradient that the bounds leave free to move w from its null value.
    #[inline]
    pub fn projected_gradient(self, gradient: f64) -> f64 {
        let up = if self.upper > 0.0 { -gradient } else { 0.0 };
        let down = if self.lower < 0.0 { gradient } else { 0.0 };
        let larger = if up > down { up } else { down };
        if larger > 0.0 && !self.is_fixed() { larger } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn the_step_beats_every_point_of_a_grid(
            l1 in 0.0..2.0f64, l2 in 0.0..2.0f64, lower in -3.0..1.0f64, width in 0.0..4.0f64,
            w in -3.0..3.0f64, gradient in -4.0..4.0f64, curvature in 0.0..3.0f64,
        ) {
            let term = Term { l1, l2, lower, upper: lower + width };
            let w = term.clamp(w);
            let objective = |u: f64| {
                gradient * (u - w) + curvature * (u - w).powi(2) / 2.0 + l1 * u.abs() + l2 * u * u / 2.0
            };
            let best = term.minimiser(w, gradient, curvature);
            prop_assert!(term.clamp(best) == best);
            for k in 0..=200 {
                prop_assert!(objective(best) <= objective(lower + width * k as f64 / 200.0) + 1e-12);
            }
            let decrement = objective(w) - objective(best);
            prop_assert!((term.decrement(w, gradient, curvature) - decrement).abs() < 1e-12);
        }
    }
}
