//! Random variates without loops. A rejection sampler makes a fixed number of attempts, enough for
//! all to fail less than once in a million draws; a central value then stands in.

use std::f64::consts::TAU;

use crate::num::special::ln_gamma;
use crate::num::{Real, Test};
use crate::rules::chance::Chance;

/// The value of an accepted attempt, or `otherwise`.
fn accepted<T: Real>(
    attempts: usize,
    otherwise: T,
    mut attempt: impl FnMut() -> (T, Test<T>),
) -> T {
    (0..attempts).fold(otherwise, |earlier, _| {
        let (value, is_accepted) = attempt();
        is_accepted.select(value, earlier)
    })
}

/// The logarithm of a gamma variate of rate 1 (Marsaglia & Tsang 2000).
pub fn ln_gamma_variate<T: Real>(shape: T, chance: &mut impl Chance<T>) -> T {
    let centre = shape + 2.0 / 3.0;
    let ln_ratio = accepted(5, 0.0.into(), || {
        let normal = chance.normal();
        let root = normal.mul_add((centre * 9.0).sqrt().recip(), 1.0);
        let ln_ratio = root.ln() * 3.0;
        let excess = ln_ratio - root.square().mul_add(root, -1.0);
        (ln_ratio, chance.uniform().ln().below(centre.mul_add(excess, normal.square() * 0.5)))
    });
    centre.ln() + ln_ratio + chance.uniform().ln() / shape
}

/// By inversion for a small rate, and else by Hoermann's (1993) transformed rejection.
pub fn poisson<T: Real>(rate: T, chance: &mut impl Chance<T>) -> T {
    const LARGE: f64 = 10.0;
    let (mut mass, mut left, mut count) = ((-rate).exp(), chance.uniform(), T::from(0.0));
    for next in 1..=40 {
        left = left - mass;
        count = left.above(0.0).select(f64::from(next), count);
        mass = mass * (rate * (1.0 / f64::from(next)));
    }

    let large = rate.at_least(LARGE);
    let width = large.sqrt().mul_add(2.53, 0.931);
    let (tail, height) =
        (width.mul_add(0.02483, -0.059), (width - 3.4).recip().mul_add(1.1328, 1.1239));
    let rejection = accepted(11, large.floor(), || {
        let offset = chance.uniform() - 0.5;
        let stretch = (T::from(0.5) - offset.abs()).recip();
        let count = (tail * 2.0).mul_add(stretch, width).mul_add(offset, large + 0.43).floor();
        let hat = chance.uniform() * height / tail.mul_add(stretch.square(), width);
        let ln_mass = count.mul_add(large.ln(), -large) - ln_gamma(count.at_least(0.0) + 1.0);
        (count, hat.ln().not_above(count.below(0.0).select(f64::NAN, ln_mass)))
    });
    rate.below(LARGE).select(count, rejection)
}

/// The cosine and the sine of a von Mises variate about 0 (Best & Fisher 1979).
pub fn von_mises<T: Real>(concentration: T, chance: &mut impl Chance<T>) -> (T, T) {
    let spread = concentration.at_least(1e-8).recip() * 0.5;
    let reach = spread + spread.mul_add(spread, 1.0).sqrt();
    let turn = accepted(13, 0.0.into(), || {
        let turn = chance.uniform() * TAU;
        let ratio = reach / (reach + turn.cos());
        (turn, (ratio / chance.uniform()).ln().not_below(ratio - 1.0))
    });
    let scale = (reach + turn.cos()).recip();
    (reach.mul_add(turn.cos(), 1.0) * scale, (spread * reach * 2.0).sqrt() * turn.sin() * scale)
}
