//! Runs programs on the CPU: a lane per independent job, and a thread per block of lanes.
//!
//! On x86-64 a program becomes AVX2 or AVX-512 machine code, which takes well under a millisecond
//! for a usual network. Elsewhere an interpreter runs it over arrays that the compiler vectorises.

mod aligned;
mod crew;
mod grid;
mod interpreter;
mod kernel;
mod level;
mod map;
mod port;
mod runner;
mod threads;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use crew::Crew;
pub use grid::{Along, Bound, Grid, LINE, Operand};
pub use level::Level;
pub use map::Map;
pub use runner::{Jobs, Runner, Table};
pub use threads::{Watch, for_each, num_threads, pool, set_num_threads};
