//! Penalised generalized linear models. Each module imports only from those listed before it.

#![deny(clippy::undocumented_unsafe_blocks)]

// Errors, threads, cancellation and progress.
pub mod runtime;

// Vector instructions and dense linear algebra.
pub mod kernels;

// The three parts of a problem: the data matrix, the loss and the penalty.
pub mod design;
pub mod losses;
pub mod prox;

// A loss and a penalty on given data, as a solver sees them.
pub mod objective;

// Algorithms that minimise one objective.
pub mod solvers;

// Covariances and leverages.
pub mod inference;

// Learners that take one row at a time, and the files that feed them.
pub mod io;
pub mod online;

// Paths, folds and scores.
pub mod search;

// Random weights, features and labels.
pub mod simulation;

// The Python extension module.
#[cfg(feature = "python")]
mod bindings;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    }
}
