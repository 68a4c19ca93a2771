//! Gives values registers while emitting instructions.
//!
//! When registers run out, the value whose next use is furthest away goes to memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::encoder::{Address, Base, Encoder, MASK_REGISTER, Operand, Product, Register};
use super::instruction::{Action, Instruction, Pairwise, Source};
use super::schedule::Issue;
use crate::exec::aligned::Aligned;
use crate::exec::port::Port;
use crate::num::{Id, Precision};

/// One vector's copy of a value of the program.
type Value = usize;

const NEVER: usize = usize::MAX;

#[derive(Clone, Copy)]
struct Whereabouts {
    register: Option<Register>,
    memory: Option<Address>,
    next_use: usize,
}

pub(super) struct Allocator<'a> {
    encoder: &'a mut dyn Encoder,
    sources: &'a [Source],
    copies: usize,
    values: Vec<Whereabouts>,
    occupants: Vec<Option<Value>>,
    /// The inputs, by the address that a store could overwrite.
    inputs: FxHashMap<Address, Vec<Value>>,
    /// The lowest offset comes first, as it has the shortest address.
    free_scratch: BinaryHeap<Reverse<usize>>,
    scratch_bytes: usize,
    /// The step being emitted. Its arguments' `next_use` equals it.
    now: usize,
}

impl<'a> Allocator<'a> {
    /// Emits the instructions. Returns the constants that they read and the scratch that they need.
    pub fn emit(
        encoder: &'a mut dyn Encoder,
        sources: &'a [Source],
        instructions: &[Issue],
        copies: usize,
    ) -> (Aligned, usize) {
        let mut allocator = Self {
            occupants: vec![None; encoder.registers()],
            encoder,
            sources,
            copies,
            values: vec![
                Whereabouts { register: None, memory: None, next_use: NEVER };
                sources.len() * copies
            ],
            inputs: FxHashMap::default(),
            free_scratch: BinaryHeap::new(),
            scratch_bytes: 0,
            now: 0,
        };
        let constants = allocator.place_sources();
        let later_uses = allocator.find_uses(instructions);
        for (now, later_uses) in later_uses.iter().enumerate() {
            allocator.now = now;
            allocator.step(&instructions[now].0, instructions[now].1, later_uses);
        }
        (constants, allocator.scratch_bytes)
    }

    fn value(&self, id: Id, copy: usize) -> Value {
        let shared = matches!(
            self.sources[id as usize],
            Source::Constant(_) | Source::Port(Port::Shared { .. })
        );
        id as usize * self.copies + if shared { 0 } else { copy }
    }

    fn address(&self, port: Port, copy: usize) -> Address {
        let (single, value_bytes) =
            (self.encoder.shape().scalar, self.encoder.shape().value_bytes());
        let bytes = if single { value_bytes } else { self.encoder.shape().vector_bytes };
        let lanes = |base, index: usize| Address {
            base,
            offset: (index * self.copies + copy) * bytes,
            single,
        };
        match port {
            Port::Frame(index) => lanes(Base::Frame, index),
            Port::Lanes { stream, index } => lanes(Base::Stream(stream), index),
            Port::Shared { stream, index } => {
                Address { base: Base::Stream(stream), offset: index * value_bytes, single: true }
            }
        }
    }

    /// A single job's values from `port` on: where the vector starts, and where each value is.
    fn run_from(&self, port: Port) -> (Address, Vec<Address>) {
        let lanes = self.encoder.shape().vector_bytes / self.encoder.shape().value_bytes();
        let each: Vec<_> = (0..lanes).map(|lane| self.address(port.after(lane), 0)).collect();
        (Address { single: false, ..each[0] }, each)
    }

    fn place_sources(&mut self) -> Aligned {
        let (mut constants, mut offset, shape) = (Aligned::default(), 0, self.encoder.shape());
        let mut constant = |value: f64, first_lane: usize| {
            let vector = &mut constants.first::<u8>(offset + shape.vector_bytes)[offset..];
            match shape.precision {
                Precision::Single => {
                    bytemuck::cast_slice_mut(vector)[first_lane..].fill(value as f32)
                }
                Precision::Double => bytemuck::cast_slice_mut(vector)[first_lane..].fill(value),
            }
            offset += shape.vector_bytes;
            Some(Address {
                base: Base::Constants,
                offset: offset - shape.vector_bytes,
                single: false,
            })
        };
        for (id, &source) in self.sources.iter().enumerate() {
            match source {
                Source::Constant(value) => {
                    self.values[id * self.copies].memory = constant(value, 0)
                }
                // A blend reads the sign.
                Source::LanesFrom(lane) => self.values[id].memory = constant(-0.0, lane),
                Source::Run(port) => {
                    let (vector, each) = self.run_from(port);
                    self.values[id].memory = Some(vector);
                    each.into_iter().for_each(|at| self.inputs.entry(at).or_default().push(id));
                }
                Source::Port(port) => {
                    for copy in 0..self.copies {
                        let (value, address) =
                            (self.value(id as Id, copy), self.address(port, copy));
                        self.values[value].memory = Some(address);
                        self.inputs.entry(address).or_default().push(value);
                    }
                }
                Source::Computed => {}
            }
        }
        constants
    }

    /// Sets each value's first use. Returns, for each step, when its arguments are used again.
    fn find_uses(&mut self, instructions: &[Issue]) -> Vec<[usize; 4]> {
        let mut later_uses = vec![[NEVER; 4]; instructions.len()];
        for (now, later_uses) in later_uses.iter_mut().enumerate().rev() {
            let (arguments, copy) = (instructions[now].0.arguments(), instructions[now].1);
            for (later, &id) in later_uses.iter_mut().zip(arguments) {
                *later = self.values[self.value(id, copy)].next_use;
            }
            for &id in arguments {
                let value = self.value(id, copy);
                self.values[value].next_use = now;
            }
        }
        later_uses
    }

    fn step(&mut self, instruction: &Instruction, copy: usize, later_uses: &[usize; 4]) {
        let mut arguments = [0; 4];
        for (argument, &id) in arguments.iter_mut().zip(instruction.arguments()) {
            *argument = self.value(id, copy);
        }
        let [a, b, c, d] = arguments;
        let uses = arguments.into_iter().zip(*later_uses).take(instruction.arguments().len());
        // A register whose value dies in this step can take the result.
        let dying = |this: &Self| {
            uses.clone()
                .find_map(|(value, later)| this.values[value].register.filter(|_| later == NEVER))
        };
        let result = |this: &mut Self| dying(this).unwrap_or_else(|| this.spare_register());
        let register = match instruction.action {
            Action::Pairwise(op) => {
                let commutes = matches!(op, Pairwise::Arithmetic(op) if op.commutes());
                let (a, b) =
                    if commutes && self.values[a].register.is_none() { (b, a) } else { (a, b) };
                let (a, b, result) = (self.register(a), self.operand(b), result(self));
                self.encoder.pairwise(op, result, a, b);
                Some(result)
            }
            Action::Unary(op) => {
                let (a, result) = (self.register(a), result(self));
                self.encoder.unary(op, result, a);
                Some(result)
            }
            Action::Select(compare) => {
                let (left, right) = (self.register(a), self.operand(b));
                self.encoder.pairwise(Pairwise::Mask(compare), MASK_REGISTER, left, right);
                let (no, yes, result) = (self.register(d), self.operand(c), result(self));
                self.encoder.blend(result, MASK_REGISTER, yes, no);
                Some(result)
            }
            Action::Blend => {
                let (mask, no, yes, result) =
                    (self.register(a), self.register(c), self.operand(b), result(self));
                self.encoder.blend(result, mask, yes, no);
                Some(result)
            }
            Action::Fused { negate_product, negate_term } => {
                Some(self.fused([a, b, c], later_uses, (negate_product, negate_term)))
            }
            Action::Spread(lane) => {
                let mut address = self.in_memory(a);
                address.offset += lane * self.encoder.shape().value_bytes();
                let result = result(self);
                self.encoder.load(result, Operand::Memory(Address { single: true, ..address }));
                Some(result)
            }
            Action::Store(port) => {
                let address = self.address(port, copy);
                self.store(address, &[address], a);
                None
            }
            Action::StoreRun(port) => {
                let (vector, each) = self.run_from(port);
                self.store(vector, &each, a);
                None
            }
        };
        for (value, later) in uses {
            self.values[value].next_use = later;
            if later == NEVER {
                self.release(value);
            }
        }
        if let Some(register) = register {
            self.occupy(register, self.value(instruction.result, copy));
        }
    }

    /// The instruction overwrites one of its arguments: a dying one if possible, else a copy.
    fn fused(
        &mut self,
        arguments: [Value; 3],
        later_uses: &[usize; 4],
        negate: (bool, bool),
    ) -> Register {
        let in_register = arguments.map(|value| self.values[value].register);
        let mut overwritable = if self.encoder.overwrites_factors() { 0..3 } else { 2..3 };
        let dying =
            overwritable.clone().find(|&at| in_register[at].is_some() && later_uses[at] == NEVER);
        let overwritten =
            dying.or_else(|| overwritable.find(|&at| in_register[at].is_none())).unwrap_or(2);
        let (mut second, mut third) = ((overwritten + 1) % 3, (overwritten + 2) % 3);
        if in_register[second].is_none() {
            (second, third) = (third, second);
        }
        let product = match (overwritten, second) {
            (2, _) => Product::SecondByThird,
            (_, 2) => Product::ResultByThird,
            _ => Product::ResultBySecond,
        };
        let (second, third) = (self.register(arguments[second]), self.operand(arguments[third]));
        let result = dying.and_then(|at| in_register[at]).unwrap_or_else(|| {
            let copy = self.spare_register();
            self.encoder.load(copy, self.location(arguments[overwritten]));
            copy
        });
        self.encoder.fused(product, negate, result, second, third);
        result
    }

    /// Rescues the inputs that stand at the `overwritten` addresses and are still needed.
    fn store(&mut self, address: Address, overwritten: &[Address], value: Value) {
        let source = self.register(value);
        for at in overwritten {
            for input in self.inputs.remove(at).unwrap_or_default() {
                let Whereabouts { memory, next_use, .. } = self.values[input];
                if next_use != NEVER && memory.is_some_and(|place| place.base == at.base) {
                    self.register(input);
                    self.values[input].memory = None;
                }
            }
        }
        self.encoder.store(address, source);
    }

    fn location(&self, value: Value) -> Operand {
        let Whereabouts { register, memory, .. } = self.values[value];
        register
            .map(Operand::Register)
            .or(memory.map(Operand::Memory))
            .expect("a live value is somewhere")
    }

    fn operand(&mut self, value: Value) -> Operand {
        match self.location(value) {
            Operand::Memory(Address { single: true, .. }) => {
                Operand::Register(self.register(value))
            }
            operand => operand,
        }
    }

    fn register(&mut self, value: Value) -> Register {
        self.values[value].register.unwrap_or_else(|| {
            let register = self.spare_register();
            self.encoder.load(register, self.location(value));
            self.occupy(register, value);
            register
        })
    }

    fn occupy(&mut self, register: Register, value: Value) {
        self.occupants[register as usize] = Some(value);
        self.values[value].register = Some(register);
    }

    fn release(&mut self, value: Value) {
        if let Some(register) = self.values[value].register.take() {
            self.occupants[register as usize] = None;
        }
        if let Some(Address { base: Base::Scratch, offset, .. }) = self.values[value].memory.take()
        {
            self.free_scratch.push(Reverse(offset));
        }
    }

    /// Never takes the register of an argument of the current step, whose distance is zero.
    fn spare_register(&mut self) -> Register {
        if let Some(free) = self.occupants.iter().position(Option::is_none) {
            return free as Register;
        }
        let merit = |&value: &Value| {
            let Whereabouts { memory, next_use, .. } = self.values[value];
            // A value that is in memory already needs no store.
            (next_use - self.now) * if memory.is_some() { 6 } else { 1 }
        };
        let victim = self
            .occupants
            .iter()
            .flatten()
            .copied()
            .max_by_key(merit)
            .expect("every register is taken");
        self.in_memory(victim);
        let register = self.values[victim].register.take().expect("the victim has a register");
        self.occupants[register as usize] = None;
        register
    }

    fn in_memory(&mut self, value: Value) -> Address {
        self.values[value].memory.unwrap_or_else(|| {
            let Reverse(offset) = self.free_scratch.pop().unwrap_or(Reverse(self.scratch_bytes));
            self.scratch_bytes = self.scratch_bytes.max(offset + self.encoder.shape().vector_bytes);
            let address = Address { base: Base::Scratch, offset, single: false };
            let register = self.register(value);
            self.encoder.store(address, register);
            self.values[value].memory = Some(address);
            address
        })
    }
}
