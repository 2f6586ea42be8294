//! What the command leaves as it finds it: signals, links and permissions, and a browser's rules.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::tempdir;

use crate::{Running, assert_fails, fixture, solco, stdout, subject_path, text};

/// Makes `command` start with these signals ignored, and those blocked.
fn inheriting<'a>(command: &'a mut Command, ignored: &[i32], blocked: &[i32]) -> &'a mut Command {
    let (ignored, blocked) = (ignored.to_vec(), blocked.to_vec());
    // SAFETY: these calls are allowed between `fork` and `exec`, and zeros are an empty set.
    unsafe {
        command.pre_exec(move || {
            let mut mask = std::mem::zeroed();
            ignored.iter().for_each(|signal| _ = libc::signal(*signal, libc::SIG_IGN));
            blocked.iter().for_each(|signal| _ = libc::sigaddset(&mut mask, *signal));
            libc::sigprocmask(libc::SIG_BLOCK, &mask, std::ptr::null_mut());
            Ok(())
        })
    }
}

fn record(output: &Path) -> Command {
    let mut command = solco();
    command.args(["record", "--size", "1M", "-o"]).arg(output).arg("--");
    command
}

#[test]
fn the_program_inherits_ignored_and_blocked_signals() {
    use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH};

    let folder = tempdir().unwrap();
    let many = [SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH];
    for (ignored, blocked) in [(&[][..], &[][..]), (&[SIGHUP], &[]), (&many, &[]), (&[], &many)] {
        let seen_by = |command: &mut Command| {
            let command = command.args(["-E", "^Sig(Ign|Blk)", "/proc/self/status"]);
            text(&inheriting(command, ignored, blocked).output().unwrap().stdout)
        };
        let alone = seen_by(&mut Command::new("grep"));
        assert_eq!(alone.lines().count(), 2);
        assert_eq!(seen_by(record(&folder.path().join("trace")).arg("grep")), alone);
    }
}

#[test]
fn under_nohup_a_hangup_passes_and_another_signal_arrives() {
    let folder = tempdir().unwrap();
    let mut command = record(&folder.path().join("trace"));
    command.arg(subject_path()).args(["parent", "wait"]);
    let (mut running, _) = Running::start(inheriting(&mut command, &[libc::SIGHUP], &[]));
    running.signal(libc::SIGHUP);
    running.signal(libc::SIGUSR2);
    assert_eq!(running.status().code(), Some(128 + libc::SIGUSR2));
}

#[test]
fn every_output_goes_through_links_and_keeps_its_permissions() {
    let folder = tempdir().unwrap();
    let [buffer, input] = ["buffer", "input"].map(|name| folder.path().join(name));
    fs::copy(fixture(), &buffer).unwrap();
    stdout(&[&"snapshot", &buffer, &"-o", &input]);
    for public in [&buffer, &input] {
        fs::set_permissions(public, Permissions::from_mode(0o644)).unwrap();
    }
    let writers: [&dyn Fn(&Path); 3] = [
        &|output| drop(stdout(&[&"merge", &input, &"-o", &output])),
        &|output| drop(stdout(&[&"snapshot", &buffer, &"-o", &output])),
        &|output| {
            let status = record(output).arg(subject_path()).args(["child", "1"]).status();
            assert!(status.unwrap().success());
        },
    ];
    for write in writers {
        let folder = tempdir().unwrap();
        let [link, hop, target, twin] =
            ["link", "below/hop", "below/target", "twin"].map(|name| folder.path().join(name));
        fs::create_dir(folder.path().join("below")).unwrap();
        symlink("below/hop", &link).unwrap();
        symlink("target", &hop).unwrap();
        let write_and_find_at = |path: &Path| {
            write(&link);
            assert!(link.is_symlink() && hop.is_symlink());
            assert!(stdout(&[&"summary", &"--json", &path]).contains("\"read_to_end\": true"));
        };
        write_and_find_at(&target);

        fs::write(&target, "old").unwrap();
        fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
        write_and_find_at(&target);
        assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o640);

        fs::write(&target, vec![0xff; 8 << 20]).unwrap();
        fs::hard_link(&target, &twin).unwrap();
        write_and_find_at(&twin);
        assert_eq!(folder.path().join("below").read_dir().unwrap().count(), 2);
    }
}

#[test]
fn an_output_that_cannot_be_written_is_left_alone() {
    let folder = tempdir().unwrap();
    let [input, looped, busy] = ["input", "looped", "busy"].map(|name| folder.path().join(name));
    stdout(&[&"snapshot", &fixture(), &"-o", &input]);
    symlink(&looped, &looped).unwrap();
    assert_fails(&[&"merge", &input, &"-o", &looped], "form a loop");
    let writer = fs::File::create(&busy).unwrap();
    writer.lock().unwrap();
    assert_fails(&[&"merge", &input, &"-o", &busy], "another process is writing it");
    assert!(looped.is_symlink() && busy.metadata().unwrap().len() == 0);
}

#[test]
fn open_serves_a_viewer_below_a_path_and_says_what_to_do_where_it_cannot() {
    let folder = tempdir().unwrap();
    let trace = folder.path().join("trace");
    stdout(&[&"snapshot", &fixture(), &"-o", &trace]);
    let mut command = solco();
    command.args(["open", "-n", "--port", "0", "--origin", "https://tools.test/perfetto"]);
    let (mut server, address) = Running::start(command.arg(&trace).stderr(Stdio::piped()));
    let url = address.strip_prefix("https://tools.test/perfetto/#!/?url=http://").unwrap();
    let (host, route) = url.split('&').next().unwrap().split_once('/').unwrap();
    let get_from = |origin: &str| {
        let (mut socket, mut reply) = (TcpStream::connect(host).unwrap(), Vec::new());
        write!(socket, "GET /{route} HTTP/1.0\r\nOrigin: {origin}\r\n\r\n").unwrap();
        socket.read_to_end(&mut reply).unwrap();
        String::from_utf8_lossy(&reply).into_owned()
    };
    assert!(get_from("https://moved.test").starts_with("HTTP/1.0 403"));
    assert!(get_from("https://tools.test").contains("Allow-Origin: https://tools.test\r\n"));
    assert!(server.status().success());
    let said = std::io::read_to_string(server.0.stderr.take().unwrap()).unwrap();
    for advice in ["Safari", "/perfetto/ and drop", "--origin https://moved.test"] {
        assert!(said.contains(advice), "{said}");
    }
}
