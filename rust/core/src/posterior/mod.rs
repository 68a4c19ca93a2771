//! Draws from the posterior of a group model with the No-U-Turn sampler.
//!
//! [`Hierarchy`] describes the priors, [`Density`] gives the sampler coordinates in which the
//! posterior is close to a standard normal, and [`sample`] runs the chains.

mod bend;
mod chains;
mod density;
mod gaussian;
mod hierarchy;
mod wall;

pub use chains::{Chain, STATISTICS, Settings, sample};
pub use density::{Density, Likelihood};
pub use hierarchy::{Curve, Hierarchy, Shapes};
