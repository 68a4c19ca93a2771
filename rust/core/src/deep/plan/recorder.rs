//! Records a sweep in which one symbol stands for all the units of a layer.
//!
//! The result of an operation across units is a new input of the one program that is recorded.

use std::mem::discriminant;

use rustc_hash::FxHashMap;

use super::stages::{self, Origin};
use super::{Cross, Plan, Scalar, Sink, Source};
use crate::deep::architecture::{Architecture, Field};
use crate::num::{Program, Sym};
use crate::rules::coupling::Taylor;

pub struct Recorder<'a> {
    architecture: &'a Architecture,
    unused: &'a [Sym],
    origins: Vec<Origin>,
    loaded: FxHashMap<(Source, Option<usize>), Sym>,
    crossed: FxHashMap<(Cross, usize, Sym), Sym>,
    /// The outputs of the program: what crosses and sinks read.
    roots: Vec<Sym>,
    sinks: Vec<(Sink, usize, usize)>,
    last_cross: Option<(Cross, usize)>,
    phase: usize,
}

impl Recorder<'_> {
    /// The plan that computes the sinks of `sweep`, and nothing that they do not need.
    pub fn plan(
        architecture: &Architecture,
        batched: bool,
        sweep: impl FnOnce(&mut Recorder),
    ) -> Plan {
        let picked = architecture.layers.iter().filter_map(|layer| layer.volatility_link);
        let symbols = 48 * architecture.layers.len()
            + 16 * picked.map(|link| architecture.layers[link.child].size).sum::<usize>();
        let (mut origins, mut sinks) = Default::default();
        let program = Program::record(architecture.precision(), symbols, |unused| {
            let mut recorder = Recorder {
                architecture,
                unused,
                origins: Vec::new(),
                loaded: FxHashMap::default(),
                crossed: FxHashMap::default(),
                roots: Vec::new(),
                sinks: Vec::new(),
                last_cross: None,
                phase: 0,
            };
            sweep(&mut recorder);
            (origins, sinks) = (recorder.origins, recorder.sinks);
            recorder.roots
        });
        stages::split(&program, &origins, &sinks, batched)
    }

    fn input(&mut self, origin: Origin) -> Sym {
        self.origins.push(origin);
        self.unused[self.origins.len() - 1]
    }

    fn load(&mut self, source: Source, layer: Option<usize>) -> Sym {
        self.loaded.get(&(source, layer)).copied().unwrap_or_else(|| {
            let symbol = self.input(Origin::Loaded { source, layer });
            self.loaded.insert((source, layer), symbol);
            symbol
        })
    }

    pub fn scalar(&mut self, scalar: Scalar) -> Sym {
        self.load(Source::Scalar(scalar), None)
    }

    pub fn stored(&mut self, layer: usize, field: Field) -> Sym {
        self.load(Source::Stored(field), Some(layer))
    }

    pub fn given(&mut self, layer: usize, position: usize) -> Sym {
        self.load(Source::Given(position), Some(layer))
    }

    /// Crosses of one sort from one layer that follow each other make a phase. A single program
    /// computes all that a phase reads, so none of its crosses may depend on another.
    pub fn cross(&mut self, cross: Cross, from: usize, value: Sym) -> Sym {
        if let Some(&known) = self.crossed.get(&(cross, from, value)) {
            return known;
        }
        let alike = |(last, layer)| layer == from && discriminant(&last) == discriminant(&cross);
        self.phase += usize::from(!self.last_cross.replace((cross, from)).is_some_and(alike));
        let to = match cross {
            Cross::Down { .. } => Some(self.architecture.link(from).child),
            Cross::Up { parent: to, .. } | Cross::Move { to } => Some(to),
            Cross::Couple(_) => Some(from),
            Cross::Max | Cross::Sum | Cross::Pick(_) => None,
        };
        let (root, phase) = (self.roots.len(), self.phase);
        self.roots.push(value);
        let symbol = self.input(Origin::Crossed { cross, root, from, to, phase });
        self.crossed.insert((cross, from, value), symbol);
        symbol
    }

    pub fn couple(&mut self, layer: usize, x: Sym) -> Taylor<Sym> {
        if let Some(coupling) = &self.architecture.layers[layer].coupling {
            return coupling.at(x);
        }
        let [value, slope, curvature] =
            [0, 1, 2].map(|order| self.cross(Cross::Couple(order), layer, x));
        Taylor { value, slope, curvature }
    }

    /// What `parent` predicts for its child from `value`.
    pub fn down(&mut self, parent: usize, value: Sym) -> Sym {
        self.cross(Cross::Down { squared: false }, parent, value)
    }

    pub fn down_squared(&mut self, parent: usize, value: Sym) -> Sym {
        self.cross(Cross::Down { squared: true }, parent, value)
    }

    /// What `parent` receives of its child's `value`.
    pub fn up(&mut self, parent: usize, value: Sym) -> Sym {
        self.cross(
            Cross::Up { parent, squared: false },
            self.architecture.link(parent).child,
            value,
        )
    }

    pub fn up_squared(&mut self, parent: usize, value: Sym) -> Sym {
        self.cross(Cross::Up { parent, squared: true }, self.architecture.link(parent).child, value)
    }

    pub fn sink(&mut self, sink: Sink, layer: usize, value: Sym) {
        self.sinks.push((sink, layer, self.roots.len()));
        self.roots.push(value);
    }

    pub fn store(&mut self, layer: usize, fields: impl IntoIterator<Item = (Field, Sym)>) {
        for (field, value) in fields {
            if value != self.stored(layer, field) {
                self.sink(Sink::Stored(field), layer, value);
            }
        }
    }
}
