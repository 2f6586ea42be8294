//! The program that deadlocks and leaks for the command's tests. It uses the environment's session.

use std::alloc::System;
use std::pin::pin;
use std::sync::Barrier;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use solco::sync::{AsyncLock, Condvar, Mutex, RwLock, RwLockUpgradableReadGuard};
use solco::{Session, trace_task};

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
    use tokio::sync::{Mutex, Semaphore};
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
        std::future::pending::<()>().await;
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
        _ => {
            leaks();
            serve(leaks);
        }
    }
}
