//! `solco::sync` beside the locks that it wraps, while a session records.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use futures::FutureExt;
use solco::Session;
use solco::sync::{AsyncLock, Mutex, RwLock};

use crate::measure::{batch, median, row};
use crate::recording;

fn compare(name: &str, goal: Option<f64>, mut plain: impl FnMut(), mut own: impl FnMut()) {
    let (plain, own): (Vec<_>, Vec<_>) =
        (0..3000).map(|_| (batch(|_| plain()), batch(|_| own()))).unzip();
    let (plain, own) = (median(plain), median(own));
    row(name, own / plain, "x", goal, &format!("{own:.2} ns, and {plain:.2} plain"));
}

/// The seconds that four threads take to call `work` flat out.
fn contended(work: impl Fn() + Sync) -> f64 {
    let start = Instant::now();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..1_000_000).for_each(|_| work()))))
    });
    start.elapsed().as_secs_f64()
}

/// The nanoseconds of a writer's wait that times out at once, beside `threads` idle ones that have read.
fn wait_beside_idle_readers(threads: usize) -> f64 {
    let (lock, barrier) = (RwLock::new(0_u64), Barrier::new(threads + 1));
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                drop(lock.read());
                barrier.wait();
                barrier.wait();
            });
        }
        barrier.wait();
        let _reading = lock.read();
        let wait = |_| assert!(lock.try_write_for(Duration::ZERO).is_none());
        let nanos = median((0..100).map(|_| batch(wait)).collect());
        barrier.wait();
        nanos
    })
}

pub fn run() {
    recording(Session::builder(), || {
        let (plain, own) = (parking_lot::Mutex::new(0_u64), Mutex::new(0_u64));
        let (plain, own) = (black_box(&plain), black_box(&own));
        compare("a free mutex", Some(1.15), || *plain.lock() += 1, || *own.lock() += 1);
        let round = |_| contended(|| *own.lock() += 1) / contended(|| *plain.lock() += 1);
        row(
            "a mutex that four threads want flat out",
            median((0..15).map(round).collect()),
            "x",
            Some(1.5),
            "",
        );

        let (plain, own) = (parking_lot::RwLock::new(0_u64), RwLock::new(0_u64));
        let (plain, own) = (black_box(&plain), black_box(&own));
        compare("a free lock, to write", Some(1.15), || *plain.write() += 1, || *own.write() += 1);
        compare(
            "a free lock, to read",
            Some(1.15),
            || _ = black_box(*plain.read()),
            || _ = black_box(*own.read()),
        );

        let (alone, beside) = (wait_beside_idle_readers(0), wait_beside_idle_readers(1000));
        let detail = format!("{beside:.0} ns, and {alone:.0} alone");
        row("a wait beside 1,000 idle readers", beside / alone, "x", None, &detail);

        let (plain, own) =
            (tokio::sync::Mutex::new(0_u64), AsyncLock::new(tokio::sync::Mutex::new(0_u64)));
        compare(
            "a free async mutex",
            None,
            || *plain.lock().now_or_never().unwrap() += 1,
            || *own.exclusive(tokio::sync::Mutex::lock).now_or_never().unwrap() += 1,
        );
    });
}
