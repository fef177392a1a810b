//! Vector instructions and dense linear algebra.
//!
//! Kernels are written once over eight-lane vectors and compiled for each instruction set;
//! [`vectorised!`] picks one at run time. What a kernel calls must be `#[inline(always)]`, or it
//! is compiled for the baseline CPU.

pub mod band;
mod buffer;
pub mod cholesky;
pub mod compensated;
pub mod directions;
pub mod gram;
pub mod lines;
pub mod math;
pub mod matrix;
pub mod product;
mod real;
pub mod sparse;
pub mod sparse_cholesky;
mod vector;

use std::sync::OnceLock;

use fearless_simd::Level;

pub use buffer::Buffer;
pub use real::Real;
pub use vector::{
    add_scaled, add_scaled_with, dot, dot_with, load, load_padded, minus, splat, store,
    store_partial, sum, weighted_square, within,
};

/// Entries in a vector, and so the most coefficient vectors that share a pass over the data.
pub const LANES: usize = 8;

pub type Vector<S> = fearless_simd::f64x8<S>;

/// The widest instruction set of this CPU. `RUSTGLM_SIMD=baseline` or `avx2` lowers it.
pub fn level() -> Level {
    static LEVEL: OnceLock<Level> = OnceLock::new();
    *LEVEL.get_or_init(|| match std::env::var("RUSTGLM_SIMD").as_deref() {
        Ok("baseline") => Level::baseline(),
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => Level::new().as_avx2().map_or(Level::new(), Level::Avx2),
        _ => Level::new(),
    })
}

/// Evaluates the expression with the CPU's vector instructions enabled.
macro_rules! vectorised {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::kernels::level(), $simd => $body)
    };
}
pub(crate) use vectorised;
