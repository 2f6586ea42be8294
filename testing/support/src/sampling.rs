//! For tests of sampled stacks.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// Whether a program may call `perf_event_open`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Perf {
    /// As the machine has it.
    Allowed,
    /// A filter makes the call fail, as Docker's does.
    Denied,
    /// A filter kills the process for it, and for every other call that a systemd service may not make.
    Fatal,
}

/// The calls that systemd 252 leaves out of `@system-service`, or has in `@resources`.
#[cfg(not(target_arch = "x86_64"))]
const NOT_FOR_SERVICES: [u32; 61] = [
    18, 30, 39, 40, 41, 42, 51, 58, 60, 89, 104, 105, 106, 112, 116, 117, 118, 119, 122, 140, 142,
    161, 162, 164, 170, 171, 224, 225, 232, 235, 237, 238, 239, 241, 262, 263, 265, 266, 273, 274,
    277, 280, 288, 289, 290, 294, 428, 429, 430, 431, 432, 433, 438, 442, 443, 444, 445, 446, 447,
    448, 450,
];
#[cfg(target_arch = "x86_64")]
const NOT_FOR_SERVICES: [u32; 77] = [
    27, 101, 103, 134, 136, 139, 141, 142, 144, 153, 154, 155, 156, 159, 160, 161, 163, 164, 165,
    166, 167, 168, 169, 170, 171, 172, 173, 174, 175, 176, 177, 178, 179, 180, 181, 182, 183, 184,
    185, 203, 212, 227, 236, 237, 238, 246, 251, 256, 279, 298, 300, 301, 304, 305, 313, 314, 317,
    320, 321, 329, 330, 331, 428, 429, 430, 431, 432, 433, 438, 442, 443, 444, 445, 446, 447, 448,
    450,
];

/// Makes two tests of each function that takes a `Perf`. `tools/test` leaves out `by_perf` where the machine denies
/// the call, and says so.
#[macro_export]
macro_rules! both_ways {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::sampling::{Perf, is_perf_allowed};

            #[test]
            #[ignore = "needs perf_event_open and the trace processor"]
            fn by_perf() {
                assert!(is_perf_allowed(), "this machine denies perf_event_open");
                super::$name(Perf::Allowed);
            }

            #[test]
            #[ignore = "needs the trace processor"]
            fn by_timers() {
                super::$name(Perf::Denied);
            }
        }
    )*};
}

/// Whether this machine lets a program sample itself with perf.
pub fn is_perf_allowed() -> bool {
    // The smallest attributes: a software clock, without the kernel.
    let mut attributes = [1 | 64 << 32, 1, 0, 0, 0, 1 << 5 | 1 << 6, 0, 0_u64];
    // SAFETY: they are as long as they say, and the descriptor is closed again.
    unsafe {
        libc::close(libc::syscall(libc::SYS_perf_event_open, &mut attributes, 0, -1, -1, 0) as i32)
            == 0
    }
}

impl Perf {
    /// Makes it so for `command`.
    pub fn apply(self, command: &mut Command) -> &mut Command {
        let (calls, verdict) = match self {
            Self::Allowed => return command,
            Self::Denied => (
                &[libc::SYS_perf_event_open as u32][..],
                libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            ),
            Self::Fatal => (&NOT_FOR_SERVICES[..], libc::SECCOMP_RET_KILL_PROCESS),
        };
        let step = |code, k, jf| libc::sock_filter { code, jt: 0, jf, k };
        let mut steps = vec![step(0x20, 0, 0)];
        steps.extend(calls.iter().flat_map(|call| [step(0x15, *call, 1), step(6, verdict, 0)]));
        steps.push(step(6, libc::SECCOMP_RET_ALLOW, 0));
        let deny = move || {
            let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
            // SAFETY: `program` is valid. Root may keep setuid working, as Docker does.
            let failed = unsafe {
                let set = || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program);
                set() != 0
                    && (libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || set() != 0)
            };
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: `prctl` is allowed between `fork` and `exec`.
        unsafe { command.pre_exec(deny) }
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
