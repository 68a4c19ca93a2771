//! Recorded and compiled runs against the rules applied directly to `f64`.

mod common;

use common::{SCHEMES, likelihood, network, outcomes, parameter_sets, run, slots};
use fasthgf_core::exec::{Level, Runner};
use fasthgf_core::rules::{Beliefs, Network, Rule};

fn direct(network: &Network, volatilities: &[f64], outcomes: &[f64]) -> f64 {
    let mut beliefs = Beliefs::new(&network.structure, slots(network, volatilities));
    let score = |&outcome: &f64| {
        network.predict(&mut beliefs, 1.0);
        network.update(&mut beliefs, |_| Some((vec![outcome], 1.0)));
        network.kind(0).ln_predictive(&beliefs, 0).unwrap()
    };
    outcomes.iter().map(score).sum()
}

#[test]
fn a_recorded_program_gives_the_direct_result() {
    let (data, parameters) = (outcomes(200), [-3.0, -5.0]);
    for network in SCHEMES.map(network) {
        let scan = likelihood(&network);
        let step = |state: Vec<f64>, &outcome| {
            scan.step().eval(&[&parameters[..], &state, &[outcome]].concat())
        };
        let state = data.iter().fold(scan.start().eval(&parameters), step);
        let recorded = scan.finish().eval(&[&parameters[..], &state].concat())[0];
        assert!((recorded - direct(&network, &parameters, &data)).abs() < 1e-11);
    }
}

#[test]
fn every_simd_level_matches_the_scalar_path_at_every_width() {
    let (data, sets) = (outcomes(120), parameter_sets(75));
    for network in SCHEMES.map(network) {
        for level in Level::available() {
            let runner = Runner::at_level(likelihood(&network), level);
            let all = run(&runner, &sets, &data);
            for (set, value) in sets.chunks(2).zip(&all) {
                assert!(
                    (value - direct(&network, set, &data)).abs() < 1e-11,
                    "{level:?} at {set:?}"
                );
            }
            for count in [1, 2, 5, 9, 17] {
                assert_eq!(run(&runner, &sets[..2 * count], &data), all[..count], "{level:?}");
            }
        }
    }
}

#[test]
fn gradients_match_finite_differences_on_every_simd_level() {
    let (data, sets, step) = (outcomes(120), parameter_sets(11), 1e-5);
    for network in SCHEMES.map(network) {
        for level in Level::available() {
            let runner = Runner::at_level(likelihood(&network).differentiated(&[0, 1]), level);
            for (set, results) in sets.chunks(2).zip(run(&runner, &sets, &data).chunks(3)) {
                for (moving, slope) in results[1..].iter().enumerate() {
                    let at = |shift: f64| {
                        let mut moved = set.to_vec();
                        moved[moving] += shift;
                        direct(&network, &moved, &data)
                    };
                    assert!(
                        (slope - (at(step) - at(-step)) / (2.0 * step)).abs() < 1e-6,
                        "{level:?}"
                    );
                }
            }
        }
    }
}
