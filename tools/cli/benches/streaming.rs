//! The command's time and peak memory on traces of about 100 MB and 1 GB, and the trace processor's time. It
//! needs Linux.
//!
//! `cargo bench --package solco-cli --bench streaming`
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    panic!("this benchmark needs Linux");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;
    use std::process::{Command, Stdio};
    use std::task::{Context, Waker};

    use solco::prelude::*;

    /// Two threads record scopes with and without arguments, spans, tasks, flows and counters.
    fn record(trace: &Path, rounds: u64) -> u64 {
        // Small rings, since a child's peak starts at this process's size.
        let session = Session::builder().file(trace).ring_size(1 << 20).start().unwrap();
        let work = || {
            for round in 0..rounds {
                let flow = Flow::new();
                trace_event!("bench", "request", round, path = "/users/list"; flow = flow);
                (0..6).for_each(|_| drop(trace_scope!("bench", "step")));
                let _span = trace_span!("bench", "query", odd = round % 2; flow_end = flow);
                let task = std::pin::pin!(trace_task!("bench", "task").wrap(async {}));
                _ = task.poll(&mut Context::from_waker(Waker::noop()));
                trace_counter!("bench", "queue", round % 100);
            }
        };
        std::thread::scope(|threads| _ = [threads.spawn(work), threads.spawn(work)]);
        session.finish().unwrap().bytes_written
    }

    /// Prints the peak memory and the time, and returns the seconds unless it failed.
    fn measure(name: &str, command: &mut Command) -> Option<f64> {
        let start = std::time::Instant::now();
        let pid = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(|child| child.id())
            .unwrap();
        let (mut status, mut usage) = (-1, std::mem::MaybeUninit::<libc::rusage>::zeroed());
        // SAFETY: both pointers are valid for the write, and all zeros is a valid `rusage`.
        let usage = unsafe {
            libc::wait4(pid as i32, &mut status, 0, usage.as_mut_ptr());
            usage.assume_init()
        };
        let (seconds, outcome) =
            (start.elapsed().as_secs_f64(), if status == 0 { "" } else { ", and FAILED" });
        println!("  {name}: {seconds:.2} s, {:.1} MiB{outcome}", usage.ru_maxrss as f64 / 1024.0);
        (status == 0).then_some(seconds)
    }

    pub fn main() {
        let folder = tempfile::tempdir().unwrap();
        let (trace, merged) = (folder.path().join("trace"), folder.path().join("merged"));
        let solco = |command: &str| {
            let mut solco = Command::new(env!("CARGO_BIN_EXE_solco"));
            solco.arg(command).arg(&trace);
            solco
        };
        for rounds in [120_000, 1_200_000] {
            println!("a trace of {} MB", record(&trace, rounds) / 1_000_000);
            let ours = measure("summary", &mut solco("summary")).unwrap();
            measure("explain", solco("explain").arg("request")).unwrap();
            measure("merge", solco("merge").arg("-o").arg(&merged)).unwrap();
            let mut processor = Command::new(solco_test_support::perfetto_tool("tp"));
            processor.arg(&trace).arg("select name, count(*), sum(dur) from slice group by name");
            if let Some(theirs) = measure("the trace processor", &mut processor) {
                println!("  summary takes {:.3} of its time (goal 0.2)", ours / theirs);
            }
        }
    }
}
