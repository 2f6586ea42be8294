//! A plugin. It does nothing for the sake of being one, besides exporting a function.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use solco::Parent;
use solco::prelude::*;

static SESSION: Mutex<Option<Session>> = Mutex::new(None);
static SPAN: Mutex<Option<Span>> = Mutex::new(None);
static GPU: Mutex<Option<GpuTimeline>> = Mutex::new(None);
static TASK: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>> = Mutex::new(None);

fn each_kind(flow: Flow) {
    let scope = trace_scope!("plugin", "scope", n = 7, text = %"formatted"; flow_end = flow);
    scope.arg("late", [1, 2]);
    trace_instant!("plugin", format_args!("instant {}", 1));
    trace_counter!("plugin", "counter", 2.5);
    drop(trace_span!("plugin", "span"));
    let parent = Parent::current();
    std::thread::spawn(move || drop(trace_scope!("plugin", "delegated"; parent = parent)))
        .join()
        .unwrap();
    trace_instant!("plugin.noise", "noise");
}

fn poll_task() {
    let mut has_yielded = false;
    let yields = std::future::poll_fn(move |_| {
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    });
    let mut task = TASK.lock().unwrap();
    let future = task.get_or_insert_with(|| Box::pin(trace_task!("plugin", "task").wrap(yields)));
    if future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
        *task = None;
    }
}

fn stages() {
    let (mut gpu, now) = (GPU.lock().unwrap(), || Timestamp::now().as_boot_nanos());
    let queue = gpu.insert(GpuTimeline::new("plugin's", 1.0)).queue("queue");
    let (stage, start) = (trace_gpu_stage!(queue, "plugin", "stage"), now());
    std::thread::sleep(std::time::Duration::from_millis(1));
    stage.finish(start..now()).unwrap();
    drop(trace_gpu_stage!(queue, "plugin", "never finished"));
}

fn with_session(work: impl FnOnce(&Session) -> bool) -> u64 {
    work(SESSION.lock().unwrap().as_ref().unwrap()).into()
}

/// Does what `command` names.
///
/// # Safety
///
/// `command` must end in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plugin_run(command: *const c_char, number: u64) -> u64 {
    // SAFETY: the caller vouches for it.
    let command = unsafe { CStr::from_ptr(command) }.to_str().unwrap();
    match command.split_once(' ').unwrap_or((command, "")) {
        // A test changes this name in the file.
        ("work", _) => drop(trace_scope!("plugin", "edition-A", number = %number)),
        ("kinds", _) => each_kind(Flow::from_id(number)),
        ("large", _) => trace_instant!("plugin", "large", text = "x".repeat(number as usize)),
        ("reversed", _) => {
            trace_slice!("plugin", "reversed"; at = Timestamp::now()..Timestamp::from_boot_nanos(0))
        }
        ("span", _) => {
            let mut span = SPAN.lock().unwrap();
            *span = span.is_none().then(|| trace_span!("plugin", "held"));
        }
        ("task", _) => poll_task(),
        ("stages", _) => stages(),
        ("sync", _) => {
            let now = Timestamp::now();
            _ = GPU
                .lock()
                .unwrap()
                .as_ref()
                .unwrap()
                .sync(now.as_boot_nanos(), now..Timestamp::now());
        }
        ("is-on", _) => return trace_enabled!("plugin").into(),
        ("from-env", _) => *SESSION.lock().unwrap() = Some(Session::from_env().unwrap()),
        ("start", path) => {
            *SESSION.lock().unwrap() = Some(Session::builder().file(path).start().unwrap())
        }
        ("start-quietly", _) => {
            *SESSION.lock().unwrap() =
                Some(Session::builder().writer(std::io::sink()).start().unwrap())
        }
        ("finish", _) => drop(SESSION.lock().unwrap().take()),
        ("is-recording", _) => return with_session(Session::is_recording),
        ("categories", filter) => return with_session(|it| it.set_categories(filter).is_ok()),
        ("snapshot", path) => return with_session(|it| it.snapshot(path).is_ok()),
        _ => panic!("unknown command"),
    }
    0
}
