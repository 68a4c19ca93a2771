//! What evaluates the branches of a search, many at a time.

use std::sync::OnceLock;

use crate::Result;
use crate::exec::{Map, num_threads};
use crate::num::{Op, Program, Real, Sym};

/// A program whose first inputs all lanes share. Some entries of a state follow, then the rest.
pub struct Kernel {
    pub program: Program,
    shared: usize,
    /// The entries of the state that it reads.
    pub(super) reads: Vec<usize>,
    compiled: OnceLock<Map<f64>>,
}

impl Kernel {
    /// From a program that takes a whole state of so many entries.
    pub(super) fn new(whole: &Program, shared: usize, state: usize) -> Self {
        let entry = |op: &Op| match *op {
            Op::Input(input) => (input as usize).checked_sub(shared).filter(|&at| at < state),
            _ => None,
        };
        let mut reads: Vec<_> = whole.ops().iter().filter_map(entry).collect();
        reads.sort_unstable();
        let unread = state - reads.len();
        let position = |input: usize| match input.checked_sub(shared) {
            None => input,
            Some(at) if at < state => shared + reads.partition_point(|&read| read < at),
            Some(_) => input - unread,
        };
        let program = whole.rewired(whole.inputs() - unread, whole.outputs(), position);
        Self { program, shared, reads, compiled: OnceLock::new() }
    }
}

pub trait Engine: Sync {
    type Number: Real + Send + Sync;

    /// A column of `lanes` numbers per output, from a column per input that is not shared.
    fn apply(
        &self,
        kernel: &Kernel,
        shared: &[Self::Number],
        columns: &[Vec<Self::Number>],
        lanes: usize,
    ) -> Result<Vec<Vec<Self::Number>>>;

    /// The number's value, if it has one yet.
    fn value(number: Self::Number) -> Option<f64>;

    fn threads(&self) -> usize {
        1
    }
}

/// Runs kernels in double precision on the CPU, a SIMD lane per branch.
pub struct Compiled;

impl Engine for Compiled {
    type Number = f64;

    fn apply(
        &self,
        kernel: &Kernel,
        shared: &[f64],
        columns: &[Vec<f64>],
        lanes: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let mut outputs = vec![vec![0.0; lanes]; kernel.program.outputs().len()];
        kernel.compiled.get_or_init(|| Map::new(&kernel.program, kernel.shared, 0)).run(
            shared,
            &columns.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            &mut outputs.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>(),
        );
        Ok(outputs)
    }

    fn value(number: f64) -> Option<f64> {
        Some(number)
    }

    fn threads(&self) -> usize {
        num_threads()
    }
}

/// Writes every branch into the current recording, so that a whole search becomes one program.
pub(super) struct Unrolled;

impl Engine for Unrolled {
    type Number = Sym;

    fn apply(
        &self,
        kernel: &Kernel,
        shared: &[Sym],
        columns: &[Vec<Sym>],
        lanes: usize,
    ) -> Result<Vec<Vec<Sym>>> {
        let mut outputs = vec![Vec::new(); kernel.program.outputs().len()];
        for lane in 0..lanes {
            let own = columns.iter().map(|column| column[lane]);
            let results =
                kernel.program.eval(&shared.iter().copied().chain(own).collect::<Vec<_>>());
            outputs.iter_mut().zip(results).for_each(|(column, result)| column.push(result));
        }
        Ok(outputs)
    }

    fn value(number: Sym) -> Option<f64> {
        number.as_constant()
    }
}
