//! The update equations, a file per node kind, and the [`Network`] that applies them in order.
//!
//! A kind implements [`Rule`] and is registered in `kind.rs`. [`crate::filter`] records a
//! network's trial as a scan.

mod beliefs;
pub mod binary;
pub mod categorical;
pub mod chance;
pub mod constant;
pub mod continuous;
pub mod coupling;
pub mod dirichlet_process;
pub mod exponential;
pub mod family;
pub mod field;
pub mod learners;
mod network;
mod rule;
pub mod volatility;

// `enum_dispatch` writes its code beside whichever of the trait and the enum comes last.
mod kind;

pub use beliefs::{Beliefs, Settings, Structure, Usage};
pub use kind::Kind;
pub use network::{Network, Step};
pub use rule::{Constraint, Health, Options, Rule, Setting, ValueMessage};
