//! Sums over rows that are elsewhere. Each request goes to every partition, and their answers add up.

mod partition;

pub use partition::{Question, Request, answer};

use super::intercept::best_intercept;
use super::sums::{
    Anchor, DualSums, Evaluation, GramDiagonal, GramRows, Move, Point, RowAccess, Sums,
};
use super::{Frame, Window};
use crate::design::{BORDER, Batch, Costs};
use crate::kernels::matrix::LARGEST_FACTOR;
use crate::losses::{Loss, Scale};
use crate::runtime::{Error, Result};

/// A trip through a scheduler, in nanoseconds of one core.
const TRIP_NS: f64 = 6e7;
/// One number, sent from each partition and added up.
const NUMBER_NS: f64 = 20.0;

/// Returns the sum of the partitions' answers.
pub type Ask<'a> = &'a (dyn Fn(Request) -> Result<Vec<f64>> + Sync);

/// What a first look at all partitions has shown.
pub struct Census {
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

/// A point, and the coefficients that were in focus for it.
#[derive(Clone, Default)]
struct Site {
    focus: Vec<usize>,
    point: Vec<f64>,
    /// The Gram matrix there, if it came with the gradient.
    gram: Vec<f64>,
}

#[derive(Clone)]
pub struct Remote<'a> {
    ask: Ask<'a>,
    census: &'a Census,
    pub loss: &'a dyn Loss,
    pub frame: Option<Frame>,
    focus: Vec<usize>,
    anchored: Site,
    candidate: Site,
    anchor: Anchor,
    compensated: bool,
    /// Into which the partitions move their targets.
    pub window: Option<Window>,
}

fn flat((coef, intercept): (&[f64], f64)) -> Vec<f64> {
    [coef, &[intercept]].concat()
}

fn point_of(flat: &[f64]) -> Point {
    let (intercept, coef) = flat.split_last().unwrap_or((&0.0, &[]));
    Point { coef: coef.to_vec(), intercept: *intercept }
}

impl<'a> Remote<'a> {
    pub fn new(ask: Ask<'a>, census: &'a Census, loss: &'a dyn Loss) -> Result<Self> {
        let (focus, anchored, candidate, anchor, compensated, window) = Default::default();
        let mut remote = Self {
            ask,
            census,
            loss,
            frame: None,
            focus,
            anchored,
            candidate,
            anchor,
            compensated,
            window,
        };
        if !census.frequencies.is_empty() {
            let sums = || remote.moments().map(|sums| sums.means());
            remote.frame = Some(Frame::new(
                census.intercept.then(sums).transpose()?,
                &census.frequencies,
                census.centres.len(),
            ));
        }
        Ok(remote)
    }

    /// The answer has `len` numbers.
    fn send(&self, question: Question, points: Vec<Vec<f64>>, len: usize) -> Result<Vec<f64>> {
        let anchored = matches!(
            question,
            Question::Gram(_) | Question::Diagonal | Question::Products | Question::Duals(_)
        );
        let site = (anchored && !self.loss.is_quadratic())
            .then(|| (self.anchored.focus.clone(), self.anchored.point.clone()));
        let (focus, centres, frame) =
            (self.focus.clone(), self.census.centres.clone(), self.frame.clone());
        let answer = (self.ask)(Request {
            question,
            points,
            focus,
            site,
            anchor: self.anchor,
            compensated: self.compensated,
            window: self.window,
            centres,
            frame,
        })?;
        if answer.len() == len {
            Ok(answer)
        } else {
            Err(Error::Invalid("the partitions' answers have the wrong length".into()))
        }
    }

    /// The weighted sums of each column.
    pub fn moments(&self) -> Result<GramDiagonal> {
        let sums = self.send(Question::Moments, Vec::new(), 2 * self.census.centres.len())?;
        Ok(GramDiagonal {
            centres: self.census.centres.clone(),
            total: 1.0,
            moments: sums.as_chunks().0.to_vec(),
            precision: self.precision(),
        })
    }

    fn three_sums(&self, question: Question, point: Vec<f64>) -> Result<[f64; 3]> {
        self.send(question, vec![point], 3).map(|sums| [sums[0], sums[1], sums[2]])
    }

    fn at_intercept(&self, intercept: f64) -> Result<[f64; 3]> {
        self.three_sums(Question::Intercept, vec![intercept])
    }

    /// These two are as in [`super::Data`].
    pub fn spread(&self) -> Result<[f64; 3]> {
        self.three_sums(Question::Spread, Vec::new())
    }

    pub fn wild_sums(&self, window: Window, point: &Point) -> Result<[f64; 3]> {
        self.three_sums(Question::Wild(window), flat(point.parts()))
    }

    fn n_coefficients(&self) -> usize {
        self.frame.as_ref().map_or(self.census.centres.len(), Frame::n_coefficients)
    }

    fn focused_centres(&self) -> Vec<f64> {
        self.focus
            .iter()
            .map(|&j| if self.frame.is_some() { 0.0 } else { self.census.centres[j] })
            .collect()
    }

    /// The rows from the matrix that came with the anchor, if that has them.
    fn known_gram(&self, from: usize) -> Option<Vec<f64>> {
        let Site { focus, gram, .. } = &self.anchored;
        let mut places = vec![None; self.n_coefficients()];
        focus
            .iter()
            .enumerate()
            .filter(|_| !gram.is_empty())
            .for_each(|(k, &j)| places[j] = Some(BORDER + k));
        let kept: Vec<usize> = (0..BORDER)
            .map(Some)
            .chain(self.focus.iter().map(|&j| places[j]))
            .collect::<Option<_>>()?;
        let row = |&a: &usize| kept.iter().map(move |&b| gram[a * (BORDER + focus.len()) + b]);
        (!gram.is_empty()).then(|| kept[from..].iter().flat_map(row).collect())
    }
}

impl Sums for Remote<'_> {
    fn n_rows(&self) -> usize {
        self.census.n_rows * (self.census.frequencies.len().max(2) - 1)
    }

    fn has_intercept(&self) -> bool {
        self.census.intercept && self.frame.is_none()
    }

    fn precision(&self) -> f64 {
        self.census.precision
    }

    fn classifies(&self) -> bool {
        self.loss.scale() == Scale::Margin
    }

    fn can_recede(&self) -> bool {
        self.loss.recedes(0.0)
    }

    fn compensate(&mut self) {
        self.compensated = true;
    }

    fn is_compensated(&self) -> bool {
        self.compensated
    }

    fn removed_means(&self) -> Vec<f64> {
        self.frame.iter().flat_map(|frame| self.focus.iter().map(|&j| frame.mean_of(j))).collect()
    }

    fn symmetries(&self) -> Vec<Vec<usize>> {
        self.frame.as_ref().map_or(Vec::new(), |frame| frame.symmetries(&self.focus))
    }

    fn is_quadratic(&self) -> bool {
        self.loss.is_quadratic()
    }

    fn is_piecewise(&self) -> bool {
        self.loss.pieces().is_some()
    }

    fn intercepts(&self) -> Vec<usize> {
        let width = self.census.centres.len() + 1;
        (0..self.focus.len()).filter(|&k| self.focus[k] % width == width - 1).collect()
    }

    fn null_intercept(&self) -> Result<f64> {
        let offset = self.census.offset.unwrap_or(0.0);
        let target = self.window.map_or(self.census.target, |window| window.centre + offset);
        best_intercept(self.loss, target, self.census.offset, |intercept| {
            self.at_intercept(intercept)
        })
    }

    fn null_loss(&self, intercept: f64) -> Result<(f64, f64)> {
        match &self.frame {
            Some(frame) => Ok((frame.null_loss(), 1.0)),
            None => self.at_intercept(intercept).map(|[_, loss, curvature]| (loss, curvature)),
        }
    }

    /// Each partition has checked its own.
    fn check_gradient(&self, _: &Point) -> Result<()> {
        Ok(())
    }

    fn focus(&mut self, columns: &[usize]) -> Result<()> {
        self.focus = columns.to_vec();
        Ok(())
    }

    fn costs(&self) -> Costs {
        let Census { pass, gram_entry, n_partitions, .. } = *self.census;
        let (pass, gram_entry) =
            (pass + TRIP_NS, gram_entry + 2.0 * NUMBER_NS * n_partitions as f64);
        Costs { pass, sweep: 4.0 * pass, gram_entry, workspace: LARGEST_FACTOR.pow(2) }
    }

    fn evaluate(&mut self, points: &[&Point], watched: usize) -> Result<Vec<Evaluation>> {
        // A Gram matrix comes along if it costs less than the trip that would fetch it; so does a small
        // one at the first point, where it is sure to be needed.
        let (size, first) = (self.focus.len(), self.candidate.point.is_empty());
        let cheap = self.costs().gram_entry * (size * size) as f64 / 2.0
            <= self.costs().pass * if first { 4.0 } else { 0.5 };
        let with_gram = cheap && !self.is_piecewise() && (first || !self.is_quadratic());
        let (each, flats) =
            (size + 3, points.iter().map(|point| flat(point.parts())).collect::<Vec<_>>());
        let (len, point) = (each * points.len(), flats[watched].clone());
        let mut sums = self.send(
            Question::Evaluate { watched, with_gram },
            flats,
            len + usize::from(with_gram) * (BORDER + size).pow(2),
        )?;
        if first || !self.is_quadratic() {
            self.candidate = Site { focus: self.focus.clone(), point, gram: sums.split_off(len) };
        }
        let evaluation = |own: &[f64]| Evaluation {
            loss: own[0],
            curvature: own[1],
            gradient: point_of(&own[2..]),
        };
        Ok(sums.chunks(each).map(evaluation).collect())
    }

    fn anchor(&mut self, anchor: Anchor) {
        (self.anchored, self.anchor) = (self.candidate.clone(), anchor);
        if !matches!(anchor, Anchor::Loss { damping: 0.0, .. }) && !self.is_quadratic() {
            self.anchored.gram.clear();
        }
    }

    fn gram(&self, known: usize) -> Result<GramRows> {
        let (from, width) = (GramRows::first(known), BORDER + self.focus.len());
        let rows = self.known_gram(from).map_or_else(
            || self.send(Question::Gram(known), Vec::new(), (width - from) * width),
            Ok,
        )?;
        Ok(GramRows { centres: self.focused_centres(), rows })
    }

    fn rows(&self) -> Option<&dyn RowAccess> {
        Some(self)
    }

    fn curvature_products(&self, directions: &[(&[f64], f64)]) -> Result<Vec<Point>> {
        let each = self.focus.len() + 1;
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
}

impl RowAccess for Remote<'_> {
    fn diagonal(&self) -> Result<GramDiagonal> {
        let sums = self.send(Question::Diagonal, Vec::new(), 1 + 2 * self.focus.len())?;
        Ok(GramDiagonal {
            centres: self.focused_centres(),
            total: sums[0],
            moments: sums[1..].as_chunks().0.to_vec(),
            precision: self.precision(),
        })
    }
}
