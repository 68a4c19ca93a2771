//! Hierarchical Gaussian Filters and predictive-coding networks.
//!
//! Each equation is written once, generic over [`num::Real`]. Running it on [`num::Sym`] records a
//! [`num::Program`], which [`exec`] compiles for the CPU at hand and Python replays on JAX.

pub mod deep;
pub mod error;
pub mod exec;
pub mod filter;
pub mod fit;
pub mod frozen;
pub mod graph;
mod matrix;
pub mod num;
pub mod plan;
pub mod posterior;
pub mod response;
pub mod rules;

pub use error::{Error, Result};
