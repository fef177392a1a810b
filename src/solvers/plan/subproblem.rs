//! Whether a working set gets a Gram matrix, when it gets a new one, and which solver takes it.

use std::fmt;

use super::blocks::Sizes;
use super::steps::ENTRY_NS;
use super::{FACTOR_NS, LARGEST_FACTOR, LAST_RESORT_FACTOR};
use crate::kernels::LANES;
use crate::objective::{Access, Sums};
use crate::solvers::Stop;

/// The passes that an iterative solver takes for one alpha on well-conditioned data.
const TYPICAL_PASSES: f64 = 30.0;
/// After this many, a right answer matters more than the memory that the matrix takes.
const HOPELESS_PASSES: f64 = 2000.0;
/// For each step of `max_iter`, the iterative solvers get this many passes, so that every fit ends.
const PASSES_A_STEP: usize = 100;
/// The same end for products with a matrix, where the active set is too large to factorise.
const MOST_PRODUCTS: usize = 20_000;
/// One sparse column in a sweep, beside its entries.
const SWEPT_COLUMN_NS: f64 = 40.0;
/// Beside a matrix, which exact steps need, the others use the data if that takes this share of the time.
const DATA_SHARE: f64 = 0.3;

/// The work that a choice must serve.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    pub columns: usize,
    /// Of the penalty.
    pub is_smooth: bool,
    pub is_unpenalised: bool,
    pub is_separable: bool,
    pub lanes: usize,
    /// The columns whose part of the Gram matrix is in hand.
    pub known: usize,
}

/// How a quadratic model is minimised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Cholesky,
    ConjugateGradient,
    /// With exact steps on the matrix. Sweeps read the data if that costs this share of the matrix.
    CoordinateOnMatrix {
        data_share: Option<f64>,
    },
    CoordinateOnData,
    ProximalGradient {
        on_data: bool,
    },
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Cholesky => "Cholesky",
            Self::ConjugateGradient => "conjugate gradients on the data",
            Self::CoordinateOnMatrix { .. } => "coordinate descent with a Gram matrix",
            Self::CoordinateOnData => "coordinate descent on the data",
            Self::ProximalGradient { on_data: true } => "proximal gradient on the data",
            Self::ProximalGradient { on_data: false } => "proximal gradient on a Gram matrix",
        })
    }
}

/// Iterating on the data gives way to the matrix once it has cost as much.
pub struct Planner {
    pub sizes: Sizes,
    pub work: Workload,
    pub uses_matrix: bool,
    /// Whether the matrix serves wherever it is affordable, since iterating has proved slow; and whether
    /// it does whatever it costs, since a fit needs its digits.
    prefers_matrix: bool,
    needs_matrix: bool,
    /// A little more than the largest set on which iterating has proved hopeless.
    forced_size: usize,
    alphas_left: usize,
    passes_spent: usize,
    /// The passes that this block of alphas may still take in all.
    budget: usize,
}

impl Planner {
    pub fn new(sizes: Sizes) -> Self {
        let (work, uses_matrix, needs_matrix, forced_size, alphas_left, passes_spent, budget) =
            Default::default();
        let prefers_matrix = sizes.is_tiny;
        Self {
            sizes,
            work,
            uses_matrix,
            prefers_matrix,
            needs_matrix,
            forced_size,
            alphas_left,
            passes_spent,
            budget,
        }
    }

    pub fn start_block(&mut self, lanes: usize, alphas_left: usize, max_iter: usize) {
        self.budget = lanes.saturating_mul(max_iter).saturating_mul(PASSES_A_STEP);
        (self.passes_spent, self.alphas_left) = (0, alphas_left);
    }

    pub fn spend(&mut self, passes: usize) {
        let passes = if self.uses_matrix { 0 } else { passes };
        (self.passes_spent, self.budget) =
            (self.passes_spent + passes, self.budget.saturating_sub(passes));
    }

    pub fn is_spent(&self) -> bool {
        self.budget == 0
    }

    /// Why this round is the last, if it is.
    pub fn limit(&self, round: usize, max_iter: usize) -> Option<Stop> {
        (round >= max_iter).then_some(Stop::MaxIter).or(self.is_spent().then_some(Stop::Passes))
    }

    /// To form the Gram matrix and factorise it: once for each lane, or by cheaper updates.
    fn matrix_cost(&self, sums: &dyn Sums) -> f64 {
        let (costs, size) = (sums.costs(), self.work.columns as f64);
        let factors = if self.work.is_smooth { self.work.lanes as f64 } else { 0.2 };
        costs.pass / 2.0
            + size * size * (costs.gram_entry / 2.0 + 1.0 + factors * (1.0 + FACTOR_NS * size))
    }

    /// Whether a new Hessian is worth this many rounds, each with a pass, the rows' losses and subproblems.
    pub fn renews_hessian(&self, sums: &dyn Sums, lanes: usize, rounds_saved: f64) -> bool {
        let each = 2.0 * sums.properties().n_rows as f64 + 0.5 * (self.work.columns as f64).powi(2);
        rounds_saved * (sums.products_cost(lanes) + lanes as f64 * each) > self.matrix_cost(sums)
    }

    /// The matrix's cost in passes. A fit from afar needs about three of them.
    fn matrix_passes(&self, sums: &dyn Sums) -> f64 {
        let is_near = self.work.lanes > 1 || self.work.known > 0;
        let builds = if sums.properties().is_quadratic() || is_near { 1.0 } else { 3.0 };
        let in_hand = (self.work.known as f64).powi(2) * sums.costs().gram_entry / 2.0;
        (builds * self.matrix_cost(sums) - in_hand) / sums.costs().pass
    }

    /// Without a penalty, or with blocks, dependent columns take many factorisations.
    fn largest_factor(&self) -> usize {
        let is_plain = self.work.is_separable && !self.work.is_unpenalised;
        if is_plain { LAST_RESORT_FACTOR } else { LARGEST_FACTOR }
    }

    /// Beyond this, a matrix is larger than both X and 32 MB.
    fn bulky_size(sums: &dyn Sums) -> usize {
        (3 * sums.costs().pass as usize).isqrt().max(2048)
    }

    /// Whether its memory is in proportion to X.
    pub fn can_afford_matrix(&self, sums: &dyn Sums) -> bool {
        let (Workload { columns, is_smooth, is_separable, known, .. }, data) =
            (self.work, sums.properties());
        // Sweeps over sparse columns get far before they need a matrix larger than X.
        let swept = is_separable && !is_smooth && !data.is_uneven();
        let usual = if swept { data.n_rows.min(Self::bulky_size(sums)) } else { data.n_rows };
        let most = (self.sizes.roomy_size + known / 16).max(usual).max(self.forced_size);
        let largest = LARGEST_FACTOR.max(self.forced_size.min(self.largest_factor()));
        // Blocks need only products with the matrix, and no factor.
        (columns <= largest || !is_separable && columns <= self.sizes.roomy_size) && columns <= most
    }

    pub fn choose(&mut self, work: Workload, sums: &dyn Sums) {
        let (gave_up, costs) = (self.gave_up(sums), sums.costs());
        self.work = work;
        // Otherwise a set that keeps changing could put the matrix off for ever.
        if self.can_afford_matrix(sums) && !gave_up {
            self.passes_spent = 0;
        }
        let served =
            if sums.properties().is_quadratic() { self.alphas_left } else { work.lanes } as f64;
        // Products share their passes, at about a quarter of the cost an alpha.
        let shared = (served * sums.products_cost(LANES) / costs.pass / 6.0).max(1.0);
        let solves = match (work.is_smooth, work.is_separable) {
            (true, _) => shared,
            (_, false) => 4.0 * shared,
            _ => served * costs.sweep / costs.pass,
        };
        // A matrix larger than sparse data waits until iterating has proved slow.
        let is_bulky = !work.is_separable && work.columns > Self::bulky_size(sums);
        let is_cheaper = !is_bulky && self.matrix_passes(sums) <= TYPICAL_PASSES * solves;
        let pays = self.prefers_matrix || work.is_unpenalised || is_cheaper;
        self.uses_matrix = !sums.properties().has_rows()
            || (pays && self.can_afford_matrix(sums))
            || (self.needs_matrix && work.columns <= LARGEST_FACTOR);
    }

    /// From now on, for any set that can be factorised.
    pub fn force_matrix(&mut self) {
        (self.needs_matrix, self.uses_matrix, self.budget) = (true, true, self.budget.max(1));
    }

    /// The passes that iterating may still take before the matrix is the better bet.
    fn passes_left(&self, sums: &dyn Sums) -> usize {
        let allowance = match self.can_afford_matrix(sums) {
            true => self.matrix_passes(sums).max(2.0 * TYPICAL_PASSES),
            false if self.work.columns <= self.largest_factor() => {
                // A lasso that nearly interpolates has a set just beyond the rows.
                let is_modest = self.work.columns <= 3 * sums.properties().n_rows / 2;
                let wait = if is_modest { HOPELESS_PASSES / 10.0 } else { HOPELESS_PASSES };
                (self.matrix_passes(sums) + wait) * self.work.lanes as f64
            }
            false => f64::INFINITY,
        };
        (allowance as usize).saturating_sub(self.passes_spent)
    }

    /// Whether the last solve stopped short, to leave the work to the matrix.
    pub fn gave_up(&self, sums: &dyn Sums) -> bool {
        !self.uses_matrix && self.passes_left(sums) == 0
    }

    /// Switches to the matrix if iterating has used up its allowance, and tells whether it did.
    pub fn reconsider(&mut self, sums: &dyn Sums) -> bool {
        let switch = self.gave_up(sums);
        if switch && !self.can_afford_matrix(sums) {
            self.forced_size = self.forced_size.max(5 * self.work.columns / 4);
        }
        self.prefers_matrix |= switch;
        self.uses_matrix |= switch;
        // Each step of a piecewise loss would need a matrix of its own.
        if sums.properties().is_uneven() {
            let beyond = self.passes_spent.saturating_sub(self.matrix_passes(sums) as usize);
            self.passes_spent = if self.can_afford_matrix(sums) { 0 } else { beyond };
        }
        switch
    }

    /// The solver for this many subproblems, and the passes that it may take for each.
    pub fn method(&self, sums: &dyn Sums, count: usize) -> (Method, usize) {
        let (data, size) = (sums.properties(), self.work.columns as f64);
        let passes = self.passes_left(sums).min(self.budget / count).max(1);
        // Infinite where the data cannot stand in for the matrix.
        let share = |cost: f64, can: bool| {
            if can { cost / (ENTRY_NS * size * size) } else { f64::INFINITY }
        };
        match (self.uses_matrix, self.work.is_smooth, self.work.is_separable) {
            (true, true, _) => (Method::Cholesky, 0),
            (true, false, false) => {
                let on_data = share(sums.products_cost(count), data.has_rows()) < DATA_SHARE;
                (Method::ProximalGradient { on_data }, MOST_PRODUCTS)
            }
            (true, false, true) => {
                let sweep = sums.costs().sweep + SWEPT_COLUMN_NS * size + 4.0 * data.n_rows as f64;
                let share = share(sweep, data.access == Access::Columns && !data.is_uneven());
                (
                    Method::CoordinateOnMatrix {
                        data_share: (share < DATA_SHARE).then_some(share),
                    },
                    usize::MAX,
                )
            }
            (false, true, _) => (Method::ConjugateGradient, passes),
            (false, false, true) if data.access == Access::Columns => {
                (Method::CoordinateOnData, passes.min(HOPELESS_PASSES as usize))
            }
            (false, false, _) => (Method::ProximalGradient { on_data: true }, passes),
        }
    }
}
