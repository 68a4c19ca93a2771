//! Vectors and matrices of a few entries, for the optimiser and the sampler.

use std::ops::{Index, IndexMut, Range};

/// Stored row by row.
#[derive(Debug, Clone)]
pub struct Matrix {
    columns: usize,
    pub cells: Vec<f64>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { columns, cells: vec![0.0; rows * columns] }
    }

    pub fn square(size: usize, cell: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self::zeros(size, size);
        matrix.fill(cell);
        matrix
    }

    pub fn identity(size: usize) -> Self {
        Self::square(size, |row, column| f64::from(row == column))
    }

    #[inline]
    pub fn fill(&mut self, cell: impl Fn(usize, usize) -> f64) {
        for (row, cells) in self.cells.chunks_exact_mut(self.columns.max(1)).enumerate() {
            fill(cells, |column| cell(row, column));
        }
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        self.cells.chunks_exact(self.columns).map(|row| dot(row, vector)).collect()
    }

    /// `leftᵀ · self · right`.
    pub fn between(&self, left: &[f64], right: &[f64]) -> f64 {
        total(0..left.len(), |row| left[row] * dot(&self[row], right))
    }

    /// Writes `L` and `L⁻¹` for `self = L Lᵀ`, reading and writing lower triangles alone. Returns
    /// `ln det L⁻¹`, which is finite only if the matrix is positive definite.
    #[inline]
    pub fn factorise(&self, factor: &mut Self, whitener: &mut Self) -> f64 {
        let mut ln_determinant = 0.0;
        for i in 0..self.columns {
            for j in 0..i {
                factor[i][j] = (self[i][j] - dot(&factor[i][..j], &factor[j])) * whitener[j][j];
            }
            factor[i][i] = (self[i][i] - dot(&factor[i][..i], &factor[i])).sqrt();
            let pivot = factor[i][i].recip();
            for j in 0..i {
                whitener[i][j] = -pivot * total(j..i, |k| factor[i][k] * whitener[k][j]);
            }
            whitener[i][i] = pivot;
            ln_determinant += pivot.ln();
        }
        ln_determinant
    }

    /// The inverse and the logarithm of the determinant, if the matrix is positive definite.
    pub fn inverse(&self) -> Option<(Self, f64)> {
        let size = self.columns;
        let (mut factor, mut whitener) = (Self::zeros(size, size), Self::zeros(size, size));
        let ln_determinant = -2.0 * self.factorise(&mut factor, &mut whitener);
        let cell = |i: usize, j| total(i.max(j)..size, |k| whitener[k][i] * whitener[k][j]);
        ln_determinant.is_finite().then(|| (Self::square(size, cell), ln_determinant))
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
pub fn fill(cells: &mut [f64], cell: impl Fn(usize) -> f64) {
    cells.iter_mut().enumerate().for_each(|(at, value)| *value = cell(at));
}

#[inline]
pub fn total(range: Range<usize>, term: impl Fn(usize) -> f64) -> f64 {
    range.map(term).sum()
}

#[inline]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// `base + scale * step`.
pub fn moved(base: &[f64], scale: f64, step: &[f64]) -> Vec<f64> {
    base.iter().zip(step).map(|(base, step)| base + scale * step).collect()
}
