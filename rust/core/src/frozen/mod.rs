//! The fixed functions that stand between the networks of a pipeline, with their transposes.
//!
//! Each acts on independent items, such as rows or images, so threads share the items and no result
//! depends on their number. A backward pass takes the input again and recomputes what it needs.

mod attention;
mod rows;
mod windows;

use std::slice::from_raw_parts_mut;

pub use self::attention::Attention;
pub use self::rows::{LayerNorm, Linear, Pointwise};
pub use self::windows::{Patches, Pool, Windows};
use crate::deep::product::Number;
use crate::deep::{Base, Buffer};
use crate::exec::{Crew, Watch};
use crate::{Result, ensure};

/// Work, in multiplications of a matrix product: what a thread takes at a time, and what repays
/// calling one more.
const TASK_COST: usize = 1 << 18;
const COST_PER_THREAD: usize = 1 << 18;
/// A task's items come in multiples of this if they are that cheap, to fill whole vectors and tiles.
const ROUND_ITEMS: usize = 192;

/// The slices of a call hold the same number of whole items.
pub trait Frozen<F>: Send + Sync {
    /// The values in an item of the input, and in one of the output. Neither is zero.
    fn widths(&self) -> [usize; 2];
    /// The time that an item takes, in multiplications of a matrix product.
    fn cost(&self) -> usize;
    /// The items that are worth taking together, whatever they cost.
    fn fewest(&self) -> usize {
        1
    }
    fn forward(&self, x: &[F], y: &mut [F]);
    /// The product of `error` with the Jacobian at `x`.
    fn backward(&self, x: &[F], error: &[F], input_error: &mut [F]);
}

/// The output at `x`, or, given the error at the output, the error at the input.
pub fn apply<F: Number>(
    function: &dyn Frozen<F>,
    x: &[F],
    error: Option<&[F]>,
    watch: &Watch,
) -> Result<Buffer<F>> {
    let [inputs, outputs] = function.widths();
    let items = x.len() / inputs;
    ensure!(
        x.len() == items * inputs && error.is_none_or(|error| error.len() == items * outputs),
        "the arrays do not hold whole items of this function"
    );
    let together = match (TASK_COST / function.cost()).max(function.fewest()) {
        few @ ..ROUND_ITEMS => few,
        many => many / ROUND_ITEMS * ROUND_ITEMS,
    };
    let width = if error.is_some() { inputs } else { outputs };
    let mut result = Buffer::new(items * width);
    let first = Base::writing(&mut result);
    let crew = Crew::new(items * function.cost() / COST_PER_THREAD, watch);
    crew.share(items.div_ceil(together), |task| {
        let (start, end) = (task * together, items.min((task + 1) * together));
        // SAFETY: the items of tasks do not overlap, and each task is taken once.
        let own = unsafe { from_raw_parts_mut(first.at(start * width), (end - start) * width) };
        let x = &x[start * inputs..end * inputs];
        match error {
            None => function.forward(x, own),
            Some(error) => function.backward(x, &error[start * outputs..end * outputs], own),
        }
        watch.advance(0)
    })?;
    Ok(result)
}

/// Joins two arrays lane by lane, in a form that the compiler vectorises.
#[inline(always)]
fn lanewise<F: Copy, const N: usize>(
    mut left: [F; N],
    right: [F; N],
    join: impl Fn(F, F) -> F,
) -> [F; N] {
    for lane in 0..N {
        left[lane] = join(left[lane], right[lane]);
    }
    left
}
