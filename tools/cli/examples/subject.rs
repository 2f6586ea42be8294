//! The program that the command's tests kill, hang and record. It uses the environment's session.
#![allow(unsafe_code)]

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use solco::prelude::*;

/// Three threads record numbered steps, and note in `acknowledged` each one whose macro returned.
fn count(acknowledged: &str, death: &str, after: Duration) {
    let file = std::fs::File::options().read(true).write(true).open(acknowledged).unwrap();
    let map = Box::leak(Box::new(memmap2::MmapRaw::map_raw(&file).unwrap()));
    // SAFETY: the test made the file three words long, and the mapping is never dropped.
    let counts: &[AtomicU64; 3] = unsafe { &*map.as_ptr().cast() };
    for (index, count) in counts.iter().enumerate() {
        let run = move || {
            trace_event!("t", "life");
            for n in 1..50_000_000 {
                trace_event!("t", "step", n, check = format_args!("{n:x}"));
                count.store(n, Release);
                if index == 0 {
                    thread::sleep(Duration::from_micros(50));
                }
            }
        };
        thread::Builder::new().name(index.to_string()).spawn(run).unwrap();
    }
    println!("ready");
    thread::sleep(after);
    die(death);
}

fn die(death: &str) {
    #[cfg(unix)]
    // SAFETY: the pointer is valid for the read.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
    #[cfg(windows)]
    {
        unsafe extern "system" {
            safe fn SetErrorMode(mode: u32) -> u32;
        }
        const NO_CRASH_DIALOG: u32 = 2;
        SetErrorMode(NO_CRASH_DIALOG);
    }
    match death {
        "abort" => std::process::abort(),
        // SAFETY: none. This is the crash under test.
        "segfault" => unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) },
        "wait" => drop(std::io::stdin().read_line(&mut String::new())),
        code => std::process::exit(code.parse().unwrap()),
    }
}

/// Blocks a thread and a task, and then overwrites their begins.
fn hang(fillers: u64) {
    let (inside, blocked) = std::sync::mpsc::channel();
    let blocks = move || {
        trace_event!("t", "serve");
        trace_event!("t", "lock \x1b[31mred\u{202e}");
        inside.send(line!() - 1).unwrap();
        loop {
            thread::park();
        }
    };
    thread::Builder::new().name("blocked\x07".into()).spawn(blocks).unwrap();
    let line = blocked.recv().unwrap();
    let task =
        pin!(trace_task!("t", "request", id = 7).wrap(trace_task!("t", "query").wrap(async {
            let _span = trace_span!("t", "await reply");
            std::future::pending::<()>().await;
        })));
    assert!(task.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    trace_counter!("t", "depth", 2.5; unit = Unit::Count, track = &Track::new("disk"));
    (0..fillers).for_each(|_| drop(trace_scope!("t", "filler")));
    trace_instant!("t", "newest", list = [1, 2]);
    println!("{line}");
    die("wait");
}

/// Records each kind of event twice, and dies before the drain has seen the second round.
fn sample(session: &Session) {
    let disk = Track::new("disk");
    let _whole = trace_span!("t", "whole");
    for round in 0..2 {
        session.flush().unwrap();
        let flow = Flow::new();
        trace_scope!("t", format_args!("scope"), round, list = [1, 2]; flow = flow)
            .arg("late", 1.5);
        trace_instant!("t", format_args!("instant"); track = &disk, flow_end = flow);
        trace_counter!("t", format_args!("counter"), round; unit = Unit::Bytes, track = &disk);
        trace_frame!("t", "frame");
        trace_span!("t", "span").arg("late", "text");
        let inner = trace_task!("t", "inner").wrap(async { drop(trace_span!("t", "in task")) });
        let tasks = async {
            trace_task!("t", "outer", round).wrap(inner).await;
            let on_disk = async { drop(trace_span!("t", "on disk")) };
            trace_task!("t", "tracked"; track = &disk).wrap(on_disk).await;
        };
        assert!(pin!(tasks).poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
    if std::env::var_os("SOLCO_BUFFER").is_some() {
        die("abort");
    }
}

/// Leaves threads and tasks waiting: many at the same place, and one that was woken in vain.
fn crowd(threads: usize, tasks: usize) {
    let all_inside = &*Box::leak(Box::new(std::sync::Barrier::new(threads + 1)));
    for index in 0..threads {
        thread::spawn(move || {
            let scope = trace_scope!("t", "work", index);
            scope.arg("state", "waiting");
            all_inside.wait();
            loop {
                thread::park();
            }
        });
    }
    all_inside.wait();
    let mut context = Context::from_waker(Waker::noop());
    let starved = std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        std::task::Poll::<()>::Pending
    });
    let starved = pin!(trace_task!("t", "starved"; wakes = true).wrap(starved));
    assert!(starved.poll(&mut context).is_pending());
    let request = |id| {
        let query = async { trace_task!("t", "query").wrap(std::future::pending::<()>()).await };
        Box::pin(trace_task!("t", "request", id).wrap(query))
    };
    let mut requests: Vec<_> = (0..tasks).map(request).collect();
    assert!(requests.iter_mut().all(|it| it.as_mut().poll(&mut context).is_pending()));
    println!("ready");
    die("wait");
}

/// Records numbered steps of `bytes` bytes each, and answers each line of its input with whether it is
/// recording. After `close` it closes every descriptor that it does not know, as a daemon does.
fn serve(session: Session, bytes: usize) {
    trace_event!("t", "life", port = 80);
    thread::spawn(move || {
        let text = "x".repeat(bytes);
        for n in 1_u64.. {
            drop(trace_scope!("t", "step", n, text));
            trace_instant!("noise", "noise");
            thread::sleep(Duration::from_micros(500));
        }
    });
    println!("ready");
    for line in std::io::stdin().lines() {
        if line.is_ok_and(|line| line == "close") {
            #[cfg(unix)]
            // SAFETY: this program owns none of them.
            (3..256).for_each(|number| _ = unsafe { libc::close(number) });
        }
        println!("{}", trace_enabled!("t"));
    }
    assert!(session.finish().unwrap().is_clean());
}

/// Forks twice and leaves, as a daemon does. The daemon records only once its starter has gone.
#[cfg(unix)]
fn daemonise(session: Session, ending: &str) {
    trace_instant!("t", "starter");
    let (mut gone, starter) = std::io::pipe().unwrap();
    // SAFETY: the children use only solco, the allocator and threads, which glibc allows.
    unsafe {
        if libc::fork() != 0 {
            drop(session);
            return std::mem::forget(starter);
        }
        libc::setsid();
        if libc::fork() != 0 {
            libc::_exit(0);
        }
    }
    drop(starter);
    std::io::copy(&mut gone, &mut std::io::sink()).unwrap();
    std::env::set_current_dir("/").unwrap();
    thread::sleep(Duration::from_millis(200));
    thread::scope(|threads| {
        (0..4).for_each(|_| drop(threads.spawn(|| trace_instant!("t", "daemon"))))
    });
    println!("ready");
    match ending {
        "finish" => assert_eq!(session.finish().unwrap().events_lost, 0),
        _ => die(ending),
    }
}

/// Starts children that inherit the environment, and prints how much room the buffers take.
fn tree(children: usize) {
    trace_event!("t", "parent");
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["fill", "1"]);
    let children: Vec<_> = (0..children).map(|_| child.spawn().unwrap()).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    #[cfg(unix)]
    if let Some(buffer) = std::env::var_os("SOLCO_BUFFER") {
        use std::os::unix::fs::MetadataExt;
        let files = std::path::Path::new(&buffer).parent().unwrap().read_dir().unwrap();
        println!("{}", files.map(|it| 512 * it.unwrap().metadata().unwrap().blocks()).sum::<u64>());
    }
}

fn main() {
    let session = Session::from_env().unwrap();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["count", acknowledged, death, micros] => {
            count(acknowledged, death, Duration::from_micros(micros.parse().unwrap()))
        }
        ["crowd", threads, tasks] => crowd(threads.parse().unwrap(), tasks.parse().unwrap()),
        ["serve", bytes] => serve(session, bytes.parse().unwrap()),
        #[cfg(unix)]
        ["daemonise", ending] => daemonise(session, ending),
        #[cfg(unix)]
        ["exec", count] => {
            use std::os::unix::process::CommandExt;
            // File times are coarse.
            thread::sleep(Duration::from_millis(30));
            drop((trace_scope!("t", "before exec"), session));
            let mut next = std::process::Command::new(std::env::current_exe().unwrap());
            panic!("{}", next.args(["fill", count]).exec());
        }
        ["tree", children] => tree(children.parse().unwrap()),
        ["fill", count, ..] => {
            (0..count.parse().unwrap()).for_each(|n: u64| drop(trace_scope!("t", "child", n)));
            if arguments.last().is_some_and(|it| it == "abort") {
                die("abort");
            }
        }
        ["stage", gpu] => {
            let (queue, now) =
                (GpuTimeline::new(gpu, 1.0).queue("queue"), || Timestamp::now().as_boot_nanos());
            trace_gpu_stage!(queue, "t", "stage").finish(now()..now()).unwrap();
        }
        ["sample"] => sample(&session),
        ["hang", fillers] => hang(fillers.parse().unwrap()),
        ["parent", death] => {
            let flow = Flow::new();
            trace_event!("t", "parent");
            trace_instant!("t", "send"; flow = flow);
            trace_instant!("noise", "noise");
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            child.args(["child", &flow.id().to_string()]).status().unwrap();
            println!("ready");
            die(death);
        }
        ["child", flow] => {
            drop(trace_scope!("t", "child"; flow_end = Flow::from_id(flow.parse().unwrap())))
        }
        _ => panic!("unknown arguments"),
    }
}
