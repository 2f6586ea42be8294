//! Places in a program's code, and stacks of them as the text of an argument.

use std::fmt;

/// Stands in for the outer frames of a stack that is cut.
pub const CUT: &str = "[cut]";

/// Where libraries' sources lie. Debian's C library has relative paths.
const LIBRARY_FOLDERS: [&str; 8] = [
    "/rustc/",
    "/rust/deps/",
    "/.cargo/",
    "/registry/src/",
    "/rustlib/src/",
    "/usr/include/",
    "/solco/src/",
    "/solco/crates/",
];
/// Libraries that only do the waiting or the running for whoever called them.
const PLUMBING: [&str; 16] = [
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "parking_lot",
    "lock_api::",
    "tokio::",
    "mio::",
    "futures",
    "rayon",
    "crossbeam",
    "tracing",
    "solco::",
    "solco_",
    "_",
    "[",
];

/// Whether it lies where Rust or Alpine build musl. A static program has that inside it.
pub fn is_source_of_musl(file: &str) -> bool {
    ["/musl-cross-make/", "/aports/main/musl/"].iter().any(|it| file.contains(it))
}

/// A function on a stack, and the line that it had reached.
///
/// ```
/// fn is_in_parser(sample: &solco::read::StackSample) -> bool {
///     sample.frames().any(|frame| frame.file.ends_with("parser.rs"))
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// Its name. An inlined function may have only the last part of that.
    pub function: String,
    /// Empty without debug info.
    pub file: String,
    /// 0 if it is not known.
    pub line: u32,
}

/// One line of a stack's text.
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.as_str() {
            "" => formatter.write_str(&self.function),
            file => write!(formatter, "{} at {file}:{}", self.function, self.line),
        }
    }
}

impl Frame {
    /// One of which only the name is known.
    pub fn named(function: &str) -> Self {
        Self { function: function.to_owned(), ..Self::default() }
    }

    /// The reverse of `Display`.
    pub fn parse(text: &str) -> Self {
        let located = || {
            let (function, place) = text.split_once(" at ")?;
            let (file, line) = place.rsplit_once(':')?;
            Some(Self {
                function: function.to_owned(),
                file: file.to_owned(),
                line: line.parse().ok()?,
            })
        };
        located().unwrap_or_else(|| Self::named(text))
    }

    /// Whether its name is that of a library which only does the waiting or the running for others.
    pub fn is_plumbing(&self) -> bool {
        let name = self.function.trim_start_matches(['<', '&']);
        PLUMBING.iter().any(|it| name.starts_with(it))
    }

    /// Whether it is solco's, in a program that depends on that by its path.
    fn is_from_checkout(&self) -> bool {
        let root = env!("CARGO_MANIFEST_DIR").strip_suffix("crates/format");
        let path = root.and_then(|root| self.file.strip_prefix(root));
        path.is_some_and(|path| path.starts_with("src/") || path.starts_with("crates/"))
    }

    /// Whether it has a line of the program's own source.
    pub fn is_own(&self) -> bool {
        let is_of_libc = self.file.starts_with("./") && !self.file.ends_with(".rs");
        self.line != 0
            && !is_of_libc
            && !is_source_of_musl(&self.file)
            && !self.is_plumbing()
            && !self.is_from_checkout()
            && !LIBRARY_FOLDERS.iter().any(|it| self.file.contains(it))
    }

    /// Whether it is where the global allocator is entered.
    pub fn is_allocator(&self) -> bool {
        ["__rust_alloc", "__rust_realloc", "__rust_dealloc"]
            .iter()
            .any(|it| self.function.contains(it))
    }
}

/// The frame that a stack, from the innermost out, is best named after. That is the innermost of the program's own, or
/// without lines the innermost that is not plumbing.
pub fn culprit<'a>(stack: impl IntoIterator<Item = &'a Frame>) -> Option<&'a Frame> {
    let stack: Vec<_> = stack.into_iter().collect();
    let outside = &stack[stack.iter().rposition(|it| it.is_allocator()).map_or(0, |at| at + 1)..];
    // A name in C++ ends with its parameters. Such frames lie above a JIT's, and say less than those.
    let is_cpp = |name: &str| name.trim_end_matches(" const").ends_with(')');
    let is_rust =
        |it: &&Frame| it.function.contains("::") && !is_cpp(&it.function) && !it.is_plumbing();
    let mut frames = outside.iter().copied();
    frames
        .clone()
        .find(|it| it.is_own())
        .or_else(|| frames.find(is_rust))
        .or(stack.first().copied())
}

/// Parts of the names and paths of the functions in which the workers of a pool wait for work.
const IDLE_SIGNS: [&str; 10] = [
    "runtime::park",
    "runtime/park",
    "multi_thread::park",
    "multi_thread/park",
    "blocking::pool",
    "blocking/pool",
    "runtime::io::driver",
    "runtime/io/driver",
    "rayon_core::sleep",
    "src/sleep/mod.rs",
];

/// Whether a thread that is blocked at this stack is a worker of tokio or rayon with nothing to do.
pub fn is_idle(stack: &[Frame]) -> bool {
    let is_of_pool = |it: &&Frame| {
        let is_named = ["tokio::", "rayon"].iter().any(|name| it.function.starts_with(name));
        let is_wrapper = it.function.contains("::loom::") || it.file.contains("/loom/");
        !is_wrapper
            && (is_named || ["/tokio-", "/rayon-"].iter().any(|name| it.file.contains(name)))
    };
    let is_programs =
        |it: &Frame| it.is_own() || it.line == 0 && it.function.contains("::") && !it.is_plumbing();
    let waiter = stack.iter().take_while(|it| !is_programs(it)).find(is_of_pool);
    waiter.is_some_and(|it| {
        IDLE_SIGNS.iter().any(|sign| it.function.contains(sign) || it.file.contains(sign))
    })
}

/// What a future waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A sleep, an interval or a timeout.
    Timer,
    /// A message, or room for one.
    Channel,
    /// A mutex, a reader-writer lock or a semaphore.
    Lock,
    /// Input or output.
    Socket,
    /// The end of another task.
    Task,
    /// A notification.
    Signal,
    /// None that is known.
    Other,
}

/// Parts of the names and paths of the functions that wait. A channel waits on a semaphore, so the order counts.
const SIGNS: [(Awaited, &[&str]); 6] = [
    (Awaited::Task, &["runtime/task/join", "JoinHandle", "try_read_output", "join_set"]),
    (
        Awaited::Channel,
        &[
            "mpsc",
            "oneshot",
            "broadcast",
            "sync/watch",
            "sync::watch",
            "async_channel",
            "async-channel",
            "flume",
        ],
    ),
    (Awaited::Lock, &["semaphore", "mutex", "rwlock", "async_lock", "async-lock"]),
    (Awaited::Timer, &["src/time/", "::time::", "futures_timer", "Timer"]),
    (
        Awaited::Socket,
        &["scheduled_io", "io/registration", "io::registration", "src/net/", "::net::", "async_io"],
    ),
    (Awaited::Signal, &["sync/notify", "sync::notify", "event_listener"]),
];

impl Awaited {
    /// `stack` is that of the clone of a waker, from the innermost out.
    pub fn by(stack: &[Frame]) -> Self {
        let is_solcos = |it: &&Frame| it.function.trim_start_matches('<').starts_with("solco::");
        let is_library = |it: &&Frame| {
            !it.is_own() && (it.line != 0 || it.is_plumbing() || !it.function.contains("::"))
        };
        // Generic arguments name what is wrapped, too.
        let texts =
            stack.iter().filter(|it| !is_solcos(it)).take_while(is_library).flat_map(|it| {
                [
                    it.function.trim_start_matches('<').split('<').next().unwrap_or_default(),
                    it.file.as_str(),
                ]
            });
        let has_sign =
            |signs: &[&str]| texts.clone().any(|text| signs.iter().any(|sign| text.contains(sign)));
        SIGNS.iter().find(|(_, signs)| has_sign(signs)).map_or(Self::Other, |(awaited, _)| *awaited)
    }

    /// As the name of its slice has it.
    pub fn words(self) -> &'static str {
        match self {
            Self::Timer => "a timer",
            Self::Channel => "a channel",
            Self::Lock => "a lock",
            Self::Socket => "a socket",
            Self::Task => "another task",
            Self::Signal => "a notification",
            Self::Other => "a future",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(lines: &[&str]) -> Vec<Frame> {
        let frames: Vec<_> = lines.iter().map(|line| Frame::parse(line)).collect();
        assert!(frames.iter().map(Frame::to_string).eq(lines.iter().copied()));
        frames
    }

    #[test]
    fn a_jits_frame_is_the_culprit_and_not_its_host() {
        let stack = ["JS:*spin app.js:1", "v8::internal::Invoke(v8::Isolate*) const", "main"]
            .map(Frame::named);
        assert_eq!(culprit(&stack), Some(&stack[0]));
    }

    #[test]
    fn a_line_of_musl_is_not_the_programs() {
        let stack = stack(&[
            "sccp at /build/musl-cross-make/build/src_musl/src/thread/__syscall_cp.c:11",
            "nap at /app/musl/nap.c:3",
        ]);
        assert_eq!(culprit(&stack), Some(&stack[1]));
    }

    #[test]
    fn the_culprit_is_the_innermost_line_of_the_program_outside_its_allocator() {
        let with_lines = stack(&[
            "malloc at ./malloc/./malloc/malloc.c:3",
            "__rust_alloc at /app/src/main.rs:2",
            "compile<u8> at /home/a/.cargo/registry/src/x/regex-1/src/lib.rs:9",
            "check at /app at work/src/rules.rs:7",
            "app::main at /app/src/main.rs:30",
        ]);
        assert_eq!(culprit(&with_lines), Some(&with_lines[3]));
        let without =
            stack(&["read", "<std::fs::File as std::io::Read>::read", "app::load", "main"]);
        assert_eq!(culprit(&without), Some(&without[2]));
    }

    #[test]
    fn a_worker_is_idle_only_where_its_pool_waits() {
        let (wait, pool) =
            ("std::sync::Condvar::wait", "tokio::runtime::blocking::pool::Inner::run");
        assert!(is_idle(&stack(&["syscall", wait, pool])));
        assert!(!is_idle(&stack(&["syscall", wait, "app::load", pool])));
        assert!(!is_idle(&stack(&["syscall", wait, "tokio::runtime::task::raw::poll", pool])));
    }

    #[test]
    fn only_the_frames_inside_the_program_tell_what_it_awaits() {
        let acquire =
            "<tokio::sync::batch_semaphore::Acquire as core::future::future::Future>::poll";
        let send = "reserve at /a/.cargo/registry/src/x/tokio-1/src/sync/mpsc/bounded.rs:1";
        let own = "mpsc_user at /app/src/mpsc.rs:1";
        assert_eq!(Awaited::by(&stack(&[acquire, send, own])), Awaited::Channel);
        assert_eq!(Awaited::by(&stack(&[acquire, own, send])), Awaited::Lock);
        assert_eq!(Awaited::by(&stack(&[own])), Awaited::Other);
    }
}
