//! Orders instructions so that independent work fills the waits of the longest chain.
//!
//! The CPU does the same, but sees only a hundred or so instructions ahead.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::instruction::{Action, Instruction, Pairwise};
use crate::num::{Binary, Unary};

/// Time is counted in the slots of a CPU that starts this many instructions a cycle.
const SLOTS_PER_CYCLE: usize = 2;

fn latency_in_cycles(action: Action) -> usize {
    match action {
        Action::Pairwise(Pairwise::Arithmetic(Binary::Div)) | Action::Unary(Unary::Sqrt) => 14,
        Action::Select(_) => 6,
        Action::Fused { .. } => 4,
        Action::Pairwise(Pairwise::Arithmetic(Binary::Mul)) => 3,
        _ => 2,
    }
}

/// Simulates the CPU, always taking the ready instruction that stands first in the program. That
/// keeps few values alive. Each instruction will be issued `copies` times.
pub(super) fn reorder(
    instructions: Vec<Instruction>,
    values: usize,
    copies: usize,
) -> Vec<Instruction> {
    let slots: f64 = std::env::var("TUNE_S").map_or(SLOTS_PER_CYCLE as f64, |k| k.parse().unwrap());
    let mut computed = vec![false; values];
    let mut readers = vec![Vec::new(); values];
    let mut missing = vec![0; instructions.len()];
    for (at, instruction) in instructions.iter().enumerate() {
        for &argument in instruction.arguments().iter().filter(|&&id| computed[id as usize]) {
            readers[argument as usize].push(at);
            missing[at] += 1;
        }
        computed[instruction.result as usize] |= !matches!(instruction.action, Action::Store(_));
    }

    let mut earliest = vec![0; instructions.len()];
    let mut ready: BinaryHeap<_> =
        (0..instructions.len()).filter(|&at| missing[at] == 0).map(Reverse).collect();
    let mut waiting: BinaryHeap<Reverse<(usize, usize)>> = BinaryHeap::new();
    let (mut order, mut now) = (Vec::with_capacity(instructions.len()), 0);
    while order.len() < instructions.len() {
        while let Some(&Reverse((time, at))) =
            waiting.peek().filter(|next| next.0.0 <= now || ready.is_empty())
        {
            now = now.max(time);
            waiting.pop();
            ready.push(Reverse(at));
        }
        let Reverse(at) = ready.pop().expect("programs have no cycles");
        let instruction = instructions[at];
        order.push(instruction);
        if !matches!(instruction.action, Action::Store(_)) {
            let done = now + (latency_in_cycles(instruction.action) as f64 * slots) as usize;
            now += copies;
            for &reader in &readers[instruction.result as usize] {
                earliest[reader] = done.max(earliest[reader]);
                missing[reader] -= 1;
                if missing[reader] == 0 {
                    waiting.push(Reverse((earliest[reader], reader)));
                }
            }
        }
    }
    order
}
