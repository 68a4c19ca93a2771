//! The sampler's coordinates, against finite differences and the model's own density.

use fasthgf_core::Result;
use fasthgf_core::posterior::{Curve, Density, Hierarchy, Shapes};

const PARTICIPANTS: usize = 3;
/// Three parameters, of which the second is shared and the first has a predictor.
const HIERARCHY: Hierarchy = Hierarchy {
    offsets: &[-3.0, 0.5, 1.0],
    targets: &[0, 0, 1, 2],
    design: &[2.0, -1.0, 0.7, 1.5, 2.0, 0.2, 0.7, 1.5, 2.0, 0.8, 0.7, 1.5],
    varying: &[0, 2],
    scales: &[1.0, 0.6],
};
const CURVATURE: [[f64; 3]; 3] = [[9.0, 2.0, -3.0], [2.0, 4.0, 1.0], [-3.0, 1.0, 2.5]];

fn numbers(count: usize, seed: f64) -> Vec<f64> {
    (0..count).map(|at| (seed + 2.4 * (at * at) as f64).sin()).collect()
}

fn curvatures() -> Vec<f64> {
    (0..PARTICIPANTS)
        .flat_map(|at| CURVATURE.concat().into_iter().map(move |c| c * at as f64))
        .collect()
}

/// A likelihood that is nothing like its shapes.
fn wavy(thetas: &[f64], results: &mut [f64]) -> Result<()> {
    for (theta, result) in thetas.chunks(3).zip(results.chunks_mut(4)) {
        let (sin, cos) = (theta[0] * theta[1] + theta[2]).sin_cos();
        result.copy_from_slice(&[sin, cos * theta[1], cos * theta[0], cos]);
    }
    Ok(())
}

fn with_wavy_density(check: impl Fn(&mut Density, &[f64])) {
    let (slopes, curvatures, walls) = (numbers(9, 1.0), curvatures(), numbers(24, 0.0));
    let cubics = [[0.02, -0.1, 0.3, 0.2], [-0.01, 0.05, 0.2, 0.0], [0.01, 0.1, -0.4, 1.0]];
    let curve = |driver| Some(Curve { driver, start: -1.0, spacing: 1.0, cubics: &cubics });
    for curve in [None, curve(0), curve(1), curve(2)] {
        let shapes = Shapes { slopes: &slopes, curvatures: &curvatures, walls: &walls, curve };
        let mut density = Density::new(HIERARCHY, shapes, &wavy).unwrap();
        (1..8).for_each(|seed| check(&mut density, &numbers(HIERARCHY.dimension(), seed.into())));
    }
}

fn value(density: &mut Density, position: &[f64]) -> f64 {
    density.evaluate(position, &mut position.to_vec()).unwrap()
}

fn draw(density: &mut Density, position: &[f64]) -> Vec<f64> {
    let mut draw = vec![0.0; HIERARCHY.draw_size()];
    density.write_draw(position, &mut draw);
    draw
}

/// Central differences along each coordinate.
fn differences(position: &[f64], mut function: impl FnMut(&[f64]) -> Vec<f64>) -> Vec<Vec<f64>> {
    let along = |at: usize| {
        let [above, below] = [1e-6, -1e-6].map(|step| {
            let mut moved = position.to_vec();
            moved[at] += step;
            function(&moved)
        });
        above.iter().zip(below).map(|(above, below)| (above - below) / 2e-6).collect()
    };
    (0..position.len()).map(along).collect()
}

fn ln_abs_determinant(mut rows: Vec<Vec<f64>>) -> f64 {
    let mut total = 0.0;
    for column in 0..rows.len() {
        rows.sort_by(|a, b| a[column].abs().total_cmp(&b[column].abs()));
        let pivot = rows.pop().unwrap();
        for row in &mut rows {
            let ratio = row[column] / pivot[column];
            row.iter_mut().zip(&pivot).for_each(|(cell, pivot)| *cell -= ratio * pivot);
        }
        total += pivot[column].abs().ln();
    }
    total
}

/// The spreads, the coefficients and the deviations of a draw, all standard normal a priori.
fn standard_values(draw: &[f64]) -> Vec<f64> {
    let mut values = draw[..6].to_vec();
    for (theta, design) in draw[6..].chunks(3).zip(HIERARCHY.design.chunks(4)) {
        let part = |j: usize| design[j] * draw[2 + j];
        values.push((theta[0] + 3.0 - part(0) - part(1)) / draw[0]);
        values.push((theta[2] - 1.0 - part(3)) / (0.6 * draw[1]));
        assert!((theta[1] - 0.5 - part(2)).abs() < 1e-12);
    }
    values
}

#[test]
fn the_density_is_the_posterior_times_the_jacobian() {
    with_wavy_density(|density, position| {
        let (here, mut results) = (draw(density, position), [0.0; 12]);
        wavy(&here[6..], &mut results).unwrap();
        let jacobian = differences(position, |moved| standard_values(&draw(density, moved)));
        let expected = results.iter().step_by(4).sum::<f64>()
            - standard_values(&here).iter().map(|value| value * value / 2.0).sum::<f64>()
            + ln_abs_determinant(jacobian);
        assert!((value(density, position) - expected).abs() < 1e-6);
    });
}

#[test]
fn the_gradient_matches_differences() {
    with_wavy_density(|density, position| {
        let mut gradient = position.to_vec();
        density.evaluate(position, &mut gradient).unwrap();
        let expected = differences(position, |moved| vec![value(density, moved)]).concat();
        for (found, expected) in gradient.iter().zip(expected) {
            assert!((found - expected).abs() < 1e-6 * (1.0 + expected.abs()), "{found} {expected}");
        }
    });
}

#[test]
fn a_draw_leads_back_to_its_position() {
    with_wavy_density(|density, position| {
        let here = draw(density, position);
        let found = density.position_of(&here);
        assert!(found.iter().zip(position).all(|(a, b)| (a - b).abs() < 1e-9));
    });
}

#[test]
fn exact_shapes_leave_standard_normal_noise() {
    let (slopes, curvatures) = (numbers(9, 1.0), curvatures());
    let quadratic = |thetas: &[f64], results: &mut [f64]| {
        for (at, result) in results.chunks_mut(4).enumerate() {
            let offset = |k: usize| thetas[3 * at + k] - HIERARCHY.offsets[k];
            result[0] = 0.0;
            for k in 0..3 {
                let bent: f64 = (0..3).map(|l| curvatures[9 * at + 3 * k + l] * offset(l)).sum();
                result[0] += offset(k) * (slopes[3 * at + k] - bent / 2.0);
                result[1 + k] = slopes[3 * at + k] - bent;
            }
        }
        Ok(())
    };
    let shapes =
        Shapes { slopes: &slopes, curvatures: &curvatures, walls: &[0.0; 24], curve: None };
    let position = numbers(HIERARCHY.dimension(), 3.0);
    let mut gradient = position.clone();
    Density::new(HIERARCHY, shapes, &quadratic)
        .unwrap()
        .evaluate(&position, &mut gradient)
        .unwrap();
    assert!(gradient.iter().zip(&position).skip(2).all(|(slope, z)| (slope + z).abs() < 1e-10));
}
