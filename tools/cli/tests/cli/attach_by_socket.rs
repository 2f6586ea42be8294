//! What only a Unix socket has: its folder, and clients that misbehave.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use solco_test_support::eventually;

use crate::attach::Host;
use crate::{subject_path, text};

impl Host {
    fn socket(&self) -> PathBuf {
        self.path(&format!("sockets/{}.sock", self.pid()))
    }
}

#[test]
fn a_client_that_sends_rubbish_costs_the_host_nothing() {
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
fn a_socket_is_private_and_goes_with_its_process() {
    let mut host = Host::start(&["serve", "1"], None);
    assert_eq!(host.path("sockets").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    drop(host.process.0.stdin.take());
    assert!(host.process.status().success() && !host.socket().exists());

    let mut host = Host::start(&["serve", "1"], None);
    host.process.kill();
    host.process.status();
    assert!(host.socket().exists());
    assert!(text(&host.run(&["ps"]).stderr).contains("no process of this user listens"));
    assert!(!host.socket().exists());
}

#[test]
fn a_folder_that_others_can_write_to_is_refused() {
    let host = Host::start(&["serve", "1"], None);
    std::fs::set_permissions(host.path("sockets"), PermissionsExt::from_mode(0o777)).unwrap();
    let listed = host.run(&["ps"]);
    assert!(!listed.status.success() && text(&listed.stderr).contains("no other can write to"));
    let mut second = Command::new(subject_path());
    second
        .args(["fill", "1"])
        .env("SOLCO_LISTEN", "1")
        .env("SOLCO_SOCKET_DIR", host.path("sockets"));
    assert!(text(&second.output().unwrap().stderr).contains("no other can write to"));
}
