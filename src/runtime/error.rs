//! Everything that a user can cause, as a value.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(usize),
    #[error("cannot start threads: {0}")]
    Threads(String),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// An empty vector with room for `capacity` items; refusal is an error, not an abort.
pub fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(capacity)
        .map_err(|_| Error::OutOfMemory(capacity.saturating_mul(size_of::<T>())))?;
    Ok(items)
}

/// `vec![value; len]` for sizes that the input decides.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = reserved(len)?;
    items.resize(len, value);
    Ok(items)
}

/// Fails unless about `len` floats could be allocated. Call it before work whose many vectors allocate
/// infallibly.
pub fn check_available(len: usize) -> Result<()> {
    // glibc recycles blocks up to the largest one freed so far, if that is below 32 MiB, where it
    // would otherwise map new pages for each. That saves wide problems a quarter of their time.
    const PIECE: usize = 4_000_000;
    let pieces: Result<Vec<_>> = (0..len / PIECE).map(|_| reserved::<f64>(PIECE)).collect();
    std::hint::black_box(pieces).map(drop).map_err(|_| Error::OutOfMemory(len * size_of::<f64>()))
}

/// A matrix of zeros, for a shape that the input decides.
pub fn zeros(rows: usize, columns: usize) -> Result<ndarray::Array2<f64>> {
    let entries = filled(0.0, rows.saturating_mul(columns))?;
    Ok(ndarray::Array2::from_shape_vec((rows, columns), entries).expect("it has that length"))
}
