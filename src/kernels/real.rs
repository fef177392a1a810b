//! The two storage types. Arithmetic is always in `f64`.

pub trait Real: Copy + Default + Send + Sync + Into<f64> + 'static {
    /// The relative rounding that stored values may carry, from the few operations that made them.
    const PRECISION: f64;

    /// `values` as `f64`: themselves, or converted into `scratch`.
    fn widened<'a>(values: &'a [Self], scratch: &'a mut [f64]) -> &'a [f64];

    /// `values`, if they are `f64` already.
    fn as_wide(_values: &[Self]) -> Option<&[f64]> {
        None
    }
}

impl Real for f64 {
    /// The rounding of a pass over the values, which exceeds their own.
    const PRECISION: f64 = 16.0 * f64::EPSILON;

    fn as_wide(values: &[f64]) -> Option<&[f64]> {
        Some(values)
    }

    #[inline(always)]
    fn widened<'a>(values: &'a [f64], _: &'a mut [f64]) -> &'a [f64] {
        values
    }
}

impl Real for f32 {
    const PRECISION: f64 = f32::EPSILON as f64;

    #[inline(always)]
    fn widened<'a>(values: &'a [f32], scratch: &'a mut [f64]) -> &'a [f64] {
        let scratch = &mut scratch[..values.len()];
        for (wide, &value) in scratch.iter_mut().zip(values) {
            *wide = value.into();
        }
        scratch
    }
}
