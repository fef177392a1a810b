//! Sums over rows that are elsewhere. Each request goes to every partition, and their answers add up.

mod partition;

pub use partition::{Question, Request, answer};

use ndarray::{Array2, Axis};

use super::{
    DualSums, Evaluation, GramDiagonal, GramRows, HessianPoint, InterceptFit, Move,
    Parametrisation, Point, Properties, Sums, Window, Work,
};
use crate::design::{BORDER, Batch, Costs};
use crate::losses::Loss;
use crate::runtime::{Error, Result};

/// A trip through a scheduler, in nanoseconds of one core.
const TRIP_NS: f64 = 6e7;
/// One number, sent from each partition and added up.
const NUMBER_NS: f64 = 20.0;
/// Floats (128 MB) that a buffer of the client may hold.
const WORKSPACE: usize = 1 << 24;

/// Returns the sum of the partitions' answers.
pub type Ask<'a> = &'a (dyn Fn(Request) -> Result<Vec<f64>> + Sync);

/// What a first look at all partitions has shown.
pub struct DataSummary {
    pub n_rows: usize,
    pub n_partitions: usize,
    /// The partitions' [`Costs::pass`] and [`Costs::gram_entry`], summed.
    pub pass: f64,
    pub gram_entry: f64,
    /// The coarsest of any partition.
    pub precision: f64,
    /// They suit every partition.
    pub centres: Vec<f64>,
    pub intercept: bool,
    /// Weighted means.
    pub target: f64,
    pub offset: Option<f64>,
    /// Each class's share of the weight, for a multinomial.
    pub frequencies: Vec<f64>,
}

/// A point, and the coefficients that were in the working set for it.
#[derive(Clone, Default)]
struct Site {
    working_set: Vec<usize>,
    point: Vec<f64>,
    /// The Gram matrix there, if it came with the gradient.
    gram: Option<Array2<f64>>,
}

#[derive(Clone)]
pub struct Remote<'a> {
    ask: Ask<'a>,
    summary: &'a DataSummary,
    pub loss: &'a dyn Loss,
    pub origin: Option<Parametrisation>,
    working_set: Vec<usize>,
    hessian_site: Site,
    candidate: Site,
    hessian_point: HessianPoint,
    compensated: bool,
    has_heavy_tails: bool,
    /// Into which the partitions move their targets.
    pub window: Option<Window>,
}

fn flat((coef, intercept): (&[f64], f64)) -> Vec<f64> {
    [coef, &[intercept]].concat()
}

fn matrix(entries: Vec<f64>, width: usize) -> Array2<f64> {
    Array2::from_shape_vec((entries.len() / width, width), entries).expect("its length was checked")
}

fn point_of(flat: &[f64]) -> Point {
    let (intercept, coef) = flat.split_last().unwrap_or((&0.0, &[]));
    Point { coef: coef.to_vec(), intercept: *intercept }
}

impl<'a> Remote<'a> {
    pub fn new(ask: Ask<'a>, summary: &'a DataSummary, loss: &'a dyn Loss) -> Result<Self> {
        let (working_set, hessian_site, candidate, hessian_point, compensated, window) =
            Default::default();
        let mut remote = Self {
            ask,
            summary,
            loss,
            origin: None,
            working_set,
            hessian_site,
            candidate,
            hessian_point,
            compensated,
            has_heavy_tails: false,
            window,
        };
        if !summary.frequencies.is_empty() {
            let sums = || remote.moments().map(|sums| sums.means());
            remote.origin = Some(Parametrisation::new(
                summary.intercept.then(sums).transpose()?,
                &summary.frequencies,
                summary.centres.len(),
            ));
        }
        Ok(remote)
    }

    /// The answer has `len` numbers.
    fn send(&self, question: Question, points: Vec<Vec<f64>>, len: usize) -> Result<Vec<f64>> {
        let needs_hessian = matches!(
            question,
            Question::Gram(_) | Question::Diagonal | Question::Products | Question::Duals(_)
        );
        let site = (needs_hessian && !self.loss.is_quadratic())
            .then(|| (self.hessian_site.working_set.clone(), self.hessian_site.point.clone()));
        let (working_set, centres, origin) =
            (self.working_set.clone(), self.summary.centres.clone(), self.origin.clone());
        let answer = (self.ask)(Request {
            question,
            points,
            working_set,
            site,
            hessian_point: self.hessian_point,
            compensated: self.compensated,
            has_heavy_tails: self.has_heavy_tails,
            window: self.window,
            centres,
            origin,
        })?;
        if answer.len() == len {
            Ok(answer)
        } else {
            Err(Error::Invalid("the partitions' answers have the wrong length".into()))
        }
    }

    /// The weighted sums of each column.
    pub fn moments(&self) -> Result<GramDiagonal> {
        let sums = self.send(Question::Moments, Vec::new(), 2 * self.summary.centres.len())?;
        Ok(GramDiagonal {
            centres: self.summary.centres.clone(),
            total: 1.0,
            moments: sums.as_chunks().0.to_vec(),
            precision: self.summary.precision,
        })
    }

    fn three_sums(&self, question: Question, point: Vec<f64>) -> Result<[f64; 3]> {
        self.send(question, vec![point], 3).map(|sums| [sums[0], sums[1], sums[2]])
    }

    /// These two are as in [`super::Data`].
    pub fn spread(&self) -> Result<[f64; 3]> {
        self.three_sums(Question::Spread, Vec::new())
    }

    pub fn outlier_sums(&self, window: Window, point: &Point) -> Result<[f64; 3]> {
        self.three_sums(Question::Outliers(window), flat(point.parts()))
    }

    fn n_coefficients(&self) -> usize {
        self.origin.as_ref().map_or(self.summary.centres.len(), Parametrisation::n_coefficients)
    }

    fn working_centres(&self) -> Vec<f64> {
        self.working_set
            .iter()
            .map(|&j| if self.origin.is_some() { 0.0 } else { self.summary.centres[j] })
            .collect()
    }

    /// The rows from the matrix that came with the Hessian point, if that has them.
    fn known_gram(&self, from: usize) -> Option<Array2<f64>> {
        let Site { working_set, gram, .. } = &self.hessian_site;
        let (gram, mut places) = (gram.as_ref()?, vec![None; self.n_coefficients()]);
        working_set.iter().enumerate().for_each(|(k, &j)| places[j] = Some(BORDER + k));
        let kept = (0..BORDER).map(Some).chain(self.working_set.iter().map(|&j| places[j]));
        let kept: Vec<usize> = kept.collect::<Option<_>>()?;
        let rows = gram.select(Axis(0), &kept[from..]).select(Axis(1), &kept);
        Some(rows.as_standard_layout().into_owned())
    }
}

impl Sums for Remote<'_> {
    fn properties(&self) -> Properties {
        let DataSummary { n_rows, intercept, precision, .. } = *self.summary;
        let (others, is_compensated) =
            (self.summary.frequencies.len().max(2) - 1, self.compensated);
        let has_intercept = intercept && self.origin.is_none();
        Properties {
            is_compensated,
            ..Properties::of(self.loss, n_rows * others, has_intercept, precision)
        }
    }

    fn classes(&self) -> Option<(&Parametrisation, &[usize])> {
        self.origin.as_ref().map(|origin| (origin, &self.working_set[..]))
    }

    fn intercept_fit(&self) -> Result<InterceptFit> {
        if let Some(origin) = &self.origin {
            return Ok(origin.intercept_fit());
        }
        let DataSummary { target, offset, intercept, .. } = *self.summary;
        let target = self.window.map_or(target, |window| window.centre + offset.unwrap_or(0.0));
        let sums_at = |intercept| self.three_sums(Question::Intercept, vec![intercept]);
        InterceptFit::new(self.loss, intercept.then_some((target, offset)), sums_at)
    }

    fn compensate(&mut self) {
        self.compensated = true;
    }

    fn with_heavy_tails(&self, work: Work) -> Result<()> {
        work(&mut Remote { has_heavy_tails: true, ..self.clone() })
    }

    fn restrict(&mut self, columns: &[usize]) -> Result<()> {
        self.working_set = columns.to_vec();
        Ok(())
    }

    fn costs(&self) -> Costs {
        let DataSummary { pass, gram_entry, n_partitions, .. } = *self.summary;
        let (pass, gram_entry) =
            (pass + TRIP_NS, gram_entry + 2.0 * NUMBER_NS * n_partitions as f64);
        Costs { pass, sweep: 4.0 * pass, gram_entry, workspace: WORKSPACE }
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        // A Gram matrix comes along if it costs less than the trip that would fetch it; so does a small
        // one at the first point, where it is sure to be needed.
        let (size, first) = (self.working_set.len(), self.candidate.point.is_empty());
        let cheap = self.costs().gram_entry * (size * size) as f64 / 2.0
            <= self.costs().pass * if first { 4.0 } else { 0.5 };
        let with_gram =
            cheap && self.loss.pieces().is_none() && (first || !self.loss.is_quadratic());
        let (each, flats) =
            (size + 3, points.iter().map(|point| flat(point.parts())).collect::<Vec<_>>());
        let (len, point) = (each * points.len(), flats[watched].clone());
        let mut sums = self.send(
            Question::Evaluate { watched, with_gram },
            flats,
            len + usize::from(with_gram) * (BORDER + size).pow(2),
        )?;
        if first || !self.loss.is_quadratic() {
            let gram = with_gram.then(|| matrix(sums.split_off(len), BORDER + size));
            self.candidate = Site { working_set: self.working_set.clone(), point, gram };
        }
        let evaluation = |own: &[f64]| Evaluation {
            loss: own[0],
            curvature: own[1],
            gradient: point_of(&own[2..]),
        };
        Ok(sums.chunks(each).map(evaluation).collect())
    }

    fn set_hessian_point(&mut self, hessian_point: HessianPoint) {
        (self.hessian_site, self.hessian_point) = (self.candidate.clone(), hessian_point);
        if !matches!(hessian_point, HessianPoint::Loss { damping: 0.0, .. })
            && !self.loss.is_quadratic()
        {
            self.hessian_site.gram = None;
        }
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        let (from, width) = (GramRows::first(known), BORDER + self.working_set.len());
        let ask = || self.send(Question::Gram(known), Vec::new(), (width - from) * width);
        let rows = self.known_gram(from).map_or_else(|| ask().map(|all| matrix(all, width)), Ok)?;
        Ok(GramRows { centres: self.working_centres(), rows })
    }

    fn hessian_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let each = self.working_set.len() + 1;
        let sums = self.send(
            Question::Products,
            directions.iter().copied().map(flat).collect(),
            each * directions.len(),
        )?;
        Ok(sums.chunks(each).map(point_of).collect())
    }

    fn dual_sums(
        &mut self,
        moves: &[Move],
        watch_boundary: bool,
    ) -> Result<(Vec<DualSums>, Batch)> {
        let points =
            moves.iter().flat_map(|step| [flat(step.start.parts()), flat(step.delta.parts())]);
        let each = 6 + self.n_coefficients();
        let sums =
            self.send(Question::Duals(watch_boundary), points.collect(), each * moves.len())?;
        let own = |own: &[f64]| DualSums {
            loss: own[0],
            loss_gap: own[1],
            intercept_gradient: own[2],
            near_boundary: own[3] > 0.0,
            clamped: own[4],
            slope_square: own[5],
        };
        Ok((
            sums.chunks(each).map(own).collect(),
            Batch::of(sums.chunks(each).map(|own| &own[6..]))?,
        ))
    }

    fn diagonal(&self) -> Result<GramDiagonal> {
        let sums = self.send(Question::Diagonal, Vec::new(), 1 + 2 * self.working_set.len())?;
        Ok(GramDiagonal {
            centres: self.working_centres(),
            total: sums[0],
            moments: sums[1..].as_chunks().0.to_vec(),
            precision: self.summary.precision,
        })
    }
}
