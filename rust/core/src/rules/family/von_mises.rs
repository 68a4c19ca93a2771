//! The von Mises family of angles. The statistics are `cos(x)` and `sin(x)`.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::{Distribution, Parameter, resolved_gap, tiny, variates};
use crate::num::Real;
use crate::num::special::LN_TAU;
use crate::rules::chance::Chance;
use crate::rules::field::Domain;

/// Below this the Bessel functions come from their power series, and above it from Hankel's.
const LARGE: f64 = 18.0;
const POWER_TERMS: usize = 32;
const HANKEL_TERMS: usize = 20;

/// `1 + x r(1) (1 + x r(2) (1 + ...))`.
fn nested_series<T: Real>(x: T, terms: usize, ratio: impl Fn(f64) -> f64) -> T {
    (1..=terms).rev().fold(T::from(1.0), |rest, k| (x * ratio(k as f64)).mul_add(rest, 1.0))
}

/// `ln(I0(x))`, and `I1(x) / (x I0(x))`.
fn bessel<T: Real>(x: T) -> (T, T) {
    let (quarter_square, large) = (x.at_most(LARGE).square() * 0.25, x.at_least(LARGE));
    let power = |order| nested_series(quarter_square, POWER_TERMS, |k| 1.0 / (k * (k + order)));
    let hankel = |order: f64| {
        nested_series(large.recip(), HANKEL_TERMS, |k| ((k - 0.5).powi(2) - order) / (2.0 * k))
    };
    let is_small = x.below(LARGE);
    let scaled_i0 = is_small.select(power(0.0), hankel(0.0) / (large * TAU).sqrt());
    (
        scaled_i0.ln() + is_small.select(0.0, large),
        is_small.select(power(1.0) * 0.5, hankel(1.0) * large.recip())
            / is_small.select(power(0.0), hankel(0.0)),
    )
}

/// The concentration divided by the length of `xis`, which is smooth where that length is 0; and
/// the length. Newton's steps start from the approximation of Banerjee et al. (2005).
fn gain_and_length<T: Real>(xis: &[T]) -> (T, T) {
    let square = xis[0].mul_add(xis[0], xis[1].square());
    let (gap, length) = (resolved_gap(square.complement()), square.at_least(tiny::<T>()).sqrt());
    // So near the unit circle the start is as good as `xis` allow, and the slope is lost to rounding.
    let settled = gap.below(T::precision().pick(3e-3, 1e-7));
    let gain = (0..4).fold(gap.recip() + 1.0, |gain, _| {
        let concentration = gain * length;
        let share = bessel(concentration).1;
        let slope = (share * concentration).square().complement() - share;
        settled.select(gain, gain - share.mul_add(gain, -1.0) / slope)
    });
    (gain, length)
}

/// `xis` scaled to length 1; the first axis if they have no length.
fn direction<T: Real>(xis: &[T]) -> (T, T) {
    let square = xis[0].mul_add(xis[0], xis[1].square());
    let (has_length, scale) = (square.above(tiny::<T>()), square.sqrt().recip());
    (has_length.select(xis[0] * scale, 1.0), has_length.select(xis[1] * scale, 0.0))
}

/// The angle of a unit vector. Each step cubes the error.
fn angle<T: Real>((cosine, sine): (T, T)) -> T {
    let start = cosine.complement() * sine.below(0.0).select(-FRAC_PI_2, FRAC_PI_2);
    (0..3).fold(start, |angle, _| angle + sine.mul_add(angle.cos(), -(cosine * angle.sin())))
}

#[derive(Debug, Clone)]
pub struct VonMises;

impl Distribution for VonMises {
    fn support(&self) -> Vec<Domain> {
        // The margin admits a full turn that was rounded up.
        vec![Domain::between(-6.3, 6.3, "an angle in radians, from -2 pi to 2 pi")]
    }

    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        vec![x[0].cos(), x[0].sin()]
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        (vec![0.0, 0.0], Domain::between(-1.0, 1.0, "between -1 and 1"))
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        vec![("mean", vec![]), ("concentration", vec![])]
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        let (gain, length) = gain_and_length(xis);
        vec![angle(direction(xis)), gain * length]
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        let (gain, length) = gain_and_length(xis);
        let alignment = xis[0].mul_add(x[0].cos(), xis[1] * x[0].sin());
        Some(gain * alignment - bessel(gain * length).0 - LN_TAU)
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        let (gain, length) = gain_and_length(xis);
        let ((x, y), (cosine, sine)) = (direction(xis), variates::von_mises(gain * length, chance));
        Some(vec![angle((x * cosine - y * sine, y * cosine + x * sine))])
    }
}
