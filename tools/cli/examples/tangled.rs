//! The program that deadlocks and leaks for the command's tests. It uses the environment's session.

use std::alloc::System;
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::{Arc, Barrier};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use solco::sync::{AsyncLock, Condvar, Held, Mutex, RwLock, RwLockUpgradableReadGuard};
use solco::{Session, trace_task};
use tokio::sync::{self as tokio_sync, Semaphore};
use tokio::task::yield_now;

#[global_allocator]
static HEAP: solco::Heap<System> = solco::Heap::new(System);

const FOREVER: Duration = Duration::from_secs(100_000);

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.to_owned()).spawn(work).unwrap();
}

/// Says that it is ready, and calls `each` for each line of its input.
fn serve(mut each: impl FnMut()) {
    println!("ready");
    for _ in std::io::stdin().lines() {
        each();
        println!("done");
    }
}

type TaskMutex = AsyncLock<tokio_sync::Mutex<u32>>;

const fn task_mutex(name: &'static str) -> TaskMutex {
    AsyncLock::named(name, tokio_sync::Mutex::const_new(0))
}

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn poll_once(future: Pin<&mut impl Future>) {
    assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

fn threads() {
    static RING: [Mutex<()>; 3] =
        [Mutex::named("a", ()), Mutex::named("b", ()), Mutex::named("c\x1b[31m", ())];
    static TIMED: [Mutex<()>; 2] = [Mutex::named("x", ()), Mutex::named("y", ())];
    static READ_TWICE: RwLock<()> = RwLock::named("read twice", ());
    static UPGRADED: RwLock<()> = RwLock::named("upgraded", ());
    static ALL_HOLD: Barrier = Barrier::new(7);
    for (index, name) in ["first", "second", "third"].into_iter().enumerate() {
        spawn(name, move || {
            let _own = RING[index].lock(); // The line of the first lock.
            ALL_HOLD.wait();
            drop(RING[(index + 1) % 3].lock());
        });
    }
    for (index, name) in ["hasty", "hastier"].into_iter().enumerate() {
        spawn(name, move || {
            let _own = TIMED[index].lock();
            ALL_HOLD.wait();
            drop(TIMED[1 - index].try_lock_for(FOREVER));
        });
    }
    spawn("reader", || {
        let _first = READ_TWICE.read();
        ALL_HOLD.wait();
        while READ_TWICE.try_read().is_some() {}
        drop(READ_TWICE.read());
    });
    spawn("upgrader", || {
        let _reading = UPGRADED.read();
        drop(RwLockUpgradableReadGuard::upgrade(UPGRADED.upgradable_read()));
    });
    ALL_HOLD.wait();
    spawn("writer", || drop(READ_TWICE.write()));
    spawn("bystander", || drop(RING[0].lock()));
    spawn("idler", || Condvar::new().wait(&mut Mutex::new(()).lock()));

    // No deadlock: a reader is not in the way of an upgradable read.
    static SHARED: RwLock<()> = RwLock::named("shared", ());
    static OTHER: Mutex<()> = Mutex::named("other", ());
    let _upgradable = SHARED.upgradable_read();
    spawn("wants to read", || drop((OTHER.lock(), SHARED.upgradable_read())));
    while !OTHER.is_locked() {}
    spawn("reads", || drop((SHARED.read(), OTHER.lock())));

    static SLOW: Mutex<()> = Mutex::named("slow", ());
    let _held = SLOW.lock();
    (0..10).for_each(|_| spawn("queued", || drop(SLOW.lock())));
    serve(|| ());
}

fn tasks() {
    use tokio::sync::Mutex;
    let [users, orders] = ["users", "orders"].map(|name| AsyncLock::named(name, Mutex::new(())));
    let pool = AsyncLock::named("pool", Semaphore::new(2));
    let both = async |first: &AsyncLock<Mutex<()>>, second: &AsyncLock<Mutex<()>>| {
        let _first = first.exclusive(Mutex::lock).await;
        let mut has_yielded = false;
        std::future::poll_fn(|_| match std::mem::replace(&mut has_yielded, true) {
            true => std::task::Poll::Ready(()),
            false => std::task::Poll::Pending,
        })
        .await;
        drop(trace_task!("t", "inner").wrap(second.exclusive(Mutex::lock)).await);
    };
    let mut signup = pin!(trace_task!("t", "signup").wrap(both(&users, &orders)));
    let mut checkout = pin!(trace_task!("t", "checkout"; wakes = true).wrap(both(&orders, &users)));
    // No deadlock, since a loop that accepts connections hands each permit on.
    let slots = AsyncLock::named("slots", Semaphore::new(1));
    let mut accept = pin!(trace_task!("t", "accept").wrap(async {
        let _handed_on = slots.permit(Semaphore::acquire).await;
        drop(slots.permit(Semaphore::acquire).await);
    }));
    // No deadlock, since the pool's other holder can still release its permit.
    let mut sleeper = pin!(trace_task!("t", "sleeper").wrap(async {
        let _permit = pool.permit(Semaphore::acquire).await;
        pending::<()>().await;
    }));
    let mut greedy = pin!(trace_task!("t", "greedy").wrap(async {
        let _first = pool.permit(Semaphore::acquire).await;
        drop(pool.permit(Semaphore::acquire).await);
    }));
    let context = &mut Context::from_waker(Waker::noop());
    for _ in 0..2 {
        let _ = (signup.as_mut().poll(context), checkout.as_mut().poll(context));
        let _ = (sleeper.as_mut().poll(context), greedy.as_mut().poll(context));
        let _ = accept.as_mut().poll(context);
    }
    serve(|| ());
}

/// Lets `first` join a lock's queue, releases the lock, and then awaits `second` without polling `first`.
async fn pass_by<G>(guard: G, first: impl Future, second: impl Future) {
    let mut first = pin!(first);
    tokio::select! {
        biased;
        _ = &mut first => unreachable!(),
        () = yield_now() => drop(guard),
    }
    second.await;
}

/// Futures that are granted a lock, and are not polled any more.
fn grants() {
    static MUTEX: TaskMutex = task_mutex("mutex");
    static TABLE: AsyncLock<tokio_sync::RwLock<()>> =
        AsyncLock::named("table", tokio_sync::RwLock::const_new(()));
    static POOL: AsyncLock<Semaphore> = AsyncLock::named("pool", Semaphore::const_new(1));
    static FORGOTTEN: TaskMutex = task_mutex("forgotten");
    spawn("runtime", || {
        block_on(async {
            tokio::spawn(trace_task!("t", "locker").wrap(async {
                let guard = MUTEX.exclusive(|it| it.lock()).await;
                let first = MUTEX.exclusive(|it| it.lock()); // The line of the granted future.
                pass_by(guard, first, MUTEX.exclusive(|it| it.lock())).await;
            }));
            tokio::spawn(trace_task!("t", "writer").wrap(async {
                let guard = TABLE.exclusive(|it| it.write()).await;
                pass_by(guard, TABLE.shared(|it| it.read()), TABLE.exclusive(|it| it.write()))
                    .await;
            }));
            tokio::spawn(async {
                let take = || POOL.permit(Semaphore::acquire);
                pass_by(take().await, take(), take()).await;
            });
            // No deadlock, since this task does not wait for a lock.
            tokio::spawn(trace_task!("t", "forgetful").wrap(async {
                let take = || FORGOTTEN.exclusive(|it| it.lock());
                let victim = async { tokio::spawn(trace_task!("t", "victim").wrap(take())).await };
                pass_by(take().await, take(), victim).await;
            }));
            pending::<()>().await;
        })
    });

    // No deadlock, since the task would poll both futures if its executor ran it.
    let late = task_mutex("late");
    let guard = block_on(late.exclusive(|it| it.lock()));
    let mut both = pin!(trace_task!("t", "both").wrap(async {
        tokio::join!(late.exclusive(|it| it.lock()), late.exclusive(|it| it.lock()))
    }));
    poll_once(both.as_mut());
    drop(guard);
    serve(|| ());
}

/// Takes `lock`, gives the guard to a task that does `work` with it, and asks for the lock again.
async fn hand_on(lock: &'static TaskMutex, work: fn(&mut Held<tokio_sync::MutexGuard<'_, u32>>)) {
    let mut guard = lock.exclusive(|it| it.lock()).await;
    tokio::spawn(trace_task!("t", "worker").wrap(async move {
        work(&mut guard);
        pending::<()>().await;
    }));
    drop(lock.exclusive(|it| it.lock()).await);
}

/// Guards that move to other tasks. Only the task that `keeps` one and asks again is in a deadlock.
fn moves() {
    static USED: TaskMutex = task_mutex("used");
    static LEARNED: TaskMutex = task_mutex("learned");
    static KEPT: TaskMutex = task_mutex("kept");
    spawn("runtime", || {
        block_on(async {
            tokio::spawn(trace_task!("t", "giver").wrap(hand_on(&USED, |guard| **guard += 1)));
            tokio::spawn(trace_task!("t", "owner").wrap(async {
                let lock = AsyncLock::named("owned", Arc::new(tokio_sync::Mutex::new(0)));
                let guard = lock.exclusive(|it| Arc::clone(it).lock_owned()).await;
                tokio::spawn(async move {
                    let _guard = guard;
                    pending::<()>().await;
                });
                drop(lock.exclusive(|it| Arc::clone(it).lock_owned()).await);
            }));
            tokio::spawn(trace_task!("t", "repeater").wrap(async {
                for is_last in [false, true] {
                    let guard = LEARNED.exclusive(|it| it.lock()).await;
                    tokio::spawn(trace_task!("t", "worker").wrap(async move {
                        let _guard = guard;
                        if is_last {
                            pending::<()>().await;
                        }
                    }));
                }
                drop(LEARNED.exclusive(|it| it.lock()).await);
            }));
            let taker = trace_task!("t", "taker").wrap(KEPT.exclusive(|it| it.lock()));
            let mut guard = tokio::spawn(taker).await.unwrap();
            let keeper = trace_task!("t", "keeps").wrap(async move {
                *guard += 1;
                drop(KEPT.exclusive(|it| it.lock()).await);
            });
            keeper.await;
        })
    });
    serve(|| ());
}

/// A task holds `outer` and blocks its thread on `inner`, whose holder blocks on `outer`.
fn cross(name: &str, outer: &'static TaskMutex, inner: &'static Mutex<()>, is_traced: bool) {
    let both_hold = Arc::new(Barrier::new(2));
    let own = Arc::clone(&both_hold);
    spawn(&format!("{name} pool"), move || {
        let work = async {
            let _outer = outer.exclusive(|it| it.lock()).await;
            own.wait();
            drop(inner.lock());
        };
        if is_traced { block_on(trace_task!("t", "handler").wrap(work)) } else { block_on(work) }
    });
    spawn(name, move || {
        let _inner = inner.lock();
        both_hold.wait();
        drop(block_on(outer.exclusive(|it| it.lock())));
    });
}

/// Cycles across threads and tasks.
fn mixed() {
    static OUTER: [TaskMutex; 3] = [task_mutex("a"), task_mutex("c"), task_mutex("e")];
    static INNER: [Mutex<()>; 3] =
        [Mutex::named("b", ()), Mutex::named("d", ()), Mutex::named("f", ())];
    cross("sure", &OUTER[0], &INNER[0], true);
    cross("unsure", &OUTER[1], &INNER[1], false);

    // No deadlock: this thread has left the waiting task, and only then taken `f` for other work.
    static GO_ON: Barrier = Barrier::new(2);
    spawn("blocked", || {
        block_on(trace_task!("t", "blocks").wrap(async {
            let _outer = OUTER[2].exclusive(|it| it.lock()).await;
            GO_ON.wait();
            GO_ON.wait();
            drop(INNER[2].lock());
        }))
    });
    GO_ON.wait();
    let mut left = pin!(trace_task!("t", "left").wrap(OUTER[2].exclusive(|it| it.lock())));
    poll_once(left.as_mut());
    let _other_work = INNER[2].lock();
    GO_ON.wait();
    serve(|| ());
}

/// Takes a permit, lets the other tasks do so too, and then awaits `more`.
async fn with_permit(pool: &AsyncLock<Semaphore>, more: impl Future) {
    let _permit = pool.permit(Semaphore::acquire).await;
    yield_now().await;
    more.await;
}

/// Semaphores that are used up.
fn permits() {
    static EMPTY: AsyncLock<Semaphore> = AsyncLock::named("empty", Semaphore::const_new(4));
    static SLOW: AsyncLock<Semaphore> = AsyncLock::named("slow", Semaphore::const_new(3));
    static BUSY: TaskMutex = task_mutex("busy");
    spawn("runtime", || {
        block_on(async {
            let _busy = BUSY.exclusive(|it| it.lock()).await;
            for pool in [&EMPTY, &EMPTY, &EMPTY, &EMPTY, &SLOW, &SLOW] {
                let more = pool.permit(Semaphore::acquire);
                tokio::spawn(trace_task!("t", "greedy").wrap(with_permit(pool, more)));
            }
            // No deadlock for `slow`, since this holder waits for one that is not stuck.
            let more = BUSY.exclusive(|it| it.lock());
            tokio::spawn(trace_task!("t", "patient").wrap(with_permit(&SLOW, more)));
            pending::<()>().await;
        })
    });
    serve(|| ());
}

#[inline(never)]
fn leaks() {
    std::mem::forget(std::hint::black_box(Vec::<u8>::with_capacity(32 << 20)));
}

/// Allocates a megabyte itself, two in a job that it runs itself, and four in one on another thread.
fn delegate() {
    let allocate = |megabytes: usize| drop(std::hint::black_box(vec![0_u8; megabytes * 1_000_000]));
    solco::trace_event!("t", "commit");
    allocate(1);
    let parent = solco::Parent::current();
    let job = move |megabytes| {
        solco::trace_event!("t", "job"; parent = parent);
        allocate(megabytes);
    };
    job(2);
    thread::spawn(move || job(4)).join().unwrap();
}

fn main() {
    let _session = Session::from_env().unwrap();
    match std::env::args().nth(1).unwrap().as_str() {
        "delegate" => delegate(),
        "threads" => threads(),
        "tasks" => tasks(),
        "grants" => grants(),
        "moves" => moves(),
        "mixed" => mixed(),
        "permits" => permits(),
        _ => {
            leaks();
            serve(leaks);
        }
    }
}
