//! The positions of a vector's non-zeros, so that rescaling it need not visit the zeros.

/// A cache: it is found again from the vector when unknown, and so is never saved.
#[derive(Default)]
pub struct Support(Option<Vec<u32>>);

impl Support {
    /// Call it when entry `j` is written while it is zero.
    #[inline(always)]
    pub fn note(&mut self, j: usize, len: usize) {
        match &mut self.0 {
            // Entries that keep returning to zero would grow the list without end.
            Some(list) if list.len() > 2 * len => self.forget(),
            Some(list) => list.push(j as u32),
            None => (),
        }
    }

    #[inline(always)]
    pub fn is_kept(&self) -> bool {
        self.0.is_some()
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
