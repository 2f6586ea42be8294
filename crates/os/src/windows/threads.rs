//! The ids and names of threads.

use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetCurrentThreadId, OpenThread, THREAD_QUERY_LIMITED_INFORMATION,
};
use windows_sys::w;

use super::owned;

pub fn thread_id() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() }.into()
}

/// Takes a text that the system has allocated.
///
/// # Safety
///
/// It must end in a NUL, and be the caller's to free with `LocalFree`.
pub(super) unsafe fn take_text(text: *mut u16) -> String {
    // SAFETY: the caller vouches for it.
    unsafe {
        let length = (0..).take_while(|index| *text.add(*index) != 0).count();
        let copy = String::from_utf16_lossy(std::slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        copy
    }
}

fn description_of(thread: HANDLE) -> Option<String> {
    type Get = unsafe extern "system" fn(HANDLE, *mut *mut u16) -> i32;
    let mut text = std::ptr::null_mut();
    // SAFETY: the names end in NULs, and that is the function's type. Importing it would keep a program from starting
    // on Windows Server 2016.
    unsafe {
        let found = GetProcAddress(
            GetModuleHandleW(w!("kernelbase.dll")),
            c"GetThreadDescription".as_ptr().cast(),
        )?;
        let get = std::mem::transmute::<unsafe extern "system" fn() -> isize, Get>(found);
        (get(thread, &mut text) >= 0).then(|| take_text(text))
    }
}

pub fn thread_name() -> String {
    own_system_name()
        .filter(|name| !name.is_empty())
        .or_else(crate::threads::name_in_std)
        .unwrap_or_default()
}

/// What changes when this thread is renamed.
pub fn own_system_name() -> Option<String> {
    // SAFETY: it has no preconditions.
    description_of(unsafe { GetCurrentThread() })
}

/// The same for another thread of this process.
pub fn system_name_of(tid: u64) -> Option<String> {
    // SAFETY: the call makes a new handle.
    let thread =
        unsafe { owned(OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, tid as u32)) }.ok()?;
    description_of(thread.as_raw_handle())
}
