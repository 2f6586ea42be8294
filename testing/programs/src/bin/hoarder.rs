//! Allocates in known ways, under `solco::Heap`. Usage: hoarder JOB FOLDER
#![allow(unsafe_code)]

#[cfg(not(feature = "mimalloc"))]
use std::alloc::System as Inner;
use std::cell::RefCell;
use std::hint::black_box;
use std::path::Path;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

#[cfg(feature = "mimalloc")]
use mimalloc::MiMalloc as Inner;
use solco::prelude::*;
use solco::{Heap, Output, SessionBuilder};

#[global_allocator]
static HEAP: Heap<Inner> = Heap::new(Inner);

const MIB: usize = 1 << 20;

#[inline(always)]
fn block(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

fn finish(session: Session) {
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{report}");
    let heap = report.heap.unwrap();
    println!("{} {} {}", heap.peak_bytes, heap.live_bytes, heap.samples);
}

fn counts(session: &Session) {
    trace_event!("t", "outer");
    drop(block(1000));
    {
        trace_event!("t", "grows");
        let mut bytes = black_box(vec![0_u8; 100]);
        bytes.reserve_exact(200);
        assert!(bytes.try_reserve_exact(1 << 60).is_err());
    }
    {
        trace_event!("t", "only solco", text = %"formatted");
        trace_span!("t", format_args!("span {}", 1)).arg("late", "text");
        drop(trace_task!("t", "unused"; wakes = true).wrap(async {}));
        session.flush().unwrap();
        session.set_categories("*").unwrap();
    }
    let scope = trace_scope!("t", "clashes", allocations = "mine");
    scope.arg("allocated_bytes", "mine too");
    drop((block(7), scope));
}

fn task_on_three_threads() {
    let mut polls = 0;
    let child = trace_task!("t", "child").wrap(std::future::poll_fn(move |_| {
        polls += 1;
        drop(block(10 * polls));
        if polls == 3 { Poll::Ready(()) } else { Poll::Pending }
    }));
    let mut task = Box::pin(trace_task!("t", "parent").wrap(async move {
        drop(block(5000));
        child.await;
    }));
    for _ in 0..3 {
        let poll = || {
            drop(block(777));
            let _ = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        };
        thread::scope(|scope| drop(scope.spawn(poll)));
    }
}

#[inline(never)]
fn leaks() {
    (0..4096).for_each(|index| std::mem::forget(block((32 + index % 65) << 10)));
}

#[inline(never)]
fn frees_all() {
    (0..4096).for_each(|_| drop(block(64 << 10)));
}

#[inline(never)]
fn freed_elsewhere() -> Vec<Vec<u8>> {
    // Not a tail call, which would leave no frame.
    black_box((0..2048).map(|_| block(64 << 10)).collect())
}

#[inline(never)]
fn starts_small() -> Vec<u8> {
    black_box(block(16 * MIB))
}

#[inline(never)]
fn makes_larger(bytes: &mut Vec<u8>) {
    bytes.reserve_exact(48 * MIB);
    black_box(bytes);
}

#[inline(never)]
fn fails_to_grow(bytes: &mut Vec<u8>) {
    assert!(bytes.try_reserve_exact(1 << 60).is_err());
}

fn profile(builder: SessionBuilder) {
    let (early, kept) = (block(500 * MIB), block(100 * MIB));
    let session = builder.start().unwrap();
    drop(early);
    leaks();
    session.flush().unwrap();
    frees_all();
    let blocks = freed_elsewhere();
    thread::spawn(move || drop(blocks)).join().unwrap();
    let mut bytes = starts_small();
    makes_larger(&mut bytes);
    fails_to_grow(&mut bytes);
    // Too brief for any look at the live bytes.
    drop(block(1024 * MIB));
    finish(session);
    drop(kept);
}

fn fill(session: &Session) {
    (0..40_000).for_each(|_| drop(trace_scope!("t", "filler")));
    session.flush().unwrap();
}

/// Every output begins, or has lost its beginning, after the leak.
fn outputs(folder: &Path) {
    let rotating = Output::file(folder.join("rotating")).rotate(256 << 10, 1000);
    let builder = Session::builder().in_memory(MIB).output(Output::file(folder.join("whole")));
    let session = builder.output(rotating).heap(true).start().unwrap();
    leaks();
    frees_all();
    (0..2).for_each(|_| fill(&session));
    let late = session.add_output(Output::file(folder.join("late")).categories("none")).unwrap();
    let bytes = starts_small();
    fill(&session);
    drop(bytes);
    frees_all();
    session.snapshot(folder.join("snapshot")).unwrap();
    assert!(late.finish().unwrap().heap.is_some());
    finish(session);
}

#[inline(never)]
fn descend(path: u32, depth: u32) {
    match (depth, path & 1) {
        (0, _) => std::mem::forget(block(4 * MIB)),
        (_, 0) => black_box(left as fn(u32, u32))(path, depth),
        _ => black_box(right as fn(u32, u32))(path, depth),
    }
    black_box(());
}

fn left(path: u32, depth: u32) {
    descend(path / 2, depth - 1);
    black_box(0);
}

fn right(path: u32, depth: u32) {
    descend(path / 2, depth - 1);
    black_box(1);
}

/// More stacks than the buffer has room for.
fn crowded(folder: &Path) {
    let session = Session::builder().in_memory(512 << 10).heap(true).start().unwrap();
    (0..512).for_each(|path| descend(path, 9));
    (0..2).for_each(|_| fill(&session));
    session.snapshot(folder.join("trace")).unwrap();
    println!("{}", session.finish().unwrap());
}

struct AllocatesAtExit;

impl Drop for AllocatesAtExit {
    fn drop(&mut self) {
        trace_event!("t", "at exit");
        drop(block(4 * MIB));
    }
}

fn brief_thread() {
    thread_local!(static LAST: RefCell<Option<AllocatesAtExit>> = const { RefCell::new(None) });
    LAST.set(Some(AllocatesAtExit));
    std::mem::forget(block(1000));
    assert!(std::panic::catch_unwind(|| panic!("{}", "long ".repeat(MIB / 8))).is_err());
}

fn in_child(work: impl FnOnce()) {
    // SAFETY: the child only runs `work`, and leaves without the parent's exit hooks.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(120);
            work();
            libc::_exit(0);
        }
        assert!(libc::waitpid(child, &mut status, 0) == child && status == 0, "status {status}");
    }
}

fn run_out_of_memory() {
    let mut blocks = Vec::with_capacity(1 << 20);
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let set = |limit: &libc::rlimit| {
        // SAFETY: the pointer is valid for the read.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, limit) }, 0);
    };
    // SAFETY: the pointer is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    set(&libc::rlimit {
        rlim_cur: (solco_test_programs::process_status("VmSize") << 10) + (200 << 20),
        ..limit
    });
    let mut next = Vec::<u8>::new();
    while next.try_reserve_exact(MIB).is_ok() {
        blocks.push(std::mem::take(&mut next));
    }
    set(&limit);
}

fn rough(builder: SessionBuilder, folder: &Path) {
    std::panic::set_hook(Box::new(|panic| match thread::current().name() {
        Some("main") => eprintln!("{panic}"),
        _ => drop(block(MIB)),
    }));
    let session = builder.start().unwrap();
    for _ in 0..25 {
        [(); 8].map(|()| thread::spawn(brief_thread)).into_iter().for_each(|it| it.join().unwrap());
    }
    let is_over = std::sync::atomic::AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(std::sync::atomic::Ordering::Relaxed) {
                drop(block(MIB));
                thread::sleep(Duration::from_micros(100));
            }
        });
        (0..20).for_each(|_| in_child(|| drop(block(8 * MIB))));
        in_child(|| {
            let session = Session::builder().file(folder.join("child")).heap(true).start().unwrap();
            std::mem::forget(starts_small());
            assert!(session.finish().unwrap().is_clean());
        });
        is_over.store(true, std::sync::atomic::Ordering::Relaxed);
    });
    session.flush().unwrap();
    run_out_of_memory();
    finish(session);
}

fn main() {
    let [_, job, folder] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("usage") };
    let folder = Path::new(folder);
    let builder = Session::builder().file(folder.join("trace")).heap(true);
    match job.as_str() {
        "counts" => {
            let session = builder.start().unwrap();
            counts(&session);
            task_on_three_threads();
            finish(session);
        }
        "profile" => profile(builder),
        "outputs" => outputs(folder),
        "crowded" => crowded(folder),
        _ => rough(builder, folder),
    }
}
