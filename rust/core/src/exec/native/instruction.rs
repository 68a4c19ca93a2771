//! Chooses an instruction for each operation of an expanded program.

use rustc_hash::FxHashMap;

use crate::exec::port::Port;
use crate::num::{Binary, Compare, Id, Op, Program, Unary};

/// Instructions of the form `result = a op b`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Pairwise {
    Arithmetic(Binary),
    Xor,
    Or,
    /// `!a & b`.
    AndNot,
    /// All ones where the comparison holds.
    Mask(Compare),
    /// `a < b ? a : b`.
    Min,
    /// `a > b ? a : b`.
    Max,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Pairwise(Pairwise),
    Unary(Unary),
    Fused {
        negate_product: bool,
        negate_term: bool,
    },
    /// Compares and chooses, through a mask register.
    Select(Compare),
    /// `[mask, yes, no]`.
    Blend,
    /// Copies this lane to all.
    Spread(usize),
    Store(Port),
    /// Stores a single job's lanes at this port and the next ones.
    StoreRun(Port),
}

impl Action {
    pub fn stores(self) -> bool {
        matches!(self, Self::Store(_) | Self::StoreRun(_))
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Instruction {
    pub action: Action,
    /// The value that it makes, or stores.
    pub result: Id,
    arguments: [Id; 4],
    arity: usize,
}

impl Instruction {
    pub fn new(action: Action, result: Id, given: &[Id]) -> Self {
        let mut arguments = [0; 4];
        arguments[..given.len()].copy_from_slice(given);
        Self { action, result, arguments, arity: given.len() }
    }

    pub fn arguments(&self) -> &[Id] {
        &self.arguments[..self.arity]
    }
}

/// Where a value comes from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    Constant(f64),
    /// The mask that chooses this lane and all later ones.
    LanesFrom(usize),
    Port(Port),
    /// A single job's values at this port and the next ones, a lane each.
    Run(Port),
    Computed,
}

/// The source of each value, and the instructions in program order, each store after its value.
///
/// Without mask registers a comparison is a value like any other, which selects share.
pub(super) fn select(
    program: &Program,
    inputs: &[Port],
    outputs: &[Port],
    mask_registers: bool,
) -> (Vec<Source>, Vec<Instruction>) {
    let ops = program.ops();
    let sign_bit = ops.len() as Id;
    let source = |op: &Op| match *op {
        Op::Constant(bits) => Source::Constant(f64::from_bits(bits)),
        Op::Input(index) => Source::Port(inputs[index as usize]),
        _ => Source::Computed,
    };
    let mut sources: Vec<_> = ops.iter().map(source).chain([Source::Constant(-0.0)]).collect();
    let unsigned = |id: Id| match ops[id as usize] {
        Op::Unary(Unary::Neg, [inner]) => (inner, true),
        _ => (id, false),
    };

    // Backwards, to leave out the negations that fused instructions absorb.
    let mut needed = vec![false; sources.len()];
    program.outputs().iter().for_each(|&id| needed[id as usize] = true);
    let mut instructions = Vec::new();
    for id in (0..ops.len() as Id).rev() {
        let new = |action, arguments: &[Id]| Instruction::new(action, id, arguments);
        let instruction = match ops[id as usize] {
            _ if !needed[id as usize] => continue,
            Op::Input(_) | Op::Constant(_) => continue,
            Op::Unary(Unary::Neg, [a]) => new(Action::Pairwise(Pairwise::Xor), &[a, sign_bit]),
            Op::Unary(op, ids) => new(Action::Unary(op), &ids),
            Op::Binary(op, ids) => new(Action::Pairwise(Pairwise::Arithmetic(op)), &ids),
            Op::MulAdd(ids) => {
                let [(a, minus_a), (b, minus_b), (c, negate_term)] = ids.map(unsigned);
                new(Action::Fused { negate_product: minus_a != minus_b, negate_term }, &[a, b, c])
            }
            Op::Select(Compare::Lt, [a, b, yes, no])
                if unsigned(a).0 == unsigned(b).0 && [(a, b), (b, a)].contains(&(yes, no)) =>
            {
                // Plus or minus an absolute value.
                let op = if yes == a { Pairwise::Or } else { Pairwise::AndNot };
                new(Action::Pairwise(op), &[sign_bit, unsigned(a).0])
            }
            Op::Select(Compare::Lt, [a, b, yes, no]) if (yes, no) == (a, b) => {
                new(Action::Pairwise(Pairwise::Min), &[a, b])
            }
            Op::Select(Compare::Lt, [a, b, yes, no]) if (yes, no) == (b, a) => {
                new(Action::Pairwise(Pairwise::Max), &[b, a])
            }
            Op::Select(compare, ids) => new(Action::Select(compare), &ids),
        };
        instruction.arguments().iter().for_each(|&argument| needed[argument as usize] = true);
        instructions.push(instruction);
    }
    instructions.reverse();
    let stores = outputs.iter().zip(program.outputs());
    instructions
        .extend(stores.map(|(&port, &id)| Instruction::new(Action::Store(port), id, &[id])));
    instructions.sort_by_key(|instruction| instruction.result);
    if !mask_registers {
        instructions = with_masks_as_values(instructions, &mut sources);
    }
    (sources, instructions)
}

fn with_masks_as_values(
    instructions: Vec<Instruction>,
    sources: &mut Vec<Source>,
) -> Vec<Instruction> {
    let (mut masks, mut split) = (FxHashMap::default(), Vec::new());
    for instruction in instructions {
        let Action::Select(compare) = instruction.action else {
            split.push(instruction);
            continue;
        };
        let [left, right, yes, no] = instruction.arguments;
        let mask = *masks.entry((compare, left, right)).or_insert_with(|| {
            let mask = sources.len() as Id;
            sources.push(Source::Computed);
            split.push(Instruction::new(
                Action::Pairwise(Pairwise::Mask(compare)),
                mask,
                &[left, right],
            ));
            mask
        });
        // Bit operations run on more of the CPU's units than a blend does.
        let is_zero = |id: Id| matches!(sources[id as usize], Source::Constant(value) if value.to_bits() == 0);
        let new =
            |action, arguments: &[Id]| Instruction::new(action, instruction.result, arguments);
        split.push(match (is_zero(yes), is_zero(no)) {
            (_, true) => new(Action::Pairwise(Pairwise::Arithmetic(Binary::BitAnd)), &[mask, yes]),
            (true, _) => new(Action::Pairwise(Pairwise::AndNot), &[mask, no]),
            _ => new(Action::Blend, &[mask, yes, no]),
        });
    }
    split
}
