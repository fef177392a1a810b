//! Minimises v' A v / 2 - b' v + sum_k t_k |v_k| by an active-set method.
//!
//! Osborne, Presnell and Turlach (2000), "A new approach to variable selection in least squares
//! problems".

use crate::kernels::cholesky::Cholesky;

/// A column enters only if its slope is above its threshold by more than rounding.
const SLACK: f64 = 1e-12;

/// `matrix` is the lower triangle of A by rows, with b as one more row. `None` if A is not definite.
pub fn lasso(matrix: &[f64], thresholds: &[f64], mut v: Vec<f64>) -> Option<Vec<f64>> {
    let d = v.len();
    let entry = |a: usize, b: usize| matrix[a.max(b) * (d + 1) + a.min(b)];
    // The correlations are at most 1, so a column with a larger threshold is not worth a guess.
    v.iter_mut().zip(thresholds).for_each(|(v, &t)| *v = if t < 1.0 { *v } else { 0.0 });
    let mut active: Vec<(usize, f64)> =
        (0..d).filter(|&k| v[k] != 0.0).map(|k| (k, v[k].signum())).collect();
    let fill = |k: usize, column: &mut [f64]| {
        column.iter_mut().zip(&active[k..]).for_each(|(out, own)| *out = entry(own.0, active[k].0));
    };
    let mut factor = Cholesky::new(active.len(), fill).ok()??;
    // Each step lowers the objective, so this bound matters only if rounding makes a cycle.
    for _ in 0..20 * d {
        let mut target: Vec<f64> =
            active.iter().map(|&(k, sign)| entry(d, k) - sign * thresholds[k]).collect();
        factor.solve(&mut target);
        let crossings = (0..active.len()).filter(|&at| active[at].1 * target[at] < 0.0);
        let crossings = crossings.map(|at| (v[active[at].0] / (v[active[at].0] - target[at]), at));
        if let Some((share, at)) = crossings.min_by(|a, b| a.0.total_cmp(&b.0)) {
            active.iter().zip(&target).for_each(|(&(k, _), to)| v[k] += share * (to - v[k]));
            v[active.remove(at).0] = 0.0;
            factor.remove(at);
            continue;
        }
        active.iter().zip(target).for_each(|(&(k, _), to)| v[k] = to);
        let pull = |k| entry(d, k) - active.iter().map(|&(j, _)| entry(k, j) * v[j]).sum::<f64>();
        let excess = |&(k, pull): &(usize, f64)| pull.abs() - thresholds[k];
        let outside = (0..d).filter(|&k| v[k] == 0.0).map(|k| (k, pull(k)));
        let worst = outside.max_by(|a, b| excess(a).total_cmp(&excess(b)));
        let Some((k, pull)) = worst.filter(|worst| excess(worst) > SLACK) else { break };
        if !factor.push(active.iter().map(|&(j, _)| entry(k, j)).collect(), entry(k, k)) {
            return None;
        }
        active.push((k, pull.signum()));
    }
    Some(v)
}
