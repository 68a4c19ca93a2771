//! Functions composed of elementary ones. Programs differentiate them like any other formula.

use std::f64::consts::PI;

use super::elementary::{exp_m1_near_zero, polynomial};
use super::real::Real;

/// `ln(2 pi)`.
pub const LN_TAU: f64 = 1.8378770664093453;

/// The logistic function, with a floor of `exp(-T::exponent_limit())` that keeps slopes finite.
pub fn sigmoid<T: Real>(x: T) -> T {
    ((-x).at_most(T::exponent_limit()).exp() + 1.0).recip()
}

/// `sigmoid(x)` and `sigmoid(-x)`, each to full relative accuracy and without a floor.
pub fn sigmoid_pair<T: Real>(x: T) -> (T, T) {
    weighted_sigmoid_pair(x, 1.0.into())
}

/// [`sigmoid_pair`] of `x + ln(weight)`.
pub fn weighted_sigmoid_pair<T: Real>(x: T, weight: T) -> (T, T) {
    let (odds, negative) = ((-x).at_most(x).exp(), x.below(0.0));
    let (yes, no) = (negative.select(odds, 1.0) * weight, negative.select(1.0, odds));
    let scale = (yes + no).recip();
    (yes * scale, no * scale)
}

/// `ln(1 + exp(x))`.
pub fn softplus<T: Real>(x: T) -> T {
    x.at_least(0.0) + (-x).at_most(x).exp().ln_1p()
}

/// `ln(sigmoid(x))`, to an absolute accuracy of one rounding: enough for a sum of log-probabilities.
pub fn ln_sigmoid<T: Real>(x: T) -> T {
    x.at_most(0.0) - (x.at_most(-x).exp() + 1.0).ln_positive()
}

pub fn exp_m1<T: Real>(x: T) -> T {
    let near_zero = x.abs().below(0.34);
    near_zero.select(exp_m1_near_zero(near_zero.select(x, 0.0)), x.exp() - 1.0)
}

/// The log-density of a normal distribution at `error` from its mean.
pub fn ln_normal_density<T: Real>(error: T, variance: T) -> T {
    error.square().mul_add(variance.recip(), variance.ln() + LN_TAU) * -0.5
}

/// Arguments below this are moved up by as much, to where the asymptotic series hold.
const GAMMA_SHIFT: usize = 10;

/// `x` moved up, and the test that says whether it was.
fn shifted<T: Real>(x: T) -> (T, super::Test<T>) {
    let small = x.below(GAMMA_SHIFT as f64);
    (small.select(x + GAMMA_SHIFT as f64, x), small)
}

/// The product of the values that [`shifted`] passes, and its derivative. They pair up from the
/// two ends, as `(x + k)(x + last - k) = x(x + last) + k(last - k)`.
fn rising<T: Real>(x: T) -> (T, T) {
    let (start, last) = (x.below(GAMMA_SHIFT as f64).select(x, 1.0), GAMMA_SHIFT - 1);
    let ends = start * (start + last as f64);
    let pairs = (1..GAMMA_SHIFT / 2).map(|k| ends + (k * (last - k)) as f64);
    let (product, slope) = pairs.fold((ends, T::from(1.0)), |(product, slope), pair| {
        (product * pair, slope.mul_add(pair, product))
    });
    (product, slope * start.mul_add(2.0, last as f64))
}

/// For positive `x`.
pub fn ln_gamma<T: Real>(x: T) -> T {
    let ((z, small), (product, _)) = (shifted(x), rising(x));
    let series = [
        1.0 / 12.0,
        -1.0 / 360.0,
        1.0 / 1260.0,
        -1.0 / 1680.0,
        1.0 / 1188.0,
        -691.0 / 360360.0,
        1.0 / 156.0,
    ];
    let tail = z.recip().mul_add(polynomial(z.recip().square(), series), LN_TAU / 2.0);
    (z - 0.5).mul_add(z.ln(), tail - z) - small.select(product.ln(), 0.0)
}

/// For positive `x`.
pub fn digamma<T: Real>(x: T) -> T {
    let ((z, small), (product, slope)) = (shifted(x), rising(x));
    let series = [
        1.0 / 12.0,
        -1.0 / 120.0,
        1.0 / 252.0,
        -1.0 / 240.0,
        1.0 / 132.0,
        -691.0 / 32760.0,
        1.0 / 12.0,
    ];
    let inverse = z.recip();
    let tail = inverse * inverse.mul_add(polynomial(inverse.square(), series), 0.5);
    z.ln() - tail - small.select(slope / product, 0.0)
}

/// The derivative of [`digamma`], for positive `x`.
pub fn trigamma<T: Real>(x: T) -> T {
    let (z, small) = shifted(x);
    let passed = (0..GAMMA_SHIFT).map(|step| small.select(x, 1.0) + step as f64);
    let series =
        [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
    let inverse = z.recip();
    let tail = inverse.mul_add(polynomial(inverse.square(), series), 0.5);
    let steps = super::sum(passed.map(|value| value.recip().square()));
    inverse.square().mul_add(tail, inverse) + small.select(steps, 0.0)
}

/// The tanh form of the Gaussian error linear unit.
pub fn gelu<T: Real>(x: T) -> T {
    let scale = 2.0 * (2.0 / PI).sqrt();
    x * sigmoid(x * x.square().mul_add(0.044715 * scale, scale))
}
