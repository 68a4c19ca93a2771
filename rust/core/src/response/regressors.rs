//! What a trial's beliefs say of learning, as quantities to regress brain or body signals on.

use crate::graph::EdgeKind::{Value, Volatility};
use crate::graph::Link;
use crate::num::special::ln_normal_density;
use crate::num::{Precision, Program, Real, sum};
use crate::rules::continuous::{self, EFFECTIVE_PRECISION, VOLATILITY_ERROR, value_error};
use crate::rules::field::{EXPECTED_MEAN, EXPECTED_PRECISION, MEAN, PRECISION, VALUE_ERROR};
use crate::rules::learners::{STEP_SIZE, VALUE};
use crate::rules::{Beliefs, Kind, Network, Rule, binary, exponential};

/// The node and the name of each regressor, and the program from the slots after a trial to all.
pub fn regressors(
    network: &Network,
    precision: Precision,
) -> (Vec<(usize, &'static str)>, Program) {
    let mut names = Vec::new();
    let program = Program::record(precision, network.structure.slots(), |slots| {
        let (mut beliefs, mut outputs) = (Beliefs::new(&network.structure, slots.to_vec()), vec![]);
        for node in 0..network.structure.topology.nodes() {
            for (name, value) in of_node(network, &mut beliefs, node) {
                names.push((node, name));
                outputs.push(value);
            }
        }
        outputs
    });
    (names, program)
}

type Named<T> = Vec<(&'static str, T)>;

fn of_node<T: Real>(network: &Network, beliefs: &mut Beliefs<T>, node: usize) -> Named<T> {
    let (kind, structure) = (network.kind(node), &network.structure);
    let mut found = match kind {
        Kind::Continuous(_) if !structure.holds_data(node) => {
            return hidden(network, beliefs, node);
        }
        Kind::Continuous(_) => sensor(beliefs, node),
        Kind::Binary(_) => outcome(beliefs, node),
        _ if structure.has_field(node, STEP_SIZE) => learner(beliefs, node),
        _ if structure.has_field(node, exponential::NUS) => {
            let rate = (beliefs.get(node, exponential::NUS) + 1.0).recip();
            vec![("learning_rate", beliefs.is_observed(node).select(rate, 0.0))]
        }
        _ => vec![],
    };
    found.extend(kind.ln_predictive(beliefs, node).map(|term| ("surprise", -term)));
    found
}

/// The prediction, the observation and their difference.
fn of_data<T: Real>(beliefs: &Beliefs<T>, node: usize, predicted_variance: T) -> Named<T> {
    vec![
        ("prediction", beliefs.get(node, EXPECTED_MEAN)),
        ("predicted_variance", predicted_variance),
        ("posterior", beliefs.is_observed(node).select(beliefs.get(node, MEAN), f64::NAN)),
        ("prediction_error", value_error(beliefs, node)),
    ]
}

fn sensor<T: Real>(beliefs: &Beliefs<T>, node: usize) -> Named<T> {
    let mut found = of_data(beliefs, node, continuous::predictive_variance(beliefs, node));
    found.extend(volatility_error(beliefs, node));
    found
}

fn outcome<T: Real>(beliefs: &Beliefs<T>, node: usize) -> Named<T> {
    let logit = sum(beliefs.topology().parents(node, Value).iter().map(|&link| {
        beliefs.strength(link) * beliefs.coupled_at(link.edge, beliefs.get(link.node, MEAN)).value
    }));
    let moved = binary::prediction(logit, beliefs.clipping()).0 - beliefs.get(node, EXPECTED_MEAN);
    let error = value_error(beliefs, node);
    let mut found = of_data(beliefs, node, beliefs.get(node, EXPECTED_PRECISION));
    found.push(("learning_rate", error.equals(0.0).select(0.0, moved / error)));
    found
}

fn learner<T: Real>(beliefs: &Beliefs<T>, node: usize) -> Named<T> {
    let (error, rate) = (value_error(beliefs, node), beliefs.get(node, STEP_SIZE));
    vec![
        ("prediction", beliefs.get(node, EXPECTED_MEAN)),
        ("posterior", beliefs.get(node, VALUE)),
        ("prediction_error", error),
        ("weighted_prediction_error", rate * error),
        ("learning_rate", rate),
    ]
}

fn volatility_error<T: Real>(beliefs: &Beliefs<T>, node: usize) -> Option<(&'static str, T)> {
    let has_parent = !beliefs.topology().parents(node, Volatility).is_empty();
    has_parent.then(|| ("volatility_prediction_error", beliefs.get(node, VOLATILITY_ERROR)))
}

/// How a node hears one child, before it divides by its own precision.
struct Heard<T> {
    precision: T,
    error: T,
    /// The weight that the error has in the node's mean.
    gain: T,
}

fn value_child<T: Real>(
    network: &Network,
    beliefs: &mut Beliefs<T>,
    node: usize,
    link: Link,
) -> Heard<T> {
    let (child, kind) = (link.node, network.kind(link.node));
    // A message is linear in the child's error, so that of a unit error holds the weight.
    let stored = beliefs.get(child, VALUE_ERROR);
    let unit = match kind {
        Kind::Binary(_) => beliefs.get(child, EXPECTED_PRECISION).recip(),
        _ => 1.0.into(),
    };
    beliefs.set(child, VALUE_ERROR, unit);
    let message = kind.message(beliefs, child);
    beliefs.set(child, VALUE_ERROR, stored);
    let (precision, time) =
        message.map_or((0.0.into(), 0.0.into()), |sent| (sent.weighted_error, sent.time_step));
    let slope = time * beliefs.strength(link) * beliefs.coupled(link.edge, node).slope;
    Heard { precision, error: value_error(beliefs, child), gain: slope * precision }
}

fn volatility_child<T: Real>(beliefs: &Beliefs<T>, link: Link) -> Heard<T> {
    let precision = beliefs.get(link.node, EXPECTED_PRECISION);
    // A step variance that has overflowed is the whole of the predicted variance.
    let share = precision.equals(0.0).select(1.0, beliefs.get(link.node, EFFECTIVE_PRECISION));
    Heard {
        precision,
        error: beliefs.get(link.node, VOLATILITY_ERROR),
        gain: beliefs.strength(link) * share * 0.5,
    }
}

fn hidden<T: Real>(network: &Network, beliefs: &mut Beliefs<T>, node: usize) -> Named<T> {
    let (topology, mut heard) = (beliefs.topology(), Vec::new());
    for &link in topology.children(node, Value) {
        heard.push((link.node, value_child(network, beliefs, node, link)));
    }
    let children = topology.children(node, Volatility).iter();
    heard.extend(children.map(|&link| (link.node, volatility_child(beliefs, link))));
    let variance = beliefs.get(node, PRECISION).recip();
    let total = |part: fn(&Heard<T>) -> T| {
        let observed =
            |(child, heard): &(usize, _)| beliefs.is_observed(*child).select(part(heard), 0.0);
        sum(heard.iter().map(observed)) * variance
    };
    let (predicted, error) = (beliefs.predicted(node), value_error(beliefs, node));
    let surprise = -ln_normal_density(error, predicted.precision.recip());
    let mut found = vec![
        ("prediction", predicted.mean),
        ("predicted_variance", predicted.precision.recip()),
        ("posterior", beliefs.get(node, MEAN)),
        ("posterior_variance", variance),
        ("prediction_error", error),
    ];
    found.extend(volatility_error(beliefs, node));
    found.extend([
        ("precision_weight", total(|heard| heard.precision)),
        ("weighted_prediction_error", total(|heard| heard.precision * heard.error)),
        ("learning_rate", total(|heard| heard.gain)),
        ("surprise", beliefs.is_observed(node).select(surprise, 0.0)),
    ]);
    found
}
