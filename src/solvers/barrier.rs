//! The rows' side of a primal-dual interior-point method, for a piecewise loss. Wright (1997),
//! "Primal-Dual Interior-Point Methods".
//!
//! Each [`Side`] of a row has a slope t, with room a = upper - t and b = t - lower, and multipliers u
//! and v. The central path is  r = softness t + u - v,  u a = count + mu,  v b = mu.  Linearised, it
//! makes t an affine function of the prediction, and so the loss a quadratic one.

use fearless_simd::prelude::*;

use super::Data;
use crate::kernels::{LANES, Vector, load, load_padded, splat, store, store_partial, vectorised};
use crate::losses::{Pieces, Scale, Side};
use crate::runtime::{Result, filled};

/// How far a common step may go towards a bound.
const BOLDNESS: f64 = 0.99;
/// A few rows may block most of a step, so the others take that share to this power. The next
/// model's minimum is found anew, so the rows need not keep in step.
const DARING: f64 = 0.3;
/// How far each row then goes towards its own bounds, and the share of mu that it keeps.
const OWN_BOLDNESS: f64 = 0.9;
const LEAST_CENTRALITY: f64 = 0.2;

/// t, a, b, u and v of eight rows.
type State = [[f64; LANES]; 5];

pub struct Barrier<'a> {
    data: Data<'a>,
    walled: bool,
    sides: Vec<(Side, Vec<State>)>,
    /// From where the next alpha starts.
    saved: Vec<(Side, Vec<State>)>,
    aim: Aim,
    /// The model: a row's slope is `slopes + curvatures * (z - centres)`.
    slopes: Vec<f64>,
    centres: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// The predictions at the model's minimum.
    pub predictions: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Aim {
    pub mu: f64,
    /// Added to each row's inverse curvature: a proximal term on the slopes, which moves no limit.
    pub give: f64,
    /// Whether rows may outrun those that block the step, which is quicker but can cycle.
    pub daring: bool,
}

/// Eight rows of one side.
struct Rows<S: Simd> {
    side: Side,
    /// r = sign * (z - target) - shift.
    sign: Vector<S>,
    target: Vector<S>,
    count: Vector<S>,
    weight: Vector<S>,
}

impl<S: Simd> Rows<S> {
    #[inline(always)]
    fn new(simd: S, data: &Data, walled: bool, side: Side, at: usize) -> Self {
        let (y, zero) = (load_padded(simd, data.targets, at), splat(simd, 0.0));
        let sign = if data.loss.scale() == Scale::Margin { y } else { splat(simd, 1.0) };
        let (target, count) = if walled { (zero, y) } else { (y, zero) };
        Self { side, sign, target, count, weight: load_padded(simd, data.weights, at) }
    }

    #[inline(always)]
    fn residual(&self, z: Vector<S>) -> Vector<S> {
        let residual = self.sign * (z - self.target) - self.side.shift;
        self.weight.simd_gt(0.0).select(residual, splat(z.simd, 0.0))
    }

    /// The targets of u a and of v b.
    #[inline(always)]
    fn aims(&self, mu: f64) -> (Vector<S>, f64) {
        (self.count + mu, if self.side.lower.is_finite() { mu } else { 0.0 })
    }

    /// dt/dr, and the r at which t stays.
    #[inline(always)]
    fn model(&self, [t, a, b, u, v]: [Vector<S>; 5], aim: Aim) -> (Vector<S>, Vector<S>) {
        let ((above, below), one) = (self.aims(aim.mu), splat(t.simd, 1.0));
        let (a, b) = (one / a, one / b);
        (
            one / (u * a + v * b + (self.side.softness + aim.give)),
            t * self.side.softness + above * a - b * below,
        )
    }

    /// The Newton step of the state, for the model's prediction z.
    #[inline(always)]
    fn step(&self, state: [Vector<S>; 5], aim: Aim, z: Vector<S>) -> [Vector<S>; 5] {
        let ([_, a, b, u, v], (above, below)) = (state, self.aims(aim.mu));
        let (curvature, centre) = self.model(state, aim);
        let t = curvature * (self.residual(z) - centre);
        let mut step = [t, -t, t, (u * t + above) / a - u, (-v * t + below) / b - v];
        for part in &mut step {
            *part = self.weight.simd_gt(0.0).select(*part, splat(z.simd, 0.0));
        }
        step
    }

    /// The weighted u a + v b, beyond the count.
    #[inline(always)]
    fn complementarity(&self, [_, a, b, u, v]: [Vector<S>; 5]) -> Vector<S> {
        let above = (u * a - self.count).abs();
        self.weight * if self.side.lower.is_finite() { (above + v * b) * 0.5 } else { above }
    }
}

#[inline(always)]
fn loaded<S: Simd>(simd: S, [t, a, b, u, v]: &State) -> [Vector<S>; 5] {
    [load(simd, t, 0), load(simd, a, 0), load(simd, b, 0), load(simd, u, 0), load(simd, v, 0)]
}

/// After a step.
pub struct Progress {
    /// The mean of u a and v b.
    pub mu: f64,
    /// The share of the step that was taken.
    pub share: f64,
    /// The mean of t^2.
    pub slope_square: f64,
}

impl<'a> Barrier<'a> {
    /// Starts in the middle of each side, around the predictions z, with multipliers of `inflation`
    /// times the mean residual. Also returns its mu.
    pub fn new(
        data: Data<'a>,
        pieces: &dyn Pieces,
        z: Vec<f64>,
        inflation: f64,
    ) -> Result<(Self, f64)> {
        let (n, walled) = (z.len(), pieces.is_walled());
        let (mut sides, mut mu) = (Vec::new(), 0.0);
        let origin =
            |i: usize| if data.weights[i] > 0.0 { (z[i] - data.targets[i]).abs() } else { 0.0 };
        let spread: f64 = (0..n).map(|i| data.weights[i] * origin(i)).sum();
        let spread = [spread, data.mean_of(data.targets).abs()]
            .into_iter()
            .find(|size| size.is_normal())
            .unwrap_or(1.0);
        let spread = spread * inflation;
        for side in pieces.sides() {
            let mut states = filled(State::default(), n.div_ceil(LANES))?;
            let bounded = side.lower.is_finite();
            let room = if bounded { (side.upper - side.lower) / 2.0 } else { 1.0 };
            vectorised!(simd => for (k, state) in states.iter_mut().enumerate() {
                let rows = Rows::new(simd, &data, walled, side, k * LANES);
                let excess = rows.residual(load_padded(simd, &z, k * LANES)) - side.softness * (side.upper - room);
                *state = [side.upper - room, room, if bounded { room } else { f64::INFINITY }, 0.0, 0.0].map(|x| [x; LANES]);
                store(excess.max(0.0) + spread, &mut state[3], 0);
                if bounded {
                    store((-excess).max(0.0) + spread, &mut state[4], 0);
                }
            });
            mu = f64::max(mu, 1.5 * room * spread);
            sides.push((side, states));
        }
        let [slopes, centres, curvatures] = [filled(0.0, n)?, filled(0.0, n)?, filled(0.0, n)?];
        Ok((
            Self {
                data,
                walled,
                sides,
                saved: Vec::new(),
                aim: Aim::default(),
                slopes,
                centres,
                curvatures,
                predictions: z,
            },
            mu,
        ))
    }

    pub fn save(&mut self) {
        self.saved.clone_from(&self.sides);
    }

    pub fn restore(&mut self) {
        self.sides.clone_from(&self.saved);
    }

    /// Makes the model that leads to the centre for `aim.mu`.
    pub fn aim(&mut self, aim: Aim) {
        self.aim = aim;
        vectorised!(simd => for at in (0..self.slopes.len()).step_by(LANES) {
            let zero = splat(simd, 0.0);
            let (mut slope, mut curvature, mut moment, mut sign, mut target) = (zero, zero, zero, zero, zero);
            for (side, states) in &self.sides {
                let (rows, state) = (Rows::new(simd, &self.data, self.walled, *side, at), loaded(simd, &states[at / LANES]));
                let (own, centre) = rows.model(state, aim);
                (slope, curvature, moment) = (slope + state[0], curvature + own, moment + own * (centre + side.shift));
                (sign, target) = (rows.sign, rows.target);
            }
            store_partial(sign * slope, &mut self.slopes, at);
            store_partial(target + sign * moment / curvature, &mut self.centres, at);
            store_partial(curvature, &mut self.curvatures, at);
        })
    }

    /// Turns the predictions of the rows from `first` on into the model's slopes.
    pub fn slopes_in_place(&self, first: usize, z: &mut [f64]) {
        let model =
            self.slopes[first..].iter().zip(&self.curvatures[first..]).zip(&self.centres[first..]);
        z.iter_mut()
            .zip(model)
            .for_each(|(z, ((slope, curvature), centre))| *z = slope + curvature * (*z - centre));
    }

    /// Moves towards the model's minimum. The slopes and the multipliers each go as far as they can.
    pub fn advance(&mut self) -> Progress {
        let Self { data, walled, aim, predictions, sides, .. } = self;
        let (power, boldness, least) = if aim.daring && !*walled {
            (DARING, OWN_BOLDNESS, LEAST_CENTRALITY)
        } else {
            (1.0, BOLDNESS, 0.0)
        };
        vectorised!(simd => {
            let mut hastes = [splat(simd, BOLDNESS); 2];
            for (side, states) in &*sides {
                for (k, stored) in states.iter().enumerate() {
                    let (rows, state) = (Rows::new(simd, data, *walled, *side, k * LANES), loaded(simd, stored));
                    let step = rows.step(state, *aim, load_padded(simd, predictions, k * LANES));
                    for part in 1..5 {
                        hastes[part / 3] = hastes[part / 3].max(-step[part] / state[part].max(1e-300));
                    }
                }
            }
            let shares = [(BOLDNESS / hastes[0].reduce_max()).powf(power), (BOLDNESS / hastes[1].reduce_max()).powf(power)];
            let (mut products, mut squares) = (splat(simd, 0.0), splat(simd, 0.0));
            for (side, states) in &mut *sides {
                for (k, stored) in states.iter_mut().enumerate() {
                    let (rows, mut state) = (Rows::new(simd, data, *walled, *side, k * LANES), loaded(simd, stored));
                    let step = rows.step(state, *aim, load_padded(simd, predictions, k * LANES));
                    let mut own = [splat(simd, shares[0]), splat(simd, shares[1])];
                    for part in 1..5 {
                        own[part / 3] = own[part / 3].min(splat(simd, boldness) / (-step[part] / state[part].max(1e-300)).max(1e-300));
                    }
                    for part in 0..5 {
                        state[part] = step[part].mul_add(own[part / 3], state[part]);
                    }
                    let (above, below) = rows.aims(aim.mu);
                    (state[3], state[4]) = (state[3].max(above * least / state[1]), state[4].max(splat(simd, below * least) / state[2]));
                    for part in 0..5 {
                        store(state[part], &mut stored[part], 0);
                    }
                    products += rows.complementarity(state);
                    squares += rows.weight * state[0] * state[0];
                }
            }
            Progress { mu: products.reduce_sum() / sides.len() as f64, share: shares[0].min(shares[1]), slope_square: squares.reduce_sum() }
        })
    }
}
