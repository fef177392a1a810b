//! The weighted Gram matrix of the rows so far: their columns, a column of ones, and the working
//! response.
//!
//! Only a column that has had a non-zero has a slot. So neither the declared width of X, nor the
//! batch at which it grew, changes a bit.

use super::super::state::{State, damaged, numbers};
use crate::kernels::{Buffer, LANES};
use crate::runtime::Result;

/// A column is stored less an origin while its squared mean is above this many variances. Four in
/// five of its entries are then non-zero, so that fills in little of a sparse one.
const FAR_FROM_ZERO: f64 = 4.0;

/// The slots of so many first columns are in a table.
const LISTED_COLUMNS: u32 = 1 << 16;

pub struct Summary {
    /// The column of each slot, rising. The ones and the response have the next two slots.
    pub columns: Vec<u32>,
    /// One more than each column's slot, or 0. Columns past its end are searched for.
    slots: Vec<u16>,
    /// What is subtracted from each slot. That of the ones is -1, so that a row needs no entry there.
    pub origins: Vec<f64>,
    pub response_origin: f64,
    /// The largest magnitude of each slot, less its origin.
    pub sizes: Vec<f64>,
    /// The lower triangle, by rows of [`Self::stride`] entries.
    pub gram: Buffer,
    /// The rows and their total weight, discounted as the matrix is.
    pub count: f64,
    pub weight: f64,
}

impl Clone for Summary {
    fn clone(&self) -> Self {
        let mut gram = Buffer::zeros(self.gram.len()).expect("it is at most 600 kB");
        gram.copy_from_slice(&self.gram);
        let (columns, slots) = (self.columns.clone(), self.slots.clone());
        let (origins, sizes) = (self.origins.clone(), self.sizes.clone());
        Self { columns, slots, origins, sizes, gram, ..*self }
    }
}

impl Summary {
    pub fn of_no_rows(columns: Vec<u32>) -> Result<Self> {
        let stride = (columns.len() + 2).next_multiple_of(LANES);
        let listed = &columns[..columns.partition_point(|&j| j < LISTED_COLUMNS)];
        let mut slots = vec![0; listed.last().map_or(0, |&last| last as usize + 1)];
        listed.iter().zip(1..).for_each(|(&j, slot)| slots[j as usize] = slot);
        let (mut origins, sizes) = (vec![0.0; stride], vec![0.0; stride]);
        origins[columns.len()] = -1.0;
        let gram = Buffer::zeros(stride * stride)?;
        let (response_origin, count, weight) = (0.0, 0.0, 0.0);
        Ok(Self { columns, slots, origins, response_origin, sizes, gram, count, weight })
    }

    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.origins.len()
    }

    /// The slot of the ones, and so the number of columns.
    #[inline(always)]
    pub fn ones(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub fn slot(&self, column: usize) -> Option<usize> {
        match self.slots.get(column) {
            Some(&slot) => usize::from(slot).checked_sub(1),
            None => self.columns.binary_search(&(column as u32)).ok(),
        }
    }

    /// Gives slots to columns that have been 0 so far, and moves the entries of `vectors` with the
    /// slots.
    pub fn insert(&mut self, fresh: &[u32], vectors: [&mut Vec<f64>; 3]) -> Result<()> {
        let mut columns = [&self.columns, fresh].concat();
        columns.sort_unstable();
        let mut wider = Self::of_no_rows(columns)?;
        let moved = self.columns.iter().filter_map(|&j| wider.slot(j as usize));
        let places: Vec<usize> = moved.chain([wider.ones(), wider.ones() + 1]).collect();
        let stride = wider.stride();
        for (row, (a, &place)) in self.gram.chunks(self.stride()).zip(places.iter().enumerate()) {
            let out = &mut wider.gram[place * stride..];
            places[..=a].iter().zip(row).for_each(|(&b, &entry)| out[b] = entry);
        }
        for vector in vectors.into_iter().chain([&mut self.origins, &mut self.sizes]) {
            let narrow = std::mem::replace(vector, vec![0.0; stride]);
            places.iter().zip(narrow).for_each(|(&place, entry)| vector[place] = entry);
        }
        (self.columns, self.slots, self.gram) = (wider.columns, wider.slots, wider.gram);
        Ok(())
    }

    /// The total curvature.
    pub fn mass(&self) -> f64 {
        self.gram[self.ones() * (self.stride() + 1)]
    }

    /// The mean product of two slots, less their origins.
    pub fn moment(&self, a: usize, b: usize) -> f64 {
        self.gram[a.max(b) * self.stride() + a.min(b)] / self.mass()
    }

    /// A slot's mean less its origin, and its variance.
    pub fn mean_and_variance(&self, slot: usize) -> (f64, f64) {
        let mean = self.moment(slot, self.ones());
        (mean, (self.moment(slot, slot) - mean * mean).max(0.0))
    }

    /// Gives an origin to the columns that are far from 0, which keeps the digits of their
    /// variances, and takes it from the others, which keeps their zeros.
    pub fn move_origins(&mut self) {
        let (ones, stride, mass) = (self.ones(), self.stride(), self.mass());
        for slot in 0..ones {
            let ((offset, variance), origin) = (self.mean_and_variance(slot), self.origins[slot]);
            let is_far = (origin + offset).powi(2) > FAR_FROM_ZERO * variance;
            if is_far == (origin != 0.0) {
                continue;
            }
            let shift = if is_far { offset } else { -origin };
            let at = |a: usize, b: usize| a.max(b) * stride + a.min(b);
            self.gram[at(slot, slot)] += shift * (shift - 2.0 * offset) * mass;
            for other in (0..ones + 2).filter(|&other| other != slot) {
                self.gram[at(slot, other)] -= shift * self.gram[at(ones, other)];
            }
            self.origins[slot] += shift;
            self.sizes[slot] = if is_far { variance.sqrt() } else { origin.abs() };
        }
    }

    /// Multiplies the weights of the rows so far.
    pub fn discount(&mut self, factor: f64) {
        self.gram.iter_mut().for_each(|entry| *entry *= factor);
        (self.count, self.weight) = (self.count * factor, self.weight * factor);
    }

    pub fn exchange(&mut self, state: &mut State, width: usize, most: usize) -> Result<()> {
        state.columns("columns", &mut self.columns, width)?;
        if self.ones() > most {
            return Err(damaged("columns"));
        }
        if state.restores {
            *self = Self::of_no_rows(std::mem::take(&mut self.columns))?;
        }
        let (ones, stride) = (self.ones(), self.stride());
        state.array("origins", &mut self.origins[..ones])?;
        state.array("sizes", &mut self.sizes[..ones])?;
        let rows = self.gram.chunks_mut(stride).take(ones + 2).enumerate();
        state.array("gram", rows.flat_map(|(a, row)| &mut row[..=a]).collect::<Vec<_>>())?;
        numbers!(state, self; response_origin, count, weight)
    }
}
