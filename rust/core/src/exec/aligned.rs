//! Buffers that start on a cache line, so that no vector straddles two.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

#[derive(Default)]
pub(super) struct Aligned(Vec<CacheLine>);

impl Aligned {
    /// The first `length` values, after growing if need be.
    pub fn first<V: Pod>(&mut self, length: usize) -> &mut [V] {
        let lines = (length * size_of::<V>()).div_ceil(size_of::<CacheLine>());
        if self.0.len() < lines {
            self.0.resize(lines, CacheLine::zeroed());
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..length]
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }
}
