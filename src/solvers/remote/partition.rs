//! One partition's part of a sum. It keeps no state, so any worker can answer, and answer again.

use serde::{Deserialize, Serialize};

use super::{flat, point_of};
use crate::design::column_moments;
use crate::kernels::LANES;
use crate::losses::Blur;
use crate::runtime::{Error, Monitor, Result};
use crate::solvers::sums::{Anchor, Move, Point, Sums};
use crate::solvers::{Data, Frame, Multinomial, RowSums, Window};

/// Each asks for a sum over the rows.
#[derive(Serialize, Deserialize)]
pub enum Question {
    Moments,
    Intercept,
    Spread,
    Wild(Window),
    Evaluate { watched: usize, with_gram: bool },
    Gram(usize),
    Diagonal,
    Products,
    Duals(bool),
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub question: Question,
    /// The coefficients in focus, and then the intercept.
    pub points: Vec<Vec<f64>>,
    pub focus: Vec<usize>,
    /// The anchor's focus, and its point.
    pub site: Option<(Vec<usize>, Vec<f64>)>,
    pub anchor: Anchor,
    pub compensated: bool,
    pub window: Option<Window>,
    pub centres: Vec<f64>,
    pub frame: Option<Frame>,
}

impl Request {
    fn fits(&self, data: &Data) -> bool {
        let (d, len) =
            (data.design.n_columns(), data.outputs.coefficients(data.design.n_columns()));
        let mut foci = self.focus.iter().chain(self.site.iter().flat_map(|site| &site.0));
        self.centres.len() == d
            && self.points.len() <= 2 * LANES
            && foci.all(|&j| j < len)
            && self.frame.as_ref().is_none_or(|frame| frame.n_coefficients() == len)
    }
}

/// The weights of `data` are its rows' shares of all partitions' total.
pub fn answer(data: Data, request: &Request, monitor: &Monitor) -> Result<Vec<f64>> {
    if !request.fits(&data) {
        return Err(Error::Invalid("it has other columns or classes than the rest".into()));
    }
    let (centres, near) =
        (request.centres.clone(), request.window.map(|window| data.winsorised(window)));
    let data = Data { targets: near.as_deref().unwrap_or(data.targets), ..data };
    let sums = match (&request.question, &request.frame) {
        (Question::Moments, _) => {
            column_moments(data.design, data.weights, &centres)?.into_flattened()
        }
        (Question::Intercept, _) => {
            RowSums::about(data, centres, monitor)?.at_intercept(request.points[0][0])?.to_vec()
        }
        (Question::Spread, _) => data.spread().to_vec(),
        (&Question::Wild(window), _) => {
            data.wild_sums(window, &point_of(&request.points[0]), monitor)?.to_vec()
        }
        (_, Some(frame)) => {
            respond(&mut Multinomial::new(data, frame, centres, monitor)?, request)?
        }
        (_, None) => respond(&mut RowSums::about(data, centres, monitor)?, request)?,
    };
    if sums.iter().any(|sum| !sum.is_finite()) {
        data.design.check_finite()?;
    }
    Ok(sums)
}

fn respond(sums: &mut dyn Sums, request: &Request) -> Result<Vec<f64>> {
    if request.compensated {
        sums.compensate();
    }
    if let Some((focus, point)) = &request.site {
        sums.focus(focus)?;
        sums.evaluate(&[&point_of(point)], 0)?;
        sums.anchor(request.anchor);
    }
    sums.focus(&request.focus)?;
    let points: Vec<Point> = request.points.iter().map(|point| point_of(point)).collect();
    let mut out = Vec::new();
    match request.question {
        Question::Evaluate { watched, with_gram } => {
            for found in sums.evaluate(&points.iter().collect::<Vec<_>>(), watched)? {
                out.extend(
                    [found.loss, found.curvature].into_iter().chain(flat(found.gradient.parts())),
                );
            }
            if with_gram {
                sums.anchor(Anchor::Loss { blur: Blur::default(), damping: 0.0 });
                out.extend(sums.gram(0)?.rows);
            }
        }
        Question::Gram(known) => out = sums.gram(known)?.rows,
        Question::Diagonal => {
            let diagonal = sums.rows().expect("a partition has rows").diagonal()?;
            out = [&[diagonal.total], diagonal.moments.as_flattened()].concat();
        }
        Question::Products => {
            let products =
                sums.curvature_products(&points.iter().map(Point::parts).collect::<Vec<_>>())?;
            out.extend(products.iter().flat_map(|product| flat(product.parts())));
        }
        Question::Duals(watch_boundary) => {
            let moves: Vec<Move> = points
                .chunks_exact(2)
                .map(|pair| Move { start: &pair[0], delta: &pair[1] })
                .collect();
            let (found, gradients) = sums.dual_sums(&moves, watch_boundary)?;
            for (lane, own) in found.iter().enumerate() {
                out.extend([
                    own.loss,
                    own.loss_gap,
                    own.intercept_gradient,
                    f64::from(own.near_boundary),
                    own.clamped,
                    own.slope_square,
                ]);
                out.extend(gradients.lane(lane));
            }
        }
        Question::Moments | Question::Intercept | Question::Spread | Question::Wild(_) => {
            unreachable!("these need no focus")
        }
    }
    Ok(out)
}
