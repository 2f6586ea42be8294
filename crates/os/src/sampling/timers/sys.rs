//! System calls without the C library's wrappers. Those set `errno`, can cancel the thread, and may have
//! been replaced by code that is not safe in a signal handler.

use core::ffi::{CStr, c_int, c_ulong};

use super::arch;
pub use super::arch::{FileStatus, has_sanitizer, number};

pub const AT_FDCWD: c_int = -100;
pub const AT_EMPTY_PATH: usize = 0x1000;
pub const PROT_READ: usize = 1;
pub const PROT_WRITE: usize = 2;
pub const MAP_PRIVATE: usize = 2;

/// The call's result, or its `errno`.
pub type Outcome = Result<usize, c_int>;

unsafe extern "C" {
    pub safe fn getauxval(kind: c_ulong) -> c_ulong;
    safe fn __errno_location() -> *mut c_int;
}

/// # Safety
///
/// The arguments must be what the call needs. Those that are left out are 0.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> Outcome {
    let all = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the caller vouches for the call.
    let result = unsafe { arch::system_call(number, all) };
    if (-4095..0).contains(&result) { Err(-result as c_int) } else { Ok(result as usize) }
}

/// Returns what the C library's wrapper would, and sets `errno` as it would.
pub fn as_in_c(outcome: Outcome) -> isize {
    match outcome {
        Ok(result) => result as isize,
        Err(code) => {
            // SAFETY: it is this thread's `errno`.
            unsafe { *__errno_location() = code };
            -1
        }
    }
}

/// A pointer as an argument of a call.
pub fn address<T>(pointer: *const T) -> usize {
    pointer.expose_provenance()
}

macro_rules! ids {
    ($($name:ident = $number:ident;)*) => {$(
        pub fn $name() -> u32 {
            // SAFETY: the call takes no arguments, and changes nothing.
            unsafe { call(number::$number, []) }.unwrap_or(0) as u32
        }
    )*};
}

ids! {
    process_id = GETPID;
    parent_id = GETPPID;
    thread_id = GETTID;
    real_user = GETUID;
    user = GETEUID;
    real_group = GETGID;
    group = GETEGID;
}

pub fn boot_nanos() -> u64 {
    const CLOCK_BOOTTIME: usize = 7;
    let mut time = [0_u64; 2];
    // SAFETY: `time` has the layout of a `timespec`.
    let _ = unsafe { call(number::CLOCK_GETTIME, [CLOCK_BOOTTIME, address(&raw mut time)]) };
    let [seconds, nanos] = time;
    seconds * 1_000_000_000 + nanos
}

/// Copies from the memory of process `pid`, up to the first page that cannot be read.
///
/// # Safety
///
/// `into` must be valid for writes of `bytes` bytes.
pub unsafe fn copy_memory(pid: u32, from: usize, into: *mut u8, bytes: usize) -> Outcome {
    let (local, remote) = ([address(into), bytes], [from, bytes]);
    // SAFETY: both have the layout of an `iovec`. The caller vouches for one, and the kernel checks the other.
    unsafe {
        call(number::PROCESS_VM_READV, [pid as usize, address(&local), 1, address(&remote), 1])
    }
}

/// On Arm a page may have 4, 16 or 64 KiB.
pub fn page_bytes() -> usize {
    const AT_PAGESZ: c_ulong = 6;
    getauxval(AT_PAGESZ) as usize
}

/// Maps a stack that has a guard page below it, and returns its lowest usable address.
pub fn map_stack(bytes: usize) -> Option<usize> {
    const ANONYMOUS_STACK: usize = 0x20 | 0x4000 | 0x2_0000;
    let guard = page_bytes();
    let whole = guard + bytes;
    // SAFETY: the calls touch nothing but the new mapping.
    unsafe {
        let start = call(number::MMAP, [0, whole, 0, MAP_PRIVATE | ANONYMOUS_STACK, !0]).ok()?;
        if call(number::MPROTECT, [start + guard, bytes, PROT_READ | PROT_WRITE]).is_err() {
            let _ = call(number::MUNMAP, [start, whole]);
            return None;
        }
        Some(start + guard)
    }
}

impl FileStatus {
    pub fn at(folder: c_int, path: &CStr, flags: usize) -> Option<Self> {
        let mut status = Self::default();
        let arguments = [folder as usize, address(path.as_ptr()), address(&raw mut status), flags];
        // SAFETY: the path ends in a NUL, and `status` has the kernel's layout.
        unsafe { call(number::NEWFSTATAT, arguments) }.ok()?;
        Some(status)
    }

    pub fn of(path: &CStr) -> Option<Self> {
        Self::at(AT_FDCWD, path, 0)
    }

    pub fn is_plain_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }
}

/// An open file. One that it creates is for its owner alone.
pub struct File(pub usize);

impl File {
    pub fn open(folder: c_int, path: &CStr, flags: usize) -> Option<Self> {
        const NO_BLOCKING_AND_CLOSE_ON_EXEC: usize = 0o4000 | 0o2_000_000;
        let flags = flags | NO_BLOCKING_AND_CLOSE_ON_EXEC;
        // SAFETY: the path ends in a NUL.
        unsafe { call(number::OPENAT, [folder as usize, address(path.as_ptr()), flags, 0o600]) }
            .ok()
            .map(Self)
    }

    pub fn status(&self) -> Option<FileStatus> {
        FileStatus::at(self.0 as c_int, c"", AT_EMPTY_PATH)
    }

    pub fn read(&self, into: &mut [u8]) -> Option<usize> {
        // SAFETY: `into` is valid for its length.
        unsafe { call(number::READ, [self.0, address(into.as_mut_ptr()), into.len()]) }.ok()
    }

    /// The part of `into` that it has filled.
    pub fn read_at<'a>(&self, offset: u64, into: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let arguments = [self.0, address(into.as_mut_ptr()), into.len(), offset as usize];
        // SAFETY: `into` is valid for its length.
        let bytes = unsafe { call(number::PREAD, arguments) }.ok()?;
        into.get_mut(..bytes)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's.
        let _ = unsafe { call(number::CLOSE, [self.0]) };
    }
}

/// Joins `parts` into a C string in `room`, if they fit.
pub fn join<'a>(room: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a CStr> {
    let mut length = 0;
    for part in parts {
        room.get_mut(length..length + part.len())?.copy_from_slice(part);
        length += part.len();
    }
    *room.get_mut(length)? = 0;
    CStr::from_bytes_until_nul(room).ok()
}
