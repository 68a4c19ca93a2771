//! Runs a program on any CPU, an operation at a time over an array of lanes.

use super::aligned::Aligned;
use super::port::{Port, Stream};
use crate::num::{Float, Id, Lanes, Op, Program, Real};

/// Enough lanes to hide both the dispatch and the latency of an operation.
pub(super) const LANES: usize = 16;

pub(super) struct Interpreter {
    /// Each operation, with registers for its arguments, and the register of its result.
    steps: Vec<(Op, Id)>,
    /// The leading steps are the constants, which keep their registers.
    constants: usize,
    registers: usize,
    inputs: Vec<Port>,
    outputs: Vec<(Port, Id)>,
    lanes: usize,
}

impl Interpreter {
    pub fn new(program: &Program, inputs: &[Port], outputs: &[Port], lanes: usize) -> Self {
        let ops = program.ops();
        let mut last_use = vec![0; ops.len()];
        for (id, op) in ops.iter().enumerate() {
            op.arguments().iter().for_each(|&argument| last_use[argument as usize] = id);
        }
        let (constants, computed): (Vec<_>, Vec<_>) =
            (0..ops.len()).partition(|&id| matches!(ops[id], Op::Constant(_)));
        for id in constants.iter().copied().chain(program.outputs().iter().map(|&id| id as usize)) {
            last_use[id] = usize::MAX;
        }
        let (mut steps, mut register, mut free, mut registers) =
            (Vec::new(), vec![0; ops.len()], Vec::new(), 0);
        for &id in constants.iter().chain(&computed) {
            for &argument in ops[id].arguments() {
                if last_use[argument as usize] == id {
                    last_use[argument as usize] = usize::MAX;
                    free.push(register[argument as usize]);
                }
            }
            register[id] = free.pop().unwrap_or_else(|| {
                registers += 1;
                registers - 1
            });
            steps.push((ops[id].renamed(|argument| register[argument as usize]), register[id]));
        }
        let results = program.outputs().iter().map(|&id| register[id as usize]);
        Self {
            steps,
            constants: constants.len(),
            registers: registers as usize,
            inputs: inputs.to_vec(),
            outputs: outputs.iter().copied().zip(results).collect(),
            lanes,
        }
    }

    /// # Safety
    /// As for [`super::kernel::Kernel::run`].
    pub unsafe fn run<F: Float>(
        &self,
        frame: &mut [F],
        streams: &mut [Stream],
        rows: usize,
        scratch: &mut Aligned,
    ) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.lanes.is_multiple_of(LANES) {
                self.run_in_groups::<F, LANES>(frame, streams, rows, scratch);
            } else {
                self.run_in_groups::<F, 1>(frame, streams, rows, scratch);
            }
        }
    }

    /// # Safety
    /// As for `run`, and `N` divides the number of lanes.
    unsafe fn run_in_groups<F: Float, const N: usize>(
        &self,
        frame: &mut [F],
        streams: &mut [Stream],
        rows: usize,
        scratch: &mut Aligned,
    ) {
        let registers: &mut [Lanes<F, N>] =
            bytemuck::cast_slice_mut(scratch.first::<F>(self.registers * N));
        let frame = frame.as_mut_ptr();
        let mut skipped = 0;
        for _ in 0..rows {
            for first_lane in (0..self.lanes).step_by(N) {
                let address = |port: Port| match port {
                    Port::Frame(index) => frame.wrapping_add(index * self.lanes + first_lane),
                    Port::Lanes { stream, index } => streams[stream]
                        .row
                        .cast::<F>()
                        .wrapping_add(index * self.lanes + first_lane),
                    Port::Shared { stream, index } => {
                        streams[stream].row.cast::<F>().wrapping_add(index)
                    }
                };
                // SAFETY: the caller vouches for every port; lanes have the alignment of `F`.
                let load = |index: u32| unsafe {
                    match self.inputs[index as usize] {
                        port @ Port::Shared { .. } => Lanes([*address(port); N]),
                        port => *address(port).cast(),
                    }
                };
                for &(op, result) in &self.steps[skipped..] {
                    registers[result as usize] = Real::apply(op, load, |id| registers[id as usize]);
                }
                skipped = self.constants;
                for &(port, result) in &self.outputs {
                    // SAFETY: as for the loads.
                    unsafe { *address(port).cast() = registers[result as usize] };
                }
            }
            streams
                .iter_mut()
                .for_each(|stream| stream.row = stream.row.wrapping_add(stream.stride));
        }
    }
}
