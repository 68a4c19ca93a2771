//! Runs a scan for many jobs, each a parameter set with a series of rows.

use std::ops::Range;
use std::sync::OnceLock;

use super::aligned::Aligned;
use super::kernel::{Kernel, MAX_VECTORS, Target};
use super::level::Level;
use super::port::{Port, Stream};
use super::threads::{Watch, for_each, num_threads};
use crate::num::{Float, Program, Scan};
use crate::{Result, ensure};

/// Series of rows, one after the other. Series `s` is rows `bounds[s]..bounds[s + 1]`.
#[derive(Clone, Copy)]
pub struct Table<'a, F> {
    pub values: &'a [F],
    pub bounds: &'a [usize],
}

impl<F> Table<'_, F> {
    pub fn rows(&self, series: usize) -> Range<usize> {
        self.bounds[series]..self.bounds[series + 1]
    }
}

/// Jobs and the room for their answers. Every slice holds an equal share for each job in turn.
pub struct Jobs<'a, F> {
    /// The series that each job reads.
    pub series: &'a [usize],
    pub parameters: &'a [F],
    pub results: &'a mut [F],
    /// The emitted values, row by row. Rows past the end of a job's series become NaN.
    pub emitted: &'a mut [F],
}

/// A scan, compiled on demand for each width.
pub struct Runner<F> {
    scan: Scan,
    /// The part of the step that depends on the parameters alone, and the rest.
    prelude: Program,
    body: Program,
    target: Target,
    /// By the number of vectors.
    kernels: [OnceLock<Kernels<F>>; MAX_VECTORS + 1],
}

struct Kernels<F> {
    prelude: Kernel<F>,
    start: Kernel<F>,
    finish: Kernel<F>,
    /// For lanes that share a series, and for lanes that have their own.
    steps: [OnceLock<Kernel<F>>; 2],
}

/// The memory that one thread works in.
#[derive(Default)]
struct Workspace {
    frame: Aligned,
    rows: Aligned,
    emitted: Aligned,
}

const ROWS: usize = 0;
const EMITTED: usize = 1;
/// So many emitted values of every lane stay in the nearest cache while they are transposed.
const TILE: usize = 64;

/// Below this many operations in all, waking another thread takes longer than the work.
const OPS_WORTH_A_THREAD: usize = 500_000;

impl<F: Float> Runner<F> {
    pub fn new(scan: Scan) -> Self {
        Self::at_level(scan, Level::current())
    }

    pub fn at_level(scan: Scan, level: Level) -> Self {
        let (prelude, body) = scan.step().hoist(scan.parameters());
        let target = Target::new::<F>(level, &body);
        Self { scan, prelude, body, target, kernels: Default::default() }
    }

    pub fn scan(&self) -> &Scan {
        &self.scan
    }

    /// The number of jobs that one thread runs at once, at full speed.
    pub fn lanes(&self) -> usize {
        self.target.lanes(self.target.vectors)
    }

    /// Runs the jobs across the threads. `watch` counts a unit per job and row.
    pub fn run(&self, table: Table<F>, jobs: Jobs<F>, watch: &Watch) -> Result<()> {
        let (count, rows) = (jobs.series.len(), self.check(table, &jobs)?);
        if count <= self.target.vector
            || rows.saturating_mul(self.body.ops().len()) < OPS_WORTH_A_THREAD
        {
            return self.run_checked(table, jobs, watch);
        }
        // Several tasks a thread even out the load, if each still fills its lanes.
        let threads = num_threads();
        let size = match count / (threads * self.lanes()) {
            0 => count.div_ceil(threads).next_multiple_of(self.target.vector),
            blocks => (blocks / 64).clamp(1, 64) * self.lanes(),
        };
        let Jobs { series, parameters, mut results, mut emitted } = jobs;
        let (results_each, emitted_each) = (results.len() / count, emitted.len() / count);
        let tasks = series.chunks(size).enumerate().map(|(task, series)| Jobs {
            series,
            parameters: &parameters[task * size * self.scan.parameters()..]
                [..series.len() * self.scan.parameters()],
            results: results.split_off_mut(..series.len() * results_each).unwrap_or_default(),
            emitted: emitted.split_off_mut(..series.len() * emitted_each).unwrap_or_default(),
        });
        for_each(tasks, watch, |jobs| self.run_checked(table, jobs, watch))
    }

    /// Runs the jobs on the calling thread.
    pub fn run_here(&self, table: Table<F>, jobs: Jobs<F>, watch: &Watch) -> Result<()> {
        self.check(table, &jobs)?;
        self.run_checked(table, jobs, watch)
    }

    /// Returns the number of rows to run.
    fn check(&self, table: Table<F>, jobs: &Jobs<F>) -> Result<usize> {
        let (scan, count) = (&self.scan, jobs.series.len());
        let end = table.bounds.last().and_then(|rows| rows.checked_mul(scan.columns()));
        ensure!(
            table.bounds.is_sorted() && end == Some(table.values.len()),
            "the data must have {} columns",
            scan.columns()
        );
        ensure!(
            jobs.series.iter().all(|&series| series < table.bounds.len() - 1),
            "a job names a series that does not exist"
        );
        ensure!(
            jobs.parameters.len() == count * scan.parameters(),
            "each job takes {} parameters",
            scan.parameters()
        );
        let lengths = jobs.series.iter().map(|&series| table.rows(series).len());
        let emitted = lengths.clone().max().unwrap_or(0) * scan.emitted();
        ensure!(
            jobs.results.len() == count * scan.results() && jobs.emitted.len() >= count * emitted,
            "the output arrays are too small"
        );
        Ok(lengths.sum())
    }

    fn run_checked(&self, table: Table<F>, mut jobs: Jobs<F>, watch: &Watch) -> Result<()> {
        // A block lasts as long as its longest series, and is fastest if it has only one.
        let mut order: Vec<_> = (0..jobs.series.len()).collect();
        order.sort_by_key(|&job| (table.rows(jobs.series[job]).len(), jobs.series[job]));
        let blocks = order.len().div_ceil(self.lanes()).max(1);
        let size = order.len().div_ceil(blocks).max(1).next_multiple_of(self.target.vector);
        let mut workspace = Workspace::default();
        order
            .chunks(size)
            .try_for_each(|block| self.run_block(table, &mut jobs, block, &mut workspace, watch))
    }

    /// The frame holds the parameters, the state, the hoisted values and the results.
    fn frame_parts(&self) -> [Range<usize>; 4] {
        let mut end = 0;
        [
            self.scan.parameters(),
            self.scan.state_size(),
            self.prelude.outputs().len(),
            self.scan.results(),
        ]
        .map(|size| {
            end += size;
            end - size..end
        })
    }

    fn kernels(&self, vectors: usize, shared: bool) -> (&Kernels<F>, &Kernel<F>) {
        let ports = || self.frame_parts().map(|part| part.map(Port::Frame).collect::<Vec<_>>());
        let compile = |program, inputs: &[Port], outputs: &[Port]| {
            Kernel::new(program, inputs, outputs, self.target, vectors)
        };
        let kernels = self.kernels[vectors].get_or_init(|| {
            let [parameters, state, hoisted, results] = ports();
            Kernels {
                prelude: compile(&self.prelude, &parameters, &hoisted),
                start: compile(self.scan.start(), &parameters, &state),
                finish: compile(self.scan.finish(), &[parameters, state].concat(), &results),
                steps: Default::default(),
            }
        });
        let step = kernels.steps[usize::from(!shared)].get_or_init(|| {
            let [_, state, hoisted, _] = ports();
            let row = (0..self.scan.columns()).map(|index| match shared {
                true => Port::Shared { stream: ROWS, index },
                false => Port::Lanes { stream: ROWS, index },
            });
            let emitted =
                (0..self.scan.emitted()).map(|index| Port::Lanes { stream: EMITTED, index });
            let inputs: Vec<_> = hoisted.into_iter().chain(state.clone()).chain(row).collect();
            compile(&self.body, &inputs, &state.into_iter().chain(emitted).collect::<Vec<_>>())
        });
        (kernels, step)
    }

    /// Runs the jobs in `block`, which are sorted by length, a lane each.
    fn run_block(
        &self,
        table: Table<F>,
        jobs: &mut Jobs<F>,
        block: &[usize],
        workspace: &mut Workspace,
        watch: &Watch,
    ) -> Result<()> {
        let vectors = if block.len() == 1 { 0 } else { block.len().div_ceil(self.target.vector) };
        let lanes = self.target.lanes(vectors);
        let (columns, width) = (self.scan.columns(), self.scan.emitted());
        let emitted_each = jobs.emitted.len() / jobs.series.len();
        // Spare lanes repeat the last job, so that they compute nothing slow such as subnormals.
        let job_in = |lane: usize| block[lane.min(block.len() - 1)];
        let rows_in = |lane: usize| table.rows(jobs.series[job_in(lane)]);
        let shared = block.iter().all(|&job| jobs.series[job] == jobs.series[block[0]]);
        let (kernels, step) = self.kernels(vectors, shared);

        let [parameters, _, _, results] = self.frame_parts();
        let frame = workspace.frame.first::<F>(results.end * lanes);
        for (parameter, group) in frame.chunks_mut(lanes).take(parameters.len()).enumerate() {
            for (lane, value) in group.iter_mut().enumerate() {
                *value = jobs.parameters[job_in(lane) * parameters.len() + parameter];
            }
        }
        for kernel in [&kernels.prelude, &kernels.start] {
            // SAFETY: these kernels use the frame alone, which holds all its parts.
            unsafe { kernel.run(frame, &mut [], 1) };
        }

        // Chunks keep the transposed rows in the cache, and the watch informed.
        let chunk = ((1 << 17) / (self.body.ops().len() + 1))
            .clamp(1, if shared && width == 0 { 1024 } else { 128 });
        let (mut row, mut finished) = (0, 0);
        while finished < block.len() {
            let count = chunk.min(rows_in(finished).len() - row);
            let rows_of = |lane: usize| {
                &table.values[(rows_in(lane).start + row) * columns..][..count * columns]
            };
            let rows = if shared {
                Stream::reading(rows_of(0), columns)
            } else {
                let rows = workspace.rows.first::<F>(count * columns * lanes);
                for lane in 0..lanes {
                    let values = rows_of(lane.max(finished));
                    rows.chunks_exact_mut(lanes)
                        .zip(values)
                        .for_each(|(group, &value)| group[lane] = value);
                }
                Stream::reading(rows, columns * lanes)
            };
            let place = |lane: usize| block[lane] * emitted_each + row * width;
            let emitted = match lanes {
                1 => &mut jobs.emitted[place(0)..][..count * width],
                _ => workspace.emitted.first::<F>(count * width * lanes),
            };
            // SAFETY: the frame holds all its parts, and both streams were cut to `count` rows of
            // the layout that `step` was compiled for.
            unsafe { step.run(frame, &mut [rows, Stream::writing(emitted, width * lanes)], count) };
            if lanes > 1 && width > 0 {
                let emitted = workspace.emitted.first::<F>(count * width * lanes);
                for (tile, groups) in emitted.chunks(TILE * lanes).enumerate() {
                    for lane in finished..block.len() {
                        let values = jobs.emitted[place(lane) + tile * TILE..].iter_mut();
                        values
                            .zip(groups.chunks_exact(lanes))
                            .for_each(|(value, group)| *value = group[lane]);
                    }
                }
            }
            row += count;
            watch.advance((count * (block.len() - finished)) as u64)?;

            let ended =
                (finished..block.len()).take_while(|&lane| rows_in(lane).len() == row).count();
            if ended > 0 {
                // SAFETY: as for `start`.
                unsafe { kernels.finish.run(frame, &mut [], 1) };
            }
            for (lane, &job) in block.iter().enumerate().skip(finished).take(ended) {
                for (result, slot) in
                    jobs.results[job * results.len()..].iter_mut().zip(results.clone())
                {
                    *result = frame[slot * lanes + lane];
                }
                jobs.emitted[job * emitted_each..][row * width..emitted_each]
                    .fill(F::narrow(f64::NAN));
            }
            finished += ended;
        }
        Ok(())
    }
}
