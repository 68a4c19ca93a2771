//! Compiles a program to x86-64 or AArch64 vector code: choose instructions, order them, give them
//! registers, encode them.

mod allocate;
mod encoder;
mod instruction;
mod neon;
mod pack;
mod schedule;
mod x86;

use memmap2::{Mmap, MmapMut};

use self::allocate::Allocator;
use self::encoder::{Encoder, Shape};
use self::instruction::{Instruction, Source};
use self::neon::Neon;
use self::x86::X86;
use super::aligned::Aligned;
use super::level::Level;
use super::port::{Port, Stream};
use crate::num::Program;

/// The arguments are the frame, the streams, the rows (at least one), the constants and the scratch.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*mut u8, *mut Stream, usize, *const u8, *mut u8);
#[cfg(not(target_arch = "x86_64"))]
type Entry = unsafe extern "C" fn(*mut u8, *mut Stream, usize, *const u8, *mut u8);

pub(super) struct Code {
    text: Mmap,
    constants: Aligned,
    scratch_bytes: usize,
}

/// A program's instructions, and the registers that they are meant for.
struct Selected {
    sources: Vec<Source>,
    instructions: Vec<Instruction>,
    level: Level,
    vector_bytes: usize,
}

impl Selected {
    fn new(
        program: &Program,
        inputs: &[Port],
        outputs: &[Port],
        level: Level,
        vectors: usize,
    ) -> Self {
        let select = |level| instruction::select(program, inputs, outputs, level == Level::Avx512);
        let (sources, instructions) = select(level);
        if vectors == 0 && level != Level::Neon && Level::Avx2.is_available() {
            let (level, vector_bytes) = (Level::Avx2, Level::Avx2.vector_bytes());
            let (sources, plain) = select(level);
            let lanes = vector_bytes / program.precision().pick(4, 8);
            let (sources, instructions) = pack::pack(&sources, &plain, lanes);
            // Moving values between lanes lengthens the chains, so a small saving is none.
            if 5 * instructions.len() < 4 * plain.len() {
                return Self { sources, instructions, level, vector_bytes };
            }
        }
        let vector_bytes = if vectors == 0 { 16 } else { level.vector_bytes() };
        Self { sources, instructions, level, vector_bytes }
    }
}

impl Code {
    /// No vectors means a single lane.
    pub fn new(
        program: &Program,
        inputs: &[Port],
        outputs: &[Port],
        level: Level,
        vectors: usize,
    ) -> std::io::Result<Self> {
        let program = program.expanded();
        let Selected { sources, instructions, level, vector_bytes } =
            Selected::new(&program, inputs, outputs, level, vectors);
        let instructions = schedule::reorder(&instructions, sources.len(), vectors.max(1));
        let shape = Shape { precision: program.precision(), scalar: vectors == 0, vector_bytes };
        let streams = inputs.iter().chain(outputs).map(|port| match *port {
            Port::Frame(_) => 0,
            Port::Lanes { stream, .. } | Port::Shared { stream, .. } => stream + 1,
        });
        let streams = streams.max().unwrap_or(0);
        let encoder: &mut dyn Encoder = match level {
            Level::Neon => &mut Neon::new(shape, streams),
            _ => &mut X86::new(shape, level == Level::Avx512, streams),
        };
        let (constants, scratch_bytes) =
            Allocator::emit(encoder, &sources, &instructions, vectors.max(1));
        let bytes = encoder.close_loop();
        let mut text = MmapMut::map_anon(bytes.len())?;
        text.copy_from_slice(&bytes);
        let text = text.make_exec()?;
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the range is that of a live mapping.
        if !unsafe { clear_cache::clear_cache(text.as_ptr_range().start, text.as_ptr_range().end) }
        {
            return Err(std::io::Error::last_os_error());
        }
        Ok(Self { text, constants, scratch_bytes })
    }

    /// # Safety
    /// As for [`super::kernel::Kernel::run`], on a CPU that has the code's level.
    pub unsafe fn run(
        &self,
        frame: *mut u8,
        streams: &mut [Stream],
        rows: usize,
        scratch: &mut Aligned,
    ) {
        if rows > 0 {
            let scratch = scratch.first::<u8>(self.scratch_bytes).as_mut_ptr();
            // SAFETY: `text` is a whole function of this signature. Besides the caller's ports it
            // touches only the constants and `scratch_bytes` of scratch.
            unsafe {
                let entry = std::mem::transmute::<*const u8, Entry>(self.text.as_ptr());
                entry(frame, streams.as_mut_ptr(), rows, self.constants.as_ptr(), scratch);
            }
        }
    }
}
