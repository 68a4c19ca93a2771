//! Fills the lanes of a single job with its own like formulas, such as those of parallel branches.
//!
//! Two values are of one *class* if the same instruction makes them from arguments of the same
//! classes. Neither can then depend on the other, so one instruction may compute both as a *pack*.
//! A value outside any pack stands in every lane.

use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::{Action, Instruction, Pairwise, Source};
use crate::exec::port::Port;
use crate::num::Id;

/// A value per lane. Spare lanes repeat the last.
type Lanes = Vec<Id>;

/// The class of all inputs.
const INPUTS: usize = 0;

/// Instructions with the same results, to the bit.
pub(super) fn pack(
    sources: &[Source],
    instructions: &[Instruction],
    lanes: usize,
) -> (Vec<Source>, Vec<Instruction>) {
    let mut stores = Vec::new();
    for instruction in instructions {
        if let Action::Store(port) = instruction.action {
            stores.push((port, instruction.result));
        }
    }
    stores.sort();
    let classes = Classes::new(sources, instructions, &stores);
    let runs = classes.runs_among(&stores, lanes);
    let mut packer = Packer {
        homes: vec![None; sources.len()],
        done: classes.makers.iter().map(Option::is_none).collect(),
        masks: sources.len() as Id,
        sources: sources.iter().copied().chain((0..lanes).map(Source::LanesFrom)).collect(),
        classes,
        lanes,
        packs: Vec::new(),
        known: FxHashMap::default(),
        code: Vec::new(),
    };
    packer.choose_packs(runs.values().cloned());

    let in_runs: FxHashSet<_> =
        runs.keys().flat_map(|first| (0..lanes).map(|lane| first.after(lane))).collect();
    for instruction in instructions {
        packer.compute(instruction.result);
        let Action::Store(port) = instruction.action else { continue };
        if let Some(run) = runs.get(&port) {
            run.iter().for_each(|&id| packer.compute(id));
            let value = packer.gathered(run);
            packer.code.push(Instruction::new(Action::StoreRun(port), value, &[value]));
        } else if !in_runs.contains(&port) {
            let value = packer.single(instruction.result);
            packer.code.push(Instruction::new(Action::Store(port), value, &[value]));
        }
    }
    (packer.sources, packer.code)
}

/// By value, except for `members`.
struct Classes {
    /// With arguments that commute in the order of their classes.
    makers: Vec<Option<Instruction>>,
    /// A class comes after those of its arguments.
    class: Vec<usize>,
    /// The mean place of the state and data behind it, which sorts branches alike in every class.
    place: Vec<f64>,
    members: Vec<Vec<Id>>,
}

impl Classes {
    fn new(sources: &[Source], instructions: &[Instruction], stores: &[(Port, Id)]) -> Self {
        let (mut class, mut place) = (vec![INPUTS; sources.len()], vec![0.0; sources.len()]);
        let (mut makers, mut members) = (vec![None; sources.len()], vec![Vec::new()]);
        for (id, source) in sources.iter().enumerate() {
            match *source {
                Source::Port(port @ Port::Frame(_))
                    if stores.binary_search_by_key(&port, |store| store.0).is_err() => {}
                Source::Port(port) => place[id] = port.index() as f64,
                Source::Constant(_) => {
                    class[id] = members.len();
                    members.push(Vec::new());
                }
                _ => {}
            }
        }
        let mut known = FxHashMap::default();
        for instruction in instructions {
            let (id, mut arguments) = (instruction.result, instruction.arguments().to_vec());
            let commutes = match instruction.action {
                Action::Store(_) => continue,
                Action::Pairwise(Pairwise::Arithmetic(op)) => op.commutes(),
                action => matches!(action, Action::Fused { .. }),
            };
            if commutes {
                arguments[..2].sort_by_key(|&argument| class[argument as usize]);
            }
            let below: Vec<_> = arguments.iter().map(|&at| class[at as usize]).collect();
            let own = *known.entry((instruction.action, below)).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            members[own].push(id);
            class[id as usize] = own;
            place[id as usize] = arguments.iter().map(|&at| place[at as usize]).sum::<f64>()
                / arguments.len() as f64;
            makers[id as usize] = Some(Instruction::new(instruction.action, id, &arguments));
        }
        Self { makers, class, place, members }
    }

    /// Outputs of one class that fill a vector in memory, by their first port.
    fn runs_among(&self, stores: &[(Port, Id)], lanes: usize) -> FxHashMap<Port, Lanes> {
        let continues = |a: &(Port, Id), b: &(Port, Id)| {
            a.0.after(1) == b.0 && self.class[a.1 as usize] == self.class[b.1 as usize]
        };
        let runs = stores.chunk_by(continues).flat_map(|alike| alike.chunks_exact(lanes));
        runs.map(|run| (run[0].0, run.iter().map(|store| store.1).collect())).collect()
    }

    /// For each argument of the values' instruction, its lanes.
    fn arguments(&self, values: &[Id]) -> Vec<Lanes> {
        let makers: Vec<_> = values.iter().filter_map(|&id| self.makers[id as usize]).collect();
        let arity = makers.first().map_or(0, |maker| maker.arguments().len());
        (0..arity).map(|at| makers.iter().map(|maker| maker.arguments()[at]).collect()).collect()
    }
}

struct Packer {
    classes: Classes,
    lanes: usize,
    packs: Vec<Lanes>,
    /// By value: its pack and its lane there, and whether it has been computed.
    homes: Vec<Option<(usize, usize)>>,
    done: Vec<bool>,
    /// The vectors made so far, by what they hold.
    known: FxHashMap<Lanes, Id>,
    /// The first of the masks that choose the lanes from 0 on, from 1 on, and so forth.
    masks: Id,
    sources: Vec<Source>,
    code: Vec<Instruction>,
}

impl Packer {
    /// From the outputs back. A pack takes the lanes that its reader wants, if they are free.
    fn choose_packs(&mut self, outputs: impl Iterator<Item = Lanes>) {
        let mut wanted = vec![Vec::new(); self.classes.members.len()];
        outputs.for_each(|run| wanted[self.classes.class[run[0] as usize]].push(run));
        while let Some(requests) = wanted.pop().filter(|_| !wanted.is_empty()) {
            let mut rest = std::mem::take(&mut self.classes.members[wanted.len()]);
            requests.into_iter().for_each(|values| self.offer(values, &mut wanted));
            rest.retain(|&id| self.homes[id as usize].is_none());
            let place = &self.classes.place;
            rest.sort_by(|&a, &b| place[a as usize].total_cmp(&place[b as usize]));
            for part in rest.chunks(self.lanes) {
                let values = (0..self.lanes).map(|lane| part[lane.min(part.len() - 1)]);
                self.offer(values.collect(), &mut wanted);
            }
        }
    }

    fn offer(&mut self, values: Lanes, wanted: &mut [Vec<Lanes>]) {
        let is_free = |&id: &Id| self.homes[id as usize].is_none();
        if values.iter().all(is_free) && values.iter().any(|&id| id != values[0]) {
            for (lane, &id) in values.iter().enumerate().rev() {
                self.homes[id as usize] = Some((self.packs.len(), lane));
            }
            for argument in self.classes.arguments(&values) {
                wanted[self.classes.class[argument[0] as usize]].push(argument);
            }
            self.packs.push(values);
        }
    }

    /// Emits a value's instruction, after all that its pack needs.
    fn compute(&mut self, goal: Id) {
        let mut pending = vec![goal];
        while let Some(id) = pending.pop() {
            let maker = self.classes.makers[id as usize].filter(|_| !self.done[id as usize]);
            let Some(maker) = maker else { continue };
            let pack = self.homes[id as usize].map(|(pack, _)| self.packs[pack].clone());
            let values = pack.unwrap_or_else(|| vec![id]);
            let arguments = self.classes.arguments(&values);
            let missing = arguments.iter().flatten().filter(|&&at| !self.done[at as usize]);
            if missing.clone().next().is_some() {
                pending.push(id);
                pending.extend(missing.rev());
                continue;
            }
            let arguments: Vec<_> = arguments.iter().map(|lanes| self.gathered(lanes)).collect();
            values.iter().for_each(|&id| self.done[id as usize] = true);
            if let [_] = values[..] {
                self.code.push(Instruction::new(maker.action, id, &arguments));
            } else {
                let result = self.emit(maker.action, &arguments);
                self.known.insert(values, result);
            }
        }
    }

    fn add(&mut self, source: Source) -> Id {
        self.sources.push(source);
        self.sources.len() as Id - 1
    }

    fn emit(&mut self, action: Action, arguments: &[Id]) -> Id {
        let result = self.add(Source::Computed);
        self.code.push(Instruction::new(action, result, arguments));
        result
    }

    /// The value in every lane.
    fn single(&mut self, id: Id) -> Id {
        let Some((pack, lane)) = self.homes[id as usize] else { return id };
        self.emit(Action::Spread(lane), &[self.known[&self.packs[pack]]])
    }

    /// A vector that holds these values.
    fn gathered(&mut self, values: &[Id]) -> Id {
        if values.iter().all(|&id| id == values[0]) {
            return self.single(values[0]);
        }
        if let Some(&known) = self.known.get(values) {
            return known;
        }
        let port = |id: Id| match self.sources[id as usize] {
            Source::Port(port) => Some(port),
            _ => None,
        };
        let follows = |first: &Port| {
            values.iter().enumerate().all(|(lane, &id)| port(id) == Some(first.after(lane)))
        };
        let vector = match port(values[0]).filter(follows) {
            Some(first) => self.add(Source::Run(first)),
            None => self.blended(values),
        };
        self.known.insert(values.to_vec(), vector);
        vector
    }

    fn blended(&mut self, values: &[Id]) -> Id {
        let mut vector = self.single(values[0]);
        for lane in (1..values.len()).filter(|&lane| values[lane] != values[lane - 1]) {
            let value = self.single(values[lane]);
            vector = self.emit(Action::Blend, &[self.masks + lane as Id, value, vector]);
        }
        vector
    }
}
