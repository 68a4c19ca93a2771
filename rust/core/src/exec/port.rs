//! How a kernel reaches memory.

/// Where a kernel finds an input or leaves an output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Port {
    /// The `index`-th group of lanes in the frame, which stays in place from row to row.
    Frame(usize),
    /// The `index`-th group of lanes in the current row of a stream.
    Lanes { stream: usize, index: usize },
    /// The `index`-th value in the current row of a stream, read by every lane.
    Shared { stream: usize, index: usize },
}

impl Port {
    pub fn index(self) -> usize {
        let (Self::Frame(index) | Self::Lanes { index, .. } | Self::Shared { index, .. }) = self;
        index
    }

    /// The port so many places further on.
    pub fn after(mut self, places: usize) -> Self {
        let (Self::Frame(index) | Self::Lanes { index, .. } | Self::Shared { index, .. }) =
            &mut self;
        *index += places;
        self
    }
}

/// Rows in memory. A kernel moves `row` on by `stride` bytes each time round.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(super) struct Stream {
    pub row: *mut u8,
    pub stride: usize,
}

impl Stream {
    pub fn reading<F>(values: &[F], row_length: usize) -> Self {
        Self { row: values.as_ptr().cast_mut().cast(), stride: row_length * size_of::<F>() }
    }

    pub fn writing<F>(values: &mut [F], row_length: usize) -> Self {
        Self { row: values.as_mut_ptr().cast(), stride: row_length * size_of::<F>() }
    }
}
