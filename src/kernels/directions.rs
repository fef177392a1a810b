//! Products with a matrix B whose columns are a few sparse directions.

/// The positions and values of a vector's non-zeros.
pub type Direction = Vec<(usize, f64)>;

/// B' `vector`.
pub fn along(directions: &[Direction], vector: &[f64]) -> Vec<f64> {
    directions.iter().map(|own| own.iter().map(|&(j, x)| x * vector[j]).sum()).collect()
}

/// B `shares`, as a vector of `len` entries.
pub fn combination(directions: &[Direction], shares: &[f64], len: usize) -> Vec<f64> {
    let mut vector = vec![0.0; len];
    for (direction, share) in directions.iter().zip(shares) {
        direction.iter().for_each(|&(j, x)| vector[j] += share * x);
    }
    vector
}
