//! Applies a program to each element of some slices.

use std::sync::OnceLock;

use super::kernel::{Kernel, Target};
use super::level::Level;
use super::port::{Port, Stream};
use crate::num::{Float, Program};

/// An elementwise function. The program's inputs are `scalars` values that all elements share, an
/// element of each slice that is read, and an element of each of the first `updated` slices that
/// are written. Its outputs are an element of each slice that is written.
pub struct Map<F> {
    /// What depends on the scalars alone, computed once a call.
    prelude: Kernel<F>,
    hoisted: usize,
    scalars: usize,
    body: Program,
    reads: usize,
    target: Target,
    single: OnceLock<Kernel<F>>,
    interleaved: OnceLock<Kernel<F>>,
}

impl<F: Float> Map<F> {
    pub fn new(program: &Program, scalars: usize, updated: usize) -> Self {
        Self::at_level(program, scalars, updated, Level::current())
    }

    pub fn at_level(program: &Program, scalars: usize, updated: usize, level: Level) -> Self {
        assert!(updated <= program.outputs().len() && scalars + updated <= program.inputs());
        let (prelude, body) = program.hoist(scalars);
        let (target, hoisted) = (Target::new::<F>(level, program), prelude.outputs().len());
        let inputs: Vec<_> = (0..scalars).map(|index| Port::Shared { stream: 0, index }).collect();
        let outputs: Vec<_> = (0..hoisted).map(Port::Frame).collect();
        Self {
            prelude: Kernel::new(&prelude, &inputs, &outputs, target, 0),
            hoisted,
            scalars,
            body,
            reads: program.inputs() - scalars - updated,
            target,
            single: OnceLock::new(),
            interleaved: OnceLock::new(),
        }
    }

    /// The slices have one length. Multiples of 16 run fastest.
    pub fn run(&self, scalars: &[F], reads: &[&[F]], writes: &mut [&mut [F]]) {
        assert_eq!(
            (scalars.len(), reads.len(), writes.len()),
            (self.scalars, self.reads, self.body.outputs().len())
        );
        let length = writes.first().map_or(0, |slice| slice.len());
        assert!(
            reads.iter().all(|slice| slice.len() == length)
                && writes.iter().all(|slice| slice.len() == length)
        );

        let mut hoisted = vec![F::default(); self.hoisted];
        // SAFETY: the prelude reads `scalars` values and writes `hoisted` ones, in a single lane.
        unsafe { self.prelude.run(&mut hoisted, &mut [Stream::reading(scalars, 0)], 1) };

        let vector = self.target.vector;
        let mut done = 0;
        for vectors in [self.target.vectors, 1] {
            let rows = (length - done) / (vectors * vector);
            let (reads, writes) = (
                reads.iter().map(|slice| &slice[done..]),
                writes.iter_mut().map(|slice| &mut slice[done..]),
            );
            self.run_rows(vectors, rows, &hoisted, reads, writes);
            done += rows * vectors * vector;
        }
        if done < length {
            let mut padded = Vec::with_capacity((reads.len() + writes.len()) * vector);
            for slice in reads.iter().copied().chain(writes.iter().map(|slice| &**slice)) {
                padded.extend((done..done + vector).map(|at| slice[at.min(length - 1)]));
            }
            let (padded_reads, padded_writes) = padded.split_at_mut(reads.len() * vector);
            self.run_rows(
                1,
                1,
                &hoisted,
                padded_reads.chunks(vector),
                padded_writes.chunks_mut(vector),
            );
            for (slice, padded) in writes.iter_mut().zip(padded_writes.chunks(vector)) {
                slice[done..].copy_from_slice(&padded[..length - done]);
            }
        }
    }

    fn run_rows<'a>(
        &self,
        vectors: usize,
        rows: usize,
        hoisted: &[F],
        reads: impl Iterator<Item = &'a [F]>,
        writes: impl Iterator<Item = &'a mut [F]>,
    ) {
        if rows == 0 {
            return;
        }
        let lanes = self.target.lanes(vectors);
        let mut streams = Vec::with_capacity(1 + self.reads + self.body.outputs().len());
        streams.push(Stream::reading(hoisted, 0));
        streams.extend(reads.map(|slice| Stream::reading(&slice[..rows * lanes], lanes)));
        streams.extend(writes.map(|slice| Stream::writing(&mut slice[..rows * lanes], lanes)));
        let kernel = if vectors == 1 { &self.single } else { &self.interleaved };
        // SAFETY: `run` passes a slice per port, each was cut to `rows` rows above, and those that
        // are written are borrowed exclusively.
        unsafe { kernel.get_or_init(|| self.compile(vectors)).run(&mut [], &mut streams, rows) };
    }

    fn compile(&self, vectors: usize) -> Kernel<F> {
        let slice = |at: usize| Port::Lanes { stream: 1 + at, index: 0 };
        let hoisted = (0..self.hoisted).map(|index| Port::Shared { stream: 0, index });
        let inputs: Vec<_> =
            hoisted.chain((0..self.body.inputs() - self.hoisted).map(slice)).collect();
        let outputs: Vec<_> =
            (0..self.body.outputs().len()).map(|at| slice(self.reads + at)).collect();
        Kernel::new(&self.body, &inputs, &outputs, self.target, vectors)
    }
}
