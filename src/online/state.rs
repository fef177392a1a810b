//! A learner's saved state, as named fields.
//!
//! The names are part of the file format. To add or rename one, raise the version of `OnlineState`
//! in Python and convert the older states there.

pub type Named<'a, T> = Vec<(&'static str, &'a mut T)>;

pub struct State<'a> {
    pub scalars: Named<'a, f64>,
    /// Each has one entry for each column.
    pub arrays: Named<'a, Vec<f64>>,
}

/// `named!(owner; a, b)` pairs the fields `owner.a` and `owner.b` with their names.
macro_rules! named {
    ($owner:expr; $($field:ident),+) => { vec![$((stringify!($field), &mut $owner.$field)),+] };
}
pub(super) use named;
