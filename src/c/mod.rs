//! The functions of `c/include/solco.h`, which documents them.
//!
//! Each is unsafe to call as any C function is: a pointer must be null, or be what the header says.
#![allow(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod arguments;
mod errors;
mod events;
mod gpu;
mod scopes;
mod sessions;
mod sites;
mod tasks;

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`, and gives the default value if that panics.
#[inline(always)]
fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

/// A text that ends in a NUL, or null. It is as a `*const c_char` in C, and only C can make one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct CText(*const c_char);

impl CText {
    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: C has passed it as a text, which lasts for the call or for as long as its callsite.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    fn lossy(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }
}
