//! Elementary functions from arithmetic and bit operations, without branches or tables.
//!
//! The polynomials are minimax or Chebyshev fits on the reduced ranges.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::op::{Binary, Precision, Unary};
use super::real::Real;

/// `exp(r)` for `|r| <= ln(2)/2`, lowest power first.
const EXP_DOUBLE: [f64; 11] = [
    1.0,
    1.0,
    0.49999999999998324,
    0.16666666666611502,
    0.041666666668137856,
    0.008333333370896,
    0.0013888888515968044,
    0.00019841185198259443,
    2.480193188022485e-05,
    2.7635007904986377e-06,
    2.7476775228240276e-07,
];
/// `(exp(r) - 1)/r` on the same range.
const EXP_M1_DOUBLE: [f64; 11] = [
    1.0,
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
];
const EXP_SINGLE: [f64; 7] = [1.0, 1.0, 0.5, 0.16666577, 0.041666555, 0.008363179, 0.0013926184];

/// `(2 atanh(s)/s - 2)/s^2` as a polynomial in `s^2`.
const ATANH_DOUBLE: [f64; 7] = [
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043406,
];
const ATANH_SINGLE: [f64; 3] = [0.66666685, 0.39988781, 0.29579949];

/// `(sin(r)/r - 1)/r^2` as a polynomial in `r^2`, for `|r| <= pi/2`.
const SIN: [f64; 8] = [
    -0.16666666666666666,
    0.008333333333333316,
    -0.00019841269841254974,
    2.7557319219163234e-06,
    -2.5052107616996182e-08,
    1.6058977312464087e-10,
    -7.643970296798572e-13,
    2.7314447669863995e-15,
];

/// Computes `op` from the operations that CPUs have, which it passes on as they are.
#[inline(always)]
pub(crate) fn expand<T: Real>(op: Unary, x: T) -> T {
    match op {
        Unary::Exp => exp(saturated(x)),
        Unary::Ln => ln(x),
        Unary::LnPositive => ln_positive(x),
        Unary::Ln1p => ln_1p(x),
        Unary::Tanh => tanh(x),
        Unary::Sin => half_turns(x, x.mul_add(FRAC_1_PI, 0.5).floor(), 0.0),
        Unary::Cos => half_turns(x, x.mul_add(FRAC_1_PI, 1.0).floor(), -0.5),
        Unary::WrightOmega => wright_omega(x),
        Unary::Neg | Unary::Sqrt | Unary::Floor | Unary::ShiftLeft | Unary::ShiftRight => {
            x.unary(op)
        }
    }
}

/// Two rounds of Estrin's scheme shorten the chain of dependent operations; Horner's does the rest.
#[inline(always)]
pub(super) fn polynomial<T: Real, const N: usize>(x: T, coefficients: [f64; N]) -> T {
    let mut terms = [x; N];
    for index in 0..N {
        terms[index] = coefficients[index].into();
    }
    // Plain ranges, which the compiler unrolls.
    let (square, fourth) = (x.square(), x.square().square());
    for pair in 0..N / 2 {
        terms[2 * pair] = terms[2 * pair + 1].mul_add(x, terms[2 * pair]);
    }
    for quad in 0..(N + 1) / 4 {
        terms[4 * quad] = terms[4 * quad + 2].mul_add(square, terms[4 * quad]);
    }
    for quad in (0..(N - 1) / 4).rev() {
        terms[4 * quad] = terms[4 * quad + 4].mul_add(fourth, terms[4 * quad]);
    }
    terms[0]
}

/// At these limits the exponent field of `exp(x)` is all zeros or all ones: 0 or infinity.
#[inline(always)]
fn saturated<T: Real>(x: T) -> T {
    x.at_least(T::precision().pick(-88.0, -709.0)).at_most(T::precision().pick(89.0, 710.0))
}

/// Splits `exp(x)` into `exp(r)` and a power of two; returns `r` and that power. `x` must be
/// within the limits of [`saturated`].
#[inline(always)]
fn reduce_exponent<T: Real>(x: T) -> (T, T) {
    let precision = T::precision();
    // Adding this rounds to an integer and leaves it, biased, in the lowest bits.
    let shifter = 1.5 * whole_numbers_from(precision) + exponent_bias(precision);
    let shifted = x.mul_add(LOG2_E, shifter);
    let n = shifted - shifter;
    // Rounding `ln(2)` moves the result less than rounding `x` does.
    (n.mul_add(-LN_2, x), shifted.unary(Unary::ShiftLeft))
}

#[inline(always)]
fn exp<T: Real>(x: T) -> T {
    let (r, scale) = reduce_exponent(x);
    scale
        * match T::precision() {
            Precision::Single => polynomial(r, EXP_SINGLE),
            Precision::Double => polynomial(r, EXP_DOUBLE),
        }
}

#[inline(always)]
fn whole_numbers_from(precision: Precision) -> f64 {
    (1u64 << precision.mantissa_bits()) as f64
}

#[inline(always)]
fn exponent_bias(precision: Precision) -> f64 {
    precision.pick(127.0, 1023.0)
}

/// Splits a positive normal number into `m * 2^e` with `m` between `1/sqrt(2)` and `sqrt(2)`.
#[inline(always)]
fn mantissa_and_exponent<T: Real>(x: T) -> (T, T) {
    let precision = T::precision();
    let (to_one, mask) = precision.pick(
        (
            f32::from_bits(1f32.to_bits() - (FRAC_1_SQRT_2 as f32).to_bits()).into(),
            f32::from_bits((1 << 23) - 1).into(),
        ),
        (f64::from_bits(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()), f64::from_bits((1 << 52) - 1)),
    );
    let bits = x.binary(Binary::BitAdd, to_one.into());
    let mantissa = bits.binary(Binary::BitAnd, mask.into());
    let whole = whole_numbers_from(precision);
    let exponent = bits.unary(Unary::ShiftRight).binary(Binary::BitAdd, whole.into());
    (
        mantissa.binary(Binary::BitAdd, FRAC_1_SQRT_2.into()),
        exponent - (whole + exponent_bias(precision)),
    )
}

#[inline(always)]
fn ln_positive<T: Real>(x: T) -> T {
    let (mantissa, exponent) = mantissa_and_exponent(x);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let tail = match T::precision() {
        Precision::Single => polynomial(s.square(), ATANH_SINGLE),
        Precision::Double => polynomial(s.square(), ATANH_DOUBLE),
    };
    // Infinity and NaN enter through the exponent, off the longest chain.
    let octaves = (x - T::precision().pick(f32::MAX.into(), f64::MAX)).at_least(exponent) * LN_2;
    (s * s.square()).mul_add(tail, s.mul_add(2.0, octaves))
}

#[inline(always)]
fn ln<T: Real>(x: T) -> T {
    let subnormal = x.below(T::precision().pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let scaled = x * subnormal.select(2f64.powi(60), 1.0);
    let value = ln_positive(scaled) - subnormal.select(60.0 * LN_2, 0.0);
    x.above(0.0).select(value, x.equals(0.0).select(f64::NEG_INFINITY, f64::NAN))
}

#[inline(always)]
fn ln_1p<T: Real>(x: T) -> T {
    let rounded = x + 1.0;
    // What rounding took from `x` matters only for small `x`, where the slope is close to 1.
    let lost = x.abs().below(0.25).select((x - (rounded - 1.0)) * x.complement(), 0.0);
    let outside = rounded.equals(0.0).select(f64::NEG_INFINITY, f64::NAN);
    rounded.above(0.0).select(ln_positive(rounded) + lost, outside)
}

/// `exp(r) - 1` for `|r| <= ln(2)/2`.
#[inline(always)]
pub(super) fn exp_m1_near_zero<T: Real>(r: T) -> T {
    let [_, single @ ..] = EXP_SINGLE;
    r * match T::precision() {
        Precision::Single => polynomial(r, single),
        Precision::Double => polynomial(r, EXP_M1_DOUBLE),
    }
}

#[inline(always)]
fn tanh<T: Real>(x: T) -> T {
    let (r, scale) = reduce_exponent(saturated((x + x).at_most(T::exponent_limit())));
    let exp_m1 = exp_m1_near_zero(r).mul_add(scale, scale - 1.0);
    exp_m1 / (exp_m1 + 2.0)
}

/// `(-1)^turns * sin(x - (turns + offset) * pi)`.
#[inline(always)]
fn half_turns<T: Real>(x: T, turns: T, offset: f64) -> T {
    // Parts of pi whose products with a moderate whole number are exact.
    let [high, middle, low] = T::precision().pick(
        [3.140625, 9.675025939941406e-4, 1.509957990978376e-7],
        [3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21],
    );
    let k = turns + offset;
    let r = k.mul_add(-low, k.mul_add(-middle, k.mul_add(-high, x)));
    let sine = (r * r.square()).mul_add(polynomial(r.square(), SIN), r);
    let half = turns * 0.5;
    half.floor().equals(half).select(sine, -sine)
}

/// Solves `u + exp(u) = x` for `u = ln(w)`: a guess within 0.15, then two Taylor steps. The
/// result is never much below the smallest normal number.
#[inline(always)]
fn wright_omega<T: Real>(x: T) -> T {
    let x = x.at_least(T::precision().pick(-87.0, -708.0));
    let knee = (x + 3.0).at_least(0.0) * 0.25;
    let chord = x.mul_add(0.56, 0.44).at_least(x.mul_add(0.87, -0.7));
    let (mantissa, exponent) = mantissa_and_exponent(chord);
    let ln_chord = mantissa.mul_add(mantissa.mul_add(-0.5, 2.0), exponent.mul_add(LN_2, -1.5));
    let guess = x.below(1.0).select((-knee).mul_add(knee, x), ln_chord);

    let (r, scale) = reduce_exponent(guess);
    let w = polynomial(r, EXP_SINGLE) * scale;
    let slope = (w + 1.0).recip();
    let (step, share) = ((x - guess - w) * slope, w * slope);
    let bend = share.mul_add(0.5, -1.0 / 6.0).mul_add(step, -0.5);
    let u = (share * step.square()).mul_add(bend, guess + step);

    let w = exp(u);
    let slope = (w + 1.0).recip();
    let step = (x - u - w) * slope;
    (w * step).mul_add((slope * 0.5).mul_add(step, 1.0), w)
}
