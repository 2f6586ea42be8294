//! `solco ps`, `record --pid` and `stuck --pid`, and clients that misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use solco_test_support::{Decoded, eventually};
use tempfile::{TempDir, tempdir};

use crate::{Running, solco, subject_path, text};

/// A process that listens in a folder of its own.
pub struct Host {
    pub process: Running,
    folder: TempDir,
}

impl Host {
    pub fn start(arguments: &[&str], buffer_size: Option<&str>) -> Self {
        Self::start_example("subject", arguments, buffer_size)
    }

    pub fn start_example(name: &str, arguments: &[&str], buffer_size: Option<&str>) -> Self {
        let (folder, mut command) =
            (tempdir().unwrap(), Command::new(subject_path().with_file_name(name)));
        command
            .args(arguments)
            .env("SOLCO_LISTEN", "1")
            .env("SOLCO_SOCKET_DIR", folder.path().join("sockets"));
        if let Some(size) = buffer_size {
            command
                .env("SOLCO_BUFFER", folder.path().join("buffer"))
                .env("SOLCO_BUFFER_SIZE", size);
        }
        Self { process: Running::start(&mut command).0, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn pid(&self) -> String {
        self.process.0.id().to_string()
    }

    fn socket(&self) -> PathBuf {
        self.path(&format!("sockets/{}.sock", self.pid()))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = solco();
        command
            .args(arguments)
            .env("SOLCO_SOCKET_DIR", self.path("sockets"))
            .current_dir(self.path(""));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Returns whether its categories are on.
    pub fn tell(&mut self, line: &str) -> bool {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut answers = BufReader::new(self.process.0.stdout.as_mut().unwrap()).lines();
        answers.next().unwrap().unwrap() == "true"
    }

    /// Starts `record --pid`, and waits until it says that it is recording.
    pub fn attach(&self, more: &[&str]) -> Running {
        let mut command = self.command(&["record", "-o", "trace", "--pid", &self.pid()]);
        let mut client = Running(command.args(more).stderr(Stdio::piped()).spawn().unwrap());
        let bytes = client.0.stderr.as_mut().unwrap();
        let mut start = [0; 17];
        bytes.read_exact(&mut start).unwrap();
        assert_eq!(text(&start), "solco: recording ");
        client
    }

    /// Waits until the client's draft has some events.
    fn await_events(&self) {
        let is_draft =
            |it: &std::fs::DirEntry| it.file_name().to_string_lossy().starts_with(".solco");
        let drafts = || self.path("").read_dir().unwrap().flatten().filter(is_draft);
        eventually("events arrive", || {
            drafts().any(|it| it.metadata().is_ok_and(|it| it.len() > 0))
        });
    }

    fn assert_records(&self) -> Decoded {
        let mut client = self.attach(&["-c", "t"]);
        self.await_events();
        client.signal(libc::SIGINT);
        let said = last_words(&mut client);
        let trace = Decoded::load(self.path("trace"));
        let numbers: Vec<_> = trace.named("step").iter().map(|it| it.number("n")).collect();
        assert!(numbers.len() > 2 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
        assert!(trace.named("noise").is_empty());
        assert!(
            said.contains(&format!("{} events, 0 lost", trace.count(|it| it.category == "t"))),
            "{said}"
        );
        trace
    }
}

/// What the client prints until it has ended well.
fn last_words(client: &mut Running) -> String {
    let said = std::io::read_to_string(client.0.stderr.take().unwrap()).unwrap();
    assert!(client.status().success(), "{said}");
    said
}

#[test]
fn an_idle_process_records_only_while_someone_is_attached() {
    let mut host = Host::start(&["serve", "2000"], None);
    let listed = text(&host.run(&["ps"]).stdout);
    let row: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, [&host.pid(), "idle", subject_path().to_str().unwrap(), "serve", "2000"]);
    assert_eq!(host.path("sockets").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let stuck = text(&host.run(&["stuck", "--pid", &host.pid()]).stderr);
    assert!(
        stuck.contains("partial: the process records nothing while nobody is attached"),
        "{stuck}"
    );

    for _ in 0..2 {
        assert!(!host.tell(""));
        assert!(host.assert_records().named("life").is_empty());
    }
    let said = last_words(&mut host.attach(&["--duration", "0.05 S"]));
    assert!(said.contains("for 50ms") && said.contains("slices that began before"), "{said}");

    // The session ends first.
    let mut client = host.attach(&[]);
    assert!(host.tell(""));
    drop(host.process.0.stdin.take());
    assert!(last_words(&mut client).contains("the process's session has ended"));
    assert!(host.process.status().success() && !host.socket().exists());
}

#[test]
fn a_flight_recorder_gives_the_client_what_is_open() {
    let host = Host::start(&["serve", "2000"], Some("1M"));
    let trace = host.assert_records();
    assert_eq!(trace.arguments("life"), ["port=80"]);
    assert!(trace.one("life").start < trace.named("step")[0].start);
    assert!(text(&host.run(&["ps"]).stdout).contains(" recording "));
}

#[test]
fn a_client_that_dies_stalls_or_sends_rubbish_costs_the_host_nothing() {
    let mut host = Host::start(&["serve", "50000"], None);
    let (mut random, socket) = (fastrand::Rng::with_seed(1), host.socket());
    let answer_to = |bytes: &[u8]| {
        let (mut stream, mut answer) = (UnixStream::connect(&socket).unwrap(), Vec::new());
        let _ = (stream.write_all(bytes), stream.read_to_end(&mut answer));
        String::from_utf8_lossy(&answer).into_owned()
    };
    assert!(answer_to(b"GET / HTTP/1.1\r\n\r\n").contains("no request that the process knows"));
    assert!(answer_to(b"R\xff\xff\xff\xff").contains("too long"));
    assert!(answer_to(b"R\x05\0\0\0\x0a\x03a b").contains("separate them with commas"));
    assert!(answer_to(b"R\x05\0\0\0").contains("no whole request came"));
    for _ in 0..200 {
        let noise: Vec<_> = (0..random.usize(..64))
            .map(|_| *random.choice(b"DRS\0\0\0\x01\x0a\xff").unwrap())
            .collect();
        let _ = UnixStream::connect(&socket).unwrap().write_all(&noise);
    }
    eventually("they have all gone", || text(&host.run(&["ps"]).stdout).contains(" idle "));

    let killed = host.attach(&[]);
    assert!(host.tell(""));
    drop(killed);
    eventually("the killed client is forgotten", || !host.tell(""));
    host.path("")
        .read_dir()
        .unwrap()
        .flatten()
        .for_each(|it| drop(std::fs::remove_file(it.path())));

    let mut stalled = host.attach(&[]);
    stalled.signal(libc::SIGSTOP);
    eventually("the stalled client is dropped", || !host.tell(""));
    stalled.signal(libc::SIGCONT);
    let said = std::io::read_to_string(stalled.0.stderr.take().unwrap()).unwrap();
    assert!(said.contains("ended early"), "{said}");

    host.assert_records();
    drop(host.process.0.stdin.take());
    assert!(host.process.status().success());
}

#[test]
fn a_client_that_reads_slowly_does_not_keep_the_host_from_ending() {
    let mut host = Host::start(&["serve", "50000"], None);
    let mut client = UnixStream::connect(host.socket()).unwrap();
    client.write_all(b"R\0\0\0\0").unwrap();
    let mut sip = || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        client.read(&mut [0; 20_000]).unwrap()
    };
    // By then the queue has megabytes, which would take it a minute.
    (0..20).for_each(|_| _ = sip());
    drop(host.process.0.stdin.take());
    let received: usize = std::iter::repeat_with(sip).take_while(|bytes| *bytes != 0).sum();
    assert!(host.process.status().success() && received < 4 << 20, "{received}");
}

#[test]
fn the_queues_of_clients_that_have_gone_leave_no_memory_behind() {
    let mut host = Host::start(&["serve", "20000"], None);
    let status = format!("/proc/{}/status", host.pid());
    let resident_mib = || {
        let text = std::fs::read_to_string(&status).unwrap();
        let kib = text.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() >> 10
    };
    // Several times, because what malloc keeps depends on the order of the frees.
    for _ in 0..4 {
        let mut clients = [(); 4].map(|()| UnixStream::connect(host.socket()).unwrap());
        clients.iter_mut().for_each(|client| client.write_all(b"R\0\0\0\0").unwrap());
        eventually("the queues fill", || {
            // A sip, so that the host does not drop them.
            clients.iter_mut().for_each(|client| _ = client.read(&mut [0; 2000]).unwrap());
            resident_mib() > 80
        });
        drop(clients);
        eventually("the host is idle", || !host.tell(""));
        eventually("the memory goes back", || resident_mib() < 32);
    }
}

#[test]
fn the_socket_comes_back_after_it_is_closed_or_removed() {
    let mut host = Host::start(&["serve", "2000"], None);
    host.tell("close");
    eventually("it listens again", || text(&host.run(&["ps"]).stdout).contains(" idle "));
    std::fs::remove_dir_all(host.path("sockets")).unwrap();
    eventually("it listens again", || text(&host.run(&["ps"]).stdout).contains(" idle "));
    host.assert_records();
}

#[test]
fn a_process_that_dies_leaves_a_trace_and_no_socket() {
    let mut host = Host::start(&["serve", "2000"], None);
    let mut client = host.attach(&[]);
    host.await_events();
    host.process.signal(libc::SIGKILL);
    host.process.status();
    assert!(last_words(&mut client).contains("lacks the last events"));
    assert!(!Decoded::load(host.path("trace")).named("step").is_empty());
    assert!(host.socket().exists());
    assert!(text(&host.run(&["ps"]).stderr).contains("no process of this user listens"));
    assert!(!host.socket().exists());
}

#[test]
fn mistakes_are_named() {
    let host = Host::start(&["serve", "1"], None);
    let (own, pid) = (std::process::id().to_string(), host.pid());
    let assert_refused = |arguments: &[&str], cause: &str| {
        let output = host.run(arguments);
        assert!(!output.status.success() && text(&output.stderr).contains(cause), "{output:?}");
    };
    assert_refused(&["stuck", "--pid", &own], "start it with SOLCO_LISTEN=1");
    assert_refused(&["record", "-o", "trace", "--pid", "2000000000"], "there is no process");
    assert_refused(&["record", "-o", "trace", "--pid", &pid, "-d", "10"], "with its unit");
    assert_refused(&["record", "-o", "trace", "--pid", &pid, "-c", "!t"], "write `-` to exclude");
    assert_refused(&["record", "-o", "trace", "--pid", &pid, "true"], "cannot be used with");
    assert!(!host.path("trace").exists());

    std::fs::set_permissions(host.path("sockets"), PermissionsExt::from_mode(0o777)).unwrap();
    assert_refused(&["ps"], "no other can write to");
    let mut second = Command::new(subject_path());
    second
        .args(["fill", "1"])
        .env("SOLCO_LISTEN", "1")
        .env("SOLCO_SOCKET_DIR", host.path("sockets"));
    assert!(text(&second.output().unwrap().stderr).contains("no other can write to"));
}
