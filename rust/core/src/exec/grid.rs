//! Applies a program to each element of some matrices, with rows and columns broadcast.

use std::cell::RefCell;

use super::kernel::{Kernel, Target};
use super::level::Level;
use super::port::{Port, Stream};
use crate::num::{Float, Program};

/// A grid's columns come in multiples of this, which every vector width divides.
pub const LINE: usize = 16;
/// No kernel takes more columns than this at a time.
pub const WIDEST: usize = 128;

/// How an operand varies along a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Along {
    /// It has a value per column.
    Columns,
    /// All columns read one value.
    Nothing,
    /// Each group of columns uses the same [`WIDEST`] values: an accumulator.
    Groups,
}

/// A matrix in memory. With a stride of zero, all rows are one.
#[derive(Debug, Clone, Copy)]
pub struct Operand<F> {
    pub first: *mut F,
    pub stride: usize,
}

/// An elementwise function of matrices.
pub struct Grid<F> {
    /// Kernels with the columns that each takes at a time, widest first.
    kernels: Vec<(usize, Kernel<F>)>,
    operands: Vec<Along>,
}

impl<F: Float> Grid<F> {
    /// The program reads the first operands, and writes its outputs to those that `outputs` name.
    pub fn new(program: &Program, operands: &[Along], outputs: &[usize]) -> Self {
        let port = |stream: usize| match operands[stream] {
            Along::Nothing => Port::Shared { stream, index: 0 },
            Along::Columns | Along::Groups => Port::Lanes { stream, index: 0 },
        };
        let inputs: Vec<_> = (0..program.inputs()).map(port).collect();
        let outputs: Vec<_> = outputs.iter().copied().map(port).collect();
        let target = Target::new::<F>(Level::current(), program);
        let widest = (target.lanes(target.vectors) / LINE * LINE).clamp(LINE, WIDEST);
        let kernel = |columns: usize| {
            (columns, Kernel::new(program, &inputs, &outputs, target, columns / target.vector))
        };
        let mut widths = vec![widest, (widest / 2).next_multiple_of(LINE), LINE];
        widths.dedup();
        Self { kernels: widths.into_iter().map(kernel).collect(), operands: operands.to_vec() }
    }

    /// # Safety
    /// `columns` is a multiple of [`LINE`], every operand holds `rows` rows of what its [`Along`]
    /// says, and nothing else is using those that are written, nor is one of them another operand.
    pub unsafe fn run(&self, rows: usize, columns: usize, operand: impl Fn(usize) -> Operand<F>) {
        thread_local! {
            static STREAMS: RefCell<Vec<Stream>> = const { RefCell::new(Vec::new()) };
        }
        STREAMS.with_borrow_mut(|streams| {
            let mut done = 0;
            for (width, kernel) in &self.kernels {
                let groups = (columns - done) / width;
                // A call walks along a row or down a group of columns, whichever suits the cache.
                let along_rows = rows == 1 || groups >= 4;
                let (calls, length) = if along_rows { (rows, groups) } else { (groups, rows) };
                for call in 0..if length == 0 { 0 } else { calls } {
                    let (row, column) =
                        if along_rows { (call, done) } else { (0, done + call * width) };
                    streams.clear();
                    streams.extend(self.operands.iter().enumerate().map(|(at, &along)| {
                        let Operand { first, stride } = operand(at);
                        let moves = usize::from(along == Along::Columns);
                        Stream {
                            row: first.wrapping_add(row * stride + column * moves).cast(),
                            stride: size_of::<F>()
                                * if along_rows { width * moves } else { stride },
                        }
                    }));
                    // SAFETY: the streams stay within the rows and columns that the caller gave.
                    unsafe { kernel.run(&mut [], streams, length) };
                }
                done += groups * width;
            }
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
