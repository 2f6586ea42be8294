//! A file's lock and identity.
//!
//! Windows keeps other processes from reading the bytes that are locked. So the lock is on one byte far past any end.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::{checked, has_code};

/// The upper half of that byte's offset.
const FAR: u32 = 1 << 30;

pub fn try_lock(file: &File, is_shared: bool) -> io::Result<bool> {
    let flags = LOCKFILE_FAIL_IMMEDIATELY | if is_shared { 0 } else { LOCKFILE_EXCLUSIVE_LOCK };
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = FAR;
    // SAFETY: the handle is open and synchronous, so `place` is not used after the call.
    match checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut place) }) {
        Err(error) if has_code(&error, ERROR_LOCK_VIOLATION) => Ok(false),
        result => result.map(|()| true),
    }
}

pub fn unlock(file: &File) {
    // SAFETY: the handle is open, and the call touches no memory.
    unsafe { UnlockFile(file.as_raw_handle(), 0, FAR, 1, 0) };
}

pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let id = |file: &File| {
        let mut found = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and `found` is valid for the write.
        checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })
            .map(|()| [found.dwVolumeSerialNumber, found.nFileIndexHigh, found.nFileIndexLow])
    };
    let own = id(file)?;
    Ok(File::open(path).and_then(|file| id(&file)).is_ok_and(|found| found == own))
}
