//! Starts the timers in a new process, and stops them where the program could no longer bear them.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::environment::Hidden;
use crate::exports;
use crate::timers::executable::{Obstacle, PATH_BYTES};
use crate::timers::mailbox::{Kind, Mailbox};
use crate::timers::settings::{Settings, own_pid_namespace};
use crate::timers::sys::{self, AT_FDCWD, File, PROT_READ, PROT_WRITE, address, number};
use crate::timers::{handler, mappings, threads};

struct SetAtStart(UnsafeCell<Option<Hidden>>);

// SAFETY: only `at_start` writes it, before the process has a second thread.
unsafe impl Sync for SetAtStart {}

static HIDDEN: SetAtStart = SetAtStart(UnsafeCell::new(None));
/// The process that this memory belongs to.
static PID: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    safe fn pthread_atfork(before: usize, parent: usize, child: extern "C" fn()) -> c_int;
}

/// The library is linked so that this runs before any other constructor, which may start threads.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: unsafe extern "C" fn(c_int, usize, *mut *const c_char) = at_start;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// What a program that is started now has to be given. `None` once the recording is over.
pub fn recording() -> Option<(&'static Hidden, Settings<'static>, Mailbox<'static>)> {
    // SAFETY: nothing writes it any more.
    let hidden = unsafe { &*HIDDEN.0.get() }.as_ref()?;
    let mailbox = handler::mailbox()?;
    let is_over = mailbox.header.is_closed.load(Relaxed) != 0 || threads::has_given_up();
    (!is_over).then_some((hidden, Settings::parse(hidden.settings())?, mailbox))
}

/// Tells the collector about `program`, which is not sampled.
pub fn tell(kind: Kind, program: &CStr, obstacle: Obstacle) {
    if obstacle != Obstacle::Missing
        && let Some(draft) = handler::mailbox().and_then(|mailbox| mailbox.claim(kind))
    {
        draft.slot.number.store(obstacle as u64, Relaxed);
        draft.publish_text(program.to_bytes());
    }
}

fn tell_of_this_program(obstacle: Obstacle) {
    const AT_EXECFN: core::ffi::c_ulong = 31;
    let path = core::ptr::with_exposed_provenance::<c_char>(sys::getauxval(AT_EXECFN) as usize);
    if !path.is_null() {
        // SAFETY: the kernel has put the program's path there.
        tell(Kind::Unreached, unsafe { CStr::from_ptr(path) }, obstacle);
    }
}

/// Leaves this process, and all that it starts, alone from now on.
pub fn give_up(obstacle: Obstacle) {
    if threads::give_up() {
        tell_of_this_program(obstacle);
    }
}

/// False in a child of `vfork`, which must leave its parent's timers alone.
pub fn has_own_memory() -> bool {
    PID.load(Relaxed) == sys::process_id()
}

/// Calls `change`. A process that has become another user then moves to that user's mailbox.
pub fn change_user(change: impl FnOnce() -> c_int) -> c_int {
    const FIXED_ANONYMOUS: usize = 0x10 | 0x20;
    let Some((_, settings, mailbox)) = recording().filter(|_| has_own_memory()) else {
        return change();
    };
    // The C library makes every thread take part in the change, so none is in the handler afterwards.
    threads::stop_timers();
    let (before, result) = (sys::user(), change());
    let place = address(mailbox.header);
    if sys::user() != before && map_mailbox(&settings, Some(place)).is_none() {
        give_up(Obstacle::LibraryOutOfReach);
        let bytes = 8 * Mailbox::words(settings.slots as usize);
        let zeros = [place, bytes, PROT_READ | PROT_WRITE, sys::MAP_PRIVATE | FIXED_ANONYMOUS, !0];
        // SAFETY: it replaces only the mailbox, and zeros are an empty one.
        let _ = unsafe { sys::call(number::MMAP, zeros) };
    }
    threads::start_timers(settings.period_nanos);
    result
}

/// Each user has a mailbox of their own, since samples show what is on a stack. It replaces the one at `place`.
fn map_mailbox(settings: &Settings<'_>, place: Option<usize>) -> Option<&'static [AtomicU64]> {
    const CREATE_TO_WRITE_WITHOUT_LINKS: usize = 2 | 0o100 | crate::timers::arch::O_NOFOLLOW;
    const MAP_SHARED: usize = 1;
    const MAP_FIXED: usize = 0x10;
    const RLIMIT_FSIZE: usize = 1;
    let (user, words) = (sys::user(), Mailbox::words(settings.slots as usize));
    let name: [u8; 8] = core::array::from_fn(|index| b'a' + (user >> (4 * index) & 15) as u8);
    let mut room = [0; PATH_BYTES];
    let path = sys::join(&mut room, &[settings.folder, b"/", &name])?;
    let file = File::open(AT_FDCWD, path, CREATE_TO_WRITE_WITHOUT_LINKS)?;
    let status = file.status().filter(|status| status.owner == user)?;
    // SAFETY: `limits` has the layout of an `rlimit`. The file has room for every word, and the mapping stays.
    unsafe {
        if status.bytes < 8 * words as u64 {
            let mut limits = [0_usize; 2];
            sys::call(number::GETRLIMIT, [RLIMIT_FSIZE, address(&raw mut limits)]).ok()?;
            // Passing `ulimit -f` would kill the program, and so would a hole on a full disk.
            if limits[0] < 8 * words {
                return None;
            }
            sys::call(number::FALLOCATE, [file.0, 0, 0, 8 * words]).ok()?;
        }
        let flags = if place.is_some() { MAP_SHARED | MAP_FIXED } else { MAP_SHARED };
        let arguments = [place.unwrap_or(0), 8 * words, PROT_READ | PROT_WRITE, flags, file.0];
        let start = sys::call(number::MMAP, arguments).ok()?;
        Some(core::slice::from_raw_parts(core::ptr::with_exposed_provenance(start), words))
    }
}

unsafe extern "C" fn at_start(_: c_int, _: usize, environment: *mut *const c_char) {
    // SAFETY: the process has one thread, and none of the program's code has run.
    let hidden = unsafe {
        *HIDDEN.0.get() = Hidden::take_from(environment);
        (*HIDDEN.0.get()).as_ref()
    };
    // A sanitizer has not set itself up yet, and the loader could call it.
    if !sys::has_sanitizer() {
        exports::find_originals();
    }
    let Some(settings) = hidden.and_then(|hidden| Settings::parse(hidden.settings())) else {
        return;
    };
    PID.store(sys::process_id(), Relaxed);
    let Some(words) = map_mailbox(&settings, None) else { return };
    handler::set_mailbox(words);
    handler::mailbox().inspect(|mailbox| _ = mailbox.header.starting.fetch_sub(1, Relaxed));
    if own_pid_namespace().is_some_and(|own| own != settings.pid_namespace) {
        return give_up(Obstacle::OtherPidNamespace);
    }
    if sys::has_sanitizer() {
        return tell_of_this_program(Obstacle::Sanitizer);
    }
    // SAFETY: as above, and there is no timer yet.
    unsafe { mappings::note_first() };
    pthread_atfork(0, 0, in_forked_child);
    handler::install();
    threads::give_stacks();
    threads::start_timers(settings.period_nanos);
    threads::adopt_this_thread();
}

extern "C" fn in_forked_child() {
    if !threads::gives_stacks() {
        return;
    }
    PID.store(sys::process_id(), Relaxed);
    let period_nanos = threads::after_fork();
    // A parent in another pid namespace has no pid here.
    if sys::parent_id() == 0 {
        return give_up(Obstacle::OtherPidNamespace);
    }
    mappings::begin_process();
    threads::start_timers(period_nanos);
}

extern "C" fn at_exit() {
    if threads::gives_stacks() && mappings::has_samples() && recording().is_some() {
        mappings::send();
    }
}
