//! Rules that turn a weight's gradient into its step.

use crate::num::special::exp_m1;
use crate::num::{Binary, Op, Precision, Program, Real, Sym};
use crate::{Result, ensure};

/// An elementwise update. Its program reads the number of earlier steps, the settings, a weight's
/// gradient and importance, the weight and its moments. It gives the new weight and moments.
#[derive(Debug, Clone)]
pub struct Optimiser {
    program: Program,
    settings: usize,
    takes_norm: bool,
}

impl Optimiser {
    /// A user's program. Its one setting, if it has any, is the squared norm of the whole gradient.
    pub fn traced(program: &Program) -> Result<Self> {
        let outputs = program.outputs().len();
        let takes_norm = program.inputs() == 4 + outputs;
        ensure!(
            outputs > 0 && (takes_norm || program.inputs() == 3 + outputs),
            "an optimiser gives a new value for the weight and each of its moments"
        );
        Ok(Self { takes_norm, ..Self::new(program, usize::from(takes_norm)) })
    }

    fn new(program: &Program, settings: usize) -> Self {
        // Division binds the speed of a step, and the inverse of a setting is taken once.
        let varies = program.dependence(|input| input > settings);
        let program = program.rewritten(|op, values| match op {
            Op::Binary(Binary::Div, [a, b]) if varies[a as usize] && !varies[b as usize] => {
                Some(values[a as usize] * values[b as usize].recip())
            }
            _ => None,
        });
        Self { program, settings, takes_norm: false }
    }

    /// `"sgd"`, `"adam"`, `"synaptic_uncertainty"`, or `"gradient"`, whose new weight is the gradient.
    pub fn named(name: &str, precision: Precision) -> Result<Self> {
        type Update = fn(&[Sym]) -> Vec<Sym>;
        let (settings, moments, update): (_, _, Update) = match name {
            "sgd" => (1, 0, sgd),
            "adam" => (4, 2, adam),
            "synaptic_uncertainty" => (5, 1, synaptic_uncertainty),
            "gradient" => (0, 0, |inputs| vec![inputs[1]]),
            _ => return Err(crate::Error::Invalid(format!("unknown optimiser {name:?}"))),
        };
        Ok(Self::new(&Program::record(precision, settings + moments + 4, update), settings))
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn settings(&self) -> usize {
        self.settings
    }

    pub fn takes_norm(&self) -> bool {
        self.takes_norm
    }

    pub fn moments(&self) -> usize {
        self.program.outputs().len() - 1
    }
}

fn unpack<T: Real, const N: usize>(inputs: &[T]) -> [T; N] {
    std::array::from_fn(|at| inputs[at])
}

fn sgd<T: Real>(inputs: &[T]) -> Vec<T> {
    let [_, rate, gradient, _, weight] = unpack(inputs);
    vec![(-rate).mul_add(gradient, weight)]
}

/// Kingma and Ba (2015). The settings hold `1 - b1` and `1 - b2`, which single precision keeps
/// accurately.
fn adam<T: Real>(inputs: &[T]) -> Vec<T> {
    let [count, rate, fade, fade_square, epsilon, gradient, _, weight, mean, square] =
        unpack(inputs);
    let seen = |fade: T| -exp_m1((count + 1.0) * (-fade).ln_1p());
    let mean = (gradient - mean).mul_add(fade, mean);
    let square = gradient.mul_add(gradient, -square).mul_add(fade_square, square);
    let spread = square.sqrt().mul_add(seen(fade_square).sqrt().recip(), epsilon);
    vec![(-(rate / seen(fade))).mul_add(mean / spread, weight), mean, square]
}

/// Each weight has a Gaussian belief, whose precision beyond the prior's fades over `window` steps.
fn synaptic_uncertainty<T: Real>(inputs: &[T]) -> Vec<T> {
    let [_, window, prior_precision, prior_mean, rate, scale, gradient, importance, weight, gained] =
        unpack(inputs);
    let pull = (prior_mean - weight).mul_add(prior_precision / window, -(rate * gradient));
    vec![
        weight + pull / (prior_precision + gained),
        gained + scale.mul_add(importance, -(gained / window)),
    ]
}
