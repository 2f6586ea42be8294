//! Forks again and again while threads record. Each child records a session of its own.
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use solco::prelude::*;

fn child(inherited: Session, scope: Scope, path: PathBuf) -> ! {
    // SAFETY: it has no preconditions. A child that hangs dies of the alarm.
    unsafe { libc::alarm(120) };
    assert!(!inherited.is_recording());
    trace_instant!("child", "before its session");
    let _session = Session::builder().file(path).start().unwrap();
    {
        trace_event!("child", "child");
        drop((scope, inherited));
        std::thread::spawn(|| trace_instant!("child", "child's thread")).join().unwrap();
        trace_instant!("child", "inside");
    }
    std::process::exit(0)
}

fn main() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let folder = PathBuf::from(std::env::args().nth(1).unwrap());
    let session = Session::builder().file(folder.join("parent")).ring_size(4096).start().unwrap();
    let busy = |handle: solco::Handle| {
        while !STOP.load(Relaxed) {
            drop(trace_scope!("busy", "busy"));
            handle.set_categories("*").unwrap();
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
    };
    let threads =
        [session.handle(), session.handle()].map(|handle| std::thread::spawn(move || busy(handle)));
    for round in 0..50 {
        let scope = trace_scope!("parent", "fork");
        // SAFETY: the child uses only solco, the allocator and threads, which glibc allows.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            child(session, scope, folder.join(format!("child {}", round % 2)));
        }
        let mut status = -1;
        // SAFETY: `status` is valid for the write.
        unsafe { libc::waitpid(pid, &mut status, 0) };
        assert_eq!(status, 0, "in round {round}");
    }
    STOP.store(true, Relaxed);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert!(session.finish().unwrap().is_clean());
}
