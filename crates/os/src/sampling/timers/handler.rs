//! The handler of the timers' signal.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::arch::{self, Interrupted, STACK_POINTER};
use super::mailbox::{BODY_BYTES, Kind, Mailbox};
use super::mappings;
use super::stacks::SignalStack;
use super::sys::{self, address, number};
use super::threads::{self, MAX_THREADS, THREADS, Thread};

/// glibc tells threads of a `setuid` with it, and musl cancels them. Their handlers ignore a timer's.
pub const SIGNAL: usize = 33;
const SIGNAL_BIT: u64 = 1 << (SIGNAL - 1);

const SI_TIMER: i32 = -2;
const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x400_0000;
const SA_ONSTACK: u64 = 0x800_0000;
const SA_RESTART: u64 = 0x1000_0000;
/// No handler of the program's can run inside solco's. A signal blocks itself anyway, so leaving that
/// one out marks the handler of any copy of solco. The kernel leaves out `SIGKILL` and `SIGSTOP`.
const MASK: u64 = !(SIGNAL_BIT | 1 << 8 | 1 << 18);

/// The handler that solco's has replaced, which gets every signal that is not from these timers.
static REPLACED: AtomicUsize = AtomicUsize::new(0);
static MAILBOX: AtomicPtr<AtomicU64> = AtomicPtr::new(ptr::null_mut());
static MAILBOX_WORDS: AtomicUsize = AtomicUsize::new(0);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// The start of a timer's `siginfo_t`.
#[repr(C)]
struct TimerSignal {
    signal_error_code_and_id: [i32; 5],
    overruns: u32,
    thread: &'static Thread,
}

/// The start of a `ucontext_t`.
#[repr(C)]
struct Context {
    flags_and_link: [u64; 2],
    signal_stack: SignalStack,
    interrupted: Interrupted,
}

/// Call it once.
pub fn set_mailbox(words: &'static [AtomicU64]) {
    MAILBOX_WORDS.store(words.len(), Relaxed);
    MAILBOX.store(words.as_ptr().cast_mut(), Release);
}

pub fn mailbox() -> Option<Mailbox<'static>> {
    let start = Some(MAILBOX.load(Acquire)).filter(|start| !start.is_null())?;
    // SAFETY: they are the parts of the static slice that `set_mailbox` was given.
    Mailbox::new(unsafe { core::slice::from_raw_parts(start, MAILBOX_WORDS.load(Relaxed)) })
}

/// For a timer of `THREADS`, it calls `take_sample` on the thread's handler stack, since the signal stack may have no
/// more room. Any other signal goes to the handler that was replaced.
#[unsafe(naked)]
extern "C" fn on_signal() {
    arch::on_signal!(
        timer = const SI_TIMER,
        threads = sym THREADS,
        table_bytes = const MAX_THREADS * size_of::<Thread>(),
        take_sample = sym take_sample,
        replaced = sym REPLACED,
    );
}

#[unsafe(naked)]
extern "C" fn return_from_signal() {
    // Unwinders know a signal's frame by exactly its two instructions.
    arch::return_from_signal!(call = const number::RT_SIGRETURN);
}

extern "C" fn take_sample(_: i32, signal: &TimerSignal, context: &mut Context) {
    const PR_GET_NAME: usize = 16;
    let is_read = |mailbox: &Mailbox<'_>| mailbox.header.is_closed.load(Relaxed) == 0;
    let Some(mailbox) = mailbox().filter(is_read).filter(|_| threads::are_timers_on()) else {
        return signal.thread.stop_timer();
    };
    let registers = context.interrupted.registers();
    let stack_pointer = registers[STACK_POINTER] as usize;
    signal.thread.replace_stack(&mut context.signal_stack, stack_pointer);
    mappings::send_first(mailbox);
    // The kernel sends one signal for all the periods that have passed.
    let periods = 1 + u64::from(signal.overruns);
    let Some(mut draft) = mailbox.claim(Kind::Sample) else {
        mailbox.header.lost.fetch_add(periods, Relaxed);
        return;
    };
    let slot = draft.slot;
    slot.number.store(periods, Relaxed);
    slot.registers.iter().zip(registers).for_each(|(word, value)| word.store(value, Relaxed));
    let tid = slot.tid.load(Relaxed) as u32;
    // SAFETY: a name has 16 bytes at most, and the body has room for `BODY_BYTES`.
    let copied = unsafe {
        let _ = sys::call(number::PRCTL, [PR_GET_NAME, address(&slot.thread_name)]);
        sys::copy_memory(tid, stack_pointer, draft.body().as_mut_ptr(), BODY_BYTES)
    };
    draft.publish(copied.unwrap_or(0));
}

/// Sets the action if there is a `new` one, and returns the one before. The C library would refuse `SIGNAL`.
///
/// # Safety
///
/// `new` must have a handler that suits its flags.
unsafe fn exchange(signal: usize, new: Option<&Action>) -> Action {
    let (new, mut old) = (new.map_or(0, |new| address(new)), Action::default());
    // SAFETY: both have the kernel's layout, and the caller vouches for the handler.
    let _ = unsafe { sys::call(number::RT_SIGACTION, [signal, new, address(&raw mut old), 8]) };
    old
}

/// Installs the handler, for good. Call it again whenever the C library may have installed its own, as
/// glibc does for a process's first thread.
pub fn install() {
    static IS_INSTALLED: core::sync::atomic::AtomicBool =
        core::sync::atomic::AtomicBool::new(false);
    // SAFETY: it sets nothing.
    let found = unsafe { exchange(SIGNAL, None) };
    let own = Action {
        handler: address(on_signal as *const ()),
        flags: SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESTORER,
        restorer: address(return_from_signal as *const ()),
        mask: MASK,
    };
    // Another copy's handler calls this one, so going on top of it again would make a circle.
    if found.handler == own.handler || found.mask == MASK && IS_INSTALLED.load(Relaxed) {
        return;
    }
    REPLACED.store(found.handler, Relaxed);
    IS_INSTALLED.store(true, Relaxed);
    // SAFETY: `on_signal` takes the arguments of `SA_SIGINFO`, and makes only system calls.
    unsafe { exchange(SIGNAL, Some(&own)) };
}

/// Whether the program handles `SIGUSR1` or `SIGUSR2` on the signal stack.
pub(super) fn has_user_signal_on_stack() -> bool {
    // SAFETY: it sets nothing.
    let actions = [10, 12].map(|signal| unsafe { exchange(signal, None) });
    actions.iter().any(|action| action.handler > 1 && action.flags & SA_ONSTACK != 0)
}
