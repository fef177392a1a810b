//! Random weights, features and labels. A key and the output's shape decide every bit.

pub mod features;
pub mod labels;
pub mod pattern;
mod streams;
pub mod weights;

/// A float that draws are stored as. They are made in `f64`, and rounded once.
pub trait Stored: Copy + Send {
    fn rounded(value: f64) -> Self;
}

impl Stored for f64 {
    fn rounded(value: f64) -> Self {
        value
    }
}

impl Stored for f32 {
    fn rounded(value: f64) -> Self {
        value as f32
    }
}
