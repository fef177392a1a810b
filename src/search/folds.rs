//! Splits of the rows. A fold is a view of the one shared X, or weights over it, not a copy of it.

use crate::runtime::{Error, Result, filled};

/// Row numbers may repeat, and then count that many times.
#[derive(Clone, Copy)]
pub struct Fold<'a> {
    pub train: &'a [usize],
    pub test: &'a [usize],
    /// Multiply the training weights of each class; empty for a regression.
    pub class_weights: &'a [f64],
}

impl Fold<'_> {
    pub fn check(&self, number: usize, sample_weights: &[f64]) -> Result<()> {
        for (rows, name) in [(self.test, "test"), (self.train, "training")] {
            if rows.iter().any(|&row| row >= sample_weights.len()) {
                return Err(in_fold(
                    number,
                    format!("a {name} index is outside 0..{}", sample_weights.len()),
                ));
            }
            if rows.iter().all(|&row| sample_weights[row] == 0.0) {
                return Err(in_fold(number, format!("it has no {name} row with positive weight")));
            }
        }
        Ok(())
    }

    /// Weights over all rows, which sum to 1.
    pub fn training_weights(&self, sample_weights: &[f64], targets: &[f64]) -> Result<Vec<f64>> {
        let mut weights = filled(0.0, sample_weights.len())?;
        for &row in self.train {
            // Of two classes, the first has the target -1, which the cast makes 0.
            weights[row] +=
                sample_weights[row] * self.class_weights.get(targets[row] as usize).unwrap_or(&1.0);
        }
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Ok(weights)
    }
}

pub fn in_fold(number: usize, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("fold {number}: {cause}"))
}

/// The coarsest partition of the rows of which every training and test set is a union.
pub struct Parts {
    pub count: usize,
    pub of_row: Vec<u32>,
}

impl Parts {
    /// `None` if that takes more than `most` parts, or a set repeats a row.
    pub fn find(folds: &[Fold], n_rows: usize, most: usize) -> Result<Option<Self>> {
        let mut of_row = filled(0u32, n_rows)?;
        let mut member = filled(false, n_rows)?;
        let mut count = 1;
        for rows in folds.iter().flat_map(|fold| [fold.test, fold.train]) {
            if rows.iter().any(|&row| std::mem::replace(&mut member[row], true)) {
                return Ok(None);
            }
            // Each part splits in two: its rows in this set, and the rest.
            let mut halves = vec![None; 2 * count];
            count = 0;
            for (part, member) in of_row.iter_mut().zip(&mut member) {
                *part = *halves[2 * *part as usize + usize::from(std::mem::take(member))]
                    .get_or_insert_with(|| {
                        count += 1;
                        count as u32 - 1
                    });
            }
            if count > most {
                return Ok(None);
            }
        }
        Ok(Some(Self { count, of_row }))
    }

    /// Of `items`, one a part, those of the parts that make up `rows`.
    pub fn covering<'a, T>(&self, rows: &[usize], items: &'a [T]) -> Vec<&'a T> {
        let mut used = vec![false; self.count];
        rows.iter().for_each(|&row| used[self.of_row[row] as usize] = true);
        items.iter().zip(used).filter(|(_, used)| *used).map(|(item, _)| item).collect()
    }
}
