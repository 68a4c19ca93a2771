//! Deep predictive-coding networks.
//!
//! A call's sweeps are written once, as equations of one unit per layer, and recorded as a
//! [`Plan`]: elementwise programs with matrix products between them. The [`Engine`] runs a plan on
//! the CPU, and Python replays it on JAX.

mod architecture;
mod bounds;
mod continuous;
mod engine;
mod optimiser;
mod plan;
mod sweeps;
mod unit;

pub use architecture::{Architecture, Field, Kind, Layer, Link, Options, VolatilityLink, padded};
pub(crate) use engine::Base;
pub use engine::{Buffer, Call, Engine, Failure, Learner, Learning, Outcome, product};
pub use optimiser::Optimiser;
pub use plan::{Cross, Plan, Scalar, Sink, Slot, Source, Step};
pub use sweeps::{LearningKind, Pass, Request};
