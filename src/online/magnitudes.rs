//! A priority queue of magnitudes, from which all those up to a rising level are removed at once.
//!
//! They are filed in buckets of equal width, which is about what the level rises in a step. When the
//! level has passed all buckets, or lingers in one, they are filed anew at its latest pace.
//!
//! Brown (1988), "Calendar queues".

use crate::kernels::within;

/// There is a bucket for so many entries, and there are at least `FEWEST_BUCKETS`. So filing anew
/// costs a fixed amount a step.
const ENTRIES_A_BUCKET: usize = 16;
const FEWEST_BUCKETS: usize = 96;

/// A column and its magnitude.
type Entry = (u32, f64);

pub struct Magnitudes {
    /// Bucket k has the magnitudes nearest to `base + k / scale`. The last has all beyond.
    buckets: Vec<Vec<Entry>>,
    base: f64,
    scale: f64,
    /// The bucket that the level is in. Those before it are empty.
    current: usize,
    /// Since the last filing: the steps, and the entries that were looked at and stayed.
    steps: usize,
    passed_over: usize,
    /// The entries that were removed last, and room for more.
    taken: Vec<Entry>,
    pub len: usize,
}

impl Magnitudes {
    pub fn new(level: f64) -> Self {
        let (current, steps, passed_over, len) = (0, 0, 0, 0);
        let (buckets, taken) = (vec![Vec::new()], Vec::new());
        Self { buckets, base: level, scale: 0.0, current, steps, passed_over, taken, len }
    }

    /// Gives a magnitude's bucket, which never falls as the magnitude rises.
    #[inline(always)]
    fn filing(&self) -> impl Fn(f64) -> usize + use<> {
        /// Adding 2^52 rounds to an integer, and leaves that integer in the low bits.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let (first, last) = (self.current as f64, (self.buckets.len() - 1) as f64);
        let (base, scale) = (self.base, self.scale);
        move |size| (within((size - base) * scale, first, last) + ROUNDER).to_bits() as u32 as usize
    }

    /// Adds the entries of one step.
    #[inline(always)]
    pub fn extend(&mut self, entries: impl ExactSizeIterator<Item = Entry>) {
        (self.len, self.steps) = (self.len + entries.len(), self.steps + 1);
        let (bucket, buckets) = (self.filing(), &mut self.buckets[..]);
        for entry in entries {
            buckets[bucket(entry.1)].push(entry);
        }
    }

    /// Those of all entries, some of them more than once.
    pub fn columns(&self) -> impl Iterator<Item = u32> {
        self.buckets.iter().flatten().map(|entry| entry.0)
    }

    #[cold]
    fn file_anew(&mut self, level: f64, is_current: impl Fn(Entry) -> bool) {
        let (mut entries, mut kept) = (self.buckets.concat(), 0);
        self.buckets.iter_mut().for_each(Vec::clear);
        // Without a branch, the loads behind `is_current` overlap.
        for at in 0..entries.len() {
            entries[kept] = entries[at];
            kept += usize::from(is_current(entries[at]));
        }
        entries.truncate(kept);
        self.buckets.resize(FEWEST_BUCKETS.max(entries.len() / ENTRIES_A_BUCKET), Vec::new());
        self.scale = self.steps.max(1) as f64 / (level - self.base).max(1e-200);
        (self.base, self.current, self.steps, self.passed_over, self.len) = (level, 0, 0, 0, 0);
        self.extend(entries.into_iter());
    }

    /// Removes those up to `level`, in no particular order. It may drop any that is not current.
    #[inline(always)]
    pub fn take(&mut self, level: f64, is_current: impl Fn(Entry) -> bool) -> &[Entry] {
        let patience = 8 * self.len + 256 * self.steps + 4096;
        if self.filing()(level) + 1 == self.buckets.len() || self.passed_over > patience {
            self.file_anew(level, is_current);
        }
        let (reached, mut moved) = (self.filing()(level), 0);
        for bucket in &mut self.buckets[self.current..=reached] {
            if self.taken.len() < moved + bucket.len() {
                self.taken.resize(2 * (moved + bucket.len()), (0, 0.0));
            }
            let (entries, taken, mut kept) = (&mut bucket[..], &mut self.taken[..], 0);
            for at in 0..entries.len() {
                let (entry, goes) = (entries[at], entries[at].1 <= level);
                (taken[moved], entries[kept]) = (entry, entry);
                (moved, kept) = (moved + usize::from(goes), kept + usize::from(!goes));
            }
            bucket.truncate(kept);
            self.passed_over += kept;
        }
        (self.current, self.len) = (reached, self.len - moved);
        &self.taken[..moved]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn it_gives_up_what_a_plain_list_does(
            steps in prop::collection::vec((prop::collection::vec(0..40u8, 0..300), 0..4u8), 1..30),
        ) {
            let (mut queue, mut plain, mut level) = (Magnitudes::new(0.0), Vec::new(), 0.0);
            for (sizes, rise) in steps {
                let entries = sizes.iter().enumerate().map(|(j, &size)| (j as u32, level + f64::from(size)));
                queue.extend(entries.clone());
                plain.extend(entries);
                level += f64::from(rise);
                let mut found = queue.take(level, |_| true).to_vec();
                let mut expected: Vec<_> = plain.extract_if(.., |entry| entry.1 <= level).collect();
                for list in [&mut found, &mut expected] {
                    list.sort_by_key(|entry| (entry.0, entry.1.to_bits()));
                }
                prop_assert_eq!((found, queue.len), (expected, plain.len()));
            }
        }
    }
}
