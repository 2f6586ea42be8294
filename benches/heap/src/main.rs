//! What `solco::Heap` costs. docs/performance.md explains the method.
//!
//! `cargo run --release --manifest-path benches/heap/Cargo.toml [--features mimalloc]`, with `heaptrack`
//! installed.

#[allow(dead_code)]
#[path = "../../overhead/measure.rs"]
mod measure;
mod switch;
mod workloads;

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use measure::{batch, median, process_cpu, row};
use solco::{Heap, Session, trace_scope};
use switch::{Bare, Through};
use workloads::{WORKLOADS, Workload};

#[inline(always)]
fn pair<A: GlobalAlloc>(allocator: &A, index: u64) {
    let layout = Layout::from_size_align(16 + index as usize % 8 * 16, 8).unwrap();
    // Calls, as a program's are.
    let alloc = black_box(A::alloc as unsafe fn(&A, Layout) -> *mut u8);
    let dealloc = black_box(A::dealloc as unsafe fn(&A, *mut u8, Layout));
    // SAFETY: the size is not zero, and the block goes back with its layout.
    unsafe { dealloc(allocator, alloc(allocator, layout), layout) }
}

fn without_a_session() {
    let rounds =
        (0..5000).map(|_| (batch(|it| pair(&Bare, it)), batch(|it| pair(&Heap::new(Bare), it))));
    let (bare, wrapped): (Vec<_>, Vec<_>) = rounds.unzip();
    let (bare, wrapped) = (median(bare), median(wrapped));
    let note = format!("{wrapped:.2} ns, and {bare:.2} bare");
    row("no session: an allocation and its free take more", wrapped - bare, "ns", Some(1.0), &note);
}

/// The seconds on the clock, and those of the whole process's CPU time.
fn time(work: impl FnOnce()) -> [f64; 2] {
    let (start, cpu) = (Instant::now(), process_cpu());
    work();
    [start.elapsed(), process_cpu() - cpu].map(|it| it.as_secs_f64())
}

/// Both times of `profiled`, over those of the bare allocator before and after it.
fn ratios(rounds: usize, bare: impl Fn(), profiled: impl Fn() -> [f64; 2]) -> [f64; 2] {
    let round = |_| {
        let [before, it, after] = [time(&bare), profiled(), time(&bare)];
        [0, 1].map(|at| 2.0 * it[at] / (before[at] + after[at]))
    };
    let all: Vec<_> = (0..rounds).map(round).collect();
    [0, 1].map(|at| median(all.iter().map(|round| round[at]).collect()))
}

fn profiling<T>(work: impl FnOnce(&Session) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    Through::Solco.run(|| {
        let session =
            Session::builder().file(folder.path().join("trace")).heap(true).start().unwrap();
        let result = work(&session);
        let report = session.finish().unwrap();
        assert!(report.is_clean(), "{report}");
        result
    })
}

fn show(name: &str, [wall, cpu]: [f64; 2], goal: Option<f64>) {
    row(name, wall, "x bare", goal, &format!("{cpu:.2} x in the whole process's CPU time"));
}

fn compare(&Workload { name, run }: &Workload) {
    let solco = || {
        profiling(|session| {
            time(|| {
                let result = run(60);
                session.flush().unwrap();
                result
            })
        })
    };
    show(&format!("{name}: solco"), ratios(9, || run(60), solco), Some(1.1));
    if cfg!(feature = "mimalloc") {
        return;
    }
    let dhat = || {
        let _profiler = dhat::Profiler::builder().testing().build();
        time(|| Through::Dhat.run(|| run(2)))
    };
    show(&format!("{name}: dhat"), ratios(3, || run(2), dhat), None);

    let (folder, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let seconds = |command: &mut Command| {
        let output = command.args(["--time", name]).current_dir(&folder).output();
        let text =
            String::from_utf8(output.expect("the comparison needs `heaptrack`").stdout).unwrap();
        text.lines().find_map(|line| line.strip_prefix("seconds ")).unwrap().parse::<f64>().unwrap()
    };
    let ratio =
        |_| seconds(Command::new("heaptrack").arg(&program)) / seconds(&mut Command::new(&program));
    row(&format!("{name}: heaptrack"), median((0..3).map(ratio).collect()), "x bare", None, "");
}

fn scopes() {
    let cost = || measure::against_floor(|_| drop(trace_scope!("bench", "scope")));
    let session = Session::builder().writer(std::io::sink()).start().unwrap();
    measure::cost_row("a scope, with the heap off", cost(), None);
    drop(session);
    measure::cost_row("a scope, with the heap on", profiling(|_| cost()), None);
}

fn memory() {
    let program = std::env::current_exe().unwrap();
    let [short, long] =
        [400, 4000].map(|rounds| measure::in_fresh_process(&program, "memory", rounds)[0]);
    let note = format!("{short:.1} and {long:.1} MiB");
    row("peak memory in ten times as long a run", long / short, "x", None, &note);
}

fn main() {
    // Freeing a large block stops glibc from returning small ones to the system, as a session would by chance.
    drop(black_box(Vec::<u8>::with_capacity(30 << 20)));
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--time", name] => {
            let workload = WORKLOADS.iter().find(|it| it.name == name).unwrap();
            println!("seconds {}", time(|| (workload.run)(20))[0]);
        }
        ["--child", _, rounds] => {
            profiling(|_| (WORKLOADS[0].run)(rounds.parse().unwrap()));
            println!("{}", measure::peak_mib());
        }
        _ => {
            without_a_session();
            WORKLOADS.iter().for_each(compare);
            scopes();
            memory();
        }
    }
}
