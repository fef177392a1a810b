//! Sums over the rows of C = [1, X - centres].

use ndarray::{Array2, ArrayView2, Axis};

use super::whitened::Directions;
use crate::design::{BORDER, Batch, Design, GramRequest, gram};
use crate::kernels::{LANES, dot};
use crate::runtime::{Monitor, Result, parallel, reserved, zeros};

/// C' diag(weights) C.
pub fn bordered_gram(
    design: &dyn Design,
    weights: &[f64],
    centres: &[f64],
    monitor: &Monitor,
) -> Result<Array2<f64>> {
    let columns: Vec<usize> = (0..design.n_columns()).collect();
    let request = GramRequest { columns: &columns, centres, weights, target: None, from: 0 };
    let (whole, size) = (gram(design, &request, monitor)?, columns.len() + 1);
    let mut entries = reserved(size * size)?;
    for row in (0..1).chain(BORDER..request.width()).map(|k| whole.row(k)) {
        let row = row.to_slice().expect("it is stored by rows");
        entries.push(row[0]);
        entries.extend_from_slice(&row[BORDER..]);
    }
    Ok(Array2::from_shape_vec((size, size), entries).expect("it has that length"))
}

/// Turns a direction on C into the same one on [1, X].
pub(super) fn uncentre(direction: &mut [f64], centres: &[f64]) {
    direction[0] -= dot(&direction[1..], centres);
}

/// For each direction v on C, a row: C' diag(weights) C v, and then v' times that. Unlike a product
/// with the Gram matrix, it keeps the digits of a weak direction.
pub fn gram_products(
    design: &dyn Design,
    (weights, centres): (&[f64], &[f64]),
    directions: ArrayView2<f64>,
    monitor: &Monitor,
) -> Result<Array2<f64>> {
    let (d, mut out) = (design.n_columns(), zeros(directions.nrows(), directions.ncols() + 1)?);
    let groups = directions.axis_chunks_iter(Axis(0), LANES);
    for (group, mut out) in groups.zip(out.axis_chunks_iter_mut(Axis(0), LANES)) {
        let mut raw = group.as_standard_layout().into_owned();
        for mut direction in raw.outer_iter_mut() {
            uncentre(direction.as_slice_mut().expect("it is stored by rows"), centres);
        }
        let (count, raw) = (raw.nrows(), Directions::new(raw.view())?);
        let lanes = Batch::zeros(count, 0)?.lanes;
        let tasks = parallel::split(0..design.n_rows(), design.costs().pass, 16);
        // By lanes: X' r, the sum of r, and the curvature.
        let sums = parallel::sum_of_parts(tasks, (d + 2) * lanes, |rows, sums| {
            let (products, totals) = sums.split_at_mut(d * lanes);
            let mut r = Vec::new();
            raw.visit(design, rows, monitor, |rows, moves| {
                r.clear();
                r.resize(rows.len() * lanes, 0.0);
                for (i, &weight) in weights[rows.clone()].iter().enumerate() {
                    for (k, &moved) in moves[i * count..][..count].iter().enumerate() {
                        r[i * lanes + k] = weight * moved;
                        totals[k] += weight * moved;
                        totals[lanes + k] += weight * moved * moved;
                    }
                }
                design.add_transposed(rows, 0..d, lanes, &r, products);
            })
        })?;
        for (k, mut out) in out.outer_iter_mut().enumerate() {
            let total = sums[d * lanes + k];
            (out[0], out[d + 1]) = (total, sums[(d + 1) * lanes + k]);
            (0..d).for_each(|j| out[j + 1] = sums[j * lanes + k] - centres[j] * total);
        }
    }
    Ok(out)
}
