//! A program bound to memory and a number of lanes, ready to run row after row.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::aligned::Aligned;
use super::interpreter::{self, Interpreter};
use super::level::Level;
use super::native::Code;
use super::port::{Port, Stream};
use crate::num::{Binary, Float, Op, Program, Unary};

/// The most vectors that a kernel interleaves.
pub(super) const MAX_VECTORS: usize = 4;

/// Longer programs are interpreted: their machine code would be slow to make and miss every cache.
const MAX_NATIVE_OPS: usize = 400_000;

/// How one program is run. All widths of it give the same bits.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    level: Level,
    /// The lanes in one vector.
    pub vector: usize,
    /// How many vectors to interleave, given enough jobs. A trial is one long chain of dependent
    /// operations, so a single vector leaves the CPU waiting.
    pub vectors: usize,
}

impl Target {
    pub fn new<F: Float>(level: Level, program: &Program) -> Self {
        assert!(level.is_available(), "this CPU lacks {level:?}");
        let ops = program.ops().len();
        let level = if ops > MAX_NATIVE_OPS { Level::Portable } else { level };
        // As many as fit the CPU's cache of decoded instructions. A loop that outgrows it is much
        // slower, so past that take only what fills the waits.
        let (instructions, cycles) = size_and_depth(program);
        let interleaved = |cached: usize, per_cycle: f64| {
            let filling = (per_cycle * cycles as f64 / instructions as f64).ceil() as usize;
            filling.max(cached / instructions).clamp(1, MAX_VECTORS)
        };
        let native = level.vector_bytes() / size_of::<F>();
        let (vector, vectors) = match level {
            Level::Portable => (interpreter::LANES, 1),
            Level::Avx2 => (native, interleaved(1850, 1.6)),
            Level::Neon | Level::Avx512 => (native, interleaved(2600, 2.2)),
        };
        Self { level, vector, vectors }
    }

    /// No vectors means a single lane.
    pub fn lanes(self, vectors: usize) -> usize {
        (self.vector * vectors).max(1)
    }
}

/// Roughly how many instructions a program takes, and how many cycles its longest chain.
fn size_and_depth(program: &Program) -> (usize, usize) {
    let (mut instructions, mut ready_at) = (1, Vec::with_capacity(program.ops().len()));
    for op in program.ops() {
        let (count, cycles) = match op {
            Op::Input(_) | Op::Constant(_) | Op::Unary(Unary::Neg, _) => (0, 0),
            Op::Binary(Binary::Div, _) | Op::Unary(Unary::Sqrt, _) => (1, 13),
            Op::Unary(Unary::WrightOmega, _) => (70, 150),
            Op::Unary(op, _) if *op != Unary::Floor => (20, 42),
            _ => (1, 3),
        };
        instructions += count;
        ready_at.push(
            cycles + op.arguments().iter().map(|&id| ready_at[id as usize]).max().unwrap_or(0),
        );
    }
    (instructions, ready_at.into_iter().max().unwrap_or(0))
}

enum Engine {
    Interpreted(Interpreter),
    Native(Code),
}

pub(super) struct Kernel<F> {
    engine: Engine,
    float: PhantomData<F>,
}

impl<F: Float> Kernel<F> {
    /// An output may share its port with an input: each row reads it before writing it.
    pub fn new(
        program: &Program,
        inputs: &[Port],
        outputs: &[Port],
        target: Target,
        vectors: usize,
    ) -> Self {
        assert_eq!(
            program.precision(),
            F::PRECISION,
            "a program runs in the precision it was recorded for"
        );
        assert_eq!((inputs.len(), outputs.len()), (program.inputs(), program.outputs().len()));
        if target.level != Level::Portable {
            // Systems that forbid executable memory get the interpreter.
            if let Ok(code) = Code::new(program, inputs, outputs, target.level, vectors) {
                return Self { engine: Engine::Native(code), float: PhantomData };
            }
        }
        let engine =
            Engine::Interpreted(Interpreter::new(program, inputs, outputs, target.lanes(vectors)));
        Self { engine, float: PhantomData }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn is_native(&self) -> bool {
        matches!(self.engine, Engine::Native(_))
    }

    /// Runs the program on `rows` rows, and leaves each stream at the row after them.
    ///
    /// # Safety
    /// `frame` and each of the next `rows` rows of every stream must hold all that the kernel's
    /// ports name, and nothing else may be using what the output ports name.
    pub unsafe fn run(&self, frame: &mut [F], streams: &mut [Stream], rows: usize) {
        thread_local! {
            static SCRATCH: RefCell<Aligned> = RefCell::default();
        }
        SCRATCH.with_borrow_mut(|scratch| match &self.engine {
            // SAFETY: the caller vouches for the frame and the streams.
            Engine::Interpreted(interpreter) => unsafe {
                interpreter.run(frame, streams, rows, scratch)
            },
            // SAFETY: as above, and `Target::new` checked that the CPU has the instructions.
            Engine::Native(code) => unsafe {
                code.run(frame.as_mut_ptr().cast(), streams, rows, scratch)
            },
        });
    }
}
