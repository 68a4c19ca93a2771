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
use super::learners::{self, Counterfactual, Learner, StepSize};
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
    RescorlaWagner(Learner<learners::RescorlaWagner>),
    PearceHall(Learner<learners::PearceHall>),
    SuttonK1(Learner<learners::SuttonK1>),
    Kalman(Learner<learners::Kalman>),
    Counterfactual,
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
        (6, learners::RescorlaWagner::NAME, |_| Ok(Self::RescorlaWagner(Learner::default()))),
        (7, learners::PearceHall::NAME, |_| Ok(Self::PearceHall(Learner::default()))),
        (8, learners::SuttonK1::NAME, |_| Ok(Self::SuttonK1(Learner::default()))),
        (9, learners::Kalman::NAME, |_| Ok(Self::Kalman(Learner::default()))),
        (10, Counterfactual::NAME, |_| Ok(Counterfactual.into())),
    ];

    pub fn new(name: &str, options: &Options) -> Result<Self> {
        let entry = Self::REGISTER.iter().find(|(_, known, _)| *known == name);
        entry
            .ok_or_else(|| Error::Invalid(format!("Unknown node kind {name:?}.")))
            .and_then(|(_, _, make)| make(options))
    }
}
