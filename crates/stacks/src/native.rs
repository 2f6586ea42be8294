//! The native stacks of a process's threads, for `solco stuck`.

use solco_format::stuck::{NativeFrame, StuckThread};
use solco_os::procfs::{self, ThreadId};

use super::symbols::{Symbols, only_waits};
use super::targets::Targets;

/// A thread that runs now and then is likely to be asleep at one of these.
const TRIES: usize = 3;

/// Every thread but solco's own. One that is running has no stack. `None` if this process may not look.
pub fn native_stacks(pid: u32) -> Option<Vec<StuckThread>> {
    stacks_of(pid, procfs::threads_of(pid))
}

fn stacks_of(pid: u32, tids: Vec<u32>) -> Option<Vec<StuckThread>> {
    let ids: Vec<_> = tids.into_iter().map(|tid| ThreadId { pid, tid }).collect();
    ids.iter().find_map(|id| id.syscall_file()?.blocked())?;
    let mut targets = Targets::default();
    targets.refresh_mappings(pid);
    let mut found = Vec::new();
    // All first, since reading symbols takes long.
    for id in ids {
        if !targets.thread(id).is_own() {
            found.push((
                id,
                targets.thread(id).named.name.clone(),
                (0..TRIES).find_map(|_| targets.blocked_stack(id)),
            ));
        }
    }
    // One that has exited meanwhile has no stack either, and would pass for running.
    found.retain(|(id, _, stack)| stack.is_some() || id.name().is_some());
    let mut symbols = Symbols::default();
    let describe = |(id, name, stack): (ThreadId, String, Option<super::unwind::Stack>)| {
        let mut native = Vec::new();
        for frame in stack.iter().flat_map(|stack| &stack.frames) {
            native.extend(symbols.functions_at(frame).into_iter().map(|it| NativeFrame {
                is_plumbing: only_waits(&it, &frame.module),
                function: it.function,
                file: it.file,
                line: it.line,
            }));
        }
        let cut =
            NativeFrame { function: solco_format::code::CUT.to_owned(), ..NativeFrame::default() };
        native.extend(stack.as_ref().filter(|stack| stack.is_cut).map(|_| cut));
        StuckThread {
            name,
            tid: id.tid.into(),
            scopes: Vec::new(),
            native,
            is_running: stack.is_none(),
        }
    };
    Some(found.into_iter().map(describe).collect())
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use solco_test_support::eventually;

    use super::*;

    #[test]
    fn a_thread_that_has_exited_since_the_listing_is_left_out() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        // No thread can have the second id.
        let (pid, gone) = (child.id(), i32::MAX as u32);
        eventually("it waits for input", || {
            let Some(threads) = stacks_of(pid, vec![pid, gone]) else { return false };
            assert_eq!(threads.iter().map(|it| it.tid).collect::<Vec<_>>(), [u64::from(pid)]);
            true
        });
        child.wait().unwrap();
    }
}
