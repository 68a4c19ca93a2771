//! Threads that stay awake between jobs, for work that is shared out every few microseconds.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, RwLock, TryLockError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::threads::{Watch, pool};
use crate::Result;

/// How long a helper waits awake for another job. That outlasts the Python between two calls, and
/// waking a thread can take as long as a small call does.
const PATIENCE: Duration = Duration::from_micros(200);
/// After this long, a helper lets the pool's other work go first.
const SHIFT: Duration = Duration::from_millis(50);

/// Does a member's part, and returns whether the crew has such a member.
type Job<'a> = &'a (dyn Fn(usize) -> bool + Sync);

/// Where one thread posts jobs for its helpers.
struct Board {
    pool: Weak<ThreadPool>,
    /// A helper holds the read lock while it works, so taking the job away waits for them all.
    job: RwLock<Option<Job<'static>>>,
    jobs_posted: AtomicUsize,
    /// For each member, whether a helper is awake or on its way.
    called: Vec<AtomicBool>,
}

thread_local! {
    static BOARD: RefCell<Option<Arc<Board>>> = const { RefCell::new(None) };
}

/// Waits without sleeping, but gives way if the machine has other work. Returns false as soon as
/// `go_on` does.
fn spin_until(mut done: impl FnMut() -> bool, mut go_on: impl FnMut() -> bool) -> bool {
    let mut turn = 0u64;
    while !done() {
        turn += 1;
        if turn.is_multiple_of(128) {
            if !go_on() {
                return false;
            }
            thread::yield_now();
        }
        std::hint::spin_loop();
    }
    true
}

impl Board {
    /// This thread's board. A new pool, as after `fork()`, has a new one.
    fn of(pool: &Arc<ThreadPool>) -> Arc<Self> {
        let new = || {
            Arc::new(Self {
                pool: Arc::downgrade(pool),
                job: RwLock::new(None),
                jobs_posted: AtomicUsize::new(0),
                called: (0..pool.current_num_threads()).map(|_| AtomicBool::new(false)).collect(),
            })
        };
        BOARD.with_borrow_mut(|board| {
            board.take_if(|board| board.pool.as_ptr() != Arc::as_ptr(pool));
            board.get_or_insert_with(new).clone()
        })
    }

    fn serve(&self, member: usize) {
        let began = Instant::now();
        let mut worked = began;
        loop {
            let seen = self.jobs_posted.load(Relaxed);
            if self.job.try_read().is_ok_and(|job| job.is_some_and(|job| job(member))) {
                worked = Instant::now();
            }
            let patient = || worked.elapsed() < PATIENCE;
            let posted = || self.jobs_posted.load(SeqCst) != seen;
            if worked - began > SHIFT || !patient() || !spin_until(posted, patient) {
                self.called[member].store(false, SeqCst);
                // A job that was posted just now may have counted on this helper.
                if !posted() || self.called[member].swap(true, SeqCst) {
                    return;
                }
            }
        }
    }

    fn post(&self, job: Option<Job<'static>>, watch: &Watch) {
        let replace = || match self.job.try_write() {
            Err(TryLockError::WouldBlock) => false,
            Ok(mut posted) => {
                *posted = job;
                true
            }
            Err(TryLockError::Poisoned(_)) => unreachable!("no writer panics"),
        };
        spin_until(replace, || {
            // An interruption is remembered by the watch, where the helpers find it.
            drop(watch.advance(0));
            true
        });
    }
}

/// The next task of one member's share, alone on its cache line.
#[repr(align(128))]
struct Cursor(AtomicUsize);

/// Runs a function when dropped, as after a panic.
struct Finally<Action: FnMut()>(Action);

impl<Action: FnMut()> Drop for Finally<Action> {
    fn drop(&mut self) {
        self.0();
    }
}

/// The calling thread and its helpers.
pub struct Crew<'a> {
    watch: &'a Watch<'a>,
    cursors: Vec<Cursor>,
    helpers: Option<(Arc<ThreadPool>, Arc<Board>)>,
}

impl<'a> Crew<'a> {
    /// A crew of at most `members` threads.
    pub fn new(members: usize, watch: &'a Watch<'a>) -> Self {
        let pool = (members > 1).then(pool).filter(|pool| pool.current_num_threads() > 1);
        let members = pool.as_ref().map_or(0, |pool| pool.current_num_threads().min(members));
        Self {
            watch,
            cursors: (0..members).map(|_| Cursor(AtomicUsize::new(0))).collect(),
            helpers: pool.map(|pool| (Arc::clone(&pool), Board::of(&pool))),
        }
    }

    pub fn watch(&self) -> &Watch<'a> {
        self.watch
    }

    pub fn is_alone(&self) -> bool {
        self.helpers.is_none()
    }

    /// Runs `work` on each number below `tasks`, and returns the first error. If there are several
    /// tasks, they must not share out work themselves.
    ///
    /// Each member starts on the same share of every job, so data tends to stay in its cache, and
    /// then takes over what others have not begun.
    pub fn share(&self, tasks: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let Some((pool, board)) = self.helpers.as_ref().filter(|_| tasks > 1) else {
            return (0..tasks).try_for_each(work);
        };
        let members = self.cursors.len().min(tasks);
        let first_of = |member: usize| (member * tasks).div_ceil(members);
        (0..members).for_each(|member| self.cursors[member].0.store(first_of(member), Relaxed));
        let (failure, panic) = (OnceLock::new(), Mutex::new(None));
        let take_part = |member: usize| {
            for owner in (member..members).chain(0..member) {
                let next = || Some(self.cursors[owner].0.fetch_add(1, Relaxed));
                let own = std::iter::from_fn(next);
                let mut own =
                    own.take_while(|&task| task < first_of(owner + 1) && failure.get().is_none());
                if let Err(error) = own.try_for_each(&work) {
                    failure.get_or_init(|| error);
                }
            }
        };
        let help = |member: usize| {
            if member < members
                && let Err(payload) = catch_unwind(AssertUnwindSafe(|| take_part(member)))
            {
                *panic.lock().expect("no holder panics") = Some(payload);
            }
            member < self.cursors.len()
        };
        {
            let _withdraw = Finally(|| board.post(None, self.watch));
            // SAFETY: the job is withdrawn before this block ends, and no helper is in it by then.
            let job = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(&help) };
            board.post(Some(job), self.watch);
            board.jobs_posted.fetch_add(1, SeqCst);
            for member in (1..members).filter(|&member| !board.called[member].swap(true, SeqCst)) {
                let board = Arc::clone(board);
                pool.spawn(move || board.serve(member));
            }
            take_part(0);
        }
        if let Some(payload) = panic.into_inner().expect("no holder panics") {
            resume_unwind(payload);
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_whether_helpers_are_awake_or_not() {
        let watch = Watch::default();
        for round in 0..300usize {
            let runs: Vec<_> = (0..round % 7).map(|_| AtomicUsize::new(0)).collect();
            let count = |task: usize| {
                runs[task].fetch_add(1, Relaxed);
                Ok(())
            };
            Crew::new(4, &watch).share(runs.len(), count).unwrap();
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
            thread::sleep(PATIENCE * (round % 3) as u32);
        }
    }

    #[test]
    #[should_panic(expected = "the last task")]
    fn a_panic_reaches_the_caller() {
        let work = |task: usize| {
            assert!(task == 0, "the last task");
            thread::sleep(Duration::from_millis(20));
            Ok(())
        };
        Crew::new(2, &Watch::default()).share(2, work).unwrap();
    }
}
