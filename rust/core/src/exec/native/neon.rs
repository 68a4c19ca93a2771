//! Encodes the few vector instructions that kernels use, for AArch64.

use super::encoder::{Address, Base, Encoder, Operand, Product, Register, Shape};
use super::instruction::Pairwise;
use crate::num::{Binary, Compare, Unary};

/// Vector registers kept back, for an operand that is in memory and for a comparison.
const LOADED: Register = 31;
const COMPARED: Register = 30;

/// General registers: the second argument, and two that need no saving.
const STREAMS: u32 = 1;
const ROW: u32 = 5;
const SPARE: u32 = 6;

const OR: u32 = 0x4EA0_1C00;
const NEGATE: u32 = 0x6EA0_F800;
const LOAD_GENERAL: u32 = 0xF940_0000;
const STORE_GENERAL: u32 = 0xF900_0000;
const ADD_GENERAL: u32 = 0x8B00_0000;
/// The bit that turns a store into a load.
const LOAD: u32 = 1 << 22;

/// Saves d8 to d15, which belong to the caller; restores them, and returns.
const PROLOGUE: [u32; 4] = [0x6DBC_27E8, 0x6D01_2FEA, 0x6D02_37EC, 0x6D03_3FEE];
const EPILOGUE: [u32; 5] = [0x6D41_2FEA, 0x6D42_37EC, 0x6D43_3FEE, 0x6CC4_27E8, 0xD65F_03C0];

pub(super) struct Neon {
    words: Vec<u32>,
    shape: Shape,
    streams: usize,
    /// The stream whose row `ROW` points at.
    stream_in_row: Option<usize>,
}

impl Neon {
    pub fn new(shape: Shape, streams: usize) -> Self {
        Self { words: PROLOGUE.into(), shape, streams, stream_in_row: None }
    }

    fn emit<R: Into<u32>>(&mut self, code: u32, result: R, a: R, b: R) {
        self.words.push(code | b.into() << 16 | a.into() << 5 | result.into());
    }

    /// An instruction whose bit 22 says that the lanes are 64 bits wide.
    fn sized(&mut self, code: u32, result: Register, a: Register, b: Register) {
        self.emit(code | self.shape.precision.pick(0, 1 << 22), result, a, b);
    }

    /// A load or a store of `bytes`, whose offset counts in that unit.
    fn access(&mut self, code: u32, bytes: usize, register: u32, mut base: u32, mut offset: usize) {
        if !offset.is_multiple_of(bytes) || offset / bytes >= 1 << 12 {
            let far = u32::try_from(offset).expect("kernels reach less than 4 GB");
            self.words.push(0xD280_0000 | (far & 0xFFFF) << 5 | SPARE); // movz
            self.words.push(0xF2A0_0000 | (far >> 16) << 5 | SPARE); // movk, high half
            self.emit(ADD_GENERAL, SPARE, base, SPARE);
            (base, offset) = (SPARE, 0);
        }
        self.emit(code | ((offset / bytes) as u32) << 10, register, base, 0);
    }

    fn transfer(&mut self, direction: u32, register: Register, address: Address) {
        let base = match address.base {
            Base::Frame => 0,
            Base::Constants => 3,
            Base::Scratch => 4,
            Base::Stream(stream) => {
                if self.stream_in_row.replace(stream) != Some(stream) {
                    self.access(LOAD_GENERAL, 8, ROW, STREAMS, 16 * stream);
                }
                ROW
            }
        };
        let (store, bytes) = match address.single {
            true => self.shape.precision.pick((0xBD00_0000, 4), (0xFD00_0000, 8)),
            false => (0x3D80_0000, 16),
        };
        self.access(store | direction, bytes, register.into(), base, address.offset);
    }

    fn in_register(&mut self, operand: Operand) -> Register {
        match operand {
            Operand::Register(register) => register,
            Operand::Memory(_) => {
                self.load(LOADED, operand);
                LOADED
            }
        }
    }
}

impl Encoder for Neon {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn registers(&self) -> usize {
        COMPARED.into()
    }

    fn overwrites_factors(&self) -> bool {
        false
    }

    fn load(&mut self, result: Register, source: Operand) {
        match source {
            Operand::Register(source) => self.emit(OR, result, source, source),
            Operand::Memory(address) => {
                self.transfer(LOAD, result, address);
                if address.single && !self.shape.scalar {
                    self.emit(0x4E00_0400, result, result, self.shape.value_bytes() as u8); // dup
                }
            }
        }
    }

    fn store(&mut self, address: Address, source: Register) {
        self.transfer(0, source, address);
    }

    fn pairwise(&mut self, op: Pairwise, result: Register, a: Register, b: Operand) {
        let b = self.in_register(b);
        match op {
            Pairwise::Arithmetic(Binary::Add) => self.sized(0x4E20_D400, result, a, b),
            Pairwise::Arithmetic(Binary::Sub) => self.sized(0x4EA0_D400, result, a, b),
            Pairwise::Arithmetic(Binary::Mul) => self.sized(0x6E20_DC00, result, a, b),
            Pairwise::Arithmetic(Binary::Div) => self.sized(0x6E20_FC00, result, a, b),
            Pairwise::Arithmetic(Binary::BitAdd) => self.sized(0x4EA0_8400, result, a, b),
            Pairwise::Arithmetic(Binary::BitAnd) => self.emit(0x4E20_1C00, result, a, b),
            Pairwise::Xor => self.emit(0x6E20_1C00, result, a, b),
            Pairwise::Or => self.emit(OR, result, a, b),
            Pairwise::AndNot => self.emit(0x4E60_1C00, result, b, a),
            Pairwise::Mask(Compare::Eq) => self.sized(0x4E20_E400, result, a, b),
            Pairwise::Mask(Compare::Le) => self.sized(0x6E20_E400, result, b, a),
            Pairwise::Mask(Compare::Lt) => self.sized(0x6EA0_E400, result, b, a),
            // NEON's own minimum and maximum treat NaN differently.
            Pairwise::Min | Pairwise::Max => {
                let (left, right) = if op == Pairwise::Min { (a, b) } else { (b, a) };
                self.pairwise(
                    Pairwise::Mask(Compare::Lt),
                    COMPARED,
                    left,
                    Operand::Register(right),
                );
                self.blend(result, COMPARED, Operand::Register(a), b);
            }
        }
    }

    fn unary(&mut self, op: Unary, result: Register, a: Register) {
        let (width, shift) =
            (8 * self.shape.value_bytes() as u8, self.shape.precision.mantissa_bits());
        match op {
            Unary::Sqrt => self.sized(0x6EA1_F800, result, a, 0),
            Unary::Floor => self.sized(0x4E21_9800, result, a, 0),
            Unary::ShiftLeft => self.emit(0x4F00_5400, result, a, width + shift),
            Unary::ShiftRight => self.emit(0x6F00_0400, result, a, 2 * width - shift),
            _ => unreachable!("{op:?} is expanded before it is encoded"),
        }
    }

    fn fused(
        &mut self,
        _: Product,
        (negate_product, negate_term): (bool, bool),
        result: Register,
        second: Register,
        third: Operand,
    ) {
        let third = self.in_register(third);
        let code = if negate_product == negate_term { 0x4E20_CC00 } else { 0x4EA0_CC00 };
        self.sized(code, result, second, third);
        if negate_term {
            self.sized(NEGATE, result, result, 0);
        }
    }

    /// Each of the three instructions overwrites another operand.
    fn blend(&mut self, result: Register, mask: Register, yes: Operand, no: Register) {
        let yes = self.in_register(yes);
        if result == no {
            self.emit(0x6EA0_1C00, result, yes, mask); // bit
        } else if result == yes {
            self.emit(0x6EE0_1C00, result, no, mask); // bif
        } else {
            if result != mask {
                self.emit(OR, result, mask, mask);
            }
            self.emit(0x6E60_1C00, result, yes, no); // bsl
        }
    }

    fn close_loop(&mut self) -> Vec<u8> {
        for stream in 0..self.streams {
            self.access(LOAD_GENERAL, 8, ROW, STREAMS, 16 * stream);
            self.access(LOAD_GENERAL, 8, SPARE, STREAMS, 16 * stream + 8);
            self.emit(ADD_GENERAL, ROW, ROW, SPARE);
            self.access(STORE_GENERAL, 8, ROW, STREAMS, 16 * stream);
        }
        self.words.extend([0xF100_0442, 0x5400_0040]); // subs x2, x2, 1; b.eq past the next
        let back = self.words.len() - PROLOGUE.len();
        assert!(back < 1 << 25, "kernels are shorter than 128 MB");
        self.words.push(0x1400_0000 | (back as u32).wrapping_neg() & 0x03FF_FFFF); // b
        self.words.iter().chain(&EPILOGUE).flat_map(|word| word.to_le_bytes()).collect()
    }
}
