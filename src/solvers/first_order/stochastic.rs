//! Stochastic proximal gradient methods.
//!
//! AdaGrad: Duchi, Hazan and Singer (2011). SVRG: Xiao and Zhang (2014), with the step of Tan et al.
//! (2016). SAGA: Defazio, Bach and Lacoste-Julien (2014). The last two correct each row's slope by
//! one that they remember, and add the mean gradient of those.

use fearless_simd::Simd;

use super::draws::Draws;
use super::gradient::{at_start, is_stationary};
use super::lazy::{FullRow, Terms, inverse_frequencies, prox};
use super::model::Derivatives;
use super::{Algorithm, Task};
use crate::kernels::{add_scaled, dot, minus, vectorised};
use crate::prox::{Steps, Term};
use crate::runtime::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sgd,
    AdaGrad,
    Svrg,
    Saga,
}

struct Iterate<'a> {
    task: Task<'a>,
    kind: Kind,
    x: Vec<f64>,
    /// The penalty's terms times `weights`. A non-separable operator has none, and is applied whole
    /// after each step.
    terms: Terms,
    separable: bool,
    /// [`Terms::factors`] at the epoch's step.
    factors: Vec<f64>,
    /// Each coefficient's inverse frequency.
    weights: Vec<f64>,
    /// The remembered slopes, and their mean gradient times the weights.
    slopes: Vec<f64>,
    drift: Vec<f64>,
    /// AdaGrad's squared gradients; or, for an averaging SVRG, the mean of the epoch's iterates.
    sums: Vec<f64>,
    step: f64,
    updates: f64,
    /// The steps that the epoch has left.
    left: f64,
}

pub struct Stochastic<'a> {
    iterate: Iterate<'a>,
    draws: Draws,
    /// At SVRG's snapshot.
    at: Option<Derivatives>,
    longest_step: f64,
}

impl Iterate<'_> {
    fn remember(&mut self, at: &Derivatives) {
        self.slopes.clone_from(&at.slopes);
        self.drift = at.gradient.iter().zip(&self.weights).map(|(g, weight)| g * weight).collect();
    }

    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, index: usize, row: FullRow) {
        let Self { task, x, slopes, drift, sums, weights, factors, .. } = self;
        let (data, n, [l1, l2, lower]) =
            (&task.model.data, task.model.n_rows() as f64, self.terms.arrays());
        let slope =
            data.weights[index] * data.loss.slopes(data.targets[index], row.dot(simd, x))[0];
        let change = slope - slopes.get(index).unwrap_or(&0.0);
        self.updates += 1.0;
        let g = n * change;
        let step =
            if self.kind == Kind::Sgd { self.step / (self.updates + 1.0) } else { self.step };
        let share = self.left / task.options.epoch_size as f64;
        self.left -= 1.0;
        if self.kind == Kind::Saga {
            slopes[index] = slope;
        }
        if !self.separable {
            let before = if sums.is_empty() { Vec::new() } else { x.clone() };
            if !drift.is_empty() {
                add_scaled(x, -step, drift);
            }
            row.update([x], [], |entry, [w], []| [w - step * g * entry]);
            task.operators[0].apply(x, Steps::Same(step));
            add_scaled(sums, share, &minus(x, &before));
            if self.kind == Kind::Saga {
                row.update([drift], [], |entry, [drift], []| [drift + change * entry]);
            }
            return;
        }
        let descend = |w: f64, entry: f64, drift: f64| w - step * (g * entry + drift);
        match self.kind {
            Kind::Sgd => row.update([x], [l1, l2, lower], |entry, [w], term| {
                [prox(term, step, w - step * g * entry)]
            }),
            Kind::AdaGrad => row.update([x, sums], [l1, l2, lower], |entry, [w, sum], term| {
                let sum = sum + (g * entry) * (g * entry);
                let step = step / (1e-6 + sum).sqrt();
                [prox(term, step, w - step * g * entry), sum]
            }),
            Kind::Svrg if !sums.is_empty() => row.update(
                [x, sums],
                [l1, l2, lower, drift],
                |entry, [w, mean], [term @ .., drift]| {
                    let next = prox(term, step, descend(w, entry, drift));
                    [next, mean + share * (next - w)]
                },
            ),
            Kind::Svrg if factors.is_empty() => {
                row.update([x], [l1, l2, lower, drift], |entry, [w], [term @ .., drift]| {
                    [prox(term, step, descend(w, entry, drift))]
                })
            }
            Kind::Svrg => row.update([x], [factors, drift], |entry, [w], [factor, drift]| {
                [factor * descend(w, entry, drift)]
            }),
            Kind::Saga if factors.is_empty() => row.update(
                [x, drift],
                [l1, l2, lower, weights],
                |entry, [w, drift], [term @ .., weight]| {
                    [prox(term, step, descend(w, entry, drift)), drift + change * entry * weight]
                },
            ),
            Kind::Saga => {
                row.update([x, drift], [factors, weights], |entry, [w, drift], [factor, weight]| {
                    [factor * descend(w, entry, drift), drift + change * entry * weight]
                })
            }
        }
    }
}

impl<'a> Stochastic<'a> {
    pub fn new(task: Task<'a>, name: &str, mut x: Vec<f64>) -> Result<Self> {
        let (len, terms) = (x.len(), task.operators[0].terms(x.len()));
        let kind = match name {
            "sgd" => Kind::Sgd,
            "adagrad" if terms.is_some() => Kind::AdaGrad,
            "svrg" => Kind::Svrg,
            "saga" => Kind::Saga,
            _ => return Err(Error::Invalid(format!("no solver {name:?} takes this operator"))),
        };
        let separable = terms.is_some();
        let weights = if separable { inverse_frequencies(task.model)? } else { vec![1.0; len] };
        let terms = terms.unwrap_or_else(|| vec![Term::FREE; len]);
        // No step would ever move a coefficient that no row has.
        for j in (0..len).filter(|&j| weights[j] == 0.0) {
            let term = terms[j];
            x[j] = if term.is_penalised() { term.null_value() } else { term.clamp(x[j]) };
        }
        let at = at_start(task, &x, true)?;
        let mut iterate = Iterate {
            task,
            kind,
            x,
            terms: Terms::new(terms.iter().zip(&weights).map(|(term, &by)| term.scaled(by))),
            separable,
            factors: Vec::new(),
            weights,
            slopes: Vec::new(),
            drift: Vec::new(),
            sums: vec![0.0; if kind == Kind::AdaGrad { len } else { 0 }],
            step: task.options.step,
            updates: 0.0,
            left: 0.0,
        };
        if kind == Kind::Saga && iterate.x.iter().all(|&x| x == 0.0) {
            // Slopes at the optimum are nearer 0 than those of a cold start, which cost two epochs.
            (iterate.slopes, iterate.drift) = (vec![0.0; at.slopes.len()], vec![0.0; len]);
        } else if matches!(kind, Kind::Svrg | Kind::Saga) {
            iterate.remember(&at);
        }
        Ok(Self { iterate, draws: Draws::new(task), at: Some(at), longest_step: f64::INFINITY })
    }

    fn take_steps(&mut self, count: usize) -> Result<()> {
        let (task, iterate) = (self.iterate.task, &mut self.iterate);
        let d = task.model.data.design.n_columns();
        iterate.left = count as f64;
        if matches!(iterate.kind, Kind::Svrg | Kind::Saga) {
            iterate.factors = iterate.terms.factors(iterate.step);
        }
        self.draws.each_tile(task, count, |rows, places, tile| {
            vectorised!(simd => for (&k, &index) in places.iter().zip(rows) {
                iterate.step(simd, index, FullRow::new(task.model, d, index, tile.row(k, d)));
            })
        })
    }

    /// An epoch of SVRG, which ends at the next snapshot.
    fn reduce_variance(&mut self, before: Derivatives) -> Result<()> {
        let (task, start) = (self.iterate.task, self.iterate.x.clone());
        let size = task.options.epoch_size;
        if task.options.snapshot == "avg" {
            self.iterate.sums.clone_from(&start);
        }
        // The steps after a random snapshot would be thrown away.
        let count = if task.options.snapshot == "rand" { 1 + self.draws.below(size) } else { size };
        self.take_steps(count)?;
        let iterate = &mut self.iterate;
        if task.options.snapshot == "avg" {
            std::mem::swap(&mut iterate.x, &mut iterate.sums);
        }
        let mut at = task.model.derivatives(&iterate.x, true)?;
        if task.options.adapts_step {
            let (first, last) =
                (before.loss + task.penalty(&start), at.loss + task.penalty(&iterate.x));
            if last <= first + 1e-13 * first.abs() {
                let moved = minus(&iterate.x, &start);
                let step = dot(&moved, &moved)
                    / (size as f64 * dot(&moved, &minus(&at.gradient, &before.gradient)));
                if step.is_normal() && step > 0.0 {
                    iterate.step = step.min(self.longest_step);
                }
                self.longest_step *= 1.1;
            } else {
                // The Barzilai-Borwein step can be too long for single rows. Undo the epoch.
                (iterate.x, at, iterate.step) = (start, before, iterate.step / 2.0);
                self.longest_step = iterate.step;
            }
        }
        iterate.remember(&at);
        self.at = Some(at);
        Ok(())
    }
}

impl Algorithm for Stochastic<'_> {
    fn iterate(&mut self) -> Result<bool> {
        match self.at.take().filter(|_| self.iterate.kind == Kind::Svrg) {
            Some(before) => self.reduce_variance(before)?,
            None => self.take_steps(self.iterate.task.options.epoch_size)?,
        }
        Ok(true)
    }

    fn point(&self) -> &[f64] {
        &self.iterate.x
    }

    fn loss(&self) -> Option<f64> {
        self.at.as_ref().map(|at| at.loss)
    }

    fn has_settled(&mut self, slack: f64) -> Result<bool> {
        is_stationary(self.iterate.task, &self.iterate.x, slack)
    }
}
