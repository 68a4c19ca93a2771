//! Every SIMD level that the machine has, against the system's mathematics and direct evaluation.

use fasthgf_core::exec::{Jobs, Level, Map, Runner, Table, Watch};
use fasthgf_core::num::{Float, Lanes, Program, Real, Scan, Stepped, Sym, special, sum};

/// A seeded stream of numbers in `[0, 1)`.
fn uniform(mut state: u64) -> impl FnMut() -> f64 {
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    }
}

fn apply<F: Float>(level: Level, function: fn(Sym) -> Sym, points: &[f64]) -> Vec<f64> {
    let program = Program::record(F::PRECISION, 1, |x| vec![function(x[0])]);
    let points: Vec<_> = points.iter().map(|&x| F::narrow(x)).collect();
    let mut values = points.clone();
    Map::at_level(&program, 0, 0, level).run(&[], &[&points], &mut [&mut values]);
    values.into_iter().map(Into::into).collect()
}

/// Errors are relative, but to no less than `floor`.
fn assert_accurate(
    name: &str,
    ours: fn(Sym) -> Sym,
    truth: fn(f64) -> f64,
    point: fn(f64) -> f64,
    floor: f64,
) {
    let mut draw = uniform(1);
    let points: Vec<_> = (0..20_003).map(|_| f64::from(point(draw()) as f32)).collect();
    for level in Level::available() {
        for (values, tolerance) in [
            (apply::<f64>(level, ours, &points), 1.5e-15),
            (apply::<f32>(level, ours, &points), 6e-7),
        ] {
            for (&x, value) in points.iter().zip(values) {
                let error = (value - truth(x)).abs() / truth(x).abs().max(floor);
                assert!(error < tolerance, "{name}({x}) is off by {error:e} on {level:?}");
            }
        }
    }
}

fn signed_decades(u: f64) -> f64 {
    10f64.powf((u * 1000.0).fract() * 11.0 - 10.0) * if u < 0.5 { -1.0 } else { 1.0 }
}

#[test]
fn elementary_functions_match_libm() {
    assert_accurate("exp", Real::exp, libm::exp, |u| 10.0 * u - 5.0, 0.0);
    assert_accurate("ln", Real::ln, libm::log, |u| (170.0 * u - 95.0).exp(), 0.0);
    assert_accurate("ln", Real::ln, libm::log, |u| 0.5 + u, 1e-30);
    assert_accurate("ln_1p", Real::ln_1p, libm::log1p, |u| signed_decades(u).max(-0.99), 0.0);
    assert_accurate("tanh", Real::tanh, libm::tanh, |u| 5.0 * signed_decades(u), 0.0);
    assert_accurate("exp_m1", special::exp_m1, libm::expm1, signed_decades, 0.0);
    assert_accurate("sin", Real::sin, libm::sin, |u| 200.0 * u - 100.0, 1e-3);
    assert_accurate("cos", Real::cos, libm::cos, |u| 200.0 * u - 100.0, 1e-3);
    assert_accurate("ln_gamma", special::ln_gamma, libm::lgamma, |u| (20.0 * u - 10.0).exp(), 30.0);
}

#[test]
fn exp_errs_by_less_than_a_rounding_of_its_argument() {
    let points: Vec<_> = (50..7000).flat_map(|at| [0.1, -0.1].map(|to| to * at as f64)).collect();
    for level in Level::available() {
        for (&x, value) in points.iter().zip(apply::<f64>(level, Real::exp, &points)) {
            let error = (value / libm::exp(x) - 1.0).abs();
            assert!(error < f64::EPSILON * (x.abs() + 4.0), "exp({x}) on {level:?}");
        }
    }
}

#[test]
fn wright_omega_solves_its_equation() {
    let points: Vec<_> = (-7000..7000)
        .map(|at| f64::from(at) / 100.0)
        .chain((1..300).map(|at| 10f64.powi(at)))
        .collect();
    for level in Level::available() {
        for (x, w) in points.iter().zip(apply::<f64>(level, Real::wright_omega, &points)) {
            let residual = (w + libm::log(w) - x) / x.abs().max(1.0);
            assert!(residual.abs() < 5e-15, "omega({x}) leaves {residual:e} on {level:?}");
        }
    }
}

#[test]
fn limits_and_nan_are_kept() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let same =
        |got: Vec<f64>, expected: &[f64]| assert_eq!(format!("{got:?}"), format!("{expected:?}"));
    for level in Level::available() {
        for apply in [apply::<f32>, apply::<f64>] {
            same(
                apply(level, Real::exp, &[0.0, -inf, inf, 1e4, -1e4, nan]),
                &[1.0, 0.0, inf, inf, 0.0, nan],
            );
            same(apply(level, Real::ln, &[1.0, 0.0, -1.0, inf, nan]), &[0.0, -inf, nan, inf, nan]);
            same(
                apply(level, Real::ln_1p, &[0.0, -1.0, -2.0, inf, nan]),
                &[0.0, -inf, nan, inf, nan],
            );
            same(apply(level, Real::tanh, &[0.0, -inf, inf, nan]), &[0.0, -1.0, 1.0, nan]);
            same(apply(level, Real::wright_omega, &[nan]), &[nan]);
            assert!(apply(level, Real::wright_omega, &[-inf])[0] < 1e-37);
            same(apply(level, |x| x.at_most(1.0).at_least(0.0), &[nan, 2.0]), &[nan, 1.0]);
        }
    }
}

/// Many values stay alive at once, so registers spill. Every step is exact in eighths, so that
/// fusing cannot change a bit.
fn random_formula<T: Real>(seed: u64, inputs: &[T], outputs: usize) -> Vec<T> {
    let mut draw = uniform(seed);
    let mut values = inputs.to_vec();
    for _ in 0..300 {
        let [a, b, c, d] = [(); 4].map(|()| values[(draw() * values.len() as f64) as usize]);
        let value = match (draw() * 13.0) as usize {
            0 => a + b,
            1 => a - b * c,
            2 => a.mul_add(b, c),
            3 => (-a).mul_add(b, -c),
            4 => a.mul_add(a, 0.75),
            5 => a.below(b).select(c, d),
            6 => a.not_above(b).select(-c, 2.5),
            7 => a.equals(b).select(c, d.at_least(a)),
            8 => a / (b.abs() + 1.0),
            9 => a.below(b).select(c, 0.0) + a.below(b).select(d, c),
            10 => a.not_above(b).select(0.0, c),
            11 => a.at_most(-a).at_most(0.5) + b.abs().at_least(-1.0),
            _ => a.abs().sqrt(),
        };
        values.push(((value * 8.0).floor() * 0.125).at_most(9.0).at_least(-9.0));
    }
    (0..outputs).map(|_| values[(draw() * values.len() as f64) as usize]).collect()
}

fn assert_formulas_agree<F: Float>() {
    let (scalars, reads, updated, outputs, length) = (3, 4, 30, 40, 107);
    for (seed, level) in
        (0..30).flat_map(|seed| Level::available().into_iter().map(move |level| (seed, level)))
    {
        let program = Program::record(F::PRECISION, scalars + reads + updated, |x| {
            random_formula(seed, x, outputs)
        });
        let mut draw = uniform(seed + 100);
        let mut columns = |count: usize, length: usize| -> Vec<Vec<F>> {
            (0..count)
                .map(|_| {
                    (0..length).map(|_| F::narrow((draw() * 40.0).floor() / 8.0 - 2.0)).collect()
                })
                .collect()
        };
        let (shared, read, before) =
            (columns(1, scalars).remove(0), columns(reads, length), columns(outputs, length));
        let mut written = before.clone();
        let mut writes: Vec<_> = written.iter_mut().map(Vec::as_mut_slice).collect();
        Map::at_level(&program, scalars, updated, level).run(
            &shared,
            &read.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            &mut writes,
        );
        for at in 0..length {
            let elements = read.iter().chain(&before[..updated]).map(|column| column[at]);
            let inputs: Vec<_> =
                shared.iter().copied().chain(elements).map(|x| Lanes([x])).collect();
            let expected: Vec<_> =
                random_formula(seed, &inputs, outputs).iter().map(|value| value.0[0]).collect();
            let got: Vec<_> = written.iter().map(|column| column[at]).collect();
            assert_eq!(got, expected, "seed {seed}, element {at}, {level:?}");
        }
    }
}

#[test]
fn compiled_formulas_equal_direct_ones() {
    assert_formulas_agree::<f32>();
    assert_formulas_agree::<f64>();
}

/// Copies of one formula that share a sum, and hand some of their state on to a neighbour.
fn parallel_branches<F: Float>(seed: u64, branches: usize) -> Scan {
    const ROLES: usize = 5;
    let place = |branch: usize, role: usize| match seed % 2 {
        0 => branch % branches * ROLES + role,
        _ => role * branches + branch % branches,
    };
    let step = |_: &[Sym], state: &[Sym], row: &[Sym]| {
        let (mut next, shared) = (state.to_vec(), sum(state[..branches].iter().copied()));
        let mut emitted = next.clone();
        for branch in 0..branches {
            let own = (0..ROLES).map(|role| state[place(branch, role)]);
            let inputs: Vec<_> = own.chain([shared, row[branch], row[0]]).collect();
            let outputs = random_formula(seed, &inputs, 2 * ROLES);
            for role in 0..ROLES {
                next[place(branch + role / 3, role)] =
                    if role == 4 { inputs[0] } else { outputs[role] };
                emitted[place(branch, role)] = outputs[ROLES + role];
            }
        }
        Stepped { state: next, emitted }
    };
    let last = |_: &[Sym], state: &[Sym]| state.to_vec();
    Scan::record(F::PRECISION, branches * ROLES, branches, <[Sym]>::to_vec, step, last)
}

fn assert_lone_jobs_agree<F: Float>() {
    const ROWS: usize = 6;
    for seed in 0..24 {
        let (scan, mut draw) = (parallel_branches::<F>(seed, 2 + seed as usize), uniform(seed));
        let mut numbers = |count| Vec::from_iter((0..count).map(|_| F::narrow(4.0 * draw() - 2.0)));
        let (parameters, values) = (numbers(scan.parameters()), numbers(ROWS * scan.columns()));
        for level in Level::available() {
            let runner = Runner::<F>::at_level(scan.clone(), level);
            let [alone, pair] = [1, 2].map(|count| {
                let mut results = vec![F::default(); count * scan.results()];
                let mut emitted = vec![F::default(); count * ROWS * scan.emitted()];
                let jobs = Jobs {
                    series: &vec![0; count],
                    parameters: &parameters.repeat(count),
                    results: &mut results,
                    emitted: &mut emitted,
                };
                let table = Table { values: &values, bounds: &[0, ROWS] };
                runner.run(table, jobs, &Watch::default()).unwrap();
                [&results[..scan.results()], &emitted[..ROWS * scan.emitted()]].concat()
            });
            assert_eq!(alone, pair, "seed {seed}, {level:?}");
        }
    }
}

#[test]
fn a_lone_job_that_fills_its_lanes_gives_the_bits_of_a_batch() {
    assert_lone_jobs_agree::<f32>();
    assert_lone_jobs_agree::<f64>();
}
