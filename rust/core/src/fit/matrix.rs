//! The few operations that the optimiser needs, on vectors and matrices of a few entries.

pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// `base + scale * step`.
pub(super) fn moved(base: &[f64], scale: f64, step: &[f64]) -> Vec<f64> {
    base.iter().zip(step).map(|(base, step)| base + scale * step).collect()
}

#[derive(Debug, Clone)]
pub(super) struct Symmetric {
    size: usize,
    pub entries: Vec<f64>,
}

impl Symmetric {
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self { size, entries: (0..size * size).map(|at| entry(at / size, at % size)).collect() }
    }

    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, |row, column| f64::from(row == column))
    }

    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.entries[row * self.size + column]
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        self.entries.chunks_exact(self.size).map(|row| dot(row, vector)).collect()
    }

    /// `left' * self * right`.
    pub fn between(&self, left: &[f64], right: &[f64]) -> f64 {
        let rows = self.entries.chunks_exact(self.size);
        rows.zip(left).map(|(row, left)| left * dot(row, right)).sum()
    }

    /// The inverse and the logarithm of the determinant, if the matrix is positive definite.
    pub fn inverse(&self) -> Option<(Self, f64)> {
        // Sweeping every pivot leaves minus the inverse. The pivots are those of a Cholesky factor,
        // squared.
        let (mut swept, mut ln_determinant) = (self.clone(), 0.0);
        for at in 0..self.size {
            let pivot = Some(swept.at(at, at)).filter(|pivot| pivot.is_finite() && *pivot > 0.0)?;
            ln_determinant += pivot.ln();
            swept = Self::from_fn(self.size, |row, column| match (row == at, column == at) {
                (true, true) => -1.0 / pivot,
                (false, false) => {
                    swept.at(row, column) - swept.at(row, at) * swept.at(at, column) / pivot
                }
                _ => swept.at(row, column) / pivot,
            });
        }
        swept.entries.iter_mut().for_each(|entry| *entry = -*entry);
        Some((swept, ln_determinant))
    }
}
