//! Normal distributions. The statistics are `x`, then the lower triangle of `x x^T` row by row.

use super::{Distribution, Parameter, resolved};
use crate::num::special::LN_TAU;
use crate::num::{Real, sum};
use crate::rules::chance::Chance;
use crate::rules::field::Domain;

#[derive(Debug, Clone)]
pub enum Normal {
    Scalar,
    Vector(usize),
}

/// `L D L^T`, with the rows of `L` cut before its diagonal of ones.
struct Factors<T> {
    lower: Vec<Vec<T>>,
    diagonal: Vec<T>,
}

/// `start` less the dot product.
fn reduced<T: Real>(start: T, left: &[T], right: &[T]) -> T {
    left.iter().zip(right).fold(start, |rest, (&a, &b)| (-a).mul_add(b, rest))
}

impl Normal {
    pub fn dimension(&self) -> usize {
        match self {
            Self::Scalar => 1,
            Self::Vector(dimension) => *dimension,
        }
    }

    fn triangle(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.dimension()).flat_map(|row| (0..=row).map(move |column| (row, column)))
    }

    fn second_moment<T: Real>(&self, xis: &[T], row: usize, column: usize) -> T {
        let (low, high) = (row.min(column), row.max(column));
        xis[self.dimension() + high * (high + 1) / 2 + low]
    }

    fn covariance<T: Real>(&self, xis: &[T], row: usize, column: usize) -> T {
        (-xis[row.min(column)]).mul_add(xis[row.max(column)], self.second_moment(xis, row, column))
    }

    fn factors<T: Real>(&self, xis: &[T]) -> Factors<T> {
        let mut factors = Factors { lower: Vec::new(), diagonal: Vec::<T>::new() };
        for row in 0..self.dimension() {
            let scaled = factors.solve((0..row).map(|column| self.covariance(xis, row, column)));
            let lower = factors.divided(&scaled);
            let pivot = reduced(self.covariance(xis, row, row), &lower, &scaled);
            factors.diagonal.push(resolved(pivot, self.second_moment(xis, row, row)));
            factors.lower.push(lower);
        }
        factors
    }
}

impl<T: Real> Factors<T> {
    /// `L^-1 vector`.
    fn solve(&self, vector: impl Iterator<Item = T>) -> Vec<T> {
        let mut solved = Vec::new();
        for (value, lower) in vector.zip(&self.lower) {
            solved.push(reduced(value, lower, &solved));
        }
        solved
    }

    /// `D^-1 vector`.
    fn divided(&self, vector: &[T]) -> Vec<T> {
        vector.iter().zip(&self.diagonal).map(|(&value, pivot)| value * pivot.recip()).collect()
    }

    /// The floor on the pivots lets two of them share a logarithm.
    fn ln_determinant(&self) -> T {
        let product = |pair: &[T]| pair.iter().fold(T::from(1.0), |product, &next| product * next);
        sum(self.diagonal.chunks(2).map(|pair| product(pair).ln_positive()))
    }
}

impl Distribution for Normal {
    fn support(&self) -> Vec<Domain> {
        vec![Domain::SQUARABLE; self.dimension()]
    }

    fn statistics<T: Real>(&self, x: &[T]) -> Vec<T> {
        x.iter().copied().chain(self.triangle().map(|(row, column)| x[row] * x[column])).collect()
    }

    fn standard(&self) -> (Vec<f64>, Domain) {
        let identity = self.triangle().map(|(row, column)| f64::from(row == column));
        (std::iter::repeat_n(0.0, self.dimension()).chain(identity).collect(), Domain::FINITE)
    }

    fn parameter_names(&self) -> Vec<Parameter> {
        match *self {
            Self::Scalar => vec![("mean", vec![]), ("variance", vec![])],
            Self::Vector(size) => vec![("mean", vec![size]), ("covariance", vec![size, size])],
        }
    }

    fn parameters<T: Real>(&self, xis: &[T]) -> Vec<T> {
        let size = self.dimension();
        let is_valid = sum(self.factors(xis).diagonal).is_number();
        let cell = |row: usize, column: usize| {
            let covariance = self.covariance(xis, row, column);
            let cell = match row == column {
                true => resolved(covariance, self.second_moment(xis, row, row)),
                false => covariance,
            };
            is_valid.select(cell, f64::NAN)
        };
        let cells = (0..size * size).map(|at| cell(at / size, at % size));
        xis[..size].iter().copied().chain(cells).collect()
    }

    fn ln_density<T: Real>(&self, x: &[T], xis: &[T], _clipping: T) -> Option<T> {
        let factors = self.factors(xis);
        let errors = factors.solve(x.iter().zip(xis).map(|(&value, &mean)| value - mean));
        let scale = factors.ln_determinant() + LN_TAU * x.len() as f64;
        Some(reduced(-scale, &errors, &factors.divided(&errors)) * 0.5)
    }

    fn draw<T: Real, C: Chance<T>>(&self, xis: &[T], chance: &mut C) -> Option<Vec<T>> {
        let Factors { lower, diagonal } = self.factors(xis);
        let noise: Vec<_> = diagonal.iter().map(|pivot| pivot.sqrt() * chance.normal()).collect();
        Some(
            (0..noise.len())
                .map(|row| -reduced(-(xis[row] + noise[row]), &lower[row], &noise))
                .collect(),
        )
    }
}
