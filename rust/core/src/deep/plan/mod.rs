//! One step of a network, as elementwise programs with sums across units between them.

mod recorder;
mod stages;

use strum::IntoStaticStr;

pub(super) use self::recorder::Recorder;
use super::architecture::Field;
use crate::num::Program;

/// A place for an intermediate value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    /// Whether it differs between the rows of a batch.
    pub per_row: bool,
    /// The layer for whose every unit it holds a value; with none, it is a single number.
    pub layer: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Scalar {
    TimeStep,
    LogTimeStep,
    /// Multiplies gradients and importances.
    Gain,
    /// A row's share of its batch. It is zero for a row that teaches nothing.
    RowWeight,
}

/// A value that a step starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Scalar(Scalar),
    Stored(Field),
    /// The call's input array at this position.
    Given(usize),
}

/// An operation across the units of a layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cross {
    /// The layer's weights and bias times the value, or else the squared weights alone.
    Down {
        squared: bool,
    },
    /// The transposed weights of layer `parent`, or their squares, times the value.
    Up {
        parent: usize,
        squared: bool,
    },
    /// The value as it is, for another layer of the same size.
    Move {
        to: usize,
    },
    /// This derivative of the layer's coupling function, where that is not a program.
    Couple(usize),
    Max,
    Sum,
    /// The value of one unit.
    Pick(usize),
}

#[derive(Debug, Clone)]
pub enum Step {
    Load { source: Source, to: usize },
    Map { program: Program, inputs: Vec<usize>, outputs: Vec<usize> },
    Cross { cross: Cross, from: usize, to: usize },
}

impl Step {
    /// A slot that it fills. All such slots of a step have one shape.
    pub fn target(&self) -> usize {
        match self {
            Self::Load { to, .. } | Self::Cross { to, .. } => *to,
            Self::Map { outputs, .. } => outputs[0],
        }
    }
}

/// What becomes of a slot after the steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Sink {
    /// The call returns it, row by row.
    Output,
    /// Its weighted mean over rows is stored.
    Stored(Field),
    /// The gradient of a layer's weights is the sum over rows of the outer product of its child's
    /// `Error` and its own `Activity`.
    Error,
    Activity,
    /// The importance of a layer's weights is the outer product of the weighted means of its
    /// child's `Evidence` and its own `Power`.
    Evidence,
    Power,
}

/// Stored fields are loaded first. The steps that all rows share stand before those of each row.
#[derive(Debug, Clone)]
pub struct Plan {
    /// Whether a step takes any number of rows. If not, it takes one, and no slot is `per_row`.
    pub batched: bool,
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
    /// Each sink, with its slot.
    pub sinks: Vec<(Sink, usize)>,
}

impl Plan {
    pub(super) fn layer(&self, slot: usize) -> usize {
        self.slots[slot].layer.expect("the slot belongs to a layer")
    }
}
