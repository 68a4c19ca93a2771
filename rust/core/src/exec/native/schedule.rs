//! Orders instructions so that independent work fills the waits of the longest chain.
//!
//! The CPU does the same, but sees only a hundred or so instructions ahead.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::instruction::{Action, Instruction, Pairwise};
use crate::num::{Binary, Unary};

/// An instruction, and the interleaved vector that it works on.
pub(super) type Issue = (Instruction, usize);

#[derive(Clone, Copy)]
enum Unit {
    Divider,
    Adder,
    Multiplier,
}

/// In half cycles, as tuned on Zen 3. The waits are shorter than the real ones: the CPU hides the
/// rest, and planning for all of them keeps more values alive than there are registers.
struct Cost {
    unit: Unit,
    busy: usize,
    wait: usize,
}

fn cost(action: Action) -> Cost {
    let (unit, busy, wait) = match action {
        Action::Pairwise(Pairwise::Arithmetic(Binary::Div)) | Action::Unary(Unary::Sqrt) => {
            (Unit::Divider, 5, 13)
        }
        Action::Fused { .. } => (Unit::Multiplier, 1, 4),
        Action::Pairwise(Pairwise::Arithmetic(Binary::Mul)) => (Unit::Multiplier, 1, 6),
        Action::Spread(_) => (Unit::Adder, 0, 8),
        Action::Select(_) => (Unit::Adder, 2, 5),
        Action::Pairwise(Pairwise::Arithmetic(Binary::Add | Binary::Sub)) => (Unit::Adder, 2, 4),
        Action::Blend | Action::Pairwise(Pairwise::Mask(_) | Pairwise::Min | Pairwise::Max) => {
            (Unit::Multiplier, 1, 1)
        }
        _ => (Unit::Adder, 1, 1),
    };
    Cost { unit, busy, wait }
}

/// For each instruction: those that read its result, and how many results it reads.
fn dependencies(instructions: &[Instruction], values: usize) -> (Vec<Vec<usize>>, Vec<usize>) {
    let mut maker = vec![None::<usize>; values];
    let (mut readers, mut missing) = (vec![Vec::new(); instructions.len()], Vec::new());
    for (at, instruction) in instructions.iter().enumerate() {
        let makers = instruction.arguments().iter().filter_map(|&id| maker[id as usize]);
        missing.push(makers.map(|maker| readers[maker].push(at)).count());
        if !instruction.action.stores() {
            maker[instruction.result as usize] = Some(at);
        }
    }
    (readers, missing)
}

/// Simulates the CPU on `copies` vectors. Each free unit takes the ready instruction that stands
/// first in the program, which keeps few values alive.
pub(super) fn reorder(instructions: &[Instruction], values: usize, copies: usize) -> Vec<Issue> {
    let (readers, missing) = dependencies(instructions, values);
    // Each vector trails the last by so many instructions, so that they need different units.
    let stagger = (instructions.len() / 60).max(5);
    let unblocked = (0..instructions.len()).filter(|&at| missing[at] == 0);
    let mut waiting: BinaryHeap<_> =
        unblocked.flat_map(|at| (0..copies).map(move |copy| Reverse((0, at, copy)))).collect();
    let (mut missing, mut earliest) =
        (vec![missing; copies], vec![vec![0; instructions.len()]; copies]);
    let mut units: [(usize, BinaryHeap<_>); 3] = Default::default();
    let mut order = Vec::with_capacity(instructions.len() * copies);
    for now in 0.. {
        while let Some(&Reverse((_, at, copy))) = waiting.peek().filter(|next| next.0.0 <= now) {
            waiting.pop();
            let action = instructions[at].action;
            let rank = if action.stores() { 0 } else { at + copy * stagger };
            units[cost(action).unit as usize].1.push(Reverse((rank, at, copy)));
        }
        for (free_from, ready) in units.iter_mut().filter(|(free_from, _)| *free_from <= now) {
            let Some(Reverse((_, at, copy))) = ready.pop() else { continue };
            let Cost { busy, wait, .. } = cost(instructions[at].action);
            order.push((instructions[at], copy));
            *free_from = now + busy;
            for &reader in &readers[at] {
                earliest[copy][reader] = (now + wait).max(earliest[copy][reader]);
                missing[copy][reader] -= 1;
                if missing[copy][reader] == 0 {
                    waiting.push(Reverse((earliest[copy][reader], reader, copy)));
                }
            }
        }
        if order.len() == instructions.len() * copies {
            break;
        }
    }
    order
}
