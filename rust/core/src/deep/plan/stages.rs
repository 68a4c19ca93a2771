//! Cuts a recorded sweep into elementwise stages.
//!
//! A value is computed in the first stage that needs it, and once for all rows if it can be.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cross, Plan, Scalar, Sink, Slot, Source, Step};
use crate::deep::architecture::Field;
use crate::num::{Id, Op, Program};

/// Where an input of the recorded program comes from. A `root` is one of its outputs.
#[derive(Debug, Clone, Copy)]
pub(super) enum Origin {
    Loaded { source: Source, layer: Option<usize> },
    Crossed { cross: Cross, root: usize, from: usize, to: Option<usize>, phase: usize },
}

/// The shape of a stage's values, and the phase whose crosses follow it.
type Stage = (Slot, usize);

/// The phase of the volatility levels, after all others. Their long program is then the same for
/// every layer, and its one kernel stays in the instruction cache.
const LATE: usize = usize::MAX - 1;

struct Splitter<'a> {
    program: &'a Program,
    origins: &'a [Origin],
    batched: bool,
    /// For each operation, its shape and the first phase in which it can be computed.
    earliest: Vec<Stage>,
    /// For each operation on the units of a layer, the stage that computes it.
    stage: Vec<Option<Stage>>,
    slots: Vec<Slot>,
    slot_of: FxHashMap<(Id, Slot), usize>,
    /// The values that each stage leaves in slots.
    exports: BTreeMap<Stage, Vec<(Id, usize)>>,
    /// Steps with their places in the order of running.
    steps: Vec<((bool, usize, u8), Step)>,
}

/// Each sink comes with its layer and its root.
pub(super) fn split(
    program: &Program,
    origins: &[Origin],
    sinks: &[(Sink, usize, usize)],
    batched: bool,
) -> Plan {
    let mut splitter = Splitter {
        program,
        origins,
        batched,
        earliest: Vec::new(),
        stage: vec![None; program.ops().len()],
        slots: Vec::new(),
        slot_of: FxHashMap::default(),
        exports: BTreeMap::new(),
        steps: Vec::new(),
    };
    splitter.find_shapes();
    let wanted = |&(sink, layer, root): &(Sink, usize, usize)| {
        let id = program.outputs()[root];
        let by_row = batched && matches!(sink, Sink::Output | Sink::Error | Sink::Activity);
        let shape = Slot { per_row: by_row || splitter.first(id).0.per_row, layer: Some(layer) };
        (id, shape, matches!(sink, Sink::Stored(Field::MeanVol | Field::PrecisionVol)))
    };
    let wanted: Vec<_> = sinks.iter().map(wanted).collect();
    let last_phases = splitter.assign_stages(&wanted);
    let sinks = sinks.iter().zip(wanted);
    let sinks = sinks
        .map(|(&(sink, ..), (id, shape, _))| {
            (sink, splitter.slot(id, (shape, last_phases[&shape])))
        })
        .collect();
    splitter.add_maps();
    splitter.steps.sort_by_key(|(order, _)| *order);
    let steps = splitter.steps.into_iter().map(|(_, step)| step).collect();
    Plan { batched, slots: splitter.slots, steps, sinks }
}

impl Splitter<'_> {
    fn origin(&self, id: Id) -> Option<Origin> {
        match self.program.ops()[id as usize] {
            Op::Input(index) => Some(self.origins[index as usize]),
            _ => None,
        }
    }

    /// Inputs stand first in the program, before the values that are crossed, so they are looked up.
    fn first(&self, id: Id) -> Stage {
        match self.origin(id) {
            None => self.earliest[id as usize],
            Some(Origin::Loaded { source, layer }) => {
                let varies = matches!(source, Source::Given(_) | Source::Scalar(Scalar::RowWeight));
                (Slot { per_row: self.batched && varies, layer }, 0)
            }
            Some(Origin::Crossed { root, to, phase, .. }) => {
                let per_row = self.first(self.program.outputs()[root]).0.per_row;
                (Slot { per_row, layer: to }, phase + 1)
            }
        }
    }

    /// The value that a cross reads, and the stage that must have it ready.
    fn crossed(&self, id: Id) -> Option<(Id, Stage)> {
        let Origin::Crossed { root, from, phase, .. } = self.origin(id)? else { return None };
        let shape = Slot { layer: Some(from), ..self.first(id).0 };
        Some((self.program.outputs()[root], (shape, phase)))
    }

    fn find_shapes(&mut self) {
        for op in self.program.ops() {
            let constant = (Slot { per_row: false, layer: None }, 0);
            let joined = op.arguments().iter().fold(constant, |(shape, phase), &argument| {
                let (other, ready) = self.first(argument);
                let per_row = shape.per_row || other.per_row;
                (Slot { per_row, layer: shape.layer.or(other.layer) }, phase.max(ready))
            });
            self.earliest.push(joined);
        }
    }

    /// Whether the operation is computed in one stage, not loaded or repeated wherever it is read.
    fn is_staged(&self, id: Id) -> bool {
        self.origin(id).is_none() && self.first(id).0.layer.is_some()
    }

    /// Returns the last phase of each shape, in which all that no cross reads is computed.
    fn assign_stages(&mut self, wanted: &[(Id, Slot, bool)]) -> FxHashMap<Slot, usize> {
        let ops = self.program.ops();
        let mut last_phases = FxHashMap::default();
        let mut extend = |(shape, phase): Stage| {
            let last = last_phases.entry(shape).or_insert(0);
            *last = phase.max(*last);
        };
        wanted.iter().for_each(|&(id, shape, _)| extend((shape, self.first(id).1)));
        let (mut live, mut deadline) = (vec![false; ops.len()], vec![usize::MAX; ops.len()]);
        let mut pending: Vec<_> = wanted.iter().map(|&(id, ..)| id).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut live[id as usize], true) {
                extend(self.first(id));
                pending.extend(ops[id as usize].arguments());
                if let Some((value, stage)) = self.crossed(id) {
                    extend(stage);
                    deadline[value as usize] = stage.1.min(deadline[value as usize]);
                    pending.push(value);
                }
            }
        }
        for &(id, shape, late) in wanted {
            let phase = if late { LATE } else { last_phases[&shape] };
            deadline[id as usize] = phase.min(deadline[id as usize]);
        }
        for id in (0..ops.len()).rev().filter(|&id| live[id]) {
            if self.is_staged(id as Id) {
                let shape = self.earliest[id].0;
                let phase = if deadline[id] <= LATE { deadline[id] } else { last_phases[&shape] };
                self.stage[id] = Some((shape, phase));
                for &argument in ops[id].arguments() {
                    if self.first(argument).0 == shape {
                        deadline[argument as usize] = phase.min(deadline[argument as usize]);
                    }
                }
            }
        }
        last_phases
    }

    /// The slot that holds a value in the shape of `stage`, by the end of that stage.
    fn slot(&mut self, id: Id, stage: Stage) -> usize {
        let (shape, to) = (stage.0, self.slots.len());
        if let Some(&slot) = self.slot_of.get(&(id, shape)) {
            return slot;
        }
        self.slots.push(shape);
        let has_shape = self.first(id).0 == shape;
        // Without a shape of its own, a value is spread anew for each reader, in time for that one.
        if has_shape {
            self.slot_of.insert((id, shape), to);
        }
        match (self.origin(id).filter(|_| has_shape), self.crossed(id)) {
            (Some(Origin::Loaded { source, .. }), _) => {
                let rank = u8::from(!matches!(source, Source::Stored(_)));
                self.steps.push(((shape.per_row, 0, rank), Step::Load { source, to }));
            }
            (Some(Origin::Crossed { cross, phase, .. }), Some((value, before))) => {
                let from = self.slot(value, before);
                self.steps.push(((shape.per_row, phase, 3), Step::Cross { cross, from, to }));
            }
            _ => {
                let stage = self.stage[id as usize].filter(|_| has_shape).unwrap_or(stage);
                self.exports.entry(stage).or_default().push((id, to));
                self.borrowed(&[id], stage);
            }
        }
        to
    }

    /// The values that `stage` reads from slots to compute `outputs`, with those slots.
    fn borrowed(&mut self, outputs: &[Id], stage: Stage) -> Vec<(Id, usize)> {
        let (mut pending, mut seen, mut inputs) =
            (outputs.to_vec(), FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                let elsewhere = self.stage[id as usize].is_some_and(|own| own != stage);
                if elsewhere || self.origin(id).is_some() {
                    inputs.push((id, self.slot(id, self.first(id))));
                } else {
                    pending.extend(self.program.ops()[id as usize].arguments());
                }
            }
        }
        inputs.sort_unstable();
        inputs
    }

    fn add_maps(&mut self) {
        for (stage, exports) in std::mem::take(&mut self.exports) {
            let (values, outputs): (Vec<_>, Vec<_>) = exports.into_iter().unzip();
            let (read, inputs): (Vec<_>, Vec<_>) =
                self.borrowed(&values, stage).into_iter().unzip();
            let positions: FxHashMap<_, _> = read.into_iter().zip(0..).collect();
            let program =
                self.program.extract(inputs.len(), &values, |id| positions.get(&id).copied());
            let program = program.rewritten(|_, _| None);
            self.steps
                .push(((stage.0.per_row, stage.1, 2), Step::Map { program, inputs, outputs }));
        }
    }
}
