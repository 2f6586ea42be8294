//! Keeps the sampler clear of what a sandbox would punish, and of the program's descriptors.
//!
//! A seccomp filter may kill the process for a call instead of refusing it, and cannot be asked which. Of
//! solco's calls, systemd's usual filter does that only for `perf_event_open`.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::procfs;

const KILLED: i32 = -1;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

fn has_filter() -> bool {
    // SAFETY: it takes no other argument. A kernel without seccomp gives -1.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) > 0 }
}

fn has_capability_for_perf() -> bool {
    let set = procfs::status_field("thread-self", "CapEff");
    let set = set.and_then(|it| u64::from_str_radix(&it, 16).ok());
    set.is_some_and(|set| set & (1 << CAP_SYS_ADMIN | 1 << CAP_PERFMON) != 0)
}

/// Whether `perf_event_open` is likely to be refused, as far as that can be told without calling it.
pub fn may_deny_perf() -> bool {
    let level = procfs::text("/proc/sys/kernel/perf_event_paranoid");
    has_filter() || level.and_then(|level| level.trim().parse::<i32>().ok()).is_none_or(|it| it > 2)
}

/// Makes the call in a child that sends no signal when it ends, and that `wait` does not see. Returns the
/// call's `errno`, or `KILLED`.
fn try_perf_in_child() -> Option<i32> {
    // SAFETY: the child has memory of its own, and makes only system calls.
    unsafe {
        let child =
            libc::syscall(libc::SYS_clone, libc::CLONE_FILES, 0_usize, 0_usize, 0_usize, 0_usize);
        if child == 0 {
            // So that a kill leaves no core dump. A trap kills too, since this thread blocks its signal.
            libc::syscall(libc::SYS_prctl, libc::PR_SET_DUMPABLE, 0_usize);
            libc::syscall(libc::SYS_perf_event_open, 0_usize, 0, -1, -1, 0_usize);
            libc::syscall(libc::SYS_exit_group, *libc::__errno_location());
        }
        let mut status = -1;
        let has_ended = child > 0 && libc::waitpid(child as i32, &mut status, libc::__WCLONE) > 0;
        has_ended.then(|| if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { KILLED })
    }
}

/// Fails unless this thread, one of solco's own, gets `perf_event_open` past any seccomp filter.
///
/// Finding that out takes a fork. In someone else's program that is only worth it if the program is
/// small, and has the capability for which a container allows the call.
pub fn check_filter_allows_perf(is_own_program: bool) -> io::Result<()> {
    /// A filter is never taken away again.
    static REFUSAL: AtomicI32 = AtomicI32::new(0);
    let is_worth_a_fork = || {
        has_capability_for_perf() && crate::resident_bytes().is_some_and(|bytes| bytes < 1 << 30)
    };
    if !has_filter() {
        return Ok(());
    }
    if REFUSAL.load(Relaxed) == 0 && (is_own_program || is_worth_a_fork()) {
        match try_perf_in_child() {
            // The kernel has looked for the attributes, which were left out.
            Some(libc::EFAULT) => return Ok(()),
            refusal => REFUSAL.store(refusal.unwrap_or(0), Relaxed),
        }
    }
    Err(match REFUSAL.load(Relaxed) {
        0 | KILLED => io::Error::other("the process's seccomp filter may kill it for that call"),
        error => io::Error::from_raw_os_error(error),
    })
}

/// Gives this thread, and those that it starts, a table of descriptors of their own. What they open then
/// takes none of the program's numbers, and the program can neither close it nor pass it to a child.
/// Returns whether that has worked.
pub fn leave_descriptor_table() -> bool {
    // SAFETY: the calls close only this thread's copies, and nothing on this thread uses them.
    let close_range = || unsafe {
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0
    };
    let unshare = || {
        let numbers = || procfs::numbers_in("/proc/thread-self/fd");
        // SAFETY: as above. Closing one first leaves a number for the listing.
        unsafe {
            if numbers().is_empty() || libc::unshare(libc::CLONE_FILES) != 0 {
                return false;
            }
            libc::close(0);
            numbers().into_iter().for_each(|number| _ = libc::close(number as i32));
        }
        true
    };
    // systemd before 247 does not know the quicker call, and kills for it. Docker refuses the other.
    let ways: [&dyn Fn() -> bool; 2] =
        if has_filter() { [&unshare, &close_range] } else { [&close_range, &unshare] };
    let has_left = ways.iter().any(|leave| leave());
    if has_left {
        crate::descriptor::note_own_table();
        // Or a panic's message would go to one of the sampler's files.
        for _ in 0..3 {
            let _ = File::open("/dev/null").map(IntoRawFd::into_raw_fd);
        }
    }
    has_left
}
