//! How long the command takes to read a trace, over the time that recording it took, and its peak memory. It needs
//! Linux.
//!
//! `cargo bench --package solco-cli --bench streaming [-- large]`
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
    use tracing_subscriber::prelude::*;

    fn poll_once(future: impl Future) {
        _ = std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop()));
    }

    /// Each kind's outermost slice is named `call`.
    fn call(kind: &str) -> fn(u64) {
        match kind {
            "scopes" => |round| drop(trace_scope!("bench", "call", round)),
            "tasks" => |round| poll_once(trace_task!("bench", "call", round).wrap(async {})),
            "tracing" => {
                |round| drop(tracing::info_span!("call", round, path = "/users/list").entered())
            }
            "mix" => |round| {
                let flow = Flow::new();
                trace_event!("bench", "call", round, path = "/users/list"; flow = flow);
                (0..6).for_each(|_| drop(trace_scope!("bench", "step")));
                let _span = trace_span!("bench", "query", odd = round % 2; flow_end = flow);
                poll_once(trace_task!("bench", "task").wrap(async {}));
                trace_counter!("bench", "queue", round % 100);
            },
            _ => panic!("unknown kind"),
        }
    }

    fn record(trace: &Path, kind: &str, calls: u64, threads: u64) {
        tracing_subscriber::registry().with(solco::tracing::layer()).init();
        let (session, call) = (Session::builder().file(trace).start().unwrap(), call(kind));
        std::thread::scope(|scope| {
            (0..threads).for_each(|_| _ = scope.spawn(|| (0..calls / threads).for_each(call)))
        });
        assert_eq!(session.finish().unwrap().events_lost, 0);
    }

    /// Its seconds, and its peak memory in MiB.
    fn measure(command: &mut Command) -> (f64, i64) {
        let start = std::time::Instant::now();
        let pid =
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(|it| it.id()).unwrap();
        let (mut status, mut usage) = (-1, std::mem::MaybeUninit::<libc::rusage>::zeroed());
        // SAFETY: both pointers are valid for the write, and all zeros is a valid `rusage`.
        let usage = unsafe {
            libc::wait4(pid as i32, &mut status, 0, usage.as_mut_ptr());
            usage.assume_init()
        };
        assert_eq!(status, 0, "{command:?}");
        (start.elapsed().as_secs_f64(), usage.ru_maxrss / 1024)
    }

    fn row(folder: &Path, kind: &str, calls: u64, threads: u64) {
        let (trace, cut) = (folder.join("trace"), folder.join("cut"));
        let mut recorder = Command::new(std::env::current_exe().unwrap());
        recorder.arg("--record").arg(&trace).args([kind, &calls.to_string(), &threads.to_string()]);
        let (recording, _) = measure(&mut recorder);
        // So that the kernel's writing does not take one of the cores.
        std::fs::File::open(&trace).unwrap().sync_all().unwrap();
        let megabytes = trace.metadata().unwrap().len() / 1_000_000;
        print!("{kind:8} {calls:>10} {threads:>7} {megabytes:>6} {recording:>9.2}");
        let (path, cut) = (trace.to_str().unwrap(), cut.to_str().unwrap());
        let commands = [
            (&["summary", path][..], 1.0),
            (&["explain", path, "call"], 1.0),
            // It reads two traces.
            (&["diff", path, path], 2.0),
            (&["cut", path, "--from", "100ms", "--to", "110ms", "-o", cut], 1.0),
        ];
        for (arguments, traces) in commands {
            let (seconds, peak) =
                measure(Command::new(env!("CARGO_BIN_EXE_solco")).args(arguments));
            print!(" {:>7.1} {peak:>4}", seconds / traces / recording);
        }
        println!();
        std::fs::remove_file(trace).unwrap();
    }

    pub fn main() {
        let arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
        let rows = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["--record", trace, kind, calls, threads] => {
                return record(
                    trace.as_ref(),
                    kind,
                    calls.parse().unwrap(),
                    threads.parse().unwrap(),
                );
            }
            ["large"] => &[("mix", 24_000_000, 2)][..],
            _ => &[
                ("scopes", 10_000_000, 1),
                ("tasks", 2_000_000, 1),
                ("tracing", 4_000_000, 1),
                ("scopes", 20_000_000, 24),
                ("mix", 2_400_000, 2),
            ],
        };
        let folder = tempfile::tempdir().unwrap();
        println!("Each command has its time over the recording's (goal 3), and its peak MiB.");
        println!(
            "kind          calls threads     MB   seconds   summary      explain         diff          cut"
        );
        rows.iter().for_each(|(kind, calls, threads)| row(folder.path(), kind, *calls, *threads));
    }
}
