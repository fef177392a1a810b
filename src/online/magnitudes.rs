//! A priority queue of magnitudes, from which all those up to a rising level are removed at once.
//!
//! The smallest lie in one short, unordered list, which a few vector instructions scan. When that
//! list grows too long, its upper half is set aside until the level reaches it.

use std::collections::BTreeMap;

use fearless_simd::prelude::*;

use crate::kernels::{LANES, Vector, load, splat, store};

/// The longest list that is scanned at each step.
const NEAR: usize = 320;

/// Magnitudes and their columns. The vectors are longer than `len`, so whole lanes fit at its end.
#[derive(Default)]
pub struct List {
    sizes: Vec<f64>,
    columns: Vec<f64>,
    len: usize,
}

impl List {
    #[inline(always)]
    fn reserve(&mut self, more: usize) {
        if self.sizes.len() < self.len + more + LANES {
            let room = (self.len + more + LANES).max(2 * self.len);
            self.sizes.resize(room, 0.0);
            self.columns.resize(room, 0.0);
        }
    }

    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let columns = self.columns[..self.len].iter().map(|column| column.to_bits() as usize);
        columns.zip(self.sizes.iter().copied())
    }

    #[inline(always)]
    fn extend(&mut self, most: usize, entries: impl Iterator<Item = (usize, f64)>) {
        self.reserve(most);
        let slots = self.sizes[self.len..].iter_mut().zip(&mut self.columns[self.len..]);
        let mut count = 0;
        for (slot, (column, size)) in slots.zip(entries) {
            (*slot.0, *slot.1, count) = (size, f64::from_bits(column as u64), count + 1);
        }
        self.len += count;
    }

    /// Moves the entries up to `level` to `low`, which loses its own. Returns the least that stays.
    #[inline(always)]
    fn split<S: Simd>(&mut self, simd: S, level: f64, low: &mut Self) -> f64 {
        low.len = 0;
        low.reserve(self.len);
        let lanes = Vector::from_fn(simd, |lane| lane as f64);
        let (mut kept, mut moved, mut least) = (0, 0, splat(simd, f64::INFINITY));
        for at in (0..self.len).step_by(LANES) {
            let (sizes, columns) = (load(simd, &self.sizes, at), load(simd, &self.columns, at));
            let (held, below) = (lanes.simd_lt((self.len - at) as f64), sizes.simd_le(level));
            let (goes, stays) = (held & below, held & !below);
            store(sizes.compress(goes), &mut low.sizes, moved);
            store(columns.compress(goes), &mut low.columns, moved);
            store(sizes.compress(stays), &mut self.sizes, kept);
            store(columns.compress(stays), &mut self.columns, kept);
            least = stays.select(least.min(sizes), least);
            moved += goes.to_bitmask().count_ones() as usize;
            kept += stays.to_bitmask().count_ones() as usize;
        }
        (self.len, low.len) = (kept, moved);
        least.reduce_min()
    }
}

#[derive(Default)]
pub struct Magnitudes {
    near: List,
    /// No entry of `near` is below this.
    least: f64,
    /// The lists set aside. The key is the least entry, as bits, which sort as non-negative floats
    /// do, and then a serial number that breaks ties.
    far: BTreeMap<(u64, usize), List>,
    splits: usize,
    taken: List,
    pub len: usize,
}

impl Magnitudes {
    /// Adds at most `most` columns with their magnitudes.
    #[inline(always)]
    pub fn extend(&mut self, most: usize, entries: impl Iterator<Item = (usize, f64)>) {
        let before = self.near.len;
        self.near.extend(most, entries);
        (self.len, self.least) = (self.len + self.near.len - before, 0.0);
    }

    /// Removes those up to `level`, in no particular order.
    #[inline(always)]
    pub fn take<S: Simd>(&mut self, simd: S, level: f64) -> &List {
        while let Some(due) = self.far.first_entry().filter(|due| due.key().0 <= level.to_bits()) {
            let list = due.remove();
            self.near.extend(list.len, list.entries());
            self.least = 0.0;
        }
        self.taken.len = 0;
        if self.least <= level {
            self.least = self.near.split(simd, level, &mut self.taken);
        }
        while self.near.len > NEAR {
            let mut sample: [f64; 7] =
                std::array::from_fn(|k| self.near.sizes[(2 * k + 1) * self.near.len / 14]);
            let median = *sample.select_nth_unstable_by(3, f64::total_cmp).1;
            let mut high = std::mem::take(&mut self.near);
            // The median is set aside too, so that equal entries cannot stall this loop.
            let least = high.split(simd, median.next_down(), &mut self.near);
            self.splits += 1;
            self.far.insert((least.to_bits(), self.splits), high);
        }
        self.len -= self.taken.len;
        &self.taken
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::vectorised;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn it_gives_up_what_a_plain_list_does(
            steps in prop::collection::vec((prop::collection::vec(0..40u8, 0..300), 0..4u8), 1..30),
        ) {
            let (mut queue, mut plain, mut level) = (Magnitudes::default(), Vec::new(), 0.0);
            for (sizes, rise) in steps {
                let entries = sizes.iter().map(|&size| level + f64::from(size)).enumerate();
                queue.extend(sizes.len(), entries.clone());
                plain.extend(entries);
                level += f64::from(rise);
                let mut found: Vec<_> = vectorised!(simd => queue.take(simd, level).entries().collect());
                let mut expected: Vec<_> = plain.extract_if(.., |entry| entry.1 <= level).collect();
                for list in [&mut found, &mut expected] {
                    list.sort_by_key(|entry| (entry.0, entry.1.to_bits()));
                }
                prop_assert_eq!((found, queue.len), (expected, plain.len()));
            }
        }
    }
}
