//! Sampling by signal: a timer on each thread's CPU time, and a handler that only copies.
//!
//! Such a timer fires as its thread returns to user code, so it interrupts no system call. The signals
//! used are ignored by default, so a stray one harms nothing.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::{Registers, STACK_BYTES, copy_from};
use crate::os::{self, Region};

const SIGNALS: [c_int; 2] = [libc::SIGURG, libc::SIGWINCH];
/// Tells the signals of solco's timers from any others.
const MARK: usize = 0x736f_6c63;

// A slot's words.
const STATE: usize = 0;
const TID: usize = 1;
const NANOS: usize = 2;
const STACK_WORDS: usize = 3;
const OVERRUNS: usize = 4;
const REGISTERS: usize = 5;
const STACK: usize = REGISTERS + 17;
const SLOT_WORDS: usize = STACK + STACK_BYTES / 8;

// Its states.
const FREE: u64 = 0;
const BUSY: u64 = 1;
const FULL: u64 = 2;

/// It stays for good, since a handler may still be running when the sampling has ended.
static SLOTS: OnceLock<Region> = OnceLock::new();
static LOST: AtomicUsize = AtomicUsize::new(0);

fn slots() -> impl Iterator<Item = &'static [AtomicU64; SLOT_WORDS]> {
    SLOTS.get().into_iter().flat_map(|words| words.as_chunks().0)
}

fn cpu_clock_of(tid: u32) -> libc::clockid_t {
    !(tid as libc::clockid_t) << 3 | 6
}

fn nanos_from(
    read: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int,
    clock: libc::clockid_t,
) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both callers give a function that only writes `time`.
    (unsafe { read(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The CPU time of one of this process's threads.
pub(super) fn cpu_nanos_of(tid: u32) -> Option<u64> {
    nanos_from(libc::clock_gettime, cpu_clock_of(tid))
}

/// The kernel looks at these timers once in each of its ticks.
pub(crate) fn tick_nanos() -> u64 {
    nanos_from(libc::clock_getres, libc::CLOCK_MONOTONIC_COARSE).unwrap_or(10_000_000)
}

extern "C" fn take_sample(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    use libc::*;
    const PLACES: [c_int; 17] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    // SAFETY: the kernel gives both to a handler with `SA_SIGINFO`, and a timer's signal has a value. A
    // handler that has replaced this one may pass on null. Only the start of the context is read.
    let (saved, overruns) = unsafe {
        let is_ours =
            |it: &siginfo_t| it.si_code == SI_TIMER && it.si_value().sival_ptr.addr() == MARK;
        if context.is_null() || !info.as_ref().is_some_and(is_ours) {
            return;
        }
        // A timer's overruns lie where other signals have their sender's uid.
        (&(*context.cast::<ucontext_t>()).uc_mcontext.gregs, (*info).si_uid())
    };
    let claim = |slot: &&[AtomicU64; SLOT_WORDS]| {
        slot[STATE].compare_exchange(FREE, BUSY, Acquire, Relaxed).is_ok()
    };
    let Some(slot) = slots().find(claim) else {
        LOST.fetch_add(1, Relaxed);
        return;
    };
    let register = |place: c_int| saved.get(place as usize).map_or(0, |value| *value as u64);
    slot[REGISTERS..]
        .iter()
        .zip(PLACES)
        .for_each(|(word, place)| word.store(register(place), Relaxed));
    let tid = os::thread_id();
    slot[OVERRUNS].store(overruns.into(), Relaxed);
    slot[TID].store(tid, Relaxed);
    slot[NANOS].store(os::boot_nanos(), Relaxed);
    // SAFETY: the slot's atomics may be written through a shared reference, and no other thread touches
    // a busy slot. `errno` is this thread's, and the interrupted code must find it as it was.
    let bytes = unsafe {
        let errno = *__errno_location();
        let bytes = copy_from(
            tid as u32,
            register(REG_RSP),
            slot[STACK..].as_ptr().cast_mut().cast(),
            STACK_BYTES,
        );
        *__errno_location() = errno;
        bytes
    };
    slot[STACK_WORDS].store(bytes as u64 / 8, Relaxed);
    slot[STATE].store(FULL, Release);
}

/// Sets the handler of `signal`, if there is a `new` one, and returns the one before.
fn handler_of(signal: c_int, new: Option<libc::sighandler_t>) -> libc::sighandler_t {
    // SAFETY: zeros are a valid action. The callers give the default or `take_sample`, which suits the
    // flags and makes only calls that are allowed in a handler.
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        action.sa_sigaction = new.unwrap_or(0);
        // So that no handler of the host's can jump out of this one.
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, new.map_or(std::ptr::null(), |_| &action), &mut old);
        old.sa_sigaction
    }
}

fn own_handler() -> libc::sighandler_t {
    take_sample as *const () as libc::sighandler_t
}

/// solco's handler, on a signal that the host does not use.
pub(crate) struct Handler {
    pub signal: c_int,
}

impl Handler {
    pub fn install() -> io::Result<Self> {
        if SLOTS.get().is_none() {
            // Enough for all CPUs while the collector sleeps. Only those that are used take up memory.
            let _ = SLOTS.set(Region::anonymous(SLOT_WORDS * (48 + 16 * super::possible_cpus()))?);
        }
        let is_free =
            |signal: &c_int| [libc::SIG_DFL, own_handler()].contains(&handler_of(*signal, None));
        let taken = || io::Error::other("the program has handlers for both SIGURG and SIGWINCH");
        let signal = SIGNALS.into_iter().find(is_free).ok_or_else(taken)?;
        // They are an earlier session's, or the parent process's.
        take_samples(|_| ());
        handler_of(signal, Some(own_handler()));
        Ok(Self { signal })
    }

    /// False once the host has set a handler of its own.
    pub fn is_installed(&self) -> bool {
        handler_of(self.signal, None) == own_handler()
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        if self.is_installed() {
            handler_of(self.signal, Some(libc::SIG_DFL));
        }
    }
}

pub(crate) struct TimerSample<'a> {
    pub tid: u32,
    pub nanos: u64,
    /// How many periods of CPU time it stands for. The kernel sends one signal for all that are due.
    pub periods: u64,
    pub registers: Registers,
    /// From the stack pointer on.
    pub stack: &'a [AtomicU64],
}

/// Gives `each` the samples since the last call, and returns how many found no room.
pub(crate) fn take_samples(mut each: impl FnMut(TimerSample<'_>)) -> u64 {
    for slot in slots().filter(|slot| slot[STATE].load(Acquire) == FULL) {
        let word = |index: usize| slot.get(index).map_or(0, |word| word.load(Relaxed));
        each(TimerSample {
            tid: word(TID) as u32,
            nanos: word(NANOS),
            periods: 1 + word(OVERRUNS),
            registers: std::array::from_fn(|index| word(REGISTERS + index)),
            stack: slot[STACK..].get(..word(STACK_WORDS) as usize).unwrap_or_default(),
        });
        slot[STATE].store(FREE, Release);
    }
    LOST.swap(0, Relaxed) as u64
}

/// Sends the handler's signal to one of this process's threads, each time that it has run for a period.
pub(crate) struct CpuTimer(libc::timer_t);

impl CpuTimer {
    pub fn start(
        tid: u32,
        handler: &Handler,
        first_nanos: u64,
        period_nanos: u64,
    ) -> io::Result<Self> {
        let time = |nanos: u64| libc::timespec {
            tv_sec: (nanos / 1_000_000_000) as _,
            tv_nsec: (nanos % 1_000_000_000) as _,
        };
        let times =
            libc::itimerspec { it_interval: time(period_nanos), it_value: time(first_nanos) };
        let mut timer = std::ptr::null_mut();
        // SAFETY: zeros are a valid `sigevent`, and all pointers are to live values of the right types.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_notify_thread_id) =
                (libc::SIGEV_THREAD_ID, tid as c_int);
            (event.sigev_signo, event.sigev_value.sival_ptr) =
                (handler.signal, std::ptr::without_provenance_mut(MARK));
            if libc::timer_create(cpu_clock_of(tid), &mut event, &mut timer) != 0 {
                return Err(io::Error::last_os_error());
            }
            libc::timer_settime(timer, 0, &times, std::ptr::null_mut());
        }
        Ok(Self(timer))
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: `start` made the timer, and nothing else deletes it.
        unsafe { libc::timer_delete(self.0) };
    }
}
