//! Stand in for a few functions of the C library, and call the originals.
//!
//! The preloaded library exports them. A program that samples itself has its imports redirected to them.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{mem, ptr};

use super::stacks::SignalStack;
use super::sys::{self, address, number};
use super::threads::{self, Thread};
use super::{arch, handler, mappings};

/// The address of a function that a hook stands in for. It must be set before the hook can be called.
#[repr(transparent)]
pub struct Original(AtomicUsize);

impl Original {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Only the first call counts.
    pub fn set(&self, function: usize) {
        let _ = self.0.compare_exchange(0, function, Release, Relaxed);
    }

    pub fn address(&self) -> usize {
        self.0.load(Acquire)
    }

    /// # Safety
    ///
    /// `F` must be the function's pointer type, and it must have been set.
    pub unsafe fn get<F>(&self) -> F {
        // SAFETY: the caller vouches for it.
        unsafe { mem::transmute_copy(&ptr::with_exposed_provenance::<()>(self.address())) }
    }
}

pub static PTHREAD_CREATE: Original = Original::new();
pub static SIGALTSTACK: Original = Original::new();
pub static DLCLOSE: Original = Original::new();

/// # Safety
///
/// As for the C library's.
pub unsafe extern "C" fn pthread_create(
    id: *mut c_void,
    attributes: *const c_void,
    function: usize,
    argument: usize,
) -> c_int {
    type Create = unsafe extern "C" fn(*mut c_void, *const c_void, usize, usize) -> c_int;
    // SAFETY: that is the original's type, and `begin_thread` stands in for a thread's function.
    let create = |function, argument| unsafe {
        PTHREAD_CREATE.get::<Create>()(id, attributes, function, argument)
    };
    start_thread(function, argument, create)
}

/// Has `create` start a thread that gets a timer, and then calls `function(argument)`. Both return 0 or an error.
pub fn start_thread(
    function: usize,
    argument: usize,
    create: impl Fn(usize, usize) -> c_int,
) -> c_int {
    let Some(thread) = threads::gives_stacks().then(Thread::reserve).flatten() else {
        return create(function, argument);
    };
    let [own_function, own_argument] = &thread.start;
    own_function.store(function, Relaxed);
    own_argument.store(argument, Relaxed);
    let error = create(address(begin_thread as *const ()), address(thread));
    if error != 0 {
        thread.release();
    }
    if threads::are_timers_on() {
        handler::install();
    }
    error
}

/// Jumps to the thread's own function, so that its stack is as it would be without solco.
#[unsafe(naked)]
extern "C" fn begin_thread() {
    #[repr(C)]
    struct Start {
        function: usize,
        argument: usize,
    }
    extern "C" fn set_up(thread: &'static Thread) -> Start {
        let [function, argument] = &thread.start;
        let start = Start { function: function.load(Relaxed), argument: argument.load(Relaxed) };
        if let Some(thread) = thread.make_own() {
            thread.look_at_stack();
        }
        start
    }
    arch::begin_thread!(set_up = sym set_up);
}

/// # Safety
///
/// As for the C library's.
pub(super) unsafe fn original_sigaltstack(new: *const SignalStack, old: *mut SignalStack) -> c_int {
    type Set = unsafe extern "C" fn(*const SignalStack, *mut SignalStack) -> c_int;
    // SAFETY: the caller vouches for the arguments, and that is the original's type.
    unsafe {
        match SIGALTSTACK.address() {
            // In a static program the hook has replaced it.
            0 => {
                sys::as_in_c(sys::call(number::SIGALTSTACK, [address(new), address(old)])) as c_int
            }
            _ => SIGALTSTACK.get::<Set>()(new, old),
        }
    }
}

/// The program never sees solco's signal stack, which stays in place where it can.
///
/// # Safety
///
/// As for the C library's.
pub unsafe extern "C" fn sigaltstack(new: *const SignalStack, old: *mut SignalStack) -> c_int {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        let stack = new.as_ref().copied();
        let Some(thread) = Thread::own(stack.is_some()) else {
            return original_sigaltstack(new, old);
        };
        let installed = SignalStack::installed();
        let before = thread.stacks.as_the_program_sees(installed);
        match stack {
            None => {}
            // The kernel refuses a change during a handler, and the program should hear that.
            Some(stack)
                if thread.stacks.is_own(&installed)
                    && stack.can_be_replaced()
                    && !before.is_in_use() =>
            {
                thread.stacks.remember(&stack);
            }
            Some(_) => {
                thread.note_no_room();
                let result = original_sigaltstack(new, ptr::null_mut());
                thread.look_at_stack();
                if result != 0 {
                    return result;
                }
            }
        }
        if !old.is_null() {
            old.write(before);
        }
        0
    }
}

/// Whether this system call sets up a filter, which may forbid the handler's calls, or takes the handler away.
pub fn ends_timers(call: usize, [a, b, c]: [usize; 3]) -> bool {
    const PR_SET_SECCOMP: usize = 22;
    match (call, a as u32 as usize) {
        // Without a filter, a call only asks what the kernel can do.
        (number::PRCTL, PR_SET_SECCOMP) => b as u32 == 1 || c != 0,
        (number::SECCOMP, 0) => b as u32 == 0,
        (number::SECCOMP, 1) => c != 0,
        (number::RT_SIGACTION, handler::SIGNAL) => b != 0,
        _ => false,
    }
}

/// # Safety
///
/// As for the C library's.
pub unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    let send_mappings = || {
        if threads::are_timers_on() && mappings::has_samples() {
            mappings::send_if_changed();
        }
    };
    send_mappings();
    // SAFETY: that is the original's type, and the caller vouches for the handle.
    let result = unsafe { DLCLOSE.get::<unsafe extern "C" fn(*mut c_void) -> c_int>()(library) };
    send_mappings();
    result
}
