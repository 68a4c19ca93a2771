//! The update equations, a file per node kind.

pub mod coupling;
pub mod volatility;
