//! The columns of X, less their weighted regression on the factors (Frisch, Waugh and Lovell).

use ndarray::{Array2, ArrayView1, s};

use super::panel::{Effects, Panel};
use super::projection::{Fit, Projection, Target};
use crate::design::{BORDER, Batch, Dense, GramRequest, gram, predict};
use crate::kernels::{add_scaled, weighted_square};
use crate::objective::Data;
use crate::runtime::{Error, Monitor, Result, filled, parallel, zeros};

/// The squared error of a regression, beside its residual, that leaves a covariance six digits.
pub const PRECISE: f64 = 1e-14;
/// A column is aliased if this share of its square is left beside the factors and the columns before it.
const ALIASED: f64 = 1e-12;

pub struct Within<'a> {
    panel: &'a Panel,
    projection: Projection<'a>,
    /// One column after another, on the panel's rows.
    pub values: Vec<f64>,
    /// What has been taken from each.
    pub taken: Vec<Effects>,
    /// Known from the first, precise regression.
    aliased: Option<Vec<bool>>,
    /// The least share of a column's square that the columns before it leave.
    least_pivot: f64,
    /// Whether the factors alone span a column.
    pub is_absorbed: Vec<bool>,
}

impl<'a> Within<'a> {
    pub fn new(data: &Data, panel: &'a Panel, monitor: &Monitor) -> Result<Self> {
        let (n, len) = (panel.rows.len(), data.design.n_columns());
        let (mut values, mut taken) = (filled(0.0, n * len)?, vec![panel.no_effects(); len]);
        let (mut whole, unit) =
            (filled(0.0, data.targets.len())?, Batch::of([&[1.0][..]].into_iter())?);
        for (j, (out, taken)) in values.chunks_exact_mut(n).zip(&mut taken).enumerate() {
            let taken_out = if len > 1 { data.design.take_columns(&[j])? } else { None };
            let column = taken_out.as_deref().or((len == 1).then_some(data.design));
            let column =
                column.ok_or_else(|| Error::Invalid("fixed effects need a frame".into()))?;
            predict(column, None, &unit, &mut whole, monitor)?;
            data.design.check_predictions(&whole)?;
            // A large mean would cost digits.
            let centre = crate::design::centre_of(&whole, data.weights);
            out.iter_mut().zip(&panel.rows).for_each(|(out, &row)| *out = whole[row] - centre);
            taken.groups.fill(centre);
        }
        let projection = Projection::new(panel, len + 1);
        Ok(Self {
            panel,
            projection,
            values,
            taken,
            aliased: None,
            least_pivot: 1.0,
            is_absorbed: vec![false; len],
        })
    }

    pub fn columns(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.panel.rows.len())
    }

    /// Takes the factors out of the columns under these weights, to a relative `tol`. Also returns the fit
    /// of one more vector if there is one, and whether all are solved.
    pub fn project(
        &mut self,
        weights: &[f64],
        tol: f64,
        other: Option<Target>,
        monitor: &Monitor,
    ) -> Result<(Option<Fit>, bool)> {
        let (panel, is_first) = (self.panel, self.aliased.is_none());
        // A column's error must be small beside the weakest direction of X.
        let tol = (tol * self.least_pivot).max(PRECISE);
        let Self { projection, values, .. } = self;
        let columns = || values.chunks_exact(panel.rows.len());
        let measure = || Vec::from_iter(columns().map(|column| weighted_square(column, weights)));
        let squares = parallel::join(|| projection.reweigh(weights), measure).1;
        let target = |(column, &square)| Target {
            factors: (weights, Some(column)),
            square: Some(square),
            tol: if is_first { PRECISE } else { tol },
        };
        let targets: Vec<Target> = columns().zip(&squares).map(target).chain(other).collect();
        let mut fits = projection.fit(&targets, monitor)?;
        let is_solved = fits.iter().all(|fit| fit.is_solved);
        let last = fits.drain(squares.len()..).next();
        let columns = self
            .values
            .chunks_exact_mut(panel.rows.len())
            .zip(&mut self.taken)
            .zip(&mut self.is_absorbed);
        parallel::map(
            columns.zip(fits.iter().zip(&squares)).collect(),
            |(((column, taken), is_absorbed), (fit, square))| {
                panel.add_effects(-1.0, &fit.effects, column);
                taken.add(1.0, &fit.effects);
                *is_absorbed |= is_first && weighted_square(column, weights) <= ALIASED * square;
                if *is_absorbed {
                    column.fill(0.0);
                }
            },
        );
        Ok((last, is_solved))
    }

    /// R with R' R = X' D X for the projected X, in order. An aliased column has a row of zeros.
    pub fn root(&mut self, weights: &[f64], monitor: &Monitor) -> Result<Array2<f64>> {
        let (n, len) = (self.panel.rows.len(), self.taken.len());
        let (columns, centres) = (&Vec::from_iter(0..len), &vec![0.0; len]);
        let request = GramRequest { columns, centres, weights, target: None, from: 0 };
        let whole = gram(&Dense::new(&self.values[..], n, len, false), &request, monitor)?;
        let (square, mut root) = (whole.slice(s![BORDER.., BORDER..]), zeros(len, len)?);
        let (is_first, aliased) =
            (self.aliased.is_none(), self.aliased.get_or_insert(vec![false; len]));
        for j in 0..len {
            let left =
                &square.slice(s![j, j..]) - &root.slice(s![..j, j]).dot(&root.slice(s![..j, j..]));
            let is_lost = left[0] <= ALIASED * square[(j, j)];
            aliased[j] |= is_first && is_lost;
            if !(aliased[j] || is_lost) {
                self.least_pivot = self.least_pivot.min(left[0] / square[(j, j)]);
                root.slice_mut(s![j, j..]).assign(&(&left / left[0].sqrt()));
            }
        }
        Ok(root)
    }

    /// Adds the projected X times `coef` to `out`, and takes from `effects` what that leaves out.
    pub fn add_product(&self, coef: ArrayView1<f64>, out: &mut [f64], effects: &mut Effects) {
        for ((column, taken), &w) in
            self.columns().zip(&self.taken).zip(coef).filter(|own| *own.1 != 0.0)
        {
            add_scaled(out, w, column);
            effects.add(-w, taken);
        }
    }
}
