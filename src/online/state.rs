//! A learner's saved state, as named fields.
//!
//! The names are part of the file format. To add or rename one, raise the version of `OnlineState`
//! in Python and convert the older states there.

use std::collections::BTreeMap;

use crate::runtime::{Error, Result, reserved};

/// One list of calls both saves and restores a learner: each call copies a field to the state or,
/// if it `restores`, takes it from there.
#[derive(Default)]
pub struct State {
    pub restores: bool,
    pub numbers: BTreeMap<String, f64>,
    pub arrays: BTreeMap<String, Vec<f64>>,
}

pub fn damaged(name: &str) -> Error {
    Error::Invalid(format!("the saved state has the wrong shape or value at {name:?}"))
}

impl State {
    pub(super) fn number(&mut self, name: &str, field: &mut f64) -> Result<()> {
        if self.restores {
            *field = self.numbers.remove(name).ok_or_else(|| damaged(name))?;
        } else {
            self.numbers.insert(name.into(), *field);
        }
        Ok(())
    }

    /// An array whose length the learner knows.
    pub(super) fn array<'a>(
        &mut self,
        name: &str,
        entries: impl IntoIterator<Item = &'a mut f64, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        let entries = entries.into_iter();
        if self.restores {
            let saved = self.arrays.remove(name).filter(|saved| saved.len() == entries.len());
            entries.zip(saved.ok_or_else(|| damaged(name))?).for_each(|(own, saved)| *own = saved);
        } else {
            let mut copy = reserved(entries.len())?;
            copy.extend(entries.map(|entry| *entry));
            self.arrays.insert(name.into(), copy);
        }
        Ok(())
    }

    /// Any number of rising columns below `width`.
    pub(super) fn columns(&mut self, name: &str, list: &mut Vec<u32>, width: usize) -> Result<()> {
        if !self.restores {
            self.arrays.insert(name.into(), list.iter().copied().map(f64::from).collect());
            return Ok(());
        }
        let saved = self.arrays.remove(name).ok_or_else(|| damaged(name))?;
        *list = saved.into_iter().map(|column| column as u32).collect();
        let is_sound = list.is_sorted_by(|a, b| a < b) && list.iter().all(|&j| width > j as usize);
        is_sound.then_some(()).ok_or_else(|| damaged(name))
    }
}

/// `numbers!(state, owner; a, b)` saves or restores `owner.a` and `owner.b` under their names.
macro_rules! numbers {
    ($state:expr, $owner:expr; $($field:ident),+) => {
        Ok::<(), crate::runtime::Error>(())
            $(.and_then(|()| $state.number(stringify!($field), &mut $owner.$field)))+
    };
}
pub(super) use numbers;
