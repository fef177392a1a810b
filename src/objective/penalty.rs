//! A penalty as the user states it, which becomes a [`Penalty`] once the columns' scales are known.

use std::sync::Arc;

use super::{GramDiagonal, Parametrisation};
use crate::prox::norms::{Level, Norm};
use crate::prox::{Block, Composite, ElasticNet, Penalty, Term};
use crate::runtime::{Error, Result};

/// One norm, on each of some disjoint blocks of columns.
#[derive(Clone)]
pub struct BlocksSpec<'a> {
    pub norm: Arc<dyn Norm>,
    /// Each block's columns, and its weight.
    pub blocks: Vec<(&'a [usize], f64)>,
    /// Whether a multinomial's classes, or several targets, share each block, or each have their own.
    pub joins_classes: bool,
    /// False for a factor's fused levels, whose differences have a meaning only as they stand.
    pub standardizes: bool,
}

/// The columns in no block have an elastic net.
#[derive(Clone)]
pub struct PenaltySpec<'a> {
    /// `None` leaves those columns unpenalised.
    pub l1_ratio: Option<f64>,
    pub factors: Option<&'a [f64]>,
    pub bounds: Option<[&'a [f64]; 2]>,
    pub standardize: bool,
    pub blocks: Vec<BlocksSpec<'a>>,
}

/// A multinomial's penalty, and the columns that no class pays for.
pub struct Joint {
    pub penalty: Box<dyn Penalty>,
    pub free: Vec<usize>,
}

pub(super) fn deviation(column: usize, sums: &GramDiagonal, intercept: bool) -> Result<f64> {
    let fault = match sums.moments[column][1] {
        f64::INFINITY => "overflows",
        5e-324..1e-305 => "underflows",
        _ => return Ok(sums.square(column, intercept).sqrt()),
    };
    Err(Error::Invalid(format!("the variance of column {column} {fault} float64: rescale X")))
}

impl PenaltySpec<'_> {
    pub fn is_penalised(&self) -> bool {
        self.l1_ratio.is_some() || !self.blocks.is_empty()
    }

    fn scales(
        &self,
        intercept: bool,
        moments: impl FnOnce() -> Result<GramDiagonal>,
    ) -> Result<impl Fn(usize) -> f64> {
        let mut scales = Vec::new();
        if self.standardize {
            let sums = moments()?;
            let all = (0..sums.moments.len()).map(|j| deviation(j, &sums, intercept));
            scales = all.collect::<Result<_>>()?;
        }
        Ok(move |j: usize| scales.get(j).copied().unwrap_or(1.0))
    }

    /// Column j's factor and bounds.
    fn column(&self, j: usize) -> (f64, [f64; 2]) {
        let factor = self.factors.map_or(1.0, |factors| factors[j]);
        let bounds = self
            .bounds
            .map_or([f64::NEG_INFINITY, f64::INFINITY], |bounds| bounds.map(|side| side[j]));
        (if self.l1_ratio.is_some() || factor.is_infinite() { factor } else { 0.0 }, bounds)
    }

    /// The net on the columns outside the blocks, with the blocks of classes that start at `firsts`.
    /// Beside each is whether it is fitted.
    fn with_blocks(
        &self,
        net: ElasticNet,
        firsts: &[(usize, bool)],
        scale: impl Fn(usize) -> f64,
    ) -> Result<Box<dyn Penalty>> {
        let mut blocks = Vec::new();
        for spec in &self.blocks {
            let scale = |j: usize| if spec.standardizes { scale(j) } else { 1.0 };
            for &(columns, weight) in &spec.blocks {
                // A constant column has no standardised value to compare with its neighbours'.
                let in_chain = |j: &usize| scale(*j) > 0.0 || spec.norm.level() == Level::Penalised;
                let columns: Vec<usize> = columns.iter().copied().filter(in_chain).collect();
                if columns.is_empty() {
                    continue;
                }
                let shared = firsts.chunks(if spec.joins_classes { firsts.len() } else { 1 });
                for firsts in shared.filter(|firsts| firsts.iter().any(|first| first.1)) {
                    let members =
                        firsts.iter().flat_map(|&own| columns.iter().map(move |&j| (own, j)));
                    let scaled = |((first, fitted), j): ((usize, bool), usize)| {
                        (first + j, f64::from(fitted) * scale(j))
                    };
                    let (members, scales) = members.map(scaled).unzip();
                    blocks.push(Block { norm: spec.norm.clone(), members, scales, weight });
                }
            }
        }
        Ok(if blocks.is_empty() {
            Box::new(net)
        } else {
            Composite::boxed(net.terms().to_vec(), blocks)
        })
    }

    /// `moments` gives the columns' sums under weights that add up to 1.
    pub fn build(
        &self,
        len: usize,
        intercept: bool,
        moments: impl FnOnce() -> Result<GramDiagonal>,
    ) -> Result<Box<dyn Penalty>> {
        let scale = self.scales(intercept, moments)?;
        let coefficient = |j: usize| (self.column(j).0, scale(j), self.column(j).1);
        self.with_blocks(
            ElasticNet::new(len, self.l1_ratio.unwrap_or(0.0), coefficient),
            &[(0, true)],
            &scale,
        )
    }

    /// For a multinomial. In a free column, only the differences between classes matter, so one
    /// class is held at 0.
    pub fn joint(
        &self,
        origin: &Parametrisation,
        intercept: bool,
        is_alpha_zero: bool,
        moments: impl FnOnce() -> Result<GramDiagonal>,
    ) -> Result<Joint> {
        let scale = self.scales(intercept, moments)?;
        let (len, present, reference) = (origin.means.len(), origin.present(), origin.reference());
        let mut own = self.clone();
        if is_alpha_zero || !self.is_penalised() {
            own.l1_ratio = None;
            own.blocks.retain(|spec| spec.norm.level() == Level::Zero);
        }
        let unbounded = [Term::FREE.lower, Term::FREE.upper];
        let mut is_free: Vec<bool> =
            (0..len).map(|j| own.column(j) == (0.0, unbounded)).chain([intercept]).collect();
        own.blocks
            .iter()
            .flat_map(|spec| &spec.blocks)
            .flat_map(|block| block.0)
            .for_each(|&j| is_free[j] = false);
        let is_held = |class: usize, j: usize| class == reference && is_free[j];
        Ok(Joint {
            penalty: own.repeated((len, intercept), &present, is_held, scale)?,
            free: (0..=len).filter(|&j| is_free[j]).collect(),
        })
    }

    /// For `count` targets, each with `len` coefficients and then its intercept.
    pub fn for_targets(
        &self,
        (len, count): (usize, usize),
        intercept: bool,
        moments: impl FnOnce() -> Result<GramDiagonal>,
    ) -> Result<Box<dyn Penalty>> {
        let scale = self.scales(intercept, moments)?;
        self.repeated((len, intercept), &vec![true; count], |_, _| false, scale)
    }

    /// On `len` coefficients and an intercept for each output. Those that are not `present` stay at 0.
    fn repeated(
        &self,
        (len, intercept): (usize, bool),
        present: &[bool],
        is_held: impl Fn(usize, usize) -> bool,
        scale: impl Fn(usize) -> f64,
    ) -> Result<Box<dyn Penalty>> {
        let unbounded = [Term::FREE.lower, Term::FREE.upper];
        let coefficient = |index: usize| match (index / (len + 1), index % (len + 1)) {
            (output, j) if !present[output] || is_held(output, j) => {
                (f64::INFINITY, 1.0, unbounded)
            }
            (_, j) if j == len => (if intercept { 0.0 } else { f64::INFINITY }, 1.0, unbounded),
            (_, j) => (self.column(j).0, scale(j), self.column(j).1),
        };
        let net =
            ElasticNet::new(present.len() * (len + 1), self.l1_ratio.unwrap_or(0.0), coefficient);
        let firsts: Vec<_> =
            present.iter().enumerate().map(|(k, &own)| (k * (len + 1), own)).collect();
        self.with_blocks(net, &firsts, &scale)
    }
}
