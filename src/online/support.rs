//! The positions of a vector's non-zeros, so that rescaling it need not visit the zeros.

/// A cache that is never saved. `None` means that it must be rebuilt from the vector.
#[derive(Default)]
pub struct Support(Option<Vec<u32>>);

impl Support {
    /// Adds those of `columns` whose value is still 0. Call it before they are written.
    #[inline(always)]
    pub fn note_fresh(&mut self, columns: &[u32], values: &[f64]) {
        // Entries that keep returning to zero would grow the list without end.
        self.0.take_if(|list| list.len() > 2 * values.len());
        let Some(list) = &mut self.0 else { return };
        let mut len = list.len();
        list.extend_from_slice(columns);
        for &j in columns {
            list[len] = j;
            len += usize::from(values[j as usize] == 0.0);
        }
        list.truncate(len);
    }

    /// `columns` must have every non-zero, and may have more.
    pub fn replace(&mut self, columns: impl Iterator<Item = u32>) {
        self.0 = Some(columns.collect());
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.0 = None;
    }

    /// The non-zeros of `values`, in order.
    pub fn of(&mut self, values: &[f64]) -> impl Iterator<Item = usize> + use<'_> {
        let list = self.0.get_or_insert_with(|| {
            (0..values.len() as u32).filter(|&j| values[j as usize] != 0.0).collect()
        });
        list.retain(|&j| values[j as usize] != 0.0);
        list.sort();
        list.dedup();
        list.iter().map(|&j| j as usize)
    }
}
