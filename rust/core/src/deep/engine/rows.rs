//! Copies, sums and checks of rows, in forms that the compiler vectorises.

use fearless_simd::{Level, dispatch};

use super::product::Number;
use crate::deep::architecture::padded;
use crate::exec::LINE;

/// Copies at least `size` values. Where both sides have room, a narrow row goes as whole lines,
/// which costs far less than a copy of any length.
#[inline(always)]
pub(super) fn copy_lines<F: Copy>(from: &[F], to: &mut [F], size: usize) {
    match padded(size) {
        room if room > from.len().min(to.len()) => to[..size].copy_from_slice(&from[..size]),
        LINE => to[..LINE].copy_from_slice(&from[..LINE]),
        room if room == 2 * LINE => to[..2 * LINE].copy_from_slice(&from[..2 * LINE]),
        _ => to[..size].copy_from_slice(&from[..size]),
    }
}

/// Copies rows of `size` values into padded ones, and fills the padding with zeros.
pub(super) fn pad_rows<'a, F: Number>(
    given: &[F],
    size: usize,
    rows: impl Iterator<Item = &'a mut [F]>,
) {
    let (whole, zero) = (size / LINE * LINE, F::default());
    let kept: [F; LINE] = std::array::from_fn(|lane| F::narrow(f64::from(lane < size % LINE)));
    dispatch!(Level::new(), _ => for (at, row) in rows.enumerate() {
        let ((front, last), from) = (row.split_at_mut(whole), &given[at * size..]);
        if whole > 0 {
            copy_lines(from, front, whole);
        }
        match (from[whole..].first_chunk::<LINE>(), last.first_chunk_mut::<LINE>()) {
            (_, None) => {}
            (Some(&from), Some(last)) => {
                for lane in 0..LINE {
                    last[lane] = if kept[lane] == zero { zero } else { from[lane] };
                }
            }
            (None, Some(last)) => {
                *last = [zero; LINE];
                last[..size - whole].copy_from_slice(&from[whole..size]);
            }
        }
    });
}

/// Joins the values of a row that is not empty, in an order that depends on its length alone.
#[inline(always)]
pub(super) fn fold<F: Number>(values: &[F], join: impl Fn(F, F) -> F) -> F {
    let (lines, rest) = values.as_chunks::<LINE>();
    let Some((&(mut lanes), lines)) = lines.split_first() else {
        return rest[1..].iter().copied().fold(rest[0], join);
    };
    for line in lines {
        for lane in 0..LINE {
            lanes[lane] = join(lanes[lane], line[lane]);
        }
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    rest.iter().copied().fold(lanes[0], join)
}

pub(super) fn squared_norm<F: Number>(values: &[F]) -> f64 {
    let ((lines, rest), mut sums) = (values.as_chunks::<LINE>(), [0.0; LINE]);
    let square = |value: F| Into::<f64>::into(value).powi(2);
    dispatch!(Level::new(), _ => for line in lines {
        for lane in 0..LINE {
            sums[lane] += square(line[lane]);
        }
    });
    sums.into_iter().chain(rest.iter().copied().map(square)).sum()
}

pub(super) fn all_finite<F: Number>(values: &[F]) -> bool {
    let zero = F::narrow(0.0);
    dispatch!(Level::new(), _ => {
        values.iter().fold(0, |flawed, &value| flawed | u32::from(value * zero != zero)) == 0
    })
}
