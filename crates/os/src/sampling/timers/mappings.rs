//! Tells the collector which code the process has, at the moments that it could not see for itself.
//!
//! The collector reads `/proc` some time after a sample. By then a library may have been unloaded, with
//! another at its address, or the process may have ended.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::handler;
use super::mailbox::{Kind, Mailbox};
use super::sys::{self, AT_FDCWD, File};

/// The mappings that the program began with. They are sent only with a sample, which most short
/// processes never have.
struct First {
    text: UnsafeCell<[u8; 32 << 10]>,
    bytes: AtomicUsize,
    nanos: AtomicU64,
    is_unsent: AtomicBool,
}

// SAFETY: the text is written only before the process has a second thread or a timer.
unsafe impl Sync for First {}

static FIRST: First = First {
    text: UnsafeCell::new([0; _]),
    bytes: AtomicUsize::new(0),
    nanos: AtomicU64::new(0),
    is_unsent: AtomicBool::new(false),
};

/// Fills `room` with the lines of `/proc/PID/maps` that are about code, and returns their length.
fn read_into(room: &mut [u8]) -> Option<usize> {
    let file = File::open(AT_FDCWD, c"/proc/thread-self/maps", 0)?;
    let (mut kept, mut filled) = (0, 0);
    while let bytes @ 1.. = file.read(room.get_mut(filled..)?)? {
        let mut next = kept;
        filled += bytes;
        while let Some(length) = room.get(next..filled)?.iter().position(|byte| *byte == b'\n') {
            let line = next..next + length + 1;
            next = line.end;
            let rights = room.get(line.clone())?.split(|byte| *byte == b' ').nth(1)?;
            if rights.contains(&b'x') {
                room.copy_within(line, kept);
                kept += length + 1;
            }
        }
        room.copy_within(next..filled, kept);
        filled = kept + (filled - next);
    }
    Some(kept)
}

/// # Safety
///
/// The process must have one thread, and no timer.
pub unsafe fn note_first() {
    // SAFETY: the caller vouches that nothing else uses the text.
    FIRST.bytes.store(read_into(unsafe { &mut *FIRST.text.get() }).unwrap_or(0), Relaxed);
    begin_process();
}

/// Also for a forked child, which still has all the code that the program began with.
pub fn begin_process() {
    FIRST.nanos.store(sys::boot_nanos(), Relaxed);
    FIRST.is_unsent.store(true, Relaxed);
}

pub fn has_samples() -> bool {
    !FIRST.is_unsent.load(Relaxed)
}

pub(super) fn send_first(mailbox: Mailbox<'_>) {
    if !FIRST.is_unsent.swap(false, Relaxed) {
        return;
    }
    let Some(draft) = mailbox.claim(Kind::FirstMappings) else {
        return FIRST.is_unsent.store(true, Relaxed);
    };
    draft.slot.nanos.store(FIRST.nanos.load(Relaxed), Relaxed);
    // SAFETY: nothing writes to the text any more.
    let text = unsafe { &*FIRST.text.get() };
    draft.publish_text(text.get(..FIRST.bytes.load(Relaxed)).unwrap_or_default());
}

/// Sends the mappings as they are now.
pub fn send() {
    let Some(mailbox) = handler::mailbox() else { return };
    send_first(mailbox);
    if let Some(mut draft) = mailbox.claim(Kind::Mappings) {
        let bytes = read_into(draft.body());
        draft.publish(bytes.unwrap_or(0));
    }
}

/// Sends them if a library has been loaded or unloaded since the last call.
pub(super) fn send_if_changed() {
    /// The start of a `dl_phdr_info`.
    #[repr(C)]
    struct Module {
        place_name_and_headers: [usize; 4],
        loads: u64,
        unloads: u64,
    }
    unsafe extern "C" {
        fn dl_iterate_phdr(
            each: extern "C" fn(&Module, usize, &mut u64) -> c_int,
            data: *mut c_void,
        ) -> c_int;
    }
    extern "C" fn count(module: &Module, _: usize, changes: &mut u64) -> c_int {
        *changes = module.loads.wrapping_add(module.unloads);
        1
    }
    static SENT_AT: AtomicU64 = AtomicU64::new(0);
    let mut changes = 0_u64;
    // SAFETY: the loader passes `count` a module, and the pointer to `changes`.
    unsafe { dl_iterate_phdr(count, (&raw mut changes).cast()) };
    if SENT_AT.swap(changes, Relaxed) != changes {
        send();
    }
}
