//! Where each thread's writer lives. It must outlast the thread's `thread_local!` destructors, which may trace.

use super::ThreadWriter;

/// Unlike `with`, this is always inlined along with its caller's work.
#[cfg(not(all(windows, target_env = "gnu")))]
#[inline(always)]
pub(super) fn this_writer() -> &'static ThreadWriter {
    thread_local!(static WRITER: ThreadWriter = const { ThreadWriter::new() });
    // SAFETY: a `const` thread-local without a destructor lives as long as its thread, and the
    // reference cannot leave the thread, because `ThreadWriter` is not `Sync`.
    unsafe { &*WRITER.with(std::ptr::from_ref) }
}

#[cfg(all(windows, target_env = "gnu"))]
#[inline(always)]
pub(super) fn this_writer() -> &'static ThreadWriter {
    // SAFETY: nothing else calls that function. The value lives as long as its thread runs solco's code, and the
    // reference cannot leave the thread.
    unsafe { &*crate::os::lasting_for_thread(ThreadWriter::new) }
}
