//! A matrix in compressed sparse rows.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use super::gram::{DENSE_GRAM_NS, add_gram_by_tiles};
use super::moments::{add_moment, centre_rows, median};
use super::{
    BORDER, ColumnBlock, Columns, Costs, Design, GramRequest, Pattern, RowAccess, Tile, TileStore,
    is_run,
};
use crate::kernels::Real;
use crate::kernels::sparse::{SparseLines, add_pairs};
use crate::runtime::{Monitor, Result, filled, parallel, reserved};

const ABSENT: u32 = u32::MAX;
/// One scattered multiply-add into a Gram matrix.
const PAIR_NS: f64 = 0.7;

/// No row names a column twice. Within a row, columns come in any order.
pub struct Csr<'a, T: Real> {
    pattern: Pattern<'a>,
    values: Cow<'a, [T]>,
    /// Where each row starts and ends, for a view of some of the pattern's rows.
    spans: Option<[Vec<usize>; 2]>,
    stored: usize,
    /// The sum of the rows' squared lengths.
    pairs: f64,
    transposed: OnceLock<Result<Box<Csr<'static, T>>>>,
}

impl<'a, T: Real> Csr<'a, T> {
    pub fn new(pattern: Pattern<'a>, values: impl Into<Cow<'a, [T]>>) -> Self {
        Self::with_spans(pattern, values.into(), None)
    }

    fn with_spans(
        pattern: Pattern<'a>,
        values: Cow<'a, [T]>,
        spans: Option<[Vec<usize>; 2]>,
    ) -> Self {
        let matrix =
            Self { pattern, values, spans, stored: 0, pairs: 0.0, transposed: OnceLock::new() };
        let [starts, ends] = matrix.spans();
        let lengths = || starts.iter().zip(ends).map(|(start, end)| end - start);
        Self {
            stored: lengths().sum(),
            pairs: lengths().map(|len| len * len).sum::<usize>() as f64,
            ..matrix
        }
    }

    #[inline(always)]
    fn spans(&self) -> [&[usize]; 2] {
        match &self.spans {
            Some([starts, ends]) => [starts, ends],
            None => {
                [&self.pattern.starts[..self.pattern.starts.len() - 1], &self.pattern.starts[1..]]
            }
        }
    }

    fn owned(
        starts: Vec<usize>,
        indices: Vec<u32>,
        values: Vec<T>,
        width: usize,
    ) -> Csr<'static, T> {
        Csr::new(Pattern { starts: starts.into(), indices: indices.into(), width }, values)
    }

    #[inline(always)]
    fn lines(&self, first: usize) -> SparseLines<'_, T> {
        let (Pattern { indices, width, .. }, [starts, ends]) = (&self.pattern, self.spans());
        // SAFETY: the invariant of `Pattern`.
        unsafe { SparseLines::new(&starts[first..], &ends[first..], indices, &self.values, *width) }
    }

    #[inline(always)]
    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        self.lines(0).entries(row)
    }

    /// Where each column stands in `columns`, or `ABSENT`.
    fn positions(&self, columns: &[usize]) -> Result<Vec<u32>> {
        let mut positions = filled(ABSENT, self.n_columns())?;
        columns.iter().zip(0..).for_each(|(&column, position)| positions[column] = position);
        Ok(positions)
    }

    fn transpose(&self) -> Result<Box<Csr<'static, T>>> {
        let mut starts = filled(0, self.n_columns() + 1)?;
        (0..self.n_rows()).flat_map(|row| self.entries(row)).for_each(|(j, _)| starts[j + 1] += 1);
        (0..self.n_columns()).for_each(|j| starts[j + 1] += starts[j]);
        let mut next = starts.clone();
        let (mut indices, mut values) =
            (filled(0, self.stored())?, filled(T::default(), self.stored())?);
        for row in 0..self.n_rows() {
            for (column, value) in self.entries(row) {
                (indices[next[column]], values[next[column]]) = (row as u32, value);
                next[column] += 1;
            }
        }
        Ok(Box::new(Self::owned(starts, indices, values, self.n_rows())))
    }

    fn pair_cost(&self) -> f64 {
        PAIR_NS * self.pairs / (self.n_columns().max(1) as f64).powi(2)
    }

    /// Adds the products of each row's entries, pair by pair.
    fn add_pairs(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        positions: &[u32],
        out: &mut [f64],
    ) {
        let (lines, from) = (self.lines(0), request.from);
        let positions = &positions[..self.n_columns()];
        let (mut entries, mut fresh) = (Vec::new(), Vec::new());
        for row in rows.filter(|&row| request.weights[row] > 0.0) {
            entries.clear();
            entries.push((0, 1.0));
            entries.extend(request.target.map(|target| (1, target[row])));
            let centred = |(column, value): (usize, T)| {
                let position = positions[column] as usize;
                Some((BORDER + position, value.into() - request.centres.get(position)?))
            };
            if request.columns.len() == self.n_columns() {
                entries.extend(lines.entries(row).map(|entry| centred(entry).unwrap_or_default()));
            } else {
                entries.extend(lines.entries(row).filter_map(centred));
            }
            // Entries whose rows of the Gram matrix are wanted go last, to pair with all before them.
            let mut known = 0;
            if from > 0 {
                fresh.extend(entries.extract_if(.., |entry| entry.0 >= from));
                known = entries.len();
                entries.append(&mut fresh);
            }
            add_pairs(&entries, known, request.weights[row], from, request.width(), out);
        }
    }
}

impl<T: Real> ColumnBlock for Csr<'_, T> {
    fn n_rows(&self) -> usize {
        self.spans()[0].len()
    }

    fn n_columns(&self) -> usize {
        self.pattern.width
    }

    fn costs(&self) -> Costs {
        Costs {
            pass: 0.8 * self.stored() as f64 + 8.0 * self.n_rows() as f64,
            sweep: 1.5 * self.stored() as f64,
            workspace: 4 * self.stored(),
            gram_entry: self.pair_cost().min(DENSE_GRAM_NS * self.n_rows() as f64),
        }
    }

    fn precision(&self) -> f64 {
        T::PRECISION
    }

    fn multiply(&self, rows: Range<usize>, lanes: usize, w: &[f64], out: &mut [f64]) {
        self.lines(rows.start).dots(lanes, w, out);
    }

    fn add_transposed(
        &self,
        rows: Range<usize>,
        _: Range<usize>,
        lanes: usize,
        r: &[f64],
        out: &mut [f64],
    ) {
        self.lines(rows.start).add_combination(lanes, r, out);
    }

    fn centres(&self, weights: &[f64]) -> Vec<f64> {
        // Only a column stored in every row can have a mean far above its deviation.
        let mut centres = vec![0.0; self.n_columns()];
        let mut rows = (0..self.n_rows()).filter(|&row| weights[row] > 0.0);
        let mut everywhere: Vec<(usize, T)> =
            rows.next().into_iter().flat_map(|row| self.entries(row)).collect();
        let mut last_seen = vec![usize::MAX; self.n_columns()];
        for row in rows {
            if everywhere.is_empty() {
                return centres;
            }
            self.entries(row).for_each(|(column, _)| last_seen[column] = row);
            everywhere.retain(|&(column, _)| last_seen[column] == row);
        }
        let mut samples = vec![[0.0; 3]; self.n_columns()];
        for (k, row) in centre_rows(weights).into_iter().enumerate() {
            self.entries(row).for_each(|(column, value)| samples[column][k] = value.into());
        }
        everywhere.into_iter().for_each(|(column, _)| centres[column] = median(samples[column]));
        centres
    }

    fn add_moments(
        &self,
        rows: Range<usize>,
        weights: &[f64],
        centres: &[f64],
        out: &mut [[f64; 2]],
    ) {
        let (out, centres) = (&mut out[..self.n_columns()], &centres[..self.n_columns()]);
        // Looking up the centres would add a cache miss to each entry, and most often all are 0.
        let centred = centres.iter().any(|&centre| centre != 0.0);
        for (row, weight) in rows.map(|row| (row, weights[row])).filter(|row| row.1 > 0.0) {
            for (column, value) in self.entries(row) {
                let centre = if centred { centres[column] } else { 0.0 };
                add_moment(&mut out[column], weight, value.into() - centre);
            }
        }
    }

    fn add_gram(
        &self,
        rows: Range<usize>,
        request: &GramRequest,
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        let positions = self.positions(request.columns)?;
        if self.pair_cost() < DENSE_GRAM_NS * self.n_rows() as f64 {
            return parallel::blocks(rows, 256).try_for_each(|rows| {
                self.add_pairs(rows, request, &positions, out);
                monitor.check()
            });
        }
        // Rows this full go faster through the matrix product, a few at a time.
        add_gram_by_tiles(rows, request, true, out, monitor, &|rows, scales, tile| {
            for ((&row, scale), out) in
                rows.iter().zip(scales).zip(tile.chunks_exact_mut(request.width()))
            {
                out.fill(0.0);
                for (column, value) in
                    self.entries(row).filter(|entry| positions[entry.0] != ABSENT)
                {
                    let position = positions[column] as usize;
                    out[BORDER + position] = scale * (value.into() - request.centres[position]);
                }
            }
        })
    }
}

impl<T: Real> RowAccess for Csr<'_, T> {
    fn tile<'s>(&'s self, rows: &[usize], store: &'s mut TileStore) -> Tile<'s> {
        let Pattern { starts, indices, width } = &self.pattern;
        let (starts, indices, values) =
            match T::as_wide(&self.values).filter(|_| self.lends_rows() && is_run(rows)) {
                Some(values) => (&starts[rows[0]..=rows[0] + rows.len()], &indices[..], values),
                None => {
                    store.starts.clear();
                    store.indices.clear();
                    store.values.clear();
                    store.starts.push(0);
                    for (indices, values) in rows.iter().map(|&row| self.lines(0).line(row)) {
                        store.indices.extend_from_slice(indices);
                        store.values.extend(values.iter().map(|&value| value.into()));
                        store.starts.push(store.indices.len());
                    }
                    (&store.starts[..], &store.indices[..], &store.values[..])
                }
            };
        // SAFETY: the indices are those of the pattern, or copies of them.
        let lines = unsafe { SparseLines::new(starts, &starts[1..], indices, values, *width) };
        Tile::Sparse(lines, &values[starts[0]..starts[rows.len()]])
    }

    fn lends_rows(&self) -> bool {
        T::as_wide(&self.values).is_some() && self.spans.is_none()
    }

    fn prefetch_rows(&self, rows: &[usize]) {
        rows.iter().for_each(|&row| self.lines(0).prefetch(row, 0));
    }
}

impl<T: Real> Design for Csr<'_, T> {
    fn stored(&self) -> usize {
        self.stored
    }

    fn block_rows(&self) -> usize {
        64
    }

    fn splits_by_column(&self) -> bool {
        false
    }

    fn view_rows(&self, rows: &[usize]) -> Option<Box<dyn Design + '_>> {
        let spans = self.spans().map(|bounds| rows.iter().map(|&row| bounds[row]).collect());
        let Pattern { starts, indices, width } = &self.pattern;
        let pattern = Pattern {
            starts: Cow::Borrowed(starts),
            indices: Cow::Borrowed(indices),
            width: *width,
        };
        Some(Box::new(Csr::with_spans(pattern, Cow::Borrowed(&*self.values), Some(spans))))
    }

    fn take_rows(&self, rows: &[usize]) -> Result<Box<dyn Design>> {
        let lines = self.lines(0);
        let stored = rows.iter().map(|&row| lines.line(row).0.len()).sum();
        let (mut starts, mut indices, mut values) = (vec![0], reserved(stored)?, reserved(stored)?);
        for (row_indices, row_values) in rows.iter().map(|&row| lines.line(row)) {
            indices.extend_from_slice(row_indices);
            values.extend_from_slice(row_values);
            starts.push(indices.len());
        }
        Ok(Box::new(Self::owned(starts, indices, values, self.n_columns())))
    }

    fn take_columns(&self, columns: &[usize]) -> Result<Option<Box<dyn Design + '_>>> {
        let positions = self.positions(columns)?;
        let tasks = parallel::split(0..self.n_rows(), self.stored() as f64, 16);
        let (lines, positions) = (self.lines(0), &positions[..self.n_columns()]);
        let mut starts = filled(0, self.n_rows() + 1)?;
        parallel::map(
            parallel::with_outputs(tasks.clone(), 1, &mut starts[1..]),
            |(rows, counts)| {
                let count =
                    |row| lines.entries(row).filter(|entry| positions[entry.0] != ABSENT).count();
                rows.zip(counts).for_each(|(row, out)| *out = count(row));
            },
        );
        (0..self.n_rows()).for_each(|row| starts[row + 1] += starts[row]);

        let stored = starts[self.n_rows()];
        let (mut indices, mut values) = (filled(0, stored)?, filled(T::default(), stored)?);
        let spans: Vec<_> = tasks.iter().map(|rows| starts[rows.start]..starts[rows.end]).collect();
        let outs = parallel::with_outputs(spans.clone(), 1, &mut indices)
            .into_iter()
            .zip(parallel::with_outputs(spans, 1, &mut values));
        parallel::map(
            tasks.into_iter().zip(outs).collect(),
            |(rows, ((_, indices), (_, values)))| {
                let mut kept = 0;
                let wanted = |row: &usize| starts[*row] < starts[row + 1];
                for row in rows.clone().filter(wanted) {
                    let end = starts[row + 1] - starts[rows.start];
                    // Writes every entry and keeps the wanted ones, since a branch would mispredict.
                    for (column, value) in lines.entries(row) {
                        (indices[kept], values[kept]) = (positions[column], value);
                        kept += usize::from(positions[column] != ABSENT);
                        if kept == end {
                            break;
                        }
                    }
                }
            },
        );
        Ok(Some(Box::new(Self::owned(starts, indices, values, columns.len()))))
    }

    fn columns(&self) -> Result<&dyn Columns> {
        let transposed = self.transposed.get_or_init(|| self.transpose());
        Ok(&**transposed.as_ref().map_err(Clone::clone)?)
    }

    fn find_non_finite(&self) -> Option<(usize, usize)> {
        let in_row = |row| {
            self.entries(row).find(|entry| !entry.1.into().is_finite()).map(|entry| (row, entry.0))
        };
        (0..self.n_rows()).find_map(in_row)
    }
}

/// The rows of a transposed matrix are the columns of the original.
impl<T: Real> Columns for Csr<'_, T> {
    fn dot(&self, column: usize, r: &[f64]) -> f64 {
        self.lines(0).dot(column, r)
    }

    fn add_weighted(&self, column: usize, scale: f64, weights: &[f64], r: &mut [f64]) {
        let (weights, r) = (&weights[..self.n_columns()], &mut r[..self.n_columns()]);
        self.entries(column).for_each(|(row, value)| r[row] += scale * weights[row] * value.into());
    }
}
