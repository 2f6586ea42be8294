//! Does what its argument says to a session, in the folder where it is started.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::mpsc;
use std::time::Duration;

use solco::prelude::*;
use solco::{SessionBuilder, Triggers};
use solco_test_programs::process_status;

fn file() -> Session {
    Session::builder().file("trace").start().unwrap()
}

fn rotating(files: usize) -> Session {
    Session::builder().file("trace").rotate(64 << 10, files).start().unwrap()
}

fn flight(bytes: usize) -> Session {
    let triggers = Triggers::new("dump").on_panic();
    Session::builder().in_memory(bytes).triggers(triggers).start().unwrap()
}

/// About `kib` KiB of trace, in as many events.
fn record(kib: usize) {
    let text = "x".repeat(1000);
    (0..kib).for_each(|_| trace_instant!("t", "event", text));
}

fn finish(session: Session) {
    match session.finish() {
        Ok(report) => println!("{report}\n{:?}", report.snapshots),
        Err(error) => println!("error: {error}"),
    }
}

fn limit(resource: impl TryInto<i32>, value: u64) {
    let Ok(resource) = resource.try_into() else { unreachable!() };
    let limit = libc::rlimit { rlim_cur: value, rlim_max: value };
    // SAFETY: `limit` is valid for the read.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

fn late_destructor() {
    unsafe extern "C" fn farewell(key: *mut c_void) {
        // Once more, so that it runs after std's own clean-up.
        if key.addr() >> 31 == 1 {
            let key = key.addr() as u16;
            // SAFETY: the key is never deleted.
            unsafe { libc::pthread_setspecific(key.into(), std::ptr::dangling()) };
        } else {
            trace_instant!("t", "late");
        }
    }
    let _session = file();
    let late = || {
        let mut key = 0;
        // SAFETY: `key` is valid for the write, and its value is only a number.
        unsafe {
            libc::pthread_key_create(&mut key, Some(farewell));
            libc::pthread_setspecific(key, std::ptr::without_provenance(1 << 31 | key as usize));
        }
    };
    let named = |name: &str| std::thread::Builder::new().name(name.to_owned());
    named("fifteen-letters").spawn(late).unwrap().join().unwrap();
    let early = || trace_instant!("t", "early");
    named("a name of more than fifteen").spawn(early).unwrap().join().unwrap();
}

/// Closes every descriptor, and gives each number to a file of its own, which it locks.
fn daemonize() -> Vec<File> {
    for number in 3..100 {
        // SAFETY: nothing in this program but solco has a descriptor.
        unsafe { libc::close(number) };
    }
    let own = |_| File::options().append(true).create(true).open("own").unwrap();
    let files: Vec<_> = (3..100).map(own).collect();
    files.iter().for_each(|file| file.lock_shared().unwrap());
    files
}

fn closes_descriptors(start: impl Fn() -> SessionBuilder) {
    let session = start().start().unwrap();
    record(10);
    session.flush().unwrap();
    let files = daemonize();
    record(10);
    finish(session);
    for mut file in &files {
        file.write_all(b".").unwrap();
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).unwrap();
        assert!(about.contains("FLOCK"), "{about}");
    }
    fs::copy(destination(), "first").unwrap();
    start().start().unwrap().finish().unwrap();
}

/// Leaves the numbers free, so that solco's next descriptor gets the one that it had.
fn closes_and_goes_on(builder: SessionBuilder) {
    let session = builder.start().unwrap();
    for round in 0..6 {
        record(10);
        session.flush().unwrap();
        if round % 3 == 0 {
            // SAFETY: nothing in this program but solco has a descriptor.
            (3..1024).for_each(|number| _ = unsafe { libc::close(number) });
        }
    }
    finish(session);
}

fn destination() -> &'static str {
    if fs::exists("buffer").unwrap() { "buffer" } else { "trace" }
}

fn waits_for_a_signal() {
    for _ in 0..50 {
        let session = flight(1 << 20);
        // SAFETY: the set is initialised before it is read, and the signal is for this process.
        unsafe {
            let mut signals = std::mem::zeroed();
            libc::sigemptyset(&mut signals);
            libc::sigaddset(&mut signals, libc::SIGINT);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
            libc::kill(libc::getpid(), libc::SIGINT);
            // A thread that has not run yet would now take it.
            std::thread::sleep(Duration::from_millis(1));
            libc::sigwait(&signals, &mut 0);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
        }
        drop(session);
    }
}

fn small_files() {
    limit(libc::RLIMIT_FSIZE, 50_000);
    println!("{}", Session::builder().shared_memory("buffer", 1 << 20).start().unwrap_err());
    let session = flight(4 << 20);
    record(100);
    println!("{}", session.snapshot("snapshot").unwrap_err());
    std::panic::catch_unwind(|| panic!("on purpose")).unwrap_err();
    finish(session);
}

fn little_memory() {
    let session = flight(64 << 20);
    record(40_000);
    session.flush().unwrap();
    limit(libc::RLIMIT_AS, (process_status("VmSize") << 10) + (16 << 20));
    println!("{}", session.snapshot("snapshot").unwrap_err());
    finish(session);
}

/// Each thread records more than the rings may hold at once. Then the host wants most of its address space.
fn many_threads_under_a_limit() {
    limit(libc::RLIMIT_AS, 1 << 30);
    #[cfg(target_env = "gnu")]
    // SAFETY: no other thread exists yet. Each further arena would take 64 MiB.
    let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    let (session, turn) = (file(), std::sync::Barrier::new(601));
    std::thread::scope(|threads| {
        let work = || {
            turn.wait();
            record(400);
            turn.wait();
            turn.wait();
        };
        let small = || std::thread::Builder::new().stack_size(64 << 10);
        (0..600).for_each(|_| drop(small().spawn_scoped(threads, work).unwrap()));
        turn.wait();
        turn.wait();
        println!("{:?}", Vec::<u8>::new().try_reserve(512 << 20));
        turn.wait();
    });
    finish(session);
}

fn broken_stderr() {
    let mut ends = [0; 2];
    // SAFETY: `ends` is valid for the write, and the descriptors are this program's.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::pipe(ends.as_mut_ptr());
        libc::dup2(ends[1], 2);
        drop(File::from_raw_fd(ends[0]));
    }
    drop(Session::builder().file("/dev/full").start().unwrap());
}

fn idle_threads(start: impl Fn() -> SessionBuilder) {
    let before = process_status("VmRSS");
    for _ in 0..8 {
        let (session, (done, recorded)) = (start().start().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            trace_event!("t", "open");
            record(6000);
            done.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        recorded.recv().unwrap();
        session.finish().unwrap();
    }
    let mappings = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!mappings.contains("/buffer"), "{mappings}");
    println!("{}", process_status("VmRSS").saturating_sub(before));
}

fn changes_folder() {
    fs::create_dir("other").unwrap();
    let session = rotating(100);
    std::env::set_current_dir("other").unwrap();
    record(300);
    finish(session);
    std::env::set_current_dir("..").unwrap();
    let session = flight(1 << 20);
    std::env::set_current_dir("other").unwrap();
    session.trigger("moved");
    assert!(session.finish().unwrap().snapshots[0].exists());
}

fn runs_out_of_descriptors() {
    let session = rotating(100);
    limit(libc::RLIMIT_NOFILE, 40);
    let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    record(100);
    println!("{}", session.flush().unwrap_err());
    drop(hoard);
    record(30);
    finish(session);
}

fn replaces_the_panic_hook(forgets: bool) {
    let session = flight(1 << 20);
    if forgets {
        std::mem::forget(std::panic::take_hook());
    }
    std::panic::set_hook(Box::new(|_| {
        println!("the host's hook");
        trace_instant!("t", "last words");
    }));
    let _session = session;
    trace_event!("t", "doomed");
    panic!("on purpose");
}

fn aborts(how: &str) {
    extern "C" fn callback() {
        panic!("on purpose");
    }
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    thread_local!(static BOMB: Bomb = const { Bomb });

    limit(libc::RLIMIT_CORE, 0);
    let _session = file();
    if how == "hook" {
        std::panic::set_hook(Box::new(|_| std::process::abort()));
    }
    record(10);
    match how {
        "twice" => {
            let _bomb = Bomb;
            panic!("on purpose");
        }
        "thread-local" => drop(std::thread::spawn(|| BOMB.with(|_| ())).join()),
        _ => callback(),
    }
}

/// Starts when stdin gives a byte, and holds its session until stdin closes.
fn contends(builder: SessionBuilder) {
    println!("ready");
    std::io::stdin().read_exact(&mut [0]).unwrap();
    let session = builder.start();
    println!("{}", session.as_ref().map_or_else(ToString::to_string, |_| "started".to_owned()));
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn wide_window() {
    let triggers = Triggers::new("dump").window(Duration::from_secs(3600), Duration::ZERO);
    let builder = Session::builder().in_memory(1 << 20).max_threads(2).triggers(triggers);
    let _session = builder.start().inspect(|session| {
        record(3000);
        session.trigger("wide");
    });
}

fn three_sessions() {
    for events in 1..=3 {
        let _session = Session::from_env().unwrap();
        record(events);
    }
}

fn main() {
    let buffer = || Session::builder().shared_memory("buffer", 8 << 20);
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["late destructor"] => late_destructor(),
        ["closes", "trace"] => closes_descriptors(|| Session::builder().file("trace")),
        ["closes", "buffer"] => closes_descriptors(buffer),
        ["closes and goes on"] => closes_and_goes_on(Session::builder().file("trace")),
        ["closes and goes on", "rotating"] => {
            closes_and_goes_on(Session::builder().file("trace").rotate(1 << 20, 9));
        }
        ["waits for a signal"] => waits_for_a_signal(),
        ["small files"] => small_files(),
        ["little memory"] => little_memory(),
        ["many-threads-under-a-limit"] => many_threads_under_a_limit(),
        ["broken stderr"] => broken_stderr(),
        ["idles", "file"] => idle_threads(|| Session::builder().file("/dev/null")),
        ["idles", "in memory"] => idle_threads(|| Session::builder().in_memory(8 << 20)),
        ["idles", "shared memory"] => idle_threads(buffer),
        ["changes folder"] => changes_folder(),
        ["runs out of descriptors"] => runs_out_of_descriptors(),
        ["rotates"] => {
            let session = rotating(2);
            record(200);
            session.flush().unwrap();
        }
        ["hook", how] => replaces_the_panic_hook(how == "forgotten"),
        ["aborts", how] => aborts(how),
        ["contends", "buffer"] => contends(buffer()),
        ["contends", "trace"] => contends(Session::builder().file("trace").rotate(64 << 10, 1)),
        ["wide window"] => wide_window(),
        ["three sessions"] => three_sessions(),
        _ => panic!("unknown arguments"),
    }
}
