//! For tests of sampled stacks.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Whether a program may call `perf_event_open`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Perf {
    /// As the machine has it.
    Allowed,
    /// A filter makes the call fail, as Docker's does.
    Denied,
}

/// Both kinds. Where the machine itself denies the call, it says so even if the tests pass.
pub fn both_ways() -> Vec<Perf> {
    // The smallest attributes: a software clock, without the kernel.
    let mut attributes = [1 | 64 << 32, 1, 0, 0, 0, 1 << 5 | 1 << 6, 0, 0_u64];
    // SAFETY: they are as long as they say, and the descriptor is closed again.
    let is_allowed = unsafe {
        libc::close(libc::syscall(libc::SYS_perf_event_open, &mut attributes, 0, -1, -1, 0) as i32)
            == 0
    };
    if !is_allowed {
        let notice = "NOT TESTED: sampling by perf_event_open, which this machine denies\n";
        // The test harness would swallow `eprintln!`.
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    is_allowed.then_some(Perf::Allowed).into_iter().chain([Perf::Denied]).collect()
}

impl Perf {
    /// Makes it so for `command`.
    pub fn apply(self, command: &mut Command) -> &mut Command {
        let step = |code, k, jt, jf| libc::sock_filter { code, jt, jf, k };
        let (denied, allowed) =
            (libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, libc::SECCOMP_RET_ALLOW);
        let mut steps = [
            step(0x20, 0, 0, 0),
            step(0x15, libc::SYS_perf_event_open as u32, 0, 1),
            step(6, denied, 0, 0),
            step(6, allowed, 0, 0),
        ];
        let deny = move || {
            let program = libc::sock_fprog { len: 4, filter: steps.as_mut_ptr() };
            // SAFETY: `program` is valid, and only makes one call fail.
            let failed = unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                    || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) != 0
            };
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: `prctl` is allowed between `fork` and `exec`.
        if self == Self::Denied { unsafe { command.pre_exec(deny) } } else { command }
    }

    /// What the command printed, which must succeed.
    #[track_caller]
    pub fn run(self, command: &mut Command) -> String {
        let output = self.apply(command).output().unwrap();
        assert!(output.status.success(), "{self:?}: {output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }
}

/// A table of `samples`, each with its `thread`, its `process` and its `stack` as `root>..>leaf>`.
pub const SAMPLES: &str = "(with recursive paths(id, stack) as (
        select site.id, name || '>' from stack_profile_callsite site
        join stack_profile_frame frame on frame.id = frame_id where parent_id is null
      union all
        select site.id, stack || name || '>' from stack_profile_callsite site join paths on paths.id = parent_id
        join stack_profile_frame frame on frame.id = frame_id)
    select ts, thread.name as thread, process.name as process, upid, stack from perf_sample
    join paths on paths.id = callsite_id join thread using (utid) join process using (upid))";

/// A table of what each `stack` of a heap profile had `allocated`, and what of that was still `live`.
/// It has a row for each dump in which the stack changed.
pub const HEAP: &str = "(with recursive paths(id, stack) as (
        select site.id, name || '>' from stack_profile_callsite site
        join stack_profile_frame frame on frame.id = frame_id where parent_id is null
      union all
        select site.id, stack || name || '>' from stack_profile_callsite site join paths on paths.id = parent_id
        join stack_profile_frame frame on frame.id = frame_id)
    select ts, upid, stack, max(size, 0) as allocated, size as live, count from heap_profile_allocation
    join paths on paths.id = callsite_id)";

/// The bytes that stacks through `function` have allocated, and those of them that are not freed.
#[track_caller]
pub fn heap_bytes(trace: &mut crate::Trace, function: &str) -> (i64, i64) {
    trace.one(&format!(
        "select coalesce(sum(allocated), 0) as allocated, coalesce(sum(live), 0) as live from {HEAP}
         where stack glob '*{function}>*'"
    ))
}
