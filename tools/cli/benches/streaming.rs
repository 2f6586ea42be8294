//! The command's peak memory on a trace of 100 MB and one of 1 GB. It needs Linux.
//!
//! `cargo bench --package solco-cli`
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
fn main() {
    use std::process::{Command, Stdio};

    use solco::prelude::*;

    let folder = tempfile::tempdir().unwrap();
    let (trace, merged) = (folder.path().join("trace"), folder.path().join("merged"));
    // Peak MiB and seconds.
    let measure = |command: &mut Command| {
        let start = std::time::Instant::now();
        let pid = command.stdout(Stdio::null()).spawn().map(|child| child.id()).unwrap();
        let (mut status, mut usage) = (-1, std::mem::MaybeUninit::<libc::rusage>::zeroed());
        // SAFETY: both pointers are valid for the write, and all zeros is a valid `rusage`.
        let usage = unsafe {
            libc::wait4(pid as i32, &mut status, 0, usage.as_mut_ptr());
            usage.assume_init()
        };
        assert_eq!(status, 0);
        (usage.ru_maxrss as f64 / 1024.0, start.elapsed().as_secs_f64())
    };
    let [small, large] = [800_000, 8_000_000].map(|rounds| {
        // A small ring, since a child's peak starts at this process's size.
        let session = Session::builder().file(&trace).ring_size(256 << 10).start().unwrap();
        for round in 0..rounds {
            trace_event!("bench", "scope");
            let _span = trace_span!("bench", "span", odd = round % 2);
        }
        println!("a trace of {} MB", session.finish().unwrap().bytes_written / 1_000_000);
        let solco = || Command::new(env!("CARGO_BIN_EXE_solco"));
        [
            measure(solco().arg("summary").arg(&trace)),
            measure(solco().arg("merge").arg(&trace).arg("-o").arg(&merged)),
        ]
    });
    for (name, ((few, _), (many, seconds))) in
        ["summary", "merge"].into_iter().zip(small.into_iter().zip(large))
    {
        println!(
            "{name}: {few:.1} MiB, then {many:.1} MiB ({:.2} x) in {seconds:.1} s",
            many / few
        );
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    panic!("this benchmark needs Linux");
}
