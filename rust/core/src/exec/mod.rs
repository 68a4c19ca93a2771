//! Runs programs on the CPU: a lane per independent job, and a thread per block of lanes.
//!
//! A program becomes AVX2, AVX-512 or NEON machine code, which takes about a millisecond for a usual
//! network. On other CPUs an interpreter runs it over arrays that the compiler vectorises.

mod aligned;
mod crew;
mod grid;
mod interpreter;
mod kernel;
mod level;
mod map;
mod native;
mod port;
mod runner;
mod threads;

pub use crew::Crew;
pub use grid::{Along, Bound, Grid, LINE, Operand};
pub use level::Level;
pub use map::Map;
pub use runner::{Jobs, Runner, Table};
pub use threads::{Watch, for_each, num_threads, pool, set_num_threads};
