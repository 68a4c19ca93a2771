//! Threads that stay awake through a call, for work that is shared out every few microseconds.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, RwLock, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use super::threads::{Watch, pool};
use crate::Result;

/// How long a thread waits awake, where sleeping and waking would cost about as much.
const MOMENT: Duration = Duration::from_micros(150);

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// The next task of one member's share, alone on its cache line.
#[repr(align(128))]
struct Cursor(AtomicUsize);

/// The calling thread and its helpers.
pub struct Crew<'a> {
    watch: &'a Watch<'a>,
    cursors: Vec<Cursor>,
    /// A helper holds the read lock while it works, so taking the job away waits for them all.
    job: RwLock<Option<Job<'static>>>,
    jobs_posted: AtomicUsize,
    dismissed: AtomicBool,
}

/// Runs a function when dropped, as after a panic.
struct Finally<Action: FnMut()>(Action);

impl<Action: FnMut()> Drop for Finally<Action> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Waits without sleeping, but gives way if the machine has other work.
fn spin_until(mut done: impl FnMut() -> bool, mut now_and_then: impl FnMut()) {
    for turn in 1u64.. {
        if done() {
            return;
        } else if turn.is_multiple_of(128) {
            now_and_then();
            thread::yield_now();
        }
        std::hint::spin_loop();
    }
}

impl<'a> Crew<'a> {
    /// Runs `body` with a crew of at most `members` threads.
    pub fn with<R>(members: usize, watch: &'a Watch<'a>, body: impl FnOnce(&Self) -> R) -> R {
        let pool = (members > 1).then(pool);
        let members = pool.as_ref().map_or(0, |pool| pool.current_num_threads().min(members));
        let crew = Self {
            watch,
            cursors: (0..members).map(|_| Cursor(AtomicUsize::new(0))).collect(),
            job: RwLock::new(None),
            jobs_posted: AtomicUsize::new(0),
            dismissed: AtomicBool::new(false),
        };
        let Some(pool) = pool else { return body(&crew) };
        let serving = AtomicUsize::new(members - 1);
        pool.in_place_scope(|scope| {
            let (crew, serving) = (&crew, &serving);
            for member in 1..members {
                scope.spawn(move |_| {
                    crew.serve(member);
                    serving.fetch_sub(1, Relaxed);
                });
            }
            let _dismiss = Finally(|| {
                crew.dismissed.store(true, Relaxed);
                // The scope would wait asleep, and waking takes longer than the helpers do.
                let since = Instant::now();
                spin_until(|| serving.load(Relaxed) == 0 || since.elapsed() > MOMENT, || ());
            });
            body(crew)
        })
    }

    pub fn watch(&self) -> &Watch<'a> {
        self.watch
    }

    pub fn is_alone(&self) -> bool {
        self.cursors.len() <= 1
    }

    fn serve(&self, member: usize) {
        let mut seen = 0;
        while !self.dismissed.load(Relaxed) {
            spin_until(
                || self.jobs_posted.load(Relaxed) != seen || self.dismissed.load(Relaxed),
                || (),
            );
            seen = self.jobs_posted.load(Relaxed);
            if let Ok(job) = self.job.try_read() {
                job.inspect(|job| job(member));
            }
        }
    }

    fn post(&self, job: Option<Job<'static>>) {
        let replace = || match self.job.try_write() {
            Err(TryLockError::WouldBlock) => false,
            Ok(mut posted) => {
                *posted = job;
                true
            }
            Err(TryLockError::Poisoned(_)) => unreachable!("no writer panics"),
        };
        // An interruption is remembered by the watch, where the helpers find it.
        spin_until(replace, || drop(self.watch.advance(0)));
    }

    /// Runs `work` on each number below `tasks`, and returns the first error.
    ///
    /// Each member starts on the same share of every call, so data tends to stay in its cache, and
    /// then takes over what others have not begun.
    pub fn share(&self, tasks: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let members = self.cursors.len();
        if self.is_alone() || tasks <= 1 {
            return (0..tasks).try_for_each(work);
        }
        let first_of = |member: usize| (member * tasks).div_ceil(members);
        (0..members).for_each(|member| self.cursors[member].0.store(first_of(member), Relaxed));
        let failure = OnceLock::new();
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
        {
            let _withdraw = Finally(|| self.post(None));
            // SAFETY: the job is withdrawn before this block ends, and no helper is in it by then.
            self.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(&take_part) }));
            self.jobs_posted.fetch_add(1, Relaxed);
            take_part(0);
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}
