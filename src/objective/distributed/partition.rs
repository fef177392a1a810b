//! One partition's part of a sum. It keeps no state, so any worker can answer, and answer again.

use serde::{Deserialize, Serialize};

use super::{flat, point_of};
use crate::design::column_moments;
use crate::kernels::LANES;
use crate::losses::Smoothing;
use crate::objective::row_loss::RowLoss;
use crate::objective::{
    Data, HessianPoint, Move, Multinomial, Parametrisation, Point, RowSums, Sums, Window,
};
use crate::runtime::{Error, Monitor, Result};

/// Each asks for a sum over the rows.
#[derive(Serialize, Deserialize)]
pub enum Question {
    Moments,
    Intercept,
    Spread,
    Outliers(Window),
    Evaluate { watched: usize, with_gram: bool },
    Gram(usize),
    Diagonal,
    Products,
    Duals(bool),
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub question: Question,
    /// The coefficients of the working set, and then the intercept.
    pub points: Vec<Vec<f64>>,
    pub working_set: Vec<usize>,
    /// The Hessian point, with its working set.
    pub site: Option<(Vec<usize>, Vec<f64>)>,
    pub hessian_point: HessianPoint,
    pub compensated: bool,
    pub has_heavy_tails: bool,
    pub window: Option<Window>,
    pub centres: Vec<f64>,
    pub origin: Option<Parametrisation>,
}

impl Request {
    fn fits(&self, data: &Data) -> bool {
        let (d, len) =
            (data.design.n_columns(), data.outputs.coefficients(data.design.n_columns()));
        let mut columns = self.working_set.iter().chain(self.site.iter().flat_map(|site| &site.0));
        self.centres.len() == d
            && self.points.len() <= 2 * LANES
            && columns.all(|&j| j < len)
            && self.origin.as_ref().is_none_or(|origin| origin.n_coefficients() == len)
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
    let sums = match (&request.question, &request.origin) {
        (Question::Moments, _) => {
            column_moments(data.design, data.weights, &centres)?.into_flattened()
        }
        (Question::Intercept, _) => RowSums::about(data, RowLoss, centres, monitor)?
            .at_intercept(request.points[0][0])?
            .to_vec(),
        (Question::Spread, _) => data.spread().to_vec(),
        (&Question::Outliers(window), _) => {
            data.outlier_sums(window, &point_of(&request.points[0]), monitor)?.to_vec()
        }
        (_, Some(origin)) => respond_under_either_loss(
            &mut Multinomial::new(data, origin, centres, monitor)?,
            request,
        )?,
        (_, None) => respond_under_either_loss(
            &mut RowSums::about(data, RowLoss, centres, monitor)?,
            request,
        )?,
    };
    if sums.iter().any(|sum| !sum.is_finite()) {
        data.design.check_finite()?;
    }
    Ok(sums)
}

fn respond_under_either_loss(sums: &mut dyn Sums, request: &Request) -> Result<Vec<f64>> {
    if !request.has_heavy_tails {
        return respond(sums, request);
    }
    let mut out = Vec::new();
    sums.with_heavy_tails(&mut |sums| respond(sums, request).map(|found| out = found))?;
    Ok(out)
}

fn respond(sums: &mut dyn Sums, request: &Request) -> Result<Vec<f64>> {
    if request.compensated {
        sums.compensate();
    }
    if let Some((working_set, point)) = &request.site {
        sums.restrict(working_set)?;
        sums.evaluate(&[&point_of(point)], 0)?;
        sums.set_hessian_point(request.hessian_point);
    }
    sums.restrict(&request.working_set)?;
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
                sums.set_hessian_point(HessianPoint::Loss {
                    smoothing: Smoothing::default(),
                    damping: 0.0,
                });
                out.extend(sums.gram(0)?.rows);
            }
        }
        Question::Gram(known) => out.extend(sums.gram(known)?.rows),
        Question::Diagonal => {
            let diagonal = sums.diagonal()?;
            out = [&[diagonal.total], diagonal.moments.as_flattened()].concat();
        }
        Question::Products => {
            let products =
                sums.hessian_products(&points.iter().map(Point::parts).collect::<Vec<_>>())?;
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
        Question::Moments | Question::Intercept | Question::Spread | Question::Outliers(_) => {
            unreachable!("these need no focus")
        }
    }
    Ok(out)
}
