//! Times the node kernels on one core, at every SIMD level: `cargo bench -p fasthgf-core`.
//!
//! A lost inline in the interpreter, or a lost simplification, shows as a jump in one row.

#[path = "../tests/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::Instant;

use common::{SCHEMES, likelihood, network, outcomes, parameter_sets, run};
use fasthgf_core::exec::{Level, Map, Runner};
use fasthgf_core::num::{Precision, Program, Real, Sym};

/// The best of ten calls, in nanoseconds per item.
fn time<R>(items: usize, mut call: impl FnMut() -> R) -> f64 {
    let once = |_| {
        let start = Instant::now();
        black_box(call());
        start.elapsed().as_secs_f64() * 1e9 / items as f64
    };
    (0..10).map(once).fold(f64::INFINITY, f64::min)
}

fn main() {
    let (data, sets) = (outcomes(320), parameter_sets(384));
    println!("ns per trial and parameter set: alone, in a sweep, with two derivatives");
    for level in Level::available() {
        for scheme in SCHEMES {
            let scan = likelihood(&network(scheme));
            let (slopes, values) = (
                Runner::at_level(scan.differentiated(&[0, 1]), level),
                Runner::at_level(scan, level),
            );
            let [alone, sweep, gradient] =
                [(&values, &sets[..2]), (&values, &sets), (&slopes, &sets)].map(
                    |(runner, sets)| time(data.len() * sets.len() / 2, || run(runner, sets, &data)),
                );
            println!("{:20}{alone:8.1}{sweep:8.1}{gradient:8.1}", format!("{level:?} {scheme:?}"));
        }
    }

    println!("\nns per element");
    let points: Vec<_> = (1..=2048).map(|at| f64::from(at) / 100.0).collect();
    let mut values = points.clone();
    let functions = [
        ("exp", Real::exp as fn(Sym) -> Sym),
        ("ln", Real::ln),
        ("tanh", Real::tanh),
        ("omega", Real::wright_omega),
    ];
    for level in Level::available() {
        for (name, function) in functions {
            let map = Map::at_level(
                &Program::record(Precision::Double, 1, |x| vec![function(x[0])]),
                0,
                0,
                level,
            );
            let nanoseconds = time(points.len(), || map.run(&[], &[&points], &mut [&mut values]));
            println!("{:20}{nanoseconds:8.2}", format!("{level:?} {name}"));
        }
    }
}
