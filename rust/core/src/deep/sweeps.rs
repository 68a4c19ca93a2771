//! The sweeps of a network that learns: predictions down, errors up, and what the weights learn
//! from. Everything is written out; a plan keeps only what its request needs.

use strum::EnumString;

use super::architecture::{Architecture, Field, Kind, Options};
use super::bounds::{bounded_error, bounded_level, bounded_precision, bounded_shift};
use super::continuous;
use super::plan::{Cross, Plan, Recorder, Scalar, Sink};
use super::unit::{Message, Posterior, Spread, volatility_level};
use crate::num::{Real, Sym};
use crate::rules::coupling::Taylor;
use crate::rules::volatility::{Gaussian, Scheme};
use crate::rules::{binary, continuous::volatility_term};
use crate::{Result, ensure};

/// The positions of a call's inputs. A drive is what the weights above give a layer.
const PREDICTORS: usize = 0;
pub(super) const TARGETS: usize = 1;
const DRIVES: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Pass {
    /// Gives the prediction.
    Predict,
    /// Gives the prediction, then the drives that an update needs, from the top down. A single row's sweep is stored.
    Forward,
    /// Both sweeps, stored. A single row gives the prediction; a batch gives the prediction, then
    /// the error that the top receives.
    Update,
    /// Both sweeps, not stored. Gives the error from which each layer's weights would learn.
    Probe,
    /// Takes the error that the top receives in place of targets, and gives the input error.
    InputError,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum LearningKind {
    Standard,
    PrecisionWeighted,
    SynapticUncertainty,
}

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub pass: Pass,
    pub batched: bool,
    pub learning: Option<LearningKind>,
    pub update_precisions: bool,
    /// Targets may be NaN, and rows may weigh nothing.
    pub masked: bool,
    /// The drives of an earlier forward pass follow the targets among the inputs.
    pub drives_given: bool,
    /// In place of targets comes the prediction's excess over them. An update does not give the
    /// prediction back, and the input error has that same sign.
    pub descent: bool,
    /// A batch gives the input error, not the error that the top receives.
    pub input_error: bool,
}

impl Architecture {
    pub fn plan(&self, request: Request) -> Result<Plan> {
        if self.layers.first().is_some_and(|layer| layer.kind == Kind::Continuous) {
            return Ok(Recorder::plan(self, false, |tape| continuous::sweep(self, tape)));
        }
        ensure!(self.layers.len() >= 2, "a network needs at least two layers");
        Ok(Recorder::plan(self, request.batched, |tape| {
            Sweep { architecture: self, options: self.options, request, tape }.record();
        }))
    }
}

/// A layer after the prediction sweep.
#[derive(Clone, Copy)]
struct Predicted {
    drive: Sym,
    mean: Sym,
    coupling: Taylor<Sym>,
    spread: Spread<Sym>,
    /// The prediction of the volatility level, if that level takes part.
    volatility: Option<Gaussian<Sym>>,
}

/// What the update sweep carries from a layer to the one above.
#[derive(Clone, Copy)]
struct Rising {
    message: Message<Sym>,
    /// The error that the weights above learn from.
    error: Sym,
    /// For synaptic uncertainty: the evidence on the layer, and the share that outlasts a step.
    evidence: Sym,
    lasting: Sym,
}

struct Sweep<'a, 'b> {
    architecture: &'a Architecture,
    options: Options,
    request: Request,
    tape: &'a mut Recorder<'b>,
}

impl Sweep<'_, '_> {
    fn top(&self) -> usize {
        self.architecture.layers.len() - 1
    }

    fn record(&mut self) {
        let (top, Request { pass, batched, descent, .. }) = (self.top(), self.request);
        let mut layers = vec![self.predict_top()];
        for layer in (0..top).rev() {
            layers.push(self.predict(layer, layers[layers.len() - 1]));
        }
        layers.reverse();
        if matches!(pass, Pass::Predict | Pass::Forward) || pass == Pass::Update && !descent {
            self.tape.sink(Sink::Output, 0, layers[0].mean);
        }
        let received = match pass {
            Pass::Predict => return,
            Pass::Forward => {
                let linear = self.architecture.layers[0].kind == Kind::Volatile;
                let needed = (usize::from(descent && linear)..top).rev();
                return needed.for_each(|at| self.tape.sink(Sink::Output, at, layers[at].drive));
            }
            Pass::InputError => self.tape.given(top - 1, TARGETS),
            Pass::Update | Pass::Probe => self.update(&layers),
        };
        if pass == Pass::InputError || self.request.input_error {
            let error = layers[top].coupling.slope * self.tape.up(top, received);
            self.tape.sink(Sink::Output, top, if descent { -error } else { error });
        } else if pass == Pass::Update && batched {
            self.tape.sink(Sink::Output, top - 1, received);
        }
        self.store(top - 1, [(Field::RoutedError, received)]);
    }

    /// A batch stores the carried fields alone.
    fn store<const N: usize>(&mut self, layer: usize, fields: [(Field, Sym); N]) {
        let Request { pass, batched, update_precisions, .. } = self.request;
        for (field, value) in fields {
            let stored = match field.is_carried(Kind::Volatile) {
                true => pass == Pass::Update && update_precisions,
                false => matches!(pass, Pass::Forward | Pass::Update) && !batched,
            };
            if stored && value != self.tape.stored(layer, field) {
                let value = if batched { self.unless_weightless(value) } else { value };
                self.tape.store(layer, [(field, value)]);
            }
        }
    }

    /// Whether the row teaches anything.
    fn heard(&mut self) -> Sym {
        if self.request.masked { self.tape.scalar(Scalar::RowWeight) } else { 1.0.into() }
    }

    /// A row of no weight may overflow, and zero times that is not zero.
    fn unless_weightless(&mut self, value: Sym) -> Sym {
        self.heard().is_set().select(value, 0.0)
    }

    fn predict_top(&mut self) -> Predicted {
        let top = self.top();
        let x = self.tape.given(top, PREDICTORS);
        self.store(top, [(Field::Mean, x), (Field::ExpectedMean, x)]);
        let (spread, volatility) = match self.updates_top() {
            true => self.predict_spread(top, 0.0.into()),
            false => (Spread::still(self.tape.stored(top, Field::ExpectedPrecision)), None),
        };
        let coupling = self.tape.couple(top, x);
        Predicted { drive: x, mean: x, coupling, spread, volatility }
    }

    fn updates_top(&self) -> bool {
        let volatile = self.architecture.layers[self.top()].kind == Kind::Volatile;
        self.options.update_input_layer && volatile
    }

    fn predict(&mut self, layer: usize, above: Predicted) -> Predicted {
        let drive = match self.request.drives_given {
            true => self.tape.given(layer, DRIVES + self.top() - 1 - layer),
            false => self.tape.down(layer + 1, above.coupling.value),
        };
        let (mean, (spread, volatility)) = if layer == 0 {
            let (mean, precision) = self.predict_output(drive);
            self.store(0, Spread::still(precision).fields());
            (mean, (Spread::still(precision), None))
        } else {
            let variance = above.coupling.slope.square() * above.spread.precision.recip();
            let inherited = match self.options.feedforward_uncertainty {
                true => self.tape.down_squared(layer + 1, variance),
                false => 0.0.into(),
            };
            (drive, self.predict_spread(layer, inherited))
        };
        self.store(layer, [(Field::ExpectedMean, mean)]);
        let coupling = self.tape.couple(layer, mean);
        Predicted { drive, mean, coupling, spread, volatility }
    }

    /// The mean and the precision. A binary layer's is a variance, by convention.
    fn predict_output(&mut self, drive: Sym) -> (Sym, Sym) {
        match self.architecture.layers[0].kind {
            Kind::Binary => binary::prediction(drive, self.options.precision_clipping_value.into()),
            Kind::Categorical => {
                let odds = (drive - self.tape.cross(Cross::Max, 0, drive)).exp();
                (odds / self.tape.cross(Cross::Sum, 0, odds), 1.0.into())
            }
            Kind::Volatile | Kind::Continuous => (drive, self.tape.stored(0, Field::Precision)),
        }
    }

    fn tonic_volatility(&mut self, layer: usize) -> Option<Sym> {
        self.options.tonic_volatility.then(|| self.tape.stored(layer, Field::TonicVolatility))
    }

    fn predict_spread(
        &mut self,
        layer: usize,
        inherited: Sym,
    ) -> (Spread<Sym>, Option<Gaussian<Sym>>) {
        let diffuses = self.options.predict_precision;
        let time_step = self.tape.scalar(Scalar::TimeStep);
        let volatility = self.architecture.layers[layer].volatility_parent.then(|| {
            let [mean, precision, tonic] =
                [Field::MeanVol, Field::PrecisionVol, Field::TonicVolatilityVol]
                    .map(|field| self.tape.stored(layer, field));
            let mut spread = Spread::still(precision);
            if diffuses {
                spread = Spread::diffused(precision, time_step * tonic.exp(), 0.0.into());
                self.store(layer, [(Field::EffectivePrecisionVol, spread.effective_precision())]);
            }
            let precision = spread.precision;
            self.store(
                layer,
                [(Field::ExpectedMeanVol, mean), (Field::ExpectedPrecisionVol, precision)],
            );
            Gaussian { mean, precision }
        });
        let phasic =
            volatility.map(|level| volatility_term(1.0.into(), level, self.options.mean_field));
        let exponent = self.tonic_volatility(layer).into_iter().chain(phasic).reduce(|a, b| a + b);
        let step_variance = exponent.map_or(0.0.into(), |exponent| time_step * exponent.exp());
        let precision = self.tape.stored(layer, Field::Precision);
        let spread = match diffuses {
            true => Spread::diffused(precision, step_variance, inherited),
            false => Spread::still(precision),
        };
        self.store(layer, spread.fields());
        (spread, volatility.filter(|_| diffuses))
    }

    /// Returns the error that the top receives.
    fn update(&mut self, layers: &[Predicted]) -> Sym {
        let top = self.top();
        let mut rising = self.observe(layers[0]);
        for (layer, &predicted) in layers.iter().enumerate().take(top).skip(1) {
            rising = self.update_hidden(layer, predicted, rising);
        }
        if self.updates_top() {
            let posterior = self.posterior(top, layers[top], rising.message);
            let precision = self.carried_precision(layers[top], posterior);
            self.store(
                top,
                [(Field::Precision, precision), (Field::ValuePredictionError, 0.0.into())],
            );
        }
        self.teach(top, layers[top].coupling.value, rising);
        rising.message.error
    }

    fn observe(&mut self, Predicted { mean, spread, .. }: Predicted) -> Rising {
        let (given, precision) = (self.tape.given(0, TARGETS), spread.precision);
        let Request { masked, descent, learning, .. } = self.request;
        let if_seen = |yes, no: Sym| if masked { given.is_number().select(yes, no) } else { yes };
        let seen = |value| if_seen(value, 0.0.into());
        let raw = seen(if descent { -given } else { given - mean });
        let (error, weighted, evidence) = match self.architecture.layers[0].kind {
            Kind::Binary => (raw / precision, raw, precision),
            Kind::Categorical => (raw, raw, mean * mean.complement()),
            Kind::Volatile | Kind::Continuous => (raw, precision * raw, precision),
        };
        self.store(
            0,
            [
                (Field::Mean, if descent { mean + raw } else { if_seen(given, mean) }),
                (Field::Precision, precision),
                (Field::ValuePredictionError, error),
            ],
        );
        Rising {
            message: Message {
                error: weighted,
                precision: seen(precision),
                curvature_error: weighted,
            },
            error: if learning == Some(LearningKind::Standard) { raw } else { weighted },
            evidence: seen(evidence),
            lasting: 1.0.into(),
        }
    }

    fn posterior(&mut self, layer: usize, own: Predicted, below: Message<Sym>) -> Posterior<Sym> {
        let (routed_error, evidence) = below.route(self.tape, layer, own.coupling);
        Posterior::new(&self.options, own.spread, routed_error, evidence)
    }

    /// Whether the robust scheme's bounds apply: they belong to units whose volatility is learnt.
    fn is_bounded(&self, own: Predicted) -> bool {
        self.options.scheme == Scheme::Robust && own.volatility.is_some()
    }

    fn carried_precision(&self, own: Predicted, posterior: Posterior<Sym>) -> Sym {
        let (new, old) = (posterior.precision(), own.spread.previous_precision);
        if self.is_bounded(own) { bounded_precision(&self.options, new, old) } else { new }
    }

    fn update_volatility(&mut self, layer: usize, own: Predicted, posterior: Posterior<Sym>) {
        let Some(predicted) = own.volatility else { return };
        let tonic = self.tonic_volatility(layer).unwrap_or(0.0.into());
        let log_step = self.tape.scalar(Scalar::LogTimeStep) + tonic;
        let child = own.spread.as_child(posterior.precision(), posterior.error(), log_step);
        let heard = self.heard();
        let mut level = volatility_level(&self.options, predicted, child, heard);
        if self.is_bounded(own) {
            let precision = self.tape.stored(layer, Field::PrecisionVol);
            level = bounded_level(&self.options, level, Gaussian { precision, ..predicted });
        }
        self.store(
            layer,
            [
                (Field::MeanVol, level.mean),
                (Field::PrecisionVol, level.precision),
                (Field::VolatilityPredictionError, child.volatility_error),
            ],
        );
    }

    fn update_hidden(&mut self, layer: usize, own: Predicted, below: Rising) -> Rising {
        let (options, mut posterior) = (self.options, self.posterior(layer, own, below.message));
        self.update_volatility(layer, own, posterior);
        let mut shift = posterior.error();
        if self.is_bounded(own) {
            posterior = bounded_error(posterior);
            shift = bounded_shift(posterior.error(), own.coupling);
        }
        self.store(
            layer,
            [
                (Field::Mean, own.mean + shift),
                (Field::Precision, self.carried_precision(own, posterior)),
                (Field::ValuePredictionError, shift),
            ],
        );
        let activity = self.tape.couple(layer, own.mean + shift).value;
        self.teach(layer, activity, below);
        let evidence = own.coupling.slope.square() * self.tape.up_squared(layer, below.evidence);
        let lasting = own.spread.step_variance.mul_add(evidence, 1.0).recip();
        let error = match self.request.learning {
            Some(LearningKind::Standard) => posterior.error(),
            Some(LearningKind::SynapticUncertainty) => posterior.routed_error * lasting,
            Some(LearningKind::PrecisionWeighted) | None => posterior.routed_error,
        };
        Rising { message: posterior.message(&options), error, evidence, lasting }
    }

    /// Leaves what the weights of `layer` learn from.
    fn teach(&mut self, layer: usize, activity: Sym, below: Rising) {
        if self.request.pass == Pass::Probe {
            return self.tape.sink(Sink::Output, layer - 1, below.error);
        }
        let Some(learning) = self.request.learning else { return };
        let gain = self.tape.scalar(Scalar::Gain);
        let share = gain * self.tape.scalar(Scalar::RowWeight);
        let mut sinks =
            vec![(Sink::Error, layer - 1, below.error * -share), (Sink::Activity, layer, activity)];
        if learning == LearningKind::SynapticUncertainty {
            sinks.push((Sink::Evidence, layer - 1, below.evidence * below.lasting * gain));
            sinks.push((Sink::Power, layer, activity.square()));
        }
        for (sink, layer, value) in sinks {
            let value = if self.request.batched { self.unless_weightless(value) } else { value };
            self.tape.sink(sink, layer, value);
        }
    }
}
