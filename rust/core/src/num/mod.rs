//! Number types, and the programs that the symbolic one records. [`crate::exec`] runs them.

mod derivative;
pub(crate) mod elementary;
mod lanes;
mod op;
mod program;
mod real;
mod scan;
pub mod special;
mod sym;

pub use lanes::{Float, Lanes};
pub use op::{Binary, Compare, Id, Op, Precision, Unary};
pub use program::Program;
pub use real::{Real, Test, sum};
pub use scan::{Scan, Stepped};
pub use sym::Sym;
