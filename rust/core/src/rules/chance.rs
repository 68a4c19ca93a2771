//! Where an input's draw gets its randomness. A sampler answers with random numbers, and a planner
//! with each branch of its tree in turn.

use std::f64::consts::TAU;

use rustc_hash::FxHashMap;

use crate::num::{Real, sum};

pub trait Chance<T: Real> {
    /// Between 0 and 1. A planner can only sample a draw that asks for it, so prefer the others.
    fn uniform(&mut self) -> T;

    /// Standard normal.
    fn normal(&mut self) -> T;

    /// A flag per weight, of which one is set, with a probability in proportion to its weight.
    fn pick(&mut self, weights: &[T]) -> Vec<T>;

    /// 1 with this probability, else 0.
    fn flip(&mut self, probability: T) -> T {
        self.pick(&[probability, probability.complement()])[0]
    }

    /// The normals that [`Self::deviation`] has handed out, by node.
    fn deviations(&mut self) -> &mut FxHashMap<usize, T>;

    /// How many standard deviations a node's state lies from its prediction. All that ask agree.
    fn deviation(&mut self, node: usize) -> T {
        if let Some(&known) = self.deviations().get(&node) {
            return known;
        }
        let drawn = self.normal();
        self.deviations().insert(node, drawn);
        drawn
    }
}

/// Makes every kind of draw from uniform numbers above 0.
pub struct Sampler<T, Source> {
    source: Source,
    /// The Box-Muller transform gives normals in pairs.
    spare: Option<T>,
    deviations: FxHashMap<usize, T>,
}

impl<T: Real, Source: FnMut() -> T> Sampler<T, Source> {
    pub fn new(source: Source) -> Self {
        Self { source, spare: None, deviations: FxHashMap::default() }
    }
}

impl<T: Real, Source: FnMut() -> T> Chance<T> for Sampler<T, Source> {
    fn uniform(&mut self) -> T {
        (self.source)()
    }

    fn normal(&mut self) -> T {
        self.spare.take().unwrap_or_else(|| {
            let radius = (self.uniform().ln_positive() * -2.0).at_least(0.0).sqrt();
            let angle = self.uniform() * TAU;
            self.spare = Some(radius * angle.sin());
            radius * angle.cos()
        })
    }

    fn pick(&mut self, weights: &[T]) -> Vec<T> {
        let threshold = self.uniform() * sum(weights.iter().copied());
        let (mut total, mut reached) = (T::from(0.0), T::from(0.0));
        let flag = |(at, &weight): (usize, &T)| {
            total = total + weight;
            let is_last = at + 1 == weights.len();
            let now =
                if is_last { 1.0.into() } else { threshold.not_above(total).select(1.0, 0.0) };
            now - std::mem::replace(&mut reached, now)
        };
        weights.iter().enumerate().map(flag).collect()
    }

    fn deviations(&mut self) -> &mut FxHashMap<usize, T> {
        &mut self.deviations
    }
}

/// The sampler that takes these uniforms in turn. There must be enough.
pub fn reading<T: Real>(uniforms: &[T]) -> impl Chance<T> {
    let mut unread = uniforms.iter();
    Sampler::new(move || *unread.next().expect("the uniforms were counted"))
}

/// The number of uniforms that `draws` takes. Rules never branch on a value, so any values will do.
pub fn count_uniforms<R>(
    draws: impl FnOnce(&mut Sampler<f64, &mut dyn FnMut() -> f64>) -> R,
) -> (usize, R) {
    let mut count = 0;
    let result = draws(&mut Sampler::new(&mut || {
        count += 1;
        0.5
    }));
    (count, result)
}
