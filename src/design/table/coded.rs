//! A factor, or a factor times a number: each row has an entry in at most one of the block's columns.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::kernels::vectorised;

/// The column of a level that has none.
pub const ABSENT: u32 = u32::MAX;
/// Up to this many levels, a product first copies its operand by level. Its loop then has no branch.
const FEW_LEVELS: usize = 256;
/// Rows take turns among this many sums of a level, so that an addition need not wait for the last.
const TURNS: usize = 4;

#[derive(Clone)]
pub enum Codes<'a> {
    Byte(Cow<'a, [u8]>),
    Short(Cow<'a, [u16]>),
    Long(Cow<'a, [u32]>),
}

/// Evaluates the expression on the slice of codes, whatever their type.
macro_rules! with_codes {
    ($block:expr, $codes:ident => $body:expr) => {
        match &$block.codes {
            Codes::Byte($codes) => $body,
            Codes::Short($codes) => $body,
            Codes::Long($codes) => $body,
        }
    };
}

#[derive(Clone)]
pub struct Coded<'a> {
    pub codes: Codes<'a>,
    /// `None` stands for ones.
    pub values: Option<Cow<'a, [f64]>>,
    /// Each level's column. A code beyond the last level has none.
    pub columns: Arc<[u32]>,
}

pub fn taken<T: Copy>(values: &[T], rows: &[usize]) -> Cow<'static, [T]> {
    rows.iter().map(|&row| values[row]).collect()
}

#[inline(always)]
pub fn add_multiple<const N: usize>(out: &mut [f64; N], by: f64, x: &[f64; N]) {
    for k in 0..N {
        out[k] += by * x[k];
    }
}

impl Coded<'_> {
    pub fn n_rows(&self) -> usize {
        with_codes!(self, codes => codes.len())
    }

    #[inline(always)]
    pub fn code(&self, row: usize) -> usize {
        with_codes!(self, codes => codes[row] as usize)
    }

    #[inline(always)]
    pub fn value(&self, row: usize) -> f64 {
        self.values.as_ref().map_or(1.0, |values| values[row])
    }

    #[inline(always)]
    pub fn column(&self, row: usize) -> Option<usize> {
        self.columns.get(self.code(row)).filter(|&&j| j != ABSENT).map(|&j| j as usize)
    }

    /// The same rows, with each column j moved to `positions[j]`; `None` if none is left.
    pub fn renumbered(&self, positions: &[u32]) -> Option<Coded<'_>> {
        let moved = |&j: &u32| positions.get(j as usize).copied().unwrap_or(ABSENT);
        let columns: Arc<[u32]> = self.columns.iter().map(moved).collect();
        let codes = match &self.codes {
            Codes::Byte(codes) => Codes::Byte(Cow::Borrowed(codes)),
            Codes::Short(codes) => Codes::Short(Cow::Borrowed(codes)),
            Codes::Long(codes) => Codes::Long(Cow::Borrowed(codes)),
        };
        let values = self.values.as_deref().map(Cow::Borrowed);
        columns.iter().any(|&j| j != ABSENT).then_some(Coded { codes, values, columns })
    }

    pub fn take_rows(&self, rows: &[usize]) -> Coded<'static> {
        let codes = match &self.codes {
            Codes::Byte(codes) => Codes::Byte(taken(codes, rows)),
            Codes::Short(codes) => Codes::Short(taken(codes, rows)),
            Codes::Long(codes) => Codes::Long(taken(codes, rows)),
        };
        let values = self.values.as_ref().map(|values| taken(values, rows));
        Coded { codes, values, columns: self.columns.clone() }
    }

    /// Gives `visit` each of `items` with its row's level and value. A code beyond the last level counts as
    /// one more level.
    #[inline(always)]
    pub fn zip<T>(
        &self,
        rows: Range<usize>,
        items: impl Iterator<Item = T>,
        mut visit: impl FnMut(T, usize, f64),
    ) {
        let beyond = self.columns.len();
        with_codes!(self, codes => {
            let levels = items.zip(&codes[rows.clone()]);
            match &self.values {
                None => for (item, &code) in levels {
                    visit(item, beyond.min(code as usize), 1.0);
                },
                Some(values) => for ((item, &code), &value) in levels.zip(&values[rows]) {
                    visit(item, beyond.min(code as usize), value);
                },
            }
        })
    }

    #[inline(always)]
    fn place(&self, level: usize) -> usize {
        self.columns.get(level).map_or(ABSENT, |&j| j) as usize
    }

    /// `out += X[rows] w`.
    pub fn gather<const N: usize>(&self, rows: Range<usize>, w: &[[f64; N]], out: &mut [[f64; N]]) {
        let of = |level: usize| w.get(self.place(level)).unwrap_or(&[0.0; N]);
        if self.columns.len() > FEW_LEVELS.min(rows.len()) {
            return vectorised!(_ => self.zip(rows, out.iter_mut(), #[inline(always)] |out, level, x| add_multiple(out, x, of(level))));
        }
        let by_level: Vec<[f64; N]> = (0..=self.columns.len()).map(|level| *of(level)).collect();
        vectorised!(_ => self.zip(rows, out.iter_mut(), #[inline(always)] |out, level, x| add_multiple(out, x, &by_level[level])))
    }

    /// `out += X[rows]' r`.
    pub fn scatter<const N: usize>(
        &self,
        rows: Range<usize>,
        r: &[[f64; N]],
        out: &mut [[f64; N]],
    ) {
        if self.columns.len() > FEW_LEVELS.min(rows.len()) {
            return vectorised!(_ => self.zip(rows, r.iter(), #[inline(always)] |r, level, x| {
                if let Some(out) = out.get_mut(self.place(level)) {
                    add_multiple(out, x, r);
                }
            }));
        }
        let turns = if self.columns.len() <= FEW_LEVELS / (2 * TURNS) { TURNS } else { 1 };
        let mut sums = vec![[0.0; N]; turns * (self.columns.len() + 1)];
        vectorised!(_ => {
            self.zip(rows, r.iter().enumerate(), #[inline(always)] |(k, r), level, x| add_multiple(&mut sums[level * turns + (k & (turns - 1))], x, r));
            for (&j, sums) in self.columns.iter().zip(sums.chunks_exact(turns)).filter(|own| *own.0 != ABSENT) {
                for sum in sums {
                    add_multiple(&mut out[j as usize], 1.0, sum);
                }
            }
        })
    }
}
