//! The function on a value edge, with its first two derivatives.

use strum::{EnumString, VariantNames};

use crate::num::special::{exp_m1, gelu, sigmoid, softplus};
use crate::num::{Precision, Program, Real};
use crate::{Result, ensure};

/// The coupling functions that have names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum NamedCoupling {
    #[strum(serialize = "linear", to_string = "identity")]
    Identity,
    Tanh,
    Sin,
    Sigmoid,
    Softplus,
    Relu,
    LeakyRelu,
    Elu,
    #[strum(serialize = "swish", to_string = "silu")]
    Silu,
    Gelu,
}

impl NamedCoupling {
    /// The side that each comparison gives to zero decides the slope there.
    pub fn apply<T: Real>(self, x: T) -> T {
        match self {
            Self::Identity => x,
            Self::Tanh => x.tanh(),
            Self::Sin => x.sin(),
            Self::Sigmoid => sigmoid(x),
            Self::Softplus => softplus(x),
            Self::Relu => x.not_above(0.0).select(0.0, x),
            Self::LeakyRelu => x.below(0.0).select(x * 0.01, x),
            Self::Elu => x.above(0.0).select(x, exp_m1(x.at_most(0.0))),
            Self::Silu => x * sigmoid(x),
            Self::Gelu => gelu(x),
        }
    }

    pub fn program(self, precision: Precision) -> Program {
        Program::record(precision, 1, |x| vec![self.apply(x[0])])
    }
}

/// A function's value, slope and curvature at a point.
#[derive(Debug, Clone, Copy)]
pub struct Taylor<T> {
    pub value: T,
    pub slope: T,
    pub curvature: T,
}

/// A named function or a user's, differentiated twice.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Coupling(Program);

impl Coupling {
    /// A function with three outputs gives its own slope and curvature.
    pub fn new(function: &Program) -> Result<Self> {
        if (function.inputs(), function.outputs().len()) == (1, 3) {
            return Ok(Self(function.clone()));
        }
        ensure!(
            function.inputs() == 1 && function.outputs().len() == 1,
            "a coupling function maps one number to one number"
        );
        let slope = function.derivative(0);
        let parts = [function, &slope, &slope.derivative(0)];
        Ok(Self(Program::record(function.precision(), 1, |x| {
            parts.map(|part| part.eval(x)[0]).to_vec()
        })))
    }

    pub fn at<T: Real>(&self, x: T) -> Taylor<T> {
        let outputs = self.0.eval(&[x]);
        Taylor { value: outputs[0], slope: outputs[1], curvature: outputs[2] }
    }
}

impl<T: Real> Taylor<T> {
    pub fn identity(x: T) -> Self {
        Self { value: x, slope: 1.0.into(), curvature: 0.0.into() }
    }
}
