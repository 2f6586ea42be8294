//! A private `traced`, and recordings made with the `perfetto` command.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use solco::Session;
use solco_test_support::{Turn, eventually, perfetto_tool};

pub const PRODUCER_VARIABLE: &str = "PERFETTO_PRODUCER_SOCK_NAME";

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut setup = Command::new(perfetto_tool("setup"));
    let output = setup.arg("traced").stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "tools/perfetto/setup traced failed");
    Path::new(String::from_utf8(output.stdout).unwrap().trim()).join("traced/bin")
});

/// Sets or removes a variable of this process.
pub fn set_variable(_: &Turn, name: &str, value: Option<&str>) {
    // SAFETY: only the test that has the turn runs, and it does this between sessions.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: i32) {
        // SAFETY: it has no preconditions. The child has not been reaped, so the pid is its own.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A config with one buffer and a `track_event` data source that has these category `rules`.
pub fn config(rules: &str) -> String {
    format!("buffers {{ size_kb: 65536 fill_policy: DISCARD }} {}", track_event(rules))
}

pub fn track_event(rules: &str) -> String {
    format!("data_sources {{ config {{ name: 'track_event' track_event_config {{ {rules} }} }} }}")
}

pub struct Daemon {
    pub traced: Option<Process>,
    /// What the daemon listens on. Sessions connect to the first.
    pub producer_sockets: Vec<String>,
    pub turn: Turn,
}

impl Daemon {
    /// Points this process at a private socket, on which nothing listens yet.
    pub fn absent() -> Self {
        let turn = Turn::take();
        let socket = turn.path("producer").to_str().unwrap().to_owned();
        set_variable(&turn, PRODUCER_VARIABLE, Some(&socket));
        Self { traced: None, producer_sockets: vec![socket], turn }
    }

    pub fn running() -> Self {
        let mut daemon = Self::absent();
        daemon.start();
        daemon
    }

    fn log(&self) -> File {
        File::options().create(true).append(true).open(self.turn.path("log")).unwrap()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env("PERFETTO_CONSUMER_SOCK_NAME", self.turn.path("consumer")).stderr(self.log());
        command
    }

    pub fn start(&mut self) {
        let mut traced = self.command("traced");
        traced.env(PRODUCER_VARIABLE, self.producer_sockets.join(","));
        self.traced = Some(Process(traced.spawn().unwrap()));
        eventually("traced answers", || self.query().contains("DATA SOURCES"));
    }

    pub fn signal(&self, signal: i32) {
        self.traced.as_ref().unwrap().signal(signal);
    }

    /// What the daemon says about its producers and data sources.
    pub fn query(&self) -> String {
        let output = self.command("perfetto").args(["--query", "--long"]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    /// A session that has connected.
    pub fn session(&self) -> Session {
        connected(Session::builder().system().start().unwrap())
    }

    /// Starts a recording, and waits until every data source that it found has started.
    pub fn record(&self, name: &str, config: &str) -> Recording {
        let path = self.turn.path(name);
        let mut perfetto = self.command("perfetto");
        perfetto.args(["--txt", "-c", "-", "--notify-fd", "1", "-o"]).arg(&path);
        let mut child = perfetto.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // With a long wait for answers, one that never comes fails a test and a late one does not.
        let config =
            format!("{config} flush_timeout_ms: 100000 data_source_stop_timeout_ms: 100000");
        child.stdin.take().unwrap().write_all(config.replace('\'', "\"").as_bytes()).unwrap();
        let (mut answer, mut started) = (child.stdout.take().unwrap(), [1]);
        let recording = Recording { perfetto: Process(child), path };
        answer.read_exact(&mut started).expect("perfetto did not start");
        assert_eq!(started, [0], "the data sources did not start");
        recording
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.turn.path("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

#[track_caller]
pub fn connected(session: Session) -> Session {
    eventually("the session connects", || session.is_connected());
    session
}

pub struct Recording {
    perfetto: Process,
    pub path: PathBuf,
}

impl Recording {
    /// Ends it as Ctrl-C does, and gives the trace.
    #[track_caller]
    pub fn stop(mut self) -> PathBuf {
        self.perfetto.signal(libc::SIGINT);
        eventually("the recording ends", || self.perfetto.0.try_wait().unwrap().is_some());
        assert!(self.perfetto.0.wait().unwrap().success());
        self.path
    }
}
