//! A three-level binary network and its likelihood, for the tests and the benchmarks.

use fasthgf_core::exec::{Jobs, Runner, Table, Watch};
use fasthgf_core::filter::{self, Request, Rows};
use fasthgf_core::graph::{Edge, EdgeKind};
use fasthgf_core::num::{Precision, Program, Scan};
use fasthgf_core::rules::continuous::TONIC_VOLATILITY;
use fasthgf_core::rules::volatility::Scheme;
use fasthgf_core::rules::{Beliefs, Kind, Network, Options, Rule, Settings};

pub const SCHEMES: [Scheme; 4] =
    [Scheme::Robust, Scheme::Unbounded, Scheme::Ehgf, Scheme::Standard];

pub fn network(scheme: Scheme) -> Network {
    let kinds = ["binary-state", "continuous-state", "continuous-state"]
        .map(|name| Kind::new(name, &Options::new()).unwrap());
    let edges = [(1, EdgeKind::Value), (2, EdgeKind::Volatility)]
        .map(|(parent, kind)| (Edge { parent, child: parent - 1, kind }, None));
    Network::new(
        kinds.into(),
        edges.into(),
        Settings { scheme, mean_field: false, max_precision: 1e10 },
    )
    .unwrap()
}

/// Every slot at its default, but for the two tonic volatilities.
pub fn slots<T: From<f64> + Copy>(network: &Network, volatilities: &[T]) -> Vec<T> {
    let mut slots: Vec<T> =
        network.structure.describe_slots().iter().map(|(value, _)| (*value).into()).collect();
    for (node, &value) in (1..).zip(volatilities) {
        slots[network.structure.slots_of(node, TONIC_VOLATILITY).start] = value;
    }
    slots
}

/// From the two tonic volatilities to the log-probability of the inputs.
pub fn likelihood(network: &Network) -> Scan {
    let count = network.structure.slots();
    let readout = Program::record(Precision::Double, count, |slots| {
        network
            .kind(0)
            .ln_predictive(&Beliefs::new(&network.structure, slots.to_vec()), 0)
            .into_iter()
            .collect()
    });
    let rows = Rows { inputs: vec![0], ..Rows::default() };
    let request = Request {
        rows: &rows,
        fixed: &vec![None; count],
        readout: &readout,
        starts: false,
        summed: 1,
        last_beliefs: false,
        divergence: false,
    };
    let free = Program::record(Precision::Double, 2, |volatilities| slots(network, volatilities));
    filter::scan(network, request).unwrap().reparametrised(&free)
}

/// Mostly ones, then mostly zeros, and so on.
pub fn outcomes(trials: usize) -> Vec<f64> {
    (0..trials).map(|trial| f64::from((trial / 40 % 2 == 0) != (trial * trial % 7 == 0))).collect()
}

pub fn parameter_sets(count: usize) -> Vec<f64> {
    (0..count)
        .flat_map(|set| [-5.0 + 2.0 * set as f64 / count as f64, -7.0 + (set % 5) as f64 / 2.0])
        .collect()
}

pub fn run(runner: &Runner<f64>, parameters: &[f64], outcomes: &[f64]) -> Vec<f64> {
    let series = vec![0; parameters.len() / 2];
    let mut results = vec![0.0; series.len() * runner.scan().results()];
    let jobs = Jobs { series: &series, parameters, results: &mut results, emitted: &mut [] };
    runner
        .run_here(Table { values: outcomes, bounds: &[0, outcomes.len()] }, jobs, &Watch::default())
        .unwrap();
    results
}
