//! The rows' side of a primal-dual interior-point method, for a piecewise loss. Wright (1997),
//! "Primal-Dual Interior-Point Methods".
//!
//! Each [`Side`] of a row has a slope t, with room a = upper - t and b = t - lower, and multipliers u
//! and v. The central path is  r = smoothing t + u - v,  u a = count + mu,  v b = mu.  Linearised, it
//! makes t an affine function of the prediction, and so the loss a quadratic one.

use fearless_simd::prelude::*;

use super::LeastSquares;
use crate::kernels::{LANES, Vector, load, load_padded, splat, store, store_partial, vectorised};
use crate::losses::Side;
use crate::objective::Data;
use crate::runtime::{Result, filled};

/// How far a common step may go towards a bound.
const FRACTION_TO_BOUNDARY: f64 = 0.99;
/// A few rows may block most of a step, so the others take that share to this power. The next
/// model's minimum is found anew, so the rows need not keep in step.
const ROW_STEP_POWER: f64 = 0.3;
/// How far each row then goes towards its own bounds, and the share of mu that it keeps.
const ROW_FRACTION_TO_BOUNDARY: f64 = 0.9;
const LEAST_CENTRALITY: f64 = 0.2;

/// t, a, b, u and v of eight rows.
type State = [[f64; LANES]; 5];

#[derive(Clone)]
pub struct Barrier<'a> {
    data: Data<'a>,
    sides: Vec<(Side, Vec<State>)>,
    /// The mean of u a and v b.
    pub mu: f64,
    centring: Centring,
}

/// What a step aims at.
#[derive(Clone, Copy, Default)]
pub struct Centring {
    pub mu: f64,
    /// Added to each row's inverse curvature: a proximal term on the slopes, which moves no limit.
    pub dual_regularisation: f64,
    /// Whether rows may outrun those that block the step, which is quicker but can cycle.
    pub steps_by_row: bool,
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
    fn new(simd: S, data: &Data, side: Side, at: usize) -> Self {
        let (y, zero) = (load_padded(simd, data.targets, at), splat(simd, 0.0));
        let sign = if data.loss.classifies() { y } else { splat(simd, 1.0) };
        let (target, count) = if data.loss.has_domain_constraint() { (zero, y) } else { (y, zero) };
        Self { side, sign, target, count, weight: load_padded(simd, data.weights, at) }
    }

    #[inline(always)]
    fn residual(&self, z: Vector<S>) -> Vector<S> {
        let residual = self.sign * (z - self.target) - self.side.shift;
        self.weight.simd_gt(0.0).select(residual, splat(z.simd, 0.0))
    }

    /// The targets of u a and of v b.
    #[inline(always)]
    fn targets(&self, mu: f64) -> (Vector<S>, f64) {
        (self.count + mu, if self.side.lower.is_finite() { mu } else { 0.0 })
    }

    /// dt/dr, and the r at which t stays.
    #[inline(always)]
    fn model(&self, [t, a, b, u, v]: [Vector<S>; 5], centring: Centring) -> (Vector<S>, Vector<S>) {
        let ((above, below), one) = (self.targets(centring.mu), splat(t.simd, 1.0));
        let (a, b) = (one / a, one / b);
        (
            one / (u * a + v * b + (self.side.smoothing + centring.dual_regularisation)),
            t * self.side.smoothing + above * a - b * below,
        )
    }

    /// The Newton step of the state, for the model's prediction z.
    #[inline(always)]
    fn step(&self, state: [Vector<S>; 5], centring: Centring, z: Vector<S>) -> [Vector<S>; 5] {
        let ([_, a, b, u, v], (above, below)) = (state, self.targets(centring.mu));
        let (curvature, centre) = self.model(state, centring);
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
    /// The share of the step that was taken.
    pub share: f64,
    /// The mean of t^2.
    pub slope_square: f64,
}

impl<'a> Barrier<'a> {
    /// Starts in the middle of each side, around the predictions z, with multipliers of `inflation`
    /// times the mean residual.
    pub fn new(data: Data<'a>, z: &[f64], inflation: f64) -> Result<Self> {
        let (n, pieces) = (z.len(), data.loss.pieces().expect("the loss is piecewise"));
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
                let rows = Rows::new(simd, &data, side, k * LANES);
                let excess = rows.residual(load_padded(simd, z, k * LANES)) - side.smoothing * (side.upper - room);
                *state = [side.upper - room, room, if bounded { room } else { f64::INFINITY }, 0.0, 0.0].map(|x| [x; LANES]);
                store(excess.max(0.0) + spread, &mut state[3], 0);
                if bounded {
                    store((-excess).max(0.0) + spread, &mut state[4], 0);
                }
            });
            mu = f64::max(mu, 1.5 * room * spread);
            sides.push((side, states));
        }
        Ok(Self { data, sides, mu, centring: Centring::default() })
    }

    /// Writes the least-squares problem that leads to the central point for `centring.mu`.
    pub fn linearise(&mut self, centring: Centring, out: &mut LeastSquares) {
        self.centring = centring;
        vectorised!(simd => for at in (0..out.slopes.len()).step_by(LANES) {
            let zero = splat(simd, 0.0);
            let (mut slope, mut curvature, mut moment, mut sign, mut target) = (zero, zero, zero, zero, zero);
            for (side, states) in &self.sides {
                let (rows, state) = (Rows::new(simd, &self.data, *side, at), loaded(simd, &states[at / LANES]));
                let (own, centre) = rows.model(state, centring);
                (slope, curvature, moment) = (slope + state[0], curvature + own, moment + own * (centre + side.shift));
                (sign, target) = (rows.sign, rows.target);
            }
            store_partial(sign * slope, &mut out.slopes, at);
            store_partial(target + sign * moment / curvature, &mut out.centres, at);
            store_partial(curvature, &mut out.curvatures, at);
        })
    }

    /// Moves towards the `predictions` at the least-squares minimum. The slopes and the multipliers each go as far as they can.
    pub fn advance(&mut self, predictions: &[f64]) -> Progress {
        let Self { data, centring, sides, mu } = self;
        let (power, fraction, least) =
            if centring.steps_by_row && !data.loss.has_domain_constraint() {
                (ROW_STEP_POWER, ROW_FRACTION_TO_BOUNDARY, LEAST_CENTRALITY)
            } else {
                (1.0, FRACTION_TO_BOUNDARY, 0.0)
            };
        vectorised!(simd => {
            let mut ratios = [splat(simd, FRACTION_TO_BOUNDARY); 2];
            for (side, states) in &*sides {
                for (k, stored) in states.iter().enumerate() {
                    let (rows, state) = (Rows::new(simd, data, *side, k * LANES), loaded(simd, stored));
                    let step = rows.step(state, *centring, load_padded(simd, predictions, k * LANES));
                    for part in 1..5 {
                        ratios[part / 3] = ratios[part / 3].max(-step[part] / state[part].max(1e-300));
                    }
                }
            }
            let shares = [(FRACTION_TO_BOUNDARY / ratios[0].reduce_max()).powf(power), (FRACTION_TO_BOUNDARY / ratios[1].reduce_max()).powf(power)];
            let (mut products, mut squares) = (splat(simd, 0.0), splat(simd, 0.0));
            for (side, states) in &mut *sides {
                for (k, stored) in states.iter_mut().enumerate() {
                    let (rows, mut state) = (Rows::new(simd, data, *side, k * LANES), loaded(simd, stored));
                    let step = rows.step(state, *centring, load_padded(simd, predictions, k * LANES));
                    let mut own = [splat(simd, shares[0]), splat(simd, shares[1])];
                    for part in 1..5 {
                        own[part / 3] = own[part / 3].min(splat(simd, fraction) / (-step[part] / state[part].max(1e-300)).max(1e-300));
                    }
                    for part in 0..5 {
                        state[part] = step[part].mul_add(own[part / 3], state[part]);
                    }
                    let (above, below) = rows.targets(centring.mu);
                    (state[3], state[4]) = (state[3].max(above * least / state[1]), state[4].max(splat(simd, below * least) / state[2]));
                    for part in 0..5 {
                        store(state[part], &mut stored[part], 0);
                    }
                    products += rows.complementarity(state);
                    squares += rows.weight * state[0] * state[0];
                }
            }
            *mu = products.reduce_sum() / sides.len() as f64;
            Progress { share: shares[0].min(shares[1]), slope_square: squares.reduce_sum() }
        })
    }
}
