//! Waits for `solco::sync`'s locks. The command's tests have the deadlocks.

use std::io::{self, Write};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use solco::sync::{
    AsyncLock, Condvar, Mutex, MutexGuard, RwLock, RwLockUpgradableReadGuard, RwLockWriteGuard,
};
use solco::{Report, Session, trace_event, trace_task};
use solco_test_support::{Decoded, Trace, Turn, eventually, thread_id};

use crate::{Gate, assert_times, record, timed};

fn place(line: u32) -> String {
    format!("{}:{line}", file!())
}

/// Starts a thread, and returns once it is asleep.
fn blocked<'a, T: Send + 'a>(
    scope: &'a Scope<'a, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'a,
) -> ScopedJoinHandle<'a, T> {
    let tid = Arc::new(std::sync::OnceLock::new());
    let own = Arc::clone(&tid);
    let start = move || {
        // Its first event can sleep too.
        solco::trace_instant!("t", "start");
        own.set(thread_id()).unwrap();
        work()
    };
    let thread = thread::Builder::new().name(name.into()).spawn_scoped(scope, start).unwrap();
    let mut times_seen = 0;
    eventually("the thread blocks", || {
        // Windows does not tell, so there it is given time.
        if cfg!(windows) {
            thread::sleep(std::time::Duration::from_millis(100));
            times_seen += u32::from(tid.get().is_some());
            return times_seen == 2;
        }
        let status = tid
            .get()
            .and_then(|tid| std::fs::read_to_string(format!("/proc/self/task/{tid}/stat")).ok());
        times_seen = if status.is_some_and(|it| it.contains(") S ")) { times_seen + 1 } else { 0 };
        times_seen == 5
    });
    thread
}

fn lock_arrows(trace: &Decoded) -> Vec<String> {
    trace.arrows().into_iter().filter(|it| it.contains("-> got ")).collect()
}

/// Releases a lock at once, and returns the `line` that took it.
fn line_after<G>(_guard: G, line: u32) -> u32 {
    line
}

#[test]
fn a_free_lock_writes_nothing() {
    let trace = record(|| {
        let (mutex, rwlock, condvar) = (Mutex::new(0), RwLock::new(0), Condvar::new());
        *mutex.lock() += *rwlock.read() + *rwlock.read_recursive();
        *RwLockUpgradableReadGuard::upgrade(rwlock.upgradable_read()) += 1;
        MutexGuard::bump(&mut mutex.try_lock_for(Duration::MAX).unwrap());
        assert!(!condvar.notify_one() && condvar.notify_all() == 0);
        let lock = AsyncLock::new(tokio::sync::Mutex::new(0));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        // More often than tokio lets a task go on without yielding.
        runtime.block_on(async {
            for _ in 0..1000 {
                *lock.exclusive(tokio::sync::Mutex::lock).await += 1;
            }
        });
    });
    assert_eq!(trace.tree(), [""; 0]);
}

#[test]
fn a_wait_names_the_lock_and_its_holder_and_has_an_arrow_from_the_release() {
    let (mut lines, mut times) = ((0, 0), Vec::new());
    let (mutex, made_at) = (Mutex::new(0), line!());
    let trace = record(|| {
        thread::scope(|scope| {
            let (guard, held_at) = (mutex.lock(), line!());
            let (waiter, begin) =
                timed(|| blocked(scope, "waiter", || line_after(mutex.lock(), line!())));
            let (at, end) = timed(|| {
                drop(guard);
                waiter.join().unwrap()
            });
            (lines, times) = ((held_at, at), vec![(begin, end)]);
        });
    });
    let name = format!("lock at {}", place(made_at));
    let wait = trace.one(&format!("wait for {name}"));
    assert_eq!((&*wait.category, &*wait.thread().name), ("lock", "waiter"));
    assert_eq!([wait.text("lock"), wait.text("access")], [&name, "exclusive"]);
    assert_eq!([wait.text("held_at"), wait.text("at")], [place(lines.0), place(lines.1)]);
    assert!(wait.text("holder").ends_with(&format!("(tid {})", thread_id())), "{wait:?}");
    assert_times(&trace, &wait.name, &times);

    assert_eq!(trace.arrows(), [format!("release {name} -> got {name}")]);
    let (release, got) = trace.flow_ends().next().unwrap();
    assert_eq!((release.thread().tid, &trace.parent(got).unwrap().name), (thread_id(), &wait.name));
    assert_eq!(got.text("from"), wait.text("holder"));
}

#[test]
fn a_writer_names_the_readers_and_each_reader_gets_an_arrow() {
    let (rates, mut line) = (RwLock::named("rates", 0), 0);
    let trace = record(|| {
        thread::scope(|scope| {
            let reading;
            (reading, line) = (rates.read(), line!());
            let writer = blocked(scope, "writer", || *rates.write() += 1);
            drop(reading);
            writer.join().unwrap();
        });
    });
    let wait = trace.one("wait for rates");
    assert_eq!(wait.text("held_at"), place(line));

    let trace = record(|| {
        thread::scope(|scope| {
            let writing = rates.write();
            let readers = ["a", "b", "c"].map(|name| blocked(scope, name, || *rates.read()));
            let _still_reading = RwLockWriteGuard::downgrade(writing);
            assert_eq!(readers.map(|it| it.join().unwrap()), [1; 3]);
        });
    });
    assert!(trace.named("wait for rates").iter().map(|it| it.text("access")).eq(["shared"; 3]));
    assert_eq!(trace.arrows(), ["release rates -> got rates"; 3]);
    assert!(trace.flow_ends().all(|(from, _)| from.thread().tid == thread_id()));
}

#[test]
fn a_wait_that_times_out_says_so() {
    let mutex = Mutex::named("m", ());
    let trace = record(|| {
        let _guard = mutex.lock();
        assert!(
            mutex.try_lock().is_none() && mutex.try_lock_for(Duration::from_millis(5)).is_none()
        );
    });
    assert_eq!(trace.tree(), ["wait for m"]);
    assert!(trace.arguments("wait for m").contains(&"timed_out=true".to_owned()));
}

#[test]
fn a_condvars_waiters_get_arrows_from_the_notifications() {
    let (count, changed) = (Mutex::named("count", 0), Condvar::named("changed"));
    let trace = record(|| {
        thread::scope(|scope| {
            let [first, rest @ ..] = ["a", "b", "c"]
                .map(|name| blocked(scope, name, || changed.wait(&mut count.lock())));
            assert!(changed.notify_one() && first.join().is_ok());
            assert_eq!(changed.notify_all(), rest.len());
        });
        let mut guard = count.lock();
        assert!(changed.wait_while_for(&mut guard, |_| true, Duration::from_millis(1)).timed_out());
        assert!(!changed.wait_while_for(&mut guard, |_| false, Duration::MAX).timed_out());
        assert!(count.is_locked());
    });
    assert_eq!(trace.named("wait for changed").len(), 4);
    let is_notification =
        |(from, _): &(&solco_test_support::Slice, _)| from.name == "notify changed";
    let mut woken: Vec<_> =
        trace.flow_ends().filter(is_notification).map(|(_, to)| &to.thread().name).collect();
    woken[1..].sort();
    assert_eq!(woken, ["a", "b", "c"]);
}

#[test]
fn the_locks_exclude_and_lose_no_wake_up_under_load() {
    const ROUNDS: u64 = 3000;
    let (turn, changed, pair) = (Mutex::new(0), Condvar::new(), RwLock::new((0, 0)));
    let play = |own| {
        for round in 0..ROUNDS {
            let mut turn = turn.lock();
            changed.wait_while(&mut turn, |turn| *turn % 3 != own);
            *turn += 1;
            changed.notify_all();
            drop(turn);
            let mut both = match round % 2 {
                0 => pair.write(),
                _ => RwLockUpgradableReadGuard::upgrade(pair.upgradable_read()),
            };
            both.0 += 1;
            thread::yield_now();
            both.1 += 1;
            drop(both);
            assert!(Some(pair.read()).is_some_and(|both| both.0 == both.1));
        }
    };
    let trace = record(|| {
        thread::scope(|scope| (0..3).for_each(|own| drop(scope.spawn(move || play(own)))))
    });
    assert_eq!((turn.into_inner(), pair.into_inner()), (3 * ROUNDS, (3 * ROUNDS, 3 * ROUNDS)));
    assert!(trace.slices.iter().all(|it| it.is_finished()));
    assert!(
        trace.flows.len() > 100
            && trace.flow_ends().all(|(from, to)| from.thread().tid != to.thread().tid)
    );
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_tasks_wait_names_the_task_that_holds_the_lock_over_an_await() {
    use tokio::sync::{Notify, RwLock};
    let (cache, reply) = (AsyncLock::named("cache", RwLock::new(0)), Notify::new());
    let held_at = line!() + 3;
    let trace = record(|| {
        let mut holder = pin!(trace_task!("t", "refresh").wrap(async {
            let mut cache = cache.exclusive(RwLock::write).await;
            reply.notified().await;
            *cache = 7;
        }));
        let reader = || {
            Box::pin(trace_task!("t", "request").wrap(async { *cache.shared(RwLock::read).await }))
        };
        let [mut patient, mut hasty] = [reader(), reader()];
        assert!(poll(holder.as_mut()).is_pending());
        assert!(poll(patient.as_mut()).is_pending() && poll(hasty.as_mut()).is_pending());
        drop(hasty);
        reply.notify_one();
        assert!(poll(holder).is_ready() && poll(patient.as_mut()) == Poll::Ready(7));
    });
    let [patient, hasty] = trace.named("wait for cache")[..] else { panic!("{:?}", trace.tree()) };
    let holder = format!("task refresh (id {})", trace.one("refresh").number("task_id"));
    assert_eq!([patient.text("holder"), patient.text("held_at")], [holder, place(held_at)]);
    assert_eq!(patient.number("task_id"), trace.named("request")[0].number("task_id"));
    assert!(patient.argument("cancelled").is_none() && hasty.argument("cancelled").is_some());
    assert_eq!(lock_arrows(&trace), ["release cache -> got cache"]);
    assert_eq!(trace.parent(trace.one("release cache")).unwrap().name, "poll refresh");
}

#[test]
fn a_semaphores_owned_permits_cross_tasks_and_its_closing_fails_the_waits() {
    use tokio::sync::Semaphore;
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let pool = Arc::new(AsyncLock::named("pool", Arc::new(Semaphore::new(1))));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let take = || {
            let pool = Arc::clone(&pool);
            tokio::spawn(async move { pool.permit(|it| Arc::clone(it).acquire_owned()).await })
        };
        let first = take().await.unwrap().unwrap();
        let (second, third) = (take(), take());
        tokio::task::yield_now().await;
        drop(first);
        let _second = second.await.unwrap().unwrap();
        pool.get_ref().close();
        assert!(third.await.unwrap().is_err());
    });
    let (trace, _) = crate::load(&turn, session);
    let waits = trace.named("wait for pool");
    assert!(waits.iter().map(|it| it.argument("failed").is_some()).eq([false, true]));
    assert!(waits[0].text("holder").starts_with("perhaps untraced task 0x"));
    assert_eq!(trace.arrows(), ["release pool -> got pool"]);
}

#[test]
fn a_wait_and_a_release_name_the_task_that_has_the_lock_by_then() {
    let lock = AsyncLock::named("m", tokio::sync::Mutex::new(0));
    let take = || lock.exclusive(|it| it.lock());
    let trace = record(|| {
        let mut guard = futures::executor::block_on(trace_task!("t", "taker").wrap(take()));
        assert!(poll(pin!(trace_task!("t", "user").wrap(async { *guard += 1 }))).is_ready());
        let mut first = pin!(trace_task!("t", "first").wrap(take()));
        assert!(poll(first.as_mut()).is_pending());
        assert!(poll(pin!(trace_task!("t", "dropper").wrap(async { drop(guard) }))).is_ready());
        assert!(poll(pin!(take())).is_pending() && poll(first).is_ready());
    });
    let task = |name| format!("task {name} (id {})", trace.one(name).number("task_id"));
    let holders: Vec<_> = trace.named("wait for m").iter().map(|it| it.text("holder")).collect();
    assert_eq!(holders, [task("user"), format!("a woken future of {}", task("first"))]);
    assert_eq!(trace.one("got m").text("from"), task("dropper"));
}

/// Closures over references can keep a future from being `Send`.
#[test]
fn tasks_that_use_async_locks_can_be_spawned() {
    use tokio::sync::{Mutex, RwLock, Semaphore};
    let locks = Arc::new((
        AsyncLock::new(Mutex::new(1)),
        AsyncLock::new(RwLock::new(2)),
        AsyncLock::new(Semaphore::new(1)),
    ));
    let (_turn, runtime) =
        (Turn::take(), tokio::runtime::Builder::new_multi_thread().build().unwrap());
    let task = runtime.spawn(async move {
        let _permit = locks.2.permit(Semaphore::acquire).await.unwrap();
        let (one, two) =
            (locks.0.exclusive(Mutex::lock).await, locks.1.shared(|it| it.read()).await);
        tokio::task::yield_now().await;
        *one + *two
    });
    assert_eq!(runtime.block_on(task).unwrap(), 3);
}

#[test]
fn a_wait_for_an_empty_semaphore_shows_without_a_holder() {
    let ready = AsyncLock::named("ready", tokio::sync::Semaphore::new(0));
    let trace = record(|| {
        let mut wait = pin!(ready.permit(|it| it.acquire()));
        assert!(poll(wait.as_mut()).is_pending());
        ready.get_ref().add_permits(1);
        assert!(poll(wait).is_ready());
    });
    assert_eq!(trace.one("wait for ready").text("holder"), "unknown");
}

/// Records `work` into small rings, and for a destination that it soon outruns.
fn record_slowly(work: impl FnOnce()) -> (Trace, Report) {
    struct Slow(std::fs::File);
    impl Write for Slow {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            thread::sleep(Duration::from_millis(10));
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let turn = Turn::take();
    let writer = Slow(std::fs::File::create(turn.path("trace")).unwrap());
    let session = Session::builder().writer(writer).ring_size(16 << 10).start().unwrap();
    work();
    let report = session.finish().unwrap();
    (Trace::load(turn.path("trace")), report)
}

#[test]
fn a_lock_changes_hands_on_a_full_ring_without_a_wait_or_a_loss() {
    let lock = AsyncLock::named("m", tokio::sync::Mutex::new(()));
    let (mut trace, report) = record_slowly(|| {
        for _ in 0..2000 {
            trace_event!("t", "held");
            let held = futures::executor::block_on(lock.exclusive(|it| it.lock()));
            let mut next = pin!(lock.exclusive(|it| it.lock()));
            assert!(poll(next.as_mut()).is_pending());
            drop(held);
            assert!(poll(next).is_ready());
        }
    });
    assert!(report.waits > 0 && report.events_lost == 0, "{report}");
    assert_eq!(trace.count("slice where name = 'solco: ring full' and depth > 0"), 0);
    assert_eq!(trace.count("slice where name = 'wait for m' and dur > 0"), 2000);
    assert_eq!(trace.count("flow"), 2000);
}

#[test]
fn a_thread_that_only_waits_for_locks_is_slowed_down_and_loses_nothing() {
    let (mutex, condvar) = (Mutex::named("m", ()), Condvar::named("c"));
    let (mut trace, report) = record_slowly(|| {
        let mut guard = mutex.lock();
        for _ in 0..2000 {
            assert!(condvar.wait_for(&mut guard, Duration::ZERO).timed_out());
        }
        for _ in 0..2000 {
            assert!(mutex.try_lock_for(Duration::ZERO).is_none());
        }
    });
    assert!(report.waits > 0 && report.events_lost == 0, "{report}");
    assert_eq!(trace.count("slice where name in ('wait for m', 'wait for c')"), 4000);
}

#[test]
fn a_holder_that_others_wait_for_does_not_wait_for_a_stuck_drain() {
    let (outer, inner, condvar) = (Mutex::new(()), Mutex::new(()), Condvar::new());
    let (turn, gate) = (Turn::take(), Gate::default());
    let session = Session::builder().writer(gate.writer(&turn)).ring_size(4096).start().unwrap();
    gate.shut();
    thread::scope(|scope| {
        blocked(scope, "sleeper", || condvar.wait(&mut inner.lock()));
        let _held = (outer.lock(), inner.lock());
        blocked(scope, "waiter", || drop(outer.lock()));
        for _ in 0..200 {
            assert!(inner.try_lock_for(Duration::ZERO).is_none());
        }
        assert!(condvar.notify_one());
    });
    gate.open();
    let (_, report) = crate::load(&turn, session);
    // A thread that had waited would have given up, which is a problem.
    assert!(report.events_lost > 0 && report.waits == 0 && report.problems.is_empty(), "{report}");
}
