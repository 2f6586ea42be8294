//! Calls on a pipe that end after a time, or when another thread says so.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, ERROR_OPERATION_ABORTED, HANDLE, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::{
    CreateEventW, SetEvent, WaitForMultipleObjects, WaitForSingleObject,
};

use super::{checked, has_code, owned};

/// Once it is set, it stays so.
pub struct Event(OwnedHandle);

impl Event {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call makes a new handle.
        unsafe { owned(CreateEventW(null(), 1, 0, null())) }.map(Self)
    }

    pub fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }

    pub fn is_set(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), 0) == WAIT_OBJECT_0 }
    }
}

/// Has `start` begin a call on `pipe`, and returns how many bytes that has moved. It is `None` if the call was given
/// up, after `timeout` or at `stop`. Either way the system has let go of the call's buffer.
pub fn run(
    pipe: &OwnedHandle,
    timeout: Duration,
    stop: &Event,
    start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> i32,
) -> io::Result<Option<usize>> {
    let (pipe, done, mut bytes) = (pipe.as_raw_handle(), Event::new()?, 0);
    let mut call = OVERLAPPED { hEvent: done.0.as_raw_handle(), ..Default::default() };
    let call = &raw mut call;
    match checked(start(pipe, call)) {
        Err(error) if !has_code(&error, ERROR_IO_PENDING) => return Err(error),
        _ => {}
    }
    let events = [done.0.as_raw_handle(), stop.0.as_raw_handle()];
    // SAFETY: the handles are open, and the last call waits until the system no longer uses `call`.
    let ended = unsafe {
        if WaitForMultipleObjects(2, events.as_ptr(), 0, timeout.as_millis() as u32)
            != WAIT_OBJECT_0
        {
            CancelIoEx(pipe, call);
        }
        checked(GetOverlappedResult(pipe, call, &mut bytes, 1))
    };
    match ended {
        Err(error) if has_code(&error, ERROR_OPERATION_ABORTED) => Ok(None),
        ended => ended.map(|()| Some(bytes as usize)),
    }
}
