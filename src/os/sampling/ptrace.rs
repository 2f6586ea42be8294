//! Stops a thread of another process for a moment, to copy its registers and its stack.
//!
//! The thread is traced only for that moment, so its signals take their usual way at all other times.
//! All calls must come from one thread, which has no children of its own.

use std::ffi::c_int;
use std::io;

use super::Registers;

/// What the kernel makes of an interrupted call that it restarts, unless a handler runs first.
const RESTART_UNLESS_HANDLED: i64 = -514;
const EVENT_STOP: c_int = 128;

/// # Safety
///
/// `data` must be what `request` needs.
unsafe fn call(request: impl Into<i64>, tid: u32, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for it.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request.into(), tid, 0_usize, data) };
    (result == 0).then_some(()).ok_or_else(io::Error::last_os_error)
}

/// Asks the thread to stop. `next_stop` gives it once it has.
pub(crate) fn interrupt(tid: u32) -> io::Result<()> {
    // SAFETY: neither takes any data.
    unsafe { call(libc::PTRACE_SEIZE, tid, 0).and_then(|()| call(libc::PTRACE_INTERRUPT, tid, 0)) }
}

/// A thread that has stopped or ended. Dropping it lets the thread go on.
pub(crate) struct Stopped {
    pub tid: u32,
    /// `None` if it has ended.
    pub registers: Option<Registers>,
    /// The signal that it was about to get, or 0.
    signal: c_int,
}

fn wait(kind: libc::idtype_t, id: u32, flags: c_int) -> Option<(u32, c_int, c_int)> {
    let flags =
        flags | libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, and the call fills in the fields that are read.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let has_one = libc::waitid(kind, id, &mut info, flags) == 0 && info.si_pid() != 0;
        has_one.then(|| (info.si_pid() as u32, info.si_code, info.si_status()))
    }
}

/// The next interrupted thread that has stopped or ended. The end of one that `is_own_child` is left
/// for this process to wait for.
pub(crate) fn next_stop(is_own_child: impl Fn(u32) -> bool) -> Option<Stopped> {
    let (tid, code, status) = wait(libc::P_ALL, 0, libc::WNOWAIT)?;
    if ![libc::CLD_TRAPPED, libc::CLD_STOPPED].contains(&code) {
        if !is_own_child(tid) {
            wait(libc::P_PID, tid, 0);
        }
        return Some(Stopped { tid, registers: None, signal: 0 });
    }
    // SAFETY: the struct is plain integers, so zeros are valid.
    let mut saved: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    let place = (&raw mut saved).expose_provenance();
    // SAFETY: this request writes one such struct.
    let is_read = unsafe { call(libc::PTRACE_GETREGS, tid, place) }.is_ok();
    // The stop makes a few calls fail, such as `epoll_wait`, although the program has got no signal.
    if status == libc::SIGTRAP | EVENT_STOP << 8
        && saved.orig_rax as i64 >= 0
        && saved.rax as i64 == -i64::from(libc::EINTR)
    {
        let restarting = libc::user_regs_struct { rax: RESTART_UNLESS_HANDLED as u64, ..saved };
        // SAFETY: this request reads one such struct.
        let _ =
            unsafe { call(libc::PTRACE_SETREGS, tid, (&raw const restarting).expose_provenance()) };
    }
    let libc::user_regs_struct { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, rip, .. } = saved;
    let libc::user_regs_struct { r8, r9, r10, r11, r12, r13, r14, r15, .. } = saved;
    let registers =
        [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip];
    let signal = if status >> 8 == 0 { status } else { 0 };
    Some(Stopped { tid, registers: is_read.then_some(registers), signal })
}

impl Drop for Stopped {
    fn drop(&mut self) {
        // SAFETY: this request takes a signal's number.
        let _ = unsafe { call(libc::PTRACE_DETACH, self.tid, self.signal as usize) };
    }
}
