//! macOS and Apple's other systems.

use std::cell::Cell;

pub const CLOCK_NAME: &str = "CLOCK_UPTIME_RAW";
/// The same clock as `mach_absolute_time`, which Perfetto's own producers read.
pub(super) const BOOT_CLOCK: libc::clockid_t = libc::CLOCK_UPTIME_RAW;

pub fn thread_id() -> u64 {
    let mut id = 0;
    // SAFETY: thread 0 means the caller, and `id` is valid for the write.
    unsafe { libc::pthread_threadid_np(0, &mut id) };
    id
}

pub fn thread_name() -> String {
    crate::threads::name_in_std().unwrap_or_default()
}

/// What changes when this thread is renamed.
pub fn own_system_name() -> Option<String> {
    let mut buffer = [0_u8; 64];
    // SAFETY: the thread is alive, and `buffer` is valid for its length.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), buffer.as_mut_ptr().cast(), 64) };
    Some(std::ffi::CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
}

/// A thread's id leads to no name here.
pub fn system_name_of(_: u64) -> Option<String> {
    None
}

/// Runs `hook` among this thread's `thread_local!` destructors. Returns false if it is too
/// late for that.
pub fn on_thread_exit(hook: fn()) -> bool {
    struct Hook(Cell<fn()>);
    impl Drop for Hook {
        fn drop(&mut self) {
            self.0.get()();
        }
    }
    thread_local!(static HOOK: Hook = const { Hook(Cell::new(|| ())) });
    HOOK.try_with(|slot| slot.0.set(hook)).is_ok()
}

pub fn process_age() -> Option<std::time::Duration> {
    None
}

pub fn trusts_cycle_counter() -> bool {
    cfg!(target_arch = "aarch64")
}

/// The bytes of this process that are in physical memory.
pub fn resident_bytes() -> Option<u64> {
    let mut info = std::mem::MaybeUninit::<libc::proc_taskinfo>::uninit();
    let (pid, size) = (std::process::id() as i32, size_of_val(&info) as i32);
    // SAFETY: `info` is valid for `size` bytes, and is read only if all of them were written.
    unsafe {
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTASKINFO, 0, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init().pti_resident_size)
    }
}

pub fn boot_identity() -> Option<String> {
    None
}
