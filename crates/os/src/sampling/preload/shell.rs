//! Passes the library on through `system` and `popen`.
//!
//! The C library starts their shell by itself, with the process's own environment. So that shell is told
//! to set the variables, and to become another shell, which runs the command.

use core::ffi::{CStr, c_char};

use crate::environment::{Environment, LD_PRELOAD, environ};
use crate::exec::Program;
use crate::process;
use crate::timers::settings::{PADDING_VARIABLE, VARIABLE};
use crate::timers::sys::AT_FDCWD;

/// The kernel's limit for one argument.
const MAX_BYTES: usize = 128 << 10;

unsafe extern "C" {
    safe fn malloc(bytes: usize) -> *mut u8;
    fn free(block: *mut u8);
}

/// A command that runs another with the library.
pub struct Wrapped(*mut u8);

fn quoted(text: &[u8]) -> impl Iterator<Item = &u8> + Clone {
    let escaped = text.split_inclusive(|byte| *byte == b'\'').flat_map(|piece| {
        let reopening: &[u8] = if piece.ends_with(b"'") { b"\\''" } else { b"" };
        piece.iter().chain(reopening)
    });
    b"'".iter().chain(escaped).chain(b"'")
}

impl Wrapped {
    /// `None` if the command has to run as it is.
    pub fn new(command: &CStr) -> Option<Self> {
        let (hidden, settings, _) = process::recording()?;
        Program::At(AT_FDCWD, c"/bin/sh").check(hidden.library(), settings.loader).ok()?;
        // SAFETY: the C library is about to read the same list.
        let (padding, own_preloads) = match unsafe { Environment::new(environ) }.get(LD_PRELOAD) {
            Some(_) => (PADDING_VARIABLE, "=\"$LD_PRELOAD\":"),
            None => (LD_PRELOAD, "="),
        };
        let text = ["export ", padding, "=\"$", padding, "\" ", LD_PRELOAD, own_preloads]
            .into_iter()
            .flat_map(str::as_bytes)
            .chain(quoted(hidden.library().to_bytes()))
            .chain([" ", VARIABLE, "="].into_iter().flat_map(str::as_bytes))
            .chain(quoted(hidden.settings()))
            .chain(b"; exec /bin/sh -c -- ")
            .chain(quoted(command.to_bytes()))
            .chain(b" sh\0");
        let bytes = Some(text.clone().count()).filter(|bytes| *bytes <= MAX_BYTES)?;
        let block = Some(malloc(bytes)).filter(|block| !block.is_null())?;
        for (index, byte) in text.enumerate() {
            // SAFETY: the block has room for the whole text.
            unsafe { block.add(index).write(*byte) };
        }
        Some(Self(block))
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.0.cast()
    }
}

impl Drop for Wrapped {
    fn drop(&mut self) {
        // SAFETY: it is from `malloc`, and is freed only here.
        unsafe { free(self.0) };
    }
}
