//! `solco top`.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::attach::Host;
use crate::{Running, assert_tidy, text};

#[test]
fn piped_it_prints_plain_tables_until_the_process_ends() {
    let mut host = Host::start(&["serve", "3"], None);
    let mut command = host.command(&["top", "--pid", &host.pid(), "--interval", "200ms"]);
    let mut top = Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(top.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let title = format!("subject (pid {}): the last 200.00ms; ", host.pid());
    assert!(lines.next().unwrap().starts_with(&title));

    let step = lines
        .by_ref()
        .inspect(|line| assert_tidy(line))
        .find(|line| line.ends_with("  step"))
        .unwrap();
    let cells: Vec<_> = step.split_whitespace().collect();
    // Each step is followed by a sleep of 0.5 ms.
    assert!(
        (5.0..2001.0).contains(&cells[0].parse::<f64>().unwrap()) && cells.len() == 7,
        "{step}"
    );
    assert!(host.tell(""));

    drop(host.process.0.stdin.take());
    assert!(lines.all(|line| !line.contains("noise")) && top.status().success());
    let mut said = String::new();
    top.0.stderr.as_mut().unwrap().read_to_string(&mut said).unwrap();
    assert_eq!(said, "solco: the process's session has ended\n");
}

#[test]
fn a_slice_that_stays_open_is_busy_and_among_the_oldest() {
    let host = Host::start(&["crowd", "1", "2"], Some("1M"));
    let output = host.run(&["top", "--pid", &host.pid(), "-n", "2", "-i", "100ms"]);
    let tables = text(&output.stdout);
    assert_eq!(tables.matches("the last 100.00ms; 6 open; 0 events lost").count(), 2, "{output:?}");
    let words: Vec<_> = tables.split_whitespace().collect();
    assert!(words.join(" ").contains("0 100% - - - - work open for oldest"), "{tables}");
    assert!(tables.contains("  request  id=1\n"), "{tables}");

    let output = host.run(&["top", "--pid", &std::process::id().to_string()]);
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains("is not listening"));
}

#[test]
#[cfg(unix)]
fn on_a_terminal_it_takes_keys_and_gives_the_terminal_back() {
    use std::fs::File;
    use std::io::Write;
    use std::os::fd::FromRawFd;

    use solco_test_support::eventually;

    let host = Host::start(&["serve", "0"], None);
    for key in [Some("q"), None] {
        let (mut ours, mut theirs) = (0, 0);
        let size = libc::winsize { ws_row: 12, ws_col: 70, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the pointers are valid or null, and nothing else owns the new descriptors.
        let (mut ours, theirs) = unsafe {
            assert_eq!(
                libc::openpty(
                    &mut ours,
                    &mut theirs,
                    std::ptr::null_mut(),
                    std::ptr::null(),
                    &size
                ),
                0
            );
            (File::from_raw_fd(ours), File::from_raw_fd(theirs))
        };
        let is_cooked = || {
            rustix::termios::tcgetattr(&theirs)
                .unwrap()
                .local_modes
                .contains(rustix::termios::LocalModes::ICANON)
        };
        let mut command = host.command(&["top", "--pid", &host.pid(), "-i", "100ms"]);
        let mut top = Running(
            command
                .stdin(theirs.try_clone().unwrap())
                .stdout(theirs.try_clone().unwrap())
                .spawn()
                .unwrap(),
        );
        let (mut shown, mut screen) = (Vec::new(), ours.try_clone().unwrap());
        let mut wait_for = |what: &str| {
            eventually(what, || {
                let mut more = [0; 4096];
                let count = screen.read(&mut more).unwrap();
                shown.extend(&more[..count]);
                String::from_utf8_lossy(&shown).contains(what)
            });
        };
        ["\x1b[?1049h", "  step", "q quits"].into_iter().for_each(&mut wait_for);
        assert!(!is_cooked());
        match key {
            Some(key) => write!(ours, "r{key}").unwrap(),
            None => top.signal(libc::SIGTERM),
        }
        wait_for("\x1b[?1049l");
        assert!(top.status().success() && is_cooked());
    }
}
