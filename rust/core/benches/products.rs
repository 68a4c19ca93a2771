//! The matrix product of deep networks beside two libraries, in float32 GFLOP/s on one core:
//! `cargo bench -p fasthgf-core --bench products --features rivals`.

use std::hint::black_box;
use std::time::Instant;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use fasthgf_core::deep::Buffer;
use fasthgf_core::deep::product::{Panels, Product, Strided};
use fasthgf_core::exec::LINE;

/// Rows, depth and columns.
const SHAPES: [[usize; 3]; 5] =
    [[1, 32, 32], [1, 784, 256], [32, 32, 32], [32, 784, 256], [96, 784, 256]];

fn rate(operations: usize, mut multiply: impl FnMut()) -> f64 {
    let repeats = 1 + 2_000_000 / operations;
    let mut time = || {
        let start = Instant::now();
        (0..repeats).for_each(|_| multiply());
        start.elapsed().as_secs_f64()
    };
    let best = (0..300).map(|_| time()).fold(f64::INFINITY, f64::min);
    (operations * repeats) as f64 / best / 1e9
}

fn main() {
    println!(
        "| Rows × depth × columns | fasthgf | faer | matrixmultiply |\n| --- | --- | --- | --- |"
    );
    for [rows, depth, columns] in SHAPES {
        let [left, right, mut out] = [rows * depth, depth * columns, rows * columns]
            .map(|length| Buffer::copy_of(&vec![0.5f32; length]));
        let operations = 2 * rows * depth * columns;
        let product = Product {
            left: Strided { first: left.as_ptr(), row: depth, column: 1 },
            right: Panels { first: right.as_ptr().cast_mut(), row: LINE, panel: depth * LINE },
            out: Panels { first: out.as_mut_ptr(), row: columns, panel: LINE },
            rows,
            depth,
            columns,
            bias: false,
            squared: false,
        };
        // SAFETY: the three buffers have these shapes.
        let ours = rate(operations, || unsafe { black_box(&product).run() });
        let faer = rate(operations, || {
            let out = MatMut::from_row_major_slice_mut(black_box(&mut out[..]), rows, columns);
            let left = MatRef::from_row_major_slice(&left, rows, depth);
            let right = MatRef::from_row_major_slice(&right, depth, columns);
            matmul(out, Accum::Replace, left, right, 1.0, Par::Seq);
        });
        let (a, b, c) = (left.as_ptr(), right.as_ptr(), black_box(out.as_mut_ptr()));
        let (inner, outer) = (depth as isize, columns as isize);
        // SAFETY: as above.
        let packed = rate(operations, || unsafe {
            matrixmultiply::sgemm(
                rows, depth, columns, 1.0, a, inner, 1, b, outer, 1, 0.0, c, outer, 1,
            );
        });
        println!("| {rows} × {depth} × {columns} | {ours:.0} | {faer:.0} | {packed:.0} |");
    }
}
