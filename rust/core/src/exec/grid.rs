//! Applies a program to each element of some matrices, with rows and columns broadcast.

use std::cell::{RefCell, UnsafeCell};

use super::kernel::{Kernel, Target};
use super::level::Level;
use super::port::{Port, Stream};
use crate::num::{Float, Op, Program};

/// A grid's columns come in multiples of this, which every vector width divides.
pub const LINE: usize = 16;

/// How an operand varies along a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Along {
    /// It has a value per column.
    Columns,
    /// All columns read one value.
    Nothing,
    /// As `Nothing`, and it is no operand of its own: it stands a line after the input before it.
    NextLine,
}

/// A matrix in memory. With a stride of zero, all rows are one.
#[derive(Debug, Clone, Copy)]
pub struct Operand<F> {
    pub first: *mut F,
    pub stride: usize,
}

// SAFETY: an operand is only an address; whoever reads or writes through it vouches for that.
unsafe impl<F> Send for Operand<F> {}
// SAFETY: as above.
unsafe impl<F> Sync for Operand<F> {}

/// An elementwise function of matrices.
pub struct Grid<F> {
    /// Kernels with the columns that each takes at a time, widest first.
    kernels: Vec<(usize, Kernel<F>)>,
    /// Each operand with its own memory, and 1 if it moves with the columns.
    streams: Vec<(usize, usize)>,
}

/// Runs whose addresses are worked out. On a few vectors, that would cost more than the program.
#[derive(Default)]
pub struct Bound<'a, F>(Vec<Run<'a, F>>);

struct Run<'a, F> {
    kernel: &'a Kernel<F>,
    streams: UnsafeCell<Vec<Stream>>,
    rounds: usize,
}

// SAFETY: its streams are only addresses, and callers of `run` have them to themselves.
unsafe impl<F: Sync> Sync for Bound<'_, F> {}

thread_local! {
    static STREAMS: RefCell<Vec<Stream>> = const { RefCell::new(Vec::new()) };
}

impl<F: Float> Bound<'_, F> {
    /// # Safety
    /// As for [`Grid::run`], for each run that was bound; and no other thread is running these.
    pub unsafe fn run(&self) {
        for Run { kernel, streams, rounds } in &self.0 {
            // SAFETY: the caller's promises are passed on.
            let streams = unsafe {
                let streams = &mut *streams.get();
                kernel.run(&mut [], streams, *rounds);
                streams
            };
            if *rounds > 1 {
                streams.iter_mut().for_each(|at| at.row = at.row.wrapping_sub(rounds * at.stride));
            }
        }
    }
}

impl<F: Float> Grid<F> {
    /// The program reads the first operands, and writes its outputs to those that `outputs` name.
    pub fn new(program: &Program, operands: &[Along], outputs: &[usize]) -> Self {
        let mut used = vec![false; operands.len()];
        outputs.iter().for_each(|&at| used[at] = true);
        for op in program.ops() {
            if let Op::Input(at) = *op {
                used[at as usize] = true;
            }
        }
        let (mut ports, mut streams) = (Vec::new(), Vec::new());
        for (at, &along) in operands.iter().enumerate() {
            let stream = streams.len();
            ports.push(match (along, ports.last()) {
                (Along::NextLine, Some(&Port::Shared { stream, index })) => {
                    Port::Shared { stream, index: index + LINE }
                }
                _ if !used[at] && along != Along::NextLine => Port::Frame(0),
                (Along::Nothing | Along::NextLine, _) => Port::Shared { stream, index: 0 },
                (Along::Columns, _) => Port::Lanes { stream, index: 0 },
            });
            if !matches!(ports[at], Port::Shared { index: 1.., .. } | Port::Frame(_)) {
                streams.push((at, usize::from(along == Along::Columns)));
            }
        }
        let inputs = &ports[..program.inputs()];
        let outputs: Vec<_> = outputs.iter().map(|&at| ports[at]).collect();
        let target = Target::new::<F>(Level::current(), program);
        let widest = target.lanes(target.vectors).next_power_of_two().max(LINE);
        let kernel = |columns: usize| {
            (columns, Kernel::new(program, inputs, &outputs, target, columns / target.vector))
        };
        let mut widths = vec![widest, (widest / 2).max(LINE), LINE];
        widths.dedup();
        Self { kernels: widths.into_iter().map(kernel).collect(), streams }
    }

    /// Calls `call` with each kernel to run, its streams and its number of rounds.
    #[inline(always)]
    fn cover<'a>(
        &'a self,
        (rows, columns): (usize, usize),
        operand: impl Fn(usize) -> Operand<F>,
        streams: &mut Vec<Stream>,
        mut call: impl FnMut(&'a Kernel<F>, &mut [Stream], usize),
    ) {
        let mut done = 0;
        for (width, kernel) in &self.kernels {
            let groups = (columns - done) >> width.trailing_zeros();
            // A call walks along a row or down a group of columns, whichever suits the cache.
            let along_rows = groups >= rows.min(16);
            let (calls, rounds) = if along_rows { (rows, groups) } else { (groups, rows) };
            for at in 0..calls {
                let (row, column) = if along_rows { (at, done) } else { (0, done + at * width) };
                streams.clear();
                streams.extend(self.streams.iter().map(|&(at, moves)| {
                    let Operand { first, stride } = operand(at);
                    Stream {
                        row: first.wrapping_add(row * stride + column * moves).cast(),
                        stride: size_of::<F>() * if along_rows { width * moves } else { stride },
                    }
                }));
                call(kernel, streams, rounds);
            }
            done += groups * width;
        }
    }

    /// # Safety
    /// `columns` is a multiple of [`LINE`], every operand holds `rows` rows of what its [`Along`]
    /// says, and nothing else is using those that are written, nor is one of them another operand.
    pub unsafe fn run(&self, rows: usize, columns: usize, operand: impl Fn(usize) -> Operand<F>) {
        STREAMS.with_borrow_mut(|streams| {
            // SAFETY: the streams stay within the rows and columns that the caller gave.
            self.cover((rows, columns), operand, streams, |kernel, streams, rounds| unsafe {
                kernel.run(&mut [], streams, rounds);
            });
        });
    }

    /// Adds a run with these arguments to those that `bound` repeats.
    pub fn bind<'a>(
        &'a self,
        bound: &mut Bound<'a, F>,
        rows: usize,
        columns: usize,
        operand: impl Fn(usize) -> Operand<F>,
    ) {
        self.cover((rows, columns), operand, &mut Vec::new(), |kernel, streams, rounds| {
            // The streams of a single round stay where they are.
            streams.iter_mut().for_each(|stream| stream.stride *= usize::from(rounds > 1));
            bound.0.push(Run { kernel, streams: streams.to_vec().into(), rounds });
        });
    }

    /// Runs `work`, which may run this grid, with subnormal numbers read and written as zero.
    /// Values that decay forever would otherwise slow x86 processors down many times.
    pub fn without_subnormals<R>(&self, work: impl FnOnce() -> R) -> R {
        // The interpreter converts constants as it goes, and some bit masks are subnormal.
        #[cfg(target_arch = "x86_64")]
        let _flushing =
            self.kernels.iter().all(|(_, kernel)| kernel.is_native()).then(Flushing::start);
        work()
    }
}

/// Holds the floating-point control word to restore.
#[cfg(target_arch = "x86_64")]
struct Flushing(u32);

#[cfg(target_arch = "x86_64")]
impl Flushing {
    fn start() -> Self {
        let mut control = 0u32;
        // SAFETY: the instruction writes the four bytes of `control`.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut control, options(nostack)) };
        Self::load(control | 0x8040);
        Self(control)
    }

    fn load(control: u32) {
        // SAFETY: the word differs from this thread's own in the two flush-to-zero bits at most.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const control, options(nostack)) };
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Flushing {
    fn drop(&mut self) {
        Self::load(self.0);
    }
}
