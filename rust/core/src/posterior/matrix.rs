//! Matrices of a few rows, which are refilled in place at every gradient.

use std::ops::{Index, IndexMut};

/// Stored row by row.
#[derive(Clone)]
pub(super) struct Matrix {
    columns: usize,
    cells: Vec<f64>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { columns, cells: vec![0.0; rows * columns] }
    }

    #[inline]
    pub fn fill(&mut self, cell: impl Fn(usize, usize) -> f64) {
        for (row, cells) in self.cells.chunks_exact_mut(self.columns.max(1)).enumerate() {
            fill(cells, |column| cell(row, column));
        }
    }
}

impl Index<usize> for Matrix {
    type Output = [f64];

    #[inline]
    fn index(&self, row: usize) -> &[f64] {
        &self.cells[row * self.columns..][..self.columns]
    }
}

impl IndexMut<usize> for Matrix {
    #[inline]
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.cells[row * self.columns..][..self.columns]
    }
}

#[inline]
pub(super) fn fill(cells: &mut [f64], cell: impl Fn(usize) -> f64) {
    cells.iter_mut().enumerate().for_each(|(at, value)| *value = cell(at));
}

#[inline]
pub(super) fn total(range: std::ops::Range<usize>, term: impl Fn(usize) -> f64) -> f64 {
    range.map(term).sum()
}

#[inline]
pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
