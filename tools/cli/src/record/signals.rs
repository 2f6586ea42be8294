//! Stands between the program and signals without changing them: it starts with the ignored and
//! blocked signals that the command was started with, and gets those that the command is sent.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libc::{SIG_IGN, signal};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

const CAUGHT: [c_int; 7] = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// A bit for each signal that was ignored at the start, among those that the command changes.
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// Runs before `main`, by when Rust has replaced the handling of SIGPIPE.
// SAFETY: the section is a list of C functions, and this one needs nothing to be set up.
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
#[used]
static BEFORE_MAIN: extern "C" fn() = note_ignored;

extern "C" fn note_ignored() {
    for number in CAUGHT.into_iter().chain([SIGPIPE]) {
        // SAFETY: the second call only puts back the handler that the first one found.
        let handler = unsafe {
            let handler = signal(number, SIG_IGN);
            signal(number, handler);
            handler
        };
        IGNORED.fetch_or(u32::from(handler == SIG_IGN) << number, Relaxed);
    }
}

pub fn was_ignored(number: c_int) -> bool {
    IGNORED.load(Relaxed) >> number & 1 == 1
}

fn unblock_caught() {
    // SAFETY: a set is plain integers, so zeros are valid, and the calls write only to it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        CAUGHT.into_iter().for_each(|number| _ = libc::sigaddset(&mut set, number));
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

fn asks_to_end(number: &c_int) -> bool {
    matches!(*number, SIGHUP | SIGINT | SIGQUIT | SIGTERM) && !was_ignored(*number)
}

fn ignore_again() -> io::Result<()> {
    for number in (1..32).filter(|number| was_ignored(*number)) {
        // SAFETY: an ignored signal runs no code.
        unsafe { signal(number, SIG_IGN) };
    }
    Ok(())
}

/// Outlives the signals that end the program, and passes on those that it would not get too. Also
/// returns a way to ask whether such a signal has come, then or since.
pub fn run_to_end(command: &mut Command) -> io::Result<(ExitStatus, impl FnMut() -> bool + use<>)> {
    let (mut signals, mut is_told) = (Signals::new(CAUGHT)?, false);
    // SAFETY: `ignore_again` calls only `signal`, which is allowed between `fork` and `exec`.
    let mut child = unsafe { command.pre_exec(ignore_again) }.spawn()?;
    // Only now, since the program inherits the mask.
    unblock_caught();
    // A terminal sends Ctrl-C to its whole foreground group.
    let has_keyboard = || {
        std::fs::File::open("/dev/tty")
            .is_ok_and(|tty| rustix::termios::tcgetpgrp(tty) == Ok(getpgrp()))
    };
    loop {
        if let Some(status) = child.try_wait()? {
            let was_told_to_end = move || {
                is_told |= signals.pending().any(|it| asks_to_end(&it));
                is_told
            };
            return Ok((status, was_told_to_end));
        }
        let is_ours_alone = |signal: &i32| {
            *signal != SIGCHLD && !(matches!(*signal, SIGINT | SIGQUIT) && has_keyboard())
        };
        let caught = signals.wait().inspect(|it| is_told |= asks_to_end(it));
        for signal in caught.filter(is_ours_alone).filter_map(Signal::from_named_raw) {
            // The child is not yet waited for, so the id is still its own.
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}
