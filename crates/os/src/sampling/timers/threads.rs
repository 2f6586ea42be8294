//! The threads that can have a timer: those that are known to have a safe signal stack.
//!
//! Only a thread itself can set or read its signal stack. So each one keeps its own entry up to date, and
//! any thread may start or stop its timer.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::handler::SIGNAL;
use super::hooks::original_sigaltstack;
use super::stacks::{SignalStack, Stacks};
use super::sys::{self, address, number};

/// Further threads are not sampled.
pub(super) const MAX_THREADS: usize = 8192;

// The lower half of an entry's state. The upper half is its thread's tid.
const NO_ROOM: u32 = 0;
const NO_TIMER: u32 = 1;
/// Plus the kernel's id for the timer.
const TIMER: u32 = 2;

const FREE: u64 = 0;
/// For a thread that is about to start.
const RESERVED: u64 = u64::MAX << 32;

#[repr(C)]
pub struct Thread {
    /// They stay with the entry, for the next thread. The handler's assembly expects this field first.
    pub stacks: Stacks,
    state: AtomicU64,
    /// The function and the argument that a new thread is to begin with.
    pub(super) start: [AtomicUsize; 2],
}

pub(super) static THREADS: [Thread; MAX_THREADS] = [const {
    Thread {
        stacks: Stacks::new(),
        state: AtomicU64::new(FREE),
        start: [const { AtomicUsize::new(0) }; 2],
    }
}; MAX_THREADS];
/// How many entries have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);
/// One more than the key under which each thread has its entry.
static KEY: AtomicU64 = AtomicU64::new(0);
/// Whether threads are given solco's signal stack.
static GIVES_STACKS: AtomicBool = AtomicBool::new(false);
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
/// In nanoseconds of CPU time. It is 0 while the timers are off.
static PERIOD: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn pthread_key_create(key: *mut c_uint, at_exit: extern "C" fn(*mut c_void)) -> c_int;
    fn pthread_key_delete(key: c_uint) -> c_int;
    fn pthread_getspecific(key: c_uint) -> *mut c_void;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

fn existing_key() -> Option<c_uint> {
    Some(KEY.load(Acquire).checked_sub(1)? as c_uint)
}

fn key() -> Option<c_uint> {
    let mut new = 0;
    // SAFETY: `new` is valid for the write, and only a key that no thread has used is deleted.
    unsafe {
        if existing_key().is_none()
            && pthread_key_create(&mut new, at_thread_exit) == 0
            && KEY.compare_exchange(0, u64::from(new) + 1, Release, Acquire).is_err()
        {
            pthread_key_delete(new);
        }
    }
    existing_key()
}

extern "C" fn at_thread_exit(entry: *mut c_void) {
    // SAFETY: the key only ever holds an entry of `THREADS`.
    let thread = unsafe { &*entry.cast::<Thread>() };
    // After `give_up`, a filter may forbid the calls. The stack then stays this thread's for good.
    if has_given_up() {
        return;
    }
    thread.note_no_room();
    // SAFETY: it only takes the thread's signal stack away.
    let disable = || unsafe { original_sigaltstack(&SignalStack::NONE, ptr::null_mut()) == 0 };
    if !thread.stacks.is_own(&SignalStack::installed()) || disable() {
        thread.release();
    }
}

fn used() -> impl Iterator<Item = &'static Thread> {
    THREADS.iter().take(USED.load(SeqCst))
}

fn state(tid: u32, lower: u32) -> u64 {
    u64::from(tid) << 32 | u64::from(lower)
}

fn delete_timer_of(state: u64) {
    if let Some(id) = (state as u32).checked_sub(TIMER) {
        // SAFETY: the call touches no memory.
        let _ = unsafe { sys::call(number::TIMER_DELETE, [id as usize]) };
    }
}

impl Thread {
    pub(super) fn reserve() -> Option<&'static Self> {
        let claim = |thread: &Self| {
            thread.state.load(Relaxed) == FREE
                && thread.state.compare_exchange(FREE, RESERVED, Acquire, Relaxed).is_ok()
        };
        let index = THREADS.iter().position(claim)?;
        USED.fetch_max(index + 1, SeqCst);
        THREADS.get(index)
    }

    pub(super) fn release(&self) {
        self.state.store(FREE, Release);
    }

    /// Makes a reserved entry this thread's, or else releases it.
    pub(super) fn make_own(&'static self) -> Option<&'static Self> {
        // SAFETY: the key exists, and the entry is static.
        let set = |key| unsafe { pthread_setspecific(key, ptr::from_ref(self).cast()) == 0 };
        if !key().is_some_and(set) {
            self.release();
            return None;
        }
        self.state.store(state(sys::thread_id(), NO_ROOM), Relaxed);
        Some(self)
    }

    /// The entry that this thread's memory leads to. In a child of `vfork` or `clone` it is the parent's.
    pub fn in_memory() -> Option<&'static Self> {
        // SAFETY: the key exists, and holds null or an entry of `THREADS`.
        unsafe { pthread_getspecific(existing_key()?).cast::<Self>().as_ref() }
    }

    /// This thread's entry. If it has none and `may_add`, it gets one.
    pub(super) fn own(may_add: bool) -> Option<&'static Self> {
        match Self::in_memory() {
            Some(thread) => Some(thread).filter(|thread| thread.tid() == sys::thread_id()),
            None if may_add => Self::reserve()?.make_own(),
            None => None,
        }
    }

    fn tid(&self) -> u32 {
        (self.state.load(Relaxed) >> 32) as u32
    }

    pub(super) fn note_no_room(&self) {
        delete_timer_of(self.state.swap(state(self.tid(), NO_ROOM), SeqCst));
    }

    /// Called by the thread itself, after its signal stack may have changed.
    pub(super) fn look_at_stack(&self) {
        let stack = SignalStack::installed();
        let is_safe = if self.stacks.is_own(&stack) {
            true
        } else if gives_stacks() {
            stack.can_be_replaced() && self.stacks.stand_in_for(&stack).is_some()
        } else {
            // If a timer ever starts, its first signal replaces this one.
            stack.is_like_rusts()
        };
        if is_safe {
            let (before, now) = (state(self.tid(), NO_ROOM), state(self.tid(), NO_TIMER));
            let _ = self.state.compare_exchange(before, now, SeqCst, Relaxed);
            self.start_timer();
        }
    }

    /// Called by the handler, with the signal stack that the kernel will put back afterwards. That is not
    /// solco's if the thread is older than the sampling, or if no hook has seen it change.
    pub(super) fn replace_stack(&self, saved: &mut SignalStack, stack_pointer: usize) {
        if self.stacks.is_own(saved) || saved.contains(stack_pointer) {
            return;
        }
        let is_replaceable = saved.is_none() || saved.can_be_replaced();
        match is_replaceable.then(|| self.stacks.stand_in_for(saved)).flatten() {
            Some(own) => *saved = own,
            None => self.note_no_room(),
        }
    }

    fn start_timer(&self) -> Option<()> {
        const SIGEV_THREAD_ID: usize = 4;
        let (period, before) = (PERIOD.load(SeqCst), self.state.load(SeqCst));
        if period == 0 || has_given_up() || before as u32 != NO_TIMER {
            return None;
        }
        self.stacks.top()?;
        let (tid, mut id) = ((before >> 32) as u32, 0_u32);
        let event = [address(self), SIGEV_THREAD_ID << 32 | SIGNAL, tid as usize, 0, 0, 0, 0, 0];
        let arguments = [cpu_clock_of(tid) as usize, address(&event), address(&raw mut id)];
        // SAFETY: `event` has the layout of a `sigevent`, and `id` is valid for the write.
        unsafe { sys::call(number::TIMER_CREATE, arguments) }.ok()?;
        let running = state(tid, TIMER + id);
        if self.state.compare_exchange(before, running, SeqCst, Relaxed).is_err() {
            delete_timer_of(running);
            return None;
        }
        // At a random phase, so that short threads get their share.
        let random = sys::boot_nanos().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let times =
            [period, 1 + random % period].map(|it| [it / 1_000_000_000, it % 1_000_000_000]);
        // SAFETY: `times` has the layout of an `itimerspec`. If the timer has been deleted meanwhile, the
        // call fails, since the kernel does not use an id again until it has used all others.
        unsafe { sys::call(number::TIMER_SETTIME, [id as usize, 0, address(&times)]) }.ok()?;
        Some(())
    }

    pub(super) fn stop_timer(&self) {
        let stopped = |now: u64| (now as u32 >= TIMER).then(|| state((now >> 32) as u32, NO_TIMER));
        if let Ok(before) = self.state.fetch_update(SeqCst, SeqCst, stopped) {
            delete_timer_of(before);
        }
    }
}

/// The clock of the CPU time of one of this process's threads.
pub fn cpu_clock_of(tid: u32) -> c_int {
    !(tid as c_int) << 3 | 6
}

pub fn gives_stacks() -> bool {
    GIVES_STACKS.load(Relaxed) && !has_given_up()
}

/// From now on, each thread that passes a hook or calls `adopt_this_thread` gets solco's signal stack.
pub fn give_stacks() {
    GIVES_STACKS.store(true, Relaxed);
}

/// Lets this thread have a timer, although no hook has seen it start.
pub fn adopt_this_thread() {
    if gives_stacks()
        && let Some(thread) = Thread::own(true)
    {
        thread.look_at_stack();
    }
}

pub(super) fn are_timers_on() -> bool {
    PERIOD.load(Relaxed) != 0 && !has_given_up()
}

/// The handler must be installed.
pub fn start_timers(period_nanos: u64) {
    PERIOD.store(period_nanos, SeqCst);
    used().for_each(|thread| _ = thread.start_timer());
}

pub fn stop_timers() {
    PERIOD.store(0, SeqCst);
    used().for_each(Thread::stop_timer);
}

/// Stops the timers, and makes no more system calls on any thread's behalf.
/// Returns false if that has been done before.
pub fn give_up() -> bool {
    let is_first = !HAS_GIVEN_UP.swap(true, SeqCst);
    stop_timers();
    is_first
}

pub fn has_given_up() -> bool {
    HAS_GIVEN_UP.load(Relaxed)
}

/// The tids of the threads that have a timer.
pub fn with_timers() -> impl Iterator<Item = u32> {
    let states = used().map(|thread| thread.state.load(Relaxed));
    states.filter(|state| *state as u32 >= TIMER).map(|state| (state >> 32) as u32)
}

/// A forked child has one thread, and no timers. Returns their period, and leaves them off.
pub fn after_fork() -> u64 {
    let own = Thread::in_memory();
    for thread in used().filter(|thread| thread.state.load(Relaxed) != FREE) {
        if own.is_some_and(|own| ptr::eq(own, thread)) {
            let lower = (thread.state.load(Relaxed) as u32).min(NO_TIMER);
            thread.state.store(state(sys::thread_id(), lower), Relaxed);
        } else {
            thread.release();
        }
    }
    PERIOD.swap(0, Relaxed)
}
