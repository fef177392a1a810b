//! The choice of how to minimise the quadratic model.

use super::active_set;
use super::basis::{Basis, TRUSTED_CURVATURE};
use super::conjugate_gradient;
use super::coordinate::Descent;
use super::coupled::Coupled;
use super::face::Face;
use super::hessian::ENTRY_NS;
use super::model::{InnerSolution, Subproblem};
use super::quadratic::{ByColumns, ByMatrix, Quadratic};
use super::root::Root;
use super::sums::Sums;
use crate::kernels::LANES;
use crate::kernels::cholesky::NOISE_CURVATURE;
use crate::kernels::matrix::{LARGEST_FACTOR, LAST_RESORT_FACTOR};
use crate::runtime::{Monitor, Result, parallel};

/// The passes that an iterative solver takes for one alpha on well-conditioned data.
const TYPICAL_PASSES: f64 = 30.0;

/// After this many, a right answer matters more than the memory that the matrix takes.
const HOPELESS_PASSES: f64 = 2000.0;
/// For each step of `max_iter`, the iterative solvers get this many passes on average.
const PASSES_A_STEP: usize = 100;

/// One sparse column in a sweep, beside its entries.
const SWEPT_COLUMN_NS: f64 = 40.0;

/// Beside a matrix, which exact steps need, the others use the data if that takes this share of the time.
const ROWS_SHARE: f64 = 0.3;

/// Products with the matrix, for a face too large to factorise.
const MOST_PRODUCTS: usize = 20_000;

/// Beyond this, a matrix is larger than both X and 32 MB.
fn bulky_size(sums: &dyn Sums) -> usize {
    (3 * sums.costs().pass as usize).isqrt().max(2048)
}

/// The work that a choice of method must serve.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    pub columns: usize,
    pub smooth: bool,
    pub unpenalised: bool,
    /// Whether the penalty has blocks.
    pub coupled: bool,
    pub lanes: usize,
    pub alphas_left: usize,
    /// The columns whose part of the Gram matrix is in hand.
    pub known: usize,
}

/// Chooses between a Gram matrix and iterating on the data, and keeps the factorisations.
#[derive(Default)]
pub struct Method {
    work: Workload,
    pub uses_matrix: bool,
    /// Set once iterating has cost more than the matrix would have: the data is ill-conditioned.
    needs_matrix: bool,
    /// A little more than the largest set on which iterating has proved hopeless.
    forced_size: usize,
    /// The size of a Gram matrix that fits in the workspace.
    roomy_size: usize,
    passes_spent: usize,
    /// The passes that this block of alphas may still take in all.
    budget: usize,
    face: Face,
    coupled: Coupled,
    inverses: Vec<(f64, Basis)>,
    /// Whether the matrix serves whatever it costs.
    forced: bool,
}

impl Method {
    pub fn new(needs_matrix: bool, roomy_size: usize) -> Self {
        Self { needs_matrix, roomy_size, ..Self::default() }
    }

    /// Starts a block's budget, so that a hopeless problem ends in time.
    pub fn allow_passes(&mut self, lanes: usize, max_iter: usize) {
        self.budget = lanes.saturating_mul(max_iter).saturating_mul(PASSES_A_STEP);
        self.passes_spent = 0;
        self.coupled.renew();
    }

    pub fn is_spent(&self) -> bool {
        self.budget == 0
    }

    /// Whether the problem is smooth and unpenalised.
    pub fn is_polishing(&self) -> bool {
        self.work.smooth && self.work.unpenalised
    }

    /// Nanoseconds to form the Gram matrix and factorise it.
    pub fn matrix_cost(&self, sums: &dyn Sums) -> f64 {
        let (costs, size) = (sums.costs(), self.work.columns as f64);
        let factors = if self.work.smooth { self.work.lanes as f64 } else { 0.2 };
        costs.pass / 2.0
            + size * size * (costs.gram_entry / 2.0 + 1.0 + factors * (1.0 + 0.006 * size))
    }

    /// Counted in passes, over all the builds that the workload needs.
    fn matrix_passes(&self, sums: &dyn Sums) -> f64 {
        let builds = if sums.is_quadratic() || self.work.lanes > 1 { 1.0 } else { 3.0 };
        let in_hand = (self.work.known as f64).powi(2) * sums.costs().gram_entry / 2.0;
        (builds * self.matrix_cost(sums) - in_hand) / sums.costs().pass
    }

    /// Without a penalty, or with blocks, dependent columns take many factorisations.
    fn largest_factor(&self) -> usize {
        if self.work.unpenalised || self.work.coupled { LARGEST_FACTOR } else { LAST_RESORT_FACTOR }
    }

    fn can_afford_matrix(&self, sums: &dyn Sums) -> bool {
        let size = self.work.columns;
        // Sweeps over sparse columns get far before they need a matrix larger than X.
        let swept = !(self.work.smooth || self.work.coupled || sums.is_piecewise());
        let usual = if swept { sums.n_rows().min(bulky_size(sums)) } else { sums.n_rows() };
        let most = (self.roomy_size + self.work.known / 16).max(usual).max(self.forced_size);
        // Blocks need only products with the matrix.
        let largest = LARGEST_FACTOR.max(self.forced_size.min(self.largest_factor()));
        (size <= largest || self.work.coupled && size <= self.roomy_size) && size <= most
    }

    pub fn choose(&mut self, work: Workload, sums: &dyn Sums) {
        let gave_up = self.gave_up(sums);
        self.work = work;
        // Otherwise a set that keeps changing could put the matrix off for ever.
        if self.can_afford_matrix(sums) && !gave_up {
            self.passes_spent = 0;
        }
        let served = if sums.is_quadratic() { work.alphas_left } else { work.lanes } as f64;
        // Products share their passes, at about a quarter of the cost an alpha.
        let shared = (served * sums.products_cost(LANES) / sums.costs().pass / 6.0).max(1.0);
        let iterating = TYPICAL_PASSES
            * match (work.smooth, work.coupled) {
                (true, _) => shared,
                (_, true) => 4.0 * shared,
                _ => served * sums.costs().sweep / sums.costs().pass,
            };
        // A matrix larger than sparse data waits until iterating has proved slow.
        let bulky = work.coupled && work.columns > bulky_size(sums);
        let cheaper = !bulky && self.matrix_passes(sums) <= iterating;
        let pays = self.needs_matrix || work.unpenalised || cheaper;
        self.uses_matrix = sums.rows().is_none()
            || (pays && self.can_afford_matrix(sums))
            || (self.forced && work.columns <= LARGEST_FACTOR);
    }

    /// From now on, for any set that can be factorised.
    pub fn force_matrix(&mut self) {
        (self.forced, self.uses_matrix) = (true, true);
        self.budget = self.budget.max(1);
    }

    /// The passes that iterating may still take before the matrix is the better bet.
    fn passes_left(&self, sums: &dyn Sums) -> usize {
        let allowance = match self.can_afford_matrix(sums) {
            true => self.matrix_passes(sums).max(2.0 * TYPICAL_PASSES),
            false if self.work.columns <= self.largest_factor() => {
                // A lasso that nearly interpolates has a set just beyond the rows.
                let modest = self.work.columns <= 3 * sums.n_rows() / 2;
                let wait = if modest { HOPELESS_PASSES / 10.0 } else { HOPELESS_PASSES };
                (self.matrix_passes(sums) + wait) * self.work.lanes as f64
            }
            false => f64::INFINITY,
        };
        (allowance as usize).saturating_sub(self.passes_spent)
    }

    /// Whether the last solve stopped short, to leave the rest to the matrix.
    pub fn gave_up(&self, sums: &dyn Sums) -> bool {
        !self.uses_matrix && self.passes_left(sums) == 0
    }

    /// Switches to the matrix if iterating has used up its allowance, and tells whether it did.
    pub fn reconsider(&mut self, sums: &dyn Sums) -> bool {
        let switch = self.gave_up(sums);
        if switch && !self.can_afford_matrix(sums) {
            self.forced_size = self.forced_size.max(5 * self.work.columns / 4);
        }
        self.needs_matrix |= switch;
        self.uses_matrix |= switch;
        // Each step of a piecewise loss would need a matrix of its own.
        if sums.is_piecewise() {
            let beyond = self.passes_spent.saturating_sub(self.matrix_passes(sums) as usize);
            self.passes_spent = if self.can_afford_matrix(sums) { 0 } else { beyond };
        }
        switch
    }

    /// The Hessian keeps only the coordinates at the positions `kept`.
    pub fn renumber(&mut self, kept: &[usize]) {
        self.face.renumber(kept);
        self.inverses.clear();
    }

    pub fn forget_factors(&mut self) {
        self.face = Face::default();
        self.inverses.clear();
    }

    /// With every direction of the Hessian resolved.
    pub fn solve_exactly(
        &self,
        problems: &[Subproblem],
        root: Option<&Root>,
        monitor: &Monitor,
    ) -> Result<Option<Vec<InnerSolution>>> {
        let mut solutions: Vec<InnerSolution> = Vec::new();
        for problem in problems {
            let guess = solutions.last().filter(|_| problem.follows_previous);
            let solution = match root.filter(|_| self.is_polishing()) {
                Some(root) => Some(root.newton_step(problem)),
                None => {
                    let from = guess.map_or(problem.start, |last| &last.target);
                    active_set::minimise(problem, root, from, monitor)?
                }
            };
            let Some(solution) = solution else { return Ok(None) };
            solutions.push(solution);
        }
        Ok(Some(solutions))
    }

    /// `None` if the Gram matrix has a direction that is too weak for it.
    pub fn solve(
        &mut self,
        problems: &[Subproblem],
        sums: &dyn Sums,
        monitor: &Monitor,
    ) -> Result<Option<Vec<InnerSolution>>> {
        let most_passes = self.passes_left(sums).min(self.budget / problems.len()).max(1);
        let solutions = match (sums.rows().filter(|_| !self.uses_matrix), self.work.smooth) {
            (None, true) => return self.solve_directly(problems, sums, monitor),
            (None, false) if self.work.coupled => {
                let by_matrix = ENTRY_NS * (self.work.columns as f64).powi(2);
                let cheaper = sums.products_cost(problems.len()) < ROWS_SHARE * by_matrix;
                let on_rows = (cheaper && sums.rows().is_some()).then_some(sums);
                self.coupled.solve(problems, on_rows, MOST_PRODUCTS, monitor)?
            }
            (None, false) => self.descend_with_matrix(problems, sums, monitor)?,
            (Some(_), true) => conjugate_gradient::solve(
                problems,
                sums,
                most_passes,
                self.can_afford_matrix(sums),
            )?,
            (Some(rows), false) => match if self.work.coupled { None } else { rows.columns()? } {
                Some((columns, places, curvatures)) => {
                    let most_passes = most_passes.min(HOPELESS_PASSES as usize);
                    parallel::try_map(problems.iter().collect(), |problem| {
                        let quadratic =
                            ByColumns::new(problem.hessian, columns, &places, curvatures);
                        Descent::new(problem, quadratic, None).minimise(None, most_passes, monitor)
                    })?
                }
                None => self.coupled.solve(problems, Some(sums), most_passes, monitor)?,
            },
        };
        if !self.uses_matrix {
            let passes: usize = solutions.iter().map(|solution| solution.passes).sum();
            self.passes_spent += passes;
            self.budget = self.budget.saturating_sub(passes);
        }
        Ok(Some(solutions))
    }

    fn solve_directly(
        &mut self,
        problems: &[Subproblem],
        sums: &dyn Sums,
        monitor: &Monitor,
    ) -> Result<Option<Vec<InnerSolution>>> {
        // An interior-point model is meant to be ill-conditioned, and its next step mends any error.
        let is_barrier = sums.is_piecewise() && sums.is_quadratic();
        let floor = if is_barrier { 3.0 * NOISE_CURVATURE } else { TRUSTED_CURVATURE };
        let mut known = std::mem::take(&mut self.inverses);
        let mut kept =
            |alpha: f64| Some(known.swap_remove(known.iter().position(|kept| kept.0 == alpha)?).1);
        let tasks: Vec<_> = problems.iter().map(|problem| (problem, kept(problem.alpha))).collect();
        let keep = problems.len() == 1
            || (!sums.is_quadratic()
                && problems.len() * self.work.columns.pow(2) <= 2 * self.roomy_size.pow(2));
        let results = parallel::try_map(tasks, |(problem, inverse)| {
            monitor.check()?;
            let inverse =
                inverse.map_or_else(|| problem.factorise(floor), |kept| Ok(Some(kept)))?;
            Ok(inverse.map(|inverse| {
                let (mut delta, square) = inverse.solve(&problem.smooth_slope());
                delta.iter_mut().for_each(|entry| *entry = -*entry);
                let solution = InnerSolution::after(problem, delta, 0.5 * square, 0);
                (solution, keep.then_some((problem.alpha, inverse)))
            }))
        })?;
        let Some(results) = results.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let (solutions, inverses): (_, Vec<_>) = results.into_iter().unzip();
        self.inverses = inverses.into_iter().flatten().collect();
        Ok(Some(solutions))
    }

    fn descend_with_matrix(
        &mut self,
        problems: &[Subproblem],
        sums: &dyn Sums,
        monitor: &Monitor,
    ) -> Result<Vec<InnerSolution>> {
        let Subproblem { hessian, keeps_digits, .. } = problems[0];
        let size = hessian.len() as f64;
        let sweep = sums.costs().sweep + SWEPT_COLUMN_NS * size + 4.0 * sums.n_rows() as f64;
        let share = sweep / (ENTRY_NS * size * size);
        let rows = sums.rows().filter(|_| share < ROWS_SHARE && !keeps_digits);
        let by_columns = rows.map(|rows| rows.columns()).transpose()?.flatten();
        self.face.sweep_share = if by_columns.is_some() { share } else { 1.0 };
        match &by_columns {
            Some((columns, places, curvatures)) => self.descend(
                problems,
                ByColumns::new(hessian, *columns, places, curvatures),
                monitor,
            ),
            None => self.descend(problems, ByMatrix::new(hessian), monitor),
        }
    }

    fn descend(
        &mut self,
        problems: &[Subproblem],
        quadratic: impl Quadratic,
        monitor: &Monitor,
    ) -> Result<Vec<InnerSolution>> {
        let mut solutions: Vec<InnerSolution> = Vec::new();
        for problem in problems {
            let guess =
                solutions.last().filter(|_| problem.follows_previous).map(|last| &last.target[..]);
            let descent = Descent::new(problem, quadratic.clone(), guess);
            solutions.push(descent.minimise(Some(&mut self.face), usize::MAX, monitor)?);
        }
        Ok(solutions)
    }
}
