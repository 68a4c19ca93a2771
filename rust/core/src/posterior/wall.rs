//! Eases the sampler's approach to a value beyond which a likelihood plunges.
//!
//! A volatility does little over a wide range, and ruins the beliefs just above it. No step size
//! suits both sides, so near a wall a parameter moves by only a fraction of the sampler's step.

/// The fraction far beyond the wall. It is above zero so that every value stays within reach.
const LEAST_RATE: f64 = 0.02;

#[derive(Clone, Copy)]
pub(super) struct Wall {
    pub at: f64,
    /// The distance over which the slowing sets in: negative for a wall below, zero for no wall.
    pub width: f64,
}

/// Where a step ends, with the derivatives of that.
#[derive(Clone, Copy, Default)]
pub(super) struct Eased {
    pub distance: f64,
    /// The derivative of `distance` in the step.
    pub rate: f64,
    /// The derivative of `distance` in the origin.
    pub drift: f64,
    /// The derivative of `ln(rate)` in either.
    pub bend: f64,
}

impl Wall {
    /// Follows a step from `origin`, at a rate that falls as a logistic curve across the wall.
    pub fn ease(self, origin: f64, step: f64) -> Eased {
        if self.width == 0.0 {
            return Eased { distance: step, rate: 1.0, drift: 0.0, bend: 0.0 };
        }
        let start = (origin - self.at) / self.width;
        let (from, before) = softplus_and_logistic(start);
        let (to, after) = softplus_and_logistic(start + step / self.width);
        let slowing = 1.0 - LEAST_RATE;
        let rate = 1.0 - slowing * after;
        Eased {
            distance: step - slowing * self.width * (to - from),
            rate,
            drift: slowing * (before - after),
            bend: -slowing * after * (1.0 - after) / (self.width * rate),
        }
    }

    /// A point from which a step starts at its full rate.
    pub fn far_side(self) -> f64 {
        self.at - 40.0 * self.width
    }

    /// The step that `ease` takes this far.
    pub fn step_to(self, origin: f64, distance: f64) -> f64 {
        // Newton's method cannot fail on an increasing function that bends one way.
        (0..20).fold(distance, |step, _| {
            let eased = self.ease(origin, step);
            step - (eased.distance - distance) / eased.rate
        })
    }
}

fn softplus_and_logistic(x: f64) -> (f64, f64) {
    let small = (-x.abs()).exp();
    (x.max(0.0) + small.ln_1p(), if x < 0.0 { small } else { 1.0 } / (1.0 + small))
}
