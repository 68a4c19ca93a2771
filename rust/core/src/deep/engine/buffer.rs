//! Memory that is used again. Fresh pages would cost a small step more than its arithmetic.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use crate::num::Float;

const CACHE_LINE: usize = 64;
const MOST_SPARES: usize = 256;
const MOST_SPARE_BYTES: usize = 128 << 20;

/// Oldest first. It is only ever tried, so that a `fork()` in mid-use cannot hang the child.
static SPARES: Mutex<VecDeque<Vec<u64>>> = Mutex::new(VecDeque::new());

/// Values that start on a cache line.
pub struct Buffer<F> {
    words: Vec<u64>,
    length: usize,
    float: PhantomData<F>,
}

impl<F: Float> Buffer<F> {
    /// It holds whatever its last user left.
    pub fn new(length: usize) -> Self {
        let words = (length * size_of::<F>() + CACHE_LINE).div_ceil(size_of::<u64>());
        let spare = SPARES.try_lock().ok().and_then(|mut spares| {
            let at = spares.iter().rposition(|spare| spare.len() == words)?;
            spares.remove(at)
        });
        Self { words: spare.unwrap_or_else(|| vec![0; words]), length, float: PhantomData }
    }

    pub fn copy_of(values: &[F]) -> Self {
        let mut buffer = Self::new(values.len());
        buffer.copy_from_slice(values);
        buffer
    }

    fn first_word(&self) -> usize {
        self.words.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<u64>()
    }
}

impl<F: Float> Deref for Buffer<F> {
    type Target = [F];

    fn deref(&self) -> &[F] {
        &bytemuck::cast_slice(&self.words[self.first_word()..])[..self.length]
    }
}

impl<F: Float> DerefMut for Buffer<F> {
    fn deref_mut(&mut self) -> &mut [F] {
        let first = self.first_word();
        &mut bytemuck::cast_slice_mut(&mut self.words[first..])[..self.length]
    }
}

impl<F> Drop for Buffer<F> {
    fn drop(&mut self) {
        let bytes = |words: &Vec<u64>| size_of_val(words.as_slice());
        if let (true, Ok(mut spares)) = (bytes(&self.words) <= MOST_SPARE_BYTES, SPARES.try_lock())
        {
            spares.push_back(std::mem::take(&mut self.words));
            let mut total: usize = spares.iter().map(bytes).sum();
            while spares.len() > MOST_SPARES || total > MOST_SPARE_BYTES {
                total -= spares.pop_front().as_ref().map_or(0, bytes);
            }
        }
    }
}

/// A pointer that threads share, each keeping to its own part of what lies behind it.
#[derive(Clone, Copy)]
pub(crate) struct Base<F>(*mut F);

// SAFETY: a `Base` is only an address; whoever reads or writes through it vouches for that.
unsafe impl<F> Send for Base<F> {}
// SAFETY: as above.
unsafe impl<F> Sync for Base<F> {}

impl<F> Base<F> {
    pub fn writing(values: &mut [F]) -> Self {
        Self(values.as_mut_ptr())
    }

    /// Nothing may be written through it.
    pub fn reading(values: &[F]) -> Self {
        Self(values.as_ptr().cast_mut())
    }

    pub fn at(&self, offset: usize) -> *mut F {
        self.0.wrapping_add(offset)
    }
}
