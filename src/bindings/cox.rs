//! Survival times, and what a fitted Cox model needs of its rows.

use numpy::PyReadonlyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;

use super::call::Runtime;
use super::fit::{Start, point};
use super::inference::{Rows, Table, directions_of};
use super::matrix::require;
use super::problem::{Array, Dataset, Floats, optional, slice_of};
use crate::design::BORDER;
use crate::inference::cox::{Baseline, baseline, cluster_scores};
use crate::kernels::{LANES, dot};
use crate::objective::cox::{self, CoxSums, RiskSets, Ties};
use crate::objective::{Data, GramRows, Point, Sums};
use crate::runtime::{Error, Monitor, Result, zeros};

/// Keeps the numbers of the risk sets' nodes within 32 bits.
const MOST_ROWS: usize = 200_000_000;

/// The rows' times, sorted once for every fit and fold.
#[pyclass(frozen, module = "rustglm._core")]
pub struct Timeline(pub cox::Timeline);

#[pymethods]
impl Timeline {
    #[new]
    fn new(
        py: Python,
        times: Floats,
        events: PyReadonlyArray1<bool>,
        entries: Option<Floats>,
        strata: Option<PyReadonlyArray1<u32>>,
        is_efron: bool,
    ) -> PyResult<Self> {
        let (times, n) = (times.as_slice()?, times.len());
        if n > MOST_ROWS {
            return Err(Error::Invalid(format!("y is past the limit of {MOST_ROWS} rows")).into());
        }
        let (events, entries) = (slice_of(&events, n, "event")?, optional(&entries, n, "entry")?);
        let strata = strata.as_ref().map(|strata| slice_of(strata, n, "strata")).transpose()?;
        let ties = if is_efron { Ties::Efron } else { Ties::Breslow };
        Ok(Self(py.detach(|| cox::Timeline::new((times, events), entries, strata, ties))?))
    }

    /// The weight of the concordant pairs, and that of all comparable ones.
    fn concordance(&self, py: Python, scores: Floats, weights: Floats) -> PyResult<(f64, f64)> {
        let n = self.0.spells.len();
        let (scores, weights) =
            (slice_of(&scores, n, "y")?, slice_of(&weights, n, "sample_weight")?);
        Ok(py.detach(|| self.0.concordance(scores, weights))?)
    }

    /// The loss of these scores, and its gradient in them.
    fn gradient<'py>(
        &self,
        py: Python<'py>,
        scores: Floats,
        weights: Floats,
    ) -> PyResult<(f64, Array<'py>)> {
        let n = self.0.spells.len();
        let (mut z, weights) =
            (slice_of(&scores, n, "y")?.to_vec(), slice_of(&weights, n, "sample_weight")?);
        let loss = py.detach(|| RiskSets::new(&self.0, weights)?.gradient::<1>(&mut z))?;
        Ok((loss[0], z.into_pyarray(py)))
    }
}

fn with_fit<T: Send>(
    py: Python,
    (data, at, runtime): (&Dataset, &Start, Runtime),
    work: impl FnOnce(Data, &cox::Timeline, &Point, &Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    let (view, at) = (data.view()?, point(at, data.matrix.shape.1)?);
    runtime.run(py, |monitor| {
        view.with_data(|data| {
            let timeline = data.timeline.ok_or(Error::Invalid("y has no times".into()))?;
            work(data, timeline, &at, monitor)
        })
    })
}

/// With the fit as its Hessian point.
fn with_sums<T: Send>(
    py: Python,
    fit: (&Dataset, &Start, Runtime),
    work: impl FnOnce(&CoxSums) -> Result<T> + Send,
) -> PyResult<T> {
    with_fit(py, fit, |data, timeline, at, monitor| {
        let mut sums = CoxSums::new(data, timeline, monitor)?;
        sums.move_to(at)?;
        work(&sums)
    })
}

/// Each event time's stratum, time and log cumulative hazard.
#[pyfunction]
pub fn cox_baseline<'py>(
    py: Python<'py>,
    data: Dataset,
    at: Start,
    runtime: Runtime,
) -> PyResult<(Array<'py, u32>, Array<'py>, Array<'py>)> {
    let Baseline { strata, times, log_hazards } = with_fit(py, (&data, &at, runtime), baseline)?;
    Ok((strata.into_pyarray(py), times.into_pyarray(py), log_hazards.into_pyarray(py)))
}

/// The information, after a place for an intercept; the columns' sizes, which stand for centres in
/// `factorise`; the precision of X; and the supremum of the log partial likelihood.
#[pyfunction]
pub fn cox_information<'py>(
    py: Python<'py>,
    data: Dataset,
    at: Start,
    runtime: Runtime,
) -> PyResult<(Table<'py>, Array<'py>, f64, f64)> {
    let (GramRows { centres, rows }, precision, saturated) =
        with_sums(py, (&data, &at, runtime), |sums| {
            Ok((sums.gram(0)?, sums.properties().precision, sums.sets.saturated()))
        })?;
    let mut gram =
        rows.slice(ndarray::s![BORDER - 1.., BORDER - 1..]).as_standard_layout().into_owned();
    gram[(0, 0)] = rows[(0, 0)];
    Ok((gram.into_pyarray(py), centres.into_pyarray(py), precision, saturated))
}

/// As `gram_products`, for that information.
#[pyfunction]
pub fn cox_products<'py>(
    py: Python<'py>,
    data: Dataset,
    at: Start,
    directions: Rows,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let d = data.matrix.shape.1;
    let rows = directions_of(&directions, d)?.to_slice().unwrap_or_default().chunks(d + 1);
    let directions: Vec<(&[f64], f64)> = rows.map(|row| (&row[1..], 0.0)).collect();
    let products = with_sums(py, (&data, &at, runtime), |sums| {
        let mut out = zeros(directions.len(), d + 2)?;
        for (group, first) in directions.chunks(LANES).zip((0..).step_by(LANES)) {
            for (k, product) in (first..).zip(sums.hessian_products(group)?) {
                product.coef.iter().enumerate().for_each(|(j, &entry)| out[(k, j + 1)] = entry);
                out[(k, d + 1)] = dot(directions[k].0, &product.coef);
            }
        }
        Ok(out)
    })?;
    Ok(products.into_pyarray(py))
}

/// For each cluster, its score along each direction of the basis. `codes` numbers each row's cluster.
#[pyfunction]
pub fn cox_scores<'py>(
    py: Python<'py>,
    data: Dataset,
    at: Start,
    codes: PyReadonlyArray1<usize>,
    basis: Rows,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (n, d) = data.matrix.shape;
    let (codes, basis) = (slice_of(&codes, n, "clusters")?, directions_of(&basis, d)?);
    require(codes.iter().all(|&code| code < n), "clusters")?;
    let scores = with_sums(py, (&data, &at, runtime), |sums| cluster_scores(sums, basis, codes))?;
    Ok(scores.into_pyarray(py))
}
