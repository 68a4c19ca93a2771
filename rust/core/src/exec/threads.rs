//! The thread pool, and the means to follow and stop long work.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// The pool, with the process that made it. Threads do not survive `fork()`, so a child makes its own.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
/// Zero leaves the choice to rayon: `RAYON_NUM_THREADS`, or else every core.
static REQUESTED_THREADS: AtomicUsize = AtomicUsize::new(0);

fn lock<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn own_pool() -> MutexGuard<'static, Option<(u32, Arc<ThreadPool>)>> {
    let mut pool = lock(&POOL);
    // Dropping the parent's pool would wait on locks of threads that are gone.
    std::mem::forget(pool.take_if(|(process, _)| *process != std::process::id()));
    pool
}

pub fn pool() -> Arc<ThreadPool> {
    let build = || {
        let builder = ThreadPoolBuilder::new().num_threads(REQUESTED_THREADS.load(Relaxed));
        (std::process::id(), Arc::new(builder.build().expect("the system starts threads")))
    };
    own_pool().get_or_insert_with(build).1.clone()
}

/// Zero restores the default.
pub fn set_num_threads(threads: usize) {
    REQUESTED_THREADS.store(threads, Relaxed);
    *own_pool() = None;
}

pub fn num_threads() -> usize {
    pool().current_num_threads()
}

/// Counts the work done on all threads, and reports it on the thread that started it.
#[derive(Default)]
pub struct Watch<'a> {
    done: AtomicU64,
    stopped: AtomicBool,
    reporter: Option<Reporter<'a>>,
}

struct Reporter<'a> {
    report: &'a (dyn Fn(u64) -> bool + Sync),
    thread: ThreadId,
    last: Mutex<Instant>,
}

impl<'a> Watch<'a> {
    const PERIOD: Duration = Duration::from_millis(100);

    /// `report` receives the units done so far, and returns whether to go on.
    pub fn new(report: &'a (dyn Fn(u64) -> bool + Sync)) -> Self {
        let reporter =
            Reporter { report, thread: thread::current().id(), last: Mutex::new(Instant::now()) };
        Self { reporter: Some(reporter), ..Self::default() }
    }

    /// Work calls this every millisecond or so, and stops on an error.
    pub fn advance(&self, units: u64) -> Result<()> {
        let done = self.done.fetch_add(units, Relaxed) + units;
        if let Some(reporter) =
            self.reporter.as_ref().filter(|reporter| reporter.thread == thread::current().id())
        {
            let mut last = lock(&reporter.last);
            if last.elapsed() >= Self::PERIOD && !self.stopped.load(Relaxed) {
                self.stopped.fetch_or(!(reporter.report)(done), Relaxed);
                *last = Instant::now();
            }
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Runs `work` on every task across the threads, and returns the first error.
///
/// The calling thread takes part: it needs no waking, and it alone can report to `watch`.
pub fn for_each<Task>(
    tasks: impl ExactSizeIterator<Item = Task> + Send,
    watch: &Watch,
    work: impl Fn(Task) -> Result<()> + Sync,
) -> Result<()> {
    if tasks.len() <= 1 {
        return tasks.into_iter().try_for_each(work);
    }
    let pool = pool();
    let helpers = pool.current_num_threads().min(tasks.len()) - 1;
    let (tasks, failure) = (Mutex::new(tasks), Mutex::new(None));
    let take_part = || {
        let next = || lock(&failure).is_none().then(|| lock(&tasks).next()).flatten();
        if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
            lock(&failure).get_or_insert(error);
        }
    };
    // Each helper at work holds a reference, also released if it panics.
    let busy = Arc::new(());
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                let _working = Arc::clone(&busy);
                take_part();
            });
        }
        take_part();
        let idle_since = Instant::now();
        while Arc::strong_count(&busy) > 1 && watch.advance(0).is_ok() {
            // Falling asleep costs more than the wait at the end of a short call.
            if idle_since.elapsed() < Duration::from_millis(1) {
                thread::yield_now();
            } else {
                thread::sleep(Duration::from_micros(200));
            }
        }
    });
    lock(&failure).take().map_or_else(|| watch.advance(0), Err)
}
