//! What solco's tests share: Perfetto's own trace processor, and clocks that solco has no part in.
//!
//! A test that loads a trace is `#[ignore = "needs the trace processor"]`; `tools/test` runs it.
#![allow(unsafe_code)]

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// How far a time in the trace may be from the test's own reading of the boot clock.
pub const CLOCK_SLACK: i64 = 10_000;

/// The path of a script in `tools/perfetto`.
pub fn perfetto_tool(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tools/perfetto").join(name)
}

/// A trace, loaded in the real trace processor.
pub struct Trace {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Trace {
    /// Loads a trace in which the processor must find no error, loss or rejected event.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Self {
        Self::start(path.as_ref(), &["--strict"])
    }

    /// Loads a trace that may report data loss, but no other problem.
    #[track_caller]
    pub fn load_lossy(path: impl AsRef<Path>) -> Self {
        Self::start(path.as_ref(), &["--strict", "--allow-loss"])
    }

    /// Loads a ring buffer that has wrapped. Its oldest packets lack those that they depend on,
    /// so they may be skipped, but there may be no error.
    #[track_caller]
    pub fn load_overwritten(path: impl AsRef<Path>) -> Self {
        Self::start(path.as_ref(), &["--check", "--allow-loss"])
    }

    #[track_caller]
    fn start(path: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(perfetto_tool("tp"));
        command.args(["--json", "--stdin"]).args(flags).arg(path);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process =
            process.expect("cannot run tools/perfetto/tp; tools/test installs what it needs");
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut trace = Self { process, answers };
        assert_eq!(trace.one::<i64>("select 1"), 1);
        trace
    }

    /// The rows of a query: tuples, or plain values if it has one column. Give each column a
    /// name of its own.
    #[track_caller]
    pub fn rows<T: DeserializeOwned>(&mut self, sql: &str) -> Vec<T> {
        let mut line = String::new();
        // If this fails, so does the read, with a better message.
        let _ = writeln!(self.process.stdin.as_ref().unwrap(), "{}", sql.replace('\n', " "));
        self.answers.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the trace processor failed (see its message above) at: {sql}");
        let rows: Vec<Map<String, Value>> = serde_json::from_str(&line).unwrap();
        let convert = |row: Map<String, Value>| {
            let mut cells: Vec<Value> = row.into_values().collect();
            let row = if cells.len() == 1 { cells.remove(0) } else { cells.into() };
            T::deserialize(&row).unwrap_or_else(|error| panic!("{error} in row {row} of: {sql}"))
        };
        rows.into_iter().map(convert).collect()
    }

    /// The only row of a query.
    #[track_caller]
    pub fn one<T: DeserializeOwned>(&mut self, sql: &str) -> T {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "the number of rows of: {sql}");
        rows.remove(0)
    }

    /// `select count(*) from` this.
    #[track_caller]
    pub fn count(&mut self, from: &str) -> u64 {
        self.one(&format!("select count(*) from {from}"))
    }

    /// Each row of a query as one line, with `|` between the cells.
    #[track_caller]
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        fn show(value: &Value) -> String {
            match value {
                Value::Array(cells) => cells.iter().map(show).collect::<Vec<_>>().join("|"),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }
        }
        self.rows(sql).iter().map(show).collect()
    }

    /// The slices that meet `condition`, in order, indented by depth. Unfinished ones end in `…`.
    #[track_caller]
    pub fn tree(&mut self, condition: &str) -> Vec<String> {
        self.rows(&format!(
            "select printf('%*s', 2 * depth, '') || name || iif(dur < 0, '…', '') as line
             from slice where {condition} order by ts, id"
        ))
    }

    /// The arguments of the slices named `name`, as sorted `key=value`.
    #[track_caller]
    pub fn arguments(&mut self, name: &str) -> Vec<String> {
        self.rows(&format!(
            "select substr(key, 7) || '=' || display_value as pair from slice join args using (arg_set_id)
             where name = '{name}' and key glob 'debug.*' order by slice.id, key"
        ))
    }

    /// The number of events that the viewer's warning says were lost.
    #[track_caller]
    pub fn reported_loss(&mut self) -> u64 {
        self.one("select coalesce(sum(value), 0) from stats where severity = 'data_loss'")
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

/// A test's folder, and its turn at the process's one session.
pub struct Turn {
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Turn {
    /// Waits for the other tests. Take it before any event is recorded.
    pub fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Self { folder: tempfile::tempdir().unwrap(), _turn: turn }
    }

    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// The boot clock, in nanoseconds.
#[cfg(unix)]
pub fn boot_nanos() -> i64 {
    #[cfg(not(target_vendor = "apple"))]
    use libc::CLOCK_BOOTTIME as CLOCK;
    #[cfg(target_vendor = "apple")]
    use libc::CLOCK_UPTIME_RAW as CLOCK;

    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// The kernel's id for this thread.
#[cfg(target_os = "linux")]
pub fn thread_id() -> i64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::gettid() }.into()
}

/// A number from /proc/self/status, such as `VmRSS`, which is in KiB.
pub fn process_status(name: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Keeps the thread busy.
pub fn spin(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}

/// `quick`, or `long` under `tools/test --long`.
pub fn rounds(quick: u64, long: u64) -> u64 {
    if std::env::var_os("SOLCO_TEST_LONG").is_some() { long } else { quick }
}

/// Asserts that `time` lies between two of the test's own readings.
#[track_caller]
pub fn assert_between(time: i64, (before, after): (i64, i64)) {
    let allowed = before - CLOCK_SLACK..=after + CLOCK_SLACK;
    assert!(allowed.contains(&time), "{time} is outside {before}..{after}");
}
