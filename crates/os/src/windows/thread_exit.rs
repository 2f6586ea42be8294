//! What comes after a thread's `thread_local!` destructors, which may still trace.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::LazyLock;
use std::{mem, ptr};

use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::Threading::{TlsAlloc, TlsGetValue, TlsSetValue};

/// A pointer for each thread, which std knows nothing of.
struct Slot(LazyLock<u32>);

impl Slot {
    const fn new() -> Self {
        // SAFETY: it has no preconditions. The calls below refuse the index that it gives for a failure.
        Self(LazyLock::new(|| unsafe { TlsAlloc() }))
    }

    #[inline]
    fn get(&self) -> *mut c_void {
        // SAFETY: the calls touch only this thread's own values. The read clears the last error, which is the host's.
        unsafe {
            let (error, value) = (GetLastError(), TlsGetValue(*self.0));
            SetLastError(error);
            value
        }
    }

    fn set(&self, value: *mut c_void) -> bool {
        // SAFETY: it only stores the pointer.
        unsafe { TlsSetValue(*self.0, value) != 0 }
    }
}

/// Null, a `fn()`, or `EXITED`.
static HOOK: Slot = Slot::new();
const EXITED: *mut c_void = ptr::without_provenance_mut(1);
/// Null, or memory of the `LASTING_LAYOUT` from `System`.
static LASTING: Slot = Slot::new();
const LASTING_LAYOUT: Layout = Layout::new::<[u64; 64]>();

/// The loader calls the functions of these sections in the order of their names, and std's is `.CRT$XLB`.
// SAFETY: the section is a list of such functions.
#[unsafe(link_section = ".CRT$XLY")]
#[used]
static CALLBACK: extern "system" fn(*mut c_void, u32, *mut c_void) = on_loader_event;

extern "system" fn on_loader_event(_: *mut c_void, event: u32, _: *mut c_void) {
    const DLL_THREAD_DETACH: u32 = 3;
    if event != DLL_THREAD_DETACH {
        return;
    }
    let hook = HOOK.get();
    HOOK.set(EXITED);
    // SAFETY: the slots hold what is said above, and nothing on this thread has a reference to its memory any more.
    unsafe {
        if !hook.is_null() && hook != EXITED {
            mem::transmute::<*mut c_void, fn()>(hook)();
        }
        let lasting = LASTING.get();
        if !lasting.is_null() && LASTING.set(ptr::null_mut()) {
            System.dealloc(lasting.cast(), LASTING_LAYOUT);
        }
    }
}

/// Or the linker could leave the callback out.
fn keep_callback() {
    // SAFETY: it reads a static.
    unsafe { ptr::from_ref(&CALLBACK).read_volatile() };
}

/// Runs `hook` as this thread exits, after its `thread_local!` destructors. Returns false if it is too late for that.
pub fn on_thread_exit(hook: fn()) -> bool {
    keep_callback();
    HOOK.get() != EXITED && HOOK.set(hook as *mut c_void)
}

/// This thread's one value that lasts until that hook has run, and is never dropped. With the GNU toolchain, std frees
/// even a thread-local without a destructor before that.
///
/// # Safety
///
/// All calls must have the same `T`.
#[inline]
pub unsafe fn lasting_for_thread<T>(new: fn() -> T) -> *const T {
    const {
        assert!(
            size_of::<T>() <= LASTING_LAYOUT.size() && align_of::<T>() <= LASTING_LAYOUT.align()
        )
    };
    let mut value = LASTING.get().cast::<T>();
    if value.is_null() {
        keep_callback();
        // SAFETY: the size is not zero. The program's allocator may trace, so it is not asked.
        value = unsafe { System.alloc(LASTING_LAYOUT) }.cast();
        if value.is_null() || !LASTING.set(value.cast()) {
            std::alloc::handle_alloc_error(LASTING_LAYOUT);
        }
        // SAFETY: the memory has room for it.
        unsafe { value.write(new()) };
    }
    value
}
