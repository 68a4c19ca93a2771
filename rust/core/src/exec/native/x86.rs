//! Encodes the few vector instructions that kernels use, as VEX (AVX2) or EVEX (AVX-512).

use super::encoder::{Address, Base, Encoder, MASK_REGISTER, Operand, Product, Register, Shape};
use super::instruction::Pairwise;
use crate::num::{Binary, Compare, Unary};

/// The implied prefix (none, 66, F3, F2), the opcode map (0F, 0F38, 0F3A) and the opcode.
#[derive(Clone, Copy)]
struct Opcode(u8, u8, u8);

const EVEX_MASK: u8 = 1;
/// The lowest opcode of a fused multiplication.
const FUSED: u8 = 0x98;

const RAX: u8 = 0;
const RBX: u8 = 3;
/// The general registers that hold the rows of the first streams. The first few need no saving.
const STREAM_REGISTERS: [u8; 8] = [9, 10, 11, RBX, 5, 13, 14, 15];
const SCRATCH_STREAM_REGISTERS: usize = 3;

/// The bytes that a one-byte displacement spans under VEX.
const WINDOW: usize = 256;
/// Index registers, and the number of windows that each holds.
const WINDOW_REGISTERS: [(u8, usize); 2] = [(RBX, 1), (RAX, 3)];

pub(super) struct X86 {
    bytes: Vec<u8>,
    evex: bool,
    shape: Shape,
    streams: usize,
    /// Whether the frame, the constants and the scratch are reached through windows. That saves a
    /// sixth of the bytes, which keeps long loops in the CPU's cache of decoded instructions.
    windowed: bool,
    /// The stream whose row `rax` points at.
    stream_in_rax: Option<usize>,
}

impl X86 {
    pub fn new(shape: Shape, evex: bool, streams: usize) -> Self {
        let windowed = !evex && streams <= SCRATCH_STREAM_REGISTERS;
        Self { bytes: Vec::new(), evex, shape, streams, windowed, stream_in_rax: None }
    }

    /// A 64-bit instruction on a general register and a place in the array of streams.
    fn on_streams(&mut self, code: u8, register: u8, offset: usize) {
        let head = [0x48 | (register >> 3) << 2, code, 0x86 | (register & 7) << 3];
        self.with_displacement(&head, offset);
    }

    fn with_displacement(&mut self, head: &[u8], displacement: usize) {
        let displacement =
            i32::try_from(displacement as isize).expect("kernels reach less than 2 GB");
        self.bytes.extend(head);
        self.bytes.extend(displacement.to_le_bytes());
    }

    /// The packed floating-point form of an opcode in the first map.
    fn packed(&self, code: u8) -> Opcode {
        Opcode(self.shape.precision.pick(0, 1), 1, code)
    }

    /// The general register that holds a base; the System V arguments, a stream's own, or `rax`.
    fn base_register(&mut self, base: Base) -> u8 {
        match base {
            Base::Frame => 7,
            Base::Constants => 1,
            Base::Scratch if self.windowed => 2,
            Base::Scratch => 8,
            Base::Stream(stream) if stream < STREAM_REGISTERS.len() => STREAM_REGISTERS[stream],
            Base::Stream(stream) => {
                if self.stream_in_rax.replace(stream) != Some(stream) {
                    self.on_streams(0x8B, RAX, 16 * stream); // mov rax, [rsi + row]
                }
                RAX
            }
        }
    }

    fn encode(
        &mut self,
        Opcode(prefix, map, code): Opcode,
        first: u8,
        second: u8,
        third: Operand,
        mask: u8,
    ) {
        let last = match third {
            Operand::Register(register) => register,
            Operand::Memory(address) => self.base_register(address.base),
        };
        let inverted = |number: u8, bit: u8| !number >> bit & 1;
        let extensions = inverted(first, 3) << 7 | inverted(last, 4) << 6 | inverted(last, 3) << 5;
        let operands = (!second & 15) << 3 | prefix;
        let length = (self.shape.vector_bytes / 32) as u8;
        let double = self.shape.precision.pick(0, 0x80);
        if self.evex {
            let last_byte = length << 5 | inverted(second, 4) << 3 | mask;
            self.bytes.extend([
                0x62,
                extensions | inverted(first, 4) << 4 | map,
                double | operands | 4,
                last_byte,
            ]);
        } else if map == 1 && last < 8 {
            // The two-byte form.
            self.bytes.extend([0xC5, inverted(first, 3) << 7 | operands | length << 2]);
        } else {
            // VEX states the width only for fused multiplications.
            let double = if map == 2 && code >= FUSED { double } else { 0 };
            self.bytes.extend([0xC4, extensions | map, double | operands | length << 2]);
        }
        let fields = (first & 7) << 3 | last & 7;
        let Operand::Memory(Address { base, offset, single }) = third else {
            return self.bytes.extend([code, 0xC0 | fields]);
        };
        if self.windowed && !matches!(base, Base::Stream(_)) {
            return self.through_window(code, fields, offset);
        }
        // EVEX counts a one-byte displacement in operands.
        let unit = match (self.evex, single) {
            (false, _) => 1,
            (true, true) => self.shape.value_bytes(),
            (true, false) => self.shape.vector_bytes,
        };
        match i8::try_from(offset / unit) {
            Ok(short) if offset.is_multiple_of(unit) => {
                self.bytes.extend([code, 0x40 | fields, short as u8])
            }
            _ => self.with_displacement(&[code, 0x80 | fields], offset),
        }
    }

    /// Ends an instruction whose base register points at the middle of its first window.
    fn through_window(&mut self, code: u8, fields: u8, offset: usize) {
        let (window, within) = (offset / WINDOW, (offset as u8).wrapping_sub(128));
        let indexes = (0..4).flat_map(|scale| {
            WINDOW_REGISTERS.map(|(register, step)| (step << scale, scale << 6 | register << 3))
        });
        match indexes.into_iter().find(|&(reached, _)| reached == window) {
            Some((_, index)) => {
                self.bytes.extend([code, 0x44 | fields & 0x38, index | fields & 7, within])
            }
            None if window == 0 => self.bytes.extend([code, 0x40 | fields, within]),
            None => self.with_displacement(&[code, 0x80 | fields], offset - 128),
        }
    }

    /// The scratch moves to `rdx`, which takes a shorter prefix, and the rows to `r8`.
    fn open_windows(&mut self) {
        self.bytes.extend([0x4C, 0x87, 0xC2]); // xchg rdx, r8
        for base in [Base::Frame, Base::Constants, Base::Scratch] {
            let register = self.base_register(base);
            self.bytes.extend([0x48, 0x83, 0xE8 | register, 0x80]); // sub register, -128
        }
        for (register, step) in WINDOW_REGISTERS {
            self.with_displacement(&[0xB8 | register], step * WINDOW); // mov register, bytes
        }
    }
}

impl Encoder for X86 {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn registers(&self) -> usize {
        if self.evex { 32 } else { 16 }
    }

    fn overwrites_factors(&self) -> bool {
        true
    }

    fn load(&mut self, result: Register, source: Operand) {
        let opcode = match source {
            Operand::Memory(Address { single: true, .. }) => {
                Opcode(1, 2, self.shape.precision.pick(0x58, 0x59))
            }
            _ => self.packed(0x10),
        };
        self.encode(opcode, result, 0, source, 0);
    }

    fn store(&mut self, address: Address, source: Register) {
        let opcode = if address.single {
            Opcode(self.shape.precision.pick(2, 3), 1, 0x11)
        } else {
            self.packed(0x11)
        };
        self.encode(opcode, source, 0, Operand::Memory(address), 0);
    }

    fn pairwise(&mut self, op: Pairwise, result: Register, a: Register, b: Operand) {
        let opcode = match op {
            Pairwise::Arithmetic(Binary::Add) => self.packed(0x58),
            Pairwise::Arithmetic(Binary::Mul) => self.packed(0x59),
            Pairwise::Arithmetic(Binary::Sub) => self.packed(0x5C),
            Pairwise::Arithmetic(Binary::Div) => self.packed(0x5E),
            Pairwise::Arithmetic(Binary::BitAnd) => self.packed(0x54),
            Pairwise::Arithmetic(Binary::BitAdd) => {
                Opcode(1, 1, self.shape.precision.pick(0xFE, 0xD4))
            }
            Pairwise::Xor => self.packed(0x57),
            Pairwise::Or => self.packed(0x56),
            Pairwise::AndNot => self.packed(0x55),
            Pairwise::Mask(_) => self.packed(0xC2),
            Pairwise::Min => self.packed(0x5D),
            Pairwise::Max => self.packed(0x5F),
        };
        // Only a low register in last place allows the two-byte prefix.
        let (a, b) = match (op, b) {
            (Pairwise::Arithmetic(op), Operand::Register(b @ 8..)) if op.commutes() => {
                (b, Operand::Register(a))
            }
            _ => (a, b),
        };
        self.encode(opcode, if result == MASK_REGISTER { EVEX_MASK } else { result }, a, b, 0);
        if let Pairwise::Mask(compare) = op {
            self.bytes.push(match compare {
                Compare::Eq => 0x00,
                Compare::Lt => 0x11,
                Compare::Le => 0x12,
            });
        }
    }

    fn unary(&mut self, op: Unary, result: Register, a: Register) {
        let a = Operand::Register(a);
        match op {
            Unary::Sqrt => self.encode(self.packed(0x51), result, 0, a, 0),
            Unary::Floor => {
                self.encode(Opcode(1, 3, self.shape.precision.pick(0x08, 0x09)), result, 0, a, 0);
                self.bytes.push(0x09); // Round down, quietly.
            }
            Unary::ShiftLeft | Unary::ShiftRight => {
                let direction = if op == Unary::ShiftLeft { 6 } else { 2 };
                self.encode(
                    Opcode(1, 1, self.shape.precision.pick(0x72, 0x73)),
                    direction,
                    result,
                    a,
                    0,
                );
                self.bytes.push(self.shape.precision.mantissa_bits());
            }
            _ => unreachable!("{op:?} is expanded before it is encoded"),
        }
    }

    fn fused(
        &mut self,
        product: Product,
        negate: (bool, bool),
        result: Register,
        second: Register,
        third: Operand,
    ) {
        let (negate_product, negate_term) = negate;
        let form = match product {
            Product::ResultByThird => 0x00,
            Product::ResultBySecond => 0x10,
            Product::SecondByThird => 0x20,
        };
        let code = FUSED + form + 4 * u8::from(negate_product) + 2 * u8::from(negate_term);
        self.encode(Opcode(1, 2, code), result, second, third, 0);
    }

    fn blend(&mut self, result: Register, mask: Register, yes: Operand, no: Register) {
        if mask == MASK_REGISTER {
            self.encode(Opcode(1, 2, 0x65), result, no, yes, EVEX_MASK);
        } else {
            self.encode(Opcode(1, 3, self.shape.precision.pick(0x4A, 0x4B)), result, no, yes, 0);
            self.bytes.push(mask << 4);
        }
    }

    fn close_loop(&mut self) -> Vec<u8> {
        let streams = self.streams;
        let held = &STREAM_REGISTERS[..streams.min(STREAM_REGISTERS.len())];
        let saved = held.iter().skip(SCRATCH_STREAM_REGISTERS).chain(self.windowed.then_some(&RBX));
        let body = std::mem::take(&mut self.bytes);
        for register in saved.clone() {
            self.bytes.extend([0x40 | register >> 3, 0x50 | register & 7]); // push
        }
        for (stream, &register) in held.iter().enumerate() {
            self.on_streams(0x8B, register, 16 * stream); // mov register, [rsi + row]
        }
        if self.windowed {
            self.open_windows();
        }
        let start = self.bytes.len();
        self.bytes.extend(body);
        for stream in 0..streams {
            if let Some(&register) = held.get(stream) {
                self.on_streams(0x03, register, 16 * stream + 8); // add register, [rsi + stride]
            } else {
                self.on_streams(0x8B, RAX, 16 * stream + 8); // mov rax, [rsi + stride]
                self.on_streams(0x01, RAX, 16 * stream); // add [rsi + row], rax
            }
        }
        // dec r8, or rdx
        self.bytes.extend(if self.windowed { [0x49, 0xFF, 0xC8] } else { [0x48, 0xFF, 0xCA] });
        self.with_displacement(&[0x0F, 0x85], start.wrapping_sub(self.bytes.len() + 6)); // jnz start
        for (stream, &register) in held.iter().enumerate() {
            self.on_streams(0x89, register, 16 * stream); // mov [rsi + row], register
        }
        for register in saved.rev() {
            self.bytes.extend([0x40 | register >> 3, 0x58 | register & 7]); // pop
        }
        self.bytes.extend([0xC5, 0xF8, 0x77, 0xC3]); // vzeroupper; ret
        std::mem::take(&mut self.bytes)
    }
}
