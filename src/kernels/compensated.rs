//! Sums of products with twice the digits. Ogita, Rump and Oishi (2005), "Accurate sum and dot
//! product".

/// Adds `a * b` to `sum`, and the rounding of both operations to `error`.
#[inline(always)]
pub fn add_product(sum: &mut f64, error: &mut f64, a: f64, b: f64) {
    let product = a * b;
    let total = *sum + product;
    let part = total - *sum;
    *error += (*sum - (total - part)) + (product - part) + a.mul_add(b, -product);
    *sum = total;
}

/// `first` plus the products of the pairs, rounded once.
pub fn dot(first: f64, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut sum, mut error) = (first, 0.0);
    pairs.for_each(|(a, b)| add_product(&mut sum, &mut error, a, b));
    sum + error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_that_cancel_leave_their_digits() {
        // (2^30 + 1)(2^30 - 1) - 2^60 = -1, which a plain sum rounds to 0.
        let large = 2f64.powi(30);
        assert_eq!(dot(0.25, [(large + 1.0, large - 1.0), (-large, large)].into_iter()), -0.75);
    }
}
