//! Memory that is used again. Fresh pages would cost a small step more than its arithmetic.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::num::Float;

const CACHE_LINE: usize = 64;
const MOST_SPARES: usize = 256;
/// What a caller's thread keeps, and what each of the pool's does.
const MOST_SPARE_BYTES: (usize, usize) = (128 << 20, 8 << 20);

/// Each thread has its own, which are then likely to be in its cache.
#[derive(Default)]
struct Spares {
    oldest_first: VecDeque<Vec<u64>>,
    bytes: usize,
}

thread_local! {
    static SPARES: RefCell<Spares> = RefCell::default();
}

impl Spares {
    fn take(&mut self, at: usize) -> Option<Vec<u64>> {
        self.oldest_first.remove(at).inspect(|words| self.bytes -= size_of_val(words.as_slice()))
    }

    fn keep(&mut self, words: Vec<u64>) {
        let (bytes, (caller, helper)) = (size_of_val(words.as_slice()), MOST_SPARE_BYTES);
        let most = if rayon::current_thread_index().is_some() { helper } else { caller };
        if bytes <= most {
            self.oldest_first.push_back(words);
            self.bytes += bytes;
            while self.oldest_first.len() > MOST_SPARES || self.bytes > most {
                self.take(0);
            }
        }
    }
}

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
        let spare = SPARES.with_borrow_mut(|spares| {
            spares.take(spares.oldest_first.iter().rposition(|spare| spare.len() == words)?)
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
        // A thread that is ending has no spares any more.
        let _ = SPARES.try_with(|spares| spares.borrow_mut().keep(std::mem::take(&mut self.words)));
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
