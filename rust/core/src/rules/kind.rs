//! The register of node kinds.

use enum_dispatch::enum_dispatch;

use super::beliefs::{Beliefs, Structure};
use super::binary::{self, Binary};
use super::categorical::{self, Categorical};
use super::chance::Chance;
use super::constant::{self, Constant};
use super::continuous::{self, Continuous};
use super::dirichlet_process::{self, DirichletProcess};
use super::exponential::{self, ExponentialFamily};
use super::field::{Domain, Field};
use super::rule::{Constraint, Health, Options, Rule, ValueMessage};
use crate::graph::EdgeKind;
use crate::num::Real;
use crate::{Error, Result};

#[enum_dispatch(Rule)]
#[derive(Debug, Clone)]
pub enum Kind {
    Constant,
    Binary,
    Continuous,
    ExponentialFamily,
    DirichletProcess,
    Categorical,
}

type Constructor = fn(&Options) -> Result<Kind>;

impl Kind {
    /// Each kind's `node_type` in Python, its name, and how to make it.
    pub const REGISTER: &[(u8, &str, Constructor)] = &[
        (0, constant::NAME, |_| Ok(Constant.into())),
        (1, binary::NAME, |_| Ok(Binary.into())),
        (2, continuous::NAME, |_| Ok(Continuous.into())),
        (3, exponential::NAME, |options| ExponentialFamily::new(options).map(Self::from)),
        (4, dirichlet_process::NAME, |options| DirichletProcess::new(options).map(Self::from)),
        (5, categorical::NAME, |options| Categorical::new(options).map(Self::from)),
    ];

    pub fn new(name: &str, options: &Options) -> Result<Self> {
        let entry = Self::REGISTER.iter().find(|(_, known, _)| *known == name);
        entry
            .ok_or_else(|| Error::Invalid(format!("Unknown node kind {name:?}.")))
            .and_then(|(_, _, make)| make(options))
    }
}
